"""scikit-learn's HistGradientBoosting, from its predictors' node records.

It compares doubles and goes left on `x <= t`. Its encoder moves the categorical columns to the front.
"""

from typing import Any

import numpy as np

from watchybench.importers.assembly import Tree, above, assemble
from watchybench.importers.shared import oracle
from watchybench.importers.sklearn_categories import Categories, in_bitset
from watchybench.importers.sklearn_signature import boosting_link, signature_of
from watchybench.model.arrays import Ints
from watchybench.model.forest import LEAF
from watchybench.model.trained import Trained


def _tree(predictor: Any, output: int, column_of: Ints, categories: Categories) -> Tree:
    nodes = predictor.nodes
    tree = Tree(
        np.where(nodes["is_leaf"], LEAF, nodes["left"].astype(np.int64)),
        nodes["right"].astype(np.int64),
        column_of[nodes["feature_idx"]],
        above(nodes["num_threshold"]),
        nodes["missing_go_to_left"],
        nodes["value"],
        nodes["count"],
        output,
    )
    return categories.with_sets(
        tree,
        nodes["is_categorical"] != 0,
        lambda node, count: in_bitset(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]], count),
    )


def from_object(model: Any) -> Trained:
    outputs = model.n_trees_per_iteration_
    bare = signature_of(model, outputs, boosting_link(model), getattr(model, "classes_", None))
    categories = Categories(model, bare, "encoder")
    column_of = np.array(sorted(range(len(bare.features)), key=lambda i: i not in categories.values_of))
    trees = [
        _tree(predictor, output, column_of, categories)
        for predictors in model._predictors
        for output, predictor in enumerate(predictors)
    ]
    forest = assemble(categories.signature, trees, model._baseline_prediction, compares_doubles=True)
    return Trained(
        forest, oracle("sklearn", outputs, lambda rows: model._raw_predict(categories.table(rows)))
    )
