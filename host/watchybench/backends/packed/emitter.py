"""Writes the packed form as C."""

from watchybench.backends.packed.code_size import PRICE_LIST
from watchybench.backends.packed.form import Packed
from watchybench.backends.packed.layout import Interpreter, add_tables
from watchybench.backends.packed.palette import LOW_BITS
from watchybench.emit.program import Core, Footprint
from watchybench.emit.request import Request
from watchybench.emit.tables import FLASH_CONSTANT, Tables
from watchybench.emit.text import render
from watchybench.emit.units import distinct_units, unit_of
from watchybench.ir.ensemble import Ensemble


def walker(packed: Packed, tables: Tables, *, floats: bool) -> str:
    """Returns C that defines `fill_keys(x, keys)` and `walk_trees(keys, out)`. Write `tables` out before it.

    `walk_trees` gives margins if `floats` is set, and integer sums otherwise.
    """
    return _functions(packed, add_tables(packed, tables, floats=floats), floats=floats)


def _functions(packed: Packed, interpreter: Interpreter, *, floats: bool) -> str:
    ensemble, grid = packed.ensemble, packed.ensemble.grid
    return interpreter.fill_keys + render(
        "packed.c.j2",
        records=interpreter.records,
        size_type=interpreter.size_type,
        slot_type=interpreter.slot_type,
        key_type=interpreter.key_type,
        palette=interpreter.palette,
        low_bits=LOW_BITS,
        place=interpreter.place or "APART " * (not floats),
        floats=floats,
        reads_row=not interpreter.fill_keys,
        sum_type=ensemble.fixed.sum_type,
        units=distinct_units(ensemble),
        outputs=ensemble.signature.outputs,
        width=ensemble.lanes.width,
        run_bits=interpreter.tests.run_bits,
        first_set=interpreter.tests.numbers[len(grid.thresholds)] if grid.sets else None,
    )


def compares_sums(ensemble: Ensemble) -> bool:
    """Says whether the label can be found from the integer sums, which spares a chip all code for floats."""
    signature, fixed = ensemble.signature, ensemble.fixed
    one_scale = len(distinct_units(ensemble)) == 1 and fixed.sum_type != "double"
    return bool(signature.classes) and one_scale and (signature.outputs > 1 or not signature.label_threshold)


def packed_core(packed: Packed, request: Request, prefix: str = "") -> Core:
    """Returns one C file with `margins`, and `label` if that is asked for. Their names get this prefix."""
    name, ensemble, tables = request.name, packed.ensemble, Tables(request.sram_bytes, FLASH_CONSTANT)
    labels = request.output == "label" and compares_sums(ensemble)
    interpreter = add_tables(packed, tables, floats=not labels, labels=labels)
    slots = max(1, len(ensemble.grid.slots)) if interpreter.fill_keys else 0
    text = render(
        "packed_file.c.j2",
        name=name,
        tables=tables,
        code=_functions(packed, interpreter, floats=not labels),
        place=interpreter.place,
        prefix=f"{name}_{prefix}",
        slots=slots,
        ensemble=ensemble,
        labels=labels,
        unit=unit_of(ensemble, 0),
    )
    footprint = Footprint(
        tables.bytes,
        tables.ram_bytes,
        interpreter.walk_bytes,
        doubt_bytes=request.board.machine.interpreter_doubt_bytes,
        stack_bytes=4 * slots + 2 * ensemble.fixed.sum_bytes * ensemble.signature.outputs,
        table_bytes=sum(tables.sizes),
        largest_table_bytes=max(tables.sizes),
    )
    return Core(
        {f"{name}_packed.c": text},
        footprint,
        frozenset({"margins", "label"} if labels else {"margins"}),
        tallies={PRICE_LIST: interpreter.walk_parts},
        suits_8_bits=ensemble.fixed.sum_type != "double",
    )
