"""Feeds one parser damaged input, and saves a file for each kind of fault that it finds.

    cd tests && ../.venv/bin/python -m fuzz TARGET SECONDS

SECONDS counts CPU time, and `--help` lists the targets. Bad input must get one of watchybench's own errors,
on one printable line. Any other exception or warning is a finding, and so is a crash, 2 GiB of memory or 10 s
of CPU time for one input. A model that is accepted must agree with its trainer, and compile. `harness` and
`loadable` need clang's libFuzzer, which counts its seconds by the clock.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path


def main():
    folder = Path(tempfile.mkdtemp(prefix="watchybench-fuzz-"))
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", WATCHYBENCH_CACHE=str(folder / "cache"))
    from fuzz import engine, harness, loadable
    from fuzz.targets import TARGETS

    parser = argparse.ArgumentParser(
        "fuzz", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("target", choices=[*TARGETS, "harness", "loadable"])
    parser.add_argument("seconds", type=int)
    asked = parser.parse_args()
    if asked.target == "harness":
        return harness.run(asked.seconds, folder)
    if asked.target == "loadable":
        return loadable.run(asked.seconds, folder)
    return engine.run(TARGETS[asked.target], asked.seconds, folder)


sys.exit(main())
