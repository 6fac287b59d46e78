"""`watchybench setup`: installs the tools that boards need."""

import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

import typer

from watchybench.cli import terminal
from watchybench.errors import ToolError

setup = typer.Typer(help="Install the tools that boards need.", no_args_is_help=True, rich_markup_mode=None)


@setup.command()
def emulator() -> None:
    """Install QEMU and the compilers for emu-s3 and emu-c3, from Debian's packages."""
    from watchybench.targets import qemu, toolchain, xtensa_gcc

    _apt_install(qemu.DEBIAN_PACKAGES, toolchain.xtensa_folder())
    xtensa_gcc.install()
    terminal.say(f"emu-s3 and emu-c3 are ready. The Xtensa compiler is in {toolchain.xtensa_folder()}.")


@setup.command()
def micropython() -> None:
    """Install MicroPython's unix port, and its sources for native modules, from Debian's packages."""
    from watchybench.targets.micropython import unix

    _apt_install(unix.DEBIAN_PACKAGES, unix.folder())
    unix.install()
    terminal.say(f"The unix port and MicroPython's sources are in {unix.folder()}.")


def _apt_install(wanted: Sequence[str], folder: Path) -> None:
    """It also updates apt's lists if `folder` is still to be filled from a mirror that they would name."""
    from watchybench.targets import debian

    packages = debian.missing(wanted)
    if packages or not (folder.is_dir() or debian.mirror()):
        for command in debian.install_commands(packages):
            terminal.say(f"Running {shlex.join(command)}")
            if subprocess.run(command, stdout=subprocess.DEVNULL).returncode:
                raise ToolError(f"`{shlex.join(command)}` failed. Run it yourself, then this again.")
