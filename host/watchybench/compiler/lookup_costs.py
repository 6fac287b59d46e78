"""What the code that ranks features and reads lookups costs, fitted to the emulators' counts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from watchybench.boards import Board
from watchybench.compiler.columns import Columns
from watchybench.compiler.costs import Cost, costs_of
from watchybench.compiler.fixed_point import SumType
from watchybench.compiler.search import Compare, Found, Search, steps

UNROLLED_LANES = 8
"""A lookup with more outputs than this adds them in a loop."""

_XTENSA: dict[str, Cost] = {
    "feature": (1.3, 1.6),
    "category": (25, 48),
    "compare": (1.6, 11.3),
    "row": (1.8, 5.2),
    "change": (2, 4.4),
    "halving": (9, 24),
    "column": (2, 5),
    "level": (4, 14.4),
    "spill": (1.9, 2.8),
    "lookup": (4.5, 8.1),
    "lane": (3.6, 0.9),
    "sum": (1.6, 13.3),
}
_RISCV: dict[str, Cost] = {
    "feature": (1.3, 1.7),
    "category": (60, 48),
    "compare": (2.3, 11.1),
    "row": (2.4, 7.1),
    "change": (3, 5.2),
    "halving": (9, 24),
    "column": (2, 5),
    "level": (4.4, 19.2),
    "spill": (1.7, 3.3),
    "lookup": (5.7, 9.4),
    "lane": (2.4, 0.4),
    "sum": (31.9, 27.2),
}
_REGISTERS = 10
_WORST_COMPARE, _WORST_HALVING, _WORST_READ, _WORST_CALL = 5, 14, 9, 40
_WORST_LANE = {"int32_t": 7, "int64_t": 16, "double": 300}
_WIDE_FACTOR = {"int32_t": 1, "int64_t": 3, "double": 3}


def _halvings(found: Found) -> int:
    """The call counts as one."""
    return len(found.cuts).bit_length() + 1 if found.cuts else 0


def _longest(search: Search) -> int:
    if isinstance(search, Found):
        return _WORST_HALVING * _halvings(search)
    return _WORST_COMPARE + max(_longest(search.below), _longest(search.above))


@dataclass(frozen=True)
class Work:
    searches: Mapping[int, Search]
    columns: Mapping[int, Columns]
    levels: int
    """Of all diagrams."""
    lanes: Sequence[int]
    """For each lookup."""
    sums: int
    sum_type: SumType

    @property
    def searches_tables(self) -> bool:
        every = (step for search in self.searches.values() for step in steps(search))
        return any(isinstance(step, Found) and step.cuts for step in every)

    def parts(self) -> Iterator[tuple[str, float, float]]:
        """Each kind of code, how many of it there are, and how many an average row runs."""
        words = {word for columns in self.columns.values() for word in columns.words}
        spilled = max(0.0, 1 - _REGISTERS / max(1, len(words) or len(self.columns)))
        for feature, columns in self.columns.items():
            search = self.searches.get(feature)
            usual = columns.usual_rank(search)
            yield "feature" if search else "category", 1, 1
            if usual is None:
                yield "column", len(columns.words), len(columns.words)
            yield "spill", len(columns.words) * spilled, len(columns.words) * spilled
            for step in steps(search) if search else ():
                if isinstance(step, Compare):
                    yield "compare", 1, step.share
                elif usual is not None:
                    changes = len(list(columns.changes(usual, step.first)))
                    yield "change", changes, changes * step.share
                else:
                    yield "row", 1, step.share
                    yield "halving", bool(step.cuts), step.share * _halvings(step)
        wide = _WIDE_FACTOR[self.sum_type]
        for lanes in self.lanes:
            yield "lookup", 1, 1
            yield "lane", wide * min(lanes, UNROLLED_LANES), wide * lanes * (1 + (lanes > UNROLLED_LANES))
        yield "level", self.levels, self.levels
        yield "spill", self.levels * spilled, self.levels * spilled
        yield "sum", wide * self.sums, wide * self.sums

    def cost(self, board: Board) -> tuple[int, float, int]:
        """The code's bytes, its instructions for an average profile row, and a bound for any row."""
        prices, costs = _RISCV if board.isa == "riscv" else _XTENSA, costs_of(board)
        size = usual = 0.0
        for part, count, runs in self.parts():
            size, usual = size + prices[part][1] * count, usual + prices[part][0] * runs
        reads = self.levels + sum(len(columns.words) for columns in self.columns.values())
        worst = sum(map(_longest, self.searches.values())) + _WORST_READ * (
            reads + len(self.columns) + len(self.lanes)
        )
        worst += 3 * costs.worst_key * (len(self.columns) - len(self.searches))
        worst += _WORST_LANE[self.sum_type] * sum(self.lanes) + costs.worst_output * self.sums + _WORST_CALL
        return round(size), usual, worst
