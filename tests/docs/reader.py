"""Follows a page's examples in the current folder, as its reader would."""

import re
import shutil
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np

from docs import command_line, not_run, promises, shell
from docs.pages import ROOT
from docs.promises import output_of
from support import micropython
from watchybench.cli import main
from watchybench.predictor import Predictor

_PROGRAMS = {"cat", "cc", "c++", "cmake", "cp", "g++", "gcc", "head", "ls", "make", "mkdir"}
_QUICKER = {"--seconds": 0, "--jobs": 1}
_STAND_INS = Path(__file__).with_name("stand_ins")


class Reader:
    def __init__(self, inputs, capfd):
        self._inputs, self._capfd = inputs, capfd
        self._variables = inputs.variables()
        self._device = Path(".device").absolute()
        """The files of a MicroPython board."""
        self._device.mkdir()
        Path(".venv/bin").mkdir(parents=True)
        Path(".venv/bin/activate").touch()
        shutil.copytree(ROOT / "examples", "examples")

    def follow(self, language, text):
        ways = {"sh": self._sh, "python": self._python, "c": self._c, "cpp": self._cpp, "text": self._text}
        assert language in ways, f"Give the block a language that is run here: {', '.join(ways)}."
        ways[language](text)

    def _text(self, text):
        assert not re.search(r"^(\$ )?watchybench [a-z]+", text, re.M), "Give commands the language sh."

    def _sh(self, text):
        shell.run(text, self._command)

    def _command(self, words):
        if not_run.command(words):
            return ""
        program, *rest = words
        label = dict(pairwise(words)).get("--label")
        for before, word in pairwise(words):
            if before != "--out":
                self._inputs.provide(Path(word), label)
        if program == "watchybench":
            return self._watchybench(rest)
        if program == "mpremote":
            return self._mpremote(rest)
        assert program in {*_PROGRAMS, "python"}, f"Allow {program} here, or list it in not_run.py."
        return output_of(sys.executable if program == "python" else program, *rest)

    def _watchybench(self, words):
        options = command_line.parse(words)
        self._capfd.readouterr()
        status = main([*words, *(f"{name}={value}" for name, value in _QUICKER.items() if name in options)])
        out, err = self._capfd.readouterr()
        assert status == 0, err + out
        promises.check(words[0], options, out, self._inputs)
        return out

    def _mpremote(self, words):
        """It needs a board. So files are copied to a folder, and a script to run need only be there."""
        for action, *paths in map(str.split, " ".join(words).split(" + ")):
            if action == "cp":
                assert paths.pop() == ":"
                for path in paths:
                    shutil.copy(path, self._device)
            else:
                assert action == "run"
                assert Path(*paths).is_file()
        return ""

    def _python(self, text):
        if not_run.python(text):
            return
        if set(re.findall(r"^import (\w+)", text, re.M)) & {path.stem for path in self._device.iterdir()}:
            assert bool(micropython.run(self._device, text)) == ("print(" in text)
            return
        for name in re.findall(r'"([\w.]+)"', text):
            self._inputs.provide(Path(name))
        before = set(Path().rglob("*"))
        exec(text, self._variables)
        if "export(" in text:
            assert set(Path().rglob("*")) > before
        for model in self._variables.values():
            if isinstance(model, Predictor) and "compile(booster" in text:
                x, booster = self._inputs.x, self._inputs.booster
                np.testing.assert_array_equal(model.predict(x), booster.predict(x))

    def _c(self, text):
        self._program("cc", "example.c", text)

    def _cpp(self, text):
        self._program("c++", "example.cpp", text)

    def _program(self, compiler, file, text):
        """It is linked with the exported models whose headers it includes, and run."""
        flags, objects = [f"-I{_STAND_INS}", "-Wall", "-Werror"], []
        for name in re.findall(r'#include [<"](\w+)\.h', text):
            if header := max(
                Path().glob(f"**/{name}.h"), key=lambda path: path.stat().st_mtime, default=None
            ):
                top = header.parents[header.parent.name == "include"]
                flags.append(f"-I{header.parent}")
                for source in top.rglob(f"{name}*.c"):
                    objects.append(f".{source.stem}.o")
                    output_of("cc", *flags, "-c", source, "-o", objects[-1])
        if "void loop(" in text:
            text = f'#include "arduino.h"\n{text}'
        elif "app_main(" in text:
            text += "int main(void) { app_main(); }\n"
        Path(file).write_text(text)
        output_of(compiler, *flags, file, *objects, "-lm", "-o", "example")
        printed = output_of("./example")
        assert bool(printed.strip()) == bool(re.search("print|puts", text))
        assert not re.search(r"self-test: -?[1-9]", printed)
