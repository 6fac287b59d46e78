"""The options that commands share. A parameter's name is free: each type here carries its own flag."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from watchybench.errors import InputError
from watchybench.sizes import parse_size

if TYPE_CHECKING:
    from watchybench.workflows.loading import LoadedModel


def _size(text: str) -> int:
    try:
        return parse_size(text)
    except InputError as error:
        raise typer.BadParameter(str(error)) from None


def known_board(name: str | None) -> str | None:
    """Refuses a wrong --board at once, since a model can take many seconds to load."""
    if name:
        from watchybench import boards

        boards.board(name)
    return name


def check_seconds(seconds: float) -> None:
    """Refuses a --seconds that nothing can be timed for."""
    if not 0 <= seconds < math.inf:
        raise InputError(f"--seconds must be a time from zero up, not {seconds}.")


def names(text: str) -> list[str]:
    """The distinct items of a comma-separated list, in order."""
    return list(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))


Model = Annotated[
    str, typer.Option("--model", metavar="M", help="A model file, or a study name such as d2_depth8_mdd.")
]
Data = Annotated[
    Path | None,
    typer.Option(
        "--data", metavar="TABLE", help="Typical rows, to tune the speed and to check the model with."
    ),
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
Rounds = Annotated[
    Literal["best", "all"] | None,
    typer.Option("--rounds", help="Which rounds of an XGBoost model that stopped early to predict with."),
]
Classes = Annotated[
    str | None,
    typer.Option(
        "--classes", metavar="A,B", help="Your class labels, in order, if the model only numbers them."
    ),
]
Width = Annotated[
    Literal["float32", "float64"] | None,
    typer.Option("--width", help="The type of the rows that you give the model in Python."),
]
Header = Annotated[
    bool | None,
    typer.Option(
        "--header/--no-header", help="Whether the table has a header. [default: found from its rows]"
    ),
]
TrustPickle = Annotated[
    bool, typer.Option("--trust-pickle", help="Open a pickled model, which can run any code that it holds.")
]
Board = Annotated[
    str | None,
    typer.Option(
        "--board",
        metavar="B",
        callback=known_board,
        help="One of `watchybench boards`, or your own FILE.toml. [default: watchy-v3]",
    ),
]
BoardToRun = Annotated[
    str | None,
    typer.Option(
        "--board",
        callback=known_board,
        metavar="B",
        help="One of `watchybench boards`. "
        "[default: an attached board, else emu-s3 if installed, else native]",
    ),
]
Input = Annotated[
    str,
    typer.Option(
        "--input", metavar="T", help="The type of a row's values: float, or int16 for a sensor's counts."
    ),
]
Strategy = Annotated[
    str | None,
    typer.Option(
        "--strategy",
        metavar="S",
        help="fast, small, or another of `watchybench models`. [default: a study name's own, else fast]",
    ),
]
Output = Annotated[
    Literal["margins", "scores", "label"] | None,
    typer.Option(
        "--output",
        help="The entry point to spend the budgets on. [default: label for a classifier, else scores]",
    ),
]
TimedOutput = Annotated[
    Literal["margins", "scores", "label"] | None,
    typer.Option("--output", help="The entry point to measure. [default: margins]"),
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
Baud = Annotated[
    int | None,
    typer.Option(
        "--baud", metavar="N", help="The serial speed of a board with a UART bridge. [default: 460800]"
    ),
]
Yes = Annotated[bool, typer.Option("--yes", help="Overwrite other firmware, after a backup, without asking.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]


@dataclass(frozen=True)
class ReadingOptions:
    """How to read a model and a table. The fields are those of `model.reading.Reading`."""

    label: Label = None
    header: Header = None
    missing: Missing = None
    rounds: Rounds = None
    classes: Classes = None
    width: Width = None
    trust_pickle: TrustPickle = False


@dataclass(frozen=True)
class Inputs(ReadingOptions):
    """The same, with a table of typical rows."""

    data: Data = None

    def load(self, model: str, hold_out: bool = False) -> "LoadedModel":
        from watchybench.workflows import loading

        return loading.load(model, **vars(self), hold_out=hold_out)


@dataclass(frozen=True)
class CompileOptions:
    """How to compile it."""

    strategy: Strategy = None
    flash: Flash = None
    ram: Ram = None
    tensors: Tensors = None


def flattened(command: Callable[..., Any]) -> Callable[..., Any]:
    """The command as Typer needs it: a parameter that is a dataclass becomes an option for each field."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: one.annotation for name, one in own.items() if is_dataclass(one.annotation)
    }

    @wraps(command)
    def run(**given: Any) -> Any:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        return command(**given)

    flat = [
        option.replace(kind=option.KEYWORD_ONLY)
        for name, one in own.items()
        for option in (inspect.signature(groups[name]).parameters.values() if name in groups else [one])
    ]
    vars(run)["__signature__"] = inspect.Signature(flat)
    return run
