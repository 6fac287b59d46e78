"""`train`'s use of the search: it trains a model far over the budget, and shrinks that."""

from contextlib import suppress
from dataclasses import replace
from functools import cache

from watchybench import parallel, progress
from watchybench.errors import FitError
from watchybench.importers.archive import Member
from watchybench.training import learners, quality
from watchybench.training.costing import Limits
from watchybench.training.data import Data
from watchybench.training.recipe import Made, Trial, judged, opened
from watchybench.training.shrinking import choice, growth
from watchybench.training.shrinking.lesson import taught_by
from watchybench.training.shrinking.search import Candidate, Search, large_route

_TEACHER = learners.Settings(rounds=600, rate=0.08, threads=1)
_SLACK = 1.03
"""The model that learns from all the rows may be this much larger than the one that was validated."""


class Distilled:
    """Runs the search. `best` is the best of its `trials` that fits, or None."""

    def __init__(self, training: Data, validation: Data, limits: Limits, metric: str, seed: int) -> None:
        self._limits, self._seed = limits, seed

        @cache
        def measured(candidate: Candidate) -> quality.Quality:
            return judged(search.opened(candidate.file), validation)

        def badness(candidate: Candidate) -> float:
            return quality.badness(measured(candidate), metric)

        with progress.step("Shrinking a large model"):
            teacher = learners.fit("xgboost", training, replace(_TEACHER, seed=seed), validation)
            self._rounds, search = teacher.rounds, self._search(training, teacher)
            routes = dict(parallel.finished(search.follow, search.routes(limits.room)))
            candidates = [candidate for place in sorted(routes) for candidate in routes[place]]
            if choice.could_use_room(candidates, limits.room, badness):
                candidates += search.follow(large_route(limits.room))
            candidates += choice.filling(search, candidates, limits.room, badness)
            self._winner: Candidate | None = None
            self.best: Trial | None = None
            with suppress(FitError):
                self._winner, cost = choice.best_within(search, candidates, limits, badness)
                self.best = Trial(self._winner.settings, cost.figures, measured(self._winner), True)
        # The others were not planned, so their instructions are not known, and they count only by bytes.
        others = [] if limits.instructions else [one for one in candidates if one is not self._winner]
        self.trials = (
            *(
                Trial(one.settings, {"model_bytes": one.size}, measured(one), one.size <= limits.room)
                for one in others
            ),
            *([self.best] if self.best else []),
        )

    def _search(self, data: Data, teacher: learners.Fitted) -> Search:
        lesson = taught_by(opened(data, Member((teacher.file,))), data, self._seed)
        return Search(data, lesson, self._limits, growth.pilot(lesson))

    def made(self, data: Data) -> Made:
        """Follows the best route again, with the validation rows too."""
        assert self._winner
        with progress.step("Training the best on the validation rows too"):
            teacher = learners.fit("xgboost", data, replace(_TEACHER, seed=self._seed, rounds=self._rounds))
            search, size = self._search(data, teacher), min(self._limits.room, _SLACK * self._winner.size)
            candidates = search.follow(self._winner.route)
            alike = [one for one in candidates if one.size > size and one.leaf_bits >= self._winner.leaf_bits]
            if alike:
                candidates.append(search.cut_to(min(alike, key=lambda one: one.size), size))
            within = [
                one for one in candidates if one.size <= size and one.leaf_bits >= self._winner.leaf_bits
            ]
            try:
                best, cost = choice.best_within(
                    search, within or candidates, self._limits, lambda one: -one.size
                )
            except FitError:
                best, cost = choice.best_within(search, [self._winner], self._limits, lambda one: 0)
        return Made(Member((best.file,)), best.settings, cost.figures, chosen=self.best)
