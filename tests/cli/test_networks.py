"""Networks through each command."""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import watchybench
from support.graphs import Graph
from watchybench import exactness, importers


@pytest.fixture
def table(run):
    """Writes rows.csv, with two classes in rings and an amount, and returns it."""
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)).round(3), columns=["a", "b", "c"])
    frame["kind"] = np.where(frame.a**2 + frame.b**2 > 1.4, "outer", "inner")
    frame["amount"] = 5000 + 300 * frame.a - 100 * frame.c
    frame["id"] = range(len(frame))
    frame["b"] += 1000
    frame.to_csv("rows.csv", index=False)
    return frame


@pytest.fixture
def image(run):
    graph = Graph(1, 1, 40, 40).conv(1, 6, 3, 3)("Relu").conv(6, 2, 3, 3)("GlobalAveragePool")("Flatten")
    return graph("Softmax").save("image.onnx")


TRAIN = "train --data rows.csv --learner mlp --hidden 12 --learning-rate 0.03 --jobs 1 --json --out net.wb"


def test_a_trained_network_and_a_forest_stand_in_one_table(run, table):
    assert run(f"{TRAIN} --label kind --ignore amount --ignore id").json["quality"]["accuracy"] > 0.85
    labels = run("predict --model net.wb --data rows.csv").out.split()[1:]
    assert (
        run("train --data rows.csv --label kind --ignore amount --ignore id --trees 3 --out forest.wb").status
        == 0
    )
    both = "deploy --model forest.wb --model net.wb --data rows.csv --label kind --seconds 0 --strategy small"
    results = run(f"{both} --board emu-s3 --json").json["results"]
    assert [(one["model"], one["strategy"], one["board"], one["mismatches"]) for one in results] == [
        (*model, board, 0)
        for board in ("emu-s3", "native")
        for model in (("forest", "small"), ("net", "fast"))
    ]
    assert results[1]["accuracy"] == pytest.approx((table.kind == labels).mean())
    lines = run(f"{both} --board native").out.splitlines()
    (header,) = (place for place, line in enumerate(lines) if "accuracy" in line)
    for line, result in zip(lines[header + 1 :], results[2:], strict=False):
        assert line.split()[0] == result["model"]
        assert f"{result['accuracy']:.2%}" in line
        assert len(line) <= 80


def test_folds_of_a_regression(run, table):
    report = run(f"{TRAIN} --label amount --ignore kind --folds 3 --fold-by id").json
    assert report["quality"]["rmse"] < 0.1 * table.amount.std()
    trained, predictor = importers.load("net.wb"), watchybench.compile("net.wb")
    rows = table[["a", "b", "c"]].to_numpy(np.float32)
    own = np.choose(table.id % 3, [member.oracle(rows)[:, 0] for member in trained.folds.members])
    np.testing.assert_allclose(predictor.predict(rows, table.id), own, rtol=1e-5)
    assert exactness.expect(trained, rows).mismatches("margins", predictor.mean.margins(rows)) == 0
    assert run("deploy --model net.wb --board native --seconds 0").status == 0


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("--hidden 3,x", "--hidden takes"),
        ("--depth 3", "for forests"),
        ("--flash 9KiB", "budget"),
        ("--learner xgboost", "needs --learner mlp"),
    ],
)
def test_train_names_options_that_do_not_apply(run, table, more, cause):
    assert cause in run(f"{TRAIN} --label kind {more}").error
    assert not Path("net.wb").exists()


def test_a_missing_cell_is_refused_and_nothing_is_written(run, table):
    table.loc[200, "b"] = np.nan
    table.to_csv("rows.csv", index=False)
    Graph(1, 2).dense(2, 1).save("net.onnx", features='["a", "b"]')
    for command in "predict", "deploy --board native":
        outcome = run(f"{command} --model net.onnx --data rows.csv")
        assert (outcome.status, outcome.out) == (2, "")
        assert "'b' is missing" in outcome.error
    assert "'b' has missing cells" in run(f"{TRAIN} --label kind").error


def test_fit_counts_the_scratch_memory(run, image):
    tight, roomy = (run(f"fit --model {image} --json {ram}") for ram in ("", "--ram 64KiB"))
    assert (tight.status, roomy.status) == (1, 0)
    assert (
        tight.json["scratch_bytes"]
        == tight.json["limits"]["ram"]["needed"]
        == 4 * (38 * 38 * 6 + 36 * 2 * 36)
    )
    assert roomy.json["limits"]["ram"]["needed"] == roomy.json["scratch_bytes"] + roomy.json["ram_bytes"]


def test_an_export_builds_and_its_project_has_the_stack(run, image):
    assert "stack" in run(f"export --model {image} --ram 64KiB --format c --name m --out c").err
    Path("c/main.c").write_text(
        '#include "m.h"\nint main(void) { return m_self_test() || M_SCRATCH_BYTES < 45000; }'
    )
    subprocess.run("cc -O2 *.c -lm && ./a.out", shell=True, cwd="c", check=True)
    assert run(f"export --model {image} --ram 64KiB --format esp-idf --project --out p").status == 0
    settings = dict(
        line.split("=")
        for line in Path("p/sdkconfig.defaults").read_text().splitlines()
        if line.startswith("CONFIG")
    )
    assert int(settings["CONFIG_ESP_MAIN_TASK_STACK_SIZE"]) > 45000 + 16 * 1600


def test_inspect_lists_the_layers(run, image):
    found = run(f"inspect --model {image} --json").json
    assert [(one["kind"], one["shape"]) for one in found["layers"]] == [
        ("convolution", [38, 38, 6]),
        ("convolution", [36, 36, 2]),
        ("average pool", [1, 1, 2]),
    ]
    assert f"{38 * 38 * 54 + 36 * 36 * 108:,} multiply-adds" in run(f"inspect --model {image}").out


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit --strategy mdd", "for forests"),
        ("export --format micropython --native --out m", "MicroPython"),
        ("fit --board micropython", "MicroPython"),
    ],
)
def test_what_is_for_forests_is_named(run, image, command, cause):
    assert cause in run(f"{command} --model {image}").error
