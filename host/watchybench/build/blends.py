"""A blended model: an ordinary program for its members' sums, and the code that makes margins of those."""

from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from watchybench.backends.micropython import surface
from watchybench.emit.program import Core, Footprint, Program, Speed
from watchybench.emit.request import Request
from watchybench.emit.text import render
from watchybench.model.blend import Blend, Calibrator, Median
from watchybench.model.integer_input import takes_int16
from watchybench.model.tolerance import WIDEST_TIE
from watchybench.model.trained import Model

_CODE_BYTES, _BYTES_A_SUM, _BYTES_A_KNOT = 700, 48, 8
_HEAP_BYTES, _HEAP_BYTES_A_SUM = 2400, 160
_INSTRUCTIONS_A_SUM = (200, 8000)
"""Usually, with an FPU, and at most, with floats in software."""
_INSTRUCTIONS_A_PAIR = (4, 60)
_MOST_ROWS, _MOST_SUMS = 512, 16384
"""For the block of a batch whose sums a PC holds on its stack."""


def _calibrators(blend: Blend) -> list[Calibrator]:
    return [] if isinstance(blend, Median) else [one for voter in blend.voters for one in voter.calibrators]


def _own_bytes(blend: Blend, request: Request) -> int:
    knots = _BYTES_A_KNOT * sum(len(one.knots) for one in _calibrators(blend))
    if request.board.machine.kind == "micropython":
        return _HEAP_BYTES + _HEAP_BYTES_A_SUM * blend.sums + 4 * knots
    return _CODE_BYTES + _BYTES_A_SUM * blend.sums + knots


def request_for_sums(blend: Blend, request: Request) -> Request:
    own = _own_bytes(blend, request)
    request = replace(request, output="margins", flash=request.flash and max(1, request.flash - own))
    if request.board.machine.kind == "micropython":
        return replace(request, ram=max(1, request.ram - own))
    return replace(request, name=f"{request.name}_sums")


def _values(blend: Blend) -> dict[str, Any]:
    """Returns what both templates are filled with. A median's weights are whole, so they add up exactly."""
    if isinstance(blend, Median):
        weights = np.round(np.array(blend.weights) / sum(blend.weights) * 2.0**52).astype(np.int64).tolist()
        return {"blend": blend, "weights": weights, "half": -(-sum(weights) // 2)}
    firsts = accumulate((voter.sums for voter in blend.voters), initial=0)
    return {"blend": blend, "weights": None, "voters": list(zip(firsts, blend.voters, strict=False))}


def around(model: Model, sums: Program, request: Request) -> Core | Program:
    """`sums` is the program that `request_for_sums` asked for."""
    blend, signature, name = model.blend, model.signature, request.name
    assert blend is not None
    own = _own_bytes(blend, request)
    if request.board.machine.kind == "micropython":
        ((path, text),) = sums.files.items()
        heading = surface.heading(name, signature).replace("; allocates nothing", "")
        text = text.replace(surface.heading(name, sums.signature), heading)
        ending = render("blend.py.j2", **_values(blend), signature=signature, tie=WIDEST_TIE)
        text = text.replace(surface.surface(sums.signature), f"{ending}\n\n{surface.surface(signature)}")
        size = sums.footprint.model_bytes + own
        return replace(sums, signature=signature, files={path: text}, footprint=Footprint(size, size))
    is_median = isinstance(blend, Median)
    steps = blend.sums**2 if is_median else blend.sums
    usual, most = (steps * each for each in (_INSTRUCTIONS_A_PAIR if is_median else _INSTRUCTIONS_A_SUM))
    values = {"name": name, "NAME": name.upper()}
    files, block = dict(sums.files), max(1, min(_MOST_ROWS, _MOST_SUMS // blend.sums))
    if request.board.machine.is_chip:
        # A chip runs a row at a time, so it needs none of the entry points that follow from the sums.
        block = 0
        del files[f"{sums.name}.c"]
    scratch = sums.footprint.scratch_bytes
    real, calibrators = "int16_t" if takes_int16(signature) else "float", _calibrators(blend)
    text = render("blend.c.j2", **_values(blend), **values, real=real, calibrators=calibrators, block=block)
    return Core(
        files={f"{name}_blend.c": text, **files},
        footprint=replace(sums.footprint, model_bytes=sums.footprint.model_bytes + own),
        defines=frozenset({"margins", "margins_batch"} if block else {"margins"}),
        notes=sums.notes,
        speed=sums.speed
        and Speed(sums.speed.instructions + usual, sums.speed.worst + most, sums.speed.misses),
        explanation=(*sums.explanation, f"The members' {blend.sums} sums are then blended into the margins."),
        declarations=render("network.h.j2", **values, scratch=scratch) if scratch else "",
        exported=sums.exported,
    )
