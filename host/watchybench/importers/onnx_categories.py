"""The categories of an ONNX forest's inputs, which are the values that its encoders list."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from watchybench.errors import InputError
from watchybench.importers.assembly import OWN_CODE_LIMIT, Tree
from watchybench.importers.onnx_columns import Column, Columns
from watchybench.model.arrays import Rows
from watchybench.model.evaluate import codes
from watchybench.model.signature import Feature


@dataclass(frozen=True)
class Categories:
    values: tuple[Any, ...]
    is_text: bool

    @property
    def are_their_own_codes(self) -> bool:
        return not self.is_text and all(0 <= value < OWN_CODE_LIMIT for value in self.values)

    @property
    def codes(self) -> np.ndarray:
        return np.array(self.values if self.are_their_own_codes else range(len(self.values)), dtype=int)

    @property
    def tried(self) -> np.ndarray:
        """Each category, then a value that is none, and then what the graph is given for a missing one.

        ONNX has no missing text. Python spells NaN and None out, and an imputer looks for the empty text.
        """
        if not self.is_text:
            return np.array([*self.values, 2 * min([0, *self.values]) - 1, np.nan])
        missing = next((text for text in ("nan", "None") if text in self.values), "")
        return np.array([*self.values, "?" + max(self.values, key=len, default=""), missing], dtype=object)

    def feature(self, name: str | None) -> Feature:
        if self.are_their_own_codes:
            return Feature(name, rounding="exact")
        return Feature(
            name, self.values, rounding="exact", partial=not self.values, tells_unseen=bool(self.values)
        )

    def decoded(self, given: Rows) -> np.ndarray:
        """Turns a column of codes into the values that the graph takes."""
        place_of = {code: place for place, code in enumerate(self.codes.tolist())}
        found = codes(Feature(rounding="exact"), given.astype(float)).tolist()
        return np.asarray(self.tried[np.where(np.isnan(given), -1, [place_of.get(one, -2) for one in found])])


def categories_of(inputs: Iterable[Column], tested: Iterable[Column]) -> dict[int, Categories]:
    """Returns the categories of each feature that is text, or that an encoder reads."""
    lists: dict[int, dict[int, tuple[Any, ...]]] = defaultdict(dict)
    numbers = set()
    for column in tested:
        if column.form == "code":
            lists[column.feature] |= {id(keys): keys for keys in column.keys}
        elif column.is_float:
            numbers.add(column.feature)
        else:
            raise InputError("The ONNX model gives its trees text, or numbers that it has made integers.")
    found = {}
    for column in inputs:
        is_text = column.width is np.object_
        if is_text or column.feature in lists:
            values = list(dict.fromkeys(key for keys in lists[column.feature].values() for key in keys))
            if column.feature in numbers or not all(_suits(value, is_text) for value in values):
                raise InputError(
                    f"The ONNX model encodes column {column.feature + 1}, which must then hold only "
                    "categories that are text or whole numbers. Save the pipeline with skops instead."
                )
            found[column.feature] = Categories(tuple(values if is_text else map(int, values)), is_text)
    return found


def _suits(value: Any, is_text: bool) -> bool:
    return is_text if isinstance(value, str) else not is_text and abs(value) < 2**52 and value % 1 == 0


def with_sets(trees: list[Tree], columns: Columns, categories: dict[int, Categories]) -> list[Tree]:
    """Makes each test of an encoder's column a set of its input's codes. An unseen category goes right."""
    encoded = [place for place, column in enumerate(columns) if column.form == "code"]
    if not encoded:
        return trees
    outputs: dict[int, np.ndarray] = {}
    made: dict[Any, tuple[tuple[int, ...], bool, bool]] = {}
    """Each test has the codes that go left, whether a missing value does, and whether the sides swap."""
    found = []
    for tree in trees:
        left, right, missing_left = np.array(tree.left), np.array(tree.right), np.array(tree.missing_left)
        feature, threshold, sets = np.array(tree.feature), np.array(tree.threshold), dict(tree.category_sets)
        for node in np.flatnonzero((left >= 0) & np.isin(feature, encoded)).tolist():
            test = feature[node], threshold[node], missing_left[node], sets.get(node)
            place, cut, nan_left, members = test
            if test not in made:
                own = categories[columns[place].feature]
                if place not in outputs:
                    outputs[place] = columns[place](own.tried).astype(float)
                values = outputs[place]
                goes_left = ~(values >= cut) if members is None else np.isin(values, members)
                goes_left = np.where(np.isnan(values), nan_left, goes_left)
                differs = goes_left != goes_left[-2]
                made[test] = tuple(sorted(own.codes[differs[:-2]].tolist())), differs[-1], goes_left[-2]
            sets[node], missing_left[node], swaps = made[test]
            threshold[node] = 0
            if swaps:
                left[node], right[node] = right[node], left[node]
        found.append(
            replace(
                tree,
                left=left,
                right=right,
                threshold=threshold,
                missing_left=missing_left,
                category_sets=sets,
            )
        )
    return found
