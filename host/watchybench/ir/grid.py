"""The grid numbers a forest's distinct tests, so that passes can reason about them with integers alone.

- A *key* is an integer that sorts as the feature's float does. Where rows are integers, it is the value.
- A *slot* is one key that is made from each row. A missing value becomes the highest key for tests that send
  it right, and the lowest for those that send it left. A feature with tests of both kinds has two slots.
- An *axis* holds all the thresholds of one numeric slot. Each set of categories is an axis with one test.
- Tests are numbered axis by axis, in rising order of threshold. A row's *position* on an axis is the number
  of the first test there that sends it left. So test `t` goes left exactly when `position[axis_of[t]] <= t`.
- A *box* is a lowest and a highest position on each axis. It is what a path knows about its rows.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from watchybench.ir.nested_sets import Keys, order_of
from watchybench.model import evaluate
from watchybench.model.arrays import Bools, Ints, Rows
from watchybench.model.forest import LEAF, Forest
from watchybench.model.integer_input import nearest_int16, takes_int16
from watchybench.model.narrowing import float32_thresholds
from watchybench.model.signature import Feature

LOWEST_KEY, HIGHEST_KEY = -(2**31), 2**31 - 1
_INFINITY_BITS = 0x7F800000
SlotKind = Literal["raw", "right", "left", "code"]
_NUMERIC_KINDS: tuple[SlotKind, ...] = ("raw", "right", "left")


def keys_of(values: Rows) -> Ints:
    """Returns integers that sort as these float32 values do: -NaN, -inf, ..., -0, +0, ..., +inf, +NaN."""
    bits = np.ascontiguousarray(values, dtype=np.float32).view(np.int32).astype(np.int64)
    return np.where(bits < 0, bits ^ HIGHEST_KEY, bits)


def threshold_keys(thresholds: Rows) -> Ints:
    """Returns the key of the least float32 that reaches each threshold. For NaN it is above +inf's."""
    above = float32_thresholds(thresholds)
    return np.where(np.isnan(above), _INFINITY_BITS + 1, np.where(above == 0, -1, keys_of(above)))


@dataclass(frozen=True)
class Slot:
    """One key that is made from each row."""

    feature: int
    kind: SlotKind
    """This says how the key is made.

    - "left" and "right" are numbers whose missing values go that way at every test.
    - "code" is a category.
    - "raw" is a number whose NaNs keep their own keys. Its tests may send a NaN the wrong way, so the
      generated code must check for one.
    """
    spec: Feature
    codes: tuple[int, ...] = ()
    """A category's key is its index here. Any other value's is the length, and a missing value's is next."""
    is_integer: bool = False
    """Whether the row holds an integer here, and not a float."""
    ranks: tuple[int, ...] = ()
    """Where given, a category's key is looked up here in turn, and the result is compared as a number is."""

    @property
    def band(self) -> tuple[int, int] | None:
        """Some numbers may count as missing. These are their lowest and highest keys, if any has a key."""
        if self.spec.missing_band is None:
            return None
        if self.is_integer:
            return int(self.spec.missing_band[0]), int(self.spec.missing_band[1])
        low, negated_high = threshold_keys(np.array(self.spec.missing_band) * [1, -1]).tolist()
        return (low, -1 - negated_high) if low + negated_high < 0 else None


@dataclass(frozen=True, eq=False)
class Grid:
    slots: tuple[Slot, ...]
    """They are sorted by kind: raw, right, left, and then code, where those with ranks come first."""
    axis_slot: Ints
    """This is each axis's slot. The numeric axes come first, and have the same numbers as their slots."""
    first_test: Ints
    """This is each axis's first test. One more entry holds the number of tests."""
    thresholds: Ints
    """Each numeric test sends this key, and all higher ones, right."""
    sets: tuple[Keys, ...]
    """Each of the remaining tests sends these keys left."""
    node_test: Ints
    """This is the test at each node of the forest, or LEAF."""
    node_swapped: Bools
    """At these nodes, the test sends left what the forest sends right. Only a test of ranks may do so."""
    takes_integers: bool = False
    """This says whether a row holds int16 values, and not floats."""

    @property
    def axes(self) -> int:
        return len(self.axis_slot)

    @property
    def tests(self) -> int:
        return int(self.first_test[-1])

    @property
    def categories(self) -> int:
        """This many slots hold a category."""
        return sum(slot.kind == "code" for slot in self.slots)

    @cached_property
    def axis_of(self) -> list[int]:
        """This is each test's axis."""
        return list(np.repeat(np.arange(self.axes), np.diff(self.first_test)).tolist())

    @cached_property
    def slot_of(self) -> list[int]:
        """This is each test's slot."""
        return list(self.axis_slot[self.axis_of].tolist())

    @cached_property
    def set_masks(self) -> list[int]:
        """Each set is an integer here, with a bit for each key that goes left."""
        return [sum(1 << key for key in left) for left in self.sets]

    @cached_property
    def threshold_texts(self) -> list[str]:
        """Each numeric test's threshold is written here as the shortest decimal of its float32."""
        bits = np.where(self.thresholds < 0, self.thresholds ^ HIGHEST_KEY, self.thresholds)
        floats = np.where(self.thresholds == -1, 0, bits).astype(np.int32).view(np.float32)
        values = self.thresholds if self.takes_integers else floats
        tests = zip(self.slot_of, self.thresholds.tolist(), map(str, values), strict=False)
        return [f"rank {key}" if self.slots[slot].ranks else text for slot, key, text in tests]

    def set_bytes(self, test: int) -> int:
        """Returns a set's size, with a bit for each code, one for other values and one for missing ones."""
        return (len(self.slots[self.slot_of[test]].codes) + 2 + 7) // 8

    @cached_property
    def wide_set_bytes(self) -> int:
        """This is the size of the table of all sets. It is 0 if each set fits a 32-bit constant."""
        sizes = [self.set_bytes(test) for test in range(len(self.thresholds), self.tests)]
        return sum(sizes) if max(sizes, default=0) > 4 else 0

    def whole(self) -> tuple[list[int], list[int]]:
        """Returns the box that holds every row, as the lowest and the highest position on each axis."""
        return self.first_test[:-1].tolist(), self.first_test[1:].tolist()

    def keys(self, slot: Slot, rows: Rows) -> Ints:
        with np.errstate(over="ignore", invalid="ignore"):
            values = rows[:, slot.feature].astype(np.float32)
        if self.takes_integers:
            values = nearest_int16(values).astype(np.float32)
        keys = values.astype(np.int64) if self.takes_integers else keys_of(values)
        missing = np.isnan(values)
        if band := slot.band:
            missing |= (keys >= band[0]) & (keys <= band[1])
        if slot.kind == "code":
            codes = evaluate.codes(slot.spec, np.where(missing, 0, values).astype(np.float64))
            known = np.where(np.isin(codes, slot.codes), np.searchsorted(slot.codes, codes), len(slot.codes))
            keys = np.where(missing, len(slot.codes) + 1, known)
            return np.take(slot.ranks, keys) if slot.ranks else keys
        if slot.kind == "raw":
            return keys
        return np.where(missing, LOWEST_KEY if slot.kind == "left" else HIGHEST_KEY, keys)

    def positions(self, rows: Rows) -> Ints:
        """Returns each row's position on each axis, indexed by axis and then by row."""
        keys = [self.keys(slot, rows) for slot in self.slots]
        positions = np.empty((self.axes, len(rows)), dtype=np.int32)
        for axis, (first, end) in enumerate(zip(*self.whole(), strict=True)):
            key = keys[self.axis_slot[axis]]
            if first < len(self.thresholds):
                positions[axis] = first + np.searchsorted(self.thresholds[first:end], key, side="right")
            else:
                positions[axis] = end - np.isin(key, list(self.sets[first - len(self.thresholds)]))
        return positions


def by_threshold(forest: Forest) -> Bools:
    """Says which nodes compare a number with a threshold."""
    numeric = forest.feature != LEAF
    numeric[list(forest.category_sets)] = False
    return np.asarray(numeric)


def _code_slot(forest: Forest, feature: int, nodes: list[int]) -> Slot:
    """Small codes are their own keys. Large, sparse ones are looked up."""
    codes = sorted({code for node in nodes for code in forest.category_sets[node]})
    dense = not codes or codes[-1] < max(64, 4 * len(codes))
    listed = range(codes[-1] + 1 if codes else 0) if dense else codes
    is_integer = takes_int16(forest.signature)
    return Slot(feature, "code", forest.signature.features[feature], tuple(listed), is_integer)


def _set_slots(forest: Forest) -> list[tuple[Slot, dict[int, Keys]]]:
    """Returns the slot of each category, with the keys that each of its nodes sends left."""
    by_feature: dict[int, list[int]] = {}
    for node in sorted(forest.category_sets):
        by_feature.setdefault(int(forest.feature[node]), []).append(node)
    found = []
    for index, nodes in sorted(by_feature.items()):
        slot = _code_slot(forest, index, nodes)
        key_of = {code: key for key, code in enumerate(slot.codes)}
        lefts = {}
        for node in nodes:
            missing = [len(slot.codes) + 1] if forest.missing_left[node] else []
            lefts[node] = frozenset([key_of[code] for code in forest.category_sets[node]] + missing)
        found.append((slot, lefts))
    return found


def grid_of(forest: Forest, raw_features: Collection[int] = (), *, ranks: bool = False) -> Grid:
    """With `ranks`, each category whose sets are nested is compared by its rank: see `nested_sets`."""
    features = forest.signature.features
    numeric = by_threshold(forest)
    integers = takes_int16(forest.signature)
    kind = np.where(np.isin(forest.feature, list(raw_features)), 0, 1 + forest.missing_left)
    keys, swapped = np.zeros(forest.nodes, np.int64), np.zeros(forest.nodes, dtype=bool)
    thresholds = forest.threshold[numeric]
    keys[numeric] = thresholds.astype(np.int64) if integers else threshold_keys(thresholds)
    ranked, by_set = [], []
    for slot, lefts in _set_slots(forest):
        if order := ranks and order_of(lefts.values(), len(slot.codes) + 2):
            ranked.append(replace(slot, ranks=order.ranks))
            for node, left in lefts.items():
                keys[node], swapped[node] = order.tests[left]
                numeric[node], kind[node] = True, len(_NUMERIC_KINDS)
        else:
            by_set.append((slot, lefts))

    slot_id = kind[numeric] * len(features) + forest.feature[numeric].astype(np.int64)
    distinct, test = np.unique((slot_id << 32) + keys[numeric] - LOWEST_KEY, return_inverse=True)
    slot_ids, first_test = np.unique(distinct >> 32, return_index=True)
    slots = [
        Slot(index, _NUMERIC_KINDS[number], features[index], is_integer=integers)
        for number, index in (divmod(each, len(features)) for each in slot_ids.tolist())
        if number < len(_NUMERIC_KINDS)
    ] + ranked
    node_test = np.full(forest.nodes, LEAF, dtype=np.int64)
    node_test[numeric] = test

    axis_slot = list(range(len(slots)))
    set_tests: dict[tuple[int, Keys], int] = {}
    for slot, lefts in by_set:
        for node, left in lefts.items():
            node_test[node] = set_tests.setdefault((len(slots), left), len(distinct) + len(set_tests))
        slots.append(slot)
    return Grid(
        slots=tuple(slots),
        axis_slot=np.array(axis_slot + [slot for slot, _ in set_tests], dtype=np.int64),
        first_test=np.concatenate([first_test, len(distinct) + np.arange(len(set_tests) + 1)]),
        thresholds=(distinct & 0xFFFFFFFF) + LOWEST_KEY,
        sets=tuple(left for _, left in set_tests),
        node_test=node_test,
        node_swapped=swapped,
        takes_integers=integers,
    )
