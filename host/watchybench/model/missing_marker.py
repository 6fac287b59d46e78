"""Notices a number, such as -999, that may have stood for a missing value when an XGBoost model was trained.

The model does not record that number, but it leaves traces. XGBoost sends missing values one fixed way unless
it saw some in training, and it never takes a missing value as a threshold or as the neighbour of one.
"""

import numpy as np

from watchybench.errors import InputError
from watchybench.model import evaluate
from watchybench.model.arrays import Bools, Doubles, Rows
from watchybench.model.forest import LEAF, Forest

_NINES = [-float(f"{'9' * digits}{end}") for digits in range(2, 10) for end in ("", ".9", ".99", ".999")]
_CUSTOMARY = np.array([*_NINES, -9, -999.25, -32768, -(2**31), -1e9, -1e10, -1e20, -1e30], dtype=np.float32)
"""These are suspect even in a single row. Any other number must be frequent."""
_HIGHEST = float(_CUSTOMARY.max())
ENOUGH_ROWS, _FEWEST_CELLS, _LEAST_SHARE = 50, 3, 0.005
_COUNTED_ROWS, _TRIED_ROWS = 5000, 500


def may_hold_one(rows: Rows) -> bool:
    """A quick test that clears most rows of the customary markers."""
    return bool(np.fmin.reduce(rows, axis=None, initial=0) <= _HIGHEST)


class MarkerCheck:
    """Give `check` the first rows first: what they show to be an ordinary number is not doubted again."""

    def __init__(self, forest: Forest) -> None:
        self._forest = forest
        tests = forest.feature != LEAF
        tests[list(forest.category_sets)] = False
        order = np.flatnonzero(tests)[np.argsort(forest.feature[tests], kind="stable")]
        self._used, starts = np.unique(forest.feature[order], return_index=True)
        by_feature = np.split(forest.threshold[order], starts)[1:]
        self._thresholds = [np.unique(own[np.isfinite(own)]) for own in by_feature]
        self._lowest = np.array([own.min(initial=np.inf) for own in self._thresholds])
        self._highest = np.array([own.max(initial=-np.inf) for own in self._thresholds])
        unusual = forest.missing_left[tests] != forest.missing_left[tests].all()
        self._saw_missing = np.isin(self._used, forest.feature[tests][unusual])
        self._sends_right = np.isin(self._used, forest.feature[tests & ~forest.missing_left])
        self._ordinary: set[float] = set()
        self._has_seen_enough = False

    def check(self, rows: Rows) -> None:
        """Raises InputError if such a number is in the rows and changes an answer."""
        if not (may_hold_one(rows) if self._has_seen_enough else len(rows)):
            return
        with np.errstate(all="ignore"):
            lowest = np.fmin.reduce(rows)[self._used].astype(np.float32)
            apart = self._lowest - lowest > -lowest / 4
            # -9 is an everyday reading too, so the model must show that something was missing in training.
            apart &= (lowest != -9) | self._saw_missing.any()
            suspects = lowest[np.isin(lowest, _CUSTOMARY) & apart].tolist()
            if not self._has_seen_enough and len(rows) >= ENOUGH_ROWS:
                suspects += self._frequent(rows)
            for value in dict.fromkeys(suspects):
                if value not in self._ordinary:
                    self._judge(np.float32(value), rows.astype(np.float32))
        self._has_seen_enough |= len(rows) >= ENOUGH_ROWS

    def _frequent(self, rows: Rows) -> list[float]:
        """The numbers that could explain why features had missing values in training but have none here."""
        full = ~np.isnan(rows.min(axis=0))[self._used]  # A sample could miss a rare NaN.
        rows = rows[:: 1 + len(rows) // _COUNTED_ROWS]
        # The fixed way is left for tree_method="exact", which old releases often chose, and otherwise right.
        # If no full feature ever sends a missing value right, it is left, and none of them had any.
        if not (full & self._saw_missing).any() or not self._sends_right[full].any():
            return []
        full &= self._saw_missing
        columns, low, high = (
            rows[:, self._used[full]].astype(np.float32),
            self._lowest[full],
            self._highest[full],
        )
        least, most = columns.min(axis=0), columns.max(axis=0)
        far = np.append(least[least < 2 * low - high], most[most > 2 * high - low])
        values, counts = np.unique(far[np.isfinite(far)], return_counts=True)
        enough = max(_FEWEST_CELLS, _LEAST_SHARE * len(rows))
        candidates = [*values[np.argsort(-counts, kind="stable")[:4]].tolist(), 0.0, -1.0]
        return [one for one in candidates if ((columns == one).sum(axis=0) >= enough).mean() >= 0.5]

    def _judge(self, value: np.float32, rows: Rows) -> None:
        if self._was_a_number(value, rows[:, self._used]):
            self._ordinary.add(float(value))
            return
        holding = rows[(rows[:, self._used] == value).any(axis=1)]
        some = holding[:: 1 + len(holding) // _TRIED_ROWS]
        as_missing = evaluate.margins(self._forest, np.where(some == value, np.nan, some))
        if (as_missing != evaluate.margins(self._forest, some)).any():
            shown = str(value).removesuffix(".0")
            raise InputError(
                f"The rows hold {shown}, and an XGBoost model does not record whether that stood for a "
                f"missing value in training. Pass --missing {shown} if it did, or --missing nan if it is an "
                "ordinary number (in Python, missing=)."
            )

    def _was_a_number(self, value: np.float32, columns: Rows) -> bool:
        if any(value in own for own in self._thresholds):
            return True
        holds = np.flatnonzero(np.fmin.reduce(columns) == value)
        parted: Bools = np.array(
            [_parts(self._thresholds[place], value, columns[:, place]) for place in holds], dtype=bool
        )
        return bool(2 * parted.sum() > len(holds) or (parted & ~self._saw_missing[holds]).any())


def _parts(thresholds: Doubles, lowest: np.float32, column: Rows) -> bool:
    """Whether the first threshold is one that XGBoost would put between the lowest value and the next."""
    following = column[column > lowest].min(initial=np.inf)
    return bool(len(thresholds)) and thresholds[0] in (following, (lowest + following) / 2)
