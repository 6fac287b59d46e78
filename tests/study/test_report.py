"""The results file, the comparison and the report. Most rows here are made up, with round figures."""

import csv
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from watchybench import importers
from watchybench.datasets.recipe import study_model
from watchybench.errors import InputError
from watchybench.study import findings, forests, paper, report, results
from watchybench.study.grid import Grid

FIRST_FORMAT = Path(__file__).with_name("format_1.csv")


def cell(dataset="d1", depth=2, strategy="bdt", board="emu-s3", **columns):
    forest = {"forest": f"{dataset}/{depth}", "features": 4, "trees": 50, "average_depth": 2}
    mdd = {"mdd_nodes": 500, "mdd_average_depth": 2.5, "one_function_bytes": 9000}
    place = {"dataset": dataset, "depth": depth, "strategy": strategy, "board": board}
    rest = {"format": 1, "status": "ok", "output": "margins", "model_bytes": 1000}
    return dict.fromkeys(results.COLUMNS) | forest | mdd | place | rest | columns


def pair(dataset, depth, instructions, cycles, rate, **columns):
    """MDD's figures, where each of BDT's is 100."""
    return [
        cell(dataset, depth, strategy, board, **figures, **columns)
        for strategy, (i, c, r) in (("bdt", (100, 100, 100)), ("mdd", (instructions, cycles, rate)))
        for board, figures in (
            ("emu-s3", {"instructions_per_prediction": i, "estimated_cycles": c}),
            ("native", {"predictions_per_second": r}),
        )
    ]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.texts.append(text)


def test_users_names_stay_text_in_the_report_and_the_csv(run, cells):
    feature, label, name = "=1+1<script>alert(1)</script>", "=cmd|' /C calc'!A0 <b>", "=$x_$ <img>.csv"
    x = np.arange(40)
    pd.DataFrame({label: np.where(x < 20, "=A1", "<i>two</i>"), feature: x}).to_csv(
        name, index=False, sep=";"
    )
    line = "study --out o --depths 2 --strategies naive --boards emu-s3 --jobs 1"
    assert run(line, "--data", name, "--label", label).status == 0

    (row,) = cells("o/results.csv").values()
    assert (row["dataset"], row["label"], row["top_feature"]) == (f"'{name}", f"'{label}", f"'{feature}")
    assert not [text for text in row.values() if text.startswith(("=", "+", "-", "@"))]
    page = Page("o/report.html")
    assert not page.tags & {"script", "b", "i", "img"}
    assert {feature, label, "<i>two</i>, =A1"} <= set(page.texts)
    assert page.texts.count(name) > 3  # Also in the plots.
    assert "The paper's numbers beside these" not in page.texts


def test_the_page_has_the_six_figures_and_needs_no_network(tmp_path):
    report.write(tmp_path, [*pair("d1", 2, 104, 105, 80), *pair("d1", 10, 110, 200, 50)])
    page = Page(tmp_path / "report.html")
    wanted = {*(f"figure-{number}" for number in range(4, 10)), "trade-off-native", "cache-check"}
    assert wanted <= {value for name, value in page.attributes if name == "id"}
    assert wanted <= {path.stem for path in tmp_path.glob("plots/*.svg")}
    assert all(value.startswith("#") for name, value in page.attributes if name.endswith(("href", "src")))
    assert {"+4.0%", "+5.0%", "+25.0%", "+10.0%", "+100.0%"} <= set(page.texts)


def test_the_papers_figures_stand_beside_the_right_cells():
    rows = [*pair("d1", 2, 104, 105, 80), *pair("d0", 2, 101, 101, 90), *pair("d9 stand-in", 2, 900, 900, 1)]
    tables = {table.title: {row[0]: row[1:] for row in table.rows} for table in paper.tables(Grid(rows))}
    watch, linux = tables["BDT's lead on the ESP32-S3"], tables["BDT's lead on Linux"]
    assert watch["D1, depth 2"] == ["2.9%", "4.0%", "5.0%"]
    assert watch["Every set, depth 2"][1] == "1.0% to 4.0% (2 of 10)"
    assert (linux["D1, depth 2"], linux["D9, depth 2"]) == (["20.0%", "25.0%"], ["0.0%", "not run"])
    assert tables["How much deeper the MDD is"]["The other sets, depth 2"][1] == "25.0% (2 of 5)"


def test_the_cache_model_is_held_to_the_narrowest_statement():
    exact, ranged = paper.cache_checks(Grid([*pair("d1", 2, 102.9, 205.8, 1), *pair("d4", 4, 66.8, 300, 1)]))
    assert [exact.error(0), exact.error(1), ranged.error(0), ranged.error(1)] == pytest.approx([1, 2, 2, 1])


def test_the_highest_depth_that_fits_ends_at_the_first_that_does_not():
    sizes = {2: 100_000, 3: 262_144, 4: 262_145, 5: 100_000}
    grid = Grid([cell(depth=depth, strategy="mdd", one_function_bytes=size) for depth, size in sizes.items()])
    assert grid.deepest_link("d1", "one_function_bytes") == 3


def test_averages_count_a_forest_once_and_never_span_two_machines():
    rows = [*pair("d1", 2, 100, 100, 100), *pair("d1", 3, 400, 400, 25)]
    rows += pair("d1", 4, 400, 400, 25, forest="d1/3")
    rows += [row | {"host": row["strategy"]} for row in pair("d1", 5, 200, 200, 1)]
    said = " ".join(findings.sentences(Grid(rows)))
    assert "0 of 3 forests: on average bdt takes 2.00 times fewer instructions" in said
    assert "0 of 2 forests: on average bdt is 2.00 times as fast" in said


def test_wrong_answers_are_announced_and_left_out_of_every_ratio():
    rows = [
        row | {"status": "mismatch"} if row["strategy"] == "mdd" else row for row in pair("d1", 2, 1, 1, 1)
    ]
    assert findings.sentences(Grid(rows)) == [
        "4 of 4 cells ran, on 1 distinct forest, and 2 GAVE WRONG ANSWERS."
    ]


def test_average_depth_agrees_with_xgboosts_own_dump():
    import xgboost

    path = study_model("d1", 4).path
    trees = xgboost.Booster(model_file=path).get_dump()
    depths = [np.mean([len(tabs) for tabs in re.findall(r"^(\t*)\d+:leaf", tree, re.M)]) for tree in trees]
    assert forests.average_depth(importers.load(path).model) == pytest.approx(np.mean(depths))


def test_another_table_in_place_of_d9_is_called_a_stand_in(tmp_path):
    (tmp_path / "iot.csv").write_text("a,y\n1,0\n2,1\n")
    source = forests.study_source("d9", tmp_path / "iot.csv")
    assert (source.name, source.title) == ("d9 stand-in", "iot.csv, not ESA Anomaly")


def test_results_come_back_as_they_were_saved(tmp_path):
    rows = [
        cell(dataset=text, reason='two\nlines, "quoted"', forest="1e5", average_depth=1.234, code="007")
        for text in ("=a", "'=a", "'", "NA", "-1", "é;x")
    ]
    results.save(tmp_path / "r.csv", rows)
    assert results.load(tmp_path / "r.csv") == rows


def test_the_first_format_still_opens_even_after_a_spreadsheet(tmp_path):
    rows = results.load(FIRST_FORMAT)
    assert [(row["strategy"], row["board"], row["status"]) for row in rows] == [
        ("bdt", "emu-s3", "ok"),
        ("bdt", "native", "ok"),
    ]
    assert rows[0]["flags"].startswith("-O2")
    with FIRST_FORMAT.open() as source, (tmp_path / "again.csv").open("w", encoding="utf-8-sig") as again:
        lines = [[re.sub(r"^(\d+)\.(\d+)$", r"\1,\2", text) for text in line] for line in csv.reader(source)]
        csv.writer(again, delimiter=";").writerows([*lines, [""] * len(lines[0])])
    assert results.load(tmp_path / "again.csv") == rows


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("\n1,", "\n2,", "later watchybench"), (",native,", ",emu-s3,", "same cell"), (",2,", ",two,", "depth")],
)
def test_a_file_that_cannot_be_trusted_is_refused(tmp_path, old, new, cause):
    (tmp_path / "r.csv").write_text(FIRST_FORMAT.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        results.load(tmp_path / "r.csv")


@pytest.mark.parametrize(
    ("change", "status", "shown"),
    [
        ({}, 0, "Changes: 0."),
        ({"instructions_per_prediction": 100.1}, 1, "+0.10%  REGRESSION"),
        ({"model_bytes": 1001}, 1, "1,000  1,001"),
        ({"model_bytes": 900, "instructions_per_prediction": 50}, 0, "-50.00%"),
        ({"predictions_per_second": 10}, 0, "-90.00%"),
        ({"predictions_per_second": 10, "host": "another"}, 0, "Changes: 0."),
        ({"status": "no fit", "model_bytes": None}, 1, "no fit"),
        ({"status": "skipped", "model_bytes": None}, 0, "skipped"),
        ({"output": "label"}, 2, "share no cell"),
    ],
)
def test_compare_fails_on_more_instructions_or_bytes(run, monkeypatch, change, status, shown):
    monkeypatch.setattr(report, "write", lambda folder, rows: [])
    old = cell(instructions_per_prediction=100, predictions_per_second=100)
    results.save(Path("old.csv"), [old])
    results.save(Path("results.csv"), [old | change])
    done = run("study --out . --redraw --compare old.csv")
    assert done.status == status
    assert shown in done.out + done.err
