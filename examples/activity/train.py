"""Trains the activity model, and exports it as activity.py.

    python train.py SAMPLES.csv OUT

SAMPLES.csv has the columns x, y, z (in g, 100 samples a second) and label. Each 1,000 rows are one recording.
"""

import argparse

import features
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedGroupKFold, cross_val_score

import watchybench

FILE_RATE, RECORDING_ROWS = 100, 1000


def windows(samples):
    """Each window's row, label and recording. They overlap, and none spans two recordings."""
    for first in range(0, len(samples), RECORDING_ROWS):
        recording = samples[first : first + RECORDING_ROWS : FILE_RATE // features.RATE]
        for start in range(0, len(recording) - features.WINDOW + 1, features.WINDOW // 4):
            window, row = recording[start : start + features.WINDOW], [0.0] * len(features.NAMES)
            features.fill(row, *(window[axis].tolist() for axis in "xyz"))
            yield row, window["label"].iloc[0], first


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("samples")
parser.add_argument("out")
paths = parser.parse_args()
rows, labels, recordings = zip(*windows(pd.read_csv(paths.samples)), strict=True)
table = pd.DataFrame(np.array(rows, np.float32), columns=features.NAMES)
model = HistGradientBoostingClassifier(max_iter=30, max_depth=3)
# Windows of one recording overlap, so a split by window would score the model on what it has seen.
folds = cross_val_score(model, table, np.array(labels), groups=recordings, cv=StratifiedGroupKFold(4))
print(f"Accuracy on recordings held out: {folds.mean():.1%} (folds {folds.min():.1%} to {folds.max():.1%})")
done = watchybench.export(model.fit(table, labels), paths.out, "micropython", name="activity", data=table)
print(f"Wrote {done.files[0]}, which takes {done.model_bytes / 1024:.0f} KiB of the heap.")
