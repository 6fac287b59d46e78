"""The strategy `naive` holds every tree as an array of nodes, which one loop walks, as in the paper's Figure
2.

It differs only where exactness needs it to: values are compared as keys, and leaves are summed as integers.
"""

from watchybench.backends.papers.walks import Walk
from watchybench.emit import keys
from watchybench.emit.program import Core
from watchybench.emit.request import Request
from watchybench.emit.tables import narrowest
from watchybench.emit.units import distinct_units
from watchybench.ir.ensemble import Ensemble, Node, lower
from watchybench.ir.profile import Profile, typical_rows
from watchybench.model.arrays import Rows
from watchybench.model.forest import Forest

_TEST, _LEAF, _SET = range(3)
_CODE_BYTES = 200
_SET_BYTES = 48
_WORST_FACTOR = 2
"""With category sets and 64-bit sums, the loop is at most this many times slower than usual."""
_TIMED_ROWS = 256
_Record = tuple[int, int, int, int, int]
"""These are the fields of a node in C: its number, left child, right child, slot and kind."""


def _records(ensemble: Ensemble, root: Node, numbers: list[int], values: list[int] | None) -> list[_Record]:
    """Lists a tree's nodes, breadth first. A leaf's number is its value, or its index in any `values`."""
    grid, order, records = ensemble.grid, [root], list[_Record]()
    for node in order:
        if isinstance(node, int):
            records.append((node if values is None else len(values), 0, 0, 0, _LEAF))
            if values is not None:
                values += ensemble.lanes.split(node)
        else:
            kind = _TEST if node[0] < len(grid.thresholds) else _SET
            records.append((numbers[node[0]], len(order), len(order) + 1, grid.slot_of[node[0]], kind))
            order += node[1:]
    return records


def core(forest: Forest, request: Request, profile: Rows | None) -> Core:
    ensemble = lower(forest)
    grid = ensemble.grid
    walk = Walk("naive", ensemble, request, _CODE_BYTES + _SET_BYTES * bool(grid.sets))
    tables = walk.tables
    numbers = grid.thresholds.tolist() + keys.set_offsets(grid, tables)
    values: list[int] | None = None if forest.width == 1 and ensemble.fixed.sum_type == "int32_t" else []
    trees = [_records(ensemble, tree.root, numbers, values) for tree in ensemble.trees]
    sizes = list(map(len, trees))
    index_type, index_bytes = narrowest([max(sizes, default=1) - 1])
    slot_type, slot_bytes = narrowest([len(grid.slots)])
    if slot_bytes > index_bytes:
        index_type, index_bytes = slot_type, slot_bytes
    tables.add("base", ensemble.base)
    tables.add("tree_nodes", sizes)
    tables.add("tree_output", [tree.output for tree in ensemble.trees])
    node_bytes = -(-(5 + 2 * index_bytes + slot_bytes) // 4) * 4
    nodes_place = tables.place_data("nodes", node_bytes * sum(sizes))
    if values is not None:
        tables.add("values", values)
    files = walk.files(
        nodes_place=nodes_place,
        nodes=(
            "{" + ", ".join(map(str, record)) + "}"
            for tree in trees or [[(0, 0, 0, 0, _LEAF)]]
            for record in tree
        ),
        index_type=index_type,
        slot_type=slot_type,
        sets=bool(grid.sets),
        width=forest.width if values is not None else 0,
        units=distinct_units(ensemble),
    )
    timed = Profile.of(grid, typical_rows(forest, profile)[:_TIMED_ROWS])
    usual = sum(map(timed.tests_made, ensemble.trees)) / timed.count
    most = sum(tree.depth for tree in ensemble.trees)
    speed, tally = walk.speed("test", usual, most, _WORST_FACTOR, double_factor=8)
    return Core(files, walk.footprint(), speed=speed, tallies={"naive": tally})
