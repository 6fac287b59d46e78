"""The operators before an ONNX forest, which pick, scale and fill in columns. They are folded into its tests.

Each maps a column by itself and never reverses an order. So `f(x) >= t` is `x >= u` for the least such x,
which bisection finds with the operators' own rounding.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from watchybench.errors import InputError
from watchybench.importers.assembly import MAX_FEATURES, Tree, damaged, within
from watchybench.importers.bisection import Width, least
from watchybench.model.arrays import Rows

WIDTHS: dict[int, Width] = {1: np.float32, 11: np.float64}
"""By ONNX's number for the type."""
_ARITHMETIC = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}

Step = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Column:
    feature: int
    width: Any
    """The NumPy type of its values. Only around an encoder is it not a float."""
    steps: tuple[Step, ...] = ()
    form: Literal["raw", "number", "code"] = "raw"
    """A raw column holds the user's values, or an imputer's. A number is computed from them, and a code comes
    from an encoder."""
    keys: tuple[tuple[Any, ...], ...] = ()
    """The lists of categories that its steps look for."""
    is_stacked: bool = False
    """A one-hot encoder puts its columns on a third axis, until they are reshaped."""

    @property
    def is_float(self) -> bool:
        return self.width in WIDTHS.values()

    def cast(self, width: Any) -> "Column":
        if width == self.width:
            return self
        return replace(self, width=width, steps=(*self.steps, lambda values: values.astype(width)))

    def computed(self, operator: str, number: float) -> "Column":
        function, operand = _ARITHMETIC[operator], self.width(number)
        steps = (*self.steps, lambda values: function(values, operand))
        return replace(self, steps=steps, form="code" if self.form == "code" else "number")

    def filled(self, number: float) -> "Column":
        operand = self.width(number)
        return replace(self, steps=(*self.steps, lambda values: np.where(np.isnan(values), operand, values)))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        for step in self.steps:
            values = step(values)
        return values


Columns = tuple[Column, ...]


def _computed(columns: Columns, operator: str, numbers: Any) -> Columns:
    """Returns nothing if a number would reverse the order of its column."""
    each = np.broadcast_to(numbers, (1, len(columns)))[0].tolist()
    if not np.isfinite(each).all() or (operator in ("Mul", "Div") and min(each) <= 0):
        return ()
    return tuple(column.computed(operator, number) for column, number in zip(columns, each, strict=True))


def after(operator: str, inputs: list[Any], attributes: dict[str, Any]) -> Columns:
    """Returns the columns that this operator gives, or nothing if it cannot be folded."""
    columns, last = inputs[0], inputs[-1]
    is_stacked = type(columns) is tuple and columns[0].is_stacked
    is_across = attributes.get("axis") in ((-1,) if is_stacked else (1, -1))
    if operator == "Concat" and is_across and all(type(one) is tuple for one in inputs):
        within(sum(map(len, inputs)), MAX_FEATURES, "columns")
        return tuple(column for one in inputs for column in one)
    if type(columns) is not tuple or not all(isinstance(one, np.ndarray) for one in inputs[1:]):
        return ()
    if operator == "Identity" or (operator == "Reshape" and last.tolist() == [-1, len(columns)]):
        flattens = is_stacked and operator == "Reshape"
        return tuple(replace(column, is_stacked=False) for column in columns) if flattens else columns
    if operator == "ArrayFeatureExtractor" or (operator == "Gather" and is_across):
        return tuple(columns[place] for place in last.ravel().tolist())
    are_numbers = all(one.is_float or (one.form, one.width) == ("code", np.int64) for one in columns)
    if operator == "Cast" and attributes["to"] in WIDTHS and are_numbers:
        return tuple(column.cast(WIDTHS[attributes["to"]]) for column in columns)
    if is_stacked or not all(column.is_float for column in columns):
        return ()
    if operator in _ARITHMETIC and len(inputs) == 2:
        return _computed(columns, operator, last)
    if operator == "Scaler":
        shifted = _computed(columns, "Sub", attributes["offset"])
        scaled = shifted and _computed(shifted, "Mul", attributes["scale"])
        return tuple(column.cast(np.float32) for column in scaled)
    if operator == "Imputer" and np.isnan(attributes.get("replaced_value_float", 0)):
        fillers = np.broadcast_to(attributes["imputed_value_floats"], len(columns))
        return tuple(map(Column.filled, columns, fillers))
    return ()


def folded(trees: list[Tree], columns: Columns, width: Width) -> list[Tree]:
    """Returns trees that test the graph's inputs, which have this width, where these test `columns`.

    The tests of an encoder's columns must already be sets of its input's codes.
    """
    feature, threshold, missing_left, left = (
        np.concatenate([getattr(tree, name) for tree in trees])
        for name in ("feature", "threshold", "missing_left", "left")
    )
    tests = np.flatnonzero(left >= 0)
    if ((feature[tests] < 0) | (feature[tests] >= len(columns))).any():
        raise damaged(f"it tests a feature outside its {len(columns)}")
    by_set = {int(np.asarray(tree.feature)[node]) for tree in trees for node in tree.category_sets}
    tests = tests[np.argsort(feature[tests])]
    for place, first, count in zip(
        *np.unique(feature[tests], return_index=True, return_counts=True), strict=True
    ):
        column, own = columns[place], tests[first : first + count]
        feature[own] = column.feature
        if not column.steps or column.form == "code":
            continue
        if place in by_set:
            raise InputError("The ONNX model changes a column before it tests its categories.")
        cuts = threshold[own]
        filler = column(np.full(1, np.nan, width))
        missing_left[own] = missing_left[own] if np.isnan(filler) else ~(filler >= cuts)
        threshold[own] = np.where(np.isnan(cuts), np.nan, _carried_back(column, cuts, width))
    ends = np.cumsum([len(tree.value) for tree in trees])[:-1]
    parts = (np.split(part, ends) for part in (feature, threshold, missing_left))
    return [
        replace(tree, feature=features, threshold=thresholds, missing_left=sides)
        for tree, features, thresholds, sides in zip(trees, *parts, strict=True)
    ]


def _carried_back(column: Column, cuts: Rows, width: Width) -> Rows:
    return least(lambda values: column(values) >= cuts, len(cuts), width)
