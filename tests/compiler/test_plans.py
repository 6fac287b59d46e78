"""The planner's promises: every form of plan is exact, keeps its budgets and bounds, and is the same each
time."""

import re
import subprocess
import tracemalloc
from dataclasses import replace

import lightgbm
import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from support.boosters import booster_of, chain_document, model_document, random_booster, tree_document
from support.native import Built, outputs_of
from support.rows import edge_rows
from watchybench import exactness, importers, targets
from watchybench.backends.branching.emitter import chosen_core
from watchybench.backends.branching.planner import Planner
from watchybench.boards import board
from watchybench.build.compiling import OverBudgetError, build, generate
from watchybench.datasets.recipe import study_model
from watchybench.emit.entry_points import Examples, assemble
from watchybench.emit.request import Request
from watchybench.ir.fixed_point import quantise
from watchybench.model import evaluate
from watchybench.passes.merge import Merger

WATCHY = board("watchy-v3")


def assert_exact(trained, program, rows):
    built, expected = Built(program, flags=["-O0"]), exactness.expect(trained, rows)
    for output in outputs_of(trained.model.signature):
        assert expected.mismatches(output, built(output, rows)) == 0, output


def glass():
    study = study_model("d3", 4)
    rows = np.vstack([study.test_rows, study.train_rows, edge_rows(study.trained.model, 400)])
    return study.trained, study.train_rows, rows


def votes(kind=RandomForestClassifier):
    random = np.random.default_rng(0)
    rows = random.normal(size=(900, 4)).astype(np.float32)
    labels = np.digitize(rows[:, 0] + rows[:, 1] + random.normal(0, 0.3, 900), [-1, 0, 1])
    targets = labels if kind is RandomForestClassifier else np.column_stack([labels * 1e6, rows[:, 2] * 1e-3])
    trained = importers.load(kind(8, max_depth=6, random_state=0).fit(rows[:300], targets[:300]))
    return trained, rows[:300], np.vstack([rows, edge_rows(trained.model, 400)])


def two_classes():
    study = study_model("d7", 2)
    return study.trained, study.train_rows, np.vstack([study.test_rows, edge_rows(study.trained.model, 400)])


@pytest.mark.parametrize(
    ("model", "output", "ram", "flashes", "mark"),
    [
        (glass, "margins", 3000, [None], "_part1("),
        (glass, "label", 8000, [None], "goto stop0"),
        (glass, "margins", 8000, [3000], "walked["),
        (glass, "label", 8000, [3000, 4500], "walked["),
        (two_classes, "label", 4000, [None], "stop1:"),
        (votes, "label", 5000, [None], "output0("),
        (votes, "margins", 3000, [None], "carried["),
        (votes, "label", 8000, [5500], "walked["),
        (lambda: votes(RandomForestRegressor), "margins", 16384, [None], "sum[1]"),
    ],
)
def test_each_form_of_plan_is_exact_and_within_its_budgets(model, output, ram, flashes, mark):
    trained, profile, rows = model()
    # Each release of XGBoost grows other trees, which may reach a form at another size.
    programs = (build(trained.model, Request(WATCHY, "fast", output, one, ram), profile) for one in flashes)
    program = next(one for one in programs if any(mark in text for text in one.files.values()))
    assert program.footprint.ram_bytes <= ram
    assert_exact(trained, program, rows)


def test_fast_fits_wherever_small_does():
    trained, profile, _ = glass()
    smallest = build(trained.model, Request(WATCHY, "small")).footprint.model_bytes
    assert build(trained.model, Request(WATCHY, flash=smallest), profile).footprint.model_bytes <= smallest
    with pytest.raises(OverBudgetError, match="--flash allows"):
        build(trained.model, Request(WATCHY, flash=smallest - 1), profile)


@pytest.mark.parametrize(("outlier", "sum_type"), [(10.0, "int32_t"), (1e7, "int64_t"), (1e30, "double")])
@pytest.mark.parametrize("strategy", ["fast", "small"])
def test_sums_widen_when_they_must(outlier, sum_type, strategy):
    def tree(number):
        leaves = [0.37 + number, -0.61, 0.23, outlier]
        return tree_document(
            [1, 3, 5, -1, -1, -1, -1], [2, 4, 6, -1, -1, -1, -1], [0, 1, 1, 0, 0, 0, 0],
            [number, 1, 2, *leaves], [0] * 7, 2,
        )  # fmt: skip

    trained = importers.load(booster_of(model_document([tree(n) for n in range(6)], 2, classes=3)))
    assert quantise(trained.model).sum_type == sum_type
    rows = edge_rows(trained.model)
    assert_exact(trained, generate(trained.model, Request(WATCHY, strategy, "label"), rows[:50]), rows)


def test_packed_records_that_fill_64_bits():
    random = np.random.default_rng(0)
    rows = random.normal(size=(70_000, 2)).astype(np.float32)
    targets = rows[:, 0] + random.normal(0, 0.01, len(rows)) + 1e6 * (rows[:, 1] > 3.5)
    trained = importers.load(RandomForestRegressor(1, bootstrap=False, random_state=0).fit(rows, targets))
    program = generate(trained.model, Request(WATCHY, "small"))
    assert "uint64_t records[]" in program.files["model_packed.c"]
    assert_exact(trained, program, rows[:2000])


@pytest.mark.parametrize("strategy", ["fast", "small"])
def test_a_tree_2000_levels_deep(strategy):
    trained = importers.load(booster_of(chain_document(2000)))
    program = generate(trained.model, Request(WATCHY, strategy, ram=96 * 1024))
    assert_exact(trained, program, edge_rows(trained.model, 500))


def test_a_few_unlike_trees_are_not_merged_far_past_the_budget(monkeypatch):
    random = np.random.default_rng(0)
    rows = random.normal(size=(1500, 20)).astype(np.float32)
    settings = {"num_leaves": 31, "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(rows, random.normal(size=len(rows))), 6)
    steps, merge = [], Merger.merge

    def counted(*arguments):
        steps.append(len((diagram := merge(*arguments)).steps))
        return diagram

    monkeypatch.setattr(Merger, "merge", counted)
    generate(importers.load(booster).model, Request(WATCHY), rows)
    assert max(steps) < 10_000


def test_the_same_input_gives_the_same_bytes():
    trained, profile, _ = glass()
    request = Request(WATCHY, "fast", "label", ram=6000)
    assert generate(trained.model, request, profile).files == generate(trained.model, request, profile).files


@pytest.mark.parametrize("chip", ["emu-s3", "emu-c3"])
def test_emulators_confirm_the_answers_the_size_and_the_worst_case(chip):
    trained, profile, rows = glass()
    target, expected = targets.choose(chip), exactness.expect(trained, rows)
    for strategy, output in ("fast", "margins"), ("fast", "label"), ("small", "margins"):
        program = build(trained.model, Request(target.board, strategy, output, ram=8000), profile)
        (image,) = target.build([program], output)
        (slot,) = image.slots
        with target.start(image) as harness:
            assert expected.mismatches(output, harness.predict(slot, rows)) == 0
            assert harness.timer(slot, rows).maximum <= program.speed.worst
        assert slot.ram_bytes <= 8000
        assert program.footprint.model_bytes == pytest.approx(slot.model_bytes, rel=0.1)


def test_a_tiny_proof_that_retries_a_missing_value_links_within_its_footprint():
    random, target = np.random.default_rng(0), targets.choose("emu-s3")
    rows = random.normal(size=(600, 4)).astype(np.float32)
    rows[:, 3] = random.integers(0, 5, 600)
    labels = np.digitize(rows[:, 0] + (rows[:, 3] == 2) + random.normal(0, 0.7, 600), [-1, 0, 1])
    model = lightgbm.LGBMClassifier(n_estimators=1, num_leaves=3, verbose=-1).fit(rows, labels)
    program = generate(importers.load(model).model, Request(target.board, "fast", "label"), rows)
    assert "label_by_sums" not in program.files["model_plan.c"]
    (image,) = target.build([program], "label")
    assert image.slots[0].model_bytes <= program.footprint.most_bytes(target.board.machine)


@pytest.mark.parametrize("output", ["margins", "label"])
def test_a_plan_does_not_depend_on_the_plans_before_it(output):
    trained, profile, _ = votes()
    forest, request = trained.model, Request(WATCHY, "fast", output, 9000, 8000)
    alone = generate(replace(forest), request, profile).files
    for earlier, rows in (replace(request, flash=7000), profile), (request, profile[:9]):
        generate(forest, earlier, rows)
        assert generate(forest, request, profile).files == alone


def test_a_budget_below_the_unmerged_size_is_met_by_merging_trees_that_share_tests():
    left, right = [1, 3, 5, -1, -1, -1, -1], [2, 4, 6, -1, -1, -1, -1]
    numbers = ([0.5, 0.5, 0.5, 0.25, n / 64, -n / 32, 0.5] for n in range(1, 60))
    trees = [tree_document(left, right, [0, 1, 1, 0, 0, 0, 0], own, [0] * 7, 2) for own in numbers]
    forest = importers.load(booster_of(model_document(trees, 2))).model
    planner = Planner(forest, Request(WATCHY, flash=2400), None)
    assert planner.all_code().plan.estimate.bytes <= planner.flash < sum(planner.unmerged_sizes) / 1.5


def test_thousands_of_nan_checks_keep_within_the_c3s_ram():
    study, target = study_model("d8", 8), targets.choose("emu-c3")
    forest, request = study.trained.model, Request(target.board, "fast", "label", ram=65536)
    core = chosen_core(Planner(forest, request, study.train_rows).all_code(), request)
    rows = study.test_rows[:1]
    program = assemble(forest, core, request, Examples(rows, evaluate.margins(forest, rows)))
    assert sum(text.count("CHECK_SIGN_FIRST(") for text in program.files.values()) > 1000
    ((slot,),) = (image.slots for image in target.build([program], "label"))
    assert slot.ram_bytes <= 65536


DRIVER = """
#include "model.h"
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    float *x = malloc(sizeof(float) * MODEL_FEATURES), *out = malloc(sizeof(float) * MODEL_OUTPUTS);
    while (fread(x, sizeof(float), MODEL_FEATURES, stdin) == MODEL_FEATURES) {
        int32_t label = model_label(x);
        model_scores(x, out);
        fwrite(&label, sizeof label, 1, stdout);
    }
    free(x), free(out);
    return model_self_test();
}
"""


def run_checked(program, rows, folder):
    for name, text in {**program.files, "main.c": DRIVER}.items():
        (folder / name).write_text(text)
    sources = [name for name in program.files if name.endswith(".c")]
    checks = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
    subprocess.run(["cc", *checks, *sources, "main.c", "-lm"], cwd=folder, check=True)
    done = subprocess.run([folder / "a.out"], input=rows.tobytes(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return np.frombuffer(done.stdout, np.int32)


@pytest.mark.parametrize(("strategy", "flash"), [("fast", None), ("fast", 2500), ("small", None)])
@pytest.mark.parametrize("classes", [2, 4])
def test_sanitizers_and_the_stack_limit(strategy, flash, classes, tmp_path):
    trained = importers.load(
        random_booster(3, features=6, classes=classes, rounds=16 // classes, categorical=2)
    )
    request = replace(Request(WATCHY, strategy, "label", ram=2000), flash=flash)
    rows = edge_rows(trained.model, 1500)
    program = generate(trained.model, request, edge_rows(trained.model, 80, seed=1, nan=False))
    assert exactness.expect(trained, rows).mismatches("label", run_checked(program, rows, tmp_path)) == 0

    # All the frames together bound any chain of calls, which passes through the code twice at most.
    sources = [name for name in program.files if name.endswith(".c")]
    toolchain = targets.toolchain.for_board(board("emu-s3"))
    subprocess.run([*toolchain.command, "-O2", "-fstack-usage", "-c", *sources], cwd=tmp_path, check=True)
    usage = "".join(path.read_text() for path in tmp_path.glob("*.su"))
    frames = [int(size) for size in re.findall(r"(?<!_batch)(?<!self_test)\t(\d+)\tstatic", usage)]
    assert 0 < sum(frames) < 1024 + 8 * (6 + classes)


def test_a_race_between_extreme_sums_does_not_overflow(tmp_path):
    random = np.random.default_rng(0)

    def stump(rival):
        feature, low = random.integers(20) + 20 * rival, -0.98 if rival else -0.7
        numbers = [random.uniform(1, 2), low, 0.98]
        return tree_document([1, -1, -1], [2, -1, -1], [feature, 0, 0], numbers, [0] * 3, 40)

    trees = [stump(number % 3 > 0) for number in range(3 * 128)]
    trained = importers.load(booster_of(model_document(trees, 40, classes=3, base_score=0.0)))
    profile, rows = random.uniform(-3, 1.3, (2, 1000, 40)).astype(np.float32)
    rows[:, 20:] += random.uniform(0, 6, (1000, 1))
    program = generate(trained.model, Request(WATCHY, "fast", "label"), profile)
    assert exactness.expect(trained, rows).mismatches("label", run_checked(program, rows, tmp_path)) == 0


def test_planning_takes_memory_for_the_features_in_use_only():
    trees = [
        tree_document([1, -1, -1], [2, -1, -1], [9000 * n, 0, 0], [n, 0.1, 0.3 + n], [0] * 3, 100_000)
        for n in range(10)
    ]
    trained = importers.load(booster_of(model_document(trees, 100_000)))
    tracemalloc.start()
    program = generate(trained.model, Request(WATCHY, "small"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # One array of rows is reserved, but its unused columns are never touched.
    assert peak < 1.5 * 128 * 100_000 * 4
    assert sum(map(len, program.files.values())) < 20_000
    assert Built(program).self_test() == 0


def test_a_missing_value_reaches_a_leaf_that_no_float32_does():
    """All the times are one float32. The leaf for those in the middle also takes the missing ones."""
    random = np.random.default_rng(2)
    seconds = random.integers(0, 90, 600)
    profile = np.column_stack([1.7e9 + 10 + seconds, random.normal(size=600)])
    missing = random.random(600) < 0.15
    table = np.where(missing[:, None] & [True, False], np.nan, profile)
    labels = (missing | (seconds // 30 == 1)) ^ (random.random(600) < 0.05)
    model = lightgbm.LGBMClassifier(n_estimators=3, num_leaves=4, learning_rate=1, verbose=-1)
    trained = importers.load(model.fit(table, labels))
    program = generate(trained.model, Request(WATCHY, "fast", "label"), profile)
    rows = table.astype(np.float32)
    np.testing.assert_array_equal(Built(program)("label", rows), model.predict(rows))
