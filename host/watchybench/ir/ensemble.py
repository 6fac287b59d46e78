"""The ensemble is the form that all back ends start from. `lower` makes it from a `Forest`.

Its trees are nested tuples. A test is a number on the `Grid`, and a leaf is an integer in `FixedPoint` units.
"""

import gc
import math
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TypeAlias

import numpy as np

from watchybench.ir.fixed_point import FixedPoint, quantise
from watchybench.ir.grid import Grid, grid_of
from watchybench.model.arrays import Doubles
from watchybench.model.forest import LEAF, Forest
from watchybench.model.signature import Signature
from watchybench.model.tolerance import tie_margin

_OBJECTS_BETWEEN_COLLECTIONS = 200_000

Branch: TypeAlias = tuple[int, "Node", "Node"]
"""A branch is a test's number, its left child and its right child."""
Node: TypeAlias = int | Branch
"""A leaf is just its value. A leaf that holds a vector is one integer too: see `Lanes`."""


@dataclass(frozen=True)
class Lanes:
    """Packs a vector into one integer, which Python adds, compares and hashes in one step.

    Each of its `width` values is called a lane, and takes `bits` bits.
    """

    width: int
    bits: int

    def join(self, values: Sequence[float]) -> int:
        return sum(int(value) << (self.bits * lane) for lane, value in enumerate(values) if value)

    def split(self, vector: int) -> tuple[int, ...]:
        return (vector,) if self.width == 1 else _split(vector, self.width, self.bits)


@lru_cache(maxsize=1024)
def _split(vector: int, width: int, bits: int) -> tuple[int, ...]:
    """This is cached because a forest that votes has few distinct leaves."""
    half = 1 << (bits - 1)
    values = []
    for _ in range(width):
        vector, biased = divmod(vector + half, 2 * half)
        values.append(biased - half)
    return tuple(values)


@dataclass(frozen=True, eq=False)
class Tree:
    root: Node
    output: int
    """The tree adds to this output and, if its leaves are vectors, to those after it."""

    @cached_property
    def tests(self) -> list[int]:
        return tests_of(self.root)

    @cached_property
    def leaves(self) -> list[int]:
        return [child for node in _branches(self.root) for child in node[1:] if isinstance(child, int)]

    @cached_property
    def depth(self) -> int:
        return depth(self.root)


@dataclass(frozen=True, eq=False)
class Ensemble:
    signature: Signature
    grid: Grid
    fixed: FixedPoint
    lanes: Lanes
    base: tuple[int, ...]
    trees: tuple[Tree, ...]
    """They are sorted by output, and none is a bare leaf."""
    tie_margin: float = 0.0
    """Where margins are compared as floats, a later class must lead by this much to be the label."""

    @property
    def by_output(self) -> bool:
        """Says whether there are several outputs, each with trees of its own."""
        return self.signature.outputs > self.lanes.width

    @property
    def label_limit(self) -> int:
        """In a model with one margin, a sum above this gives the second class."""
        return math.floor(self.signature.label_threshold / float(self.fixed.units[0]))

    def with_trees(self, trees: Iterable[Tree]) -> "Ensemble":
        """Returns an ensemble of these trees instead. Any that is a bare leaf is added to the base."""
        base, kept = list(self.base), []
        for tree in trees:
            if isinstance(tree.root, int):
                for output, value in enumerate(self.lanes.split(tree.root), tree.output):
                    base[output] += value
            else:
                kept.append(tree)
        return replace(self, base=tuple(base), trees=tuple(sorted(kept, key=lambda tree: tree.output)))


def _branches(root: Node) -> list[Branch]:
    """Lists a tree's branches, breadth first."""
    found = [] if isinstance(root, int) else [root]
    for _, left, right in found:
        if not isinstance(left, int):
            found.append(left)
        if not isinstance(right, int):
            found.append(right)
    return found


def tests_of(root: Node) -> list[int]:
    """Lists a tree's tests. One that stands in several places is listed for each."""
    return [node[0] for node in _branches(root)]


def depth(node: Node) -> int:
    return 0 if isinstance(node, int) else 1 + max(depth(node[1]), depth(node[2]))


def branch(test: int, left: Node, right: Node) -> Node:
    """Returns a branch, or just the leaf if both sides are the same leaf."""
    return left if isinstance(left, int) and left == right else (test, left, right)


def graft(grid: Grid, first: Node, second: Node) -> Node:
    """Returns one tree that gives the sum of two.

    The second goes below each leaf of the first, without the tests that the path to that leaf has decided.
    """
    axis_of = grid.axis_of
    low, high = grid.whole()

    def grow(node: Node, then: "Node | None", carried: int) -> Node:
        while True:
            if isinstance(node, int):
                if then is None:
                    return carried + node
                carried = node
                node, then = then, None
                continue
            test, left, right = node
            axis = axis_of[test]
            if high[axis] <= test:
                node = left
            elif low[axis] > test:
                node = right
            else:
                break
        was, high[axis] = high[axis], test
        left = grow(left, then, carried)
        high[axis] = was
        was, low[axis] = low[axis], test + 1
        right = grow(right, then, carried)
        low[axis] = was
        return branch(test, left, right)

    return grow(first, second, 0)


def _make_room(frames: int, objects: int) -> None:
    sys.setrecursionlimit(sys.getrecursionlimit() + frames)
    young, *older = gc.get_threshold()
    gc.set_threshold(young and young + objects, *older)


@contextmanager
def room_to_work(depth: int) -> Iterator[None]:
    """Raises Python's recursion limit for trees of this depth, and makes its collector run less often.

    The passes recurse in Python frames, which do not use the C stack. They also make a tuple for each test,
    and the collector would otherwise go through all of those again and again.
    """
    frames = 4 * depth
    _make_room(frames, _OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        _make_room(-frames, -_OBJECTS_BETWEEN_COLLECTIONS)


def _as_integers(lanes: Lanes, leaves: Doubles) -> list[int]:
    if lanes.width == 1:
        return list(map(int, leaves[:, 0].tolist()))
    rows = np.ascontiguousarray(leaves).view(f"V{leaves.itemsize * lanes.width}").ravel().tolist()
    distinct = {row: lanes.join(np.frombuffer(row).tolist()) for row in set(rows)}
    return [distinct[row] for row in rows]


def lower(
    forest: Forest,
    fixed: FixedPoint | None = None,
    raw_features: Collection[int] = (),
    *,
    ranks: bool = False,
) -> Ensemble:
    """Makes the ensemble of a forest. For `raw_features` see `Slot.kind`, and for `ranks` see `grid_of`."""
    grid, fixed = grid_of(forest, raw_features, ranks=ranks), fixed or quantise(forest)
    reach = abs(fixed.leaves).max(initial=1) * (forest.trees + 1) + abs(fixed.base).max()
    lanes = Lanes(forest.width, int(reach).bit_length() + 3)
    built: list[Node] = [*_as_integers(lanes, fixed.leaves)]
    inner = np.flatnonzero(forest.feature != LEAF)[::-1]
    sides = np.where(grid.node_swapped, [forest.right, forest.left], [forest.left, forest.right])
    columns = (inner, grid.node_test[inner], *sides[:, inner])
    for node, test, left, right in zip(*(column.tolist() for column in columns), strict=True):
        built[node] = branch(test, built[left], built[right])
    trees = map(Tree, (built[root] for root in forest.roots), forest.tree_output.tolist())
    base = tuple(map(int, fixed.base))
    return Ensemble(forest.signature, grid, fixed, lanes, base, (), tie_margin(forest)).with_trees(trees)
