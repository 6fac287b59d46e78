"""Assembles a GCC for the ESP32-S3's instruction set from Debian 13's packages, compiling next to nothing.

Debian's GCC 13 for the ESP8266 takes another core's description from the library that XTENSA_GNU_CONFIG
names. That library is built here from firmware/emulator/ and QEMU's tables of the de233_fpu core.
"""

import shutil
from functools import partial
from pathlib import Path

from watchybench import progress
from watchybench.resources import FIRMWARE
from watchybench.targets import debian, processes, toolchain

_PACKAGES = ("gcc-xtensa-lx106", "binutils-xtensa-lx106", "picolibc-xtensa-lx106-elf", "libc6")
_GCC_SOURCE = "gcc-13-source"
_TRIPLET = "xtensa-lx106-elf"
_ROM_ROUTINES = """addsubsf3 mulsf3 divsf3 fixunssfsi floatsisf addsubdf3 muldf3 divdf3 fixdfsi fixunsdfsi
    floatsidf extendsfdf2 truncdfsf2 divsi3 udivsi3 modsi3 umodsi3 umulsidi3"""
"""The ESP8266 has these in ROM, so the packaged libgcc leaves them out. They become libsoftfp.a."""


def install() -> None:
    debian.set_up(toolchain.xtensa_folder(), [*_PACKAGES, _GCC_SOURCE], ["qemu"], _assemble)


def _assemble(top: Path, work: Path) -> None:
    for part in (work / "qemu", work / "libgcc", top / "lib"):
        part.mkdir()
    with progress.step("Assembling the Xtensa compiler"):
        _unpack(top, work)
        gcc = _one(top, f"root/usr/lib/gcc/{_TRIPLET}/13*")
        _build_core(top, work, gcc)
        _write_wrappers(top, gcc.relative_to(top))
        for routine in _ROM_ROUTINES.split():
            source = ["-I.", f"-DL_{routine}", "libgcc/lib1funcs.S"]
            _run(work, top / "bin/xtensa-s3-gcc", "-c", *source, "-o", f"{routine}.o")
        _run(work, top / "libexec/ar", "rcs", top / "lib/libsoftfp.a", *sorted(work.glob("*.o")))


def _unpack(top: Path, work: Path) -> None:
    for package in _PACKAGES:
        _run(work, "dpkg", "-x", _one(work, f"{package}_*.deb"), top / "root")
    _run(work, "dpkg", "-x", _one(work, f"{_GCC_SOURCE}_*.deb"), "gcc")
    archive = _one(work, "gcc/usr/src/gcc-13/gcc-13*.tar.xz")
    flat = ["--transform", "s,.*/,,", "*/libgcc/config/xtensa/*.[Sh]"]
    _run(work, "tar", "-xf", archive, "-C", "libgcc", "--wildcards", *flat)
    core = ["*/target/xtensa/core-de233_fpu/*", "*/xtensa/xtensa-isa*.h"]
    archive = _one(work, "qemu_*.orig.tar.xz")
    _run(work, "tar", "-xf", archive, "-C", "qemu", "--strip-components=1", "--wildcards", *core)


def _build_core(top: Path, work: Path, gcc: Path) -> None:
    for name in ("xtensa-config.h", "xtensa_core.c"):
        shutil.copy(FIRMWARE / "emulator" / name, work)
    (work / "core-de233_fpu").symlink_to("qemu/target/xtensa/core-de233_fpu")
    includes = [f"-I{gcc}/plugin/include", "-Iqemu/target/xtensa", "-Iqemu/include"]
    prelude = ["-DATTRIBUTE_UNUSED=", "-include", "stdint.h", "-include", "stddef.h"]
    files = ["xtensa_core.c", "-x", "c", "core-de233_fpu/xtensa-modules.c.inc", "-o", f"{top}/lib/esp32s3.so"]
    _run(work, "gcc", "-O1", "-w", "-shared", "-fPIC", *includes, *prelude, *files)


def _write_wrappers(top: Path, gcc: Path) -> None:
    prefix, libc = f"root/usr/bin/{_TRIPLET}", f"root/usr/lib/{_TRIPLET}"
    wrap = partial(debian.write_launcher, top, variables='XTENSA_GNU_CONFIG="$top/lib/esp32s3.so"')
    for tool in ("as", "ld", "ar"):
        wrap(f"libexec/{tool}", f"{prefix}-{tool}")
    for tool in ("cc1", "collect2"):
        wrap(f"libexec/{tool}", gcc / tool)
    for tool in ("nm", "objdump", "size"):
        wrap(f"bin/xtensa-s3-{tool}", f"{prefix}-{tool}")
    folders = f'-B"$top/libexec/" -B"$top/{gcc}/" -L"$top/lib" -L"$top/{libc}/lib"'
    wrap(
        "bin/xtensa-s3-gcc",
        f"{prefix}-gcc",
        f'{folders} -idirafter "$top/{libc}/include" -fno-use-linker-plugin',
    )


def _one(folder: Path, pattern: str) -> Path:
    return min(folder.glob(pattern))


def _run(work: Path, *command: str | Path) -> None:
    processes.require(f"Assembling the Xtensa compiler with {Path(command[0]).name}", command, cwd=work)
