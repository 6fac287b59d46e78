"""Trains for a few DecisionTensors (Khairullin and Ustyuzhanin, "Speeding up prediction performance of the
BDT-based models").

A CatBoost model with few bins is the first tensor, however many trees it has. A random search then trains
models on its residuals for the other tensors, and the best on a separate split that fits the memory wins.
Half of the trials are the slides': one model, whose trees each join the most similar tensor. The other half
draw a grid of bins for each tensor that is sure to fit, and boost on the grids in turn.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from watchybench import exactness, parallel, progress
from watchybench.codegen import strategies
from watchybench.compiler.ensemble import lower
from watchybench.compiler.fixed_point import quantise
from watchybench.compiler.grouping import total_bytes
from watchybench.compiler.request import Request
from watchybench.compiler.tensor_groups import Grouper
from watchybench.compiler.trained_tensors import groups_of, origins
from watchybench.errors import FitError, InputError
from watchybench.importers.archive import Member
from watchybench.model.arrays import Doubles
from watchybench.model.forest import LEAF
from watchybench.sizes import KIB, format_size
from watchybench.training import learners, quality, splits
from watchybench.training.data import Data
from watchybench.training.learners import Fitted, Settings
from watchybench.training.recipe import Made, Trial, opened

SELECT_ONE_IN = 3
"""Of the rows that are not for testing, which gives the slides' halves and quarters."""
_BASELINES = 4
_VALUE_BYTES = 4
_MOST_BINS = 32
_LONE_ROUNDS, _BASELINE_ROUNDS, _MERGED_ROUNDS = 200, 15, 150
_TURNS = 3
_CHIP_FILL, _CHIP_CODE_BYTES = 0.92, 3 * KIB
_CELLS_A_ROW = 4096
"""Beyond this many cells for each training row, a finer grid only costs memory."""


@dataclass(frozen=True)
class _Partial:
    """Some tensors, and their margins for the training and the selection rows."""

    member: Member
    margins: tuple[Doubles, Doubles] | None = None

    @property
    def tensors(self) -> int:
        return max(self.member.tensor_of_tree, default=-1) + 1


@dataclass(frozen=True)
class _Search:
    training: Data
    selection: Data
    count: int
    memory: int
    """For the cells alone."""
    worth: Doubles
    """How much each feature matters."""
    metric: str
    seed: int

    def _fit(self, before: _Partial, settings: Settings, **more: object) -> Fitted:
        settings = replace(settings, threads=1)
        return learners.fit(
            "catboost", self.training, settings, self.selection, baselines=before.margins, **more
        )

    def _extended(self, before: _Partial, file: bytes, tensor_of_tree: list[int]) -> _Partial:
        trained = opened(self.training, Member((file,)))
        first, second = (
            exactness.expect(trained, data.rows).margins for data in (self.training, self.selection)
        )
        if before.margins:
            first, second = first + before.margins[0], second + before.margins[1]
        member = Member((*before.member.files, file), (*before.member.tensor_of_tree, *tensor_of_tree))
        return _Partial(member, (first, second))

    def _grid(self, cells: float, random: np.random.Generator, spread: float) -> list[int]:
        """Bins for each feature. A feature's error goes as its worth over its bins squared."""
        worth = self.worth * random.lognormal(0, spread, len(self.worth))
        bins = np.ones(len(worth), np.int64)
        # A missing value has a border of its own, which CatBoost counts among those it is allowed.
        most = np.array([min(_MOST_BINS, len(np.unique(column))) for column in self.training.rows[:5000].T])
        while True:
            gains = worth * (1 / bins**2 - 1 / (bins + 1) ** 2) / np.log1p(1 / bins)
            open_ = (bins < most) & (worth > 0) & (np.prod(bins, dtype=float) * (bins + 1) / bins <= cells)
            if not open_.any():
                return [int(each) for each in bins]
            bins[np.where(open_, gains, -1).argmax()] += 1

    def _quantisation(self, room: float, random: np.random.Generator, spread: float) -> dict[str, object]:
        """CatBoost's parameters for a tensor of at most `room` bytes. They always give the same borders."""
        cells = min(room / (_VALUE_BYTES * self.training.outputs), _CELLS_A_ROW * len(self.training))
        bins = self._grid(cells, random, spread)
        if max(bins) < 2:
            raise FitError(f"--memory leaves no room for {self.count} tensors, or no column varies.")
        return {
            "ignored_features": [feature for feature, count in enumerate(bins) if count == 1],
            "per_float_feature_quantization": [
                f"{feature}:border_count={count - 1}" for feature, count in enumerate(bins) if count > 1
            ],
            "feature_border_type": str(random.choice(["Median", "GreedyLogSum", "UniformAndQuantiles"])),
        }

    def gridded(self, partial: _Partial, random: np.random.Generator) -> _Partial:
        """The other tensors take turns to boost a little, so that each fits what its grid suits."""
        others = range(partial.tensors, self.count)
        room = (self.memory - self.cell_bytes(partial.member)) / len(others)
        spread = random.uniform(1, 2.5)
        grids = [self._quantisation(room, random, spread) for _ in others]
        rounds = int(random.integers(150, 300)) // (_TURNS * len(others)) + 1
        settings = Settings(rounds, depth=int(random.integers(5, 8)), rate=0.1)
        for turn in range(_TURNS):
            for tensor, grid in zip(others, grids, strict=True):
                fitted = self._fit(partial, replace(settings, seed=turn), **grid)
                partial = self._extended(partial, fitted.file, [tensor] * fitted.rounds)
        return partial

    def merged(self, before: _Partial, random: np.random.Generator) -> _Partial:
        """The slides' step: as many of one model's trees as the other tensors can take."""
        settings = Settings(
            rounds=_MERGED_ROUNDS,
            depth=int(random.integers(3, 7)),
            bins=int(random.choice([8, 12, 16, 32, 64])),
            rate=float(random.uniform(0.12, 0.45)),
            seed=int(random.integers(1 << 30)),
        )
        fitted = self._fit(before, settings)
        forest = opened(self.training, Member((fitted.file,))).forest
        ensemble = lower(forest, quantise(forest))
        trees, numbers = origins(forest, ensemble), np.zeros(forest.trees, np.int64)
        numbers[trees] = -1
        room = self.memory - self.cell_bytes(before.member)
        for number, group in enumerate(Grouper(ensemble).greedy(self.count - 1, room)):
            numbers[trees[list(group.trees)]] = number
        kept = int(np.argmax(np.append(numbers, -1) < 0))
        if not kept:
            return before
        return self._extended(before, learners.cut("catboost", fitted, kept), (1 + numbers[:kept]).tolist())

    def cell_bytes(self, member: Member) -> int:
        forest = opened(self.training, member).forest
        return total_bytes(groups_of(forest, lower(forest, quantise(forest))))

    def baseline(self, number: int) -> tuple[_Partial, Trial]:
        """It stops early if there are other tensors, to leave them some work."""
        random, nothing = np.random.default_rng([self.seed, 0, number]), _Partial(Member(()))
        rounds = _LONE_ROUNDS if self.count == 1 else _BASELINE_ROUNDS
        settings = Settings(rounds, depth=int(random.integers(4, 8)), rate=0.15, seed=number)
        fitted = self._fit(nothing, settings, **self._quantisation(self.memory / self.count, random, 0.5))
        return self._judged(self._extended(nothing, fitted.file, [0] * fitted.rounds))

    def completed(self, job: tuple[_Partial, int]) -> tuple[_Partial, Trial]:
        first, number = job
        random = np.random.default_rng([self.seed, 1, number])
        return self._judged((self.merged if number % 2 else self.gridded)(first, random))

    def _judged(self, partial: _Partial) -> tuple[_Partial, Trial]:
        assert partial.margins is not None
        forest = opened(self.training, partial.member).forest
        size = total_bytes(groups_of(forest, lower(forest, quantise(forest))))
        found = quality.measure(self.selection, forest.signature, partial.margins[1])
        settings: dict[str, float] = {"tensors": partial.tensors, "trees": forest.trees}
        return partial, Trial(settings, {"model_bytes": size}, found, size <= self.memory)

    def rank(self, outcome: tuple[_Partial, Trial]) -> tuple[bool, float]:
        return not outcome[1].fits, quality.badness(outcome[1].validation, self.metric)


def _worth(data: Data, seed: int) -> Doubles:
    """From a quick model: the squared steps that each feature's tests make in the margins."""
    file = learners.fit("catboost", data, Settings(rounds=40, bins=32, rate=0.25, seed=seed, threads=1)).file
    forest = opened(data, Member((file,))).forest
    means, worth = forest.value.copy(), np.zeros(len(data.features))
    for level in reversed(forest.levels):
        tests = level[forest.feature[level] != LEAF]
        left, right = forest.left[tests], forest.right[tests]
        share = forest.cover[left] / np.maximum(forest.cover[tests], 1e-300)
        step = means[left] - means[right]
        means[tests] = means[right] + share[:, None] * step
        np.add.at(worth, forest.feature[tests], forest.cover[right] * share * (step**2).sum(axis=1))
    return worth


@dataclass(frozen=True)
class Tensors:
    count: int
    memory: int
    metric: str
    chip: Request | None = None
    """With one, the memory also holds the code."""
    trials: int = 12
    seed: int = 0

    def __call__(self, data: Data, threads: int | None) -> Made:
        if self.chip and self.memory <= _CHIP_CODE_BYTES:
            raise InputError(f"On a chip, --memory must be over {format_size(_CHIP_CODE_BYTES)}.")
        training, selection = splits.split(data, SELECT_ONE_IN, self.seed, "selection")
        cells = int(_CHIP_FILL * (self.memory - _CHIP_CODE_BYTES)) if self.chip else self.memory
        baselines, residuals = (_BASELINES, self.trials) if self.count > 1 else (self.trials, 0)
        with progress.step("Searching ensembles of tensors", baselines + residuals) as advance:
            search = _Search(
                training, selection, self.count, cells, _worth(training, self.seed), self.metric, self.seed
            )
            firsts, others = {}, {}
            for number, outcome in parallel.finished(search.baseline, range(baselines)):
                firsts[number] = outcome
                advance(1)
            outcomes = [firsts[number] for number in range(baselines)]
            first, _ = min(outcomes, key=search.rank)
            for number, outcome in parallel.finished(
                search.completed, [(first, n) for n in range(residuals)]
            ):
                others[number] = outcome
                advance(1)
        outcomes += [others[number] for number in range(residuals)]
        trials = tuple(trial for _, trial in outcomes)
        for partial, trial in sorted(outcomes, key=search.rank):
            if trial.fits and (costs := self._costs(data, partial.member, trial)):
                return Made(partial.member, trial.settings, costs, trials, trial)
        raise FitError(f"No ensemble fits {format_size(self.memory)}. Raise --memory, or lower --tensors.")

    def _costs(self, data: Data, member: Member, trial: Trial) -> dict[str, float] | None:
        if self.chip is None:
            return trial.costs
        request = replace(self.chip, strategy="tensor", flash=None)
        program = strategies.generate(opened(data, member).model, request, data.rows)
        size, speed = program.footprint.model_bytes, program.speed
        costs = {"model_bytes": size, "instructions": math.ceil(speed.instructions) if speed else 0}
        return dict(costs) if size <= self.memory else None
