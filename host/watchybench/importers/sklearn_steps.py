"""The steps before a forest in a Pipeline, folded into its tests.

Each of the steps' outputs is a function of one raw column, so each test of the forest is a test of that
column. The steps' own `transform` tells which: it is tried on every category, and a number's thresholds are
found by bisection. The steps compute at the width of their input, so each width has its own thresholds.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import impute

from watchybench.importers.bisection import Width, cell_starts
from watchybench.importers.rewriting import Cells, Rewriter, TooManyCopiesError
from watchybench.importers.shared import oracle
from watchybench.importers.sklearn_columns import ENCODERS, IMPUTERS, SCALERS, Wiring, refusal
from watchybench.importers.sklearn_probe import Probe, Results
from watchybench.importers.sklearn_width import fitted_width
from watchybench.model.arrays import Doubles, Ints, Rows
from watchybench.model.forest import Forest
from watchybench.model.input_rules import InputRules
from watchybench.model.narrowing import cuts
from watchybench.model.trained import Trained

_MOST_NODES_FOR_RANGES, _GROWTH_FOR_RANGES = 50_000, 3
_MIX = 0x2545F4914F6CDD1D
"""An odd multiplier, which hashes a value's several ranks into one mark."""


def folded(steps: Sequence[Any], last: Trained) -> Trained:
    """The model that takes the rows that the first of `steps` takes."""
    if not steps:
        return last
    if not isinstance(forest := last.model, Forest):
        from watchybench.importers.networks import sklearn_steps

        return sklearn_steps.folded(steps, last)
    probe = Probe(Wiring(steps), forest.signature)
    narrow, wide = _Fold(np.float32, probe, last), _Fold(np.float64, probe, last)
    rules = _input_rules(probe, forest.signature.input_rules)
    computing = [
        (step, columns)
        for step, columns in probe.wiring.leaves
        if type(step) not in ENCODERS and any(column.source not in probe.levels for column in columns)
    ]
    rounds = last.in_float32 or probe.has_jumps or any(type(step) not in IMPUTERS for step, _ in computing)
    exact_values = wide.is_sparse or any(one.are_numbers for one in probe.levels.values())
    single, double = narrow.trained(rules), wide.trained(rules)
    if not rounds and np.array_equal(single.forest.missing_left, double.forest.missing_left):
        if forest.compares_doubles:
            return double
        if not exact_values:
            return single
    groups = {tuple(sorted({probe.sources.index(one.source) for one in own})) for _, own in computing}
    rules = replace(rules, follows_width=True, width_groups=tuple(sorted(groups)))
    signature = replace(double.model.signature, own_input_rules=rules)
    scalers: dict[Any, Callable[[Rows], Doubles]] = {"float32": narrow.tested, "float64": wide.tested}
    witness = partial(fitted_width, [step for step, _ in computing], forest, double.forest, scalers)
    return replace(
        double,
        model=replace(double.forest, signature=signature),
        in_float32=single,
        fitted_width=witness if computing or last.in_float32 else lambda rows: "float64",
    )


def _input_rules(probe: Probe, last: InputRules) -> InputRules:
    """Only some imputers hand integers on as they are. On sparse rows a scaler rounds differently, and an
    imputer leaves absent cells alone, which XGBoost then takes as missing."""
    steps = [step for step, _ in probe.wiring.leaves]
    strategies = {step.strategy if type(step) is impute.SimpleImputer else None for step in steps}
    return InputRules(
        rounds_integers=last.rounds_integers and strategies <= {"most_frequent", "constant"},
        absent="zero" if last.absent == "zero" and None not in strategies else "refused",
    )


class _Fold:
    """The fold for raw rows of one width."""

    def __init__(self, width: Width, probe: Probe, last: Trained) -> None:
        self._width, self._probe = width, probe
        self._blank = np.array([probe.levels[s].codes[0] if s in probe.levels else 1 for s in probe.sources])
        trial = probe.run(width, self._blank[None], [0])
        self._last = last.in_float32 if last.in_float32 and trial.is_float32 else last
        self._forest = forest = self._last.forest
        absent = forest.signature.input_rules.absent
        if trial.absent is not None and absent == "refused":
            raise refusal("a step before another Pipeline", "gives it sparse rows")
        self.is_sparse = trial.absent is not None and absent == "missing"
        self._used: list[int] = forest.used_features.tolist()
        self._outputs: dict[int, list[int]] = defaultdict(list)
        """For each raw feature, the places in `_used` of what is made from it."""
        feature_of = {source: feature for feature, source in enumerate(probe.sources)}
        for place, output in enumerate(self._used):
            self._outputs[feature_of[probe.wiring.columns[output].source]].append(place)
        self._cuts = cuts(forest)
        for node, members in forest.category_sets.items():
            edges = np.add.outer(members, [-1.0, 0.0, 1.0]).ravel()
            if probe.wiring.columns[output := forest.feature[node]].form != "code":
                self._cuts[output] = np.union1d(self._cuts[output], [edges, np.nextafter(edges, np.inf)])

    def _rounded(self, values: Doubles) -> Doubles:
        with np.errstate(over="ignore"):
            return values if self._forest.compares_doubles else values.astype(np.float32).astype(float)

    def _with_missing(self, results: Results) -> Doubles:
        absent = results.absent if self.is_sparse else None
        return results.values if absent is None else np.where(absent, np.nan, results.values)

    def prepared(self, rows: Rows) -> Doubles:
        """Returns raw rows as the last step is given them."""
        return self._with_missing(self._probe.run(self._width, rows, range(len(self._cuts))))

    def tested(self, rows: Rows) -> Doubles:
        return self._rounded(self.prepared(rows))

    def _try(self, features: Ints, values: Rows) -> tuple[Results, dict[int, slice]]:
        """Runs the steps on a value of each of these sorted features. Each row tries many features."""
        distinct, first, counts = np.unique(features, return_index=True, return_counts=True)
        rows = np.tile(self._blank.astype(self._width), (counts.max(), 1))
        rows[np.arange(len(features)) - np.repeat(first, counts), features] = values
        spans = {int(one): slice(a, a + n) for one, a, n in zip(distinct, first, counts, strict=True)}
        return self._probe.run(self._width, rows, self._used), spans

    def _mark(self, features: Ints, values: Rows) -> Ints:
        """Returns numbers that differ for values which some test, or some step's jump, tells apart."""
        results, spans = self._try(features, values)
        marks = np.zeros(len(features), np.int64)
        for feature, span in spans.items():
            count = span.stop - span.start
            ranks = [own[:count] for own in results.ranks.get(self._probe.sources[feature], ())]
            for place in self._outputs[feature]:
                output = results.values[:count, place]
                passed = np.searchsorted(self._cuts[self._used[place]], self._rounded(output), side="right")
                ranks.append(np.where(np.isnan(output), -1, passed))
                ranks += [(output > 0).astype(int) - (output < 0)] if self.is_sparse else []
            for rank in ranks:
                marks[span] = marks[span] * _MIX + rank
        return marks

    def _cells(self) -> list[Cells]:
        probe, features = self._probe, self._forest.signature.features
        starts = {i: probe.levels[probe.sources[i]].codes for i in self._outputs if self._is_category(i)}
        if numeric := sorted(self._outputs.keys() - starts.keys()):
            exact = (*SCALERS, *ENCODERS, *IMPUTERS)
            wavers = any(type(step) not in exact for step, _ in probe.wiring.leaves)
            owners, found = cell_starts(self._mark, np.array(numeric), self._width, wavers)
            parts = np.split(found.astype(float), np.searchsorted(owners, numeric[1:]))
            starts |= {feature: np.append(own, np.nan) for feature, own in zip(numeric, parts, strict=True)}
        if not (order := sorted(starts)):
            return []
        owners = np.repeat(order, [len(starts[feature]) for feature in order])
        values = self._rounded(
            self._with_missing(self._try(owners, np.hstack([starts[i] for i in order]))[0])
        )
        for column, output in zip(values.T, self._used, strict=True):
            if band := features[output].missing_band:
                column[(column >= band[0]) & (column <= band[1])] = np.nan
        return [
            Cells(
                feature,
                starts[feature],
                {
                    self._used[place]: values[: len(starts[feature]), place]
                    for place in self._outputs[feature]
                },
                self._is_category(feature),
            )
            for feature in order
        ]

    def _is_category(self, feature: int) -> bool:
        return self._probe.sources[feature] in self._probe.levels

    def _without_band(self, cells: Cells, rewriter: Rewriter) -> tuple[Cells, tuple[float, float] | None]:
        """Makes a missing band of the numbers that are treated just as NaN is, if that saves tests."""
        alike = cells.like_missing()
        if cells.is_category or alike.all() or not alike.any():
            return cells, None
        first = int(alike.argmax())
        end = first + int(np.append(alike[first:], False).argmin())
        values = {output: np.delete(own, slice(first, end)) for output, own in cells.values.items()}
        fewer = replace(cells, starts=np.delete(cells.starts, slice(first, end)), values=values)
        last = np.nextafter(self._width(cells.starts[end]), -np.inf) if end < len(alike) else np.inf
        # The bin that an imputer fills is no band: C could not move its ends to suit the user's rows.
        is_missing = any(np.isnan(own[-1]) for own in cells.values.values()) or last == cells.starts[first]
        if not is_missing or rewriter.changes(fewer) >= rewriter.changes(cells):
            return cells, None
        return fewer, (float(cells.starts[first]), float(last))

    def trained(self, rules: InputRules) -> Trained:
        forest, features = self._forest, list(self._probe.features)
        rewriter, all_cells = Rewriter(forest), []
        for cells in self._cells():
            kept, band = self._without_band(cells, rewriter)
            features[cells.feature] = replace(features[cells.feature], missing_band=band)
            rewriter.add(kept)
            all_cells.append(kept)
        signature = replace(forest.signature, features=tuple(features), own_input_rules=rules)
        model = _with_code_ranges(forest, all_cells, rewriter.forest(signature, self._width is np.float64))
        ask = self._last.oracle
        return replace(
            self._last,
            model=model,
            oracle=ask and oracle("sklearn", signature.outputs, lambda rows: ask(self.prepared(rows))),
            in_float32=None,
            fitted_width=None,
        )


def _with_code_ranges(old: Forest, all_cells: list[Cells], with_sets: Forest) -> Forest:
    """Comparing a category's code with thresholds is quicker than looking it up in a set, but it copies
    subtrees. So it is done only where the forest stays small."""
    features = with_sets.signature.features
    coded = {cells.feature for cells in all_cells if features[cells.feature].tells_unseen}
    if not coded or with_sets.nodes > _MOST_NODES_FOR_RANGES:
        return with_sets
    rewriter = Rewriter(old)
    for cells in all_cells:
        rewriter.add(cells.as_ranges() if cells.feature in coded else cells)
    try:
        copies = _GROWTH_FOR_RANGES * with_sets.nodes - old.nodes
        return rewriter.forest(with_sets.signature, with_sets.compares_doubles, copies)
    except TooManyCopiesError:
        return with_sets
