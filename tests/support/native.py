"""Generated C, built by the host's compiler and called through ctypes."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np

WARNINGS = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]


class Built:
    """A Program's batch entry points. Any warning fails the build."""

    def __init__(self, program, flags=("-O1",), compiler="cc"):
        self.program = program
        with tempfile.TemporaryDirectory() as folder:
            for name, text in program.files.items():
                Path(folder, name).write_text(text, encoding="utf-8")
            sources = [name for name in program.files if name.endswith(".c")]
            command = [compiler, *WARNINGS, *flags, "-shared", "-fPIC", *sources, "-lm", "-o", "model.so"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr[:4000]
            self.library = ctypes.CDLL(str(Path(folder, "model.so")))

    def __call__(self, output, rows):
        rows = np.ascontiguousarray(rows, dtype=np.float32)
        shape = (len(rows), self.program.signature.outputs)
        answers = (
            np.full(len(rows), -1, np.int32) if output == "label" else np.full(shape, np.nan, np.float32)
        )
        entry = getattr(self.library, f"{self.program.name}_{output}_batch")
        entry(
            ctypes.c_void_p(rows.ctypes.data),
            ctypes.c_size_t(len(rows)),
            ctypes.c_void_p(answers.ctypes.data),
        )
        return answers

    def self_test(self):
        return getattr(self.library, f"{self.program.name}_self_test")()


def outputs_of(signature):
    return ("margins", "scores", "label") if signature.classes else ("margins", "scores")
