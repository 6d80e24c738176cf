"""The results of the forward model: the shared analysis, with coefficients and predictions."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from invreg.core.arguments import check_alpha
from invreg.core.errors import NotAvailable
from invreg.core.resampling import Seed
from invreg.core.saving import saved
from invreg.reduction.analysis.resistance import with_outliers
from invreg.reduction.analysis.results import DirectionResults
from invreg.reduction.forward.rule import Rule
from invreg.reduction.multi_index import report, tables
from invreg.reduction.multi_index.inference import ForwardInference
from invreg.reduction.multi_index.predictions import Predictions, apply_rule
from invreg.summary import Summary
from invreg.tables.errors import listing


@saved("multi-index results")
@dataclass(frozen=True, eq=False, repr=False)
class MultiIndexRegressionResults(DirectionResults):
    """The directions and the link of `MultiIndexRegression`.

    A method that is given another d uses the best fit with that many directions, which need not be
    among these.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.MultiIndexRegression.from_formula("M ~ L + W + S", shells).fit()
    >>> res.dimension, res.converged, res.params.shape
    (1, True, (3, 1))
    """

    _fit: ForwardInference

    @property
    def converged(self) -> bool:
        """Whether a further step would move the directions by a small part of their error."""
        return self._fit.estimate.fit.converged

    @property
    def mean_dimension(self) -> int:
        """How many of the directions change the mean. Those after them change only the spread."""
        return self._fit.estimate.fit.mean_d

    @property
    def params(self) -> pd.DataFrame:
        """The coefficients, as predictors × directions, on a scale that units do not change.

        Each is the change in an index, in standard deviations, for one standard deviation of a
        predictor. The indices are uncorrelated.
        """
        return tables.by_predictor(self._fit, self._fit.estimate.coefficients)

    @property
    def bse(self) -> pd.DataFrame:
        """The sandwich standard errors of `params`, which delete a row or a cluster at a time.

        With several directions they are those of the subspace: turning within it is no error.
        """
        return tables.by_predictor(self._fit, self._fit.estimate.standard_errors)

    @property
    def tvalues(self) -> pd.DataFrame:
        """`params` over `bse`, or NaN for a coefficient that is not free to vary."""
        return tables.z_values(self._fit)

    @property
    def pvalues(self) -> pd.DataFrame:
        """The two-sided p-values of `tvalues`. `drop1` tests a term in all directions."""
        return tables.by_predictor(
            self._fit, self._fit.estimate.covariance.pvalues(self.tvalues.to_numpy())
        )

    @property
    def importance(self) -> pd.Series:
        """Each term's share of the fit's sensitivity to the terms, which adds up to 1.

        A term's sensitivity is the mean squared change in the links, relative to the noise, when
        it moves by its own spread and the other terms stay. For a straight link it is
        proportional to the squared standardised coefficient. Units and contrasts do not matter.
        """
        return tables.importance(self._fit)

    @property
    def fittedvalues(self) -> "pd.Series | pd.DataFrame":
        """`predict` for the rows used."""
        return self.predict()

    @property
    def resid(self) -> "pd.Series | pd.DataFrame":
        """The response, or the indicators of its classes, less `fittedvalues`.

        For survival it is the martingale residual: the event less the cumulative hazard.
        """
        rule = self._rule(None)
        return self.model.sample.map_own(rule.residuals, rule.labels)

    @property
    def rsquared(self) -> "float | pd.Series":
        """1 less the share of the response's variance that is left in `resid`.

        There is one for each of several responses. For survival it is Cox and Snell's, from the
        likelihood. `held_out` has figures free of overfitting.
        """
        values, names = self._fit.rsquared(), self._fit.outcome.names
        return float(values[0]) if len(values) == 1 else pd.Series(values, names, copy=True)

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance of `params`, indexed by direction and then predictor.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.MultiIndexRegression.from_formula("M ~ L + W + S", shells).fit()
        >>> res.cov_params().shape
        (3, 3)
        """
        return tables.covariance(self._fit)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return confidence intervals for `params`.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the confidence level.

        Returns
        -------
        DataFrame
            Columns ``lower`` and ``upper``, indexed by direction and then predictor.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.MultiIndexRegression.from_formula("M ~ L + W + S", shells).fit()
        >>> bool(res.conf_int().loc[("dir1", "S"), "lower"] > 0)
        True
        """
        return tables.intervals(self._fit, alpha)

    def held_out(self) -> pd.DataFrame:
        """Measure what each direction adds, on rows that took no part in finding it.

        The whole search is run again in each of five folds, which keep clusters whole. Once 2,000
        rows have been held out, the figures are scaled from those rows to all.

        Returns
        -------
        DataFrame
            Indexed by d, from 0 to one past `dimension`: what the last direction `changes`, the
            mean's held-out `rsquared`, and the `gain` over d - 1. For a direction of the spread,
            the gain is in the R² of the residuals' log size.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.MultiIndexRegression.from_formula("M ~ L + W + S", shells).fit()
        >>> int(res.held_out()["gain"].idxmax())
        1
        """
        return tables.held_out(self._fit)

    def directions(self, d: int | None = None, *, standardized: bool = False) -> pd.DataFrame:
        """Return the directions at unit length, as predictors × directions.

        Parameters
        ----------
        d : int, optional
            How many. The default is `dimension`.
        standardized : bool, default False
            Give the coefficients of predictors scaled to unit variance.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.MultiIndexRegression.from_formula("M ~ L + W + S", shells).fit()
        >>> res.directions().shape, res.directions(2).shape
        ((3, 1), (3, 2))
        """
        return super().directions(self.dimension if d is None else d, standardized=standardized)

    def dimension_test(
        self, method: str | None = None, *, n_resamples: int = 999, rng: Seed = None
    ) -> pd.DataFrame:
        """Test each dimension d against one more direction, up to the first that is kept.

        Parameters
        ----------
        method : {"forward"}, optional
            The only test.
        n_resamples, rng
            Not used, since the test draws nothing at random.

        Returns
        -------
        DataFrame
            `statistic`, `df` and `pvalue`, indexed by d.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.MultiIndexRegression.from_formula("M ~ L + W + S", shells).fit()
        >>> (res.dimension_test()["pvalue"] < 0.05).tolist()
        [True, False]
        """
        self._fit.check_method("dimension_test", method, self._fit.dimension_tests)
        rows = list(map(self._fit.test_dimension, range(self._fit.count_tests())))
        return pd.DataFrame(rows, columns=["statistic", "df", "pvalue"]).rename_axis("d")

    def select_dimension(
        self,
        method: str | None = None,
        alpha: float = 0.05,
        *,
        n_resamples: int | None = None,
        rng: Seed = None,
    ) -> int:
        """Return the first d that `dimension_test` keeps.

        Parameters
        ----------
        method : {"forward"}, optional
            The only test.
        alpha : float, default 0.05
            The level of each test.
        n_resamples, rng
            Not used.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.MultiIndexRegression.from_formula("M ~ L + W + S", shells).fit()
        >>> res.select_dimension(alpha=0.01)
        1
        """
        fit = self._fit
        fit.check_method("select_dimension", method, fit.dimension_tests)
        check_alpha(alpha)
        return next((d for d in range(fit.max_d) if fit.test_dimension(d)[2] > alpha), fit.max_d)

    def refine(self) -> "MultiIndexRegressionResults":
        """Fit the same model with its dimension chosen, as any other reduction's `refine` does.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.MultiIndexRegression.from_formula("M ~ L + W + S", shells).fit(d=2)
        >>> res.refine().dimension
        1
        """
        self._fit.sample.require_rows("refine")
        refined: MultiIndexRegressionResults = self.model.fit()
        return with_outliers(refined, self._fit.n_outliers, self._fit.outliers)

    def _rule(self, d: int | None) -> Rule:
        return self._fit.rule(None if d is None else self._fit.check_d(d, "predict"))

    def predict(
        self, new: Any = None, d: int | None = None, *, groups: Any = None
    ) -> "pd.Series | pd.DataFrame":
        """Predict the response's mean, its classes' probabilities, or the median survival time.

        Where `fit` chose the dimension, the prediction allows for that choice: it averages this
        fit, the one with a further direction, a smooth over all the predictors and an additive fit,
        each weighted by how well it predicts a row left out. A response that is never negative is
        not predicted negative.

        Parameters
        ----------
        new : DataFrame or array_like, optional
            The predictors. The default is the rows used in the fit. On a Dask frame the result
            is lazy.
        d : int, optional
            Use the fit with this many directions alone, as ``fit(d)`` does.
        groups : array_like, optional
            Each row's group, for a model with groups that was built from arrays.

        Returns
        -------
        Series or DataFrame
            Indexed like `new`. Two classes give the probability of the second. More classes, or
            several responses, have a column each. An incomplete row gets NaN.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.MultiIndexRegression.from_formula("M ~ L + W + S", shells).fit()
        >>> bool(res.predict(shells).corr(shells["M"]) > 0.8)
        True
        """
        return self.get_prediction(new, d, groups=groups).predicted_mean

    def predict_survival(
        self, new: Any = None, d: int | None = None, *, times: Any, groups: Any = None
    ) -> pd.DataFrame:
        """Predict survival curves, for a response ``Surv(time, event)``.

        Past the last event the curves, and any median there, are extrapolated.

        Parameters
        ----------
        new, d, groups
            As for `predict`.
        times : array_like
            Where to evaluate the curves.

        Returns
        -------
        DataFrame
            The probability of outliving each time, with a column for each. It is indexed like
            `new`.

        Examples
        --------
        >>> import invreg, numpy as np
        >>> rng = np.random.default_rng(0)
        >>> x = rng.normal(size=(300, 3))
        >>> time = rng.exponential(np.exp(x[:, 0]))
        >>> response = invreg.Surv(np.minimum(time, 2), time < 2)
        >>> res = invreg.MultiIndexRegression(response, x).fit()
        >>> res.predict_survival([[0, 0, 0]], times=[0, 1]).round(1).values.tolist()
        [[1.0, 0.4]]
        """
        if not self._fit.outcome.shortest:
            raise NotAvailable("Survival curves need a censored response. Fit Surv(time, event).")
        at = np.array(times, dtype=float, ndmin=1)
        if at.ndim > 1 or not at.size or not (np.isfinite(at) & (at >= 0)).all():
            raise ValueError("times must be one or more finite numbers, none of them negative.")
        curves = partial(self._rule(d).survival, times=at)
        return apply_rule(self.model.sample, new, groups, curves, np.ravel(times).tolist())

    def get_prediction(
        self, new: Any = None, d: int | None = None, *, groups: Any = None
    ) -> Predictions:
        """Predict with intervals, for the mean and for a new row.

        Parameters
        ----------
        new, d, groups
            As for `predict`.

        Returns
        -------
        Predictions
            With `summary_frame`, `predicted_mean`, `se_mean` and `conf_int`.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.MultiIndexRegression.from_formula("M ~ L + W + S", shells).fit()
        >>> list(res.get_prediction(shells.head()).summary_frame())
        ['mean', 'mean_se', 'mean_ci_lower', 'mean_ci_upper', 'obs_ci_lower', 'obs_ci_upper']
        """
        return Predictions(self._rule(d), partial(apply_rule, self.model.sample, new, groups))

    def predict_response(
        self,
        new: Any = None,
        d: int | None = None,
        *,
        probabilities: bool = False,
        groups: Any = None,
    ) -> "pd.Series | pd.DataFrame":
        """Predict as `predict` does, but give a categorical response's most probable class.

        Parameters
        ----------
        new, d, groups
            As for `predict`.
        probabilities : bool, default False
            Give each class's probability, for a response that is categorical or has two values.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> shells["meaty"] = shells["M"] > 20
        >>> res = invreg.MultiIndexRegression.from_formula("meaty ~ L + W + S", shells).fit()
        >>> sorted(set(res.predict_response()))
        [False, True]
        """
        rule, apply = self._rule(d), partial(apply_rule, self.model.sample, new, groups)
        outcome = rule.outcome
        if probabilities and outcome.levels is None:
            raise ValueError(
                f"probabilities=True needs classes, and {listing(outcome.names)} is numeric. "
                "If its values are classes, fit with the response inside C()."
            )
        if probabilities:
            return apply(rule.probabilities, list(outcome.levels or ()))
        if outcome.categorical:
            return apply(rule.classes, outcome.names[0], object)
        return apply(rule.mean, rule.labels)

    def summary(self, alpha: float = 0.05) -> Summary:
        """Summarise what each direction adds, the terms, and the coefficients.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the confidence level of the intervals.

        Returns
        -------
        Summary

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.MultiIndexRegression.from_formula("M ~ L + W + S", shells).fit()
        >>> res.summary().as_csv().splitlines()[0]
        'Multi-Index Regression Results'
        """
        return report.summarize(self._fit, alpha)
