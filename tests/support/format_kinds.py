"""Small models of more kinds: with CatBoost's target statistics, in ONNX and Treelite, and in old files."""

import json
import lzma
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.preprocessing import OrdinalEncoder, TargetEncoder

from support import composites
from support.kinds import KINDS

FORMAT_KINDS = {}
"""Name -> a function that returns a Sample."""


@dataclass(frozen=True)
class Sample:
    model: object
    """None where there is only a file."""
    files: dict[str, bytes]
    table: pd.DataFrame | np.ndarray
    """Plain rows, with missing values and with categories that training did not see."""
    answers: Callable
    """The library's public scores and labels for a table. A regressor's labels are None."""

    def saved(self, folder):
        for name, data in self.files.items():
            (folder / name).write_bytes(data)
        return [folder / name for name in self.files]


def _add(name, make, *arguments, **options):
    def sample():
        with warnings.catch_warnings(action="ignore"):
            return make(*arguments, **options)

    FORMAT_KINDS[name] = cache(sample)


@cache
def shop():
    """A table whose target depends on its categories together, so that CatBoost combines them."""
    rng, count = np.random.default_rng(0), 400
    table = pd.DataFrame(
        {
            "colour": rng.choice(["red", "green", "blue"], count),
            "weight": rng.normal(size=count).round(1),
            "town": rng.choice(["Ås", "Bree", "Cork", "Dax", "Ely", "a*/b"], count),
            "floor": rng.choice([-1, 2, 30, 400], count),
            "sex": rng.choice(["female", "male"], count),
            "age": np.where(rng.random(count) < 0.15, np.nan, rng.integers(18, 80, count)),
        }
    )
    red, near, male = table.colour == "red", table.town < "D", table.sex == "male"
    level = (
        2.0 * (red ^ near) + (male ^ (table.floor > 2)) + near * (table.weight > 0) + red * table.age.isna()
    )
    return table, level.to_numpy() + rng.normal(size=count) / 10


def _catboost(kind, target, **options):
    import catboost

    table, level = shop()
    small = {"iterations": 12, "depth": 4, "learning_rate": 0.3}
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    combining = {"max_ctr_complexity": 4, "model_size_reg": 0}  # With so few trees, it would combine none.
    model = getattr(catboost, f"CatBoost{kind}")(**small | combining | quiet | options)
    model.fit(table, target(level), cat_features=["colour", "town", "floor", "sex"])
    with tempfile.TemporaryDirectory() as folder:
        for ending in ("cbm", "json"):
            model.save_model(f"{folder}/m.{ending}", format=ending)
        files = {path.name: path.read_bytes() for path in sorted(Path(folder).iterdir())}
    unseen = table[:60].copy()
    for start, (column, value) in enumerate(
        {"colour": "teal", "town": "Fez", "floor": 7, "sex": "x"}.items()
    ):
        unseen.loc[start :: start + 2, column] = value

    def answers(rows):
        if kind == "Regressor":
            return model.predict(rows), None
        return model.predict_proba(rows), model.predict(rows).ravel()

    return Sample(model, files, pd.concat([table, unseen], ignore_index=True), answers)


def _thirds(level):
    return np.array(["low", "mid", "high"])[np.digitize(level, [1, 2.5])]


statistics = partial(_catboost, "Regressor", lambda level: level)
_add("catboost-statistics", statistics)
_add("catboost-statistics-binary", _catboost, "Classifier", lambda level: level > 1.5, nan_mode="Max")
_add("catboost-statistics-classes", _catboost, "Classifier", _thirds)
_add("catboost-statistics-depthwise", statistics, grow_policy="Depthwise")
_OTHER_CTRS = ["Buckets:TargetBorderCount=2", "BinarizedTargetMeanValue", "Borders:TargetBorderCount=3"]
_add("catboost-statistics-other", statistics, simple_ctr=_OTHER_CTRS, combinations_ctr=_OTHER_CTRS)


_ONNX_TYPES = {"tensor(float)": "f", "tensor(double)": "d", "tensor(int64)": "i8", "tensor(string)": "O"}


def onnx_sample(graph, table):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)

    def answers(rows):
        inputs = session.get_inputs()
        parts = np.split(np.asarray(rows), len(inputs), axis=1)
        feed = {one.name: part.astype(_ONNX_TYPES[one.type]) for one, part in zip(inputs, parts, strict=True)}
        *label, scores = session.run(None, feed)
        return pd.DataFrame(scores).to_numpy(), label[0].ravel() if label else None

    return Sample(graph, {"m.onnx": graph.SerializeToString()}, table, answers)


def _skl2onnx(kind, dtype=np.float32, **options):
    from skl2onnx import to_onnx

    model, table = KINDS[kind]()
    table = np.asarray(table, dtype)
    graph = to_onnx(model, table[:1], options=options or None)
    if dtype == np.float64:  # skl2onnx declares doubles, which the operator never gives.
        graph.graph.output[0].type.tensor_type.elem_type = 1
    return onnx_sample(graph, table)


def _pipeline(dtype):
    """An input for each column, as skl2onnx makes of a frame."""
    from skl2onnx import to_onnx
    from sklearn import compose, ensemble, impute, pipeline, preprocessing

    table = KINDS["sklearn-tree"]()[1].astype(dtype)
    filled = [impute.SimpleImputer()] if dtype == np.float32 else []
    table = table if filled else table.fillna(0)
    scaled = pipeline.make_pipeline(*filled, preprocessing.StandardScaler())
    columns = compose.make_column_transformer((scaled, ["d", "a", "b"]), ("passthrough", ["e", "c"]))
    forest = ensemble.RandomForestClassifier(10, random_state=0)
    model = pipeline.make_pipeline(columns, forest).fit(table, np.where(table.e + table.c > 0.5, "yes", "no"))
    return onnx_sample(to_onnx(model, table[:1]), table + np.roll(table, 1, axis=0).astype(dtype))


def _encoders(words, numbers, missing=np.nan):
    """Text and integer inputs. The rows have unseen categories, and text that is missing."""
    from skl2onnx import to_onnx
    from sklearn import compose, pipeline, preprocessing

    table, level = shop()
    table = table.astype({"weight": "f4", "age": "f4"}).assign(gear=table.floor % 7)
    table.loc[(level > 2.5) & (table.floor > 2), "town"] = missing
    columns = compose.make_column_transformer(
        (composites.filled(preprocessing.StandardScaler()), ["weight", "age"]),
        (words(), ["colour", "town"]),
        (numbers(), ["floor", "gear"]),
        sparse_threshold=0,
    )
    model = pipeline.make_pipeline(columns, composites.forest(n_estimators=5)).fit(table, level > 1.5)
    unseen = table[:60].copy()
    for start, (column, value) in enumerate({"colour": "teal", "town": "Fez", "floor": 7, "gear": 3}.items()):
        unseen.loc[start :: start + 2, column] = value
    return onnx_sample(to_onnx(model, table[:1]), pd.concat([table, unseen], ignore_index=True))


def _float_codes():
    """One input of floats, with a column of categories among them."""
    from skl2onnx import to_onnx
    from sklearn import compose, pipeline

    table, level = shop()
    x = np.column_stack([table.weight, table.floor % 7 + (level > 3)]).astype("f4")
    columns = compose.make_column_transformer(
        (composites.one_hot(), [1]), ("passthrough", [0]), sparse_threshold=0
    )
    model = pipeline.make_pipeline(columns, composites.forest("Regressor")).fit(x, level)
    return onnx_sample(to_onnx(model, x[:1]), np.vstack([x, x + 2]))


def _onnxmltools(kind, **options):
    import onnxmltools
    from onnxmltools.convert.common.data_types import FloatTensorType

    model, table = KINDS[kind]()
    convert = getattr(onnxmltools, f"convert_{kind.partition('-')[0]}")
    graph = convert(model, initial_types=[("x", FloatTensorType([None, table.shape[1]]))], **options)
    return onnx_sample(graph, np.vstack([table, table + 1]).astype(np.float32))


def _catboost_onnx(kind):
    import onnx

    model, table = KINDS[kind]()
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(f"{folder}/m.onnx", format="onnx")
        return onnx_sample(onnx.load(f"{folder}/m.onnx"), table.astype(np.float32))


def _tree_ensemble(dtype, labelled=False, **attributes):
    """No converter writes this operator yet, so these are random trees with each kind of comparison."""
    from onnx import TensorProto, helper, numpy_helper

    rng, trees = np.random.default_rng(0), 9
    modes = np.resize(np.arange(7, dtype=np.uint8), 3 * trees)
    first = np.repeat(np.arange(trees), 3)
    is_leaf = np.tile([0, 1, 1], trees)
    members = [[*rng.choice(40, 12, replace=False), np.nan] for _ in range((modes == 6).sum())]
    splits = np.where(modes < 4, rng.normal(size=len(modes)).round(1), rng.integers(0, 4, len(modes)))
    node = helper.make_node(
        "TreeEnsemble",
        ["x"],
        ["scores"],
        domain="ai.onnx.ml",
        n_targets=3,
        tree_roots=(3 * np.arange(trees)).tolist(),
        nodes_modes=numpy_helper.from_array(modes),
        nodes_featureids=np.where(modes < 4, rng.integers(0, 2, len(modes)), 2).tolist(),
        nodes_splits=numpy_helper.from_array(splits.astype(dtype)),
        nodes_truenodeids=((3 + is_leaf) * first + np.tile([1, 0, 2], trees)).tolist(),
        nodes_falsenodeids=((3 + is_leaf) * first + np.tile([2, 1, 3], trees)).tolist(),
        nodes_trueleafs=is_leaf.tolist(),
        nodes_falseleafs=is_leaf.tolist(),
        nodes_missing_value_tracks_true=rng.integers(0, 2, len(modes)).tolist(),
        membership_values=numpy_helper.from_array(np.ravel(members).astype(dtype)),
        leaf_targetids=(np.arange(4 * trees) // (4 if labelled else 1) % 3).tolist(),
        leaf_weights=numpy_helper.from_array(rng.normal(size=4 * trees).astype(dtype)),
        **attributes,
    )
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes, outputs = [node], [helper.make_tensor_value_info("scores", kind, [None, 3])]
    if labelled:
        nodes.append(helper.make_node("ArgMax", ["scores"], ["place"], axis=1))
        nodes.append(helper.make_node("Gather", ["classes", "place"], ["label"]))
        outputs.insert(0, helper.make_tensor_value_info("label", TensorProto.INT64, [None, 1]))
    classes = [numpy_helper.from_array(np.array([3, 7, 9]), "classes")]
    graph = helper.make_graph(
        nodes, "g", [helper.make_tensor_value_info("x", kind, [None, 3])], outputs, classes
    )
    versions = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 5)]
    table = np.column_stack(
        [rng.normal(size=(200, 2)).round(1), rng.integers(-1, 45, 200) // [1, 9][labelled]]
    )
    table[rng.random(table.shape) < 0.1] = np.nan
    return onnx_sample(helper.make_model(graph, opset_imports=versions, ir_version=10), table.astype(dtype))


for name in ("forest-binary", "forest-votes", "forest-targets", "boosting-exponential", "histogram-binary"):
    _add(f"onnx-{name}", _skl2onnx, f"sklearn-{name}")
_add("onnx-boosting-classes", _skl2onnx, "sklearn-boosting-classes", zipmap=False)
_add("onnx-doubles", _skl2onnx, "sklearn-boosting-huber", np.float64)
_add("onnx-pipeline", _pipeline, np.float32)
_add("onnx-pipeline-doubles", _pipeline, np.float64)
_add("onnx-one-hot", _encoders, composites.one_hot, composites.ordinal)
_add("onnx-target", _encoders, TargetEncoder, composites.one_hot, missing="")
_add(
    "onnx-imputed-text",
    _encoders,
    lambda: composites.filled(composites.one_hot(), strategy="most_frequent", missing_values=""),
    composites.one_hot,
    missing="",
)
_add("onnx-rare", _encoders, partial(composites.one_hot, max_categories=4), OrdinalEncoder)
_add("onnx-float-codes", _float_codes)
for name in ("xgboost-binary", "xgboost-softprob", "xgboost-poisson", "lightgbm-softmax", "lightgbm-codes"):
    _add(f"onnx-{name}", _onnxmltools, name)
_add("onnx-lightgbm-in-parts", _onnxmltools, "lightgbm-poisson", split=2)
_add("onnx-catboost", _catboost_onnx, "catboost-binary")
_add("onnx-tree-ensemble", _tree_ensemble, np.float64, aggregate_function=0)
_add("onnx-tree-ensemble-classes", _tree_ensemble, np.float32, labelled=True, post_transform=1)


def _treelite(kind):
    import treelite

    trained, table = KINDS[kind]()
    if kind.startswith("sklearn"):
        model = treelite.sklearn.import_model(trained)
    elif kind.startswith("xgboost"):
        model = treelite.frontend.from_xgboost(trained.get_booster())
    else:
        model = treelite.frontend.from_lightgbm(trained.booster_)

    def answers(rows):
        scores = treelite.gtil.predict(model, rows, nthread=1).reshape(len(rows), -1)
        if not hasattr(trained, "classes_"):
            return scores, None
        return scores, scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0.5).astype(int)

    table = np.vstack([table, table + 1]).astype(np.float32 if kind.startswith("xgboost") else np.float64)
    return Sample(model, {"m.tl": model.serialize_bytes()}, table, answers)


for library, names in {
    "xgboost": ["binary", "parallel-trees", "targets"],
    "lightgbm": ["codes", "one-vs-all", "sqrt", "random-forest"],
    "sklearn": ["forest-binary", "forest-targets", "isolation"],
}.items():
    for name in names:
        _add(f"treelite-{library}-{name}", _treelite, f"{library}-{name}")


def _old(name, stored):
    """The answers were recorded from the release that trained the model."""
    files = {"m.json" if name.startswith("xgboost") else "m.txt": stored["file"].encode()}
    answers = np.array(stored["scores"]), stored["labels"]
    return Sample(None, files, np.array(stored["rows"]), lambda rows: answers)


_OLD_FILES = Path(__file__).parents[1] / "models/old/fixtures.json.xz"
for name, stored in json.loads(lzma.decompress(_OLD_FILES.read_bytes())).items():
    _add(f"old-{name}", _old, name, stored)
