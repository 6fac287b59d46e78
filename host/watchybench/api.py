"""The functions that Python users call. They print nothing, and raise WatchybenchError."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from watchybench import boards, subject
from watchybench.codegen import folds, network
from watchybench.codegen.micropython.native import without_link
from watchybench.codegen.program import Program
from watchybench.compiler.request import SHARED_RAM_BYTES, Request
from watchybench.errors import InputError
from watchybench.importers import archive
from watchybench.model.signature import Output
from watchybench.model.trained import Model
from watchybench.packaging import fit, folder, formats
from watchybench.partitions import table_path
from watchybench.predictor import Predictor
from watchybench.predictor.folded import FoldedPredictor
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
    model: object,
    data: Any = None,
    *,
    missing: float | None = None,
    trust_pickle: bool = False,
    n_jobs: int | None = None,
) -> Predictor | FoldedPredictor:
    """Compiles a live model, a model file or a study name to native code, or finds it in the cache.

    `data` is for typical rows, as in `export`. A PC's kernels do not depend on them, so it is not read.
    `n_jobs` bounds the threads of a large batch.
    """

    if isinstance(model, str | os.PathLike) and archive.is_at(Path(model)):
        trained = subject.load(model, None, missing).trained
        return FoldedPredictor(trained, n_jobs) if trained.folds else Predictor(trained.model, n_jobs=n_jobs)

    def load() -> Model:
        return subject.load(model, None, missing, trust_pickle).trained.model

    return Predictor.cached(model, repr((missing, trust_pickle)), load, n_jobs)


def export(
    model: object,
    out: str | os.PathLike[str],
    format: str = "c",
    *,
    name: str | None = None,
    project: bool = False,
    native: bool = False,
    board: str | None = None,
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
    formats.check(format)
    chip = boards.board(board or DEFAULT_BOARD)
    if project and format != "esp-idf":
        raise InputError("--project needs --format esp-idf.")
    if format != "micropython" and (native or chip.target == "micropython"):
        raise InputError(f"{'--native' if native else '--board micropython'} needs --format micropython.")
    chosen = subject.load(model, data, missing, trust_pickle, label=label)
    if format == "micropython" and chosen.trained.folds:
        raise InputError(folds.MICROPYTHON_REFUSAL)
    if format == "micropython" and chosen.is_network:
        raise InputError(network.MICROPYTHON_REFUSAL)
    prefix = formats.symbol_prefix(name or chosen.name, format)
    planned_for, compiled = boards.board("micropython") if format == "micropython" else chip, chosen
    if native:
        # All of a native module is loaded into the heap. The unix port runs the same C as a chip.
        flash = flash or ram or planned_for.deploy_ram_bytes
        planned_for = boards.board(DEFAULT_BOARD) if chip.isa == "host" else chip
        compiled = replace(chosen, trained=replace(chosen.trained, model=without_link(chosen.trained.forest)))
    request = shared_chip_request(chosen, planned_for, strategy, output, flash, ram, tensors, prefix)
    table = None if partitions is None else Path(partitions)
    program = fit.check(compiled.program, request, table).fitting_program(chosen.name)
    notes = (*chosen.notes, *chosen.float32_notes, *program.notes)
    if name and name != prefix:
        language = "MicroPython" if format == "micropython" else "C"
        notes += (f"The name {name!r} is not safe in {language}, so it became {prefix}.",)
    if format == "micropython":
        from watchybench.targets.micropython.export import native_module, viper_module

        contents, advice = (
            native_module(program, chosen.signature, chip)
            if native
            else viper_module(program, chip if board else None)
        )
        files, notes = folder.write(Path(out), prefix, contents), notes + advice
    elif program.exported:
        if format != "c":
            raise InputError("Tensors in a mapped file are for --format c.")
        data_files = {
            path: what.read_bytes() if isinstance(what, Path) else what
            for path, what in program.exported.items()
        }
        files = folder.write(Path(out), prefix, {**program.files, **data_files})
    else:
        lay_out = formats.FORMATS[format]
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
    default_ram = (board.target == "micropython" and board.deploy_ram_bytes) or SHARED_RAM_BYTES
    strategy = chosen.strategy_or_default(strategy)
    if tensors is not None and strategy != "tensor":
        raise InputError("--tensors needs --strategy tensor.")
    return Request(
        board,
        strategy,
        chosen.output_or_default(output),
        None if flash is None else parse_size(flash),
        default_ram if ram is None else parse_size(ram),
        tensors,
        name,
    )
