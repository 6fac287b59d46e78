"""Picks the candidate that meets a goal: the best within a budget, or the smallest within a loss."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache

from watchybench.errors import FitError
from watchybench.training.costing import Cost, Limits, describe
from watchybench.training.shrinking.search import Candidate, Route, Search, outgrows_routes

Measure = Callable[[Candidate], float]
"""Lower is better."""

_WORTH_CUTTING = 2.0
"""A candidate of up to this many times the budget may be cut to fill it."""
_CUT_CANDIDATES = 2
_NEARLY_LARGEST = 0.85
_CLOSER_SIZES = (0.72, 0.85)
"""These sizes, as shares of a candidate's, lie between it and the next on its route."""


def frontier(candidates: Sequence[Candidate], badness: Measure) -> list[Candidate]:
    """Returns those that are better than every smaller one, from the smallest up."""
    found: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda one: (one.size, badness(one))):
        if not found or badness(candidate) < badness(found[-1]):
            found.append(candidate)
    return found


def could_use_room(candidates: Sequence[Candidate], room: float, badness: Measure) -> bool:
    """Says whether a larger route may win within `room` bytes. It takes longer than all the others together.

    Unless the best candidate is among the very largest, more bytes have already stopped helping.
    """
    largest = max(candidate.size for candidate in candidates)
    return outgrows_routes(room) and min(candidates, key=badness).size > _NEARLY_LARGEST * largest


def filling(
    search: Search, candidates: Sequence[Candidate], room: float, badness: Measure
) -> list[Candidate]:
    """Returns new candidates that nearly fill `room` bytes, cut from the best of those a little too large."""
    best_of_route: dict[Route, Candidate] = {}
    for candidate in sorted(candidates, key=badness):
        if room < candidate.size <= _WORTH_CUTTING * room:
            best_of_route.setdefault(candidate.route, candidate)
    return [search.cut_to(larger, room) for larger in list(best_of_route.values())[:_CUT_CANDIDATES]]


def closer(search: Search, candidate: Candidate) -> list[Candidate]:
    """Returns new candidates a little smaller than this one."""
    return [search.cut_to(candidate, share * candidate.size) for share in _CLOSER_SIZES]


def best_within(
    search: Search, candidates: Sequence[Candidate], limits: Limits, badness: Measure
) -> tuple[Candidate, Cost]:
    """Only a few candidates are planned in full, since along the frontier a larger one costs more."""

    @cache
    def cost(candidate: Candidate) -> Cost:
        return limits.cost(search.opened(candidate.file).model, search.data.rows, final=True)

    every = frontier(candidates, badness)
    ranked = [candidate for candidate in every if candidate.size <= limits.room]
    if ranked and cost(ranked[-1]).load > 1:
        ranked = ranked[: bisect_left(ranked, True, key=lambda candidate: cost(candidate).load > 1)]
    if not ranked:
        raise FitError(f"No model fits the budget: the smallest needs {describe(cost(every[0]).figures)}.")
    return ranked[-1], cost(ranked[-1])
