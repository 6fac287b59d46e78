"""The functions that Python users call. They print nothing, and raise WatchybenchError."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from watchybench import boards, subject
from watchybench.codegen.program import Program
from watchybench.compiler.request import SHARED_RAM_BYTES, Request
from watchybench.errors import InputError
from watchybench.model.signature import Output
from watchybench.packaging import fit, folder, formats
from watchybench.partitions import table_path
from watchybench.predictor import Predictor
from watchybench.sizes import parse_size

DEFAULT_BOARD = "watchy-v3"
Size = int | str | None
"""Bytes, or text such as "96KiB"."""


@dataclass(frozen=True)
class Exported:
    name: str
    """The prefix of the C symbols."""
    strategy: str
    output: Output
    files: list[Path]
    model_bytes: int
    """Estimated, for the entry point `output`."""
    ram_bytes: int
    float32_changes: int
    """How many rows of `data` reach another leaf once they are rounded to the float32 that C takes."""
    notes: tuple[str, ...]


def compile(
    model: object, data: Any = None, *, missing: float | None = None, trust_pickle: bool = False
) -> Predictor:
    """Compiles a live model, a model file or a study name to native code, or finds it in the cache.

    `data` holds typical rows, as a path, frame or array. They tune the speed, never the answers.
    """
    chosen = subject.load(model, data, missing, trust_pickle)
    return Predictor(chosen.trained.model, chosen.profile)


def export(
    model: object,
    out: str | os.PathLike[str],
    format: str = "c",
    *,
    name: str | None = None,
    project: bool = False,
    board: str = DEFAULT_BOARD,
    strategy: str | None = None,
    output: Output | None = None,
    data: Any = None,
    label: str | None = None,
    flash: Size = None,
    ram: Size = None,
    tensors: int | None = None,
    partitions: str | os.PathLike[str] | None = None,
    missing: float | None = None,
    trust_pickle: bool = False,
) -> Exported:
    """Writes the model as source code in the folder `out`. The arguments are those of the command."""
    lay_out, chip = formats.layout(format), boards.board(board)
    if project and format != "esp-idf":
        raise InputError("--project needs --format esp-idf.")
    chosen = subject.load(model, data, missing, trust_pickle, label=label)
    prefix = formats.symbol_prefix(name or chosen.name)
    request = shared_chip_request(chosen, chip, strategy, output, flash, ram, tensors, prefix)
    table = None if partitions is None else Path(partitions)
    program = fit.check(chosen.program, request, table).fitting_program(chosen.name)
    renamed = (
        [f"The name {name!r} is not safe in C, so it became {prefix}."] if name and name != prefix else []
    )
    notes = (*chosen.notes, *chosen.float32_notes, *renamed, *program.notes)
    files = folder.write(
        Path(out), prefix, _project(program, request, table) if project else lay_out(program)
    )
    size = program.footprint
    return Exported(
        prefix,
        request.strategy,
        request.output,
        files,
        size.model_bytes,
        size.ram_bytes,
        chosen.float32_changes,
        notes,
    )


def _project(program: Program, request: Request, table: Path | None) -> formats.Files:
    """The firmware that `deploy` would flash."""
    from watchybench.targets.esp32 import project

    project.wiring(request.board)
    text = (table or table_path(request.board)).read_text(encoding="utf-8-sig", errors="replace")
    return project.files(request.board, [program], request.output, text)


def shared_chip_request(
    chosen: subject.Subject,
    board: boards.Board,
    strategy: str | None,
    output: Output | None,
    flash: Size,
    ram: Size,
    tensors: int | None,
    name: str,
) -> Request:
    """The request of `export` and `fit`, whose code shares a chip with the user's."""
    if board.target == "micropython":
        raise InputError("The board micropython runs no C. Name the chip, such as --board watchy-v3.")
    strategy = chosen.strategy_or_default(strategy)
    if tensors is not None and strategy != "tensor":
        raise InputError("--tensors needs --strategy tensor.")
    return Request(
        board,
        strategy,
        chosen.output_or_default(output),
        None if flash is None else parse_size(flash),
        SHARED_RAM_BYTES if ram is None else parse_size(ram),
        tensors,
        name,
    )
