"""`watchybench inspect`, for a network: its layers once folded, and what they cost."""

from typing import Any

from watchybench.cli import terminal
from watchybench.codegen.program import Program
from watchybench.compiler.request import Request
from watchybench.model import layers
from watchybench.model.activations import IDENTITY
from watchybench.model.network import Network
from watchybench.sizes import format_size
from watchybench.subject import Subject


def _fields(layer: layers.Layer) -> dict[str, Any]:
    kind = type(layer).__name__.lower()
    return {
        "kind": f"{'average' if layer.average else 'max'} pool" if isinstance(layer, layers.Pool) else kind,
        "shape": layer.shape,
        "activation": getattr(layer, "activation", IDENTITY).function,
        "parameters": layers.parameters(layer),
        "multiply_adds": layers.products(layer),
    }


def show(chosen: Subject, network: Network, request: Request, program: Program, json: bool) -> None:
    signature, size = network.signature, program.footprint
    plan, listed = [*program.explanation, *program.notes], list(map(_fields, network.layers))
    for note in chosen.notes:
        terminal.say(note)
    if json:
        heading = {"model": chosen.name, "board": request.board.name, "output": request.output}
        shape = {"features": len(signature.features), "outputs": signature.outputs, "layers": listed}
        totals = {"parameters": network.parameters, "multiply_adds": network.products}
        sizes = {name: getattr(size, name) for name in ("model_bytes", "ram_bytes", "scratch_bytes")}
        terminal.emit_json(
            {**heading, **shape, **totals, **sizes, "strategy": request.strategy, "plan": plan}
        )
        return
    terminal.emit(f"{chosen.name}: {signature.source}", "bold")
    terminal.emit(
        f"  {len(signature.features):,} features; {network.parameters:,} parameters; {network.products:,} "
        f"multiply-adds a row; link: {signature.link.function}."
    )
    terminal.emit()
    terminal.table(
        ["Layer", "Output", "Activation", "Parameters", "Multiply-adds"],
        [
            [
                one["kind"],
                " x ".join(map(str, one["shape"])),
                one["activation"].replace("identity", ""),
                *(f"{one[count]:,}" if one[count] else "" for count in ("parameters", "multiply_adds")),
            ]
            for one in listed
        ],
        right={1, 3, 4},
    )
    terminal.emit()
    terminal.emit(f"{request.strategy} for {request.output} on {request.board.name}", "bold")
    in_sram = f", {format_size(size.ram_bytes)} of it in SRAM" if size.ram_bytes else ""
    for sentence in (f"About {format_size(size.model_bytes)}{in_sram}.", *plan):
        terminal.emit(f"  {sentence}")
