"""`watchybench predict`."""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from watchybench import progress
from watchybench.cli import options, terminal
from watchybench.errors import InputError
from watchybench.sizes import MIB

if TYPE_CHECKING:
    from watchybench.model.arrays import Doubles
    from watchybench.model.signature import Output, Signature
    from watchybench.tables.table import Batch

_HELD_IN_MEMORY = 16 * MIB


def predict(
    model: options.Model,
    data: Annotated[
        Path, typer.Option("--data", metavar="TABLE", help="The rows: CSV, .xlsx, .parquet or .npy.")
    ],
    output: Annotated[
        Literal["margins", "scores", "label"] | None,
        typer.Option("--output", help="What to write. [default: label for a classifier, else scores]"),
    ] = None,
    label: options.Label = None,
    event: Annotated[
        str | None,
        typer.Option("--event", metavar="COLUMN", help="Write the mean of the scores of each value's rows."),
    ] = None,
    mean_of_folds: Annotated[
        bool, typer.Option("--mean-of-folds", help="For new rows without ids: use all of a model's folds.")
    ] = False,
    missing: options.Missing = None,
    trust_pickle: options.TrustPickle = False,
) -> None:
    """Write a model's answer for each row of a table, as CSV."""
    from watchybench import subject
    from watchybench.predictor import table
    from watchybench.tables import Reader, write

    chosen = subject.load(model, None, missing, trust_pickle)
    if event is not None and output not in (None, "scores"):
        raise InputError("--event gives the mean of scores, so it takes no other --output.")
    wanted = chosen.output_or_default(output if event is None else "scores")
    reader = Reader(data, chosen.signature, label)
    event_column = None if event is None else reader.column(event)
    with progress.step("Preparing the model's code"):
        answer = table.answerer(chosen.for_rows_of(reader).trained, reader, wanted, mean_of_folds)

    def line(cells: list[object]) -> bytes:
        return write.line(map(terminal.safe, cells) if sys.stdout.isatty() else cells).encode(
            errors="replace"
        )

    class_lines = [line([value]) for value in chosen.signature.classes or ()]

    def lines(rows: "Doubles", batch: "Batch") -> bytes:
        answers = answer(rows, batch)
        if wanted == "label":
            return b"".join(map(class_lines.__getitem__, answers.tolist()))
        return write.number_lines(answers)

    # The answers wait on disk, so that a bad cell late in the table leaves no half-written result.
    with tempfile.SpooledTemporaryFile(_HELD_IN_MEMORY) as held:
        held.write(line(["event"] * (event is not None) + _header(chosen.signature, wanted)))
        with progress.step(f"Predicting the rows of {data}"):
            if event_column is None:
                texts = reader.stream(lines)
            else:
                events = table.by_event(reader, event_column, answer)
                texts = (line([name, *scores]) for name, scores in events)
            for text in texts:
                held.write(text)
        held.seek(0)
        shutil.copyfileobj(held, sys.stdout.buffer)
    sys.stdout.flush()
    for note in reader.notes:
        terminal.say(note)


def _header(signature: "Signature", output: "Output") -> list[object]:
    word = output.removesuffix("s")
    if output == "label" or signature.outputs == 1:
        return [word]
    return [f"{word}_{suffix}" for suffix in signature.classes or range(signature.outputs)]
