"""Arrays, lists and frames as rows of floats. Those that are numbers already skip the table reader."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np

from watchybench.model.arrays import Rows
from watchybench.model.signature import Feature, Signature

FLOATS = frozenset({np.dtype(np.float32), np.dtype(np.float64)})
_NUMBERS = "fiub"


def _is_word(value: object) -> bool:
    with suppress(ValueError):
        float(str(value))
        return False
    return str(value)[:1].isalpha()


def takes_numbers(feature: Feature) -> bool:
    """Whether a number means itself: a measurement, or the code of a category whose values are words."""
    if feature.categories is None:
        return True
    return not feature.fingerprint and not feature.partial and all(map(_is_word, feature.categories))


def _numbers(x: Any, names: list[str | None]) -> Any:
    """`x` as an array, if its columns are numbers in the model's order."""
    if isinstance(x, np.ndarray | list | tuple):
        with suppress(ValueError):  # The reader says which row is ragged.
            return np.asarray(x)
    elif type(x).__module__.partition(".")[0] == "pandas" and x.ndim == 2:
        in_order = x.columns.tolist() == names or all(name is None for name in names)
        if in_order and all(
            isinstance(kind, np.dtype) and kind.kind in _NUMBERS for kind in x.dtypes.tolist()
        ):
            return x.to_numpy()
    return None


def rows_of(x: Any, signature: Signature, numbers_suffice: bool) -> Rows:
    """Float32 or float64, in any layout."""
    if isinstance(x, np.ma.MaskedArray) and x.dtype.kind in _NUMBERS:
        x = np.where(np.ma.getmaskarray(x), np.nan, np.ma.getdata(x))
    array: Any = _numbers(x, [feature.name for feature in signature.features]) if numbers_suffice else None
    # A frame or list of another width is left to the reader, which can say more about it.
    fits = array is not None and (type(x) is np.ndarray or array.shape[1:] == (len(signature.features),))
    if fits and array.dtype.kind in _NUMBERS:
        rows: Rows = array if array.dtype in FLOATS else array.astype(np.float64)
        return rows
    from watchybench.tables import Reader

    reader = Reader(x, signature)
    rows = reader.whole().rows
    for note in reader.notes:
        warnings.warn(note, stacklevel=4)
    return rows
