"""What is left of a fit without its rows. `invreg.sample.lone` has the rule for lone cases."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from invreg.core.arrays import Array
from invreg.core.errors import NotAvailable
from invreg.core.later import settled
from invreg.core.moments import compress
from invreg.core.rows import Block, LocalRows
from invreg.partial_linear.estimates import End, NestedFits
from invreg.partial_linear.fitted import CurveFit, GroupCurve, Lines, Spline
from invreg.partial_linear.lines.covariance import LineCovariances
from invreg.partial_linear.terms import column_names, factor_name, n_absorbed, predictor_columns
from invreg.sample.local import LocalSample, Sample
from invreg.sample.lone import find_lone
from invreg.smooth.pieces import SplineSpace

F = TypeVar("F", bound=CurveFit)


def _rows(sample: LocalSample) -> LocalRows:
    return sample.as_rows(predictor_columns(sample))


@dataclass(frozen=True, eq=False)
class _Hidden:
    """The parts of a fit that a lone case would show through."""

    columns: Array
    """The linear columns that single one out."""
    zero_elsewhere: bool
    """Whether each of those is 0 in all other rows, which can then do without its coefficient."""
    levels: Array | None
    """Whether each absorbed level has one case."""
    subsets: Array
    groups: Array
    """Whether each group has only the one or two cases that its line passes through."""

    @staticmethod
    def find(sample: Sample, lines: Lines) -> "_Hidden":
        groups, rows = lines.subsets.whole().counts <= 2, sample.rows(_rows, "remove_data")
        lone, levels = find_lone(sample, _rows, compress(rows)), None
        columns = np.intersect1d(np.flatnonzero(lone.columns) - 1, range(len(column_names(sample))))
        if n_absorbed(sample):
            levels = lone.levels[factor_name(sample, "absorb")]
        counts = rows.reduce(partial(_nonzero, 1 + columns)) if len(columns) else columns
        subsets = (lines.subsets.counts == 1) | groups[lines.subsets.groups]
        return _Hidden(columns, bool((counts == 1).all()), levels, subsets, groups)

    def _fit(self, fit: F, gone: Array, *heights: Array) -> tuple[F, list[Array]]:
        """Also take off `base` and the means what the hidden rows have put into them.

        The heights that are `gone` have no part in the new base.
        """
        hidden = np.isin(fit.columns, self.columns)
        middle = 0.0 if gone.all() else float(np.median(heights[0][~gone]))
        folded = hidden & self.zero_elsewhere
        base = fit.base + middle - float(fit.means[folded] @ fit.params[folded])
        effects = (
            None if fit.effects is None else np.where(np.asarray(self.levels), np.nan, fit.effects)
        )
        params, means = np.where(hidden, np.nan, fit.params), np.where(folded, 0, fit.means)
        return replace(fit, params=params, means=means, base=base, effects=effects), [
            np.where(gone, np.nan, h - middle) for h in heights
        ]

    def lines(self, lines: Lines) -> Lines:
        lines, (heights,) = self._fit(lines, self.subsets, lines.heights)
        gone, own = np.where(self.groups[lines.subsets.groups], np.nan, 0), lines.subsets
        subsets = replace(
            own, lows=own.lows + gone, highs=own.highs + gone, anchors=own.anchors + gone
        )
        slopes = np.where(self.subsets, 0, lines.slopes)
        return replace(
            lines, subsets=subsets, centers=lines.centers + gone, heights=heights, slopes=slopes
        )

    def covariances(self, lines: Lines, late: Array, own: LineCovariances) -> LineCovariances:
        """A lone case's own variance, or its covariance with a coefficient, gives its columns."""
        shown, known = ~np.isin(lines.columns, self.columns), np.where(self.subsets, np.nan, 1)
        blocks, whole = own.lines, own.whole
        if blocks is not None:
            blocks = blocks * np.append([1, 1], shown) * known[:, None, None]
        if whole is not None:
            kept = np.concatenate([~self.subsets, ~self.subsets[lines.subsets.sloped], shown])
            whole = whole * np.outer(kept, kept)
        added = np.nan if np.isin(late, self.columns).any() else own.added
        with_start = None if own.with_start is None else own.with_start * known
        params = own.params * np.outer(shown, shown)
        return LineCovariances(
            params, own.levels * known, own.slopes * known, added, blocks, whole, with_start
        )

    def spline(self, spline: Spline) -> Spline:
        gone = self.groups.repeat(list(map(len, spline.positions)))
        spline, (heights, unsmoothed) = self._fit(spline, gone, spline.heights, spline.unsmoothed)
        kept = ~np.append(gone, np.isnan(spline.params))
        covariance = replace(
            spline.covariance, matrix=spline.covariance.matrix * np.outer(kept, kept)
        )
        tests = {
            own: (np.nan, *test[1:]) if np.isin(own, self.columns).any() else test
            for own, test in spline.tests.items()
        }
        groups = tuple(
            _nowhere(g) if lone else g for g, lone in zip(spline.groups, self.groups, strict=True)
        )
        own = replace(spline, groups=groups, heights=heights, unsmoothed=unsmoothed)
        return replace(own, covariance=covariance, tests=tests, posterior=None)

    def end(self, end: End, late: Array) -> End:
        lines, hide = end.lines, partial(self.covariances, end.lines.fit, late)
        lines = replace(
            lines, lines=self.lines(lines.fit), covariances=lines.covariances.settled(hide)
        )
        spline = replace(end.spline, fitted=end.spline.fitted.settled(self.spline))
        return replace(end, lines=lines, spline=spline.beside(lines.fit))


def _nonzero(columns: Array, block: Block) -> Array:
    return np.asarray(block.copies @ (block.values[:, columns] != 0))


def _nowhere(group: GroupCurve) -> GroupCurve:
    space = SplineSpace(np.array([0.0, 1]), group.space.degree)
    return replace(group, space=space, gaps=group.gaps[:0], quantiles=np.nan * group.quantiles)


def without_rows(fits: NestedFits, sample: Sample) -> NestedFits:
    """Work out all that needs the rows, and keep nothing from which one could be read."""
    ends = [replace(end, lines=settled(end.lines), spline=settled(end.spline)) for end in fits.ends]
    fits = replace(settled(fits), ends=tuple(ends))
    try:
        hidden = _Hidden.find(sample, fits.end.lines.fit)
    except NotAvailable:  # They have gone already.
        return fits
    if fits.moments is not None and fits.moments.shows_rows:
        fits = replace(fits, moments=None)
    if not (len(hidden.columns) or hidden.subsets.any() or np.any(hidden.levels)):
        return fits
    between = fits.between.settled(lambda own: tuple(map(hidden.lines, own)))
    ends = [hidden.end(end, fits.added_columns) for end in fits.ends]
    return replace(fits, ends=tuple(ends), between=between, moments=None)
