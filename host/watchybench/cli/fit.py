"""`watchybench fit`."""

from typing import TYPE_CHECKING, Any

from watchybench.cli import options, terminal
from watchybench.errors import FitError
from watchybench.sizes import format_size

if TYPE_CHECKING:
    from watchybench.codegen.tl2cgen_limit import OneFunction
    from watchybench.packaging.fit import Fit


def fit(
    model: options.Model,
    board: options.Board = "watchy-v3",
    strategy: options.Strategy = None,
    partitions: options.Partitions = None,
    output: options.Output = None,
    data: options.Data = None,
    label: options.Label = None,
    flash: options.Flash = None,
    ram: options.Ram = None,
    tensors: options.Tensors = None,
    missing: options.Missing = None,
    trust_pickle: options.TrustPickle = False,
    json: options.Json = False,
) -> int:
    """Say whether a model fits a board, with no C compiler.

    The exit status is 1 if it does not. --ram defaults to 16KiB, since the chip also runs your code.
    """
    from watchybench import api, boards, subject
    from watchybench.codegen import tl2cgen_limit
    from watchybench.model.network import Network
    from watchybench.packaging.fit import PAPER_NODES_PER_TREE, check
    from watchybench.packaging.formats import symbol_prefix

    chip = boards.board(board)
    chosen = subject.load(model, data, missing, trust_pickle, label=label)
    request = api.shared_chip_request(
        chosen, chip, strategy, output, flash, ram, tensors, symbol_prefix(chosen.name)
    )
    found = check(chosen.program, request, partitions)
    for note in (*chosen.notes, *(found.program.notes if found.program else ())):
        terminal.say(note)
    if isinstance(network := chosen.trained.model, Network):
        scratch = found.program and found.program.footprint.scratch_bytes
        if json:
            figures = {"parameters": network.parameters, "scratch_bytes": scratch}
            terminal.emit_json({"model": chosen.name, **_fields(found), **figures})
        else:
            _show(chosen.name, found)
            terminal.emit(f"Its {network.parameters:,} parameters take 4 bytes each.", style="dim")
        return 0 if found.fits else FitError.status
    forest = chosen.trained.forest
    whole = None
    if found.program and chip.literal_range_bytes and request.strategy in tl2cgen_limit.STRATEGIES:
        whole = _one_function(tl2cgen_limit.one_function(forest, request.strategy), chip.literal_range_bytes)
    if json:
        size = {"trees": forest.trees, "nodes": forest.nodes, "paper_nodes_per_tree": PAPER_NODES_PER_TREE}
        terminal.emit_json({"model": chosen.name, **_fields(found), **size, "one_function": whole})
    else:
        _show(chosen.name, found)
        terminal.emit(
            f"As trained, its {forest.trees:,} trees average {forest.nodes / forest.trees:,.0f} nodes. "
            f"The paper's ESP32 stopped at {PAPER_NODES_PER_TREE[0]} to {PAPER_NODES_PER_TREE[1]}.",
            style="dim",
        )
        if whole:
            _show_one_function(whole)
    return 0 if found.fits else FitError.status


def _fields(found: "Fit") -> dict[str, Any]:
    return {
        "board": found.request.board.name,
        "strategy": found.request.strategy,
        "output": found.request.output,
        "fits": found.fits,
        "model_bytes": found.program and found.program.footprint.model_bytes,
        "ram_bytes": found.program and found.program.footprint.ram_bytes,
        "limits": {limit.key: {"needed": limit.needed, "allowed": limit.allowed} for limit in found.limits},
        "reasons": found.reasons,
        "remedies": found.remedies,
    }


def _show(name: str, found: "Fit") -> None:
    request = found.request
    size = (
        f": about {format_size(found.program.footprint.model_bytes)} for {request.output}"
        if found.program
        else ""
    )
    verdict = "fits" if found.fits else "does not fit"
    terminal.emit(
        f"{name} {verdict} {request.board.name} as {request.strategy}{size}.",
        "green" if found.fits else "red",
    )
    for sentence in (*found.reasons, *found.remedies):
        terminal.emit(sentence)
    if found.limits:
        terminal.emit()
        terminal.table(
            ["Limit", "Needs", "Allows", ""],
            [
                [
                    limit.title,
                    format_size(limit.needed),
                    format_size(limit.allowed),
                    "ok" if limit.holds else "OVER",
                ]
                for limit in found.limits
            ],
            right={1, 2},
        )
    terminal.emit()


def _one_function(whole: "OneFunction", literal_range: int) -> dict[str, Any]:
    sizes = {"O2": whole.optimised_bytes, "Og": whole.debug_bytes}
    return {
        "nodes_per_tree": whole.forest.nodes / whole.forest.trees,
        **{level: {"bytes": size, "links": size <= literal_range} for level, size in sizes.items()},
    }


def _show_one_function(whole: dict[str, Any]) -> None:
    optimised, debug = (
        f"{'link' if one['links'] else 'pass the literal range'} (about {format_size(one['bytes'])})"
        for one in (whole["O2"], whole["Og"])
    )
    terminal.emit(
        f"In one function, as the paper built it, its {whole['nodes_per_tree']:,.0f} nodes a tree would "
        f"{optimised} at -O2, and {debug} at ESP-IDF's default -Og.",
        style="dim",
    )
