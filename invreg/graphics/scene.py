"""The geometry of a picture that moves with λ, and how matplotlib draws one frame of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import NDArray

from invreg.graphics.canvas import literal, note_thinning, point_style

Floats = NDArray[np.float64]

CURVE_COLOR, LINE_COLOR, POINT_COLOR = "#1f5fa8", "#d9730d", "#7a7a7a"
KEY_LAMBDAS = np.arange(21) / 20


@dataclass(frozen=True)
class Frame:
    """Marks in data coordinates. The last axis of each array holds x and y."""

    points: Floats = field(default_factory=lambda: np.empty((0, 2)))
    curve: Floats = field(default_factory=lambda: np.empty((0, 2)))
    intervals: Floats = field(default_factory=lambda: np.empty((0, 2, 2)))
    lines: Floats = field(default_factory=lambda: np.empty((0, 2, 2)))


@dataclass(frozen=True)
class Scene:
    """A frame for each λ, with the words around it.

    The points of every frame are the same rows, chosen from `nobs`.
    """

    frame: Callable[[float], Frame]
    xlabel: str
    ylabel: str
    title: str = ""
    nobs: int = 0
    zero_line: bool = False


def limits(frames: Iterable[Frame]) -> Floats:
    """Return the x range and the y range, as rows, that hold all the frames with a margin."""
    marks = np.concatenate([part.reshape(-1, 2) for f in frames for part in vars(f).values()])
    low, high = np.nanmin(marks, axis=0), np.nanmax(marks, axis=0)
    size = np.maximum(abs(low), abs(high))
    # What is constant up to rounding is drawn as constant.
    margin = 0.05 * np.where(high - low > 1e-12 * size, high - low, np.where(size > 0, size, 1))
    return np.column_stack([low - margin, high + margin])


class Marks:
    """The artists of a scene on one axes, whose limits stay as they are given."""

    def __init__(self, ax: Axes, scene: Scene, frame: Frame, ranges: Floats) -> None:
        sparse = len(frame.curve) <= 60
        style = point_style(len(frame.points))
        if len(frame.curve):
            style["alpha"] *= 0.7
        self.points = ax.scatter(
            [], [], color=POINT_COLOR if len(frame.curve) else CURVE_COLOR, gid="points", **style
        )
        self.intervals = LineCollection(
            [], color=CURVE_COLOR, alpha=0.55 if sparse else 0.2, linewidth=1.3, gid="intervals"
        )
        self.lines = LineCollection([], color=LINE_COLOR, linewidth=1.6, gid="lines")
        (self.curve,) = ax.plot(
            [], [], "o-", color=CURVE_COLOR, lw=1.1, ms=5 if sparse else 1.5, zorder=3, gid="curve"
        )
        ax.add_collection(self.intervals, autolim=False)
        ax.add_collection(self.lines, autolim=False)
        if scene.zero_line:
            ax.axhline(0, color="0.4", linewidth=0.8, zorder=0)
        ax.set(xlim=ranges[0], ylim=ranges[1])
        ax.set(xlabel=literal(scene.xlabel), ylabel=literal(scene.ylabel))
        if len(frame.points):
            note_thinning(ax, len(frame.points), scene.nobs)
        self.move(frame)

    def move(self, frame: Frame) -> None:
        """Put the marks where `frame` has them."""
        self.points.set_offsets(frame.points)
        self.curve.set_data(*frame.curve.T)
        # Where each subset shows its own line, joining the levels would only confuse.
        self.curve.set_linestyle("" if len(frame.lines) else "-")
        self.intervals.set_segments(list(frame.intervals))
        self.lines.set_segments(list(frame.lines))
