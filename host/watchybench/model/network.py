"""A neural network: margins = a row passed through each layer of a chain in turn."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from watchybench.cache import digest
from watchybench.errors import InputError
from watchybench.model import layers
from watchybench.model.arrays import Doubles, Rows
from watchybench.model.blend import Blend, signature_of_sums
from watchybench.model.layers import Chain, Layer
from watchybench.model.signature import Signature

_NUMBERS_AT_ONCE = 1 << 19
_SCALE_ROWS = 15


def _parts(value: object) -> Iterator[str | bytes]:
    if isinstance(value, np.ndarray):
        yield from (repr(value.shape), value.tobytes())
    elif isinstance(value, tuple):
        yield from (part for item in value for part in _parts(item))
    elif is_dataclass(value) and not isinstance(value, Signature):
        yield type(value).__name__
        yield from _parts(tuple(getattr(value, field.name) for field in fields(value)))
    else:
        yield repr(value)


@dataclass(frozen=True, eq=False)
class Network:
    signature: Signature
    chains: tuple[Chain, ...]
    """One. Only the mean of several folds' models has more, and its margins are the mean of theirs."""
    centre: Doubles
    """With `spread`, each input's usual values, as far as the model tells. Made-up rows are drawn there."""
    spread: Doubles
    blend: Blend | None = None
    """Where the margins are not the sums themselves: what makes them of the sums."""

    compares_doubles: ClassVar[bool] = False

    @property
    def layers(self) -> list[Layer]:
        return [layer for chain in self.chains for layer in chain]

    @property
    def parameters(self) -> int:
        return sum(map(layers.parameters, self.layers))

    @property
    def products(self) -> int:
        return sum(map(layers.products, self.layers))

    def margins(self, rows: Rows) -> Doubles:
        """In float64, rows by outputs."""
        if self.blend:
            return self.blend(self.unblended.margins(rows))
        found = np.zeros((len(rows), self.signature.outputs))
        step = max(1, _NUMBERS_AT_ONCE // max(map(layers.size, self.layers)))
        for start in range(0, len(rows), step):
            for chain in self.chains:
                x = rows[start : start + step].astype(np.float64)
                for layer in chain:
                    with np.errstate(all="ignore"):
                        x = layer(x).reshape(len(x), -1)
                found[start : start + step] += x / len(self.chains)
        return found

    def synthetic_rows(self, count: int) -> Rows:
        noise = np.random.default_rng(0).standard_normal((count, len(self.centre)))
        return np.asarray(self.centre + self.spread * noise, dtype=np.float32)

    @cached_property
    def scale(self) -> Doubles:
        """The tolerance's yardstick: each output's median |margin|."""
        return np.asarray(np.median(np.abs(self.margins(self.synthetic_rows(_SCALE_ROWS))), axis=0))

    @cached_property
    def unblended(self) -> "Network":
        """The model whose margins are this one's sums."""
        if self.blend is None:
            return self
        return replace(self, signature=signature_of_sums(self.signature, self.blend), blend=None)

    @cached_property
    def digest(self) -> str:
        """Changes with anything that the generated code depends on."""
        return digest(*_parts(self))


def refuse_missing(signature: Signature, rows: Rows) -> None:
    """A network has no side for a missing value, as a tree has: it would answer NaN, or the first class.

    Only a value that its Pipeline fills in may be missing.
    """
    usable = np.abs(rows) <= np.finfo(np.float32).max
    usable |= np.isnan(rows) & [feature.is_imputed for feature in signature.features]
    if not usable.all():
        row, column = np.argwhere(~usable)[0]
        name = signature.features[column].name
        what = "missing" if np.isnan(rows[row, column]) else "infinite as a float32"
        raise InputError(
            f"A value of {repr(name) if name else f'column {column + 1}'} is {what}, and a network takes "
            "finite numbers only. Fill it in as in training, or drop its row."
        )
