"""The geometry of a picture that moves with λ."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

CURVE_COLOR, LINE_COLOR, POINT_COLOR = "#1f5fa8", "#d9730d", "#7a7a7a"
# Mid-tones, with a contrast of 3 to 1 on a light page and on a dark one.
GROUP_COLORS = (
    "#2b7bba", "#dc7912", "#2a9d5c", "#d1444a", "#8e6bc0", "#a06a4f", "#d566b0",
    "#7f7f7f", "#97971c", "#19a1b2", "#6794d8", "#b18f21", "#66a232", "#dc7566",
    "#a783d0", "#b18b6e", "#ad3c7b", "#5d7f8f", "#6b7f2a", "#42a387",
)  # fmt: skip
KEY_LAMBDAS = np.arange(21) / 20


@dataclass(frozen=True)
class Frame:
    """Marks in data coordinates. The last axis of each array holds x and y."""

    points: Floats = field(default_factory=lambda: np.empty((0, 2)))
    curve: Floats = field(default_factory=lambda: np.empty((0, 2)))
    intervals: Floats = field(default_factory=lambda: np.empty((0, 2, 2)))
    lines: Floats = field(default_factory=lambda: np.empty((0, 2, 2)))
    smooth: Floats = field(default_factory=lambda: np.empty((0, 2)))
    """A line without markers."""
    band: Floats = field(default_factory=lambda: np.empty((0, 2, 2)))
    """A ribbon, laid out like `intervals`."""

    @property
    def joined(self) -> bool:
        """Whether the levels are joined. Beside their own lines or a smooth, that would confuse."""
        return not len(self.lines) and not len(self.smooth)


@dataclass(frozen=True)
class Scene:
    """A frame for each λ, with the words around it.

    The points of every frame are the same rows, chosen from `nrows`.
    """

    frame: Callable[[float], Frame]
    xlabel: str
    ylabel: str
    title: str = ""
    nrows: int = 0
    zero_line: bool = False
    legend: Mapping[str, str] = field(default_factory=dict)
    """What the marks of each layer are."""
    caption: Sequence[str] = ()
    """Sentences for a reader who has nothing but the picture."""
    extreme: NDArray[np.bool_] | None = None
    """Which points are no part of the fair sample; see `choose_points`."""
    groups: Sequence[str] = ()
    groups_title: str = ""
    membership: Mapping[str, NDArray[np.intp]] = field(default_factory=dict)
    """For each layer, the group of each mark. Groups have their own colours, and are not joined."""
    unbounded: Sequence[str] = ()
    """The layers that may run off the picture."""
    holds: Floats = field(default_factory=lambda: np.empty((0, 2)))
    """Points that the picture holds in any case."""
    note: str = ""
    """A few words for a corner of a still picture."""

    def members(self, frame: Frame, layer: str) -> NDArray[np.intp]:
        return self.membership.get(layer, np.zeros(len(getattr(frame, layer)), np.intp))

    def extremes(self, frame: Frame) -> NDArray[np.bool_]:
        return np.zeros(len(frame.points), bool) if self.extreme is None else self.extreme

    def limits(self, frames: Iterable[Frame]) -> Floats:
        """Return the x range and the y range, as rows, that hold all the frames with a margin."""
        layers = [item for frame in frames for item in vars(frame).items()]
        bounded = (v.reshape(-1, 2) for k, v in layers if k not in self.unbounded)
        marks = np.vstack([*bounded, self.holds])
        marks = np.where(np.isfinite(marks), marks, np.nan)
        low, high = np.nanmin(marks, axis=0), np.nanmax(marks, axis=0)
        size = np.maximum(abs(low), abs(high))
        # What is constant up to rounding is drawn as constant.
        span = np.where(high - low > 1e-12 * size, high - low, np.where(size > 0, size, 1))
        return np.column_stack([low - 0.05 * span, high + 0.05 * span])


@dataclass(frozen=True)
class EffectPanel:
    """Curves with their bands, or a factor's levels with their intervals, over a histogram."""

    xlabel: str
    ylabel: str
    levels: Sequence[str]
    """None for a number."""
    curves: Sequence[str]
    """Their names, if there are several."""
    curves_title: str
    x: Floats
    bands: Floats
    """Curves × values × the estimate and the two edges."""
    inside: NDArray[np.bool_]
    """Whether there are rows near each value."""
    edges: Floats
    shares: Floats
    is_ratio: bool = False
    """Whether the vertical axis is logarithmic."""
