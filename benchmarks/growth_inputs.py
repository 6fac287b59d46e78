"""The made-up tables, recordings and models that `growth.py` times. Each file is made when it is needed."""

import pickle
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn import compose, ensemble, impute, pipeline, preprocessing

FEATURES = 20
SAMPLES_A_ROW = 10
RATE, ACTIVITIES, RECORDING_SAMPLES = 100, 4, 400


@dataclass
class Inputs:
    """The files of one size, in one folder."""

    folder: Path
    trees: int
    rows: int
    seed: int

    def write_those_in(self, arguments: str) -> None:
        """Writes each file that a command names, unless it is there already."""
        writers = {
            "model.txt": lambda path: self.model.booster_.save_model(path),
            "rows.csv": lambda path: self.table.to_csv(path, index=False),
            "whole.csv": lambda path: self._whole.to_csv(path, index=False),
            "amounts.csv": lambda path: self._amounts.to_csv(path, index=False),
            "forest.pkl": lambda path: path.write_bytes(pickle.dumps(self._forest())),
            "counts.csv": lambda path: self._counts.to_csv(path, index=False),
            "counts.txt": lambda path: _fitted(self._booster(), self._counts).booster_.save_model(path),
            "pipeline.pkl": lambda path: path.write_bytes(pickle.dumps(self._pipeline())),
            "samples.csv": lambda path: self._samples().to_csv(path, index=False),
        }
        for name in writers.keys() & arguments.split():
            if not (self.folder / name).exists():
                writers[name](self.folder / name)

    @cached_property
    def _drawn(self) -> tuple[pd.DataFrame, np.ndarray]:
        """The features, which have a text column and missing cells, and an amount that depends on them."""
        random = np.random.default_rng(self.seed)
        x = random.normal(size=(self.rows, FEATURES - 1)).round(4)
        kind = random.integers(5, size=self.rows)
        amount = np.tanh(x @ random.normal(0, 0.5, (FEATURES - 1, 6))).sum(axis=1) + kind % 2
        x[random.random(x.shape) < 0.01] = np.nan
        table = pd.DataFrame(x).add_prefix("c").assign(kind=pd.Categorical(np.array(list("abcde"))[kind]))
        return table, amount + random.normal(0, 0.5, self.rows)

    @cached_property
    def table(self) -> pd.DataFrame:
        features, amount = self._drawn
        return features.assign(label=(amount > 0.4).astype(int))

    @cached_property
    def model(self) -> Any:
        return _fitted(self._booster(), self.table)

    @property
    def _whole(self) -> pd.DataFrame:
        return self.table.drop(columns="kind").fillna(0)

    @property
    def _amounts(self) -> pd.DataFrame:
        return self._whole.assign(label=self._drawn[1].round(4))

    @property
    def _counts(self) -> pd.DataFrame:
        return (1000 * self._whole).astype(int).assign(label=self.table.label)

    def _booster(self) -> Any:
        return lightgbm.LGBMClassifier(n_estimators=self.trees, verbose=-1)

    def _forest(self) -> Any:
        """Returns a random forest that passes 64 KiB at every size. Its trees grow with the rows."""
        drawn = max(500, self.rows // 5)
        forest = ensemble.RandomForestRegressor(max_samples=drawn, max_features=0.3, random_state=self.seed)
        return _fitted(forest, self._amounts)

    def _pipeline(self) -> Any:
        numbers = pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
        columns = compose.make_column_transformer(
            (preprocessing.OneHotEncoder(), ["kind"]), remainder=numbers
        )
        return _fitted(pipeline.make_pipeline(columns, self._booster()), self.table.astype({"kind": str}))

    def _samples(self) -> pd.DataFrame:
        """Returns recordings of three axes. Each activity has a usual pace and swing, which overlap."""
        random = np.random.default_rng(self.seed)
        count = SAMPLES_A_ROW * self.rows // RECORDING_SAMPLES
        activity = np.arange(count) % ACTIVITIES
        paces = random.uniform(1, 4, ACTIVITIES)[activity] * random.lognormal(0, 0.15, count)
        swings = random.uniform(0.1, 1, (ACTIVITIES, 3))[activity] * random.lognormal(0, 0.3, (count, 3))
        turns = paces[:, None, None] * np.arange(RECORDING_SAMPLES)[:, None] / RATE + random.random(
            (count, 1, 3)
        )
        values = swings[:, None] * np.sin(2 * np.pi * turns) + random.normal((0, 0, 1), 0.2, turns.shape)
        return pd.DataFrame(values.reshape(-1, 3).round(3), columns=list("xyz")).assign(
            recording=np.arange(count).repeat(RECORDING_SAMPLES),
            label=np.char.add("activity", activity.astype(str)).repeat(RECORDING_SAMPLES),
        )


def _fitted(estimator: Any, table: pd.DataFrame) -> Any:
    return estimator.fit(table.drop(columns="label"), table.label)
