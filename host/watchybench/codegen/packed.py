"""The packed form as C: its tables in their narrowest layout, and the interpreter that reads them."""

from collections.abc import Sequence

from watchybench.codegen import keys
from watchybench.codegen.program import Core, Footprint
from watchybench.codegen.tables import Tables, narrowest
from watchybench.codegen.text import c_float, render
from watchybench.compiler.ensemble import Ensemble
from watchybench.compiler.packed import Packed

_WALK_BYTES = 200
_ENTRY_BYTES = 24
_THREE_BYTES = 1 << 23


def unit_of(ensemble: Ensemble, output: int) -> str:
    """The factor that makes a float of an output's sum."""
    unit = float(ensemble.fixed.units[output])
    return repr(unit) if ensemble.fixed.sum_type == "double" else c_float(unit)


def _value_bytes(values: Sequence[int]) -> int:
    width = narrowest(values)[1]
    return 3 if width == 4 and min(values) >= -_THREE_BYTES and max(values) < _THREE_BYTES else width


def _add_records(packed: Packed, tables: Tables) -> dict[str, object]:
    """One table if a test and a link fit in as few bytes together, else two."""
    link_bits = max(packed.links, default=0).bit_length()
    joined = [test << link_bits | link for test, link in zip(packed.tests, packed.links, strict=True)]
    if narrowest(joined)[1] > min(4, narrowest(packed.tests)[1] + narrowest(packed.links)[1]):
        tables.add("record_test", packed.tests)
        tables.add("record_link", packed.links)
        return {"record_type": None}
    return {"record_type": tables.add("records", joined), "link_bits": link_bits}


def _add_leaves(packed: Packed, tables: Tables) -> dict[str, object]:
    """Equal leaves are stored once if that is smaller. A value of three bytes lies in two tables."""
    lanes = packed.ensemble.lanes
    place = {leaf: index for index, leaf in enumerate(dict.fromkeys(packed.leaves))}
    values = [value for leaf in place for value in lanes.split(leaf)] if lanes.width > 1 else list(place)
    width = _value_bytes(values)
    index_bytes = narrowest([len(place) - 1])[1] * len(packed.leaves)
    shared = index_bytes + width * len(values) + 16 < width * lanes.width * len(packed.leaves)
    if shared:
        tables.add("leaf_value", [place[leaf] for leaf in packed.leaves])
    else:
        values = [value for leaf in packed.leaves for value in lanes.split(leaf)]
    if width == 3:
        tables.add("value_high", [value >> 16 for value in values], ("int8_t", 1))
        tables.add("value_low", [value & 0xFFFF for value in values], ("uint16_t", 2))
    else:
        tables.add("values", values)
    return {"shared_leaves": shared, "split_values": width == 3}


def walker(packed: Packed, tables: Tables, *, floats: bool) -> str:
    """Defines `fill_keys(x, keys)` and `walk_trees(keys, out)`, which gives margins or, unless `floats`,
    sums.

    `tables` must be written out before it.
    """
    ensemble, grid = packed.ensemble, packed.ensemble.grid
    place = tables.place_code("walk_trees", _WALK_BYTES + 60 * bool(grid.sets))
    fill_keys = keys.fill_keys(grid.slots, tables)
    tables.add("base", ensemble.base)
    tables.add("output_trees", packed.output_trees)
    tables.add("tree_records", packed.tree_records)
    tables.add("test_slot", grid.slot_of)
    tables.add("test_key", grid.thresholds.tolist() + keys.set_offsets(grid, tables), ("int32_t", 4))
    units = [unit_of(ensemble, output) for output in range(ensemble.signature.outputs)]
    return fill_keys + render(
        "packed.c.j2",
        **_add_records(packed, tables),
        **_add_leaves(packed, tables),
        place=place,
        floats=floats,
        sum_type=ensemble.fixed.sum_type,
        units=units if len(set(units)) > 1 else units[:1],
        outputs=ensemble.signature.outputs,
        width=ensemble.lanes.width,
        first_set=len(grid.thresholds) if grid.sets else None,
    )


def size(packed: Packed) -> int:
    tables = Tables()
    walker(packed, tables, floats=True)
    return tables.bytes + _ENTRY_BYTES


def source(packed: Packed, name: str, function: str, ram: int) -> tuple[str, Footprint]:
    """A whole file, in which `function` gives the margins."""
    tables = Tables(ram)
    place = tables.place_code(function, _ENTRY_BYTES)
    code = walker(packed, tables, floats=True)
    slots = len(packed.ensemble.grid.slots)
    text = render(
        "packed_file.c.j2", name=name, tables=tables, code=code, place=place, function=function, slots=slots
    )
    return text, Footprint(tables.bytes, tables.ram_bytes, _WALK_BYTES)


def core(packed: Packed, name: str, ram: int) -> Core:
    text, footprint = source(packed, name, f"{name}_margins", ram)
    return Core({f"{name}_packed.c": text}, footprint)
