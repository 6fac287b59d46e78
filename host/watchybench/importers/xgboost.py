"""XGBoost from 1.0 on, from the document that its .json and .ubj files hold.

XGBoost rounds inputs to float32 and goes left on `x < t`, as Forest does. A category in a node's set goes
right, so those nodes' children change places. The library itself is imported only when the oracle is asked.
"""

import json
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np

from watchybench.errors import InputError, LibraryError
from watchybench.importers import ubjson, xgboost_checks
from watchybench.importers.assembly import (
    MAX_FEATURES,
    MAX_NODES,
    MAX_OUTPUTS,
    Tree,
    assemble,
    damaged,
    within,
)
from watchybench.importers.shared import EVEN_ODDS, by_link, custom_objective, oracle, refuse_unknown, singles
from watchybench.model.arrays import Doubles, Rows
from watchybench.model.links import Link
from watchybench.model.signature import Feature, Signature, Value
from watchybench.model.trained import Trained
from watchybench.resources import load_library

_LINKS = by_link(
    identity="reg:squarederror reg:linear reg:squaredlogerror reg:pseudohubererror reg:absoluteerror "
    "reg:quantileerror binary:logitraw rank:pairwise rank:ndcg rank:map",
    sigmoid="reg:logistic binary:logistic",
    exp="count:poisson reg:gamma reg:tweedie survival:cox survival:aft",
    softmax="multi:softmax multi:softprob",
    step="binary:hinge",
    rising="reg:expectileerror",
)
_VECTOR_BASE, _CLIPS_ODDS, _SORTS_QUANTILES, _KEEPS_UTF8 = [3, 1], [3, 2], [3, 4], [3, 4]
_NAMES_TEXT_BYTES, _SQUASHES_RAW, _LEAF_WEIGHTS = [3, 5], [3, 5], [3, 2]
_RAW_BASE = [1, 3, 1]
"""The releases that changed what a file means."""
_EPSILON = np.float32(1e-6)
_UNSIGNED = {10: np.uint8, 12: np.uint16, 14: np.uint32, 16: np.uint64}
"""Types of category, which UBJSON holds as signed numbers."""
_TREE_FIELDS = (
    "base_weights categories categories_nodes categories_segments categories_sizes default_left id "
    "leaf_child_counts leaf_weights left_children loss_changes parents right_children split_conditions "
    "split_indices split_type sum_hessian tree_param"
)


Rounds = Literal["best", "all"]


@dataclass(frozen=True)
class Settings:
    """What XGBoost is told when it predicts, and so leaves out of its files. None is for not given."""

    missing: float | None = None
    rounds: Rounds | None = None


def _tree(stored: dict[str, Any], output: int, weight: float) -> Tree:
    refuse_unknown("XGBoost", stored, _TREE_FIELDS)
    refuse_unknown("XGBoost", stored["tree_param"], "num_deleted num_feature num_nodes size_leaf_vector")
    left, right = (np.array(stored[side], dtype=np.int64) for side in ("left_children", "right_children"))
    if within(int(stored["tree_param"]["num_nodes"]), MAX_NODES, "nodes") != len(left):
        raise ValueError("a tree holds another number of nodes than it declares")
    missing_left = np.array(stored["default_left"], dtype=bool)
    value = threshold = singles(stored["split_conditions"])
    if (width := int(stored["tree_param"]["size_leaf_vector"])) > 1:
        if "leaf_weights" in stored:
            if (right < 0).any():  # At a leaf, it is the place of the leaf's vector.
                raise ValueError("a leaf has no vector")
            value = singles(stored["leaf_weights"]).reshape(-1, width)[np.where(left < 0, right, 0)]
        else:
            value = singles(stored["base_weights"]).reshape(-1, width)
    sets = {}
    kinds = np.asarray(stored.get("split_type", ()))
    if kinds.any():
        if not np.isin(kinds, (0, 1)).all():
            raise InputError("The XGBoost model has an unknown split_type.")
        spans = zip(stored["categories_segments"], stored["categories_sizes"], strict=True)
        listed = dict(zip(map(int, stored["categories_nodes"]), spans, strict=True))
        for node in np.flatnonzero((kinds == 1) & (left >= 0)).tolist():
            start, size = listed[node]
            sets[node] = tuple(map(int, stored["categories"][start : start + size]))
            left[node], right[node], missing_left[node] = right[node], left[node], not missing_left[node]
    cover = stored.get("sum_hessian", np.zeros(len(left)))
    return Tree(
        left,
        right,
        stored["split_indices"],
        threshold,
        missing_left,
        value * weight,
        singles(cover),
        output,
        sets,
    )


def _categories(stored: dict[str, Any], version: list[int]) -> tuple[Value, ...] | None:
    if "offsets" not in stored:
        values = np.asarray(stored["values"])
        return tuple(values.astype(_UNSIGNED.get(stored["type"], values.dtype)).tolist()) or None
    text = (
        np.asarray(stored["values" if version < _NAMES_TEXT_BYTES else "utf8_bytes"])
        .astype(np.uint8)
        .tobytes()
    )
    if not text.isascii() and version < _KEEPS_UTF8:
        raise InputError(
            "XGBoost before 3.4 cuts category names short when they are not ASCII, as in this model. "
            "Train with a later one, or with ASCII names."
        )
    return tuple(text[start:end].decode() for start, end in pairwise(stored["offsets"])) or None


def _features(
    learner: dict[str, Any], model: dict[str, Any], missing: float | None, version: list[int]
) -> tuple[Feature, ...]:
    count = within(int(learner["learner_model_param"]["num_feature"]), MAX_FEATURES, "features")
    names: list[str | None] = [str(name) for name in learner.get("feature_names", ())] or [None] * count
    categories = [_categories(stored, version) for stored in model.get("cats", {}).get("enc", ())] or [
        None
    ] * count
    band = None if missing is None or math.isnan(missing) else (float(singles(missing)),) * 2
    return tuple(
        Feature(name, known, band) for _, name, known in zip(range(count), names, categories, strict=True)
    )


def _link(objective: str, outputs: int, version: list[int]) -> str:
    if objective not in _LINKS:
        raise InputError(f"The XGBoost objective {objective!r} has an unknown link.")
    if objective == "reg:quantileerror" and outputs > 1 and version >= _SORTS_QUANTILES:
        return "sorted"
    return _LINKS[objective]


def _base(stored: str, link: str, outputs: int, version: list[int]) -> Doubles:
    """The base score is stored after the link, but for softmax. XGBoost undoes the link in float32."""
    score = np.array(np.broadcast_to(json.loads(stored), outputs), dtype=np.float32)
    with np.errstate(all="ignore"):
        if link == "sigmoid":
            score = score.clip(_EPSILON, 1 - _EPSILON) if version >= _CLIPS_ODDS else score
            score = -np.log(1 / score - 1)
        elif link == "exp":
            score = np.log(score)
        elif link == "rising":
            gaps = np.maximum(np.diff(score) - _EPSILON, _EPSILON)
            score[1:] = gaps + np.log(-np.expm1(-gaps))
    return score.astype(np.float64)


def _mend_raw_base(document: Any) -> bytes:
    """Early releases store binary:logitraw's base score as a probability, which later ones misread. This
    mends the document, and returns its new bytes."""
    sizes = document["learner"]["learner_model_param"]
    sizes["base_score"] = repr(_base(sizes["base_score"], "sigmoid", 1, []).item())
    return json.dumps(document).encode()


def _is_classifier(objective: str, estimator: dict[str, Any], wrapper: Any) -> bool:
    """An XGBRegressor predicts scores, whatever its objective."""
    kind = estimator.get("_estimator_type")
    if "type" in estimator:
        kind = "classifier" if estimator["type"].endswith("Classifier") else "regressor"
    if wrapper is not None:
        kind = "classifier" if hasattr(wrapper, "predict_proba") else "regressor"
    return kind == "classifier" if kind else objective.startswith("binary:")


def _classes(estimator: dict[str, Any], count: int) -> tuple[Value, ...]:
    names = estimator.get("classes_", ())
    return tuple(names if len(set(names)) == len(names) == count else range(count))


def _can_judge(version: list[int], trees: list[Any]) -> bool:
    """Before 3.1, XGBoost silently misreads the base score that later releases write. 3.2 changed how vector
    leaves are stored, and crashes on the earlier form."""
    spec = find_spec("xgboost")
    if spec is None or spec.origin is None:
        return False
    if sys.platform == "darwin":  # Older wheels do not load there without Homebrew's OpenMP.
        try:
            load_library("xgboost", "Checking this model")
        except LibraryError:
            return False
    installed = list(map(int, Path(spec.origin).with_name("VERSION").read_text().split(".")[:2]))
    forms = {"leaf_weights" in tree for tree in trees if int(tree["tree_param"]["size_leaf_vector"]) > 1}
    return forms <= {installed >= _LEAF_WEIGHTS} and (installed >= _VECTOR_BASE or version < _VECTOR_BASE)


def _asker(data: bytes, rounds: int, missing: float | None) -> Callable[[Rows], Any]:
    @cache
    def booster() -> Any:
        xgboost = load_library("xgboost", "Checking this model")
        return xgboost.Booster({"verbosity": 0}, model_file=bytearray(data))

    return lambda rows: booster().inplace_predict(
        np.ascontiguousarray(rows),
        iteration_range=(0, rounds),
        predict_type="margin",
        missing=np.nan if missing is None else missing,
        validate_features=False,
    )


def _rounds_used(attributes: dict[str, str], total: int, asked: Rounds | None, is_estimator: bool) -> int:
    """After early stopping the estimators predict with the best round, and a Booster with all of them.

    A file that a Booster saved does not show which of the two its user has been asking.
    """
    if asked not in (None, "best", "all"):
        raise InputError(f"--rounds is best or all, not {asked!r}.")
    if "best_iteration" not in attributes or asked == "all":
        if asked == "best":
            raise InputError("--rounds best needs a model that was trained with early stopping.")
        return total
    best = int(attributes["best_iteration"]) + 1
    if best < 1:
        raise ValueError("its best_iteration is negative")
    if best < total and asked is None and not is_estimator:
        raise InputError(
            f"The XGBoost model stopped early, and was best after {best:,} of its {total:,} rounds. Pass "
            "--rounds best to predict as XGBClassifier and XGBRegressor do, or --rounds all to predict as "
            "a Booster does (in Python, rounds=)."
        )
    if best > total and (asked or is_estimator):
        raise ValueError("its best_iteration lies beyond its last round")
    return min(best, total)


def _round_starts(model: dict[str, Any]) -> list[int]:
    """The first tree of each round, and then the number of trees. XGBoost 1 does not store them.

    XGBoost then takes the number of outputs from the trees themselves.
    """
    if "iteration_indptr" in model:
        return list(map(int, model["iteration_indptr"]))
    outputs = 1 + max(map(int, model["tree_info"]), default=0)
    each = outputs * int(model["gbtree_model_param"].get("num_parallel_tree", 1))
    return list(range(0, len(model["trees"]) + 1, each))


def from_document(document: Any, data: bytes, settings: Settings, wrapper: Any = None) -> Trained:
    """`data` is the document's bytes, and `wrapper` the scikit-learn estimator that held it, if any."""
    learner, version = document["learner"], list(map(int, document["version"]))
    booster, sizes, attributes = (
        learner["gradient_booster"],
        learner["learner_model_param"],
        learner["attributes"],
    )
    if booster["name"] not in ("gbtree", "dart"):
        raise InputError(
            f"The XGBoost booster is {booster['name']!r}, which has no trees. Use gbtree or dart."
        )
    model = booster.get("gbtree", booster)["model"]
    refuse_unknown(
        "XGBoost",
        learner,
        "attributes feature_names feature_types gradient_booster learner_model_param objective",
    )
    refuse_unknown("XGBoost", sizes, "base_score boost_from_average num_class num_feature num_target")
    refuse_unknown("XGBoost", booster, "name model gbtree weight_drop")
    refuse_unknown("XGBoost", model, "cats gbtree_model_param iteration_indptr tree_info trees weight_drop")
    objective = learner["objective"]["name"]
    outputs = within(max(int(sizes["num_class"]), int(sizes.get("num_target", 1))), MAX_OUTPUTS, "outputs")
    link = _link(objective, outputs, version)

    if objective == "binary:logitraw" and version < _RAW_BASE:
        data = _mend_raw_base(document)
    # The estimators of XGBoost 1 save their own settings, with `missing` and the class labels among them.
    estimator = json.loads(attributes.get("scikit_learn", "{}"))
    stored, rounds, missing = model["trees"], 0, settings.missing
    if missing is None and "missing" in estimator:
        missing = math.nan if estimator["missing"] is None else float(estimator["missing"])
    if len(stored) != int(model["gbtree_model_param"]["num_trees"]):
        raise ValueError("it holds another number of trees than it declares")
    if not stored and link != "identity":
        raise InputError("The XGBoost model has no trees yet, and so no settled base score.")
    is_estimator = wrapper is not None or "scikit_learn" in attributes
    if settings.rounds or "best_iteration" in attributes:
        starts = _round_starts(model)
        rounds = _rounds_used(attributes, len(starts) - 1, settings.rounds, is_estimator)
        stored = stored[: starts[rounds]]
    weights = singles(booster.get("weight_drop", model.get("weight_drop", np.ones(len(stored)))))
    if not (np.abs(weights) <= 1).all():
        raise damaged("a tree has a weight that dart never gives")
    trees = [_tree(tree, int(model["tree_info"][i]), weights[i]) for i, tree in enumerate(stored)]

    two_classes = link != "softmax" and _is_classifier(objective, estimator, wrapper)
    one_label = link == "softmax" or (two_classes and outputs == 1)
    # The estimator's predict_proba then applies the sigmoid, while its predict still cuts the raw margin.
    squashes = objective == "binary:logitraw" and two_classes and is_estimator and version >= _SQUASHES_RAW
    signature = Signature(
        features=_features(learner, model, missing, version),
        outputs=outputs,
        link=Link("sigmoid" if squashes else link),
        classes=_classes(estimator, max(2, outputs)) if one_label else None,
        label_threshold=EVEN_ODDS.get(link, 0.0) if two_classes else 0.0,
        source=f"XGBoost {booster['name']}, {objective}",
        targets=((0, 1),) * outputs if two_classes and outputs > 1 else (),
    )
    forest = assemble(signature, trees, _base(sizes["base_score"], link, outputs, version))
    xgboost_checks.refuse_damage(model, outputs)
    judge = oracle("xgboost", outputs, _asker(data, rounds, missing))
    judge = judge if _can_judge(version, model["trees"]) else None
    return Trained(forest, judge, sums_in_float32=True, forgot_missing=missing is None)


def from_object(model: Any, settings: Settings) -> Trained:
    """A Booster, or an estimator that wraps one."""
    wrapper = model if hasattr(model, "get_booster") else None
    if wrapper is not None:
        if callable(wrapper.objective):
            raise custom_objective("Pass model.get_booster() to get what the Booster predicts.")
        model = wrapper.get_booster()
        if settings.missing is None:
            settings = replace(settings, missing=math.nan if wrapper.missing is None else wrapper.missing)
    else:
        settings = replace(settings, rounds=settings.rounds or "all")
    data = bytes(model.save_raw("ubj"))
    return from_document(ubjson.loads(data), data, settings, wrapper)
