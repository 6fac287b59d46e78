"""Lays the packed form out as tables of the narrowest types, which also gives its size."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice

from watchybench.backends.packed import numbering
from watchybench.backends.packed.code_size import code_bytes, parts
from watchybench.backends.packed.form import Packed
from watchybench.backends.packed.palette import Palette
from watchybench.backends.packed.records import Records, leaf_form, records_of
from watchybench.emit import keys
from watchybench.emit.tables import Tables, narrowest
from watchybench.emit.units import distinct_units
from watchybench.ir.grid import Grid
from watchybench.machines.prices import Tally


@dataclass(frozen=True)
class Interpreter:
    """What the interpreter's template must know about the tables."""

    fill_keys: str
    """This is empty if the row's own integers serve as the keys."""
    place: str
    """This attribute puts the walk in SRAM. It is empty if the walk stays in flash."""
    walk_bytes: int
    walk_parts: Tally
    records: Records
    size_type: str
    slot_type: str
    key_type: str
    palette: Palette | None
    tests: numbering.Numbering


def _ended(packed: Packed, *by_tree: Sequence[int]) -> list[int]:
    """Returns each tree's values side by side, with a zero after the last tree of each output."""
    trees = zip(*by_tree, strict=True)
    return [value for count in packed.output_trees for value in (*chain(*islice(trees, count)), 0)]


def _comments(grid: Grid, tests: numbering.Numbering) -> list[str]:
    """Returns the threshold that each number of a numeric test stands for."""
    texts = dict(zip(tests.numbers, grid.threshold_texts, strict=False))
    return [texts.get(number, "unused") for number in range(max(texts, default=-1) + 1)]


def _fill_keys(grid: Grid, tables: Tables, *, short: bool, hot: bool, apart: bool) -> str:
    """Returns the C of `fill_keys`, which goes to SRAM only if the walk does."""
    held_back = 0 if hot else tables.ram_left
    tables.ram_left -= held_back
    text = keys.fill_keys(grid.slots, tables, short=short)
    tables.ram_left += held_back
    if apart and "HOT_CODE(fill_keys)" not in text:
        return "APART static void fill_keys(const input_t *x, int32_t *keys);\n\n" + text
    return text


def add_tables(packed: Packed, tables: Tables, *, floats: bool, labels: bool = False) -> Interpreter:
    """Adds the packed form's tables to `tables`, and counts the interpreter's bytes there too.

    With `floats` or `labels`, the interpreter has an entry point of its own for margins or for the label. It
    is counted and placed with the walk.
    A function that stays in flash is kept apart from a caller in SRAM, into which it would be inlined.
    """
    ensemble, grid = packed.ensemble, packed.ensemble.grid
    # If nothing else reads the keys, they may drop the low bits in which no threshold differs.
    alone = floats or labels
    short = keys.shortened(grid.thresholds) if alone and not grid.takes_integers else None
    reads_row = alone and grid.takes_integers and not any(map(keys.needs_keys, grid.slots))
    test_keys = (grid.thresholds if short is None else short).tolist() + keys.set_offsets(grid, Tables())
    key_type = ("int32_t", 4) if narrowest(test_keys)[1] > 2 else narrowest(test_keys)
    tests = (
        numbering.shortest(grid, key_type[1], len(packed.tests))
        if packed.for_bytes
        else numbering.plain(grid)
    )
    leaves = leaf_form(packed)
    records = records_of(packed, tests.numbers, leaves)
    walk_parts = parts(packed, records, leaves.palette, fills_keys=not reads_row, labels=labels)
    walk_bytes = code_bytes(packed, walk_parts)
    place = tables.place_code("walk_trees", walk_bytes)
    hot, fill_keys, places = bool(place), "", tests.run_slots
    if reads_row:
        places = [grid.slots[slot].feature for slot in places]
    else:
        fill_keys = _fill_keys(grid, tables, short=short is not None, hot=hot, apart=hot or not alone)
    tables.add("base", leaves.base)
    size_type = tables.add(
        "tree_records", _ended(packed, packed.tree_records, *filter(None, [records.tree_bits]))
    )
    slot_type = tables.add("test_slot", places)
    keys.set_offsets(grid, tables)
    tables.add("test_key", tests.spread(test_keys), key_type, comments=lambda: _comments(grid, tests))
    for name, (values, ctype) in records.tables.items():
        tables.add(name, values, ctype)
    if leaves.palette is not None:
        tables.add("first_leaf", _ended(packed, leaves.first_places))
        tables.add("palette", leaves.palette.values)
        if ensemble.lanes.width > 1:
            tables.add("palette_tag", leaves.palette.tags)
    units = distinct_units(ensemble)
    tables.bytes += (
        (8 if ensemble.fixed.sum_type == "double" else 4) * len(units) * (floats and len(units) > 1)
    )
    return Interpreter(
        fill_keys,
        place,
        walk_bytes,
        walk_parts,
        records,
        size_type,
        slot_type,
        key_type[0],
        leaves.palette,
        tests,
    )


def packed_size(packed: Packed) -> int:
    """Returns a bound on the bytes of the packed form with its interpreter."""
    tables = Tables()
    add_tables(packed, tables, floats=True)
    return tables.bytes
