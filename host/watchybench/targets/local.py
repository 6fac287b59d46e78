"""Targets that this computer compiles, links and runs as a child process."""

import sys
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import islice
from pathlib import Path

from watchybench.emit.program import Program
from watchybench.link import loading
from watchybench.link.conversation import Stream
from watchybench.link.harness import Harness
from watchybench.link.image import Image, Slot
from watchybench.model.signature import Output
from watchybench.targets import firmware, host_compiler, linkmap, processes, toolchain
from watchybench.targets.target import Target
from watchybench.targets.toolchain import Source

_MAP = "image.map"
_LOADED_WORK_BYTES = 32768
GNU_LINK_FLAGS = ("-Wl,--gc-sections", f"-Wl,-Map={_MAP}")


class Local(Target):
    model_flags: tuple[str, ...] = ()

    @abstractmethod
    def harness_files(self) -> dict[str, str]: ...

    @abstractmethod
    def link_flags(self) -> list[str]: ...

    @abstractmethod
    def stream(self, image: Image) -> AbstractContextManager[Stream]:
        """Sets the image running, and gives the bytes to and from it."""

    @contextmanager
    def start(self, image: Image) -> Iterator[Harness]:
        with self.stream(image) as stream:
            yield Harness(stream, image)

    def build(
        self, programs: Sequence[Program], output: Output, partitions: Path | None = None
    ) -> list[Image]:
        return [self._image(group, output, self.harness_files()) for group in firmware.groups(programs)]

    def build_loader(self) -> Image:
        """Returns an image with no model, which takes a loadable one. It is built once, and then cached."""
        files = self.harness_files() | loading.harness_files()
        files["port_config.h"] += f"#define WB_LOADED_WORK_BYTES {_LOADED_WORK_BYTES}\n"
        return self._image([], "margins", files)

    def _image(self, programs: Sequence[Program], output: Output, files: dict[str, str]) -> Image:
        compiler, link_flags = toolchain.for_board(self.board), self.link_flags()
        hash = firmware.image_hash(programs, output, compiler.identity, *files.values(), *link_flags)
        files["image.c"] = firmware.image_source(programs, output, hash)
        # The emulators' linker script knows the harness's objects by this prefix.
        harness = [Source(f"wb_{s.name}", s.text, s.headers) for s in toolchain.sources(files)]
        models = [toolchain.sources(p.files, [*self.model_flags, *firmware.model_flags(p)]) for p in programs]
        objects = compiler.compile([*(source for model in models for source in model), *harness])
        elf = compiler.link(objects, link_flags, "image.elf")
        paths = map(str, objects)
        slots = (
            Slot(number, program, *_sizes(elf, program, set(islice(paths, len(model)))))
            for number, (program, model) in enumerate(zip(programs, models, strict=True))
        )
        return Image(elf, hash, output, tuple(slots))


def _sizes(elf: Path, program: Program, objects: set[str]) -> tuple[int, int]:
    """From the link map. With a linker other than GNU's, the code generator's own estimate."""
    link_map = elf.with_name(_MAP)
    text = link_map.read_text(encoding="utf-8", errors="replace") if link_map.exists() else ""
    linked = linkmap.sizes(text, objects.__contains__)
    return linked if linked[0] else (program.footprint.model_bytes, 0)


class Native(Local):
    def harness_files(self) -> dict[str, str]:
        return firmware.files("process") | firmware.files("windows" if sys.platform == "win32" else "linux")

    def link_flags(self) -> list[str]:
        if sys.platform == "darwin":
            return ["-Wl,-dead_strip", "-lm"]
        if sys.platform == "win32" or toolchain.native().command[0] == host_compiler.zig():
            return ["-Wl,--gc-sections", "-lm"]  # These linkers write no map that `linkmap` can read.
        return [*GNU_LINK_FLAGS, "-lm"]

    def stream(self, image: Image) -> AbstractContextManager[Stream]:
        return processes.piped("The native harness", [image.elf])
