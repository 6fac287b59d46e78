"""The MicroPython side of `deploy`. The host runs it in a namespace of its own, and calls these functions.

Rows and answers cross as base64. Each function prints its reply.
"""

import gc
import struct
import sys
from array import array
from binascii import a2b_base64, b2a_base64
from time import ticks_diff, ticks_us

model = entry = out = None
rows = []


def start(name, output):
    """Imports the model, and prints the heap that is left."""
    global model, entry, out
    gc.collect()
    model = __import__(name)
    del sys.modules[name]
    entry = getattr(model, output)
    out = None if output == "label" else array("f", [0] * model.OUTPUTS)
    gc.collect()
    print(gc.mem_free())


def load(text, first):
    if first:
        rows.clear()
    data, size = a2b_base64(text), 4 * model.FEATURES
    for at in range(0, len(data), size):
        rows.append(array("f", data[at : at + size]))


def predict():
    answers = bytearray()
    for row in rows:
        if out is None:
            answers += struct.pack("<i", entry(row))
        else:
            entry(row, out)
            answers += bytes(out)
    print(b2a_base64(answers).decode())


def _nothing(row, out=None):
    pass


def _microseconds(function, some, passes):
    target = out
    begun = ticks_us()
    if target is None:
        for _ in range(passes):
            for row in some:
                function(row)
    else:
        for _ in range(passes):
            for row in some:
                function(row, target)
    return ticks_diff(ticks_us(), begun)


def time_passes(passes, idle):
    print(_microseconds(_nothing if idle else entry, rows, passes))


def time_each(repeats):
    for row in rows:
        print(_microseconds(entry, [row] * repeats, 1))
