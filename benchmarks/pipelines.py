"""Instructions for a label on emu-s3: a folded Pipeline on raw rows, against its forest on prepared rows.

    python benchmarks/pipelines.py [NAME...]

The forest is not charged for preparing its rows. The target is a ratio of at most 1. The table is made up:
six numbers, and three columns of 3, 8 and 30 categories. Only `missing` has holes, in 5% of the numbers.
"""

import sys
import time
import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn import preprocessing
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

from watchybench import targets
from watchybench.emit.request import Request
from watchybench.workflows import loading

ROWS, TRAINING_ROWS = 2500, 2000
NUMBERS, WORDS = list("abcdef"), {"few": 3, "some": 8, "many": 30}


def table(missing: float) -> tuple[pd.DataFrame, np.ndarray]:
    random = np.random.default_rng(0)
    x = pd.DataFrame(random.normal(5, 2, (ROWS, len(NUMBERS))).round(1), columns=NUMBERS)
    level = x["a"] - x["b"] + np.sin(x["c"]) * x["d"] / 3 + random.normal(size=ROWS)
    x = x.mask(random.random(x.shape) < missing)
    for name, count in WORDS.items():
        codes = random.integers(count, size=ROWS)
        x[name], level = [f"{name} {code}" for code in codes], level + 1.5 * random.normal(size=count)[codes]
    return x, (level > level.median()).to_numpy(int)


def steps(name: str) -> Any:
    words = {
        "numbers": "drop",
        "ordinal": preprocessing.OrdinalEncoder(),
        "target": preprocessing.TargetEncoder(cv=StratifiedKFold(shuffle=True, random_state=0)),
    }.get(name, preprocessing.OneHotEncoder(handle_unknown="ignore"))
    numbers = preprocessing.KBinsDiscretizer(5) if name == "bins" else preprocessing.StandardScaler()
    return make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), numbers), NUMBERS),
        (words, list(WORDS)),
        sparse_threshold=float(name == "sparse"),
    )


def instructions(model: Any, x: Any, expected: np.ndarray) -> tuple[float, int]:
    """Returns the instructions for a label, and the bytes."""
    target, loaded = targets.choose("emu-s3"), loading.load(model, x)
    assert loaded.rows is not None
    loaded = loading.LoadedModel(loaded.trained, "m", loaded.rows[:TRAINING_ROWS], loaded.rows)
    request = Request(target.board, "fast", "label", ram=target.board.deploy_ram_bytes or 0)
    (image,) = target.build([loaded.builder.program(request)], "label")
    (slot,), rows = image.slots, loaded.checked[TRAINING_ROWS:]
    with target.start(image) as harness:
        assert (harness.predict(slot, rows) == expected).all()
        return harness.timer(slot, rows).sample(0).instructions_per_prediction or 0, slot.model_bytes


def main(*names: str) -> int:
    warnings.simplefilter("ignore")
    ratios = []
    for name in names or ("numbers", "one-hot", "ordinal", "target", "sparse", "bins", "missing"):
        x, y = table(0.05 * (name == "missing"))
        for forest in XGBClassifier(n_estimators=20, max_depth=4), RandomForestClassifier(10, max_depth=6):
            pipeline = make_pipeline(steps(name), forest.set_params(random_state=0))
            expected = pipeline.fit(x[:TRAINING_ROWS], y[:TRAINING_ROWS]).predict(x[TRAINING_ROWS:])
            prepared = pipeline[0].transform(x)
            if name == "sparse":
                prepared = loading.load(forest).signature.input_rules.dense(prepared.tocsr())
            start = time.process_time()
            loading.load(pipeline)
            seconds = time.process_time() - start
            folded, bare = instructions(pipeline, x, expected), instructions(forest, prepared, expected)
            ratios.append(folded[0] / bare[0])
            print(
                f"{name:8} {type(forest).__name__:23} {folded[0]:5.0f} / {bare[0]:5.0f} = {ratios[-1]:.2f}; "
                f"bytes {folded[1]:,} / {bare[1]:,}; folded in {seconds:.1f} s",
                flush=True,
            )
    return int(max(ratios) > 1)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
