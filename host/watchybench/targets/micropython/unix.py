"""MicroPython's unix port and its sources: finding them, and setting them up from Debian 13's packages.

Debian 12 has no such package, so the program is started through Debian 13's own loader and libraries.
"""

import os
import shutil
from pathlib import Path

from watchybench.errors import ToolError
from watchybench.targets import debian, processes, toolchain

SETUP_HINT = "Run `watchybench setup micropython`."
DEBIAN_PACKAGES = ("gcc", "libc6-dev", "make", "xz-utils")
_PACKAGES = ("micropython", "libc6", "libffi8", "libmbedcrypto16", "libmbedtls21", "libmbedx509-7")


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
    debian.set_up(folder(), _PACKAGES, ["micropython"], _unpack)


def _unpack(top: Path, work: Path) -> None:
    (top / "source").mkdir()
    for package in work.glob("*.deb"):
        processes.require("Unpacking MicroPython", ["dpkg", "-x", package, top / "root"])
    tar: processes.Command = ["tar", "-xf", min(work.glob("*.orig.tar.*")), "--strip-components=1"]
    processes.require("Unpacking MicroPython's sources", tar, cwd=top / "source")
    debian.write_launcher(top, "bin/micropython", "root/usr/bin/micropython")
