"""Makes a Network of a list of layers: checks them, and folds each into its neighbour where it can."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import is_dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from watchybench.errors import InputError
from watchybench.importers.assembly import MAX_FEATURES, MAX_OUTPUTS, within
from watchybench.model import layers
from watchybench.model.activations import IDENTITY, Activation
from watchybench.model.arrays import Doubles
from watchybench.model.layers import Convolution, Dense, Layer, Pick, Pool, Recurrent, Scale, Window
from watchybench.model.network import Network
from watchybench.model.signature import Signature

MAX_PARAMETERS = 10_000_000
MAX_LAYERS = 1000
MAX_LAYER_SIZE = 4_000_000
MAX_PRODUCTS = 2_000_000_000
LARGEST = float(np.finfo(np.float32).max)
_LARGEST_FOLDED_OFFSET = 16
"""In spreads. Beyond it, folding a mean into the next layer's bias would cancel too many digits."""
_WIDEST_DRAW = 8
"""In spreads: no made-up row lies further out."""


def doubles(values: ArrayLike) -> Doubles:
    return np.asarray(values, dtype=np.float64)


def dense(weights: ArrayLike, bias: ArrayLike = 0.0, activation: Activation = IDENTITY) -> Dense:
    matrix = doubles(weights)
    _, outputs = matrix.shape
    return Dense(matrix, np.broadcast_to(doubles(bias).ravel(), outputs), activation)


def scale(
    size: int,
    offset: ArrayLike = 0.0,
    factor: ArrayLike = 1.0,
    shift: ArrayLike = 0.0,
    activation: Activation = IDENTITY,
) -> Scale:
    """Each term has one value, or one for each input. Only their shortest period is kept."""
    terms = np.stack([np.broadcast_to(doubles(term).ravel(), size) for term in (offset, factor, shift)])
    alike = np.flatnonzero((terms == terms[:, :1]).all(axis=0))[1:]
    periods = (p for p in alike[size % alike == 0] if (terms[:, p:] == terms[:, :-p]).all())
    own_offset, own_factor, own_shift = terms[:, : next(periods, size)]
    return Scale(size, own_offset, own_factor, own_shift, activation)


def batch_normalisation(
    mean: Doubles, variance: Doubles, gamma: Doubles, beta: Doubles, epsilon: float
) -> tuple[Doubles, Doubles, Doubles]:
    """The terms of `scale`."""
    return mean, gamma / np.sqrt(variance + epsilon), beta


def _terms(layer: Scale, count: int) -> tuple[Doubles, Doubles, Doubles]:
    offset, factor, shift = (np.resize(term, count) for term in (layer.offset, layer.factor, layer.shift))
    return offset, factor, shift


def _with_scale(first: Layer, second: Scale) -> Layer | None:
    if not isinstance(first, Dense | Convolution | Scale | Pool) or first.activation != IDENTITY:
        return None
    if isinstance(first, Pool):
        plain = (second.offset == second.shift).all() and (second.factor == 1).all()
        return replace(first, activation=second.activation) if plain else None
    if isinstance(first, Scale):
        (before, by, added), (offset, factor, shift) = (_terms(one, first.size) for one in (first, second))
        return scale(first.size, before, by * factor, (added - offset) * factor + shift, second.activation)
    if len(first.bias) % len(second.offset):
        return None
    offset, factor, shift = _terms(second, len(first.bias))
    bias = (first.bias - offset) * factor + shift
    return replace(first, weights=first.weights * factor, bias=bias, activation=second.activation)


def _with_dense(first: Layer, second: Dense) -> Layer | None:
    if isinstance(first, Pick) and len(first.places) >= first.inputs:
        weights = np.zeros((first.inputs, len(second.bias)))
        np.add.at(weights, first.places, second.weights)
        return replace(second, weights=weights)
    if isinstance(first, Scale) and first.activation == IDENTITY:
        offset, factor, shift = _terms(first, first.size)
        if np.abs(offset * factor).max() <= _LARGEST_FOLDED_OFFSET:
            bias = second.bias + (shift - offset * factor) @ second.weights
            return replace(second, weights=factor[:, None] * second.weights, bias=bias)
    linear = isinstance(first, Dense) and first.activation == IDENTITY
    if (
        linear
        and isinstance(first, Dense)
        and len(first.weights) * len(second.bias) <= first.weights.size + second.weights.size
    ):
        return Dense(
            first.weights @ second.weights, first.bias @ second.weights + second.bias, second.activation
        )
    return None


def _with_recurrent(first: Layer, second: Recurrent) -> Layer | None:
    """Takes in a linear layer that is applied to each step."""
    if not isinstance(first, Convolution) or first.activation != IDENTITY:
        return None
    weights = first.weights[0, 0]
    if first.window != Window((1, second.steps, len(weights)), (1, 1)):
        return None
    return replace(second, weights=weights @ second.weights, bias=second.bias + first.bias @ second.weights)


def _append(chain: list[Layer], layer: Layer) -> None:
    if isinstance(layer, Pick) and np.array_equal(layer.places, np.arange(layer.inputs)):
        return None
    last, joined = chain[-1] if chain else None, None
    if last and isinstance(layer, Scale):
        joined = _with_scale(last, layer)
    elif last and isinstance(layer, Dense):
        joined = _with_dense(last, layer)
    elif last and isinstance(layer, Recurrent):
        joined = _with_recurrent(last, layer)
    elif isinstance(layer, Pick) and isinstance(last, Recurrent) and not last.last_only:
        places = layer.places - (last.steps - 1) * len(last.bias)
        if places.min() >= 0:
            chain[-1] = replace(last, last_only=True)
            return _append(chain, Pick(len(last.bias), places))
    if joined is None:
        return chain.append(layer)
    chain.pop()
    return _append(chain, joined)


def _inputs(layer: Layer) -> int:
    match layer:
        case Dense():
            return len(layer.weights)
        case Recurrent():
            return layer.steps * len(layer.weights)
        case Convolution() | Pool():
            return math.prod(layer.window.image)
        case layers.Pad():
            return math.prod(layer.image)
        case Pick():
            return layer.inputs
    return layers.size(layer)


def _numbers(value: object) -> Iterator[np.ndarray | float]:
    """Every weight and real-valued setting in a layer."""
    if isinstance(value, np.ndarray | float):
        yield value
    elif isinstance(value, tuple) or is_dataclass(value):
        for part in value if isinstance(value, tuple) else vars(value).values():
            yield from _numbers(part)


def _usual_values(found: list[Layer], features: int) -> tuple[Doubles, Doubles]:
    """The inputs that the first scalings, if there are any, take to 0 and 1."""
    leading: list[Layer] = [scale(features)]
    for layer in found:
        if not isinstance(layer, Scale):
            break
        _append(leading, layer)
    assert isinstance(leading[0], Scale)
    offset, factor, shift = _terms(leading[0], features)
    spread = 1 / np.where(np.abs(factor) > 1e-30, factor, 1)
    return offset - shift * spread, spread


def assemble(
    signature: Signature, given: Iterable[Layer], usual: tuple[Doubles, Doubles] | None = None
) -> Network:
    """`usual` is each input's centre and spread."""
    features = size = within(len(signature.features), MAX_FEATURES, "features")
    within(signature.outputs, MAX_OUTPUTS, "outputs")
    found = list(given)
    within(sum(map(layers.parameters, found)), MAX_PARAMETERS, "parameters")
    within(sum(map(layers.products, found)), MAX_PRODUCTS, "multiply-adds for each row")
    chain: list[Layer] = []
    for layer in found:
        if _inputs(layer) != size or min(*layer.shape, size) < 1:
            raise ValueError(
                f"a layer takes {_inputs(layer):,} numbers to {layer.shape}, and is given {size:,}"
            )
        size = within(layers.size(layer), MAX_LAYER_SIZE, "outputs in one layer")
        with np.errstate(all="ignore"):
            _append(chain, layer)
    within(len(chain), MAX_LAYERS, "layers")
    if size != signature.outputs:
        raise ValueError(f"its last layer gives {size:,} numbers, not {signature.outputs:,}")
    if not all((np.abs(part) <= LARGEST).all() for layer in chain for part in _numbers(layer)):
        raise InputError("The network has a weight that is NaN or infinite. Its training may have diverged.")
    centre, spread = usual or _usual_values(found, features)
    if not (np.abs(centre) + _WIDEST_DRAW * np.abs(spread) <= LARGEST).all():
        raise InputError("The range of one of the network's inputs is NaN, or too large for float32.")
    return Network(signature, (tuple(chain or [scale(features)]),), centre, spread)
