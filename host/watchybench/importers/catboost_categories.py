"""The names of CatBoost's one-hot categories, which a model stores only as 32-bit hashes.

A JSON file saved with `pool=` lists the names. Small integers are found by hashing them all. For the rest,
the feature lists the hashes, and carries the function that gives a user's text its hash.
"""

import json
import re
import tempfile
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from watchybench.importers.shared import require
from watchybench.model.signature import Value

_GUESSES = range(-100, 10_000)


@cache
def _tiny_model() -> Any:
    catboost = require("catboost", "Matching categories with a CatBoost model's hashes")
    model = catboost.CatBoostRegressor(
        iterations=1, depth=1, verbose=0, allow_writing_files=False, thread_count=1
    )
    return model.fit([["a"], ["b"]], [0, 1], cat_features=[0])


def _hashes(names: Iterable[str]) -> dict[int, str]:
    """CatBoost shows its hashes only when it saves a model together with a pool."""
    model = _tiny_model()
    import catboost

    pool = catboost.Pool([[name] for name in names], cat_features=[0], thread_count=1)
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(str(path := Path(folder, "model.json")), format="json", pool=pool)
        return _listed(json.loads(path.read_bytes())["features_info"])


def _listed(info: dict[str, Any]) -> dict[int, str]:
    return {_signed(entry["hash"]): str(entry["value"]) for entry in info.get("cat_features_hash", ())}


def _signed(key: int) -> int:
    return (key + 2**31) % 2**32 - 2**31


def _shown(key: int) -> str:
    return f"hash {key % 2**32}"


@cache
def fingerprint(name: str) -> Value:
    (key,) = _hashes([name])
    return _shown(key)


@cache
def _integers() -> dict[int, str]:
    return _hashes(map(str, _GUESSES)) if find_spec("catboost") else {}


def features(info: dict[str, Any]) -> dict[int, dict[str, Any]]:
    """Feature's fields for each categorical column. A code is a place in the column's list of tested
    hashes."""
    listed = _listed(info)
    found: dict[int, dict[str, Any]] = {}
    for entry in info.get("categorical_features", ()):
        keys = entry.get("values", [])
        names = listed if all(key in listed for key in keys) else _integers()
        fields: dict[str, Any] = {"categories": tuple(map(_shown, keys)), "fingerprint": fingerprint}
        if keys and all(key in names for key in keys):
            whole = all(re.fullmatch("0|-?[1-9][0-9]{0,14}", names[key]) for key in keys)
            fields = {"categories": tuple(int(names[key]) if whole else names[key] for key in keys)}
        found[entry["flat_feature_index"]] = fields | {"partial": True}
    return found


def named_by_code(document: Any) -> Any:
    """The same model with each category's code for its name, since CatBoost itself takes only names."""
    columns = {
        entry["feature_index"]: entry.get("values", [])
        for entry in document["features_info"].get("categorical_features", ())
    }
    if not any(columns.values()):
        return document
    key_of = {name: key for key, name in _hashes(map(str, range(max(map(len, columns.values()))))).items()}

    def renamed(entry: dict[str, Any]) -> dict[str, Any]:
        if entry.get("split_type") == "OneHotFeature":
            entry["value"] = key_of[str(columns[entry["cat_feature_index"]].index(entry["value"]))]
        elif "flat_feature_index" in entry and "values" in entry:
            entry["values"] = [key_of[str(code)] for code in range(len(entry["values"]))]
        return entry

    return json.loads(json.dumps(document), object_hook=renamed)
