"""Columns that say which rows belong together. They never pass through a float, so large ids stay exact."""

import re
from contextlib import suppress
from decimal import Decimal, InvalidOperation

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from watchybench.tables import notation
from watchybench.tables.table import Batch, Table, shown

Ids = NDArray[np.uint64]
_SHORT_DIGITS, _DOUBLE_DIGITS = 6, 15
_POINT_ZERO = re.compile(r"^(\d+)\.0$")


def _lost_digits(text: str, number: Decimal) -> bool:
    """Spreadsheets and %g write a long number as 1.23457E+11, and even a full one has been a double."""
    cut = len(number.as_tuple().digits) <= number.adjusted()
    return "e" in text.lower() and number.adjusted() >= (_SHORT_DIGITS if cut else _DOUBLE_DIGITS)


def _whole(cell: object, exact_below: float) -> int:
    if cell is None or notation.is_missing(str(cell)):
        raise ValueError("the id is missing")
    with suppress(InvalidOperation):
        number = Decimal(cell if isinstance(cell, int | float) else str(cell).strip())
        if 0 <= number < 2**64 and number == int(number):
            rounded = isinstance(cell, str) and _lost_digits(cell, number)
            if rounded or (isinstance(cell, float) and cell >= exact_below):
                raise ValueError(f"the id {shown(cell)} was rounded when it was stored as a float")
            return int(number)
    raise ValueError(f"the id {shown(cell)} is not a whole number from 0 to 2^64 - 1")


def of_cells(cells: pa.Array) -> Ids:
    """Raises ValueError(complaint, index)."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if not cells.null_count and (pa.types.is_integer(cells.type) or pa.types.is_string(cells.type)):
        with suppress(pa.ArrowInvalid):
            return np.asarray(np.from_dlpack(cells.cast(pa.uint64())), np.uint64)
    exact_below = {pa.float16(): 2.0**11, pa.float32(): 2.0**24}.get(cells.type, 2.0**53)
    found = np.empty(len(cells), np.uint64)
    for index, cell in enumerate(cells.to_pylist()):
        try:
            found[index] = _whole(cell, exact_below)
        except ValueError as error:
            raise ValueError(str(error), index) from None
    return found


def integers(table: Table, batch: Batch, column: int) -> Ids:
    try:
        return of_cells(batch.columns[column])
    except ValueError as error:
        complaint, index = error.args
        raise table.bad_cell(batch.row_numbers[index], column, complaint) from None


def names(table: Table, batch: Batch, column: int) -> list[str]:
    """Each cell as text. 7.0 is 7."""
    cells = batch.columns[column].to_pylist()
    for index, cell in enumerate(cells):
        if cell is None or cell != cell or not str(cell).strip():
            raise table.bad_cell(batch.row_numbers[index], column, "the cell is empty")
    texts = (str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell) for cell in cells)
    return [_POINT_ZERO.sub(r"\1", text.strip()) for text in texts]
