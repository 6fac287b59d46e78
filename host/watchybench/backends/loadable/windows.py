"""The features of a model of samples, as a program for the small interpreter in wbm_samples.c.

The definitions in signals/ use only Python's operators, so given a `_Register` they write this program. It
has a pass for each size of block, which adds up that size's sums, and then one pass for the formulas.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property
from typing import Any

import numpy as np

from watchybench.backends.table.encoding import ALL_ONES
from watchybench.signals import features as definitions
from watchybench.signals.features import SUMS, Stream, Sum
from watchybench.signals.frontend import Frontend

MOST_REGISTERS = 2**16
_FORMULAS = 0
"""This stands for the last pass, where a step stands for any other."""


class _Operation(IntEnum):
    ADD = 0
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    SHIFT = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    MINIMUM = auto()
    MAXIMUM = auto()
    DISTANCE = auto()
    ADD_AFTER_FIRST = auto()
    BLOCK = auto()
    SAMPLE = auto()


_COMBINE = {
    "add": (_Operation.ADD, 0),
    "minimum": (_Operation.MINIMUM, 2**31 - 1),
    "maximum": (_Operation.MAXIMUM, -(2**31)),
}


def _operator(operation: _Operation, *, reflected: bool = False) -> Callable[[Any, Any], "_Register"]:
    def apply(own: "_Register", other: Any) -> "_Register":
        return own.program.result(operation, *((other, own) if reflected else (own, other)))

    return apply


@dataclass(frozen=True)
class _Register:
    program: "_Program"
    number: int

    __add__ = __radd__ = _operator(_Operation.ADD)
    __sub__, __rsub__ = _operator(_Operation.SUBTRACT), _operator(_Operation.SUBTRACT, reflected=True)
    __mul__ = __rmul__ = _operator(_Operation.MULTIPLY)
    __floordiv__, __rshift__ = _operator(_Operation.DIVIDE), _operator(_Operation.SHIFT)
    __and__, __or__, __xor__ = _operator(_Operation.AND), _operator(_Operation.OR), _operator(_Operation.XOR)


@dataclass(eq=False)
class _Block:
    program: "_Program"
    stream: Stream

    @cached_property
    def value(self) -> _Register:
        blocks = [self.program.read(_Operation.BLOCK, channel) for channel in self.stream.channels]
        found: _Register = definitions.stream_value(self.program, self.stream, blocks)
        return found

    @cached_property
    def previous(self) -> _Register:
        self.program.carried.append((kept := self.program.fresh(), self.value))
        return kept

    @cached_property
    def narrow(self) -> Any:
        top = definitions.narrow_top(self.program.frontend.most_blocks(self.stream))
        return definitions.narrowed(self.program, self.stream, self.value, top)

    def sample(self, place: int) -> _Register:
        return self.program.read(_Operation.SAMPLE, self.stream.channels[0], place)


class _Program:
    """This is both the Arithmetic and the Window of the definitions. No result is computed twice."""

    def __init__(self, frontend: Frontend, bias: int) -> None:
        self.frontend = frontend
        self.first_values = [0] * (len(frontend.features) + 1)
        """The first registers get the model's row, and then the guard's verdict."""
        self.passes: dict[int, list[int]] = {}
        self.carried: list[tuple[_Register, _Register]] = []
        self._known: dict[object, _Register] = {}
        self._sums: dict[Sum, _Register] = {}
        sums = dict.fromkeys(one for feature in frontend.all_features for one in feature.sums)
        for step in sorted({one.streams[0].step for one in sums}):
            self._add_pass(step, [one for one in sums if one.streams[0].step == step])
        self._step = _FORMULAS
        for place, feature in enumerate(frontend.features):
            self._write(_Operation.ADD, place, self._number(feature.value(self, self)), self._number(bias))
        if frontend.guard:
            verdict = frontend.guard.verdict(self, lambda one: one.value(self, self), frontend.window)
            self._write(_Operation.OR, len(frontend.features), verdict.number, verdict.number)

    def _add_pass(self, step: int, sums: list[Sum]) -> None:
        self._step, self.carried = step, []
        blocks = {stream: _Block(self, stream) for one in sums for stream in one.streams}
        for one in sums:
            kind = SUMS[one.kind]
            operation, first_value = _COMBINE[kind.combine]
            term = kind.term(self, *(blocks[stream] for stream in one.streams))
            self._sums[one] = total = self.fresh(first_value)
            operation = _Operation.ADD_AFTER_FIRST if kind.looks_back else operation
            self._write(operation, total.number, total.number, term.number)
        for kept, value in self.carried:
            self._write(_Operation.OR, kept.number, value.number, value.number)

    def fresh(self, first_value: int = 0) -> _Register:
        self.first_values.append(first_value & ALL_ONES)
        return _Register(self, len(self.first_values) - 1)

    def _number(self, value: _Register | int) -> int:
        if isinstance(value, _Register):
            return value.number
        if value not in self._known:
            self._known[value] = self.fresh(int(value))
        return self._known[value].number

    def _write(self, operation: _Operation, target: int, a: int, b: int) -> None:
        self.passes.setdefault(self._step, []).extend((operation | target << 16, a | b << 16))

    def read(self, operation: _Operation, a: int, b: int = 0) -> _Register:
        """Returns the result of an instruction whose operands are given as they are written."""
        if (key := (self._step, operation, a, b)) not in self._known:
            self._known[key] = self.fresh()
            self._write(operation, self._known[key].number, a, b)
        return self._known[key]

    def result(self, operation: _Operation, a: _Register, b: _Register | int) -> _Register:
        if b == 0 and operation in (_Operation.ADD, _Operation.SUBTRACT, _Operation.SHIFT):
            return a
        return self.read(operation, self._number(a), self._number(b))

    def minimum(self, a: Any, b: Any) -> _Register:
        return self.result(_Operation.MINIMUM, a, b)

    def maximum(self, a: Any, b: Any) -> _Register:
        return self.result(_Operation.MAXIMUM, a, b)

    def absolute(self, a: Any) -> _Register:
        return self.result(_Operation.DISTANCE, a, 0)

    def kept(self, a: Any) -> Any:
        return a

    def sum(self, kind: str, *streams: Stream) -> _Register:
        return self._sums[Sum(kind, streams)]

    def blocks(self, stream: Stream) -> int:
        return self.frontend.window // stream.step


@dataclass(frozen=True)
class Windows:
    frontend: Frontend
    bias: int
    """The forest takes each feature plus this, as the bits of a float."""

    @cached_property
    def _program(self) -> _Program:
        return _Program(self.frontend, self.bias)

    @property
    def registers(self) -> int:
        return len(self._program.first_values)

    @property
    def memory_bytes(self) -> int:
        """What `wbm_stream_open` needs: the registers, and one window of samples."""
        return 4 * self.registers + 2 * self.frontend.window * len(self.frontend.channels)

    def words(self) -> list[int]:
        frontend, program = self.frontend, self._program
        rate, *scales = np.array([frontend.rate or 0, *frontend.scales], "<f4").view("<u4").tolist()
        words = [len(frontend.channels), frontend.window, frontend.hop, self.registers, rate, *scales]
        words += program.first_values
        for step, instructions in program.passes.items():
            words += step or frontend.window, len(instructions) // 2, *instructions
        return words
