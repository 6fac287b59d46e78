"""Rough sums name a winner only where the trainer does, and the packed form decides every other row."""

import numpy as np
import pytest
from catboost import CatBoostClassifier
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from support.native import Built, outputs_of
from support.rows import edge_rows
from watchybench import exactness, importers
from watchybench.backends.branching import rough
from watchybench.boards import board
from watchybench.build.compiling import generate
from watchybench.emit.request import Request
from watchybench.ir.ensemble import lower
from watchybench.ir.profile import Profile
from watchybench.passes.bounds import leaves_reached
from watchybench.passes.rough_sums import roughened

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(3000, 4)).astype(np.float32)
LABELS = np.digitize(ROWS[:, 0] + RANDOM.normal(0, 2, len(ROWS)), [-2, -0.5, 0.5, 2])
WITH_HOLES = np.where(RANDOM.random(ROWS.shape) < 0.1, np.nan, ROWS)
MODELS = {
    "fractions": lambda: RandomForestClassifier(6, max_depth=4, random_state=0).fit(ROWS[:200], LABELS[:200]),
    "ties": lambda: ExtraTreesClassifier(4, min_samples_leaf=2, random_state=0).fit(ROWS[:50], LABELS[:50]),
    "missing": lambda: RandomForestClassifier(6, max_depth=3, random_state=0).fit(WITH_HOLES, LABELS),
    "signed": lambda: CatBoostClassifier(8, depth=3, verbose=0, allow_writing_files=False).fit(ROWS, LABELS),
}


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("most", [60, 16_000])
def test_a_lead_beyond_the_tie_is_the_trainers_winner(kind, most):
    model = MODELS[kind]()
    exact = lower(importers.load(model).forest)
    found = roughened(exact, most, profile := Profile.of(exact.grid, ROWS))
    ensemble = found.ensemble
    sums = np.add(ensemble.base, sum(leaves_reached(ensemble, tree, profile) for tree in ensemble.trees))
    second, first = np.sort(sums)[:, -2:].T
    sure = first - second > ensemble.fixed.tie
    assert 0 <= sums.min() <= sums.max() <= most
    assert 1 - sure.mean() == pytest.approx(found.doubt)
    assert sure.mean() > (0.02 if most == 60 else 0.9)
    assert (sums.argmax(axis=1) == model.predict(ROWS).ravel())[sure].all()


def test_a_forest_with_more_trees_than_units_has_no_rough_sums():
    exact = lower(importers.load(MODELS["fractions"]()).forest)
    assert roughened(exact, 8, Profile.of(exact.grid, ROWS)) is None


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("name", ["watchy-v3", "mega"])
def test_code_with_very_rough_sums_is_still_exact(kind, name, monkeypatch):
    monkeypatch.setattr(rough, "MOST_VOTES", 60)  # Many rows then get another winner from the rough sums.
    monkeypatch.setattr(rough, "_MOST_DOUBT", 1)
    trained = importers.load(MODELS[kind]())
    program = generate(trained.model, Request(board(name), "fast", "label", flash=14_000), ROWS[:500])
    assert "? best : model_slow_label(x)" in program.files["model_plan.c"]
    rows = np.vstack([ROWS, WITH_HOLES, -WITH_HOLES, edge_rows(trained.model, 400)])
    built, expected = Built(program, flags=["-O0"]), exactness.expect(trained, rows)
    for output in outputs_of(trained.model.signature):
        assert expected.mismatches(output, built(output, rows)) == 0, output
