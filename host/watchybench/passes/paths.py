"""The paths through a diagram that is being built, and the choice of which to keep apart.

Joining paths saves bytes, since they share all later code. But the joined path knows only the box around them
all, so it must repeat some tests. Paths are therefore grouped with others that know the same outcomes of the
tests that the coming trees will make.
"""

import heapq
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from watchybench.ir.diagram import Exit
from watchybench.model.arrays import Bools, Doubles, Ints
from watchybench.passes.lookahead import Lookahead

_CONDITIONS = 96
_PATHS_AT_ONCE = 8
"""The sets of rows for this many paths stay in the processor's cache."""


@dataclass(slots=True, eq=False)
class Path:
    low: list[int]
    high: list[int]
    """`low` and `high` are the path's box."""
    rows: int
    count: int
    """This many profile rows take the path. `rows` is the set of them."""
    pending: int
    """The path has reached leaves of this total, but has not yet added them to the sum."""
    has_sum: bool
    """This says whether the sum holds anything yet."""
    exit: Exit


def _best_split(knows: Bools, saves: Doubles) -> tuple[float, Bools]:
    """Finds the condition that best divides some paths in two. Returns the gain, and the paths that know it.

    `knows` and `saves` are indexed by path and condition. A group saves a test only if all its paths know it.
    """
    counts = knows.sum(axis=0)
    dividing = (counts > 0) & (counts < len(knows))
    if not dividing.any():
        return 0.0, knows[:, 0]
    knows, saves, counts = knows[:, dividing], saves[:, dividing], counts[dividing]
    ones = knows.astype(np.float64)
    both, saved = ones.T @ ones, ones.T @ saves
    kept_with = (both == counts[:, None]) * saved
    kept_without = (counts - both == len(knows) - counts[:, None]) * (saves.sum(axis=0) - saved)
    gains = np.round((kept_with + kept_without).sum(axis=1), 3)
    return float(gains.max()), knows[:, gains.argmax()]


def _as_words(sets: list[int], rows: int) -> NDArray[np.uint64]:
    """Returns a line of bits for each set of rows."""
    size = 8 * -(-rows // 64)
    joined = b"".join(each.to_bytes(size, "little") for each in sets)
    return np.frombuffer(joined, np.uint64).reshape(len(sets), -1)


def group(paths: list[Path], lookahead: Lookahead, price: float) -> list[list[Path]]:
    """Divides the paths into groups, for as long as one more group saves `price` tests over the profile."""
    if len(paths) < 2 or not lookahead.asked:
        return [paths]
    tests = heapq.nlargest(_CONDITIONS, lookahead.asked, key=lambda test: lookahead.asked[test][2])
    visits = [lookahead.asked[test] for test in tests]
    axes = [lookahead.profile.grid.axis_of[test] for test in tests]
    low, high = np.array([path.low for path in paths]), np.array([path.high for path in paths])
    knows = np.hstack([high[:, axes] <= tests, low[:, axes] > tests])
    weights = np.array([weight for _, weight, _ in visits])
    # At best, each row of a path would meet every test that the path knows.
    if np.array([path.count for path in paths]) @ knows @ np.tile(weights, 2) < price:
        return [paths]
    taking = _as_words([path.rows for path in paths], lookahead.profile.count)
    meeting = _as_words([rows for rows, _, _ in visits], lookahead.profile.count)
    saves = np.zeros(knows.shape)
    for first in range(0, len(paths), _PATHS_AT_ONCE):
        path, condition = knows[first : first + _PATHS_AT_ONCE].nonzero()
        path, test = first + path, condition % len(visits)
        shared = np.bitwise_count(taking[path] & meeting[test]).sum(axis=1, dtype=np.uint32)
        saves[path, condition] = shared * weights[test]

    groups = []
    waiting: list[Ints] = [np.arange(len(paths))]
    while waiting:
        members = waiting.pop()
        if len(members) == 1:
            groups.append([paths[members[0]]])
            continue
        gain, knowing = _best_split(knows[members], saves[members])
        if gain > price:
            waiting += members[knowing], members[~knowing]
        else:
            groups.append([paths[member] for member in members])
    return groups
