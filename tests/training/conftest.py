import numpy as np
import pandas as pd
import pytest

from cli.conftest import run  # noqa: F401


@pytest.fixture
def table(tmp_path):
    """Writes rows.csv: `label` follows from the numbers a and b and the text column `colour`."""

    def table(count=400, change=lambda frame: frame, **options):
        random = np.random.default_rng(0)
        a, b, noise = random.normal(size=(3, count)).round(3)
        colour = random.choice(["red", "green", "blue"], count)
        amount = a + b * (a > 0) + 2 * (colour == "green") + 0.2 * noise
        frame = pd.DataFrame({"a": a, "b": b, "colour": colour, "label": np.where(amount > 0.7, "yes", "no")})
        frame.loc[::17, "b"] = np.nan
        frame.loc[::23, "colour"] = None
        frame.attrs["amount"] = tuple(amount)
        frame = change(frame)
        frame.to_csv(tmp_path / "rows.csv", index=False, **options)
        return frame

    return table
