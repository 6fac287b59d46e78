"""The chip's bootloader, through esptool. One connection holds the port from the first check to the reset."""

import base64
import json
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from watchybench import progress
from watchybench.errors import DeviceError
from watchybench.targets import processes
from watchybench.targets.esp32 import ports, project
from watchybench.targets.esp32.ports import Port

_PIECE = 64 * 1024
_RESET_SECONDS = 5


@dataclass(frozen=True)
class Chip:
    name: str
    mac: str
    flash_bytes: int
    """0 if the flash chip was not recognised."""
    secured: bool


class Loader:
    def __init__(self, port: Port, process: "subprocess.Popen[str]") -> None:
        self.port, self._process = port, process
        # After the buttons, only a watchdog reset makes a chip on its own USB port leave the bootloader.
        reset = "hard-reset" if port.native_usb is False else "watchdog-reset"
        with progress.step(f"Connecting to {port.name}"):
            self.chip = Chip(
                **self._call("connect", port.name, 0 if port.native_usb else project.BAUD, reset)
            )

    def md5(self) -> str:
        """Of the whole flash, worked out by the chip."""
        with progress.step("Checking what the flash holds"):
            return str(self._call("md5", self.chip.flash_bytes))

    def read(self) -> bytes:
        """The whole flash."""
        data = bytearray()
        with progress.step("Reading the flash", self.chip.flash_bytes) as advance:
            for offset in range(0, self.chip.flash_bytes, _PIECE):
                data += base64.b64decode(self._call("read", offset, _PIECE))
                advance(_PIECE)
        return bytes(data)

    def write(self, content: bytes, spans: Sequence[range]) -> None:
        """Writes these parts of `content` where they lie. The chip stays in its bootloader until
        `verified`."""
        with progress.step("Writing the flash", sum(map(len, spans))) as advance:
            for span in spans:
                for offset in span[::_PIECE]:
                    piece = content[offset : min(offset + _PIECE, span.stop)]
                    self._call("write", offset, base64.b64encode(piece).decode())
                    advance(len(piece))

    def verified(self) -> None:
        self._call("verified")

    def _call(self, method: str, *arguments: object) -> Any:
        assert self._process.stdin
        assert self._process.stdout
        with suppress(OSError):  # If esptool has died, the read below says so.
            self._process.stdin.write(json.dumps([method, *arguments]) + "\n")
            self._process.stdin.flush()
        reply = json.loads(self._process.stdout.readline() or '{"error": "esptool stopped."}')
        if "error" not in reply:
            return reply["result"]
        cause = " ".join(reply["error"].split("For troubleshooting")[0].split())
        if method != "connect":
            raise DeviceError(f"The board on {self.port.name} was lost: {cause.rstrip('.')}.")
        if opening := re.search(r"Could not open .*?exist\. \((.*)\)", cause):
            raise ports.open_failure(self.port.name, opening[1])
        raise DeviceError(f"No bootloader answers on {self.port.name} ({cause.rstrip('.')}). {ports.BUTTONS}")


@contextmanager
def connected(port: Port) -> Iterator[Loader]:
    """The chip in its bootloader. It runs its firmware again afterwards, unless that is half written."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("esptool_process.py"))]
    with processes.child(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield Loader(port, process)
        finally:
            with suppress(subprocess.TimeoutExpired, OSError):
                process.communicate(timeout=_RESET_SECONDS)
