"""Calls into a model's library through bridge.c, on one thread or several."""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from watchybench.model.arrays import Rows
from watchybench.model.signature import Output
from watchybench.predictor.library import PREFIX, Library, shared_object

_PYTHON_FUNCTIONS = (
    "PyObject_GetBuffer",
    "PyBuffer_Release",
    "PyEval_SaveThread",
    "PyEval_RestoreThread",
    "PyLong_AsVoidPtr",
    "PyLong_FromLong",
    "PyErr_NoMemory",
    "PyCFunction_NewEx",
)
_THREAD_NANOSECONDS = 500_000
"""The least work that pays for starting a thread."""
_PIECE_NANOSECONDS = 20_000_000
"""Python sees Ctrl-C between pieces."""
_PIECE_ROWS = 512


class Ending(IntEnum):
    """What becomes of the entry point's answers."""

    AS_GIVEN = 0
    PAIR_OF_SHARES = 1
    """A probability p becomes 1 - p and p."""
    PAIR_OF_SIGNS = 2
    """Likewise a score from -1 to 1."""
    CLASS_VALUES = 3


class _Entry(ctypes.Structure):
    _fields_ = (
        ("batch", ctypes.c_void_p),
        ("ending", ctypes.c_size_t),
        ("finite_only", ctypes.c_size_t),
        ("classes", ctypes.c_void_p),
        ("gaps", ctypes.c_void_p),
        ("gap_shift", ctypes.c_size_t),
        ("coded", ctypes.c_void_p),
    )


@cache
def _filler() -> Any:
    source = Path(__file__).with_name("bridge.c").read_text(encoding="utf-8")
    bridge = ctypes.PyDLL(str(shared_object({"bridge.c": source}, "-O3")))
    addresses = [_address(getattr(ctypes.pythonapi, name)) for name in _PYTHON_FUNCTIONS]
    bridge.connect_python((ctypes.c_void_p * len(addresses))(*addresses))
    bridge.filler.argtypes, bridge.filler.restype = (ctypes.py_object,), ctypes.py_object
    return bridge.filler


def _address(function: Any) -> int | None:
    return ctypes.cast(function, ctypes.c_void_p).value


def _threads(n_jobs: int | None) -> int:
    """As in joblib, -1 is every CPU and -2 all but one. Its workers set OMP_NUM_THREADS to their share."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if n_jobs is None:
        share = os.environ.get("OMP_NUM_THREADS", "")
        return min(cpus, int(share)) if share.isdecimal() else cpus
    return n_jobs if n_jobs > 0 else cpus + 1 + n_jobs


class Call:
    """One entry point, and the form of its answers."""

    def __init__(
        self, library: Library, output: Output, ending: Ending = Ending.AS_GIVEN, *, flat: bool = False
    ) -> None:
        signature, gaps = library.signature, library.gaps
        self.output, self.ending, self.flat = output, ending, flat
        self._library, self._classes = library, np.array(signature.classes or ())
        self.dtype: np.dtype[Any] = np.dtype(np.int32 if output == "label" else np.float32)
        self.dtype = self._classes.dtype if ending is Ending.CLASS_VALUES else self.dtype
        columns = signature.outputs if ending is Ending.AS_GIVEN else 2
        self.columns = () if flat or output == "label" else (columns,)
        self.few_rows = 2 * _THREAD_NANOSECONDS / library.nanoseconds
        self._entry = _Entry(
            _address(getattr(ctypes.CDLL(str(library.path)), f"{PREFIX}_{output}_batch")),
            ending,
            library.finite_only,
            self._classes.ctypes.data,
            *((gaps.table.ctypes.data, gaps.shift, gaps.coded.ctypes.data) if gaps else ()),
        )
        self.fill: Callable[[Rows, NDArray[Any]], int] = _filler()(ctypes.addressof(self._entry))
        """Writes the rows' answers. Returns 1 if some float64 has no float32 to stand for it, or a network
        was given a value that is not finite. Else 0."""

    def fill_in_pieces(self, rows: Rows, out: NDArray[Any], n_jobs: int | None) -> int:
        """Each thread takes the next piece. Pieces shrink, so that the threads end together."""
        nanoseconds = self._library.nanoseconds
        threads = max(1, min(_threads(n_jobs), int(len(rows) * nanoseconds / _THREAD_NANOSECONDS)))
        pieces, first = [], 0
        while first < len(rows):
            share = max((len(rows) - first) * nanoseconds / (2 * threads - 1), _THREAD_NANOSECONDS / 4)
            count = int(min(share, _PIECE_NANOSECONDS) / nanoseconds / _PIECE_ROWS + 1) * _PIECE_ROWS
            pieces.append(slice(first, first + count))
            first += count
        waiting = iter(pieces)

        def work() -> int:
            return max((self.fill(rows[piece], out[piece]) for piece in waiting), default=0)

        if threads == 1:
            return work()
        with ThreadPoolExecutor(threads - 1) as pool:
            try:
                others = [pool.submit(work) for _ in range(threads - 1)]
                return max(work(), *(other.result() for other in others))
            finally:
                pieces.clear()
