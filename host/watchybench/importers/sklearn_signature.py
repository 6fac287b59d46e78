"""What a scikit-learn estimator takes and gives."""

from typing import Any

import numpy as np

from watchybench.errors import InputError
from watchybench.importers.assembly import MAX_FEATURES, within
from watchybench.model.links import Link
from watchybench.model.signature import Feature, Signature, Value

_LINKS = {
    "IdentityLink": Link(),
    "LogLink": Link("exp"),
    "LogitLink": Link("sigmoid"),
    "HalfLogitLink": Link("sigmoid", 2.0),
    "MultinomialLogit": Link("softmax"),
}


def plain_values(values: Any) -> tuple[Value, ...]:
    """Python's own numbers and text, in place of NumPy's. Anything else, such as a date, becomes its text."""
    if isinstance(values, np.ndarray) and values.dtype.kind == "U":
        values.astype(values.dtype.newbyteorder("<")).tobytes().decode(
            "utf-32-le"
        )  # NumPy does not check it.
    items = (value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value for value in values)
    return tuple(item if isinstance(item, str | int | float) else str(item) for item in items)


def boosting_link(model: Any) -> Link:
    name = type(model._loss.link).__name__
    if name not in _LINKS:
        raise InputError(f"The model has a custom loss, with the unknown link {name}.")
    return _LINKS[name]


def signature_of(model: Any, outputs: int, link: Link, classes: Any, threshold: float = 0.0) -> Signature:
    count = within(model.n_features_in_, MAX_FEATURES, "features")
    names = plain_values(getattr(model, "feature_names_in_", ()))
    return Signature(
        features=tuple(Feature(str(names[i]) if names else None) for i in range(count)),
        outputs=outputs,
        link=link,
        classes=None if classes is None else plain_values(classes),
        label_threshold=threshold,
        source=f"scikit-learn {type(model).__name__}",
    )
