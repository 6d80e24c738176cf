"""The results of the forward model: the shared analysis, with coefficients and predictions."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import stdtr

from invreg.core.arguments import check_alpha
from invreg.core.arrays import Array
from invreg.core.errors import NotAvailable
from invreg.core.resampling import Seed
from invreg.core.saving import saved
from invreg.effects.hypotheses import Estimates, t_test, wald_test
from invreg.effects.results import Effects, Kept, effect, get_margeff, plot_effects
from invreg.outcome import survival_columns
from invreg.predictions import Predictions, figure_names
from invreg.reduction.analysis.report import MOST_PREDICTORS
from invreg.reduction.analysis.resistance import with_outliers
from invreg.reduction.analysis.results import DirectionResults
from invreg.reduction.common.subspace import direction_labels
from invreg.reduction.common.variables import with_groups
from invreg.reduction.multi_index import report
from invreg.reduction.multi_index.effects import subject_of, withheld
from invreg.reduction.multi_index.reduction import ForwardReduction
from invreg.sample.local import LocalSample
from invreg.sample.new_data import map_rows
from invreg.smooth.families import Gaussian
from invreg.smooth.likelihood import Likelihood
from invreg.stats import criteria
from invreg.summary import Summary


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

    _fit: ForwardReduction

    @property
    def converged(self) -> bool:
        """Whether a further step would move the directions by a small part of their error."""
        return self._fit.fitted().model.converged

    @property
    def mean_dimension(self) -> int:
        """How many of the directions change the mean. Those after them change only the spread."""
        return self._fit.fitted().mean_d

    def _by_predictor(self, values: Array) -> pd.DataFrame:
        names, labels = self.model.predictor_names, direction_labels(self.dimension)
        return pd.DataFrame(values.reshape(len(names), len(labels)) + 0.0, names, labels)

    @property
    def _by_direction(self) -> pd.MultiIndex:
        levels = [direction_labels(self.dimension), self.model.predictor_names]
        return pd.MultiIndex.from_product(levels, names=["direction", "predictor"])

    @property
    def params(self) -> pd.DataFrame:
        """The coefficients, as predictors × directions, on a scale that units do not change.

        Each is the change in an index for one standard deviation of a predictor, or of its curve.
        The indices are uncorrelated with variance 1, and the mean rises along the first.
        """
        return self._by_predictor(self._fit.loadings())

    @property
    def bse(self) -> pd.DataFrame:
        """The sandwich standard errors of `params`. Turning within their span is no error.

        They are NaN for a direction that the rows do not support, and under separation.
        """
        return self._by_predictor(np.sqrt(self._fit.covariance().matrix.diagonal()))

    @property
    def tvalues(self) -> pd.DataFrame:
        """`params` over `bse`."""
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.DataFrame:
        """The two-sided p-values of `tvalues`. The test of a term is that of `drop1`."""
        ratios = abs(self.tvalues.to_numpy().ravel())
        return self._by_predictor(2 * stdtr(self._fit.covariance().df, -ratios))

    @property
    def importance(self) -> pd.Series:
        """Each term's share of the fit's sensitivity to the terms, which adds up to 1.

        A term's sensitivity is the mean squared change in the links, relative to the noise, when
        it moves by its own spread and the other terms stay. For a straight link it is
        proportional to the squared standardised coefficient. Units and contrasts do not matter.
        """
        index = pd.Index([t.name for t in self._fit.sample.sides["predictors"].terms], name="term")
        return pd.Series(self._fit.fitted().model.importance, index, name="importance", copy=True)

    @property
    def fittedvalues(self) -> "pd.Series | pd.DataFrame":
        """`predict` for the rows used."""
        return self.predict()

    @property
    def resid(self) -> "pd.Series | pd.DataFrame":
        """The response, or the indicators of its classes, less `fittedvalues`.

        For survival it is the martingale residual: the event less the cumulative hazard.
        """
        reading = replace(self._fit.reading(), target=self._fit.target)
        return self._fit.sample.map_own(reading.residuals, reading.target.labels)

    @property
    def rsquared(self) -> "float | pd.Series":
        """1 less the share of the response's variance that is left in `resid`.

        There is one for each of several responses. For survival it is Cox and Snell's, from the
        likelihood. `held_out` has figures free of overfitting.
        """
        values, names = self._fit.rsquared(), self._fit.target.names
        return float(values[0]) if len(values) == 1 else pd.Series(values, names, copy=True)

    @property
    def _likelihood(self) -> Likelihood:
        if len(self._fit.target.names) > 1:
            raise NotAvailable("Several responses have no joint likelihood here. Fit each alone.")
        return self._fit.fitted().likelihood()

    @property
    def _n_parameters(self) -> Any:
        model = self._fit.fitted().model
        return model.edf + model.family.n_parameters

    @property
    def llf(self) -> float:
        """The log-likelihood of the fitted means, as in a GLM. For survival it is Cox's partial."""
        return self._likelihood.llf

    @property
    def deviance(self) -> float:
        """The family's deviance, which for least squares is the residual sum of squares."""
        return self._likelihood.deviance

    @property
    def aic(self) -> float:
        """Akaike's criterion, with the effective degrees of freedom of the mean."""
        return float(criteria.aic(self.llf, self._n_parameters))

    @property
    def bic(self) -> float:
        """The Bayesian criterion, with the same degrees of freedom."""
        return float(criteria.bic(self.llf, self._n_parameters, self.nobs))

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
        return pd.DataFrame(self._estimates().covariance.matrix, *[self._by_direction] * 2)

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
        _, lower, upper = self._fit.coefficient_intervals(self.dimension, alpha)
        limits = {"lower": lower.T.ravel(), "upper": upper.T.ravel()}
        return pd.DataFrame(limits, self._by_direction)

    def held_out(self) -> pd.DataFrame:
        """Measure what each direction adds, on rows that took no part in finding it.

        Each half of the rows, or of the clusters, is searched, and is judged on the other.

        Returns
        -------
        DataFrame
            Indexed by d, from 0 to one past `dimension`: what the last direction `changes`, the
            mean's held-out `rsquared`, and the `gain`, which is the share of the deviance at d - 1
            that it removes. For a direction of the spread, that is of the residuals' sizes.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.MultiIndexRegression.from_formula("M ~ L + W + S", shells).fit()
        >>> int(res.held_out()["gain"].idxmax())
        1
        """
        steps = self._fit.steps()[["changes", "rsquared", "gain"]].to_numpy().tolist()
        rows = [["", 0.0, np.nan], *steps]
        return pd.DataFrame(rows, columns=["changes", "rsquared", "gain"]).rename_axis("d")

    def directions(self, d: int | None = None, *, standardized: bool = False) -> pd.DataFrame:
        """Return the directions at unit length, as predictors × directions.

        They are in the predictors' own units: `params` over each one's standard deviation.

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
            `statistic`, `df` and `pvalue`, indexed by d; the further direction's `gain`, as in
            `held_out`; and the `verdict` on it, in words.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.MultiIndexRegression.from_formula("M ~ L + W + S", shells).fit()
        >>> (res.dimension_test()["verdict"] == "kept").tolist()
        [True, False]
        """
        self._fit.check_method("dimension_test", method, self._fit.dimension_tests)
        return self._fit.steps().drop(columns=["changes", "rsquared"])

    def select_dimension(
        self,
        method: str | None = None,
        alpha: float = 0.05,
        *,
        n_resamples: int | None = None,
        rng: Seed = None,
    ) -> int:
        """Return the first d whose next direction is not significant, or not worth having.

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
        return fit.choose(fit.max_d, alpha)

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

    def _mapper(self, new: Any, groups: Any, offset: Any, exposure: Any) -> Any:
        """Return `map_rows` for some new rows."""
        sample = self._fit.sample
        rows = with_groups(sample, "predictors", new, groups, offset=offset, exposure=exposure)
        return partial(map_rows, sample, *rows)

    def predict(
        self,
        new: Any = None,
        d: int | None = None,
        *,
        groups: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> "pd.Series | pd.DataFrame":
        """Predict the response's mean, its classes' probabilities, or the median survival time.

        A median that is not reached within the follow-up is infinite.

        Parameters
        ----------
        new : DataFrame or array_like, optional
            The predictors. The default is the rows used in the fit. On a Dask frame the result
            is lazy.
        d : int, optional
            Use the fit with this many directions, as ``fit(d)`` does.
        groups, offset, exposure : array_like, optional
            Those of the new rows, where the fit was given its own as an array.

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
        reading, apply = self._fit.reading(d), self._mapper(new, groups, offset, exposure)
        return apply(partial(reading.centres, reading.target.scaled), reading.target.labels)

    def predict_survival(
        self,
        new: Any = None,
        d: int | None = None,
        *,
        times: Any,
        alpha: float | None = None,
        groups: Any = None,
        offset: Any = None,
    ) -> pd.DataFrame:
        """Predict survival curves, for a response ``Surv(time, event)``.

        Parameters
        ----------
        new, d, groups, offset
            As for `predict`.
        times : array_like
            Where to evaluate the curves. Past the longest follow-up they are NaN.
        alpha : float, optional
            Also give intervals, with one minus this confidence level.

        Returns
        -------
        DataFrame
            The probability of outliving each time, with a column for each. It is indexed like
            `new`. With `alpha`, those columns stand under `survival`, `se`, `lower` and `upper`.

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
        if not self._fit.target.is_survival:
            raise NotAvailable("Survival curves need a censored response. Fit Surv(time, event).")
        (values, labels), reading = (
            survival_columns(times, alpha),
            self._fit.reading(d, bool(alpha)),
        )
        apply = self._mapper(new, groups, offset, None)
        return apply(partial(reading.survival, values, alpha), labels)

    def get_prediction(
        self,
        new: Any = None,
        d: int | None = None,
        *,
        groups: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> Predictions:
        """Predict with intervals, for the mean and for a new row.

        That for a new row follows the spread along the directions, and takes its shape from the
        residuals, so it need not be symmetric.

        Parameters
        ----------
        new, d, groups, offset, exposure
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
        fit, given = self._fit, {"groups": groups, "offset": offset, "exposure": exposure}
        target, apply = fit.target, self._mapper(new, **given)
        of_row = target.is_survival or isinstance(target.outcome.family, Gaussian)
        labels = names = figure_names("median" if target.is_survival else "mean", of_row)
        if target.width > 1:
            labels = pd.MultiIndex.from_product([names, target.labels])

        def tabulate(alpha: float) -> Any:
            return apply(partial(fit.reading(d, intervals=True).intervals, alpha), labels)

        return Predictions(names, partial(self.predict, new, d, **given), tabulate)

    def predict_response(
        self,
        new: Any = None,
        d: int | None = None,
        *,
        probabilities: bool = False,
        groups: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> "pd.Series | pd.DataFrame":
        """Predict as `predict` does, but give a categorical response's most probable class.

        Parameters
        ----------
        new, d, groups, offset, exposure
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
        reading, apply = self._fit.reading(d), self._mapper(new, groups, offset, exposure)
        convert, labels, dtype = reading.target.answers(probabilities)
        return apply(partial(reading.centres, convert), labels, dtype)

    def summary(self, alpha: float = 0.05) -> Summary:
        """Summarise what each direction adds, the terms, their effects, and the coefficients.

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
        summary = report.summarize(self._fit, alpha)
        with suppress(NotAvailable):
            if self.mean_dimension:
                self._effects.add_to(summary, 2, alpha, MOST_PREDICTORS)
        return summary

    get_margeff = get_margeff
    effect = effect
    plot_effects = plot_effects
    t_test = t_test
    wald_test = wald_test

    @cached_property
    def _effects(self) -> Effects:
        return Effects(partial(subject_of, self._fit), self.nobs)

    def _estimates(self) -> Estimates:
        index = self._by_direction.droplevel(0) if self.dimension == 1 else self._by_direction
        params = self.params.to_numpy()
        order = np.arange(params.size).reshape(params.shape).T.ravel()
        return Estimates(index, params.T.ravel(), self._fit.covariance().take(order))

    def remove_data(self) -> None:
        """Let go of the training rows, so that saved results are small and hold none of them.

        `summary`, predictions on new data, and the effects that have been computed still work.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.MultiIndexRegression.from_formula("M ~ L + W + S", shells).fit()
        >>> res.remove_data()
        >>> len(res.predict(shells)), len(res.get_margeff().margeff)
        (200, 3)
        """
        fit = self._without_data()
        assert isinstance(fit, ForwardReduction)
        kept = self._effects.without_rows(withheld(fit))
        vars(self).clear()
        vars(self).update(_fit=fit)
        self._effects.kept = kept

    def _to_state(self) -> dict[str, Any]:
        kept = self.__copy__()
        if not isinstance(self._fit.sample, LocalSample):  # Rows on Dask are not saved.
            kept.remove_data()
        return {"_fit": kept._fit, "effects": kept._effects.kept}

    @classmethod
    def _from_state(cls, _fit: ForwardReduction, effects: Kept | None = None) -> Self:
        results = cls(_fit)
        results._effects.kept = effects or {}
        return results
