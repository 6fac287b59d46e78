"""CatBoost, from the document that `save_model(format="json")` writes.

CatBoost rounds inputs to float32 and goes right on `x > border`. A symmetric tree is spelt out in full. A
one-hot test sends one category right, so its children change places.
"""

import json
import math
import struct
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from watchybench.errors import InputError
from watchybench.importers import catboost_categories
from watchybench.importers.assembly import MAX_FEATURES, MAX_NODES, MAX_OUTPUTS, Tree, above, assemble, within
from watchybench.importers.shared import (
    by_link,
    custom_objective,
    one_line,
    oracle,
    refuse_unknown,
    require,
    singles,
)
from watchybench.model.arrays import Doubles, Rows
from watchybench.model.evaluate import codes
from watchybench.model.links import Link
from watchybench.model.signature import Feature, Signature, Value
from watchybench.model.trained import Trained

_LINKS = by_link(
    identity="RMSE MAE MAPE Quantile MultiQuantile Expectile Lq Huber LogCosh LogLinQuantile MultiRMSE "
    "MultiRMSEWithMissingValues Cox SurvivalAft PairLogit PairLogitPairwise YetiRank YetiRankPairwise "
    "LambdaMart StochasticFilter StochasticRank QueryCrossEntropy QueryRMSE QuerySoftMax GroupQuantile RMSPE",
    sigmoid="Logloss CrossEntropy Focal MultiClassOneVsAll MultiLogloss MultiCrossEntropy",
    softmax="MultiClass",
    exp="Poisson Tweedie",
    mean_and_variance="RMSEWithUncertainty",
)
_CLASSIFYING = ("Logloss", "CrossEntropy", "Focal", "MultiClass", "MultiClassOneVsAll")
_TEXT_REFUSAL = "The CatBoost model has text or embedding features, which are not compiled."


@dataclass(frozen=True)
class _Test:
    feature: int
    border: float = 0.0
    missing_left: bool = False
    code: int | None = None


class _Tests:
    """Reads splits, which number the float and the categorical features apart."""

    def __init__(self, info: dict[str, Any]) -> None:
        self.floats = {entry["feature_index"]: entry for entry in info.get("float_features", ())}
        self.categorical = {entry["feature_index"]: entry for entry in info.get("categorical_features", ())}

    def __call__(self, split: dict[str, Any]) -> _Test:
        if split["split_type"] == "OneHotFeature":
            entry = self.categorical[split["cat_feature_index"]]
            return _Test(entry["flat_feature_index"], code=entry["values"].index(split["value"]))
        if split["split_type"] != "FloatFeature":
            raise InputError(f"The CatBoost model has the unknown split_type {split['split_type']!r}.")
        refuse_unknown("CatBoost", split, "border float_feature_index split_index split_type")
        entry = self.floats[split["float_feature_index"]]
        highest = entry["has_nans"] and entry["nan_value_treatment"] == "AsTrue"
        return _Test(entry["flat_feature_index"], split["border"], not highest)


def _tree(tests: list[_Test], test_of: np.ndarray, low: np.ndarray, value: Doubles, cover: Doubles) -> Tree:
    """`test_of` indexes `tests` for each node. The children for no and yes are `low` and the next node."""
    tests = [*tests, _Test(0)]  # The leaves' -1 finds this one.
    by_set = np.array([test.code is not None for test in tests])[test_of]
    return Tree(
        left=low + by_set,
        right=low + ~by_set,
        feature=np.array([test.feature for test in tests])[test_of],
        threshold=above(singles([test.border for test in tests]))[test_of],
        missing_left=np.array([test.missing_left for test in tests])[test_of],
        value=value,
        cover=cover,
        category_sets={node: (tests[test_of[node]].code or 0,) for node in np.flatnonzero(by_set).tolist()},
    )


def _symmetric(stored: dict[str, Any], read: _Tests, outputs: int, scale: float) -> Tree:
    """Split i is bit i of the leaf's number, so the last split is the root."""
    refuse_unknown("CatBoost", stored, "leaf_values leaf_weights splits")
    tests = [read(split) for split in reversed(stored["splits"] or ())]
    leaves = 1 << len(tests)
    values = np.array(stored["leaf_values"], dtype=np.float64).reshape(leaves, outputs) * scale
    weights = np.array(stored.get("leaf_weights") or np.zeros(leaves), dtype=np.float64)
    widths = 1 << np.arange(len(tests) + 1)
    test_of = np.repeat([*range(len(tests)), -1], widths)
    low = np.where(test_of < 0, -1, 2 * np.arange(len(test_of)) + 1)
    cover = np.concatenate([weights.reshape(width, -1).sum(axis=1) for width in widths])
    return _tree(tests, test_of, low, np.vstack([np.zeros((leaves - 1, outputs)), values]), cover)


def _nested(root: dict[str, Any], read: _Tests, outputs: int, scale: float) -> Tree:
    nodes, tests, low = [root], [], []
    for node in nodes:
        refuse_unknown("CatBoost", node, "left right split value weight")
        low.append(len(nodes) if "split" in node else -1)
        if "split" in node:
            tests.append(read(node["split"]))
            nodes += node["left"], node["right"]
    value, cover = np.zeros((len(nodes), outputs)), np.zeros(len(nodes))
    for i, node in reversed(list(enumerate(nodes))):
        if low[i] < 0:
            value[i], cover[i] = node["value"], node.get("weight", 0)
        else:
            cover[i] = cover[low[i]] + cover[low[i] + 1]
    first = np.array(low)
    return _tree(tests, np.where(first < 0, -1, first // 2), first, value * scale, cover)


def _decoded(stored: Any) -> Any:
    """Some of model_info's entries are JSON within JSON."""
    return json.loads(stored) if isinstance(stored, str) else stored


def _classes(about: dict[str, Any], outputs: int) -> tuple[tuple[Value, ...], list[int]]:
    """The classes that training saw, and their columns among those that CatBoost predicts."""
    stored = _decoded(about.get("class_params") or about.get("multiclass_params") or {})
    columns = [int(column) for column in stored.get("class_to_label") or range(max(2, outputs))]
    names = stored.get("class_names") or range(max(columns) + 1)
    if stored.get("class_label_type") == "Float":
        names = [float(name) for name in names]
    if outputs == 1:
        return (tuple(names) if len(names) == 2 else (0, 1)), [0]
    return tuple(names[column] for column in columns), columns


def _features(info: dict[str, Any]) -> tuple[Feature, ...]:
    entries = {
        e["flat_feature_index"]: e
        for kind in ("float", "categorical")
        for e in info.get(f"{kind}_features", ())
    }
    count = within(max(entries) + 1, MAX_FEATURES, "features")
    names = [str(entries.get(i, {}).get("feature_id") or i) for i in range(count)]
    named = names != [str(i) for i in range(count)]
    categorical = catboost_categories.features(info)
    return tuple(Feature(name if named else None, **categorical.get(i, {})) for i, name in enumerate(names))


def _asker(
    document: Any, original: Any, features: tuple[Feature, ...], columns: list[int]
) -> Callable[[Rows], Any]:
    categorical = [
        entry["flat_feature_index"] for entry in document["features_info"].get("categorical_features", ())
    ]

    @cache
    def model() -> Any:
        import catboost

        if original is not None and not categorical:
            return original
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.json")
            path.write_text(json.dumps(catboost_categories.named_by_code(document)), encoding="utf-8")
            return catboost.CatBoost().load_model(str(path), format="json")

    def ask(rows: Rows) -> Any:
        import catboost

        table: np.ndarray = rows.astype(np.float32)
        if categorical:
            table = table.astype(object)
            for column in categorical:
                table[:, column] = codes(features[column], table[:, column].astype(np.float64)).astype(str)
        return catboost.CatBoost.predict(model(), table, "RawFormulaVal").reshape(len(rows), -1)[:, columns]

    return ask


def from_document(document: Any, original: Any = None) -> Trained:
    """`original` is CatBoost's own model, if the document was made from one."""
    info, about = document["features_info"], document.get("model_info", {})
    if info.get("ctrs"):
        raise InputError(
            "The CatBoost model uses target statistics (CTRs) of its categories, which are not compiled. "
            "Train with one_hot_max_size above the number of categories."
        )
    if info.get("text_features") or info.get("embedding_features") or info.get("estimated_features"):
        raise InputError(_TEXT_REFUSAL)
    refuse_unknown("CatBoost", document, "features_info model_info oblivious_trees trees scale_and_bias")
    refuse_unknown("CatBoost", info, "float_features categorical_features cat_features_hash")
    scale, bias = document["scale_and_bias"]
    symmetric = document.get("oblivious_trees") or ()
    within(sum(2 << min(len(tree["splits"] or ()), 40) for tree in symmetric), MAX_NODES, "nodes")
    outputs = within(np.size(bias), MAX_OUTPUTS, "outputs")
    read = _Tests(info)
    trees = [_symmetric(tree, read, outputs, scale) for tree in symmetric]
    trees += [_nested(tree, read, outputs, scale) for tree in document.get("trees", ())]

    loss = _decoded(about.get("params", {})).get("loss_function", {}).get("type")
    if loss is None:
        loss = "RMSE" if "class_params" not in about else "Logloss" if outputs == 1 else "MultiClass"
    if "UserDefined" in loss or loss.startswith("User"):
        raise custom_objective("Train with a built-in loss_function.")
    if loss not in _LINKS or (loss == "RMSEWithUncertainty" and outputs != 2):
        raise InputError(f"The CatBoost loss {loss!r} has an unknown link.")
    classes, columns = _classes(about, outputs) if loss in _CLASSIFYING else (None, list(range(outputs)))
    odds = min(max(float(about.get("binclass_probability_threshold", 0.5)), 1e-300), 1 - 1e-16)
    features = _features(info)
    targets = ((0, 1),) * outputs if loss in ("MultiLogloss", "MultiCrossEntropy") else ()
    signature = Signature(
        features,
        outputs,
        Link(_LINKS[loss]),
        classes,
        math.log(odds / (1 - odds)),
        f"CatBoost, {loss}",
        targets,
    )
    return Trained(
        assemble(signature, trees, bias),
        oracle("catboost", outputs, _asker(document, original, features, columns)),
    )


def from_object(model: Any) -> Trained:
    if not model.is_fitted():
        raise InputError(f"The {type(model).__name__} is not trained yet.")
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise InputError(_TEXT_REFUSAL)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json")
        return from_document(json.loads(path.read_bytes()), model.copy())


def from_cbm(data: bytes) -> Trained:
    if len(data) < 8 or struct.unpack_from("<I", data, 4)[0] > len(data) - 8:
        raise ValueError("it ends early")
    catboost = require("catboost", "Reading a .cbm file")
    try:
        return from_object(catboost.CatBoost().load_model(blob=data))
    except catboost.CatBoostError as error:
        raise ValueError(one_line(error)) from error
