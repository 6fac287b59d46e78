"""`watchybench deploy`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from watchybench.cli import live, options, terminal
from watchybench.errors import DeviceError, GateError, InputError, LibraryError, ToolError
from watchybench.sizes import format_size

if TYPE_CHECKING:
    from watchybench.model.signature import Output
    from watchybench.targets import Target
    from watchybench.workflows.deployment import Build, Settings
    from watchybench.workflows.loading import LoadedModel

_STUDY_COMPARISONS = "bdt,baseline,fast"
Kept = TypeVar("Kept")


@dataclass(frozen=True)
class Limits:
    """The fields are those of `workflows.gates.Gates`."""

    min_accuracy: Annotated[
        float | None,
        typer.Option("--min-accuracy", metavar="X", help="Fail if the accuracy is below this, such as 0.95."),
    ] = None
    max_error: Annotated[
        float | None,
        typer.Option("--max-error", metavar="X", help="Fail if a regression's RMSE is above this."),
    ] = None
    max_instructions: Annotated[
        float | None,
        typer.Option(
            "--max-instructions",
            metavar="N",
            help="Fail if the average prediction takes more, on an emulator.",
        ),
    ] = None


def deploy(
    models: Annotated[
        list[str],
        typer.Option(
            "--model", metavar="M", help="A model file or a study name. Repeat it to compare models."
        ),
    ],
    board: options.BoardToRun = None,
    port: options.Port = None,
    baud: options.Baud = None,
    against: Annotated[
        str | None,
        typer.Option(
            "--against",
            metavar="S,S",
            help=f"Strategies to compare, or none. [default: {_STUDY_COMPARISONS} for a study model]",
        ),
    ] = None,
    output: options.TimedOutput = None,
    seconds: Annotated[
        float | None,
        typer.Option(
            "--seconds",
            metavar="N",
            help="How long to time each strategy. Emulators do not wait. "
            "[default: 1, or with --live until Ctrl-C]",
        ),
    ] = None,
    partitions: options.Partitions = None,
    profile: Annotated[
        Path | None,
        typer.Option(
            "--profile",
            metavar="TABLE",
            help="The rows that you give `export --data`. That very code is then tested on --data.",
        ),
    ] = None,
    *,
    limits: Limits,
    plan: options.CompileOptions,
    inputs: options.Inputs,
    sensing: live.Live,
    yes: options.Yes = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Also show the slowest rows, cache misses and SRAM.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Run a model on a board, check every answer, and show its speed.

    The same test also runs on this computer. Without --profile, the code is tuned on half of --data and
    timed on the other half, and --ram defaults to the board's own figure.
    """
    from watchybench import targets
    from watchybench.cli.deploy_view import Entry, View
    from watchybench.workflows import deployment
    from watchybench.workflows.gates import Gates

    sensing.check(models, {"against": against, "output": output, "profile": profile, **vars(limits)})
    if sensing.live:
        live.run(
            models[0],
            sensing,
            board=board,
            port=port,
            baud=baud,
            seconds=seconds,
            partitions=partitions,
            plan=plan,
            inputs=inputs,
            yes=yes,
            as_json=json,
        )
        return
    seconds, side_seconds = (1.0, 0.5) if seconds is None else (seconds, seconds)
    options.check_seconds(seconds)
    gates = Gates(**vars(limits))
    subjects = _loaded(models, inputs, profile)
    output = output or _agreed(one.trained.budget.output for one in subjects) or _default_output(subjects)
    if board is None and port is None:
        board = _kept_board(subjects)
    target = targets.choose(board, port, yes, terminal.choose if terminal.can_ask() else None, baud)
    if target.reason:
        terminal.say(target.reason)
    for chosen in subjects:
        gates.check_measurable(chosen, target.board)
    settings = deployment.Settings(output, seconds, plan.flash, plan.ram, plan.tensors, partitions)
    builds, gated = _prepare_all(subjects, target, plan.strategy, against, settings)

    beside = replace(settings, seconds=side_seconds)
    view = View(subjects, on_device=port is not None, verbose=verbose)
    results = [
        Entry.of(build.subject, result)
        for build in sorted(builds, key=lambda build: build.target is not target)
        for result in deployment.run(
            build, settings if build.target is target else beside, partial(view.watching, build.subject)
        )
    ]
    failed = [
        f"{one.model} fails, as {failure}"
        for one in results
        if one.board == target.board.name and one.strategy == gated[one.model]
        for failure in gates.failures(one)
    ]
    if json:
        changes = sum(one.float32_changes for one in subjects)
        fields = [result.fields() for result in results]
        terminal.emit_json(
            {"model": view.title, "float32_changes": changes, "results": fields, "failed_gates": failed}
        )
    else:
        view.report(results, _as_exported(subjects[0], target, settings) if len(subjects) == 1 else None)
    if wrong := [result for result in results if result.mismatches]:
        counts = (
            f"{view.name_of(one)} on {one.board} in {one.mismatches:,} of {one.rows:,} rows" for one in wrong
        )
        raise DeviceError(f"Answers differ from the {wrong[0].checked_against}'s: {'; '.join(counts)}.")
    if failed:
        raise GateError(f"{'; '.join(failed)}.")
    if gates != Gates() and not json:
        terminal.emit("Every gate is passed.", "green")


def _loaded(models: Sequence[str], inputs: options.Inputs, profile: Path | None) -> list["LoadedModel"]:
    """Loads the models. If two files give the same name, each model is named as the user wrote it."""
    from watchybench.workflows import loading

    if profile is None:
        subjects = [inputs.load(one, hold_out=True) for one in models]
    elif inputs.data is None:
        raise InputError("--profile needs --data, the rows to test the model on.")
    else:
        subjects = [loading.load_for_test(one, profile=profile, **vars(inputs)) for one in models]
    if len({one.name for one in subjects}) == len(subjects):
        return subjects
    if len(set(models)) < len(models):
        raise InputError("--model names the same model twice.")
    return [replace(one, name=name) for one, name in zip(subjects, models, strict=True)]


def _kept_board(subjects: Sequence["LoadedModel"]) -> str | None:
    """Returns the board that the models were trained for, or its emulator, and tells the user so.

    Real hardware is found by being attached, so for that it returns None.
    """
    from watchybench import boards

    kept = _agreed(one.trained.budget.board for one in subjects)
    if not kept or (chip := boards.board(kept)).wiring:
        return None
    board = boards.emulator_of(chip).name if chip.target == "export" else kept
    subject = "which" if board == kept else "whose processor"
    terminal.say(f"This runs on {board}, {subject} the model was trained for.")
    return board


def _default_output(subjects: Sequence["LoadedModel"]) -> "Output":
    """Margins compare best with other tools. A model of samples, or one under test, runs as it ships."""
    if not all(one.trained.frontend or one.rows_are_a_test for one in subjects):
        return "margins"
    if all(one.signature.classes for one in subjects):
        return "label"
    return "scores" if subjects[0].rows_are_a_test else "margins"


def _agreed(values: Iterable[Kept | None]) -> Kept | None:
    """The value that `train` kept, unless the models were trained for different ones."""
    distinct = set(values) - {None}
    return distinct.pop() if len(distinct) == 1 else None


def _as_exported(chosen: "LoadedModel", target: "Target", settings: "Settings") -> str | None:
    """`deploy` owns the chip and `export` shares it, so their defaults give different code."""
    from watchybench.build.options import output_for
    from watchybench.emit.request import SHARED_RAM_BYTES

    if (
        chosen.is_study
        or chosen.rows_are_a_test
        or not target.board.machine.is_chip
        or (settings.ram, chosen.trained.budget.ram) != (None, None)
    ):
        return None
    output = output_for(chosen.trained, None) if settings.output == "margins" else settings.output
    ram = format_size(SHARED_RAM_BYTES).replace(" ", "")
    return f"To measure what `export` writes by default, pass `--output {output} --ram {ram}`."


def _prepare_all(
    subjects: Sequence["LoadedModel"],
    target: "Target",
    strategy: str | None,
    against: str | None,
    settings: "Settings",
) -> tuple[list["Build"], dict[str, str]]:
    """Builds every model, and shows the notes. Also returns each model's own strategy, which gates judge."""
    has_forest = not all(one.is_network for one in subjects)
    builds: list[Build] = []
    own_strategies = {}
    for chosen in subjects:
        if chosen.is_network and has_forest:  # The strategies are meant for the forests.
            main, own, notes = _prepare(chosen, target, None, "", replace(settings, tensors=None))
        else:
            main, own, notes = _prepare(chosen, target, strategy, against, settings)
        builds += own
        own_strategies[chosen.name] = main
        for note in notes:
            terminal.say(f"{chosen.name}: {note}" if len(subjects) > 1 else note)
    return builds, own_strategies


def _prepare(
    chosen: "LoadedModel", target: "Target", strategy: str | None, against: str | None, settings: "Settings"
) -> tuple[str, list["Build"], list[str]]:
    """Returns one model's own strategy, its builds for the board and for this computer, and their notes."""
    from watchybench import backends, targets
    from watchybench.build.options import strategy_for
    from watchybench.workflows import deployment

    main = strategy_for(chosen.trained, chosen.asked_strategy(strategy))
    if against is None:
        against = _STUDY_COMPARISONS if chosen.is_study and target.board.machine.kind != "micropython" else ""
    others = [backends.known(name) for name in options.names(against) if name != "none"]
    if settings.tensors is not None and "tensor" not in (main, *others):
        raise InputError("--tensors needs the strategy tensor.")

    try:
        builds = [deployment.prepare(chosen, target, [main], others, settings)]
    except LibraryError:
        if strategy or not backends.STRATEGIES[main].generator:
            raise
        # The name of a study model chose this strategy. As a comparison, it is left out with a note.
        main, others = "fast", [main, *others]
        builds = [deployment.prepare(chosen, target, [main], others, settings)]
    notes = [*chosen.notes, *chosen.float32_notes, *chosen.label_notes, *builds[0].notes]
    if target.board.target != "native":
        # The budgets are the chip's. Its result stands even if this computer has no C compiler.
        unbounded = replace(settings, flash=None, ram=None, partitions=None)
        try:
            builds.append(deployment.prepare(chosen, targets.choose("native"), [main], others, unbounded))
        except ToolError as error:
            notes.append(f"The run on this computer is left out: {error}")
    return main, builds, notes
