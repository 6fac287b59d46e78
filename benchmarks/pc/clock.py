"""Timing by the CPU time of this thread, which other programs' load leaves nearly alone."""

import ctypes
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from statistics import median_low
from typing import Any

import numpy as np

from watchybench.model.arrays import Rows
from watchybench.predictor.library import shared_object

SECONDS = 0.02
"""A turn takes this long, or one whole pass if that is longer."""
PYTHON_CALLS = 200


def nanoseconds(
    run: Callable[[], object], rows: int, clock: Callable[[], float] = time.thread_time, least: int = 1
) -> float:
    """For each row, in the median of as many whole passes as take `SECONDS`, and at `least` so many.

    The best pass would flatter a short one, since a virtual machine's thread clock can lose microseconds.
    """
    passes: list[float] = []
    while sum(passes) < SECONDS or len(passes) < least:
        start = clock()
        run()
        passes.append(clock() - start)
    return 1e9 * median_low(passes) / rows


def calls(predict: Callable[[Rows], object], rows: Rows, size: int = 1, count: int = PYTHON_CALLS) -> float:
    """Nanoseconds for each row, when a Python loop passes `size` rows at a time."""
    batches = [rows[start : start + size] for start in range(0, len(rows) - size + 1, size)[:count]]

    def run() -> None:
        for batch in batches:
            predict(batch)

    return nanoseconds(run, size * len(batches))


@cache
def _loops() -> ctypes.CDLL:
    return ctypes.CDLL(str(shared_object({"loops.c": Path(__file__).with_name("loops.c").read_text()})))


def in_c(loop: str, function: Any, rows: Rows, outputs: int, size: int = 1) -> tuple[float, Rows]:
    """Nanoseconds for each row in one of loops.c's loops, and the answers."""
    out = np.full((len(rows), outputs), np.nan, np.float32)
    table = (ctypes.c_size_t * 5)(rows.ctypes.data, out.ctypes.data, *rows.shape, outputs)
    run = getattr(_loops(), loop)
    return nanoseconds(lambda: run(function, table, ctypes.c_size_t(size)), len(rows)), out
