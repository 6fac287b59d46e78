import json
from dataclasses import dataclass

import pytest

from watchybench.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def error(self):
        """The one line of a failure, which must come last."""
        (line,) = [line for line in self.err.splitlines() if line.startswith("error: ")]
        assert self.err.splitlines()[-1] == line
        return line


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    """Runs a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        capfd.readouterr()
        status = main([*line.split(), *map(str, more)])
        return Outcome(status, *capfd.readouterr())

    return run
