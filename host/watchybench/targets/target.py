"""What every kind of board can do: build images, and run one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from watchybench.boards import Board
from watchybench.emit.program import Program
from watchybench.link.harness import Harness
from watchybench.link.image import Image, Slot
from watchybench.model.arrays import Rows
from watchybench.model.signature import Output

Ask = Callable[[str, Sequence[str]], str]
"""Puts a question to the user, and gives the one of the choices that they took."""


@dataclass(frozen=True)
class CacheEstimate:
    """Figures for one prediction, from a model of the caches and the pipeline. No chip was measured."""

    instruction_misses: float
    data_misses: float
    branch_cycles: float
    """The cycles lost after taken branches, calls and returns."""
    stall_cycles: float
    """The cycles spent waiting for a load or another slow result."""
    cycles: float
    """One for each instruction, the two figures above, and the board's cost for each miss."""

    @property
    def misses(self) -> float:
        return self.instruction_misses + self.data_misses


class Target(ABC):
    def __init__(self, board: Board, reason: str = "") -> None:
        self.board = board
        self.reason = reason
        """Why this board was taken, if the user named none."""

    @abstractmethod
    def build(
        self, programs: Sequence[Program], output: Output, partitions: Path | None = None
    ) -> list[Image]:
        """Images that hold the programs, in order. Those with different names share one where they fit."""

    @abstractmethod
    def start(self, image: Image) -> AbstractContextManager[Harness]:
        """The image, running and greeted. No process outlives the block."""

    @property
    def estimates_cache(self) -> bool:
        """Whether `flash_cache` gives an estimate."""
        return False

    def flash_cache(self, image: Image, slot: Slot, rows: Rows) -> CacheEstimate | None:
        """What the flash caches and the pipeline would add on a chip, where this target can estimate it."""
        return None
