"""Choosing and sizing the points of a picture of many rows."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from invreg.core.row_sample import sample_positions
from invreg.stats.ordering import value_order

MAX_POINTS = 5000
_POINTS_PER_EXTREME = 100


def point_style(count: int) -> dict[str, Any]:
    """Return keywords for `scatter` that keep `count` points legible."""
    crowding = np.sqrt(max(count, 1))
    return {
        "s": float(np.clip(250 / crowding, 4, 22)),
        "alpha": float(np.clip(18 / crowding, 0.35, 0.8)),
        "linewidths": 0,
    }


def choose_points(
    *columns: ArrayLike, limit: int = MAX_POINTS
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Return the positions of at most `limit` rows, and which of them are added extremes.

    The others are a fair sample: every row has the same chance. The extremes, about one in a
    hundred at most, are each column's ends and the rows farthest from the sample, which it would
    otherwise lose. A picture must mark them, or its tails will look heavy. The choice depends on
    the values alone, not on their order or units. Class codes as a column keep rare classes.
    """
    count = len(np.asarray(columns[0]))
    if count <= limit:
        return np.arange(count), np.zeros(count, bool)
    shares = [_shares(np.asarray(column, dtype=float)) for column in columns]
    most = max(limit // _POINTS_PER_EXTREME, 1)
    sample = sample_positions(*shares, limit=limit - most)
    ends = [np.flatnonzero(part == end) for part in shares for end in (part.min(), part.max())]
    wanted = [_in_order(shares, rows)[0] for rows in ends if not np.isin(rows, sample).any()]
    wanted += _loners(shares, sample).tolist()
    rows = np.append(sample, np.array(list(dict.fromkeys(wanted))[:most], np.intp))
    return rows, np.arange(len(rows)) >= len(sample)


def _shares(column: NDArray[np.float64]) -> NDArray[np.float64]:
    """Measure a column as a share of its range. What is not finite counts as the lowest."""
    column = np.where(np.isfinite(column), column, np.nan)
    low, high = np.fmin.reduce(column), np.fmax.reduce(column)
    return np.asarray(np.fmax((column - low) / (high - low if high > low else np.inf), 0))


def _in_order(shares: list[NDArray[np.float64]], rows: NDArray[np.intp]) -> NDArray[np.intp]:
    return rows[value_order(*(part[rows] for part in shares))] if len(rows) else rows


def _loners(shares: list[NDArray[np.float64]], sample: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return a row from each cell of a grid that the sample misses, the remotest cells first."""
    side = int((len(sample) / 2) ** (1 / len(shares)))
    if side < 2:
        return sample[:0]
    shape = (side,) * len(shares)
    cells = np.ravel_multi_index([(s * side).astype(np.intp) for s in shares], shape, "clip")
    seen = np.unique(cells[sample])
    rows = _in_order(shares, np.flatnonzero(~np.isin(cells, seen, kind="table")))
    unseen, first = np.unique(cells[rows], return_index=True)
    places = zip(np.unravel_index(unseen, shape), np.unravel_index(seen, shape), strict=True)
    squares = np.sum([np.subtract.outer(*pair) ** 2 for pair in places], axis=0)
    return np.asarray(rows[first[np.argsort(-squares.min(axis=1), kind="stable")]])
