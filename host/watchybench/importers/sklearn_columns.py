"""Follows each column through a Pipeline's steps, to learn which raw column every output is made from.

Only the wiring is read from the steps. What they do to a value is found by running them: see sklearn_probe.
"""

import copy
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import numpy as np
from sklearn import compose, impute, pipeline, preprocessing
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from watchybench.errors import InputError
from watchybench.model.arrays import Doubles

SCALERS = (
    preprocessing.StandardScaler,
    preprocessing.RobustScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
)
_MONOTONE = (
    *SCALERS,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.Binarizer,
)
ENCODERS = (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder, preprocessing.TargetEncoder)
IMPUTERS = (impute.SimpleImputer, impute.MissingIndicator)
_FUNCTIONS = (
    *(np.log, np.log1p, np.log2, np.log10, np.exp, np.expm1, np.sqrt, np.cbrt, np.tanh, np.arctan),
    *(np.arcsinh, np.negative, np.sign, np.floor, np.ceil, np.rint, np.abs, np.square),
)
"""Each is monotone on either side of zero."""


@dataclass(frozen=True)
class Column:
    source: int
    """The raw column that it is made from."""
    form: Literal["raw", "number", "code"] = "raw"
    """A raw column holds the user's values, or an imputer's. A number is computed from them. A code depends
    only on which category or bin the value is in, or on whether it is missing."""


@dataclass(frozen=True)
class Jumps:
    """The values of one of a step's inputs at which its outputs may jump or turn."""

    step: Any
    place: int
    column: Column
    values: Doubles


def refusal(what: str, why: str = "does not work on each column by itself") -> InputError:
    return InputError(
        f"The Pipeline has {what}, which {why}, so it cannot be folded into the model. Compile the steps "
        "that follow it, such as pipeline[-1], and give them transformed rows."
    )


def is_present(value: Any) -> bool:
    return value is not None and str(value) not in ("<NA>", "NaT") and value == value


class Wiring:
    """The steps are copied, so that the copies may be changed to take any value."""

    def __init__(self, steps: Sequence[Any]) -> None:
        self.steps = copy.deepcopy(list(steps))
        check_is_fitted(first := self.steps[0])
        self.inputs: int = first.n_features_in_
        self.names: list[str] | None = list(map(str, getattr(first, "feature_names_in_", ()))) or None
        self.levels: dict[int, list[Any]] = defaultdict(list)
        """For each raw column that an encoder reads, the values that it knows."""
        self.markers: dict[int, list[Any]] = defaultdict(list)
        """For each raw column, what its imputers take as missing."""
        self.jumps: list[Jumps] = []
        self.leaves: list[tuple[Any, list[Column]]] = []
        """Each step that changes values, with its inputs."""
        self.read: set[int] = set()
        self.columns = self._through_all(self.steps, [Column(place) for place in range(self.inputs)])
        self.read |= {column.source for column in self.columns}

    def _through_all(self, steps: Sequence[Any], columns: list[Column]) -> list[Column]:
        for step in steps:
            columns = self._through(step, columns)
        return columns

    def _through(self, step: Any, columns: list[Column]) -> list[Column]:
        kind = type(step)
        if step is None or isinstance(step, str) or not columns:
            return [] if step == "drop" else columns
        if kind.__name__ == "FrozenEstimator":
            return self._through(step.estimator, columns)
        if kind is pipeline.Pipeline:
            return self._through_all([part for _, part in step.steps], columns)
        if kind is pipeline.FeatureUnion:
            return self._side_by_side(step, [(name, part, columns) for name, part in step.transformer_list])
        if kind is compose.ColumnTransformer:
            check_is_fitted(step)
            places = step._transformer_to_input_indices
            parts = [(name, part, [columns[i] for i in places[name]]) for name, part, _ in step.transformers_]
            return self._side_by_side(step, parts)
        self.read |= {column.source for column in columns}
        if kind is preprocessing.FunctionTransformer and step.func is None:
            return columns
        if isinstance(step, SelectorMixin) and kind.__module__.startswith("sklearn."):
            return [columns[place] for place in step.get_support(indices=True)]
        self.leaves.append((step, columns))
        if kind in _MONOTONE or kind is preprocessing.FunctionTransformer:
            return self._computed(step, columns)
        if kind in IMPUTERS:
            return self._imputed(step, columns)
        if kind in ENCODERS or kind is preprocessing.KBinsDiscretizer:
            return self._encoded(step, columns)
        if kind.__module__.startswith("sklearn.decomposition."):
            raise InputError(
                f"The Pipeline has a {kind.__name__}, which mixes columns. C would round its sums "
                "differently from scikit-learn, so a forest's tests could go the other way. Fit the forest "
                "on the columns themselves, or compile pipeline[-1] and give it transformed rows."
            )
        if kind.__module__.startswith("sklearn."):
            raise refusal(f"a {kind.__name__}")
        raise refusal(f"a {kind.__name__}", "is not one of scikit-learn's own steps")

    def _side_by_side(self, step: Any, parts: list[tuple[str, Any, list[Column]]]) -> list[Column]:
        step.n_jobs, step.verbose = None, False
        found = []
        for name, part, columns in parts:
            outputs = self._through(part, columns)
            if name in (step.transformer_weights or {}):
                self.leaves.append((step, outputs))
                outputs = _as_numbers(outputs)
            found += outputs
        return found

    def _note_jumps(self, step: Any, columns: list[Column], values: Sequence[Any]) -> None:
        for place, (column, own) in enumerate(zip(columns, values, strict=True)):
            numbers = [value for value in own if isinstance(value, Real | np.bool_) and is_present(value)]
            if numbers and column.form != "code":
                self.jumps.append(Jumps(step, place, column, np.unique(np.array(numbers, dtype=float))))

    def _computed(self, step: Any, columns: list[Column]) -> list[Column]:
        check_is_fitted(step)
        if type(step) is preprocessing.FunctionTransformer:
            if step.func not in _FUNCTIONS or step.kw_args:
                name = getattr(step.func, "__name__", type(step.func).__name__)
                raise refusal(f"a FunctionTransformer of {name}", "is not one of NumPy's monotone functions")
            self._note_jumps(step, columns, [[0.0]] * len(columns))
        return _as_numbers(columns)

    def _imputed(self, step: Any, columns: list[Column]) -> list[Column]:
        check_is_fitted(step)
        self._note_jumps(step, columns, [[step.missing_values]] * len(columns))
        for column in columns:
            if column.form == "raw":
                self.markers[column.source].append(step.missing_values)
        indicator = getattr(step, "indicator_", step)
        flags = []
        if indicator is not None:
            indicator.error_on_new = False
            flags = [Column(columns[place].source, "code") for place in indicator.features_]
        if indicator is step:
            return flags
        names = list(getattr(step, "feature_names_in_", [f"x{place}" for place in range(len(columns))]))
        outputs, by_name = step.get_feature_names_out(names), dict(zip(names, columns, strict=True))
        return [by_name[name] for name in outputs[: len(outputs) - len(flags)]] + flags

    def _encoded(self, step: Any, columns: list[Column]) -> list[Column]:
        check_is_fitted(step)
        counts = [1] * len(columns)
        if type(step) is preprocessing.KBinsDiscretizer:
            self._note_jumps(step, _as_numbers(columns), [edges[1:-1] for edges in step.bin_edges_])
            counts = counts if step.encode == "ordinal" else step.n_bins_
        else:
            self._note_jumps(step, columns, step.categories_)
            for column, known in zip(columns, step.categories_, strict=True):
                if column.form == "raw":
                    self.levels[column.source] += list(known)
        if type(step) is preprocessing.OneHotEncoder:
            counts = step._n_features_outs
            step.handle_unknown = "ignore" if step.handle_unknown == "error" else step.handle_unknown
        elif type(step) is preprocessing.OrdinalEncoder and step.handle_unknown == "error":
            step.handle_unknown, step.unknown_value = "use_encoded_value", -1
        elif type(step) is preprocessing.TargetEncoder:
            counts = [len(step.encodings_) // len(columns)] * len(columns)
        pairs = zip(columns, counts, strict=True)
        return [Column(column.source, "code") for column, count in pairs for _ in range(count)]


def _as_numbers(columns: list[Column]) -> list[Column]:
    return [replace(column, form="number") if column.form == "raw" else column for column in columns]
