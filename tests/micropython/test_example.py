"""The activity example, from training to the watch's loop, on made-up movements and a mock accelerometer."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from support import micropython

EXAMPLE = Path(__file__).parents[2] / "examples/activity"
SWINGS = {"rest": 0.02, "walk": 0.4, "jump": 2.0}
MOCK_WATCH = """
import sys, time
samples = open("samples", "rb")
class I2C:
    def __init__(self, number, sda, scl): self.registers = {}
    def writeto_mem(self, address, register, data): self.registers[register] = data[0]
    def readfrom_mem(self, address, register, size):
        assert (address, register, self.registers[0x7D], self.registers[0x41]) == (0x18, 0x12, 4, 1)
        return samples.read(size) or sys.exit()
class machine: I2C, Pin = I2C, int
class hurried: ticks_ms, ticks_add, ticks_diff, sleep_ms = time.ticks_ms, time.ticks_add, time.ticks_diff, int
sys.modules.update(machine=machine, time=hurried)
import watch
"""


def movement(swing, count, rate, rng):
    beat = swing * np.sin(2 * np.pi * np.arange(count) / rate + rng.random())
    return np.outer(beat, [1, 0.5, 0.2]) + rng.normal([0, 1, 0], 0.02, (count, 3))


def test_training_and_the_watchs_loop(tmp_path):
    rng = np.random.default_rng(0)
    recordings = [
        pd.DataFrame(movement(swing * rng.uniform(0.8, 1.2), 1000, 100, rng), columns=[*"xyz"]).assign(
            label=name
        )
        for name, swing in [*SWINGS.items()] * 4
    ]
    pd.concat(recordings).to_csv(tmp_path / "samples.csv", index=False)
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    subprocess.run([sys.executable, "train.py", "samples.csv", "."], cwd=tmp_path, check=True)
    worn = np.vstack([movement(swing, 100, 50, rng) for swing in SWINGS.values()])
    (worn * 8192).astype("<i2").tofile(tmp_path / "samples")
    assert micropython.run(tmp_path, MOCK_WATCH).split() == list(SWINGS)
