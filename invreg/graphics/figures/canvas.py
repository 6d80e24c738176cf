"""What all the pictures share: a place to draw, and literal labels."""

from __future__ import annotations

import textwrap
from typing import Any, Literal

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from invreg.core.wording import plural

MAX_PANELS = 144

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

    `size` is that of one panel of a new figure, in inches. Up to three panels stand in one row
    unless `columns` says otherwise.
    """
    if not 1 <= count <= MAX_PANELS:
        raise ValueError(
            f"This picture would have {count:,} panels. Ask for between 1 and {MAX_PANELS}."
        )
    if columns is None:
        columns = count if count <= 3 else int(np.ceil(np.sqrt(count)))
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


def place_panels(
    ax: Axes | None,
    fig: Figure | None,
    count: int,
    size: tuple[float, float],
    columns: int | None = None,
) -> tuple[Figure, list[Axes]]:
    """Return `count` panels in the caller's `ax` or `fig`, or in a new figure."""
    if ax is None:
        figure, axes = get_panels(fig, count, columns, size=size)
    elif fig is not None:
        raise ValueError("Both ax= and fig= were given. Pass only one of them.")
    elif count > 1:
        raise ValueError(f"This picture has {count} panels, and ax= holds one. Pass fig= instead.")
    else:
        figure, ax = get_axes(ax)
        axes = [ax]
    return figure, axes


def literal(text: object) -> str:
    """Return a label that matplotlib shows as it is written."""
    label = str(text).replace("$", r"\$")
    # A legend leaves out a label that starts with an underscore.
    return "\N{ZERO WIDTH SPACE}" + label if label.startswith("_") else label


EXTREME_STYLE: dict[str, Any] = {"marker": "x", "s": 11, "linewidths": 0.7, "gid": "extremes"}
"""Keywords for `scatter` that set added extremes apart from the fair sample."""


def wrapped(text: object, width: int = 30) -> str:
    """Users' text, on at most three lines. A word is never split, but a very long one is cut."""
    lines = textwrap.wrap(str(text), width, break_long_words=False, break_on_hyphens=False)
    lines = [line if len(line) <= 2 * width else line[: 2 * width - 1] + "…" for line in lines]
    return literal("\n".join(lines[:3]) + ("…" if len(lines) > 3 else ""))


def footnote(ax: Axes, note: str) -> None:
    """Write a note under the whole figure."""
    if note:
        width = int(14 * ax.figure.bbox.width / ax.figure.dpi)
        ax.figure.supxlabel(literal(textwrap.fill(note, width)), size="small", color="0.35")


def thinning_words(shown: int, total: int, extremes: int) -> str:
    added = f", and {plural(extremes, 'extreme')} (×)" if extremes else ""
    return f"{shown - extremes:,} of {total:,} points{added}"


def note_thinning(ax: Axes, shown: int, total: int, extremes: int = 0) -> None:
    """Say in a corner of `ax` how many points are drawn, and how many of them are extremes."""
    if shown < total:
        note_in_corner(ax, thinning_words(shown, total, extremes))


def note_in_corner(ax: Axes, note: str, top: bool = False) -> None:
    x, y, ha, va = (0.01, 0.985, "left", "top") if top else (0.99, 0.015, "right", "bottom")
    text = ax.text(x, y, note, transform=ax.transAxes, ha=ha, va=va, size=7)
    text.set(color="0.35", bbox={"color": "white", "alpha": 0.75, "pad": 0.5})
