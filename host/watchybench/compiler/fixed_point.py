"""Leaves as integers, so that sums are exact, cheap and the same in any order.

Each leaf is rounded once, to a power-of-two unit. The worst rounding of each tree is added up, and a unit is
taken only if that total is within the tolerance. Sums widen to 64 bits, and then to double, when they must.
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
"""The largest sum that each type takes. The difference of two sums must fit as well."""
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


def _by_output(forest: Forest, per_node: Doubles) -> Doubles:
    """Each tree's greatest value, summed over the trees of each output."""
    totals = np.zeros(forest.signature.outputs)
    if forest.trees:
        outputs = forest.tree_output[:, None] + np.arange(forest.width)
        np.add.at(totals, outputs, np.maximum.reduceat(per_node, forest.roots))
    return totals


def _power_above(values: Doubles) -> Doubles:
    return np.asarray(2.0 ** np.ceil(np.log2(np.maximum(values, 1e-200))))


def quantise(forest: Forest, *, coarse: bool = False) -> FixedPoint:
    """The finest units that keep leaves in three bytes, or if `coarse`, the coarsest that are exact
    enough."""
    spread = _by_output(forest, np.abs(forest.value))
    reach = spread + np.abs(forest.base)
    allowed = _ALLOWED * np.maximum(forest.scale, np.abs(forest.base) - spread)
    allowed[reach == 0] = np.inf
    if forest.signature.classes:
        # The margins are compared with each other, or with a threshold, so they share a unit.
        reach = np.full_like(reach, max(reach.max(), abs(forest.signature.label_threshold)))
        allowed = np.full_like(allowed, allowed.min())
    reach[reach == 0] = 1
    output_of = forest.tree_output[forest.tree_of_node, None] + np.arange(forest.width)

    def rounded(sum_type: SumType, units: Doubles) -> FixedPoint:
        leaves = np.rint(forest.value / units[output_of])
        return FixedPoint(sum_type, units, np.rint(forest.base / units), leaves)

    def exact_enough(fixed: FixedPoint) -> bool:
        error = _by_output(forest, np.abs(fixed.leaves * fixed.units[output_of] - forest.value))
        return bool(np.all(error + np.abs(fixed.base * fixed.units - forest.base) <= allowed))

    safe = _power_above(np.minimum(allowed, reach) / (_by_output(forest, np.ones_like(forest.value)) + 1))
    if forest.signature.classes:
        safe[:] = safe.min()
    for sum_type, limit in _REACH.items():
        finest = _power_above(reach / limit)
        if coarse:
            choices = [np.maximum(finest, safe * factor) for factor in (4, 2, 1)]
        else:
            leaf_unit = _power_above(np.abs(forest.value).max(initial=0) / np.array(_THREE_BYTES))
            choices = [np.maximum(finest, leaf_unit), finest]
        for units in choices:
            usable = _FLOAT32_UNITS[0] <= units.min() and units.max() <= _FLOAT32_UNITS[1]
            if usable and exact_enough(fixed := rounded(sum_type, units)):
                return fixed
    return rounded("double", safe)
