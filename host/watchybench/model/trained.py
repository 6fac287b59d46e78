"""A model together with the library that trained it, which is the judge of every answer."""

from collections.abc import Callable
from dataclasses import dataclass

from watchybench.model.arrays import Doubles, Rows
from watchybench.model.forest import Forest

Model = Forest


@dataclass(frozen=True)
class Trained:
    model: Model
    oracle: Callable[[Rows], Doubles] | None
    """The trainer's own margins, rows by outputs. None when its library is not installed."""
    sums_in_float32: bool = False
    """Whether the oracle's own rounding must be allowed for."""
