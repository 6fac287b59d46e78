"""Writes a diagram as the body of a C function, like this:

    const int32_t v2 = BITS(2);         A value that is used often stays in a register.
    if (v2 < 0x40400000) {              A short side goes in the braces, where a branch can skip it.
     sum += 77; goto s5;
    }
    if (BITS(0) >= 0x40b00000) {        Otherwise the busier side does, so that only the rarer one jumps.

Against a positive threshold, a float's bits are compared as a signed integer. Against any other they are
compared as an unsigned integer, with the comparison reversed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from watchybench.backends.branching.layout import FunctionLayout
from watchybench.backends.branching.nan_checks import NanCheck, tests_sign_first
from watchybench.backends.branching.order import Item, ItemKind, in_order
from watchybench.backends.branching.slot_access import SlotAccess
from watchybench.backends.branching.step_parts import LARGEST_BYTE
from watchybench.backends.branching.sum_words import SumWords
from watchybench.emit.text import c_float
from watchybench.emit.units import unit_of
from watchybench.ir.diagram import Step, StepKind
from watchybench.ir.ensemble import Ensemble
from watchybench.ir.grid import HIGHEST_KEY
from watchybench.machines import Machine

_INDENT = "    "
_NESTING = " "
_TESTS_A_SLACK = 32
_REPAIRS = {SlotAccess.NAN_LOWEST: "nan_lowest", SlotAccess.NAN_HIGHEST: "nan_highest"}


@dataclass(frozen=True)
class Surroundings:
    """What the function around a body provides."""

    ensemble: Ensemble
    words: SumWords
    machine: Machine
    access: Sequence[SlotAccess]
    key_place: dict[int, int]
    """This is the index in `keys` of each slot that is read from there."""
    set_offsets: Sequence[int]
    walked: bool
    """This says whether the array `walked` holds the sums of some packed trees."""
    rough: bool
    """If so, only the label uses the sums, so they may always stop early."""
    endings: Mapping[int, tuple[str, str]] | None
    """This maps each result of a proof to the value to end with, and the C label to jump to."""


class Body:
    def __init__(self, function: FunctionLayout, around: Surroundings) -> None:
        self.function, self.around = function, around
        self.grid, self.lanes = around.ensemble.grid, around.ensemble.lanes
        self.sum_type = around.ensemble.fixed.sum_type
        self._has_8_bits = around.machine.word_bits < 32
        """If so, a test compares only the high bytes of a float where the others cannot matter."""
        self.lines: list[str] = []
        self.endings: set[str] = set()
        """The body jumps to these C labels, and perhaps to `saw_nan`."""
        self.checked_sides = sorted(
            {side for _, side in chain(function.checks_at_entry, *function.checks_at.values())}
        )
        scalings = sum(step.share for step in function.diagram.steps if step.kind is StepKind.STORE_SUM)
        self._holds_unit = scalings * self.lanes.width > 1.2 and len(set(around.ensemble.fixed.units)) == 1
        self._tests = 0
        self._stops: dict[str, str] = {}
        self._labels: dict[Step, str] = {}
        self._write()

    def _read(self, slot: int) -> str:
        how = self.around.access[slot]
        if how is SlotAccess.KEY:
            return f"keys[{self.around.key_place[slot]}]"
        bits = f"BITS({self.grid.slots[slot].feature})"
        return f"{_REPAIRS[how]}({bits})" if how in _REPAIRS else bits

    def _value(self, slot: int) -> str:
        return f"v{slot}" if slot in self.function.pinned else self._read(slot)

    def _operand(self, value: int, text: str) -> str:
        """Returns C for a constant that is added or compared."""
        return (
            f"LOW_REGISTER({text})"
            if self.around.machine.has_high_registers and abs(value) > LARGEST_BYTE
            else text
        )

    def _goes(self, test: int, side: int) -> str:
        """Returns the C condition under which a test goes to this side."""
        slot = self.grid.slot_of[test]
        value = self._value(slot)
        if test >= len(self.grid.thresholds):
            number = test - len(self.grid.thresholds)
            if self.grid.set_bytes(test) > 4:
                return f"{'!' * side}IN_SET({self.around.set_offsets[number]}, {value})"
            return f"{'!' * side}(UINT32_C({self.grid.set_masks[number]:#x}) >> {value} & 1)"
        key = int(self.grid.thresholds[test])
        if self.grid.takes_integers:
            return f"{value} {'>=' if side else '<'} {self._operand(key, str(key))}"
        if self._has_8_bits and key > 0 and not key & 0xFFFF:
            kind, shift = ("int16_t", 16) if key & 0xFF0000 else ("int8_t", 24)
            return f"({kind})({value} >> {shift}) {'>=' if side else '<'} {key >> shift:#x}"
        if key > 0 or self.around.access[slot] is SlotAccess.KEY:
            return f"{value} {'>=' if side else '<'} {self._operand(key, hex(key))}"
        bits = (key ^ HIGHEST_KEY) & 0xFFFFFFFF
        return f"(uint32_t){value} {'<=' if side else '>'} {self._operand(bits, f'{bits:#x}u')}"

    def _comment(self, test: int, side: int) -> str:
        if test >= len(self.grid.thresholds):
            return ""
        feature = self.grid.slots[self.grid.slot_of[test]].feature
        return f" /* x[{feature}] {'>=' if side else '<'} {self.grid.threshold_texts[test]} */"

    def _nan_check(self, check: NanCheck) -> str:
        slot, side = check
        name = ("NEGATIVE_NAN", "POSITIVE_NAN")[side]
        if not self.function.gathers and tests_sign_first(check, self.grid):
            name = "SIGN_FIRST"
        return f"{'GATHER' if self.function.gathers else 'CHECK'}_{name}({self._value(slot)});"

    def _lane(self, lane: int) -> str:
        return self.around.words.value("sum", lane) if self.lanes.width > 1 else "sum"

    def _update(self, word: int, operator: str, value: int) -> str:
        target = f"sum[{word}]" if self.lanes.width > 1 else "sum"
        pinned = len(self.around.words) == 1 and self.sum_type == "int32_t"
        text = self._operand(value, str(value)) if operator == "+=" and self.sum_type == "int32_t" else value
        return f"{target} {operator} {text};" + f" HERE({target});" * pinned

    def _store(self, output: int, terms: list[str], value: int) -> str:
        ensemble = self.around.ensemble
        terms = terms + [f"walked[{output}]"] * self.around.walked
        if not terms:
            return f"out[{output}] = {c_float(value * ensemble.fixed.units[output])};"
        total = " + ".join(terms + [str(value)] * bool(value))
        unit = "unit" if self._holds_unit else unit_of(ensemble, output)
        return f"out[{output}] = SCALED({total}, {unit});"

    def _end(self, value: str, label: str) -> str:
        self.endings.add(label)
        return f"result = {value}; HERE(result); goto {label};"

    def _stop(self, result: str) -> str:
        return self._stops.setdefault(result, f"stop{len(self._stops)}")

    def _statements(self, step: Step) -> list[str]:
        lanes, words = list(enumerate(self.lanes.split(step.value))), self.around.words
        match step.kind:
            case StepKind.SET:
                return [
                    self._update(n, "=", word) for n, word in enumerate(words.of(step.value, biased=True))
                ]
            case StepKind.ADD:
                return [self._update(n, "+=", word) for n, word in enumerate(words.of(step.value)) if word]
            case StepKind.STORE:
                return [self._store(step.index + lane, [], value) for lane, value in lanes]
            case StepKind.STORE_SUM:
                return [self._store(step.index + lane, [self._lane(lane)], value) for lane, value in lanes]
            case StepKind.STOP_BELOW:
                return [f"if (sum < {step.value} && may_stop) goto {self._stop('LOST')};"]
            case StepKind.STOP_ABOVE:
                won = self._stop(f"WON + {step.index}")
                is_vector = self.lanes.width > 1
                above = words.exceeds("sum", step.index, step.value) if is_vector else f"sum > {step.value}"
                return [f"if ({above}{'' if self.around.rough else ' && may_stop'}) goto {won};"]
            case StepKind.RESULT:
                endings = self.around.endings
                return [self._end(*endings[step.value]) if endings else "goto done;"]
            case StepKind.END if self.lanes.width > 1:
                return [*(f"carried[{n}] = sum[{n}];" for n in range(len(words))), self._end("0", "done")]
            case StepKind.END:
                return [self._end("sum", "done")]
            case _:
                return []

    def _label(self, step: Step) -> str:
        return self._labels.setdefault(step, f"s{len(self._labels)}")

    def _item(self, item: Item) -> list[str]:
        step, side, pad = item.step, item.side, _INDENT + _NESTING * item.depth
        match item.kind:
            case ItemKind.EXIT:
                return [pad + self._nan_check(one) for one in self.function.checks_at.get((step, side), ())]
            case ItemKind.STEP:
                return [pad + statement for statement in self._statements(step)]
            case ItemKind.CLOSE:
                return [pad + "}"]
            case ItemKind.JUMP:
                return [f"{pad}goto {self._label(step)};"]
            case ItemKind.LABEL:
                return [f"{self._label(step)}:"]
        self._tests += 1
        slack = [f"{pad}SLACK;"] * (self._has_8_bits and not self._tests % _TESTS_A_SLACK)
        then = "{" if item.kind is ItemKind.OPEN else f"goto {self._label(step)};"
        return [*slack, f"{pad}if ({self._goes(step.index, side)}) {then}{self._comment(step.index, side)}"]

    def _write(self) -> None:
        function = self.function
        for slot in function.pinned:
            kind = "value_t" if self.around.access[slot] is SlotAccess.INTEGER else "int32_t"
            self.lines.append(f"{_INDENT}const {kind} v{slot} = {self._read(slot)};")
        if self._holds_unit:
            self.lines.append(f"{_INDENT}float unit = {unit_of(self.around.ensemble, 0)}; HOLD(unit);")
        self.lines += (_INDENT + self._nan_check(check) for check in function.checks_at_entry)
        for item in in_order(function.diagram, function.shares, function.short_side):
            self.lines += self._item(item)
        for result, label in self._stops.items():
            self.lines += f"{label}:", _INDENT + self._end(result, "done")

    def __str__(self) -> str:
        return "\n".join(self.lines)
