"""The object that `watchybench.compile` returns."""

import ctypes
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from watchybench import boards, exactness
from watchybench.codegen import strategies
from watchybench.compiler.request import Request
from watchybench.errors import InputError
from watchybench.model import evaluate
from watchybench.model.arrays import Rows
from watchybench.model.narrowing import Singles, narrow
from watchybench.model.signature import Output
from watchybench.model.trained import Model
from watchybench.targets import toolchain


class Predictor:
    """Follows scikit-learn's conventions, and gives the trainer's answers for float32 and float64 rows.

    Its methods take rows by features: an array, a list of rows or a pandas frame, whose columns are matched
    by name. A category is given by its value or, where the values are words, by its code.
    """

    def __init__(self, model: Model, profile: Rows | None = None) -> None:
        self._model = model
        self.signature = signature = model.signature
        self.n_features_in_ = len(signature.features)
        names = [feature.name for feature in signature.features]
        if None not in names:
            self.feature_names_in_ = np.array(names, dtype=object)
        if signature.classes:
            self.classes_ = np.array(signature.classes)
        self._has_categories = any(feature.categories is not None for feature in signature.features)

        request = Request(boards.board("native"))
        self._library = _load(strategies.build(model, request, profile).files)
        self._functions = {}
        for output in ("margins", "scores", "label") if signature.classes else ("margins", "scores"):
            function = self._functions[output] = getattr(self._library, f"{request.name}_{output}_batch")
            function.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p]
            function.restype = None

    def margins(self, x: Any) -> Singles:
        """The raw sums, rows by outputs."""
        return self.run("margins", self._rows(x))

    def predict(self, x: Any) -> NDArray[Any]:
        """A classifier's labels. Otherwise the scores: one for each row, or rows by targets."""
        if self.signature.classes:
            return np.asarray(self.classes_[self.run("label", self._rows(x))])
        scores = self.run("scores", self._rows(x))
        return scores[:, 0] if self.signature.outputs == 1 else scores

    def predict_proba(self, x: Any) -> Singles:
        """Rows by classes, in the order of `classes_`."""
        if not self.signature.classes:
            raise InputError("This model is not a classifier, so it has no probabilities. Use predict.")
        scores = self.run("scores", self._rows(x))
        if self.signature.outputs > 1:
            return scores
        function = self.signature.link.function
        if function not in ("sigmoid", "step", "tanh"):
            raise InputError(
                f"The scores of this model ({self.signature.source}) are not probabilities. Use margins."
            )
        second = (1 + scores) / 2 if function == "tanh" else scores
        return np.hstack([1 - second, second])

    def run(self, output: Output, rows: Rows) -> NDArray[Any]:
        """One of the C entry points, on a float array. A category is its code, and a label an index."""
        if rows.ndim != 2 or rows.shape[1] != self.n_features_in_:
            raise InputError(
                f"The model takes rows of {self.n_features_in_} features, not the shape {rows.shape}."
            )
        if output not in self._functions:
            raise InputError(f"This model gives {' and '.join(self._functions)}, not {output}.")
        singles, lost = narrow(self._model, rows)
        labels = output == "label"
        out = (
            np.empty(len(rows), np.int32)
            if labels
            else np.empty((len(rows), self.signature.outputs), np.float32)
        )
        self._functions[output](singles.ctypes.data, len(singles), out.ctypes.data)
        if lost.any():
            margins = evaluate.margins(self._model, rows[lost])
            out[lost] = exactness.answers(self.signature, output, margins)
        return out

    def _rows(self, x: Any) -> Rows:
        if type(x) is np.ndarray and x.dtype.kind in "fiub" and not self._has_categories:
            return x if x.dtype == np.float32 else x.astype(np.float64, copy=False)
        from watchybench.tables import Reader

        reader = Reader(x, self.signature)
        rows = reader.whole().rows
        for note in reader.notes:
            warnings.warn(note, stacklevel=3)
        return rows


def _load(files: Mapping[str, str]) -> ctypes.CDLL:
    """Builds the C for this CPU. Calls through ctypes release the GIL."""
    compiler = toolchain.native()
    objects = compiler.objects(files, ["-fPIC", "-fno-semantic-interposition"])
    return ctypes.CDLL(str(compiler.link(objects, ["-shared", "-lm"], "model.so")))
