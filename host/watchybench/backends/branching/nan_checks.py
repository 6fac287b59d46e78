"""Places the checks that catch a NaN which a diagram would otherwise send the wrong way.

The code compares a float's bits as an integer. So a negative NaN (one with its sign bit set) acts as the
lowest number and goes left at every test, and a positive NaN acts as the highest and goes right. The model
may want a missing value to go the other way. A *slot* is one value that the tests read from a row, and
`slot_access` says which slots are checked, and for which sign.

A check at every test would double the work, and most are needless. A path that has gone right on a slot
cannot hold a negative NaN there. So only a path that has gone left at *every* test of the slot must check for
one, and only once. The same holds for a positive NaN, with left and right exchanged.

Such a path may put its check off, since a later test of the slot may go the other way and make it needless.
But it must check before it stops early or ends. It must also check before it joins another path, since the
code after a join no longer knows which way the row came. So a NaN may run some wrong steps, but it is always
caught before an answer is returned. That work is then thrown away, and the row is answered again by a slower
route: see `BranchingPlan.fallback`.

In this module an *exit* is one way out of a step, such as the left side of a test.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from watchybench.backends.branching.slot_access import SlotAccess
from watchybench.ir.diagram import Exit, Step, StepKind
from watchybench.ir.grid import Grid

NanCheck = tuple[int, int]
"""A check is a slot and a side. Side 0 looks for a negative NaN, and side 1 for a positive one."""
CheckCost = Callable[[Exit, int, bool], float]
"""It gives the cost of checking a slot at an exit, given whether that exit's test has just read the slot."""

_NOT_NEEDED = {SlotAccess.CHECK_BOTH: 0b00, SlotAccess.CHECK_NEGATIVE: 0b10}
"""Bit 0 is set if a slot needs no check for a negative NaN, and bit 1 likewise for a positive one."""
_LOOK_AHEAD = 14


def _cheapest(
    exit_: Exit, check: NanCheck, slot_of: Sequence[int], cost_of: CheckCost, limit: float, steps: int
) -> tuple[float, list[Exit]]:
    """Returns the least cost of a check that is due at an exit, and the exits at which it then goes.

    The check goes either here or on every way out of the next step. The search looks `steps` ahead, and does
    not follow a choice that costs more than `limit`.
    """
    slot, side = check
    source = exit_[0]
    just_read = source.kind is StepKind.TEST and slot_of[source.index] == slot
    if just_read and exit_[1] != side:  # This NaN would have gone the other way.
        return 0, []
    here = cost_of(exit_, slot, just_read)
    step = source.next[exit_[1]]
    if not steps or not step.next or step.kind in (StepKind.JOIN, StepKind.STOP_BELOW, StepKind.STOP_ABOVE):
        return here, [exit_]
    later, places = 0.0, []
    for way in range(len(step.next)):
        cost, more = _cheapest((step, way), check, slot_of, cost_of, min(here, limit) - later, steps - 1)
        later += cost
        places += more
        if later >= min(here, limit):
            return here, [exit_]
    return later, places


def place_nan_checks(
    steps: list[Step], slot_of: Sequence[int], access: Sequence[SlotAccess], cost_of: CheckCost
) -> Mapping[Exit, list[NanCheck]]:
    """Returns the checks to make at each exit."""
    # Each step has a bit for each check, which is set if no path to the step still needs that check placed.
    settled = {steps[0]: sum(_NOT_NEEDED.get(how, 0b11) << 2 * slot for slot, how in enumerate(access))}
    checks: dict[Exit, list[NanCheck]] = defaultdict(list)
    for step in steps:
        before = settled.pop(step)
        for side, following in enumerate(step.next):
            after = before
            if step.kind is StepKind.TEST:
                slot = slot_of[step.index]
                if not before >> 2 * slot + side & 1:
                    for place in _cheapest((step, side), (slot, side), slot_of, cost_of, 1e9, _LOOK_AHEAD)[1]:
                        checks[place].append((slot, side))
                # One sign of NaN cannot come this way, and the other is checked for before the next join.
                after |= 0b11 << 2 * slot
            settled[following] = settled.get(following, after) & after
    return checks


def tests_sign_first(check: NanCheck, grid: Grid) -> bool:
    """Says whether a check looks for a negative NaN in a value that is seldom negative."""
    slot, side = check
    return not side and bool(grid.thresholds[grid.first_test[slot]] > 0)
