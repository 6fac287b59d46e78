"""A forest as every technique takes it: trees of tuples, over a grid, with integer leaves."""

import math
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeAlias

from watchybench.compiler.fixed_point import FixedPoint
from watchybench.compiler.grid import Grid, grid_of
from watchybench.model.forest import LEAF, Forest
from watchybench.model.signature import Signature

Node: TypeAlias = "int | tuple[int, Node, Node]"
"""A leaf's value, or a test with its left and right child. A vector is one integer: see `Lanes`."""


@dataclass(frozen=True)
class Lanes:
    """Vectors as single integers, which Python adds, compares and hashes in one step."""

    width: int
    bits: int

    def join(self, values: Sequence[float]) -> int:
        return sum(int(value) << (self.bits * lane) for lane, value in enumerate(values) if value)

    def split(self, vector: int) -> list[int]:
        if self.width == 1:
            return [vector]
        half = 1 << (self.bits - 1)
        values = []
        for _ in range(self.width):
            vector, biased = divmod(vector + half, 2 * half)
            values.append(biased - half)
        return values


@dataclass(frozen=True, eq=False)
class Tree:
    root: Node
    output: int
    """The first output that it adds to."""


@dataclass(frozen=True, eq=False)
class Ensemble:
    signature: Signature
    grid: Grid
    fixed: FixedPoint
    lanes: Lanes
    base: tuple[int, ...]
    trees: tuple[Tree, ...]
    """By output. None is a bare leaf."""

    @property
    def by_output(self) -> bool:
        """Whether there are several outputs, each with trees of its own."""
        return self.signature.outputs > self.lanes.width

    @property
    def label_limit(self) -> int:
        """A lone sum above this gives the second class."""
        return math.floor(self.signature.label_threshold / float(self.fixed.units[0]))

    def with_trees(self, trees: Iterable[Tree]) -> "Ensemble":
        """These trees on the same base, to which any bare leaves among them are added."""
        base, kept = list(self.base), []
        for tree in trees:
            if isinstance(tree.root, int):
                for output, value in enumerate(self.lanes.split(tree.root), tree.output):
                    base[output] += value
            else:
                kept.append(tree)
        return replace(self, base=tuple(base), trees=tuple(sorted(kept, key=lambda tree: tree.output)))


def nodes(root: Node) -> Iterator[Node]:
    """In preorder."""
    waiting = [root]
    while waiting:
        node = waiting.pop()
        yield node
        if not isinstance(node, int):
            waiting += node[2], node[1]


def count_tests(root: Node) -> int:
    return sum(not isinstance(node, int) for node in nodes(root))


def depth(node: Node) -> int:
    return 0 if isinstance(node, int) else 1 + max(depth(node[1]), depth(node[2]))


def branch(test: int, left: Node, right: Node) -> Node:
    """A test, unless both sides are the same leaf."""
    return left if isinstance(left, int) and left == right else (test, left, right)


def graft(grid: Grid, first: Node, second: Node) -> Node:
    """The sum of two trees: the second below each leaf of the first, less the tests that the path decides."""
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


@contextmanager
def room_to_recurse(forest: Forest) -> Iterator[None]:
    """The techniques recurse through a few trees' depth. Python's own frames do not use the C stack."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + 4 * len(forest.levels))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def lower(forest: Forest, fixed: FixedPoint, raw_features: Collection[int] = ()) -> Ensemble:
    grid = grid_of(forest, raw_features)
    reach = abs(fixed.leaves).max(initial=1) * (forest.trees + 1) + abs(fixed.base).max()
    lanes = Lanes(forest.width, int(reach).bit_length() + 3)
    tests, lefts, rights = grid.node_test.tolist(), forest.left.tolist(), forest.right.tolist()
    built: list[Node]
    if forest.width == 1:
        built = [int(value) for value in fixed.leaves[:, 0].tolist()]
    else:
        built = [lanes.join(fixed.leaves[n].tolist()) if t == LEAF else 0 for n, t in enumerate(tests)]
    for node in reversed(range(forest.nodes)):
        if tests[node] != LEAF:
            built[node] = branch(tests[node], built[lefts[node]], built[rights[node]])
    trees = map(Tree, (built[root] for root in forest.roots), forest.tree_output.tolist())
    return Ensemble(forest.signature, grid, fixed, lanes, tuple(map(int, fixed.base)), ()).with_trees(trees)
