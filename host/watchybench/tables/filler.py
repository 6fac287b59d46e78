"""Rows below the header that are not data: blank ones, and a spreadsheet's closing row of totals."""

from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np
import pyarrow.compute as pc

from watchybench.tables.arrow import to_arrow
from watchybench.tables.table import Batch, Table

_TOTALS = ("total", "totals", "grand total", "sum")
_FEWEST_ROWS_WITH_TOTALS = 3


def data_rows(table: Table, batches: Iterator[Batch]) -> Iterator[Batch]:
    """Drops such rows from batches of text, with a note wherever that could surprise."""
    kept = first = last = 0
    filled = (batch for batch in map(_without_blanks, batches) if len(batch.row_numbers))
    for batch, following in pairwise(chain(filled, [None])):
        assert batch is not None
        if following is None and _ends_with_totals(batch, kept):
            table.notes.append(f"Skipped the totals in row {batch.row_numbers[-1]} of {table.source}.")
            batch = batch.without(np.array([-1]))
        if len(batch.row_numbers):
            first, last = first or int(batch.row_numbers[0]), int(batch.row_numbers[-1])
            kept += len(batch.row_numbers)
            yield batch
    if first and (gaps := last + 1 - first - kept):
        table.notes.append(f"Skipped {gaps:,} blank {'row' if gaps == 1 else 'rows'} inside {table.source}.")


def _without_blanks(batch: Batch) -> Batch:
    blank = np.arange(len(batch.row_numbers))
    for column in batch.columns:
        if len(blank):
            lengths = pc.binary_length(pc.utf8_trim_whitespace(column.take(to_arrow(blank))))
            blank = blank[np.from_dlpack(lengths) == 0]
    return batch.without(blank)


def _ends_with_totals(batch: Batch, rows_before: int) -> bool:
    """The word must not come earlier in its column, where it would be a category."""
    *above, word = batch.columns[0].to_pylist()
    enough = rows_before + len(batch.row_numbers) >= _FEWEST_ROWS_WITH_TOTALS
    return enough and word.strip(" :").lower() in _TOTALS and word not in above
