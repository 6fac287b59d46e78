"""Rows that sit where a forest's implementations disagree."""

import numpy as np

from watchybench.model.narrowing import cuts

_SINGLE = np.finfo(np.float32)
_MAGNITUDES = [0.0, _SINGLE.smallest_subnormal, 1e-40, _SINGLE.tiny, 1e-35, 0.5, 1.0, _SINGLE.max, np.inf]
_NAN_BITS = [0x7FC00000, 0xFFC00000, 0xFFFFFFFF, 0x7FC00001]


def _beside(values, dtype):
    values = np.asarray(values).astype(dtype)
    return np.concatenate([values, np.nextafter(values, dtype(-np.inf)), np.nextafter(values, dtype(np.inf))])


def edge_rows(forest, count=300, *, seed=0, dtype=np.float32, nan=True, inf=True):
    """Values on and beside each threshold and code, at both widths; ±0, subnormals, ±inf and NaN of both
    signs.

    About half of the rows hold no NaN, so that code which checks for it once a row runs both ways.
    """
    rng = np.random.default_rng(seed)
    special = np.array([sign * float(magnitude) for magnitude in _MAGNITUDES for sign in (1, -1)])
    rows = np.empty((count, len(forest.signature.features)), dtype)
    codes = {}
    for node, members in forest.category_sets.items():
        codes.setdefault(int(forest.feature[node]), {0, 1}).update(members)
    with np.errstate(over="ignore"):
        for feature, points in enumerate(cuts(forest)):
            if feature in codes:
                points = np.array([*codes[feature], max(codes[feature]) + 1], dtype=float)
                points = np.concatenate([points, points, points + 0.5, [-1, -0.5, 256, 2**24, 2**32]])
            near = (
                np.concatenate([_beside(points, np.float32), _beside(points, dtype)])
                if len(points)
                else special
            )
            rows[:, feature] = np.where(
                rng.random(count) < 0.15, rng.choice(special, count), rng.choice(near, count)
            )
    if not inf:
        rows = rows.clip(-_SINGLE.max, _SINGLE.max)
    if nan:
        holes = (rng.random(rows.shape) < 0.3) & (rng.random((count, 1)) < 0.6)
        rows[holes] = rng.choice(np.array(_NAN_BITS, np.uint32), holes.sum()).view(np.float32)
    return rows
