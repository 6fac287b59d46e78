"""What each link costs on a processor, and what choosing a label from the margins does.

Each processor has one TOML file here, named as its file in machines/ is. `benchmarks/links.py` writes it.
"""

import tomllib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from watchybench.machines import Machine


class LinkPrice(NamedTuple):
    """The instructions and the bytes that an entry point takes beyond the margins."""

    first: float
    """With one output, and margins of the usual size."""
    each: float
    """For each further output."""
    pair: float
    """For each pair of outputs. Only sorting has this."""
    worst: float
    """A bound for each output, whatever the margins."""
    bytes: int

    def instructions(self, outputs: int) -> float:
        return self.first + self.each * (outputs - 1) + self.pair * outputs * (outputs - 1) / 2

    def most_instructions(self, outputs: int) -> float:
        return self.worst * outputs + 3 * self.pair * outputs * (outputs - 1) / 2


@cache
def link_prices(machine: Machine) -> dict[str, LinkPrice]:
    """Returns the prices by name. A PC is priced as Xtensa, and a new chip with no file as RISC-V."""
    path = Path(__file__).with_name(f"{machine.name}.toml")
    if not path.exists():
        path = path.with_stem("riscv" if machine.is_chip else "xtensa")
    facts = tomllib.loads(path.read_text(encoding="utf-8"))
    return {name: LinkPrice(*figures) for name, figures in facts.items()}
