"""Between NumPy and Arrow. Arrow's own conversions import pandas, which takes longer than most tables."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from watchybench.model.arrays import Bools


def to_arrow(numbers: NDArray[Any]) -> pa.Array:
    numbers = np.ascontiguousarray(numbers, dtype=numbers.dtype.newbyteorder("="))
    return pa.Array.from_buffers(
        pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, pa.py_buffer(numbers)]
    )


def present(column: pa.Array) -> Bools:
    return np.from_dlpack(pc.is_valid(column).cast(pa.uint8())).astype(bool)


def to_numpy(column: pa.Array, null: float = np.nan) -> NDArray[Any]:
    """A column of numbers, with `null` for each null."""
    values = np.from_dlpack(pc.drop_null(column) if column.null_count else column)
    if not column.null_count:
        return values
    filled = np.full(len(column), null, dtype=values.dtype)
    filled[present(column)] = values
    return filled


def ends_in_digit(text: pa.Array) -> Bools:
    """For a column of type `string`."""
    _, offsets, data = text.buffers()
    if data is None or not data.size:
        return np.zeros(len(text), dtype=bool)
    edges = np.frombuffer(offsets, dtype=np.int32, count=len(text) + 1, offset=4 * text.offset)
    last = np.frombuffer(data, dtype=np.uint8).take(edges[1:] - 1)
    digit = (last - np.uint8(ord("0")) < 10) & (edges[1:] > edges[:-1])
    return np.asarray(digit & present(text) if text.null_count else digit)
