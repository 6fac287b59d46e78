"""MicroPython's unix port and its sources: finding them, and setting them up from Debian 13's packages.

Debian 12 has no such package, so the program is started through Debian 13's own loader and libraries.
"""

import os
import shutil
from pathlib import Path

from filelock import FileLock

from watchybench.errors import ToolError
from watchybench.targets import debian, processes, toolchain

SETUP_HINT = "Run `watchybench setup micropython`."
DEBIAN_PACKAGES = ("gcc", "libc6-dev", "make", "xz-utils")
_PACKAGES = ("micropython", "libc6", "libffi8", "libmbedcrypto16", "libmbedtls21", "libmbedx509-7")
_WRAPPER = """#!/bin/sh
top=${{0%/*}}/..
exec "$top/{loader}" --library-path "$top/{loader.parent}" "$top/root/usr/bin/micropython" "$@"
"""


def folder() -> Path:
    return toolchain.xtensa_folder().with_name("micropython-1")


def program() -> str:
    """`micropython` on the PATH, else the one that was set up."""
    if found := shutil.which("micropython") or shutil.which("micropython", path=folder() / "bin"):
        return found
    raise ToolError(f"MicroPython's unix port is not installed. {SETUP_HINT}")


def sources() -> Path | None:
    """`MPY_DIR`, else those that were set up."""
    if named := os.environ.get("MPY_DIR"):
        if not Path(named, "py/dynruntime.mk").is_file():
            raise ToolError(f"MPY_DIR is {named}, which does not hold MicroPython's sources.")
        return Path(named).absolute()
    return folder() / "source" if folder().is_dir() else None


def install() -> None:
    """Whole or not at all."""
    folder().parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder().with_suffix(".lock")):
        if folder().is_dir():
            return
        draft = folder().with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        try:
            _unpack(draft, draft / "work")
            shutil.rmtree(draft / "work")
            draft.rename(folder())
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _unpack(top: Path, work: Path) -> None:
    for part in (work, top / "bin", top / "source"):
        part.mkdir(parents=True)
    debian.fetch_trixie(work, _PACKAGES, ["micropython"])
    for package in work.glob("*.deb"):
        processes.require("Unpacking MicroPython", ["dpkg", "-x", package, top / "root"])
    tar: processes.Command = ["tar", "-xf", min(work.glob("*.orig.tar.*")), "--strip-components=1"]
    processes.require("Unpacking MicroPython's sources", tar, cwd=top / "source")
    loader = min(top.glob("root/usr/lib/*-linux-gnu/ld-linux*.so.?")).relative_to(top)
    (top / "bin/micropython").write_text(_WRAPPER.format(loader=loader), encoding="utf-8")
    (top / "bin/micropython").chmod(0o755)
