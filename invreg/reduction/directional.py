"""Directional regression (Li and Wang)."""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from invreg.core.arrays import Array
from invreg.core.errors import CollinearityWarning
from invreg.core.resampling import Seed
from invreg.core.saving import saved
from invreg.reduction.analysis.reduction import Row
from invreg.reduction.first_moment.inference import CanonicalReduction
from invreg.reduction.second_moment.pairs import member_sums
from invreg.reduction.second_moment.reweighting import DirectionalReweighting
from invreg.reduction.second_moment.slice_moments import SliceMoments
from invreg.reduction.second_moment.sliced import (
    SecondMomentModel,
    SecondMomentReduction,
    SecondMomentResults,
)

_MEANS_SHARE = 0.2
"""The share of the level that goes to SIR's test, by a weighted Bonferroni bound."""


@saved("directional regression")
class DirectionalRegression(SecondMomentModel):
    """Directional regression: how the difference of two rows depends on their two slices.

    It combines the slices' means and covariances, and so finds both trends and symmetric
    dependence. It is the first second-moment method to try.

    Parameters
    ----------
    endog : array_like
        The response: numeric, categorical, or a column for each of several.
    exog : array_like
        The predictors, a row for each case.
    n_slices : int or sequence of int, optional
        The number of slices. The default is 5, or fewer where a slice would have under 20 rows
        or under two for each predictor. A categorical response has a slice for each class.
    $slicing
    $sampling

    References
    ----------
    Li, B. and Wang, S. (2007). On directional regression for dimension reduction. *Journal of the
    American Statistical Association* 102, 997-1008.

    Examples
    --------
    >>> import invreg, numpy as np
    >>> x = np.random.default_rng(0).normal(size=(1000, 4))
    >>> invreg.DirectionalRegression(x[:, 0] + x[:, 1] ** 2, x).fit().dimension
    2
    """

    _title = "Directional Regression"

    @staticmethod
    def _kernel(moments: SliceMoments) -> Array:
        """Return the average over pairs of slices of (2I - E (z - z̃)(z - z̃)')², multiplied out."""
        between, gaps = _parts(moments)
        total = np.trace(between, axis1=-2, axis2=-1)[..., None, None]
        return np.asarray(2 * (moments.average(gaps @ gaps) + between @ between + total * between))

    def fit(self) -> "DirectionalRegressionResults":
        """Estimate the directions.

        Returns
        -------
        DirectionalRegressionResults

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> invreg.DirectionalRegression.from_formula("M ~ L + W + S", shells).fit()
        <DirectionalRegressionResults: 3 predictors, 200 rows>
        """
        return DirectionalRegressionResults(DirectionalReduction(*self._decompose()))


@saved("directional regression results")
class DirectionalRegressionResults(SecondMomentResults):
    """The results of directional regression.

    Its statistic is n / 4 times the trace of the kernel of the trailing variates, after the
    covariance of their slice means has been corrected for chance. The default test gives a fifth
    of its level to SIR's test on the same slices, and reports whichever of the two is stronger.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.DirectionalRegression.from_formula("M ~ L + W + S", shells).fit()
    >>> res.slice_sizes.size, res.dimension_test().shape
    (5, (3, 3))
    """


@saved("directional regression reduction")
class DirectionalReduction(SecondMomentReduction):
    """The statistic of directional regression, and its test shared with SIR's."""

    _reweighter = DirectionalReweighting

    def _statistics(self, moments: SliceMoments, members: Array, sizes: Array) -> Array:
        between, gaps = _parts(moments)
        if self.sample.clustering:
            # Clusters make the means' chance part far larger, so they are left to SIR's test.
            return np.asarray(self.nobs / 2 * member_sums(moments.average(gaps**2), members))
        # Chance in the means: Σ fₕ mₕmₕ' exceeds its target by Σ fₕ (1 - fₕ) E(uu' | h) / nₕ.
        chance = ((1 - moments.within.diagonal()) / sizes)[:, None, None]
        between = between - moments.average(chance * (gaps + moments.baselines))
        total = np.maximum(between.diagonal(axis1=-2, axis2=-1) @ members.T, 0)
        squares = member_sums(moments.average(gaps**2) + between**2, members)
        return np.asarray(self.nobs / 2 * (squares + total**2))

    @cached_property
    def _means(self) -> CanonicalReduction | None:
        """SIR on the same slices, unless they leave it nothing to test."""
        try:
            with warnings.catch_warnings(action="ignore", category=CollinearityWarning):
                return CanonicalReduction.of(self.model)
        except ValueError:  # Too few rows, or slices that a predictor separates exactly.
            return None

    def rank_test(self, d: int) -> Row:
        return self._shared(d, super().rank_test(d), lambda means: means.rank_test(d))

    def permutation_test(self, d: int, n_resamples: int, rng: Seed) -> Row:
        own = super().permutation_test(d, n_resamples, rng)
        if not self.sample.clustering:
            return own
        return self._shared(d, own, lambda means: means.permutation_test(d, n_resamples, rng))

    def test_predictors(self, method: str, column_sets: Sequence[Array]) -> list[Row]:
        rows = super().test_predictors(method, column_sets)
        if not self.sample.clustering or self._means is None:
            return rows
        return list(map(_stronger, rows, self._means.test_predictors(method, column_sets)))

    def _shared(self, d: int, own: Row, test: Callable[[CanonicalReduction], Row]) -> Row:
        """Share the level with SIR's test, since the kernel has slices' means only squared.

        SIR's subspace lies within this one, so whatever rejects d for it rejects d here.
        """
        if d >= len(self.counts) - self.model._n_strata:
            return own
        self.model._rows_for("The robust test of a d that the summary does not show")
        return _stronger(own, None if self._means is None else test(self._means))


def _stronger(own: Row, means: Row | None) -> Row:
    tests = [(*own[:2], min(own[2] / (1 - _MEANS_SHARE), 1))]
    if means is not None:
        tests.append((*means[:2], means[2] / _MEANS_SHARE))
    return min(tests, key=lambda test: test[2])


def _parts(moments: SliceMoments) -> tuple[Array, Array]:
    """Return the covariance of the slices' means, and each slice's E zz' less its group's."""
    outer = moments.outer_means
    return moments.average(outer), moments.covariances + outer - moments.baselines
