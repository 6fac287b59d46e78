"""TMVA weight files, held to what ROOT 6.40's reader answered (tmva/make.py)."""

import json
import lzma
import re
from pathlib import Path

import numpy as np
import pytest

from support.native import built
from watchybench import importers
from watchybench.errors import InputError
from watchybench.model import evaluate

FIXTURES = json.loads(lzma.decompress((Path(__file__).parent / "tmva" / "fixtures.json.xz").read_bytes()))
EXACT = [name for name, fixture in FIXTURES.items() if "rows" in fixture]


@pytest.fixture
def load(tmp_path):
    def from_text(text):
        (tmp_path / "job.weights.xml").write_text(text)
        return importers.load(tmp_path / "job.weights.xml").model

    return from_text


@pytest.mark.parametrize("name", EXACT)
def test_scores_are_roots(load, name):
    forest, rows = load(FIXTURES[name]["xml"]), np.array(FIXTURES[name]["rows"])
    scores = FIXTURES[name]["scores"]
    assert len(np.unique(scores, axis=0)) > 4
    np.testing.assert_allclose(
        forest.signature.link(evaluate.margins(forest, rows)), scores, rtol=1e-6, atol=1e-9
    )
    for code in built(forest, "fast", "small"):
        np.testing.assert_allclose(code("scores", rows), scores, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("name", "cut"), [("adaboost", 0), ("adaboost_purity", 0.5), ("gradient", 0)])
def test_the_label_is_signal_above_the_middle_score(load, name, cut):
    forest, rows = load(FIXTURES[name]["xml"]), np.array(FIXTURES[name]["rows"])
    labels = np.array(forest.signature.classes)[forest.signature.labels(evaluate.margins(forest, rows))]
    assert labels.tolist() == [
        "Signal" if score > cut else "Background" for (score,) in FIXTURES[name]["scores"]
    ]


def test_names_carry_through(load):
    signature = load(FIXTURES["multiclass"]["xml"]).signature
    assert [feature.name for feature in signature.features] == ["pt", "eta", "hits", "pt*eta"]
    assert signature.classes == ("e", "mu", "pi")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("fisher", "oblique"),
        ("decorrelated", "Decorrelation"),
        ("preselection", "preselection"),
        ("median", "AdaBoostR2"),
    ],
)
def test_what_cannot_be_exact_is_named(load, name, cause):
    with pytest.raises(InputError, match=cause):
        load(FIXTURES[name]["xml"])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('Method="BDT::', 'Method="SVM::', "'SVM'"),
        (" cType=", ' slope="2" cType=', "unknown field, 'slope'"),
        (r'IVar="\d"', 'IVar="4"', "feature outside"),
        ('NTrees="6"', 'NTrees="7"', "another number"),
        ('<Node pos="l"[^>]*/>', "", "lacks a child"),
        ("<MethodSetup", '<!DOCTYPE a [<!ENTITY b "c">]><MethodSetup', "DOCTYPE"),
        ('(<Node pos="l"[^>]*[^/]>)', r"\1" * 5000, "deeper than the limit"),
    ],
    ids=range(7),
)
def test_damage_is_named(load, old, new, cause):
    with pytest.raises(InputError, match=cause):
        load(re.sub(old, new, FIXTURES["gradient"]["xml"], count=1))
