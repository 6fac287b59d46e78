"""The header, and the entry points that a strategy leaves to be derived from its margins."""

from dataclasses import dataclass, replace

import numpy as np

from watchybench.codegen import links, names
from watchybench.codegen.program import Core, Program, Speed
from watchybench.codegen.text import c_float, render
from watchybench.compiler.request import Request
from watchybench.model.arrays import Doubles, Rows
from watchybench.model.links import Link
from watchybench.model.signature import Signature

_SELF_TEST_TOLERANCE = 1e-4
"""Ten times the promised tolerance, which leaves room for a trainer that sums in float32."""
_CALL_INSTRUCTIONS = 8
_LABEL_INSTRUCTIONS = (8, 80)
_LINK_INSTRUCTIONS = (80, 6000)
"""For each output: usually, with an FPU, and at most, with floats in software."""
_DERIVED_BYTES = {"margins": 0, "scores": 48, "label": 64}


@dataclass(frozen=True)
class Examples:
    """The rows of the self-test."""

    rows: Rows
    margins: Doubles
    scale: Doubles
    """For each output, the size below which the tolerance stops shrinking."""


def _self_test(signature: Signature, examples: Examples) -> dict[str, object]:
    allowed = _SELF_TEST_TOLERANCE * np.maximum(np.abs(examples.margins), examples.scale)
    if signature.outputs == 1:
        lead = np.abs(examples.margins[:, 0] - signature.label_threshold)
    else:
        lead = np.diff(np.sort(examples.margins)[:, -2:])[:, 0]
    return {
        "count": len(examples.rows),
        "rows": map(c_float, examples.rows.ravel().tolist()),
        "lowest": map(c_float, (examples.margins - allowed).ravel()),
        "highest": map(c_float, (examples.margins + allowed).ravel()),
        "labels": np.where(lead > 2 * allowed.max(axis=1), signature.labels(examples.margins), -1),
    }


def _with_derived(speed: Speed, signature: Signature, core: Core, request: Request) -> Speed:
    """Adds what the requested entry point does after the margins, where it is derived from them."""
    if request.output in core.defines:
        return speed
    usual, most = _LABEL_INSTRUCTIONS if request.output == "label" else _LINK_INSTRUCTIONS
    outputs = signature.outputs * (request.output == "label" or signature.link != Link())
    return replace(
        speed,
        instructions=speed.instructions + _CALL_INSTRUCTIONS + usual * outputs,
        worst=speed.worst + 2 * _CALL_INSTRUCTIONS + most * outputs,
    )


def assemble(signature: Signature, core: Core, request: Request, examples: Examples) -> Program:
    name = request.name
    shared = {"name": name, "NAME": name.upper(), "signature": signature, "request": request}
    header = render(
        "model.h.j2", **shared, macros=names.macros(name, signature), declarations=core.declarations
    )
    source = render(
        "entry_points.c.j2",
        **shared,
        defined=core.defines,
        link=links.statements(signature.link, signature.outputs),
        test=_self_test(signature, examples),
    )
    derived = 0 if request.output in core.defines else _DERIVED_BYTES[request.output]
    return Program(
        name=name,
        strategy=request.strategy,
        signature=signature,
        files={f"{name}.h": header, f"{name}.c": source, **core.files},
        footprint=replace(core.footprint, model_bytes=core.footprint.model_bytes + derived),
        notes=core.notes,
        marks_missing=core.marks_missing,
        speed=core.speed and _with_derived(core.speed, signature, core, request),
        explanation=core.explanation,
        exported=core.exported,
    )
