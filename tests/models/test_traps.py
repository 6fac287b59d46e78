"""Small models on which other tools give wrong answers, with the right ones, through the Python API."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble

import watchybench
from support.boosters import booster_of, chain_document, model_document, tree_document
from support.kinds import KINDS
from support.native import built
from support.rows import edge_rows
from support.trainers import saved
from watchybench import exactness, importers

pytestmark = pytest.mark.filterwarnings("ignore")


def column(*values):
    return np.repeat(np.array(values, dtype=float), 20)[:, None]


def target(*values):
    return column(*values).ravel()


def xgb(**options):
    return xgboost.XGBRegressor(**{"n_estimators": 1, "learning_rate": 1, "reg_lambda": 0} | options)


def lgb(**options):
    plain = {
        "min_child_samples": 1,
        "min_data_in_bin": 1,
        "min_data_per_group": 1,
        "cat_l2": 0,
        "cat_smooth": 0,
    }
    return lightgbm.LGBMRegressor(n_estimators=1, learning_rate=1, verbose=-1, **plain | options)


def categories(*values):
    return pd.DataFrame({"c": pd.Categorical(values, categories=[10, 20, 30])})


def single(value):
    return np.array([[value]], dtype=np.float32)


CATEGORIES = categories(*np.repeat([10, 20, 30], 20))
STOPPING = {"eval_set": [(column(0, 1), target(2.5, 7.5))], "verbose": False}
TRAPS = {
    "boosting stopped early": (
        lambda: ensemble.GradientBoostingRegressor(
            n_estimators=50, n_iter_no_change=1, learning_rate=1, random_state=0
        ).fit(column(0, 1), target(0, 10)),
        single(1),
        10,
    ),
    "best iteration": (
        lambda: xgb(n_estimators=50, learning_rate=0.5, early_stopping_rounds=3).fit(
            column(0, 1), target(0, 10), **STOPPING
        ),
        single(1),
        7.5,
    ),
    "two targets": (
        lambda: xgb(learning_rate=0.5).fit(column(0, 1), np.hstack([column(0, 10), column(100, 110)])),
        single(1),
        [7.5, 107.5],
    ),
    "zero as missing": (
        lambda: lgb(zero_as_missing=True).fit(column(-1, 0, 1, 2), target(0, 10, 0, 10)),
        single(0),
        10,
    ),
    "zero band": (lambda: lgb().fit(column(-1, 0, 1), target(-10, 0, 10)), single(-1e-35), 0),
    "lightgbm categories": (lambda: lgb().fit(CATEGORIES, target(0, 10, 0)), categories(20), 10),
    "xgboost categories": (
        lambda: xgb(enable_categorical=True).fit(CATEGORIES, target(0, 10, 0)),
        categories(20),
        10,
    ),
    "lightgbm truncates": (
        lambda: lgb().fit(column(0, 1, 2), target(10, 0, 0), categorical_feature=[0]),
        single(-0.5),
        10,
    ),
    "xgboost floors": (
        lambda: xgb(enable_categorical=True, feature_types=["c"]).fit(column(0, 1, 2), target(10, 0, 0)),
        single(-0.5),
        0,
    ),
    "unknown category": (
        lambda: ensemble.HistGradientBoostingRegressor(
            max_iter=1, learning_rate=1, categorical_features=[0]
        ).fit(column(0, 0, 0, 1), target(10, 10, 10, 0)),
        single(7),
        10,
    ),
    "missing zero": (lambda: xgb(missing=0).fit(column(-1, 0, 1), target(0, 10, 0)), single(0), 10),
    "double threshold": (lambda: lgb().fit(column(0.1, 0.3), target(0, 10)), single(0.2), 10),
    "double input": (lambda: lgb().fit(column(0.1, 0.3), target(0, 10)), np.array([[0.2]]), 0),
    "infinite threshold": (
        lambda: ensemble.RandomForestRegressor(1, bootstrap=False).fit(
            column(0, 1, np.nan), target(0, 0, 10)
        ),
        single(np.nan),
        10,
    ),
    "tiny threshold": (lambda: xgb().fit(column(2e-7, 3e-7), target(0, 10)), single(3e-7), 10),
    "below a tiny threshold": (lambda: xgb().fit(column(2e-7, 3e-7), target(0, 10)), single(2.9999998e-7), 0),
}


@pytest.mark.parametrize("trap", TRAPS)
def test_the_right_value_live_and_from_files(trap, tmp_path):
    train, row, right = TRAPS[trap]
    model = train()
    np.testing.assert_allclose(model.predict(row).ravel(), right, atol=1e-4)
    np.testing.assert_allclose(watchybench.compile(model).predict(row).ravel(), right, atol=1e-4)
    for path in saved(model, tmp_path):
        compiled = watchybench.compile(path, missing=0 if trap == "missing zero" else None)
        np.testing.assert_allclose(compiled.predict(row).ravel(), right, atol=1e-4)


@pytest.mark.parametrize(
    "trap", [name for name, (_, row, _) in TRAPS.items() if getattr(row, "dtype", 0) == np.float32]
)
def test_tl2cgen_is_given_what_it_gets_right(trap):
    train, row, right = TRAPS[trap]
    (code,) = built(importers.load(train()).model, "baseline")
    np.testing.assert_allclose(code("margins", row).ravel(), right, atol=1e-4)


def test_a_bare_booster_uses_every_round_as_its_own_predict_does():
    booster = TRAPS["best iteration"][0]().get_booster()
    assert booster.inplace_predict(single(1)) == 9.6875
    assert importers.load(booster).model.trees == booster.num_boosted_rounds()


def test_one_model_in_every_form(tmp_path):
    model = xgboost.XGBClassifier(n_estimators=2).fit(column(0, 1, 2), target(0, 1, 2))
    forms = [model, model.get_booster(), *saved(model, tmp_path)]
    assert len({importers.load(form).model.digest for form in forms}) == 1


@pytest.mark.parametrize("labels", [(3, 7, 9), ("ant", "bee", "cat")])
def test_labels_are_the_users_and_shapes_hold_for_any_count_of_rows(labels):
    model = ensemble.RandomForestClassifier(3, random_state=0).fit(column(0, 1, 2), np.repeat(labels, 20))
    compiled = watchybench.compile(model)
    for count in (0, 1, 3):
        rows = np.arange(count, dtype=float)[:, None]
        assert compiled.predict(rows).tolist() == list(labels[:count])
        assert compiled.predict_proba(rows).shape == (count, 3)


def assert_exact(booster, rows=None):
    trained = importers.load(booster)
    rows = edge_rows(trained.model) if rows is None else rows
    expected = exactness.expect(trained, rows)
    for code in built(trained.model, "fast", "small"):
        assert expected.mismatches("margins", code("margins", rows)) == 0


def stumps(tests, features):
    rng = np.random.default_rng(0)
    trees = [
        tree_document(
            [1, -1, -1], [2, -1, -1], [feature, 0, 0], [cut, *rng.normal(size=2)], [i % 2, 0, 0], features
        )
        for i, (feature, cut) in enumerate(tests)
    ]
    return booster_of(model_document(trees, features))


def test_features_past_a_byte():
    assert_exact(stumps([(feature, 0.5) for feature in (0, 127, 128, 255, 256)], 257))


def test_more_thresholds_on_one_feature_than_a_byte_counts():
    assert_exact(stumps([(0, i / 300) for i in range(300)], 1))


@pytest.mark.parametrize("nodes", [32_769, 65_537])
def test_nodes_past_sixteen_bits(nodes):
    """A complete search tree, every leaf of which has its own value and its own row."""
    tests, cuts = nodes // 2, np.zeros(nodes)
    low = np.where(np.arange(nodes) < tests, 2 * np.arange(nodes) + 1, -1)
    order, stack = [], [(0, False)]
    while stack:
        node, ready = stack.pop()
        if ready or low[node] < 0:
            order.append(node)
        else:
            stack += [(low[node] + 1, False), (node, True), (low[node], False)]
    cuts[order] = np.arange(nodes)
    numbers = np.where(low < 0, np.sin(cuts), cuts)
    tree = tree_document(low, np.where(low < 0, -1, low + 1), [0] * nodes, numbers, [0] * nodes, 1)
    assert_exact(booster_of(model_document([tree], 1)), np.arange(0, nodes, 2, dtype=np.float32)[:, None])


def test_a_tree_two_thousand_levels_deep():
    assert_exact(
        booster_of(chain_document(2000)), np.append(np.arange(-1, 2002), np.nan).astype(np.float32)[:, None]
    )


def test_a_model_that_saw_one_class_always_gives_it():
    for model in (ensemble.RandomForestClassifier(2), lightgbm.LGBMClassifier(n_estimators=2, verbose=-1)):
        trained = importers.load(model.fit(column(0, 1), ["only"] * 40))
        for code in built(trained.model, "fast", "small", output="label"):
            assert code("label", column(0, 1)).tolist() == [0] * 40
        assert trained.model.signature.classes[0] == "only"


def test_catboosts_own_cut_between_two_classes():
    model, table = KINDS["catboost-binary"]()
    (model := model.copy()).set_probability_threshold(0.8)
    assert watchybench.compile(model).predict(table).tolist() == model.predict(table).tolist()
    assert (model.predict(table) != KINDS["catboost-binary"]()[0].predict(table)).any()


def test_catboost_categories_are_matched_by_hash_and_named_by_a_pool(tmp_path):
    model, table = KINDS["catboost-one-hot"]()
    np.testing.assert_allclose(watchybench.compile(model).predict(table), model.predict(table), atol=1e-5)
    model.save_model(str(tmp_path / "m.json"), format="json", pool=catboost.Pool(table, cat_features=[1, 3]))
    _, colour, _, size, _ = importers.load(tmp_path / "m.json").model.signature.features
    assert "green" in colour.categories
    assert 20 in size.categories
