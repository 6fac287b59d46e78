"""A search's validation quality against its cost."""

import io
from collections.abc import Mapping, Sequence

import matplotlib
from matplotlib.figure import Figure

from watchybench.training import quality
from watchybench.training.recipe import Made
from watchybench.training.saving import PLOT_WORDS

_AXES = {"model_bytes": "Estimated bytes", "instructions": "Estimated instructions a row"}


def svg(searches: Sequence[Made], metric: str, budgets: Mapping[str, float]) -> bytes:
    """A panel for each of `budgets`, which are keyed as costs are."""
    figure = Figure((5.6 * len(budgets), 4.2), layout="constrained")
    trials = [trial for made in searches for trial in made.trials]
    chosen = [made.chosen for made in searches if made.chosen]
    kinds = (
        ("Over a budget", [trial for trial in trials if not trial.fits], "#999999", "x", 24),
        ("Fits", [trial for trial in trials if trial.fits], "#0072b2", "o", 24),
        ("Chosen", chosen, "#d55e00", "*", 200),
    )
    for axes, (cost, budget) in zip(
        figure.subplots(1, len(budgets), squeeze=False)[0], budgets.items(), strict=True
    ):
        for title, some, colour, marker, size in kinds:
            known = [trial for trial in some if cost in trial.costs and metric in trial.validation]
            costs, values = [one.costs[cost] for one in known], [one.validation[metric] for one in known]
            axes.scatter(costs, values, size, colour, marker=marker, label=title)
        axes.axvline(budget, color="black", linestyle="--", linewidth=1, label="Budget")
        better = "lower" if metric in quality.LOSSES else "higher"
        axes.set(
            xscale="log",
            xlabel=_AXES[cost],
            ylabel=f"{quality.TITLES[metric]} {PLOT_WORDS}{better} is better)",
        )
        axes.legend()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "watchybench"}):
        figure.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()
