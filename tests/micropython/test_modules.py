"""Viper and native modules on the real unix port, against the libraries that trained them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier

import watchybench
from support import micropython
from support.boosters import (
    booster_of,
    boosters,
    chain_document,
    random_booster,
)
from support.kinds import KINDS
from support.rows import edge_rows
from watchybench import exactness, importers
from watchybench.backends.micropython.surface import surface
from watchybench.errors import FitError, InputError
from watchybench.model import links
from watchybench.model.signature import Signature
from watchybench.workflows import loading

pytestmark = pytest.mark.filterwarnings("ignore")


def check(folder, model, rows=None, **options):
    watchybench.export(model, folder, "micropython", name="m", **options)
    micropython.assert_exact(folder, loading.load(model, missing=options.get("missing")).trained, rows)


@pytest.mark.parametrize(
    "name", ["d0_depth4", "d1_depth8", "d2_depth8", "d3_depth4", "d6_depth4", "d7_depth2", "d8_depth8"]
)
def test_the_bundled_study_sets(name, tmp_path):
    check(tmp_path, name, loading.load(name).timed)


LINKS = {
    "identity": "xgboost-missing-zero",
    "sigmoid": "lightgbm-one-vs-all",
    "softmax": "xgboost-vector-classes",
    "exp": "xgboost-poisson",
    "softplus": "lightgbm-cross_entropy_lambda",
    "signed_square": "lightgbm-sqrt",
    "step": "xgboost-hinge",
    "negative_exp": "sklearn-isolation",
    "mean_and_variance": "catboost-RMSEWithUncertainty",
}
OTHER_KINDS = [
    "lightgbm-zero-as-missing",
    "lightgbm-codes",
    "lightgbm-one-leaf",
    "sklearn-forest-votes",
    "sklearn-forest-targets",
    "sklearn-histogram-categories",
    "catboost-one-hot",
]


@pytest.mark.parametrize("kind", [*LINKS.values(), *OTHER_KINDS])
def test_kinds_of_model(kind, tmp_path):
    check(tmp_path, KINDS[kind]()[0])


@pytest.mark.parametrize("function", links._FUNCTIONS)
def test_every_link_on_extreme_margins(function, tmp_path):
    link, margins = links.Link(function, 0.5), np.array([[3, -1], [-400, 400], [1e-9, -60], [0, 0]], float)
    text = surface(Signature((), 2, link))
    code = f"import math\ndef margins(x, out): out[:] = x\n{text}\nout = [0, 0]\n"
    code += f"for x in {margins.tolist()}: scores(x, out); print(*map(float, out))"
    scores = np.loadtxt(micropython.run(tmp_path, code).splitlines())
    np.testing.assert_allclose(scores.astype(np.float32), link(margins).astype(np.float32), rtol=1e-6)


@settings(max_examples=20)
@given(
    booster=boosters(categorical=True),
    output=st.sampled_from([None, "margins"]),
    strategy=st.sampled_from(["fast", "fast", "small"]),
    missing=st.sampled_from([None, None, 0.0]),
)
def test_random_forests(tmp_path_factory, booster, output, strategy, missing):
    check(
        tmp_path_factory.mktemp("m"), booster, output=output, strategy=strategy, missing=missing, ram="16KiB"
    )


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("outlier", [1e7, 1e30])
def test_sums_wider_than_a_word(outlier, classes, tmp_path):
    check(tmp_path, micropython.wide_sum_booster(outlier, classes))
    assert "def _sum" in (tmp_path / "m.py").read_text()


@pytest.mark.parametrize("wide", [False, True])
def test_a_call_that_interrupts_another_leaves_its_sums_alone(wide, tmp_path):
    model = micropython.wide_sum_booster(1e30, 3) if wide else KINDS["sklearn-forest-votes"]()[0]
    watchybench.export(model, tmp_path, "micropython", name="m", output="margins")
    code = """
from array import array
import m
def answers():
    row, out = array("f", [1] * m.FEATURES), array("f", [0] * m.OUTPUTS)
    m.margins(row, out)
    return list(out), m.label(row)
alone = answers()
assert not m._SUMS[-1]
for place in range(len(m._SUMS)):  # As an interrupted call leaves them.
    m._SUMS[place] = 7
print(answers() == alone, set(m._SUMS))
"""
    assert micropython.run(tmp_path, code) == "True {7}\n"


def test_a_tree_2000_deep(tmp_path):
    check(tmp_path, booster_of(chain_document(2000)))


@pytest.mark.parametrize("native", [False, True])
def test_compiled_modules_are_exact_and_refuse_bad_rows(native, tmp_path):
    booster = random_booster(4, features=5, classes=3, categorical=1)
    done = watchybench.export(booster, tmp_path, "micropython", name="m", board="native", native=native)
    assert tmp_path / "m.mpy" in done.files
    (tmp_path / "m.py").unlink(missing_ok=True)
    trained = importers.load(booster)
    rows = edge_rows(trained.model)
    expected = exactness.expect(trained, rows)
    assert not any(expected.mismatches(*each) for each in micropython.answers(tmp_path, rows).items())
    assert micropython.run(tmp_path, micropython.BAD_CALLS) == "alive\n"


def test_a_native_module_holds_code_and_its_packed_fallback(tmp_path):
    """Both make keys for the categories, with functions of the same names."""
    booster = random_booster(4, features=5, classes=3, categorical=1)
    trained = importers.load(booster)
    rows = edge_rows(trained.model)
    whole = rows[np.isfinite(rows).all(axis=1)]
    watchybench.export(booster, tmp_path, "micropython", name="m", board="native", native=True, data=whole)
    assert "#define fill_keys second_fill_keys" in (tmp_path / "m_native/m_module.c").read_text()
    expected = exactness.expect(trained, rows)
    assert not any(expected.mismatches(*each) for each in micropython.answers(tmp_path, rows).items())


@pytest.mark.parametrize(
    ("board", "native", "number"),
    [("watchy-v3", False, 10), ("esp32c3-devkit", False, 11), ("esp32c3-devkit", True, 11)],
)
def test_modules_compile_for_the_chips(board, native, number, tmp_path):
    for name, kind in ("a", "sklearn-histogram-categories"), ("b", "xgboost-vector-classes"):
        model = KINDS[kind]()[0]
        done = watchybench.export(model, tmp_path, "micropython", name=name, board=board, native=native)
        assert f"MicroPython {'1.24' if 'c3' in board else '1.23'} or later" in done.notes[-1]
        assert (tmp_path / f"{name}.mpy").read_bytes()[:3] == bytes([ord("M"), 6, number << 2 | 3])


def test_without_the_chips_compiler_the_native_sources_are_still_written(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    done = watchybench.export("d0_depth2", tmp_path, "micropython", name="m", native=True)
    assert "xtensa-esp32-elf-gcc" in done.notes[-1]
    assert "ARCH ?= xtensawin" in (tmp_path / "m_native/Makefile").read_text()


def test_the_heap_that_fit_reports_and_one_too_small(tmp_path):
    done = watchybench.export("d8_depth8", tmp_path, "micropython", name="m")
    assert [path.name for path in done.files] == ["m.py"]
    measure = "import gc; gc.collect(); b = gc.mem_alloc(); import m; gc.collect(); print(gc.mem_alloc() - b)"
    assert int(micropython.run(tmp_path, measure)) <= done.model_bytes <= 48 * 1024
    attempt = "try:\n import m\nexcept MemoryError:\n print('no room')"
    assert micropython.run(tmp_path, attempt, heap="40K") == "no room\n"
    with pytest.raises(FitError, match="MicroPython's heap; --ram allows 24 KiB"):
        watchybench.export("d8_depth8", tmp_path / "less", "micropython", ram="24KiB")
    assert not (tmp_path / "less").exists()


@pytest.mark.parametrize("native", [False, True])
def test_a_misfit_is_told_in_terms_of_the_heap_with_a_remedy(native, tmp_path):
    with pytest.raises(FitError, match=r"MicroPython's heap.* 64 B.*watchybench shrink") as caught:
        watchybench.export("d0_depth2", tmp_path, "micropython", native=native, ram=64, flash="1MiB")
    assert "--flash" not in str(caught.value)


def test_users_text_stays_text(tmp_path):
    names, classes = ["a\nprint(1)", "é'\"\\"], ["x'); print(2) #", "ü\r\n"]
    model = DecisionTreeClassifier().fit(pd.DataFrame([[0, 1], [1, 0]], columns=names), classes)
    done = watchybench.export(model, tmp_path, "micropython", name="machine")
    assert done.name == "machine_model"
    assert (
        micropython.run(tmp_path, f"import machine_model as m; print(m.CLASSES == {tuple(classes)!a})")
        == "True\n"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "c", "native": True}, "--native needs --format micropython"),
        ({"format": "c", "board": "micropython"}, "needs --format micropython"),
        ({"format": "micropython", "strategy": "tensor"}, "fast and small"),
    ],
)
def test_options_that_do_not_go_together(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        watchybench.export("d0_depth2", tmp_path, **options)
