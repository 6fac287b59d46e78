"""Short names for the array types that recur."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Ints = NDArray[np.integer[Any]]
Doubles = NDArray[np.float64]
Rows = NDArray[np.floating[Any]]
"""Inputs, rows by features: float32 or float64, NaN for a missing value, a category as its code."""
