"""The one definition of every feature.

A stream is a channel added up in blocks of `step` samples, or the magnitude of several such channels. Each
block adds a term to some sums, and a feature is a formula over a window's sums. Sums of neighbouring hops
combine, so a device touches each sample once and stores no window.

The functions here use only Python's operators and an `Arithmetic`. Given NumPy arrays they compute, and
given `kernel`'s expressions they write code.

No value leaves int32, whatever the int16 samples are. A block is at most 2^15 * step and a window has at
most 2^13 samples, so its total and its changes stay within 2^29. Only narrowed values are multiplied, and
`narrow_top` keeps the sum of their products within 2^30.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

LONGEST_WINDOW = 8192
LONGEST_STEP = 64
LARGEST_MAGNITUDE = 32767

Value = Any
"""A NumPy array, an expression of generated code, or an int."""


class Arithmetic(Protocol):
    """What the definitions need beyond the operators. NumPy itself would nearly do."""

    def minimum(self, a: Value, b: Value) -> Value: ...
    def maximum(self, a: Value, b: Value) -> Value: ...
    def absolute(self, a: Value) -> Value: ...
    def kept(self, a: Value) -> Value:
        """Returns the value, ready to be used several times."""


@dataclass(frozen=True, order=True)
class Stream:
    """One value for each block of `step` samples. The last four fields are chosen from the training data."""

    channels: tuple[int, ...]
    """One channel, or the several whose squared magnitude it is."""
    step: int
    low: int = 0
    shift: int = 0
    """The narrowed value is `(value - low) >> shift`, held between zero and `narrow_top`."""
    middle: int = 0
    """The level whose crossings are counted."""
    magnitude_shift: int = 0

    @property
    def is_magnitude(self) -> bool:
        return len(self.channels) > 1


def bits_for(count: int) -> int:
    """Returns how many more bits a sum of `count` values needs than one of them does."""
    return (count - 1).bit_length()


def narrow_top(blocks: int) -> int:
    """Returns the largest narrowed value, where the products of this many blocks are added up."""
    return min(4095, math.isqrt(2**30 // blocks))


def stream_value(do: Arithmetic, stream: Stream, blocks: Sequence[Value]) -> Value:
    """Returns the block of a stream's one channel, or the squared length of those of several.

    A test needs only the length's order, so no root is taken.
    """
    if len(blocks) == 1:
        return blocks[0]
    means = [do.kept(block >> bits_for(stream.step)) for block in blocks]
    squares = [mean * mean >> bits_for(len(means)) for mean in means]
    return do.minimum(sum(squares[1:], squares[0]) >> stream.magnitude_shift, LARGEST_MAGNITUDE)


def narrowed(do: Arithmetic, stream: Stream, value: Value, top: int) -> Value:
    return do.minimum(do.maximum((value - stream.low) >> stream.shift, 0), top)


class Block(Protocol):
    """What a sum's term may read of one block of a stream."""

    @property
    def stream(self) -> Stream: ...
    @property
    def value(self) -> Value: ...
    @property
    def previous(self) -> Value: ...
    @property
    def narrow(self) -> Value: ...
    def sample(self, place: int) -> Value: ...


@dataclass(frozen=True)
class SumKind:
    term: Callable[..., Value]
    """Takes an Arithmetic, and a Block of each of the sum's streams."""
    instructions: int
    """About what one block costs."""
    combine: Literal["add", "minimum", "maximum"] = "add"
    looks_back: bool = False
    """Whether the term reads the previous block. A window's first block then has no term."""
    is_narrow: bool = False


def _crosses(do: Arithmetic, block: Block) -> Value:
    return ((block.value - block.stream.middle) ^ (block.previous - block.stream.middle)) >> 31 & 1


SUMS = {
    "total": SumKind(lambda do, a: a.value, 1),
    "least": SumKind(lambda do, a: a.value, 1, "minimum"),
    "greatest": SumKind(lambda do, a: a.value, 1, "maximum"),
    "change": SumKind(lambda do, a: do.absolute(a.value - a.previous), 4, looks_back=True),
    "crossings": SumKind(_crosses, 5, looks_back=True),
    "jitter": SumKind(lambda do, a: do.absolute(a.sample(1) - a.sample(0)), 3),
    "narrow": SumKind(lambda do, a: a.narrow, 5, is_narrow=True),
    "squares": SumKind(lambda do, a: a.narrow * a.narrow, 2, is_narrow=True),
    "products": SumKind(lambda do, a, b: a.narrow * b.narrow, 4, is_narrow=True),
}


class Sum(NamedTuple):
    kind: str
    streams: tuple[Stream, ...]


class Window(Protocol):
    """What a feature's formula may read of one window."""

    def sum(self, kind: str, *streams: Stream) -> Value: ...
    def blocks(self, stream: Stream) -> int: ...


def _about_means(do: Arithmetic, window: Window, products: Value, a: Stream, b: Stream) -> Value:
    """Returns the sum of (a - mean of a) * (b - mean of b), exactly, with each mean rounded down."""
    count, total_a, total_b = window.blocks(a), window.sum("narrow", a), window.sum("narrow", b)
    mean_a, mean_b = do.kept(total_a // count), do.kept(total_b // count)
    return do.kept(products - mean_a * total_b - mean_b * (total_a - mean_a * count))


def _spread(do: Arithmetic, window: Window, a: Stream) -> Value:
    return _about_means(do, window, window.sum("squares", a), a, a)


def _covariance(do: Arithmetic, window: Window, a: Stream, b: Stream) -> Value:
    return _about_means(do, window, window.sum("products", a, b), a, b)


def _correlation(do: Arithmetic, window: Window, a: Stream, b: Stream) -> Value:
    """It runs from about 128, for streams that move against each other, to 384. It needs no square root."""
    both = do.kept(_spread(do, window, a) + _spread(do, window, b))
    return (_covariance(do, window, a, b) + both) // ((both >> 8) + 1)


@dataclass(frozen=True)
class FeatureKind:
    formula: Callable[..., Value]
    """Takes an Arithmetic, a Window and the feature's streams."""
    instructions: int = 0
    """About what the formula costs, once for each window."""
    streams: int = 1


def _just(kind: str) -> FeatureKind:
    return FeatureKind(lambda do, window, a: window.sum(kind, a))


FEATURES = {
    "level": _just("total"),
    "least": _just("least"),
    "greatest": _just("greatest"),
    "range": FeatureKind(lambda do, window, a: window.sum("greatest", a) - window.sum("least", a), 1),
    "change": _just("change"),
    "crossings": _just("crossings"),
    "jitter": _just("jitter"),
    "spread": FeatureKind(_spread, 9),
    "covariance": FeatureKind(_covariance, 12, streams=2),
    "correlation": FeatureKind(_correlation, 24, streams=2),
}
"""The change of a stream with a step above one is a frequency band: a Haar filter whose peak lies at
0.37 / step of the sampling rate."""


class _Nothing:
    """An Arithmetic and a Window that only note which sums a formula reads."""

    def __init__(self) -> None:
        self.read: dict[Sum, None] = {}

    def sum(self, kind: str, *streams: Stream) -> int:
        self.read[Sum(kind, streams)] = None
        return 0

    def blocks(self, stream: Stream) -> int:
        return 1

    def kept(self, a: int) -> int:
        return a


@dataclass(frozen=True, order=True)
class WindowFeature:
    kind: str
    streams: tuple[Stream, ...]

    def value(self, do: Arithmetic, window: Window) -> Value:
        return FEATURES[self.kind].formula(do, window, *self.streams)

    @property
    def sums(self) -> tuple[Sum, ...]:
        FEATURES[self.kind].formula(nothing := _Nothing(), nothing, *self.streams)
        return tuple(nothing.read)

    @property
    def channels(self) -> set[int]:
        return {channel for stream in self.streams for channel in stream.channels}

    def name(self, channels: Sequence[str]) -> str:
        """Returns a name such as `spread(x)`, `band(|x y z|)/10` or `correlation(x, y)/5`."""
        step = self.streams[0].step
        sources = (
            ("|{}|" if stream.is_magnitude else "{}").format(" ".join(channels[c] for c in stream.channels))
            for stream in self.streams
        )
        kind = "band" if self.kind == "change" and step > 1 else self.kind
        return f"{kind}({', '.join(sources)})" + f"/{step}" * (step > 1)
