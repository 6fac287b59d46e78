"""What XGBoost takes on trust in a model. Where it does not hold, XGBoost crashes or walks other trees."""

from typing import Any

import numpy as np

from watchybench.importers.assembly import damaged
from watchybench.model.arrays import Ints
from watchybench.model.evaluate import CODE_LIMIT

_SINCE_3_2 = {"leaf_weights", "loss_changes", "sum_hessian"}
"""What a tree with vector leaves then gained."""
_HALFWAY = 1 << 28
"""A double has 29 more bits than a float32, and this is the highest of them."""


def _joined(trees: list[Any], field: str, sizes: list[int]) -> Ints:
    if [len(tree[field]) for tree in trees] != sizes:
        raise damaged("a tree's arrays differ in length")
    return np.concatenate([np.asarray(tree[field], dtype=np.int64) for tree in trees])


def _links_agree(trees: list[Any]) -> bool:
    """XGBoost takes the right child to follow the left one, and follows `parents` as it loads."""
    sizes = [int(tree["tree_param"]["num_nodes"]) for tree in trees]
    left, right, parents = (
        _joined(trees, name, sizes) for name in ("left_children", "right_children", "parents")
    )
    size, start = np.repeat(sizes, sizes), np.repeat(np.cumsum(sizes) - sizes, sizes)
    node = np.arange(len(left)) - start
    inside = ((node == 0) | ((parents >= 0) & (parents < size))) & ((left == -1) | (left > 0))
    tests = np.flatnonzero(left > 0)
    if not (inside.all() and ((right == left + 1) & (right < size))[tests].all()):
        return False
    return all((parents[(start + child)[tests]] == node[tests]).all() for child in (left, right))


def _tests_are_sound(trees: list[Any]) -> bool:
    """XGBoost sends a number right at a NaN threshold, and takes only 1 for true.

    It also rounds a threshold's text straight to float32. We have only the nearest double, so if that lies
    halfway between two float32s, we cannot tell which of them it takes.
    """
    sizes = [len(tree["left_children"]) for tree in trees]
    tests = _joined(trees, "left_children", sizes) > 0
    if "split_type" in trees[0]:
        tests &= _joined(trees, "split_type", sizes) == 0
    thresholds = np.concatenate([np.asarray(tree["split_conditions"], dtype=np.float64) for tree in trees])
    sides = _joined(trees, "default_left", sizes)
    unclear = np.isnan(thresholds) | (thresholds.view(np.uint64) % (2 * _HALFWAY) == _HALFWAY)
    return not unclear[tests].any() and bool(((sides == 0) | (sides == 1)).all())


def _sets_agree(tree: dict[str, Any]) -> bool:
    if not len(tree.get("categories_nodes", ())):
        return True
    sizes, codes = np.asarray(tree["categories_sizes"]), np.asarray(tree["categories"])
    return (
        np.array_equal(tree["categories_nodes"], np.flatnonzero(tree["split_type"]))
        and np.array_equal(np.cumsum([0, *sizes]), [*tree["categories_segments"], len(codes)])
        and bool((sizes >= 0).all() and ((codes >= 0) & (codes < CODE_LIMIT)).all())
    )


def refuse_damage(model: dict[str, Any], outputs: int) -> None:
    """Of every tree, since XGBoost also loads those that early stopping leaves unused."""
    trees = model["trees"]
    if [tree["id"] for tree in trees] != list(range(len(trees))) or len(model["tree_info"]) != len(trees):
        raise damaged("its trees are not numbered in order")
    if not all(0 <= output < outputs for output in model["tree_info"]):
        raise damaged("a tree adds to an output that the model does not have")
    rounds = np.asarray(model.get("iteration_indptr", [0, len(trees)]))
    if rounds[0] != 0 or rounds[-1] != len(trees) or (np.diff(rounds) < 0).any():
        raise damaged("its rounds do not add up to its trees")
    if {int(tree["tree_param"]["size_leaf_vector"]) for tree in trees} - {0, 1, outputs}:
        raise damaged("its leaves do not match its outputs")
    if trees and not _links_agree(trees):
        raise damaged("a tree's parents and children disagree")
    if trees and not _tests_are_sound(trees):
        raise damaged("a test has no threshold that a float32 can hold, or no side for a missing value")
    vectors = (tree for tree in trees if int(tree["tree_param"]["size_leaf_vector"]) > 1)
    if any(0 < len(_SINCE_3_2 & tree.keys()) < len(_SINCE_3_2) for tree in vectors):
        raise damaged("a tree lacks some of its arrays")
    if not all(map(_sets_agree, trees)):
        raise damaged("a tree's categories do not match its tests")
