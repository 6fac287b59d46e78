"""Says which priced parts each step of a diagram consists of. The processor's file has their prices."""

from collections import defaultdict
from collections.abc import Sequence

from watchybench.backends.branching.distances import Literal
from watchybench.backends.branching.slot_access import REPAIRED, SlotAccess
from watchybench.backends.branching.sum_words import sum_words
from watchybench.ir.diagram import Step, StepKind
from watchybench.ir.ensemble import Ensemble
from watchybench.machines import Machine

Counts = list[tuple[str, float]]

_PER_LANE = (StepKind.SET, StepKind.ADD, StepKind.STORE, StepKind.STORE_SUM)
_PART_OF = {kind: kind.name.lower() for kind in StepKind}
_LOW_BITS = 0xFFF
"""A constant with none of these bits set takes one instruction on RISC-V, rather than two."""
_LARGEST_IMMEDIATE = 2047
LARGEST_BYTE = 255
SUM_REGISTERS = 3
"""With more words of sums than this, Thumb and the AVR must keep some where an addition is dearer."""


def _pieces(value: int) -> int:
    """Returns how many shifted bytes make up a constant's magnitude. An instruction can hold one of them."""
    value, count = abs(value), 0
    while value:
        value, count = value >> (value & -value).bit_length() + 7, count + 1
    return count


class StepParts:
    """Lists the parts of one function's steps, and collects their constants on the way."""

    def __init__(
        self, ensemble: Ensemble, access: Sequence[SlotAccess], machine: Machine, walked: bool
    ) -> None:
        self.grid, self.lanes, self.access = ensemble.grid, ensemble.lanes, access
        self.machine, self.walked = machine, walked
        self.sum_words, self.words = ensemble.fixed.sum_bytes // 4, sum_words(ensemble, machine)
        self.constants: set[int] = set()
        """These are the distinct constants that are too large for an instruction."""
        self.literals: dict[Step, list[Literal]] = defaultdict(list)
        """Where distances matter, these are the constants that each step loads from a pool."""

    def of(self, step: Step) -> Counts:
        """Lists a step's parts with their numbers. Those that read a test's value are left to `of_read`."""
        return self._of_test(step) if step.kind is StepKind.TEST else self._of_sums(step)

    def _of_sums(self, step: Step) -> Counts:
        every = self.lanes.split(step.value) if step.kind in _PER_LANE else (step.value,)
        if step.kind in (StepKind.SET, StepKind.ADD):
            every = tuple(self.words.of(step.value))
        values = [value for value in every if value or step.kind is not StepKind.ADD]
        self.constants.update(2 * abs(v) + (v < 0) for v in values if abs(v) > _LARGEST_IMMEDIATE)
        forms = self._forms_of_values(step, values) if self.machine.jump_reach else []
        if step.kind in (StepKind.SET, StepKind.ADD) and self.lanes.width > 1:
            if self.words.counts_votes:
                return [("vote", len(values) * (2 if self.words.c_type == "int16_t" else 1)), *forms]
            return [(f"{_PART_OF[step.kind]}_lane", len(values) * self.sum_words), *forms]
        parts = [_PART_OF[step.kind]]
        if self.walked and step.kind in (StepKind.STORE, StepKind.STORE_SUM):
            parts = ["store_sum", "add"]  # The packed trees' sum is added first, so none is a constant.
        carries = self.sum_words - 1  # Adding two words takes a third step, for the carry.
        return [(part, len(values) * (self.sum_words + carries * (part == "add"))) for part in parts] + forms

    def _forms_of_values(self, step: Step, values: list[int]) -> Counts:
        """Lists what a step's constants take or save by their form, and notes those that need a pool."""
        part = "pooled_addend" if step.kind is StepKind.ADD else "pooled_value"
        self.literals[step] = [(part, value) for value in values if _pieces(value) > 1]
        if step.kind not in (StepKind.SET, StepKind.ADD) or self.words.c_type != "sum_t":
            return []  # An AVR's narrow counts cost much the same, whatever their values.
        crowded = max(0, 1 - SUM_REGISTERS / (len(self.words) * self.sum_words))
        small = sum(abs(value) <= LARGEST_BYTE for value in values)
        if step.kind is StepKind.SET:
            return [("crowded_set", crowded * len(values)), ("small_value", small)]
        pieces = sum(min(_pieces(value), 3) - 1 for value in values)
        return [("crowded_add", crowded * len(values)), ("small_addend", small), ("addend_piece", pieces)]

    def _of_test(self, step: Step) -> Counts:
        self.constants.add(-1 - step.index)
        is_key = self.access[self.grid.slot_of[step.index]] is SlotAccess.KEY  # A key always has 32 bits.
        counts: Counts = [("set_test", 1)]
        if step.index < len(self.grid.thresholds):
            key = int(self.grid.thresholds[step.index])
            if self.grid.takes_integers:
                counts = [("integer_test", 1), ("small_threshold", abs(key) <= LARGEST_BYTE)]
                counts += [("wide_comparison", 1)] * (is_key and self.machine.word_bits < 32)
            else:
                counts = [("test", 1), ("round_threshold", max(key, ~key) & _LOW_BITS == 0)]
            if self.machine.jump_reach:
                # The compiler may turn `x < t` into `x <= t - 1`, whichever has the shorter constant.
                bits = key if self.grid.takes_integers else max(key, ~key)
                if min(_pieces(bits), _pieces(bits - 1)) > 1:
                    self.literals[step] = [(f"pooled_{counts[0][0]}", key)]
                    counts += [(f"loaded_{counts[0][0]}", 1)]
        return counts

    def of_read(self, slot: int) -> Counts:
        """Lists the parts that read a slot from the row or from the keys."""
        is_narrow = self.access[slot] is SlotAccess.INTEGER
        place = (2 if is_narrow else 4) * self.grid.slots[slot].feature
        counts: Counts = [("integer_load" if is_narrow else "load", 1)]
        counts += [("far_load", 1)] * (0 < self.machine.load_reach <= place)
        return counts + [("nan_repair", 1)] * (self.access[slot] in REPAIRED)
