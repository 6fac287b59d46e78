"""Results go to standard output and messages to standard error. Users' text is never markup or an escape."""

import json
import re
import sys
import textwrap
from collections.abc import Collection, Iterable, Sequence

import typer
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)

_COMMAND = re.compile(r"`[^`]*`|^ *(watchybench|mpremote) .*")
_NARROWEST_COLUMN = 20


def safe(text: object) -> str:
    """The text on one line, with control characters spelled out so that a terminal cannot act on them."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def _wrapped(console: Console, line: str, indent: int | None = None) -> str:
    """On a terminal, broken between words. Paths and commands stay whole, so that they can be copied."""
    if not console.is_terminal:
        return line
    indent = len(line) - len(line.lstrip()) if indent is None else indent
    if console.width - indent < _NARROWEST_COLUMN:
        return line
    glued = _COMMAND.sub(lambda command: command[0].replace(" ", "\0"), line)
    parts = textwrap.wrap(
        glued[indent:], console.width - indent, break_long_words=False, break_on_hyphens=False
    )
    return (glued[:indent] + f"\n{' ' * indent}".join(parts)).replace("\0", " ")


def say(text: str, style: str | None = None) -> None:
    """Prints one line of progress or advice on standard error."""
    err.print(_wrapped(err, safe(text)), style=style, soft_wrap=True)


def emit(text: str = "", style: str | None = None, indent: int | None = None) -> None:
    """Prints one line of the result on standard output. If it wraps, it goes on at the column `indent`."""
    out.print(_wrapped(out, safe(text), indent), style=style, soft_wrap=True)


def section(title: str, sentences: Iterable[str]) -> None:
    emit(title, "bold")
    for sentence in sentences:
        emit(f"  {sentence}")


def emit_json(result: object) -> None:
    print(json.dumps(result, indent=2, allow_nan=False), flush=True)


def columns(
    headers: Sequence[str], rows: Iterable[Sequence[object]], right: Collection[int] = ()
) -> list[Text]:
    """A line for each row, aligned under bold headers. `right` holds the indexes of right-aligned columns."""
    lines = [[safe(cell) for cell in row] for row in (headers, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def padded(index: int, cell: str) -> str:
        gap = " " * (widths[index] - cell_len(cell))
        return gap + cell if index in right else cell + gap

    return [
        Text("  ".join(padded(*cell) for cell in enumerate(line)).rstrip(), style="" if number else "bold")
        for number, line in enumerate(lines)
    ]


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], right: Collection[int] = ()) -> None:
    """Prints `columns` on standard output. No cell is cut short, whatever the terminal's width."""
    lines = columns(headers, rows, right)
    last = len(lines[0].plain) - len(headers[-1])
    for line in lines:
        wraps = headers[-1] and len(headers) - 1 not in right
        text = _wrapped(out, line.plain, last) if wraps else line.plain
        out.print(text, style=line.style, soft_wrap=True)


def can_ask() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def confirm(question: str) -> bool:
    """Asks on standard error. With nobody there to answer, the answer is no."""
    return can_ask() and typer.confirm(safe(question), default=False, err=True)


def choose(question: str, choices: Sequence[str]) -> str:
    """Asks on standard error until the answer is one of the choices, or its number."""
    say(question)
    numbered = {str(number): choice for number, choice in enumerate(choices, 1)}
    for number, choice in numbered.items():
        say(f"  {number}. {choice}")
    known = numbered | {choice.casefold(): choice for choice in choices}
    while True:
        answer = typer.prompt("Your choice", err=True).strip().casefold()
        if answer in known:
            return known[answer]
