"""Child processes that never outlive the block that started them, even on Ctrl-C."""

import os
import select
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from watchybench.errors import ToolError

Command = Sequence[str | Path]


def kill(process: "subprocess.Popen[Any]") -> None:
    """Ends a process that `child` started, with its own children."""
    if process.poll() is not None:
        return
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def child(command: Command, **options: Any) -> Iterator["subprocess.Popen[Any]"]:
    """A process in a group of its own, whose output and errors share one pipe."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | options
    try:
        process = subprocess.Popen(command, start_new_session=True, **options)
    except OSError as error:
        raise ToolError(f"Cannot run {command[0]}: {error.strerror}. See `watchybench doctor`.") from error
    with process:
        try:
            yield process
        finally:
            kill(process)
            process.wait()


def output(command: Command, **options: Any) -> tuple[int, str]:
    """Runs a command to its end, and gives its exit status and everything it printed."""
    with child(command, encoding="utf-8", errors="replace", **options) as process:
        text = process.communicate()[0]
        return process.returncode, text


def require(what: str, command: Command, **options: Any) -> str:
    """A command's output. If it fails, the error says `what` failed, with its last line."""
    status, text = output(command, **options)
    if status:
        raise ToolError(f"{what} failed: {(text.strip().splitlines() or [f'exit status {status}'])[-1]}")
    return text


class PipeStream:
    """A harness on a child's standard input and output. Pipes lose nothing, so nothing is sent twice."""

    patience = 300.0
    attempts = 1

    def __init__(self, name: str, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin
        assert process.stdout
        self.name, self._process = name, process
        self._to, self._from = process.stdin.fileno(), process.stdout.fileno()

    def write(self, data: bytes) -> None:
        with suppress(BrokenPipeError):  # The next read finds the child's last words and its status.
            while data:
                data = data[os.write(self._to, data) :]

    def read(self, timeout: float) -> bytes:
        if not select.select([self._from], [], [], timeout)[0]:
            return b""
        if data := os.read(self._from, 1 << 16):
            return data
        status = self._process.wait()
        raise EOFError(signal.strsignal(-status) if status < 0 else f"exit status {status}")


@contextmanager
def piped(name: str, command: Command, **options: Any) -> Iterator[PipeStream]:
    with child(command, stdin=subprocess.PIPE, bufsize=0, **options) as process:
        yield PipeStream(name, process)
