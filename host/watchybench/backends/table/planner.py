"""Tries the table forms with a few ways to split the memory, and takes the fewest estimated cycles."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from watchybench.backends.table import flips, tops
from watchybench.backends.table.emitter import Tabulation
from watchybench.backends.table.encoding import Encoding
from watchybench.backends.table.groups import groups_of
from watchybench.backends.table.records import JumpTooLongError, LeafCoding
from watchybench.emit.cycles import estimated_cycles
from watchybench.emit.program import Core
from watchybench.emit.request import ENTRY_POINT_BYTES, Request
from watchybench.ir.ensemble import Ensemble
from watchybench.ir.profile import Profile
from watchybench.passes.joining import join_for_bytes, join_for_speed

MOST_SLOTS = 1024
"""Each takes four bytes of stack. A forest that reads more features than that is packed instead."""
_CACHE_SHARE = 0.7
"""Code may fill this share of the instruction cache, beside the SRAM."""
_BYTES_A_CODED_TEST = 20
_SIZING_STEPS = 3
_NO_MISSES = 0.05
_SMALL_TREE = 16
_JOINING_GROWTH = 5
"""Joining two trees may add this many tests to those that the pair had."""
_LARGE_TESTS = 40_000
"""A forest this large always gains from ranks, and takes a while to lay out, so fewer plans are tried."""


def cycles(core: Core, request: Request) -> float:
    assert core.speed
    return estimated_cycles(request.board, core.speed.instructions, core.speed.misses or 0, "table")


def takes(ensemble: Ensemble) -> bool:
    """Says whether the table forms can hold this forest."""
    fits_stack = Encoding(ensemble.grid, ranked=False).slots <= MOST_SLOTS
    return fits_stack and bool(ensemble.trees) and ensemble.fixed.sum_type != "double"


def joined(ensemble: Ensemble) -> Ensemble:
    """Each tree costs a walk about as much as three tests do, so small trees are joined."""
    if ensemble.lanes.width > 1 or sum(len(tree.tests) for tree in ensemble.trees) > _LARGE_TESTS:
        return ensemble
    ensemble = join_for_bytes(ensemble)
    small = [tree for tree in ensemble.trees if len(tree.tests) <= _SMALL_TREE]
    large = [tree for tree in ensemble.trees if len(tree.tests) > _SMALL_TREE]
    return ensemble.with_trees(large + join_for_speed(ensemble.grid, small, 2 * _SMALL_TREE, _JOINING_GROWTH))


class _Planner:
    def __init__(self, ensemble: Ensemble, profile: Profile, request: Request) -> None:
        self.ensemble, self.profile, self.request = ensemble, profile, request
        self.by_rank, self.by_key = (
            Encoding(ensemble.grid, ranked=True),
            Encoding(ensemble.grid, ranked=False),
        )
        self.flash = float("inf") if request.flash is None else request.flash - ENTRY_POINT_BYTES

    def flips(self) -> Iterator[Core]:
        if flips.suits(self.ensemble, self.by_rank):
            form = flips.Flips(self.ensemble, self.profile, self.by_rank)
            yield (padded := form.core(self.request, padded=True))
            if padded.footprint.most_bytes(self.request.board.machine) > self.flash:
                yield form.core(self.request, padded=False)

    def tabulations(self) -> Iterator[Tabulation]:
        ensemble, request = joined(self.ensemble), self.request
        leaves = LeafCoding.of(ensemble, self.by_key.slot_bits)
        if leaves.kind != "inline" and ensemble is not self.ensemble:  # Joined leaves can need more bits.
            ensemble, leaves = self.ensemble, LeafCoding.of(self.ensemble, self.by_key.slot_bits)
        groups = groups_of(ensemble, self.profile, labels=request.output == "label")
        busiest = tops.busiest_first(groups)
        large = sum(len(tree.tests) for tree in ensemble.trees) > _LARGE_TESTS

        @cache
        def tabulation(encoding: Encoding, count: int) -> Tabulation:
            """Where the flash is the limit, several budgets for code come to the same counts."""
            return Tabulation(ensemble, groups, encoding, leaves, set(busiest[:count]), request)

        def with_code(encoding: Encoding, code_bytes: float) -> Tabulation:
            """Codes as many of the busiest tests as fit these bytes, and the flash."""
            count = min(len(busiest), int(code_bytes / _BYTES_A_CODED_TEST))
            fitting, too_many = None, 2 * len(busiest)
            for _ in range(_SIZING_STEPS):
                made = tabulation(encoding, count)
                # A coded test frees about half of its bytes from the records.
                room = min(code_bytes, made.code_bytes + 2 * (self.flash - made.most_bytes))
                fits = made.code_bytes <= room
                if not count or (fits and (made.code_bytes > 0.9 * room or count == len(busiest) or large)):
                    return made
                fitting, too_many = (made, too_many) if fits else (fitting, count)
                # Without the last bound, the count could swing between too few and too many.
                guess = int(0.97 * count * max(0, room) / made.code_bytes)
                count = min(len(busiest), guess, (count + too_many) // 2)
            return fitting or made

        for encoding in self.by_rank, self.by_key:
            with suppress(JumpTooLongError):
                for code_bytes in self._code_budgets(large):
                    yield (made := with_code(encoding, code_bytes))
                    if made.most_bytes <= self.flash and (made.speed().misses or 0) < _NO_MISSES:
                        break  # Less code could only be slower.
                if large:
                    return

    def _code_budgets(self, large: bool) -> list[float]:
        """Code can take the SRAM, or leave it to the tables. Only a cache of its own is free for it."""
        board, ram = self.request.board, self.request.board.machine.budget_share * self.request.sram_bytes
        if board.instruction_cache is None:
            return [min(self.flash, self.request.uncached_code_bytes or self.flash)]
        cached = _CACHE_SHARE * board.instruction_cache.size
        if board.data_cache:
            return [cached + share * ram for share in ((0.8,) if large else (1, 0.88, 0.72, 0.5, 0))]
        return [0.9 * ram] if large else [cached + 0.9 * ram, cached / 2 + 0.9 * ram, 0.9 * ram, 0]


def fastest(ensemble: Ensemble, profile: Profile, request: Request) -> Core | None:
    """Returns None if no table form fits `request.flash`."""
    planner = _Planner(ensemble, profile, request)
    cores = [
        core for core in planner.flips() if core.footprint.most_bytes(request.board.machine) <= planner.flash
    ]
    if cores and max(tree.depth for tree in ensemble.trees) > 3:
        return cores[0]
    fitting = [(made.speed(), made) for made in planner.tabulations() if made.most_bytes <= planner.flash]
    if fitting:
        _, best = min(
            fitting,
            key=lambda each: estimated_cycles(
                request.board, each[0].instructions, each[0].misses or 0, "table"
            ),
        )
        cores.append(best.core())
    return min(cores, key=lambda core: cycles(core, request), default=None)
