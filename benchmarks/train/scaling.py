"""Folds over processes, and one model over threads."""

import os
import tempfile
import time
from pathlib import Path

from train import train
from watchybench.training import learners
from watchybench.training.data import Columns, load

FOLDS = "--folds 16 --trees 1000 --depth 8 --learning-rate 0.02"
TURNS = 3
"""One process and two take turns, and each gets its median."""
COPIES = 10


def main(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, name) for name in ("one", "two")]
        runs = [train(folder / "magic.csv", files[n], f"{FOLDS} --jobs {n + 1}") for n in (0, 1) * TURNS]
        one, two = (sorted(runs[n::2], key=lambda run: run["seconds"])[TURNS // 2] for n in (0, 1))
        assert one["folds"] == two["folds"]
        assert files[0].read_bytes() == files[1].read_bytes()
    print(
        f"16 folds: {one['seconds']:.1f} s in one process, {two['seconds']:.1f} s in two: "
        f"{one['seconds'] / two['seconds']:.2f}x (target 1.7x), with the same file. "
        f"CPU time {one['cpu']:.1f} s and {two['cpu']:.1f} s.",
        flush=True,
    )
    data = load(folder / "magic.csv", Columns("label")).data
    data = data[list(range(len(data))) * COPIES]
    counts = [count for count in (1, 2, 4, 8, 16, 32) if count <= (os.cpu_count() or 1)]
    for learner in ("xgboost", "lightgbm", "catboost"):
        learners.fit(learner, data[list(range(0, len(data), 100))], learners.Settings(rounds=1, threads=1))
        seconds = []
        for count in counts:
            start = time.perf_counter()
            learners.fit(learner, data, learners.Settings(rounds=100, threads=count))
            seconds.append(time.perf_counter() - start)
        gains = (
            f"{seconds[0] / each:.2f}x on {count}"
            for count, each in zip(counts[1:], seconds[1:], strict=True)
        )
        print(
            f"{learner}, 100 trees on {len(data):,} rows: {seconds[0]:.2f} s on one thread;", ", ".join(gains)
        )
