"""Shrinks one model with one table. The reported figures come from rows that the search never saw."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from watchybench import parallel, progress
from watchybench.errors import FitError, InputError
from watchybench.model.arrays import Doubles, Rows
from watchybench.model.forest import Forest
from watchybench.model.trained import Trained
from watchybench.sizes import format_size
from watchybench.training import splits
from watchybench.training.costing import Cost, Limits
from watchybench.training.data import MOST_CLASSES, Data
from watchybench.training.shrinking import choice, growth, report
from watchybench.training.shrinking.lesson import answers_of, taught_by
from watchybench.training.shrinking.search import Candidate, Route, Search, large_route
from watchybench.training.shrinking.validation import Errors, Validation, reach_every_leaf

FEWEST_ROWS = 30
MOST_FEATURES = 5000
_TEST_ONE_IN, _VALIDATE_ONE_IN = 7, 6
_MOST_HELD_ROWS = 20_000
_LARGER = 4


@dataclass(frozen=True)
class Point:
    """One candidate, as the search measured it."""

    settings: dict[str, float]
    size: int
    loss: float


@dataclass(frozen=True)
class Shrunk:
    candidate: Candidate
    trained: Trained
    cost: Cost
    chosen: Point
    points: tuple[Point, ...]
    comparison: report.Comparison
    seen: bool
    """Whether the rows are taken to have trained the original."""
    interrupted: bool


def refuse_unsupported(original: Trained, rows: int) -> None:
    signature = original.model.signature
    complaints = {
        f"--data has {rows} rows, and `shrink` needs at least {FEWEST_ROWS}.": rows < FEWEST_ROWS,
        f"`shrink` takes at most {MOST_CLASSES} outputs.": signature.outputs > MOST_CLASSES,
        f"`shrink` takes at most {MOST_FEATURES:,} features.": len(signature.features) > MOST_FEATURES,
        "The model keeps only hashes of its categories, which a new model cannot use. Run `watchybench train "
        "--flash SIZE` on its training table.": any(feature.fingerprint for feature in signature.features),
        "The model has several targets, so `shrink` needs each to be 0 or 1, with a probability.": (
            signature.targets and (set(signature.targets) != {(0, 1)} or signature.link.function != "sigmoid")
        ),
    }
    for complaint, holds in complaints.items():
        if holds:
            raise InputError(complaint)


class Shrinker:
    """It keeps its candidates, so that it can meet several goals for the price of one search."""

    def __init__(
        self, original: Trained, rows: Rows, labels: Doubles | None, limits: Limits, seed: int = 0
    ) -> None:
        """Of `limits`, only the board and the entry point matter here."""
        refuse_unsupported(original, len(rows))
        signature = original.model.signature
        if labels is not None and not signature.classes and signature.outputs > 1:
            raise InputError(
                "The model has several outputs, so no one column is its label. Leave --label out."
            )
        forest = original.model if isinstance(original.model, Forest) else None
        self._original, self._may_have_trained_it = original, bool(forest and reach_every_leaf(forest, rows))
        with np.errstate(over="ignore"):
            rows = rows.astype(np.float32)
        labels = np.full(len(rows), np.nan) if labels is None else labels
        labels = np.where(np.isfinite(labels), labels, np.nan)
        self._table = Data(signature.features, signature.classes, rows, labels, np.arange(len(rows)))
        with progress.step("Asking the original about the rows, and about moved copies"):
            rest, self._test = self._split(self._table, _TEST_ONE_IN, seed)
            training, held = self._split(rest, _VALIDATE_ONE_IN, seed)
            lesson = taught_by(original, training, seed)
            self._validation = Validation(original, held, training.rows, seed)
            typical = training[np.arange(0, len(training), 1 + len(training) // _MOST_HELD_ROWS)]
            self._search = Search(
                typical, lesson, limits, growth.pilot(lesson), forest, bool(signature.targets)
            )
        self._found: dict[Route, list[Candidate]] = {}
        self._errors: dict[Candidate, Errors] = {}

    def _split(self, data: Data, one_in: int, seed: int) -> tuple[Data, Data]:
        """Each class is spread evenly. A row with no label counts under the original's answer."""
        strata = np.nan_to_num(data.labels)
        if data.classes and (unknown := np.isnan(data.labels)).any():
            strata[unknown] = answers_of(self._original, data.rows[unknown]).argmax(axis=1)
        held = splits.held_out(replace(data, labels=strata), max(one_in, len(data) // _MOST_HELD_ROWS), seed)
        if not held.any():
            raise InputError("--data has too few rows of each class to hold some out.")
        return data[~held], data[held]

    def _measure(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        new = {one: self._validation.errors(self._search.opened(one.file)) for one in candidates}
        self._errors |= new
        return list(new)

    def _badness(self, candidate: Candidate) -> float:
        return self._validation.badness(self._errors[candidate])

    def _follow(self, routes: list[Route]) -> None:
        waiting = [route for route in routes if route not in self._found]
        with progress.step("Growing, pruning and refitting", sum(one.tests for one in waiting)) as advance:
            for place, candidates in parallel.finished(self._search.follow, waiting):
                self._found[waiting[place]] = self._measure(candidates)
                advance(waiting[place].tests)

    def meet(self, limits: Limits, max_loss: float | None, seen: bool | None = None) -> Shrunk:
        """Returns the smallest model within `max_loss` if that is given, or else the best within `limits`.

        After Ctrl-C it chooses among the candidates that it has, if it has any.
        """
        routes, interrupted = self._search.routes(limits.room), False
        extra: list[Candidate] = []

        def candidates() -> list[Candidate]:
            return [*(one for route in routes for one in self._found.get(route, ())), *extra]

        try:
            self._follow(routes)
            if max_loss is None and choice.could_use_room(candidates(), limits.room, self._badness):
                routes.append(large_route(limits.room))
                self._follow(routes)
            elif max_loss is not None and self._could_gain_from_size(candidates(), max_loss, seen):
                routes.append(large_route(_LARGER * max(one.size for one in candidates())))
                self._follow(routes)
            with progress.step("Trying sizes near the goal"):
                if max_loss is None:
                    extra = self._measure(
                        choice.filling(self._search, candidates(), limits.room, self._badness)
                    )
                elif good := self._within(candidates(), self._loss(candidates(), seen)[0], max_loss):
                    extra = self._measure(choice.closer(self._search, good))
        except KeyboardInterrupt:
            if not candidates():
                raise
            interrupted = True
        loss, seen = self._loss(every := candidates(), seen)
        with progress.step("Planning and testing the best"):
            if max_loss is None:
                best, cost = choice.best_within(self._search, every, limits, self._badness)
            elif good := self._within(every, loss, max_loss):
                best, cost = choice.best_within(self._search, [good], limits, self._badness)
            else:
                raise FitError(self._nothing_within(min(every, key=loss), loss, max_loss, seen))
            trained = self._search.opened(best.file)
            comparison = report.compare(self._original, trained, self._test, self._table)
        points = {one: Point(one.settings, one.size, loss(one)) for one in every}
        return Shrunk(
            best, trained, cost, points[best], tuple(points.values()), comparison, seen, interrupted
        )

    def _could_gain_from_size(self, candidates: list[Candidate], max_loss: float, seen: bool | None) -> bool:
        """Returns whether only the largest candidates come near the best, which may then be too small."""
        loss, largest = self._loss(candidates, seen)[0], max(one.size for one in candidates)
        least = min(map(loss, candidates))
        halves = min((loss(one) for one in candidates if 2 * one.size <= largest), default=least)
        return halves > max_loss and halves - least > max_loss / 2

    def _loss(self, candidates: list[Candidate], seen: bool | None) -> tuple[choice.Measure, bool]:
        errors = [self._errors[candidate] for candidate in candidates]
        if seen is None:
            seen = self._may_have_trained_it or self._validation.is_too_good(errors)
        loss = self._validation.loss(errors, seen=seen)
        return lambda candidate: loss(self._errors[candidate]), seen

    def _within(
        self, candidates: list[Candidate], loss: Callable[[Candidate], float], most: float
    ) -> Candidate | None:
        """A candidate that loses a class is taken only if all the good ones do."""
        good = [candidate for candidate in candidates if loss(candidate) <= most]
        return min(good, key=lambda one: (self._errors[one].lost_classes, one.size), default=None)

    def _nothing_within(self, best: Candidate, loss: choice.Measure, most: float, seen: bool) -> str:
        if not self._validation.has_labels:
            advice = "Without --label, every difference from the original counts as a loss."
        else:
            advice = "More rows would help." if seen else "If these rows trained the original, pass --seen."
        return (
            f"No model was found within --max-loss {most:g}. The best loses {loss(best):.3g} in "
            f"{format_size(best.size)}. {advice}"
        )
