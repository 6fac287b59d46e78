"""Replaces a forest's tests by tests of other features, which send every row the same way.

A numeric feature is cut into cells, within each of which every test has one answer. A test whose answer
changes once along the cells is one threshold again. One that changes more often, such as "is in the third
bin", becomes several thresholds, with a copy of the subtree for each range.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from watchybench.errors import InputError
from watchybench.importers.assembly import Tree, assemble
from watchybench.model.arrays import Bools, Doubles, Ints
from watchybench.model.evaluate import codes
from watchybench.model.forest import LEAF, Forest
from watchybench.model.signature import Signature

_MOST_COPIED_NODES = 2_000_000


@dataclass(frozen=True)
class Cells:
    """What some of a forest's features are, as functions of one new feature."""

    feature: int
    starts: Doubles
    """The least value of each cell, and then NaN. For a category: each code, an unknown one, and NaN."""
    values: Mapping[int, Doubles]
    """For each old feature, its value in each cell, or NaN where it is missing."""
    is_category: bool = False

    def like_missing(self) -> Bools:
        """Says which cells, other than the last, give every old feature the value that NaN does."""
        table = np.column_stack(list(self.values.values()))
        return np.asarray(((table == table[-1]) | (np.isnan(table) & np.isnan(table[-1]))).all(axis=1)[:-1])

    def as_ranges(self) -> "Cells":
        """Returns categories whose codes count from zero as cells of a number, with unknown ones around."""
        known = len(self.starts) - 2
        order = [known, *range(known + 2)]
        values = {feature: own[order] for feature, own in self.values.items()}
        return Cells(self.feature, np.append(-np.inf, self.starts), values)


class TooManyCopiesError(InputError):
    def __init__(self) -> None:
        super().__init__(
            "The Pipeline's steps make the forest test ranges of its columns, and folding them would add "
            f"over {_MOST_COPIED_NODES:,} nodes. Fit it with KBinsDiscretizer(encode='ordinal') or "
            "ColumnTransformer(sparse_threshold=0), or with shallower trees."
        )


def _goes_left(forest: Forest, nodes: Ints, values: Doubles) -> Bools:
    """The nodes test one feature, and each is given one value."""
    left = ~(values >= forest.threshold[nodes])
    if len(nodes) and int(nodes[0]) in forest.category_sets:
        found = codes(forest.signature.features[forest.feature[nodes[0]]], values)
        pairs = zip(nodes.tolist(), found.tolist(), strict=True)
        left = np.array([code in forest.category_sets[node] for node, code in pairs], dtype=bool)
    return np.where(np.isnan(values), forest.missing_left[nodes], left)


def _changes(forest: Forest, nodes: Ints, values: Doubles) -> tuple[Ints, Ints]:
    """Returns pairs of a node and a cell, in which that node's answer differs from the cell before.

    The nodes are sorted by threshold, so only those between the two cells' values need be tried.
    """
    before, after = values[:-1], values[1:]
    first = np.searchsorted(forest.threshold[nodes], np.fmin(before, after), side="right")
    end = np.searchsorted(forest.threshold[nodes], np.fmax(before, after), side="right")
    anywhere = (np.isnan(before) != np.isnan(after)) | (int(nodes[0]) in forest.category_sets)
    first, end = np.where(anywhere, 0, first), np.where(anywhere, len(nodes), end)
    counts = np.where(before == after, 0, end - first)
    cells = np.repeat(np.arange(len(counts)), counts)
    tried = nodes[np.arange(len(cells)) - (np.cumsum(counts) - counts - first)[cells]]
    differs = _goes_left(forest, tried, before[cells]) != _goes_left(forest, tried, after[cells])
    return tried[differs], cells[differs] + 1


class Rewriter:
    """Call `add` for each new feature, and then `forest`."""

    def __init__(self, old: Forest) -> None:
        self._old = old
        order = np.lexsort((old.threshold, old.feature))
        used, starts = np.unique(old.feature[order], return_index=True)
        self._nodes = dict(zip(used.tolist(), np.split(order, starts[1:]), strict=True))
        self._feature, self._threshold = old.feature.copy(), np.full(old.nodes, np.nan)
        self._missing_left = old.missing_left.copy()
        self._swapped = np.zeros(old.nodes, dtype=bool)
        self._sets: dict[int, tuple[int, ...]] = {}
        self._cuts: dict[int, list[float]] = {}
        """The thresholds of each test that has more than one."""
        self._stand_ins: dict[int, float] = {}
        """For each feature that has one, a number that is treated just as a missing value is."""

    def changes(self, cells: Cells) -> int:
        """Counts the thresholds that these cells would make."""
        return sum(len(_changes(self._old, self._nodes[i], own[:-1])[0]) for i, own in cells.values.items())

    def add(self, cells: Cells) -> None:
        if not cells.is_category and (alike := cells.like_missing()).any():
            # The highest sends a missing value right most often, which is the quicker side for it in C.
            self._stand_ins[cells.feature] = float(cells.starts[:-1][alike][-1])
        for old_feature, values in cells.values.items():
            nodes = self._nodes[old_feature]
            # The lowest numbers go left, and an unknown category goes right.
            usual = _goes_left(self._old, nodes, np.full(len(nodes), values[-2 if cells.is_category else 0]))
            swapped = self._swapped[nodes] = usual == cells.is_category
            self._feature[nodes] = cells.feature
            self._missing_left[nodes] = (
                _goes_left(self._old, nodes, np.full(len(nodes), values[-1])) ^ swapped
            )
            if cells.is_category:
                self._add_sets(nodes, cells.starts[:-2].astype(int), values[:-2])
                continue
            tests, places = _changes(self._old, nodes, values[:-1])
            self._threshold[tests] = cells.starts[places]
            distinct, counts = np.unique(tests, return_counts=True)
            several = np.isin(tests, distinct[counts > 1])
            for node, cut in zip(
                tests[several].tolist(), cells.starts[places[several]].tolist(), strict=True
            ):
                self._cuts.setdefault(node, []).append(cut)

    def _add_sets(self, nodes: Ints, known: Ints, values: Doubles) -> None:
        old, made = self._old, {}
        self._threshold[nodes] = 0
        for node in nodes.tolist():
            test = old.threshold[node], old.missing_left[node], old.category_sets.get(node)
            if test not in made:
                left = _goes_left(old, np.full(len(values), node), values) ^ self._swapped[node]
                made[test] = tuple(known[left].tolist())
            self._sets[node] = made[test]

    def forest(
        self, signature: Signature, compares_doubles: bool, copies: int = _MOST_COPIED_NODES
    ) -> Forest:
        """Raises TooManyCopiesError if it would have over `copies` nodes more than the old forest."""
        old = self._old
        left, right = np.where(self._swapped, [old.right, old.left], [old.left, old.right])
        tests = replace(
            old,
            feature=self._feature,
            threshold=self._threshold,
            missing_left=self._missing_left,
            left=left,
            right=right,
            category_sets=self._sets,
        )
        trees, room = trees_of(tests), copies
        for index in np.unique(old.tree_of_node[list(self._cuts)]).tolist():
            room += len(trees[index].value)
            trees[index] = _with_ranges(tests, index, self._cuts, self._stand_ins, room)
            room -= len(trees[index].value)
        of_sums = replace(signature, outputs=len(old.base))
        found = assemble(of_sums, trees, old.base, compares_doubles=compares_doubles)
        return replace(found, signature=signature, blend=old.blend)


def trees_of(forest: Forest) -> list[Tree]:
    """Returns the trees in the form that `assemble` takes."""
    trees = []
    starts = forest.roots.tolist()
    for start, end, output in zip(starts, [*starts[1:], forest.nodes], forest.tree_output, strict=True):
        own, is_leaf = slice(start, end), forest.feature[start:end] == LEAF
        left, right = (np.where(is_leaf, LEAF, side[own] - start) for side in (forest.left, forest.right))
        tests = forest.feature[own], forest.threshold[own], forest.missing_left[own]
        trees.append(Tree(left, right, *tests, forest.value[own], forest.cover[own], int(output)))
    for node, members in forest.category_sets.items():
        index = forest.tree_of_node[node]
        trees[index].category_sets[node - starts[index]] = members
    return trees


def _with_ranges(
    forest: Forest, index: int, cuts_of: Mapping[int, list[float]], stand_ins: Mapping[int, float], room: int
) -> Tree:
    """Rebuilds one tree from the top. Each copy of a subtree drops the tests that its path has decided.

    A path's knowledge of a feature is its least value, the value that it lies below, and whether it may be
    missing. The share is the part of the old node's cover that a copy is taken to get. A missing value goes
    wherever its stand-in does, so that it needs no test of its own.
    """
    paths: list[tuple[int, dict[int, tuple[float, float, bool]], float]] = [(forest.roots[index], {}, 1.0)]
    rows: list[tuple[int, int, int, float, bool, int, float]] = []
    sets = {}
    for node, known, share in paths:
        threshold, missing_left = 0.0, bool(forest.missing_left[node])
        while (feature := int(forest.feature[node])) != LEAF:
            sides, missing_left = (forest.left[node], forest.right[node]), bool(forest.missing_left[node])
            if node in forest.category_sets:
                sets[len(rows)] = forest.category_sets[node]
                paths += [(side, known, share) for side in sides]
                break
            low, high, may_miss = known.get(feature, (-np.inf, np.nan, feature not in stand_ins))
            cuts = cuts_of.get(node, [float(forest.threshold[node])])
            side, missing_side = sum(cut <= low for cut in cuts) % 2, int(not missing_left)
            inside = [cut for cut in cuts if cut > low and not cut >= high]
            if low == high or not (inside or (may_miss and side != missing_side)):
                node = sides[missing_side if low == high else side]
                continue
            threshold = inside[0] if inside else np.nan
            missing_left = stand_ins[feature] < threshold if feature in stand_ins else side == missing_side
            below = low, threshold if inside else high, may_miss and missing_left
            rest = (threshold, high) if inside else (0.0, 0.0)
            above = *rest, may_miss and not missing_left
            share /= 2 if len(inside) > 1 else 1
            paths += [(sides[side], known | {feature: below}, share), (node, known | {feature: above}, share)]
            break
        children = (LEAF, LEAF) if feature == LEAF else (len(paths) - 2, len(paths) - 1)
        rows.append((*children, feature, threshold, missing_left, node, share))
        if len(paths) > room:
            raise TooManyCopiesError
    left, right, features, thresholds, missing, nodes, shares = map(np.array, zip(*rows, strict=True))
    value, cover = forest.value[nodes], forest.cover[nodes] * shares
    return Tree(
        left, right, features, thresholds, missing, value, cover, int(forest.tree_output[index]), sets
    )
