"""A window of accelerometer samples as one row. The training script and the watch both run this file."""

import math

RATE = 50
"""Samples a second."""
WINDOW = 2 * RATE
NAMES = [f"{axis}_{kind}" for axis in "xyzm" for kind in ("mean", "deviation", "range", "change")]


def fill(row, x, y, z):
    """Sets `row` from three sequences of WINDOW accelerations, in g. The fourth axis is their magnitude."""
    magnitude = [math.sqrt(x[i] ** 2 + y[i] ** 2 + z[i] ** 2) for i in range(WINDOW)]
    for axis, values in enumerate((x, y, z, magnitude)):
        mean = sum(values) / WINDOW
        row[4 * axis] = mean
        row[4 * axis + 1] = math.sqrt(sum((value - mean) ** 2 for value in values) / WINDOW)
        row[4 * axis + 2] = max(values) - min(values)
        row[4 * axis + 3] = sum(abs(values[i] - values[i - 1]) for i in range(1, WINDOW)) / WINDOW
