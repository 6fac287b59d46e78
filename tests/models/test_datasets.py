from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.model_selection import train_test_split

from watchybench.datasets import catalog, recipe, sources
from watchybench.errors import InputError

BUNDLED = [key for key, entry in catalog.DATASETS.items() if entry.origin == "bundled"]


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WATCHYBENCH_CACHE", str(tmp_path / "cache"))


def test_names():
    assert catalog.parse("d2_depth8_mdd") == catalog.StudyName("d2", 8, "mdd")
    assert str(catalog.parse("D0_Depth10")) == "d0_depth10"
    assert catalog.parse("d2_depth8.json") is None
    for name, cause in (
        ("d10_depth2", "no data set 'd10'"),
        ("d2_depth1", "no depth 1"),
        ("d2_depth11", "no depth 11"),
    ):
        with pytest.raises(InputError, match=cause):
            catalog.parse(name)


@pytest.mark.parametrize("key", BUNDLED)
def test_bundled_tables_have_the_papers_shapes_and_about_fifty_trees(key):
    entry, study = catalog.DATASETS[key], recipe.study_model(key, 2)
    forest = study.trained.model
    assert np.vstack([study.train_rows, study.test_rows]).shape == (entry.rows, entry.features)
    assert len(forest.signature.classes) == entry.classes
    assert forest.trees == {2: 50, 3: 51, 6: 48, 7: 49}[entry.classes]


def test_the_recipe_is_xgboosts_defaults_on_scikit_learns_split():
    table = sources.table("d6")
    coded = table.apply(
        lambda c: c if c.dtype.kind in "if" else c.astype("category").cat.codes.replace(-1, np.nan)
    )
    x, x_test, y, y_test = train_test_split(coded.iloc[:, :-1], coded["label"] + 2, random_state=0)
    model = xgboost.XGBClassifier(n_estimators=8, max_depth=4).fit(x, y)
    study = recipe.study_model("d6", 4)
    np.testing.assert_array_equal(study.test_rows, x_test.to_numpy(np.float32))
    np.testing.assert_array_equal(study.test_labels, y_test)
    np.testing.assert_array_equal(
        study.trained.oracle(study.test_rows), model.predict(x_test, output_margin=True)
    )
    signature = study.trained.model.signature
    assert signature.classes == (-2, -1, 0, 1, 2, 3)
    assert (signature.features[2].name, signature.features[2].categories) == ("fuel_type", ("diesel", "gas"))


def test_the_folder_comes_first_and_the_cache_follows_the_data(tmp_path, monkeypatch):
    bundled = recipe.study_model("d0", 2)
    monkeypatch.setenv("WATCHYBENCH_DATA", str(tmp_path))
    with monkeypatch.context() as patch:
        patch.delattr(xgboost, "train")
        assert recipe.study_model("d0", 2).path == bundled.path
    sources.table("d0")[30:].to_csv(tmp_path / "d0_iris.csv", index=False)
    changed = recipe.study_model("d0", 2)
    assert len(changed.test_rows) == 30
    assert changed.path != bundled.path


@pytest.mark.parametrize("saved_as", [{}, {"sep": ";", "decimal": ","}, {"header": False}])
def test_a_table_in_the_folder_is_read_as_it_was_saved(tmp_path, monkeypatch, saved_as):
    bundled = recipe.study_model("d6", 2)
    sources.table("d6").to_csv(tmp_path / "d6_automobile.csv", index=False, **saved_as)
    monkeypatch.setenv("WATCHYBENCH_DATA", str(tmp_path))
    assert recipe.study_model("d6", 2).path == bundled.path


def test_another_xgboost_trains_its_own_model(monkeypatch):
    first = recipe.study_model("d0", 2)
    monkeypatch.setattr(recipe, "version", lambda package: "0.1")
    assert recipe.study_model("d0", 2).path != first.path


def test_white_wines_are_downloaded_once(uci, empty_cache):
    features = pd.DataFrame(np.random.default_rng(0).random((6497, 11)), columns=list("abcdefghijk"))
    whole = features.assign(
        quality=np.repeat([5, 6], [1599, 4898]), color=np.repeat(["red", "white"], [1599, 4898])
    )
    asked = []

    def fetch(id):
        asked.append(id)
        return SimpleNamespace(
            data=SimpleNamespace(features=features, targets=whole[["quality"]], original=whole)
        )

    uci.fetch_ucirepo = fetch
    for _ in range(2):
        assert sources.table("d4")["label"].tolist() == [6] * 4898
    with pytest.raises(InputError, match="not the study's 13,611"):
        sources.table("d5")
    assert asked == [186, 602]


def test_an_absent_table_says_where_to_get_it(empty_cache, monkeypatch, tmp_path):
    with pytest.raises(InputError, match=r"d5_dry_bean\.csv .* WATCHYBENCH_DATA"):
        sources.table("d5")
    with pytest.raises(InputError, match="zenodo"):
        sources.table("d9")
    monkeypatch.setenv("WATCHYBENCH_DATA", str(tmp_path / "typo"))
    with pytest.raises(InputError, match="not a folder"):
        sources.table("d0")


def test_a_users_table():
    table = pd.DataFrame(
        {"price": np.linspace(0, 1, 40), "size": range(40), "kind": ["b", None, "a", "b"] * 10}
    )
    signature = recipe.train(table, 3, label="price").trained.model.signature
    assert signature.classes is None
    assert [(f.name, f.categories) for f in signature.features] == [("size", None), ("kind", ("a", "b"))]
    for broken, label, cause in (
        (table, "cost", "no column 'cost'"),
        (table, None, "empty in data row 2"),
        (table.assign(kind="a"), None, "one value only"),
        (table.assign(size=np.inf), "price", "infinite"),
    ):
        with pytest.raises(InputError, match=cause):
            recipe.train(broken, 3, label)
