"""The object that `watchybench.compile` returns."""

import pickle
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from watchybench.errors import InputError
from watchybench.model import evaluate
from watchybench.model.arrays import Rows
from watchybench.model.forest import Forest
from watchybench.model.input_rules import is_sparse
from watchybench.model.narrowing import Singles, narrow
from watchybench.model.network import refuse_missing
from watchybench.model.signature import Output
from watchybench.model.tolerance import tie_margin
from watchybench.model.trained import Model, Trained
from watchybench.model.widths import Ranked
from watchybench.predictor import inputs, library, sources
from watchybench.predictor.bridge import Call, Ending
from watchybench.predictor.estimator import Estimator
from watchybench.predictor.inputs import FLOATS
from watchybench.predictor.library import Library
from watchybench.predictor.marker_watch import MarkerWatch

_PICKLE_FORMAT = 2
"""Format 2 adds `in_float32` and `forgot_missing` to format 1."""
_NEAR_OFFSET = 1e-4
_DENSE_CELLS = 1 << 21
_PAIRS = {"sigmoid": Ending.PAIR_OF_SHARES, "step": Ending.PAIR_OF_SHARES, "tanh": Ending.PAIR_OF_SIGNS}


class NoSuchMethodError(InputError, AttributeError):
    """It is an AttributeError too, since scikit-learn asks `hasattr(model, "predict_proba")`."""


class Predictor(Estimator):
    """Follows scikit-learn's conventions, and gives the trainer's answers for float32 and float64 rows.

    Its methods take rows by features: an array, a sparse matrix, a list of rows or a frame, whose columns
    are matched by name. A category is given by its value or, where the values are words, by its code. Any
    number of threads may call them at once.
    """

    def __init__(
        self,
        model: Model | Library,
        *,
        n_jobs: int | None = None,
        in_float32: Library | None = None,
        forgot_missing: bool = False,
    ) -> None:
        """`in_float32` and `forgot_missing` are as in Trained."""
        self._library = built = model if isinstance(model, Library) else library.of_model(model)
        super().__init__(signature := built.signature, n_jobs)
        self._numbers_suffice = all(map(inputs.takes_numbers, signature.features))
        self._layouts: inputs.Layouts = {}
        self._shape = (self.n_features_in_,)
        self._in_float32 = in_float32 and Predictor(in_float32)
        self._float32_calls: dict[Call, Call] = {}
        self._watch = MarkerWatch(lambda: _forest(built)) if forgot_missing else None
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
        if signature.targets or (signature.classes and signature.outputs > 1 and signature.has_probabilities):
            self._proba = self._calls["scores"]
        elif signature.classes and signature.link.function in _PAIRS:
            self._proba = Call(built, "scores", _PAIRS[signature.link.function])
        elif signature.classes and signature.source.startswith("ONNX") and signature.label_threshold > 0:
            self._proba = Call(built, "scores", Ending.PAIR_OF_SHARES)  # The margin is a share of the votes.

    @classmethod
    def cached(
        cls, model: object, options: str, load: Callable[[], Trained], n_jobs: int | None
    ) -> "Predictor":
        """`load` imports the user's `model` with `options`, and is called only if the cache lacks it."""
        source = sources.fingerprint(model)

        def built(name: str, pick: Callable[[], Model]) -> Library:
            return library.of_source((source, options, name), pick) if source else library.of_model(pick())

        own = built("own", lambda: load().model)
        follows_width = own.signature.input_rules.follows_width
        narrow = built("float32", lambda: load().for_float32().model) if follows_width else None
        forgot = own.signature.source.startswith("XGBoost") and sources.forgot_missing(source, options, load)
        return cls(own, n_jobs=n_jobs, in_float32=narrow, forgot_missing=forgot)

    def margins(self, x: Any) -> Singles:
        """The raw sums, rows by outputs."""
        return self._answer(self._margins, x)

    def decision_function(self, x: Any) -> Singles:
        """The margins, in scikit-learn's form: two classes get one number, which is positive for the second.

        An IsolationForest's is `score_samples` less `offset_`, so it is negative for an outlier.
        """
        if self._estimator_type == "outlier_detector":
            return self._above_offset(x)
        margins = self._answer(self._decision, x)
        if self.signature.classes and self.signature.outputs == 2:
            return np.asarray(margins[:, 1] - margins[:, 0])
        return margins

    def _above_offset(self, x: Any) -> Singles:
        """The offset is often a training row's own score, so rows near it are summed again in float64."""
        signature, margins = self.signature, self._answer(self._decision, x).astype(np.float64)
        near = np.flatnonzero(np.isclose(margins, signature.label_threshold, rtol=_NEAR_OFFSET))
        if len(near):
            if is_sparse(x):
                rows = signature.input_rules.dense(x.tocsr()[near])
            else:
                rows = inputs.rows_of(x, signature, self._numbers_suffice)[near]
            own = self._in_float32 if self._in_float32 and rows.dtype == np.float32 else self
            margins[near] = evaluate.margins(_forest(own._library), rows)[:, 0]
        return (signature.link(margins) - self.offset_).astype(np.float32)

    @property
    def score_samples(self) -> Callable[[Any], Singles]:
        """score_samples(x): an IsolationForest's score for each row. The lower, the more abnormal."""
        if self._estimator_type != "outlier_detector":
            raise NoSuchMethodError("Only an IsolationForest has score_samples.")
        return self._score_samples

    def _score_samples(self, x: Any) -> Singles:
        return self._answer(self._calls["scores"], x)[:, 0]

    def predict(self, x: Any) -> NDArray[Any]:
        """A classifier's labels. Otherwise the scores: one for each row, or rows by targets."""
        if self.signature.targets:
            return self.signature.target_labels(self._answer(self._margins, x), self._tie_margin)
        if self._estimator_type == "outlier_detector":
            return np.where(self._above_offset(x) < 0, -1, 1)
        return self._answer(self._predict, x)

    @property
    def predict_proba(self) -> Callable[[Any], Any]:
        """predict_proba(x): rows by classes, in the order of `classes_`."""
        if self._proba:
            return self._predict_proba
        if self.signature.classes:
            raise NoSuchMethodError(
                f"The scores of this model ({self.signature.source}) are not probabilities. Use margins."
            )
        raise NoSuchMethodError("This model is not a classifier, so it has no probabilities. Use predict.")

    def _predict_proba(self, x: Any) -> Singles | list[Singles]:
        """Where each of several targets has its own classes, scikit-learn gives an array for each target."""
        assert self._proba
        shares, targets = self._answer(self._proba, x), self.signature.targets
        if targets and len(targets) != self.signature.outputs:
            return np.split(shares, np.cumsum(list(map(len, targets)))[:-1], axis=1)
        return shares

    def run(self, output: Output, rows: Rows) -> NDArray[Any]:
        """One of the C entry points, on a float array. A category is its code, and a label an index."""
        if output not in self._calls:
            raise InputError(f"This model gives {' and '.join(self._calls)}, not {output}.")
        return self._answer(self._calls[output], rows, coded=True)

    def _answer(self, call: Call, x: Any, coded: bool = False) -> NDArray[Any]:
        """`coded` says that `x` is not a user's input, but rows as this model's C takes them."""
        numbers_suffice = coded or self._numbers_suffice
        if not (type(x) is np.ndarray and numbers_suffice and x.dtype in FLOATS):
            if is_sparse(x) and x.ndim == 2:
                return self._answer_sparse(call, x.tocsr())
            x = inputs.rows_of(x, self.signature, numbers_suffice, self._layouts)
        shape = x.shape
        if shape[1:] != self._shape:
            hint = " One row is x.reshape(1, -1)." if shape == self._shape else ""
            raise InputError(
                f"The model takes rows of {self.n_features_in_} features, not the shape {shape}.{hint}"
            )
        if self._in_float32 and not coded and x.dtype == np.float32:
            return self._answer_in_float32(self._in_float32, call, x)
        if self._watch and (self._watch.wants_every_call or shape[0] >= call.few_rows):
            self._watch.check(x)
        out = np.empty(shape[:1] + call.columns, call.dtype)
        unsure = call.fill(x, out) if shape[0] < call.few_rows else call.fill_in_pieces(x, out, self.n_jobs)
        if unsure and self._library.finite_only:
            refuse_missing(self.signature, x)  # If that passes, the network has filled in each NaN.
            return out
        return self._answer_carefully(call, x) if unsure else out

    def _answer_sparse(self, call: Call, x: Any) -> NDArray[Any]:
        """Only a block of rows is dense at a time."""
        step, dense = max(1, _DENSE_CELLS // max(1, x.shape[1])), self.signature.input_rules.dense
        blocks = (dense(x[start : start + step]) for start in range(0, max(1, x.shape[0]), step))
        return np.concatenate([self._answer(call, block) for block in blocks])

    def _answer_in_float32(self, narrow: "Predictor", call: Call, rows: Rows) -> NDArray[Any]:
        if call not in self._float32_calls:
            self._float32_calls[call] = Call(narrow._library, call.output, call.ending, flat=call.flat)
        narrow.n_jobs = self.n_jobs
        return narrow._answer(self._float32_calls[call], rows, coded=True)

    def _answer_carefully(self, call: Call, rows: Rows) -> NDArray[Any]:
        """Float64 rows that the bridge could not round."""
        singles, lost = narrow(_forest(self._library), rows)
        out = self._answer(call, singles, coded=True)
        if lost.any():
            ranked, by_ranks = self._ranked
            same = Call(by_ranks._library, call.output, call.ending, flat=call.flat)
            out[lost] = by_ranks._answer(same, ranked.rows(rows[lost]), coded=True)
        return out

    @cached_property
    def _tie_margin(self) -> float:
        model = self._library.model
        return tie_margin(model) if isinstance(model, Forest) else 0

    @cached_property
    def _ranked(self) -> tuple[Ranked, "Predictor"]:
        ranked = Ranked(_forest(self._library))
        return ranked, Predictor(ranked.forest, n_jobs=self.n_jobs)

    def __getstate__(self) -> dict[str, Any]:
        """The model and not its code, which is built for the CPU that unpickles it."""
        return {
            "format": _PICKLE_FORMAT,
            "model": self._library.pickled_model,
            "n_jobs": self.n_jobs,
            "in_float32": self._in_float32 and self._in_float32._library.pickled_model,
            "forgot_missing": self._watch is not None,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > _PICKLE_FORMAT:
            raise InputError("This predictor was pickled by a later release of watchybench. Upgrade it.")
        Predictor.__init__(
            self,
            _unpickled(state["model"]),
            n_jobs=state["n_jobs"],
            in_float32=_unpickled(state["in_float32"]) if state.get("in_float32") else None,
            forgot_missing=state.get("forgot_missing", False),
        )


def _unpickled(model: bytes) -> Library:
    return library.of_source(("predictor", model), lambda: pickle.loads(model))


def _forest(built: Library) -> Forest:
    assert isinstance(built.model, Forest)
    return built.model
