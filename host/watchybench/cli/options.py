"""The options that commands share. A parameter's name is free: each type here carries its own flag."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from watchybench.errors import InputError
from watchybench.sizes import parse_size


def _size(text: str) -> int:
    try:
        return parse_size(text)
    except InputError as error:
        raise typer.BadParameter(str(error)) from None


def names(text: str) -> list[str]:
    """The distinct items of a comma-separated list, in order."""
    return list(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))


Model = Annotated[
    str, typer.Option("--model", metavar="M", help="A model file, or a study name such as d2_depth8_mdd.")
]
Data = Annotated[
    Path | None,
    typer.Option("--data", metavar="TABLE", help="Typical rows. They tune the speed, never the answers."),
]
Label = Annotated[
    str | None,
    typer.Option(
        "--label", metavar="COLUMN", help="The column of --data, by name or number, that holds answers."
    ),
]
Missing = Annotated[
    float | None,
    typer.Option("--missing", metavar="X", help="The value that stood for a missing one in training."),
]
TrustPickle = Annotated[
    bool, typer.Option("--trust-pickle", help="Open a pickled model, which can run any code that it holds.")
]
Board = Annotated[str, typer.Option("--board", metavar="B", help="One of `watchybench boards`.")]
Strategy = Annotated[
    str | None,
    typer.Option("--strategy", metavar="S", help="How to compile. [default: a study name's own, else fast]"),
]
Output = Annotated[
    Literal["margins", "scores", "label"] | None,
    typer.Option(
        "--output",
        help="The entry point to spend the budgets on. [default: label for a classifier, else scores]",
    ),
]
Flash = Annotated[
    int | None,
    typer.Option("--flash", parser=_size, metavar="SIZE", help="The most code and tables, such as 96KiB."),
]
Ram = Annotated[
    int | None,
    typer.Option("--ram", parser=_size, metavar="SIZE", help="The most hot code and tables to keep in SRAM."),
]
Tensors = Annotated[
    int | None,
    typer.Option("--tensors", min=1, metavar="K", help="How many tables `--strategy tensor` makes."),
]
Partitions = Annotated[
    Path | None,
    typer.Option("--partitions", metavar="CSV", help="Your own partition table. [default: the whole flash]"),
]
Port = Annotated[str | None, typer.Option("--port", metavar="P", help="The board's serial port.")]
Yes = Annotated[bool, typer.Option("--yes", help="Overwrite other firmware, after a backup, without asking.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]
