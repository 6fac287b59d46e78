"""Makes candidates of every size. Each route grows one forest, and then cuts it down a little at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from watchybench.importers.archive import Member
from watchybench.model.forest import Forest
from watchybench.model.trained import Trained
from watchybench.training.costing import Limits
from watchybench.training.data import Data
from watchybench.training.recipe import opened
from watchybench.training.shrinking import growth, surgery, thresholds, writing
from watchybench.training.shrinking.lesson import Lesson
from watchybench.training.shrinking.steps import ROOT, StepForest

_KEPT_SHARE = 0.65
"""Each cut keeps this share of the tests."""
_FEWEST_LEAF_BITS, _NEARLY_ENOUGH_LEAF_BITS, _ENOUGH_LEAF_BITS = 3, 5, 7
_ROWS_A_TEST, _FEWEST_ROWS = 20, 12_000
_BYTES_A_TEST, _MOST_TESTS = 3, 40_000
_RESIZINGS, _FULL = 4, 0.97


@dataclass(frozen=True)
class Route:
    thresholds: int
    depth: int
    tests: int
    """How many tests it grows."""
    fewest: int
    """It stops cutting below this many tests, where another route does better."""
    reuses_trees: bool = False
    """Whether it starts from the large model's own trees, and not from a student."""


_ROUTES = (
    Route(32, 3, 300, 2),
    Route(64, 4, 1000, 40),
    Route(128, 4, 1800, 100),
    Route(256, 5, 2500, 300),
    Route(256, 6, 1500, 100, reuses_trees=True),
    Route(1024, 5, 6000, 1500),
)


def outgrows_routes(room: float) -> bool:
    """Says whether a budget has room for models much larger than the usual routes make."""
    return math.isfinite(room) and room > 2 * _BYTES_A_TEST * _ROUTES[-1].tests


def large_route(room: float) -> Route:
    """Returns a route for models that are larger than the usual routes make, up to about `room` bytes."""
    return Route(4096, 8, int(min(_MOST_TESTS, room / _BYTES_A_TEST)), _ROUTES[-1].tests)


@dataclass(frozen=True, eq=False)
class Candidate:
    route: Route
    unrounded: StepForest
    leaf_bits: int
    file: bytes
    """The model, as XGBoost's JSON."""
    size: int
    """The fewest bytes that it compiles to."""

    @property
    def settings(self) -> dict[str, float]:
        forest = self.unrounded
        return {
            "trees": len(forest.trees),
            "tests": len(forest),
            "thresholds": len(np.unique(forest.split)),
            "depth": self.route.depth,
            "leaf_bits": self.leaf_bits,
        }


@dataclass(frozen=True, eq=False)
class Search:
    data: Data
    """The features and classes that candidates have, and some typical rows."""
    lesson: Lesson
    limits: Limits
    pilot: Forest
    original: Forest | None = None
    """The large model, if its own trees may be reused."""
    multilabel: bool = False
    """Whether each output says yes or no to a label of its own."""

    def routes(self, room: float) -> list[Route]:
        """Returns the routes that can end within `room` bytes, cheapest first."""
        reusable = self.original is not None and growth.can_reuse(self.original, self.lesson)
        routes = [route for route in _ROUTES if reusable or not route.reuses_trees]
        return [routes[0], *(route for route in routes[1:] if _BYTES_A_TEST * route.fewest <= room)]

    def follow(self, route: Route) -> list[Candidate]:
        """Returns the route's candidates, from the largest down."""
        lesson = self._lesson_for(route)
        if route.reuses_trees and self.original is not None:
            shared = thresholds.shared(self.original, lesson, route.thresholds)
            forest = growth.first_trees(self.original, lesson, shared, route.depth, route.tests)
            forest = surgery.refitted(surgery.refitted(forest, lesson, 1).forest, lesson, 1).forest
        else:
            shared = thresholds.shared(self.pilot, lesson, route.thresholds)
            forest = growth.student(lesson, shared, route.depth, route.tests)
        found: list[Candidate] = []
        while True:
            fitted = surgery.refitted(forest, lesson)
            found += (self._candidate(route, fitted, bits) for bits in _leaf_bits(fitted.forest))
            if (tests := int(_KEPT_SHARE * len(forest))) < route.fewest:
                return found
            forest = surgery.pruned(fitted, tests)

    def cut_to(self, larger: Candidate, size: float) -> Candidate:
        """Drops tests from a candidate until it nearly fills `size` bytes. It may still be too large."""
        lesson = self._lesson_for(larger.route)
        whole, tried = surgery.refitted(larger.unrounded, lesson, 1), [larger]
        for _ in range(_RESIZINGS):
            last = tried[-1]
            tests = int(len(last.unrounded) * ((1 + _FULL) / 2 * size / last.size) ** 1.15)
            fitted = surgery.refitted(surgery.pruned(whole, max(1, tests)), lesson)
            tried.append(self._candidate(larger.route, fitted, larger.leaf_bits))
            if _FULL * size <= tried[-1].size <= size:
                break
        return max(tried, key=lambda one: one.size if one.size <= size else -one.size)

    def opened(self, file: bytes) -> Trained:
        return opened(self.data, Member((file,)))

    def _lesson_for(self, route: Route) -> Lesson:
        return self.lesson.first(max(_FEWEST_ROWS, _ROWS_A_TEST * route.tests))

    def _candidate(self, route: Route, fitted: surgery.Refitted, bits: int) -> Candidate:
        lesson = self.lesson
        if lesson.link == "exp":
            shift, scale = np.log(lesson.scale), np.ones(lesson.outputs)
        else:
            shift, scale = lesson.offset, lesson.scale
        forest = surgery.rounded(fitted, bits, scale, shift)
        file = writing.xgboost_json(forest, lesson, classifies=bool(self.data.classes or self.multilabel))
        return Candidate(route, fitted.forest, bits, file, self.limits.least_bytes(self.opened(file).model))


def _leaf_bits(forest: StepForest) -> Iterator[int]:
    """Yields the widths of leaf that fill out a packed record of whole bytes, beside its link and test."""
    below = np.ones(len(forest) + 1, dtype=np.int64)
    for test in reversed(range(len(forest))):
        below[forest.parent[test]] += below[test]
    farthest = 1 + int(below[:-1][~forest.on_right & (forest.parent != ROOT)].max(initial=0))
    head = (2 * farthest + 1).bit_length() + math.ceil(math.log2(max(1, len(np.unique(forest.split)))))
    if _FEWEST_LEAF_BITS <= (spare := -head % 8) < _ENOUGH_LEAF_BITS:
        yield spare
    if not _NEARLY_ENOUGH_LEAF_BITS <= spare < _ENOUGH_LEAF_BITS:
        yield _ENOUGH_LEAF_BITS
