"""What code costs on each instruction set: pairs of instructions and bytes, fitted to the emulators'
counts."""

from collections.abc import Mapping
from dataclasses import dataclass

from watchybench.boards import Board
from watchybench.compiler.diagram import Kind
from watchybench.compiler.grid import Grid

Cost = tuple[float, float]
_LONGEST_SEARCH = 24 * 12


@dataclass(frozen=True)
class Costs:
    test: Cost
    round_test_bytes: float
    """What a test saves if one instruction loads its threshold, as for a small whole number."""
    set_test: Cost
    load_bytes: float
    repair: float
    """The instructions that move a NaN to the right end."""
    watch: Cost
    chained_watch: Cost
    """A watch in a function that returns its sum, as a label's do."""
    gather: Cost
    """A watch that is only noted, and checked with the others at the end."""
    jump: Cost
    far: Cost
    """On top of a test whose branch cannot reach."""
    branch_reach: int
    literal_bytes: float
    """For each distinct wide constant of a function."""
    steps: Mapping[Kind, Cost]
    function: Cost
    registers: int
    """Free for sums and pinned values."""
    saved: int
    """How many of those must be saved before use."""
    packed_test: float
    packed_tree: float
    packed_lane: float
    packed_key: float
    finish: float
    """The instructions that make a margin of a sum."""
    fill: float
    """Sizes are estimates, so plans fill this share of a budget."""
    category: float
    """The instructions that find a category's code."""
    worst_key: int
    worst_output: int
    worst_extra: float = 4
    """The most that jumps, watches and reloads add to one step."""
    per_lane: tuple[Kind, ...] = (Kind.SET, Kind.ADD, Kind.STORE, Kind.STORE_SUM)

    def categories(self, grid: Grid) -> tuple[float, int]:
        """What a row's categories take on average, and at most: with a search of the longest list of
        codes."""
        count = sum(slot.kind == "code" for slot in grid.slots)
        return count * self.category, round(count * (2 * self.category + _LONGEST_SEARCH))


_XTENSA = Costs(
    test=(2, 5.8),
    round_test_bytes=0,
    set_test=(4, 12),
    load_bytes=2.3,
    repair=3,
    watch=(1.2, 16),
    chained_watch=(1.2, 12),
    gather=(1, 3),
    jump=(0.9, 2.8),
    far=(1, 3),
    branch_reach=120,
    literal_bytes=4,
    steps={
        Kind.JOIN: (0, 0),
        Kind.SET: (1, 3),
        Kind.ADD: (2, 6.6),
        Kind.STORE: (2, 4.5),
        Kind.STORE_SUM: (4.5, 20),
        Kind.STOP_BELOW: (2.5, 8),
        Kind.STOP_ABOVE: (2.5, 8),
        Kind.RESULT: (2, 4),
        Kind.END: (1, 3),
    },
    function=(9, 14),
    registers=10,
    saved=5,
    packed_test=13,
    packed_tree=14,
    packed_lane=9,
    packed_key=9,
    finish=4,
    fill=0.945,
    category=24,
    worst_key=24,
    worst_output=40,
)
_RISCV = Costs(
    test=(2.8, 11.7),
    round_test_bytes=4.2,
    set_test=(4, 14),
    load_bytes=2.6,
    repair=3,
    watch=(1.3, 17.1),
    chained_watch=(1.3, 17.1),
    gather=(1.3, 17.1),
    jump=(0.9, 2.5),
    far=(1, 4),
    branch_reach=4000,
    literal_bytes=0,
    steps={
        Kind.JOIN: (0, 0),
        Kind.SET: (2, 9.2),
        Kind.ADD: (3, 9.5),
        Kind.STORE: (3, 12),
        Kind.STORE_SUM: (36, 36),
        Kind.STOP_BELOW: (3, 10),
        Kind.STOP_ABOVE: (3, 10),
        Kind.RESULT: (2, 4.5),
        Kind.END: (1, 3),
    },
    function=(9, 12),
    registers=20,
    saved=12,
    packed_test=15,
    packed_tree=16,
    packed_lane=9,
    packed_key=9,
    finish=75,
    fill=0.91,
    category=140,
    worst_key=60,
    worst_output=300,
)


def costs_of(board: Board) -> Costs:
    return _RISCV if board.isa == "riscv" else _XTENSA
