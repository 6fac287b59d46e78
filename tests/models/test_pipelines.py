"""The steps before a forest, held to the whole Pipeline's own answers at both widths."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from sklearn import ensemble, preprocessing
from sklearn.decomposition import PCA
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.pipeline import make_pipeline

import watchybench
from support import micropython
from support.native import Built
from support.rows import edge_rows
from watchybench import InputError, importers, targets
from watchybench.boards import board
from watchybench.cli import main
from watchybench.emit.request import Request
from watchybench.importers import sklearn_probe
from watchybench.model import evaluate
from watchybench.workflows import loading

pytestmark = pytest.mark.filterwarnings("ignore:.*feature names")

_random = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "Temp (°C)": _random.normal(55, 3, 300).round(1),
        "rpm": _random.integers(900, 1200, 300).astype(float),
        "bar": _random.normal(0, 1e-3, 300),
    }
)
Y = np.where(X["rpm"] / 50 - X["Temp (°C)"] / 2 + X["bar"] * 1e3 + _random.normal(size=300) > -6.5, "a", "b")
X = X.mask(_random.random(X.shape) < 0.05)


def forest():
    return ensemble.RandomForestClassifier(4, max_depth=5, random_state=0)


KINDS = {
    "standard": lambda: [preprocessing.StandardScaler(copy=False), forest()],
    "imputed": lambda: [SimpleImputer(strategy="median"), forest()],
    "clipped": lambda: [
        preprocessing.MinMaxScaler((-1, 2), clip=True),
        SimpleImputer(strategy="constant", fill_value=-3),
        forest(),
    ],
    "boosted": lambda: [
        SimpleImputer(),
        preprocessing.RobustScaler().set_output(transform="pandas"),
        ensemble.GradientBoostingClassifier(n_estimators=4),
    ],
    "histogram": lambda: [preprocessing.MaxAbsScaler(), ensemble.HistGradientBoostingClassifier(max_iter=4)],
    "lightgbm": lambda: [preprocessing.StandardScaler(), lightgbm.LGBMClassifier(n_estimators=4, verbose=-1)],
    "xgboost": lambda: [preprocessing.StandardScaler(), xgboost.XGBClassifier(n_estimators=4)],
    "prepared": lambda: [
        make_pipeline(SimpleImputer(), "passthrough", preprocessing.MinMaxScaler()),
        forest(),
    ],
    "nested": lambda: [preprocessing.MaxAbsScaler(), make_pipeline(preprocessing.RobustScaler(), forest())],
}


def fitted(kind):
    return make_pipeline(*KINDS[kind]()).fit(X.copy(), Y == "b" if kind == "xgboost" else Y)


def rows_for(model, dtype):
    """scikit-learn's steps refuse infinity, and what they would scale to it."""
    edges = edge_rows(model, 400, dtype=dtype, inf=False)
    return np.vstack([X.to_numpy(dtype), edges[~(np.abs(edges) > 1e30).any(axis=1)]])


@pytest.mark.parametrize("kind", KINDS)
def test_each_width_gets_the_pipelines_own_answers(kind, monkeypatch):
    monkeypatch.setattr(sklearn_probe, "_CELLS_AT_ONCE", 120)
    pipeline = fitted(kind)
    trained = importers.load(pipeline)
    assert [feature.name for feature in trained.model.signature.features] == list(X)
    for dtype, own in (np.float32, trained.in_float32 or trained), (np.float64, trained):
        rows = rows_for(own.model, dtype)
        expected, margins = pipeline.predict_proba(rows.copy()), evaluate.margins(own.model, rows)
        np.testing.assert_allclose(own.model.signature.link(margins)[:, -1], expected[:, -1], atol=1e-6)
        np.testing.assert_allclose(own.oracle(rows), margins, atol=1e-5)


@pytest.mark.parametrize("kind", ["standard", "clipped"])
def test_c_and_micropython_take_raw_rows(kind, tmp_path):
    pipeline = fitted(kind)
    skops.io.dump(pipeline, tmp_path / "p.skops")
    chosen = loading.load(tmp_path / "p.skops")
    rows = rows_for(chosen.trained.model, np.float32)
    expected = pipeline.predict_proba(rows.astype(np.float64))
    program = chosen.builder.program(Request(board("emu-s3")))
    np.testing.assert_allclose(targets.run("emu-s3", program, "margins", rows), expected, atol=1e-5)
    watchybench.export(pipeline, tmp_path, "micropython", name="m")
    np.testing.assert_allclose(micropython.answers(tmp_path, rows)["scores"], expected, atol=1e-5)


def test_predict_gives_the_float64_answers_and_so_does_c(tmp_path, capfd):
    pipeline = fitted("standard")
    skops.io.dump(pipeline, tmp_path / "p.skops")
    table = pd.DataFrame(rows_for(importers.load(pipeline).model, np.float64), columns=list(X))
    table.to_csv(tmp_path / "t.csv", index=False, na_rep="?")
    main(["predict", f"--model={tmp_path}/p.skops", f"--data={tmp_path}/t.csv", "--output=scores"])
    scores = np.loadtxt(capfd.readouterr().out.splitlines(), delimiter=",", skiprows=1)
    np.testing.assert_allclose(scores, pipeline.predict_proba(table.copy()), atol=1e-5)
    wide, narrow = (
        pipeline[-1].apply(pipeline[0].transform(table.astype(width).astype("f8").copy()))
        for width in ("f8", "f4")
    )
    changed = (wide != narrow).any(axis=1).sum()
    assert watchybench.export(pipeline, tmp_path / "c", data=table).float32_changes == 0 < changed


@pytest.mark.parametrize(("dtype", "other"), [("f8", "f4"), ("f4", "f8")])
def test_whole_numbers_on_xgboosts_cuts_get_the_answers_of_the_width_that_is_given(
    dtype, other, tmp_path, capfd
):
    random = np.random.default_rng(0)
    x = random.integers(20, size=(600, 4)).astype(dtype)
    pipeline = make_pipeline(preprocessing.StandardScaler(), xgboost.XGBRegressor(n_estimators=8))
    expected = pipeline.fit(x, x[:, 0] + x[:, 1] - x[:, 2]).predict(x)
    assert np.abs(pipeline.predict(x.astype(other)) - expected).max() > 0.1

    program = loading.load(pipeline, x).builder.program(Request(board("native"), "small"))
    assert Built(program)("margins", x.astype("f4"))[:, 0] == pytest.approx(expected, abs=1e-4)
    (tmp_path / "p.pkl").write_bytes(pickle.dumps(pipeline))
    np.save(tmp_path / "x.npy", x)
    main(["predict", f"--model={tmp_path}/p.pkl", f"--data={tmp_path}/x.npy", "--trust-pickle"])
    assert np.loadtxt(capfd.readouterr().out.splitlines(), skiprows=1) == pytest.approx(expected, abs=1e-4)
    program = loading.load(pipeline).builder.program(Request(board("native"), "small"))
    assert Built(program)("margins", x.astype("f4"))[:, 0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("kind", ["imputed", "boosted"])
def test_compile_takes_the_whole_pipeline(kind):
    pipeline = fitted(kind)
    assert (watchybench.compile(pipeline).predict(X) == pipeline.predict(X)).all()


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([SimpleImputer(), PCA(2), forest()], r"has a PCA, which mixes columns.*pipeline\[-1\]"),
        ([KNNImputer(), forest()], r"has a KNNImputer.*pipeline\[-1\]"),
        ([preprocessing.FunctionTransformer(np.sin), forest()], "FunctionTransformer of sin"),
    ],
)
def test_other_steps_are_refused_by_name(steps, message):
    with pytest.raises(InputError, match=message):
        importers.load(make_pipeline(*steps).fit(X, Y == "b"))
