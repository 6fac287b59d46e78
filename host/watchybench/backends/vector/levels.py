"""Trees that are walked in step, a level at a time, with nothing but two loads, an addition and a shift.

A node is one 64-bit word. From the top it holds 16 bits for the place of its left child, 32 for the
complement of its limit, and 16 for the number of its key. A key is added in line with the limit. So the sum
carries into the place exactly when the key is above the limit, and the right child lies just after the left.

A leaf is its own left child. Its key is a spare one that is always zero, so its limit can hold its value.
"""

from dataclasses import dataclass
from functools import cached_property

from watchybench.backends.vector.source import Kernel
from watchybench.emit.keys import NO_BAND
from watchybench.ir.ensemble import Ensemble, Node, Tree
from watchybench.ir.grid import HIGHEST_KEY, LOWEST_KEY

MOST_GROUP_NODES = 2**16
_MOST_ABREAST = 16
"""A step waits long for its loads, so it pays to take a few more walks than x86-64 has registers for."""
_MOST_SPELT_OUT = 128


@dataclass(frozen=True, eq=False)
class Levels:
    """None of the trees may test a category."""

    ensemble: Ensemble
    trees: list[Tree]

    @property
    def abreast(self) -> int:
        """This many trees are walked together."""
        return -(-len(self.trees) // -(-len(self.trees) // _MOST_ABREAST))

    @cached_property
    def groups(self) -> list[list[Tree]]:
        """Trees of like depth go together. Lone leaves of zero fill up the shallowest group."""
        spare = [Tree(0, 0)] * (-len(self.trees) % self.abreast)
        trees = spare + sorted(self.trees, key=lambda tree: tree.depth)
        return [trees[first : first + self.abreast] for first in range(0, len(trees), self.abreast)]

    @property
    def depths(self) -> list[int]:
        return [group[-1].depth for group in self.groups]

    @cached_property
    def group_nodes(self) -> list[int]:
        return [sum(2 * len(tree.tests) + 1 for tree in group) for group in self.groups]

    @property
    def walks(self) -> int:
        return self.abreast * len(self.groups)

    @property
    def steps(self) -> int:
        return self.abreast * sum(self.depths)

    @property
    def spelt_out(self) -> bool:
        """Says whether each group has code of its own, in which its roots and outputs are constants."""
        return self.walks <= _MOST_SPELT_OUT

    @cached_property
    def sides(self) -> list[str]:
        """Every feature gets a key for each of these sides, to which a missing value may go."""
        return sorted({slot.kind for slot in self.ensemble.grid.slots} - {"code"})

    @property
    def keys(self) -> int:
        return len(self.sides) * len(self.ensemble.signature.features)

    @property
    def table_bytes(self) -> int:
        width = self.ensemble.lanes.width
        return sum(self.group_nodes) * (8 + 2 * width * (width > 1))


def kernel(form: Levels) -> Kernel:
    """Writes the tables that kernels/row_levels.c reads."""
    result, ensemble, grid = Kernel(), form.ensemble, form.ensemble.grid
    features = len(ensemble.signature.features)
    slots = [slot for slot in grid.slots if slot.kind != "code"]
    key_of_slot = [1 + form.sides.index(slot.kind) * features + slot.feature for slot in slots]
    complement_of = (HIGHEST_KEY + 1 - grid.thresholds).tolist()
    words: list[int] = []
    values: list[int] = []
    firsts = []
    for group in form.groups:
        firsts.append(len(words))
        nodes: list[Node] = [tree.root for tree in group]
        for place, node in enumerate(nodes):
            if not isinstance(node, int):
                child, limit, key = len(nodes), complement_of[node[0]], key_of_slot[grid.slot_of[node[0]]]
                nodes += node[1:]
            elif ensemble.lanes.width == 1:
                child, limit, key = place, node % 2**32, 0
            else:
                child, limit, key = place, len(values), 0
                values += ensemble.lanes.split(node)
            words.append(child << 48 | limit << 16 | key)
    result.tables.add("nodes", words, ("uint64_t", 8))
    if values:
        result.words("row_leaves", values)
    result.tables.add("first_node", firsts)
    result.tables.add("group_depth", form.depths)
    result.tables.add("tree_output", [tree.output for group in form.groups for tree in group])
    result.words("side_missing", [LOWEST_KEY if side == "left" else HIGHEST_KEY for side in form.sides])
    bands = {slot.feature: slot.band for slot in slots if slot.band}
    for end, name in enumerate(("band_low", "band_high") if bands else ()):
        result.words(name, [bands.get(feature, NO_BAND)[end] for feature in range(max(features, 16))])
    result.values |= {
        "GROUPS": len(form.groups),
        "ABREAST": form.abreast,
        "SPELT_OUT": form.spelt_out,
        "SIDES": len(form.sides),
        "BANDED": bool(bands),
    }
    return result
