"""`train` against its targets.

python benchmarks/training.py FOLDER [PART ...]

FOLDER holds magic.csv, higgs_sample.csv and wrist_exercise.csv. The parts, all by default:

tensors    quality and lookups against time, beside CatBoost's exported C++; writes docs/tensors.svg
chip       an ensemble under 96 KiB on emu-s3
budget     the search at 16 KiB against the paper's nine forests, and its time on 20,000 rows
parallel   16 folds in one process and in two, and one model on more threads

Models whose training is not timed are kept in watchybench's cache.
"""

import sys
from pathlib import Path

from train import budget, scaling, triggers

PARTS = {"tensors": triggers.race, "chip": triggers.chip, "budget": budget.main, "parallel": scaling.main}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= PARTS.keys():
        sys.exit(__doc__)
    for part in sys.argv[2:] or PARTS:
        print(f"\n{part}", flush=True)
        PARTS[part](Path(sys.argv[1]))
