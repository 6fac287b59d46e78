"""Measures every link on an emulator, and prints the processor's file for host/watchybench/machines/links/.

python benchmarks/links.py [BOARD]
"""

import math
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.optimize import nnls

from watchybench.emit.scores import price_name
from watchybench.model import links

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.links import hard_margins, measure, passing, usual_margins

OUTPUTS = (1, 2, 3, 4, 7, 26)
WORST_FACTOR, SPARE_BYTES = 1.25, 24
"""These allow for rows that are slower, and numbers of outputs that need more code, than those tried."""


def main(board: str = "emu-s3") -> None:
    every = [links.Link(function, scale) for function in links._FUNCTIONS for scale in (1, 0.7)]
    kinds = {
        "scores": {price_name(link): (link, False) for link in every},
        "label": {"label": (links.Link(), False), "label_with_ties": (links.Link(), True)},
    }
    found = defaultdict(list)
    for output, cases in kinds.items():
        for outputs in OUTPUTS:
            programs = [
                passing(link, outputs, board, output, name, ties) for name, (link, ties) in cases.items()
            ]
            figures = measure(board, programs, output, usual_margins(outputs), hard_margins(outputs))
            for name, (size, _, (usual, hard)) in zip(cases, figures, strict=True):
                found[name].append((size, usual.mean(), max(usual.max(), hard.max())))
    print(
        f"# `python benchmarks/links.py {board}` prints this file. LinkPrice says what the five figures are."
    )
    counts = np.array(OUTPUTS)
    for name, figures in found.items():
        sizes, usual, worst = np.transpose(figures)
        pairs = counts * (counts - 1) / 2 * name.startswith("sorted")
        # A softmax of one output is never used, and would skew the line.
        weights = np.where(counts > name.startswith("softmax"), 1 / usual, 0)
        terms = np.column_stack([counts**0, counts - 1, pairs])
        first, each, pair = nnls(terms * weights[:, None], usual * weights)[0]
        most = math.ceil(((WORST_FACTOR * worst - 3 * pair * pairs) / counts).max(initial=0))
        print(f"{name} = [{first:.1f}, {each:.1f}, {pair:.1f}, {most}, {sizes.max() + SPARE_BYTES:.0f}]")
        print(name, "takes", *usual.round(), "for", *OUTPUTS, "outputs.", file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
