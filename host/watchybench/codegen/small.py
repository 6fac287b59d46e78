"""The `small` strategy: the packed form, with the coarsest exact leaves."""

from dataclasses import replace

from watchybench.codegen import packed
from watchybench.codegen.program import Core, Speed
from watchybench.compiler.costs import costs_of
from watchybench.compiler.packed import packed_instructions, smallest
from watchybench.compiler.profile import Profile, typical_rows
from watchybench.compiler.request import Request
from watchybench.model.arrays import Rows
from watchybench.model.forest import Forest

_ESTIMATE_ROWS = 128


def core(forest: Forest, request: Request, profile: Rows | None) -> Core:
    form = smallest(forest)
    ensemble = form.ensemble
    sample = Profile.of(ensemble.grid, typical_rows(forest, profile, _ESTIMATE_ROWS))
    return replace(
        packed.core(form, request.name, request.ram),
        speed=Speed(*packed_instructions(form, sample, costs_of(request.board))),
        explanation=(f"{len(ensemble.trees):,} trees of {len(form.tests):,} tests, in packed form.",),
    )
