"""Paths through a diagram that is being grown, and which of them are worth keeping apart.

A path knows a box that holds its rows. Joining paths saves the bytes of their separate futures, and keeps
only the box around them all. So paths are grouped by the facts that the coming trees would otherwise test
again.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from watchybench.compiler.diagram import Exit
from watchybench.compiler.ensemble import Tree
from watchybench.compiler.profile import Profile
from watchybench.model.arrays import Bools, Doubles, Ints

_FACTS = 96
_FADE = 0.85
"""How much less a test counts for each tree further ahead."""


@dataclass(slots=True, eq=False)
class Path:
    low: list[int]
    high: list[int]
    rows: int
    count: int
    """Of the profile rows that take it."""
    owed: int
    """What it has reached but not yet added to the sum."""
    has_sum: bool
    """Whether the sum holds anything yet."""
    exit: Exit


def _visits(trees: Sequence[Tree], profile: Profile) -> list[tuple[int, int, float]]:
    """The busiest coming nodes: the test, the rows that reach it and its weight."""
    found = [
        (count * _FADE**ahead, node[0], rows, _FADE**ahead)
        for ahead, tree in enumerate(trees)
        for node, rows, count in profile.visits(tree.root, profile.count // 24)
        if not isinstance(node, int)
    ]
    return [visit[1:] for visit in heapq.nlargest(_FACTS, found, key=lambda visit: visit[0])]


def _best_split(knows: Bools, saves: Doubles) -> tuple[float, Bools]:
    """The fact to part some paths by, so that the two groups keep the most: the gain, and who knows it."""
    counts = knows.sum(axis=0)
    open_facts = (counts > 0) & (counts < len(knows))
    if not open_facts.any():
        return 0.0, knows[:, 0]
    knows, saves, counts = knows[:, open_facts], saves[:, open_facts], counts[open_facts]
    ones = knows.astype(np.float64)
    both, saved = ones.T @ ones, ones.T @ saves
    kept_with = (both == counts[:, None]) * saved
    kept_without = (counts - both == len(knows) - counts[:, None]) * (saves.sum(axis=0) - saved)
    gains = np.round((kept_with + kept_without).sum(axis=1), 3)
    return float(gains.max()), knows[:, gains.argmax()]


def group(paths: list[Path], coming: Sequence[Tree], profile: Profile, price: float) -> list[list[Path]]:
    """Splits the paths into groups, for as long as one more saves `price` tests over the profile's rows."""
    visits = _visits(coming, profile)
    if not visits or len(paths) < 2:
        return [paths]
    tests = np.array([test for test, _, _ in visits])
    axes = [profile.grid.axis_of[test] for test in tests]
    low, high = np.array([path.low for path in paths]), np.array([path.high for path in paths])
    knows = np.hstack([high[:, axes] <= tests, low[:, axes] > tests])
    saves = np.zeros(knows.shape)
    for path, fact in zip(*(each.tolist() for each in knows.nonzero()), strict=True):
        _, rows, weight = visits[fact % len(visits)]
        saves[path, fact] = (paths[path].rows & rows).bit_count() * weight

    groups = []
    waiting: list[Ints] = [np.arange(len(paths))]
    while waiting:
        members = waiting.pop()
        gain, knowing = _best_split(knows[members], saves[members])
        if gain > price:
            waiting += members[knowing], members[~knowing]
        else:
            groups.append([paths[member] for member in members])
    return groups
