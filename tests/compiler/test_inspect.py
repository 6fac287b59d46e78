import json

import numpy as np
import xgboost

from watchybench.backends import STRATEGIES
from watchybench.cli import main


def test_inspect_gives_the_shape_each_strategy_and_the_curve(capsys):
    assert main(["inspect", "--model", "d0_depth2", "--output", "label", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["trees"], found["depth"], found["features"], found["outputs"]) == (51, 2, 4, 3)
    assert found["leaves"] == (found["nodes"] + 51) // 2
    assert "proves the label" in found["plan"][0]
    costs = {cost["strategy"]: cost for cost in found["strategies"]}
    assert list(costs) == list(STRATEGIES)
    fast = costs["fast"]
    assert fast["expected_instructions"] < costs["baseline"]["expected_instructions"] / 10
    assert fast["expected_instructions"] < fast["worst_instructions"]
    assert 1.5 < fast["estimated_cycles"] / fast["expected_instructions"] < 2.5
    assert fast["estimated_microseconds"] == fast["estimated_cycles"] / 240
    assert [point["model_bytes"] for point in found["curve"]] == [fast["model_bytes"]]  # It is the least.
    assert main(["inspect", "--model", "d0_depth2", "--json"]) == 0
    sizes = [point["model_bytes"] for point in json.loads(capsys.readouterr().out)["curve"]]
    assert len(sizes) > 1
    assert sizes == sorted(sizes)


def test_inspect_plots_in_the_terminal(capsys):
    assert main(["inspect", "--model", "d0_depth2"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert any("*" in line.partition("|")[2] for line in lines)
    assert lines[-1].startswith("* fast, by --flash  1 small")


def test_the_dump_shows_thresholds_as_numbers_in_trees_and_diagrams(capsys, tmp_path):
    rows = np.array([[-2.5, 0], [0.75, 0], [4, 0]] * 20, np.float32)
    model = xgboost.XGBClassifier(n_estimators=2, max_depth=2).fit(rows, [1, 0, 1] * 20)
    model.save_model(path := str(tmp_path / "m.json"))
    assert main(["inspect", "--model", path, "--output", "label", "--dump"]) == 0
    trees, diagrams = capsys.readouterr().out.split("the label proof:")
    for text in trees, diagrams:
        assert "if x[0] < 0.75" in text
        assert "if x[0] < 4.0" in text
    assert "tree 1, for output 0:" in trees
    assert "proved: class 1" in diagrams
