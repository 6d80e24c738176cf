"""The numbers behind the pictures of the curve."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from invreg.core.arguments import check_alpha
from invreg.core.arrays import Array
from invreg.core.errors import NotAvailable
from invreg.core.wording import plural
from invreg.graphics.scene import Frame, Scene
from invreg.graphics.thinning import MAX_POINTS, choose_points
from invreg.outcome import Outcome
from invreg.partial_linear.estimates import NestedFits
from invreg.partial_linear.fitted import CurveFit, interpolation
from invreg.partial_linear.rowwise import Rowwise
from invreg.partial_linear.scales import Scale
from invreg.partial_linear.spline.bands import Trace
from invreg.partial_linear.terms import factor_name, group_labels, n_absorbed, z_name
from invreg.sample.local import Sample
from invreg.smooth.prediction import critical

_VAGUE = 4
"""A band, an interval or a residual is far out where it is so many times the usual size."""
_BAND_REACH = 0.25
"""The picture holds the band as far as this share of its other marks' range beyond them."""


def curve_scene(
    sample: Sample,
    outcome: Outcome,
    fits: NestedFits,
    title: str = "",
    beside: CurveFit | None = None,
    *,
    alpha: float | None = 0.05,
    lines: bool = False,
    residuals: bool = False,
    rescale: bool = False,
    scale: str = "link",
) -> Scene:
    """Stage the levels, with the linear terms at their means, between the two fits.

    The partial residuals are those of the lines, or of a fit that is drawn `beside` them.
    """
    path, shown = fits.path, Scale.of(sample, outcome.family, scale)
    subsets, centers = path[-1].subsets, path[-1].centers
    levels, slopes = np.array([f.levels(True) for f in path]), np.array([f.slopes for f in path])
    known, spans = np.isfinite(levels[-1]), np.column_stack([subsets.lows, subsets.highs])
    reaches, groups = _reaches(fits, alpha or 0.05), subsets.groups
    with_intervals = alpha is not None and reaches is not None
    members = {"curve": groups[known], "intervals": groups[known & with_intervals]}
    members["lines"] = groups[subsets.sloped & lines]

    def heights(rows: Rowwise, value: float) -> Array:
        partial = rows.partial_residuals(value, as_means=shown.family is not None)
        return partial if shown.family else shown(partial)

    rows, extreme = None, None
    if residuals:
        rows = Rowwise.of(
            sample.thin(MAX_POINTS, "Drawing the rows"), outcome, [beside] if beside else path
        )
        chosen, extreme = choose_points(rows.rows.values[:, 0], heights(rows, 0), heights(rows, 1))
        rows = rows.take(chosen)
        members["points"] = np.asarray(rows.rows.strata) if subsets.by_group else 0 * chosen

    def frame(value: float) -> Frame:
        weights = interpolation(len(path), value)
        level = weights @ levels
        marks = {"curve": marks_at(centers, shown(level))[known]}
        if rows is not None:
            marks["points"] = marks_at(rows.rows.values[:, 0], heights(rows, value))
        if with_intervals and reaches is not None:
            edges = level[:, None] + np.outer(reaches(value), [-1, 1])
            marks["intervals"] = marks_at(centers[:, None], shown(edges))[known]
        if lines:
            rise = (weights @ slopes)[:, None] * (spans - centers[:, None])
            marks["lines"] = marks_at(spans, shown(level[:, None] + rise))[subsets.sloped]
        if rescale:
            low, high = marks["curve"][:, 1].min(), marks["curve"][:, 1].max()
            middle, half = (low + high) / 2, (high - low) / 2 or 1
            marks = {name: (part - [0, middle]) / [1, half] for name, part in marks.items()}
        return Frame(**marks)

    adjusted = len(path[-1].columns) or n_absorbed(sample)
    z, labels = z_name(sample), group_labels(sample)
    note = ", scaled to ±1" if rescale else ", adjusted" if adjusted else ""
    legend = {"curve": "level of a subset", "lines": "its line", "points": "partial residual"}
    caption = [f"The rows are cut by {z} into {len(subsets):,} subsets, each with its own line."]
    if adjusted:
        caption.append("“Adjusted” means that all the other terms are held at their means.")
    if "offset" in sample.sides or "exposure" in sample.sides:
        caption.append("The curve is for an offset of 0 and an exposure of 1.")
    if shown.inverse is not None:
        caption.append("The curve is transformed back, so it shows a typical value, not a mean.")
    if rescale:
        caption.append("Each frame is stretched so that its levels run from −1 to 1.")
    if alpha is not None and with_intervals:
        legend["intervals"] = f"{100 * (1 - alpha):.6g}% interval"
        caption.append(f"Each {legend['intervals']} is for one level, not for the whole curve.")
    scene = Scene(frame, z, shown.label + note, title, sample.nrows, legend=legend, caption=caption)
    widths = np.ones(known.sum()) if reaches is None else reaches(1.0)[known]
    scene = _framed(replace(scene, extreme=extreme), widths <= _VAGUE * np.median(widths))
    return _in_groups(sample, replace(scene, membership=members)) if labels else scene


def _in_groups(sample: Sample, scene: Scene) -> Scene:
    labels = list(map(str, group_labels(sample)))
    return replace(scene, groups=labels, groups_title=factor_name(sample, "groups"))


def _framed(scene: Scene, firm: Array) -> Scene:
    """Fit the picture to the `firm` levels and most of the points, and say what that leaves out.

    Of a vague level it holds only the nearer end of its interval.
    """
    frames, held, off = [scene.frame(value) for value in (0.0, 0.5, 1.0)], [], 0
    for frame in frames:
        own = frame.intervals if len(frame.intervals) else frame.curve[:, None]
        held += [frame.curve[firm], own[firm].reshape(-1, 2)]
        if len(frame.intervals):
            middle, ends = np.median(frame.curve[firm, 1]), np.sort(own[~firm, :, 1], axis=1)
            held.append(marks_at(frame.curve[~firm, 0], np.clip(middle, *ends.T)))
        if len(frame.points):
            gaps = abs(frame.points[:, 1] - np.nanmedian(frame.points[:, 1]))
            held.append(frame.points[gaps <= _VAGUE * np.nanquantile(gaps, 0.9)])
    every = np.vstack([frames[-1].curve, frames[-1].points, frames[-1].lines.reshape(-1, 2)])
    held.append(marks_at(every[:, 0], np.median(frames[-1].curve[firm, 1])))
    scene = replace(
        scene, unbounded=["curve", "intervals", "points", "lines"], holds=np.vstack(held)
    )
    if off := _n_outside(scene, frames[-1]):
        words = f"{plural(off, 'far point')} not drawn"
        return replace(scene, note=words, caption=[*scene.caption, f"To show the curve, {words}."])
    return scene


def _n_outside(scene: Scene, frame: Frame) -> int:
    """Count the levels and points that lie above or below the picture."""
    marks, (lows, highs) = np.vstack([frame.curve, frame.points]), scene.limits([frame]).T
    outside = (marks < lows) | (marks > highs)
    return int((outside[:, 1] & ~outside[:, 0]).sum())


def unjoined(scene: Scene) -> Frame:
    """Return the levels at λ = 1, with a gap in the line between one group and the next."""
    frame = scene.frame(1.0)
    starts = np.flatnonzero(np.diff(scene.members(frame, "curve"))) + 1
    return Frame(curve=np.insert(frame.curve, starts, np.nan, axis=0))


def _reaches(fits: NestedFits, alpha: float) -> Callable[[float], Array] | None:
    """Return how far the levels' intervals reach at a λ; None if the rows that say so are gone."""
    check_alpha(alpha)
    first, last = (float(critical(end.lines.df, alpha)) for end in (fits.ends[0], fits.end))
    try:
        fits.level_errors(first, last, True)
    except NotAvailable:
        return None
    return lambda value: fits.level_errors(first * (1 - value), last * value, True)


def bare_scene(sample: Sample, label: str, by_group: bool) -> Scene:
    """Stage nothing but a line at 0, for a slope or a difference to stand on."""
    scene = Scene(lambda _: Frame(), z_name(sample), label, nrows=sample.nrows, zero_line=True)
    scene = replace(scene, holds=np.array([[np.nan, 0.0]]))
    return _in_groups(sample, scene) if by_group else scene


def with_band(
    scene: Scene, traces: Sequence[Trace], shown: Scale, alpha: float | None, tails: bool
) -> Scene:
    """Put smooth curves under a still picture, and with `alpha` their bands."""
    grids = [trace.grid() for trace in traces]
    bands = [trace.band(z, alpha or 0.05) for trace, z in zip(traces, grids, strict=True)]
    firm = np.concatenate([_firm(*own) for own in zip(traces, grids, bands, strict=True)])
    z, owners = np.concatenate(grids), np.arange(len(grids)).repeat(list(map(len, grids)))
    band, frame, notes = np.vstack(bands), scene.frame(1.0), []
    holds = scene.holds
    if not tails and not firm.all():
        notes.append(
            f"uncertain tails not drawn: {scene.xlabel} runs from {z.min():.4g} to {z.max():.4g}"
        )
        z, owners, band, firm = z[firm], owners[firm], band[firm], firm[firm]
        holds = holds[~((holds[:, 0] < z.min()) | (holds[:, 0] > z.max()))]
    band = shown.band(band)[:, : 1 if alpha is None else 3]
    frame, layers = replace(frame, smooth=marks_at(z, band[:, 0])), {"smooth": "smooth estimate"}
    # The picture holds the band where it is usual, and elsewhere only a little more of it.
    finite = np.where(np.isfinite(band), band, band[:, :1])
    widths = np.ptp(finite, axis=1)
    usual = firm & (widths <= _VAGUE * np.nanmedian(widths))
    heights = np.concatenate([finite[usual].ravel(), finite[firm, 0], holds[:, 1]])
    low, high = np.nanmin(heights), np.nanmax(heights)
    reach = _BAND_REACH * (high - low)
    view = np.clip([np.nanmin(band), np.nanmax(band)], [low - reach, high], [low, high + reach])
    if alpha is not None:
        frame = replace(
            frame,
            band=marks_at(
                z[:, None], np.nan_to_num(band[:, 1:], nan=np.nan, posinf=high + 8 * reach)
            ),
        )
        layers["band"] = f"{100 * (1 - alpha):.6g}% band"
    scene = replace(
        scene,
        frame=lambda _: frame,
        legend={**scene.legend, **layers},
        membership={**scene.membership, **dict.fromkeys(layers, owners)},
        unbounded=list(vars(frame)),
        holds=marks_at(np.array([z.min(), z.max()]), view),
    )
    if off := _n_outside(scene, frame):
        notes.append(f"{plural(off, 'far point')} not drawn")
    return replace(scene, note="\n".join(notes))


def _firm(trace: Trace, z: Array, band: Array) -> Array:
    """Mark the stretch of one curve's grid that is left when its vague tails are cut off."""
    if not len(z):
        return np.zeros(0, bool)
    middle = np.mean([trace.spline.groups[at].quantiles[[1, 3]] for at in trace.signs], axis=0)
    widths = band[:, 2] - band[:, 1]
    firm = widths <= _VAGUE * np.median(np.interp(np.linspace(*middle), z, widths))
    firm |= widths <= np.ptp(band[firm, 0]) / 2
    # A tail starts at the first vague point on the way out from the middle half of the rows.
    low = z[~firm & (z < middle[0])].max(initial=-np.inf)
    return np.asarray((z > low) & (z < z[~firm & (z > middle[1])].min(initial=np.inf)))


def marks_at(x: Array, y: Array | float) -> Array:
    return np.stack(np.broadcast_arrays(x, y), axis=-1)
