"""The planner tries a few recipes at a few sizes, and takes the smallest plan that is nearly the fastest.

It judges speed in estimated cycles: the instructions, plus the board's price for each miss in a flash cache.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

from watchybench import cache, progress
from watchybench.backends.branching.plan import BranchingPlan
from watchybench.backends.branching.recipes import Recipe, unmerged_bytes
from watchybench.backends.branching.rough import worthwhile_rough_sums
from watchybench.backends.branching.sizing import UNLIMITED, best_variant, fill, first_guess
from watchybench.backends.branching.slot_access import SlotAccess, nan_stand_ins, raw_features, slot_access
from watchybench.backends.packed.form import Packed, pack, packed_tally
from watchybench.backends.packed.smallest import smallest
from watchybench.emit.cycles import estimated_cycles
from watchybench.emit.request import Request
from watchybench.ir.ensemble import Ensemble, Tree, lower
from watchybench.ir.profile import Profile, typical_rows
from watchybench.machines.prices import Tally
from watchybench.model.arrays import Rows
from watchybench.model.forest import Forest
from watchybench.passes.joining import join_for_bytes
from watchybench.passes.merge import MergeLimits
from watchybench.passes.order import by_shared_tests
from watchybench.passes.proof import small_enough_to_prove

_NEARLY = 1.01
_MOST_CODE = 640 * 1024
"""More code than this takes minutes to compile, and misses the cache on most tests."""
_MOST_LANES = 32
"""Wider vectors of sums would live on the stack, several times over."""
_LARGEST_CODED_TREE = 88 * 1024
"""The function for a tree of this size can still reach its constants on Xtensa."""
_MOST_KEYS = 64
"""Beyond this, a second array of keys for the fallback would take too much stack."""
_CACHE_SHARE = 0.75
_UNMERGED = MergeLimits(1.0)
_HOPELESS = 1.15
"""If unmerged code is this many times a target, and merging adds to it, that target is given up.

Less merging than was tried may still save bytes, but seldom more than an eighth of them.
"""
_NO_MISSES = 0.01
_FEW_MISSES = 20
"""With fewer misses than this, a little less code may bring them to none."""


@dataclass(frozen=True, eq=False)
class Choice:
    plan: BranchingPlan
    tried: list[BranchingPlan]


class _Groundwork:
    """The part of planning that no budget changes."""

    def __init__(self, forest: Forest, rows: Rows | None) -> None:
        self.rows = typical_rows(forest, rows)
        self.keyed = lower(forest)
        self.profile = Profile.of(self.keyed.grid, self.rows)
        self.unmerged_sizes = [unmerged_bytes(self.keyed, tree) for tree in self.keyed.trees]
        self.all_code: dict[object, Recipe] = {}
        """A recipe remembers its plans. It depends on the board, and for labels on the budgets too."""


_latest: WeakKeyDictionary[Forest, dict[str | None, _Groundwork]] = WeakKeyDictionary()
"""This holds only the forest that was planned last, since the next plan is often for it at another budget."""


def _groundwork(forest: Forest, rows: Rows | None) -> _Groundwork:
    key = None if rows is None else cache.digest(rows.tobytes())
    if (found := _latest.get(forest, {}).get(key)) is None:
        _latest.clear()
        _latest[forest] = {key: (found := _Groundwork(forest, rows))}
    return found


class Planner:
    def __init__(self, forest: Forest, request: Request, rows: Rows | None) -> None:
        self.forest, self.request = forest, request
        self.profiled = rows is not None
        self._shared = shared = _groundwork(forest, rows)
        self.rows, self.keyed, self.profile = shared.rows, shared.keyed, shared.profile
        self.unmerged_sizes = shared.unmerged_sizes
        self.codable = (
            self.keyed.fixed.sum_type != "double"
            and bool(self.unmerged_sizes)
            and forest.width <= _MOST_LANES
        )
        """Diagrams move constants from one addition to another, which is exact only for integers."""
        self._labels = request.output == "label" and self.codable
        self._proves = self._labels and small_enough_to_prove(self.keyed)
        """This says whether a proof is worth trying in front of packed trees, which cannot exit early."""
        share = request.board.machine.budget_share
        code_cache = request.board.instruction_cache
        self.ram = int(share * request.sram_bytes)
        self.cached = int(_CACHE_SHARE * code_cache.size) if code_cache else request.uncached_code_bytes
        self.flash = UNLIMITED if request.flash is None else request.flash_to_fill

    def cycles(self, plan: BranchingPlan) -> float:
        return estimated_cycles(
            self.request.board, plan.estimate.instructions, plan.estimate.misses, "branching"
        )

    @cached_property
    def _fallback(self) -> Packed:
        """This is the whole forest in packed form, which most recipes never need."""
        return pack(self.keyed, self.request.board.isa)

    def _recipe(self, ensemble: Ensemble, coded: list[Tree], access: tuple[SlotAccess, ...] | None) -> Recipe:
        chosen = set(coded)
        rest = [tree for tree in ensemble.trees if tree not in chosen]
        raw = [slot.feature for slot in ensemble.grid.slots if slot.kind == "raw"]
        stand_ins = nan_stand_ins(self.forest, raw)
        profile = self.profile if ensemble is self.keyed else Profile.of(ensemble.grid, self.rows)
        labels = self._proves if rest else self._labels
        room = min(self.flash, self.ram + self.cached, _MOST_CODE)
        rough = None
        if labels and not rest:
            rough = worthwhile_rough_sums(ensemble, self._fallback, profile, self.request.board.machine, room)
        if rough:
            coded, stand_ins = list(rough.ensemble.trees), None
        return Recipe(
            board=self.request.board,
            ensemble=ensemble,
            # A losing class exits soonest in boosting's own order, which has the largest leaves first.
            coded=coded if labels and ensemble.by_output and not rest else by_shared_tests(coded, profile),
            profile=profile,
            access=access or (SlotAccess.KEY,) * len(ensemble.grid.slots),
            packed=pack(join_for_bytes(ensemble.with_trees(rest)), self.request.board.isa) if rest else None,
            fallback=self._fallback if stand_ins is None else None,
            stand_ins=stand_ins or {},
            labels=labels,
            proof_nodes=room // 48,
            rough=rough,
            fallback_tally=packed_tally(self._fallback, self.profile) if rough else Tally(),
        )

    def _smallest(self) -> Recipe:
        """Returns the recipe for what `small` makes. It has the same grid, but coarser leaves."""
        packed = smallest(self.forest, self.request.board.isa)
        keys = (SlotAccess.KEY,) * len(self.keyed.grid.slots)
        return Recipe(self.request.board, packed.ensemble, [], self.profile, keys, packed)

    def _all_code(self) -> Recipe:
        key = repr(self.request.board), (self.flash, self.ram, self.cached) if self._labels else None
        if key not in self._shared.all_code:
            self._shared.all_code[key] = self._new_all_code()
        return self._shared.all_code[key]

    def _new_all_code(self) -> Recipe:
        # Without real rows we cannot tell which features are seldom missing, so no slot is left raw.
        raw = raw_features(self.forest, self.rows) if self.profiled else []
        differs = raw or self.forest.category_sets
        ensemble = lower(self.forest, self.keyed.fixed, raw, ranks=True) if differs else self.keyed
        access = slot_access(ensemble.grid, self.rows)
        if access.count(SlotAccess.KEY) > _MOST_KEYS:
            return self._recipe(self.keyed, list(self.keyed.trees), None)
        return self._recipe(ensemble, list(ensemble.trees), access)

    def _smallest_trees(self, code_bytes: int) -> tuple[Tree, ...]:
        """Returns the smallest trees that fit `code_bytes`. As code, they gain most for their bytes."""
        coded = set()
        for size, place in sorted(zip(self.unmerged_sizes, range(len(self.unmerged_sizes)), strict=True)):
            code_bytes -= size
            if code_bytes >= 0 and size <= _LARGEST_CODED_TREE:
                coded.add(place)
        return tuple(self.keyed.trees[place] for place in sorted(coded))

    def _barely_merged_plans(self, recipe: Recipe) -> list[BranchingPlan]:
        """Returns the plans for code that passes its target, and so may run partly from flash."""
        plans = [recipe.plan(limits, self.ram) for limits in (_UNMERGED, MergeLimits(1 / 16))]
        if plans[1].estimate.bytes < plans[0].estimate.bytes:
            # These trees share so many tests that merging saves bytes, and less of it often saves more.
            plans.append(recipe.plan(MergeLimits(1 / 4), self.ram))
        return plans

    def _is_hopeless(self, recipe: Recipe, target: int) -> bool:
        """Says whether no amount of merging would bring the code down to `target` bytes."""
        unmerged = recipe.plan(_UNMERGED, self.ram).estimate.bytes
        return unmerged > _HOPELESS * target and all(
            plan.estimate.bytes >= unmerged for plan in self._barely_merged_plans(recipe)
        )

    def _all_code_plans(self, recipe: Recipe) -> list[BranchingPlan]:
        """Returns plans that fill SRAM, and the flash cache too if SRAM is small.

        Smaller plans follow, for as long as they are nearly as fast.
        """
        target = self.ram + (self.cached + recipe.fallback_bytes) * (self.ram < 3 * self.cached)
        target = max(1, min(target, self.flash, _MOST_CODE))
        unmerged_size = sum(self.unmerged_sizes) + recipe.fallback_bytes
        if unmerged_size > target and self._is_hopeless(recipe, target):
            return self._barely_merged_plans(recipe)
        limits = first_guess(recipe, target, unmerged_size)
        if unmerged_size < target / 2 and not recipe.labels and self.forest.width == 1:
            recipe, limits = best_variant(recipe, limits)
        # Code that is meant to fit SRAM whole is not cut in two while its size is still being found.
        ram = UNLIMITED if target <= self.ram else self.ram
        found = fill(recipe, limits, target, ram)
        fitting = [(limits, plan) for limits, plan in found if plan.estimate.bytes <= target]
        if not fitting:
            return self._barely_merged_plans(recipe)
        limits, best = min(fitting, key=lambda each: self.cycles(each[1]))
        plans = [plan for _, plan in fitting]
        while limits.busy_share < 1:
            limits = replace(limits, busy_share=2.5 * limits.busy_share)
            plans.append(recipe.plan(limits, self.ram))
            if self.cycles(plans[-1]) > _NEARLY * self.cycles(best):
                break
        return plans

    def _hybrid_plans(self, code_bytes: int) -> Iterator[BranchingPlan]:
        """Yields plans that are part code and part packed, with less code until one fits budget and cache."""
        choices = dict.fromkeys(self._smallest_trees(int(share * code_bytes)) for share in (1, 0.7, 0.3))
        for coded in choices:
            if len(coded) < len(self.unmerged_sizes) and (coded or self._proves):
                recipe = self._recipe(self.keyed, list(coded), None)
                yield (plan := recipe.plan(MergeLimits(1 / 8), self.ram))
                if plan.estimate.bytes <= self.flash and not _NO_MISSES < plan.estimate.misses < _FEW_MISSES:
                    return

    def _choice(self, plans: list[BranchingPlan]) -> Choice:
        fitting = [plan for plan in plans if plan.estimate.bytes <= self.flash]
        fastest = min(map(self.cycles, fitting), default=0)
        near_best = [plan for plan in fitting if self.cycles(plan) <= _NEARLY * fastest]
        return Choice(min(near_best or plans, key=lambda plan: plan.estimate.bytes), plans)

    def all_code(self) -> Choice | None:
        """Returns the best plan with every tree as code, unless that is far too large for SRAM and cache."""
        if not self.codable or max(self.unmerged_sizes) > _LARGEST_CODED_TREE:
            return None
        if sum(self.unmerged_sizes) > min(_MOST_CODE, 2 * self.flash, 2 * (self.ram + self.cached)):
            return None
        with progress.step(f"Searching plans for {self.request.board.name}"):
            return self._choice(self._all_code_plans(self._all_code()))

    def is_roomy(self, choice: Choice) -> bool:
        """Says whether the code fits with so much room for merging that no other form could be quicker."""
        estimate = choice.plan.estimate
        roomy = sum(self.unmerged_sizes) <= min(self.flash, self.ram + self.cached)
        return roomy and estimate.bytes <= self.flash and estimate.misses < _NO_MISSES

    def with_packed(self, all_code: Choice | None) -> Choice:
        """Returns the best of the plans so far and those that pack some or all of the trees."""
        plans = [*(all_code.tried if all_code else ()), walked := self._smallest().plan(_UNMERGED, self.ram)]
        if self.codable:
            spare = self.flash - walked.estimate.bytes
            plans += self._hybrid_plans(min(spare, max(0, self.ram - walked.estimate.bytes) + self.cached))
        return self._choice(plans)
