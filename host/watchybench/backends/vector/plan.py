"""A plan for a PC says which trees are scanned and which are walked, for single rows and for batches."""

from dataclasses import dataclass

from watchybench.backends.vector.chase import Chase
from watchybench.backends.vector.columns import ByteColumns
from watchybench.backends.vector.levels import Levels
from watchybench.backends.vector.masks import Masks
from watchybench.backends.vector.scan import Scan
from watchybench.ir.ensemble import Ensemble, Tree

GROUP = 64
"""A single row scans this many trees at a time."""


@dataclass(frozen=True, eq=False)
class Scans:
    """The scanned trees in the shape that one kernel takes, sorted by output."""

    trees: list[Scan]
    columns: ByteColumns
    step: int = 1

    @property
    def oblivious(self) -> bool:
        return not self.trees[0].divides

    @property
    def groups(self) -> list[list[Scan]]:
        return [self.trees[first : first + GROUP] for first in range(0, len(self.trees), GROUP)]


RowForm = Scans | Chase | Masks | Levels


@dataclass(frozen=True, eq=False)
class VectorPlan:
    ensemble: Ensemble
    scanned: list[Tree]
    walked: list[Tree]
    row: RowForm | None
    """With AVX-512, a single row takes the scanned trees in this form. If it is None, it walks them."""
    narrow_row: RowForm | None
    """This is the form for narrower vectors. A CPU that lacks the instructions for it walks the trees."""
    batch: Scans | None
    """This is None only if no tree is scanned."""
    block: int
    """A batch takes this many rows at a time. It is 0 if their sums would take too much stack."""
    fewest_rows: int
    """A batch of fewer rows than this is run one row at a time."""
    least_vector: int = 0
    """With vectors of fewer bytes than this, every batch is quicker one row at a time."""
