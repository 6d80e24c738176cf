"""The regression of a response on a few combinations of the predictors, by a smooth link."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self, Unpack

import numpy as np

from invreg.core.arguments import check_flag, is_integer
from invreg.core.arrays import Array
from invreg.core.errors import NotAvailable, warn
from invreg.core.rows import LocalRows
from invreg.core.saving import saved
from invreg.reduction.analysis.resistance import without_gross_rows
from invreg.reduction.common.forward_model import ForwardModel
from invreg.reduction.common.keywords import Sampling
from invreg.reduction.forward.outcome import FEWEST_IN_GROUP, MAX_D, Outcome, check_size, forward_of
from invreg.reduction.forward.problem import MAX_PARAMS, Forward
from invreg.reduction.multi_index.inference import NOT_CONVERGED, ForwardInference
from invreg.reduction.multi_index.results import MultiIndexRegressionResults
from invreg.sample.local import LocalSample, Sample
from invreg.sample.reading import caller_names
from invreg.tables.errors import listing

_TARGETS = ("distribution", "mean")
_DEFAULTS: dict[str, Any] = {"target": _TARGETS[0], "max_d": MAX_D}


@saved("multi-index regression")
class MultiIndexRegression(ForwardModel):
    """y depends on the predictors through d combinations of them, and an unknown smooth link.

    It puts no condition on the predictors, which may be skewed, curved in each other, or factors.

    Parameters
    ----------
    endog : array_like
        The response: numbers, several columns of them, two values, classes, or `Surv`.
    exog : array_like
        The predictors, with no constant.
    target : {"distribution", "mean"}, default "distribution"
        Find the directions of the mean and of the spread, or those of the mean alone.
    max_d : int, default 4
        The most directions that `fit` chooses.
    groups : array_like, optional
        A factor to condition on. Its groups share the directions, and each has its own link.
    weights : array_like, optional
        Case weights. Only their ratios matter.
    cluster : array_like, optional
        Rows with one label may be correlated.
    time : array_like, optional
        The rows are a series in this order, and neighbours may be correlated.
    freq_weights : array_like, optional
        How many identical cases each row stands for.
    missing : {"drop", "raise"}, default "drop"
        What to do about incomplete rows.

    Notes
    -----
    The model is E(y | x) = g(B'x), on the scale of log odds for classes. The link g is a penalised
    spline whose penalty is chosen by REML, and B is fitted by Gauss-Newton steps with g profiled
    out. A second link, for the size of the residuals, finds directions that change only the spread.

    References
    ----------
    Ichimura, H. (1993). Semiparametric least squares (SLS) and weighted SLS estimation of
    single-index models. Journal of Econometrics 58, 71-120.

    Xia, Y., Tong, H., Li, W. K. and Zhu, L.-X. (2002). An adaptive estimation of dimension
    reduction space. Journal of the Royal Statistical Society B 64, 363-410.

    Examples
    --------
    >>> import invreg, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> x = rng.exponential(size=(400, 5))
    >>> y = np.sin(x[:, 0] - x[:, 1]) + 0.2 * rng.normal(size=400)
    >>> res = invreg.MultiIndexRegression(y, x).fit()
    >>> res.dimension, res.directions()["dir1"].abs().round(1).tolist()
    (1, [0.7, 0.7, 0.0, 0.0, 0.0])
    """

    _forms = ()
    _title = "Multi-Index Regression"

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        target: str = "distribution",
        max_d: int = MAX_D,
        groups: Any = None,
        **sampling: Unpack[Sampling],
    ) -> None:
        self._read_arrays(endog, exog, sampling, groups, target=target, max_d=max_d)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        subset: Any = None,
        *,
        target: str = "distribution",
        max_d: int = MAX_D,
        groups: Any = None,
        eval_env: Any = 0,
        **sampling: Unpack[Sampling],
    ) -> Self:
        """Build the model from a formula.

        Parameters
        ----------
        formula : str
            ``response ~ predictors``. Numbers that stand for classes go inside ``C()``.
        $table
        target, max_d, groups
            As for the class.
        $columns

        Returns
        -------
        MultiIndexRegression

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> invreg.MultiIndexRegression.from_formula("M ~ L + W + S", shells).fit().dimension
        1
        """
        caller, options = caller_names(eval_env), {"target": target, "max_d": max_d}
        return cls._read_formula(formula, data, caller, subset, sampling, groups, **options)

    def _check(self) -> None:
        super()._check()
        target, max_d = self._options["target"], self._options["max_d"]
        if not (isinstance(target, str) and target in _TARGETS):
            raise ValueError(f"target must be 'distribution' or 'mean', not {target!r}.")
        if not is_integer(max_d) or max_d < 1:
            raise ValueError(f"max_d must be a whole number, 1 or more, not {max_d!r}.")
        check_size(self._outcome, self._n_strata)

    @cached_property
    def _outcome(self) -> Outcome:
        return Outcome.of(self.sample, self._title)

    def _row_builder(self) -> Callable[[LocalSample], LocalRows]:
        return self._outcome.rows

    @property
    def _strata(self) -> Array | None:
        return np.arange(self._n_strata) if "groups" in self.sample.sides else None

    @cached_property
    def _forward(self) -> Forward:
        """The array-level fit, which keeps its search for every d."""
        self.sample.require_rows("Another fit, as for a new d or test,")
        spread = self._options["target"] != "mean"
        return forward_of(
            self.sample, spread=spread, outcome=self._outcome, compressed=self._compressed
        )

    def fit(self, d: int | None = None, *, resistant: bool = False) -> MultiIndexRegressionResults:
        """Fit the directions and the link.

        Parameters
        ----------
        d : int, optional
            The number of directions. The default is the first that `dimension_test` keeps at the
            5% level, up to `max_d`.
        resistant : bool, default False
            Set aside the rows that are gross in the response or a predictor, and fit the others.
            The results' `outliers` lists them. Tests and intervals take that choice as given.

        Returns
        -------
        MultiIndexRegressionResults

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.MultiIndexRegression.from_formula("M ~ L + W + S", shells).fit(d=2)
        >>> res.params.shape
        (3, 2)
        """
        if d is not None and not (is_integer(d) and d >= 0):
            raise ValueError(f"d must be a whole number, 0 or more, not {d!r}.")
        self._check_rows()
        if check_flag("resistant", resistant):
            return without_gross_rows(self, lambda others: others.fit(d))
        rank = self._whiten().rank
        if d is not None and d > rank:
            raise ValueError(f"d can be at most {rank}, the number of predictors, and is {d}.")
        needed = max(d or 0, 1)
        if needed * (rank - needed) > MAX_PARAMS or needed > self._forward.most_d:
            raise self._too_many_params(needed, rank)
        inference = ForwardInference.of(self, self._forward, self._outcome, d)
        if not inference.estimate.fit.converged:
            from statsmodels.tools.sm_exceptions import ConvergenceWarning

            warn(NOT_CONVERGED, ConvergenceWarning)
        return MultiIndexRegressionResults(inference)

    def _check_rows(self) -> None:
        """Refuse a constant response, and a group so small that its means would be its rows."""
        if self._is_wide:
            raise NotAvailable(str(self._too_wide()))
        compressed, p = self._compressed, len(self.predictor_names)
        small = np.flatnonzero(compressed.counts < FEWEST_IN_GROUP)
        if self._n_strata > 1 and small.size:
            groups = self.sample.sides["groups"]
            levels = [str((groups.factors[0].levels or ())[at]) for at in small]
            raise ValueError(
                f"Each group has its own link, and '{groups.terms[0].name}' has under "
                f"{FEWEST_IN_GROUP} rows in {listing(levels)}. Merge such groups, or make the "
                "factor a predictor."
            )
        constant = np.linalg.norm(compressed.root[:, p:], axis=0) <= compressed.noise[p:]
        if self._outcome.shortest:
            return
        if constant.all():
            raise self._constant_response()
        if constant.any():
            names = [name for name, flag in zip(self._outcome.names, constant, strict=True) if flag]
            raise ValueError(f"The response {listing(names)} does not vary. Leave it out.")

    def _too_many_params(self, d: int, rank: int) -> NotAvailable:
        tilts = d * (rank - d)
        if tilts > MAX_PARAMS:
            cause = f"The limit is {MAX_PARAMS:,} free coefficients, and d = {d} has {tilts:,}"
        else:
            worth = f", worth {self._forward.size:,.0f} of equal weight" * self.sample.weighted
            rows = f"{self.sample.nobs:,}{worth}"
            groups = f" in {self._n_strata:,} groups" * (self._n_strata > 1)
            cause = (
                f"There are too few rows: d = {d} with {rank:,} predictors{groups} needs "
                f"{self._forward.rows_needed(d):,}, and there are {rows}"
            )
        return NotAvailable(
            f"{cause}. Use {'a smaller d or ' * (d > 1)}fewer predictors; or fit_regularized() of "
            "InverseRegression or SlicedInverseRegression; or InverseRegression's "
            "fit(structure='diagonal') or fit(structure='isotropic')."
        )


def forward_results(
    sample: Sample, formula: str | None = None, **options: Any
) -> MultiIndexRegressionResults:
    """Fit rows that another model has read. The fit has a formula if that model has one."""
    sample.require_rows("refine")
    # The formula is written afterwards: what would look like a slip in a user's is none here.
    model = MultiIndexRegression._from_sample(sample, None, _DEFAULTS | options)
    model.formula = formula and model._compose(sample)
    return model.fit()
