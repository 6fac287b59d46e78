"""TMVA's input transforms, as layers. Its reader uses each one's last class, which is all classes as one."""

from collections.abc import Callable
from statistics import NormalDist
from xml.etree.ElementTree import Element

import numpy as np

from watchybench.errors import InputError
from watchybench.importers import tmva_file
from watchybench.importers.networks.chain import dense, doubles, scale
from watchybench.importers.shared import singles
from watchybench.model.arrays import Doubles
from watchybench.model.layers import Curves, Layer

_PDF_BINS = 10_000
_PDF_FLOOR = 1e-12
_CURVE_ERROR = 4e-6
_quantiles = np.vectorize(NormalDist().inv_cdf, otypes=[np.float64])


def numbers(element: Element) -> Doubles:
    return np.array((element.text or "").split(), dtype=np.float64)


def matrix(element: Element) -> Doubles:
    return numbers(element).reshape(int(element.get("NRows") or element.attrib["Rows"]), -1)


def _extended(x: Doubles, knots: Doubles, values: Doubles) -> Doubles:
    """Straight lines between the knots, with the first and the last carried on."""
    at = (np.searchsorted(knots, x) - 1).clip(0, len(knots) - 2)
    with np.errstate(all="ignore"):
        return np.asarray(values[at] + (x - knots[at]) * np.diff(values)[at] / np.diff(knots)[at])


def _tabulated(function: Callable[[Doubles], Doubles], corners: Doubles) -> tuple[Doubles, Doubles]:
    """Float32 knots whose straight lines follow the function. It is smooth between the corners."""
    x = np.unique(singles(corners))
    y, open_ = function(x), np.ones(len(x) - 1, dtype=bool)
    while len(spans := np.flatnonzero(open_)):
        middle = singles((x[spans] + x[spans + 1]) / 2)
        value = function(middle)
        off = np.abs(value - np.interp(middle, x, y)) > _CURVE_ERROR
        open_[spans] = off
        after = spans[off] + 1
        x, y, open_ = (
            np.insert(x, after, middle[off]),
            np.insert(y, after, value[off]),
            np.insert(open_, after, True),
        )
    kept, reach = [0], (-np.inf, np.inf)
    xs, ys = x.tolist(), y.tolist()
    for i in range(1, len(xs)):  # A knot goes while one line passes near it and all since the last one kept.
        if not reach[0] <= (ys[i] - ys[kept[-1]]) / (xs[i] - xs[kept[-1]]) <= reach[1]:
            kept.append(i - 1)
            reach = (-np.inf, np.inf)
        rise, run = ys[i] - ys[kept[-1]], xs[i] - xs[kept[-1]]
        reach = max(reach[0], (rise - _CURVE_ERROR) / run), min(reach[1], (rise + _CURVE_ERROR) / run)
    return x[[*kept, -1]], y[[*kept, -1]]


def _curve(pdf: Element, gaussian: bool) -> tuple[Doubles, Doubles]:
    """TMVA joins a cumulative histogram's bin centres, samples that in float32, and joins the samples."""
    if pdf.attrib["InterpolMethod"] != "1" or pdf.attrib["MaxNSmooth"] != "0":
        raise InputError("The TMVA model's Gauss transform is smoothed, which is not compiled.")
    (histogram,) = pdf.findall("Histogram")
    shares, binning = singles(numbers(histogram)), pdf.find("HistogramBinning")
    low, high = float(histogram.attrib["XMin"]), float(histogram.attrib["XMax"])
    edges = np.linspace(low, high, len(shares) + 1) if binning is None else numbers(binning)
    x = edges[0] + (np.arange(_PDF_BINS) + 0.5) * (edges[-1] - edges[0]) / _PDF_BINS
    y = _extended(x, (edges[1:] + edges[:-1]) / 2, shares)
    y = singles(
        np.maximum(np.where(y > _PDF_FLOOR, y, shares[np.searchsorted(edges, x, "right") - 1]), _PDF_FLOOR)
    )

    def transformed(values: Doubles) -> Doubles:
        share = _extended(values, x, y).clip(1e-9, 1 - 1e-9)
        return np.asarray(_quantiles(share.clip(5e-9, 1 - 5e-9))) if gaussian else share

    # The end lines go on until they reach 0 or 1, and the curve is level from there.
    with np.errstate(all="ignore"):
        stops = [
            x[a] + (level - y[a]) * (x[b] - x[a]) / (y[b] - y[a])
            for a, b in ((0, 1), (-1, -2))
            for level in (0, 1)
        ]
    corners = singles(np.append(x, [stop for stop in stops if abs(stop) < 1e37])).astype(np.float32)
    beside = [np.nextafter(corners, np.float32(side)) for side in (-np.inf, np.inf)]
    return _tabulated(transformed, doubles(np.concatenate([corners, *beside])))


def _normalize(
    transform: Element, chosen: list[tuple[str, int]], kind: str, size: int
) -> tuple[Doubles, Doubles, Doubles]:
    offset, factor, shift = np.zeros(size), np.ones(size), np.zeros(size)
    for span in tmva_file.ranges(transform, chosen):
        if span.kind == kind:
            offset[span.column], factor[span.column], shift[span.column] = span.low, 2 * span.scale, -1
    return offset, factor, shift


def _mixing(transform: Element, columns: list[int], size: int) -> list[Layer]:
    mean, mix = np.zeros(size), np.eye(size)
    if transform.attrib["Name"] == "PCA":
        mean[columns] = numbers(transform.findall("Statistics")[-1])
        mix[np.ix_(columns, columns)] = matrix(transform.findall("Eigenvectors")[-1])
    else:
        mix[np.ix_(columns, columns)] = matrix(transform.findall("Matrix")[-1]).T
    return [scale(size, mean), dense(mix)]


def _curves(transform: Element, columns: list[int], size: int) -> Curves:
    curves = [(np.empty(0), np.empty(0))] * size
    for column, variable in zip(columns, transform.findall("Variable"), strict=True):
        curves[column] = _curve(variable.findall("*/PDF")[-1], transform.get("FlatOrGauss") != "Flat")
    return Curves(*zip(*curves, strict=True))


def layers(setup: Element, targets: int) -> tuple[list[Layer], list[Layer]]:
    """Those before the network, and those that take a regression's outputs back to its targets."""
    size = len(setup.findall("Variables/Variable"))
    before: list[Layer] = []
    after: list[Layer] = []
    for transform, chosen in tmva_file.transforms(setup):
        name = transform.attrib["Name"]
        if name == "Normalize":
            before.append(scale(size, *_normalize(transform, chosen, "Variable", size)))
            if targets:
                offset, factor, shift = _normalize(transform, chosen, "Target", targets)
                after.insert(0, scale(targets, shift, 1 / factor, offset))
            continue
        columns = [column for kind, column in chosen if kind == "Variable"]
        if name not in ("Decorrelation", "PCA", "Gauss"):
            raise InputError(f"The TMVA model transforms its inputs by {name}, which is not compiled.")
        if len(columns) < len(chosen):
            raise InputError(
                f"The TMVA model's {name} takes in targets or spectators. "
                f"Apply it to variables only: {name[0]}(_V_)."
            )
        before += (
            [_curves(transform, columns, size)] if name == "Gauss" else _mixing(transform, columns, size)
        )
    return before, after
