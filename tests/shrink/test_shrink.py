"""The `shrink` command, from a model that does not fit to C that XGBoost judges."""

import pickle
import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPRegressor

from watchybench import boards, exactness, importers, parallel
from watchybench.emit.request import Request
from watchybench.training.costing import Limits
from watchybench.training.shrinking import choice, search
from watchybench.training.shrinking.shrinker import Shrinker

SHRINK = "shrink --model big --trust-pickle --data rows.csv --out small.model --jobs 1"


def rows_and_classes(seed, count=900):
    """A tenth of the labels are wrong, so a forest that has seen the rows looks much better than it is."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.normal(size=(count, 3)).round(3), columns=list("abc"))
    labels = np.where(rows.a > 0.8, "high", np.where(rows.a + rows.b > 0, "middle", "low"))
    return rows, np.where(random.random(count) < 0.1, random.permutation(labels), labels)


def save(model, rows, labels):
    Path("big").write_bytes(pickle.dumps(model))
    rows.assign(label=labels).to_csv("rows.csv", index=False)


@pytest.fixture
def forest(run):
    rows, labels = rows_and_classes(0)
    save(model := RandomForestClassifier(12, random_state=0).fit(rows, labels), rows, labels)
    return model


def answers(output, rows):
    return exactness.expect(importers.load("small.model"), rows.to_numpy(np.float32)).answers(output)


def test_the_command_that_a_misfit_gives_makes_a_model_that_fits(run, forest):
    original = Path("big").read_bytes()
    said = run(
        "fit --model big --trust-pickle --data rows.csv --label label --strategy small --flash 800"
    ).out
    report = run("", *shlex.split(re.search(r"`watchybench (.*)`", said)[1]), "--jobs=1", "--json").json
    assert 600 < report["bytes"] <= 800 < report["original_bytes"]
    assert run("fit --model small.model --flash 800").status == 0
    assert Path("big").read_bytes() == original
    assert "Points of accuracy lost" in Path("small.model.svg").read_text()

    rows, labels = rows_and_classes(1, 3000)
    accuracy = (forest.classes_[answers("label", rows)] == labels).mean()
    assert accuracy > forest.score(rows, labels) - 0.03
    assert report["after"]["low"] < accuracy < report["after"]["high"]
    assert report["original_saw_rows"]


def test_an_export_that_does_not_fit_names_the_users_files(run, forest):
    error = run("export --model big --trust-pickle --format c --out c --strategy small --flash 800").error
    assert "shrink --model big --data TABLE --trust-pickle --board watchy-v3 --flash 800 --out" in error


def test_the_report_says_whether_the_originals_score_is_held_out(run, forest):
    assert "seem to have trained the original" in run(f"{SHRINK} --label label --max-loss 0.02").out
    save(forest, *rows_and_classes(2))
    report = run(f"{SHRINK} --label label --max-loss 0.02 --json").json
    assert not report["original_saw_rows"]
    within = [one["size"] for one in report["candidates"] if one["loss"] <= 0.02]
    assert report["bytes"] == min(within) < report["original_bytes"] / 5


def test_categories_and_missing_values_give_c_that_xgboost_agrees_with(run, table):
    table(600)
    assert run("train --data rows.csv --label label --out big --trees 30 --jobs 1").status == 0
    assert run(f"{SHRINK} --flash 900 --json").json["agreement"]["value"] > 0.9
    shrunk = importers.load("small.model")
    assert shrunk.oracle
    assert shrunk.forest.category_sets
    assert shrunk.forest.signature.classes == ("no", "yes")
    done = run("deploy --model small.model --data rows.csv --board native --seconds 0 --json")
    assert (done.status, done.json["results"][0]["mismatches"]) == (0, 0)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", ["counts", "network of two outputs"])
def test_a_regression_keeps_its_scores(run, kind):
    rows, _ = rows_and_classes(0)
    amounts = 1000 * np.exp(rows.a / 2)
    if kind == "counts":
        model = xgboost.XGBRegressor(n_estimators=40, objective="count:poisson").fit(rows, amounts)
    else:
        model = MLPRegressor(hidden_layer_sizes=(200,), solver="lbfgs", max_iter=40, random_state=0)
        model.fit(rows, np.column_stack([rows.a + 5, 3 * rows.b]))
    save(model, rows, amounts)
    rows.to_csv("rows.csv", index=False)
    assert run(f"{SHRINK} --flash 2KiB").status == 0
    fresh, _ = rows_and_classes(1)
    theirs = model.predict(fresh).astype(float).reshape(len(fresh), -1)
    assert ((answers("scores", fresh) - theirs).std(axis=0) < 0.3 * theirs.std(axis=0)).all()
    assert answers("scores", fresh).mean(axis=0) == pytest.approx(theirs.mean(axis=0), abs=0.1 * theirs.std())


def test_a_class_that_is_lost_is_named(run):
    rows, labels = rows_and_classes(0)
    labels = np.where(np.arange(len(rows)) < 4, "rare", labels)
    save(RandomForestClassifier(12, random_state=0).fit(rows, labels), rows, labels)
    assert re.search("The class 'rare' has (vanished|faded)", run(f"{SHRINK} --label label --flash 600").err)


def test_a_budget_of_instructions(run, forest):
    report = run(f"{SHRINK} --label label --max-instructions 150 --json").json
    assert report["costs"]["instructions"] <= 150
    assert report["after"]["value"] > 0.7


@pytest.mark.parametrize("finished_routes", [0, 1])
def test_ctrl_c_keeps_the_best_so_far(run, forest, monkeypatch, finished_routes):
    follow = search.Search.follow

    def interrupted(self, route):
        if route == search._ROUTES[finished_routes]:
            raise KeyboardInterrupt
        return follow(self, route)

    monkeypatch.setattr(search.Search, "follow", interrupted)
    done = run(f"{SHRINK} --label label --flash 800")
    assert done.status == 130
    assert Path("small.model").exists() == ("best model so far" in done.err) == bool(finished_routes)


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ("", 2, "Give either a budget"),
        ("--flash 1KiB --max-loss 0.01", 2, "Give either a budget"),
        ("--max-loss 1", 2, "such as 0.01"),
        ("--max-loss nan", 2, "such as 0.01"),
        ("--flash 1KiB --out big", 2, "never changes"),
        ("--flash 1KiB --out rows.csv", 2, "rows.csv exists"),
        ("--flash 1MiB", 2, "already fits"),
        ("--max-instructions 100000", 2, "already fits"),
        ("--label label --flash 50", 1, "the smallest needs"),
        ("--label label --max-loss 0 --unseen", 1, "pass --seen"),
    ],
)
def test_a_failure_names_its_cause_and_writes_nothing(run, forest, options, status, cause):
    done = run(f"{SHRINK} {options}")
    assert (done.status, cause in done.error) == (status, True)
    assert sorted(path.name for path in Path().iterdir()) == ["big", "rows.csv"]


def test_train_uses_the_search_when_it_wins(run, table):
    table(600, lambda frame: frame.assign(label=frame.attrs["amount"]))
    report = run("train --data rows.csv --label label --out m.wb --flash 900 --jobs 1 --json").json
    assert "leaf_bits" in report["models"][0]["settings"]
    assert report["quality"]["r2"] > 0.85
    assert run("fit --model m.wb --flash 900").status == 0


def test_the_model_is_the_same_wherever_the_search_runs(run, forest):
    import distributed

    command = f"{SHRINK} --label label --flash 800 --json"
    here = run(command).json["candidates"]
    assert run(f"{command} --jobs 2").json["candidates"] == here
    with distributed.LocalCluster(
        1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        assert run(f"{command} --scheduler {cluster.scheduler_address}").json["candidates"] == here


def test_a_constant_model_and_infinite_cells():
    rows, _ = rows_and_classes(0, 100)
    model = xgboost.XGBRegressor(n_estimators=2).fit(rows, np.full(100, 7.5))
    rows.loc[::9, "a"], rows.loc[::11, "b"] = np.inf, -np.inf
    # So small a model fits any budget, and the command would refuse it before the search.
    limits = Limits(Request(boards.board("watchy-v3"), output="scores", flash=1024))
    table = rows.to_numpy(np.float32)
    with parallel.pool(1):
        shrunk = Shrinker(importers.load(model), table, np.full(100, 7.5), limits).meet(limits, None)
    assert exactness.expect(shrunk.trained, table).answers("scores") == pytest.approx(7.5)


def test_the_large_route_is_followed_only_with_room_for_it_and_while_size_still_helps():
    candidates = [SimpleNamespace(size=size) for size in (200, 400, 800)]
    assert choice.could_use_room(candidates, 65536, lambda one: -one.size)
    assert not choice.could_use_room(candidates, 500, lambda one: -one.size)
    assert not choice.could_use_room(candidates, 65536, lambda one: abs(one.size - 400))
