"""`watchybench setup`: installs the tools that boards need."""

import shlex
import subprocess
import sys

import typer

from watchybench.cli import terminal
from watchybench.errors import ToolError

setup = typer.Typer(help="Install the tools that boards need.", no_args_is_help=True, rich_markup_mode=None)


@setup.command()
def emulator() -> None:
    """Install QEMU and the compilers for emu-s3 and emu-c3, from Debian's packages."""
    from watchybench.targets import debian, qemu, toolchain, xtensa_gcc

    packages = debian.missing(qemu.DEBIAN_PACKAGES)
    if packages or not (toolchain.xtensa_folder().is_dir() or debian.mirror()):
        for command in debian.install_commands(packages):
            terminal.say(f"Running {shlex.join(command)}")
            if subprocess.run(command, stdout=sys.stderr).returncode:
                raise ToolError(f"`{shlex.join(command)}` failed. Run it yourself, then this again.")
    xtensa_gcc.install()
    terminal.say(f"emu-s3 and emu-c3 are ready. The Xtensa compiler is in {toolchain.xtensa_folder()}.")
