"""Each link's C against its NumPy definition, which test_kinds holds to the libraries."""

from dataclasses import replace

import numpy as np
import pytest

from support.boosters import random_booster
from support.native import built
from support.rows import edge_rows
from watchybench import importers
from watchybench.model import links


@pytest.mark.parametrize("function", links._FUNCTIONS)
def test_scores_are_the_link_of_the_margins_even_where_exp_would_overflow(function):
    forest = importers.load(random_booster(0, classes=3, rounds=2)).model
    outputs = 2 if function == "mean_and_variance" else 3
    link = links.Link(function, 0.5 if function in ("exp", "negative_exp", "mean_and_variance") else 60.0)
    signature = replace(forest.signature, link=link, outputs=outputs, classes=None)
    forest = replace(
        forest, signature=signature, tree_output=forest.tree_output % outputs, base=forest.base[:outputs]
    )
    rows = edge_rows(forest)
    (code,) = built(forest, "small")
    expected = link(code("margins", rows).astype(np.float64))
    np.testing.assert_allclose(
        code("scores", rows), expected, rtol=2e-5, atol=1e-5 * (function == "rising") + 1e-37
    )
