"""CatBoost's trees. It rounds inputs to float32 and goes right on `x > border`.

A symmetric tree is spelt out in full. A one-hot test sends one category right, so its children change places.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from watchybench.errors import InputError
from watchybench.importers.assembly import MAX_LEAF_VALUES, MAX_NODES, Tree, above, damaged, within
from watchybench.importers.shared import refuse_unknown, singles
from watchybench.model.arrays import Doubles


@dataclass(frozen=True)
class _Test:
    feature: int
    border: float = 0.0
    missing_left: bool = False
    code: int | None = None


class _Tests:
    """Reads splits. CatBoost itself goes only by their index among all borders and categories."""

    def __init__(self, info: dict[str, Any]) -> None:
        floats, categorical = info.get("float_features", []), info.get("categorical_features", [])
        columns = [entry["flat_feature_index"] for entry in floats + categorical]
        if sorted(columns) != list(range(len(columns))) or not all(map(_in_order, (floats, categorical))):
            raise damaged("its features are not numbered in order")
        self.listed: list[tuple[dict[str, Any], int, Any]] = []
        for entry in floats:
            if not (np.diff(singles(borders := entry.get("borders") or [])) > 0).all():
                raise damaged("a feature's borders are not in order")
            self.listed += ((entry, *border) for border in enumerate(borders))
        for entry in categorical:
            if len(set(values := entry.get("values", []))) < len(values):
                raise damaged("a feature lists a category twice")
            self.listed += ((entry, *value) for value in enumerate(values))

    def __call__(self, split: dict[str, Any]) -> _Test:
        if split["split_type"] not in ("FloatFeature", "OneHotFeature"):
            raise InputError(f"The CatBoost model has the unknown split_type {split['split_type']!r}.")
        if type(split["split_index"]) is int and 0 <= split["split_index"] < len(self.listed):
            entry, place, value = self.listed[split["split_index"]]
            if "values" in entry:
                if (split["cat_feature_index"], split["value"]) == (entry["feature_index"], value):
                    return _Test(entry["flat_feature_index"], code=place)
            elif (split["float_feature_index"], split["border"]) == (entry["feature_index"], value):
                refuse_unknown("CatBoost", split, "border float_feature_index split_index split_type")
                highest = entry["has_nans"] is True and entry["nan_value_treatment"] == "AsTrue"
                return _Test(entry["flat_feature_index"], value, not highest)
        raise damaged("a split is not the one that its split_index names")


def _in_order(entries: list[dict[str, Any]]) -> bool:
    by_column = sorted(entries, key=lambda entry: entry["flat_feature_index"])
    whole = all(
        type(entry[key]) is int for entry in entries for key in ("feature_index", "flat_feature_index")
    )
    return whole and by_column == entries and all(one["feature_index"] == i for i, one in enumerate(entries))


def _numbers(stored: Any) -> Doubles:
    """CatBoost reads anything else as zero, and so it does a whole number that no double holds."""
    values = stored if isinstance(stored, list) else [stored]
    if not all(type(value) is float or (type(value) is int and abs(value) < 2**53) for value in values):
        raise damaged("a leaf is not a number")
    return np.array(values, dtype=np.float64)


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
    values = _numbers(stored["leaf_values"]).reshape(leaves, outputs) * scale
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
            value[i], cover[i] = _numbers(node["value"]).reshape(outputs), node.get("weight", 0)
        else:
            cover[i] = cover[low[i]] + cover[low[i] + 1]
    first = np.array(low)
    return _tree(tests, np.where(first < 0, -1, first // 2), first, value * scale, cover)


def read(document: dict[str, Any], outputs: int, scale: float) -> list[Tree]:
    tests = _Tests(document["features_info"])
    if "oblivious_trees" not in document:
        return [_nested(tree, tests, outputs, scale) for tree in document["trees"]]
    stored = document["oblivious_trees"] or ()
    nodes = within(sum(2 << min(len(tree["splits"] or ()), 40) for tree in stored), MAX_NODES, "nodes")
    within(nodes * outputs, MAX_LEAF_VALUES, "leaf values")
    return [_symmetric(tree, tests, outputs, scale) for tree in stored]
