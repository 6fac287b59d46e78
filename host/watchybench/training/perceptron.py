"""`--learner mlp`: scikit-learn's MLP behind a StandardScaler, trained for as many epochs as help."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from watchybench.errors import InputError
from watchybench.importers.assembly import within
from watchybench.importers.networks.chain import MAX_PARAMETERS
from watchybench.importers.shared import require
from watchybench.model.arrays import Doubles
from watchybench.training import splits
from watchybench.training.data import Data

RATE = 0.003
_MOST_EPOCHS, _UNWATCHED_EPOCHS = 1000, 100
_PATIENCE_EPOCHS, _PATIENCE_BATCHES = 10, 300
_BATCHES_AN_EPOCH, _BATCH_ROWS = 20, (16, 200)
_LEAST_GAIN = 1e-3
_LEAST_SHARE = 1e-12


def _check(data: Data, hidden: tuple[int, ...]) -> None:
    for feature, column in zip(data.features, data.rows.T, strict=True):
        if (missing := np.isnan(column).any()) or len(feature.categories or ()) > 2:
            raise InputError(
                f"The column {feature.name!r} has {'missing cells' if missing else 'categories'}, "
                "which a network does not take. Change or --ignore it, or train a forest."
            )
    widths = (len(data.features), *hidden, data.outputs)
    within(sum((a + 1) * b for a, b in itertools.pairwise(widths)), MAX_PARAMETERS, "parameters")


def _epochs(mlp: Any, x: Doubles, y: Doubles, data: Data) -> Iterator[int]:
    """Trains, and gives the count of epochs after each."""
    mlp.set_params(batch_size=min(len(x), int(np.clip(len(x) // _BATCHES_AN_EPOCH, *_BATCH_ROWS))))
    classes = {"classes": np.arange(len(data.classes))} if data.classes else {}
    for epoch in range(1, _MOST_EPOCHS + 1):
        mlp.partial_fit(x, y, **classes)
        yield epoch


def _loss(mlp: Any, x: Doubles, y: Doubles, data: Data) -> float:
    if not data.classes:
        return float(np.mean((mlp.predict(x) - y) ** 2))
    return float(-np.log(mlp.predict_proba(x)[np.arange(len(y)), y] + _LEAST_SHARE).mean())


def _helpful_epochs(mlp: Any, x: Doubles, y: Doubles, data: Data, seed: int) -> int:
    held = splits.held_out(data, splits.VALIDATE_ONE_IN, seed)
    if not held.any():
        return _UNWATCHED_EPOCHS
    best, least = 1, np.inf
    for epoch in _epochs(mlp, x[~held], y[~held], data):
        if (loss := _loss(mlp, x[held], y[held], data)) < least * (1 - _LEAST_GAIN):
            best, least = epoch, loss
        if epoch - best >= max(_PATIENCE_EPOCHS, _PATIENCE_BATCHES * mlp.batch_size / len(x)):
            break
    return best


def fit(
    data: Data, hidden: tuple[int, ...], rate: float, seed: int, threads: int | None
) -> tuple[bytes, int]:
    """A skops file, and its epochs. It finds how many help on rows kept apart, and then trains on all."""
    skops = require("skops.io", "--learner mlp")
    from sklearn import neural_network, pipeline, preprocessing
    from threadpoolctl import threadpool_limits

    _check(data, hidden)
    scaler = preprocessing.StandardScaler()
    x = scaler.fit_transform(data.rows.astype(np.float64))
    mean, spread = float(data.labels.mean()), float(data.labels.std()) or 1.0
    y: Any = data.labels.astype(np.int64) if data.classes else (data.labels - mean) / spread

    def fresh() -> Any:
        # A generator, since a number would shuffle every epoch alike.
        kind = neural_network.MLPClassifier if data.classes else neural_network.MLPRegressor
        return kind(
            hidden_layer_sizes=hidden, learning_rate_init=rate, random_state=np.random.RandomState(seed)
        )

    with threadpool_limits(threads):
        epochs = _helpful_epochs(fresh(), x, y, data, seed)
        for epoch in _epochs(mlp := fresh(), x, y, data):
            if epoch == epochs:
                break
    if not data.classes:
        mlp.coefs_[-1], mlp.intercepts_[-1] = mlp.coefs_[-1] * spread, mlp.intercepts_[-1] * spread + mean
    del mlp._optimizer
    return bytes(skops.dumps(pipeline.make_pipeline(scaler, mlp))), epochs
