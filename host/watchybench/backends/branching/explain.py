"""Says in sentences what a plan is, and why it was chosen."""

from collections.abc import Iterator

from watchybench.backends.branching.plan import BranchingPlan
from watchybench.backends.branching.planner import Choice
from watchybench.ir.diagram import StepKind
from watchybench.sizes import format_size


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _contents(plan: BranchingPlan) -> Iterator[str]:
    if plan.proof and plan.proof_function:
        tests = [step for step in plan.proof.diagram.steps if step.kind is StepKind.TEST]
        proved = 1 - plan.proof.summed.max(axis=1).mean()
        yield (
            f"A tree of {_count(len(tests), 'test')} proves the label of {proved:.1%} of profile rows, "
            f"in {sum(step.share for step in tests):.1f} tests a row. Sums decide the rest."
        )
    if plan.parts:
        steps = [step for part in plan.parts for step in part.function.diagram.steps]
        tests = [step for step in steps if step.kind is StepKind.TEST]
        hot = sum(part.function.bytes for part in plan.parts if part.hot)
        cold = sum(part.function.bytes for part in plan.parts if not part.hot)
        yield (
            f"{_count(len(plan.ensemble.trees), 'tree')} merged into {_count(len(plan.parts), 'function')} "
            f"of {_count(len(tests), 'test')}: {format_size(hot)} in SRAM and {format_size(cold)} in flash. "
            f"A row makes {sum(step.share for step in tests):.1f} of those tests."
        )
        if stops := sum(step.kind in (StepKind.STOP_BELOW, StepKind.STOP_ABOVE) for step in steps):
            yield f"Sums may stop early in {_count(stops, 'place')}."
    if plan.packed and plan.packed.tests:
        yield f"{_count(len(plan.packed.tree_records), 'tree')} in packed form, walked by the interpreter."
    if plan.checks_nans:
        slow = (
            "A NaN that the profile seldom holds"
            if plan.fallback or plan.stand_ins
            else "A NaN with its sign set"
        )
        way = "to the packed form" if plan.fallback else "through the code twice"
        yield f"{slow} may send its row {way}."
    if plan.rough:
        yield "The code adds rough sums. The packed form decides a close label, and gives margins and scores."
    yield f"Leaves are summed as {plan.ensemble.fixed.sum_type}."


def explain(choice: Choice) -> tuple[str, ...]:
    chosen = choice.plan.estimate
    others = [plan.estimate for plan in choice.tried]
    why = f"It is the smallest of {_count(len(others), 'plan')} within 1% of the fewest estimated cycles."
    quickest = min(others, key=lambda estimate: estimate.instructions)
    if quickest.instructions < 0.9 * chosen.instructions:
        flaw = "passes a budget"
        if quickest.misses > chosen.misses:
            flaw = f"would miss the flash cache about {quickest.misses:.1f} times a row"
        why += f" One of {format_size(quickest.bytes)} and {quickest.instructions:,.0f} instructions {flaw}."
    return *_contents(choice.plan), why
