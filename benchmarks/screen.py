"""Runs a command on a terminal. As a script, it draws a frame of `deploy`'s live view in docs/live.svg.

python benchmarks/screen.py
"""

import os
import pty
import re
import subprocess
import sys
import time
from contextlib import suppress
from io import StringIO
from pathlib import Path

from rich.console import Console
from rich.text import Text

DEPLOY = "deploy --model d2_depth8_mdd --board emu-s3"
COLUMNS = 84
PICTURE = Path(__file__).parents[1] / "docs" / "live.svg"
_ERASE = re.compile(r"\r\x1b\[2K(?:\x1b\[1A\x1b\[2K)*")


def recorded(arguments: str, folder: Path, variables: dict[str, str]) -> list[tuple[float, bytes]]:
    """What it wrote and after how many seconds. The last entry is empty, and marks its end."""
    screen, terminal = pty.openpty()
    started, written = time.perf_counter(), []
    process = subprocess.Popen(
        [sys.executable, "-m", "watchybench", *arguments.split()],
        cwd=folder,
        env=os.environ | {"TERM": "xterm", "COLUMNS": str(COLUMNS)} | variables,
        stdin=subprocess.DEVNULL,
        stdout=terminal,
        stderr=terminal,
    )
    os.close(terminal)
    with suppress(OSError), open(screen, "rb", buffering=0) as reader:  # Linux ends a pty with EIO.
        while more := reader.read(1 << 16):
            written.append((time.perf_counter() - started, more))
    if process.wait():
        sys.exit(f"{arguments}: {_text(written)[-1000:]}")
    return [*written, (time.perf_counter() - started, b"")]


def _text(written: list[tuple[float, bytes]]) -> str:
    return b"".join(part for _, part in written).decode(errors="replace")


def main() -> None:
    *frames, _report = _ERASE.split(_text(recorded(DEPLOY, Path(), {})))
    frame = [frame for frame in frames if "predictions/s" in frame][-1]
    console = Console(record=True, width=COLUMNS, file=StringIO())
    console.print(f"$ watchybench {DEPLOY}", highlight=False)
    console.print(Text.from_ansi(frame.replace("\r", "")))
    picture = console.export_svg(title="", unique_id="live")
    PICTURE.write_text(re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL), encoding="utf-8")


if __name__ == "__main__":
    main()
