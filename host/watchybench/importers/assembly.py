"""Trees in any node order become one checked Forest. Every importer ends here."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from watchybench.errors import InputError
from watchybench.model.arrays import Bools, Doubles, Ints
from watchybench.model.evaluate import CODE_LIMIT
from watchybench.model.forest import LEAF, Forest
from watchybench.model.signature import Signature

OWN_CODE_LIMIT = 1 << 16
"""Categories that are all whole numbers from 0 to below this are their own codes."""
MAX_FILE_BYTES = 1 << 30
MAX_NODES = 20_000_000
MAX_LEAF_VALUES = 200_000_000
MAX_DEPTH = 4096
MAX_FEATURES = 1_000_000
MAX_OUTPUTS = 10_000


@dataclass(frozen=True)
class Tree:
    """The fields mean what Forest's do, but the root is node 0 and the rest are in any order.

    A leaf's `left` is LEAF. What does not apply to a node is ignored, as are unreachable nodes.
    """

    left: ArrayLike
    right: ArrayLike
    feature: ArrayLike
    threshold: ArrayLike
    missing_left: ArrayLike
    value: Doubles
    """A number for each node, or a row of them."""
    cover: ArrayLike
    output: int = 0
    category_sets: dict[int, tuple[int, ...]] = field(default_factory=dict)


def within(count: int, limit: int, what: str) -> int:
    """Checks a count that a model claims, before anything of that size is made."""
    if not 0 <= count <= limit:
        raise InputError(f"The model has {count:,} {what}; the limit is {limit:,}.")
    return count


def above(thresholds: ArrayLike) -> Doubles:
    """Restates the test `x <= t` as Forest's `x < t`. Nothing lies above infinity, which becomes NaN."""
    bounds = np.asarray(thresholds, dtype=np.float64)
    with np.errstate(over="ignore"):
        return np.where(bounds == np.inf, np.nan, np.nextafter(bounds, np.inf))


def damaged(why: str) -> InputError:
    return InputError(f"The model is damaged: {why}.")


def _top_down(roots: Ints, tree: Ints, left: Ints, right: Ints, is_test: Bools) -> Ints:
    """The reachable nodes, tree by tree and level by level."""
    seen = np.zeros(len(tree), dtype=bool)
    slot = np.zeros(len(tree), dtype=np.int64)
    levels: list[Ints] = []
    level = roots
    while len(level):
        if len(levels) > MAX_DEPTH:
            raise InputError(f"Tree {tree[level[0]]} is deeper than the limit of {MAX_DEPTH:,} levels.")
        slot[level] = np.arange(len(level))
        again = seen[level] | (slot[level] != np.arange(len(level)))
        if again.any():
            raise damaged(f"tree {tree[level[again][0]]} has a cycle, or a node with two parents")
        seen[level] = True
        levels.append(level)
        tests = level[is_test[level]]
        level = np.column_stack([left[tests], right[tests]]).ravel()
        parents = np.repeat(tree[tests], 2)
        stray = (level < 0) | (level >= len(tree)) | (tree[level % len(tree)] != parents)
        if stray.any():
            raise damaged(f"tree {parents[stray][0]} points to a node that it does not have")
    order = np.concatenate(levels)
    return np.asarray(order[np.argsort(tree[order], kind="stable")])


def refuse_overflow(forest: Forest) -> None:
    largest = np.maximum.reduceat(np.abs(forest.value).max(axis=1), forest.roots).sum()
    if not largest + np.abs(forest.base).max() <= np.finfo(np.float32).max:
        raise InputError("The model's leaves or base score are NaN, infinite or too large for float32.")


def _check(forest: Forest) -> None:
    tests = forest.left != LEAF
    features = len(forest.signature.features)
    if not features or not forest.signature.outputs:
        raise damaged("it has no inputs or no outputs")
    if ((forest.feature[tests] < 0) | (forest.feature[tests] >= features)).any():
        raise damaged(f"it tests a feature outside its {features}")
    last = forest.signature.outputs - forest.width
    if forest.width not in (1, forest.signature.outputs) or len(forest.base) != forest.signature.outputs:
        raise damaged("its leaves or base scores do not match its outputs")
    if ((forest.tree_output < 0) | (forest.tree_output > last)).any():
        raise damaged("a tree adds to an output that does not exist")
    refuse_overflow(forest)
    if any(code < 0 or code >= CODE_LIMIT for codes in forest.category_sets.values() for code in codes):
        raise InputError(f"The model has a category code outside 0 to {CODE_LIMIT - 1:,}.")
    by_set = list(forest.category_sets)
    tests[by_set] = False
    if len(both := np.intersect1d(forest.feature[by_set], forest.feature[tests])):
        raise InputError(f"The model tests feature {both[0]} both as a number and as a category.")


def assemble(
    signature: Signature, trees: Sequence[Tree], base: ArrayLike, *, compares_doubles: bool = False
) -> Forest:
    """A model without trees gets one of a single zero leaf, so that no later stage meets an empty forest."""
    trees = trees or [Tree([LEAF], [LEAF], [LEAF], [0], [False], np.zeros(1), [0])]
    sizes = np.array([len(tree.value) for tree in trees])
    within(int(sizes.sum()), MAX_NODES, "nodes")
    within(sum(tree.value.size for tree in trees), MAX_LEAF_VALUES, "leaf values")
    within(len(signature.features), MAX_FEATURES, "features")
    within(signature.outputs, MAX_OUTPUTS, "outputs")
    if not sizes.all():
        raise damaged(f"tree {sizes.argmin()} has no nodes")

    def column(name: str, kind: type) -> np.ndarray:
        parts: list[np.ndarray] = [np.asarray(getattr(tree, name), dtype=kind) for tree in trees]
        if [part.shape for part in parts] != [(size,) for size in sizes.tolist()]:
            raise damaged("a tree's arrays differ in length")
        return np.concatenate(parts)

    starts = np.cumsum(sizes) - sizes
    tree_of = np.repeat(np.arange(len(trees)), sizes)
    left = column("left", np.int64)
    is_test = left != LEAF
    left, right = left + starts[tree_of], column("right", np.int64) + starts[tree_of]
    order = _top_down(starts, tree_of, left, right, is_test)
    place = np.full(len(tree_of), LEAF, dtype=np.int32)
    place[order] = np.arange(len(order))
    tests = is_test[order]
    value = np.concatenate([tree.value.reshape(len(tree.value), -1) for tree in trees], dtype=np.float64)[
        order
    ]
    value[tests] = 0
    cover = column("cover", np.float64)[order]
    forest = Forest(
        signature=signature,
        roots=place[starts],
        tree_output=np.array([tree.output for tree in trees], dtype=np.int32),
        base=np.array(base, dtype=np.float64).ravel(),
        feature=np.where(tests, column("feature", np.int64)[order].clip(-2, MAX_FEATURES), LEAF).astype(
            np.int32
        ),
        threshold=np.where(tests, column("threshold", np.float64)[order], 0.0),
        missing_left=tests & column("missing_left", np.bool_)[order],
        left=np.where(tests, place[left[order] * tests], LEAF),
        right=np.where(tests, place[right[order] * tests], LEAF),
        value=value,
        cover=np.where(np.isfinite(cover) & (cover > 0), cover, 0.0),
        category_sets={
            int(place[start + node]): tuple(sorted(set(codes)))
            for tree, start in zip(trees, starts.tolist(), strict=True)
            for node, codes in tree.category_sets.items()
            if 0 <= node < len(tree.value) and place[start + node] != LEAF and is_test[start + node]
        },
        compares_doubles=compares_doubles,
    )
    _check(forest)
    return forest
