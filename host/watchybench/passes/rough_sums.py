"""Rough sums find most labels of a forest whose leaves are vectors, with fewer and narrower additions.

An exact leaf needs 20 bits or more for each class, but most rows have a winner that far fewer bits can show.
So each leaf is rounded again, to a much larger unit. The most that this rounding can change the lead of one
class over another is added up over the trees, and becomes the rough ensemble's `tie`. A class that leads all
the others by more than that is the exact winner. Any other row is *in doubt*, and needs the exact sums.

Taking the same amount off every value of a leaf changes no lead. So each leaf loses its least value, which
leaves no negative number and at least one zero.
"""

from dataclasses import dataclass, replace
from fractions import Fraction
from math import ceil

import numpy as np

from watchybench.ir.ensemble import Ensemble, Node, Tree, branch
from watchybench.ir.profile import Profile
from watchybench.passes.bounds import leaves_reached


@dataclass(frozen=True, eq=False)
class RoughSums:
    ensemble: Ensemble
    """Only the order of its sums means anything, so it cannot give margins."""
    doubt: float
    """This share of the profile's rows is in doubt."""


def roughened(ensemble: Ensemble, most: int, profile: Profile) -> RoughSums | None:
    """Returns rough sums that never pass `most`, or None if there are too many trees for that."""
    lanes = ensemble.lanes

    def lifted(leaf: int) -> list[int]:
        values = lanes.split(leaf)
        return [value - min(values) for value in values]

    base = lanes.join(ensemble.base)
    by_tree = [{leaf: lifted(leaf) for leaf in own} for own in ([base], *(t.leaves for t in ensemble.trees))]
    greatest = [max(map(max, leaves.values())) for leaves in by_tree]
    # The largest value becomes a whole number of units, so a leaf of only one class is not rounded at all.
    levels = (most - len(by_tree)) * max(greatest) // max(1, sum(greatest))
    if levels < 1:
        return None
    unit = max(Fraction(max(greatest), levels), Fraction(1))
    rounded: dict[int, int] = {}
    error = ensemble.fixed.tie / unit
    for leaves in by_tree:
        worst = 0
        for leaf, values in leaves.items():
            # These are in integers, since a Fraction for each value would take seconds.
            scaled = [value * unit.denominator for value in values]
            counts = [(2 * value + unit.numerator) // (2 * unit.numerator) for value in scaled]
            errors = [count * unit.numerator - value for count, value in zip(counts, scaled, strict=True)]
            rounded[leaf], worst = lanes.join(counts), max(worst, max(errors) - min(errors))
        error += Fraction(worst, unit.numerator)

    def rebuilt(node: Node) -> Node:
        return rounded[node] if isinstance(node, int) else branch(node[0], rebuilt(node[1]), rebuilt(node[2]))

    fixed = replace(ensemble.fixed, sum_type="int32_t", tie=ceil(error))
    rough = replace(ensemble, fixed=fixed, base=lanes.split(rounded[base]))
    rough = rough.with_trees(Tree(rebuilt(tree.root), tree.output) for tree in ensemble.trees)
    if not rough.trees:
        return None
    sums = np.sort(np.add(rough.base, sum(leaves_reached(rough, tree, profile) for tree in rough.trees)))
    return RoughSums(rough, float(np.mean(sums[:, -1] - sums[:, -2] <= fixed.tie)))
