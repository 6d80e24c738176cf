"""The results of inverse regression: a reduction, and the fitted inverse curves."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from invreg.core.arrays import Array
from invreg.core.limits import check_cells
from invreg.core.moments import Compressed
from invreg.core.saving import saved
from invreg.reduction.common.curves import Curves
from invreg.reduction.common.inverse_model import InverseModel
from invreg.reduction.common.variables import with_groups
from invreg.reduction.first_moment.inference import CanonicalReduction, canonical_correlations
from invreg.reduction.inverse import dimension
from invreg.reduction.inverse.results import ReductionResults
from invreg.sample.lone import require_whole
from invreg.sample.new_data import map_rows
from invreg.stats.chisquare import hotelling_pvalue


class InverseCurvesResults(ReductionResults, ABC):
    """The results of an inverse model: a reduction, and each predictor's fit on the basis."""

    @property
    def model(self) -> InverseModel:
        """The model that was fitted."""
        return cast(InverseModel, self._fit.model)

    @abstractmethod
    def _moments(self) -> tuple[Compressed, Array | float]:
        """The moments of the predictors and the basis, and any residual squares that they lack."""

    @cached_property
    def _curves(self) -> Curves:
        model, (compressed, omitted) = self.model, self._moments()
        require_whole(compressed.means, "An inverse curve")
        p, stratified = len(model.predictor_names), model._strata is not None
        return Curves.fit(
            compressed, p, stratified, model._own_columns, model._slice_coding, omitted
        )

    @cached_property
    def _cluster_scores(self) -> Array:
        return self._curves.cluster_scores(self.model.sample)

    @property
    def _term_names(self) -> list[str]:
        names = self.model._basis_names
        return self.model._intercept_names + [names[at] for at in self._curves.kept]

    @property
    def df_model(self) -> "int | pd.Series":
        """The rank of the centred basis. Where each predictor has its own, a Series of those."""
        ranks = pd.Series(self._curves.ranks, self.model.predictor_names)
        return int(ranks.iloc[0]) if self.model._own_columns is None else ranks

    @property
    def df_resid(self) -> "int | pd.Series":
        """The residual degrees of freedom of each inverse curve."""
        return self.nobs - self.df_model - self.model._n_strata

    @property
    def params(self) -> pd.DataFrame:
        """The curves' coefficients, as terms × predictors. Redundant basis columns are left out."""
        curves = self._curves
        intercepts = curves.predictor_means - curves.basis_means @ curves.slopes
        values = np.vstack([intercepts, curves.slopes[curves.kept]])
        return pd.DataFrame(values, self._term_names, self.model.predictor_names)

    @property
    def bse(self) -> pd.DataFrame:
        """The standard errors of `params`. With clusters or a series, they are the sandwich's."""
        if self.model.sample.clustering:
            errors = np.linalg.norm(self._cluster_scores, axis=0)
            return pd.DataFrame(errors, self._term_names, self.model.predictor_names)
        curves = self._curves
        variances = np.zeros((len(self._term_names), len(curves.explained)))
        for predictors, whitener in curves.shapes:
            variances[:, predictors] = curves.unscaled_covariance(whitener).diagonal()[:, None]
        variances *= curves.residual_squares / np.asarray(self.df_resid)
        return pd.DataFrame(np.sqrt(variances), self._term_names, self.model.predictor_names)

    @property
    def rsquared(self) -> pd.Series:
        """Each inverse curve's R², as a Series. With groups, it is that within the groups."""
        explained = self._curves.explained
        total = explained + self._curves.residual_squares
        varies = np.sqrt(total) > self._curves.noise
        values = explained / np.where(varies, total, np.nan)
        return pd.Series(values, self.model.predictor_names, name="rsquared")

    @property
    def fvalue(self) -> pd.Series:
        """Each inverse curve's F statistic against a flat line, as a Series."""
        odds = self._curves.explained / np.where(
            self.rsquared.isna(), np.nan, self._curves.residual_squares
        )
        values = odds * self.df_resid / self.df_model
        if self.model.sample.clustering:
            values = np.where(np.isnan(odds), np.nan, self._wald_statistics()) / self.df_model
        return pd.Series(values, self.model.predictor_names, name="fvalue")

    def _wald_statistics(self) -> Array:
        """b'V⁻¹b for each curve's slopes, or NaN where the clusters leave V singular."""
        curves, scores = self._curves, self._cluster_scores[:, self.model._n_strata :]
        statistics = np.full(len(curves.ranks), np.nan)
        for at, slopes in enumerate(curves.slopes[curves.kept].T):
            errors = np.linalg.norm(scores[..., at], axis=0)
            used = errors > 0
            scaled = (scores[:, used, at] / errors[used]).T
            root, _, rank, _ = np.linalg.lstsq(scaled, slopes[used] / errors[used], rcond=1e-10)
            statistics[at] = root @ root if rank == curves.ranks[at] else np.nan
        return statistics

    @property
    def f_pvalue(self) -> pd.Series:
        """The p-values of `fvalue`. With clusters or a series, they are Hotelling's."""
        if count := self.model.sample.fewest_clusters:
            tests = zip(self.fvalue, self._curves.ranks, strict=True)
            pvalues = [hotelling_pvalue(f * q, q, count) if q else np.nan for f, q in tests]
            return pd.Series(pvalues, self.model.predictor_names, name="f_pvalue")
        return fdtrc(self.df_model, self.df_resid, self.fvalue).rename("f_pvalue")

    def predict(self, new: Any = None, *, groups: Any = None) -> pd.DataFrame:
        """Return the fitted inverse curves: the predictors' means at given responses.

        For the response at given predictors, see `predict_response`.

        Parameters
        ----------
        new : DataFrame or array_like, optional
            The columns that the basis uses, or for a model built from arrays the basis itself.
            The default is the rows used in the fit. On a Dask frame the result is lazy.
        groups : array_like, optional
            Each row's group, for a model with groups that was built from arrays.

        Returns
        -------
        DataFrame
            A column for each predictor, indexed like `new`.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
        >>> res.predict({"M": [10, 20]}).shape
        (2, 3)
        """
        sample, names = self.model.sample, self.model.predictor_names
        new, sides = with_groups(sample, "basis", new, groups)
        return map_rows(sample, new, sides, self._curves.predict, names)

    @property
    def fittedvalues(self) -> pd.DataFrame:
        """The fitted predictors in the rows used."""
        return self.predict()

    @property
    def resid(self) -> pd.DataFrame:
        """The predictors less `fittedvalues`."""
        return map_rows(
            self.model.sample, None, [], self._curves.residuals, self.model.predictor_names
        )


def _resid_cov(self: InverseCurvesResults) -> pd.DataFrame:
    """The covariance matrix of the residuals, each divided by the root of its `df_resid`."""
    root, names = (
        self._curves.residual_root / np.sqrt(np.asarray(self.df_resid)),
        self.model.predictor_names,
    )
    return pd.DataFrame(root.T @ root, names, names)


resid_cov: Any = property(_resid_cov)


@saved("inverse regression results")
class InverseRegressionResults(InverseCurvesResults):
    """The results of inverse regression.

    Its eigenvalues are Bura's squared singular values, ρ² / (1 - ρ²). The coefficients, their
    standard errors and the F tests are those of a least-squares fit of each predictor on the
    basis. They assume a constant residual covariance, unless the model has `cluster` or `time`.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
    >>> res.params.index.tolist(), res.params.columns.tolist()
    (['Intercept', 'poly(M, 2)[0]', 'poly(M, 2)[1]'], ['L', 'W', 'S'])
    """

    _fit: CanonicalReduction

    canonical_correlations = canonical_correlations
    resid_cov = resid_cov
    llf, aic, bic = dimension.llf, dimension.aic, dimension.bic

    def _moments(self) -> tuple[Compressed, float]:
        return self._fit.canonical.compressed, 0

    def _facts(self) -> list[tuple[str, str]]:
        return [("Basis Rank", f"{self._fit.canonical.basis_rank:,}")]

    def cov_params(self) -> pd.DataFrame:
        """Return Bura's covariance of the coefficients, ``resid_cov ⊗ inv(F'F)``.

        With clusters or a series, it is the sandwich.

        Returns
        -------
        DataFrame
            Indexed on both axes by predictor and then term.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
        >>> res.cov_params().loc["L", "W"].shape
        (3, 3)
        """
        levels = [self.model.predictor_names, self._term_names]
        size = len(levels[0]) * len(levels[1])
        check_cells(size**2, "The covariance of all the coefficients", "Use bse and resid_cov.")
        labels = pd.MultiIndex.from_product(levels, names=["predictor", "term"])
        if self.model.sample.clustering:
            scores = self._cluster_scores.swapaxes(1, 2).reshape(-1, size)
            return pd.DataFrame(scores.T @ scores, labels, labels, copy=False)
        ((_, whitener),) = self._curves.shapes
        values = np.kron(self.resid_cov.to_numpy(), self._curves.unscaled_covariance(whitener))
        return pd.DataFrame(values, labels, labels, copy=False)
