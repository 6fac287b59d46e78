"""A recipe says which trees become code and which are packed.

Given limits for merging and an amount of SRAM, it divides the code into functions and returns a plan.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, groupby

import numpy as np

from watchybench.backends.branching.layout import FunctionLayout, lay_out
from watchybench.backends.branching.lines import code_lines, packed_lines
from watchybench.backends.branching.plan import (
    CALL_BYTES,
    ENTRY_BYTES,
    BranchingPlan,
    Estimate,
    Part,
    key_bytes,
    retry_bytes,
)
from watchybench.backends.branching.slot_access import SlotAccess
from watchybench.backends.branching.step_parts import SUM_REGISTERS
from watchybench.backends.branching.sum_words import sum_words
from watchybench.backends.packed.form import Packed, packed_tally, packed_worst
from watchybench.backends.packed.layout import packed_size
from watchybench.boards import Board
from watchybench.emit.keys import worst_around_trees
from watchybench.emit.misses import Lines, misses
from watchybench.ir.ensemble import Ensemble, Tree
from watchybench.ir.profile import Profile, bits_of
from watchybench.machines import Machine
from watchybench.machines.prices import Tally
from watchybench.model.arrays import Doubles
from watchybench.passes.bounds import leaves_reached
from watchybench.passes.early_exit import ChainExits
from watchybench.passes.merge import EarlyExits, MergeLimits, Merger, MergeTask
from watchybench.passes.proof import Proof, Prover
from watchybench.passes.rough_sums import RoughSums

_BYTES_A_TEST = 22
_BYTES_A_LANE = 9
_HOT_FUNCTION_BYTES = 160 * 1024
_SMALLEST_HOT_FUNCTION = 1024
_LABEL_BYTES = 160
_CLASS_INSTRUCTIONS = 14
"""It takes about this many instructions to call one class's sum and compare it with the best."""
_LOSER_SHARE = 0.6
"""A class that loses sums about this share of its trees before it exits."""
_MARGINS_EVERY = 16
"""A label's functions also give margins, so one profile row in so many passes through all of them."""


def unmerged_bytes(ensemble: Ensemble, tree: Tree) -> int:
    """Estimates the size of a tree as code of its own, with its leaves."""
    size = _BYTES_A_TEST * len(tree.tests)
    if ensemble.lanes.width > 1:
        leaves = map(ensemble.lanes.split, tree.leaves)
        size += _BYTES_A_LANE * sum(max(0, len(leaf) - leaf.count(0) - 1) for leaf in leaves)
    return size


@dataclass(frozen=True, eq=False)
class Recipe:
    board: Board
    ensemble: Ensemble
    """This holds all the trees, whether they become code or not."""
    coded: Sequence[Tree]
    profile: Profile
    access: tuple[SlotAccess, ...]
    packed: Packed | None
    fallback: Packed | None = None
    stand_ins: Mapping[int, float] = field(default_factory=dict)
    labels: bool = False
    proof_nodes: int = 0
    rough: RoughSums | None = None
    """If this is given, `coded` holds its trees, and not those of `ensemble`."""
    fallback_tally: Tally = field(default_factory=Tally)
    """This counts the fallback's work for one row."""

    @property
    def chained(self) -> bool:
        return self.labels and not self.packed

    @cached_property
    def packed_bytes(self) -> int:
        return packed_size(self.packed) if self.packed else 0

    @cached_property
    def fallback_bytes(self) -> int:
        return packed_size(self.fallback) if self.fallback else 0

    @cached_property
    def _key_bytes(self) -> int:
        """The size of the code that makes keys, unless the packed trees bring that with them."""
        return 0 if self.packed else key_bytes(self.ensemble, self.access)

    @property
    def _flash_function_bytes(self) -> int:
        """With many 32-bit sums on the AVR, GCC spills so much in a large function that it gains nothing."""
        machine = self.board.machine
        words = sum_words(self._code, machine)
        spills = machine.word_bits < 32 and not words.counts_votes and len(words) > SUM_REGISTERS
        return Machine.flash_function_bytes if spills else machine.flash_function_bytes

    @cached_property
    def _code(self) -> Ensemble:
        if self.rough:
            return replace(self.rough.ensemble, trees=tuple(self.coded))
        base = (0,) * len(self.ensemble.base) if self.packed else self.ensemble.base
        return replace(self.ensemble, base=base, trees=tuple(self.coded))

    @cached_property
    def _unmerged_bytes(self) -> dict[Tree, int]:
        return {tree: unmerged_bytes(self.ensemble, tree) for tree in self.coded}

    @cached_property
    def _sums(self) -> Doubles:
        """This holds the integer sums of each profile row."""
        sums = np.tile(np.array(self.ensemble.base, dtype=np.float64), (self.profile.count, 1))
        for tree in self.ensemble.trees:
            sums[:, tree.output : tree.output + self.ensemble.lanes.width] += leaves_reached(
                self.ensemble, tree, self.profile
            )
        return sums

    @cached_property
    def _chains(self) -> dict[int, tuple[list[Tree], EarlyExits]]:
        best = self._sums.max(axis=1)
        chains = {output: list(trees) for output, trees in groupby(self.coded, lambda tree: tree.output)}
        return {
            out: (trees, ChainExits(self._code, trees, self.profile, best)) for out, trees in chains.items()
        }

    @cached_property
    def _compares_classes(self) -> bool:
        """Says whether a label is found by summing one class after another."""
        return self.chained and self.ensemble.by_output

    @cached_property
    def _packed_tally(self) -> Tally:
        return packed_tally(self.packed, self.profile) if self.packed else Tally()

    @cached_property
    def _packed_lines(self) -> Lines:
        cache = self.board.instruction_cache
        if not self.packed or not cache:
            return []
        return packed_lines(self.packed.ensemble.trees, self.profile, self.packed_bytes, cache.line)

    @cached_property
    def _prover(self) -> Prover:
        test_instructions = self.board.machine.prices("branching")["test"].instructions
        walking = self._packed_tally.instructions(self.board.machine.prices("packed"))
        by_output = np.full(self.ensemble.signature.outputs, float(_CLASS_INSTRUCTIONS))
        for tree in self.coded:
            visits = (self.profile.tests_made(tree) + self.profile.count) / self.profile.count
            by_output[tree.output] += visits * test_instructions / 2

        def open_cost(sums: Doubles, upper: Doubles) -> float:
            if not self._compares_classes:
                return float(len(sums) * (by_output.sum() * _LOSER_SHARE + walking))
            summed = (upper >= sums.max(axis=1, keepdims=True)).sum(axis=0)
            won = np.bincount(sums.argmax(axis=1), minlength=len(upper))
            return float((_LOSER_SHARE * summed + (1 - _LOSER_SHARE) * won) @ by_output)

        prover = Prover(self.ensemble, self.profile, self._sums, open_cost)
        prover.grow(self.proof_nodes, patient=self.chained)
        return prover

    def _cut(
        self, trees: Sequence[Tree], limits: MergeLimits, rows: int, ram: int, stops: EarlyExits | None
    ) -> list[Part]:
        """Divides the trees into functions. They go in SRAM while `ram` lasts, and then in flash."""
        parts: list[Part] = []
        growth = 0.5  # This guesses a function's size as a multiple of its trees' unmerged size.
        while trees:
            hot = (
                ram >= _SMALLEST_HOT_FUNCTION or sum(map(self._unmerged_bytes.__getitem__, trees[:64])) < ram
            )
            limit = min(ram, _HOT_FUNCTION_BYTES) if hot else self._flash_function_bytes
            totals = accumulate(growth * self._unmerged_bytes[tree] for tree in trees)
            count = max(1, next((n for n, total in enumerate(totals) if total > limit), len(trees)))
            has_base = bool(parts) and not parts[-1].task.stores
            while True:
                ends_output = count == len(trees) or trees[count].output != trees[count - 1].output
                task = MergeTask(
                    trees[:count],
                    ends_output and not self.chained,
                    has_base or self._compares_classes,
                    has_base,
                )
                diagram = Merger(self._code, self.profile, limits, rows).merge(task, stops)
                function = lay_out(
                    diagram,
                    self._code,
                    self.access,
                    self.board.machine,
                    limits.byte_price,
                    chained=self.chained,
                    walked=bool(self.packed),
                )
                if function.bytes <= limit or count == 1:
                    break
                count = max(1, min(count - 1, int(0.97 * count * limit / function.bytes)))
            growth = 1.15 * function.bytes / sum(self._unmerged_bytes[tree] for tree in task.trees)
            hot = function.bytes <= ram
            parts.append(Part(task, function, hot))
            ram -= function.bytes * hot
            trees = trees[count:]
        return parts

    def _parts(self, limits: MergeLimits, ram: int, proof: Proof | None) -> list[Part]:
        """Returns all the parts. Behind a proof, the classes that are summed most often get SRAM first."""
        if not proof or not self.chained:
            return self._cut(self.coded, limits, self.profile.everyone, ram, None)
        sample = bits_of(np.arange(self.profile.count) % _MARGINS_EVERY == 0)
        rows = {
            out: bits_of(proof.summed[:, out] if self._compares_classes else proof.summed.max(axis=1))
            for out in self._chains
        }
        parts: list[Part] = []
        for output in sorted(rows, key=lambda output: -rows[output].bit_count()):
            trees, stops = self._chains[output]
            left = ram - sum(part.function.bytes for part in parts if part.hot)
            parts += self._cut(trees, limits, rows[output] | sample, left, stops)
        return sorted(parts, key=lambda part: part.task.first_output)

    @cached_property
    def _plans(self) -> dict[tuple[MergeLimits, int], BranchingPlan]:
        return {}

    def plan(self, limits: MergeLimits, ram: int) -> BranchingPlan:
        if (limits, ram) not in self._plans:
            self._plans[limits, ram] = self._plan(limits, ram)
        return self._plans[limits, ram]

    def _plan(self, limits: MergeLimits, ram: int) -> BranchingPlan:
        """Gives SRAM to the entry points first, then the proof, then the packed trees, and then the parts."""
        size = ENTRY_BYTES + _LABEL_BYTES * self.labels
        size += self._key_bytes
        size += self.ensemble.grid.wide_set_bytes * bool(self.coded or self.labels)
        ram -= size
        proof = proof_function = None
        proof_hot, summing = False, 1.0
        if self.labels:
            proof = self._prover.proof(limits.byte_price)
            proof_function = lay_out(
                proof.diagram, self.ensemble, self.access, self.board.machine, limits.byte_price
            )
            proof_bytes = proof_function.bytes + self._compares_classes * proof.table_bytes
            proof_hot = proof_bytes <= ram
            ram -= proof_bytes * proof_hot
            size += proof_bytes
            summing = float(proof.summed.any(axis=1).mean())
        packed_ram = min(max(ram, 0), self.packed_bytes)
        parts = self._parts(limits, ram - packed_ram, proof)
        size += (
            self.packed_bytes + self.fallback_bytes + retry_bytes(self.ensemble, self.access, self.stand_ins)
        )
        size += sum(part.function.bytes + CALL_BYTES for part in parts)

        functions = [(part.function, part.hot) for part in parts]
        functions += [(proof_function, proof_hot)] if proof_function else []
        tallies = self._tallies(parts, proof_function, summing)
        estimate = Estimate(
            bytes=size,
            instructions=self.board.machine.instructions(tallies),
            worst=self._worst([function for function, _ in functions]),
            misses=self._misses([function for function, hot in functions if not hot], packed_ram, summing),
            tallies=tallies,
        )
        return BranchingPlan(
            ensemble=self._code,
            access=self.access,
            parts=tuple(parts),
            chained=self.chained,
            packed=self.packed,
            fallback=self.fallback,
            rough=bool(self.rough),
            stand_ins=self.stand_ins,
            proof=proof,
            proof_function=proof_function,
            proof_hot=proof_hot,
            estimate=estimate,
        )

    def _tallies(self, parts: list[Part], proof: FunctionLayout | None, summing: float) -> dict[str, Tally]:
        """Counts a plan's code. `summing` is the share of rows that no proof settles."""
        code, walked = Tally(), Tally()
        walked.include(self._packed_tally, summing)
        for part in parts:
            # A chained part is merged for the unproved rows, so its shares already allow for the proof.
            code.include(part.function.tally, 1 if self.chained else summing)
        if self.rough:
            walked.include(self.fallback_tally, self.rough.doubt)
        if proof:
            code.include(proof.tally)
            code.add("sum_for_label", 0, sum(part.function.diagram.steps[0].share for part in parts))
        if not self.packed:
            code.add("key", 0, self.access.count(SlotAccess.KEY))
            code.add("category", 0, self.ensemble.grid.categories)
        return {"branching": code, "packed": walked}

    def _worst(self, functions: list[FunctionLayout]) -> int:
        """Returns a bound on the instructions for any row, including one that fails a NaN check."""
        machine = self.board.machine
        prices = machine.prices("branching")
        worst = sum(function.worst + 2 * _CLASS_INSTRUCTIONS for function in functions)
        worst += worst_around_trees(self.ensemble, prices)
        worst += sum(packed_worst(form, machine) for form in (self.packed, self.fallback) if form)
        if not self.fallback and (self.stand_ins or SlotAccess.CHECK_NEGATIVE in self.access):
            return 2 * worst + round(prices["worst_key"].instructions) * len(self.ensemble.signature.features)
        return worst

    def _misses(self, in_flash: list[FunctionLayout], packed_ram: int, summing: float) -> float:
        line = self.board.instruction_cache.line if self.board.instruction_cache else 1
        code = [each for function in in_flash for each in code_lines(function, line)]
        # A table goes to SRAM whole or not at all, and the records are most of the bytes.
        outside = packed_ram < self.packed_bytes
        data = [(lines, share * summing) for lines, share in self._packed_lines if outside]
        return misses(self.board, code, data)
