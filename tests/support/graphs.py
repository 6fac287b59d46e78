"""ONNX graphs with random weights, built an operator at a time."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class Graph:
    """Each operator takes the output of the one before, then its constants."""

    def __init__(self, *shape, opset=20):
        self.shape, self.opset, self.last = shape, opset, "x"
        self.nodes, self.constants, self.random = [], [], np.random.default_rng(0)

    def normal(self, *shape, fan_in=1):
        return (self.random.standard_normal(shape) * np.sqrt(2 / fan_in)).astype(np.float32)

    def __call__(self, operator, *others, **attributes):
        """A string among `others` names a value."""
        names = []
        for value in others:
            if not isinstance(value, str):
                value = np.asarray(value)
                value = value.astype(np.float32) if value.dtype.kind == "f" else value
                self.constants.append(numpy_helper.from_array(value, f"c{len(self.constants)}"))
            names.append(value if isinstance(value, str) else self.constants[-1].name)
        self.nodes.append(
            helper.make_node(operator, [self.last, *names], [f"v{len(self.nodes)}"], **attributes)
        )
        self.last = self.nodes[-1].output[0]
        return self

    def dense(self, inputs, outputs):
        return self(
            "Gemm", self.normal(outputs, inputs, fan_in=inputs), self.normal(outputs, fan_in=200), transB=1
        )

    def conv(self, inputs, outputs, *kernel, **attributes):
        weights = self.normal(outputs, inputs, *kernel, fan_in=inputs * np.prod(kernel))
        return self("Conv", weights, self.normal(outputs, fan_in=200), **attributes)

    def rnn(self, inputs, width, *more, **attributes):
        """Takes steps by 1 by inputs, and gives steps by 1 by width."""
        weights = (
            self.normal(1, width, inputs, fan_in=2 * inputs),
            self.normal(1, width, width, fan_in=3 * width),
        )
        return self(
            "RNN", *weights, self.normal(1, 2 * width, fan_in=200), *more, hidden_size=width, **attributes
        )("Squeeze", [1])

    def model(self, **metadata):
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, self.shape)
        y = helper.make_tensor_value_info(self.last, TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "graph", [x], [y], self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=9)
        helper.set_model_props(model, {f"watchybench.{key}": value for key, value in metadata.items()})
        return model

    def save(self, path, **metadata):
        onnx.save(self.model(**metadata), path)
        return path
