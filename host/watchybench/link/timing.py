"""Timing one model on one set of rows. Every figure includes the call and the loop around it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from watchybench.link.device import IDLE, Device, Unit
from watchybench.link.frames import Kind
from watchybench.model.arrays import Doubles

_LONGEST_REQUEST_SECONDS = 5.0
_IDLE_SECONDS = 0.01
_PASSES = {"instructions": (0, 1), "cycles": (1, 1), "nanoseconds": (2, 3)}
"""For the rows' own costs: how many passes warm the caches, and how many are counted."""


@dataclass(frozen=True)
class Sample:
    """Whole passes over the timed rows. What the machine cannot measure is None."""

    predictions: int
    seconds: float | None = None
    instructions: int | None = None
    cycles: int | None = None
    clock_hz: int | None = None

    @property
    def predictions_per_second(self) -> float | None:
        return self.predictions / self.seconds if self.seconds else None

    @property
    def instructions_per_prediction(self) -> float | None:
        return None if self.instructions is None else self.instructions / self.predictions

    @property
    def cycles_per_prediction(self) -> float | None:
        return None if self.cycles is None else self.cycles / self.predictions

    @staticmethod
    def total(samples: Sequence["Sample"]) -> "Sample":
        """Several samples of one timer, as one."""
        sums = {
            name: sum(getattr(sample, name) for sample in samples)
            for name in ("predictions", "seconds", "instructions", "cycles")
            if getattr(samples[0], name) is not None
        }
        return replace(samples[0], **sums)


class Timer:
    def __init__(self, device: Device, slot: int, data: bytes, rows: int) -> None:
        self._device, self._slot, self._data = device, slot, data
        self.rows = rows
        self.unit: Unit = device.unit

    def sample(self, seconds: float = 1.0) -> Sample:
        """Whole passes for at least `seconds`. An emulator's one pass is exact, so it does not wait."""
        if self.unit == "instructions":
            return Sample(self.rows, instructions=int(self.per_row.sum()))
        if seconds > _LONGEST_REQUEST_SECONDS:
            return Sample.total([self.sample(seconds / 2), self.sample(seconds / 2)])
        rate = self._device.ticks_per_second
        pass_seconds = float(self.per_row.sum()) / rate
        self._device.load(self._data)
        timing = self._device.time(self._slot, self.rows, seconds, pass_seconds)
        if self.unit == "nanoseconds":
            return Sample(timing.passes * self.rows, timing.ticks / rate)
        return Sample(timing.passes * self.rows, timing.microseconds / 1e6, None, timing.ticks, rate)

    @cached_property
    def per_row(self) -> Doubles:
        """Each row's cost in `unit`: exact on an emulator, and elsewhere the middle of a few warm passes."""
        reading_the_counter = float(np.median(self._counts(self._slot | IDLE))) - self.loop_cost
        warming, counted = _PASSES[self.unit]
        passes = [self._counts(self._slot) for _ in range(warming + counted)][warming:]
        return np.asarray(np.maximum(np.median(passes, axis=0) - reading_the_counter, self.loop_cost))

    @property
    def p99(self) -> float:
        return float(np.quantile(self.per_row, 0.99, method="inverted_cdf"))

    @property
    def maximum(self) -> float:
        return float(self.per_row.max())

    @cached_property
    def loop_cost(self) -> float:
        """What a prediction would cost, in `unit`, if the model's function were empty."""
        if self.unit == "instructions":
            one, two = (self._device.time(self._slot | IDLE, rows, 0).ticks for rows in (1, 2))
            return float(round(two * self._device.units_per_tick) - round(one * self._device.units_per_tick))
        timing = self._device.time(self._slot | IDLE, self.rows, _IDLE_SECONDS)
        return timing.ticks / (timing.passes * self.rows)

    def _counts(self, slot: int) -> Doubles:
        self._device.load(self._data)
        ticks = np.frombuffer(b"".join(self._device.each_row(Kind.COUNT, slot, self.rows, 1)), "<u4")
        return np.asarray(np.rint(ticks * self._device.units_per_tick), np.float64)
