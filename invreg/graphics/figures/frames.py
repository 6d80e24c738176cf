"""A scene as one picture, as frames side by side, and as an animation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from matplotlib.animation import FuncAnimation
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from invreg.graphics.figures.canvas import get_axes, get_panels, literal, note_in_corner
from invreg.graphics.figures.marks import MOST_MARKERS, Marks
from invreg.graphics.scene import Frame, Scene

_MILLISECONDS = 4000


def plot_still(scene: Scene, ax: Axes | None) -> Figure:
    """Draw the scene at λ = 1."""
    fig, ax = get_axes(ax)
    frame = scene.frame(1.0)
    Marks(ax, scene, frame, scene.limits([frame])).add_legend()
    ax.set_title(literal(scene.title))
    if scene.note:
        note_in_corner(ax, literal(scene.note), top=True)
    return fig


def plot_stills(scenes: Sequence[Scene], fig: Figure | None) -> Figure:
    """Draw each scene at λ = 1 in a panel of its own."""
    fig, panels = get_panels(fig, len(scenes), 2 if len(scenes) < 5 else 3, size=(4.0, 3.1))
    for scene, ax in zip(scenes, panels, strict=True):
        plot_still(scene, ax)
    return fig


def plot_overlay(scene: Scene, curves: Mapping[str, Frame], ax: Axes | None) -> Figure:
    """Draw several named curves on the axes of `scene`."""
    fig, ax = get_axes(ax)
    for number, (name, frame) in enumerate(curves.items()):
        marker = "os^Dv"[number % 5] if len(frame.curve) <= MOST_MARKERS else ""
        ax.plot(*frame.curve.T, marker=marker, ms=4.5, lw=1.1, label=literal(name))
    ax.set(xlabel=literal(scene.xlabel), ylabel=literal(scene.ylabel))
    ax.legend(title="partition", fontsize="small")
    return fig


def plot_frames(scene: Scene, lambdas: Sequence[float], fig: Figure | None) -> Figure:
    """Draw a panel for each λ, all with the same axes. Four stand in two rows."""
    own_figure = fig is None
    fig, panels = get_panels(fig, len(lambdas), size=(2.9, 2.6), sharex=True, sharey=True)
    frames = [scene.frame(value) for value in lambdas]
    ranges = scene.limits(frames)
    for ax, value, frame in zip(panels, lambdas, frames, strict=True):
        marks = Marks(ax, scene, frame, ranges)
        if value:
            marks.keep_start()
        ax.set_title(f"λ = {value:.3g}")
        if not ax.xaxis.get_tick_params().get("labelbottom", True):
            ax.set_xlabel("")
        cell = ax.get_subplotspec()
        if cell is not None and not cell.is_first_col():
            ax.set_ylabel("")
    marks.add_legend(below=own_figure and bool(scene.groups))
    fig.suptitle(literal(scene.title))
    return fig


def animate(scene: Scene, lambdas: Sequence[float], ax: Axes | None) -> FuncAnimation:
    """Return an animation with a frame for each λ."""
    own_figure = ax is None
    fig, ax = get_axes(ax, (5.6, 4.0))
    marks = Marks(ax, scene, scene.frame(lambdas[0]), scene.limits(map(scene.frame, lambdas)))
    marks.keep_start()
    marks.add_legend()
    title = ax.set_title("", loc="left")

    def show(value: float) -> list[Artist]:
        marks.move(scene.frame(value))
        title.set_text(literal(f"λ = {value:.2f}    {scene.title}"))
        return []

    show(lambdas[0])
    if own_figure:
        freeze_layout(fig)
    interval = min(max(_MILLISECONDS / len(lambdas), 40), 700)
    return FuncAnimation(fig, show, list(lambdas), interval=interval, repeat_delay=1000)


def freeze_layout(fig: Figure) -> None:
    """Lay the figure out once: doing so for every frame is slow, and makes the axes tremble."""
    fig.draw_without_rendering()
    fig.set_layout_engine("none")
