"""A network's layers, and their meaning in NumPy.

Each takes rows of numbers and gives rows of `size` numbers. Where a row is an image, it runs by height, then
width, then channel, so that a pixel's channels lie together. A sequence runs by step, then feature.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from watchybench.model.activations import IDENTITY, Activation
from watchybench.model.arrays import Doubles, Ints

Pair = tuple[int, int]
"""Down, then across."""
Image = tuple[int, int, int]
"""Height, width and channels."""


@dataclass(frozen=True)
class Window:
    """The places that a kernel visits. It stays inside the image: padding is a layer of its own."""

    image: Image
    kernel: Pair
    strides: Pair = (1, 1)
    dilations: Pair = (1, 1)

    @property
    def span(self) -> Pair:
        down, across = ((k - 1) * d + 1 for k, d in zip(self.kernel, self.dilations, strict=True))
        return down, across

    @property
    def places(self) -> Pair:
        down, across = ((self.image[i] - self.span[i]) // self.strides[i] + 1 for i in (0, 1))
        return down, across

    def patches(self, x: Doubles) -> Doubles:
        """Rows by places down and across, by channels, by the kernel's height and width."""
        views = sliding_window_view(x.reshape(len(x), *self.image), self.span, (1, 2))
        (down, across), (tall, wide) = self.strides, self.dilations
        return np.asarray(views[:, ::down, ::across, :, ::tall, ::wide])


@dataclass(frozen=True, eq=False)
class Dense:
    weights: Doubles
    """Inputs by outputs."""
    bias: Doubles
    activation: Activation = IDENTITY

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.bias),)

    def __call__(self, x: Doubles) -> Doubles:
        return self.activation(x @ self.weights + self.bias)


@dataclass(frozen=True, eq=False)
class Convolution:
    window: Window
    weights: Doubles
    """The kernel's height by its width, by channels in, by channels out."""
    bias: Doubles
    activation: Activation = IDENTITY

    @property
    def shape(self) -> Image:
        return (*self.window.places, len(self.bias))

    def __call__(self, x: Doubles) -> Doubles:
        return self.activation(
            np.tensordot(self.window.patches(x), self.weights, ((4, 5, 3), (0, 1, 2))) + self.bias
        )


@dataclass(frozen=True, eq=False)
class Pool:
    window: Window
    average: bool
    activation: Activation = IDENTITY

    @property
    def shape(self) -> Image:
        return (*self.window.places, self.window.image[2])

    def __call__(self, x: Doubles) -> Doubles:
        patches = self.window.patches(x)
        return self.activation(patches.mean(axis=(4, 5)) if self.average else patches.max(axis=(4, 5)))


@dataclass(frozen=True, eq=False)
class Recurrent:
    """state = activation(step @ weights + state @ feedback + bias). It gives the state after each step."""

    steps: int
    weights: Doubles
    feedback: Doubles
    bias: Doubles
    start: Doubles
    activation: Activation
    last_only: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.bias),) if self.last_only else (self.steps, len(self.bias))

    def __call__(self, x: Doubles) -> Doubles:
        states = [self.start]
        for step in x.reshape(len(x), self.steps, -1).swapaxes(0, 1):
            states.append(self.activation(step @ self.weights + states[-1] @ self.feedback + self.bias))
        return states[-1] if self.last_only else np.stack(states[1:], axis=1)


@dataclass(frozen=True, eq=False)
class Scale:
    """(x - offset) * factor + shift, where the three repeat along the row. Subtracting first keeps the digits
    of an input that varies little about a large mean."""

    size: int
    offset: Doubles
    factor: Doubles
    shift: Doubles
    activation: Activation = IDENTITY

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size,)

    def __call__(self, x: Doubles) -> Doubles:
        return self.activation(
            (x.reshape(len(x), -1, len(self.offset)) - self.offset) * self.factor + self.shift
        )


@dataclass(frozen=True, eq=False)
class Pad:
    image: Image
    before: Pair
    after: Pair
    value: float = 0.0

    @property
    def shape(self) -> Image:
        height, width = (self.before[i] + self.image[i] + self.after[i] for i in (0, 1))
        return height, width, self.image[2]

    def __call__(self, x: Doubles) -> Doubles:
        margins = ((0, 0), *zip(self.before, self.after, strict=True), (0, 0))
        return np.pad(x.reshape(len(x), *self.image), margins, constant_values=self.value)


@dataclass(frozen=True, eq=False)
class Pick:
    """Some of the inputs, in another order."""

    inputs: int
    places: Ints

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.places),)

    def __call__(self, x: Doubles) -> Doubles:
        return x[:, self.places]


@dataclass(frozen=True, eq=False)
class Impute:
    """Each input that is NaN becomes its own filler."""

    fillers: Doubles

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.fillers),)

    def __call__(self, x: Doubles) -> Doubles:
        return np.where(np.isnan(x), self.fillers, x)


@dataclass(frozen=True, eq=False)
class Curves:
    """For each input, straight lines between its knots, and level beyond them. With no knots it is kept."""

    knots: tuple[Doubles, ...]
    values: tuple[Doubles, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.knots),)

    def __call__(self, x: Doubles) -> Doubles:
        parts = zip(x.T, self.knots, self.values, strict=True)
        return np.column_stack([np.interp(one, at, to) if len(at) else one for one, at, to in parts])


Layer = Dense | Convolution | Pool | Recurrent | Scale | Pad | Pick | Impute | Curves
Chain = tuple[Layer, ...]


def size(layer: Layer) -> int:
    return math.prod(layer.shape)


def parameters(layer: Layer) -> int:
    if isinstance(layer, Recurrent):
        return layer.weights.size + layer.feedback.size + layer.bias.size
    return layer.weights.size + layer.bias.size if isinstance(layer, Dense | Convolution) else 0


def products(layer: Layer) -> int:
    """The multiply-adds of one row, before any zero is skipped."""
    if isinstance(layer, Recurrent):
        return layer.steps * (layer.weights.size + layer.feedback.size)
    return layer.weights.size * math.prod(layer.shape[:-1]) if isinstance(layer, Dense | Convolution) else 0
