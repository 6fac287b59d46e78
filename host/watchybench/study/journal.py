"""A study's folder while it runs: which cells are known, saved after every step so that it can resume."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from watchybench.errors import InputError
from watchybench.study import results
from watchybench.study.forests import Entry
from watchybench.study.results import Key, Row


class Journal:
    def __init__(self, folder: Path) -> None:
        self._path = folder / results.FILE_NAME
        self._rows = {Key.of(row): row for row in results.load(self._path)} if self._path.exists() else {}

    @property
    def rows(self) -> list[Row]:
        return [self._rows[key] for key in sorted(self._rows)]

    def drop(self, outdated: Callable[[Row], bool]) -> Path | None:
        """If any row is outdated, or a column would be lost, the file is kept under the name returned."""
        kept = {key: row for key, row in self._rows.items() if not outdated(row)}
        if not self._rows or (len(kept) == len(self._rows) and not results.has_other_columns(self._path)):
            return None
        copy = next(path for n in count(1) if not (path := self._path.with_stem(f"results-{n}")).exists())
        results.replace_file(copy, self._path.read_bytes())
        self._rows = kept
        if not kept:
            self._path.unlink()
        return copy

    def known(self, entry: Entry, board: str) -> dict[str, Row]:
        """By strategy, from whichever depth gave this forest."""
        return {row["strategy"]: row for row in self._of(entry) if row["board"] == board}

    def record(self, entry: Entry, board: str, by_strategy: Mapping[str, Row]) -> None:
        """Gives the rows to every depth that has this forest."""
        for depth in {*entry.depths, *(row["depth"] for row in self._of(entry))}:
            for strategy, row in by_strategy.items():
                key = Key(entry.source.name, depth, strategy, board)
                self._rows[key] = dict.fromkeys(results.COLUMNS) | row | key._asdict()

    def save(self) -> None:
        if self._rows:
            results.save(self._path, self.rows)

    def _of(self, entry: Entry) -> list[Row]:
        wanted = entry.source.name, entry.digest
        return [row for row in self._rows.values() if (row["dataset"], row["forest"]) == wanted]


@contextmanager
def opened(folder: Path) -> Iterator[Journal]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another study is running in {folder}.") from None
    with lock:
        yield Journal(folder)
