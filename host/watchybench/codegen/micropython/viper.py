"""A forest as one Python file: a table, and viper functions that walk it.

    while uint(record) < end:
        key = ...the feature's bits, in the order of the floats...
        if key < uint(record[0]):
            record = ...a later record...
        else:
            total += record[1]
            record = ...

The code stays short whatever the model, so it keeps within the reach of Xtensa's branches.
"""

import math
from functools import partial

from watchybench.codegen.micropython import surface
from watchybench.codegen.micropython.table import Table
from watchybench.codegen.program import Footprint, Program
from watchybench.codegen.text import render
from watchybench.compiler.ensemble import lower
from watchybench.compiler.fixed_point import quantise
from watchybench.compiler.graph_plan import GraphPlan, fastest_plan, plain_plan
from watchybench.compiler.packed import merge_for_bytes
from watchybench.compiler.profile import Profile, typical_rows
from watchybench.compiler.request import Request
from watchybench.errors import FitError, InputError
from watchybench.model import evaluate
from watchybench.model.arrays import Rows
from watchybench.model.forest import Forest
from watchybench.sizes import format_size

CODE_BYTES = 6400
"""The heap that an imported module takes beside its table."""
_LEAST_BYTES_A_NODE = 1
_LINE_BYTES = 24
_PROFILE_NODES = 1 << 26
"""Rows times nodes: a large forest gets a shorter profile."""


def _heap_bytes(plan: GraphPlan) -> int:
    return CODE_BYTES + len(Table(plan).data)


def _plan(forest: Forest, request: Request, rows: Rows | None) -> GraphPlan:
    budget = min(request.ram, request.flash or request.ram)
    if forest.nodes * _LEAST_BYTES_A_NODE > budget:
        raise FitError(
            f"Its {forest.nodes:,} nodes need about {format_size(6 * forest.nodes)} of MicroPython's heap; "
            f"the budget is {format_size(budget)}. With PSRAM, raise --ram."
        )
    ensemble = lower(forest, quantise(forest))
    rows = typical_rows(forest, rows)[: max(256, _PROFILE_NODES // forest.nodes)]
    profile = Profile.of(ensemble.grid, rows)
    if request.strategy == "small":
        return min(
            (plain_plan(each, profile) for each in (ensemble, merge_for_bytes(ensemble))), key=_heap_bytes
        )
    proves = request.output == "label" and ensemble.fixed.sum_type != "double"
    sums = evaluate.margins(forest, rows) / ensemble.fixed.units if proves else None
    return fastest_plan(ensemble, profile, sums, budget, _heap_bytes)


def _field(table: Table, name: str) -> str:
    field = table.fields[name]
    word = f"record[{field.word}]" + f" >> {field.shift}" * bool(field.shift)
    return f"({word} & {(1 << field.bits) - 1:#x})" if field.bits else "0"


def program(forest: Forest, request: Request, profile: Rows | None) -> Program:
    if request.strategy not in ("fast", "small"):
        raise InputError(f"MicroPython has the strategies fast and small. {request.strategy} is C alone.")
    table, signature = Table(_plan(forest, request, profile)), forest.signature
    data = bytes(table.data)
    text = render(
        "micropython/viper.py.j2",
        heading=surface.heading(request.name, signature),
        surface=surface.surface(signature),
        table=table,
        at=table.at,
        field=partial(_field, table),
        lines=[repr(data[start : start + _LINE_BYTES]) for start in range(0, len(data), _LINE_BYTES)],
        features=len(signature.features),
        outputs=signature.outputs,
        classifies=bool(signature.classes),
        exponents=[math.frexp(unit)[1] - 1 for unit in table.ensemble.fixed.units.tolist()],
    )
    size = CODE_BYTES + len(table.data)
    return Program(
        request.name, request.strategy, signature, {f"{request.name}.py": text}, Footprint(size, size)
    )
