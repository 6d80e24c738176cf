"""Seo's path: the local lines as the added terms enter."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from invreg.ares.path import BasePath
from invreg.core.arrays import Array, read_only
from invreg.core.errors import NotAvailable
from invreg.core.limits import check_cells
from invreg.core.subsets import Subsets
from invreg.graphics.scene import Scene
from invreg.outcome import Outcome
from invreg.partial_linear.estimates import NestedFits
from invreg.partial_linear.fitted import Lines, interpolation
from invreg.partial_linear.rowwise import Rowwise
from invreg.partial_linear.scenes import curve_scene
from invreg.partial_linear.terms import (
    column_names,
    factor_name,
    group_labels,
    written_formula,
    written_options,
)
from invreg.sample.local import Sample
from invreg.tables.errors import listing

_OPTIONS = ("alpha", "lines", "residuals", "rescale", "scale")


def subset_index(sample: Sample, subsets: Subsets) -> pd.Index:
    """Number the subsets, under ``by=`` within each group."""
    if not (labels := group_labels(sample)):
        return pd.RangeIndex(len(subsets), name="subset")
    within = np.arange(len(subsets)) - subsets.cuts.starts[subsets.groups]
    groups = [labels[group] for group in subsets.groups]
    return pd.MultiIndex.from_arrays(
        [groups, within], names=[factor_name(sample, "groups"), "subset"]
    )


class AresPath(BasePath):
    """The locally linear curve as added terms enter smoothly, from ``results.ares_path``.

    At λ the added terms have λ times their least-squares coefficients, and all else is fitted
    around them. The path is a straight line between its two ends, so no frame needs a refit. A
    GLM is refitted at a few values of λ, with the added terms as an offset, and interpolated. Under
    ``by=``, the columns of `levels` and `slopes` run through one group's subsets after another's.
    For a survival time, `fittedvalues` are hazard ratios and `resid` martingale residuals.

    The pictures show the levels with the other terms at their means, so that the eye sees only
    the change of shape. Each of them takes these options.

    ``alpha`` : float or None, default 0.05
        Draw 1 − alpha pointwise confidence intervals, or with None draw none. That is the default
        along a reduction's direction.
    ``lines`` : bool, default False
        Draw each subset's line.
    ``residuals`` : bool, default False
        Draw the partial residuals.
    ``rescale`` : bool, default False
        Stretch each frame so that its levels run from −1 to 1, as the paper does.
    ``scale`` : {"link", "response"}, default "link"
        As for the results' ``plot``.

    Examples
    --------
    >>> import invreg
    >>> seo = invreg.datasets.load_seo()
    >>> formula = "y ~ x1 + x2 + partition(z, labels=p1)"
    >>> res = invreg.PartialLinearAV.from_formula(formula, seo, added="w").fit()
    >>> res.ares_path([0, 1]).levels.round(1)
    array([[   3.1,  -49.2,  -88.4,  -94.4,  -94. ,  -46.2,  -11.4],
           [  -9.9,  -66.4, -112.3, -127.4, -140.3, -110.8,  -83.3]])
    """

    def __init__(
        self,
        sample: Sample,
        outcome: Outcome,
        fits: NestedFits,
        lambdas: Any,
        notes: tuple[str, ...] = (),
        alpha: float | None = 0.05,
    ) -> None:
        formula = written_formula(sample, fits.added)
        options = " ".join(written_options(sample, fits.end.lines.fit.family))
        notes = (options, *notes) if options else notes
        super().__init__(lambdas, fits.added, sample.nobs, formula, notes)
        self._sample, self._outcome, self._fits = sample, outcome, fits
        self._lines, self._alpha = fits.end.lines.fit, alpha
        check_cells(len(self.lambdas) * len(self.centers), "This path", "Use fewer lambdas.")

    @property
    def centers(self) -> Array:
        """The mean of z in each subset."""
        return read_only(self._lines.centers)

    def _along(self, figure: Callable[[Lines], Array]) -> Array:
        figures = np.array([figure(lines) for lines in self._fits.path])
        return read_only(interpolation(len(figures), self.lambdas) @ figures)

    @cached_property
    def _levels(self) -> Array:
        return self._along(Lines.levels)

    @property
    def levels(self) -> Array:
        """A row a λ: the height of each line at its centre, with the linear terms at zero."""
        return self._levels

    @property
    def levels_se(self) -> Array:
        """A row a λ: the standard errors of `levels`, which at each end are that fit's own.

        They are NaN for a robust path that was first asked for after ``remove_data``.
        """
        try:
            return self._fits.level_errors(1 - self.lambdas, self.lambdas, at_means=False)
        except NotAvailable:
            return np.full(self.levels.shape, np.nan)

    @cached_property
    def _slopes(self) -> Array:
        return self._along(lambda fit: np.where(self._lines.subsets.sloped, fit.slopes, np.nan))

    @property
    def slopes(self) -> Array:
        """A row a λ: the slope of each line, or NaN for a subset in which z does not vary."""
        return self._slopes

    @property
    def params(self) -> pd.DataFrame:
        """A row a λ: the coefficients of the linear terms, the added ones included."""
        columns, names = np.sort(self._lines.columns), column_names(self._sample)
        values = self._along(lambda lines: lines.coefficients(columns, 0.0)).copy()
        return self._by_lambda(values, [names[column] for column in columns])

    @cached_property
    def _rows(self) -> Rowwise:
        sample = self._sample.local("A path's fitted values or residuals")
        self._index = sample.index
        return Rowwise.of(sample, self._outcome, self._fits.path)

    def _fitted_and_resid(self, value: float) -> tuple[Array, Array]:
        return self._rows.means_and_residuals(value)

    def to_frame(self) -> pd.DataFrame:
        """Return the path in long form, with a row for each λ and subset.

        Examples
        --------
        >>> import invreg
        >>> seo = invreg.datasets.load_seo()
        >>> res = invreg.PartialLinearAV.from_formula("y ~ x1 + partition(z, 7)", seo).fit()
        >>> list(res.ares_path([0, 1], added="w").to_frame())
        ['lambda', 'subset', 'center', 'nobs', 'level', 'level_se', 'slope']
        """
        n_frames, n_subsets = self.levels.shape
        index = subset_index(self._sample, self._lines.subsets).to_frame(index=False)
        index = index.iloc[np.tile(np.arange(n_subsets), n_frames)].reset_index(drop=True)
        index.insert(0, "lambda", self.lambdas.repeat(n_subsets), allow_duplicates=True)
        figures = pd.DataFrame(
            {
                "center": np.tile(self.centers, n_frames),
                "nobs": np.tile(self._lines.subsets.counts, n_frames),
                "level": self.levels.ravel(),
                "level_se": self.levels_se.ravel(),
                "slope": self.slopes.ravel(),
            }
        )
        return pd.concat([index, figures], axis=1)

    def _scene(self, **options: Any) -> Scene:
        if unknown := options.keys() - set(_OPTIONS):
            raise TypeError(f"{min(unknown)!r} is not among the options: {listing(_OPTIONS)}.")
        options = {"alpha": self._alpha} | options
        return curve_scene(self._sample, self._outcome, self._fits, self._title, **options)
