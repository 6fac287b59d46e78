"""Chooses how the code reads each slot, so that missing values end up where the model sends them.

The code compares a float's bits as an integer, which sends a negative NaN left and a positive NaN right.
Where that is wrong, there are two remedies:

- A *repair* swaps the NaN for a value that goes the correct way. It costs a few instructions at every read.
- A *check* only notices the NaN, and hands the row to a slower route. Most paths need none (see
  `nan_checks`), so checks are chosen when the profile seldom holds such a NaN.
"""

from enum import Enum, auto

import numpy as np

from watchybench.emit.keys import needs_keys
from watchybench.ir.grid import Grid, Slot, by_threshold
from watchybench.model.arrays import Rows
from watchybench.model.forest import LEAF, Forest
from watchybench.model.narrowing import float32_thresholds

_RARE = 0.002
"""Up to this share of the profile's rows may take the slower route."""


class SlotAccess(Enum):
    CHECK_NEGATIVE = auto()
    """Missing values go right, as a positive NaN does anyway. The code checks for a negative NaN."""
    CHECK_BOTH = auto()
    """The slot is raw: some of its tests send missing values left. The code checks for either NaN."""
    NAN_LOWEST = auto()
    """Missing values go left, so a positive NaN is repaired to act as the lowest number."""
    NAN_HIGHEST = auto()
    """Missing values go right, so a negative NaN is repaired to act as the highest number."""
    KEY = auto()
    """The value comes from an array of keys, which is filled once for each row and holds no NaN."""
    INTEGER = auto()
    """The row holds an integer that is never missing, so it is compared as it is."""


REPAIRED = (SlotAccess.NAN_LOWEST, SlotAccess.NAN_HIGHEST)


def raw_features(forest: Forest, rows: Rows) -> list[int]:
    """Returns the features that some test sends left when missing, but that these rows seldom lack."""
    features = forest.signature.features
    leftward = np.unique(forest.feature[(forest.feature != LEAF) & forest.missing_left])
    seldom = leftward[np.isnan(rows[:, leftward]).mean(axis=0) <= _RARE]
    return [index for index in seldom.tolist() if Slot(index, "raw", features[index]).band is None]


def slot_access(grid: Grid, rows: Rows) -> tuple[SlotAccess, ...]:
    if grid.takes_integers:
        return tuple(SlotAccess.KEY if needs_keys(slot) else SlotAccess.INTEGER for slot in grid.slots)
    values = rows[:, [slot.feature for slot in grid.slots]]
    negative_nan = (np.isnan(values) & np.signbit(values)).mean(axis=0) > _RARE
    by_kind = {
        "raw": SlotAccess.CHECK_BOTH,
        "left": SlotAccess.NAN_LOWEST,
        "right": SlotAccess.CHECK_NEGATIVE,
    }
    return tuple(
        SlotAccess.KEY
        if slot.kind == "code" or slot.band
        else SlotAccess.NAN_HIGHEST
        if slot.kind == "right" and often
        else by_kind[slot.kind]
        for slot, often in zip(grid.slots, negative_nan, strict=True)
    )


def nan_stand_ins(forest: Forest, raw: list[int]) -> dict[int, float] | None:
    """Returns, for each raw feature, a number that goes where a missing value goes at every test.

    LightGBM takes a missing value as zero unless it met some in training, so its forests have such numbers.
    A row that fails a NaN check can then run again with them. It is None if some feature has none.
    """
    stand_ins = {}
    for feature in raw:
        own = by_threshold(forest) & (forest.feature == feature)
        thresholds, left = float32_thresholds(forest.threshold[own]), forest.missing_left[own]
        stand_in = thresholds[~left].max(initial=-np.inf)
        if np.isnan(stand_in) or (thresholds[left] <= stand_in).any():
            return None
        stand_ins[feature] = float(stand_in)
    return stand_ins
