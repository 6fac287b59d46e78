"""The parts of benchmarks/training.py."""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from watchybench import cache, training


def train(table: Path, out: Path, options: str) -> dict[str, Any]:
    """The command's report, with its wall-clock and CPU seconds from start to exit."""
    command = [sys.executable, "-m", "watchybench", "train", "--data", str(table), "--out", str(out)]
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run([*command, "--label", "label", "--json", *options.split()], capture_output=True)
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout) | {"seconds": seconds, "cpu": sum(after[:2]) - sum(before[:2])}


def kept(table: Path, options: str) -> Path:
    """A model that is trained once, and again when the recipes change."""
    recipes = sorted(Path(training.__file__).parent.glob("*.py"))
    key = cache.digest(table.read_bytes(), options, *map(Path.read_bytes, recipes))
    return cache.entry("benchmarks", key, lambda folder: train(table, folder / "model", options)) / "model"
