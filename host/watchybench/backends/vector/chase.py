"""Takes a single row through bushy trees with AVX-512, by making every test first and following links after.

The tests of one level of 64 trees lie side by side in vectors, with no gaps between the trees. Each test
becomes a byte: the link to the child that the row would take. One permute then moves many trees down a level.

A permute reads a table of up to two vectors, so each level's trees are packed into such tables. A link below
128 is a place in the tree's next table. Any other is 128 plus the number of a leaf.
"""

from dataclasses import dataclass, field

from watchybench.backends.vector.columns import ByteColumns
from watchybench.backends.vector.scan import IDLE
from watchybench.ir.ensemble import Branch, Tree

VECTOR = 64
"""A vector holds this many tests, or the places of this many trees."""
FIRST_LEAF = 2 * VECTOR


@dataclass
class Table:
    lanes: int = 0
    """This has a bit for each tree whose tests are here."""
    nodes: list[tuple[int, int, int]] = field(default_factory=list)
    """Each is a test, its left link and its right link."""

    @property
    def vectors(self) -> int:
        return -(-len(self.nodes) // VECTOR)


Group = list[list[Table]]
"""These are the tables of each level of up to 64 trees. The first level is the roots, in the trees' order."""


def _group(trees: list[Tree], leaves: list[list[int]]) -> Group:
    """Lays the levels out from the last, so that the children have their places. It fills in `leaves`."""
    levels: list[list[list[Branch]]] = []
    level = [[(IDLE, tree.root, 0) if isinstance(tree.root, int) else tree.root] for tree in trees]
    while any(level):
        levels.append(level)
        level = [[child for node in own for child in node[1:] if not isinstance(child, int)] for own in level]
    group: Group = []
    firsts = [0] * len(trees)
    for level in reversed(levels):
        tables: list[Table] = []
        for lane, own in sorted(enumerate(level), key=lambda item: -len(item[1])):
            if not own:
                break
            table = next((each for each in tables if len(each.nodes) + len(own) <= FIRST_LEAF), None)
            if table is None:
                tables.append(table := Table())
            table.lanes |= 1 << lane
            below, firsts[lane] = firsts[lane], len(table.nodes)
            for test, *children in own:
                links = []
                for child in children:
                    if isinstance(child, int):
                        links.append(FIRST_LEAF + len(leaves[lane]))
                        leaves[lane].append(child)
                    else:
                        links.append(below)
                        below += 1
                table.nodes.append((test, links[0], links[1]))
        group.insert(0, tables)
    return group


@dataclass(frozen=True, eq=False)
class Chase:
    trees: list[Tree]
    groups: list[Group]
    leaves: list[list[int]]
    """These are each tree's leaves, by their numbers."""
    columns: ByteColumns

    @property
    def vectors(self) -> int:
        return sum(table.vectors for group in self.groups for level in group for table in level)


def lay_out(trees: list[Tree], columns: ByteColumns) -> Chase:
    """Each of the trees may have up to 127 tests."""
    leaves: list[list[int]] = [[] for _ in trees]
    spans = (slice(first, first + VECTOR) for first in range(0, len(trees), VECTOR))
    return Chase(trees, [_group(trees[span], leaves[span]) for span in spans], leaves, columns)
