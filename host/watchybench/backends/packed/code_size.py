"""Bounds the bytes of the interpreter's code.

`benchmarks/budgets.py` links random plans, and so checks these figures.
"""

from watchybench.backends.packed.form import Packed
from watchybench.backends.packed.palette import Palette
from watchybench.backends.packed.records import Records
from watchybench.machines import machine
from watchybench.machines.prices import Tally

PRICE_LIST = "interpreter"


def parts(
    packed: Packed, records: Records, palette: Palette | None, *, fills_keys: bool, labels: bool
) -> Tally:
    """Counts what makes the interpreter longer. `emit.keys` counts the rest of the code that makes keys."""
    ensemble, slots = packed.ensemble, packed.ensemble.grid.slots
    wide_sum = ensemble.fixed.sum_type != "int32_t"
    counts = {
        "walk": 1,
        "several_outputs": ensemble.signature.outputs > 1,
        "unit_table": len(set(ensemble.fixed.units)) > 1,
        "record_table": len(records.tables) - 1,
        "wide_record": "64" in records.word,
        "stream": bool(records.tree_bits),
        "palette": palette is not None,
        "split_palette": bool(palette and palette.tag_bits),
        "vectors": ensemble.lanes.width > 1,
        "wide_sum": wide_sum,
        "wide_leaf_part": wide_sum * len(records.tables),
        "sets": bool(ensemble.grid.sets),
        "category": ensemble.grid.categories,
        "sparse_category": sum(slot.codes[-1] >= len(slot.codes) for slot in slots if slot.codes),
        "filling": fills_keys,
        "integer_sums": labels,
        "choosing": labels and ensemble.signature.outputs > 1,
    }
    tally = Tally()
    for part, count in counts.items():
        tally.add(part, count, 0)
    return tally


def code_bytes(packed: Packed, counted: Tally) -> int:
    """A processor with no such list of its own, such as a PC, takes RISC-V's, whose figures are large."""
    own = machine(packed.isa)
    return counted.bytes((own if PRICE_LIST in own.own_price_lists else machine("riscv")).prices(PRICE_LIST))
