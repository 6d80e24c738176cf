"""The curves and contours of a picture: the fit's own link, or one fitted to its directions."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from patsy.builtins import C

from invreg.core.arrays import Array
from invreg.core.row_sample import sample_positions
from invreg.core.wording import first_sentence
from invreg.graphics.scatters import Coordinate, Curve, Scatter, Surface
from invreg.reduction.analysis.pictures import FITTED_ROWS, groups_of, level_quartiles
from invreg.reduction.common.rule import Reading, Rule
from invreg.reduction.common.target import FEWEST_IN_GROUP, Target
from invreg.sample.local import LocalSample
from invreg.sample.reading import with_arrays
from invreg.smooth.families import Classes, Gaussian
from invreg.smooth.observations import Observations

_GRID, _REACH = 80, 0.4
"""Steps along an index, and how many standard deviations from a point a surface is drawn."""

Locate = Callable[[Array, Array | None], Observations]
"""Makes a rule's rows of points on some axes, and of their groups."""


class FittedCurves:
    """The response's mean, class probabilities or median survival, smoothed along some indices.

    `notes` gathers what the picture's caption should say of them.
    """

    band = "Bands are pointwise 95% intervals, with the directions taken as known."

    def __init__(self, sample: LocalSample) -> None:
        self.sample, self.groups = sample, groups_of(sample)
        self.survival = sample.response.kind == "survival"
        self.notes: list[str] = []

    def _smoothed(self, y: Coordinate, axes: list[Coordinate]) -> tuple[Reading, LocalSample]:
        arrays = {"predictors": pd.DataFrame(np.column_stack([x.values for x in axes]))}
        if not self.survival:
            arrays["response"] = y.values if y.levels is None else C(y.values.astype(int))
            if not np.ptp(y.values):
                raise ValueError("The response is constant.")
        kept = [
            side for side in ("response", "groups") if side in self.sample.sides.keys() - arrays
        ]
        sample = with_arrays(self.sample, kept, **arrays)
        target = Target.of(sample)
        rows = target.rows(sample)
        target.check_size(rows.n_cells)
        if rows.cells is not None and np.bincount(rows.cells, rows.counts).min() < FEWEST_IN_GROUP:
            raise ValueError(
                f"Each group has its own link, and one has under {FEWEST_IN_GROUP} rows."
            )
        rule = Rule.smoothed(rows, target.outcome, FITTED_ROWS, intervals=len(axes) == 1)
        return Reading(target, rule), sample

    def link(self, y: Coordinate, axes: list[Coordinate]) -> tuple[Reading, Locate]:
        reading = self._smoothed(y, axes)[0]
        return reading, lambda x, groups: reading.rule.read(
            Observations(x, None, groups, response=x[:, :0])
        )

    def residuals(self, y: Coordinate, axes: list[Coordinate]) -> Array:
        reading, sample = self._smoothed(y, axes)
        return reading.residuals(sample)

    def errors(self, y: Coordinate, fitted: Array) -> Coordinate:
        """Return residuals whose spread is even where the model is right."""
        return Coordinate("Residual", y.values - fitted)

    def panels(
        self, axes: list[Coordinate], y: Coordinate, colour: Coordinate | None
    ) -> list[Scatter]:
        """A later direction's effect is lost in the spread that earlier ones explain, so each
        panel shows what the curves before it leave."""
        panels, left = [], y
        for j, x in enumerate(axes):
            panels.append(self.along(x, left, colour))
            left = self.remainder(
                panels[-1], f"{y.name}, less {'the curves' if j else 'that curve'}"
            )
        return panels

    def along(self, x: Coordinate, y: Coordinate, colour: Coordinate | None) -> Scatter:
        """Return the points with a curve and its band, for each group or class."""
        groups, n_classes = self.groups, len(y.levels or ())
        try:
            reading, locate = self.link(y, [x])
        except ValueError as error:
            self.notes.append(f"No curve is drawn. {first_sentence(error)}")
            bars = level_quartiles(x, y, self.sample.counts)
            return Scatter(x, y, colour or (y if n_classes else None), quartiles=bars)
        grid, strata = _grid(x.values, None if groups is None else groups.values)
        figures = reading.rule.intervals(
            locate(grid[:, None], None if groups is None else strata), 0.05
        )
        fitted, _, *limits = (self._column(reading, each, y) for each in figures[:4])
        if self.survival:
            self.notes.append("The curve is the median, where follow-up reaches it.")
        self.notes.append(self.band)
        curve = Curve(grid, fitted, strata, band=np.stack(limits, axis=-1))
        if n_classes > 2:
            return _class_curves(x, y, curve)
        if groups is not None:
            curve = replace(curve, **{"classes": strata} if colour is groups else {"band": None})
        if self.survival and curve.band is not None:
            curve = replace(curve, band=curve.band.clip(max=y.values.max()))
        curve = curve.take(np.isfinite(fitted))
        if y.levels is not None:
            y = as_probability(y, f"P({y.name} = {y.levels[1]})")
        return Scatter(x, y, colour, curve if len(curve.x) else None)

    def _column(self, reading: Reading, figures: Array, y: Coordinate) -> Array:
        return reading.target.scaled(figures)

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
            reading, locate = self.link(y, axes)
        except ValueError as error:
            self.notes.append(f"No contours are drawn. {first_sentence(error)}")
            return None
        if y.levels is None:
            self.notes.append(f"Contours are the fitted {'median' if self.survival else 'mean'}.")
        elif len(y.levels) == 2:
            self.notes.append(f"Contours are the probability of {y.levels[1]}.")
        else:
            self.notes.append("Lines divide the most probable classes.")
        points = np.column_stack([x.values for x in axes])
        points = points[sample_positions(points, limit=_GRID**2)]
        steps = np.linspace(points.min(axis=0), points.max(axis=0), _GRID).T
        grid, scale = np.stack(np.meshgrid(*steps), axis=-1).reshape(-1, 2), points.std(axis=0)
        heights = self._column(reading, reading.rule.centre(locate(grid, None)), y)
        # Factors put the rows on a few points, and the surface then spans the gaps between them.
        tree = KDTree(np.unique((points / scale).round(9), axis=0))
        reach = max(_REACH, 2 * np.median(tree.query(tree.data, k=[2])[0]))
        heights[tree.query(grid / scale)[0] > reach] = np.nan
        heights[np.isinf(heights)] = np.nan
        if np.isnan(heights).all():
            return None
        return Surface(steps[0], steps[1], heights.reshape(_GRID, _GRID, *heights.shape[1:]))


class OwnCurves(FittedCurves):
    """Sections of a fit's own link, with the other indices at 0. Nothing is fitted."""

    band = "Bands are pointwise 95% intervals."

    def __init__(
        self, sample: LocalSample, reading: Reading, axes: list[Coordinate], name: str
    ) -> None:
        super().__init__(sample)
        self.reading, self.axes, self.rows = reading, axes, reading.observations(sample)
        self.at = reading.target.names.index(name)
        """Which of several responses is drawn."""
        # A point of the indices stands for the row that the predictors' regression on them gives.
        indices = np.column_stack([np.ones(sample.nrows), *(x.values for x in axes)])
        weighted = indices.T * self.rows.case_weights
        self.typical = np.linalg.lstsq(weighted @ indices, weighted @ self.rows.values, None)[0]
        self.offset = None if self.rows.offset is None else float(np.median(self.rows.offset))

    def link(self, y: Coordinate, axes: list[Coordinate]) -> tuple[Reading, Locate]:
        slopes = self.typical[
            [1 + at for at, x in enumerate(self.axes) if any(x is a for a in axes)]
        ]

        def locate(points: Array, groups: Array | None) -> Observations:
            offset = None if self.offset is None else np.full(len(points), self.offset)
            values = self.typical[0] + points @ slopes
            return Observations(values, None, groups, response=points[:, :0], offset=offset)

        return self.reading, locate

    def _column(self, reading: Reading, figures: Array, y: Coordinate) -> Array:
        return (
            figures[:, self.at] if len(reading.target.names) > 1 else reading.target.scaled(figures)
        )

    def residuals(self, y: Coordinate, axes: list[Coordinate]) -> Array:
        return self._column(self.reading, self.reading.rule.residuals(self.rows), y)

    def errors(self, y: Coordinate, fitted: Array) -> Coordinate:
        family, trials = self.reading.rule.family, self.rows.precisions
        if isinstance(family, Gaussian | Classes):
            return super().errors(y, fitted)
        variances = family.variance(fitted) / (1 if trials is None else trials[:, 0])
        return Coordinate("Pearson residual", (y.values - fitted) / np.sqrt(variances))

    def panels(
        self, axes: list[Coordinate], y: Coordinate, colour: Coordinate | None
    ) -> list[Scatter]:
        rule = self.reading.rule
        if rule.predictor.d > 1:
            self.notes.append("A curve has the other directions at 0.")
        if self.offset is not None:
            self.notes.append("The offset is at its median.")
        return [
            self.along(x, self._moved(x, y), colour)
            if j < rule.predictor.d
            else self._spread(x, y, colour)
            for j, x in enumerate(axes)
        ]

    def _section(self, x: Coordinate, y: Coordinate) -> Observations:
        return self.link(y, [x])[1](x.values[:, None], self.rows.strata)

    def _moved(self, x: Coordinate, y: Coordinate) -> Coordinate:
        """Carry each response to the section, by its residual or by its ratio to its mean."""
        rule, target = self.reading.rule, self.reading.target
        bounded = target.levels or self.survival or rule.family.name == "Binomial"
        if bounded or (rule.predictor.d == 1 and self.offset is None):
            return y
        own, section = (rule.centre(rows)[:, self.at] for rows in (self.rows, self._section(x, y)))
        moved = (
            y.values - own + section if rule.family.name == "Gaussian" else y.values / own * section
        )
        self.notes.append("Points are moved there too, and keep their errors.")
        return Coordinate(f"{y.name}, adjusted", np.where(np.isfinite(moved), moved, y.values))

    def _spread(self, x: Coordinate, y: Coordinate, colour: Coordinate | None) -> Scatter:
        """The residuals along a direction of the spread, with the range of new rows' errors."""
        law, section = self.reading.rule.errors, self._section(x, y)
        assert law is not None and isinstance(self.reading.rule.family, Gaussian)
        ratios = (law.deviation(section) / law.deviation(self.rows))[:, self.at]
        grid, strata = _grid(x.values, self.rows.strata)
        rows = self.link(y, [x])[1](grid[:, None], None if self.groups is None else strata)
        band = np.column_stack(
            [law.errors(rows, np.zeros(1), q)[:, self.at] for q in (0.025, 0.975)]
        )
        own = self.groups is None or colour is self.groups
        curve = Curve(grid, 0 * grid, strata, rows.strata, band) if own else None
        self.notes.append("Along a direction of the spread, the band holds 95% of the rows.")
        return Scatter(x, Coordinate("Residual", self.residuals(y, [x]) * ratios), colour, curve)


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
