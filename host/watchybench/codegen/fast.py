"""The `fast` strategy: a PC's kernels, or the planner's choice for a microcontroller."""

from dataclasses import replace

from watchybench.codegen import host, packed, plan
from watchybench.codegen.program import Core, Speed
from watchybench.compiler.explain import explain
from watchybench.compiler.planner import Planner
from watchybench.compiler.request import Request
from watchybench.model.arrays import Rows
from watchybench.model.forest import Forest


def core(forest: Forest, request: Request, profile: Rows | None) -> Core:
    if request.board.isa == "host":
        return host.core(forest, request, profile)
    choice = Planner(forest, request, profile, packed.size).choose()
    estimate = choice.plan.estimate
    return replace(
        plan.core(choice.plan, request.name, request.ram),
        speed=Speed(estimate.instructions, estimate.worst, estimate.misses),
        explanation=explain(choice),
    )
