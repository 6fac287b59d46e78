"""Lays a diagram out as a function, and estimates its cost.

The layout says which values stay in registers, where the NaN checks go, and which side of each test jumps.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from watchybench.backends.branching.distances import count_distances
from watchybench.backends.branching.nan_checks import NanCheck, place_nan_checks, tests_sign_first
from watchybench.backends.branching.order import in_order
from watchybench.backends.branching.slot_access import REPAIRED, SlotAccess
from watchybench.backends.branching.step_parts import Counts, StepParts
from watchybench.ir.diagram import Diagram, Exit, Step, StepKind
from watchybench.ir.ensemble import Ensemble
from watchybench.machines import Machine
from watchybench.machines.prices import Tally

_TIE_BREAK = 1e-4
"""NaN checks go where they run least, and their bytes only settle a tie."""
_GATHERING = 3
"""It takes this many instructions to start gathering NaN checks, and to look at the result."""
_COPYING = 3
"""It takes this many instructions to copy an int16 to the stack."""
_WORST_EXTRA = 4
"""Jumps, NaN checks and reloads add at most this many instructions to one step."""


@dataclass(frozen=True, eq=False)
class FunctionLayout:
    diagram: Diagram
    pinned: list[int]
    """These slots are read once, on entry, and stay in registers or, in Thumb code, on the stack."""
    checks_at_entry: list[NanCheck]
    checks_at: dict[Exit, list[NanCheck]]
    gathers: bool
    """If so, a NaN check only keeps a running maximum of the bits, and one branch at the end tests that."""
    short_side: dict[Step, int]
    """These tests have a side that a conditional branch can skip. The others jump to their rarer side."""
    shares: dict[Exit, float]
    tally: Tally
    bytes: int
    instructions: float
    """This is the average over all profile rows, including those that never call the function."""
    worst: int
    """No row takes more instructions."""


def _exit_shares(steps: list[Step]) -> dict[Exit, float]:
    """Returns the share of rows that leaves by each exit."""
    shares: dict[Exit, float] = {}
    for step in steps:
        if step.kind is StepKind.TEST:
            shares[step, 0], shares[step, 1] = step.left_share, step.share - step.left_share
        elif step.next:
            shares[step, 0] = step.share
    return shares


def _fresh_reads(steps: list[Step], slot_of: Sequence[int]) -> set[Step]:
    """Returns the tests that must read their value, because the step before did not test the same slot."""
    fresh = {step for step in steps if step.kind is StepKind.TEST}
    for step in steps:
        if step.kind is StepKind.TEST:
            slot = slot_of[step.index]
            fresh -= {n for n in step.next if n.kind is StepKind.TEST and slot_of[n.index] == slot}
    return fresh


class _Layout:
    """Makes the choices for one diagram in turn, and counts the parts of the code that results."""

    def __init__(
        self,
        diagram: Diagram,
        ensemble: Ensemble,
        access: Sequence[SlotAccess],
        machine: Machine,
        walked: bool,
    ) -> None:
        self.steps, self.grid = diagram.steps, ensemble.grid
        self.access, self.machine, self.prices = access, machine, machine.prices("branching")
        self.shares = _exit_shares(self.steps)
        self.entered = max(self.steps[0].share, 1e-9)
        self.fresh = _fresh_reads(self.steps, self.grid.slot_of)
        load, repair = self.prices["load"].instructions, self.prices["nan_repair"].instructions
        self.read_cost = [load + repair * (how in REPAIRED) for how in access]
        self.parts = StepParts(ensemble, access, machine, walked)
        self.registers = max(0, machine.registers - len(self.parts.words) * self.parts.sum_words)
        self.stacked: list[int] = []
        self.pinned = self._pin()
        self.check_part = "gathered_nan_check"
        self.checks_at_entry: list[NanCheck] = []
        self.checks_at: dict[Exit, list[NanCheck]] = {}
        self.short_side: dict[Step, int] = {}
        self.sizes: dict[Step | Exit, float] = {}
        self.tally = Tally()

    def _pin(self) -> list[int]:
        """Chooses the slots to keep in registers. One that must be saved first has to repay that cost."""
        reads: dict[int, float] = defaultdict(float)
        for step in self.steps:
            if step in self.fresh:
                reads[self.grid.slot_of[step.index]] += step.share / self.entered
        gains = sorted((((n - 1) * self.read_cost[slot], slot) for slot, n in reads.items()), reverse=True)
        free = self.registers - self.machine.saved_registers
        pinned = [slot for n, (gain, slot) in enumerate(gains[: self.registers]) if gain > 2 * (n >= free)]
        if self.machine.has_high_registers:
            # Thumb reads an int16 in two instructions, but a copy on the stack or in a high register in one.
            narrow = (slot for _, slot in gains if self.access[slot] is SlotAccess.INTEGER)
            self.stacked = [slot for slot in narrow if slot not in pinned and reads[slot] > _COPYING]
        return pinned + self.stacked

    def _check_cost(self, exit_: Exit, slot: int, just_read: bool) -> float:
        check, loads = self.prices[self.check_part], not just_read and slot not in self.pinned
        size = check.bytes + loads * self.prices["load"].bytes
        return (check.instructions + loads) * self.shares[exit_] / self.entered + size * _TIE_BREAK

    def place_checks(self, branching_part: str, byte_price: float) -> None:
        """Places the NaN checks on the paths, and then moves to the entry any that is cheaper there."""
        on_paths = place_nan_checks(self.steps, self.grid.slot_of, self.access, self._check_cost)
        branching, gathered = self.prices[branching_part], self.prices["gathered_nan_check"]
        runs = sum(self.shares[exit_] * len(checks) for exit_, checks in on_paths.items())
        saving = sum(map(len, on_paths.values())) * (branching.bytes - gathered.bytes) * byte_price
        if saving + runs * (branching.instructions - gathered.instructions) <= _GATHERING * self.entered:
            self.check_part = branching_part
        costs: dict[NanCheck, float] = defaultdict(float)
        for exit_, checks in on_paths.items():
            for check in checks:
                costs[check] += self._check_cost(exit_, check[0], True)
        once = self.prices[self.check_part].instructions
        moved = {check for check, cost in costs.items() if cost > once + (check[0] not in self.pinned)}
        self.checks_at_entry = sorted(moved)
        for exit_, checks in on_paths.items():
            if kept := [check for check in checks if check not in moved]:
                self.checks_at[exit_] = kept

    def _parts_of(self, step: Step) -> Counts:
        counts = self.parts.of(step)
        if step in self.fresh:
            slot = self.grid.slot_of[step.index]
            if slot in self.stacked:
                counts.append(("stacked_load", 1))
            elif slot not in self.pinned:
                counts += self.parts.of_read(slot)
        return counts

    def _count(self, part: str, copies: float, share: float) -> float:
        """Adds to the tally some copies of a part that this share of rows runs. Returns their bytes."""
        self.tally.add(part, copies, copies * share)
        return copies * self.prices[part].bytes

    def count_steps(self) -> float:
        """Counts every step, and chooses the tests' short sides. Returns the longest path's instructions."""
        span: dict[Step, float] = {}  # The bytes of a step and of all that only it leads to.
        worst: dict[Step, float] = {}
        for step in reversed(self.steps):
            own = time = 0.0
            for part, copies in self._parts_of(step):
                own += self._count(part, copies, step.share)
                time += copies * self.prices[part].instructions
            sides = []
            for side, following in enumerate(step.next):
                share, checks = self.shares[step, side], self.checks_at.get((step, side))
                size = self._count("jump", 1, share) if following.kind is StepKind.JOIN else span[following]
                if checks:
                    self.sizes[step, side] = self._count(self.check_part, len(checks), share)
                    size += self.sizes[step, side]
                sides.append(size)
            if step.kind is StepKind.TEST:
                if 0 < min(sides) <= self.machine.branch_reach:
                    self.short_side[step] = sides.index(min(sides))
                else:
                    own += self._count("far_branch", 1, min(self.shares[step, 0], self.shares[step, 1]))
            span[step], self.sizes[step] = own + sum(sides), own
            worst[step] = time + _WORST_EXTRA + max(map(worst.__getitem__, step.next), default=0)
        self._count("literal", len(self.parts.constants), 0)
        return worst[self.steps[0]]

    def count_distances(self, diagram: Diagram) -> None:
        """Counts what depends on where each step lies, and on the form of each NaN check."""
        branching = {} if self.check_part == "gathered_nan_check" else self.checks_at
        items = in_order(diagram, self.shares, self.short_side)
        self.tally.include(count_distances(items, self.sizes, branching, self.parts.literals, self.machine))
        signs = (tests_sign_first(check, self.grid) for checks in branching.values() for check in checks)
        self._count("sign_test", sum(signs), 0)

    def count_entry(self) -> float:
        """Counts the call and the work before the first step. Returns their instructions."""
        check = self.prices[self.check_part].instructions
        work = sum(self.read_cost[slot] for slot in self.pinned)
        work += sum(check + (slot not in self.pinned) for slot, _ in self.checks_at_entry)
        work += 2 * max(0, len(self.pinned) - self.registers + self.machine.saved_registers)
        self._count("entry_instruction", work, self.steps[0].share)
        self._count("function", 1, self.steps[0].share)
        return work + self.prices["function"].instructions


def lay_out(
    diagram: Diagram,
    ensemble: Ensemble,
    access: Sequence[SlotAccess],
    machine: Machine,
    byte_price: float,
    *,
    chained: bool = False,
    walked: bool = False,
) -> FunctionLayout:
    """Lays a diagram out. A byte would save `byte_price` instructions if it were spent on merging instead.

    `walked` says that some trees are packed, so that each margin must add their sum.
    """
    layout = _Layout(diagram, ensemble, access, machine, walked)
    layout.place_checks("chained_nan_check" if chained else "nan_check", byte_price)
    worst = layout.count_steps() + layout.count_entry() + 4 * machine.registers
    if machine.jump_reach:
        layout.count_distances(diagram)
    return FunctionLayout(
        diagram=diagram,
        pinned=layout.pinned,
        checks_at_entry=layout.checks_at_entry,
        checks_at=layout.checks_at,
        gathers=layout.check_part == "gathered_nan_check",
        short_side=layout.short_side,
        shares=layout.shares,
        tally=layout.tally,
        bytes=layout.tally.bytes(layout.prices),
        instructions=layout.tally.instructions(layout.prices),
        worst=round(worst),
    )
