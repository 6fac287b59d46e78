"""A table, read as a model's rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from watchybench.model.arrays import Doubles
from watchybench.model.signature import Feature, Signature
from watchybench.tables import cells, matching
from watchybench.tables.formats import open_table, table_of
from watchybench.tables.table import Batch, Table, shown
from watchybench.tables.threads import ahead

Result = TypeVar("Result")

_READ_CODES = ("XGBoost", "LightGBM")
"""These read a frame's categorical column by its codes, if the model holds no map of its own."""


@dataclass(frozen=True)
class Contents:
    rows: Doubles
    """Rows by features: NaN for a missing value, and a category as its code."""
    labels: Doubles | None
    """Class indexes, or a regression's targets. NaN where there is none."""


class Reader:
    """Matches the columns when it is made, and reads the cells once. `data` is a path, frame or array."""

    def __init__(self, data: Any, signature: Signature, label: str | None = None) -> None:
        features = signature.features
        wanted = [feature.name for feature in features if feature.name is not None]
        table: Table = open_table(Path(data), wanted) if isinstance(data, str | Path) else table_of(data)
        self._table = table
        self._label = None if label is None else matching.label_column(table, label)
        self._columns = matching.feature_columns(table, features, self._label)
        known = dict(zip(self._columns, features, strict=True))
        if self._label is not None:
            known[self._label] = Feature(categories=signature.classes)
        self._categories = {
            column: cells.Categories(feature, table.typed_by_hand, table.decimal)
            for column, feature in known.items()
            if feature.categories is not None
        }
        self._takes_codes = not isinstance(data, str | Path) and signature.source.startswith(_READ_CODES)
        self._unseen: list[tuple[int, int, int, str]] = []

    def column(self, name: str) -> int:
        """The column of that name or number, among a batch's."""
        return matching.label_column(self._table, name)

    def named_column(self, name: str) -> int | None:
        return matching.by_name(self._table, [name])[0]

    def stream(self, work: Callable[[Doubles, Batch], Result]) -> Iterator[Result]:
        """The results of `work` on each batch's rows and cells, in order. It runs on several threads."""
        return ahead(lambda batch: work(self._rows(batch), batch), self._table.batches)

    @property
    def table(self) -> Table:
        return self._table

    def holds_float32(self) -> bool:
        """Whether every feature is stored so. Ask before the cells are read."""
        first = list(islice(self._table.batches, 1))
        self._table.batches = chain(first, self._table.batches)
        kinds = {batch.columns[column].type for batch in first for column in self._columns}
        return kinds == {pa.float32()}

    def whole(self) -> Contents:
        def read(batch: Batch) -> tuple[Doubles, Doubles]:
            return self._rows(batch), np.empty(0) if self._label is None else self._values(batch, self._label)

        parts = [(np.empty((0, len(self._columns))), np.empty(0)), *ahead(read, self._table.batches)]
        rows, labels = (np.concatenate(part) for part in zip(*parts, strict=True))
        return Contents(np.ascontiguousarray(rows), None if self._label is None else labels)

    @property
    def notes(self) -> list[str]:
        """What the user should hear of, once the cells are read."""
        if not self._unseen:
            return self._table.notes
        row, column, _, value = min(self._unseen)
        count = sum(count for _, _, count, _ in self._unseen)
        return [
            *self._table.notes,
            f"Cells with a category that the model never saw count as missing: {count:,} in all, "
            f"starting with {value} in row {row}, {self._table.column_title(column)}.",
        ]

    def _rows(self, batch: Batch) -> Doubles:
        by_column = np.empty((len(self._columns), len(batch.row_numbers)))
        for values, column in zip(by_column, self._columns, strict=True):
            values[:] = self._values(batch, column)
        return by_column.T

    def _values(self, batch: Batch, column: int) -> Doubles:
        try:
            if column not in self._categories:
                given = batch.columns[column]
                coded = self._takes_codes and column != self._label and pa.types.is_dictionary(given.type)
                return cells.numbers(given.indices if coded else given, self._table.decimal)
            codes = self._categories[column].codes(batch.columns[column])
        except cells.CellError as error:
            raise self._table.bad_cell(batch.row_numbers[error.index], column, error) from None
        unseen = np.flatnonzero(codes == cells.UNSEEN)
        codes[unseen] = np.nan
        if len(unseen) and column != self._label:
            value = shown(batch.columns[column][unseen[0]].as_py())
            self._unseen.append((int(batch.row_numbers[unseen[0]]), column, len(unseen), value))
        return codes
