"""Compiles a spread of models with each back end, and sets what it estimated beside what was measured."""

import ctypes
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import cycle, pairwise
from typing import Literal

import numpy as np
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from onnx import TensorProto, helper, numpy_helper
from sklearn.ensemble import RandomForestClassifier
from xgboost import XGBClassifier

from pc import clock
from watchybench import importers, targets
from watchybench.backends import Backend
from watchybench.backends.vector import costs
from watchybench.boards import Board
from watchybench.build import chip_limits
from watchybench.datasets.recipe import study_model
from watchybench.emit.entry_points import Examples, assemble
from watchybench.emit.program import Core, Program
from watchybench.emit.request import Request
from watchybench.errors import FitError, InputError
from watchybench.ir.ensemble import room_to_work
from watchybench.machines.prices import Tally
from watchybench.model import evaluate, integer_input
from watchybench.model.arrays import Rows
from watchybench.model.trained import Model
from watchybench.predictor.library import shared_object
from watchybench.sizes import KIB

Quantity = Literal["instructions", "bytes"]
_TABLES = {"d0": (2, 4), "d1": (4, 8), "d2": (2, 8), "d3": (2, 4), "d6": (4, 8), "d7": (2, 4), "d8": (2, 6)}
"""These are the study's tables that ship with the package, and the depths to train on each."""
_FOREST_TREES = {"d0": 8, "d3": 20, "d7": 30, "d8": 12}
_LARGE_TREES = {"d1": 100, "d3": 80, "d6": 40, "d7": 100, "d8": 15}
_NETWORKS = {"Relu": (8, 16, 3), "Tanh": (20, 40, 12, 1), "Sigmoid": (5, 7, 2), "Elu": (30, 64, 32, 10, 4)}
_FLASHES = (8 * KIB, 28 * KIB, 14 * KIB, None, 20 * KIB, 44 * KIB, 5 * KIB)
_EMULATED_ROWS, _CLOCKED_ROWS = 200, 50_000


@dataclass(frozen=True)
class Case:
    family: str
    """Models of one family learnt from the same table, so they are held out together."""
    model: Model
    profile: Rows
    rows: Rows


@dataclass(frozen=True)
class Sample:
    family: str
    quantity: Quantity
    tallies: Mapping[str, Tally]
    estimate: float
    measured: float


@dataclass(frozen=True)
class Misses:
    """One program's misses in the flash caches, for an average row."""

    name: str
    estimate: float
    emulated: float
    instructions: float


def _network(activation: str, widths: tuple[int, ...]) -> Model:
    random, nodes, weights = np.random.default_rng(0), [], []
    for n, shape in enumerate(pairwise(widths)):
        weights.append(numpy_helper.from_array(random.normal(size=shape).astype(np.float32), f"w{n}"))
        nodes.append(helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"y{n}"]))
        nodes.append(helper.make_node(activation, [f"y{n}"], [f"x{n + 1}"]))
    x = helper.make_tensor_value_info("x0", TensorProto.FLOAT, (1, widths[0]))
    y = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)
    return importers.load(helper.make_model(helper.make_graph(nodes, "net", [x], [y], weights))).model


def _of_counts(table: str, rows: Rows, labels: np.ndarray, test: Rows) -> Iterator[Case]:
    """Yields forests for int16: random forests on large counts, and a boosted one on small counts."""
    for trainer, largest in (
        (RandomForestClassifier(6, random_state=0), 20_000),
        (RandomForestClassifier(12, max_depth=5, random_state=0), 4000),
        (XGBClassifier(n_estimators=6, max_depth=4, n_jobs=1), 400),
    ):
        scale = largest / np.maximum(np.nanmax(np.abs(rows), axis=0), 1e-9)
        seen, others = (integer_input.nearest_int16(part * scale) for part in (rows[:1000], test))
        forest = importers.load(trainer.fit(seen, np.unique(labels[:1000], return_inverse=True)[1])).forest
        yield Case(table, integer_input.for_int16(forest), seen, others)


@cache
def cases(kind: str) -> list[Case]:
    if kind == "network":
        rows = np.random.default_rng(0).normal(size=(8, 30)).astype(np.float32)
        return [
            Case(name, _network(name, own), rows[:, : own[0]], rows[:, : own[0]])
            for name, widths in _NETWORKS.items()
            for own in (widths, widths[::2])
        ]
    found = []
    for table, depths in _TABLES.items():
        studies = [study_model(table, depth) for depth in depths]
        rows, labels, test = studies[0].train_rows, studies[0].train_labels, studies[0].test_rows
        trainers = [XGBClassifier(n_estimators=100, n_jobs=1)] * (table in ("d7", "d8"))
        if table in _FOREST_TREES:
            trainers.append(RandomForestClassifier(_FOREST_TREES[table], max_depth=7, random_state=0))
        if table in _LARGE_TREES:  # These are too large to be all code.
            count = _LARGE_TREES[table]
            trainers += (
                RandomForestClassifier(count, random_state=0),
                LGBMClassifier(n_estimators=count, verbose=-1),
            )
            trainers.append(CatBoostClassifier(2 * count, verbose=0, allow_writing_files=False))
        models = [study.trained.model for study in studies]
        models += (importers.load(trainer.fit(rows, labels)).model for trainer in trainers)
        found += (Case(table, model, rows, test[:_EMULATED_ROWS]) for model in models)
        found += _of_counts(table, rows, labels, test[:_EMULATED_ROWS])
    return found


def _programs(board: Board, backend: Backend) -> Iterator[tuple[Case, Request, Core, Program]]:
    requests = [Request(board, backend.strategy, "margins", ram=board.deploy_ram_bytes or 16 * KIB)]
    if backend.plans_to_budget and board.machine.is_chip and backend.compiles == "forest":
        requests.append(Request(board, backend.strategy, "label"))
        requests += [Request(board, backend.strategy, "margins", ram=0)] * board.machine.runs_from_sram
    # With no SRAM to fill, every plan would otherwise grow to the same size.
    flashes = cycle(_FLASHES if len(requests) > 1 and not board.machine.runs_from_sram else [None])
    for case in cases(backend.compiles):
        if integer_input.takes_int16(case.model.signature) and not (
            board.machine.is_chip and backend.strategy in ("fast", "small")
        ):
            continue
        for request in (replace(each, flash=next(flashes)) for each in requests):
            if backend.generator and case.model.nodes > 6000:  # Its C would take minutes to compile.
                continue
            try:
                with room_to_work(64), np.errstate(under="ignore"):
                    core = backend.function()(case.model, request, case.profile)
                examples = Examples(case.rows[:1], evaluate.margins(case.model, case.rows[:1]))
                program = assemble(case.model, core, request, examples)
            except (FitError, InputError):
                continue
            if all(
                needed <= allowed
                for _, _, needed, allowed, _ in chip_limits.without_partitions(program, request)
            ):
                yield case, request, core, program


def _clocked(board: Board, case: Case, core: Core, program: Program) -> Iterator[Sample]:
    """Times the vector kernels on this CPU, in nanoseconds. `_in_cycles` converts those."""
    probe = {"probe.c": f'#include "{program.name}_kernels.h"\nint vector_bytes = VECTOR;\n'}
    library = ctypes.CDLL(str(shared_object({**program.files, **probe})))
    row_list = costs.AVX512 if ctypes.c_int.in_dll(library, "vector_bytes").value == 64 else costs.NARROW
    picks = np.random.default_rng(0).integers(len(case.profile), size=_CLOCKED_ROWS)
    rows, outputs = np.ascontiguousarray(case.profile[picks], np.float32), program.signature.outputs
    for own, loop, entry in (row_list, "each_row", "margins"), (costs.BATCH, "each_batch", "margins_batch"):
        tallies = {name: tally for name, tally in core.tallies.items() if name in (own, costs.WALK)}
        time, _ = clock.in_c(loop, getattr(library, f"{program.name}_{entry}"), rows, outputs, len(rows))
        yield Sample(case.family, "instructions", tallies, board.machine.instructions(tallies), time)


def _in_cycles(timed: list[Sample]) -> list[Sample]:
    """Only the prices' ratios guide the planner, so the clock is taken to be whatever suits them best."""
    rate = float(np.median([sample.estimate / sample.measured for sample in timed] or [1]))
    return [Sample(s.family, s.quantity, s.tallies, s.estimate, s.measured * rate) for s in timed]


def measure(board: Board, backend: Backend) -> tuple[list[Sample], list[Misses]]:
    target, samples, timed, misses = targets.choose(board.name), [], [], []
    for case, request, core, program in _programs(board, backend):
        if costs.WALK in core.tallies:
            timed += _clocked(board, case, core, program)
            continue
        if not any(name in board.machine.own_price_lists for name in core.tallies):
            break
        (image,) = target.build([program], request.output)
        (slot,) = image.slots
        size = program.footprint.model_bytes
        samples.append(Sample(case.family, "bytes", core.tallies, size, slot.model_bytes))
        if not program.speed or not board.machine.emulator:
            continue
        with target.start(image) as harness:
            counted = float(harness.timer(slot, case.rows).per_row.mean())
        samples.append(Sample(case.family, "instructions", core.tallies, program.speed.instructions, counted))
        if program.speed.misses is not None and (emulated := target.flash_cache(image, slot, case.rows)):
            name = f"{case.family}, {case.model.nodes:,} nodes, {request.output}"
            misses.append(Misses(name, program.speed.misses, emulated.misses, counted))
    return samples + _in_cycles(timed), misses
