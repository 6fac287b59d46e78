"""Links: the functions that turn margins into scores."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from watchybench.model.arrays import Doubles

LEAST_STEP = 1e-6


def _softmax(margins: Doubles) -> Doubles:
    powers = np.exp(margins - margins.max(axis=1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


def _rising(margins: Doubles) -> Doubles:
    """Each score after the first is a positive step up from the one before."""
    return np.cumsum(np.hstack([margins[:, :1], np.logaddexp(0, margins[:, 1:]) + LEAST_STEP]), axis=1)


_FUNCTIONS: dict[str, Callable[[Doubles], Doubles]] = {
    "identity": lambda margins: margins,
    "sigmoid": lambda margins: np.exp(-np.logaddexp(0, -margins)),
    "softmax": _softmax,
    "exp": np.exp,
    "softplus": lambda margins: np.logaddexp(0, margins),
    "signed_square": lambda margins: margins * np.abs(margins),
    "step": lambda margins: (margins > 0).astype(np.float64),
    "tanh": np.tanh,
    "sorted": np.sort,
    "rising": _rising,
    "negative_exp": lambda margins: -np.exp(margins),
    "mean_and_variance": lambda margins: np.column_stack([margins[:, 0], np.exp(2 * margins[:, 1])]),
}


@dataclass(frozen=True)
class Link:
    """scores = function(scale * margins), with a score for each margin."""

    function: str = "identity"
    scale: float = 1.0

    def __call__(self, margins: Doubles) -> Doubles:
        return _FUNCTIONS[self.function](self.scale * margins)
