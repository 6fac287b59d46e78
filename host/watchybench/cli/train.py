"""`watchybench train`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from watchybench.cli import options, terminal
from watchybench.errors import InputError
from watchybench.resources import shell_line
from watchybench.sizes import parse_size

if TYPE_CHECKING:
    from watchybench.training.job import Job
    from watchybench.training.run import Outcome


def _option(flag: str, metavar: str, help: str, **more: Any) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, **more)


def _widths(text: str | None) -> tuple[int, ...] | None:
    if text is not None and not re.fullmatch(r"[1-9]\d{0,8}(, *[1-9]\d{0,8})*", text):
        raise InputError(f"--hidden takes the widths of layers, such as 64,32, not {text!r}.")
    return None if text is None else tuple(map(int, text.split(",")))


def _shape(text: str | None) -> tuple[int, ...] | None:
    if text is not None and not re.fullmatch(r"[1-9]\d{0,8}( *[xX,] *[1-9]\d{0,8}){0,2}", text):
        raise InputError(f"--shape takes up to three sizes, such as 32x32 or 3x32x32, not {text!r}.")
    return None if text is None else tuple(map(int, re.findall(r"\d+", text)))


def train(
    data: Annotated[
        Path, _option("--data", "TABLE", "CSV, .xlsx, .parquet or .npy; with --window, also a folder.")
    ],
    label: Annotated[str, _option("--label", "COLUMN", "The column to predict, by name or number.")],
    out: Annotated[Path, _option("--out", "FILE", "The model file to write.")],
    window: Annotated[
        str | None,
        _option("--window", "N", "The rows are a sensor's samples: learn from windows of N, or of 2s."),
    ] = None,
    hop: Annotated[
        str | None, _option("--hop", "N", "From one window's start to the next. [default: half a window]")
    ] = None,
    sample_rate: Annotated[
        float | None, _option("--rate", "HZ", "Samples a second. [default: from the time column]")
    ] = None,
    recording: Annotated[
        str | None, _option("--recording", "COLUMN", "Its value changes where a new recording starts.")
    ] = None,
    time: Annotated[
        str | None, _option("--time", "COLUMN", "The samples' times, which show gaps. [default: found]")
    ] = None,
    channels: Annotated[
        str | None, _option("--channels", "A,B", "The columns of a sample. [default: the other numbers]")
    ] = None,
    scale: Annotated[
        float | None, _option("--scale", "X", "What turns the table's values into int16. [default: found]")
    ] = None,
    learner: Annotated[
        str | None,
        _option("--learner", "L", "xgboost, lightgbm, catboost, mlp, cnn or rnn. [default: xgboost]"),
    ] = None,
    task: Annotated[
        Literal["classify", "regress"] | None,
        typer.Option("--task", help="What the label is. [default: guessed from it]"),
    ] = None,
    group: Annotated[
        str | None, _option("--group", "COLUMN", "Rows that share a value stay on one side of each split.")
    ] = None,
    event: Annotated[
        str | None,
        _option("--event", "COLUMN", "As --group, and judge each by the mean of its rows' scores."),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        _option("--ignore", "COLUMN", "A column not to learn from, such as an id. It may be repeated."),
    ] = None,
    header: options.Header = None,
    signal: Annotated[
        str | None, _option("--signal", "CLASS", "Of two classes, the positive one. [default: the second]")
    ] = None,
    trees: Annotated[
        int | None,
        _option("--trees", "N", "Rounds of boosting. [default: as many as help]", min=1, max=100_000),
    ] = None,
    depth: Annotated[
        int | None,
        _option(
            "--depth", "N", "The most tests from a root to a leaf. [default: 6, or searched]", min=1, max=16
        ),
    ] = None,
    bins: Annotated[
        int | None,
        _option(
            "--bins",
            "N",
            "The most ranges that a feature is cut into. [default: 256, or searched]",
            min=3,
            max=1024,
        ),
    ] = None,
    rate: Annotated[
        float | None,
        _option(
            "--learning-rate", "X", "The size of each step. [default: 0.1, or searched; 0.003 for networks]"
        ),
    ] = None,
    hidden: Annotated[
        str | None,
        _option("--hidden", "N,N", "A network's layers. [default: mlp 64,32; cnn 16,16,16; rnn 32]"),
    ] = None,
    epochs: Annotated[
        int | None,
        _option("--epochs", "N", "A network's passes over the rows. [default: as many as help]", min=1),
    ] = None,
    shape: Annotated[
        str | None, _option("--shape", "HxW", "A row is an image (cnn), or steps x features (rnn).")
    ] = None,
    device: Annotated[
        str | None, _option("--device", "D", "For cnn and rnn: cpu, cuda or mps. [default: a GPU, if any]")
    ] = None,
    board: Annotated[
        str | None,
        _option(
            "--board",
            "B",
            "For a search. [default: watchy-v3, or native for tensors]",
            callback=options.known_board,
        ),
    ] = None,
    flash: options.Flash = None,
    max_instructions: Annotated[
        int | None,
        _option("--max-instructions", "N", "The most instructions for an average row or hop.", min=1),
    ] = None,
    ram: options.Ram = None,
    output: options.Output = None,
    metric: Annotated[
        str | None,
        _option("--metric", "M", "What a search goes by. [default: log_loss, rmse; merit for tensors]"),
    ] = None,
    plot: Annotated[Path | None, _option("--plot", "SVG", "A search's plot. [default: FILE.svg]")] = None,
    folds: Annotated[int | None, _option("--folds", "K", "Cross-validate.")] = None,
    fold_by: Annotated[
        str | None, _option("--fold-by", "COLUMN", "Its integer picks a row's fold. All K models are kept.")
    ] = None,
    recipe: Annotated[
        Literal["tensors"] | None, typer.Option("--recipe", help="Train for a few lookup tables.")
    ] = None,
    tensors: Annotated[int | None, _option("--tensors", "K", "The most tables.", min=1, max=32)] = None,
    memory: Annotated[str | None, _option("--memory", "SIZE", "The most that the tables may take.")] = None,
    trials: Annotated[
        int | None, _option("--trials", "N", "Random trials for tensors. [default: 12]", min=1, max=10_000)
    ] = None,
    seed: Annotated[int, _option("--seed", "N", "For splits and searches.", min=0, max=2**31 - 1)] = 0,
    jobs: Annotated[
        int | None, _option("--jobs", "N", "Processes or threads. [default: one for each core]", min=1)
    ] = None,
    scheduler: Annotated[
        str | None, _option("--scheduler", "ADDRESS", "Run folds and trials on this Dask cluster.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Train a model on a table, and test it on rows that it never saw.

    With --flash or --max-instructions it searches for the best model within that budget.
    """
    from watchybench.training import job as training
    from watchybench.training.data import Columns
    from watchybench.training.windowing import Windowing

    if window is None and (hop, sample_rate, recording, time, channels, scale) != (None,) * 6:
        raise InputError("--hop, --rate, --recording, --time, --channels and --scale need --window.")
    named = tuple(options.names(channels or ""))
    given: dict[str, Any] = {
        "rounds": trees,
        "depth": depth,
        "bins": bins,
        "rate": rate,
        "hidden": _widths(hidden),
    }
    given |= {"epochs": epochs, "shape": _shape(shape), "device": device}
    job = training.Job(
        data,
        Columns(label, group, event, fold_by, tuple(ignore or ()), task, signal, header),
        out,
        learner=learner,
        given={name: value for name, value in given.items() if value is not None},
        board=board,
        flash=flash,
        ram=ram,
        max_instructions=max_instructions,
        output=output,
        metric=metric,
        folds=folds,
        recipe=recipe,
        tensors=tensors,
        memory=None if memory is None else parse_size(memory),
        trials=trials,
        plot=plot,
        seed=seed,
        jobs=jobs,
        scheduler=scheduler,
        windows=None
        if window is None
        else Windowing(window, hop, sample_rate, recording, time, named, scale),
    )
    outcome, notes = training.train(job)
    for note in notes:
        terminal.say(note)
    if json:
        terminal.emit_json(
            {"out": str(out), "plot": job.plot_path and str(job.plot_path), **outcome.report()}
        )
    else:
        _show(job, outcome)


def _show(job: "Job", outcome: "Outcome") -> None:
    from watchybench.training.budget import describe
    from watchybench.training.quality import FALSE_POSITIVE_RATE, TITLES

    data, spread = outcome.data, outcome.spread
    kind = f"classifier of {len(data.classes)} classes" if data.classes else "regression"
    frontend = outcome.frontend
    if frontend:
        windows = f"Trained a {kind} on windows of {frontend.window:,} samples, one every {frontend.hop:,}."
        if frontend.is_raw:
            terminal.emit(f"{windows} It reads the samples themselves.")
        else:
            terminal.emit(
                f"{windows} It uses {len(frontend.features)} of the {len(data.features):,} features on offer:"
            )
            terminal.emit(f"  {', '.join(frontend.names)}")
        scaled = zip(frontend.channels, frontend.scales, strict=True)
        terminal.emit(f"A sample is {', '.join(f'{name} times {scale:.10g}' for name, scale in scaled)}.")
    else:
        terminal.emit(f"Trained a {kind} on {len(data.features):,} features.")
    for fold, made in enumerate(outcome.made):
        settings = ", ".join(
            f"{name.replace('_', ' ')} {value:g}" for name, value in made.settings.items() if value
        )
        if data.outputs > 1 and "rounds" in made.settings and job.learner != "catboost" and not frontend:
            settings = settings.replace(",", f" ({made.settings['rounds'] * data.outputs:g} trees),", 1)
        cost = f"; {describe(made.costs)} on {job.chip.name}" if made.costs else ""
        if frontend:
            cost = f"{cost.replace(' a row', ' a hop')}, with {made.costs['state_bytes']:,} bytes of state"
        if settings:
            terminal.emit(f"{f'Fold {fold}' if outcome.fold_by else 'Model'}: {settings}{cost}.")
    terminal.emit()
    if job.folds:
        rows = [
            [TITLES[name], f"{mean:.4g}", f"{spread[name]:.2g}" if name in spread else ""]
            for name, mean in outcome.quality.items()
        ]
        terminal.table([f"Over {job.folds} folds", "Mean", "Standard deviation"], rows, right={1, 2})
    else:
        rows = [[TITLES[name], f"{value:.4g}"] for name, value in outcome.quality.items()]
        unit = "windows" if frontend else "rows"
        terminal.table([f"On {outcome.tested_rows:,} held-out {unit}", "Value"], rows, right={1})
    terminal.emit()
    if data.classes and outcome.confusion is not None:
        counts = zip(data.classes, outcome.confusion.tolist(), strict=True)
        titles = ["Truth \\ answer", *map(str, data.classes), "unknown"]
        rows = [[str(name), *(f"{count:,}" for count in own)] for name, own in counts]
        terminal.table(titles, rows, right=range(1, len(titles)))
        terminal.emit()
    if frontend:
        held = "values of --group" if job.columns.group else "recordings, or blocks of them,"
        terminal.emit(f"The figures are from {held} that were held out of training.", "dim")
    if data.events is not None:
        terminal.emit("Each event counts once, with the mean of its rows' scores.", "dim")
    if data.classes and "merit" in outcome.quality:
        terminal.emit(
            f"Merit is the mean share of {data.classes[data.signal]!r} (--signal) that is kept, over "
            f"false-positive rates up to {FALSE_POSITIVE_RATE}.",
            "dim",
        )
    kept = ", trained on every row" if job.folds or frontend else ""
    kept = ", with every fold's model" if outcome.fold_by else kept
    terminal.emit(f"Wrote {job.out}{kept}" + (f", and the plot {job.plot_path}." if job.plot_path else "."))
    if job.has_budget:
        words = ["--model", str(job.out), "--data", str(job.table), "--label", job.columns.label]
        if job.columns.header is not None:
            words.append("--header" if job.columns.header else "--no-header")
        terminal.emit("This exports it with the settings that were costed:")
        terminal.emit(f"  watchybench export {shell_line(words)} --format c --out model/")
