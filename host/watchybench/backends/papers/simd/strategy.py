"""The strategy `simd` is the paper's Figure 3, with nodes filled breadth first.

It differs only where exactness needs it to: values are compared as keys, and leaves are summed as integers.
Where every leaf is one of a few votes, each tree sets a bit, and the bits are counted.
"""

from dataclasses import dataclass, field

from watchybench.backends.papers.simd.bundles import WIDTH, bundle, likelihood
from watchybench.backends.papers.walks import Walk
from watchybench.emit import keys
from watchybench.emit.program import Core
from watchybench.emit.request import Request
from watchybench.emit.units import units_of
from watchybench.ir.ensemble import Branch, Node, Tree, lower
from watchybench.ir.grid import HIGHEST_KEY
from watchybench.ir.profile import Profile, typical_rows
from watchybench.model.arrays import Rows
from watchybench.model.forest import Forest

_CODE_BYTES, _SET_BYTES = 320, 160
_WORST_FACTOR = 4
_MOST_VOTES = 32


@dataclass
class _Nodes:
    """A child is twice a node's number, or one more than twice a leaf's."""

    roots: list[int] = field(default_factory=list)
    tests: list[int | None] = field(default_factory=list)
    children: list[int] = field(default_factory=list)
    leaves: dict[int, int] = field(default_factory=dict)
    visits: int = 0
    longest: int = 0

    def add(self, tree: Tree, profile: Profile, depth_first: bool) -> None:
        rows, first = likelihood(profile, tree.root), len(self.tests) // WIDTH
        order: list[tuple[Branch, int]] = []
        numbers: dict[int, int] = {}

        def number(node: Node, level: int) -> int:
            if isinstance(node, int):
                return 2 * self.leaves.setdefault(node, len(self.leaves)) + 1
            if id(node) not in numbers:
                numbers[id(node)] = 2 * (first + len(order))
                order.append((node, level))
            return numbers[id(node)]

        self.roots.append(number(tree.root, 1))
        for node, level in order:
            found = bundle(node, rows, depth_first=depth_first)
            self.tests += [*found.tests, *[None] * (WIDTH - len(found.tests))]
            self.children += [number(child, level + 1) for child in found.children]
            self.visits += rows(node)
        self.longest += order[-1][1]


def core(forest: Forest, request: Request, profile: Rows | None, *, depth_first: bool = False) -> Core:
    ensemble = lower(forest)
    grid, outputs = ensemble.grid, forest.signature.outputs
    typical, nodes = Profile.of(grid, typical_rows(forest, profile)), _Nodes()
    for tree in ensemble.trees:
        nodes.add(tree, typical, depth_first)

    walk = Walk("simd", ensemble, request, _CODE_BYTES + _SET_BYTES * bool(grid.sets))
    tables = walk.tables
    limits = (grid.thresholds - 1).tolist() + keys.set_offsets(grid, tables)
    tests = nodes.tests or [None] * WIDTH
    tables.add("base", ensemble.base)
    tables.add("roots", nodes.roots)
    one_output = len({tree.output for tree in ensemble.trees}) == 1
    votes = one_output and len(nodes.leaves) <= min(_MOST_VOTES, max(2, forest.width))
    if not votes:
        tables.add("tree_output", [tree.output for tree in ensemble.trees])
    tables.add("slots", [0 if test is None else grid.slot_of[test] for test in tests])
    # A spare lane's answer does not change the child, but its limit must lie within the sets' bits.
    spare = 0 if grid.sets else HIGHEST_KEY
    tables.add("limits", [spare if test is None else limits[test] for test in tests], ("int32_t", 4))
    tables.add("children", nodes.children or [1] * (1 << WIDTH))
    tables.add("values", [value for leaf in nodes.leaves or [0] for value in ensemble.lanes.split(leaf)])
    files = walk.files(
        first_code=sum(slot.kind != "code" for slot in grid.slots) if grid.sets else None,
        votes=len(nodes.leaves) if votes else 0,
        first_output=ensemble.trees[0].output if votes else None,
        width=forest.width,
        units=units_of(ensemble),
    )
    usual = nodes.visits / typical.count
    speed, tally = walk.speed("node", usual, nodes.longest, _WORST_FACTOR, double_factor=4)
    return Core(files, walk.footprint(4 * outputs), speed=speed, tallies={"simd": tally})


def depth_first(forest: Forest, request: Request, profile: Rows | None) -> Core:
    """This is the strategy `simddepth`, which fills each node along the likeliest path."""
    return core(forest, request, profile, depth_first=True)
