"""The mean response as one variable is set to each of its values, averaged over the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from invreg.core.arguments import check_alpha
from invreg.core.arrays import Array
from invreg.core.errors import NotAvailable
from invreg.core.saving import saved
from invreg.core.tally import quantiles
from invreg.effects.averages import Run, Sums
from invreg.effects.indexed import Indices
from invreg.effects.subject import Subject
from invreg.graphics.scene import EffectPanel
from invreg.sample.raw_variables import RawVariable
from invreg.smooth.families import Classes, Family, Gaussian, Scale
from invreg.smooth.prediction import Linear
from invreg.stats.tube import pointwise_alpha
from invreg.tables.errors import listing

_POINTS, _BINS = 25, 24
"""A curve has so many even steps and as many quantiles; its histogram, so many bars."""
_TAIL = 0.01
"""The share of the rows at each end, where a curve counts as having left the data."""


@saved("effect curve")
@dataclass(frozen=True, eq=False)
class EffectCurve:
    """Figures are curves × values, with a curve for each group and each class or response."""

    values: pd.Index
    curves: pd.Index | None
    """Their labels, if there are several."""
    meaning: str
    estimates: Array
    centres: Array
    """Of the intervals. These and the `errors` are on the scale of the family's link."""
    errors: Array
    df: Array
    family: Family
    units: tuple[float, float]
    paths: list[Array] | None
    """For each curve of a number, its covariance on the default grid, which sets the band."""
    edges: Array
    shares: Array
    """Of the rows, between the `edges` or at each level."""
    _is_lone: bool
    """Whether some group has a single case."""

    def bands(self, alpha: float) -> Array:
        """Return curves × values × the estimate and the two edges."""
        check_alpha(alpha)
        found = []
        for at, estimates in enumerate(self.estimates):
            level = alpha
            if self.paths is not None:
                level = pointwise_alpha(np.eye(len(self.paths[at])), self.paths[at], alpha)
            own = Linear(self.family, self.centres[at], self.errors[at], self.df[at])
            lower, upper = own.intervals(level)[2:]
            found.append([estimates, np.minimum(lower, estimates), np.maximum(upper, estimates)])
        low, high = self.units
        return np.asarray(low + (high - low) * np.transpose(found, (0, 2, 1)))

    def frame(self, alpha: float) -> pd.DataFrame:
        columns = ["estimate", "lower", "upper"]
        frames = [pd.DataFrame(band, self.values, columns) for band in self.bands(alpha)]
        return frames[0] if self.curves is None else pd.concat(frames, keys=self.curves)

    def panel(self, alpha: float) -> EffectPanel:
        names = [] if self.curves is None else self.curves.tolist()
        names = [", ".join(map(str, own)) if isinstance(own, tuple) else str(own) for own in names]
        title = "" if self.curves is None else ", ".join(map(str, self.curves.names))
        levels = list(map(str, self.values)) * (self.paths is None)
        x = np.arange(len(levels), dtype=float) if levels else self.values.to_numpy(float)
        below, width = np.append(0, self.shares.cumsum()), np.ptp(self.edges) / _BINS
        before, after = (np.interp(x + step, self.edges, below) for step in (-width, width))
        inside = (after > np.maximum(before, _TAIL)) & (before < 1 - _TAIL) | bool(levels)
        labels = str(self.values.name), self.meaning, levels, names, title
        marks = x, self.bands(alpha), inside, self.edges, self.shares
        return EffectPanel(*labels, *marks, is_ratio=isinstance(self.family, Scale))


def grid_of(subject: Subject, name: str) -> tuple[Sequence[Any], bool]:
    """Return the values that show a variable, and whether they are levels."""
    variable = subject.variable(name)
    if variable.kind == "factor":
        return variable.levels, True
    if variable.kind == "date":
        raise ValueError(
            f"'{variable.name}' is not a number. Make it one, as a column of the data."
        )
    if len(grid := np.unique(variable.values.floats())) > 2 * _POINTS:
        dense = quantiles(subject.ordered(name), (np.arange(_POINTS) + 0.5) / _POINTS)
        grid = np.union1d(np.linspace(grid[0], grid[-1], _POINTS), dense)
    is_whole = (grid % 1 == 0).all() and abs(grid).max() < 2**53
    return (grid.astype(int) if is_whole else grid).tolist(), len(grid) <= 2


def _asked(variable: RawVariable, at: Any) -> list[Any]:
    values = list(at) if pd.api.types.is_list_like(at) else [at]
    if variable.kind == "factor":
        if not values or any(own not in variable.levels for own in values):
            raise ValueError(f"at must be among the levels {listing(variable.levels, 8)}.")
    elif not values or not all(pd.api.types.is_number(v) and np.isfinite(v) for v in values):
        raise ValueError(f"at must be one or more finite values of {variable.name}.")
    return values


def _histogram(
    subject: Subject, variable: RawVariable, grid: Any, is_levels: bool
) -> tuple[Array, Array]:
    weights = subject.some.weights
    if is_levels:
        own = variable.values.as_factor()
        sizes = dict(zip(own.levels or (), np.bincount(own.values, weights), strict=True))
        edges, shares = np.arange(len(grid) + 1) - 0.5, np.array([sizes.get(k, 0) for k in grid])
    else:
        edges = np.linspace(grid[0], grid[-1], _BINS + 1)
        if len(grid) <= 2 * _POINTS and len(np.unique(variable.values.values)) == len(grid):
            middles = np.add(grid[1:], grid[:-1]) / 2
            edges = np.concatenate(
                [[2 * grid[0] - middles[0]], middles, [2 * grid[-1] - middles[-1]]]
            )
        shares = np.histogram(variable.values.floats(), edges, weights=weights)[0]
    return edges, shares / shares.sum()


def _curve(name: str, values: Sequence[Any], reference: list[Any], run: Run) -> Sums:
    """The figures at a `reference` value, if there is one, are taken off."""
    sums = run.at({name: [*reference, *values]})[name]
    return Sums(*(own[1:] - own[0] for own in sums)) if reference else sums


class _Shown(NamedTuple):
    """What is averaged; the family and units that carry it to what is shown; and its labels."""

    output: str
    family: Family
    units: tuple[float, float]
    columns: pd.Index | None
    meaning: str


def _shown(subject: Subject, scale: str) -> _Shown:
    indexed, columns, is_classes = (
        subject.fit.indexed,
        subject.columns,
        isinstance(subject.family, Classes),
    )
    if scale not in ("response", "link", "index"):
        raise ValueError(f"scale must be 'response', 'link' or 'index', not {scale!r}.")
    if scale == "response" and subject.is_survival:
        return _Shown("link", Scale(), (0, 1), None, subject.mean_name)
    if scale == "response":
        family = Classes(2) if is_classes else subject.family
        return _Shown(scale, family, subject.units, columns, subject.mean_name)
    if scale == "index" and isinstance(indexed, Indices):
        if not indexed.n_free:
            raise NotAvailable("No direction moves the mean, so there is no index to draw.")
        names = pd.Index([f"dir{k + 1}" for k in range(indexed.n_free)], name="direction")
        return _Shown(
            scale, Gaussian(), (0, 1), names if len(names) > 1 else None, "change in index"
        )
    if is_classes and columns is not None:
        raise ValueError("Several classes have no one link. Use scale='response' or 'index'.")
    meaning = "change in " * (scale == "index") + subject.link_name
    return _Shown("link", Gaussian(), (0, 1), columns, meaning)


def effect_curve(subject: Subject, name: str, at: Any, scale: str) -> EffectCurve:
    output, family, units, columns, meaning = _shown(subject, scale)
    variable = subject.variable(name)
    grid, is_levels = grid_of(subject, name)
    values = list(grid) if at is None else [*grid, *_asked(variable, at)]
    reference = []
    if subject.is_survival or scale == "index":
        reference = [grid[0] if is_levels else quantiles(subject.ordered(name), np.array(0.5))[()]]
    figures = partial(_curve, name, values, reference)

    found, covariance = subject.average(figures, (output,))
    estimates, centres, counts = found.values, found.values, found.counts
    slopes = np.ones(len(centres))
    if output == "response":
        centres = family.link(centres)
        slopes = np.where((own := family.slope(centres)) == 0, 1e-300, own)
    else:
        estimates = family.mean(estimates)
    if subject.to_centre is not None:
        centres = centres + found.gradients @ subject.to_centre / slopes
    by_group = np.arange(len(centres)).reshape(len(counts), len(values), -1)
    places = by_group.swapaxes(1, 2).reshape(-1, len(values))
    blank = np.where(subject.unreached(name, values), np.nan, 0)
    errors = np.sqrt(covariance.matrix.diagonal().clip(0)) / abs(slopes)
    errors += np.nan if name in subject.unsure else 0
    shown = slice(0 if at is None else len(grid), None)
    parts = [part for part in (subject.groups, columns) if part is not None]
    estimates, centres, errors = (
        (v[places] + blank)[:, shown] for v in (estimates, centres, errors)
    )
    return EffectCurve(
        pd.Index(values[shown], name=name, tupleize_cols=False),
        pd.MultiIndex.from_product(parts) if len(parts) > 1 else next(iter(parts), None),
        meaning,
        estimates,
        centres,
        errors,
        np.nan_to_num(covariance.df, nan=1)[places[:, shown]],
        family,
        units,
        None if is_levels else [covariance.take(own[: len(grid)]).matrix for own in places],
        *_histogram(subject, variable, grid, is_levels),
        bool((counts == 1).any()),
    )
