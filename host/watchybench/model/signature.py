"""What a model takes and gives, whatever is inside it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from watchybench.model.arrays import Doubles, Ints, Rows
from watchybench.model.input_rules import InputRules, of_library
from watchybench.model.links import Link

Output = Literal["margins", "scores", "label"]
Value = str | int | float | bool
"""A class label or a category, as the user wrote it."""


@dataclass(frozen=True)
class Feature:
    """One input, and the step that each of its values takes before any test sees it."""

    name: str | None = None
    categories: tuple[Value, ...] | None = None
    """The user's values, in the order of their codes. Tables and frames are mapped through it."""
    missing_band: tuple[float, float] | None = None
    """Values within these closed bounds are missing, as NaN always is."""
    rounding: Literal["floor", "truncate", "exact"] = "floor"
    """How a category test makes a code of a fraction. With "exact", a fraction is in no set."""
    fingerprint: Callable[[str], Value] | None = field(default=None, repr=False)
    """Where the model kept only hashes of its categories: makes a user's text the entry of `categories`."""
    partial: bool = False
    """Whether `categories` lists only the values that are tested, so that any other is ordinary."""
    tells_unseen: bool = False
    """Whether a value that is no category differs from a missing one. It then has the next free code."""
    is_imputed: bool = False
    """Whether a network fills in a missing value here. A forest always has a side for one."""


@dataclass(frozen=True)
class Signature:
    features: tuple[Feature, ...]
    outputs: int
    link: Link
    classes: tuple[Value, ...] | None = None
    """None unless the model is a classifier."""
    label_threshold: float = 0.0
    """A lone margin above this gives the second class."""
    source: str = ""
    """The library and kind of model, for people to read."""
    targets: tuple[tuple[Value, ...], ...] = ()
    """Each target's classes, where there are several and so no one label. A target has an output for each
    class, or one output if there are as many outputs as targets."""
    own_input_rules: InputRules | None = None
    """Set where something stands before the library, such as a Pipeline's steps."""
    has_probabilities: bool = True
    """False for a classifier whose scores only rank its classes, as a linear SVM's do."""

    @property
    def input_rules(self) -> InputRules:
        return self.own_input_rules or of_library(self.source)

    def labels(self, margins: Doubles) -> Ints:
        """Indexes into `classes`. A tie goes to the first class."""
        if self.outputs == 1:
            return (margins[:, 0] > self.label_threshold).astype(np.int32)
        return np.asarray(margins.argmax(axis=1), dtype=np.int32)

    def target_labels(self, margins: Rows, tie_margin: float = 0) -> np.ndarray:
        """The classes themselves, rows by `targets`. A later class must lead by more than `tie_margin`."""
        if self.outputs == len(self.targets):
            picks = list((margins > self.label_threshold).T.astype(int))
        else:
            ends = np.cumsum([len(classes) for classes in self.targets])
            parts = np.split(margins, ends[:-1], axis=1)
            picks = [(part + tie_margin >= part.max(axis=1, keepdims=True)).argmax(axis=1) for part in parts]
        return np.column_stack([np.take(*pair) for pair in zip(self.targets, picks, strict=True)])
