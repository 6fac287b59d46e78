"""A model together with the library that trained it, which is the judge of every answer."""

from collections.abc import Callable
from dataclasses import dataclass

from watchybench.model.arrays import Doubles, Rows
from watchybench.model.forest import Forest
from watchybench.model.network import Network

Model = Forest | Network
MOST_FOLDS = 64


@dataclass(frozen=True)
class Trained:
    model: Model
    oracle: Callable[[Rows], Doubles] | None
    """The trainer's own margins, rows by outputs. None when its library is not installed."""
    sums_in_float32: bool = False
    """Whether the oracle's own rounding must be allowed for."""
    folds: "Folds | None" = None
    """Where there is a model for each fold. `model` is then the mean of their margins."""
    flash: int | None = None
    """The `--flash` that `train` made it for."""
    in_float32: "Trained | None" = None
    """Where the trainer computes at its input's width, as a Pipeline's scalers do: the model for users who
    give it float32 rows. `model` then computes in float64, as for pandas' and NumPy's usual rows."""

    @property
    def forest(self) -> Forest:
        """The model, where it can only be a forest."""
        assert isinstance(self.model, Forest)
        return self.model


@dataclass(frozen=True)
class Folds:
    """Cross-validation in application: `members[id % len(members)]` never saw the row with that id."""

    column: str
    members: tuple[Trained, ...]
