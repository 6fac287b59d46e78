"""The places where a harness runs. Each builds images, starts one, and hands back a byte stream."""

from typing import Any

from numpy.typing import NDArray

from watchybench import boards
from watchybench.codegen.program import Program
from watchybench.errors import InputError
from watchybench.model.arrays import Rows
from watchybench.model.signature import Output
from watchybench.targets import qemu
from watchybench.targets.local import Native
from watchybench.targets.target import Ask, CacheEstimate, Target

__all__ = ["Ask", "CacheEstimate", "Target", "choose", "run"]


def choose(name: str | None, port: str | None = None, yes: bool = False, ask: Ask | None = None) -> Target:
    """The named board. With no name: an attached board, else the S3's emulator, else this computer."""
    if name is None:
        if qemu.installed(emulated := boards.board("emu-s3")):
            return qemu.Qemu(emulated, "No board is attached, so this runs on the emulator emu-s3.")
        reason = "No board is attached and no emulator is installed, so this runs on this computer alone."
        return Native(boards.board("native"), reason)
    board = boards.board(name)
    if board.target == "native":
        return Native(board)
    if board.target == "qemu":
        qemu.emulator(board)
        return qemu.Qemu(board)
    raise InputError(f"{name} does not run the C harness.")


def run(board: str, program: Program, output: Output, rows: Rows) -> NDArray[Any]:
    """One program's answers on a board."""
    target = choose(board)
    (image,) = target.build([program], output)
    with target.start(image) as harness:
        return harness.predict(image.slots[0], rows)
