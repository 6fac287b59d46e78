"""Puts the steps of a diagram in the order in which its function is written.

One side of each test goes in braces, and the other follows them. The busiest way into a join falls through
into it, and the other ways jump there.
"""

from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from watchybench.ir.diagram import Diagram, Exit, Step, StepKind

_DEEPEST = 60
"""C99 promises 127 nested blocks, and an `if` with braces counts as two."""


class ItemKind(Enum):
    EXIT = auto()
    """The code leaves `step` by `side`. That exit's NaN checks go here."""
    STEP = auto()
    """`step` is neither a test nor a join."""
    OPEN = auto()
    """The test `step` opens the braces around its `side`."""
    CLOSE = auto()
    BRANCH = auto()
    """The test `step` lies too deep for braces, so its `side` jumps to the step's label."""
    JUMP = auto()
    """The code jumps to the label of the join `step`."""
    LABEL = auto()


class Item(NamedTuple):
    kind: ItemKind
    step: Step
    side: int = 0
    depth: int = 0


def in_order(diagram: Diagram, shares: Mapping[Exit, float], short_side: Mapping[Step, int]) -> list[Item]:
    """A test's short side goes in its braces if it has one, and otherwise its busier side does."""
    busiest = {step.next[side]: (step, side) for step, side in sorted(shares, key=shares.__getitem__)}
    items: list[Item] = []
    waiting: list[Exit] = []

    def follow(source: Step, side: int, depth: int, *, short: bool) -> None:
        """Lists the code from an exit onward, until it jumps away. A `short` side jumps to every join."""
        while True:
            items.append(Item(ItemKind.EXIT, source, side, depth))
            step = source.next[side]
            if step.kind is StepKind.JOIN:
                is_busiest = busiest[step] == (source, side)
                if not is_busiest or short or depth > _DEEPEST // 2:
                    items.append(Item(ItemKind.JUMP, step, 0, depth))
                    waiting.extend([(step, 0)] * is_busiest)
                    return
                items.append(Item(ItemKind.LABEL, step))
                source, side = step, 0
            elif step.kind is not StepKind.TEST:
                items.append(Item(ItemKind.STEP, step, 0, depth))
                if not step.next:
                    return
                source, side = step, 0
            else:
                side = short_side.get(step, int(shares[step, 1] > shares[step, 0]))
                if depth < _DEEPEST:
                    items.append(Item(ItemKind.OPEN, step, side, depth))
                    follow(step, side, depth + 1, short=short or step in short_side)
                    items.append(Item(ItemKind.CLOSE, step, side, depth))
                else:
                    items.append(Item(ItemKind.BRANCH, step, side, depth))
                    waiting.append((step, side))
                source, side = step, 1 - side

    follow(diagram.steps[0], 0, 0, short=False)
    while waiting:
        step, side = waiting.pop()
        items.append(Item(ItemKind.LABEL, step))
        follow(step, side, 0, short=False)
    return items
