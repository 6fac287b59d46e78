"""What changed between two studies. Counts and sizes are the same on every run, so any rise is a
regression."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from watchybench.errors import InputError
from watchybench.study.results import Key, Row, Status

_SAME = 1e-9
"""A spreadsheet keeps 15 digits."""
_NOISE = 0.1
"""A timed rate is shown only when it moves by more than this, and is never a regression."""


@dataclass(frozen=True)
class Change:
    cell: Key
    figure: str
    old: float | str
    new: float | str
    regression: bool


@dataclass(frozen=True)
class Comparison:
    changes: list[Change]
    shared: int
    only_old: int
    only_new: int
    other_forests: int
    """How many shared cells have another forest or other rows, as after a new XGBoost."""

    @property
    def regressions(self) -> int:
        return sum(change.regression for change in self.changes)


def compare(old_rows: Sequence[Row], new_rows: Sequence[Row]) -> Comparison:
    old = {(Key.of(row), row["output"]): row for row in old_rows}
    pairs = [(old[key], row) for row in new_rows if (key := (Key.of(row), row["output"])) in old]
    if not pairs:
        raise InputError("The two studies share no cell with the same output, so nothing can be compared.")
    return Comparison(
        [change for pair in pairs for change in _changes(*pair)],
        len(pairs),
        len(old_rows) - len(pairs),
        len(new_rows) - len(pairs),
        sum(before["forest"] != after["forest"] for before, after in pairs),
    )


def _changes(old: Row, new: Row) -> Iterator[Change]:
    cell = Key.of(new)
    if old["status"] != new["status"]:
        lost = old["status"] == Status.OK and new["status"] != Status.SKIPPED
        yield Change(cell, "status", old["status"], new["status"], lost)
    for figure in ("instructions_per_prediction", "model_bytes"):
        if old[figure] and new[figure] and abs(new[figure] / old[figure] - 1) > _SAME:
            yield Change(cell, figure, old[figure], new[figure], new[figure] > old[figure])
    rate = "predictions_per_second"
    one_machine = (old["host"], old["machine"]) == (new["host"], new["machine"])
    if old[rate] and new[rate] and one_machine and abs(new[rate] / old[rate] - 1) > _NOISE:
        yield Change(cell, rate, old[rate], new[rate], False)
