"""Whether a model fits a board, from the generator's own estimate: no compiler runs."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from watchybench import partitions
from watchybench.boards import Board
from watchybench.codegen.program import Program
from watchybench.codegen.strategies import OverBudgetError
from watchybench.compiler.request import Request
from watchybench.errors import FitError, InputError
from watchybench.sizes import format_size

Build = Callable[[Request], Program]

PAPER_NODES_PER_TREE = (120, 140)
"""The average tree size at which the paper's forests stopped fitting its ESP32."""
_PLANS_TO_A_BUDGET = ("fast", "multiway", "tensor")
_INSTEAD = ("fast", "small")


@dataclass(frozen=True)
class Limit:
    key: str
    title: str
    needed: int
    allowed: int
    broken: str
    """The sentence for when it is."""

    @property
    def holds(self) -> bool:
        return self.needed <= self.allowed


@dataclass(frozen=True)
class Fit:
    request: Request
    program: Program | None
    """None if the strategy gave up before it had any code."""
    limits: tuple[Limit, ...]
    reasons: tuple[str, ...]
    """A sentence for each limit that is broken."""
    remedies: tuple[str, ...] = ()
    """Sentences on what would fit."""

    @property
    def fits(self) -> bool:
        return not self.reasons

    def fitting_program(self, model_name: str) -> Program:
        if self.program is None or not self.fits:
            heading = f"{model_name} does not fit {self.request.board.name} as {self.request.strategy}."
            raise FitError(" ".join([heading, *self.reasons, *self.remedies]))
        return self.program


def check(build: Build, request: Request, table: Path | None = None, advise: bool = True) -> Fit:
    """`table` is the user's partition table. With `advise`, a misfit also plans what would fit."""
    has_flash = request.board.partitions is not None or table is not None
    app = partitions.app_partition(request.board, table) if has_flash else None
    fit = _attempt(build, request, app)
    if fit.fits or not advise:
        return fit
    remedies = []
    if table is not None and _attempt(build, request, partitions.app_partition(request.board)).fits:
        remedies.append("It fits without --partitions, in a table that gives the app the whole flash.")
    return replace(fit, remedies=(*remedies, *_other_strategy(build, fit, app)))


def _attempt(build: Build, request: Request, app: partitions.Partition | None) -> Fit:
    """A strategy that plans to a budget is given the partition's room, if its own choice is too large."""
    adapts = request.strategy in _PLANS_TO_A_BUDGET
    try:
        program = build(request if adapts else replace(request, flash=None))
    except OverBudgetError as error:
        program = error.program
    except FitError as error:
        return Fit(request, None, (), (str(error),))
    if adapts and app is not None:
        room = min(_room(app), _mapped(request.board) or app.size)
        if program.footprint.model_bytes > room > 0:
            with suppress(FitError):
                program = build(replace(request, flash=room))
    limits = _limits(program, request, app)
    return Fit(request, program, limits, tuple(limit.broken for limit in limits if not limit.holds))


def _room(app: partitions.Partition) -> int:
    return max(0, app.size - partitions.RUNTIME_BYTES)


def _mapped(board: Board) -> int | None:
    return board.mapped_code_bytes and board.mapped_code_bytes - partitions.RUNTIME_BYTES


def _limits(program: Program, request: Request, app: partitions.Partition | None) -> tuple[Limit, ...]:
    footprint, board = program.footprint, request.board
    limits = []

    def limit(key: str, title: str, needed: int, allowed: int | None, sentence: str) -> None:
        if allowed is not None:
            sizes = [format_size(size) for size in (needed, allowed)]
            sizes = sizes if sizes[0] != sizes[1] else [f"{needed:,} B", f"{allowed:,} B"]
            limits.append(Limit(key, title, needed, allowed, sentence.format(*sizes)))

    size, sram = footprint.model_bytes, footprint.ram_bytes + footprint.scratch_bytes
    limit("flash", "--flash", size, request.flash, "It needs {}; --flash allows {}.")
    if board.target == "micropython":
        sentence = "It needs {} of MicroPython's heap; --ram allows {}, which a board with PSRAM can raise."
        limit("ram", "Heap (--ram)", footprint.ram_bytes, request.ram, sentence)
    if app is not None:
        beside = f"ESP-IDF's {format_size(partitions.RUNTIME_BYTES)}"
        sentence = f"It needs {{}}; the app partition of {format_size(app.size)} leaves {{}} beside {beside}."
        limit("partition", f"App partition, less {beside}", size, _room(app), sentence)
        title = "SRAM, with scratch (--ram)" if footprint.scratch_bytes else "SRAM (--ram)"
        limit("ram", title, sram, request.ram, "It needs {} of SRAM; --ram allows {}.")
    if board.wiring is not None and request.ram > (spare := board.wiring.shared_sram_bytes):
        sentence = "It needs {} of SRAM; the chip can spare {}. Lower --ram."
        limit("chip_ram", "SRAM that the chip can spare", sram, spare, sentence)
    sentence = "It needs {}; the chip can address {} beside ESP-IDF."
    limit("mapped", "Flash that the chip can address", size, _mapped(board), sentence)
    limit(
        "literal_range",
        "Largest function (Xtensa's literal range)",
        footprint.largest_function_bytes,
        board.literal_range_bytes,
        "One function needs {}; Xtensa's literal range is {}.",
    )
    return tuple(limits)


def _other_strategy(build: Build, fit: Fit, app: partitions.Partition | None) -> list[str]:
    for strategy in _INSTEAD:
        try:
            other = (
                fit
                if strategy == fit.request.strategy
                else _attempt(build, replace(fit.request, strategy=strategy), app)
            )
        except InputError:
            continue
        if other.program is not None:
            size = format_size(other.program.footprint.model_bytes)
            if other.fits:
                return [f"--strategy {strategy} needs {size}, and fits."]
            if strategy == "small":
                return [f"No strategy fits, since the smallest needs {size}: train fewer or shallower trees."]
    return []
