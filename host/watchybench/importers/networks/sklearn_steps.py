"""The steps before a network or a linear model in a Pipeline, as layers in front of its own."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
from sklearn import decomposition, discriminant_analysis, preprocessing
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from watchybench.errors import InputError
from watchybench.importers.networks.chain import assemble, dense, scale
from watchybench.importers.shared import oracle
from watchybench.importers.sklearn_columns import ENCODERS, IMPUTERS, SCALERS, Wiring, is_present
from watchybench.importers.sklearn_probe import Probe
from watchybench.importers.sklearn_signature import signature_of
from watchybench.model.activations import IDENTITY, Activation
from watchybench.model.arrays import Doubles, Rows
from watchybench.model.input_rules import InputRules
from watchybench.model.layers import Curves, Impute, Layer, Pick, Scale
from watchybench.model.links import Link
from watchybench.model.network import Network
from watchybench.model.signature import Feature
from watchybench.model.trained import Trained

_PROJECTIONS = (
    decomposition.PCA,
    decomposition.IncrementalPCA,
    decomposition.TruncatedSVD,
    discriminant_analysis.LinearDiscriminantAnalysis,
)
_FAR = 2.0**40
"""A scaler's factor is measured over this distance, where its offset costs no digits."""
_NEAR_ZERO = 1e-30
_MISSING_CODE = -(2.0**100)
"""On a curve, this stands for a missing value. No category has it, and no sensor gives it."""


def _refusal(step: Any) -> InputError:
    return InputError(
        f"The Pipeline has a {type(step).__name__} before its linear model or network, where only scalers, "
        "imputers, encoders, selectors and linear projections are compiled. Compile the steps that "
        "follow it, such as pipeline[-1], and give them transformed rows."
    )


def _is_layer(step: Any) -> bool:
    return type(step) in (*SCALERS, *_PROJECTIONS) or isinstance(step, SelectorMixin)


def _layers(step: Any) -> Iterator[Layer]:
    if not _is_layer(step):
        raise _refusal(step)
    check_is_fitted(step)
    kind, size = type(step), step.n_features_in_
    if kind is preprocessing.StandardScaler:
        yield scale(size, step.mean_ if step.with_mean else 0, 1 / step.scale_ if step.with_std else 1)
    elif kind is preprocessing.RobustScaler:
        yield scale(
            size, step.center_ if step.with_centering else 0, 1 / step.scale_ if step.with_scaling else 1
        )
    elif kind is preprocessing.MinMaxScaler:
        bound = Activation("clip", *step.feature_range) if step.clip else IDENTITY
        yield scale(size, step.data_min_, step.scale_, step.feature_range[0], bound)
    elif kind is preprocessing.MaxAbsScaler:
        bound = Activation("clip", -1, 1) if getattr(step, "clip", False) else IDENTITY
        yield scale(size, 0, 1 / step.scale_, 0, bound)
    elif kind in _PROJECTIONS:
        mean = np.asarray(getattr(step, "mean_", getattr(step, "xbar_", np.zeros(size))), dtype=float)
        found = _transformed([step], np.vstack([mean, mean + _FAR * np.eye(size)]))
        yield scale(size, mean)
        yield dense((found[1:] - found[0]) / _FAR, found[0])
    else:
        yield Pick(size, step.get_support(indices=True))


def _transformed(steps: Sequence[Any], rows: Rows) -> Doubles:
    with warnings.catch_warnings(action="ignore"):
        for step in steps:
            rows = np.asarray(step.transform(np.array(rows, dtype=np.float64)))
    return np.asarray(rows, dtype=np.float64)


def _curve(codes: Doubles, values: Doubles) -> tuple[Doubles, Doubles]:
    """Returns knots with each category's value at its code, and the unseen one's everywhere else."""
    special = np.flatnonzero(values[:-1] != values[-1])
    if not len(special):
        return np.array([0.0, 1.0]), values[[-1, -1]]
    own = codes[special].astype(np.float32)
    below, above = (
        np.where(own == 0, side * _NEAR_ZERO, np.nextafter(own, side * np.inf)) for side in (-1, 1)
    )
    knots = np.concatenate([below, own, above]).astype(float)
    heights = np.concatenate([np.full(len(own), values[-1]), values[special], np.full(len(own), values[-1])])
    return np.sort(knots), heights[np.argsort(knots)]


def _refuse_other_steps(probe: Probe) -> None:
    for step, columns in probe.wiring.leaves:
        of_categories = all(column.source in probe.levels for column in columns)
        is_line = type(step) in SCALERS and not getattr(step, "clip", False)
        if type(step) in IMPUTERS and not of_categories and is_present(step.missing_values):
            raise InputError(
                f"The Pipeline's {type(step).__name__} takes {step.missing_values} as missing, and before a "
                "linear model or network only NaN is filled in. Make those values NaN, and fit it again."
            )
        if not (is_line or type(step) in IMPUTERS or (type(step) in ENCODERS and of_categories)):
            raise _refusal(step)


def _column_layers(probe: Probe) -> tuple[list[Layer], tuple[Feature, ...]]:
    """Each output picks its raw column, fills in a missing value, and is looked up on a curve or scaled."""
    _refuse_other_steps(probe)
    columns, count = probe.wiring.columns, len(probe.wiring.columns)
    tried = [probe.levels[s].codes[:-1] if s in probe.levels else np.array([0, _FAR]) for s in probe.sources]
    rows = np.column_stack([np.append(np.resize(own, max(map(len, tried))), np.nan) for own in tried])
    results = probe.run(np.float64, rows, range(count)).values
    places = np.array([probe.sources.index(column.source) for column in columns])
    is_imputed = ~np.isin(range(len(tried)), places[np.isnan(results[-1])])
    curves, offset, factor, fillers = [], np.zeros(count), np.ones(count), np.zeros(count)
    for output, (place, values) in enumerate(zip(places.tolist(), results.T, strict=True)):
        is_category = probe.sources[place] in probe.levels
        if is_category or columns[output].form == "code":  # An imputer's indicator has no categories.
            codes = tried[place][:-1] if is_category else np.empty(0)
            heights = values[: len(codes) + 1]
            missing = values[-1] if is_imputed[place] else heights[-1]
            curves.append(_curve(np.append(_MISSING_CODE, codes), np.append(missing, heights)))
            fillers[output] = _MISSING_CODE
        else:
            curves.append((np.empty(0), np.empty(0)))
            factor[output] = (values[1] - values[0]) / _FAR
            offset[output] = -values[0] / factor[output]
            fillers[output] = offset[output] + values[-1] / factor[output] if is_imputed[place] else 0
    knots, levels = zip(*curves, strict=True)
    layers: list[Layer] = [Pick(len(probe.sources), places)]
    layers += [Impute(fillers)] if is_imputed[places].any() else []
    layers += [Curves(knots, levels)] if any(map(len, knots)) else []
    features = zip(probe.features, is_imputed.tolist(), strict=True)
    return [*layers, scale(count, offset, factor)], tuple(replace(f, is_imputed=flag) for f, flag in features)


def _usual_values(probe: Probe, network: Network, layers: list[Layer]) -> tuple[Doubles, Doubles]:
    """Returns each raw column's centre and spread: those of its scaler, or its first category."""
    pick, scaling = layers[0], layers[-1]
    assert isinstance(pick, Pick)
    assert isinstance(scaling, Scale)
    centre, spread = np.zeros(pick.inputs), np.ones(pick.inputs)
    factor, offset = (np.resize(term, scaling.size) for term in (scaling.factor, scaling.offset))
    used, first = np.unique(pick.places, return_index=True)
    centre[used], spread[used] = (offset + network.centre / factor)[first], (network.spread / factor)[first]
    for place, source in enumerate(probe.sources):
        if source in probe.levels:
            centre[place], spread[place] = probe.levels[source].codes[0], 0
    return centre, spread


def _in_front(layers: list[Layer], network: Network, features: tuple[Feature, ...], usual: Any) -> Network:
    inner = network.unblended
    signature = replace(inner.signature, features=features)
    parts = [assemble(signature, [*layers, *own], usual) for own in inner.chains]
    return replace(
        parts[0],
        signature=replace(network.signature, features=features, own_input_rules=InputRules()),
        chains=tuple(part.chains[0] for part in parts),
        blend=network.blend,
    )


def folded(steps: Sequence[Any], last: Trained) -> Trained:
    """The network that takes the rows that the first of `steps` takes."""
    network, ask = last.model, last.oracle
    assert isinstance(network, Network)
    ending = list(takewhile(_is_layer, reversed(steps)))[::-1]
    if ending:
        layers = [layer for step in ending for layer in _layers(step)]
        network = _in_front(layers, network, signature_of(ending[0], 1, Link(), None).features, None)
    probe = None
    if beginning := steps[: len(steps) - len(ending)]:
        if any(type(step) in _PROJECTIONS for step in beginning):
            raise _refusal(beginning[-1])
        probe = Probe(Wiring(beginning), network.signature)
        layers, features = _column_layers(probe)
        network = _in_front(layers, network, features, _usual_values(probe, network, layers))

    def margins(rows: Rows) -> Doubles:
        assert ask is not None
        if probe:
            rows = probe.run(np.float64, rows, range(len(probe.wiring.columns))).values
        return ask(_transformed(ending, rows))

    return Trained(network, ask and oracle("sklearn", network.signature.outputs, margins))
