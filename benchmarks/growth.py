"""Every command and API call on a small input, a usual one, and one ten times larger.

    python benchmarks/growth.py [PATTERN] [--seed N]     # such as 'export|fit'

The tables and models are made from the seed, so a new seed gives ones that nothing was tuned on. Each command
starts from an empty cache, on a terminal. The exit status is 1 if a time grows by half more than its job, if
the small input is the slowest by far, or if a command shows nothing new for over a second.
"""

import argparse
import os
import pickle
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd

import screen
import watchybench

SIZES = {"small": (10, 500), "usual": (100, 10_000), "10x": (1000, 100_000)}
"""Trees of 31 leaves, and rows."""
HEAPS = ("48KiB", "64KiB", "640KiB")
"""For MicroPython, whose default is the first."""
FEATURES = 20
MOST_GROWTH, MOST_SILENCE = 1.5, 1.0
EVERY_ROW = ("margins", "predict", "deploy")
"""These put ten times the rows through ten times the trees."""
MODEL, TRAIN = "--model model.txt --data rows.csv", "train --data rows.csv --label label --out m.wb"
COMMANDS = {
    "fit": f"fit {MODEL}",
    "inspect": f"inspect {MODEL}",
    "export c": f"export {MODEL} --format c --out c",
    "export c, native": f"export {MODEL} --format c --board native --out native",
    "export esp-idf": f"export {MODEL} --format esp-idf --out idf",
    "export arduino": f"export {MODEL} --format arduino --out arduino",
    "export micropython": f"export {MODEL} --format micropython --ram {{heap}} --out py",
    "predict": f"predict {MODEL}",
    "deploy native": f"deploy {MODEL} --board native",
    "deploy emu-s3": f"deploy {MODEL} --board emu-s3",
    "deploy micropython": f"deploy {MODEL} --board micropython --ram {{heap}}",
    "train": TRAIN,
    "train --flash": f"{TRAIN} --flash 16KiB",
    "train --folds": f"{TRAIN} --folds 4",
    "train tensors": f"{TRAIN} --recipe tensors --tensors 3 --memory 4MiB --trials 2",
    "train mlp": "train --data whole.csv --label label --out m.wb --learner mlp",
    "study": "study --out study --data rows.csv --depths 3 --strategies bdt,fast",
    "models": "models",
    "boards": "boards",
    "doctor": "doctor",
}


def made(trees: int, count: int, seed: int) -> tuple[Any, pd.DataFrame]:
    """A LightGBM classifier and its table, which has a text column and missing cells."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, FEATURES - 1)).round(4)
    kind = random.integers(5, size=count)
    amount = np.tanh(x @ random.normal(0, 0.5, (FEATURES - 1, 6))).sum(axis=1) + kind % 2
    x[random.random(x.shape) < 0.01] = np.nan
    table = pd.DataFrame(x).add_prefix("c").assign(kind=pd.Categorical(np.array(list("abcde"))[kind]))
    labels = (amount + random.normal(0, 0.5, count) > 0.4).astype(int)
    model = lightgbm.LGBMClassifier(n_estimators=trees, verbose=-1).fit(table, labels)
    return model, table.assign(label=labels)


def command(arguments: str, folder: Path) -> tuple[float, float]:
    """Its seconds, and its longest silence."""
    with tempfile.TemporaryDirectory() as cache:
        moments = [moment for moment, _ in screen.recorded(arguments, folder, {"WATCHYBENCH_CACHE": cache})]
    return moments[-1], float(max(np.diff(moments, prepend=0)))


def calls(model: Any, table: pd.DataFrame, folder: Path) -> Iterator[tuple[str, Callable[[], object]]]:
    frame = table.drop(columns="label")
    rows = frame.assign(kind=frame.kind.cat.codes).to_numpy()
    singles = np.ascontiguousarray(rows, np.float32)
    yield "compile()", lambda: watchybench.compile(model)
    yield "compile() again", lambda: watchybench.compile(model)
    compiled = watchybench.compile(model)
    yield "margins(float32)", lambda: compiled.margins(singles)
    yield "predict(float64)", lambda: compiled.predict(rows)
    yield "predict_proba(frame)", lambda: compiled.predict_proba(frame)
    yield "predict(one row)", lambda: compiled.predict(singles[:1])
    yield "predict(frame of one row)", lambda: compiled.predict(frame[:1])
    yield "pickle and back", lambda: pickle.loads(pickle.dumps(compiled))
    yield "export()", lambda: watchybench.export(model, folder / "api", format="c", data=frame)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    missed = False

    def show(title: str, seconds: list[float], silence: float | None = None) -> bool:
        small, usual, large = seconds
        job = 100 if title.startswith(EVERY_ROW) else 10
        over = large > MOST_GROWTH * job * usual or small > 2 * large or (silence or 0) > MOST_SILENCE
        figures = "".join(f"{each:10.3g}" for each in seconds)
        print(
            f"{title:28}{figures}{'' if silence is None else f'{silence:10.1f}'}{'  MISSED' * over}",
            flush=True,
        )
        return over

    print(f"{'Seconds':28}{''.join(f'{size:>10}' for size in SIZES)}{'silence':>10}")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["WATCHYBENCH_CACHE"] = str(Path(scratch, "cache"))
        folders = [Path(scratch, size) for size in SIZES]
        timed: dict[str, list[float]] = {}
        for folder, (trees, count) in zip(folders, SIZES.values(), strict=True):
            model, table = made(trees, count, options.seed)
            folder.mkdir()
            model.booster_.save_model(folder / "model.txt")
            table.to_csv(folder / "rows.csv", index=False)
            table.drop(columns="kind").fillna(0).to_csv(folder / "whole.csv", index=False)
            for title, call in calls(model, table, folder) if re.search(options.pattern, "api") else ():
                turns = []
                for _ in range(5 if title.startswith(("margins", "predict", "pickle")) else 1):
                    started = time.perf_counter()
                    call()
                    turns.append(time.perf_counter() - started)
                timed.setdefault(title, []).append(min(turns))
        for title, seconds in timed.items():
            missed |= show(title, seconds)
        for title, arguments in COMMANDS.items():
            if re.search(options.pattern, title):
                runs = map(command, (arguments.format(heap=heap) for heap in HEAPS), folders)
                seconds, silences = zip(*runs, strict=True)
                missed |= show(title, list(seconds), max(silences))
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
