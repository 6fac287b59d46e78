"""The results of `deploy`: a live view on standard error, then the report on standard output."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby

from rich.console import Group
from rich.live import Live
from rich.text import Text

from watchybench import backends, boards
from watchybench.cli import terminal
from watchybench.sizes import KIB, format_size
from watchybench.workflows.deployment import Result, Update
from watchybench.workflows.loading import LoadedModel

_BARS = "▁▂▃▄▅▆▇█"
_OUTPUTS = {"margins": "The model's raw sums", "scores": "The model's probabilities or predicted values"}
_SPARKS = 10
_UNITS = {None: "", "instructions": "", "cycles": " cyc", "nanoseconds": " ns"}
_PLACES = {
    "qemu": " (emulated)",
    "simavr": " (emulated at 16 MHz, cycle by cycle)",
    "native": " (this computer)",
}


@dataclass(frozen=True)
class Entry(Result):
    """A result, and the name of its model."""

    model: str = ""

    @classmethod
    def of(cls, subject: LoadedModel, result: Result) -> "Entry":
        return cls(**vars(result), model=subject.name)


Column = tuple[str, Callable[[Entry], str]]


def sparkline(values: Sequence[float]) -> str:
    """The latest values, on a scale from zero, so that a steady rate looks steady."""
    shown = values[-_SPARKS:]
    top = max(shown, default=0) or 1
    return "".join(_BARS[round(value / top * (len(_BARS) - 1))] for value in shown)


class View:
    def __init__(self, subjects: Sequence[LoadedModel], on_device: bool, verbose: bool = False) -> None:
        self._verbose = verbose
        self._places = _PLACES | ({} if on_device else {"micropython": " (the unix port, on this computer)"})
        self._subjects = {subject.name: subject for subject in subjects}
        self._several = len(subjects) > 1
        self._results: dict[tuple[str, str, str], Entry] = {}
        self.title = ", ".join(self._subjects)

    def name_of(self, result: Entry) -> str:
        return f"{result.model} as {result.strategy}" if self._several else result.strategy

    @contextmanager
    def watching(self, subject: LoadedModel) -> Iterator[Update]:
        """Given its subject, a `deployment.Watcher`."""

        def update(result: Result) -> None:
            key, result = (result.board, subject.name, result.strategy), Entry.of(subject, result)
            if key not in self._results and not live:
                terminal.say(f"Running {self.name_of(result)} on {result.board} ...")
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

    def report(self, results: Sequence[Entry], advice: str | None = None) -> None:
        for line in (*self._tables(results, sparks=terminal.out.is_terminal), Text()):
            terminal.out.print(line, soft_wrap=True)
        for sentence in filter(None, (*self._legend(results), advice)):
            terminal.emit(sentence, "dim")
        terminal.emit()
        for sentence in self._verdicts(results):
            terminal.emit(sentence)
        terminal.emit(self._conclusion(next(iter(_by_board(results).values()))), "bold")

    def _frame(self) -> Group:
        lines = self._tables(list(self._results.values()), sparks=True)
        for line in lines:
            line.no_wrap, line.overflow = True, "crop"
        return Group(*lines)

    def _tables(self, results: Sequence[Entry], sparks: bool) -> list[Text]:
        lines = []
        for board, own in _by_board(results).items():
            columns = self._columns(own, sparks)
            place = board + self._places.get(boards.board(board).target, "")
            title = f"{self.title}: {own[0].output} on {place}"
            rows = [[cell(result) for _, cell in columns] for result in own]
            table = terminal.columns(
                [header for header, _ in columns], rows, right=range(1 + self._several, len(columns))
            )
            for line, result in zip(table[1:], own, strict=True):
                line.highlight_regex(f"[{_BARS}]+", "cyan")
                line.stylize("red" if result.mismatches else "none")
            lines += [Text(), Text(terminal.safe(title), style="bold cyan"), *table]
        return lines

    def _columns(self, results: Sequence[Entry], sparks: bool) -> list[Column]:
        """Those that this board has figures for."""
        emulated = boards.board(results[0].board).target == "qemu"
        reference = _reference(results)

        def checked(result: Entry) -> str:
            return f"{result.rows / len(self._subjects[result.model].checked):.0%}"

        columns: list[Column] = [("strategy", lambda result: result.strategy)]
        if self._several:
            columns.insert(0, ("model", lambda result: result.model))
        if emulated:
            columns.append(("instructions", lambda result: _number(result.instructions_per_prediction)))
        else:
            columns.append(("predictions/s", lambda result: _number(result.predictions_per_second)))
            if sparks:
                columns.append(("over time", lambda result: sparkline(result.trace).ljust(_SPARKS)))
        if len(results) > 1:
            heading = "vs last" if self._several else f"vs {reference.strategy}"
            columns.append((heading, lambda one: "" if one is reference else _compared(one, reference)))
        optional: list[Column] = [
            ("estimated µs", lambda result: _number(result.estimated_microseconds, 2)),
            ("KiB", lambda result: _number(result.model_bytes / KIB, 1)),
        ]
        if self._several:
            optional += [
                ("accuracy", lambda one: "" if one.accuracy is None else f"{one.accuracy:.2%}"),
                ("RMSE", lambda one: "" if one.rmse is None else f"{one.rmse:.4g}"),
            ]
        if self._verbose:
            unit = _UNITS[results[0].unit]
            optional += [
                ("SRAM", lambda result: _number(_sram_bytes(result) / KIB or None, 1)),
                (f"p99{unit}", lambda result: _number(result.p99)),
                (f"max{unit}", lambda result: _number(result.maximum)),
                ("misses", lambda result: _number(result.estimated_cache_misses, 1)),
            ]
        if any(result.mismatches is None for result in results):
            optional.append(("checked", checked))
        optional.append(("wrong", lambda result: _number(result.mismatches)))
        return columns + [column for column in optional if any(map(column[1], results))]

    def _verdicts(self, results: Sequence[Entry]) -> Iterator[str]:
        for name, subject in self._subjects.items():
            own = [result for result in results if result.model == name]
            yield from (f"{name}: " * self._several + sentence for sentence in verdict(subject, own))
        if not self._several:
            yield from quality(results[0])

    def _conclusion(self, results: Sequence[Entry]) -> str:
        """Says which of one board's results won, and by how much. A wrong one cannot win."""
        board, right = results[0].board, [result for result in results if not result.mismatches]
        if not right:
            return f"Nothing gave the right answers on {board}."
        best = max(right, key=lambda result: result.speed_over(right[0]) or 0)
        name, size = self.name_of(best), format_size(best.model_bytes)
        if len(right) == 1:
            return f"On {board}, {name} {pace(best)}, in {size}."
        rival = _reference([result for result in right if result is not best])
        return (
            f"On {board}, {name} wins: it {pace(best)}, {_compared(best, rival)} than {self.name_of(rival)}."
        )

    def _legend(self, results: Sequence[Entry]) -> Iterator[str]:
        first = results[0]
        for strategy in dict.fromkeys(result.strategy for result in results):
            yield f"{strategy}: {backends.STRATEGIES[strategy].summary}."
        if first.output in _OUTPUTS:
            yield f"{first.output}: {_OUTPUTS[first.output]}."
        if self._several:
            yield "vs last: Against the last baseline in the table or, with none, its last row."
        if first.instructions_per_prediction is not None:
            yield "instructions: The emulator's count for one prediction, which is not a speed on a chip."
        if first.estimated_cycles is not None:
            yield "estimated µs: One prediction on the chip, from a model of its caches and pipeline."
        if _in_heap(first):
            yield "KiB: On micropython, an estimate of the heap that it holds. Elsewhere, the linked size."
        if self._verbose:
            yield "SRAM: The KiB of it that lie in SRAM. p99, max: The cost of the slowest predictions."
            if first.estimated_cache_misses is not None:
                yield "misses: The estimated misses in the flash cache for one prediction."
        if any(result.checked_against != "trainer" for result in results):
            yield "The trainer's library is not installed, so NumPy evaluated the model file."
        if any(result.synthetic for result in results):
            yield "Synthetic rows are made up from the model. Pass --data to time real ones."
        if any(result.unknown is not None for result in results):
            yield "For a model of samples, a prediction is one hop through push_hop, features included."


def checked_rows(subject: LoadedModel, result: Result) -> str:
    """Returns words such as "1,000 synthetic rows"."""
    unit = "windows" if subject.trained.frontend else "rows"
    return f"{result.rows:,} {'synthetic ' * subject.synthetic}{unit}"


def verdict(subject: LoadedModel, results: Sequence[Result]) -> Iterator[str]:
    """Yields sentences that say what the results of one model were checked against."""
    first = results[0]
    outcome = "Checked" if any(result.mismatches for result in results) else "No mismatches in"
    rows = checked_rows(subject, first)
    yield f"{outcome} {rows} against the {first.checked_against}; {first.timed_rows:,} were timed."
    if first.unknown is not None:
        yield f"Their features were checked too, and {first.unknown:.1%} were unknown."


def quality(result: Result) -> Iterator[str]:
    """Yields a sentence on how good the model is, if the rows had labels."""
    if result.accuracy is not None:
        yield f"The model's accuracy on the checked rows is {result.accuracy:.2%}."
    if result.rmse is not None:
        yield f"The model's root mean square error (RMSE) on the checked rows is {result.rmse:.6g}."


def pace(result: Result) -> str:
    """Returns words such as "takes 120 instructions a prediction"."""
    if result.instructions_per_prediction is None:
        return f"makes {result.predictions_per_second or 0:,.0f} predictions a second"
    return f"takes {result.instructions_per_prediction:,.0f} instructions a prediction"


def _compared(result: Result, reference: Result) -> str:
    """Returns words such as "5.0x slower". An emulator's instructions are fewer or more, never faster."""
    gain = result.speed_over(reference)
    if gain is None:
        return ""
    better, worse = ("fewer", "more") if result.instructions_per_prediction else ("faster", "slower")
    times = max(gain, 1 / gain)
    return f"{times:.{2 if times < 10 else 1}f}x {better if gain >= 1 else worse}"


def _by_board(results: Sequence[Entry]) -> dict[str, list[Entry]]:
    return {board: list(own) for board, own in groupby(results, key=lambda result: result.board)}


def _in_heap(result: Result) -> bool:
    return boards.board(result.board).target == "micropython"


def _sram_bytes(result: Result) -> int:
    return 0 if _in_heap(result) else result.ram_bytes


def _reference(results: Sequence[Entry]) -> Entry:
    return next((result for result in reversed(results) if result.strategy == "baseline"), results[-1])


def _number(value: float | None, decimals: int = 0) -> str:
    return "" if value is None else f"{value:,.{decimals}f}"
