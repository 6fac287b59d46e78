"""Chooses the variables that hold a vector of sums.

Usually each lane has one. But where every leaf is a whole number of equal votes, as in a random forest of
fully grown trees, the code counts votes. A count is small, so an 8-bit processor keeps it in a byte, and any
other keeps several in one word. A leaf is then one addition, and the sums stay in a register or two.

A diagram keeps part of each sum as a constant until later, so a count can fall below zero, though never below
minus the most votes. Counts that share a word are raised by that much, so that none borrows from another.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

from watchybench.ir.ensemble import Ensemble, Lanes
from watchybench.machines import Machine

MOST_VOTES = 2**14 - 1
_USABLE_BITS = 30
"""With only this many bits of an int32 in use, neither a word nor an addend can overflow."""


@dataclass(frozen=True)
class SumWords:
    lanes: Lanes
    c_type: str = "sum_t"
    vote: int = 1
    """The code counts in this many of the ensemble's units."""
    bias: int = 0
    """This is added to each count. It is zero unless counts share words."""

    @property
    def _bits(self) -> int:
        return (2 * self.bias).bit_length()

    @property
    def counts_votes(self) -> bool:
        return bool(self.bias) or self.c_type != "sum_t"

    @property
    def _per_word(self) -> int:
        return _USABLE_BITS // self._bits if self.bias else 1

    def __len__(self) -> int:
        return -(-self.lanes.width // self._per_word)

    def of(self, vector: int, *, biased: bool = False) -> list[int]:
        """Returns what adding this vector adds to each word or, if `biased`, the words that hold it."""
        words = [0] * len(self)
        for lane, value in enumerate(self.lanes.split(vector)):
            word, place = divmod(lane, self._per_word)
            words[word] += value // self.vote + self.bias * biased << self._bits * place
        return words

    def count(self, array: str, lane: int) -> str:
        """Returns C for a lane's count of votes, plus the bias."""
        word, place = divmod(lane, self._per_word)
        if not self.bias:
            return f"{array}[{word}]"
        return f"({array}[{word}] >> {self._bits * place} & {(1 << self._bits) - 1})"

    def value(self, array: str, lane: int) -> str:
        """Returns C for a lane's sum, in the ensemble's units."""
        count = f"({self.count(array, lane)} - {self.bias})" if self.bias else self.count(array, lane)
        return count if self.vote == 1 else f"(sum_t){count} * {self.vote}"

    def exceeds(self, array: str, lane: int, limit: int) -> str:
        """Returns the C condition that a lane's sum is above a limit."""
        return f"{self.count(array, lane)} > {limit // self.vote + self.bias}"


@lru_cache(maxsize=2)
def sum_words(ensemble: Ensemble, machine: Machine) -> SumWords:
    lanes = ensemble.lanes
    if lanes.width == 1 or ensemble.fixed.sum_type != "int32_t":
        return SumWords(lanes)
    by_tree = [[lanes.split(leaf) for leaf in set(tree.leaves)] for tree in ensemble.trees] + [
        [ensemble.base]
    ]
    values = {value for leaves in by_tree for leaf in leaves for value in leaf}
    vote = math.gcd(*values) or 1
    most = sum(max(map(max, leaves)) for leaves in by_tree) // vote
    if min(values) < 0 or not 0 < most <= MOST_VOTES:
        return SumWords(lanes)
    if machine.word_bits < 32:
        return SumWords(lanes, "int8_t" if 2 * most < 128 else "int16_t", vote)
    return SumWords(lanes, vote=vote, bias=most)
