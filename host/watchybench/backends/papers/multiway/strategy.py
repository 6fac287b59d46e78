"""The strategy `multiway` makes MDDs whose nodes have an edge for each bin of their feature.

A node is the index of its first edge, so each level is one indexed load:

    at = row3[0];
    at = edges0[at + row7[2]];
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from watchybench.backends.papers.lookups.columns import RankColumns
from watchybench.backends.papers.lookups.emitter import (
    Lookup,
    LookupLayout,
    all_packed,
    lookups_within,
    near_bytes,
    trees_of,
)
from watchybench.backends.papers.lookups.grouping import Group
from watchybench.backends.papers.multiway.diagrams import Mdd
from watchybench.backends.papers.multiway.groups import MddGroup, MddGrouper
from watchybench.emit.program import Core
from watchybench.emit.request import Request
from watchybench.ir.ensemble import Ensemble, lower
from watchybench.ir.profile import typical_rows
from watchybench.model.arrays import Rows
from watchybench.model.forest import Forest


def _lookup(mdd: Mdd, trees: int, name: str, columns: dict[int, RankColumns]) -> Lookup:
    """The root's edges lie in its feature's own table, and the other levels in one more."""
    starts = [*accumulate((level.size for level in mdd.edges[1:]), initial=0)]
    starts[-1] = 0  # The last level leads to the values.
    widths = [level.shape[1] for level in (*mdd.edges[1:], mdd.values)]
    root, *levels = (
        start + width * level.ravel() for start, width, level in zip(starts, widths, mdd.edges, strict=True)
    )
    (first, bins), *others = mdd.bins.items()
    lines = [f"at = row{first}[{columns[first].share(root[bins])}];"]
    lines += (f"at = {name}[at + row{feature}[{columns[feature].share(bins)}]];" for feature, bins in others)
    tables = {name: np.concatenate(levels)} if levels else {}
    return Lookup(trees, lines, mdd.values, mdd.outputs, tables, len(lines))


def _layout(ensemble: Ensemble, groups: Sequence[MddGroup]) -> LookupLayout:
    layout = LookupLayout.begun(ensemble, groups)
    for number, group in enumerate(groups):
        mdd = Mdd.of(ensemble, layout.ranks, trees_of(ensemble, group), group.order)
        layout.lookups.append(_lookup(mdd, len(group.trees), f"edges{number}", layout.columns))
    return layout


def core(forest: Forest, request: Request, profile: Rows | None) -> Core:
    ensemble = lower(forest)
    rows, budget = typical_rows(forest, profile), near_bytes(request)
    grouper = MddGrouper(ensemble, budget)

    def lay_out(room: int) -> tuple[Sequence[Group], LookupLayout]:
        groups = grouper.within(room)
        return groups, _layout(ensemble, groups)

    made = lookups_within(ensemble, request, rows, budget, "diagram", lay_out)
    return made or all_packed(ensemble, request, rows, budget, "diagram")
