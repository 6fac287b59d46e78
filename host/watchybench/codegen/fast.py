"""The `fast` strategy: the planner's choice."""

from watchybench.codegen import packed, plan
from watchybench.codegen.program import Core
from watchybench.compiler.planner import Planner
from watchybench.compiler.request import Request
from watchybench.model.arrays import Rows
from watchybench.model.forest import Forest


def core(forest: Forest, request: Request, profile: Rows | None) -> Core:
    choice = Planner(forest, request, profile, packed.size).choose()
    return plan.core(choice.plan, request.name, request.ram)
