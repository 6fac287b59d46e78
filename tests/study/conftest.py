import csv

import pytest

from cli.conftest import run  # noqa: F401


@pytest.fixture
def cells():
    """A results file, read with no code of ours, by data set, depth, strategy and board."""

    def cells(path):
        with open(path, newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        return {(row["dataset"], int(row["depth"]), row["strategy"], row["board"]): row for row in rows}

    return cells
