"""`watchybench shrink`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from watchybench.cli import INTERRUPTED, options, terminal
from watchybench.errors import InputError
from watchybench.resources import shell_line
from watchybench.sizes import format_size

if TYPE_CHECKING:
    from watchybench.training.shrinking.job import Result, ShrinkJob
    from watchybench.training.shrinking.report import Comparison

_TITLES = {
    "agreement": "Same label as the original",
    "rms_difference": "RMS difference from the original",
    "before": "{} of the original",
    "after": "{} of the new model",
    "change": "Change",
}
_MOST_LISTED_CLASSES = 20


@dataclass(frozen=True)
class _Inputs(options.Inputs):
    data: Annotated[
        Path | None, typer.Option("--data", metavar="TABLE", help="Typical rows to learn from. [required]")
    ] = None


def shrink(
    model: options.Model,
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="The new model file to write.")],
    flash: options.Flash = None,
    max_instructions: Annotated[
        int | None,
        typer.Option("--max-instructions", metavar="N", min=1, help="The most for an average row."),
    ] = None,
    max_loss: Annotated[
        float | None,
        typer.Option(
            "--max-loss",
            metavar="X",
            help="The most quality to lose: 0.01 is one point of accuracy, or 1% more RMSE.",
        ),
    ] = None,
    seen: Annotated[
        bool | None,
        typer.Option("--seen/--unseen", help="Whether --data trained the original. [default: guessed]"),
    ] = None,
    board: options.Board = None,
    ram: options.Ram = None,
    output: options.Output = None,
    plot: Annotated[
        Path | None, typer.Option("--plot", metavar="SVG", help="The search's plot. [default: FILE.svg]")
    ] = None,
    seed: Annotated[
        int, typer.Option("--seed", metavar="N", min=0, max=2**31 - 1, help="For splits and moved rows.")
    ] = 0,
    jobs: Annotated[
        int | None, typer.Option("--jobs", metavar="N", min=1, help="Processes. [default: one for each core]")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Search on this Dask cluster.")
    ] = None,
    *,
    inputs: _Inputs,
    json: options.Json = False,
) -> int:
    """Write a much smaller model that answers nearly as the original does.

    Give a budget (--flash, --max-instructions) or the most quality to lose (--max-loss). The original is
    never changed. Ctrl-C keeps the best model so far.
    """
    from watchybench.training.shrinking import job as shrinking

    plot = plot or Path(f"{out}.svg")
    goal = (flash, max_instructions, max_loss)
    job = shrinking.ShrinkJob(model, out, plot, *goal, board, ram, output, seen, seed, jobs, scheduler)
    job.check()
    loaded = inputs.load(model)
    if loaded.rows is None:
        raise InputError("`shrink` needs typical rows to learn from. Give them with --data.")
    for note in (*loaded.notes, *loaded.label_notes):
        terminal.say(note)
    result = shrinking.shrink(job, loaded)
    for warning in _warnings(result):
        terminal.say(warning, style="yellow")
    if json:
        terminal.emit_json({"out": str(out), "plot": str(plot), **result.report()})
    else:
        _show(job, result)
    return INTERRUPTED if result.shrunk.interrupted else 0


def _warnings(result: "Result") -> list[str]:
    shrunk, found = result.shrunk, []
    if shrunk.interrupted:
        found.append("The search was interrupted, so this is the best model so far.")
    found += (
        f"The class {count.name!r} has {'faded' if count.kept else 'vanished'}: the original gives it for "
        f"{count.given_before:,} rows, and the new model for {count.kept:,} of those. Allow a larger model."
        for count in shrunk.comparison.classes
        if count.has_faded
    )
    return found


def _show(job: "ShrinkJob", result: "Result") -> None:
    from watchybench.training.costing import describe

    shrunk, comparison = result.shrunk, result.shrunk.comparison
    settings, size = shrunk.chosen.settings, shrunk.chosen.size
    terminal.emit(
        f"At its smallest, the original needs {format_size(result.original_bytes)}, and the new model "
        f"{format_size(size)}: {result.original_bytes / size:,.1f} times less."
    )
    terminal.emit(
        f"It has {settings['trees']:,} trees with {settings['tests']:,} tests, {settings['thresholds']:,} "
        f"distinct thresholds and leaves of {settings['leaf_bits']} bits. Planned for speed on "
        f"{result.limits.request.board.name}, it takes {describe(shrunk.cost.figures)}."
    )
    terminal.emit()
    _show_figures(comparison)
    if "before" in comparison.figures:
        terminal.emit(
            "These rows seem to have trained the original, so its score is not a held-out figure. The "
            "change overstates the loss, and the new model's score may be a little high. If they did not, "
            "pass --unseen."
            if shrunk.seen and job.seen is None
            else "These rows trained the original, so its score is not a held-out figure."
            if shrunk.seen
            else "If these rows trained the original, its score is not a held-out figure: pass --seen."
        )
        _show_classes(comparison)
    terminal.emit(f"Wrote {job.out}, and the plot {job.plot}. This exports it:")
    terminal.emit(f"  watchybench export --model {shell_line([str(job.out)])} --format c --out model/")


def _show_figures(comparison: "Comparison") -> None:
    rows = []
    for name, figure in comparison.figures.items():
        style = ("+" if name == "change" else "") + (".1%" if comparison.classes else ".4g")
        title = _TITLES[name].format("Accuracy" if comparison.classes else "RMSE")
        rows.append([title, f"{figure.value:{style}}", f"{figure.low:{style}} to {figure.high:{style}}"])
    heading = f"On {comparison.rows:,} rows that the search never saw"
    terminal.table([heading, "Value", "95% interval"], rows, right={1, 2})
    terminal.emit()


def _show_classes(comparison: "Comparison") -> None:
    """Of many classes, those that lose the largest share of their rows are shown."""
    counts = list(comparison.classes)
    if len(counts) > _MOST_LISTED_CLASSES:
        counts.sort(key=lambda count: (count.right_after - count.right_before) / max(1, count.rows))
    terminal.emit()
    if counts:
        rows = [[one.name, one.rows, one.right_before, one.right_after] for one in counts]
        headers = ["Class", "Rows", "Right before", "Right after"]
        terminal.table(headers, rows[:_MOST_LISTED_CLASSES], right={1, 2, 3})
        terminal.emit()
