"""Finds an order of a feature's categories in which each of its sets is a comparison with a threshold.

A target or ordinal encoder gives each category a number, and the forest compares that number with thresholds.
Folded, those tests become sets, and each set holds the categories at one end of the encoder's order. So one
lookup for each row can turn a category into its rank, and the sets into comparisons again. These are quicker,
and the outcome of one decides others.
"""

from collections.abc import Iterable
from dataclasses import dataclass

Keys = frozenset[int]


@dataclass(frozen=True)
class Order:
    ranks: tuple[int, ...]
    """This is the rank of each key."""
    tests: dict[Keys, tuple[int, bool]]
    """For each set, this is a threshold, and whether the set holds the ranks from there up or those below."""


def order_of(sets: Iterable[Keys], keys: int) -> Order | None:
    """Returns None if no order suits all the sets. There must be a key that is in none of them."""
    low: list[Keys] = []
    high: list[Keys] = []
    for members in sorted(set(sets), key=lambda members: (-len(members), sorted(members))):
        if not low or members <= low[-1]:
            low.append(members)
        elif members <= high[-1] if high else members.isdisjoint(low[0]):
            high.append(members)
        else:
            return None
    ranks, tests = [len(low)] * keys, {}
    for depth, members in enumerate(low):
        tests[members] = len(low) - depth, False
        for key in members:
            ranks[key] -= 1
    for depth, members in enumerate(high):
        tests[members] = len(low) + depth + 1, True
        for key in members:
            ranks[key] += 1
    return Order(tuple(ranks), tests)
