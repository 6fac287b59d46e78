"""scikit-learn's MLPs, alone or after scalers in a Pipeline. The margins are the last layer's raw outputs."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import preprocessing
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.utils.validation import check_is_fitted

from watchybench.errors import InputError
from watchybench.importers.networks.chain import assemble, dense, scale
from watchybench.importers.shared import oracle
from watchybench.importers.sklearn_signature import signature_of
from watchybench.model.activations import IDENTITY, Activation
from watchybench.model.arrays import Rows
from watchybench.model.layers import Layer
from watchybench.model.links import Link
from watchybench.model.trained import Trained

_FUNCTIONS = {name: name for name in ("identity", "relu", "tanh", "softmax", "exp")} | {"logistic": "sigmoid"}


def _steps(model: Any) -> list[Any]:
    steps = [step for _, step in getattr(model, "steps", [("", model)]) if step not in (None, "passthrough")]
    return steps if steps == [model] else [inner for step in steps for inner in _steps(step)]


def is_network(model: Any) -> bool:
    return isinstance(_steps(model)[-1], MLPClassifier | MLPRegressor)


def _scaler(step: Any) -> Iterator[Layer]:
    kind, size = type(step), getattr(step, "n_features_in_", 0)
    if kind is preprocessing.StandardScaler:
        yield scale(size, step.mean_ if step.with_mean else 0, 1 / step.scale_ if step.with_std else 1)
    elif kind is preprocessing.RobustScaler:
        yield scale(
            size, step.center_ if step.with_centering else 0, 1 / step.scale_ if step.with_scaling else 1
        )
    elif kind is preprocessing.MinMaxScaler:
        bound = Activation("clip", *step.feature_range) if step.clip else IDENTITY
        yield scale(size, step.data_min_, step.scale_, step.feature_range[0], bound)
    elif kind is preprocessing.MaxAbsScaler:
        bound = Activation("clip", -1, 1) if getattr(step, "clip", False) else IDENTITY
        yield scale(size, 0, 1 / step.scale_, 0, bound)
    else:
        raise InputError(
            f"The Pipeline has a {kind.__name__} before its network. Only StandardScaler, RobustScaler, "
            "MinMaxScaler and MaxAbsScaler are compiled."
        )


def from_object(model: Any) -> Trained:
    *scalers, mlp = steps = _steps(model)
    for step in steps:
        check_is_fitted(step)
    kind = MLPClassifier if isinstance(mlp, MLPClassifier) else MLPRegressor
    if any(
        getattr(type(mlp), name, None) is not getattr(kind, name, None)
        for name in ("predict", "predict_proba")
    ):
        raise InputError(
            f"{type(mlp).__name__} replaces how {kind.__name__} predicts, so its answers are unknown."
        )
    hidden = Activation(_FUNCTIONS[mlp.activation])
    layers = [layer for step in scalers for layer in _scaler(step)]
    layers += [dense(*pair, hidden) for pair in zip(mlp.coefs_[:-1], mlp.intercepts_[:-1], strict=True)]
    layers.append(dense(mlp.coefs_[-1], mlp.intercepts_[-1]))

    several = kind is MLPClassifier and mlp.out_activation_ == "logistic" and mlp.n_outputs_ > 1
    classes = None if several else getattr(mlp, "classes_", None)
    if classes is not None and len(classes) < 2:
        raise InputError("The MLPClassifier was trained on one class.")
    signature = replace(
        signature_of(steps[0], mlp.n_outputs_, Link(_FUNCTIONS[mlp.out_activation_]), classes),
        source=f"scikit-learn {type(mlp).__name__}",
        targets=((0, 1),) * mlp.n_outputs_ * several,
    )
    unlinked = copy.copy(mlp)
    unlinked.out_activation_ = "identity"

    def ask(rows: Rows) -> Any:
        rows = rows.astype(np.float64)
        for step in scalers:
            rows = step.transform(rows)
        return unlinked._forward_pass_fast(rows, check_input=False)

    return Trained(assemble(signature, layers), oracle("sklearn", signature.outputs, ask))
