"""A scene as one offline web page."""

from __future__ import annotations

import html
import json
from collections.abc import Sequence
from importlib import resources
from itertools import cycle
from string import Template
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invreg.graphics.scene import (
    CURVE_COLOR,
    GROUP_COLORS,
    KEY_LAMBDAS,
    LINE_COLOR,
    POINT_COLOR,
    Floats,
    Frame,
    Scene,
)
from invreg.graphics.thinning import choose_points, point_style

_MAX_BYTES, _MAX_POINTS, _MAX_MARKS = 300_000, 1000, 256
_LAYERS = ("curve", "intervals", "lines")
_GRID = 9999
"""Coordinates are stored as whole numbers, from 0 to this across each axis."""


def render_page(scene: Scene, added: Sequence[str]) -> str:
    """Return the HTML of a page that shows the scene with a slider and a play button."""
    frames, share = [scene.frame(value) for value in KEY_LAMBDAS], 1
    # Marks that do not move in straight lines need every frame, and may have to be fewer.
    while len((page := _render(scene, added, frames, share)).encode()) >= _MAX_BYTES and share < 8:
        share *= 2
    return page


def embed_page(scene: Scene, added: Sequence[str]) -> str:
    """Return the page inside a frame of its own, apart from whatever else a notebook shows."""
    return (
        f'<iframe sandbox="allow-scripts" title="{html.escape(scene.title)}" '
        'style="width:100%;max-width:800px;height:720px;border:0" '
        f'srcdoc="{html.escape(render_page(scene, added))}"></iframe>'
    )


def _render(scene: Scene, added: Sequence[str], frames: list[Frame], share: int) -> str:
    """Fill in the page, with one in `share` of the marks that it may hold."""
    ranges, first = scene.limits(frames), frames[0]
    kept = {name: _spread(scene.members(first, name), share) for name in _LAYERS}
    kept["points"], kept["extremes"] = _points(scene, frames, _MAX_POINTS // share)
    layers, groups = {}, {}
    for name, rows in kept.items():
        layer = "points" if name == "extremes" else name
        marks = np.stack([getattr(frame, layer)[rows] for frame in frames])
        shares = np.nan_to_num((marks - ranges[:, 0]) / np.ptp(ranges, axis=1), nan=-1)
        layers[name] = _tracks(shares.clip(-1, 2) * _GRID)
        groups[name] = scene.members(first, layer)[rows].tolist() if scene.groups else None
    counts = [
        (len(kept["points"]), scene.nrows, "points"),
        (len(kept["curve"]), len(first.curve), "subsets"),
    ]
    shown = ", ".join(f"{some:,} of {n:,} {what}" for some, n, what in counts if 0 < some < n)
    caption = [*scene.caption, *[f"Drawn: {shown}."] * bool(shown)]
    if len(kept["extremes"]):
        caption[-1] += " The dots are a fair sample, and the crosses are extremes added to it."
    moving = layers["points"] + layers["curve"]
    data: dict[str, Any] = {
        "layers": layers,
        "groups": groups,
        "colors": GROUP_COLORS,
        "joined": first.joined,
        "grid": _GRID,
        "ranges": ranges.tolist(),
        "ticks": [_ticks(*ends) for ends in ranges],
        "zero": scene.zero_line,
        "radius": point_style(len(kept["points"]))["s"] ** 0.5 * 0.7,
    }
    page = resources.files("invreg.graphics").joinpath("page.html").read_text(encoding="utf-8")
    terms = " + ".join(added)
    return Template(page).substitute(
        data=json.dumps(data, separators=(",", ":"), allow_nan=False),
        title=html.escape(scene.title),
        xlabel=html.escape(scene.xlabel),
        ylabel=html.escape(scene.ylabel),
        terms=html.escape(terms) if len(terms) <= 40 else f"the added term{'s' * (len(added) > 1)}",
        legend=_legend(scene, [name for name, rows in kept.items() if len(rows)]),
        caption="".join(f"<li>{html.escape(sentence)}</li>" for sentence in caption),
        # Between the frames that the page holds, it can place only marks that move straight.
        step=0.01 if all(len(track) <= 2 for track in moving) else KEY_LAMBDAS[1],
        curve_color=CURVE_COLOR,
        line_color=LINE_COLOR,
        point_color=POINT_COLOR if len(first.curve) else "var(--curve)",
    )


def _legend(scene: Scene, drawn: list[str]) -> str:
    words = {**scene.legend, "extremes": "added extreme"}
    keys = [(name, "", text) for name, text in words.items() if name in drawn]
    keys += [("start", "", "the curve at λ = 0")] * ("curve" in drawn)
    for name, color in zip(scene.groups, cycle(GROUP_COLORS)):
        text = f"{scene.groups_title} = {name}" if scene.groups_title else name
        keys.append(("group", f' style="background:{color}"', text))
    return "".join(
        f'<li><i class="{kind}"{style}></i>{html.escape(text)}</li>' for kind, style, text in keys
    )


def _points(scene: Scene, frames: list[Frame], most: int) -> tuple[NDArray[np.intp], ...]:
    """Thin the scene's fair sample further. Return it, and the extremes of both stages."""
    extreme = scene.extremes(frames[0])
    fair, known = np.flatnonzero(~extreme), np.flatnonzero(extreme)
    if len(extreme) > most:
        known = known[: most // 50]
    ends = np.hstack([frames[0].points, frames[-1].points])[fair]
    rows, more = choose_points(*ends.T, limit=most - len(known))
    return fair[rows[~more]], np.append(known, fair[rows[more]])


def _spread(members: NDArray[np.intp], share: int) -> NDArray[np.intp]:
    """Return evenly spaced marks of each group, with both its ends."""
    groups = [np.flatnonzero(members == group) for group in np.unique(members)]
    each = max(_MAX_MARKS // max(len(groups), 1), 24) // share
    steps = [np.linspace(0, len(g) - 1, min(len(g), each)).round().astype(int) for g in groups]
    return np.concatenate([members[:0], *map(np.take, groups, steps)])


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
