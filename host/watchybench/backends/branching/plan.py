"""A plan says which trees become code and which are packed, what proves labels, and what goes in SRAM."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from watchybench.backends.branching.layout import FunctionLayout
from watchybench.backends.branching.slot_access import SlotAccess
from watchybench.backends.packed.form import Packed
from watchybench.emit.keys import fill_keys
from watchybench.emit.tables import Tables
from watchybench.ir.ensemble import Ensemble
from watchybench.machines.prices import Tally
from watchybench.passes.merge import MergeTask
from watchybench.passes.proof import Proof

ENTRY_BYTES = 24
CALL_BYTES = 24
_RETRY_BYTES = 96


def checks_nans(access: Sequence[SlotAccess]) -> bool:
    return SlotAccess.CHECK_BOTH in access or SlotAccess.CHECK_NEGATIVE in access


def key_bytes(ensemble: Ensemble, access: Sequence[SlotAccess]) -> int:
    """Returns the size of the code that makes keys."""
    tables, slots = Tables(), zip(ensemble.grid.slots, access, strict=True)
    if keyed := [slot for slot, how in slots if how is SlotAccess.KEY]:
        fill_keys(keyed, tables, quick=True)
    return tables.bytes


def retry_bytes(ensemble: Ensemble, access: Sequence[SlotAccess], stand_ins: Mapping[int, float]) -> int:
    """Returns the size of the code that takes a row after it has failed a NaN check."""
    return _RETRY_BYTES * checks_nans(access) + 4 * len(ensemble.signature.features) * bool(stand_ins)


@dataclass(frozen=True)
class Estimate:
    """What a plan should cost, by the cost model and the profile."""

    bytes: int
    instructions: float
    """This is for an average profile row."""
    worst: int
    """No row takes more instructions."""
    misses: float
    """An average row misses the flash caches this often."""
    tallies: Mapping[str, Tally]


@dataclass(frozen=True, eq=False)
class Part:
    """One function of merged trees. It is `hot` if it lies in SRAM."""

    task: MergeTask
    function: FunctionLayout
    hot: bool


@dataclass(frozen=True, eq=False)
class BranchingPlan:
    ensemble: Ensemble
    """This holds the trees that become code."""
    access: tuple[SlotAccess, ...]
    parts: tuple[Part, ...]
    chained: bool
    """If so, each part returns a sum, so that a label can exit early. If not, parts store margins."""
    packed: Packed | None
    """This holds the other trees and the base. If there are any, every slot is read as a key."""
    fallback: Packed | None
    """This is the whole forest in packed form. It answers the rows that fail a NaN check.

    It is left out if the code checks only for negative NaNs. Such a row runs through the same code again,
    with each NaN made positive.
    """
    rough: bool
    """If so, the parts add rough sums. The fallback then answers the rows in doubt, and gives the margins."""
    stand_ins: Mapping[int, float]
    """Without a fallback, such a row runs again, with these numbers for the NaNs of the raw features."""
    proof: Proof | None
    proof_function: FunctionLayout | None
    proof_hot: bool
    estimate: Estimate

    @property
    def checks_nans(self) -> bool:
        return checks_nans(self.access)
