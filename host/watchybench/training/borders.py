"""The grid of one tensor: a few features, cut where a finely binned model found its tests most useful."""

import math

import numpy as np

from watchybench.model.arrays import Doubles, Ints
from watchybench.model.forest import LEAF, Forest

Borders = dict[int, Doubles]
"""Rising cuts, by feature."""

_MOST_BINS = 32
_CHANCE = 0.7
"""How far a draw strays from the features that seem best."""


def drawn(probe: Forest, cells: float, usual_bins: float, random: np.random.Generator) -> Borders:
    """At most `cells` cells, on about as many features as can have `usual_bins` bins each."""
    steps = _steps(probe)
    tested = {}
    for feature in np.unique(probe.feature[steps > 0]).tolist():
        nodes = np.flatnonzero((probe.feature == feature) & (steps > 0))
        cuts, place = np.unique(probe.threshold[nodes], return_inverse=True)
        tested[feature] = cuts, np.sqrt(np.bincount(place, steps[nodes]))
    worth = {feature: (use**2).sum() * random.lognormal(0, _CHANCE) for feature, (_, use) in tested.items()}
    count = max(1, round(math.log(max(cells, 1), usual_bins)))
    features = sorted(worth, key=worth.__getitem__, reverse=True)[:count]
    most = np.array([min(_MOST_BINS, len(tested[feature][0]) + 1) for feature in features])
    borders = {}
    for feature, bins in zip(
        features, _bins(np.array([worth[f] for f in features]), most, cells), strict=True
    ):
        cuts, use = tested[feature]
        # Tensors start at different phases, so that their sum is finer than any one of them.
        shares = (np.arange(bins - 1) + random.uniform(0.2, 0.8)) / max(1, bins - 1)
        chosen = np.unique(cuts[np.searchsorted(np.cumsum(use), shares * use.sum())])
        if len(chosen):
            borders[feature] = cuts if bins > len(cuts) else chosen
    return borders


def _steps(forest: Forest) -> Doubles:
    """For each test, the squared step that it makes in the margins, over the rows that reach it."""
    means, steps = forest.value.copy(), np.zeros(forest.nodes)
    for level in reversed(forest.levels):
        tests = level[forest.feature[level] != LEAF]
        left, right = forest.left[tests], forest.right[tests]
        share = forest.cover[left] / np.maximum(forest.cover[tests], 1e-300)
        step = means[left] - means[right]
        means[tests] = means[right] + share[:, None] * step
        steps[tests] = forest.cover[right] * share * (step**2).sum(axis=1)
    return steps


def _bins(worth: Doubles, most: Ints, cells: float) -> Ints:
    """A feature's error goes as its worth over its bins squared."""
    bins = np.ones(len(worth), np.int64)
    while (open_ := (bins < most) & (np.prod(bins, dtype=float) * (bins + 1) / bins <= cells)).any():
        gains = worth * (1 / bins**2 - 1 / (bins + 1) ** 2) / np.log1p(1 / bins)
        bins[np.where(open_, gains, -1).argmax()] += 1
    return bins
