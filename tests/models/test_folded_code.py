"""What keeps the C of a folded Pipeline as short as its forest's."""

from itertools import combinations, permutations

import numpy as np
import pytest

from support.kinds import KINDS
from support.rows import edge_rows
from support.trainers import coded
from watchybench import exactness, importers
from watchybench.backends.branching.slot_access import nan_stand_ins
from watchybench.boards import board
from watchybench.build.compiling import generate
from watchybench.emit.request import Request
from watchybench.ir.ensemble import lower
from watchybench.ir.evaluate import ensemble_sums
from watchybench.ir.nested_sets import order_of

pytestmark = pytest.mark.filterwarnings("ignore")


def test_sets_get_an_order_exactly_if_one_exists():
    keys = range(5)
    sets = [frozenset(members) for size in range(5) for members in combinations(keys[:-1], size)]
    ends = [
        {frozenset(part) for cut in range(6) for part in (order[:cut], order[cut:])}
        for order in permutations(keys)
    ]
    for chosen in combinations(sets, 3):
        order = order_of(chosen, len(keys))
        assert (order is not None) == any(own.issuperset(chosen) for own in ends)
        for members, (threshold, is_high) in order.tests.items() if order else ():
            assert {key for key in keys if (order.ranks[key] >= threshold) == is_high} == members


@pytest.mark.parametrize(("kind", "ranks"), [("target-nested", True), ("sparse-xgboost", False)])
def test_the_lowered_trees_give_the_pipelines_answers(kind, ranks):
    model, table = KINDS[f"pipeline-{kind}"]()
    trained = importers.load(model)
    ensemble = lower(trained.model, ranks=ranks)
    assert not (ranks and ensemble.grid.sets)
    rows = np.vstack([coded(trained.model.signature, table), edge_rows(trained.model)]).astype(np.float32)
    margins = ensemble_sums(ensemble, rows) * ensemble.fixed.units
    assert exactness.expect(trained, rows).mismatches("margins", margins) == 0


def test_a_row_with_a_missing_value_needs_no_second_copy_of_the_forest():
    forest = importers.load(KINDS["pipeline-usual"]()[0]).model
    assert nan_stand_ins(forest, forest.used_features.tolist()) is not None


@pytest.mark.parametrize(
    ("kind", "sentence"),
    [("pipeline-usual", "In x[1], x[3], x[5], pass -1"), ("lightgbm-categories", "In x[1], x[3], pass NaN")],
)
def test_the_header_says_what_to_pass_for_an_unseen_category(kind, sentence):
    forest = importers.load(KINDS[kind]()[0]).model
    header = generate(forest, Request(board("native"), "small", name="m")).files["m.h"]
    assert f" * {sentence} for a category that training did not see.\n *\n" in header
