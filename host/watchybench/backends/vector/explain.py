"""Says in sentences what a plan for a PC is."""

from collections.abc import Iterator

from watchybench.backends.vector.chase import Chase
from watchybench.backends.vector.levels import Levels
from watchybench.backends.vector.masks import Cells, Leaves, Rules
from watchybench.backends.vector.plan import RowForm, Scans, VectorPlan


def _one_row(form: RowForm | None) -> str:
    match form:
        case Cells() as cells:
            return f"ranks {len(cells.axes)} values, and looks its margins up among {cells.count:,} cells"
        case Rules() as rules:
            count = sum(bool(change) for _, change in rules.rules)
            return f"ranks {len(rules.axes)} values, and adds those of {count:,} rules whose bits stay set"
        case Leaves() as leaves:
            return f"ranks {len(leaves.axes)} values, and finds its leaves in {len(leaves.trees):,} bit masks"
        case Levels() as levels:
            return f"walks {len(levels.trees):,} trees in step, {levels.abreast} at a time, with no branch"
        case Chase() as chase:
            return f"makes every test of {len(chase.trees):,} trees, and follows 64 trees' links at a time"
        case Scans() as scans:
            return f"scans {len(scans.trees):,} trees, 64 at a time, where the CPU can shuffle bytes"
    return "walks those trees side by side"


def explain(plan: VectorPlan) -> Iterator[str]:
    if plan.batch:
        kind = "oblivious trees" if plan.batch.oblivious else "trees"
        yield (
            f"Vectors take {len(plan.scanned):,} {kind}. A batch of {plan.fewest_rows} rows or more is "
            f"ranked in {len(plan.batch.columns)} columns of bytes and scanned, {plan.block} rows at a time."
        )
        yield f"One row {_one_row(plan.narrow_row)}."
        if _one_row(plan.row) != _one_row(plan.narrow_row):
            yield f"With AVX-512 it {_one_row(plan.row)}."
    if plan.walked:
        yield f"{len(plan.walked):,} trees are walked, eight walks at a time, with no branch on a test."
