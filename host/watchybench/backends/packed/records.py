"""Stores the packed form's records as bit fields, in tables of as few bytes as will hold them.

From the low bits up, a record is its link, its test and its leaf. The first table holds all that one step of
a walk needs, so the others are read only once for each tree. Where it saves bytes, a `LeafStream`
takes the place of the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, repeat

from watchybench.backends.packed.form import Packed
from watchybench.backends.packed.leaf_stream import LeafStream, signed_bits
from watchybench.backends.packed.palette import Palette, shortest
from watchybench.emit.tables import narrowest

_WORDS = (8, 16, 32)
_TAILS = ((), (8,), (16,), (16, 8), (32,), (32, 8), (32, 16), (32, 32))
_TABLE_BITS = 160
"""The code that reads one more table takes about this many bits."""
_STREAM_CODE_BITS = 260
_STREAM_SHARE = 0.88
"""A stream takes about a seventh more instructions, so it must shrink the records to this share."""


@dataclass(frozen=True)
class LeafForm:
    """How records hold their leaves.

    With a `palette`, a field is an index into that list of distinct leaves. Without one, a field is the leaf
    minus its tree's leftmost leaf, and the leftmost leaves are added to the base.
    """

    fields: list[int]
    base: Sequence[int]
    palette: Palette | None = None
    first_places: Sequence[int] = ()

    @property
    def bits(self) -> int:
        if self.palette is not None:
            return max(self.fields, default=0).bit_length()
        return signed_bits(self.fields)


@dataclass(frozen=True)
class Records:
    """The records' tables, and what the C that reads them must know."""

    tables: dict[str, tuple[list[int], tuple[str, int]]]
    """These are each table's values, and its C type with that type's size."""
    link_bits: int
    test_bits: int
    leaf: str
    """This C expression reads the leaf of the record at `last`."""
    tree_bits: list[int]
    """If the leaves' high bits are in a stream, this is their width in each tree. Otherwise it is empty."""

    @property
    def word(self) -> str:
        """This is the C type of the first table."""
        return self.tables["records"][1][0]


def leaf_form(packed: Packed) -> LeafForm:
    ensemble = packed.ensemble
    place: dict[int, int] = {}
    palette: list[int] = []
    tags: list[int] = []
    for leaf in dict.fromkeys(chain(packed.first_leaves, packed.leaves)):
        place[leaf] = len(palette)
        run = [(lane, value) for lane, value in enumerate(ensemble.lanes.split(leaf)) if value] or [(0, 0)]
        palette += (value for _, value in run)
        tags += (2 * lane + (lane != run[-1][0]) for lane, _ in run)
    shared = LeafForm(
        fields=[place[leaf] for leaf in packed.leaves],
        base=ensemble.base,
        palette=shortest(palette, tags) if ensemble.lanes.width > 1 else Palette(palette, ()),
        first_places=[place[leaf] for leaf in packed.first_leaves],
    )
    # A difference of leaves could cancel badly in doubles.
    if ensemble.lanes.width > 1 or ensemble.fixed.sum_type == "double":
        return shared
    base = list(ensemble.base)
    for tree, first in zip(ensemble.trees, packed.first_leaves, strict=True):
        base[tree.output] += first
    firsts = chain.from_iterable(map(repeat, packed.first_leaves, packed.tree_records))
    relative = LeafForm([leaf - first for leaf, first in zip(packed.leaves, firsts, strict=True)], base)
    palette_bits = 8 * narrowest(list(place))[1] * len(place) + 8 * len(ensemble.trees) + 2 * _TABLE_BITS
    return shared if (relative.bits - shared.bits) * len(packed.leaves) > palette_bits else relative


def _words(head_bits: int, leaf_bits: int, count: int) -> tuple[int, ...]:
    """Chooses the tables' widths. The first holds the link and the test, and the leaf may spill into more."""
    heads = [word for word in (*_WORDS, 64) if word >= head_bits][:3]
    choices = [
        (head, *tail) for head in heads for tail in _TAILS if head + sum(tail) >= head_bits + leaf_bits
    ]
    return min(choices, key=lambda words: sum(words) * count + _TABLE_BITS * (len(words) + 8 * (64 in words)))


def _stream(
    packed: Packed, leaves: LeafForm, head_bits: int, fixed_bits: int
) -> tuple[int, LeafStream] | None:
    """Returns the records' width and a stream for the rest of their leaves, if that beats `fixed_bits`."""
    if not packed.for_bytes or leaves.palette is not None or head_bits > _WORDS[-1]:
        return None
    word = next(word for word in _WORDS if word >= head_bits)
    stream = LeafStream.of([leaf >> word - head_bits for leaf in leaves.fields], packed.tree_records)
    widths = 8 * narrowest(packed.tree_records)[1] * len(packed.tree_records)
    bits = word * len(packed.tests) + stream.bits + widths + _TABLE_BITS + _STREAM_CODE_BITS
    return (word, stream) if stream.is_readable and bits < _STREAM_SHARE * fixed_bits else None


def records_of(packed: Packed, numbers: list[int], leaves: LeafForm) -> Records:
    """`numbers` gives the number that stands for each of the grid's tests."""
    link_bits = max(2, max(packed.links, default=0).bit_length())
    test_bits = max((numbers[test] for test in packed.tests), default=0).bit_length()
    head_bits = link_bits + test_bits
    words = _words(head_bits, leaves.bits, len(packed.tests))
    whole = [
        link | numbers[test] << link_bits | leaf << head_bits
        for link, test, leaf in zip(packed.links, packed.tests, leaves.fields, strict=True)
    ]
    terms, tables, stream = [], {}, None
    sum_type = "int64_t" if leaves.bits > 32 or packed.ensemble.fixed.sum_type == "int64_t" else "int32_t"
    if streamed := _stream(packed, leaves, head_bits, sum(words) * len(whole) + _TABLE_BITS * len(words)):
        words, stream = streamed[:1], streamed[1]
    for number, (width, start) in enumerate(zip(words, accumulate(words, initial=0), strict=False)):
        # Only the top piece keeps the sign.
        top = number == len(words) - 1 and leaves.palette is None and not stream
        values = [record >> start if top else record >> start & (1 << width) - 1 for record in whole]
        name = f"records{number or ''}"
        tables[name] = values, (f"{'' if top else 'u'}int{width}_t", width // 8)
        if number:
            terms.append(f"({sum_type}){name}[last - records] * {1 << start - head_bits}")
        elif width > head_bits:
            terms.append(f"({sum_type})(*last >> {head_bits})")
    if stream:
        tables["leaf_stream"] = stream.words(), ("uint32_t", 4)
        terms.append(f"({sum_type})streamed * {1 << words[0] - head_bits}")
    return Records(tables, link_bits, test_bits, " + ".join(terms) or "0", stream.tree_bits if stream else [])
