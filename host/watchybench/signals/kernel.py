"""Writes the features' definitions out as statements of C or of MicroPython's viper.

The templates put these statements in their functions, and give them these names:

    p         the current block's samples          now       the current hop's sums
    i         the current block's number           sums      every hop's sums, one hop after another
    last      each carried loop's previous block   oldest    the sums of the window's first hop
    features  the model's row
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from watchybench.signals import features as definitions
from watchybench.signals.features import SUMS, Stream, Sum, Value, WindowFeature
from watchybench.signals.layout import Layout, Loop

_STARTS = {"add": 0, "minimum": 2**29, "maximum": -(2**29)}
_MOST_UNROLLED_HOPS = 4


def _operator(symbol: str, neutral: int | None = None, swapped: bool = False) -> Callable[..., "Code"]:
    def apply(self: "Code", other: Value) -> "Code":
        if isinstance(other, int) and other == neutral:
            return self
        a, b = (other, self) if swapped else (self, other)
        return Code(f"({a} {self.writer.divide if symbol == '/' else symbol} {b})", self.writer)

    return apply


@dataclass(frozen=True)
class Code:
    """An int32 expression. Only values from zero up are divided, where C and Python round alike."""

    text: str
    writer: "Writer"

    def __str__(self) -> str:
        return self.text

    __add__, __sub__, __rsub__ = _operator("+", 0), _operator("-", 0), _operator("-", swapped=True)
    __mul__, __floordiv__, __rshift__ = _operator("*", 1), _operator("/", 1), _operator(">>", 0)
    __and__, __or__, __xor__ = _operator("&"), _operator("|"), _operator("^")


def _bare(value: Value) -> str:
    text = str(value)
    return text[1:-1] if text.startswith("(") else text


class Writer:
    """An Arithmetic that collects statements of C."""

    divide = "/"

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: dict[str, Code] = {}

    def declare(self, name: str, value: Value) -> Code:
        self.lines.append(f"int32_t {name} = {_bare(value)};")
        return Code(name, self)

    def assign(self, target: Value, value: Value) -> None:
        self.lines.append(f"{target} = {_bare(value)};")

    def word(self, array: str, index: object) -> Code:
        return Code(f"{array}[{index}]", self)

    def sample(self, index: int) -> Code:
        return Code(f"WIDE(p[{index}])", self)

    def stored(self, array: str, index: str) -> Code:
        """Reads a block that an earlier loop stored."""
        return Code(f"WIDE({array}[{index}])", self)

    def store(self, array: str, value: Value) -> None:
        self.assign(f"{array}[i]", f"{'NARROW' if array.startswith('n') else ''}({value})")

    def kept(self, a: Value) -> Value:
        if isinstance(a, int) or a.text.isidentifier():
            return a
        if a.text not in self._names:
            self._names[a.text] = self.declare(f"t{len(self.lines)}", a)
        return self._names[a.text]

    def _choose(self, a: Value, symbol: str, b: Value, otherwise: Value) -> Value:
        """Returns `a` if it compares so with `b`."""
        return self.declare(f"t{len(self.lines)}", f"{a} {symbol} {b} ? {a} : {otherwise}")

    def minimum(self, a: Value, b: Value) -> Value:
        return self._choose(self.kept(a), "<", self.kept(b), self.kept(b))

    def maximum(self, a: Value, b: Value) -> Value:
        return self._choose(self.kept(a), ">", self.kept(b), self.kept(b))

    def absolute(self, a: Value) -> Value:
        return self._choose(self.kept(a), ">=", 0, 0 - self.kept(a))

    def combined(self, kind: str, a: Value, b: Value) -> Value:
        combine = SUMS[kind].combine
        return a + b if combine == "add" else getattr(self, combine)(a, b)


class ViperWriter(Writer):
    """Viper's pointers read unsigned values, and its integers may have 64 bits, so each load is signed."""

    divide = "//"

    def declare(self, name: str, value: Value) -> Code:
        self.assign(name, value)
        return Code(name, self)

    def assign(self, target: Value, value: Value) -> None:
        # On Xtensa, MicroPython 1.25 stores the wrong register at a constant index.
        if constant := re.fullmatch(r"(\w+)\[(\d+)\]", str(target)):
            self.lines.append(f"at = {constant[2]}")
            target = f"{constant[1]}[at]"
        self.lines.append(f"{target} = {_bare(value)}")

    def word(self, array: str, index: object) -> Code:
        return Code(f"({array}[{index}] << spare >> spare)", self)

    def sample(self, index: int) -> Code:
        return Code(f"((p[{index}] ^ 32768) - 32768)", self)

    def stored(self, array: str, index: str) -> Code:
        return self.word("scratch", f"_{array.upper()} + {index}")

    def store(self, array: str, value: Value) -> None:
        self.assign(f"scratch[_{array.upper()} + i]", value)

    def _choose(self, a: Value, symbol: str, b: Value, otherwise: Value) -> Value:
        chosen = self.declare(f"t{len(self.lines)}", otherwise)
        self.lines += [f"if {a} {symbol} {b}:", f"    {chosen} = {a}"]
        return chosen


@dataclass
class _Block:
    """The block that a loop is at."""

    kernel: "Kernel"
    write: Writer
    loop: Loop
    index: str
    is_stored: bool = False

    @property
    def stream(self) -> Stream:
        return self.loop.streams[0]

    @cached_property
    def value(self) -> Value:
        blocks = []
        for channel, source in zip(self.stream.channels, self.loop.sources, strict=True):
            if source is None:
                parts = [self.sample(place, channel) for place in range(self.loop.step)]
            else:
                count, array = self.loop.step // source.step, self.kernel.array("v", source)
                first = f"{count} * i + " if self.index == "i" else ""
                places = [self.index] if count == 1 else [f"{first}{place}" for place in range(count)]
                parts = [self.write.stored(array, place) for place in places]
            blocks.append(Code(f"({' + '.join(map(str, parts))})", self.write))
        whole = definitions.stream_value(self.write, self.stream, blocks)
        return self.write.declare("value", whole)

    @property
    def previous(self) -> Value:
        return Code("previous", self.write)

    @cached_property
    def narrow(self) -> Value:
        if self.is_stored:
            return self.write.stored(self.kernel.array("n", self.loop), self.index)
        top = definitions.narrow_top(self.kernel.layout.frontend.most_blocks(self.stream))
        return definitions.narrowed(self.write, self.stream, self.value, top)

    def sample(self, place: int, channel: int | None = None) -> Value:
        channel = self.stream.channels[0] if channel is None else channel
        return self.write.sample(place * len(self.kernel.layout.frontend.channels) + channel)


@dataclass(frozen=True)
class LoopText:
    title: str
    trips: int
    """How many blocks one unit of samples has."""
    stride: int
    """How far `p` moves for each block, or zero if the loop does not read it."""
    before: list[str]
    edge: list[str]
    """These run first, but only at the start of a hop."""
    body: list[str]
    after: list[str]


class Kernel:
    """The parts of a layout's code, in one language."""

    def __init__(self, layout: Layout, writer: type[Writer]) -> None:
        self.layout, self._writer = layout, writer
        self._place = {one: place for place, one in enumerate(layout.sums)}
        self._edge = {one: place for place, one in enumerate(layout.edges, len(layout.sums))}
        self._number = {loop: number for number, loop in enumerate(layout.loops)}

    def array(self, prefix: str, loop: Loop) -> str:
        return f"{prefix}{self._number[loop]}"

    @property
    def arrays(self) -> dict[str, int]:
        """The length of each array of stored blocks. Those of narrowed values start with an n."""
        samples = self.layout.units_a_call * self.layout.unit
        return {
            self.array(prefix, loop): samples // loop.step
            for loop in self.layout.loops
            for prefix, is_stored in (("v", loop.stores_value), ("n", loop.stores_narrow))
            if is_stored
        }

    @property
    def starts(self) -> list[int]:
        """What each of a hop's sums starts from."""
        return [_STARTS[SUMS[one.kind].combine] for one in self.layout.sums]

    @property
    def loops(self) -> list[LoopText]:
        return [self._loop(loop) for loop in self.layout.loops]

    def _blocks(self, loop: Loop, write: Writer, index: str) -> list[_Block]:
        if len(loop.streams) == 1:
            return [_Block(self, write, loop, index)]
        return [_Block(self, write, source, index, is_stored=True) for source in loop.sources if source]

    def _loop(self, loop: Loop) -> LoopText:
        before, edge, body, after = (self._writer() for _ in range(4))
        blocks, first = self._blocks(loop, body, "i"), self._blocks(loop, edge, "0")
        for number, one in enumerate(loop.sums):
            name, term = f"sum{number}", SUMS[one.kind].term
            before.declare(name, before.word("now", self._place[one]))
            body.assign(name, body.combined(one.kind, Code(name, body), term(body, *blocks)))
            after.assign(f"now[{self._place[one]}]", name)
            if one in self._edge:
                edge.assign(f"now[{self._edge[one]}]", term(edge, *first))
        if loop.stores_value:
            body.store(self.array("v", loop), blocks[0].value)
        if loop.stores_narrow:
            body.store(self.array("n", loop), blocks[0].narrow)
        if loop.looks_back:
            place = self.layout.carried.index(loop)
            before.declare("previous", before.word("last", place))
            body.assign("previous", blocks[0].value)
            after.assign(f"last[{place}]", "previous")
        channels = self.layout.frontend.channels
        reads_samples = None in loop.sources or any(one.kind == "jitter" for one in loop.sums)
        title = WindowFeature(", ".join(one.kind for one in loop.sums) or "blocks", loop.streams).name(
            channels
        )
        stride = reads_samples * loop.step * len(channels)
        parts = (writer.lines for writer in (before, edge, body, after))
        return LoopText(title, self.layout.unit // loop.step, stride, *parts)

    @property
    def gathers_in_a_loop(self) -> bool:
        return self.layout.frontend.hops > _MOST_UNROLLED_HOPS

    def gathering(self) -> list[tuple[int, list[str]]]:
        """Returns each sum's place, and the body of a loop over the hops that combines it in `whole`."""
        found = []
        for one, place in self._place.items():
            write = self._writer()
            write.assign("whole", write.combined(one.kind, Code("whole", write), write.word("sums", "i")))
            found.append((place, write.lines))
        return found

    def ending(self) -> tuple[list[str], str]:
        """Returns the statements that fill in `features`, and an expression that is negative if unknown.

        Where `gathers_in_a_loop`, they read the combined sums from `gathered`.
        """
        write, frontend = self._writer(), self.layout.frontend
        window = _Window(self, write)
        values: dict[WindowFeature, Value] = {}

        def value(feature: WindowFeature) -> Value:
            if feature not in values:
                values[feature] = write.kept(feature.value(write, window))
            return values[feature]

        for place, feature in enumerate(() if frontend.is_raw else frontend.features):
            write.assign(f"features[{place}]", value(feature))
        verdict = frontend.guard.verdict(write, value, frontend.window) if frontend.guard else 0
        return write.lines, str(verdict)

    def whole(self, write: Writer, one: Sum) -> Value:
        """Returns a sum over the window."""
        place, words = self._place[one], self.layout.words_a_hop
        total: Any = write.word("gathered" if self.gathers_in_a_loop else "sums", place)
        for hop in range(1, 0 if self.gathers_in_a_loop else self.layout.frontend.hops):
            total = write.combined(one.kind, total, write.word("sums", hop * words + place))
        return write.kept(total - write.word("oldest", self._edge[one]) if one in self._edge else total)


class _Window:
    def __init__(self, kernel: Kernel, write: Writer) -> None:
        self._kernel, self._write = kernel, write
        self._sums: dict[Sum, Value] = {}

    def sum(self, kind: str, *streams: Stream) -> Value:
        if (key := Sum(kind, streams)) not in self._sums:
            self._sums[key] = self._kernel.whole(self._write, key)
        return self._sums[key]

    def blocks(self, stream: Stream) -> int:
        return self._kernel.layout.frontend.window // stream.step
