"""Asks ONNX Runtime about a forest: for its margins, and for the answers of the whole graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from watchybench.errors import InputError
from watchybench.importers.networks.onnx import onnx, session
from watchybench.importers.onnx_categories import Categories
from watchybench.importers.onnx_columns import WIDTHS, Columns
from watchybench.importers.shared import one_line, trial_rows
from watchybench.model.arrays import Doubles, Rows
from watchybench.model.forest import Forest
from watchybench.model.signature import Signature

_CLOSE = 1e-4
"""Enough to tell one link from another. The margins are held to the usual tolerance elsewhere."""


@dataclass(frozen=True)
class Term:
    """A tree operator whose sum, times `factor`, is part of the margins."""

    operator: str
    input: str
    attributes: dict[str, Any]
    base: Doubles
    factor: float = 1.0

    def node(self, output: str) -> Any:
        """Returns the operator without its post_transform."""
        attributes = {
            name: onnx.numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            for name, value in self.attributes.items()
            if name != "post_transform" and np.size(value)
        }
        return onnx.helper.make_node(self.operator, [self.input], [output], domain="ai.onnx.ml", **attributes)


class Runtime:
    def __init__(
        self,
        model: Any,
        inputs: dict[str, Columns],
        categories: dict[int, Categories],
        terms: Sequence[Term],
        forest: Forest,
    ) -> None:
        self._inputs, self._terms, self._forest = inputs, terms, forest
        self._offset = forest.base - sum(term.factor * term.base for term in terms)
        self._model = onnx.ModelProto()
        self._model.CopyFrom(model)
        graph = self._model.graph
        del graph.value_info[:]
        # Any number of rows may be asked for, and fractions where the graph takes integers.
        types = {kind: number for number, kind in WIDTHS.items()}
        self._categories, self._types = categories, {}
        for one in graph.input:
            if one.name in inputs:
                columns, kind = inputs[one.name], one.type.tensor_type.elem_type
                if not all(column.feature in categories for column in columns):
                    kind = types[columns[0].width]
                one.CopyFrom(onnx.helper.make_tensor_value_info(one.name, kind, [None, len(columns)]))
                self._types[one.name] = onnx.helper.tensor_dtype_to_np_dtype(kind)
        for node in graph.node:
            for attribute in node.attribute:
                if (node.op_type, attribute.name) == ("OneHotEncoder", "zeros"):
                    attribute.i = 1  # An unseen category gives all zeros, where it would be an error.
        for one in graph.output:
            one.ClearField("type")

    def _feed(self, rows: Rows) -> dict[str, Rows]:
        """A fraction is in no set of categories. ONNX Runtime truncates it for some, so it gets -1."""
        rows = rows.astype(np.float64 if self._forest.compares_doubles else np.float32)
        by_set = np.unique(self._forest.feature[list(self._forest.category_sets)])
        rows[:, by_set] = np.where(rows[:, by_set] % 1 > 0, -1, rows[:, by_set])
        return {
            name: np.column_stack([self._given(rows, one.feature, self._types[name]) for one in columns])
            for name, columns in self._inputs.items()
        }

    def _given(self, rows: Rows, feature: int, dtype: np.dtype[Any]) -> np.ndarray:
        values = rows[:, feature]
        if own := self._categories.get(feature):
            values = own.decoded(values)
            if dtype.kind == "i":  # An integer cannot be missing, so it is a category that is unseen.
                values = np.where(np.isnan(values), own.tried[-2], values)
        return values.astype(dtype)

    @cached_property
    def _sums(self) -> Any:
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        del model.graph.output[:], model.graph.node[:]
        needed = {term.input for term in self._terms}
        for node in reversed(self._model.graph.node):
            if needed.intersection(node.output):
                needed.update(node.input)
        model.graph.node.extend(node for node in self._model.graph.node if needed.intersection(node.output))
        for index, term in enumerate(self._terms):
            model.graph.node.append(term.node(name := f"watchybench.sum{index}"))
            model.graph.output.add().name = name
        return session(model)

    def margins(self, rows: Rows) -> Doubles:
        sums = self._sums.run(None, self._feed(rows))
        parts = (term.factor * own.astype(np.float64) for term, own in zip(self._terms, sums, strict=True))
        return np.asarray(self._offset + sum(parts))

    def first_that_agrees(self, signatures: list[Signature], is_label: list[bool]) -> Signature | None:
        """Returns the signature whose link and classes turn the margins into each of the graph's outputs."""
        rows = trial_rows(self._forest)
        try:
            outputs, margins = session(self._model).run(None, self._feed(rows)), self.margins(rows)
        except Exception as error:  # ONNX Runtime has error types of its own.
            raise InputError(f"onnxruntime itself cannot run this model: {one_line(error)}") from error
        checks = [_same_labels if labels else _same_scores for labels in is_label]
        for signature in signatures:
            if all(same(signature, margins, output) for same, output in zip(checks, outputs, strict=True)):
                return signature
        return None


def _same_labels(signature: Signature, margins: Doubles, output: Any) -> bool:
    rivals = np.column_stack([margins, np.full(len(margins), signature.label_threshold)])
    ranked = np.sort(margins if signature.outputs > 1 else rivals)
    clear = ranked[:, -1] - ranked[:, -2] > _CLOSE
    ours = np.array(signature.classes, dtype=object)[signature.labels(margins)]
    return np.size(output) == len(ours) and bool((np.ravel(output) == ours)[clear].all())


def _same_scores(signature: Signature, margins: Doubles, output: Any) -> bool:
    if isinstance(output, list):  # ZipMap gives each row a dictionary.
        output = [[row.get(key, np.nan) for key in signature.classes or row] for row in output]
    scores, ours = np.reshape(output, (len(margins), -1)), signature.link(margins).astype(np.float32)
    if (signature.outputs, scores.shape[1]) == (1, 2):
        scores = scores[:, 1:]
    return scores.shape == ours.shape and np.allclose(scores, ours, _CLOSE, _CLOSE * min(1, abs(ours).max()))
