"""The size of TL2cgen's code, before any compiler runs."""

import numpy as np

from watchybench.model.arrays import Doubles
from watchybench.model.forest import Forest


def tree_bytes(forest: Forest, strategy: str, isa: str) -> Doubles:
    return np.diff(forest.roots, append=forest.nodes) * (22.0 if strategy == "baseline" else 34.0)


def wrapper_bytes(forest: Forest, strategy: str, isa: str) -> int:
    return 100
