"""Which columns LightGBM's `pandas_categorical` lists belong to.

The file has a list for each column of category type, in order, but not the columns' numbers. They are usually
the categorical features. An ordered column is trained as numbers, though, and a column of integers can be
declared categorical. So the lists are matched, in order, with the values that each feature held in training.
"""

import re

import numpy as np

from watchybench.errors import InputError
from watchybench.model.arrays import Doubles
from watchybench.model.signature import Value


def _highest_code(held: str) -> float:
    """From a feature_infos entry: `none`, codes between colons, or `[low:high]`. Infinite if they are no
    codes."""
    if held == "none":
        return -1
    values = [float(value) for value in held.strip("[]").split(":")]
    are_codes = held[0] != "[" or all(value >= 0 and value.is_integer() for value in values)
    return max(values) if are_codes else np.inf


def _earliest_best(merits: Doubles) -> list[int]:
    """A column for each list, rising, with the greatest total merit. Of equals, the earliest."""
    totals = [merits[0]]
    for merit in merits[1:]:
        totals.append(merit + np.append(-np.inf, np.maximum.accumulate(totals[-1])[:-1]))
    if totals[-1].max() == -np.inf:
        raise ValueError("its pandas_categorical lists do not match its features")
    columns = [merits.shape[1]]
    for total in reversed(totals):
        columns.append(int(total[: columns[-1]].argmax()))
    return columns[:0:-1]


def place_categories(
    lists: list[list[Value]], ranges: list[str], parameters: str
) -> dict[int, tuple[Value, ...]]:
    """The categories by feature. Text that cannot be placed is left out: those columns then take only
    codes."""
    if not lists:
        return {}
    declared = np.array([held != "none" and held[0] != "[" for held in ranges])
    if listed := re.search(r"^\[categorical_feature: ([\d,]+)\]$", parameters, re.MULTILINE):
        declared[[int(i) for i in listed[1].split(",")]] = True
    highest = np.array([_highest_code(held) for held in ranges])
    last = np.array([[len(values) - 1] for values in lists])
    merits = np.where(highest <= last, 2.0 * declared + (highest == last), -np.inf)
    earliest = _earliest_best(merits)
    latest = [len(ranges) - 1 - column for column in reversed(_earliest_best(merits[::-1, ::-1]))]
    placed = {}
    for values, first, final in zip(lists, earliest, latest, strict=True):
        if first == final:
            placed[first] = tuple(values)
        elif not all(isinstance(value, str) for value in values) and values != list(range(len(values))):
            raise InputError(
                f"The LightGBM model does not say whether the pandas categories {values[:3]} are those of "
                f"feature {first} or {final}. Train with unordered categories, or with plain numbers."
            )
    return placed
