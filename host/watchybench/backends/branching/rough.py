"""Decides whether a label should come from rough sums (see `passes.rough_sums`).

They take about half the additions, since two classes share a word. But the program must also hold the packed
form, and each row in doubt walks that. Sums so rough that three classes share a word leave too many in doubt.
"""

from watchybench.backends.branching.sum_words import MOST_VOTES, sum_words
from watchybench.backends.packed.form import Packed
from watchybench.backends.packed.layout import packed_size
from watchybench.ir.ensemble import Ensemble
from watchybench.ir.profile import Profile
from watchybench.machines import Machine
from watchybench.passes.rough_sums import RoughSums, roughened

_FEWEST_CLASSES = 3
"""With two classes, the additions that it saves do not repay the second comparison at the end."""
_MOST_DOUBT = 0.02
_FALLBACK_SHARE = 1 / 3


def worthwhile_rough_sums(
    ensemble: Ensemble, fallback: Packed, profile: Profile, machine: Machine, room: int
) -> RoughSums | None:
    """Returns None if exact sums are the better choice for a program of up to `room` bytes."""
    if ensemble.lanes.width < _FEWEST_CLASSES or sum_words(ensemble, machine).counts_votes:
        return None
    if packed_size(fallback) > _FALLBACK_SHARE * room:
        return None
    rough = roughened(ensemble, MOST_VOTES, profile)
    return rough if rough and rough.doubt <= _MOST_DOUBT else None
