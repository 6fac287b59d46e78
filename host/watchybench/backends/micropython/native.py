"""Wraps a model's C as a MicroPython native module, with glue code, a Python half and a Makefile."""

import re
from collections.abc import Mapping
from dataclasses import replace

from watchybench.backends.micropython import surface
from watchybench.emit.program import Program
from watchybench.emit.text import render
from watchybench.model.forest import Forest
from watchybench.model.links import Link
from watchybench.model.signature import Signature
from watchybench.signals.frontend import Frontend

GLUE_BYTES = 1024
"""The heap that a native module takes beside the model's C: its checks of arrays, and its Python."""
_STATIC = re.compile(r"^(?:\w\S* )*static [\w *]*?(\w+)[(\[]", re.MULTILINE)


def without_link(forest: Forest) -> Forest:
    """The link is applied in Python, since a native module cannot call the firmware's libm."""
    return replace(forest, signature=replace(forest.signature, link=Link()))


def _include_order(path: str) -> tuple[bool, str]:
    """A plan's packed fallback goes last, since GCC wants it declared before it is defined."""
    return path.endswith("_packed.c"), path


def _shared_statics(files: Mapping[str, str], path: str) -> list[str]:
    """Returns the static names that this file defines, and that another does too."""
    others = {name for other, text in files.items() if other != path for name in _STATIC.findall(text)}
    return sorted(others.intersection(_STATIC.findall(files[path])))


def files(
    program: Program, signature: Signature, architecture: str, frontend: Frontend | None = None
) -> dict[str, str]:
    """Returns the module's files. `program` is built without the link, and `signature` still has it."""
    name = program.name
    python = f"import math\n\n{surface.surface(signature)}"
    if frontend:
        values = {"name": name, "signature": signature, "frontend": frontend, "literal": surface.literal}
        python = render("native_samples.py.j2", **values, model=python)
    else:
        python = f"{surface.heading(name, signature)}\n{python}"
    # The glue includes every C file, so a header is reached once through each of them.
    model = {path: "#pragma once\n" * path.endswith(".h") + text for path, text in program.files.items()}
    sources = sorted((path for path in model if path.endswith(".c")), key=_include_order)
    glue = render(
        "module.c.j2",
        name=name,
        takes_samples=bool(frontend),
        classifies=bool(signature.classes),
        sources=sources,
        renamed=_shared_statics(model, sources[-1]),
    )
    makefile = render("Makefile.j2", name=name, architecture=architecture)
    return model | {f"{name}_module.c": glue, f"{name}_scores.py": python, "Makefile": makefile}
