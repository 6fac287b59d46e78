"""A palette lists a forest's distinct leaves, so that a record holds only an index.

Of a vector, such as a random forest's shares of the classes, only the values that are not zero are kept. Each
has a tag, which is twice its lane, plus one if its vector has more values. An exact share needs 20 to 26
bits. So where it saves bytes, a value keeps only its low 16 bits, and the rest go above its tag.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from watchybench.emit.tables import narrowest

LOW_BITS = 16
_CODE_BYTES = 32
"""The code that puts a value together takes up to this many more bytes."""


@dataclass(frozen=True)
class Palette:
    values: Sequence[int]
    tags: Sequence[int]
    tag_bits: int = 0
    """If this is not zero, the high bits of each value lie above this many bits of its tag."""

    @property
    def bytes(self) -> int:
        return len(self.values) * (narrowest(self.values)[1] + narrowest(self.tags)[1])


def shortest(values: Sequence[int], tags: Sequence[int]) -> Palette:
    whole, tag_bits = Palette(values, tags), max(1, max(tags, default=0).bit_length())
    if any(abs(value) >> 30 for value in values):
        return whole
    highs = [value >> LOW_BITS << tag_bits | tag for value, tag in zip(values, tags, strict=True)]
    split = Palette([value % 2**LOW_BITS for value in values], highs, tag_bits)
    return split if split.bytes + _CODE_BYTES < whole.bytes else whole
