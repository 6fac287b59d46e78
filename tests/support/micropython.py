"""Exported modules, run on MicroPython's real unix port."""

import subprocess

import numpy as np

from watchybench.targets.micropython import unix

_ANSWER = """
import gc, micropython, struct
from array import array
import m

def churn():
    for size in range(1, 400):
        junk = [bytearray(b"\\xff" * size * 3) for _ in range(4)]
    gc.collect()
    return [b"\\xaa" * 64 for _ in range(500)]

data, size = open("rows", "rb").read(), 4 * m.FEATURES
rows = [array("f", data[at : at + size]) for at in range(0, len(data), size)]
out = array("f", [0] * m.OUTPUTS)
with open("answers", "wb") as answers:
    for number, row in enumerate(rows):
        if number % 200 == 1:
            kept = churn()
        for entry in m.margins, m.scores:
            entry(row, out)
            answers.write(out)
        label = 0
        if hasattr(m, "label"):
            micropython.heap_lock()
            label = m.label(row)
            micropython.heap_unlock()
        answers.write(struct.pack("<f", label))
"""


def run(folder, code, heap="2M"):
    """What the code prints. A crash or an exception fails the test."""
    command = [unix.program(), "-X", f"heapsize={heap}", "-c", code]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, (done.returncode, done.stdout[-1000:], done.stderr[-1000:])
    return done.stdout


def answers(folder, rows):
    """By entry point, from the module `m` in the folder. The heap is churned, and locked for each label."""
    rows.astype("<f4").tofile(folder / "rows")
    run(folder, _ANSWER)
    values = np.fromfile(folder / "answers", "<f4").reshape(len(rows), -1)
    margins, scores = np.split(values[:, :-1], 2, axis=1)
    return {"margins": margins, "scores": scores, "label": values[:, -1].astype(np.int32)}
