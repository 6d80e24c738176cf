"""What all the pictures share: a place to draw, literal labels, and fewer points."""

from __future__ import annotations

from typing import Any, Literal

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

MAX_POINTS = 5000
MAX_PANELS = 144
_PIXEL_BITS = 20

Sharing = bool | Literal["row", "col"]


def get_axes(
    ax: Axes | None = None, size: tuple[float, float] | None = None
) -> tuple[Figure, Axes]:
    """Return `ax` with its figure, or a new figure of `size` inches with its one axes."""
    if ax is None:
        return plt.subplots(figsize=size, layout="constrained")
    if not isinstance(ax, Axes):
        raise TypeError(
            f"ax must be one matplotlib Axes, not {type(ax).__name__}. "
            "Make one with `fig, ax = plt.subplots()`."
        )
    # Axes in a subfigure reach the whole figure one step further up.
    return ax.figure.figure, ax


def get_panels(
    fig: Figure | None,
    count: int,
    columns: int | None = None,
    *,
    size: tuple[float, float] = (3.0, 2.7),
    sharex: Sharing = False,
    sharey: Sharing = False,
) -> tuple[Figure, list[Axes]]:
    """Return `fig`, or a new figure, with `count` new panels in reading order.

    `size` is that of one panel of a new figure, in inches. Up to four panels stand in one row
    unless `columns` says otherwise.
    """
    if not 1 <= count <= MAX_PANELS:
        raise ValueError(
            f"This picture would have {count:,} panels. Ask for between 1 and {MAX_PANELS}."
        )
    if columns is None:
        columns = count if count <= 4 else int(np.ceil(np.sqrt(count)))
    rows = -(-count // columns)
    if fig is None:
        fig = plt.figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    elif not hasattr(fig, "add_subplot"):
        raise TypeError(
            f"fig must be a matplotlib Figure, not {type(fig).__name__}. "
            "Make one with `plt.figure()`."
        )
    panels = list(fig.subplots(rows, columns, sharex=sharex, sharey=sharey, squeeze=False).flat)
    for spare in range(count, len(panels)):
        panels[spare].remove()
        panels[spare - columns].xaxis.set_tick_params(labelbottom=True)
    return fig, panels[:count]


def literal(text: object) -> str:
    """Return a label that matplotlib shows as it is written."""
    label = str(text).replace("$", r"\$")
    # A legend leaves out a label that starts with an underscore.
    return "\N{ZERO WIDTH SPACE}" + label if label.startswith("_") else label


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
        keys = _scramble(keys + pixels.astype(np.uint64))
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


def note_thinning(ax: Axes, shown: int, total: int) -> None:
    """Say in a corner of `ax` how many points are drawn, if that is not all of them."""
    if shown < total:
        note = f"{shown:,} of {total:,} points"
        ax.text(0.99, 0.01, note, transform=ax.transAxes, ha="right", va="bottom", size=7, c="0.35")


def _pixels(column: NDArray[np.float64]) -> NDArray[np.intp]:
    """Round to a fine grid over the range, so that rounding errors do not change the sample."""
    column = np.where(np.isfinite(column), column, np.nan)
    low, high = np.fmin.reduce(column), np.fmax.reduce(column)
    steps = (2**_PIXEL_BITS - 1) / (high - low) if high > low else 0.0
    return np.asarray(np.fmax((column - low) * steps + 0.5, 0), dtype=np.intp)


def _scramble(keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Map integers one to one on to integers that look random."""
    keys += np.uint64(1)
    for _ in range(2):
        keys *= np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(32)
    return keys


def _lowest_distinct(keys: NDArray[np.uint64], limit: int) -> NDArray[np.intp]:
    """Return one row for each of the `limit` lowest distinct keys, in the order of the keys."""
    few = np.flatnonzero(keys <= np.partition(keys, limit)[limit])
    first = np.unique(keys[few], return_index=True)[1]
    if len(first) >= limit:
        return few[first[:limit]]
    return np.unique(keys, return_index=True)[1][:limit]
