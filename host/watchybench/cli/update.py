"""`watchybench update`."""

from typing import Annotated, Literal

import typer

from watchybench.cli import options, terminal
from watchybench.errors import DeviceError, InputError
from watchybench.sizes import format_size


def update(
    model: options.Model,
    board: options.BoardToRun = None,
    port: options.Port = None,
    baud: options.Baud = None,
    output: Annotated[
        Literal["margins", "scores", "label"] | None,
        typer.Option(
            "--output", help="The entry point to check. [default: label for a classifier, else scores]"
        ),
    ] = None,
    seconds: Annotated[
        float, typer.Option("--seconds", metavar="N", help="How long to time it. Emulators do not wait.")
    ] = 1.0,
    *,
    inputs: options.Inputs,
    json: options.Json = False,
) -> None:
    """Send a model to a board that runs the test firmware, check it and time it.

    Nothing is compiled or flashed: the model goes into the board's RAM as a loadable file, and is gone
    after a reset. `deploy` puts the test firmware on a board.
    """
    from watchybench.build.options import output_for
    from watchybench.cli.deploy_view import checked_rows, pace, quality, verdict
    from watchybench.model.hashing import model_hash
    from watchybench.targets.updated import reach
    from watchybench.workflows import updating

    options.check_seconds(seconds)
    if model.lower().endswith(".wbm"):
        raise InputError("--model takes the trained model, not its .wbm file, as the trainer is the judge.")
    subject = inputs.load(model, hold_out=True)
    asked = output_for(subject.trained, output)
    reached = reach(board, port, terminal.choose if terminal.can_ask() else None, baud)
    for note in filter(None, (reached.reason, *subject.notes, *subject.float32_notes, *subject.label_notes)):
        terminal.say(note)
    result, hash = updating.update(subject, reached, asked, seconds), model_hash(subject.trained)
    if json:
        terminal.emit_json(result.fields() | {"board": reached.name, "model": subject.name, "hash": hash})
    if result.mismatches:
        rows = checked_rows(subject, result)
        raise DeviceError(
            f"Answers differ from the {result.checked_against}'s in {result.mismatches:,} of {rows}."
        )
    if json:
        return
    terminal.emit(f"{reached.name} has loaded {subject.name} into {format_size(result.model_bytes)} of RAM.")
    terminal.emit(f"It reports the hash {hash}.")
    for sentence in (*verdict(subject, [result]), *quality(result)):
        terminal.emit(sentence)
    terminal.emit(f"For its {asked}, it {pace(result)}.", "bold")
