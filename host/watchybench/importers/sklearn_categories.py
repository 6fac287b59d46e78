"""scikit-learn's categorical features: in HistGradientBoosting and, from 1.10, in trees and forests.

An encoder numbers each such column's values. An unknown value is missing, so a set here lists the other side.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from watchybench.importers.assembly import OWN_CODE_LIMIT, Tree, damaged
from watchybench.importers.sklearn_signature import plain_values
from watchybench.model.arrays import Bools, Ints, Rows
from watchybench.model.evaluate import codes
from watchybench.model.signature import Signature


def in_bitset(words: np.ndarray, count: int) -> Bools:
    return np.asarray(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little")[:count] == 1)


def are_codes(values: np.ndarray) -> bool:
    return values.dtype.kind in "iuf" and bool(
        ((values >= 0) & (values < OWN_CODE_LIMIT) & (values % 1 == 0)).all()
    )


class Categories:
    def __init__(self, model: Any, bare: Signature, encoder: str) -> None:
        """`encoder` is its name in the model's preprocessor."""
        self.values_of: dict[int, np.ndarray] = {}
        self._codes_of: dict[int, Ints] = {}
        features = list(bare.features)
        if getattr(model, "is_categorical_", None) is not None:
            import pandas as pd

            masks = {name: mask for name, _, mask in model._preprocessor.transformers_}
            if not np.array_equal([masks[encoder], ~masks["numerical"]], [model.is_categorical_] * 2):
                raise damaged("its encoder takes other columns than its categorical ones")
            found = model._preprocessor.named_transformers_[encoder].categories_
            for column, seen in zip(np.flatnonzero(model.is_categorical_).tolist(), found, strict=True):
                self.values_of[column] = values = seen[~pd.isna(seen)]
                # Small whole numbers from a plain array serve as their own codes, as they did for the user.
                own = features[column].name is None and are_codes(values)
                self._codes_of[column] = values.astype(np.int64) if own else np.arange(len(values))
                known = None if own else plain_values(values)
                features[column] = replace(features[column], categories=known, rounding="exact")
        self.signature = replace(bare, features=tuple(features))

    def with_sets(self, tree: Tree, by_set: Bools, goes_left: Callable[[int, int], Bools]) -> Tree:
        """`goes_left` takes a node and the number of its column's values, and gives a side for each."""
        left, right = np.array(tree.left), np.array(tree.right)
        missing_left, feature, sets = np.array(tree.missing_left, bool), np.asarray(tree.feature), {}
        for node in np.flatnonzero(by_set & (left >= 0)).tolist():
            known = self._codes_of[feature[node]]
            sets[node] = tuple(known[goes_left(node, len(known)) != missing_left[node]].tolist())
            if missing_left[node]:
                left[node], right[node], missing_left[node] = right[node], left[node], False
        return replace(tree, left=left, right=right, missing_left=missing_left, category_sets=sets)

    def table(self, rows: Rows) -> Any:
        """The rows as the estimator takes them, with values for codes."""
        if not self.values_of:
            return rows
        import pandas as pd

        frame, features = pd.DataFrame(rows.astype(np.float64)), self.signature.features
        for column, values in self.values_of.items():
            if features[column].categories is None:
                frame[column] = frame[column].replace([np.inf, -np.inf], np.nan)
            else:
                given = codes(features[column], frame[column].to_numpy())
                frame[column] = pd.Categorical.from_codes(np.where(given < len(values), given, -1), values)
        if features[0].name is None:
            return frame.to_numpy()
        return frame.set_axis([feature.name for feature in features], axis=1)
