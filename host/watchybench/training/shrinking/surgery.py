"""Refits a forest's steps jointly, drops its tests, and rounds its leaves, all from one quadratic model.

Near its minimum the loss is a quadratic in the steps. That tells what it costs to force one step to a value
while all the others make up for it, as in Optimal Brain Surgeon. Forcing a step to zero drops its test, and
forcing it to a whole number of units rounds it. Trees are taken a block at a time, so that the work grows
only in proportion to the forest.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from watchybench.model.arrays import Bools, Doubles, Ints
from watchybench.training.shrinking.lesson import Lesson
from watchybench.training.shrinking.steps import ROOT, StepForest

_BLOCK_TESTS = 400
_RIDGE = 4.0
_STEP_SIZES = (1.0, 0.5, 0.2, 0.05)
_TEST_BYTES, _TREE_BYTES, _THRESHOLD_BYTES = 2.5, 1.0, 3.0


@dataclass(frozen=True, eq=False)
class Block:
    """Some whole trees of one output."""

    tests: Ints
    output: int
    inverse: Doubles
    """The inverse of the loss's Hessian in these tests' steps, and last in the output's base."""


@dataclass(frozen=True, eq=False)
class Refitted:
    forest: StepForest
    blocks: tuple[Block, ...]


def _blocks(forest: StepForest) -> Iterator[tuple[Ints, int]]:
    for output in range(len(forest.base)):
        tests = np.flatnonzero(forest.output == output)
        count = max(1, -(-len(tests) // _BLOCK_TESTS))
        tree_start = np.maximum.accumulate((forest.parent[tests] == ROOT) * np.arange(len(tests)))
        block = tree_start * count // max(1, len(tests))
        yield from ((tests[block == number], output) for number in sorted({0, *block.tolist()}))


def refitted(forest: StepForest, lesson: Lesson, sweeps: int = 2) -> Refitted:
    """Takes Newton steps, block after block. Only the first sweep works out the Hessians."""
    sides = np.zeros((len(forest.splits), len(lesson.rows)), dtype=bool)
    for split in np.unique(forest.split):
        sides[split] = forest.splits[split].sends_right(lesson.rows)
    parts = list(_blocks(forest))
    stored = [np.packbits(forest.stepping_rows(tests, sides), axis=1) for tests, _ in parts]
    step, base = forest.step.copy(), forest.base.copy()
    room = np.empty((max(map(len, stored)) + 1, len(lesson.rows)), dtype=np.float32)
    scratch = np.empty_like(room)

    def basis_of(bits: np.ndarray) -> np.ndarray:
        room[: len(bits)], room[len(bits)] = np.unpackbits(bits, axis=1, count=room.shape[1]), 1
        return room[: len(bits) + 1]

    margins = np.asfortranarray(np.tile(base, (len(lesson.rows), 1)))
    for (tests, output), bits in zip(parts, stored, strict=True):
        margins[:, output] += step[tests].astype(np.float32) @ basis_of(bits)[:-1]

    inverses: dict[int, Doubles] = {}
    for _ in range(sweeps):
        for number, (tests, output) in enumerate(parts):
            basis, own = basis_of(stored[number]), margins[:, output] - lesson.rivals(margins, output)
            slope, curvature = lesson.slopes(own, output)
            gradient = basis @ slope.astype(np.float32) + _RIDGE * np.append(step[tests], 0)
            if number not in inverses:
                scaled = np.multiply(basis, np.sqrt(curvature).astype(np.float32), out=scratch[: len(basis)])
                hessian = (scaled @ scaled.T).astype(np.float64)
                # The second term outweighs float32's rounding, which could make the Hessian indefinite.
                inverses[number] = np.linalg.inv(hessian + np.diag(_RIDGE + 1e-5 * hessian.diagonal()))
            change = -inverses[number] @ gradient
            moved = change.astype(np.float32) @ basis
            before = lesson.loss(own, output) + _RIDGE / 2 * (step[tests] ** 2).sum()
            for size in _STEP_SIZES:
                after = step[tests] + size * change[:-1]
                if lesson.loss(own + size * moved, output) + _RIDGE / 2 * (after**2).sum() <= before:
                    step[tests] = after
                    base[output] += size * change[-1]
                    margins[:, output] += size * moved
                    break
    blocks = tuple(Block(*part, inverses[number]) for number, part in enumerate(parts))
    return Refitted(replace(forest, step=step, base=base), blocks)


class _Forcing:
    """Forces a block's steps to values, one at a time, and moves the free ones to make up for each."""

    def __init__(self, forest: StepForest, block: Block) -> None:
        self.values = np.append(forest.step[block.tests], 0.0)
        """The steps, and last the change in the base."""
        self.freedom = block.inverse.diagonal().copy()
        """To move a step by d costs d squared over this, over two."""
        self._inverse, self._done = block.inverse, np.empty_like(block.inverse)
        self._count = 0

    def force(self, index: int, value: float) -> None:
        done = self._done[: self._count]
        column = self._inverse[index] - done[:, index] @ done
        self.values += (value - self.values[index]) / column[index] * column
        self._done[self._count] = column / np.sqrt(column[index])
        self.freedom -= self._done[self._count] ** 2
        self._count += 1


def _dropping_order(forest: StepForest, block: Block, uses: Ints) -> tuple[Ints, Doubles]:
    """Returns the block's tests in the order to drop them, with the loss that each adds for a byte saved."""
    forcing, count = _Forcing(forest, block), len(block.tests)
    parents = forest.parent[block.tests]
    parent = np.where(parents == ROOT, count, np.searchsorted(block.tests, parents))
    children = np.bincount(parent, minlength=count + 1)
    saved = _TEST_BYTES + _TREE_BYTES * (parents == ROOT) + _THRESHOLD_BYTES / uses[forest.split[block.tests]]
    order, costs = np.empty(count, dtype=np.int64), np.empty(count)
    for turn in range(count):
        free = np.flatnonzero(children[:count] == 0)
        cost = forcing.values[free] ** 2 / (forcing.freedom[free] * saved[free])
        order[turn] = index = free[cost.argmin()]
        costs[turn] = cost.min()
        forcing.force(index, 0.0)
        children[index] = -1
        children[parent[index]] -= 1
    # A costly test may stand in the way of cheap ones, so each counts as the mean of the best run from it.
    means: list[float] = []
    lengths: list[int] = []
    for cost in costs.tolist():
        length = 1
        while means and means[-1] > cost:
            cost = (cost * length + means.pop() * lengths[-1]) / (length + lengths[-1])
            length += lengths.pop()
        means.append(cost)
        lengths.append(length)
    return order, np.repeat(means, lengths)


def pruned(fitted: Refitted, tests: int) -> StepForest:
    """Keeps only this many tests. A tree goes when its last test does."""
    forest = fitted.forest
    uses = np.bincount(forest.split, minlength=len(forest.splits))
    orders, costs = zip(*(_dropping_order(forest, block, uses) for block in fitted.blocks), strict=True)
    owner = np.repeat(np.arange(len(orders)), list(map(len, orders)))
    cheapest = np.argsort(np.concatenate(costs), kind="stable")[: max(0, len(forest) - tests)]
    counts = np.bincount(owner[cheapest], minlength=len(orders))
    step, base = forest.step.copy(), forest.base.copy()
    kept: Bools = np.ones(len(forest), dtype=bool)
    for block, order, count in zip(fitted.blocks, orders, counts, strict=True):
        dropped = order[:count]
        shift = np.linalg.solve(block.inverse[np.ix_(dropped, dropped)], step[block.tests[dropped]])
        change = -block.inverse[:, dropped] @ shift
        step[block.tests] += change[:-1]
        base[block.output] += change[-1]
        kept[block.tests[dropped]] = False
    return replace(forest, step=step, base=base).only(kept)


def rounded(fitted: Refitted, bits: int, scale: Doubles, shift: Doubles) -> StepForest:
    """Makes each leaf a signed whole number of units, which fits in `bits` bits.

    Each output is also multiplied by its `scale`, and has its `shift` added.
    The unit has few significant bits, so float32 holds every leaf exactly.
    """
    forest, highest = fitted.forest, 2 ** (bits - 1) - 1
    typical = float(np.exp(np.log(scale).mean()))
    unit = _unit(fitted, highest, typical) / typical
    turn = forest.last_right_turn
    leaves, step, base = np.zeros(len(forest) + 1), np.zeros(len(forest)), forest.base.copy()
    for block in fitted.blocks:
        forcing = _Forcing(forest, block)
        for index, test in enumerate(block.tests.tolist()):
            start = leaves[turn[test]]
            leaves[test] = min(highest, max(-highest - 1, start + round(forcing.values[index] / unit)))
            step[test] = leaves[test] - start
            forcing.force(index, step[test] * unit)
        base[block.output] += forcing.values[-1]
    units = _few_bits(unit * scale)
    return replace(
        forest, step=step * units[forest.output], base=np.rint((scale * base + shift) / units) * units
    )


def _few_bits(values: Doubles) -> Doubles:
    fractions, exponents = np.frexp(values)
    return np.asarray(np.ldexp(np.rint(fractions * 64) / 64, exponents))


def _unit(fitted: Refitted, highest: int, scale: float) -> float:
    """Balances the error of rounding every leaf against that of cutting the largest ones short."""
    sizes = scale * np.abs(fitted.forest.right_leaves())
    if not sizes.any():
        return scale * 2.0**-12
    stiffness = np.zeros(len(sizes))
    for block in fitted.blocks:
        stiffness[block.tests] = 1 / block.inverse.diagonal()[:-1]
    units = _few_bits(sizes.max() / highest * 0.85 ** np.arange(12.0))[:, None]
    errors = units**2 / 12 + np.maximum(0, sizes - highest * units) ** 2
    return float(units[(errors @ stiffness).argmin(), 0])
