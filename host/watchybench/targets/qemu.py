"""The 32-bit emulated boards: a bare CPU in QEMU, which counts instructions exactly."""

from pathlib import Path

from watchybench import cache
from watchybench.link.image import Image, Slot
from watchybench.machines.timing import timing
from watchybench.model.arrays import Rows
from watchybench.resources import FIRMWARE
from watchybench.targets import emulated, firmware, processes
from watchybench.targets.local import GNU_LINK_FLAGS
from watchybench.targets.target import CacheEstimate

_PORT = FIRMWARE / "ports" / "qemu"
_OPTIONS = "-nodefaults -display none -nic none -semihosting-config enable=on,target=native"


class Qemu(emulated.Emulated):
    model_flags = ("-DWATCHYBENCH_SRAM",)

    def harness_files(self) -> dict[str, str]:
        start = emulated.facts(self.board).start_up
        return firmware.files("qemu") | {start: (_PORT / start).read_text(encoding="utf-8")}

    def link_flags(self) -> list[str]:
        machine = emulated.facts(self.board)
        script = (_PORT / machine.linker_script).read_bytes()
        # A copy named by its content, since a link is cached by its command.
        folder = cache.entry("scripts", cache.digest(script), lambda f: (f / "link.ld").write_bytes(script))
        layout = [f"-Wl,--defsym=wb_base={machine.base:#x}", "-T", str(folder / "link.ld")]
        return ["-nostdlib", *layout, *GNU_LINK_FLAGS, *machine.libraries.split()]

    @property
    def estimates_cache(self) -> bool:
        return timing(self.board.isa) is not None

    def flash_cache(self, image: Image, slot: Slot, rows: Rows) -> CacheEstimate | None:
        if not self.estimates_cache:
            return None
        from watchybench.targets import flash_cache  # It imports pyelftools, which is slow.

        return flash_cache.estimate(self.board, self.command(image.elf), image, slot, rows)

    def command(self, elf: Path) -> list[str]:
        options = f"{emulated.facts(self.board).options} {_OPTIONS}".split()
        return [emulated.program(self.board), *options, "-kernel", str(elf)]

    def version(self) -> str:
        path = emulated.program(self.board)
        return processes.require(f"Running {path}", [path, "--version"]).partition("\n")[0].partition(" (")[0]
