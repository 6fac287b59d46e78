"""A running MicroPython that takes code and files: a device through mpremote, or the unix port on pipes."""

import io
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any, Protocol

from watchybench.errors import DeviceError
from watchybench.targets import processes
from watchybench.targets.micropython import unix

_UNIX_LOOP = """\
import sys
while size := sys.stdin.readline():
    try:
        exec(sys.stdin.read(int(size)))
        print("\\x04")
    except Exception as error:
        print("\\x04" + repr(error))
"""
_SECONDS = 30
"""For one piece of code. Compiling a large module on a device is the slowest."""


class Session(Protocol):
    def run(self, code: str) -> str:
        """What the code printed. DeviceError if it raised."""

    def put(self, name: str, data: bytes) -> None:
        """Writes a file in the current folder."""

    def interrupt(self) -> None:
        """Makes it ready for more code, whatever it was doing."""


def _raised(last_line: str) -> DeviceError:
    if "MemoryError" in last_line:
        return DeviceError("MicroPython ran out of memory. Lower --ram, or try --strategy small.")
    return DeviceError(f"MicroPython raised {last_line}")


class _Unix:
    def __init__(self, process: "subprocess.Popen[str]", folder: Path) -> None:
        assert process.stdin
        assert process.stdout
        self._to, self._from, self._folder = process.stdin, process.stdout, folder

    def run(self, code: str) -> str:
        with suppress(BrokenPipeError):
            self._to.write(f"{len(code)}\n{code}")
            self._to.flush()
        printed: list[str] = []
        for line in self._from:
            if line == "\x04\n":
                return "".join(printed)
            if line.startswith("\x04"):
                raise _raised(line[1:].strip())
            printed.append(line)
        raise DeviceError(f"MicroPython's unix port ended. {''.join(printed[-1:]).strip()}".strip())

    def put(self, name: str, data: bytes) -> None:
        (self._folder / name).write_bytes(data)

    def interrupt(self) -> None:
        """Its folder is a temporary one, so there is nothing to save."""


@contextmanager
def unix_port(heap_bytes: int) -> Iterator[Session]:
    command = [unix.program(), "-X", f"heapsize={heap_bytes}", "-c", _UNIX_LOOP]
    options = {"stdin": subprocess.PIPE, "encoding": "utf-8", "errors": "replace"}
    with tempfile.TemporaryDirectory() as folder, processes.child(command, cwd=folder, **options) as process:
        yield _Unix(process, Path(folder))


@contextmanager
def _through_mpremote(port: str) -> Iterator[None]:
    """Its failures as ours. It also prints what a device said instead of a prompt."""
    from mpremote.transport import TransportError, TransportExecError

    try:
        with redirect_stdout(io.StringIO()):
            yield
    except TransportExecError as error:
        raise _raised(error.error_output.strip().rpartition("\n")[2]) from error
    except (TransportError, OSError) as error:
        advice = "Check that it runs MicroPython, and that no other program has the port."
        raise DeviceError(f"The device on {port} failed: {error}. {advice}") from error


class _Device:
    def __init__(self, transport: Any, port: str) -> None:
        self._transport, self._port = transport, port

    def run(self, code: str) -> str:
        from mpremote.transport import TransportExecError

        with _through_mpremote(self._port):
            printed, error = self._transport.exec_raw(code, timeout=_SECONDS)
            if error:
                raise TransportExecError(printed, error.decode(errors="replace"))
        return str(printed.decode(errors="replace"))

    def put(self, name: str, data: bytes) -> None:
        with _through_mpremote(self._port):
            self._transport.fs_writefile(name, data)

    def interrupt(self) -> None:
        with _through_mpremote(self._port):
            self._transport.enter_raw_repl(soft_reset=False)


@contextmanager
def device(port: str) -> Iterator[Session]:
    """It interrupts the running program, and leaves the device at its prompt."""
    from mpremote.transport_serial import SerialTransport

    with _through_mpremote(port):
        transport = SerialTransport(port)
    try:
        session = _Device(transport, port)
        session.interrupt()
        yield session
    finally:
        with suppress(OSError):
            transport.exit_raw_repl()
        with suppress(OSError):
            transport.close()
