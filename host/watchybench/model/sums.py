"""Several models as one, whose margins are the weighted sum of theirs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from watchybench.model.arrays import Doubles, Rows
from watchybench.model.forest import LEAF, Forest
from watchybench.model.network import Network
from watchybench.model.trained import Model, Trained


def _forest(forests: Sequence[Forest], weight: float) -> Forest:
    starts = np.cumsum([0, *(forest.nodes for forest in forests)]).tolist()
    placed = list(zip(forests, starts, strict=False))
    plain: dict[str, Any] = {
        name: np.concatenate([getattr(forest, name) for forest in forests])
        for name in ("tree_output", "feature", "threshold", "missing_left", "cover")
    }
    return replace(
        forests[0],
        **plain,
        roots=np.concatenate([forest.roots + start for forest, start in placed]),
        left=np.concatenate([forest.left + start * (forest.feature != LEAF) for forest, start in placed]),
        right=np.concatenate([forest.right + start * (forest.feature != LEAF) for forest, start in placed]),
        base=weight * np.sum([forest.base for forest in forests], axis=0),
        value=weight * np.concatenate([forest.value for forest in forests]),
        category_sets={
            node + start: codes for forest, start in placed for node, codes in forest.category_sets.items()
        },
        tensor_of_tree=(),
    )


def _model(parts: Sequence[Trained], weight: float) -> Model:
    forests = [part.model for part in parts if isinstance(part.model, Forest)]
    networks = [part.model for part in parts if isinstance(part.model, Network)]
    if len({part.model.signature for part in parts}) == 1:
        if not networks and len({(forest.width, forest.compares_doubles) for forest in forests}) == 1:
            return _forest(forests, weight)
        if not forests and weight == 1 / len(networks):
            return replace(networks[0], chains=tuple(chain for one in networks for chain in one.chains))
    raise ValueError("its models are not of one kind")


def summed(parts: Sequence[Trained], weight: float = 1.0) -> Trained:
    """The parts must come from one library, and take and give the same."""
    if len(parts) == 1 and weight == 1:
        return parts[0]
    oracles = [part.oracle for part in parts if part.oracle]

    def oracle(rows: Rows) -> Doubles:
        return np.asarray(weight * np.sum([ask(rows) for ask in oracles], axis=0))

    judge = oracle if len(oracles) == len(parts) else None
    return Trained(_model(parts, weight), judge, parts[0].sums_in_float32)
