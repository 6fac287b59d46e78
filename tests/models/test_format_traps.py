"""Where CatBoost's target statistics, ONNX forests and Treelite's checkpoints go wrong, or are refused."""

import copy
import io
import json
import zipfile

import catboost
import numpy as np
import pytest
from onnx import helper
from skl2onnx import to_onnx
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from support.format_kinds import FORMAT_KINDS, onnx_sample, shop
from support.kinds import KINDS
from support.trainers import coded
from watchybench import importers
from watchybench.emit.names import macros
from watchybench.errors import InputError
from watchybench.importers import catboost_categories, catboost_trees
from watchybench.model import evaluate
from watchybench.model.category_names import CategoryNames, unnamed_notes
from watchybench.tables import Reader

pytestmark = pytest.mark.filterwarnings("ignore")
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}


def refused(model, cause):
    with pytest.raises(InputError, match=cause):
        importers.load(model)


def test_the_statistics_kinds_combine_features_of_every_sort():
    documents = [json.loads(make().files["m.json"]) for name, make in FORMAT_KINDS.items() if "stat" in name]
    ctrs = [ctr for document in documents for ctr in document["features_info"]["ctrs"]]
    parts = [[part["combination_element"] for part in ctr["elements"]] for ctr in ctrs]
    assert {"float_feature", "cat_feature_exact_value"} < {part for own in parts for part in own}
    assert max(own.count("cat_feature_value") for own in parts) >= 2
    assert {ctr["ctr_type"] for ctr in ctrs} == {"Borders", "Buckets", "Counter", "BinarizedTargetMeanValue"}


def test_a_name_is_found_for_any_hash():
    model, table = KINDS["catboost-one-hot"]()
    hashes = {name: int(catboost_categories.fingerprint(name).split()[1]) for name in table.colour.unique()}
    disguised = table.assign(
        colour=[catboost_categories.name_with_hash(hashes[name]) for name in table.colour]
    )
    assert model.predict(disguised).tolist() == model.predict(table).tolist()
    assert model.predict(table.assign(colour="teal")).tolist() != model.predict(table).tolist()


def test_categories_are_named_from_a_table_and_never_by_hash():
    sample = FORMAT_KINDS["catboost-statistics"]()
    trained, table = importers.load(sample.model), sample.table[sample.table.town != "Dax"]

    def listed(signature):
        return {macro.name for macro in macros("m", signature)["Category codes"]}

    assert not any("COLOUR" in name or "HASH" in name for name in listed(trained.model.signature))
    names = CategoryNames(trained.model.signature)
    rows = Reader(table, names.signature).whole().rows
    signature = names.applied(trained).model.signature
    assert {"M_COLOUR_IS_RED", "M_COLOUR_IS_BLUE", "M_TOWN_IS_ELY", "M_FLOOR_IS_400"} < listed(signature)
    assert "1 of them, starting in 'town'" in unnamed_notes(signature)[0]
    assert (
        rows[(table.colour == "red").to_numpy(), 0] == signature.features[0].categories.index("red")
    ).all()
    np.testing.assert_array_equal(
        coded(signature, sample.table), coded(trained.model.signature, sample.table)
    )


@pytest.mark.parametrize(
    "options",
    [{"loss_function": "MultiRMSE"}, {"simple_ctr": ["Borders", "Borders:TargetBorderCount=4:Prior=0.3"]}],
    ids=["targets", "cuts"],
)
def test_tables_that_catboosts_json_loses_are_refused(options, tmp_path):
    table, level = shop()
    target = np.column_stack([level, table.town == "Ely"]) if "loss_function" in options else level
    model = catboost.CatBoostRegressor(iterations=20, depth=3, **QUIET, **options)
    model.fit(table, target, cat_features=[0, 2, 3, 4]).save_model(str(tmp_path / "m.json"), format="json")
    refused(tmp_path / "m.json", "target statistics whole")
    del model.get_metadata()["params"]
    model.save_model(str(tmp_path / "m.cbm"))
    refused(tmp_path / "m.cbm", "target statistics whole")


def test_too_many_combinations_are_refused_with_the_remedy(monkeypatch):
    monkeypatch.setattr(catboost_trees, "MAX_SPELT_NODES", 50)
    refused(FORMAT_KINDS["catboost-statistics"]().model, "limit of 50 nodes.*max_ctr_complexity=1")


@pytest.mark.parametrize("trees", [10, 30])
def test_an_even_vote_goes_as_in_onnx_runtime(trees):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 3)).astype(np.float32)
    model = ensemble.RandomForestClassifier(trees, random_state=0).fit(x[:60], rng.integers(0, 2, 60))
    sample = onnx_sample(to_onnx(model, x[:1]), x)
    forest = importers.load(sample.model).model
    assert np.isclose(model.predict_proba(x)[:, 1], 0.5).any()
    assert forest.signature.labels(evaluate.margins(forest, x)).tolist() == sample.answers(x)[1].tolist()


def test_an_input_for_each_column_gives_the_features_their_names():
    signature = importers.load(FORMAT_KINDS["onnx-pipeline"]().model).model.signature
    assert [feature.name for feature in signature.features] == list("abcde")


@pytest.mark.parametrize(
    ("attribute", "value", "cause"),
    [
        ("post_transform", "PROBIT", "'PROBIT', which is not compiled"),
        ("aggregate_function", "MAX", "'MAX', which is not compiled"),
        ("nodes_truenodeids", 0, "cycle"),
        ("nodes_truenodeids", 999, "a node that it does not have"),
        ("nodes_featureids", 5, "outside its 5"),
        ("tomorrow", 1, "unknown field, 'tomorrow'"),
    ],
)
def test_onnx_trees_that_are_refused(attribute, value, cause):
    model = copy.deepcopy(FORMAT_KINDS["onnx-forest-targets"]().model)
    stored = model.graph.node[0].attribute
    if old := [one for one in stored if one.name == attribute]:
        value = [value, *old[0].ints[1:]] if old[0].ints else value
        stored.remove(old[0])
    stored.append(helper.make_attribute(attribute, value))
    refused(model, cause)


@pytest.mark.parametrize(
    ("operator", "cause"),
    [
        (helper.make_node("Abs", ["sums"], ["variable"]), "operator Abs"),
        (
            helper.make_node("Normalizer", ["sums"], ["variable"], domain="ai.onnx.ml", norm="L1"),
            "by any rule",
        ),
    ],
)
def test_an_onnx_step_that_changes_the_answer_is_not_skipped(operator, cause):
    model = copy.deepcopy(FORMAT_KINDS["onnx-forest-targets"]().model)
    model.graph.node[-1].output[0] = "sums"
    model.graph.node.append(operator)
    refused(model, cause)


def zipped(name):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(name, "")
    return packed.getvalue()


def test_other_formats_are_refused_by_name(tmp_path):
    booster = KINDS["xgboost-default"]()[0].get_booster()
    booster.dump_model(tmp_path / "XGBoost's text dump")
    booster.dump_model(tmp_path / "XGBoost's JSON dump", dump_format="json")
    KINDS["catboost-default"]()[0].save_model(str(tmp_path / "as source code"), format="python")
    KINDS["catboost-default"]()[0].save_model(str(tmp_path / "model as source code"), format="cpp")
    KINDS["catboost-default"]()[0].save_model(str(tmp_path / "is PMML"), format="pmml")
    checkpoint = FORMAT_KINDS["treelite-xgboost-binary"]().files["m.tl"]
    contents = {
        "TensorFlow Lite": b"\x1c\0\0\0TFL3" + bytes(20),
        "HDF5": b"\x89HDF\r\n\x1a\n",
        "PyTorch": zipped("archive/data.pkl"),
        "Keras": zipped("model.weights.h5"),
        "Treelite 3": b"\x03" + checkpoint[1:],
        "ends early": checkpoint[:-9],
        "first releases": b"tree\nnum_class=1\n\nTree=0\nnum_leaves=2\nleaf_parent=0 0\n",
    }
    for cause, data in contents.items():
        (tmp_path / cause).write_bytes(data)
    for path in list(tmp_path.iterdir()):
        refused(path.rename(tmp_path / "model"), path.name)


@pytest.mark.parametrize(
    "steps", [[(OrdinalEncoder(), [1])], [(OrdinalEncoder(), [0]), ("passthrough", [0])]]
)
def test_an_onnx_encoder_of_fractions_or_of_a_number_is_refused(steps):
    x = np.float32([[1, 0.1], [2, 0.2]])
    model = make_pipeline(make_column_transformer(*steps), ensemble.RandomForestRegressor(2)).fit(x, [0, 1])
    refused(to_onnx(model, x), "only categories that are text or whole numbers")
