"""Writes the tables that kernels/row_bytes.c, row_scan.c, row_chase.c and batch_scan.c read."""

from collections.abc import Sequence
from itertools import accumulate, groupby

from watchybench.backends.vector.chase import Chase
from watchybench.backends.vector.columns import PIECE, ByteColumns, pieces_for
from watchybench.backends.vector.plan import GROUP, Scans
from watchybench.backends.vector.planner import NARROW_REACH, reach
from watchybench.backends.vector.scan import IDLE, Scan
from watchybench.backends.vector.source import Kernel, long_macro
from watchybench.emit import keys
from watchybench.ir.ensemble import Ensemble
from watchybench.ir.grid import HIGHEST_KEY, LOWEST_KEY, Grid, Slot

_BIAS = 128
"""Ranks are signed bytes, since those are what SSE and AVX2 compare."""
_UNROLLED_VALUES = 256
_LOOKUP_SLACK = 256
"""A lookup loads whole vectors, which may run on into the next entries."""
_BYTE = ("int8_t", 1)


def _signed(byte: int) -> int:
    return (byte + _BIAS) % 256 - _BIAS


def _slots(grid: Grid, columns: ByteColumns) -> list[Slot]:
    return [grid.slots[grid.slot_of[tests[0]]] for tests in columns.numeric]


def _limits(grid: Grid, tests: Sequence[int], count: int) -> list[int]:
    """Returns the greatest key that each test sends left, padded to `count` with the highest key."""
    return [*(grid.thresholds[list(tests)] - 1).tolist(), *[HIGHEST_KEY] * (count - len(tests))]


def _add_missing(kernel: Kernel, slots: Sequence[Slot]) -> None:
    kernel.words("column_missing", [LOWEST_KEY if slot.kind == "left" else HIGHEST_KEY for slot in slots])
    kernel.values["BANDED"] = banded = any(slot.band for slot in slots)
    for end, name in enumerate(("column_band_low", "column_band_high") if banded else ()):
        kernel.words(name, [(slot.band or keys.NO_BAND)[end] for slot in slots])


def _add_sets(kernel: Kernel, grid: Grid, sets: Sequence[int]) -> None:
    """Defines `put_sides(x, sides, stride)`, which ranks a row in each set's column."""
    sides: list[int] = []
    lines, slots, column = [], [], 0
    for number, tests in groupby(sets, grid.slot_of.__getitem__):
        lefts = [grid.sets[test - len(grid.thresholds)] for test in tests]
        slots.append(slot := grid.slots[number])
        lines += [
            keys.key_statement(slot, "key"),
            f"for (size_t i = 0; i < {len(lefts)}; i++)",
            f"    sides[({column} + i) * stride] = set_sides[{len(sides)} + (size_t)key * {len(lefts)} + i];",
        ]
        sides += [(key not in left) - _BIAS for key in range(len(slot.codes) + 2) for left in lefts]
        column += len(lefts)
    if sets:
        kernel.tables.add("set_sides", sides, _BYTE)
        body = "".join(f"    {line}\n" for line in ("int32_t key;", *lines))
        kernel.helpers = keys.code_functions(slots, kernel.tables)
        kernel.helpers += (
            f"static void put_sides(const float *x, int8_t *sides, size_t stride)\n{{\n{body}}}\n"
        )


def _row_places(columns: ByteColumns) -> dict[int, tuple[int, int]]:
    """Returns the two bytes of each test for a single row: its column and its limit."""
    places = columns.places(PIECE * pieces_for(len(columns.numeric))) | {IDLE: (0, 255)}
    return {test: (_signed(column), place - _BIAS) for test, (column, place) in places.items()}


def _row_tests(scans: Scans) -> tuple[list[int], list[int]]:
    """Returns the table `row_tests`, and each group's height.

    A short tree is padded with idle tests: before its own if it is oblivious, and after them otherwise.
    """
    places = _row_places(scans.columns)
    table, heights = [], []
    for group in scans.groups:
        heights.append(height := max(len(tree.tests) for tree in group))
        lanes = []
        for tree in [*group, *[Scan(0, (), (), ())] * (GROUP - len(group))]:
            idle = (IDLE,) * (height - len(tree.tests))
            lane: list[int] = []
            for n, test in enumerate(idle + tree.tests if scans.oblivious else tree.tests + idle):
                lane += places[test]
                if not scans.oblivious:
                    lane.append(_signed(tree.divides[n]) if n < len(tree.divides) else 0)
            lanes.append(lane)
        table += [byte for across in zip(*lanes, strict=True) for byte in across]
    return table, heights


def _add_row_leaves(kernel: Kernel, ensemble: Ensemble, trees: list[tuple[int, Sequence[int]]]) -> None:
    """Each tree is its output and its leaves."""
    kernel.values["TREES"] = len(trees)
    width, outputs = ensemble.lanes.width, ensemble.signature.outputs
    leaves = (ensemble.lanes.split(leaf) for _, own in trees for leaf in own)
    kernel.words("row_leaves", [value for leaf in leaves for value in leaf])
    firsts = list(accumulate((len(own) for _, own in trees[:-1]), initial=0))
    if len(trees) * width > _UNROLLED_VALUES:
        kernel.tables.add("first_leaf", firsts)
        counts = [0] * (outputs // width)
        for output, _ in trees:
            counts[output // width] += 1
        kernel.tables.add("output_end", list(accumulate(counts)), ("int32_t", 4))
        return
    kernel.values["ADD_LEAVES"] = long_macro(
        f"sums[{output + i}] += row_leaves[{first * width + i} + (size_t){width} * leaf[{n}]];"
        for n, ((output, _), first) in enumerate(zip(trees, firsts, strict=True))
        for i in range(width)
    )


def _add_row_ranks(kernel: Kernel, ensemble: Ensemble, columns: ByteColumns) -> None:
    grid, heights = ensemble.grid, columns.piece_heights
    spare = PIECE * max(1, len(heights)) - len(columns.numeric)
    slots = _slots(grid, columns) + [Slot(0, "right", ensemble.signature.features[0])] * spare
    numeric = [*columns.numeric, *[()] * spare]
    kernel.words("column_feature", [slot.feature for slot in slots])
    _add_missing(kernel, slots)
    limits = []
    for piece, height in enumerate(heights):
        own = [_limits(grid, tests, height) for tests in numeric[piece * PIECE : (piece + 1) * PIECE]]
        limits += [limit for across in zip(*own, strict=True) for limit in across]
    kernel.words("column_limits", limits)
    kernel.tables.add("piece_limits", heights)
    _add_sets(kernel, grid, columns.sets)
    kernel.values |= {"NUMERIC_PIECES": len(heights), "PIECES": columns.pieces, "LIMITS": sum(heights)}


def row(ensemble: Ensemble, scans: Scans) -> Kernel:
    kernel = Kernel()
    _add_row_ranks(kernel, ensemble, scans.columns)
    table, group_tests = _row_tests(scans)
    kernel.tables.add("row_tests", table, ("ALIGNED int8_t", 1))
    kernel.tables.add("group_tests", group_tests)
    kernel.values |= {"OBLIVIOUS": scans.oblivious, "STEP": scans.step}
    _add_row_leaves(kernel, ensemble, [(tree.output, tree.leaves) for tree in scans.trees])
    return kernel


def chase(ensemble: Ensemble, form: Chase) -> Kernel:
    kernel, places = Kernel(), _row_places(form.columns)
    _add_row_ranks(kernel, ensemble, form.columns)
    nodes: list[tuple[int, int, int]] = []
    lanes: list[int] = []
    lines = []
    for number, group in enumerate(form.groups):
        for depth, level in enumerate(group):
            for table in level:
                vector, how = len(nodes) // GROUP, "ONE" if table.vectors == 1 else "TWO"
                lines.append(f"{how}({len(lanes)}, {vector})" if depth else f"ROOTS({vector})")
                lanes.append(table.lanes)
                nodes += table.nodes + [(IDLE, 0, 0)] * (-len(table.nodes) % GROUP)
            lines += ["DESCEND"] if depth else []
        lines.append(f"FINISH({number})")
    records = [(*places[test], _signed(left), _signed(right)) for test, left, right in nodes]
    vectors = (zip(*records[first : first + GROUP], strict=True) for first in range(0, len(records), GROUP))
    tests = [byte for vector in vectors for across in vector for byte in across]
    kernel.tables.add("row_tests", tests, ("ALIGNED int8_t", 1))
    kernel.tables.add("table_lanes", lanes, ("uint64_t", 8))
    kernel.values["CHASE"] = long_macro(lines)
    outputs = (tree.output for tree in form.trees)
    _add_row_leaves(kernel, ensemble, list(zip(outputs, form.leaves, strict=True)))
    return kernel


def _search_tree(grid: Grid, tests: Sequence[int]) -> list[int]:
    """Returns the tests' limits as a binary search tree, stored level by level from index 1."""
    size = 1 << len(tests).bit_length()
    limits = _limits(grid, tests, size - 1)
    gaps = (size >> level for level in range(len(tests).bit_length()))
    return [0, *(limit for gap in gaps for limit in limits[gap // 2 - 1 :: gap])]


def _add_batch_columns(kernel: Kernel, ensemble: Ensemble, columns: ByteColumns) -> None:
    slots, last = _slots(ensemble.grid, columns), max(0, len(ensemble.signature.features) - 4)
    quads: dict[int, int] = {}
    places, first = [], -4
    for end, slot in enumerate(slots, 1):
        first = first if slot.feature < first + 4 else min(slot.feature, last)
        quads[first] = end
        places.append(slot.feature - first)
    searches = [_search_tree(ensemble.grid, tests) for tests in columns.numeric]
    kernel.tables.add("quad_feature", list(quads), ("int32_t", 4))
    kernel.tables.add("quad_end", list(quads.values()), ("int32_t", 4))
    kernel.tables.add("column_place", places)
    kernel.tables.add("column_levels", [len(tests).bit_length() for tests in columns.numeric])
    kernel.tables.add("column_first", list(accumulate(map(len, searches[:-1]), initial=0)))
    kernel.words("column_limits", [limit for search in searches for limit in search] + [0] * _LOOKUP_SLACK)
    _add_missing(kernel, slots)
    _add_sets(kernel, ensemble.grid, columns.sets)
    kernel.values |= {"QUADS": len(quads), "NUMERIC_COLUMNS": len(slots), "COLUMNS": len(columns)}


def _add_runs(kernel: Kernel, ensemble: Ensemble, trees: list[Scan]) -> None:
    outputs: list[int] = []
    ends: list[int] = []
    total, wide = 0, ensemble.fixed.sum_type != "int32_t"
    for tree in trees:
        own = reach(ensemble, tree.leaves) if wide else 0
        total += own
        if not outputs or outputs[-1] != tree.output or total > NARROW_REACH:
            outputs.append(tree.output)
            ends.append(ends[-1] if ends else 0)
            total = own
        ends[-1] += 1
    kernel.tables.add("run_output", outputs)
    kernel.tables.add("run_end", ends)
    kernel.values["RUNS"] = len(ends)


def batch(ensemble: Ensemble, scans: Scans) -> Kernel:
    kernel, trees = Kernel(), scans.trees
    _add_batch_columns(kernel, ensemble, scans.columns)
    places = scans.columns.places(len(scans.columns.numeric))
    tests = [places[test] for tree in trees for test in tree.tests]
    kernel.tables.add("first_test", list(accumulate((len(tree.tests) for tree in trees), initial=0)))
    kernel.tables.add("test_column", [column for column, _ in tests])
    kernel.tables.add("test_limit", [place - _BIAS for _, place in tests], _BYTE)
    if not scans.oblivious:
        kernel.tables.add("test_leaf", [_signed(leaf) for tree in trees for leaf in tree.divides], _BYTE)
    by_lane = (zip(*map(ensemble.lanes.split, tree.leaves), strict=True) for tree in trees)
    values = [[value for lane in lanes for value in lane] for lanes in by_lane]
    kernel.tables.add("first_leaf", list(accumulate(map(len, values[:-1]), initial=0)))
    kernel.words("batch_leaves", [value for own in values for value in own] + [0] * _LOOKUP_SLACK)
    _add_runs(kernel, ensemble, trees)
    kernel.values |= {
        "TREES": len(trees),
        "OBLIVIOUS": scans.oblivious,
        "MOST_LEAVES": max(len(tree.leaves) for tree in trees),
    }
    return kernel
