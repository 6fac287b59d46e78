"""Plans for a PC. Each tree is scanned or walked, whichever costs less, and kernels get their best forms."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

from watchybench.backends.vector import chase, columns, costs, masks, scan
from watchybench.backends.vector.columns import ByteColumns
from watchybench.backends.vector.levels import MOST_GROUP_NODES, Levels
from watchybench.backends.vector.plan import GROUP, RowForm, Scans, VectorPlan
from watchybench.backends.vector.scan import Scan
from watchybench.ir.ensemble import Ensemble, Tree, lower
from watchybench.model.forest import Forest
from watchybench.passes.joining import join_for_speed

NARROW_REACH = 2**31 - 1
"""A scan's leaves are 32 bits wide."""
_MOST_TESTS = 127
_DEEPEST_SPLIT = 48
_DEEPEST_MASKED = 31
_LEAST_SCAN_CYCLES = 70
_MOST_PIECES = 16
_MOST_ROW_TREES = 16384
"""There is a limit because each tree takes a byte of stack."""
_MOST_CHASED_TESTS = 6000
"""A chase beats a scan only while its tables stay in the first cache."""
_BLOCK_STACK = 40 * 1024
_BLOCKS = (512, 256, 128, 64)
_MOST_TABLE_BYTES = 1280 * 1024
_MOST_CELL_BYTES = 128 * 1024
_MOST_CHUNKS = 32
_MOST_MASKED_VALUES = 1024
"""There is a limit because each value takes a C statement."""
_MOST_RANKS = 273
"""Two comparisons with 16 thresholds each can tell this many ranks apart."""
_MOST_LEVEL_KEYS = 2048
"""There is a limit because each key takes eight bytes of stack."""
_SURE_GAIN = 2
"""A batch is scanned only if single rows would cost this many times as much, since CPUs differ."""
_FEWEST_WALKED_ROWS = 256
"""With fewer rows, the last few walks in each tree leave the walker idle, and single rows are quicker."""
_JOINED_TESTS = 5000
"""Larger forests take long to join, and gain little."""


def reach(ensemble: Ensemble, leaves: Sequence[int]) -> int:
    """Returns the largest magnitude of any value in these leaves."""
    if ensemble.lanes.width > 1:
        leaves = [value for leaf in set(leaves) for value in ensemble.lanes.split(leaf)]
    return max(max(leaves), -min(leaves))


def _walking(trees: list[Tree]) -> float:
    """Rows are taken to go a little deeper than in a balanced tree."""
    return sum(costs.walking(1.3 * len(tree.leaves).bit_length()) for tree in trees)


def _worth_scanning(ensemble: Ensemble, tree: Tree, oblivious: bool) -> bool:
    leaves, width = tree.leaves, ensemble.lanes.width
    if not oblivious and costs.scanning([len(leaves)], width) > _walking([tree]) + width:
        return False
    if not oblivious and len(leaves) > _MOST_TESTS and tree.depth > _DEEPEST_SPLIT:
        return False
    return reach(ensemble, leaves) <= NARROW_REACH


def _block(ensemble: Ensemble, ranks: int) -> int:
    """Returns the most rows whose ranks and sums fit the stack."""
    size = ensemble.fixed.sum_bytes
    each = ranks + ensemble.signature.outputs * size + 4 * ensemble.lanes.width * (size > 4)
    return next((rows for rows in _BLOCKS if rows * each <= _BLOCK_STACK), 0)


def _by_size(scans: list[Scan]) -> list[Scan]:
    return sorted(scans, key=lambda each: (each.output, len(each.tests)))


class _Scanner:
    """Shapes the scanned trees for each kernel."""

    def __init__(
        self, ensemble: Ensemble, trees: list[Tree], oblivious: list[Scan], axes: ByteColumns, room: float
    ) -> None:
        self.ensemble, self.grid, self.axes, self.room = ensemble, ensemble.grid, axes, room
        self.whole, self.oblivious = trees, oblivious
        self.trees = [] if oblivious else [part for tree in trees for part in scan.split(tree, _MOST_TESTS)]
        sizes = [len(tree.tests) for tree in self.trees or trees]
        self.tallest, self.tests = max(sizes), sum(sizes)
        self.deepest = max(tree.depth for tree in trees)
        self.joins = ensemble.fixed.sum_type == "int32_t" and self.tests <= _JOINED_TESTS

    def batch(self) -> Scans:
        trees = join_for_speed(self.grid, self.trees, 31, 3) if self.joins else self.trees
        return Scans(_by_size(self.oblivious or [scan.scan(tree) for tree in trees]), columns.cut(self.axes))

    def _split(self, most: int) -> list[Tree]:
        return [part for tree in self.whole for part in scan.split(tree, most)]

    @cached_property
    def _joined(self) -> list[list[Tree]]:
        """These are the trees as they are, and then with more and more of the small ones joined."""
        forests = [self.trees]
        for most in sorted({self.tallest, 7, 15, 31}) if self.joins else ():
            if most >= self.tallest:
                forests.append(join_for_speed(self.grid, forests[-1], most, most))
        return forests

    def _row_shapes(self) -> Iterator[tuple[list[Scan], int]]:
        if self.oblivious:
            yield _by_size(self.oblivious), 1
            return
        forests = list(self._joined)
        # A group takes as long as its tallest tree, so spare lanes take parts of the tall ones.
        for share in (0.8, 0.65, 0.5) if len(self.trees) < 2 * GROUP else ():
            if (most := int(share * self.tallest)) > 2 * self.deepest:
                forests.append(self._split(most))
        if len(self.trees) < GROUP and (sizes := range(2 * self.deepest + 1, self.tallest)):
            least = bisect_left(sizes, True, key=lambda most: len(self._split(most)) <= GROUP)
            forests.append(self._split(sizes.start + least))
        for trees in forests:
            for step in (4, 2, 1):
                scans = [scan.scan(tree, step) for tree in trees]
                if all(len(each.leaves) <= scan.MOST_LEAVES for each in scans):
                    yield _by_size(scans), step
                    if len(trees) > 4 * GROUP and self.tallest > 31:
                        break

    @cached_property
    def _spreads(self) -> list[ByteColumns]:
        """These are the ways to hold a single row's ranks in registers."""
        room = _MOST_PIECES - columns.pieces_for(len(self.axes.sets))
        return [found for n in range(room + 1) if (found := columns.spread(self.axes, n))]

    def _row_scans(self) -> Iterator[Scans]:
        if self._spreads and len(self.oblivious or self.trees) <= _MOST_ROW_TREES:
            for trees, step in self._row_shapes():
                yield from (Scans(trees, each, step) for each in self._spreads)

    def _row_chases(self) -> Iterator[chase.Chase]:
        if self._spreads and self.trees and self.tests <= _MOST_CHASED_TESTS:
            for trees in self._joined:
                laid = chase.lay_out(sorted(trees, key=lambda tree: tree.output), self.axes)
                yield from (replace(laid, columns=each) for each in self._spreads)

    def _row_masks(self) -> Iterator[masks.Masks]:
        tallest = max(map(len, self.axes.numeric), default=0)
        if (
            self.tests > 8 * masks.CHUNK * _MOST_CHUNKS
            or tallest >= _MOST_RANKS
            or self.deepest > _DEEPEST_MASKED
        ):
            return
        ensemble, axes = self.ensemble, masks.axes_of(self.grid, self.axes)
        trees = [part for tree in self.whole for part in scan.split(tree, masks.MOST_TESTS)]
        forms: list[masks.Masks] = [masks.Leaves(axes, trees)]
        for most in (15, 31, 63) if self.joins else ():
            forms.append(masks.Leaves(axes, trees := join_for_speed(self.grid, trees, most, 16)))
        outputs = ensemble.signature.outputs
        if len(self.whole) == len(ensemble.trees) and ensemble.fixed.sum_type == "int32_t":
            if outputs <= masks.LANES:
                forms.append(masks.rules(ensemble, axes))
            if costs.table_bytes(cells := masks.Cells(axes), outputs) <= min(_MOST_CELL_BYTES, self.room):
                yield cells
        for form in forms:
            if (
                isinstance(form, masks.Leaves)
                and len(form.trees) * ensemble.lanes.width > _MOST_MASKED_VALUES
            ):
                continue
            fits = costs.table_bytes(form, outputs) <= min(_MOST_TABLE_BYTES, self.room)
            if fits and not isinstance(form, masks.Cells) and form.chunks <= _MOST_CHUNKS:
                yield form

    def _row_levels(self) -> Iterator[Levels]:
        form = Levels(self.ensemble, self.whole)
        fits = form.table_bytes <= min(_MOST_TABLE_BYTES, self.room) and form.keys <= _MOST_LEVEL_KEYS
        # The walker stops at each leaf, so it is the quicker through long, thin trees.
        pays = costs.level_steps(form) < _walking(self.whole)
        if fits and pays and max(form.group_nodes) <= MOST_GROUP_NODES and not self.axes.sets:
            yield form

    def cost(self, form: RowForm, vectors: str = costs.AVX512) -> float:
        return costs.row(form, self.ensemble.signature.outputs, self.ensemble.lanes.width, vectors)

    def rows(self) -> list[RowForm | None]:
        """Returns the best form for a single row with AVX-512, and the best with narrower vectors."""
        forms: list[RowForm] = [*self._row_masks(), *self._row_levels()]
        chases: list[RowForm] = []
        if min(map(self.cost, forms), default=math.inf) > _LEAST_SCAN_CYCLES:
            forms += self._row_scans()
            chases += self._row_chases()
        return [
            min(forms + chases, key=self.cost, default=None),
            min(forms, key=partial(self.cost, vectors=costs.NARROW), default=None),
        ]


def plan(forest: Forest, room: float = math.inf) -> VectorPlan:
    """`room` bounds the bytes of the tables that grow faster than the forest."""
    ensemble = lower(forest)
    block = _block(ensemble, 0)
    all_walked = VectorPlan(
        ensemble, [], list(ensemble.trees), None, None, None, block, min(block, _FEWEST_WALKED_ROWS)
    )
    if ensemble.fixed.sum_type == "double":
        return all_walked
    forms = {tree: form for tree in ensemble.trees if (form := scan.oblivious(tree))}
    oblivious = len(forms) == len(ensemble.trees)
    scanned = [tree for tree in ensemble.trees if _worth_scanning(ensemble, tree, oblivious)]
    tests = [forms[tree].tests if oblivious else tree.tests for tree in scanned]
    axes = columns.by_axis(ensemble.grid, (test for own in tests for test in own))
    ranked = columns.cut(axes)
    block = _block(ensemble, len(ranked))
    width = ensemble.lanes.width
    walking = sum(costs.walking(len(own) if oblivious else 1.3 * len(own).bit_length()) for own in tests)
    walking += costs.keys(len(ensemble.grid.slots)) * (len(scanned) == len(ensemble.trees))
    scanning = costs.scanning(map(len, tests), width, ranked)
    if not scanned or not block or scanning > walking:
        return all_walked

    scanner = _Scanner(ensemble, scanned, [forms[tree] for tree in scanned if oblivious], axes, room)
    (row, narrow_row), batch = scanner.rows(), scanner.batch()
    outputs = ensemble.signature.outputs
    singly = costs.singly(row, outputs, width, costs.AVX512) if row else walking
    chosen = set(scanned)
    walked = [tree for tree in ensemble.trees if tree not in chosen]
    fewest = max(16, round(_SURE_GAIN * costs.least_batch(batch, width) / singly))
    if _walking(walked) > singly:
        fewest = max(fewest, _FEWEST_WALKED_ROWS)
    return replace(
        all_walked,
        scanned=scanned,
        walked=walked,
        row=row,
        narrow_row=narrow_row,
        batch=batch,
        block=block,
        fewest_rows=min(block, fewest),
        least_vector=costs.least_vector(batch, outputs, width, singly, narrow_row),
    )
