"""A panel for each variable's effect."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator

from invreg.graphics.figures.canvas import footnote, get_panels, literal, wrapped
from invreg.graphics.scene import CURVE_COLOR, GROUP_COLORS, EffectPanel

_BARS = 0.13
"""The share of a panel's height that its histogram takes."""
_BAND_REACH = 0.3
"""Beyond the data, a band may stretch the picture by this share of its height."""
_VAGUE = 4
"""A band counts as beyond the data where it is so many times its median width."""
_MOST_TICKS = 12


def plot_effects(panels: Sequence[EffectPanel], note: str, fig: Figure | None) -> Figure:
    """Draw them two abreast, which a phone can show, each on its own vertical scale."""
    size = (3.0, 2.4) if len(panels) > 1 else (5.6, 3.8)
    fig, axes = get_panels(fig, len(panels), min(len(panels), 2), size=size)
    names = panels[0].curves
    colors = [GROUP_COLORS[k % len(GROUP_COLORS)] for k in range(len(names))] or [CURVE_COLOR]
    for ax, panel in zip(axes, panels, strict=True):
        (_levels if panel.levels else _curves)(ax, panel, colors)
        heights, widths = panel.shares / np.diff(panel.edges), np.diff(panel.edges)
        bars = panel.edges[:-1] + widths / 2, _BARS * heights / heights.max()
        widths *= 0.5 if panel.levels else 1
        ax.bar(*bars, widths, color="0.78", transform=ax.get_xaxis_transform(), gid="density")
        ax.set_xlabel(wrapped(panel.xlabel))
        _frame(ax, panel)
    for ax in axes[::2]:
        ax.set_ylabel(wrapped(panels[0].ylabel, 26))
    if names:
        keys = [Line2D([], [], color=color) for color in colors], [*map(literal, names)]
        title, count = literal(panels[0].curves_title), min(len(names), 4)
        fig.legend(*keys, title=title, loc="outside upper center", ncols=count, frameon=False)
    dashed = not all(panel.inside.all() for panel in panels)
    footnote(axes[0], f"{note} Grey: where the rows are.{' Dashed: few rows or none.' * dashed}")
    return fig


def _frame(ax: Axes, panel: EffectPanel) -> None:
    """Hold the usual bands among the data, and a little more of the rest; leave room for bars."""
    with np.errstate(divide="ignore"):
        every = np.log(panel.bands) if panel.is_ratio else panel.bands
    own = every[:, panel.inside]
    if not panel.levels and np.isfinite(widths := np.ptp(own, axis=2)).any():
        is_vague = widths > _VAGUE * np.median(widths[np.isfinite(widths)])
        own = np.where(is_vague[:, :, None], own[:, :, :1], own)
    if not len(firm := own[np.isfinite(own)]):
        return
    reach = _BAND_REACH * np.ptp(firm)
    low = max(np.nanmin(every), firm.min() - reach)
    high = min(np.nanmax(every), firm.max() + reach)
    span = high - low if high - low > 1e-9 * abs(high) else abs(high) or 1
    view = np.array([low - (_BARS + 0.06) * span, high + 0.05 * span])
    if not panel.is_ratio:
        ax.set_ylim(*view)
        return
    ax.set(yscale="log", ylim=np.exp(view))
    ax.axhline(1, color="0.4", linewidth=0.8, zorder=0)
    ticks = LogLocator(subs=(1, 2, 5) if span < 5 else (1,)) if span > 1.5 else MaxNLocator(5)
    ax.yaxis.set(major_locator=ticks, major_formatter="{x:g}")
    ax.minorticks_off()


def _curves(ax: Axes, panel: EffectPanel, colors: Sequence[str]) -> None:
    for (estimate, lower, upper), color in zip(panel.bands.swapaxes(1, 2), colors, strict=True):
        ax.fill_between(panel.x, lower, upper, color=color, alpha=0.18, linewidth=0, gid="band")
        ax.plot(panel.x, estimate, color=color, lw=1.1, ls="--", gid="beyond")
        ax.plot(panel.x, np.where(panel.inside, estimate, np.nan), color=color, lw=1.8, gid="curve")


def _levels(ax: Axes, panel: EffectPanel, colors: Sequence[str]) -> None:
    shifts = (np.arange(len(colors)) - (len(colors) - 1) / 2) * 0.5 / len(colors)
    for band, color, shift in zip(panel.bands, colors, shifts, strict=True):
        ax.vlines(panel.x + shift, band[:, 1], band[:, 2], color=color, lw=1.4, gid="intervals")
        ax.plot(panel.x + shift, band[:, 0], "o", color=color, ms=4, gid="levels")
    step = -(-len(panel.levels) // _MOST_TICKS)
    labels = [wrapped(level, 10) for level in panel.levels[::step]]
    is_crowded = len(labels) * max(map(len, labels)) > 28
    slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor", "size": "small"}
    ax.set_xticks(panel.x[::step], labels, **slant if is_crowded else {})
