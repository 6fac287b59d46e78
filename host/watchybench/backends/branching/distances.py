"""Counts the parts of a function whose size depends on where they lie.

On Thumb and on the AVR, a branch or a jump grows once its target is too far for the short form. Thumb also
loads a constant from a pool that must lie nearby, so a constant that is used in several places is stored in
several pools. Together these make up to a quarter of a function's bytes.
"""

from collections.abc import Hashable, Mapping, Sequence
from itertools import accumulate

from watchybench.backends.branching.order import Item, ItemKind
from watchybench.ir.diagram import Exit, Step, StepKind
from watchybench.machines import Machine
from watchybench.machines.prices import Tally

_POOL_REACH = 1000
_USUAL_GROWTH = 1.25
"""The parts that are counted here stretch the rest of the code by about this much."""
_ENDINGS = (StepKind.RESULT, StepKind.END, StepKind.STOP_BELOW, StepKind.STOP_ABOVE)

Literal = tuple[str, Hashable]
"""This is the name of a constant's price, and what tells that constant from others."""


def count_distances(
    items: Sequence[Item],
    sizes: Mapping[Step | Exit, float],
    branching_checks: Mapping[Exit, Sequence[object]],
    literals: Mapping[Step, Sequence[Literal]],
    machine: Machine,
) -> Tally:
    """`sizes` has the bytes of each step, and of each exit's NaN checks."""

    def size(item: Item) -> float:
        if item.kind is ItemKind.EXIT:
            return sizes.get((item.step, item.side), 0)
        return sizes[item.step] if item.kind in (ItemKind.STEP, ItemKind.OPEN, ItemKind.BRANCH) else 0

    places = [_USUAL_GROWTH * place for place in accumulate(map(size, items), initial=0)]
    labels = {item.step: places[n] for n, item in enumerate(items) if item.kind is ItemKind.LABEL}
    tally, end = Tally(), places[-1]
    opened: list[float] = []
    pools: set[tuple[float, Literal]] = set()

    def jump(distance: float, copies: int = 1, *, conditional: bool) -> None:
        tally.add("long_branch", copies * (conditional and distance > machine.branch_reach), 0)
        tally.add("long_jump", copies * (distance > machine.jump_reach), 0)

    for n, (kind, step, side, _) in enumerate(items):
        here = places[n]
        if kind is ItemKind.EXIT:
            if checks := branching_checks.get((step, side)):
                jump(end - here, len(checks), conditional=True)
        elif kind is ItemKind.JUMP:
            # If a jump is all that a test's braces hold, the test itself branches to the join.
            is_bare = items[n - 2].kind is ItemKind.OPEN and items[n - 1][1:3] not in branching_checks
            tally.add("absent_jump", is_bare, 0)
            jump(abs(labels[step] - here), conditional=is_bare)
        elif kind is ItemKind.LABEL:
            tally.add("absent_jump", items[n - 1].kind is ItemKind.EXIT, 0)
        elif kind is ItemKind.CLOSE:
            jump(here - opened.pop(), conditional=True)
        else:
            pools.update((here // _POOL_REACH, literal) for literal in literals[step])
            if kind is ItemKind.OPEN:
                opened.append(here)
            elif step.kind in _ENDINGS:
                jump(end - here, conditional=bool(step.next))
    for _, (part, _) in pools:
        tally.add(part, 1, 0)
    return tally
