"""The work of `deploy`, with no printing: plan, check the fit, build, run, compare and time.

build = prepare(subject, target, ["fast"], ["baseline"], settings)
results = run(build, settings)
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from watchybench import progress
from watchybench.backends import STRATEGIES
from watchybench.boards import Board
from watchybench.build import options, samples
from watchybench.emit.cycles import microseconds
from watchybench.emit.program import Program
from watchybench.emit.request import Request
from watchybench.errors import FitError, InputError
from watchybench.exactness import Expected
from watchybench.link import streaming
from watchybench.link.harness import Harness
from watchybench.link.image import Image, Slot
from watchybench.link.timing import Sample, Timer
from watchybench.model.arrays import Rows
from watchybench.model.signature import Output
from watchybench.signals import compute
from watchybench.signals.guard import PENDING, UNKNOWN
from watchybench.targets import Target
from watchybench.workflows.loading import LoadedModel

_SLICE_SECONDS = 0.1
_TRACE_POINTS = 10
_MOST_LINKS = 4


@dataclass(frozen=True)
class Settings:
    output: Output = "margins"
    seconds: float = 1.0
    """The least time that each strategy is timed for. Emulators do not wait."""
    flash: int | None = None
    ram: int | None = None
    """None for the board's own default."""
    tensors: int | None = None
    partitions: Path | None = None
    estimate_cache: bool = True


@dataclass(frozen=True)
class Result:
    """One strategy on one board. A figure that the board cannot give, or has not yet given, is None."""

    board: str
    strategy: str
    output: Output
    model_bytes: int
    """As linked. For MicroPython, the generator's estimate of the heap."""
    ram_bytes: int
    synthetic: bool
    rows: int = 0
    """How many were checked."""
    mismatches: int | None = None
    checked_against: str | None = None
    """"trainer", or "model file" when the trainer's library is not installed."""
    accuracy: float | None = None
    """The share of labelled rows whose class the board got right."""
    rmse: float | None = None
    """For a regression: the root mean square error of the board's scores on the labelled rows."""
    unknown: float | None = None
    """For a model of samples, whose rows are windows: the share of them that the board called unknown."""
    timed_rows: int | None = None
    predictions_per_second: float | None = None
    instructions_per_prediction: float | None = None
    cycles_per_prediction: float | None = None
    clock_hz: int | None = None
    unit: str | None = None
    """Of the next three: instructions, cycles or nanoseconds."""
    p99: float | None = None
    maximum: float | None = None
    loop_cost: float | None = None
    """What the timing loop adds to each prediction. The other figures include it."""
    estimated_cache_misses: float | None = None
    estimated_cycles: float | None = None
    estimated_microseconds: float | None = None
    trace: tuple[float, ...] = ()
    """The rate in each slice of time or, on an emulator, the instructions in each stretch of rows."""

    def speed_over(self, other: "Result") -> float | None:
        """How many times faster than another result on this board; on an emulator, fewer instructions."""
        if self.instructions_per_prediction and other.instructions_per_prediction:
            return other.instructions_per_prediction / self.instructions_per_prediction
        if self.predictions_per_second and other.predictions_per_second:
            return self.predictions_per_second / other.predictions_per_second
        return None

    def fields(self) -> dict[str, Any]:
        """For JSON and CSV."""
        return {name: value for name, value in asdict(self).items() if name != "trace"}


@dataclass(frozen=True)
class Build:
    subject: LoadedModel
    target: Target
    images: Sequence[Image]
    notes: tuple[str, ...]


Update = Callable[[Result], None]
Watcher = Callable[[], AbstractContextManager[Update]]
"""Entered while an image runs, when nothing else announces a step or asks a question."""


def request_for(subject: LoadedModel, board: Board, strategy: str, settings: Settings) -> Request:
    tensors = settings.tensors if STRATEGIES[strategy].takes_tensors else None
    asked = options.Options(settings.output, strategy, settings.flash, settings.ram, tensors)
    owns_chip = not subject.rows_are_a_test
    return options.request_for(subject.trained, board, asked, f"m_{strategy}", owns_chip=owns_chip)


def prepare(
    subject: LoadedModel,
    target: Target,
    strategies: Sequence[str],
    against: Sequence[str],
    settings: Settings,
) -> Build:
    """Each of `strategies` must fit. One of `against` may pass `--flash`, or be left out with a note.

    A plan's size is an estimate. If the linker finds it over a budget, it is planned again with less.
    """
    board = target.board
    asked = {
        name: request_for(subject, board, name, settings) for name in dict.fromkeys([*strategies, *against])
    }
    requests = dict(asked)
    for _ in range(_MOST_LINKS):
        programs, notes = _planned(subject, requests, strategies, settings.partitions)
        programs, output = streaming.for_harness(programs, settings.output)
        with progress.step(f"Building for {board.name}"):
            images = target.build(programs, output, settings.partitions)
        over = {}
        for slot in (slot for image in images for slot in image.slots if slot.program.strategy in asked):
            name = slot.program.strategy
            budget = asked[name] if name in strategies else replace(asked[name], flash=None)
            if tighter := _tightened(requests[name], budget, slot):
                over[name], requests[name] = slot, tighter
        if not over:
            return Build(subject, target, images, notes)
    name, slot = over.popitem()
    raise FitError(
        f"{subject.name} as {name} links to {slot.model_bytes:,} B, with {slot.ram_bytes:,} B in SRAM. "
        "That passes --flash or --ram."
    )


def _planned(
    subject: LoadedModel, requests: Mapping[str, Request], needed: Sequence[str], partitions: Path | None
) -> tuple[list[Program], tuple[str, ...]]:
    programs: list[Program] = []
    notes: list[str] = []
    for strategy, request in requests.items():
        try:
            with progress.step(f"Planning {strategy} for {request.board.name}"):
                found = subject.builder.checked(request, partitions, advise=strategy in needed)
                if not found.fits and strategy not in needed:
                    found = subject.builder.checked(replace(request, flash=None), partitions, False)
                programs.append(found.fitting_program(subject.name))
                notes += (f"{strategy}: {note}" for note in found.notes)
        except (FitError, InputError) as error:
            if strategy in needed:
                raise
            notes.append(f"{strategy} is left out on {request.board.name}: {error}")
    return programs, tuple(notes)


def _tightened(planned: Request, budget: Request, linked: Slot) -> Request | None:
    """Returns a request that asks for less by twice the excess, or None if the budgets hold."""
    ram_excess = max(0, linked.ram_bytes - budget.ram)
    flash_excess = 0 if budget.flash is None else max(0, linked.model_bytes - budget.flash)
    if not (ram_excess or flash_excess):
        return None
    flash = planned.flash and max(1, planned.flash - 2 * flash_excess)
    return replace(planned, flash=flash, ram=max(0, planned.ram - 2 * ram_excess))


def run(build: Build, settings: Settings, watcher: Watcher | None = None) -> list[Result]:
    """Checks every row and times each strategy. `watcher` is given each result whenever it changes."""
    subject, target = build.subject, build.target
    expected = subject.expected
    finished: list[tuple[Image, Slot, _Run]] = []
    for image in build.images:
        with target.start(image) as harness:
            with watcher() if watcher else nullcontext(lambda result: None) as update:
                kind = _StreamedRun if subject.trained.frontend else _Run
                runs = [kind(build, harness, slot, settings.output, update) for slot in image.slots]
                for one in runs:
                    one.check(expected)
                _time_in_turns(runs, settings.seconds)
            harness.show(subject.name, [_display_line(one.result) for one in runs])
        finished += ((image, slot, one) for slot, one in zip(image.slots, runs, strict=True))
    if settings.estimate_cache and target.estimates_cache:
        with progress.step("Estimating the time on the chip"):
            for image, slot, one in finished:
                if estimate := target.flash_cache(image, slot, one.timed):
                    one.record(
                        estimated_cache_misses=estimate.misses,
                        estimated_cycles=estimate.cycles,
                        estimated_microseconds=microseconds(target.board, estimate.cycles),
                    )
    return [one.result for _, _, one in finished]


class _Run:
    """One strategy's result, as it fills in."""

    def __init__(self, build: Build, harness: Harness, slot: Slot, output: Output, update: Update) -> None:
        self._subject, self._harness, self._slot, self._update = build.subject, harness, slot, update
        self._samples: list[Sample] = []
        self.result = Result(
            build.target.board.name,
            slot.program.strategy,
            output,
            slot.model_bytes,
            slot.ram_bytes,
            build.subject.synthetic,
        )
        update(self.result)

    def record(self, **figures: Any) -> None:
        self.result = replace(self.result, **figures)
        self._update(self.result)

    def check(self, expected: Expected) -> None:
        subject, output = self._subject, self.result.output
        is_comparison = bool(STRATEGIES[self.result.strategy].generator)  # TL2cgen sums in float32.
        answers = self._harness.predict(
            self._slot, subject.checked, lambda rows: self.record(rows=self.result.rows + int(rows))
        )
        self.record(
            rows=len(answers),
            mismatches=expected.mismatches(output, answers, in_float32=is_comparison),
            checked_against="trainer" if expected.by_trainer else "model file",
            accuracy=_accuracy(subject, output, answers),
            rmse=_rmse(subject, output, answers),
        )

    @property
    def timed(self) -> Rows:
        return self._subject.timed

    @cached_property
    def _timer(self) -> Timer:
        return self._harness.timer(self._slot, self.timed)

    def time(self, seconds: float) -> bool:
        """Takes one more sample, and says whether that makes `seconds`."""
        timer = self._timer
        self._samples.append(timer.sample(min(seconds, _SLICE_SECONDS)))
        total = Sample.total(self._samples)
        trace: list[Any]
        if total.seconds is None:
            trace = [part.mean() for part in np.array_split(timer.per_row, min(_TRACE_POINTS, timer.rows))]
        else:
            trace = [sample.predictions_per_second for sample in self._samples]
        self.record(
            timed_rows=timer.rows,
            predictions_per_second=total.predictions_per_second,
            instructions_per_prediction=total.instructions_per_prediction,
            cycles_per_prediction=total.cycles_per_prediction,
            clock_hz=total.clock_hz,
            unit=timer.unit,
            p99=timer.p99,
            maximum=timer.maximum,
            loop_cost=timer.loop_cost,
            trace=tuple(map(float, trace)),
        )
        return total.seconds is None or total.seconds >= seconds


class _StreamedRun(_Run):
    """For a model of samples. A row is a window, and a prediction is one hop through `push_hop`."""

    def check(self, expected: Expected) -> None:
        subject, output, program = self._subject, self.result.output, self._slot.program
        assert isinstance(program, streaming.Streamed)
        windows = subject.windows
        got = streaming.replies(
            self._harness,
            self._slot,
            windows.samples,
            windows.starts,
            lambda hops: self.record(rows=min(len(windows.starts), self.result.rows + int(hops))),
        )
        features = compute.values(program.frontend, windows.samples, windows.starts)
        unknown, accuracy = got.answers == UNKNOWN, None
        wrong = (got.checksums != samples.checksums(features)) | (unknown != windows.unknown)
        wrong |= got.answers == PENDING
        if subject.signature.classes:
            wrong |= ~unknown & expected.wrong("label", got.answers)
            accuracy = _accuracy(subject, "label", got.answers)
        if output != "label":
            wrong |= expected.wrong(output, got.outputs)
        self.record(
            rows=len(wrong),
            mismatches=int(wrong.sum()),
            checked_against="trainer" if expected.by_trainer else "model file",
            accuracy=accuracy,
            rmse=_rmse(subject, output, got.outputs),
            unknown=float(unknown.mean()),
        )

    @property
    def timed(self) -> Rows:
        windows = self._subject.windows
        return streaming.timed_rows(windows.frontend, windows.samples, windows.starts[: len(super().timed)])


def _time_in_turns(runs: Sequence[_Run], seconds: float) -> None:
    """Short turns, so that a change in the machine's load falls on every strategy alike."""
    while runs:
        runs = [one for one in runs if not one.time(seconds)]


def _accuracy(subject: LoadedModel, output: Output, answers: Any) -> float | None:
    signature, truth = subject.signature, subject.labels
    if truth is None or not signature.classes or np.isnan(truth).all():
        return None
    if output == "scores":
        threshold = signature.link(np.full((1, signature.outputs), signature.label_threshold))[0, 0]
        signature = replace(signature, label_threshold=float(threshold))
    labels = answers if output == "label" else signature.labels(answers)
    return float((labels == truth)[~np.isnan(truth)].mean())


def _rmse(subject: LoadedModel, output: Output, answers: Any) -> float | None:
    signature, truth = subject.signature, subject.labels
    if truth is None or signature.classes or signature.outputs > 1 or np.isnan(truth).all():
        return None
    scores = signature.link(answers.astype(np.float64)) if output == "margins" else answers
    error = float(np.sqrt(np.mean((scores[:, 0] - truth)[~np.isnan(truth)] ** 2)))
    return error if math.isfinite(error) else None


def _display_line(result: Result) -> str:
    figure = "WRONG" if result.mismatches else f"{result.predictions_per_second or math.nan:,.0f}/s"
    return f"{result.strategy} {figure}"
