"""Times the command line as a user meets it, from an empty cache: python benchmarks/commands.py

The exit status is 1 if a target is missed.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

ROWS, COLUMNS = 1_000_000, 30
DEPLOY = "deploy --model d2_depth8_mdd --board emu-s3"
CASES = [
    # Title, arguments, and the most seconds and MB.
    ("--help", "--help", 0.3, None),
    ("deploy, first time", DEPLOY, 90, None),
    ("deploy, again", DEPLOY, 10, None),
    ("predict: XGBoost, first time, 10 rows", "predict --model xgboost.json --data few.csv", None, None),
    ("predict: XGBoost, CSV", "predict --model xgboost.json --data rows.csv", 5, 500),
    ("predict: XGBoost, Parquet", "predict --model xgboost.json --data rows.parquet", 5, 500),
    ("predict: XGBoost, .npy", "predict --model xgboost.json --data rows.npy", 5, 500),
    ("predict: LightGBM, first time, 10 rows", "predict --model lightgbm.txt --data few.csv", None, None),
    (
        "predict: LightGBM, CSV, scores",
        "predict --model lightgbm.txt --data rows.csv --output scores",
        5,
        500,
    ),
]


def write_inputs(folder: Path) -> None:
    """Each library's default 100 trees, and float64 rows with all their digits: 590 MB as CSV."""
    import lightgbm
    import numpy as np
    import pandas as pd
    import pyarrow.csv
    import xgboost

    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(ROWS, COLUMNS))).add_prefix("c")
    x = rows[:10_000]
    y = (x.c0 * x.c1 + x.c2 + np.sin(3 * x.c3) + random.normal(size=len(x)) > 0).astype(int)
    xgboost.XGBClassifier().fit(x, y).save_model(folder / "xgboost.json")
    lightgbm.LGBMClassifier(verbose=-1).fit(x, y).booster_.save_model(folder / "lightgbm.txt")
    pyarrow.csv.write_csv(pyarrow.Table.from_pandas(rows), folder / "rows.csv")
    rows.to_parquet(folder / "rows.parquet")
    rows[:10].to_csv(folder / "few.csv", index=False)
    np.save(folder / "rows.npy", rows.to_numpy())


def measure(arguments: str, folder: Path) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds, and the peak MB of the largest process."""
    environment = os.environ | {"WATCHYBENCH_CACHE": str(folder / "cache")}
    command = [sys.executable, "-m", "watchybench", *arguments.split()]
    started = time.perf_counter()
    with (folder / "out").open("wb") as out, (folder / "err").open("wb") as err:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit((folder / "err").read_text())
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main() -> int:
    missed = False
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # In a process of its own, since a child's peak memory starts at its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_inputs, folder).result()
        print(f"{'':42}{'seconds':>8}{'CPU':>8}{'MB':>6}  target")
        for title, arguments, most_seconds, most_megabytes in CASES:
            seconds, cpu, megabytes = measure(arguments, folder)
            over = seconds > (most_seconds or seconds) or megabytes > (most_megabytes or megabytes)
            target = [
                f"{most} {unit}" for most, unit in ((most_seconds, "s"), (most_megabytes, "MB")) if most
            ]
            print(
                f"{title:42}{seconds:8.2f}{cpu:8.2f}{megabytes:6.0f}  {', '.join(target)}{'  MISSED' * over}"
            )
            missed |= over
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
