"""A Program, laid out for each build system."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

import jinja2

from watchybench.codegen.micropython.surface import is_taken
from watchybench.codegen.program import Program
from watchybench.codegen.text import c_identifier
from watchybench.errors import InputError

Files = dict[str, str]
"""Text by relative path."""

_TEMPLATES = Path(__file__).with_name("templates")
_LONGEST_NAME = 48
_TAKEN_NAMES = re.compile(
    "arduino|assert|ctype|endian|errno|features|float|immintrin|inttypes|limits|locale|malloc|math|memory|"
    "sdkconfig|signal|stdarg|stdbool|stddef|stdint|stdio|stdlib|string|strings|time|unistd|wchar",
    re.IGNORECASE,
)
"""A header by one of these names would hide the system's."""


def symbol_prefix(name: str, format: str = "c") -> str:
    """The name itself, if it is safe as a C identifier and as a header's or module's name. Else the
    nearest."""
    prefix = (name if re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) else c_identifier(name))[:_LONGEST_NAME]
    taken = _TAKEN_NAMES.fullmatch(prefix) or (format == "micropython" and is_taken(prefix))
    return f"{prefix}_model" if taken else prefix


def plain_c(program: Program) -> Files:
    return dict(program.files)


def esp_idf_component(program: Program) -> Files:
    header = f"{program.name}.h"
    files = {f"{'include' if name == header else 'src'}/{name}": text for name, text in program.files.items()}
    sources = sorted(path for path in files if path.endswith(".c"))
    return files | {
        "CMakeLists.txt": _render("CMakeLists.txt", program, sources=sources),
        "idf_component.yml": _render("idf_component.yml", program),
    }


def arduino_library(program: Program) -> Files:
    optimise = _render("optimise.c", program)
    files = {
        f"src/{name}": optimise + text if name.endswith(".c") else text
        for name, text in program.files.items()
    }
    return files | {
        "library.properties": _render("library.properties", program),
        "examples/Predict/Predict.ino": _render("Predict.ino", program),
    }


FORMATS: dict[str, Callable[[Program], Files]] = {
    "c": plain_c,
    "esp-idf": esp_idf_component,
    "arduino": arduino_library,
}


def check(name: str) -> None:
    if name not in (known := (*FORMATS, "micropython")):
        raise InputError(f"There is no format {name!r}. The formats are {', '.join(known)}.")


def _render(template: str, program: Program, **values: object) -> str:
    return (
        _templates()
        .get_template(f"{template}.j2")
        .render(program=program, name=program.name, NAME=program.name.upper(), **values)
    )


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
