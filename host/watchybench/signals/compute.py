"""The features of many windows at once, in NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from watchybench.errors import InputError
from watchybench.signals import features as definitions
from watchybench.signals.features import SUMS, Stream, Sum, WindowFeature
from watchybench.signals.frontend import Frontend, Samples

Integers = NDArray[np.int32]
Places = NDArray[np.int64]

_VALUES_AT_ONCE = 1 << 19


class _NumPy:
    minimum, maximum, absolute = np.minimum, np.maximum, np.absolute

    @staticmethod
    def kept(a: Any) -> Any:
        return a


NUMPY: Any = _NumPy()


def window_starts(bounds: Places, window: int, hop: int) -> tuple[Places, Places]:
    """Returns each window's first sample and recording. Recording i ends where i + 1 starts, in `bounds`."""
    counts = np.maximum(0, (np.diff(bounds) - window) // hop + 1)
    recording = np.repeat(np.arange(len(counts)), counts)
    place = np.arange(len(recording)) - (np.cumsum(counts) - counts)[recording]
    return bounds[recording] + place * hop, recording


@dataclass(eq=False)
class _Blocks:
    """All the blocks of one stream."""

    run: "Run"
    stream: Stream

    @cached_property
    def value(self) -> Integers:
        blocks = [self.run.channel_blocks(channel, self.stream.step) for channel in self.stream.channels]
        found: Integers = definitions.stream_value(NUMPY, self.stream, blocks)
        return found

    @property
    def previous(self) -> Integers:
        return np.roll(self.value, 1)

    @cached_property
    def narrow(self) -> Integers:
        top = definitions.narrow_top(self.run.frontend.most_blocks(self.stream))
        return np.asarray(definitions.narrowed(NUMPY, self.stream, self.value, top))

    def sample(self, place: int) -> Integers:
        return self.run.channel_blocks(self.stream.channels[0], 1)[place :: self.stream.step]


class Run:
    """Some windows. Only the segments that they cover are kept, and those that they share are kept once."""

    def __init__(self, frontend: Frontend, samples: Samples, starts: Places) -> None:
        self.frontend, segment = frontend, frontend.segment
        self._segments = frontend.window // segment
        apart = np.diff(starts, prepend=starts[0] - frontend.window)
        shares = (apart > 0) & (apart < frontend.window) & (apart % segment == 0)
        fresh = np.where(shares, apart // segment, self._segments)
        ends = np.cumsum(fresh)
        self._first = ends - self._segments
        owner = np.repeat(np.arange(len(starts)), fresh)
        begins = starts[owner] + (np.arange(ends[-1]) - self._first[owner]) * segment
        kept = samples.take((begins[:, None] + np.arange(segment)).ravel(), axis=0)
        self._blocks = {(channel, 1): own for channel, own in enumerate(kept.T.astype(np.int32, order="C"))}
        self._streams: dict[Stream, _Blocks] = {}
        self._sums: dict[Sum, Integers] = {}

    def channel_blocks(self, channel: int, step: int) -> Integers:
        if (channel, step) not in self._blocks:
            self._blocks[channel, step] = _reduced(np.add, self._blocks[channel, 1], step)
        return np.asarray(self._blocks[channel, step])

    def stream(self, stream: Stream) -> _Blocks:
        return self._streams.setdefault(stream, _Blocks(self, stream))

    def blocks(self, stream: Stream) -> int:
        return self.frontend.window // stream.step

    def sample(self, channel: int, place: int) -> Integers:
        return np.asarray(self._blocks[channel, 1].take(self._first * self.frontend.segment + place))

    def sum(self, kind: str, *streams: Stream) -> Integers:
        if (key := Sum(kind, streams)) not in self._sums:
            how, each = SUMS[kind], self.frontend.segment // streams[0].step
            terms, combine = how.term(NUMPY, *map(self.stream, streams)), getattr(np, how.combine)
            parts = _reduced(combine, terms, each)
            if combine is np.add:
                running = np.append(0, np.cumsum(parts, dtype=np.int64))
                whole = running[self._first + self._segments] - running[self._first]
            else:
                whole = combine.reduce(sliding_window_view(parts, self._segments)[self._first], axis=1)
            self._sums[key] = (whole - terms[self._first * each] if how.looks_back else whole).astype(
                np.int32
            )
        return self._sums[key]


def _reduced(combine: np.ufunc, values: Integers, size: int) -> Integers:
    """Combines each `size` neighbours into one value."""
    if size == 1:
        return values
    return np.asarray(combine.reduceat(values, np.arange(0, len(values), size), dtype=np.int32))


def values(
    frontend: Frontend, samples: Samples, starts: Places, features: Sequence[WindowFeature] | None = None
) -> Integers:
    """Returns windows by features, for the windows that begin at `starts`. The default is the model's row."""
    features = frontend.features if features is None else features
    found = np.empty((len(starts), len(features)), np.int32)
    count = max(16, _VALUES_AT_ONCE // (frontend.window * len(frontend.channels)))
    for first in range(0, len(starts), count):
        run = Run(frontend, samples, starts[first : first + count])
        for column, feature in enumerate(features):
            found[first : first + count, column] = feature.value(NUMPY, run)
    return found


def is_unknown(
    frontend: Frontend, features: Sequence[WindowFeature], rows: NDArray[Any]
) -> NDArray[np.bool_]:
    """Says which windows the guard refuses. `rows` hold these `features`, among which are the guard's."""
    if frontend.guard is None:
        return np.zeros(len(rows), bool)
    column = {feature: place for place, feature in enumerate(features)}
    verdict = frontend.guard.verdict(
        NUMPY, lambda one: rows[:, column[one]].astype(np.int64), frontend.window
    )
    return np.asarray(verdict < 0)


def rows_and_unknown(
    frontend: Frontend, samples: Samples, starts: Places
) -> tuple[Integers, NDArray[np.bool_]]:
    """Returns the model's row for each window, and whether the guard refuses that window."""
    features = (*frontend.features, *(frontend.guard.features if frontend.guard else ()))
    found = values(frontend, samples, starts, features)
    return found[:, : len(frontend.features)], is_unknown(frontend, features, found)


def samples_of(frontend: Frontend, x: Any) -> tuple[Samples, Places]:
    """Takes a recording or some windows from a Python user, and returns samples and windows' starts."""
    names, window = list(frontend.channels), frontend.window
    if hasattr(x, "columns") and set(names) <= set(x.columns):
        x = x[names]
    try:
        given = np.asarray(x, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The samples must be numbers, for the channels {', '.join(names)}.") from error
    if given.ndim == 1 and len(names) == 1:
        given = given[:, None]
    if given.shape[1:] not in ((len(names),), (window, len(names))):
        raise InputError(
            f"Give samples by {len(names)} channels, or windows by {window} samples by those channels. "
            f"These have the shape {given.shape}."
        )
    if np.isnan(given).any():
        raise InputError("A sample is missing. Split the recording there, since no window may span a gap.")
    samples = frontend.scaled(given.reshape(-1, len(names)))
    hop = frontend.hop if given.ndim == 2 else window
    return samples, window_starts(np.array([0, len(samples)]), window, hop)[0]
