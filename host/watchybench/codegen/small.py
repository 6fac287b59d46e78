"""The `small` strategy: the packed form, with the coarsest exact leaves."""

from watchybench.codegen import packed
from watchybench.codegen.program import Core
from watchybench.compiler.ensemble import lower
from watchybench.compiler.fixed_point import quantise
from watchybench.compiler.packed import merge_for_bytes, pack
from watchybench.compiler.request import Request
from watchybench.model.arrays import Rows
from watchybench.model.forest import Forest


def core(forest: Forest, request: Request, profile: Rows | None) -> Core:
    ensemble = merge_for_bytes(lower(forest, quantise(forest, coarse=True)))
    return packed.core(pack(ensemble), request.name, request.ram)
