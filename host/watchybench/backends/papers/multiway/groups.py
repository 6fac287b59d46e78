"""Chooses which trees share an MDD, and the order in which it reads their features.

The nodes of a level depend on the set of features above it, and not on their order. So the order is searched
by sifting: each feature in turn is tried at every level, and known levels are not built again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from watchybench.backends.papers.lookups.grouping import (
    MOST_LOOKUPS,
    Group,
    fastest_within,
    joinings,
    total_bytes,
)
from watchybench.backends.papers.multiway.diagrams import Sieve
from watchybench.ir.ensemble import Ensemble
from watchybench.ir.ranks import ranks_of

MOST_EDGES = 1 << 15
"""One diagram has at most this many edges."""
_MOST_TESTS = 20_000
"""Only the smallest trees are tried, up to this many tests in all."""
_MOST_TREE_TESTS = 4000
"""A tree's sieve takes memory as the square of this."""
_PARTNERS = 6
_WORK = 9_000_000
"""Trying joins may build this many edges, and sifting as many again. That bounds the time taken."""
_SIFTING_EDGES = 400_000
_SIFTED_BUDGETS = 1.5
"""The smallest trees are sifted until they fill the budget this many times. The others are seldom used."""


@dataclass(frozen=True, eq=False)
class MddGroup(Group):
    sieve: Sieve
    order: tuple[int, ...]
    outputs: frozenset[int]


class Levels:
    """Finds and remembers the nodes that lie below each set of a sieve's features."""

    def __init__(self, sieve: Sieve) -> None:
        self.kept, self.work = sieve.kept, 0
        self._below = {0: {sieve.everything}}

    def count(self, order: Sequence[int], limit: int) -> tuple[int, int] | None:
        """Returns the numbers of edges and terminals, or None if the edges pass `limit`."""
        read = edges = 0
        for feature in order:
            nodes, kept = self._below[read], self.kept[feature]
            edges += len(nodes) * len(kept)
            if edges > limit:
                return None
            read |= 1 << feature
            self.work += 4
            if read not in self._below:
                self._below[read] = {node & leaves for node in nodes for leaves in kept}
                self.work += len(nodes) * len(kept)
        return edges, len(self._below[read])

    def sifted(self, order: Sequence[int], edges: int, work: int) -> tuple[int, ...]:
        """Returns an order that has no more edges than the given one, which has `edges`."""
        best, before = tuple(order), edges + 1
        while edges < before:
            before = edges
            for feature in best:
                rest = [other for other in best if other != feature]
                for level in range(len(best)):
                    if self.work > work:
                        return best
                    trial = (*rest[:level], feature, *rest[level:])
                    if counted := self.count(trial, edges - 1):
                        best, edges = trial, counted[0]
        return best


def first_order(sieve: Sieve) -> list[int]:
    """The features that decide among most leaves come first."""
    return sorted(sieve.reach, key=lambda feature: -sieve.reach[feature])


class MddGrouper:
    def __init__(self, ensemble: Ensemble, budget: int) -> None:
        self.value_bytes = ensemble.fixed.sum_bytes
        self._joining = self._sifting = _WORK
        self._joined: dict[tuple[MddGroup, MddGroup], MddGroup | None] = {}
        self._best_order: dict[MddGroup, MddGroup] = {}
        tried, room = [], _MOST_TESTS
        for tests, place in sorted((len(tree.tests), place) for place, tree in enumerate(ensemble.trees)):
            if (room := room - tests) >= 0 and tests <= _MOST_TREE_TESTS:
                tried.append(place)
        ranks = ranks_of(ensemble.grid, (ensemble.trees[place] for place in tried))
        self.singles = []
        for place in tried:
            tree = ensemble.trees[place]
            sieve = Sieve.of(ensemble, ranks, tree)
            outputs = frozenset(range(tree.output, tree.output + ensemble.lanes.width))
            if single := self._group((place,), sieve, first_order(sieve), outputs, 2 * MOST_EDGES):
                self.singles.append(single)
            if self._joining < _WORK // 2:
                break
        self.singles.sort(key=lambda single: single.bytes)
        room = int(_SIFTED_BUDGETS * budget)
        for number, single in enumerate(self.singles):
            self.singles[number] = single = self._sift(single, _WORK // len(tried))
            if (room := room - single.bytes) < 0:
                break
        self.singles.sort(key=lambda single: single.bytes)

    def _group(
        self, trees: tuple[int, ...], sieve: Sieve, order: Sequence[int], outputs: frozenset[int], limit: int
    ) -> MddGroup | None:
        levels = Levels(sieve)
        counted = levels.count(order, limit)
        self._joining -= levels.work + 200 * len(order)
        if not counted:
            return None
        edges, terminals = counted
        size = 2 * edges + self.value_bytes * terminals * len(outputs)
        size += sum(len(bins) + 12 for bins in sieve.bins.values())
        return MddGroup(trees, size, 4.5 * len(order) + 2 * len(outputs), sieve, tuple(order), outputs)

    def _sift(self, group: MddGroup, work: int) -> MddGroup:
        if group not in self._best_order:
            levels = Levels(group.sieve)
            edges, _ = levels.count(group.order, 2 * MOST_EDGES) or (0, 0)
            order = levels.sifted(group.order, edges, min(work, _SIFTING_EDGES))
            self._sifting -= levels.work
            best = self._group(group.trees, group.sieve, order, group.outputs, edges) or group
            self._best_order[group] = best
            if len(group.trees) == 1:  # A lone tree gains little from being sifted again.
                self._best_order[best] = best
        return self._best_order[group]

    def _joins(
        self, group: MddGroup, others: list[MddGroup], room: int
    ) -> Iterator[tuple[MddGroup, MddGroup]]:
        """Proposes partners for a group. Before any join, `room` bytes of the budget were spare."""

        def promise(other: MddGroup) -> float:
            """This is lowest for a small partner with the same features and the same outputs."""
            shared = len(group.sieve.bins.keys() & other.sieve.bins.keys())
            lanes = len(group.outputs | other.outputs) / min(len(group.outputs), len(other.outputs))
            return other.bytes * lanes / (shared + 0.5) ** 2

        for other in sorted(others, key=promise)[:_PARTNERS]:
            if (group, other) not in self._joined and self._joining > 0:
                sieve = other.sieve + group.sieve
                trees, outputs = other.trees + group.trees, other.outputs | group.outputs
                # An edge takes two bytes. So a join may take twice the bytes that there are for it.
                limit = min(MOST_EDGES, group.bytes + other.bytes + room)
                self._joined[group, other] = self._group(trees, sieve, first_order(sieve), outputs, limit)
            if joined := self._joined.get((group, other)):
                yield other, joined

    def within(self, budget: int) -> list[MddGroup]:
        """Returns the fastest diagrams that take at most `budget` bytes. They may leave trees out."""
        groups: list[MddGroup] = []
        waiting = self.singles[::-1]
        # Joins and better orders may make room for more trees, and those may join in their turn.
        for _ in range(3):
            room = budget - total_bytes(groups)
            while waiting and waiting[-1].bytes <= room and len(groups) < MOST_LOOKUPS:
                groups.append(waiting.pop())
                room -= groups[-1].bytes
            groups = fastest_within(joinings(groups, partial(self._joins, room=room)), budget)
            groups = [self._sift(group, self._sifting // (2 * len(groups))) for group in groups]
        return groups
