"""Writes the C that turns a row into the keys of a grid's slots, and the tables of its category sets."""

from collections.abc import Sequence

import numpy as np

from watchybench.emit.tables import Tables
from watchybench.emit.text import render
from watchybench.ir.ensemble import Ensemble
from watchybench.ir.grid import Grid, Slot, keys_of
from watchybench.machines.prices import Prices, Tally
from watchybench.model.arrays import Ints

NO_BAND = (1, 0)
_BAND_OF_SLOT = ("slot_band[2 * slot]", "slot_band[2 * slot + 1]")
_LOOP_BYTES = 60
_SIDES_BYTES = 36
_BAND_BYTES = 28
_CODE_BYTES = 90
_STATEMENT_BYTES = 48
_SHORTCUT_BYTES = 20
_RANK_BYTES = 12
_LONGEST_SEARCH = 24 * 12
"""Searching the longest list of codes takes this many instructions."""


def _is_dense(slot: Slot) -> bool:
    return not slot.codes or slot.codes[-1] == len(slot.codes) - 1


def _rounding(slot: Slot) -> str:
    return "integer" if slot.is_integer else slot.spec.rounding


def _is_missing(bits: str, key: str, band: tuple[object, object] | None) -> str:
    return f"IS_NAN({bits})" + (f" || ({key} >= {band[0]} && {key} <= {band[1]})" if band else "")


def _has_shortcut(slot: Slot) -> bool:
    """Says whether a float that is one of the slot's codes is its key too, once it is cast to an integer."""
    return bool(slot.codes) and _is_dense(slot) and not slot.is_integer and slot.band is None


def key_statement(slot: Slot, target: str, *, quick: bool = False) -> str:
    """Returns a C statement that makes one slot's key. A category also needs `code_functions`.

    `quick` spends some bytes on a shorter way for the usual codes.
    """
    bits = f"BITS({slot.feature})"
    missing = _is_missing(bits, f"KEY({bits})", slot.band)
    if slot.kind != "code":
        return f"{target} = {missing} ? {'INT32_MIN' if slot.kind == 'left' else 'INT32_MAX'} : KEY({bits});"
    count = len(slot.codes)
    code = f"code_{_rounding(slot)}({bits}, {slot.codes[-1] + 1 if count else 0})"
    if not _is_dense(slot):
        code = f"find_code({code}, codes_{slot.feature}, {count})"
    key = f"{missing} ? {count + 1} : {code}"
    if quick and _has_shortcut(slot):
        limit = int(keys_of(np.array([count], np.float32))[0])
        whole = f" && IS_WHOLE(x[{slot.feature}], {bits})" * (slot.spec.rounding == "exact")
        key = f"CASTS({bits}, {limit:#x}u){whole} ? (int32_t)x[{slot.feature}] : {key}"
    return f"{target} = ranks_{slot.feature}[{key}];" if slot.ranks else f"{target} = {key};"


def code_functions(slots: Sequence[Slot], tables: Tables) -> str:
    """Returns the C functions that `key_statement` calls for these slots."""
    coded = [slot for slot in slots if slot.kind == "code"]
    sparse = [slot for slot in coded if not _is_dense(slot)]
    for slot in sparse:
        tables.add(f"codes_{slot.feature}", slot.codes, ("int32_t", 4))
    for slot in coded:
        if slot.ranks:
            tables.add(f"ranks_{slot.feature}", slot.ranks)
            tables.bytes += _RANK_BYTES
    roundings = sorted({_rounding(slot) for slot in coded})
    tables.bytes += _CODE_BYTES * (len(roundings) + bool(sparse))
    return render("codes.c.j2", roundings=roundings, sparse=sparse)


def shortened(thresholds: Ints) -> Ints | None:
    """Returns the thresholds for 16-bit keys, if all end in 16 zero bits, as small whole numbers do.

    A negative number's key is one below its negated magnitude, so one is added to it first.
    """
    rounded = thresholds + (thresholds < 0)
    return None if (rounded & 0xFFFF).any() else rounded >> 16


def needs_keys(slot: Slot) -> bool:
    """Says whether a slot's key must be computed. A plain integer is its own key."""
    return not slot.is_integer or slot.kind == "code" or slot.band is not None


def fill_keys(slots: Sequence[Slot], tables: Tables, *, short: bool = False, quick: bool = False) -> str:
    """Returns C that defines `fill_keys(x, keys)`. Write `tables` out before it.

    The slots must be in a grid's order, and none may be raw.
    """
    numeric = [slot for slot in slots if slot.kind != "code"]
    coded = list(enumerate(slots))[len(numeric) :]
    features = [slot.feature for slot in numeric]
    in_order = features == list(range(len(features)))
    if not in_order:
        tables.add("slot_feature", features)
    if banded := any(slot.band for slot in numeric):
        tables.add("slot_band", [key for slot in numeric for key in slot.band or NO_BAND], ("int32_t", 4))
    size = _LOOP_BYTES + _SIDES_BYTES * any(slot.kind == "left" for slot in numeric)
    size += banded * _BAND_BYTES + len(coded) * _STATEMENT_BYTES
    shortcuts = [slot.spec.rounding for _, slot in coded if quick and _has_shortcut(slot)]
    size += (len(shortcuts) + shortcuts.count("exact")) * _SHORTCUT_BYTES
    return code_functions(slots, tables) + render(
        "keys.c.j2",
        place=tables.place_code("fill_keys", size),
        numeric=len(numeric),
        right=sum(slot.kind == "right" for slot in numeric),
        in_order=in_order,
        missing=_is_missing("bits", "key", _BAND_OF_SLOT if banded else None),
        short=short,
        shortcuts=shortcuts,
        statements=[key_statement(slot, f"keys[{index}]", quick=quick) for index, slot in coded],
    )


def set_offsets(grid: Grid, tables: Tables, name: str = "set_bits", *, shared: bool = False) -> list[int]:
    """Defines the sets as one table of bits, and returns where each set's bits start."""
    offsets, bits = [], bytearray()
    for test, mask in enumerate(grid.set_masks, len(grid.thresholds)):
        offsets.append(8 * len(bits))
        bits += mask.to_bytes(grid.set_bytes(test), "little")
    if offsets:
        tables.add(name, bits, shared=shared)
    return offsets


def around_trees(ensemble: Ensemble) -> Tally:
    """Counts the work that every interpreter does beside walking: making the keys, and then the margins."""
    tally = Tally()
    tally.add("key", 0, len(ensemble.grid.slots))
    tally.add("category", 0, ensemble.grid.categories)
    tally.add("margin", 0, len(ensemble.base))
    return tally


def worst_around_trees(ensemble: Ensemble, prices: Prices) -> int:
    """Returns a bound on the instructions of that work, for any row."""
    keys = prices["worst_key"].instructions * len(ensemble.grid.slots)
    categories = (2 * prices["category"].instructions + _LONGEST_SEARCH) * ensemble.grid.categories
    return round(keys + categories + prices["worst_output"].instructions * len(ensemble.base))
