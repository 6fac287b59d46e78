"""Estimates the cycles that the kernels take for each row. The prices are in machines/host.toml.

The C is written before its CPU is known. So a single row gets one kernel for AVX-512 and one for narrower
vectors, each with its own price list. The prices of batches and walks lie between those two kinds of CPU.
"""

from collections.abc import Iterable

from watchybench.backends.vector.chase import Chase
from watchybench.backends.vector.columns import ByteColumns
from watchybench.backends.vector.levels import Levels
from watchybench.backends.vector.masks import CHUNK, Cells, Masks, Rules
from watchybench.backends.vector.plan import RowForm, Scans, VectorPlan
from watchybench.machines import machine
from watchybench.machines.prices import Tally

AVX512, NARROW = "vector_avx512", "vector_narrow"
WALK, BATCH = "vector_walk", "vector_batch"
_PRICES = machine("host").price_lists
_AT_16_BYTES, _AT_32_BYTES, _AT_64_BYTES = 6.5, 1.4, 0.9
"""With vectors of these sizes, a batch costs this many times its list price."""
_MASKS_AT_16_BYTES = 1.7
"""With such vectors, a single row's masks cost this many times their price for narrow vectors."""
_CELLS_IN_A_LOOP = 0.75
"""A batch that takes cells one row at a time makes no calls, and so costs this share of their price."""
_CHAIN, _CHAIN_LINK = 6, 2
"""A step of a scan waits this many cycles for a comparison, and then this many for each of its tests."""
_ONE_COMPARISON_RANKS = 17
_NEAR_BYTES = 96 * 1024
"""In a larger table of levels, the nodes that rows mostly visit no longer fit the first cache."""


def _walk_tally(depths: Iterable[float], slots: int = 0) -> Tally:
    tally = Tally()
    tally.add("key", slots)
    for depth in depths:
        tally.add("tree")
        tally.add("step", depth)
    return tally


def _batch_tally(sizes: Iterable[int], width: int, columns: ByteColumns | None = None) -> Tally:
    tally = Tally()
    for tests in sizes:
        tally.add("test", tests * (1 + width / 4))
        tally.add("leaf", width)
    if columns is not None:
        tally.add("rank_level", sum(len(tests).bit_length() + 3 for tests in columns.numeric))
        tally.add("set", len(columns.sets))
    return tally


def walking(depth: float) -> float:
    """Returns the cost of walking one tree, in which an average row goes this deep."""
    return _walk_tally([depth]).instructions(_PRICES[WALK])


def keys(slots: int) -> float:
    return _PRICES[WALK]["key"].instructions * slots


def scanning(sizes: Iterable[int], width: int, columns: ByteColumns | None = None) -> float:
    """Returns the cost, in a batch, of ranking any `columns` and scanning trees of so many tests."""
    return _batch_tally(sizes, width, columns).instructions(_PRICES[BATCH])


def table_bytes(masks: Masks, outputs: int) -> int:
    if isinstance(masks, Cells):
        return 4 * outputs * masks.count
    return CHUNK * masks.chunks * sum(axis.ranks for axis in masks.axes)


def _masks_tally(masks: Masks, outputs: int, width: int) -> Tally:
    tally = Tally()
    tally.add("rank", sum(1 + (axis.ranks > _ONE_COMPARISON_RANKS) for axis in masks.axes))
    if isinstance(masks, Cells):
        tally.add("cell_output", outputs)
        return tally
    chunks = masks.chunks * len(masks.axes)
    tally.add("chunk", chunks)
    tally.add("chunk_by_table_size", chunks * table_bytes(masks, outputs) / 1_200_000)
    if isinstance(masks, Rules):
        tally.add("rules", masks.height)
    else:
        tally.add("leaf", width * len(masks.trees))
        tally.add("output", outputs)
    return tally


def _bytes_tally(form: Scans | Chase, outputs: int, width: int) -> Tally:
    """Counts the ranking and the leaves, which scans and chases share."""
    tally, columns = Tally(), form.columns
    tally.add("ranked_piece", len(columns.piece_heights))
    tally.add("limit", sum(columns.piece_heights))
    tally.add("set", len(columns.sets))
    tally.add("leaf", width * len(form.trees))
    tally.add("output", outputs)
    return tally


def _chase_tally(chase: Chase, outputs: int, width: int) -> Tally:
    tally = _bytes_tally(chase, outputs, width)
    tally.add("links", chase.vectors)
    tally.add("piece", chase.vectors * chase.columns.pieces)
    tally.add("descent", sum(map(len, chase.groups)))
    return tally


def _scan_tally(scans: Scans, outputs: int, width: int, vectors: str) -> Tally:
    tally, columns, prices = _bytes_tally(scans, outputs, width), scans.columns, _PRICES[vectors]
    heights = [max(len(tree.tests) for tree in group) for group in scans.groups]
    tally.add("test", sum(heights))
    tally.add("piece", sum(heights) * columns.pieces)
    work = prices["test"].instructions + prices["piece"].instructions * columns.pieces
    wait = 0 if scans.oblivious else _CHAIN / scans.step + _CHAIN_LINK
    if vectors == AVX512 and scans.step > 2:  # The tests take two ways, which must then be joined.
        wait = (_CHAIN + _CHAIN_LINK) / scans.step + _CHAIN_LINK / 2
    # The first few steps overlap with the ranking, and with the rows before and after.
    tally.add("stall", max(0, wait - work) * sum(max(0, height - 4) for height in heights) / 2)
    return tally


def _levels_tally(levels: Levels, outputs: int, width: int) -> Tally:
    tally = Tally()
    tally.add("level_key", levels.keys)
    tally.add("level_step", levels.steps - levels.walks * levels.spelt_out)
    tally.add("far_level_step", levels.steps * (levels.table_bytes > _NEAR_BYTES))
    tally.add("leaf", width * levels.walks * (1 if levels.spelt_out else 2))
    tally.add("output", outputs)
    return tally


def level_steps(levels: Levels) -> float:
    """Returns the cost of the steps alone."""
    return _PRICES[NARROW]["level_step"].instructions * levels.steps


def _row_tally(form: RowForm, outputs: int, width: int, vectors: str) -> Tally:
    if isinstance(form, Scans):
        return _scan_tally(form, outputs, width, vectors)
    if isinstance(form, Chase):
        return _chase_tally(form, outputs, width)
    if isinstance(form, Levels):
        return _levels_tally(form, outputs, width)
    return _masks_tally(form, outputs, width)


def row(form: RowForm, outputs: int, width: int, vectors: str) -> float:
    """Returns the cost of a single row. `vectors` is AVX512 or NARROW."""
    return _row_tally(form, outputs, width, vectors).instructions(_PRICES[vectors])


def tallies(plan: VectorPlan) -> dict[str, Tally]:
    """Counts a plan's kernels. A row runs the walks, and just one of the other three."""
    ensemble, width = plan.ensemble, plan.ensemble.lanes.width
    depths = [1.3 * len(tree.tests).bit_length() for tree in plan.walked]
    found = {WALK: _walk_tally(depths, len(ensemble.grid.slots) * bool(depths))}
    for vectors, form in (AVX512, plan.row), (NARROW, plan.narrow_row):
        if form:
            found[vectors] = _row_tally(form, ensemble.signature.outputs, width, vectors)
    if plan.batch:
        found[BATCH] = _batch_tally((len(t.tests) for t in plan.batch.trees), width, plan.batch.columns)
    return found


def singly(form: RowForm, outputs: int, width: int, vectors: str) -> float:
    """Returns the cost of each row of a batch that is taken one row at a time."""
    return row(form, outputs, width, vectors) * (_CELLS_IN_A_LOOP if isinstance(form, Cells) else 1)


def least_vector(scans: Scans, outputs: int, width: int, wide_row: float, narrow: RowForm | None) -> int:
    """Returns the fewest bytes in a vector with which a batch beats single rows, or 128.

    A single row costs `wide_row` with AVX-512, and takes the form `narrow` with narrower vectors.
    """
    if narrow is None or isinstance(narrow, Scans):
        return 16
    each = scanning((len(tree.tests) for tree in scans.trees), width, scans.columns)
    narrow_row = singly(narrow, outputs, width, NARROW)
    if _AT_16_BYTES * each < narrow_row * (1 if isinstance(narrow, Levels) else _MASKS_AT_16_BYTES):
        return 16
    return 32 if _AT_32_BYTES * each < narrow_row else 64 if _AT_64_BYTES * each < wide_row else 128


def least_batch(scans: Scans, width: int) -> float:
    """Returns the whole cost of the smallest batch, which must wait for each test in turn."""
    wait = 2 * _CHAIN_LINK if scans.oblivious else _CHAIN + _CHAIN_LINK
    trees = sum(wait * len(tree.tests) + width * (10 + len(tree.leaves) / 4) for tree in scans.trees)
    return 300 + trees + 96 * scanning((), width, scans.columns)
