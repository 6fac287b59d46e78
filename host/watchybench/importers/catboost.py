"""CatBoost, from the document that `save_model(format="json")` writes."""

import json
import math
import pickle
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from watchybench import exactness
from watchybench.errors import InputError
from watchybench.importers import catboost_categories, catboost_trees
from watchybench.importers.assembly import MAX_FEATURES, MAX_OUTPUTS, assemble, damaged, within
from watchybench.importers.catboost_statistics import Statistics
from watchybench.importers.conditions import TooLargeError
from watchybench.importers.shared import (
    by_link,
    custom_objective,
    one_line,
    oracle,
    refuse_absent,
    refuse_unknown,
    trial_rows,
)
from watchybench.model import evaluate
from watchybench.model.arrays import Rows
from watchybench.model.links import Link
from watchybench.model.signature import Feature, Signature, Value
from watchybench.model.trained import Trained
from watchybench.resources import load_library

_LINKS = by_link(
    identity="RMSE MAE MAPE Quantile MultiQuantile Expectile Lq Huber LogCosh LogLinQuantile MultiRMSE "
    "MultiRMSEWithMissingValues Cox SurvivalAft PairLogit PairLogitPairwise YetiRank YetiRankPairwise "
    "LambdaMart StochasticFilter StochasticRank QueryCrossEntropy QueryRMSE QuerySoftMax GroupQuantile RMSPE",
    sigmoid="Logloss CrossEntropy Focal MultiClassOneVsAll MultiLogloss MultiCrossEntropy",
    softmax="MultiClass",
    exp="Poisson Tweedie",
    mean_and_variance="RMSEWithUncertainty",
)
_CLASSIFYING = ("Logloss", "CrossEntropy", "Focal", "MultiClass", "MultiClassOneVsAll")
_SEVERAL_TARGETS = ("MultiRMSE", "MultiRMSEWithMissingValues", "MultiLogloss", "MultiCrossEntropy")
_TEXT_REFUSAL = "The CatBoost model has text or embedding features, which are not compiled."
_TRIAL_ROWS = 512
_LOAD = (
    "import pickle, sys, catboost; data, given = pickle.load(sys.stdin.buffer); "
    "model = catboost.CatBoost().load_model(blob=data); "
)
_TO_JSON = "model.save_model(sys.argv[1], format='json')"
_PREDICT = "model.predict(given, 'RawFormulaVal').astype('d').tofile(sys.argv[1])"

Predict = Callable[[np.ndarray], Any]
"""It gives CatBoost's margins for a table in which categories are text."""


def _decoded(stored: Any) -> Any:
    """Some of model_info's entries are JSON within JSON."""
    return json.loads(stored) if isinstance(stored, str) else stored


def _classes(about: dict[str, Any], outputs: int) -> tuple[tuple[Value, ...], list[int]]:
    """The classes that training saw, and their columns among those that CatBoost predicts."""
    stored = _decoded(about.get("class_params") or about.get("multiclass_params") or {})
    columns = [int(column) for column in stored.get("class_to_label") or range(max(2, outputs))]
    if min(columns) < 0 or len(set(columns)) != len(columns) or (outputs > 1 and len(columns) != outputs):
        raise damaged("its classes do not match its outputs")
    names = stored.get("class_names") or range(within(max(columns) + 1, MAX_FEATURES, "classes"))
    if stored.get("class_label_type") == "Float":
        names = [float(name) for name in names]
    if outputs == 1:
        return (tuple(names) if len(names) == 2 else (0, 1)), [0]
    return tuple(names[column] for column in columns), columns


def _features(info: dict[str, Any], hashes: list[list[int]]) -> tuple[Feature, ...]:
    entries = {
        e["flat_feature_index"]: e
        for kind in ("float", "categorical")
        for e in info.get(f"{kind}_features", ())
    }
    count = within(max(entries) + 1, MAX_FEATURES, "features")
    names = [str(entries.get(i, {}).get("feature_id") or i) for i in range(count)]
    named = names != [str(i) for i in range(count)]
    categorical = catboost_categories.features(info, hashes)
    return tuple(Feature(name if named else None, **categorical.get(i, {})) for i, name in enumerate(names))


def _bare(document: Any) -> Any:
    """The trees alone, since CatBoost crashes on class settings that are amiss. It also reads a bias that is
    one number, as its early releases wrote, as none."""
    scale, bias = document["scale_and_bias"]
    plain = {"model_info": {}, "scale_and_bias": [float(scale), np.ravel(bias).astype(float).tolist()]}
    return document | plain


def _by_document(document: Any) -> Predict:
    @cache
    def model() -> Any:
        catboost = load_library("catboost", "Checking this model")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.json")
            path.write_text(json.dumps(_bare(document), allow_nan=False), encoding="utf-8")
            return catboost.CatBoost().load_model(str(path), format="json")

    return lambda table: model().predict(table, "RawFormulaVal")


def _asker(
    info: dict[str, Any], predict: Predict, hashes: list[list[int]], columns: list[int] | slice
) -> Callable[[Rows], Any]:
    categorical = [entry["flat_feature_index"] for entry in info.get("categorical_features", ())]

    def ask(rows: Rows) -> Any:
        table: np.ndarray = rows.astype(np.float32)
        if categorical:
            table = table.astype(object)
            for column, keys in zip(categorical, hashes, strict=True):
                unseen = min(set(range(len(keys) + 1)).difference(keys))
                names = np.array([catboost_categories.name_with_hash(key) for key in (*keys, unseen)], object)
                table[:, column] = names[
                    evaluate.codes(Feature(), table[:, column].astype(float)).clip(max=len(keys))
                ]
        return predict(table).reshape(len(rows), -1)[:, columns]

    return ask


def _refuse_lost_tables(trained: Trained, ctrs: list[Any], loss: str, settings: Any) -> None:
    """CatBoost's JSON keeps one table for each kind of statistic of some features. A model has several if it
    has several targets, or cuts its target in several ways. Where the settings do not show that, a few rows
    do, since every row uses every table."""
    several = loss in _SEVERAL_TARGETS and any(ctr["ctr_type"] != "Counter" for ctr in ctrs)
    for option in "simple_ctrs", "combinations_ctrs":
        cuts = {(one["ctr_type"], str(one.get("target_binarization"))) for one in settings.get(option, ())}
        several |= len(cuts) > len(dict(cuts))
    rows = trial_rows(trained.forest, _TRIAL_ROWS)
    if several or exactness.expect(trained, rows).mismatches(
        "margins", evaluate.margins(trained.model, rows)
    ):
        raise InputError(
            "CatBoost does not export this model's target statistics whole, as happens with several targets "
            "or with two CTRs of one type. Train with one_hot_max_size above the number of categories."
        )


def from_document(document: Any, original: Predict | None = None) -> Trained:
    """`original` asks CatBoost's own model, if the document was made from one."""
    info, about = document["features_info"], document.get("model_info") or {}
    if info.get("text_features") or info.get("embedding_features") or info.get("estimated_features"):
        raise InputError(_TEXT_REFUSAL)
    refuse_unknown(
        "CatBoost", document, "ctr_data features_info model_info oblivious_trees trees scale_and_bias"
    )
    refuse_unknown("CatBoost", info, "float_features categorical_features cat_features_hash ctrs")
    scale, bias = document["scale_and_bias"]
    outputs = within(np.size(bias), MAX_OUTPUTS, "outputs")
    try:
        statistics = Statistics(document)
        trees, hashes = catboost_trees.read(document, statistics, outputs, scale), statistics.hashes
    except TooLargeError:
        raise InputError(
            "The CatBoost model's combinations of categories would take more than the limit of "
            f"{catboost_trees.MAX_SPELT_NODES:,} nodes. Train with max_ctr_complexity=1, which combines none."
        ) from None

    settings = _decoded(about.get("params", {}))
    loss = settings.get("loss_function", {}).get("type")
    if loss is None:
        loss = "RMSE" if "class_params" not in about else "Logloss" if outputs == 1 else "MultiClass"
    if "UserDefined" in loss or loss.startswith("User"):
        raise custom_objective("Train with a built-in loss_function.")
    if loss not in _LINKS or (loss == "RMSEWithUncertainty" and outputs != 2):
        raise InputError(f"The CatBoost loss {loss!r} has an unknown link.")
    classes, columns = _classes(about, outputs) if loss in _CLASSIFYING else (None, list(range(outputs)))
    odds = min(max(float(about.get("binclass_probability_threshold", 0.5)), 1e-300), 1 - 1e-16)
    features = _features(info, hashes)
    targets = ((0, 1),) * outputs if loss in ("MultiLogloss", "MultiCrossEntropy") else ()
    signature = Signature(
        features,
        outputs,
        Link(_LINKS[loss]),
        classes,
        math.log(odds / (1 - odds)),
        f"CatBoost, {loss}",
        targets,
    )
    ask = _asker(info, original or _by_document(document), hashes, columns if original else slice(None))
    trained = Trained(assemble(signature, trees, bias), oracle("catboost", outputs, ask))
    if statistics.ctrs:
        _refuse_lost_tables(trained, statistics.ctrs, loss, settings.get("cat_feature_params", {}))
    return trained


def from_object(model: Any) -> Trained:
    if not model.is_fitted():
        raise InputError(f"The {type(model).__name__} is not trained yet.")
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise InputError(_TEXT_REFUSAL)
    catboost = load_library("catboost", "Reading this model")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        try:
            model.save_model(str(path), format="json")
            copy = model.copy()
        except catboost.CatBoostError as error:
            raise ValueError(f"CatBoost cannot save it ({one_line(error)})") from error
        document = json.loads(path.read_bytes())
    return from_document(document, lambda table: catboost.CatBoost.predict(copy, table, "RawFormulaVal"))


def _apart(data: bytes, statement: str, given: object = None) -> bytes:
    """Loads a .cbm file in a process of its own, since a damaged one crashes CatBoost.

    Returns the file that `statement` writes there.
    """
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "answer")
        command = [sys.executable, "-P", "-c", _LOAD + statement, str(path)]
        done = subprocess.run(command, input=pickle.dumps((data, given)), capture_output=True)
        if done.returncode == 0:
            return path.read_bytes()
    said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if said.endswith("features only in cbm format"):
        raise InputError(_TEXT_REFUSAL)
    raise ValueError(
        f"CatBoost cannot load it ({said.split(': ', 2)[-1]})" if done.returncode == 1 else "it is damaged"
    )


def from_cbm(data: bytes) -> Trained:
    if len(data) < 8 or struct.unpack_from("<I", data, 4)[0] > len(data) - 8:
        raise ValueError("it ends early")
    refuse_absent("catboost", "Reading a .cbm file")
    document = json.loads(_apart(data, _TO_JSON))
    if not document["features_info"].get("ctrs"):
        return from_document(document)
    return from_document(document, lambda table: np.frombuffer(_apart(data, _PREDICT, table)))
