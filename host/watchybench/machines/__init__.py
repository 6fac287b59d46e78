"""Processors. Each has one TOML file here, and a board names its processor by that file's name.

The file holds all that the rest of the package knows about a processor: its limits, its compiler, its
emulator, and what each kind of generated code costs on it. There is no default processor.
"""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

from watchybench.errors import InputError
from watchybench.machines.prices import Price, Prices, Tally

FOLDER = Path(__file__).parent
MachineKind = Literal["chip", "pc", "micropython"]


@dataclass(frozen=True)
class Compiler:
    program: str
    options: list[str]
    """These are needed both to compile and to link."""
    flags: list[str]
    """These are only for compiling."""


@dataclass(frozen=True)
class Emulator:
    program: str
    options: str
    base: int
    """The address at which the emulated memory starts."""
    libraries: str
    """The linker's options for the C library and the compiler's routines."""
    debian_packages: list[str]
    """`setup emulator` installs these, for the emulator and the compiler."""
    start_up: str = ""
    linker_script: str = "link.ld"
    """For QEMU, these two are files in firmware/ports/qemu."""


@dataclass(frozen=True, eq=False)
class Machine:
    name: str
    description: str
    kind: MachineKind
    """This decides which back ends can run on it."""
    price_lists: Mapping[str, Prices] = field(default_factory=dict)
    own_price_lists: tuple[str, ...] = ()
    """These are the lists in its own file. The rest come from the processor that `prices_like` names."""
    registers: int = 0
    """How many registers generated code is free to use."""
    saved_registers: int = 0
    """How many of those a function must save before it uses them."""
    has_high_registers: bool = False
    """Thumb has these. They cannot load a constant, so generated code keeps its constants out of them."""
    branch_reach: int = 0
    """How many bytes a conditional branch can skip."""
    jump_reach: int = 0
    """How many bytes the short form of a jump can skip. Where it is 0, estimates ignore a jump's distance."""
    load_reach: int = 0
    """A load from this many bytes into a row, or more, needs a longer form. With 0, none does."""
    budget_share: float = 1.0
    """The size of code is an estimate, so a plan fills only this share of a budget."""
    flash_function_bytes: int = 24 * 1024
    """A function in flash may be this large. Small ones reach their constants on Xtensa, and compile quickly
    side by side. But a path forgets all that it knows at the end of each, so large ones run faster."""
    interpreter_doubt_bytes: int = 0
    """The packed form may be this much larger than its estimate. It is 0 where the prices are bounds."""
    code_scale: float = 1.0
    """The code for the features of samples is this many times as large as on the ESP32s."""
    runs_from_sram: bool = True
    """Whether hot code and tables are copied to SRAM. If not, all of a model stays in flash."""
    word_bits: int = 32
    """Below 32, an `int` has 16 bits, a `double` is a float, and flash has addresses of its own."""
    back_ends: list[str] | None = None
    """Only the code in these folders of backends/ suits it. With None, all does."""
    arduino_architectures: list[str] = field(default_factory=list)
    """These are the names of Arduino's cores for chips of this kind."""
    compiler: Compiler | None = None
    """It is None for this computer, whose compiler is looked for."""
    emulator: Emulator | None = None

    @property
    def is_chip(self) -> bool:
        return self.kind == "chip"

    def suits(self, back_end: str) -> bool:
        return self.back_ends is None or back_end in self.back_ends

    def prices(self, back_end: str) -> Prices:
        """Returns a back end's own prices, together with those that all back ends share."""
        return {**self.price_lists["shared"], **self.price_lists[back_end]}

    def instructions(self, tallies: Mapping[str, Tally]) -> float:
        """Returns the instructions for an average row, given tallies by the names of their price lists."""
        return sum(tally.instructions(self.prices(name)) for name, tally in tallies.items())


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.toml"))


@cache
def machine(name: str) -> Machine:
    if name not in names():
        raise InputError(f"There is no processor {name!r}. The processors are {', '.join(names())}.")
    facts: dict[str, Any] = tomllib.loads((FOLDER / f"{name}.toml").read_text(encoding="utf-8"))
    price_lists = dict(machine(facts.pop("prices_like")).price_lists) if "prices_like" in facts else {}
    own = facts.pop("prices", {})
    for back_end, prices in own.items():
        price_lists[back_end] = {part: Price(*pair) for part, pair in prices.items()}
    for key, record in ("compiler", Compiler), ("emulator", Emulator):
        if key in facts:
            facts[key] = record(**facts[key])
    return Machine(name, price_lists=price_lists, own_price_lists=tuple(own), **facts)
