"""The operators that turn categories into numbers before an ONNX forest, as skl2onnx writes them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from watchybench.importers.assembly import MAX_FEATURES, within
from watchybench.importers.onnx_columns import Column, Columns

_TYPES = {"strings": np.object_, "int64s": np.int64, "floats": np.float32}
_DEFAULTS = {"strings": b"_Unused", "int64s": -1, "floats": -0.0}
_WHOLE_TYPES = {6: np.int64, 7: np.int64, 9: np.bool_}
"""By ONNX's number for the type."""


@dataclass(frozen=True)
class _Lookup:
    table: Mapping[Any, Any]
    default: Any
    dtype: Any

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.array([self.table.get(value, self.default) for value in values.tolist()], self.dtype)


def _listed(attributes: dict[str, Any], prefix: str) -> tuple[str, tuple[Any, ...]]:
    """Returns the kind and the entries of the one list whose name starts with `prefix`."""
    (kind,) = (kind for kind in _TYPES if f"{prefix}_{kind}" in attributes)
    return kind, tuple(map(_plain, attributes[f"{prefix}_{kind}"]))


def _plain(value: Any) -> Any:
    return value.decode() if isinstance(value, bytes) else value


def _label_lookup(attributes: dict[str, Any]) -> _Lookup:
    (_, keys), (kind, values) = _listed(attributes, "keys"), _listed(attributes, "values")
    if len(set(keys)) < len(keys):
        raise ValueError("an encoder lists a category twice")
    default = _plain(attributes.get(f"default_{kind[:-1]}", _DEFAULTS[kind]))
    return _Lookup(dict(zip(keys, values, strict=True)), default, _TYPES[kind])


def _encoded(column: Column, lookup: _Lookup, keys: tuple[Any, ...]) -> Column:
    return Column(column.feature, lookup.dtype, (*column.steps, lookup), "code", (*column.keys, keys))


def _one_hot(column: Column, keys: tuple[Any, ...]) -> Columns:
    """skl2onnx lists a rare NaN twice. ONNX Runtime then sets only the later column."""
    within(len(keys), MAX_FEATURES, "categories")
    last = {key: place for place, key in enumerate(keys)}
    lookups = (_Lookup({key: int(last[key] == place)}, 0, np.float32) for place, key in enumerate(keys))
    return tuple(replace(_encoded(column, lookup, keys), is_stacked=True) for lookup in lookups)


def _summed(columns: Columns) -> Columns:
    """Joins some columns of one one-hot encoder, as is done for rare categories."""
    first, table = columns[0], Counter[Any]()
    for column in columns:
        if (column.feature, column.steps[:-1]) != (first.feature, first.steps[:-1]):
            return ()
        if column.keys[-1] is not first.keys[-1] or not isinstance(lookup := column.steps[-1], _Lookup):
            return ()
        table.update(lookup.table)
    return (replace(first, steps=(*first.steps[:-1], _Lookup(table, 0, np.float32))),)


def _filled(flags: Any, filler: Any, texts: Any) -> Columns:
    """Follows an imputer of one text column."""
    if not (type(flags) is type(texts) is tuple and isinstance(filler, np.ndarray)):
        return ()
    (flag,), (text,) = flags, texts
    if (flag.feature, flag.form, text.width, text.steps) != (text.feature, "code", np.object_, ()):
        return ()
    word = np.array(filler.item(), dtype=object)
    return (replace(text, steps=(lambda values: np.where(flag(values), word, values),), keys=flag.keys),)


def after(operator: str, inputs: list[Any], attributes: dict[str, Any]) -> Any:
    """Returns what this operator gives, in a list if it has several outputs. It is None for any other."""
    columns = inputs[0]
    if operator == "LabelEncoder" and isinstance(columns, np.ndarray):
        return _label_lookup(attributes)(columns.ravel())
    if operator == "Where":
        return _filled(*inputs) or None
    if type(columns) is not tuple or not all(isinstance(one, np.ndarray) for one in inputs[1:]):
        return None
    forms, sizes = {column.form for column in columns}, inputs[1].tolist() if inputs[1:] else None
    if operator == "LabelEncoder" and forms == {"raw"}:
        lookup = _label_lookup(attributes)
        keys = tuple(lookup.table)
        return tuple(_encoded(column, lookup, keys) for column in columns)
    if operator == "OneHotEncoder" and forms == {"raw"} and len(columns) == 1:
        return _one_hot(columns[0], _listed(attributes, "cats")[1])
    if operator == "Cast" and (dtype := _WHOLE_TYPES.get(attributes["to"])):
        if forms == {"raw"} and dtype is np.int64 and np.object_ not in [one.width for one in columns]:
            # A whole number stays as it is, and any other matches no category.
            return tuple(replace(column, width=dtype) for column in columns)
        if forms == {"code"} and dtype is np.bool_ and not any(one.is_stacked for one in columns):
            return tuple(column.cast(dtype) for column in columns)
    if all(column.is_stacked for column in columns):
        if operator == "Split" and attributes.get("axis") == -1 and sizes and sum(sizes) == len(columns):
            ends = np.cumsum(sizes).tolist()
            parts = [columns[end - size : end] for size, end in zip(sizes, ends, strict=True)]
            return parts if min(sizes) > 0 else None
        if operator == "ReduceSum" and sizes == [-1] and attributes.get("keepdims", 1):
            return _summed(columns) or None
    return None
