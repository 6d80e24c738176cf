"""The curves and contours of a picture: a forward fit of the response on one or two indices."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from patsy.builtins import C

from invreg.core.arrays import Array
from invreg.core.columns import Columns
from invreg.core.row_sample import sample_positions
from invreg.core.rows import LocalRows
from invreg.core.wording import first_sentence
from invreg.graphics.scatters import Coordinate, Curve, Scatter, Surface
from invreg.reduction.analysis.pictures import groups_of, level_quartiles
from invreg.reduction.forward.rule import Rule, fit_mean
from invreg.sample.local import LocalSample
from invreg.sample.reading import with_arrays

_FITTED_ROWS = 20_000
"""A picture's curve is fitted to at most this many rows. Its band is then a hairline already."""
_GRID, _REACH = 80, 0.4
"""Steps along an index, and how many standard deviations from a point a surface is drawn."""


class FittedCurves:
    """The response's mean, class probabilities or median survival, given some indices.

    `notes` gathers what the picture's caption should say of them.
    """

    def __init__(self, sample: LocalSample) -> None:
        self.sample, self.groups = sample, groups_of(sample)
        self.survival = sample.response.kind == "survival"
        self.notes: list[str] = []

    def fit(self, y: Coordinate, axes: list[Coordinate]) -> tuple[Rule, LocalSample, Array]:
        """Return the fit, its rows, and their positions."""
        arrays = {"predictors": pd.DataFrame(np.column_stack([x.values for x in axes]))}
        if not self.survival:
            arrays["response"] = y.values if y.levels is None else C(y.values.astype(int))
        if self.groups is not None:
            arrays["groups"] = self.groups.values
        sample = with_arrays(self.sample, ["response"] * self.survival, **arrays)
        rows = sample_positions(*(x.values for x in axes), y.values, limit=_FITTED_ROWS)
        with warnings.catch_warnings(action="ignore"):
            some = sample.resampled(rows, None, "plot")
            return fit_mean(some), some, rows

    def along(self, x: Coordinate, y: Coordinate, colour: Coordinate | None) -> Scatter:
        """Return the points with a curve and its band, for each group or class."""
        groups, n_classes = self.groups, len(y.levels or ())
        try:
            rule, _, rows = self.fit(y, [x])
        except ValueError as error:
            self.notes.append(f"No curve is drawn. {first_sentence(error)}")
            bars = level_quartiles(x, y, self.sample.counts)
            return Scatter(x, y, colour or (y if n_classes else None), quartiles=bars)
        grid, strata = _grid(x.values[rows], None if groups is None else groups.values[rows])
        codes = None if groups is None else np.unique(strata, return_inverse=True)[1]
        figures = rule.intervals(LocalRows(Columns.of(grid), strata=codes), 0.05)
        figures = figures.reshape(len(grid), len(rule.columns), -1).swapaxes(0, 1)
        fitted, _, *limits = figures[:4] if n_classes > 2 else figures[:4, :, 0]
        self.notes += ["The curve is the median."] * self.survival
        self.notes.append("Bands are pointwise 95% intervals, with the directions taken as known.")
        curve = Curve(grid, fitted, strata, band=np.stack(limits, axis=-1))
        if n_classes > 2:
            return _class_curves(x, y, curve)
        if groups is not None:
            curve = replace(curve, **{"classes": strata} if colour is groups else {"band": None})
        if self.survival:  # A median beyond the longest follow-up is an extrapolation.
            band = None if curve.band is None else curve.band.clip(max=y.values.max())
            curve = replace(curve, band=band).take(fitted <= y.values.max())
        if y.levels is not None:
            y = as_probability(y, f"P({y.name} = {y.levels[1]})")
        return Scatter(x, y, colour, curve if len(curve.x) else None)

    def remainder(self, panel: Scatter, name: str) -> Coordinate:
        """Return a panel's response less its curve."""
        curve, left = panel.curve, panel.y.values.copy()
        if curve is None or curve.pieces is None:
            return panel.y
        for stratum in np.unique(curve.pieces):
            own = curve.take(curve.pieces == stratum)
            rows = slice(None) if self.groups is None else self.groups.values == stratum
            left[rows] -= np.interp(panel.x.values[rows], own.x, own.y)
        return Coordinate(name, left)

    def over(self, axes: list[Coordinate], y: Coordinate) -> Surface | None:
        """Return the fitted surface over two indices, near the points."""
        from scipy.spatial import KDTree

        try:
            rule, _, rows = self.fit(y, axes)
        except ValueError as error:
            self.notes.append(f"No contours are drawn. {first_sentence(error)}")
            return None
        if y.levels is None:
            self.notes.append(f"Contours are the fitted {'median' if self.survival else 'mean'}.")
        elif len(y.levels) == 2:
            self.notes.append(f"Contours are the probability of {y.levels[1]}.")
        else:
            self.notes.append("Lines divide the most probable classes.")
        points = np.column_stack([x.values[rows] for x in axes])
        steps = np.linspace(points.min(axis=0), points.max(axis=0), _GRID).T
        grid, scale = np.stack(np.meshgrid(*steps), axis=-1).reshape(-1, 2), points.std(axis=0)
        heights = rule.mean(LocalRows(Columns.of(grid)))
        # Factors put the rows on a few points, and the surface then spans the gaps between them.
        tree = KDTree(np.unique((points / scale).round(9), axis=0))
        reach = max(_REACH, 2 * np.median(tree.query(tree.data, k=[2])[0]))
        heights[tree.query(grid / scale)[0] > reach] = np.nan
        if self.survival:
            heights[heights > y.values.max()] = np.nan
        if np.isnan(heights).all():
            return None
        return Surface(steps[0], steps[1], heights.reshape(_GRID, _GRID, *heights.shape[1:]))


def _grid(x: Array, strata: Array | None) -> tuple[Array, Array]:
    """Points across each stratum's range. Quantiles follow the data, and steps cross its gaps."""
    strata = np.zeros(len(x), int) if strata is None else strata
    present, shares = np.unique(strata), np.linspace(0, 1, _GRID)
    parts = [x[strata == stratum] for stratum in present]
    grids = [np.union1d(np.quantile(v, shares), v.min() + np.ptp(v) * shares) for v in parts]
    return np.concatenate(grids), present.repeat([len(grid) for grid in grids])


def as_probability(y: Coordinate, name: str) -> Coordinate:
    """Put two classes just outside 0 and 1, spread a little so that they do not pile up."""
    spread = np.random.default_rng(0).uniform(0.01, 0.08, len(y.values))
    return Coordinate(name, y.values + (2 * y.values - 1) * spread)


def _class_curves(x: Coordinate, y: Coordinate, fitted: Curve) -> Scatter:
    """A probability curve for each class, over a strip of its rows. `fitted` has one a column."""
    points, count = fitted.y.shape
    assert fitted.pieces is not None and fitted.band is not None
    classes, strata = np.arange(count).repeat(points), np.tile(fitted.pieces, count)
    band = None if strata.any() else fitted.band.swapaxes(0, 1).reshape(-1, 2)
    curve = Curve(np.tile(fitted.x, count), fitted.y.T.ravel(), strata, classes, band)
    depth = y.values + np.random.default_rng(0).uniform(0.2, 0.8, len(y.values))
    return Scatter(x, Coordinate("Probability", -0.02 - 0.2 * depth / count), y, curve)
