"""LightGBM, from the text that `save_model` writes.

LightGBM compares doubles and goes left on `x <= t`. It reads any magnitude up to 1e-35f as zero, which moves
the thresholds inside that band to its ends. A test that knows no missing values reads NaN as zero too.
"""

import json
import re
import string
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from watchybench.errors import InputError
from watchybench.importers.assembly import (
    MAX_FEATURES,
    MAX_NODES,
    MAX_OUTPUTS,
    Tree,
    above,
    assemble,
    damaged,
    within,
)
from watchybench.importers.lightgbm_categories import place_categories
from watchybench.importers.shared import EVEN_ODDS, by_link, custom_objective, oracle, refuse_unknown
from watchybench.model.arrays import Rows
from watchybench.model.links import Link
from watchybench.model.signature import Feature, Signature, Value
from watchybench.model.trained import Trained
from watchybench.resources import load_library

_END = "\nend of trees"
_ZERO = float(np.float32(1e-35))
_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8
_IN_NUMBERS = f"{string.ascii_letters}{string.digits}+-. ".encode()
_LINKS = by_link(
    identity="regression regression_l1 huber fair quantile mape lambdarank rank_xendcg",
    sigmoid="binary multiclassova cross_entropy",
    exp="poisson gamma tweedie",
    softmax="multiclass",
    softplus="cross_entropy_lambda",
)
_HEADER_FIELDS = (
    "tree version num_class num_tree_per_iteration label_index max_feature_idx objective average_output "
    "feature_names monotone_constraints feature_infos tree_sizes boost_from_average"
)
_TREE_FIELDS = (
    "num_leaves num_cat split_feature split_gain threshold decision_type left_child right_child leaf_value "
    "leaf_weight leaf_count internal_value internal_weight internal_count cat_boundaries cat_threshold "
    "is_linear shrinkage"
)


def _fields(lines: str) -> dict[str, str]:
    pairs = [(key, value) for key, _, value in (line.partition("=") for line in lines.split("\n")) if key]
    if len(fields := dict(pairs)) < len(pairs):
        raise damaged("a field is given twice")
    return fields


def _link(objective: str) -> Link:
    name, *words = objective.split() or ["custom"]
    if name == "custom":
        raise custom_objective(
            "Save it, and name one with the same link in the file, as in objective=regression."
        )
    if name not in _LINKS:
        raise InputError(f"The LightGBM objective {name!r} has an unknown link.")
    options = {key: value for key, _, value in (word.partition(":") for word in words)}
    refuse_unknown("LightGBM", options, "sqrt sigmoid num_class")
    slope = float(options.get("sigmoid", 1))
    if not 0 < slope < 1e30:
        raise ValueError(f"its sigmoid is {slope}")
    return Link("signed_square" if "sqrt" in options else _LINKS[name], slope)


class _Trees:
    """Reads trees, and notes how each feature's tests treat zero."""

    def __init__(self) -> None:
        self.zero_is_missing: set[int] = set()
        self.zero_differs_from_nan: set[int] = set()

    def read(self, block: str, output: int, weight: float) -> Tree:
        """The tests come first, as numbered, then the leaves."""
        fields = _fields(block.partition("\n")[2])
        # Python reads more ways of writing a number than LightGBM does, and LightGBM stops at a blank line.
        if "".join(fields.values()).encode().translate(None, _IN_NUMBERS) or "\n\n" in block.rstrip():
            raise damaged("a tree holds a stray character or a blank line")
        if fields.get("is_linear", "0") != "0":
            raise InputError("The LightGBM model has linear leaves. Train it without linear_tree.")
        refuse_unknown("LightGBM", fields, _TREE_FIELDS)
        leaves = within(int(fields["num_leaves"]), MAX_NODES // 2, "leaves in a tree")
        tests = leaves - 1

        def numbers(key: str, count: int, kind: type = float) -> np.ndarray:
            found: np.ndarray = np.array(fields[key].split() if count else [], dtype=kind)
            if len(found) != count:
                raise ValueError(f"a tree's {key} has {len(found)} entries, not {count}")
            return found

        def children(key: str) -> np.ndarray:
            child = numbers(key, tests, int)
            if (child >= tests).any():
                raise damaged("a tree points to a node that it does not have")
            return np.append(np.where(child < 0, tests + ~child, child), np.full(leaves, -1))

        feature, kind = numbers("split_feature", tests, int), numbers("decision_type", tests, int)
        if ((kind < 0) | (kind >= _ZERO_IS_MISSING + _NAN_IS_MISSING)).any():
            raise InputError("The LightGBM model has an unknown decision_type.")
        stored = numbers("threshold", tests)
        if np.isnan(stored).any():
            raise damaged("a test has no threshold")
        threshold = np.where(abs(stored) > _ZERO, above(stored), np.where(stored < 0, -_ZERO, above(_ZERO)))
        by_number, zero_left = kind & _CATEGORICAL == 0, stored >= 0
        missing_left = by_number & np.where(kind >= _ZERO_IS_MISSING, kind & _DEFAULT_LEFT != 0, zero_left)
        banded = kind & _ZERO_IS_MISSING != 0
        self.zero_is_missing.update(feature[by_number & banded].tolist())
        self.zero_differs_from_nan.update(feature[by_number & ~banded & (missing_left != zero_left)].tolist())

        sets = {}
        if not by_number.all():
            bounds = numbers("cat_boundaries", int(fields["num_cat"]) + 1, int)
            words = numbers("cat_threshold", bounds[-1], int).astype("<u4")
            if bounds[0] or (np.diff(bounds) < 0).any() or not (stored[~by_number] >= 0).all():
                raise damaged("a tree's categories do not match its tests")
            for node in np.flatnonzero(~by_number).tolist():
                bitmap = words[bounds[int(stored[node])] : bounds[int(stored[node]) + 1]].view(np.uint8)
                sets[node] = tuple(np.flatnonzero(np.unpackbits(bitmap, bitorder="little")).tolist())
        cover = np.zeros(tests + leaves)
        if tests and "leaf_count" in fields:
            cover = np.append(numbers("internal_count", tests), numbers("leaf_count", leaves))
        feature, threshold, missing_left = (
            np.append(column, np.zeros(leaves, column.dtype)) for column in (feature, threshold, missing_left)
        )
        value = np.append(np.zeros(tests), numbers("leaf_value", leaves) * weight)
        left, right = children("left_child"), children("right_child")
        return Tree(left, right, feature, threshold, missing_left, value, cover, output, sets)


def _pandas_categories(tail: str, tests_sets: bool, version: str) -> list[list[Value]]:
    """They are on the last line, so a file that is cut anywhere after its trees may have lost them."""
    if version == "v2" and re.fullmatch(r"\s*feature importances:\n(\S+=\d+\n)*\s*", tail):
        return []  # Early releases wrote no more than this, unless from Python.
    _, ended, last = tail.rpartition("end of parameters")
    if not ended and (tests_sets or tail.strip()) and "pandas_categorical:" not in tail:
        raise ValueError("it ends early")
    return (json.loads(last.rpartition("pandas_categorical:")[2]) if last.strip() else None) or []


def _asker(text: str, weight: float) -> Callable[[Rows], Any]:
    @cache
    def booster() -> Any:
        lightgbm = load_library("lightgbm", "Checking this model")
        return lightgbm.Booster(model_str=text)

    # A random forest's raw score is the sum: LightGBM averages it only on the way to the link.
    return lambda rows: booster().predict(rows, raw_score=True, verbosity=-1) * weight


def _trees_and_tail(text: str) -> tuple[str, str]:
    """In early files, nothing but the feature importances marks the end of the trees."""
    if "\nTree=" in text and "\nnum_cat=" not in text and "\nleaf_parent=" in text:
        raise ValueError(
            "it is from one of LightGBM's first releases, and LightGBM no longer loads it. Train it again"
        )
    end = text.rfind(_END)
    end = end if end >= 0 else text.rfind("\nfeature importances:")
    if end < 0:
        raise ValueError("it ends early")
    return text[:end], text[end:].removeprefix(_END)


def from_text(text: str, wrapper: Any = None) -> Trained:
    """`wrapper` is the scikit-learn estimator that held the model, if any."""
    body, tail = _trees_and_tail(text.replace("\r\n", "\n"))
    top, *blocks = body.split("\nTree=")
    if "\r" in top or "\0" in top:
        raise damaged("its header holds a stray character")
    header = _fields(top)
    refuse_unknown("LightGBM", header, _HEADER_FIELDS)
    counts = (header.get(key, "0") for key in ("num_class", "num_tree_per_iteration", "max_feature_idx"))
    if not all(re.fullmatch(r" *-?[0-9]+ *", count) for count in counts):
        raise damaged("its header holds a stray character")
    if (version := header.get("version", "v2")) not in ("v2", "v3", "v4"):
        raise InputError(f"The LightGBM model has the unknown version {version!r}.")
    objective = header.get("objective", "")
    link = _link(objective)
    count = within(int(header["max_feature_idx"]) + 1, MAX_FEATURES, "features")
    outputs = within(int(header.get("num_tree_per_iteration", header["num_class"])), MAX_OUTPUTS, "outputs")
    if not outputs or int(header["num_class"]) != outputs:
        raise damaged("its trees in each round do not match its classes")
    if len(blocks) % outputs or len(header.get("tree_sizes", "").split()) not in (0, len(blocks)):
        raise ValueError("it holds another number of trees than it declares")
    if not all(block.endswith("\n") for block in blocks[:-1]):
        raise damaged("a tree is not followed by a blank line")
    weight = outputs / len(blocks) if "average_output" in header and blocks else 1.0
    reader = _Trees()
    trees = [reader.read(block, i % outputs, weight) for i, block in enumerate(blocks)]
    if mixed := reader.zero_is_missing & reader.zero_differs_from_nan:
        raise InputError(
            f"The LightGBM model has zero_as_missing in only some tests of feature {min(mixed)}."
        )

    names, ranges = header["feature_names"].split(" "), header["feature_infos"].split()
    if len(names) != count or len(ranges) != count:
        raise ValueError("it names another number of features than it declares")
    named = names != [f"Column_{i}" for i in range(count)]
    lists = _pandas_categories(tail, any(tree.category_sets for tree in trees), version)
    categories = place_categories(lists, ranges, tail)
    features = tuple(
        Feature(
            name if named else None,
            categories.get(i),
            (-_ZERO, _ZERO) if i in reader.zero_is_missing else None,
            "truncate",
        )
        for i, name in enumerate(names)
    )
    classes = tuple(range(max(2, outputs))) if objective.startswith(("binary", "multiclass")) else None
    if wrapper is not None:
        known = np.asarray(getattr(wrapper, "classes_", ())).tolist()
        # Trained on one class, the estimator still has a two-class objective.
        classes = (
            tuple(known) if len(known) == max(2, outputs) else tuple(known * 2) if len(known) == 1 else None
        )
        if known and classes is None:
            raise InputError(f"The LGBMClassifier has {len(known)} classes but {outputs} outputs.")
    threshold = EVEN_ODDS.get(link.function, 0.0) if classes else 0.0
    signature = Signature(features, outputs, link, classes, threshold, f"LightGBM, {objective.split()[0]}")
    forest = assemble(signature, trees, np.zeros(outputs), compares_doubles=True)
    # LightGBM seeks by tree_sizes, and aborts the process if an editor has changed them.
    plain = "\n".join(line for line in top.split("\n") if not line.startswith("tree_sizes="))
    judge = oracle("lightgbm", outputs, _asker(plain + body[len(top) :] + _END + "\n", weight))
    return Trained(forest, judge, forgot_classes=bool(classes) and wrapper is None)


def from_object(model: Any) -> Trained:
    """A Booster, or an estimator that wraps one. Both save and predict with the best round of early
    stopping."""
    if hasattr(model, "model_to_string"):
        return from_text(model.model_to_string())
    return from_text(model.booster_.model_to_string(), model)
