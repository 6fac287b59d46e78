"""The functions that Python users call. They print nothing, and raise WatchybenchError."""

import os
from pathlib import Path
from typing import Any

from watchybench import subject
from watchybench.errors import InputError
from watchybench.exporting import Exported, export
from watchybench.importers import archive
from watchybench.model.trained import Model
from watchybench.predictor import Predictor
from watchybench.predictor.folded import FoldedPredictor

__all__ = ["Exported", "compile", "export"]


def compile(
    model: object,
    data: Any = None,
    *,
    missing: float | None = None,
    trust_pickle: bool = False,
    n_jobs: int | None = None,
) -> Predictor | FoldedPredictor:
    """Compiles a live model, a model file or a study name to native code, or finds it in the cache.

    `data` is for typical rows, as in `export`. A PC's kernels do not depend on them, so it is not read.
    `n_jobs` bounds the threads of a large batch.
    """
    if isinstance(model, str | os.PathLike) and archive.is_at(Path(model)):
        trained = subject.load(model, None, missing).trained
        return FoldedPredictor(trained, n_jobs) if trained.folds else Predictor(trained.model, n_jobs=n_jobs)

    def load() -> Model:
        trained = subject.load(model, None, missing, trust_pickle).trained
        if trained.in_float32:
            raise InputError(
                "The Pipeline's steps round differently for float32 and float64 rows. In Python, keep them: "
                "make_pipeline(pipeline[:-1], watchybench.compile(pipeline[-1]))."
            )
        return trained.model

    return Predictor.cached(model, repr((missing, trust_pickle)), load, n_jobs)
