"""The object that `watchybench.compile` returns."""

import pickle
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from watchybench.errors import InputError
from watchybench.model.arrays import Rows
from watchybench.model.forest import Forest
from watchybench.model.narrowing import Singles, narrow
from watchybench.model.network import refuse_missing
from watchybench.model.signature import Output
from watchybench.model.trained import Model
from watchybench.predictor import inputs, library, sources
from watchybench.predictor.bridge import Call, Ending
from watchybench.predictor.estimator import Estimator
from watchybench.predictor.gaps import Ranked
from watchybench.predictor.inputs import FLOATS
from watchybench.predictor.library import Library

_PICKLE_FORMAT = 1
_PAIRS = {"sigmoid": Ending.PAIR_OF_SHARES, "step": Ending.PAIR_OF_SHARES, "tanh": Ending.PAIR_OF_SIGNS}


class NoProbabilitiesError(InputError, AttributeError):
    """It is an AttributeError too, since scikit-learn asks `hasattr(model, "predict_proba")`."""


class Predictor(Estimator):
    """Follows scikit-learn's conventions, and gives the trainer's answers for float32 and float64 rows.

    Its methods take rows by features: an array, a list of rows or a pandas frame, whose columns are matched
    by name. A category is given by its value or, where the values are words, by its code. Any number of
    threads may call them at once.
    """

    def __init__(self, model: Model | Library, *, n_jobs: int | None = None) -> None:
        self._library = built = model if isinstance(model, Library) else library.of_model(model)
        super().__init__(signature := built.signature, n_jobs)
        self._numbers_suffice = all(map(inputs.takes_numbers, signature.features))
        self._shape = (self.n_features_in_,)
        outputs: tuple[Output, ...] = (
            ("margins", "scores", "label") if signature.classes else ("margins", "scores")
        )
        self._calls = {output: Call(built, output) for output in outputs}
        self._margins = self._calls["margins"]
        self._decision = Call(built, "margins", flat=signature.outputs == 1)
        if signature.classes:
            self._predict = Call(built, "label", Ending.CLASS_VALUES)
        else:
            self._predict = Call(built, "scores", flat=signature.outputs == 1)
        self._proba = None
        if signature.targets or (signature.classes and signature.outputs > 1):
            self._proba = self._calls["scores"]
        elif signature.classes and signature.link.function in _PAIRS:
            self._proba = Call(built, "scores", _PAIRS[signature.link.function])

    @classmethod
    def cached(
        cls, model: object, options: str, load: Callable[[], Model], n_jobs: int | None
    ) -> "Predictor":
        """`load` imports the user's `model` with `options`, and is called only if the cache lacks it."""
        source = sources.fingerprint(model)
        return cls(library.of_source((source, options), load) if source else load(), n_jobs=n_jobs)

    def margins(self, x: Any) -> Singles:
        """The raw sums, rows by outputs."""
        return self._answer(self._margins, x, self._numbers_suffice)

    def decision_function(self, x: Any) -> Singles:
        """The margins, with a lone output as one number for each row."""
        return self._answer(self._decision, x, self._numbers_suffice)

    def predict(self, x: Any) -> NDArray[Any]:
        """A classifier's labels. Otherwise the scores: one for each row, or rows by targets."""
        if self.signature.targets:
            return self.signature.target_labels(self._answer(self._margins, x, self._numbers_suffice))
        return self._answer(self._predict, x, self._numbers_suffice)

    @property
    def predict_proba(self) -> Callable[[Any], Singles]:
        """predict_proba(x): rows by classes, in the order of `classes_`."""
        if self._proba:
            return self._predict_proba
        if self.signature.classes:
            raise NoProbabilitiesError(
                f"The scores of this model ({self.signature.source}) are not probabilities. Use margins."
            )
        raise NoProbabilitiesError("This model is not a classifier, so it has no probabilities. Use predict.")

    def _predict_proba(self, x: Any) -> Singles:
        assert self._proba
        return self._answer(self._proba, x, self._numbers_suffice)

    def run(self, output: Output, rows: Rows) -> NDArray[Any]:
        """One of the C entry points, on a float array. A category is its code, and a label an index."""
        if output not in self._calls:
            raise InputError(f"This model gives {' and '.join(self._calls)}, not {output}.")
        return self._answer(self._calls[output], rows, True)

    def _answer(self, call: Call, x: Any, numbers_suffice: bool) -> NDArray[Any]:
        if not (type(x) is np.ndarray and numbers_suffice and x.dtype in FLOATS):
            x = inputs.rows_of(x, self.signature, numbers_suffice)
        shape = x.shape
        if shape[1:] != self._shape:
            hint = " One row is x.reshape(1, -1)." if shape == self._shape else ""
            raise InputError(
                f"The model takes rows of {self.n_features_in_} features, not the shape {shape}.{hint}"
            )
        out = np.empty(shape[:1] + call.columns, call.dtype)
        unsure = call.fill(x, out) if shape[0] < call.few_rows else call.fill_in_pieces(x, out, self.n_jobs)
        return self._answer_carefully(call, x) if unsure else out

    def _answer_carefully(self, call: Call, rows: Rows) -> NDArray[Any]:
        """Float64 rows that the bridge could not round, or rows that a network cannot take."""
        if self._library.finite_only:
            refuse_missing(self.signature, rows)
        singles, lost = narrow(self._forest, rows)
        out = self._answer(call, singles, True)
        if lost.any():
            ranked, by_ranks = self._ranked
            same = Call(by_ranks._library, call.output, call.ending, flat=call.flat)
            out[lost] = by_ranks._answer(same, ranked.rows(rows[lost]), True)
        return out

    @property
    def _forest(self) -> Forest:
        assert isinstance(self._library.model, Forest)
        return self._library.model

    @cached_property
    def _ranked(self) -> tuple[Ranked, "Predictor"]:
        ranked = Ranked(self._forest)
        return ranked, Predictor(ranked.forest, n_jobs=self.n_jobs)

    def __getstate__(self) -> dict[str, Any]:
        """The model and not its code, which is built for the CPU that unpickles it."""
        return {"format": _PICKLE_FORMAT, "model": self._library.pickled_model, "n_jobs": self.n_jobs}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > _PICKLE_FORMAT:
            raise InputError("This predictor was pickled by a later release of watchybench. Upgrade it.")
        built = library.of_source(("predictor", state["model"]), lambda: pickle.loads(state["model"]))
        Predictor.__init__(self, built, n_jobs=state["n_jobs"])
