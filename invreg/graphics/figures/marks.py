"""How matplotlib draws one frame of a scene."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.lines import Line2D

from invreg.graphics.figures.canvas import EXTREME_STYLE, literal, note_thinning
from invreg.graphics.scene import (
    CURVE_COLOR,
    GROUP_COLORS,
    LINE_COLOR,
    POINT_COLOR,
    Floats,
    Frame,
    Scene,
)
from invreg.graphics.thinning import point_style

MOST_MARKERS = 60
"""Past this many levels in a curve, their markers would run together."""


class Marks:
    """The artists of a scene on one axes, whose limits stay as they are given."""

    def __init__(self, ax: Axes, scene: Scene, frame: Frame, ranges: Floats) -> None:
        self.ax, self.scene = ax, scene
        self.colors = [GROUP_COLORS[k % len(GROUP_COLORS)] for k in range(len(scene.groups))]
        self.colors = self.colors or [CURVE_COLOR]
        sparse = len(frame.curve) <= MOST_MARKERS * len(self.colors)
        style = point_style(len(frame.points))
        if len(frame.curve):
            style["alpha"] *= 0.7
        self.points = ax.scatter([], [], gid="points", **style)
        self.extremes = ax.scatter([], [], **EXTREME_STYLE)
        self.band = PolyCollection([], alpha=0.18, linewidth=0, zorder=0.5, gid="band")
        self.intervals = LineCollection(
            [], alpha=0.55 if sparse else 0.2, linewidth=1.3, gid="intervals"
        )
        self.lines = LineCollection([], linewidth=1.6, gid="lines")
        for collection in (self.band, self.intervals, self.lines):
            ax.add_collection(collection, autolim=False)
        size = (4 if len(frame.smooth) else 5) if sparse else 1.5
        self.curves = [
            ax.plot([], [], "o-", color=color, lw=1.1, ms=size, zorder=3, gid="curve")[0]
            for color in self.colors
        ]
        self.smooths = [
            ax.plot([], [], color=color, lw=1.7, zorder=2.5, gid="smooth")[0]
            for color in self.colors
        ]
        self.keys = {
            literal(name): Line2D([], [], color=color, marker="o", ms=4)
            for name, color in zip(scene.groups, self.colors, strict=False)
        }
        if scene.zero_line:
            ax.axhline(0, color="0.4", linewidth=0.8, zorder=0)
        ax.set(xlim=ranges[0], ylim=ranges[1])
        ax.set(xlabel=literal(scene.xlabel), ylabel=literal(scene.ylabel))
        if len(frame.points):
            note_thinning(ax, len(frame.points), scene.nrows, int(scene.extremes(frame).sum()))
        self.move(frame)

    def _by_group(self, frame: Frame, layer: str) -> list[Floats]:
        members = self.scene.members(frame, layer)
        return [getattr(frame, layer)[members == group] for group in range(len(self.colors))]

    def _inks(self, frame: Frame, layer: str, plain: str, marks: Any = ...) -> list[str]:
        if not self.scene.groups:
            return [plain]
        return [self.colors[group] for group in self.scene.members(frame, layer)[marks]]

    def move(self, frame: Frame) -> None:
        """Put the marks where `frame` has them."""
        self.frame, extreme = frame, self.scene.extremes(frame)
        plain = POINT_COLOR if len(frame.curve) or len(frame.smooth) else CURVE_COLOR
        for artist, rows in ((self.points, ~extreme), (self.extremes, extreme)):
            artist.set_offsets(frame.points[rows])
            artist.set_color(self._inks(frame, "points", plain, rows))
        for layer, artists in (("curve", self.curves), ("smooth", self.smooths)):
            for line, marks in zip(artists, self._by_group(frame, layer), strict=True):
                line.set_data(*marks.T)
                line.set_linestyle("-" if frame.joined or layer == "smooth" else "")
        for layer, plain in (("intervals", CURVE_COLOR), ("lines", LINE_COLOR)):
            getattr(self, layer).set(
                segments=list(getattr(frame, layer)), color=self._inks(frame, layer, plain)
            )
        ribbons = [np.concatenate([b[:, 0], b[::-1, 1]]) for b in self._by_group(frame, "band")]
        self.band.set(verts=ribbons, facecolor=self.colors)

    def keep_start(self) -> None:
        """Leave the curve at λ = 0 in view, dashed."""
        start = self.scene.frame(0.0)
        if len(start.curve):
            style: dict[str, Any] = {"ls": "--", "lw": 1.1}
            for marks, color in zip(self._by_group(start, "curve"), self.colors, strict=True):
                self.ax.plot(*marks.T, color=color, zorder=1.5, gid="start", **style)
            ink = POINT_COLOR if self.scene.groups else CURVE_COLOR
            self.keys["at λ = 0"] = Line2D([], [], color=ink, **style)

    def add_legend(self, below: bool = False) -> None:
        """Name the groups and the curve at λ = 0, in the axes or `below` the whole figure."""
        if not self.keys:
            return
        keys, title = (list(self.keys.values()), list(self.keys)), literal(self.scene.groups_title)
        style: dict[str, Any] = {"title": title, "fontsize": "small", "framealpha": 0.6}
        if below:
            self.ax.figure.legend(*keys, loc="outside lower center", ncols=7, **style)
        else:
            self.ax.legend(*keys, ncols=-(-len(self.keys) // 11), **style)
