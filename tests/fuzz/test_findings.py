"""What the fuzzer found: input that crashed, was misread, or got more than one line."""

import copy
import io
import json
import re
import struct
import zipfile
from pathlib import Path

import catboost
import numpy as np
import pandas as pd
import pytest
import sklearn
import skops.io
from sklearn import ensemble

from fuzz import models, replies
from support.boosters import chain_document
from support.format_kinds import FORMAT_KINDS
from support.graphs import Graph
from support.kinds import KINDS, XGBOOST
from support.trainers import saved
from watchybench import boards, exactness, importers, partitions
from watchybench.errors import DeviceError, InputError
from watchybench.link.frames import REPLY, Frame, Kind, encode
from watchybench.sizes import parse_size
from watchybench.tables import read_frame

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def refused(tmp_path):
    def refused(content, cause):
        content = json.dumps(content) if isinstance(content, dict) else content
        (tmp_path / "model").write_bytes(content.encode() if isinstance(content, str) else content)
        with pytest.raises(InputError, match=cause) as caught:
            importers.load(tmp_path / "model")
        assert str(caught.value).isprintable()
        assert len(str(caught.value)) < 1000

    return refused


@pytest.fixture
def file_of(tmp_path):
    def file_of(kind, ending):
        return next(path for path in saved(KINDS[kind]()[0], tmp_path) if path.suffix == ending).read_bytes()

    return file_of


def changed(document, path, value):
    """`path` is keys and indexes between dots."""
    *outer, last = (int(key) if key.lstrip("-").isdigit() else key for key in path.split("."))
    inner = document
    for key in outer:
        inner = inner[key]
    inner[last] = value
    return document


@pytest.mark.parametrize(
    ("kind", "path", "value", "cause"),
    [
        ("softprob", "trees.0.parents.1", 2**30, "parents and children"),
        ("softprob", "trees.0.parents.3", 0, "parents and children"),
        ("softprob", "trees.0.left_children.-1", -2, "does not have"),
        ("softprob", "trees.0.default_left.0", 2, "no side"),
        ("softprob", "trees.0.split_conditions.0", np.nan, "no threshold"),
        ("softprob", "trees.0.split_conditions.0", -1.550000011920929, "no threshold"),
        ("softprob", "trees.1.id", 0, "not numbered in order"),
        ("softprob", "iteration_indptr.1", 5000, "rounds do not add up"),
        ("early-stop", "trees.-1.parents.1", -7, "parents and children"),
        ("early-stop", "tree_info.-1", 9, "an output that the model does not have"),
        ("categories", "trees.0.categories_segments.0", 2**63 - 1, "categories do not match"),
        ("categories", "trees.0.categories_sizes.-1", 5000, "categories do not match"),
    ],
)
def test_what_would_crash_xgboost(refused, file_of, kind, path, value, cause):
    document = json.loads(file_of(f"xgboost-{kind}", ".json"))
    refused(changed(document, f"learner.gradient_booster.model.{path}", value), cause)


@pytest.mark.skipif(XGBOOST < (3, 2), reason="it writes the earlier form itself")
def test_vector_leaves_as_xgboost_stored_them_before_3_2(refused, file_of, tmp_path):
    document = json.loads(file_of("xgboost-vector-leaves", ".json"))
    trees = document["learner"]["gradient_booster"]["model"]["trees"]
    place, trees[0]["right_children"][-1] = trees[0]["right_children"][-1], -1
    refused(document, "no vector")
    trees[0]["right_children"][-1] = place
    for tree in trees:
        del tree["sum_hessian"]
    refused(document, "lacks some of its arrays")
    for tree in trees:
        leaves, left = np.reshape(tree.pop("leaf_weights"), (-1, 2)), np.array(tree["left_children"])
        tree["base_weights"] = leaves[np.where(left < 0, tree["right_children"], 0)].ravel().tolist()
        del tree["loss_changes"]
    (tmp_path / "old.json").write_text(json.dumps(document))
    model, rows = KINDS["xgboost-vector-leaves"]()
    found = exactness.expect(importers.load(tmp_path / "old.json"), rows).margins
    np.testing.assert_allclose(found, model.predict(rows), rtol=1e-5, atol=1e-6)


def old_dart():
    return json.loads(
        next(make for name, make in FORMAT_KINDS.items() if "dart" in name and "old-x" in name)().files[
            "m.json"
        ]
    )


def test_a_weight_that_would_magnify_xgboosts_rounding(refused):
    refused(changed(old_dart(), "learner.gradient_booster.weight_drop.0", 1e30), "dart never gives")


def test_an_old_file_has_rounds_of_as_many_outputs_as_its_trees_add_to(tmp_path):
    document = changed(old_dart(), "learner.learner_model_param.num_class", "3")
    (tmp_path / "m.json").write_text(json.dumps(changed(document, "learner.attributes.best_iteration", "2")))
    models.check(tmp_path / "m.json")


def test_children_that_xgboost_would_not_swap(refused):
    tree = (document := chain_document(1))["learner"]["gradient_booster"]["model"]["trees"][0]
    tree["left_children"][0], tree["right_children"][0] = 2, 1
    refused(document, "parents and children")


@pytest.mark.parametrize("name", ["\x1b[2J", "a" * 5000, "a\nb"], ids=["escape", "long", "lines"])
def test_a_quoted_name_stays_one_short_line(refused, name):
    refused(changed(chain_document(1), "learner.gradient_booster.name", name), "no trees")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (r"split_feature=\d", "split_feature=\N{ARABIC-INDIC DIGIT THREE}", "stray character"),
        (r"leaf_value=\S+", "leaf_value=1_0", "stray character"),
        ("internal_value=", "internal_value=\0", "stray character"),
        ("decision_type=", "\ndecision_type=", "blank line"),
        (r"(left_child=[\d ]*)-1\b", r"\g<1>6", "does not have"),
        ("per_iteration=1", "per_iteration=\r1", "stray character"),
        ("per_iteration=1", "per_iteration=\t1", "stray character"),
        ("\n+Tree=1", "\nTree=1", "not followed by a blank line"),
        ("shrinkage=", "num_leaves=2\nshrinkage=", "given twice"),
        ("num_class=1", "num_class=2", "do not match its classes"),
        (r"\nthreshold=\S+", "\nthreshold=nan", "no threshold"),
        ("cat_boundaries=0", "cat_boundaries=-1", "categories do not match"),
    ],
)
def test_what_lightgbm_would_read_otherwise(refused, file_of, old, new, cause):
    refused(re.sub(old, new, file_of("lightgbm-categories", ".txt").decode(), count=1), cause)


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        ("oblivious_trees.0.splits.0.border", 0.125, "split_index"),
        ("oblivious_trees.0.splits.0.split_index", 5000, "split_index"),
        ("features_info.float_features.0.borders", [2.0, 1.0], "borders are not in order"),
        ("features_info.float_features.0.flat_feature_index", 1, "not numbered in order"),
        ("features_info.float_features.1.flat_feature_index", True, "not numbered in order"),
        ("model_info.class_params.class_to_label", [0, -1], "classes do not match"),
        ("oblivious_trees.0.leaf_values", [[0.5] * 8], "not a number"),
        ("oblivious_trees.0.leaf_values.0", "0.3", "not a number"),
        ("oblivious_trees.0.leaf_values.0", 2**63 - 1, "not a number"),
    ],
)
def test_what_catboost_would_read_otherwise(refused, file_of, path, value, cause):
    refused(changed(json.loads(file_of("catboost-binary", ".json")), path, value), cause)


@pytest.mark.parametrize(
    ("path", "value"), [("scale_and_bias.1", 0.5), ("model_info.class_params.class_to_label", [0, 2])]
)
def test_catboost_is_asked_about_the_trees_alone(file_of, tmp_path, path, value):
    document = changed(json.loads(file_of("catboost-binary", ".json")), path, value)
    (tmp_path / "m.json").write_text(json.dumps(document))
    models.check(tmp_path / "m.json")


def test_catboost_is_not_given_json_that_it_cannot_parse(file_of, tmp_path):
    document = changed(
        json.loads(file_of("catboost-binary", ".json")), "oblivious_trees.0.leaf_weights.0", np.inf
    )
    (tmp_path / "m.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match="itself cannot run"):
        models.check(tmp_path / "m.json")


def test_an_unused_table_that_catboost_would_divide_by_zero_for(refused, file_of):
    document = json.loads(file_of("catboost-binary", ".json"))
    refused(document | {"ctr_data": {"unused": {"hash_map": [], "hash_stride": 0}}}, "impossible stride")


def test_a_cbm_file_that_catboost_cannot_load(refused, file_of):
    data = file_of("catboost-binary", ".cbm")
    refused(data[:8] + bytes(len(data) - 8), "CatBoost cannot load it|damaged")


def test_catboost_never_runs_a_cbm_file_in_our_own_process(tmp_path, monkeypatch):
    """Damage that the file's JSON does not show can crash a prediction."""
    sample = FORMAT_KINDS["catboost-statistics"]()
    monkeypatch.delattr(catboost.CatBoost, "load_model")
    models.check(next(path for path in sample.saved(tmp_path) if path.suffix == ".cbm"))


def test_a_leaf_that_scikit_learn_would_walk_through(refused):
    model = ensemble.GradientBoostingRegressor(n_estimators=1, max_depth=1).fit([[0], [1]], [0, 1])
    model.estimators_[0, 0].tree_.children_left[1] = -(2**40)
    refused(skops.io.dumps(model), "does not have")


@pytest.mark.parametrize(
    ("kind", "damage", "cause"),
    [
        ("tree", lambda model: setattr(model, "n_classes_", 2**60), "the limit is"),
        (
            "tree",
            lambda model: setattr(model, "classes_", np.full(3, 2**23, "u4").view("U1")),
            "not in range",
        ),
        ("boosting-binary", lambda model: setattr(model.init_, "_strategy", 0), "no constant"),
        ("isolation", lambda model: model._decision_path_lengths[0].fill(2**40), "longer than itself"),
        (
            "histogram-codes",
            lambda model: setattr(model, "is_categorical_", np.arange(3) == 0),
            "other columns",
        ),
    ],
    ids=["count", "text", "start", "path", "columns"],
)
def test_parts_of_an_estimator_that_disagree(refused, kind, damage, cause):
    damage(model := copy.deepcopy(KINDS[f"sklearn-{kind}"]()[0]))
    refused(skops.io.dumps(model), cause)


def test_a_best_round_before_the_first(refused, file_of):
    document = json.loads(file_of("xgboost-early-stop", ".json"))
    refused(changed(document, "learner.attributes.best_iteration", "-1"), "negative")


def test_a_base_score_that_only_python_reads(refused):
    refused(changed(chain_document(1), "learner.learner_model_param.base_score", "1_0"), "Cannot read")


def test_a_skops_file_of_another_release(refused, file_of):
    with zipfile.ZipFile(io.BytesIO(file_of("sklearn-tree", ".skops"))) as saved_here:
        schema = saved_here.read("schema.json").replace(sklearn.__version__.encode(), b"0.9.1")
    with zipfile.ZipFile(broken := io.BytesIO(), "w") as without_arrays:
        without_arrays.writestr("schema.json", schema)
    refused(broken.getvalue(), r"scikit-learn 0\.9\.1 saved it.*scikit-learn==0\.9\.1")


def test_a_tmva_model_with_one_class_name(tmp_path):
    (_, text), *_ = models.tmva_networks(tmp_path)
    (tmp_path / "m.xml").write_bytes(re.sub(rb'<Class Name="Signal"[^>]*>', b"", text))
    assert len(importers.load(tmp_path / "m.xml").model.signature.classes) == 2


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (lambda: Graph(1, 2)("Elu", alpha=np.inf), "NaN or infinite"),
        (lambda: Graph(1, 1, 2)("Pad", [0, 0, 1, 0, 0, 1], np.nan), "NaN or infinite"),
        (lambda: Graph(1, 2)("Add", np.ones(2, np.complex64)), "complex numbers"),
    ],
    ids=["activation", "padding", "complex"],
)
def test_onnx_numbers_that_c_cannot_hold(refused, graph, cause):
    refused(graph().model().SerializeToString(), cause)


@pytest.mark.parametrize(("mode", "widest"), [("SAME_UPPER", 3), ("SAME_LOWER", 4)])
def test_same_padding_that_would_crop_the_input(refused, tmp_path, mode, widest):
    def graph(stride):
        return Graph(1, 2, 2 * stride).conv(2, 3, 2, auto_pad=mode, strides=[stride])

    models.check(graph(widest).save(tmp_path / "m.onnx"))
    refused(graph(widest + 1).model().SerializeToString(), "stride well past its kernel")


def test_an_onnx_attribute_of_no_type(refused):
    model = Graph(1, 2)("Elu", alpha=1.0).model()
    model.graph.node[0].attribute[0].ClearField("type")
    refused(model.SerializeToString(), "attribute of no type")


def test_two_onnx_weights_of_one_name(refused):
    model = Graph(1, 2).dense(2, 2).model()
    model.graph.initializer.append(model.graph.initializer[0])
    refused(model.SerializeToString(), "have one name")


def test_onnx_runtime_does_not_print_its_refusal(tmp_path, capfd):
    data = Graph(1, 2)("Elu", alpha=1.0).model().SerializeToString()
    (tmp_path / "m.onnx").write_bytes(data.replace(b"alpha", b"alph\xea"))
    with pytest.raises(InputError, match="itself cannot run"):
        models.check(tmp_path / "m.onnx")
    assert capfd.readouterr() == ("", "")


def test_a_tmva_input_with_no_range(refused, tmp_path):
    (_, text), *_ = models.tmva_networks(tmp_path)
    refused(re.sub(rb'(<Variable [^>]*Max=")[^"]*', rb"\1nan", text, count=1), "range of one")


@pytest.mark.parametrize("at", [6, 8, 10], ids=["version", "encrypted", "method"])
def test_a_zip_that_python_cannot_open(refused, at):
    data = bytearray((Path(__file__).parents[1] / "training/version1.wb").read_bytes())
    data[data.index(zipfile.stringCentralDir) + at] = 99
    refused(bytes(data), "broken or ends early")


def test_damaged_binary_tables(tmp_path):
    np.save(path := tmp_path / "t.npy", np.array([("abc",)], [("word", "U3")]))
    whole = path.read_bytes()
    for data in (whole.replace(b"}", b" "), whole[:-4] + b"\xff" * 4):
        path.write_bytes(data)
        with pytest.raises(InputError, match="Cannot read"):
            read_frame(path)
    pd.DataFrame({"word": ["quux"]}).to_parquet(path := tmp_path / "t.parquet", compression=None)
    path.write_bytes(path.read_bytes().replace(b"quux", b"qu\xffx"))
    with pytest.raises(InputError, match="Cannot read"):
        read_frame(path)


def test_sizes_that_come_to_nothing(tmp_path):
    with pytest.raises(InputError, match="not a size"):
        parse_size("96.000")
    (tmp_path / "p.csv").write_text("f, app, factory, , 0\n")
    with pytest.raises(InputError, match="size 0"):
        partitions.app_partition(boards.board("watchy-v3"), tmp_path / "p.csv")


@pytest.mark.parametrize(
    ("payload_bytes", "unit", "rate", "passes"),
    [(4, 1, 1, 1), (2048, 3, 1, 1), (2048, 1, 0, 1), (2048, 1, 1, 0)],
)
def test_a_device_that_talks_nonsense(tmp_path, payload_bytes, unit, rate, passes):
    payloads = {
        Kind.HELLO: struct.pack("<I16x5I", 1, payload_bytes, 4096, unit, rate, rate),
        Kind.LOAD: b"",
        Kind.PREDICT: bytes(12),
        Kind.COUNT: bytes(4),
        Kind.TIME: struct.pack("<3Q", passes, 1, 1),
    }
    wire = b"".join(encode(Frame(kind | REPLY, 0, 0, payload)) for kind, payload in payloads.items())
    (tmp_path / "replies").write_bytes(wire)
    with pytest.raises(DeviceError, match="makes no sense"):
        replies.check(tmp_path / "replies")
