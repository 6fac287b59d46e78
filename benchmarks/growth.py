"""Every command and API call on a small input, a usual one, and one ten times larger.

    python benchmarks/growth.py [PATTERN] [--sizes small usual] [--seed N]     # such as 'export|fit'

PATTERN chooses the rows by their titles. The inputs are made from the seed, so a new seed gives ones that
nothing was tuned on. Each command starts from an empty cache, on a terminal, and its CPU time includes its
children's. The exit status is 1 if a time grows by half more than its job, if the small input is the slowest
by far, or if a command shows nothing new for over a second.
"""

import argparse
import os
import pickle
import re
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import screen
import watchybench
from growth_inputs import Inputs

SIZES = {"small": (10, 500), "usual": (100, 10_000), "10x": (1000, 100_000)}
"""Trees of 31 leaves, and rows. A table of samples has ten times as many rows."""
HEAPS = {"small": "48KiB", "usual": "64KiB", "10x": "640KiB"}
"""For MicroPython, whose default is the first."""
MOST_GROWTH, MOST_SILENCE = 1.5, 1.0
EVERY_ROW = ("margins", "predict", "deploy", "update")
"""These put ten times the rows through ten times the trees."""
MODEL, TRAIN = "--model model.txt --data rows.csv", "train --data rows.csv --label label --out m.wb"
WINDOWS = "train --data samples.csv --label label --recording recording --window 100"
MOTION = "--model motion.wb --data samples.csv"
SHRINK = "shrink --model forest.pkl --trust-pickle --data amounts.csv --label label --out small.wb"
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
    "train --window": f"{WINDOWS} --out motion.wb",
    "train --window, cnn": f"{WINDOWS} --learner cnn --out m.wb",
    "train --window, rnn": f"{WINDOWS} --learner rnn --out m.wb",
    "predict samples": f"predict {MOTION}",
    "export samples": f"export {MOTION} --format c --out motion",
    "shrink --flash": f"{SHRINK} --flash 64KiB",
    "shrink --max-loss": f"{SHRINK} --max-loss 0.05",
    "export loadable": f"export {MODEL} --format loadable --out loadable",
    "update emu-s3": f"update {MODEL} --board emu-s3",
    "deploy with a gate": f"deploy {MODEL} --label label --board emu-s3 --min-accuracy 0.6",
    "export int16": "export --model counts.txt --data counts.csv --input int16 --format c --out counts",
    "export pipeline": "export --model pipeline.pkl --trust-pickle --data rows.csv --format c --out pipeline",
    "study": "study --out study --data rows.csv --depths 3 --strategies bdt,fast",
    "models": "models",
    "boards": "boards",
    "doctor": "doctor",
}
NOT_AT_10X = ("train --window, cnn", "train --window, rnn")
"""These would take many minutes."""


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    silence: float = 0
    """The longest time for which a command showed nothing new."""


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def command(arguments: str, inputs: Inputs) -> Timing:
    if MOTION in arguments and not (inputs.folder / "motion.wb").exists():
        command(COMMANDS["train --window"], inputs)
    inputs.write_those_in(arguments)
    before = children_cpu_seconds()
    with tempfile.TemporaryDirectory() as cache:
        written = screen.recorded(arguments, inputs.folder, {"WATCHYBENCH_CACHE": cache})
    moments = [moment for moment, _ in written]
    return Timing(moments[-1], children_cpu_seconds() - before, float(max(np.diff(moments, prepend=0))))


def call_once(call: Callable[[], object]) -> Timing:
    started, cpu_started = time.perf_counter(), time.process_time() + children_cpu_seconds()
    call()
    return Timing(time.perf_counter() - started, time.process_time() + children_cpu_seconds() - cpu_started)


def calls(inputs: Inputs) -> Iterator[tuple[str, Callable[[], object]]]:
    model, table, folder = inputs.model, inputs.table, inputs.folder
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


def grows_badly(title: str, seconds: dict[str, float]) -> bool:
    if len(seconds) < len(SIZES):
        return False
    job = 100 if title.startswith(EVERY_ROW) else 10
    return seconds["10x"] > MOST_GROWTH * job * seconds["usual"] or seconds["small"] > 2 * seconds["10x"]


def show(title: str, timings: dict[str, Timing]) -> bool:
    """Prints one row, and says whether it misses a target."""
    by_clock = {size: timing.seconds for size, timing in timings.items()}
    by_cpu = {size: timing.cpu_seconds for size, timing in timings.items()}
    silence = max((timing.silence for timing in timings.values()), default=0)
    over = grows_badly(title, by_clock) or grows_badly(title, by_cpu) or silence > MOST_SILENCE
    cells = (
        f"{own[size]:10.3g}" if size in own else f"{'-':>10}" for own in (by_clock, by_cpu) for size in SIZES
    )
    print(f"{title:28}{''.join(cells)}{f'{silence:10.1f}' * bool(silence)}{'  MISSED' * over}", flush=True)
    return over


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    missed = False
    print(f"{'':28}{'Seconds by the clock':>30}{'CPU seconds':>30}")
    print(f"{'':28}{''.join(f'{size:>10}' for size in (*SIZES, *SIZES, 'silence'))}")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["WATCHYBENCH_CACHE"] = str(Path(scratch, "cache"))
        chosen = {size: Inputs(Path(scratch, size), *SIZES[size], options.seed) for size in options.sizes}
        timed: dict[str, dict[str, Timing]] = {}
        for size, inputs in chosen.items():
            inputs.folder.mkdir()
            for title, call in calls(inputs) if re.search(options.pattern, "api") else ():
                turns = 5 if title.startswith(("margins", "predict", "pickle")) else 1
                timed.setdefault(title, {})[size] = min(call_once(call) for _ in range(turns))
        for title, timings in timed.items():
            missed |= show(title, timings)
        for title, arguments in COMMANDS.items():
            if re.search(options.pattern, title):
                sizes = [size for size in chosen if size != "10x" or title not in NOT_AT_10X]
                timings = {size: command(arguments.format(heap=HEAPS[size]), chosen[size]) for size in sizes}
                missed |= show(title, timings)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
