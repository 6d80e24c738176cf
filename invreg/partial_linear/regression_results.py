"""The figures of a partially linear fit that bear statsmodels' names."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from invreg.core.arrays import Array
from invreg.core.errors import NotAvailable
from invreg.core.saving import Saveable
from invreg.effects.hypotheses import Estimates, bse, limits, pvalues, t_test, tvalues, wald_test
from invreg.effects.results import Effects, effect, get_margeff, plot_effects
from invreg.outcome import Outcome
from invreg.partial_linear.effects import subject_of
from invreg.partial_linear.estimates import NestedFits
from invreg.partial_linear.estimators import Estimator
from invreg.partial_linear.fitted import CurveFit
from invreg.partial_linear.prediction import Reader, Request, used_sides
from invreg.partial_linear.rowwise import Rowwise
from invreg.partial_linear.spline.fitting import Splines
from invreg.partial_linear.terms import column_names
from invreg.predictions import Predictions
from invreg.sample.local import Sample
from invreg.smooth.covariance import Covariance
from invreg.smooth.families import Gaussian
from invreg.smooth.hazard import Hazard
from invreg.stats.criteria import aic, bic


class Model(Protocol):
    """What results need of their `PartialLinearAV`."""

    sample: Sample
    formula: str | None
    added: list[str]
    endog_names: str
    exog_names: list[str]
    _outcome: Outcome
    _weights: str | None

    @property
    def _splines(self) -> Splines: ...

    def refit(self, **options: Any) -> Any: ...

    def _without_data(self) -> Self: ...


@dataclass(frozen=True, eq=False, repr=False)
class RegressionResults(Saveable):
    """Coefficients, likelihood and predictions, all of the one estimator that is reported."""

    model: Model
    _fits: NestedFits

    def __post_init__(self) -> None:
        """Name the coefficients on a copy of the model, where statsmodels' tables look for them."""
        model, names = copy(self.model), column_names(self.model.sample)
        model.exog_names = [names[at] for at in np.sort(self._fits.end.lines.fit.columns)]
        model.endog_names = model.sample.sides["response"].terms[0].name
        vars(self)["model"] = model

    @property
    def _estimator(self) -> Estimator:
        return self._fits.end.reported

    @property
    def _absent(self) -> list[str]:
        """The model's terms that these results leave out."""
        return [] if self._fits.added else self.model.added

    @property
    def _reader(self) -> Reader:
        """Turns any `LocalSample` of the model's design into the rows that the fit takes."""
        sides = used_sides(self.model.sample, self._absent)
        return Reader(self.model._outcome.for_new_rows, sides, self._estimator.fit)

    get_margeff = get_margeff
    effect = effect
    plot_effects = plot_effects
    bse = bse
    tvalues = tvalues
    pvalues = pvalues
    t_test = t_test
    wald_test = wald_test

    @cached_property
    def _effects(self) -> Effects:
        sample, outcome = self.model.sample, self.model._outcome
        linear = used_sides(sample, self._absent)
        return Effects(partial(subject_of, sample, outcome, self._fits, linear), self.nobs)

    def _estimates(self) -> Estimates:
        """The coefficients that are tested, with NaN for those that only the lines have."""
        fit, own = self._estimator.tested, self._estimator.covariance()
        at = self._by_column(fit, np.arange(len(own.df))).fillna(-1).to_numpy(int)
        wider = (np.pad(each, (0, 1), constant_values=np.nan) for each in (own.matrix, own.df))
        params = self._by_column(fit, fit.params).to_numpy()
        return Estimates(pd.Index(self.model.exog_names), params, Covariance(*wider).take(at))

    def _by_column(self, fit: CurveFit, values: Array) -> pd.Series:
        """Label a figure of a fit's columns, with NaN for those that only the lines have."""
        own = pd.Series(values + 0 * fit.params, fit.columns)
        every = np.sort(self._fits.end.lines.fit.columns)
        return own.reindex(every).set_axis(self.model.exog_names)

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self.model.sample.nobs

    @property
    def df_resid(self) -> float:
        """The rows, less the coefficients and the curve's: for the spline, its effective number."""
        return self._estimator.fit.df_resid

    @property
    def df_model(self) -> float:
        """What `df_resid` takes off, less one for a constant, which Cox's model has not."""
        return self.nobs - self.df_resid - (not isinstance(self._estimator.fit.family, Hazard))

    @property
    def cov_type(self) -> str:
        """The kind of covariance behind the standard errors and tests."""
        return self._fits.cov_type

    @property
    def params(self) -> pd.Series:
        """The coefficients of the linear terms, the added ones included.

        Under "robust", one is NaN if its column is itself a smooth function of z.
        """
        return self._by_column(fit := self._estimator.fit, fit.params)

    @property
    def params_corrected(self) -> pd.Series:
        """The coefficients beside the spline under any covariance. By default they are `params`."""
        return self._by_column(fit := self._fits.end.spline.fitted(), fit.params)

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance matrix of `params`."""
        names, _, covariance = self._estimates()
        return pd.DataFrame(covariance.matrix, names, names)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return 1 − `alpha` confidence intervals for the coefficients, in columns 0 and 1."""
        names, values, covariance = self._estimates()
        return pd.DataFrame(limits(values, covariance, alpha), names)

    @property
    def ssr(self) -> float:
        """The sum of squared residuals, under weights scaled to mean 1; for a family, Pearson's."""
        return self._estimator.likelihood().pearson_chi2

    @property
    def pearson_chi2(self) -> float:
        """The same as `ssr`."""
        return self.ssr

    @property
    def deviance(self) -> float:
        """A family's deviance, and without one `ssr`."""
        return self._estimator.likelihood().deviance

    @property
    def scale(self) -> float:
        """The residual variance: `ssr` over `df_resid`, or 1 where the family fixes it."""
        return self._estimator.likelihood().scale

    @property
    def rsquared(self) -> float:
        """The share of the variation in the response, less any offset, that the fit explains."""
        if not isinstance(self.model._outcome.family, Gaussian):
            raise NotAvailable("Only least squares has an R-squared. Compare deviance or aic.")
        return 1 - self.ssr / self._fits.total_squares

    @property
    def rsquared_adj(self) -> float:
        """`rsquared`, adjusted for the degrees of freedom."""
        return 1 - (1 - self.rsquared) * (self.nobs - 1) / self.df_resid

    @property
    def llf(self) -> float:
        """The log-likelihood: normal, or that of the family, or Cox's partial one."""
        return self._estimator.likelihood().llf

    @property
    def _n_params(self) -> float:
        return self.nobs - self.df_resid + self.model._outcome.family.n_parameters

    @property
    def aic(self) -> float:
        """Akaike's criterion, counting what `df_resid` does, and an estimated alpha."""
        return float(aic(self.llf, np.array(self._n_params)))

    @property
    def bic(self) -> float:
        """The Bayesian criterion, counting the same."""
        return float(bic(self.llf, np.array(self._n_params), self.nobs))

    @property
    def gcv(self) -> float:
        """Generalised cross-validation, ``n * deviance / df_resid**2``. Lower is better."""
        return self.nobs * self.deviance / self.df_resid**2

    @cached_property
    def _rowwise(self) -> tuple[Array, Array, Any]:
        sample = self.model.sample.local("A fitted value or residual for each row")
        rows = Rowwise.of(sample, self.model._outcome, [self._estimator.fit])
        return *rows.means_and_residuals(), sample.index

    @property
    def fittedvalues(self) -> pd.Series:
        """What `predict` gives in the rows used."""
        means, _, index = self._rowwise
        if isinstance(self.model._outcome.family, Hazard):
            return self.predict()
        return pd.Series(means, index, copy=True)

    @property
    def resid(self) -> pd.Series:
        """The response less `fittedvalues`; for a survival time, the martingale residuals."""
        return pd.Series(self._rowwise[1], self._rowwise[2], copy=True)

    def _request(self, new: Any, arrays: dict[str, Any]) -> Request:
        given = self.model.formula is None, new, arrays
        return Request.of(self.model.sample, self._estimator, self._reader, *given)

    def predict(self, new: Any = None, **arrays: Any) -> pd.Series:
        """Predict the mean of the formula's left side. Beyond the data, the curve runs on straight.

        For a survival time it is the median, which is infinite if the follow-up does not reach it.

        Parameters
        ----------
        new : DataFrame or array_like, optional
            A table with z and the variables of the linear terms; by default the rows used in the
            fit. For a model built from arrays, new rows of `exog`.
        **arrays
            For a model built from arrays, the new rows of ``z``, and of ``added``, ``by``,
            ``absorb``, ``offset`` and ``exposure`` if it has them. An offset or exposure that was
            fitted as an array is given so for a formula too.

        Returns
        -------
        Series
            Indexed like `new`, with NaN for an incomplete row. On a Dask frame it is lazy.

        Examples
        --------
        >>> import invreg
        >>> seo = invreg.datasets.load_seo()
        >>> res = invreg.PartialLinearAV.from_formula("y ~ x1 + x2 + partition(z, 7)", seo).fit()
        >>> res.predict({"x1": [60, 60], "x2": [30, 30], "z": [12, 35]}).round().tolist()
        [30.0, -70.0]
        """
        return self._request(new, arrays).predict()

    def get_prediction(self, new: Any = None, *, weights: Any = None, **arrays: Any) -> Predictions:
        """Predict with intervals, for the mean and for a new observation.

        Parameters
        ----------
        new : DataFrame or array_like, optional
        weights : array_like or str, optional
            Under "nonrobust", the new rows' weights, or their column: a row's variance is inversely
            proportional to its weight. The default is the column that the fit named, if `new` has
            it, and otherwise the fit's mean weight.
        **arrays
            As for `predict`.

        Returns
        -------
        Predictions
            Its ``summary_frame()`` has statsmodels' columns.

        Notes
        -----
        The mean is that of `predict`. Under "robust" the intervals are centred as `band` is, and
        a new observation has a normal error, with the variance of those near its z. An absorbed
        level's effect is taken as known.

        Examples
        --------
        >>> import invreg
        >>> seo = invreg.datasets.load_seo()
        >>> res = invreg.PartialLinearAV.from_formula("y ~ x1 + x2 + partition(z, 7)", seo).fit()
        >>> frame = res.get_prediction({"x1": [60], "x2": [30], "z": [35]}).summary_frame()
        >>> list(frame)[:4]
        ['mean', 'mean_se', 'mean_ci_lower', 'mean_ci_upper']
        """
        request = self._request(new, arrays)
        if self.cov_type == "nonrobust":
            return request.intervals(request.weights(weights, self.model._weights))
        if weights is not None:
            raise ValueError(
                f"Under cov_type='{self.cov_type}' weights say nothing of a row's variance. Leave "
                "weights= out, or if they are precisions, use fit('nonrobust')."
            )
        return request.intervals(None)

    def predict_survival(
        self, new: Any = None, *, times: Any, alpha: float | None = None, **arrays: Any
    ) -> pd.DataFrame:
        """Predict the probability of outliving each of some times.

        Parameters
        ----------
        new : DataFrame or array_like, optional
        times : array_like
            Past the longest follow-up, the probability is NaN.
        alpha : float, optional
            Give standard errors too, and 1 − `alpha` intervals on the log of the cumulative hazard.
        **arrays
            As for `predict`.

        Returns
        -------
        DataFrame
            A column for each time. With `alpha` these stand under each of ``survival``, ``se``,
            ``lower`` and ``upper``.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> formula = "Surv(M, S < 200) ~ W + partition(L)"
        >>> res = invreg.PartialLinearAV.from_formula(formula, shells).fit()
        >>> res.predict_survival(shells[:3], times=[10, 20]).shape
        (3, 2)
        """
        return self._request(new, arrays).survival(times, alpha)
