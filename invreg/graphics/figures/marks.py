"""How matplotlib draws one frame of a scene."""

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from invreg.graphics.figures.canvas import literal, note_thinning
from invreg.graphics.scene import CURVE_COLOR, LINE_COLOR, POINT_COLOR, Floats, Frame, Scene
from invreg.graphics.thinning import point_style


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
