"""Estimates flash-cache misses by running an image under the plugin in firmware/emulator/flash_cache.c.

The figures are for the steady state: a pass over the rows that follows another pass over the same rows.
"""

import re
import struct
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from watchybench.boards import Board
from watchybench.errors import ToolError
from watchybench.link.harness import Harness
from watchybench.link.image import Image, Slot
from watchybench.model.arrays import Rows
from watchybench.resources import FIRMWARE
from watchybench.targets import processes, toolchain
from watchybench.targets.target import CacheEstimate

_MARKS = struct.Struct("=4Q")
"""The last two reports: the harness reads its counter before and after the timed pass."""
_SYMBOLS = {"wb_flash_code": "code", "wb_flash_tables": "tables", "wb_port_ticks": "mark"}


def estimate(board: Board, qemu: Sequence[str], image: Image, slot: Slot, rows: Rows) -> CacheEstimate:
    """`qemu` is the command that runs the image."""
    options = _addresses(image.elf)
    for prefix, flash_cache in (("i", board.instruction_cache), ("d", board.data_cache)):
        if flash_cache:
            options |= {f"{prefix}_{name}": value for name, value in asdict(flash_cache).items()}
    with tempfile.TemporaryFile(buffering=0) as report:
        options["report"] = report.fileno()
        plugin = [
            "file=" + str(_plugin(qemu[0])).replace(",", ",,"),
            *(f"{k}={v}" for k, v in options.items()),
        ]
        command = [*qemu, "-plugin", ",".join(plugin)]
        with processes.piped(f"{board.name}'s cache model", command, pass_fds=[report.fileno()]) as stream:
            harness = Harness(stream, image)
            timer = harness.timer(slot, rows)
            instructions = float(timer.per_row.mean())
            harness.device.time(slot.number, timer.rows, 0)
        report.seek(-_MARKS.size, 2)
        code_before, tables_before, code, tables = _MARKS.unpack(report.read())
    code, tables = (code - code_before) / timer.rows, (tables - tables_before) / timer.rows
    return CacheEstimate(code, tables, instructions + (code + tables) * (board.miss_cycles or 0))


def _addresses(elf: Path) -> dict[str, int]:
    with elf.open("rb") as file:
        table = ELFFile(file).get_section_by_name(".symtab")
        assert isinstance(table, SymbolTableSection)
        first_global = table["sh_info"]
        symbols = map(table.get_symbol, range(first_global, table.num_symbols()))
        return {_SYMBOLS[symbol.name]: symbol["st_value"] for symbol in symbols if symbol.name in _SYMBOLS}


def _plugin(qemu: str) -> Path:
    compiler = toolchain.native()
    files = {"flash_cache.c": (FIRMWARE / "emulator" / "flash_cache.c").read_text(encoding="utf-8")}
    objects = compiler.objects(files, ["-fPIC", f"-DPLUGIN_VERSION={_plugin_version(qemu)}"])
    return compiler.link(objects, ["-shared"], "flash_cache.so")


@cache
def _plugin_version(qemu: str) -> int:
    """The oldest version of the plugin interface that this QEMU accepts."""
    found = re.search(r"version (\d+)", processes.require(f"Running {qemu}", [qemu, "--version"]))
    if not found:
        raise ToolError(f"{qemu} does not say which version it is.")
    return 2 if int(found[1]) >= 9 else 1
