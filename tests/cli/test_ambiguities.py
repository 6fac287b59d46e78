"""What a model's file or a table leaves unsaid is found from the evidence, or else asked for."""

import io
import pickle
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from sklearn import ensemble
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import watchybench
from watchybench.tables import delimited, formats
from watchybench.workflows import loading

pytestmark = pytest.mark.filterwarnings("ignore:.*feature names")

_random = np.random.default_rng(0)
X = _random.normal(5, 2, (2000, 4)).round(1)
S = X[:, 0] - X[:, 1] + np.sin(X[:, 2]) + _random.normal(size=2000)
Y = (S > 0).astype(int)
THREE = np.digitize(S, [-1.5, 1.5])
HOLES = _random.random(X.shape) < 0.15
OTHER_COMMANDS = ["fit", "inspect", "export --format c --out c", "deploy --board native --seconds 0"]


def save(x, path="t.csv", **more):
    pd.DataFrame(x, columns=list("abcd")).assign(**more).to_csv(path, index=False)


def labels(outcome):
    assert outcome.status == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out))["label"].tolist()


def light(**more):
    return lightgbm.LGBMClassifier(n_estimators=10, verbose=-1, **more)


def boosted(**more):
    return xgboost.XGBClassifier(n_estimators=10, **more)


def test_an_array_file_of_integers_is_rounded_as_lightgbm_rounds_it(run):
    x = np.column_stack([20240101 + np.arange(2000) % 28, (X[:, 1:] * 10).astype(int)])
    trainer = light().fit(x, (x[:, 0] % 5 < 2).astype(int))
    trainer.booster_.save_model("m.txt")
    np.save("t.npy", x)
    assert labels(run("predict --model m.txt --data t.npy")) == trainer.predict(x).tolist()
    save(x)
    assert "--width float32" in run("predict --model m.txt --data t.csv").error
    assert labels(run("predict --model m.txt --data t.csv --width float32")) == trainer.predict(x).tolist()


def test_a_model_from_train_sees_rows_as_training_did(run):
    dates = 20240101 + np.arange(2000) % 28
    kinds = np.where(Y, "yes", "no")
    answers = (dates.astype(np.float32) % 8 < 4) ^ (Y == 1)
    Path("t.csv").write_text(
        "d,k,y\n"
        + "".join(f"{d}, {k},{y:d}\n" for d, k, y in zip(dates, kinds, answers.tolist(), strict=True))
    )
    assert run("train --data t.csv --label y --out m.wb --learner lightgbm --trees 40 --jobs 1").status == 0
    assert labels(run("predict --model m.wb --data t.csv")) == answers.tolist()
    assert watchybench.compile("m.wb").predict(pd.read_csv("t.csv")).tolist() == answers.tolist()


def test_a_sparse_file_is_read_as_the_library_reads_the_matrix(run):
    x = sparse.csr_matrix(np.where(HOLES, 0, X))
    trainer = boosted().fit(x, Y)
    trainer.save_model("m.json")
    sparse.save_npz("t.npz", x)
    assert labels(run("predict --model m.json --data t.npz")) == trainer.predict(x).tolist()
    assert watchybench.export(trainer, "c", data=x).files


@pytest.mark.parametrize("with_names", [False, True])
def test_catboost_categories_keep_the_padding_that_they_were_learnt_with(run, with_names):
    work = np.array(["Private", "?", "State-gov"])[THREE]
    work[(work == "Private") & HOLES[:, 0]] = "private"
    text = "age, work\n" + "".join(f"{age}, {kind}\n" for age, kind in zip(X[:, 3], work, strict=True))
    Path("t.csv").write_text(text)
    frame = pd.read_csv("t.csv")
    pool = catboost.Pool(frame, np.isin(work, ["Private", "?"]).astype(int), cat_features=[" work"])
    options = {"one_hot_max_size": 9, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
    trainer = catboost.CatBoostClassifier(10, depth=2, **options).fit(pool)
    trainer.save_model("m.json", format="json", pool=pool if with_names else None)
    assert labels(run("predict --model m.json --data t.csv")) == trainer.predict(frame).tolist()
    Path("t.csv").write_text(text.replace(", ", ","))
    assert labels(run("predict --model m.json --data t.csv")) == trainer.predict(frame).tolist()


@pytest.mark.parametrize("classes", [[1, 2, 3], ["ant", "bee", "cow"], [2, 10]])
def test_a_lightgbm_file_takes_its_classes_from_the_table_or_the_option(run, classes):
    y = np.array(classes)[THREE if len(classes) == 3 else Y]
    trainer = light().fit(X, y)
    trainer.booster_.save_model("m.txt")
    save(X, y=y)
    expected = trainer.predict(X).tolist()
    done = run("predict --model m.txt --data t.csv --label y")
    assert (labels(done), "positions" in done.err) == (expected, False)
    assert list(loading.load("m.txt", "t.csv", label="y").signature.classes) == classes
    save(X)
    given = ",".join(map(str, classes))
    assert labels(run(f"predict --model m.txt --data t.csv --classes {given}")) == expected
    assert watchybench.compile("m.txt", classes=classes).predict(X).tolist() == expected
    assert "classes are positions" in run("predict --model m.txt --data t.csv").err


def test_classes_that_a_table_does_not_settle_are_asked_for(run, monkeypatch):
    light().fit(X, THREE).booster_.save_model("m.txt")
    save(X, y=np.array(["low", "medium", "high"])[THREE])
    assert "--classes" in run("predict --model m.txt --data t.csv --label y").error
    save(X, y=Y + 7)
    assert "--classes" in run("predict --model m.txt --data t.csv --label y").error
    assert "3 different labels" in run("predict --model m.txt --data t.csv --classes a,b").error
    assert run("export --model m.txt --classes low,medium,high --format c --out c").status == 0
    assert "_HIGH" in Path("c/m.h").read_text()
    save(X, y=np.append("COW", np.array(["ant", "bee", "cow"])[THREE[1:]]))
    assert set(labels(run("predict --model m.txt --data t.csv --label y"))) == {"ant", "bee", "cow"}
    for module in (delimited, formats):
        monkeypatch.setattr(module, "BLOCK_BYTES", 2000)
    save(X[np.argsort(THREE)], y=np.sort(THREE) + 1)
    assert set(labels(run("predict --model m.txt --data t.csv --label y"))) == {1, 2, 3}


def test_xgboost_says_that_its_classes_are_positions_beside_other_labels(run):
    boosted().fit(X, Y).save_model("m.json")
    for y, said in (Y, False), (Y + 1, True):
        save(X, y=y)
        assert ("positions" in run("predict --model m.json --data t.csv --label y").err) == said


@pytest.mark.parametrize("marker", [-999, -9, -9999.9, 9999, -1, 0, -12345])
def test_a_number_that_may_stand_for_missing_is_asked_about(run, marker):
    x = np.where(HOLES, marker, np.abs(X) + 1)
    trainer = boosted(missing=marker).fit(x, Y)
    trainer.save_model("m.json")
    save(x)
    predict = "predict --model m.json --data t.csv"
    done = run(predict)
    assert (done.status, done.out) == (2, "")
    assert f"--missing {marker} if it did, or --missing nan" in done.error
    assert labels(run(f"{predict} --missing {marker}")) == trainer.predict(x).tolist()
    as_number = trainer.get_booster().inplace_predict(x) > 0.5
    assert labels(run(f"{predict} --missing nan")) == as_number.tolist()
    for forgetful in ("m.json", "m.json", trainer.get_booster()):
        with pytest.raises(watchybench.InputError, match=f"--missing {marker}"):
            watchybench.compile(forgetful).predict(x)
    for model in (watchybench.compile(trainer), watchybench.compile("m.json", missing=marker)):
        assert model.predict(x).tolist() == trainer.predict(x).tolist()


def test_a_marker_stops_every_command_and_is_found_late_in_a_table(run, monkeypatch):
    x = np.where(HOLES, -999, X)
    boosted(missing=-999).fit(x, Y).save_model("m.json")
    for module in (delimited, formats):
        monkeypatch.setattr(module, "BLOCK_BYTES", 2000)
    save(np.vstack([X, x[:20]]))
    for command in ["predict", *OTHER_COMMANDS]:
        assert "--missing -999" in run(f"{command} --model m.json --data t.csv").error
    assert not Path("c").exists()
    model = watchybench.compile("m.json")
    model.predict(X)
    with pytest.raises(watchybench.InputError, match="--missing -999"):
        model.predict(np.tile(x, (200, 1)))


COUNTS = _random.poisson(1, X.shape).astype(float)
ORDINARY = {
    "zeros and ones": (COUNTS, COUNTS),
    "minus one": (COUNTS - 1, COUNTS - 1),
    "holes only in training": (np.where(HOLES, np.nan, COUNTS), COUNTS),
    "a capped amount": (np.where(HOLES, 99999, X),) * 2,
    "signal strengths": (-99 + 3 * COUNTS,) * 2,
    "filled with a marker that the trees split off": (np.where(HOLES, -999, X),) * 2,
}


@pytest.mark.parametrize("method", ["hist", "exact"])
@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_numbers_need_no_option(run, kind, method):
    seen, x = ORDINARY[kind]
    trainer = boosted(tree_method=method).fit(seen, ((S > 0) & ~HOLES[:, 0]) | (COUNTS[:, 1] > 1))
    trainer.save_model("m.json")
    save(x)
    assert labels(run("predict --model m.json --data t.csv")) == trainer.predict(x).tolist()


def test_one_row_with_a_frost_needs_no_option():
    x = np.where(np.arange(2000)[:, None] < 2, -9, np.abs(X) + 1)
    booster = boosted().fit(x[2:], Y[2:]).get_booster()
    assert watchybench.compile(booster).predict(x[:1]) == (booster.inplace_predict(x[:1]) > 0.5)


def test_a_rare_missing_value_in_a_long_table_is_seen():
    """Without it, the zeros would look like the stand-in for the values that were missing in training."""
    booster = boosted().fit(np.where(HOLES, np.nan, X), Y).get_booster()
    x = np.tile(np.where(HOLES, 0, X), (10, 1))
    with pytest.raises(watchybench.InputError, match="--missing 0"):
        watchybench.compile(booster).predict(x)
    x[1] = np.nan
    assert (watchybench.compile(booster).predict(x) == (booster.inplace_predict(x) > 0.5)).all()


def test_a_boosters_file_that_stopped_early_needs_the_rounds(run):
    trainer = xgboost.XGBClassifier(early_stopping_rounds=10)
    booster = trainer.fit(X[:300], Y[:300], eval_set=[(X[300:], Y[300:])], verbose=False).get_booster()
    booster.save_model("m.json")
    trainer.save_model("estimator.json")
    save(X)
    best, every = trainer.predict(X).tolist(), (booster.inplace_predict(X) > 0.5).tolist()
    assert best != every
    for command in ["predict", *OTHER_COMMANDS]:
        error = run(f"{command} --model m.json --data t.csv").error
        assert "--rounds best" in error
        assert "--rounds all" in error
    with pytest.raises(watchybench.InputError, match="--rounds"):
        watchybench.compile("m.json")
    for rounds, expected in ("best", best), ("all", every):
        assert labels(run(f"predict --model m.json --data t.csv --rounds {rounds}")) == expected
        assert watchybench.compile("m.json", rounds=rounds).predict(X).tolist() == expected
    assert labels(run("predict --model estimator.json --data t.csv")) == best
    assert watchybench.compile(xgboost.Booster(model_file="estimator.json")).predict(X).tolist() == every
    assert run("deploy --model m.json --data t.csv --rounds best --board native --seconds 0").status == 0


AT_A_WIDTH = {
    "standard": lambda: make_pipeline(StandardScaler(), xgboost.XGBRegressor(n_estimators=10)),
    "min-max": lambda: make_pipeline(MinMaxScaler(), xgboost.XGBRegressor(n_estimators=10)),
    "forest": lambda: make_pipeline(StandardScaler(), ensemble.RandomForestRegressor(4, random_state=0)),
    "histogram": lambda: ensemble.HistGradientBoostingRegressor(max_iter=20, max_bins=32),
}


@pytest.mark.parametrize("kind", AT_A_WIDTH)
def test_text_needs_a_width_only_for_a_model_that_was_fitted_on_float32(run, kind):
    def scores(more=""):
        done = run(f"predict --model m.pkl --trust-pickle --data t.csv {more}")
        assert done.status == 0, done.err
        return pytest.approx(np.loadtxt(done.out.splitlines(), skiprows=1), abs=1e-4)

    save(X)
    Path("m.pkl").write_bytes(pickle.dumps(trainer := AT_A_WIDTH[kind]().fit(X, S)))
    assert scores() == trainer.predict(X)

    singles = X.astype(np.float32)
    Path("m.pkl").write_bytes(pickle.dumps(trainer := AT_A_WIDTH[kind]().fit(singles, S)))
    for command in ["predict", *OTHER_COMMANDS]:
        error = run(f"{command} --model m.pkl --trust-pickle --data t.csv").error
        assert "--width float32 or --width float64" in error
    assert scores("--width float32") == trainer.predict(singles)
    assert scores("--width float64") == trainer.predict(X)
    agreed = np.flatnonzero(trainer.predict(X) == trainer.predict(singles))
    save(X[agreed])
    assert scores() == trainer.predict(X[agreed])


def test_long_decimals_show_the_width_that_a_pipeline_was_fitted_on(run):
    x = X + np.random.default_rng(1).normal(size=X.shape)
    trainer = make_pipeline(StandardScaler(), boosted()).fit(x, Y)
    Path("m.pkl").write_bytes(pickle.dumps(trainer))
    save(x)
    assert run("predict --model m.pkl --trust-pickle --data t.csv --output scores").status == 0


def test_a_header_of_numbers_is_asked_about_by_every_command(run):
    trainer = boosted().fit(X, Y)
    trainer.save_model("m.json")
    np.savetxt("t.csv", X[:200], "%g", ",", header="400,410,420,430", comments="")
    for command in ["predict", *OTHER_COMMANDS]:
        assert "--header or --no-header" in run(f"{command} --model m.json --data t.csv").error
    assert labels(run("predict --model m.json --data t.csv --header")) == trainer.predict(X[:200]).tolist()
    assert len(labels(run("predict --model m.json --data t.csv --no-header"))) == 201
    assert watchybench.export("m.json", "c", data="t.csv", header=True).files
    train = "train --data t.csv --label 4 --out m.wb --trees 2 --json"
    assert "--header or --no-header" in run(train).error
    assert run(f"{train} --header").json["features"] == ["400", "410", "420"]


def test_kept_columns_join_the_answers_to_their_rows(run):
    trainer = boosted().fit(X, Y)
    trainer.save_model("m.json")
    rows = ["007,1,2,3,4", ",,,,", '"=a,b",9,2,3,4', "9007199254740993,5,5,5,5", ",,,,"]
    Path("t.csv").write_text("\n".join(["id,a,b,c,d", *rows]))
    x = [[1, 2, 3, 4], [9, 2, 3, 4], [5, 5, 5, 5]]
    done = run("predict --model m.json --data t.csv --keep id")
    ids = ["007", '"\'=a,b"', "9007199254740993"]
    assert done.out.splitlines() == ["id,label", *map("{},{}".format, ids, trainer.predict(x))]
    assert "Skipped 2 blank rows" in done.err
    scores = pd.read_csv(io.StringIO(run("predict --model m.json --data t.csv --keep 1 --output scores").out))
    assert list(scores) == ["id", "score"]
    np.testing.assert_allclose(scores["score"], trainer.predict_proba(x)[:, 1], atol=1e-5)


def test_a_trained_file_keeps_its_board_output_and_budgets(run):
    save(X[:400], y=Y[:400])
    settings = "--board emu-c3 --output scores --flash 32KiB --ram 1KiB"
    search = "--depth 5 --bins 32 --trees 20 --learning-rate 0.3 --jobs 1"
    assert run(f"train --data t.csv --label y --out m.wb {settings} {search}").status == 0
    for command in ("export --format c --out c", "fit", "inspect"):
        plain = run(f"{command} --model m.wb --json").json
        assert (plain["board"], plain["output"]) == ("emu-c3", "scores")
        told = run(f"{command} --model m.wb {settings} --json").json
        assert plain | {"notes": None} == told | {"notes": None}
    assert (
        watchybench.export("m.wb", "c").ram_bytes
        <= 1024
        < watchybench.export("m.wb", "c", ram="16KiB").ram_bytes
    )
    result = run("deploy --model m.wb --seconds 0 --json").json["results"][0]
    assert (result["board"], result["output"]) == ("emu-c3", "scores")
    assert result["ram_bytes"] <= 1024
