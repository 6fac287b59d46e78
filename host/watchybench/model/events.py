"""An event is several rows, such as a collision's vertices. Its score is the mean of theirs."""

import numpy as np

from watchybench.model.arrays import Doubles, Ints, Rows


def means(events: Ints, scores: Rows) -> tuple[Ints, Doubles]:
    """Each event's first row and its mean scores, in the order of the events' numbers."""
    _, first, event, sizes = np.unique(events, return_index=True, return_inverse=True, return_counts=True)
    return first, np.column_stack([np.bincount(event, column) / sizes for column in scores.T])
