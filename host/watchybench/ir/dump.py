"""Writes an ensemble or a diagram as lines of text, with thresholds as numbers."""

from collections.abc import Callable, Iterator

from watchybench.ir.diagram import Diagram, Step, StepKind
from watchybench.ir.ensemble import Ensemble, Node
from watchybench.ir.grid import Grid

_DEEPEST_INDENT = 40


def condition(grid: Grid, test: int) -> str:
    """Returns the condition under which a test goes left."""
    slot = grid.slots[grid.slot_of[test]]
    if test < len(grid.thresholds):
        return f"x[{slot.feature}] < {grid.threshold_texts[test]}" + " or missing" * (slot.kind == "left")
    names = [*slot.codes, "other", "missing"]
    members = ", ".join(str(names[key]) for key in sorted(grid.sets[test - len(grid.thresholds)]))
    return f"x[{slot.feature}] in {{{members}}}"


def _amount(ensemble: Ensemble, value: int) -> str:
    return str(value if ensemble.lanes.width == 1 else list(ensemble.lanes.split(value)))


def ensemble_lines(ensemble: Ensemble) -> Iterator[str]:
    """Yields each tree with a line for each node. A test's left child comes first, and then its right."""
    for output, (unit, base) in enumerate(zip(ensemble.fixed.units, ensemble.base, strict=True)):
        yield f"margin[{output}] = {unit:.9g} * ({base} + its leaves)"
    for number, tree in enumerate(ensemble.trees):
        yield f"tree {number}, for output {tree.output}:"
        waiting: list[tuple[Node, int, str]] = [(tree.root, 1, "")]
        while waiting:
            node, depth, word = waiting.pop()
            start = "  " * min(depth, _DEEPEST_INDENT) + word
            if isinstance(node, int):
                yield start + _amount(ensemble, node)
            else:
                yield f"{start}if {condition(ensemble.grid, node[0])}"
                waiting += (node[2], depth + 1, "else "), (node[1], depth + 1, "then ")


def _statement(step: Step, ensemble: Ensemble) -> str:
    lane = f"sum[{step.index}]" if ensemble.lanes.width > 1 else "sum"
    forms = {
        StepKind.JOIN: "join",
        StepKind.SET: "sum = {amount}",
        StepKind.ADD: "sum += {amount}",
        StepKind.STORE: "store {amount} for output {step.index}",
        StepKind.STORE_SUM: "store sum + {amount} for output {step.index}",
        StepKind.STOP_BELOW: "if sum < {step.value}, exit early: lost",
        StepKind.STOP_ABOVE: "if {lane} > {step.value}, exit early: won",
        StepKind.END: "return sum",
    }
    return forms[step.kind].format(step=step, lane=lane, amount=_amount(ensemble, step.value))


def diagram_lines(
    diagram: Diagram, ensemble: Ensemble, result: Callable[[int], str] = lambda _: "return"
) -> Iterator[str]:
    """Yields a line for each step, with its number and its share of rows. `result` words a RESULT's value."""
    numbers = {step: number for number, step in enumerate(diagram.steps)}
    for step, number in numbers.items():
        targets = [numbers[following] for following in step.next]
        if step.kind is StepKind.TEST:
            text = f"if {condition(ensemble.grid, step.index)} go to {targets[0]}, else to {targets[1]}"
        else:
            text = result(step.value) if step.kind is StepKind.RESULT else _statement(step, ensemble)
            text += "".join(f"; go to {target}" for target in targets if target != number + 1)
        yield f"{number:5} {step.share:6.1%}  {text}"
