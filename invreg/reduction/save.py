"""Sliced average variance estimation (Cook and Weisberg)."""

import numpy as np

from invreg.core.arrays import Array
from invreg.core.saving import saved
from invreg.reduction.second_moment.pairs import member_sums
from invreg.reduction.second_moment.reweighting import SaveReweighting
from invreg.reduction.second_moment.slice_moments import SliceMoments
from invreg.reduction.second_moment.sliced import (
    SecondMomentModel,
    SecondMomentReduction,
    SecondMomentResults,
)


@saved("sliced average variance")
class SlicedAverageVariance(SecondMomentModel):
    """Sliced average variance estimation (SAVE): the directions in which slices' spreads differ.

    It finds symmetric dependence, such as y = x₁², to which the slices' means are blind. It needs
    many more rows than they do to find a plain trend.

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
    Cook, R. D. and Weisberg, S. (1991). Comment on "Sliced inverse regression for dimension
    reduction". *Journal of the American Statistical Association* 86, 328-332.

    Shao, Y., Cook, R. D. and Weisberg, S. (2007). Marginal tests with sliced average variance
    estimation. *Biometrika* 94, 285-296.

    Chiaromonte, F., Cook, R. D. and Li, B. (2002). Sufficient dimension reduction in regressions
    with categorical predictors. *Annals of Statistics* 30, 475-497.

    Examples
    --------
    >>> import invreg, numpy as np
    >>> x = np.random.default_rng(0).normal(size=(500, 3))
    >>> res = invreg.SlicedAverageVariance(x[:, 1] ** 2, x).fit()
    >>> res.directions(1).round(1).abs()["dir1"].tolist()
    [0.0, 1.0, 0.0]
    """

    _title = "Sliced Average Variance Estimation"

    @staticmethod
    def _kernel(moments: SliceMoments) -> Array:
        """Return the average of (its group's covariance matrix - a slice's)²."""
        gaps = _gaps(moments)
        return moments.average(gaps @ gaps)

    def fit(self) -> "SlicedAverageVarianceResults":
        """Estimate the directions.

        Returns
        -------
        SlicedAverageVarianceResults

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> invreg.SlicedAverageVariance.from_formula("M ~ L + W + S", shells).fit()
        <SlicedAverageVarianceResults: 3 predictors, 200 rows>
        """
        return SlicedAverageVarianceResults(SaveReduction(*self._decompose()))


@saved("sliced average variance results")
class SlicedAverageVarianceResults(SecondMomentResults):
    """The results of SAVE. Its classical test is that of Shao, Cook and Weisberg.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.SlicedAverageVariance.from_formula("M ~ L + W + S", shells).fit()
    >>> res.dimension_test("chi2")["df"].tolist()
    [24, 12, 4]
    """


@saved("sliced average variance reduction")
class SaveReduction(SecondMomentReduction):
    """SAVE's statistic, Σ nₕ ‖I - cov(u | h)‖² / 2 over the trailing variates u."""

    _reweighter = SaveReweighting

    def _statistics(self, moments: SliceMoments, members: Array, sizes: Array) -> Array:
        return self.nobs / 2 * member_sums(moments.average(_gaps(moments) ** 2), members)

    def _centres(self, moments: SliceMoments) -> Array:
        # Centring of far slices: a distance from the others would pass for variance. A mean m past
        # c = max(3 / √nₕ, 1.5) gives m - c² / m. For the other slices `_shrinkage` allows.
        limits, means = np.maximum(9 / self.counts[:, None], 1.5**2), moments.means
        return np.asarray(means * (1 - limits / np.maximum(means**2, limits)))

    def _shrinkage(self, sizes: Array) -> float:
        # Slice means: the first-order effect, for normal variates, of centring at them.
        shares = self.moments.within.diagonal()
        factors = 1 - (1 - 3 * shares) / np.maximum(sizes, 2)
        return float(np.average(factors, weights=1 - shares))


def _gaps(moments: SliceMoments) -> Array:
    return np.asarray(moments.baselines - moments.covariances)
