"""The rows and the grids that the recipe for tensors trains on."""

import math

import numpy as np
import pytest

from watchybench.importers.archive import Member
from watchybench.training import borders, distillation, learners
from watchybench.training.data import Columns, load
from watchybench.training.recipe import opened


@pytest.fixture
def data(table, tmp_path):
    table()
    return load(tmp_path / "rows.csv", Columns("label")).data


def test_copies_keep_each_columns_values_and_the_teacher_labels_them(data):
    own = data[np.arange(300)]
    taught = distillation.taught(own, data[np.arange(300, 400)], seed=0)
    for column, theirs in zip(own.rows.T, taught.rows.T, strict=True):
        assert np.isin(theirs[~np.isnan(theirs)], column).all()
        assert np.average(np.isnan(theirs), weights=taught.weights) == pytest.approx(
            np.isnan(column).mean(), abs=0.01
        )
    assert np.bincount(taught.groups, taught.weights) == pytest.approx(np.ones(4 * 300), abs=0.03)
    likeliest = np.bincount(taught.groups, taught.weights * taught.labels)[:300] > 0.5
    assert (likeliest == own.labels).mean() > 0.9


@pytest.mark.parametrize("cells", [2, 30, 1000])
def test_a_model_makes_only_the_tests_of_its_grid(data, cells):
    def forest(**more):
        fitted = learners.fit("catboost", data, learners.Settings(rounds=20, threads=1), **more)
        return opened(data, Member((fitted.file,))).forest

    grid = borders.drawn(forest(), cells, 8, np.random.default_rng(0))
    assert cells / 4 < math.prod(len(cuts) + 1 for cuts in grid.values()) <= cells
    made = forest(borders=grid)
    assert set(made.feature[made.feature >= 0]) <= grid.keys()
    for feature, cuts in grid.items():
        assert len(np.unique(made.threshold[made.feature == feature])) <= len(cuts)
