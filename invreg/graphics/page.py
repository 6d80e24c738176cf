"""A scene as one offline web page."""

from __future__ import annotations

import html
import json
from importlib import resources
from string import Template
from typing import Any

import numpy as np

from invreg.graphics.scene import (
    CURVE_COLOR,
    KEY_LAMBDAS,
    LINE_COLOR,
    POINT_COLOR,
    Floats,
    Scene,
    limits,
)
from invreg.graphics.thinning import point_style, thin

# A coordinate takes five bytes in each of 21 frames, so these keep a page under 300 kB.
_MAX_POINTS, _MAX_SUBSETS, _MAX_LETTERS, _GRID = 1000, 256, 120, 9999


def render_page(scene: Scene) -> str:
    """Return the HTML of a page that shows the scene with a slider and a play button."""
    frames = [scene.frame(value) for value in KEY_LAMBDAS]
    ranges = limits(frames)
    first, last = frames[0], frames[-1]
    rows = thin(*first.points.T, *last.points.T, limit=_MAX_POINTS)
    subsets = _spread(len(first.curve))
    layers = {}
    for name, part in vars(first).items():
        kept = rows if name == "points" else _spread(len(part))
        marks = np.stack([getattr(frame, name)[kept] for frame in frames])
        layers[name] = _tracks((marks - ranges[:, 0]) / np.ptp(ranges, axis=1) * _GRID)
    counts = [(len(rows), scene.nobs, "points"), (len(subsets), len(first.curve), "subsets")]
    straight = all(len(track) <= 2 for track in layers["points"] + layers["curve"])
    data: dict[str, Any] = {
        "layers": layers,
        "grid": _GRID,
        "ranges": ranges.tolist(),
        "ticks": [_ticks(*ends) for ends in ranges],
        "zero": scene.zero_line,
        "radius": point_style(len(rows))["s"] ** 0.5 * 0.7,
    }
    page = resources.files("invreg.graphics").joinpath("page.html").read_text(encoding="utf-8")
    return Template(page).substitute(
        data=json.dumps(data, separators=(",", ":"), allow_nan=False),
        title=_text(scene.title),
        xlabel=_text(scene.xlabel),
        ylabel=_text(scene.ylabel),
        note=", ".join(f"{shown:,} of {n:,} {what}" for shown, n, what in counts if 0 < shown < n),
        # Between the frames that the page holds, it can place only marks that move straight.
        step=0.01 if straight else KEY_LAMBDAS[1],
        curve_color=CURVE_COLOR,
        line_color=LINE_COLOR,
        point_color=POINT_COLOR if len(subsets) else CURVE_COLOR,
    )


def embed_page(scene: Scene) -> str:
    """Return the page inside a frame of its own, apart from whatever else a notebook shows."""
    return (
        f'<iframe sandbox="allow-scripts" title="{_text(scene.title)}" '
        'style="width:100%;max-width:760px;height:540px;border:0" '
        f'srcdoc="{html.escape(render_page(scene))}"></iframe>'
    )


def _text(label: str) -> str:
    return html.escape(label if len(label) <= _MAX_LETTERS else label[: _MAX_LETTERS - 1] + "…")


def _spread(count: int) -> np.typing.NDArray[np.intp]:
    return np.linspace(0, count - 1, min(count, _MAX_SUBSETS)).round().astype(np.intp)


def _tracks(marks: Floats) -> list[list[list[int]]]:
    """For each coordinate of the marks, return its values in as few frames as describe it."""
    if not marks.size:
        return []
    tracks = []
    for track in marks.reshape(*marks.shape[:2], -1).transpose(2, 0, 1):
        straight = track[0] + np.outer(KEY_LAMBDAS, track[-1] - track[0])
        frames = track[[0, -1]] if abs(track - straight).max() < 0.01 else track
        tracks.append(frames.round().astype(int).tolist())
    return tracks


def _ticks(low: float, high: float) -> list[tuple[float, str]]:
    """Return at most eight round values in a range, with their labels."""
    steps = 10.0 ** np.floor(np.log10((high - low) / 7)) * np.array([1, 2, 5, 10])
    step = steps[np.argmax(7 * steps >= high - low)]
    values = step * np.arange(np.floor(low / step), np.ceil(high / step) + 1)
    digits = int(np.log10(abs(values).max() / step)) + 3
    return [
        (value, f"{0 if abs(value) < step / 2 else value:.{max(digits, 6)}g}".replace("-", "−"))
        for value in values.tolist()
        if low <= value <= high
    ]
