"""Each of the PC's kernels against the trainer, on each instruction set, under sanitizers."""

from functools import cache, partial

import numpy as np
import pytest

from support import instruction_sets
from support.boosters import booster_of, chain_document, model_document, random_booster, tree_document
from support.instruction_sets import answers, lacking
from support.rows import edge_rows
from watchybench import exactness, importers
from watchybench.backends.vector import costs, planner
from watchybench.backends.vector.chase import Chase
from watchybench.backends.vector.levels import Levels
from watchybench.backends.vector.masks import Cells, Leaves, Rules
from watchybench.backends.vector.plan import Scans
from watchybench.boards import board
from watchybench.build.compiling import generate
from watchybench.emit.request import Request

SANITIZED = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
BUILDS = {
    # The instruction set, and the compiler's command.
    "avx512": ("avx512", ["clang", "-O1"]),
    "avx512 sanitized": ("avx512", ["cc", *SANITIZED]),
    "avx2 sanitized": ("avx2", ["cc", *SANITIZED]),
    "avx2": ("avx2", ["cc", "-O2"]),
    "ssse3 sanitized": ("ssse3", ["cc", *SANITIZED]),
    "neon": ("neon", ["cc", "-O2"]),
    "default": (None, ["cc", "-O2"]),
    "finite math": (None, ["cc", "-O1", "-ffinite-math-only"]),
    "no vectors": (None, ["cc", *SANITIZED, "-DWATCHYBENCH_NO_VECTORS"]),
}


@cache
def table(features=6):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, features))
    y = x[:, 0] * x[:, 1] + np.sin(3 * x[:, -1]) + rng.normal(size=len(x))
    return np.where(rng.random(x.shape) < 0.05, np.nan, x), y


def catboost_model():
    from catboost import CatBoostClassifier

    x, y = table()
    model = CatBoostClassifier(iterations=70, depth=8, thread_count=1, verbose=0, allow_writing_files=False)
    return model.fit(x[:300], np.digitize(y[:300], [-1, 1]))


def bushy_forest():
    from sklearn.ensemble import RandomForestRegressor

    return RandomForestRegressor(20, max_depth=6, random_state=0).fit(*table())


def uneven_forest():
    """Its trees range from stumps to some that are deep and must be split."""
    from sklearn.ensemble import RandomForestRegressor

    x, y = table()
    forest = RandomForestRegressor(warm_start=True, random_state=0)
    for trees, leaves in (3, 2), (8, 9), (30, 60), (35, 200):
        forest.set_params(n_estimators=trees, max_leaf_nodes=leaves).fit(x, y)
    return forest


def unpruned_forest():
    from sklearn.ensemble import RandomForestClassifier

    x, y = table(3)
    return RandomForestClassifier(3, random_state=0).fit(x, y > 0)


def shallow_forest():
    from sklearn.ensemble import RandomForestClassifier

    x, y = table(3)
    return RandomForestClassifier(131, max_depth=4, random_state=0).fit(x, np.digitize(y, [-1, 1]))


def stumps(values, thresholds):
    trees = [
        tree_document(
            [1, -1, -1], [2, -1, -1], [n % 2, 0, 0], [threshold, value, -value / 3], [n % 2, 0, 0], 2
        )
        for n, (value, threshold) in enumerate(zip(values, thresholds, strict=True))
    ]
    return booster_of(model_document(trees, 2, base_score=0.0))


def lopsided(size):
    """Trees whose rare leaf dwarfs their usual ones, so that the sums must be wide."""
    numbers = np.random.default_rng(0).uniform(1, 2, (400, 7)) * [1, 1, 1, 1, 1, 1, size]
    shape = [1, 3, 5, -1, -1, -1, -1], [2, 4, 6, -1, -1, -1, -1], [0, 1, 1, 0, 0, 0, 0]
    trees = [tree_document(*shape, own.astype(np.float32).tolist(), [0] * 7, 2) for own in numbers]
    return booster_of(model_document(trees, 2, base_score=0.0))


mixed = partial(random_booster, 1, features=9, classes=5, rounds=6, depth=5, categorical=2, thresholds=40)
many_thresholds = partial(stumps, np.linspace(1, 2, 500).tolist(), np.linspace(-9, 9, 500).tolist())
CASES = {
    # The model, XGBoost's missing value, the one-row kernel to force, and the builds.
    "cells": (
        partial(random_booster, 2, features=3, classes=3, categorical=1, thresholds=3),
        0.0,
        Cells,
        "avx512, default, neon",
    ),
    "rules": (mixed, None, Rules, "avx512 sanitized, avx2, finite math, neon"),
    "rules with long axes": (many_thresholds, None, Rules, "avx512, avx2 sanitized, default"),
    "leaves": (mixed, 1.0, Leaves, "avx512 sanitized, no vectors, neon"),
    "levels": (
        partial(random_booster, 5, features=19, classes=5, rounds=5, depth=5, thresholds=40),
        0.0,
        Levels,
        "avx512, avx2 sanitized, default, neon",
    ),
    "levels in a loop, to vectors": (shallow_forest, None, Levels, "avx512 sanitized, avx2"),
    "levels of unlike depths": (uneven_forest, None, Levels, "avx512 sanitized, avx2, default, neon"),
    "chases": (mixed, 0.0, Chase, "avx512, avx512 sanitized, avx2"),
    "chases through several tables": (uneven_forest, None, Chase, "avx512, avx512 sanitized"),
    "chases in groups, to vectors": (shallow_forest, None, Chase, "avx512 sanitized"),
    "scans": (mixed, 0.0, Scans, "avx512 sanitized, avx2, ssse3 sanitized, default, neon"),
    "long steps": (bushy_forest, None, Scans, "avx512 sanitized, avx2"),
    "scans of many features": (
        partial(random_booster, 3, features=70, classes=2, rounds=300, depth=3, thresholds=3),
        None,
        Scans,
        "avx512, avx2",
    ),
    "over 255 thresholds": (
        partial(stumps, np.linspace(1, 2, 1200).tolist(), np.linspace(-9, 9, 1200).tolist()),
        None,
        Scans,
        "avx512 sanitized, ssse3 sanitized, neon",
    ),
    "categories only": (partial(random_booster, 4, features=2, categorical=2), None, Scans, "avx512, avx2"),
    "oblivious": (catboost_model, None, Scans, "avx512, avx2 sanitized, neon"),
    "split trees": (unpruned_forest, None, Scans, "avx512, avx2"),
    "walks": (mixed, 0.0, None, "avx512 sanitized, no vectors"),
    "walks to vectors": (unpruned_forest, None, None, "default"),
    "a deep chain": (lambda: booster_of(chain_document(2000)), None, None, "ssse3 sanitized"),
    "64-bit sums": (partial(lopsided, 100), None, Scans, "avx512 sanitized, neon"),
    "double sums": (partial(lopsided, 1e30), None, None, "ssse3 sanitized"),
}


def force(monkeypatch, kernel):
    monkeypatch.setattr(costs, "walking", lambda depth: 1e6 if kernel else -1e6)
    cost = costs.row
    monkeypatch.setattr(
        costs, "row", lambda form, *rest: cost(form, *rest) + 1e6 * (type(form) is not kernel)
    )
    monkeypatch.setattr(costs, "least_batch", lambda *_: 0)
    monkeypatch.setattr(costs, "least_vector", lambda *_: 0)


@pytest.mark.parametrize("case", CASES)
def test_kernel(case, monkeypatch, tmp_path):
    make, missing, kernel, builds = CASES[case]
    trained = importers.load(make(), missing=missing)
    force(monkeypatch, None if case == "a deep chain" else kernel)
    plan = planner.plan(trained.model)
    assert isinstance(plan.row, kernel or type(None))
    assert plan.ensemble.fixed.sum_type == {"64-bit sums": "int64_t", "double sums": "double"}.get(
        case, "int32_t"
    )
    assert case != "oblivious" or plan.batch.oblivious
    assert case != "long steps" or plan.row.step == 4
    assert case != "levels in a loop, to vectors" or not plan.row.spelt_out
    assert case != "levels of unlike depths" or len(set(plan.row.depths)) > 1
    assert case != "chases through several tables" or max(map(len, plan.row.groups[0])) > 2
    assert case != "chases in groups, to vectors" or len(plan.row.groups) > 1
    assert not isinstance(plan.narrow_row, Chase)

    program, rows = generate(trained.model, Request(board("native"))), edge_rows(trained.model, 1100)
    expected = exactness.expect(trained, rows)
    chosen = [BUILDS[build] for build in builds.split(", ")]
    results = [answers(program, rows, tmp_path, *build) for build in chosen if not lacking(build[0])]
    for margins, scores in results:
        assert expected.mismatches("margins", margins) == expected.mismatches("scores", scores) == 0
        assert margins.tobytes() == results[0][0].tobytes()
    if reasons := sorted({reason for name, _ in chosen if (reason := lacking(name))}):
        pytest.skip(f"{len(results)} of {len(chosen)} builds ran and passed: {'; '.join(reasons)}")


def test_long_thin_trees_are_not_walked_in_step(monkeypatch):
    cost = costs.row
    monkeypatch.setattr(
        costs, "row", lambda form, *rest: cost(form, *rest) + 1e6 * (type(form) is not Levels)
    )
    plans = [planner.plan(importers.load(booster_of(chain_document(depth))).model) for depth in (8, 100)]
    assert [isinstance(plan.row, Levels) for plan in plans] == [True, False]
    assert plans[1].scanned


def test_a_forest_is_shared_between_kernels(tmp_path):
    document = chain_document(300)
    deep = document["learner"]["gradient_booster"]["model"]["trees"]
    small = [
        tree_document([1, -1, -1], [2, -1, -1], [0] * 3, [n / 2, n, -n], [0] * 3, 1) for n in range(1, 40)
    ]
    trained = importers.load(booster_of(model_document([*small, *deep], 1)))
    plan = planner.plan(trained.model)
    assert (len(plan.scanned), len(plan.walked)) == (39, 1)
    rows = edge_rows(trained.model, 700)
    margins, _ = answers(generate(trained.model, Request(board("native"))), rows, tmp_path, "avx2")
    assert exactness.expect(trained, rows).mismatches("margins", margins) == 0


@pytest.mark.parametrize("name", ["avx2", "ssse3"])
def test_a_cpu_that_lacks_a_set_runs_it_under_qemu(name, monkeypatch, tmp_path):
    monkeypatch.setattr(instruction_sets, "_cpu_has", lambda features: False)
    build, runner = instruction_sets.commands(name, ["cc"])
    assert (f"-m{name}" in build, runner[0]) == (True, "qemu-x86_64")
    force(monkeypatch, Scans)
    trained = importers.load(mixed())
    rows = edge_rows(trained.model, 700)
    margins, _ = answers(
        generate(trained.model, Request(board("native"))), rows, tmp_path, name, ["cc", "-O1"]
    )
    assert exactness.expect(trained, rows).mismatches("margins", margins) == 0
