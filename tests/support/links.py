"""Programs whose margins are the row itself, so that a link can be measured alone, on any margins."""

import numpy as np

from watchybench import boards, targets
from watchybench.emit.entry_points import Examples, assemble
from watchybench.emit.program import Core, Footprint, Speed
from watchybench.emit.request import Request
from watchybench.model.forest import LEAF, Forest
from watchybench.model.signature import Feature, Signature

_MARGINS = """
#include "NAME.h"
void NAME_margins(const float *x, float *out) {
    for (int i = 0; i < COUNT; i++) out[i] = ((volatile const float *)x)[i];
}
"""


def passing(link, outputs, board, output="scores", name="m", ties=False):
    """Its estimates are those of the entry point alone. With `ties`, it is a forest whose votes can tie."""
    classes = tuple(range(max(2, outputs))) if output == "label" else None
    signature = Signature((Feature(),) * outputs, outputs, link, classes)
    votes = np.arange(3.0 * outputs).reshape(3, outputs) ** 2 * [[0], [1], [1]] * ties
    one, three = np.zeros(1, int), np.zeros(3)
    nodes = np.array([0, LEAF, LEAF]), three, three > 0, np.array([1, 0, 0]), np.array([2, 0, 0])
    forest = Forest(signature, one, one, np.zeros(outputs), *nodes, votes, three)
    text = _MARGINS.replace("NAME", name).replace("COUNT", str(outputs))
    core = Core({f"{name}_core.c": text}, Footprint(0), speed=Speed(0, 0), suits_8_bits=True)
    examples = Examples(np.zeros((1, outputs), np.float32), np.zeros((1, outputs)))
    return assemble(forest, core, Request(boards.board(board), output=output, name=name), examples)


def usual_margins(outputs, count=64):
    return np.random.default_rng(0).normal(0, 3, (count, outputs)).astype(np.float32)


def hard_margins(outputs, count=600):
    """Margins of every size, many of them near the ends of what `exp` can give, and some of them tied."""
    random, shape = np.random.default_rng(1), (count, outputs)
    ends = np.float32([0, 1e-45, 87.33654, 87.33655, 88.72283, 88.72284, 88.5, 104, 177.5, 3e38])
    kinds = [10 ** random.uniform(-12, 9, shape), random.uniform(0, 90, shape), random.choice(ends, shape)]
    kinds += [random.uniform(0, 5, shape), 1e4 + random.uniform(0, 9, shape)]
    sizes = np.array(kinds)[np.arange(count) % len(kinds), np.arange(count)]
    return (sizes * random.choice([-1, 1], shape)).astype(np.float32)


def measure(board, programs, output, *row_sets):
    """Yields each program's bytes, and for each set of rows its answers and its instructions by row.

    The programs have equally many outputs. Bytes and instructions are those beyond their margins'.
    """
    target = targets.choose(board)
    (plain,) = target.build(programs[:1], "margins")
    with target.start(plain) as harness:
        copying = harness.timer(plain.slots[0], row_sets[0][:2]).maximum
    for image in target.build(programs, output):
        with target.start(image) as harness:
            for slot in image.slots:
                answers = [harness.predict(slot, rows) for rows in row_sets]
                counts = [harness.timer(slot, rows).per_row - copying for rows in row_sets]
                yield slot.model_bytes - plain.slots[0].model_bytes, answers, counts
