"""Leaves as integers, so that sums are exact, cheap and the same in any order.

Each leaf is rounded once, to a whole number of units. The worst rounding of each tree is added up, and a unit
is taken only if that total is within the tolerance. Sums widen to 64 bits, and then to double, when they
must.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from watchybench.model.arrays import Doubles
from watchybench.model.forest import Forest

_ALLOWED = 0.45e-5
"""Under half of the tolerance, so that the difference of two margins is within it too."""
SumType = Literal["int32_t", "int64_t", "double"]
_REACH: dict[SumType, float] = {"int32_t": 2.0**30 * 0.99, "int64_t": 2.0**52}
"""The largest sum that each type takes. Diagrams hold the difference of two sums."""
_RACING = 1.5
"""A class that races for the label holds a third sum too: the best so far."""
_THREE_BYTES = 2.0**23 * 0.99
_FLOAT32_UNITS = (2.0**-120, 2.0**70)


@dataclass(frozen=True, eq=False)
class FixedPoint:
    """margins = units * (base + the sum of leaves). The arrays hold whole numbers."""

    sum_type: SumType
    units: Doubles
    base: Doubles
    leaves: Doubles
    """Shaped as `Forest.value`."""

    @property
    def sum_bytes(self) -> int:
        return 4 if self.sum_type == "int32_t" else 8


def _by_output(forest: Forest, per_node: Doubles) -> Doubles:
    """Each tree's greatest value, summed over the trees of each output."""
    totals = np.zeros(forest.signature.outputs)
    if forest.trees:
        outputs = forest.tree_output[:, None] + np.arange(forest.width)
        np.add.at(totals, outputs, np.maximum.reduceat(per_node, forest.roots))
    return totals


def _power_above(values: Doubles) -> Doubles:
    return np.asarray(2.0 ** np.ceil(np.log2(np.maximum(values, 1e-200))))


def _allowed(forest: Forest) -> Doubles:
    """The rounding that each output may have. One that is always zero has none to allow for."""
    spread = _by_output(forest, np.abs(forest.value))
    allowed = _ALLOWED * np.maximum(forest.scale, np.abs(forest.base) - spread)
    return np.where(allowed > 0, allowed, np.inf)


def _reach(forest: Forest) -> Doubles:
    reach = _by_output(forest, np.abs(forest.value)) + np.abs(forest.base)
    return np.where(reach > 0, reach, reach.max() or 1)


def _safe_units(forest: Forest, allowed: Doubles) -> Doubles:
    """Units that are exact enough even if every leaf, and the base, rounds by half of one."""
    terms = _by_output(forest, (forest.value != 0).astype(np.float64)) + 1
    return np.asarray(2 * np.minimum(allowed, _reach(forest)) / terms)


def _rounded(forest: Forest, sum_type: SumType, units: Doubles, allowed: Doubles) -> FixedPoint | None:
    """None if these units are too coarse, or too fine for the type."""
    unit_of_node = units[forest.tree_output[forest.tree_of_node, None] + np.arange(forest.width)]
    fixed = FixedPoint(sum_type, units, np.rint(forest.base / units), np.rint(forest.value / unit_of_node))
    error = _by_output(forest, np.abs(fixed.leaves * unit_of_node - forest.value))
    exact = np.all(error + np.abs(fixed.base * units - forest.base) <= allowed)
    held = sum_type == "double" or (
        np.all(_reach(forest) / units <= _REACH[sum_type])
        and _FLOAT32_UNITS[0] <= units.min() <= units.max() <= _FLOAT32_UNITS[1]
    )
    return fixed if exact and held else None


def quantise(forest: Forest) -> FixedPoint:
    """The finest powers of two that keep leaves in three bytes, else in four, else that the sums can hold.

    A classifier's margins share one unit, so that they can be compared as integers.
    """
    allowed, reach = _allowed(forest), _reach(forest)
    if forest.signature.classes:
        reach[:] = max(reach.max(), abs(forest.signature.label_threshold))
        reach *= _RACING if forest.signature.outputs > forest.width else 1
    leaf_unit = _power_above(np.abs(forest.value).max(initial=0) / np.array(_THREE_BYTES))
    for sum_type, limit in _REACH.items():
        finest = _power_above(reach / limit)
        for units in np.maximum(finest, leaf_unit), np.maximum(finest, leaf_unit / 2**7), finest:
            if fixed := _rounded(forest, sum_type, units, allowed):
                return fixed
    units = _power_above(_safe_units(forest, allowed) / 4)
    if forest.signature.classes:
        units[:] = units.min()
    fixed = _rounded(forest, "double", units, np.full_like(units, np.inf))
    assert fixed is not None
    return fixed


def quantise_for_bytes(forest: Forest) -> FixedPoint:
    """The coarsest units that are exact enough, for code that compares margins only once they are floats."""
    allowed = _allowed(forest) * (1 if forest.signature.classes else 2)
    safe = _safe_units(forest, allowed)
    weights = np.abs(forest.value[forest.value != 0])
    if forest.width > 1 or np.all(weights == weights[:1]) or safe.max() < 1.5 * safe.min():
        # Equal votes must give equal margins, and units that are nearly alike are not worth a table.
        safe[:] = safe.min()
    for factor in 1.5, 1.3, 1.15, 0.999:
        with np.errstate(over="ignore"):
            units = (factor * safe).astype(np.float32).astype(np.float64)
        if units.all() and (fixed := _rounded(forest, "int32_t", units, allowed)):
            return fixed
    return quantise(forest)
