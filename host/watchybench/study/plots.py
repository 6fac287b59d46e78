"""The report's plots, as SVG. A plot whose cells were not run is left out."""

import io
import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from watchybench.sizes import KIB
from watchybench.study import paper
from watchybench.study.grid import Grid, Measure

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "watchybench",
    "text.parse_math": False,  # A dollar in a user's name is a dollar.
    "text.usetex": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}
_LOOKS = {
    "fast": ("#d55e00", "o"),
    "small": ("#009e73", "s"),
    "bdt": ("#0072b2", "v"),
    "mdd": ("#e69f00", "^"),
    "baseline": ("#000000", "P"),
    "multiway": ("#cc79a7", "D"),
    "tensor": ("#56b4e9", "X"),
    "naive": ("#8c6d31", "<"),
}
_OTHER_LOOK = ("#777777", ">")
_WIDTH = 9.0
_NAME_LENGTH = 22


@dataclass(frozen=True)
class Plot:
    name: str
    """Its file's stem."""
    caption: str
    svg: str


def draw(grid: Grid) -> dict[str, list[Plot]]:
    """By the report's section."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser's fonts draw the text.
        first = [found[0] for board in grid.boards if (found := grid.measures(board))]
        return {
            "strategies": [plot for one in first for plot in (*_trade_off(grid, one), _by_depth(grid, one))],
            "paper": [*_depths(grid), *_speeds(grid)],
            "cache": list(_cache_check(grid)),
        }


def _plot(name: str, caption: str, figure: Figure) -> Plot:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return Plot(name, caption, text.getvalue()[text.getvalue().index("<svg") :])


def _name(dataset: str) -> str:
    name = "".join(char if char.isprintable() else "?" for char in dataset)
    return name if len(name) <= _NAME_LENGTH else f"{name[: _NAME_LENGTH - 9]}…{name[-8:]}"


def _logarithmic(axes: Axes, which: str) -> None:
    """With plain numbers. Call it once the data is in."""

    def plain(value: float, position: int) -> str:
        return f"{value / 1e6:,g}M" if value >= 1e6 else f"{value:,g}"

    for letter in which:
        axes.set(**{f"{letter}scale": "log"})
        axis = axes.xaxis if letter == "x" else axes.yaxis
        low, high = sorted(axis.get_view_interval())
        steps = (1,) if high > 500 * low else (1, 2, 5) if high > 10 * low else (1, 1.5, 2, 3, 4, 5, 7)
        axis.set_major_locator(ticker.LogLocator(subs=steps))
        axis.set_major_formatter(ticker.FuncFormatter(plain))
        axis.set_minor_locator(ticker.NullLocator())


def _look(strategy: str) -> dict[str, Any]:
    return dict(zip(("color", "marker"), _LOOKS.get(strategy, _OTHER_LOOK), strict=True))


def _trade_off(grid: Grid, measure: Measure) -> Iterator[Plot]:
    over, board = grid.reference, measure.board
    if over is None or not grid.sizes(over, over, board):
        return
    figure = Figure((_WIDTH, 4.8))
    axes = figure.subplots()
    for strategy in grid.strategies:
        points = [
            (size, speedup)
            for at in grid.distinct
            if (speedup := grid.speedup(*at, strategy, over, measure))
            and (size := grid.ratio(*at, strategy, over, board, "model_bytes"))
        ]
        if points:
            sizes, speedups = zip(*points, strict=True)
            axes.scatter(sizes, speedups, s=18, alpha=0.45, linewidths=0, **_look(strategy))
            middle = geometric_mean(sizes), geometric_mean(speedups)
            label = f"{_name(strategy)}: {middle[1]:.2g}\N{MULTIPLICATION SIGN}, {middle[0]:.0%} of the bytes"
            axes.scatter(*middle, s=150, edgecolors="white", zorder=3, label=label, **_look(strategy))
    _logarithmic(axes, "xy")
    axes.set(xlabel=f"Bytes, over {over}'s", ylabel=f"{measure.gain} {over}".capitalize())
    axes.set_title(f"Size against speed on {_name(board)}: up and left is better", loc="left")
    figure.legend(loc="outside right center", labelspacing=1, title="Geometric means", alignment="left")
    caption = f"Each strategy against {over} on {board}. A small mark is one forest."
    yield _plot(f"trade-off-{board}", caption, figure)


def _by_depth(grid: Grid, measure: Measure) -> Plot:
    across = min(3, len(grid.datasets))
    down = math.ceil(len(grid.datasets) / across)
    figure = Figure((_WIDTH, 1.2 + 2.3 * down))
    panels = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel()
    legend = {}
    for axes, dataset in zip(panels, grid.datasets, strict=False):
        axes.set_title(_name(dataset), loc="left", fontsize=10)
        for strategy in grid.strategies:
            points = [
                (size / KIB, figure_of_speed)
                for depth in grid.depths(dataset)
                if (size := grid.figure(dataset, depth, strategy, measure.board, "model_bytes"))
                and (figure_of_speed := grid.figure(dataset, depth, strategy, measure.board, measure.column))
            ]
            if points:
                line = axes.plot(*zip(*points, strict=True), markersize=3.5, linewidth=1, **_look(strategy))
                legend[_name(strategy)] = line[0]
    for axes in panels[len(grid.datasets) :]:
        axes.set_visible(False)
    _logarithmic(panels[0], "xy")
    figure.supxlabel("Model size, KiB", fontsize=10)
    figure.supylabel(_axis_title(measure), fontsize=10)
    figure.legend(list(legend.values()), list(legend), loc="outside upper center", ncols=len(legend))
    caption = f"Size against speed on {measure.board}, by data set. Each line runs through the depths."
    return _plot(f"by-depth-{measure.board}", caption, figure)


def _axis_title(measure: Measure) -> str:
    return measure.unit.capitalize() + ("" if measure.is_rate else " a prediction")


def _depths(grid: Grid) -> Iterator[Plot]:
    """The paper's figures 4 and 5, on one scale."""
    firsts = [grid.forests[name, grid.depths(name)[0]] for name in grid.datasets]
    firsts.sort(key=lambda row: row["features"] or 0)
    last = {name: paper.last_converted(grid, name) or 0 for name in grid.datasets}
    converted = {at: row["mdd_average_depth"] for at, row in grid.forests.items() if at[1] <= last[at[0]]}
    trained = {at: row["average_depth"] for at, row in grid.forests.items()}
    depths = sorted({depth for _, depth in grid.forests})
    colours = matplotlib.colormaps["viridis"](np.linspace(0, 0.9, len(depths)))
    top = 1.08 * max(value or 1 for value in (*trained.values(), *converted.values()))
    for number, kind, averages in ((4, "BDT", trained), (5, "MDD", converted)):
        figure = Figure((_WIDTH, 3.6))
        axes = figure.subplots()
        for depth, colour in zip(depths, colours, strict=True):
            values = [averages.get((row["dataset"], depth)) for row in firsts]
            axes.plot(
                np.array(values, float), "o-", color=colour, linewidth=0.8, markersize=5, label=str(depth)
            )
        axes.set_xticks(range(len(firsts)), [f"{row['features']}\n{_name(row['dataset'])}" for row in firsts])
        axes.set(xlabel="Features, and data set", ylabel=f"Average depth of the {kind}", ylim=(0, top))
        figure.legend(loc="outside right center", title="Max depth", reverse=True)
        caption = f"Figure {number}. The {kind}'s average depth against the features of the data set."
        yield _plot(f"figure-{number}", caption, figure)


def _speeds(grid: Grid) -> Iterator[Plot]:
    """The paper's figures 6 to 9."""
    least = min(depth for _, depth in grid.forests)
    shallowest = dict.fromkeys(grid.datasets, least)
    if chip := grid.chip:
        linking = {name: grid.deepest_link(name, "one_function_bytes") or 0 for name in grid.datasets}
        fitting = {name: paper.deepest_run(grid, name, chip[0], most) for name, most in linking.items()}
        yield from _bars(grid, 6, chip, shallowest, f"at max depth {least}")
        yield from _bars(grid, 7, chip, fitting, "at the highest depth whose MDD would link as one function")
    if server := grid.server:
        tested = {name: paper.deepest_run(grid, name, server[0]) for name in grid.datasets}
        yield from _bars(grid, 8, server, shallowest, f"at max depth {least}")
        yield from _bars(grid, 9, server, tested, "at the highest depth that mdd ran at")


def _bars(
    grid: Grid, number: int, measures: list[Measure], depths: Mapping[str, int | None], where: str
) -> Iterator[Plot]:
    places = [(name, depth) for name, depth in depths.items() if depth]
    places = [at for at in places if paper.lead(grid, *at, measures[0]) is not None]
    if not places:
        return
    figure = Figure((_WIDTH, 0.8 + 2.4 * len(measures)))
    panels = figure.subplots(len(measures), sharex=True, squeeze=False).ravel()
    for axes, measure in zip(panels, measures, strict=True):
        heights = {
            name: np.array([grid.figure(*at, name, measure.board, measure.column) for at in places], float)
            for name in ("bdt", "mdd")
        }
        for offset, (name, values) in zip((-0.2, 0.2), heights.items(), strict=True):
            axes.bar(np.arange(len(places)) + offset, values, 0.4, color=_LOOKS[name][0], label=name)
        for index, at in enumerate(places):
            if (lead := paper.lead(grid, *at, measure)) is not None:
                top = max(values[index] for values in heights.values())
                axes.text(index, top, f"{lead:+.1f}%", ha="center", va="bottom", fontsize=9)
        axes.set_ylabel(
            f"{measure.unit.capitalize()}\n({'higher' if measure.is_rate else 'lower'} is better)"
        )
        axes.yaxis.set_major_formatter(ticker.EngFormatter(sep=""))
        axes.margins(y=0.12)
        axes.grid(axis="x", visible=False)
    panels[-1].set_xticks(range(len(places)), [f"{_name(name)}\ndepth {depth}" for name, depth in places])
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    caption = f"Figure {number}. BDT and MDD on {measures[0].board} {where}, with BDT's lead above each pair."
    if not measures[0].is_rate:
        caption += " An emulator gives no speed, so these are costs a prediction."
    yield _plot(f"figure-{number}", caption, figure)


def _cache_check(grid: Grid) -> Iterator[Plot]:
    if not (checks := paper.cache_checks(grid)):
        return
    figure = Figure((_WIDTH, 4.0))
    axes = figure.subplots()
    at = np.arange(len(checks))
    lows, highs = [check.low for check in checks], [check.high for check in checks]
    axes.vlines(at, lows, highs, color="#cccccc", linewidth=14)
    axes.plot([*at, *at], lows + highs, "k_", markersize=14, label="The paper's watch: a figure or a range")
    for index, (measure, look) in enumerate(zip(grid.chip, ("bdt", "fast"), strict=True)):
        axes.scatter(
            at, [one.predicted[index] for one in checks], zorder=3, label=measure.title, **_look(look)
        )
    _logarithmic(axes, "y")
    axes.set_xticks(at, [f"{check.dataset}\n{check.depth}" for check in checks])
    axes.set(xlabel="Data set and depth", ylabel="MDD's cost over BDT's")
    figure.legend(loc="outside upper center", ncols=3)
    yield _plot("cache-check", "The paper's ratios on its watch, and the emulator's two predictions.", figure)
