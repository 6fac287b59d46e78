"""`watchybench export`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from watchybench.cli import options, terminal
from watchybench.sizes import format_size


def export(
    model: options.Model,
    format: Annotated[str, typer.Option("--format", metavar="F", help="c, esp-idf, arduino or micropython.")],
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder to write.")],
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="N", help="The prefix of the C symbols. [default: the model's name]"),
    ] = None,
    project: Annotated[
        bool,
        typer.Option("--project", help="With esp-idf: the whole test firmware, for idf.py or PlatformIO."),
    ] = False,
    native: Annotated[
        bool, typer.Option("--native", help="With micropython: the C as a native module, in place of viper.")
    ] = False,
    board: Annotated[
        str | None,
        typer.Option("--board", metavar="B", help="One of `watchybench boards`. [default: watchy-v3]"),
    ] = None,
    strategy: options.Strategy = None,
    partitions: options.Partitions = None,
    output: options.Output = None,
    data: options.Data = None,
    label: options.Label = None,
    flash: options.Flash = None,
    ram: options.Ram = None,
    tensors: options.Tensors = None,
    missing: options.Missing = None,
    trust_pickle: options.TrustPickle = False,
    json: options.Json = False,
) -> None:
    """Write a model as C, an ESP-IDF component, an Arduino library or a MicroPython module.

    It never overwrites a file that it did not write. --ram defaults to 16KiB, since the chip also runs
    your code, and for MicroPython to 48KiB of its heap.
    """
    from watchybench import api

    done = api.export(
        model,
        out,
        format,
        name=name,
        project=project,
        native=native,
        board=board,
        strategy=strategy,
        output=output,
        data=data,
        label=label,
        flash=flash,
        ram=ram,
        tensors=tensors,
        partitions=partitions,
        missing=missing,
        trust_pickle=trust_pickle,
    )
    board = board or ("micropython" if format == "micropython" and not native else api.DEFAULT_BOARD)
    for note in done.notes:
        terminal.say(note)
    if json:
        terminal.emit_json(asdict(done) | {"board": board, "files": list(map(str, done.files))})
        return
    count = f"{len(done.files)} files" if len(done.files) > 1 else done.files[0].name
    in_sram = f", {format_size(done.ram_bytes)} of it in SRAM" if done.ram_bytes else ""
    terminal.emit(f"Wrote {count} to {out}, as {done.strategy} for {board}.")
    if format == "micropython":
        terminal.emit(
            f"Copy the module to the device, import {done.name} and call {done.name}.{done.output}(): "
            f"about {format_size(done.model_bytes)} of its memory."
        )
        return
    if project:
        terminal.emit("Build it there with `idf.py build` or `pio run`.")
        return
    terminal.emit(
        f"Include {done.name}.h and call {done.name}_{done.output}(): "
        f"about {format_size(done.model_bytes)}{in_sram}."
    )
