"""The results of `deploy`: a live view on standard error, then the report on standard output."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

from rich.console import Group
from rich.live import Live
from rich.text import Text

from watchybench import boards
from watchybench.cli import terminal
from watchybench.deployment import Result, Update
from watchybench.sizes import KIB
from watchybench.subject import Subject

_BARS = "▁▂▃▄▅▆▇█"
_SPARKS = 10
_UNITS = {None: "", "instructions": "", "cycles": " cyc", "nanoseconds": " ns"}
_PLACES = {"qemu": " (emulated)", "native": " (this computer)"}

Column = tuple[str, Callable[[Result], str]]


def sparkline(values: Sequence[float]) -> str:
    """The latest values, on a scale from zero, so that a steady rate looks steady."""
    shown = values[-_SPARKS:]
    top = max(shown, default=0) or 1
    return "".join(_BARS[round(value / top * (len(_BARS) - 1))] for value in shown)


class View:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._results: dict[tuple[str, str], Result] = {}

    @contextmanager
    def watching(self) -> Iterator[Update]:
        """A `deployment.Watcher`."""

        def update(result: Result) -> None:
            key = (result.board, result.strategy)
            if key not in self._results and not live:
                terminal.say(f"Running {result.strategy} on {result.board} ...")
            self._results[key] = result

        live = terminal.err.is_interactive
        if not live:
            yield update
            return
        with Live(
            console=terminal.err,
            get_renderable=self._frame,
            transient=True,
            refresh_per_second=10,
            redirect_stdout=False,
        ):
            yield update

    def report(self, results: Sequence[Result]) -> None:
        for line in (*self._tables(results, sparks=terminal.out.is_terminal), Text(), *self._legend(results)):
            terminal.out.print(line, soft_wrap=True)

    def _frame(self) -> Group:
        lines = self._tables(list(self._results.values()), sparks=True)
        for line in lines:
            line.no_wrap, line.overflow = True, "crop"
        return Group(*lines)

    def _tables(self, results: Sequence[Result], sparks: bool) -> list[Text]:
        lines = []
        for board, group in groupby(results, key=lambda result: result.board):
            own = list(group)
            columns = self._columns(own, sparks)
            place = board + _PLACES.get(boards.board(board).target, "")
            title = f"{self._subject.name}: {own[0].output} on {place}"
            rows = [[cell(result) for _, cell in columns] for result in own]
            table = terminal.columns([header for header, _ in columns], rows, right=range(1, len(columns)))
            for line, result in zip(table[1:], own, strict=True):
                line.highlight_regex(f"[{_BARS}]+", "cyan")
                line.stylize("red" if result.mismatches else "none")
            lines += [Text(), Text(terminal.safe(title), style="bold cyan"), *table]
        return lines

    def _columns(self, results: Sequence[Result], sparks: bool) -> list[Column]:
        """Those that this board has figures for."""
        emulated = boards.board(results[0].board).target == "qemu"
        reference = _reference(results)

        def ratio(result: Result) -> str:
            value = result.speed_over(reference)
            return "" if value is None else f"{value:.{2 if value < 10 else 1}f}x"

        def checked(result: Result) -> str:
            if result.mismatches is None:
                return f"{result.rows / len(self._subject.checked):.0%}" if result.rows else ""
            return f"{result.mismatches:,}"

        columns: list[Column] = [("strategy", lambda result: result.strategy)]
        if emulated:
            columns.append(("instr.", lambda result: _number(result.instructions_per_prediction)))
        else:
            columns.append(("predictions/s", lambda result: _number(result.predictions_per_second)))
            if sparks:
                columns.append((" " * _SPARKS, lambda result: sparkline(result.trace).ljust(_SPARKS)))
        if len(results) > 1:
            columns.append(("gain", ratio))
        unit = _UNITS[results[0].unit]
        optional: list[Column] = [
            (f"p99{unit}", lambda result: _number(result.p99)),
            (f"max{unit}", lambda result: _number(result.maximum)),
            ("misses*", lambda result: _number(result.estimated_cache_misses, 1)),
            ("cycles*", lambda result: _number(result.estimated_cycles)),
            ("KiB", lambda result: _number(result.model_bytes / KIB, 1)),
            ("SRAM", lambda result: _number(result.ram_bytes / KIB or None, 1)),
        ]
        columns += [column for column in optional if any(map(column[1], results))]
        return [*columns, ("wrong", checked)]

    def _legend(self, results: Sequence[Result]) -> Iterator[Text]:
        first, subject = results[0], self._subject
        rows = f"{first.rows:,} {'synthetic rows' if subject.synthetic else 'rows'}"
        judge = "the trainer" if first.checked_against == "trainer" else "the model file"
        verdict = "Checked" if any(result.mismatches for result in results) else "No mismatches in"
        yield Text(f"{verdict} {rows} against {judge}; {first.timed_rows:,} were timed.")
        if first.accuracy is not None:
            yield Text(f"The model's accuracy on them is {first.accuracy:.2%}.")
        sentences = []
        if first.checked_against != "trainer":
            sentences.append("The trainer's library is not installed, so NumPy summed the model's leaves.")
        if subject.synthetic:
            sentences.append("Synthetic rows come from the model's counts. Pass --data to time real ones.")
        if len({result.strategy for result in results}) > 1:
            sentences.append(f"gain: against {_reference(results).strategy}, on the same board.")
        sentences.append("p99, max: the cost of one prediction. KiB: linked size. SRAM: its hot part.")
        if first.instructions_per_prediction is not None:
            sentences.append("instr.: emulated instructions a prediction, which is not a speed on a chip.")
        if first.estimated_cycles is not None:
            sentences.append("*: estimates a prediction, from a model of the flash cache.")
        yield from (Text(sentence, style="dim") for sentence in sentences)


def _reference(results: Sequence[Result]) -> Result:
    return next((result for result in results if result.strategy == "baseline"), results[-1])


def _number(value: float | None, decimals: int = 0) -> str:
    return "" if value is None else f"{value:,.{decimals}f}"
