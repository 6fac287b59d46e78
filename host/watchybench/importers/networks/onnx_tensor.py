"""An ONNX value that depends on the row, and the node that reads it.

Such a value is the layers that compute it, and an array of its ONNX shape that says where each element lies
in their output. Reshapes, transposes and slices act on that array alone, so they cost no code.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from watchybench.errors import InputError
from watchybench.importers.assembly import within
from watchybench.importers.networks import chain
from watchybench.model import layers
from watchybench.model.activations import IDENTITY, Activation
from watchybench.model.arrays import Ints
from watchybench.model.layers import Layer, Pick
from watchybench.model.links import Link
from watchybench.model.signature import Value

ELSEWHERE = -1
"""The place of an element that another layer gave. It may be sliced away, but not used."""


@dataclass(frozen=True, eq=False)
class Tensor:
    layers: tuple[Layer, ...]
    size: int
    """Of the last layer's output."""
    places: Ints
    ending: "Ending | None" = None
    """What it is if nothing follows: a sigmoid's output is a hidden layer or the model's scores."""

    def in_order(self, places: Ints) -> "Tensor":
        """With its layers giving just these places, which then count from zero."""
        if (places == ELSEWHERE).any():
            raise InputError(
                "The ONNX model has a Concat of different layers' outputs, which is not compiled."
            )
        counted = np.arange(places.size).reshape(places.shape)
        if places.size == self.size and np.array_equal(places, counted):
            return Tensor(self.layers, self.size, counted)
        return Tensor((*self.layers, Pick(self.size, places.ravel())), places.size, counted)

    def then(self, layer: Layer) -> "Tensor":
        size = within(layers.size(layer), chain.MAX_LAYER_SIZE, "outputs in one layer")
        return Tensor((*self.layers, layer), size, np.arange(size).reshape(layer.shape))

    def at(self, places: Ints) -> "Tensor":
        return Tensor(self.layers, self.size, places)

    def scaled(
        self, offset: Any = 0.0, factor: Any = 1.0, shift: Any = 0.0, activation: Activation = IDENTITY
    ) -> "Tensor":
        """The terms broadcast as in ONNX."""
        places, *given = np.broadcast_arrays(self.places, offset, factor, shift)
        source = self.at(places)
        if not np.array_equal(np.sort(places, axis=None), np.arange(self.size)):
            source = self.in_order(places)
        terms = np.empty((3, source.size))
        terms[:, source.places] = given
        return source.then(chain.scale(source.size, terms[0], terms[1], terms[2], activation)).at(
            source.places
        )


@dataclass(frozen=True, eq=False)
class Ending:
    """Scores, or a label, that follow from some margins. No layer can come after it."""

    margins: Tensor
    name: str
    """Of the margins, in the graph."""
    link: Link | None
    """None for a label."""
    classes: tuple[Value, ...] | None = None
    complement: bool = False
    """Whether it is one minus a sigmoid, which scikit-learn sets beside the sigmoid itself."""

    def naming(self, classes: Any) -> "Ending":
        return replace(
            self, classes=tuple(one.decode() if isinstance(one, bytes) else one for one in classes)
        )


@dataclass(frozen=True)
class Node:
    operator: str
    names: tuple[str, ...]
    inputs: tuple[Any, ...]
    """Each a Tensor, an Ending, a constant array, or None where it is left out."""
    attributes: dict[str, Any] = field(default_factory=dict)
    opset: int = 0

    def refusal(self, why: str) -> InputError:
        return InputError(f"The ONNX model has the operator {self.operator} {why}, which is not compiled.")

    @property
    def x(self) -> Tensor:
        if isinstance(self.inputs[0], Ending):
            raise self.refusal("after its softmax or label")
        if not isinstance(self.inputs[0], Tensor):
            raise self.refusal("whose weights depend on the input")
        return self.inputs[0]

    def constant(self, index: int, default: Any = None) -> Any:
        value = self.inputs[index] if index < len(self.inputs) else None
        if isinstance(value, Tensor | Ending):
            raise self.refusal("of two values that both depend on the input, as in a skip connection")
        return default if value is None else value

    def get(self, name: str, default: Any) -> Any:
        value = self.attributes.get(name, default)
        return value.decode() if isinstance(value, bytes) else value
