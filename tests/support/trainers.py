"""Each library as its users call it: saving a model, and predicting from the table it was trained on."""

import pickle
import re

import numpy as np
import pandas as pd


def library_of(model):
    return type(model).__module__.partition(".")[0]


def saved(model, folder):
    """The model in each of its library's file formats."""
    library = library_of(model)
    if library == "sklearn" and re.search(
        rb"xgboost\.|lightgbm\.|catboost\.", pickled := pickle.dumps(model)
    ):
        (path := folder / "m.pkl").write_bytes(pickled)
        return [path]
    names = {
        "xgboost": ["m.json", "m.ubj"],
        "lightgbm": ["m.txt"],
        "sklearn": ["m.skops"],
        "catboost": ["m.cbm", "m.json"],
    }
    paths = [folder / name for name in names[library]]
    for path in paths:
        if library == "sklearn":
            import skops.io

            skops.io.dump(model, path)
        elif library == "catboost":
            model.save_model(str(path), format=path.suffix[1:])
        else:
            getattr(model, "booster_", model).save_model(path)
    return paths


def coded(signature, table):
    """The table as float64 rows, with each category as its code."""
    if signature.features[0].name:
        table = table[[feature.name for feature in signature.features]]
    rows = np.empty(table.shape)
    for i, (feature, (_, column)) in enumerate(
        zip(signature.features, pd.DataFrame(table).items(), strict=True)
    ):
        if feature.categories is None:
            rows[:, i] = column
        else:
            code = {value: code for code, value in enumerate(feature.categories)}
            keys = [feature.fingerprint(str(v)) if feature.fingerprint else v for v in column]
            unseen = -1 if feature.tells_unseen else np.nan
            rows[:, i] = [code.get(key, np.nan if pd.isna(key) else unseen) for key in keys]
    return rows


def public_scores(model, table):
    """Probabilities or values, rows by columns. A two-class model may give both classes' probabilities."""
    if type(model).__name__ == "Booster":
        found = model.inplace_predict(table)
    else:
        methods = ("score_samples", "predict_proba", "predict")
        found = next(getattr(model, name) for name in methods if hasattr(model, name))(table)
    return np.hstack(found) if isinstance(found, list) else np.reshape(found, (len(table), -1))
