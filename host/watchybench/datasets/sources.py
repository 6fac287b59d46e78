"""Finds a study table: in the user's folder, else in the package, else at UCI."""

import os
from pathlib import Path

import pandas as pd

from watchybench import cache, progress
from watchybench.datasets.catalog import Dataset, dataset
from watchybench.errors import InputError

LABEL = "label"
_BUNDLED = Path(__file__).parent / "bundled"


def _download(wanted: Dataset, folder: Path) -> None:
    import ucimlrepo

    with progress.step(f"Downloading {wanted.title} from UCI"):
        try:
            data = ucimlrepo.fetch_ucirepo(id=wanted.uci_id).data
        except Exception as error:  # Its failures share no narrower type.
            raise InputError(
                f"Cannot download {wanted.title} from UCI ({error}). "
                f"Put {wanted.file_name} in a folder, and name that folder in WATCHYBENCH_DATA."
            ) from error
    found = data.features.assign(**{LABEL: data.targets.iloc[:, 0]})
    if "color" in data.original:
        found = found[data.original["color"] == "white"]
    if found.shape != (wanted.rows, wanted.features + 1):
        raise InputError(
            f"UCI sent {len(found):,} rows of {found.shape[1] - 1} features for {wanted.title}, "
            f"not the study's {wanted.rows:,} of {wanted.features}."
        )
    found.to_csv(folder / wanted.file_name, index=False)


def _users(wanted: Dataset) -> Path | None:
    if not (folder := os.environ.get("WATCHYBENCH_DATA")):
        return None
    if not Path(folder).is_dir():
        raise InputError(f"WATCHYBENCH_DATA names {folder}, which is not a folder.")
    patterns = f"{wanted.file_name}*", f"{wanted.key}_*.csv"
    return next((path for pattern in patterns for path in sorted(Path(folder).glob(pattern))), None)


def _ours(wanted: Dataset) -> Path:
    if wanted.origin == "bundled":
        return _BUNDLED / f"{wanted.file_name}.xz"
    if wanted.origin == "uci":
        return cache.entry("tables", wanted.key, lambda draft: _download(wanted, draft)) / wanted.file_name
    raise InputError(
        f"{wanted.key} is not bundled. Get the ESA Anomaly Dataset (DOI 10.5281/zenodo.12528696; Mission 1, "
        f"the 3_months split), and save it as {wanted.file_name}, label last, in the folder WATCHYBENCH_DATA."
    )


def table(key: str) -> pd.DataFrame:
    """The data set's features, then its label."""
    wanted = dataset(key)
    if path := _users(wanted):
        from watchybench import tables  # It reads a table however it was saved, but is slow to import.

        return tables.read_frame(path)
    return pd.read_csv(_ours(wanted), na_values="?", low_memory=False)
