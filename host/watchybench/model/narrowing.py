"""What a forest's tests mean for float32 input, and float32 rows that stand for float64 ones.

Rounding a float64 changes its branch only if a threshold lies between it and the float32 it rounds to, which
makes that float32 a neighbour of the threshold. A table of the neighbours' hashes clears nearly every value
at once. The few others are moved back to their own side.
"""

from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from watchybench.model.arrays import Bools, Doubles, Rows
from watchybench.model.evaluate import codes
from watchybench.model.forest import LEAF, Forest

Singles = NDArray[np.float32]

_VALUES_AT_ONCE = 1 << 16
_HASH_MASK = np.uint32((1 << 21) - 1)


def float32_thresholds(thresholds: ArrayLike) -> Singles:
    """Rounds up, so that `x >= t` keeps its answer for every float32 x."""
    wide = np.asarray(thresholds, dtype=np.float64)
    with np.errstate(over="ignore"):
        nearest = wide.astype(np.float32)
        return np.where(nearest < wide, np.nextafter(nearest, np.float32(np.inf)), nearest)


def float32_band(band: tuple[float, float]) -> tuple[float, float]:
    """The first and last float32 within closed bounds."""
    return float(float32_thresholds(band[0])), -float(float32_thresholds(-band[1]))


def cuts(forest: Forest) -> list[Doubles]:
    """For each feature, the sorted values at which a threshold or its missing band starts a new interval."""
    tests = (forest.feature != LEAF) & ~np.isnan(forest.threshold)
    tests[list(forest.category_sets)] = False
    order = np.flatnonzero(tests)[np.argsort(forest.feature[tests], kind="stable")]
    features = forest.signature.features
    groups = np.split(
        forest.threshold[order], np.searchsorted(forest.feature[order], np.arange(1, len(features)))
    )
    bands = (feature.missing_band for feature in features)
    return [
        np.unique(np.append(group, (band[0], np.nextafter(band[1], np.inf)) if band else ()))
        for group, band in zip(groups, bands, strict=True)
    ]


class _Narrower:
    def __init__(self, forest: Forest) -> None:
        features = forest.signature.features
        self.by_set = {int(i): features[i] for i in np.unique(forest.feature[list(forest.category_sets)])}
        self.cuts = cuts(forest)
        self.firsts = [float32_thresholds(np.append(-np.inf, column)) for column in self.cuts]
        self.lasts = [
            np.append(np.nextafter(f[1:], np.float32(-np.inf)), np.float32(np.inf)) for f in self.firsts
        ]
        self.salts = np.arange(len(features), dtype=np.uint32) * np.uint32(0x9E3779B1)
        self.suspect = np.zeros(_HASH_MASK + 1, dtype=bool)
        for salt, firsts, lasts in zip(self.salts, self.firsts, self.lasts, strict=True):
            # The mask drops the sign, so one zero stands for both.
            self.suspect[(np.append(firsts, lasts).view(np.uint32) ^ salt) & _HASH_MASK] = True

    def __call__(self, rows: Rows, narrowed: Singles, lost: Bools) -> None:
        suspects = []
        step = max(1, _VALUES_AT_ONCE // rows.shape[1])
        for start in range(0, len(rows), step):
            wide, single = rows[start : start + step], narrowed[start : start + step]
            single[:] = wide
            near = self.suspect.take((single.view(np.uint32) ^ self.salts) & _HASH_MASK)
            suspects.append(
                start * rows.shape[1] + np.flatnonzero(near & ((single < wide) | (single > wide)))
            )
        row, column = np.divmod(np.concatenate(suspects), rows.shape[1])
        for feature in set(column.tolist()) - self.by_set.keys():
            mine = row[column == feature]
            interval = np.searchsorted(self.cuts[feature], rows[mine, feature], side="right")
            first, last = self.firsts[feature][interval], self.lasts[feature][interval]
            narrowed[mine, feature] = narrowed[mine, feature].clip(first, last)
            lost[mine[first > last]] = True
        for feature, facts in self.by_set.items():
            values = np.asarray(rows[:, feature], dtype=np.float64)
            narrowed[:, feature] = np.where(np.isnan(values), np.nan, codes(facts, values))


_narrowers: WeakKeyDictionary[Forest, _Narrower] = WeakKeyDictionary()


def narrow(forest: Forest, rows: Rows) -> tuple[Singles, Bools]:
    """C-ordered float32 rows that reach the same leaves as `rows`, and the rows for which there are none.

    Those have a value between two thresholds that no float32 separates. `evaluate.margins` answers them.
    """
    lost = np.zeros(len(rows), dtype=bool)
    with np.errstate(over="ignore", invalid="ignore"):
        if not forest.compares_doubles or rows.dtype == np.float32 or not len(rows):
            return np.ascontiguousarray(rows, dtype=np.float32), lost
        if forest not in _narrowers:
            _narrowers[forest] = _Narrower(forest)
        narrowed = np.empty(rows.shape, dtype=np.float32)
        _narrowers[forest](rows, narrowed, lost)
    return narrowed, lost
