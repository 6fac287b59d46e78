"""Carries thresholds back through a rising function, with that function's own rounding."""

from collections.abc import Callable

import numpy as np

from watchybench.model.arrays import Bools, Ints, Rows

Width = type[np.float32] | type[np.float64]


def least(reaches: Callable[[Rows], Bools], count: int, width: Width) -> Rows:
    """For each of `count` tests, the least float that passes it, else infinity. `reaches` tries one on each.

    The search is over the floats' places in their order, counted from zero, which are their bits.
    """
    bits = np.dtype(f"i{np.dtype(width).itemsize}")

    def floats(places: Ints) -> Rows:
        return np.asarray(np.copysign(np.abs(places).astype(bits).view(width), np.sign(places).astype(width)))

    high = np.full(count, width(np.inf).view(bits), np.int64)
    low = -high
    while (low < high).any():
        middle = (low & high) + ((low ^ high) >> 1)
        passes = reaches(floats(middle))
        low, high = np.where(passes, low, np.minimum(middle + 1, high)), np.where(passes, middle, high)
    return floats(high)
