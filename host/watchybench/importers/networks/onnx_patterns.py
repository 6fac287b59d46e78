"""Layers that PyTorch's default exporter spells out in many operators, found and made one operator again."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from watchybench.importers.shared import require

onnx = require("onnx", "Reading an ONNX model")

UNROLLED = "unrolled RNN"
"""Takes the feedback weights, their bias, what the first step adds in their place, and each step's input."""
_CELL_FUNCTIONS = ("Tanh", "Relu")
_SOFTPLUS_IS_LINEAR = 16
"""From here softplus(x) is x, in float32."""


@dataclass(frozen=True)
class _Cell:
    """function(state @ feedback + bias + step)."""

    state: str
    step: str
    shared: tuple[str, str, str]
    """The function, and the names of the feedback and the bias."""


class _Graph:
    def __init__(self, graph: Any) -> None:
        self.constants = {one.name: one for one in graph.initializer}
        self.makers = {name: node for node in graph.node for name in node.output}

    def operands(self, name: str, *operators: str) -> list[str]:
        """Empty unless one of these operators makes the value."""
        node = self.makers.get(name)
        return list(node.input) if node is not None and node.op_type in operators else []

    def cell(self, node: Any) -> _Cell | None:
        if node.op_type not in _CELL_FUNCTIONS or not (terms := self.operands(node.input[0], "Add")):
            return None
        product, bias = self.operands(terms[0], "Add") or (terms[0], "")
        state, feedback = self.operands(product, "MatMul") or ("", "")
        if not self.operands(state, node.op_type) or not self.operands(terms[1], "Squeeze", "Gather"):
            return None
        return _Cell(state, terms[1], (node.op_type, feedback, bias))

    def softplus(self, node: Any) -> Any:
        """Where(x > threshold, x, Softplus(x))."""
        if node.op_type == "Where":
            test, x, otherwise = node.input
            tested, threshold = self.operands(test, "Greater") or ("", "")
            if [tested] == [x] == self.operands(otherwise, "Softplus") and threshold in self.constants:
                linear = np.all(onnx.numpy_helper.to_array(self.constants[threshold]) >= _SOFTPLUS_IS_LINEAR)
                return onnx.helper.make_node("Softplus", [x], node.output) if linear else node
        return node

    def recurrent(self, run: list[_Cell], last: str) -> Any:
        function, feedback, bias = run[0].shared
        (summed,) = self.operands(run[0].state, function)
        added, step = self.operands(summed, "Add") or ("", summed)
        inputs = [feedback, bias, added, step, *(cell.step for cell in run)]
        return onnx.helper.make_node(
            UNROLLED, inputs, [*(cell.state for cell in run), last], function=function
        )


def nodes(graph: Any) -> list[Any]:
    """Those that the outputs need, in order."""
    known = _Graph(graph)
    runs: dict[str, list[_Cell]] = {}
    for node in graph.node:
        if cell := known.cell(node):
            continues = cell.state in runs and runs[cell.state][0].shared == cell.shared
            runs[node.output[0]] = run = runs.pop(cell.state) if continues else []
            run.append(cell)
    needed, kept = {one.name for one in graph.output}, []
    for node in reversed(graph.node):
        last = node.output[0]
        node = known.recurrent(runs[last], last) if last in runs else known.softplus(node)
        if needed.intersection(node.output):
            needed.difference_update(node.output)
            needed.update(filter(None, node.input))
            kept.append(node)
    return kept[::-1]
