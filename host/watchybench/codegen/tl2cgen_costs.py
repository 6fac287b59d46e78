"""The bytes and instructions of TL2cgen's code under GCC -O2, before any compiler runs.

GCC keeps one copy of a tree's equal leaves and subtrees, and shares the library calls that end its branches.
It gives that up in a wide tree and in a large function. The prices are least-squares fits to linked images
and to the emulators' counts.
"""

from typing import NamedTuple

import numpy as np

from watchybench.codegen.program import Speed
from watchybench.model import evaluate
from watchybench.model.arrays import Bools, Doubles, Rows
from watchybench.model.forest import LEAF, Forest


class _Bytes(NamedTuple):
    test: float
    leaf: float
    repeated_test: float
    repeated_leaf: float
    category_set: float
    vector_entry: float
    vector_zero: float
    repeated_vector_entry: float
    leaf_of_lone_output: float
    leaf_in_large_function: float
    test_in_wide_tree: float
    repeated_leaf_in_wide_tree: float
    test_in_split_forest: float = 0.0


class _Instructions(NamedTuple):
    test: float
    category_set: float
    fraction: float
    """Adding one: stock TL2cgen does it in double."""
    whole_number: float


_BYTES = {
    ("bdt", "xtensa"): _Bytes(13.9, 39.4, 35.5, 1.6, 31.4, 19.1, 11.1, 6.7, 0.0, 8.3, 0.0, 0.0),
    ("bdt", "riscv"): _Bytes(0.0, 60.2, 33.7, 0.9, 50.6, 30.1, 13.8, 16.3, 14.5, 25.7, 0.0, 40.0),
    ("bdt", "host"): _Bytes(20.6, 43.3, 14.4, 0.0, 42.3, 12.3, 10.1, 9.4, 2.7, 5.9, 0.0, 30.0),
    ("baseline", "xtensa"): _Bytes(20.6, 15.9, 44.9, 16.2, 30.5, 8.4, 2.2, 0.0, 1.6, 1.9, 0.0, 0.0),
    ("baseline", "riscv"): _Bytes(27.2, 32.4, 19.8, 0.0, 53.7, 13.5, 13.9, 8.8, 0.4, 2.5, 0.0, 0.0),
    ("baseline", "host"): _Bytes(18.9, 31.1, 22.2, 0.3, 47.3, 12.2, 6.6, 9.5, 2.4, 5.4, 0.0, 0.0),
    ("mdd", "xtensa"): _Bytes(15.2, 39.9, 8.1, 0.0, 31.4, 19.1, 11.1, 6.7, 3.8, 2.7, 4.5, 0.0, 40.5),
    ("mdd", "riscv"): _Bytes(0.0, 63.5, 12.3, 14.1, 50.6, 30.1, 13.8, 16.3, 18.1, 23.5, 39.9, 35.4),
    ("mdd", "host"): _Bytes(0.0, 53.5, 0.0, 26.3, 42.3, 12.3, 10.1, 9.4, 21.6, 0.0, 11.3, 19.9),
}
_INSTRUCTIONS = {
    ("double", "xtensa"): _Instructions(4.9, 21.2, 73.2, 6.6),
    ("float", "xtensa"): _Instructions(6.6, 14.3, 5.0, 3.0),
    ("double", "riscv"): _Instructions(28.8, 86.1, 166.1, 42.7),
    ("float", "riscv"): _Instructions(30.0, 76.6, 73.3, 37.1),
}
_WIDE_TREE_LEAVES = 100
_LARGE_FUNCTION_NODES = 1500
_WORST_FACTOR = 3
"""For the slow paths of software floats, long branches, and marking the row."""


def _by_tree(forest: Forest, counts: np.ndarray) -> Doubles:
    return np.asarray(np.add.reduceat(counts.astype(np.float64), forest.roots))


def _sets(forest: Forest) -> Bools:
    return np.isin(np.arange(forest.nodes), list(forest.category_sets))


def _distinct(forest: Forest) -> Bools:
    """One node for each different subtree of each tree."""
    number = np.zeros(forest.nodes + 1)  # A leaf's children are the spare last entry.
    known: dict[bytes, int] = {}
    facts = np.column_stack(
        [forest.tree_of_node, forest.feature, forest.threshold, forest.missing_left, forest.value]
    )
    for level in reversed(forest.levels):
        keys = np.column_stack([facts[level], number[forest.left[level]], number[forest.right[level]]])
        number[level] = [known.setdefault(key.tobytes(), node) for key, node in zip(keys, level, strict=True)]
    return np.asarray(number[:-1] == np.arange(forest.nodes))


def most_bytes(forest: Forest, strategy: str) -> Doubles:
    """Each tree's size on Xtensa if GCC shares nothing: what the literal range must be planned for."""
    node, entry = (22, 10) if strategy == "baseline" else (34, 25)
    entries = (forest.feature == LEAF) * (forest.width if forest.width > 1 else 0)
    return _by_tree(forest, node + entry * entries + 40 * _sets(forest))


def _counts(forest: Forest, per_function: int) -> Doubles:
    """How often each of _Bytes' prices is paid, by function."""
    distinct, leaf = _distinct(forest), forest.feature == LEAF
    tests, leaves, repeated_tests, repeated_leaves = (
        _by_tree(forest, kind)
        for kind in (distinct & ~leaf, distinct & leaf, ~distinct & ~leaf, ~distinct & leaf)
    )
    starts = np.arange(0, forest.trees, per_function)
    large = (np.add.reduceat(tests + leaves, starts) > _LARGE_FUNCTION_NODES)[
        np.arange(forest.trees) // per_function
    ]
    wide = leaves + repeated_leaves > _WIDE_TREE_LEAVES
    vector, lone = forest.width > 1, forest.signature.outputs == 1
    zeros = _by_tree(forest, (distinct & leaf) * (forest.value == 0).sum(axis=1))
    counts = [
        tests,
        leaves,
        repeated_tests,
        repeated_leaves,
        _by_tree(forest, _sets(forest)),
        (leaves * forest.width - zeros) * vector,
        zeros * vector,
        repeated_leaves * forest.width * vector,
        leaves * lone,
        leaves * large * (not lone and not vector),
        tests * wide,
        repeated_leaves * wide,
        tests * (per_function < forest.trees),
    ]
    return np.asarray(np.add.reduceat(np.column_stack(counts), starts))


def function_bytes(forest: Forest, strategy: str, isa: str, per_function: int) -> Doubles:
    """The size of each function of `per_function` trees, with its literals."""
    return np.asarray(_counts(forest, per_function) @ np.array(_BYTES[strategy, isa]))


def speed(forest: Forest, strategy: str, isa: str, rows: Rows) -> Speed:
    """A PC has hardware for doubles, so it pays about what Xtensa pays for floats."""
    sums = "float" if strategy == "baseline" or isa == "host" else "double"
    price = _INSTRUCTIONS[sums, "xtensa" if isa == "host" else isa]

    def adding(values: Doubles) -> Doubles:
        return np.asarray(np.where(values % 1 != 0, price.fraction, price.whole_number).sum(axis=-1))

    leaf = forest.feature == LEAF
    spent = np.where(leaf, adding(forest.value), price.test + price.category_set * _sets(forest))
    for level in forest.levels:
        tests = level[~leaf[level]]
        spent[forest.left[tests]] += spent[tests]
        spent[forest.right[tests]] += spent[tests]
    once = float(adding(forest.base))
    expected = once + spent[evaluate.leaves(forest, rows)].sum(axis=1).mean()
    worst = (
        once + np.maximum.reduceat(spent, forest.roots).sum() + price.test * len(forest.signature.features)
    )
    return Speed(float(expected), round(_WORST_FACTOR * worst))
