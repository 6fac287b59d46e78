"""The study's ten data sets, and the names of the models trained on them."""

import re
from dataclasses import dataclass
from typing import Literal

from watchybench.errors import InputError

DEPTHS = range(2, 11)


@dataclass(frozen=True)
class Dataset:
    key: str
    stem: str
    title: str
    rows: int
    features: int
    classes: int | None
    origin: Literal["bundled", "uci", "folder"]
    """Where the table comes from when the folder `WATCHYBENCH_DATA` lacks it."""
    uci_id: int | None = None

    @property
    def file_name(self) -> str:
        return f"{self.key}_{self.stem}.csv"


DATASETS = {
    entry.key: entry
    for entry in (
        Dataset("d0", "iris", "Iris", 150, 4, 3, "bundled"),
        Dataset("d1", "hayes_roth", "Hayes-Roth", 160, 4, 3, "bundled"),
        Dataset("d2", "shuttle", "Statlog Shuttle", 58_000, 7, 7, "bundled"),
        Dataset("d3", "glass", "Glass Identification", 214, 9, 6, "bundled"),
        Dataset("d4", "wine_quality", "Wine Quality (white)", 4_898, 11, 7, "uci", 186),
        Dataset("d5", "dry_bean", "Dry Bean", 13_611, 16, 7, "uci", 602),
        Dataset("d6", "automobile", "Automobile", 205, 25, 6, "bundled"),
        Dataset("d7", "ionosphere", "Ionosphere", 351, 34, 2, "bundled"),
        Dataset("d8", "satellite", "Statlog Satellite", 6_435, 36, 6, "bundled"),
        Dataset("d9", "anomaly", "ESA Anomaly", 262_081, 87, None, "folder"),
    )
}


@dataclass(frozen=True)
class StudyName:
    dataset: str
    depth: int
    strategy: str | None = None
    """As written: the caller checks that it exists."""

    def __str__(self) -> str:
        return f"{self.dataset}_depth{self.depth}" + (f"_{self.strategy}" if self.strategy else "")


def dataset(key: str) -> Dataset:
    if key not in DATASETS:
        raise InputError(
            f"There is no data set {key!r}. The data sets are d0 to d9: see `watchybench models`."
        )
    return DATASETS[key]


def parse(text: str) -> StudyName | None:
    """None if the text is not shaped like `d2_depth8[_mdd]`. An unknown set or depth is an error."""
    match = re.fullmatch(r"(d[0-9]{1,9})_depth([0-9]{1,9})(?:_([a-z0-9]+))?", text.lower())
    if not match:
        return None
    if int(match[2]) not in DEPTHS:
        raise InputError(
            f"There is no depth {match[2]}. Study models have depths {DEPTHS[0]} to {DEPTHS[-1]}."
        )
    return StudyName(dataset(match[1]).key, int(match[2]), match[3])
