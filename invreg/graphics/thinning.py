"""Choosing and sizing the points of a picture of many rows."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from invreg.core.checksum import scramble

MAX_POINTS = 5000
_PIXEL_BITS = 20


def point_style(count: int) -> dict[str, Any]:
    """Return keywords for `scatter` that keep `count` points legible."""
    crowding = np.sqrt(max(count, 1))
    return {
        "s": float(np.clip(250 / crowding, 4, 22)),
        "alpha": float(np.clip(18 / crowding, 0.35, 0.8)),
        "linewidths": 0,
    }


def thin(*columns: ArrayLike, limit: int = MAX_POINTS) -> NDArray[np.intp]:
    """Return the positions of at most `limit` rows that stand for all those of numeric `columns`.

    The choice depends on the values alone, not on their order or units. It is a pseudo-random
    sample of the distinct points, joined by points that lie alone and by each column's extremes,
    which a plain sample would lose. Pass class codes as a further column to keep rare classes.
    """
    values = [np.asarray(column, dtype=float) for column in columns]
    count = len(values[0])
    if count <= limit:
        return np.arange(count)
    side = max(2, int((limit / 2) ** (1 / len(values))))
    use_cells = side ** len(values) <= limit
    keys, cells = np.zeros(count, dtype=np.uint64), np.zeros(count, dtype=np.intp)
    ends = []
    for column in values:
        pixels = _pixels(column)
        keys = scramble(keys + pixels.astype(np.uint64) + np.uint64(1))
        if use_cells:
            cells = cells * side + (pixels * side >> _PIXEL_BITS)
        ends += [np.flatnonzero(pixels == end) for end in (pixels.min(), pixels.max())]
    extremes = np.array([rows[keys[rows].argmin()] for rows in ends])
    # In the order of the keys, a row is as if drawn at random.
    sample = _lowest_distinct(keys, limit)
    unseen = np.flatnonzero(~np.isin(cells, cells[sample[: limit // 2]], kind="table"))
    unseen = unseen[np.argsort(keys[unseen])]
    loners = unseen[np.unique(cells[unseen], return_index=True)[1]]
    wanted = np.concatenate([extremes, loners, sample])
    chosen = wanted[np.sort(np.unique(keys[wanted], return_index=True)[1])[:limit]]
    return np.asarray(chosen[np.argsort(keys[chosen])], dtype=np.intp)


def _pixels(column: NDArray[np.float64]) -> NDArray[np.intp]:
    """Round to a fine grid over the range, so that rounding errors do not change the sample."""
    column = np.where(np.isfinite(column), column, np.nan)
    low, high = np.fmin.reduce(column), np.fmax.reduce(column)
    steps = (2**_PIXEL_BITS - 1) / (high - low) if high > low else 0.0
    return np.asarray(np.fmax((column - low) * steps + 0.5, 0), dtype=np.intp)


def _lowest_distinct(keys: NDArray[np.uint64], limit: int) -> NDArray[np.intp]:
    """Return one row for each of the `limit` lowest distinct keys, in the order of the keys."""
    few = np.flatnonzero(keys <= np.partition(keys, limit)[limit])
    first = np.unique(keys[few], return_index=True)[1]
    if len(first) >= limit:
        return few[first[:limit]]
    return np.unique(keys, return_index=True)[1][:limit]
