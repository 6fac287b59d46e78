"""`watchybench inspect`."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from watchybench.cli import options, terminal
from watchybench.sizes import format_size

if TYPE_CHECKING:
    from watchybench.inspection import Cost, Statistics

_PLOT_WIDTH, _PLOT_HEIGHT = 60, 14


def inspect(
    model: options.Model,
    board: options.Board = "watchy-v3",
    strategy: options.Strategy = None,
    output: options.Output = None,
    data: options.Data = None,
    label: options.Label = None,
    flash: options.Flash = None,
    ram: options.Ram = None,
    tensors: options.Tensors = None,
    missing: options.Missing = None,
    trust_pickle: options.TrustPickle = False,
    json: options.Json = False,
) -> None:
    """Show a model's shape, its plan, and each strategy's size and speed, with no C compiler.

    The figures are the cost model's estimates. --output and --ram default as for deploy.
    """
    from watchybench import boards, deployment, inspection, subject
    from watchybench.codegen.strategies import STRATEGIES
    from watchybench.model.network import Network

    chosen = subject.load(model, data, missing, trust_pickle, label=label)
    settings = deployment.Settings(chosen.output_or_default(output or "margins"), 0, flash, ram, tensors)
    request = deployment.request_for(boards.board(board), chosen.strategy_or_default(strategy), settings)
    program = chosen.program(request)
    if isinstance(network := chosen.trained.model, Network):
        from watchybench.cli import inspect_network

        inspect_network.show(chosen, network, request, program, json)
        return
    shape = inspection.statistics(chosen.trained.forest, chosen.profile)
    costs = inspection.costs(chosen, request, STRATEGIES)
    curve = inspection.curve(chosen, request)
    plan = [*program.explanation, *program.notes]
    for note in chosen.notes:
        terminal.say(note)
    if json:
        heading = {"model": chosen.name, "board": board, "output": request.output, **asdict(shape)}
        lists = {"strategies": list(map(asdict, costs)), "curve": list(map(asdict, curve))}
        terminal.emit_json({**heading, "strategy": request.strategy, "plan": plan, **lists})
        return
    terminal.emit(f"{chosen.name}: {chosen.signature.source}", "bold")
    _show_shape(shape, "profile" if chosen.profile is not None else "synthetic")
    terminal.emit(f"{request.strategy} for {request.output} on {board}", "bold")
    for sentence in plan:
        terminal.emit(f"  {sentence}")
    terminal.emit()
    _show_costs(costs)
    _plot(curve, costs)


def _show_shape(shape: "Statistics", rows: str) -> None:
    terminal.emit(
        f"  {shape.trees:,} trees, {shape.nodes:,} nodes, {shape.leaves:,} leaves, depth {shape.depth}; "
        f"{shape.features_used} of {shape.features} features; outputs: {shape.outputs}."
    )
    terminal.emit(
        f"  {shape.distinct_tests:,} distinct tests. "
        f"As trained, a {rows} row makes {shape.tests_per_row:,.1f} tests."
    )
    terminal.emit()


def _show_costs(costs: Sequence["Cost"]) -> None:
    def figure(value: float | None, digits: int = 0) -> str:
        return "-" if value is None else f"{value:,.{digits}f}"

    terminal.table(
        ["Strategy", "Bytes", "In SRAM", "Instructions", "At most", "Cache misses"],
        [
            [
                cost.strategy,
                format_size(cost.model_bytes),
                format_size(cost.ram_bytes or 0),
                figure(cost.expected_instructions),
                figure(cost.worst_instructions),
                figure(cost.estimated_cache_misses, 1),
            ]
            for cost in costs
            if cost.model_bytes is not None
        ],
        right=range(1, 6),
    )
    terminal.emit("Estimates for one prediction. `deploy` measures them.", "dim")
    for cost in costs:
        if cost.refusal:
            terminal.emit(f"{cost.strategy}: {cost.refusal}", "dim")


def _plot(curve: Sequence["Cost"], costs: Sequence["Cost"]) -> None:
    """Instructions against bytes, both on log scales."""
    others = [cost for cost in costs if cost.strategy != "fast"]
    points = [
        (cost.model_bytes, cost.expected_instructions, "*" if cost.strategy == "fast" else str(number))
        for number, cost in [*enumerate(others, 1), *((0, cost) for cost in curve)]
        if cost.model_bytes and cost.expected_instructions
    ]
    if len(points) < 2:
        return
    sizes, times, marks = zip(*points, strict=True)

    def places(values: Sequence[float], steps: int) -> list[int]:
        span = math.log(max(values) / min(values)) or 1
        return [round((steps - 1) * math.log(value / min(values)) / span) for value in values]

    cells = [[" "] * _PLOT_WIDTH for _ in range(_PLOT_HEIGHT)]
    for column, row, mark in zip(places(sizes, _PLOT_WIDTH), places(times, _PLOT_HEIGHT), marks, strict=True):
        cells[row][column] = mark
    ends = {0: min(times), _PLOT_HEIGHT - 1: max(times)}
    terminal.emit()
    terminal.emit("Instructions against bytes, on log scales", "bold")
    for row in reversed(range(_PLOT_HEIGHT)):
        terminal.emit(f"{f'{ends[row]:,.0f}' if row in ends else '':>9} |{''.join(cells[row])}".rstrip())
    terminal.emit(f"{'':9} +{'-' * _PLOT_WIDTH}")
    terminal.emit(f"{'':11}{format_size(min(sizes)):<30}{format_size(max(sizes)):>30}")
    named = [f"{number} {cost.strategy}" for number, cost in enumerate(others, 1) if str(number) in marks]
    terminal.emit("  ".join(["* fast, by --flash", *named]))
