"""scikit-learn's HistGradientBoosting, from its predictors' node records.

It compares doubles and goes left on `x <= t`. With categories, an encoder first moves those columns to the
front and numbers their values. An unknown category is missing, so each set here lists the other side.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from watchybench.importers.assembly import Tree, above, assemble
from watchybench.importers.shared import oracle
from watchybench.importers.sklearn_signature import boosting_link, plain_values, signature_of
from watchybench.model.arrays import Ints, Rows
from watchybench.model.evaluate import codes
from watchybench.model.trained import Trained

_OWN_CODE_LIMIT = 1 << 16


def _known_values(model: Any) -> dict[int, np.ndarray]:
    if model.is_categorical_ is None:
        return {}
    found = model._preprocessor.named_transformers_["encoder"].categories_
    columns = np.flatnonzero(model.is_categorical_).tolist()
    return {column: values[~pd.isna(values)] for column, values in zip(columns, found, strict=True)}


def _are_codes(values: np.ndarray) -> bool:
    return values.dtype.kind in "iuf" and bool(
        ((values >= 0) & (values < _OWN_CODE_LIMIT) & (values % 1 == 0)).all()
    )


def _tree(predictor: Any, output: int, column_of: Ints, codes_of: dict[int, Ints]) -> Tree:
    nodes = predictor.nodes
    left = np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64))
    right, missing_left = nodes["right"].astype(np.int64), nodes["missing_go_to_left"].astype(bool)
    feature = column_of[nodes["feature_idx"]]
    sets = {}
    for node in np.flatnonzero((nodes["is_categorical"] != 0) & (left >= 0)).tolist():
        known = codes_of[feature[node]]
        bitmap = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]].astype("<u4").view(np.uint8)
        goes_left = np.unpackbits(bitmap, bitorder="little")[: len(known)] == 1
        sets[node] = tuple(known[goes_left != missing_left[node]].tolist())
        if missing_left[node]:
            left[node], right[node], missing_left[node] = right[node], left[node], False
    return Tree(
        left,
        right,
        feature,
        above(nodes["num_threshold"]),
        missing_left,
        nodes["value"],
        nodes["count"],
        output,
        sets,
    )


def from_object(model: Any) -> Trained:
    outputs = model.n_trees_per_iteration_
    signature = signature_of(model, outputs, boosting_link(model), getattr(model, "classes_", None))
    values_of = _known_values(model)
    features = list(signature.features)
    codes_of: dict[int, Ints] = {}
    for column, values in values_of.items():
        # Small whole numbers from a plain array serve as their own codes, as they did for the user.
        own = features[column].name is None and _are_codes(values)
        codes_of[column] = values.astype(np.int64) if own else np.arange(len(values))
        features[column] = replace(
            features[column], categories=None if own else plain_values(values), rounding="exact"
        )
    column_of = np.array([*values_of, *(i for i in range(len(features)) if i not in values_of)])
    trees = [
        _tree(predictor, output, column_of, codes_of)
        for predictors in model._predictors
        for output, predictor in enumerate(predictors)
    ]
    signature = replace(signature, features=tuple(features))

    def ask(rows: Rows) -> Any:
        frame = pd.DataFrame(rows.astype(np.float64))
        for column, values in values_of.items():
            if features[column].categories is None:
                frame[column] = frame[column].replace([np.inf, -np.inf], np.nan)
            else:
                given = codes(features[column], frame[column].to_numpy())
                frame[column] = pd.Categorical.from_codes(np.where(given < len(values), given, -1), values)
        if features[0].name is not None:
            frame.columns = pd.Index([feature.name for feature in features])
        return model._raw_predict(frame if features[0].name is not None else frame.to_numpy())

    forest = assemble(signature, trees, model._baseline_prediction, compares_doubles=True)
    return Trained(forest, oracle("sklearn", outputs, ask))
