"""Sliced inverse regression (Li, 1991)."""

from invreg.core.arguments import check_flag
from invreg.core.arrays import Array, read_only
from invreg.core.saving import saved
from invreg.reduction.analysis.resistance import without_gross_rows
from invreg.reduction.common.forward_model import SlicedModel
from invreg.reduction.first_moment.inference import CanonicalReduction, canonical_correlations
from invreg.reduction.inverse import dimension
from invreg.reduction.inverse.results import ReductionResults
from invreg.reduction.wide.regularized import fit_regularized


@saved("sliced inverse regression")
class SlicedInverseRegression(SlicedModel):
    """Sliced inverse regression: the directions in which the slices' means differ.

    Parameters
    ----------
    endog : array_like
        The response: numeric, categorical, or a column for each of several.
    exog : array_like
        The predictors, a row for each case. A DataFrame may hold factors.
    n_slices : int or sequence of int, optional
        The number of slices; with several responses, a total or a count for each. The default is
        10, or n / 10 for fewer than 100 rows. A categorical response has a slice for each class.
    $slicing
    $sampling

    References
    ----------
    Li, K.-C. (1991). Sliced inverse regression for dimension reduction. *Journal of the American
    Statistical Association* 86, 316-342.

    Chiaromonte, F., Cook, R. D. and Li, B. (2002). Sufficient dimension reduction in regressions
    with categorical predictors. *Annals of Statistics* 30, 475-497.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.SlicedInverseRegression(shells["M"], shells[["L", "W", "S"]]).fit()
    >>> res.directions().shape
    (3, 3)
    """

    _title = "Sliced Inverse Regression"

    def fit(self, *, resistant: bool = False) -> "SlicedInverseRegressionResults":
        """Estimate the directions.

        Parameters
        ----------
        resistant : bool, default False
            First set aside the outliers in the response or in a predictor, as judged by a
            forward fit of the others. The results list them as `outliers`.

        Returns
        -------
        SlicedInverseRegressionResults

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> invreg.SlicedInverseRegression.from_formula("M ~ L + W + S", shells).fit()
        <SlicedInverseRegressionResults: 3 predictors, 200 rows>
        """
        if check_flag("resistant", resistant):
            return without_gross_rows(self, lambda others: others.fit())
        return SlicedInverseRegressionResults(CanonicalReduction.of(self))

    fit_regularized = fit_regularized


@saved("sliced inverse regression results")
class SlicedInverseRegressionResults(ReductionResults):
    """The results of sliced inverse regression. Its eigenvalues are squared correlations.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.SlicedInverseRegression.from_formula("M ~ L + W + S", shells).fit()
    >>> int(res.slice_sizes.sum())
    200
    """

    _fit: CanonicalReduction

    canonical_correlations = canonical_correlations
    llf, aic, bic = dimension.llf, dimension.aic, dimension.bic

    @property
    def slice_sizes(self) -> Array:
        """The number of rows in each slice, from the lowest response to the highest."""
        return read_only(self._fit.canonical.compressed.counts)

    def _facts(self) -> list[tuple[str, str]]:
        return [("No. Slices", f"{len(self.slice_sizes):,}")]
