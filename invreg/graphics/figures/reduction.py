"""Pictures of a reduction: the response, the inverse curves, the predictors, the eigenvalues."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from invreg.core.arrays import Array
from invreg.graphics.figures.canvas import (
    EXTREME_STYLE,
    footnote,
    get_axes,
    get_panels,
    note_thinning,
    place_panels,
    thinning_words,
    wrapped,
)
from invreg.graphics.scatters import Coordinate, Curve, RowsShown, Scatter, Surface, SurvivalCurves
from invreg.graphics.thinning import choose_points, point_style

_MAX_NAMED_CLASSES = 20
_MAX_EIGENVALUES = 20
_LABELLED_ROWS = 5
_MISSING = (0.7, 0.7, 0.7, 1.0)
_FEW_VALUES = 10
_MAX_STEPS, _MAX_CENSORED = 2000, 200
_MAX_AREA = 400
_DISC = Path.circle(radius=0.5)
# The inner circle runs the other way round, and so is a hole.
_HOLE = Path(np.multiply(Path.circle(radius=0.42).vertices, [-1, 1]), _DISC.codes)
_RING = Path.make_compound_path(Path.circle(radius=0.6), _HOLE)


def draw_panels(
    panels: Sequence[Scatter | SurvivalCurves],
    shown: RowsShown,
    note: str,
    ax: Axes | None,
    fig: Figure | None,
) -> Figure:
    """Draw the panels, with `note` beneath them."""
    colours = [panel.colour if isinstance(panel, Scatter) else None for panel in panels]
    count = len(panels)
    size = (6.0, 4.4) if count == 1 else (4.0, 3.5) if count <= 4 else (3.2, 2.8)
    figure, axes = place_panels(ax, fig, count, size)
    for at, (place, panel) in enumerate(zip(axes, panels, strict=True)):
        if isinstance(panel, SurvivalCurves):
            _draw_survival(place, panel)
            continue
        colour = panel.colour
        classes = [colour.values] if colour and colour.levels is not None else []
        rows, extreme = choose_points(panel.x.values, panel.y.values, *classes)
        # Neighbouring panels with the same colours share the last one's key.
        keyed = not any(other is colour for other in colours[at + 1 :])
        _scatter(place, panel, shown, rows, extreme, keyed=keyed)
        if panel.line is not None:
            ends = np.array([panel.x.values.min(), panel.x.values.max()])
            place.plot(ends, panel.line[0] + panel.line[1] * ends, "--", color="0.3", linewidth=1)
        if panel.surface is not None:
            _draw_surface(place, panel.surface)
        for curve, ink in _curves(panel):
            _draw_curve(place, curve, panel.x.levels is not None, ink)
        if panel.quartiles:
            _draw_quartiles(place, panel.quartiles)
        note_thinning(place, len(rows), shown.total, int(extreme.sum()))
        place.set(xlabel=wrapped(panel.x.name, int(10 * size[0])), ylabel=wrapped(panel.y.name))
        if panel.title:
            place.set_title(panel.title, size="medium")
        if panel.x.levels is None:
            _space_ticks(place, panel.x.values, size[0])
    footnote(axes[0], _with_key(note, shown))
    return figure


def draw_scatter_matrix(
    variables: Sequence[Coordinate], shown: RowsShown, note: str, fig: Figure | None
) -> Figure:
    """Draw every variable against every other, with the names on the diagonal."""
    k = len(variables)
    side = float(np.clip(9 / k, 1.2, 2.0))
    figure, axes = get_panels(fig, k * k, k, size=(side, side))
    rows, extreme = choose_points(*(variable.values for variable in variables), limit=2000)
    spread = [_unpiled(variable, seed) for seed, variable in enumerate(variables)]
    for position, ax in enumerate(axes):
        i, j = divmod(position, k)
        _scatter(ax, Scatter(spread[j], spread[i]), shown, rows, extreme, shrink=0.5)
        if i == j:
            for points in ax.collections:
                points.set_visible(False)
            name = wrapped(variables[i].name, 14)
            size = min(10, 100 * side / max(map(len, name.split("\n"))))
            ax.text(0.5, 0.5, name, transform=ax.transAxes, ha="center", va="center", size=size)
        for axis, at, outer in (ax.xaxis, j, i == k - 1), (ax.yaxis, i, j == 0):
            if not outer:
                axis.set_ticks([])
            elif variables[at].levels is None:
                axis.set_major_locator(MaxNLocator(3))
        ax.tick_params(labelsize="small")
        ax.tick_params(axis="x", labelrotation=90)
    if len(rows) < shown.total:
        note = f"{note} {thinning_words(len(rows), shown.total, int(extreme.sum()))}."
    footnote(axes[0], _with_key(note, shown))
    return figure


def _with_key(note: str, shown: RowsShown) -> str:
    censored = "" if shown.censored is None else "Open circles are censored. "
    counted = "" if shown.counts is None else "A point's area follows its count. "
    return f"{censored}{counted}{note.strip()}".strip()


def _draw_survival(ax: Axes, panel: SurvivalCurves) -> None:
    for (name, (steps, censored)), dashes in zip(
        panel.curves.items(), ["-", "--", ":"], strict=False
    ):
        some = np.unique(np.linspace(0, steps.shape[1] - 1, _MAX_STEPS).astype(int))
        ax.step(*steps[:, some], where="post", color="0.15", linestyle=dashes, label=name)
        censored = np.sort(censored)[:: len(censored) // _MAX_CENSORED + 1]
        heights = steps[1, steps[0].searchsorted(censored, "right") - 1]
        ax.plot(censored, heights, "o", color="C0", mfc="none", markersize=3, mew=0.6)
    ax.legend(title=panel.title, fontsize="small", title_fontsize="small", framealpha=0.6)
    ax.set(xlabel=wrapped(panel.time), ylabel="Survival (Kaplan-Meier)", ylim=(-0.03, 1.03))


def draw_eigenvalues(eigenvalues: Array, dimension: int, ax: Axes | None) -> Figure:
    """Draw the leading eigenvalues, with those of the first `dimension` directions filled."""
    figure, ax = get_axes(ax, (5.5, 3.8))
    shown = eigenvalues[: max(_MAX_EIGENVALUES, dimension + 1)]
    numbers = np.arange(1, len(shown) + 1)
    ax.axhline(0, color="0.6", linewidth=0.8)
    ax.plot(numbers, shown, "o-", color="C0", markerfacecolor="white")
    if dimension:
        ax.plot(numbers[:dimension], shown[:dimension], "o", color="C0")
    key = Line2D([], [], marker="o", linestyle="", color="C0" if dimension else "none")
    ax.legend([key], [f"Dimension: {dimension}"])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    cut = f" (first {len(shown)} of {len(eigenvalues):,})" if len(shown) < len(eigenvalues) else ""
    ax.set(xlabel=f"Direction{cut}", ylabel="Eigenvalue", xlim=(0.5, len(shown) + 0.5))
    return figure


def draw_influence(distances: Array, labels: Any, ax: Axes | None) -> Figure:
    """Draw each row's distance against its position, and name the largest by their `labels`."""
    figure, ax = get_axes(ax, (6.5, 3.8))
    total = len(distances)
    largest = np.argsort(-distances, kind="stable")[:_LABELLED_ROWS]
    rows = np.union1d(choose_points(np.arange(total), distances)[0], largest)
    ax.scatter(rows, distances[rows], **point_style(len(rows)))
    ax.vlines(largest, 0, distances[largest], color="C3", linewidth=0.8)
    ax.scatter(largest, distances[largest], color="C3", s=22)
    # As an Index writes them, dates go without a time of midnight.
    texts = map(wrapped, labels[largest] if labels.nlevels > 1 else labels[largest].astype(str))
    named: list[int] = []
    for row, text in zip(largest, texts, strict=True):
        crowded = any(
            abs(row - other) < 0.014 * max(len(text), 6) * total
            and distances[other] - distances[row] < 0.08 * distances[largest[0]]
            for other in named
        )
        if not crowded:
            named.append(row)
            spot = row, distances[row]
            ax.annotate(text, spot, (0, 4), textcoords="offset points", ha="center", size="small")
    note_thinning(ax, len(rows), total)
    ax.margins(y=0.1)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    ax.set(xlabel="Position among the rows used", ylabel="Distance moved without the row")
    return figure


def _scatter(
    ax: Axes,
    panel: Scatter,
    shown: RowsShown,
    rows: Array,
    extreme: Array,
    shrink: float = 1.0,
    keyed: bool = True,
) -> None:
    """Draw some rows, with the added extremes as crosses."""
    style, colour = point_style(len(rows)), panel.colour
    style["s"] *= shrink
    if shown.counts is not None:
        counts = shown.counts[rows][~extreme]
        style["s"] = counts * min(2 * style["s"] / np.median(counts), _MAX_AREA / counts.max())
    x, y = _jitter(panel.x.take(rows), 0), _jitter(panel.y.take(rows), 1)
    shades: dict[str, Any] = {}
    inks = np.tile(to_rgba("C0"), (len(rows), 1))
    if colour is not None and colour.levels is None:
        # A few far points would otherwise leave all the rest in one shade.
        inks, (low, high) = colour.values[rows], np.nanquantile(colour.values, [0.02, 0.98])
        palette = mpl.colormaps["viridis"].with_extremes(bad=_MISSING)
        shades = {"vmin": low, "vmax": high, "cmap": palette, "plotnonfinite": True}
    elif colour is not None:
        inks = np.vstack([_class_colours(colour), _MISSING])[colour.values[rows].astype(np.intp)]
    points = ax.scatter(x[~extreme], y[~extreme], c=inks[~extreme], **shades, **style)
    if shown.censored is not None:
        rings = shown.censored[rows][~extreme]
        points.set_paths([_RING if ring else _DISC for ring in rings])
    if extreme.any():
        ax.scatter(x[extreme], y[extreme], c=inks[extreme], **shades, **EXTREME_STYLE)
    _name_levels(ax, panel.x, panel.y)
    if colour is None or not keyed or colour is panel.y:
        return
    if colour.levels is not None:
        _class_legend(ax, colour)
    elif solids := ax.figure.colorbar(
        points, ax=ax, label=wrapped(colour.name), extend="both"
    ).solids:
        solids.set_alpha(1)


def _draw_surface(ax: Axes, surface: Surface) -> None:
    style: dict[str, Any] = {"colors": "0.15", "linewidths": 0.9, "linestyles": "solid"}
    heights, ax.use_sticky_edges = surface.heights, False
    if heights.ndim == 2:
        levels = MaxNLocator(7).tick_values(*np.nanquantile(heights, [0.02, 0.98]))
        ax.clabel(ax.contour(surface.x, surface.y, heights, levels, **style), fontsize=8, fmt="%g")
        return
    for own in range(heights.shape[2]):
        lead = heights[..., own] - np.delete(heights, own, axis=2).max(axis=2)
        if np.nanmin(lead) < 0 < np.nanmax(lead):
            ax.contour(surface.x, surface.y, lead, [0], **style)


def _draw_quartiles(ax: Axes, quartiles: Mapping[int, Array]) -> None:
    levels, (low, median, high) = list(quartiles), np.transpose(list(quartiles.values()))
    ax.hlines(levels, low, high, color="0.1", linewidth=2)
    ax.plot(median, levels, "o", color="0.1", markerfacecolor="white", markersize=5)


def _space_ticks(ax: Axes, values: Array, inches: float) -> None:
    """Use no more ticks than their labels have room for, at about eleven characters an inch."""
    ticks = np.asarray(MaxNLocator(5).tick_values(values.min(), values.max()))
    longest = max(len(f"{tick:.6g}") for tick in ticks)
    count = int(np.clip(7 * inches // (longest + 2), 2, 7))
    ax.xaxis.set_major_locator(MaxNLocator(count, steps=[1, 2, 5, 10]))


def _class_colours(classes: Coordinate) -> Array:
    count = len(classes.levels or ())
    palette = mpl.colormaps["tab10" if count <= 10 else "tab20"]
    return np.asarray(palette(np.arange(count) % palette.N))


def _class_legend(ax: Axes, classes: Coordinate) -> None:
    levels = classes.levels or ()
    if len(levels) > _MAX_NAMED_CLASSES:
        ax.set_title(f"{len(levels):,} classes of {wrapped(classes.name)}; colours repeat", size=9)
        return
    ax.legend(
        [Line2D([], [], marker="o", linestyle="", color=c) for c in _class_colours(classes)],
        [wrapped(level, 20) for level in levels],
        title=wrapped(classes.name, 20),
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        fontsize="small",
        frameon=False,
    )


def _jitter(variable: Coordinate, seed: int) -> Array:
    """The values, with those of a categorical variable jittered so that they do not pile up."""
    if variable.levels is None:
        return variable.values
    return variable.values + np.random.default_rng(seed).uniform(-0.25, 0.25, len(variable.values))


def _unpiled(variable: Coordinate, seed: int) -> Coordinate:
    """Jitter a number with few values, whose pairs would otherwise be a lattice of single dots."""
    distinct = np.unique(variable.values)
    if variable.levels is not None or not 1 < len(distinct) <= _FEW_VALUES:
        return variable
    noise = np.random.default_rng(seed + 2).uniform(-0.2, 0.2, len(variable.values))
    return replace(variable, values=variable.values + noise * np.diff(distinct).min())


def _name_levels(ax: Axes, x: Coordinate, y: Coordinate) -> None:
    for axis, levels in (ax.xaxis, x.levels), (ax.yaxis, y.levels):
        if levels is not None:
            ticks = range(0, len(levels), -(-len(levels) // 8))
            names = [wrapped(levels[tick], 14) for tick in ticks]
            axis.set_ticks(ticks, names)
            if axis is ax.xaxis and sum(len(name) + 1 for name in names) > 22:
                ax.tick_params(axis="x", labelrotation=90)


def _curves(panel: Scatter) -> list[tuple[Curve, Any]]:
    """The panel's curves, with the colour of each."""
    curve, colour = panel.curve, panel.colour
    if curve is None:
        return []
    if curve.classes is None or colour is None or len(colour.levels or ()) > _MAX_NAMED_CLASSES:
        return [(curve, "C3")]
    darker = _class_colours(colour)[:, :3] * 0.8
    return [(curve.take(curve.classes == at), darker[at]) for at in np.unique(curve.classes)]


def _draw_curve(ax: Axes, curve: Curve, on_levels: bool, ink: Any) -> None:
    pieces = curve.pieces
    if on_levels or pieces is None:
        marks = np.unique(np.column_stack([curve.x, curve.y]), axis=0)
        marker, size = ("_", 16) if on_levels else (".", 3)
        ax.plot(*marks.T, marker, color=ink, markersize=size, markeredgewidth=size / 8)
        return
    order = np.lexsort((curve.x, pieces))
    if curve.band is not None:
        ax.fill_between(curve.x[order], *curve.band[order].T, color=ink, alpha=0.22, linewidth=0)
    starts = np.flatnonzero(np.diff(pieces[order])) + 1
    across, up = curve.x[order], curve.y[order]
    ax.plot(np.insert(across, starts, np.nan), np.insert(up, starts, np.nan), c=ink, linewidth=2)
    # A piece that covers a single value has no length, and would not show as a line.
    first, last = np.r_[0, starts], np.r_[starts, len(order)] - 1
    lone = first[across[first] == across[last]]
    if len(lone):
        ax.plot(across[lone], up[lone], "_", color=ink, markersize=12, markeredgewidth=2)
