"""`fast` on this computer, beside TL2cgen, YDF, lleaves, ONNX Runtime and each model's own library.

    python benchmarks/host.py [PATTERN]     # such as 'd2|magic'; the default is both suites

Every engine gives margins for the same rows, on one thread, and every answer is checked against the trainer.
The engines take short turns, so that a change in the machine's load falls on all of them alike.
The method and the figures are in docs/pc.md. The exit status is 1 if a target is missed.
"""

import ctypes
import math
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean
from typing import Any
from unittest import mock

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import xgboost

import watchybench
import wide
from pc import clock
from pc.peers import PEERS, Timing
from watchybench import boards, exactness
from watchybench.build import compiling
from watchybench.datasets.recipe import study_model
from watchybench.emit.request import Request
from watchybench.model.arrays import Rows
from watchybench.predictor import Predictor
from watchybench.predictor.library import shared_object
from watchybench.targets import toolchain
from watchybench.workflows import loading
from watchybench.workflows.loading import LoadedModel

ROWS, LARGE_BATCH, THREADED_ROWS = 50_000, 100_000, 1_000_000
STUDY = [f"d{dataset}_depth{depth}" for dataset in range(9) for depth in (2, 4, 8)]
TARGETS = {"study": (4, 8, 5), "wide": (3, 4, 30)}
"""The geometric means for one row and for batches, and the seconds to compile."""
WORST = {("native", 0): 2.0, ("avx2", 0): 1.5, ("native", 1): 1.5}
"""The least ratio on any model, by instruction set, for one row (0) and for batches (1)."""
OVERHEAD_NS, THREAD_GAIN, CACHED_SECONDS = 2000, 1.8, 0.05
TURNS = 7
OUT_OF_THE_RACE = 3
"""A peer that takes this many times as long as another, for one row and for batches, gets no more turns."""
SIZES = (1, 2, 10, 100, 144, 272)
"""144 and 272 rows leave most of the vectors idle. So does a model's smallest batch, which is timed too."""
SIZED_ROWS = 10_000
NOISE = 1.05
"""A small batch runs the code of single calls, so the two differ by the clock's noise."""


@dataclass
class Figures:
    """Times are nanoseconds for each row, unless named."""

    name: str
    peers: dict[str, Timing]
    builds: dict[str, tuple[float, float]]
    """One row and a batch, from C, by instruction set."""
    python: tuple[float, float]
    sizes: dict[str, dict[int, float]]
    """From C, by instruction set and the batch's size, relative to single calls."""
    two_threads: float
    cold_seconds: float
    cached_seconds: float

    @property
    def best(self) -> tuple[float, float]:
        return min(peer.one for peer in self.peers.values()), min(peer.batch for peer in self.peers.values())


def load(name: str) -> tuple[LoadedModel, Any]:
    if name in wide.RECIPES:
        return wide.load(name)
    from xgboost import Booster

    study = study_model(name[:2], int(name.rpartition("h")[2]))
    return loading.of_study(name, study), Booster(model_file=study.path)


def instruction_sets() -> dict[str, tuple[str, ...]]:
    """Flags that take this CPU's own away, where it has more than AVX2."""
    features = np._core._multiarray_umath.__cpu_features__
    narrower = {"avx2": ("-mno-avx512f",)} if features.get("AVX512VBMI") else {}
    return {"native": ()} | narrower | ({"sse2": ("-march=x86-64",)} if features.get("AVX2") else {})


def compile_seconds(model: Any) -> tuple[float, float]:
    """Wall time with an empty cache, and then from it."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, WATCHYBENCH_CACHE=folder):
        start = time.perf_counter()
        watchybench.compile(model)
        cold = time.perf_counter() - start
        return cold, clock.nanoseconds(lambda: watchybench.compile(model), 1, time.perf_counter, 3) / 1e9


def unmarked(model: Any) -> dict[str, float]:
    """A Booster does not record that only NaN stood for a missing value, so `compile` is told."""
    return {"missing": math.nan} if isinstance(model, xgboost.Booster) else {}


def thread_gain(predictor: Predictor, rows: Rows) -> float:
    many = np.resize(rows, (THREADED_ROWS, rows.shape[1]))

    def wall_time(threads: int) -> float:
        return clock.nanoseconds(
            lambda: predictor.set_params(n_jobs=threads).margins(many), 1, time.perf_counter
        )

    one, two = np.min([[wall_time(1), wall_time(2)] for _ in range(3)], axis=0).tolist()
    return float(one / two)


def in_turns(engines: dict[str, Callable[[], Timing]]) -> dict[str, Timing]:
    """Each engine's best times, with the answers of its first turn."""
    best = {name: turn() for name, turn in engines.items()}
    for _ in range(TURNS - 1):
        peers = [timing for name, timing in best.items() if name in PEERS]
        for name, before in best.items():
            lead = max(min(before.one / peer.one, before.batch / peer.batch) for peer in peers)
            if name not in PEERS or lead < OUT_OF_THE_RACE:
                now = engines[name]()
                best[name] = Timing(min(before.one, now.one), min(before.batch, now.batch), before.margins)
    return best


def measure(name: str) -> Figures:
    chosen, model = load(name)
    picks = np.random.default_rng(0).integers(len(chosen.checked), size=LARGE_BATCH)
    many, outputs = chosen.checked[picks], chosen.signature.outputs
    rows = many[:ROWS]

    def check(engine: str, margins: Rows) -> None:
        """A peer that was asked for the last outputs only is excused the others."""
        right = chosen.expected.margins[picks[: len(margins)]]
        whole = np.hstack([right[:, : outputs - margins.shape[1]], margins])
        wrong = exactness.Expected(chosen.trained, many[: len(margins)], right).mismatches("margins", whole)
        if wrong and engine not in PEERS:
            raise SystemExit(f"{name}: {engine} got {wrong:,} rows wrong.")
        if wrong:
            print(f"  {engine} differs from the trainer on {wrong:,} rows; its time still counts.")

    def in_c(library: ctypes.CDLL, rows: Rows, size: int = 0) -> tuple[float, Rows]:
        """Times single calls, or else batches of `size` rows."""
        if not size:
            return clock.in_c("each_row", library.model_margins, rows, outputs)
        whole_batches = rows[: len(rows) // size * size]
        return clock.in_c("each_batch", library.model_margins_batch, whole_batches, outputs, size)

    def from_c(library: ctypes.CDLL) -> Timing:
        return Timing(in_c(library, rows)[0], *in_c(library, rows, ROWS))

    def from_python() -> Timing:
        one = max(clock.calls(method, rows, count=5000) for method in (predictor.margins, predictor.predict))
        return Timing(one, clock.calls(predictor.margins, rows, ROWS), predictor.margins(rows))

    def over_single_calls(library: ctypes.CDLL, sizes: list[int], some: Rows) -> dict[int, float]:
        """Single calls and batches of each size take turns on the same rows."""
        best = dict.fromkeys((0, *sizes), math.inf)
        for turn in range(TURNS):
            for size in best:
                nanoseconds, margins = in_c(library, some, size)
                best[size] = min(best[size], nanoseconds)
                if not turn:
                    check("watchybench from C", margins)
        return {size: best[size] / best[0] for size in sizes}

    def by_size(library: ctypes.CDLL) -> dict[int, float]:
        smallest = map(int, re.findall(r"#define FEWEST_ROWS (\d+)", files["model_kernels.h"]))
        small = over_single_calls(library, sorted({*SIZES, *smallest} - {0}), many[:SIZED_ROWS])
        return small | over_single_calls(library, [LARGE_BATCH], many)

    files = compiling.build(chosen.trained.model, Request(boards.board("native"))).files
    libraries = {
        isa: ctypes.CDLL(str(shared_object(files, *flags))) for isa, flags in instruction_sets().items()
    }
    predictor = watchybench.compile(model, n_jobs=1, **unmarked(model))
    engines = {peer: partial(timer, rows) for peer, build in PEERS.items() if (timer := build(chosen, model))}
    engines |= {isa: partial(from_c, library) for isa, library in libraries.items()}
    timings = in_turns({**engines, "Python": from_python})
    for engine, timing in timings.items():
        check(engine, timing.margins)
    return Figures(
        name,
        {peer: timing for peer, timing in timings.items() if peer in PEERS},
        {isa: (timings[isa].one, timings[isa].batch) for isa in libraries},
        (timings["Python"].one, timings["Python"].batch),
        {isa: by_size(library) for isa, library in libraries.items()},
        thread_gain(predictor, rows),
        *compile_seconds(model),
    )


def show(figures: Figures) -> None:
    timings = {**figures.builds, "Python": figures.python}
    timings |= {name: (peer.one, peer.batch) for name, peer in figures.peers.items()}
    print(
        f"{figures.name}: "
        + ", ".join(f"{name} {one:.1f}/{batch:.1f}" for name, (one, batch) in timings.items())
    )
    best_one, best_batch = figures.best
    for isa, sizes in figures.sizes.items():
        shares = ", ".join(f"{size:,}: {share:.2f}" for size, share in sizes.items())
        one, batch = figures.builds[isa]
        print(
            f"  {isa}: {best_one / one:.2f}x/{best_batch / batch:.2f}x; a batch over single calls: {shares}"
        )
    print(
        f"  two threads {figures.two_threads:.2f}x; "
        f"compile {figures.cold_seconds:.1f} s, cached {1e3 * figures.cached_seconds:.0f} ms",
        flush=True,
    )


def verdicts(suite: str, results: list[Figures]) -> Iterator[tuple[str, bool | None]]:
    """Each line, and whether it meets its target, if it has one."""
    *means, seconds = TARGETS[suite]

    def ratios(what: str, isa: str, kind: int, times: list[float]) -> tuple[str, bool | None]:
        gains = [(each.best[kind] / own, each.name) for each, own in zip(results, times, strict=True)]
        mean, (worst, name) = geometric_mean(gain for gain, _ in gains), min(gains)
        line = f"{what}: {mean:.1f}x, worst {worst:.2f}x ({name})"
        if not (least := WORST.get((isa, kind))):
            return line, None
        target = means[kind] if isa == "native" else least
        return f"{line}; target {target}x, {least}x", mean >= target and worst >= least

    def most(what: str, values: list[float], limit: float) -> tuple[str, bool]:
        value, name = max(zip(values, (each.name for each in results), strict=True))
        return f"{what}: at most {value:.3g} ({name}); target {limit:g}", value <= limit

    for isa in results[0].builds:
        for kind, what in enumerate(("one row", "batches")):
            yield ratios(f"{what} from C, {isa}", isa, kind, [each.builds[isa][kind] for each in results])
        slowest = [max(each.sizes[isa].values()) for each in results]
        yield most(f"a batch of any size over single calls, {isa}", slowest, NOISE)
    yield ratios("batches from Python", "native", 1, [each.python[1] for each in results])
    extra = [(each.python[0] - each.builds["native"][0]) / 1e3 for each in results]
    yield most("microseconds more for one row from Python", extra, OVERHEAD_NS / 1e3)
    gains = [each.two_threads for each in results]
    mean = geometric_mean(gains)
    yield f"two threads: {mean:.2f}x, worst {min(gains):.2f}x; target {THREAD_GAIN}x", mean >= THREAD_GAIN
    yield most("seconds to compile", [each.cold_seconds for each in results], seconds)
    yield most("seconds from the cache", [each.cached_seconds for each in results], CACHED_SECONDS)


def main(pattern: str = "") -> int:
    compiler = toolchain.native()
    print(f"Nanoseconds for each row, singly/in a batch. {' '.join(compiler.command + compiler.flags)}")
    lines = []
    for suite, names in (("study", STUDY), ("wide", wide.RECIPES)):
        results = []
        for name in filter(re.compile(pattern).search, names):
            results.append(measure(name))
            show(results[-1])
        lines += [(f"{suite}, {line}", met) for line, met in (verdicts(suite, results) if results else ())]
    for line, met in lines:
        print(f"{ {True: 'met', False: 'MISSED', None: ''}[met]:7}{line}")
    return int(any(met is False for _, met in lines))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:2]))
