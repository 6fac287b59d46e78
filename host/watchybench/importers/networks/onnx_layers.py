"""The ONNX operators that compute: each takes a node, and gives its outputs."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from watchybench.importers.assembly import within
from watchybench.importers.networks import chain
from watchybench.importers.networks.chain import LARGEST, doubles
from watchybench.importers.networks.onnx_patterns import UNROLLED
from watchybench.importers.networks.onnx_tensor import ELSEWHERE, Ending, Node, Tensor
from watchybench.model.activations import Activation
from watchybench.model.layers import Convolution, Image, Pad, Pair, Pool, Recurrent, Window
from watchybench.model.links import Link

_ACTIVATIONS: dict[str, Callable[[Node], Activation]] = {
    "Abs": lambda node: Activation("leaky_relu", -1.0),
    "Clip": lambda node: Activation(
        "clip",
        max(-LARGEST, np.asarray(node.constant(1, node.get("min", -LARGEST))).item()),
        min(LARGEST, np.asarray(node.constant(2, node.get("max", LARGEST))).item()),
    ),
    "Elu": lambda node: Activation("elu", node.get("alpha", 1.0), 1.0),
    "Gelu": lambda node: Activation("gelu_tanh" if node.get("approximate", "") == "tanh" else "gelu"),
    "HardSigmoid": lambda node: Activation("hard_sigmoid", node.get("alpha", 0.2), node.get("beta", 0.5)),
    "HardSwish": lambda node: Activation("hard_swish", 1 / 6, 0.5),
    "LeakyRelu": lambda node: Activation("leaky_relu", node.get("alpha", 0.01)),
    "Relu": lambda node: Activation("relu"),
    "Selu": lambda node: Activation("elu", node.get("alpha", 1.67326324), node.get("gamma", 1.05070099)),
    "Softplus": lambda node: Activation("softplus"),
    "Softsign": lambda node: Activation("softsign"),
    "Tanh": lambda node: Activation("tanh"),
}


def _activation(node: Node) -> Tensor:
    return node.x.scaled(activation=_ACTIVATIONS[node.operator](node))


def _prelu(node: Node) -> Tensor:
    if len(slopes := np.unique(node.constant(1))) > 1:
        raise node.refusal("with a slope for each channel")
    return node.x.scaled(activation=Activation("leaky_relu", float(slopes[0])))


def _sigmoid(node: Node) -> Tensor:
    ending = Ending(node.x, node.names[0], Link("sigmoid"))
    return replace(node.x.scaled(activation=Activation("sigmoid")), ending=ending)


def _softmax(node: Node) -> Ending:
    """LogSoftmax too, since a classifier's scores are probabilities."""
    shape, axis = node.x.places.shape, node.get("axis", -1 if node.opset >= 13 else 1)
    if (shape[axis] if node.opset >= 13 else math.prod(shape[axis:])) != node.x.places.size:
        raise node.refusal("over part of a row")
    return Ending(node.x, node.names[0], Link("softmax"))


def _arithmetic(node: Node) -> Tensor:
    a, b = node.inputs
    for x, gate in (a, b), (b, a):
        ending = gate.ending if isinstance(gate, Tensor) else None
        if node.operator == "Mul" and ending and ending.margins is x and not ending.complement:
            return replace(node, inputs=(x,)).x.scaled(activation=Activation("silu"))
    swapped = isinstance(a, np.ndarray)
    node = replace(node, inputs=(b, a)) if swapped else node
    x, constant = node.x, doubles(node.constant(1))
    if node.operator == "Sub" and swapped:
        ending = x.ending if x.ending and not x.ending.complement and (constant == 1).all() else None
        return replace(x.scaled(constant, -1.0), ending=ending and replace(ending, complement=True))
    if node.operator == "Div" and swapped:
        raise node.refusal("by a value that depends on the input")
    if node.operator in ("Add", "Sub"):
        return x.scaled(constant if node.operator == "Sub" else -constant)
    return x.scaled(factor=constant if node.operator == "Mul" else 1 / constant)


def _batch_normalisation(node: Node) -> Tensor:
    if node.get("training_mode", 0):
        raise node.refusal("in training mode (call eval() before exporting)")
    by_channel = (-1, *[1] * (node.x.places.ndim - 2))
    gamma, beta, mean, variance = (doubles(node.constant(i)).reshape(by_channel) for i in (1, 2, 3, 4))
    return node.x.scaled(*chain.batch_normalisation(mean, variance, gamma, beta, node.get("epsilon", 1e-5)))


def _dropout(node: Node) -> Tensor:
    if node.constant(2, False):
        raise node.refusal("in training mode (call eval() before exporting)")
    return node.x


def _times(x: Tensor, weights: Any) -> Tensor:
    """Where there are several vectors, such as a sequence's steps, it is a convolution of one pixel."""
    x, layer = x.in_order(x.places), chain.dense(weights)
    *outer, inner = x.places.shape
    if inner != len(layer.weights):
        raise ValueError(f"it multiplies {inner} numbers by a matrix of {len(layer.weights)} rows")
    window = Window((1, math.prod(outer), inner), (1, 1))
    y = x.then(layer if x.size == inner else Convolution(window, layer.weights[None, None], layer.bias))
    return y.at(y.places.reshape(*outer, -1))


def _gemm(node: Node) -> Tensor:
    x = node.x.at(node.x.places.T) if node.get("transA", 0) else node.x
    weights = doubles(node.constant(1)) * node.get("alpha", 1.0)
    product = _times(x, weights.T if node.get("transB", 0) else weights)
    return product.scaled(shift=node.get("beta", 1.0) * doubles(node.constant(2, 0.0)))


def _pair(values: Any, default: int) -> Pair:
    """A 1-D layer is a 2-D one of height 1."""
    down, across = (default, default, *map(int, values))[-2:]
    return down, across


def _image(node: Node) -> tuple[Tensor, Image]:
    shape = node.x.places.shape
    if len(shape) not in (3, 4) or shape[0] != 1:
        raise node.refusal(f"over a value of the shape {shape}")
    return node.x.in_order(np.moveaxis(node.x.places, 1, -1)), (*_pair(shape[2:], 1), shape[1])


def _from_image(node: Node, y: Tensor) -> Tensor:
    places = np.moveaxis(y.places, -1, 0)[None]
    return y.at(places if node.x.places.ndim == 4 else places[:, :, 0])


def _padded(x: Tensor, pad: Pad) -> Tensor:
    return x if pad.shape == pad.image else x.then(pad)


def _window(node: Node, image: Image, kernel: Any) -> tuple[Window, Pad, Pad]:
    """The window, and the padding: as stated, and with what ceil_mode adds."""
    window = Window(
        image, _pair(kernel, 1), _pair(node.get("strides", ()), 1), _pair(node.get("dilations", ()), 1)
    )
    pads, mode = node.get("pads", ()), node.get("auto_pad", "NOTSET")
    before, after = np.array(_pair(pads[: len(pads) // 2], 0)), np.array(_pair(pads[len(pads) // 2 :], 0))
    if min(*window.kernel, *window.strides, *window.dilations) < 1 or min(*before, *after) < 0:
        raise ValueError(f"a {node.operator} has a size or stride below 1, or negative padding")
    size, strides, span = np.array(image[:2]), np.array(window.strides), np.array(window.span)
    if mode.startswith("SAME"):
        total, lower = (size - 1) // strides * strides + span - size, mode == "SAME_LOWER"
        # The padding is then negative. ONNX Runtime crops the input's start by it, and other runtimes do not.
        if min(total + lower) < -1:
            raise node.refusal(f"with auto_pad={mode} and a stride well past its kernel")
        before = (total.clip(0) + lower) // 2
        after = total.clip(0) - before
    stated = pad = Pad(image, _pair(before, 0), _pair(after, 0))
    if node.get("ceil_mode", 0):
        last = np.minimum(-((span - size - before - after) // strides), (size + before - 1) // strides)
        pad = replace(pad, after=_pair(np.maximum(after, last * strides + span - size - before), 0))
    if min((window := replace(window, image=pad.shape)).places) < 1:
        raise ValueError(f"a {node.operator}'s kernel is larger than its input")
    return window, stated, pad


def _convolution(node: Node) -> Tensor:
    (x, image), stored, groups = _image(node), doubles(node.constant(1)), node.get("group", 1)
    window, _, pad = _window(node, image, stored.shape[2:])
    within(stored.size * groups, chain.MAX_PARAMETERS, "parameters")
    # Groups become one kernel, with zeros between them.
    parts = stored.reshape(groups, len(stored) // groups, image[2] // groups, *window.kernel)
    weights = np.einsum("goihw,gk->hwkigo", parts, np.eye(groups)).reshape(
        *window.kernel, image[2], len(stored)
    )
    bias = np.broadcast_to(doubles(node.constant(2, 0.0)), len(stored))
    return _from_image(node, _padded(x, pad).then(Convolution(window, weights, bias)))


def _pool(node: Node) -> Tensor:
    (x, image), average = _image(node), "Max" not in node.operator
    window, stated, pad = _window(node, image, node.get("kernel_shape", image[:2]))
    y = _padded(x, pad if average else replace(pad, value=-LARGEST)).then(Pool(window, average))
    if average:
        counted = np.pad(
            np.ones(image[:2]),
            [*zip(stated.before, stated.after, strict=True)],
            constant_values=node.get("count_include_pad", 0),
        )
        counted = np.pad(counted, [(0, pad.shape[i] - stated.shape[i]) for i in (0, 1)])
        shares = Pool(replace(window, image=(*pad.shape[:2], 1)), True)(counted.reshape(1, -1))[0]
        y = y if (shares == 1).all() else y.scaled(factor=1 / shares)
    return _from_image(node, y)


def _reduce(node: Node) -> Tensor:
    """As a pool over the whole of an image, which has a channel for each result."""
    places = node.x.places
    axes = tuple(int(axis) % places.ndim for axis in node.constant(1, node.get("axes", ())))
    if not axes or (0 in axes and len(places) == 1):
        raise node.refusal("over the rows of a batch")
    x = node.x.in_order(np.moveaxis(places, sorted(axes), range(len(axes))))
    count = math.prod(x.places.shape[: len(axes)])
    y = x.then(Pool(Window((1, count, x.size // count), (1, count)), node.operator == "ReduceMean"))
    kept = y.places.reshape(x.places.shape[len(axes) :])
    return y.at(np.expand_dims(kept, axes) if node.get("keepdims", 1) else kept)


def _pad(node: Node) -> Tensor:
    (x, image), pads = _image(node), np.reshape(node.constant(1, node.get("pads", ())), (2, -1))
    if node.get("mode", "constant") != "constant" or node.constant(3) is not None:
        raise node.refusal("that is not constant, or names its axes")
    if pads[:, :2].any() or pads.min() < 0:
        raise node.refusal("that crops, or adds channels")
    value = np.asarray(node.constant(2, node.get("value", 0.0))).item()
    return _from_image(node, x.then(Pad(image, _pair(pads[0, 2:], 0), _pair(pads[1, 2:], 0), value)))


def _recurrent(node: Node) -> tuple[Tensor, Tensor]:
    if node.get("direction", "forward") != "forward":
        raise node.refusal("that also runs backwards")
    name = node.get("activations", [b"Tanh"])[0].decode()
    if name not in ("Tanh", "Relu", "Sigmoid") or "clip" in node.attributes:
        raise node.refusal(f"with clipping or the activation {name}")
    layout = node.get("layout", 0)
    if node.x.places.shape[1 - layout] != 1 or node.constant(4) is not None:
        raise node.refusal("over several sequences for a row, or sequences of different lengths")
    x, (weights,), (feedback,) = node.x.in_order(node.x.places), node.constant(1), node.constant(2)
    steps, width = x.places.shape[layout], len(weights)
    bias = doubles(node.constant(3, np.zeros(2 * width))).reshape(2, width).sum(axis=0)
    start = doubles(node.constant(5, np.zeros(width))).reshape(width)
    feedback = doubles(feedback.T).reshape(width, width)
    y = x.then(Recurrent(steps, doubles(weights.T), feedback, bias, start, Activation(name.lower())))
    return y.at(y.places[None, :, None] if layout else y.places[:, None, None]), y.at(y.places[None, -1:])


def _unrolled(node: Node) -> tuple[Tensor, ...]:
    feedback, steps = doubles(node.constant(0)), node.inputs[3:]
    width = len(feedback)
    bias, added = (np.broadcast_to(doubles(node.constant(i, 0.0)).ravel(), width) for i in (1, 2))
    alike = all(
        isinstance(one, Tensor) and one.layers == steps[0].layers and one.places.size == width
        for one in steps
    )
    if not alike or feedback.shape != (width, width) or not np.array_equal(bias, added):
        raise node.refusal("that does not start from zero, or whose steps differ")
    x = steps[0].in_order(np.stack([one.places.ravel() for one in steps]))
    function = Activation(node.get("function", "").lower())
    y = x.then(Recurrent(len(steps), np.eye(width), feedback, bias, np.zeros(width), function))
    return tuple(y.at(places.reshape(1, 1, width)) for places in y.places)


def _concatenation(node: Node) -> Tensor:
    """Of one layer's outputs. A stack of RNNs also joins its layers' states, and then takes the last."""
    if not all(isinstance(one, Tensor) for one in node.inputs):
        raise node.refusal("of the input's values with constants or scores")
    last: Tensor = max(node.inputs, key=lambda one: len(one.layers))
    parts = [
        one.places if one.layers == last.layers else np.full_like(one.places, ELSEWHERE)
        for one in node.inputs
    ]
    return last.at(np.concatenate(parts, node.get("axis", 0)))


OPERATORS: dict[str, Callable[[Node], Any]] = {
    **dict.fromkeys(_ACTIVATIONS, _activation),
    **dict.fromkeys(("Add", "Sub", "Mul", "Div"), _arithmetic),
    **dict.fromkeys(("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"), _pool),
    **dict.fromkeys(("ReduceMean", "ReduceMax"), _reduce),
    **dict.fromkeys(("Softmax", "LogSoftmax"), _softmax),
    "BatchNormalization": _batch_normalisation,
    UNROLLED: _unrolled,
    "Concat": _concatenation,
    "Conv": _convolution,
    "Dropout": _dropout,
    "Gemm": _gemm,
    "MatMul": lambda node: _times(node.x, node.constant(1)),
    "Pad": _pad,
    "PRelu": _prelu,
    "RNN": _recurrent,
    "Scaler": lambda node: node.x.scaled(doubles(node.get("offset", 0.0)), doubles(node.get("scale", 1.0))),
    "Sigmoid": _sigmoid,
}
