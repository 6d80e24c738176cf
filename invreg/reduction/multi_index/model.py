"""The regression of a response on a few combinations of the predictors, by a smooth link."""

from collections.abc import Callable
from functools import cached_property
from numbers import Real
from typing import Any, Self, Unpack

import numpy as np

from invreg.core.arguments import check_flag, is_integer
from invreg.core.arrays import Array
from invreg.core.errors import NotAvailable, warn
from invreg.core.rows import LocalRows
from invreg.core.saving import saved
from invreg.forward.dimension import MAX_PARAMS
from invreg.forward.problem import MAX_D, Forward
from invreg.forward.search import MIN_GAIN
from invreg.reduction.analysis.resistance import without_gross_rows
from invreg.reduction.common.forward_model import ForwardModel
from invreg.reduction.common.keywords import Sampling
from invreg.reduction.common.target import FEWEST_IN_GROUP, Target, forward_of
from invreg.reduction.multi_index.reduction import ForwardReduction
from invreg.reduction.multi_index.report import faults
from invreg.reduction.multi_index.results import MultiIndexRegressionResults
from invreg.sample.local import LocalSample, Sample
from invreg.sample.reading import caller_names
from invreg.smooth.exponential import as_family
from invreg.tables.errors import listing

_TARGETS = ("distribution", "mean")
DEFAULTS: dict[str, Any] = {
    "family": None,
    "target": _TARGETS[0],
    "max_d": MAX_D,
    "min_gain": MIN_GAIN,
}


@saved("multi-index regression")
class MultiIndexRegression(ForwardModel):
    """y depends on the predictors through d combinations of them, and an unknown smooth link.

    It puts no condition on the predictors, which may be skewed, curved in each other, or factors.
    A predictor may enter the combinations through a curve of its own.

    Parameters
    ----------
    endog : array_like
        The response: numbers, several columns of them, two values, classes, or `Surv`. In the
        binomial family it may be two columns, of successes and failures.
    exog : array_like
        The predictors, with no constant.
    curves : bool or list, optional
        The columns that get a curve, by name or position; or True for every numeric one.
    family : statsmodels family, optional
        The default is least squares, the logistic or multinomial model for classes, and Cox's for
        survival. A negative binomial's `alpha` is estimated unless it is given.
    offset, exposure : array_like, optional
        These add to the linear predictor: the first as it is, and the second by its logarithm.
    target : {"distribution", "mean"}, default "distribution"
        With least squares, find the directions of the mean and of the spread, or of the mean alone.
    max_d : int, default 4
        The most directions that `fit` chooses.
    min_gain : float, default 0.1
        The share of the remaining deviance that a further direction must remove on held-out rows.
        With 0, every significant direction is kept. So are as many as the ordinary model has: one
        for each response, or for each class but the first.
    groups : array_like, optional
        A factor to condition on. Its groups share the directions, and each has its own link, and
        its own baseline hazard.
    $sampling

    Notes
    -----
    The family's linear predictor is g(B'f(x)), where each f is a line or a penalised curve, and g
    is a penalised spline. All are fitted together, with their smoothness by restricted likelihood.
    A second link, for the size of the residuals, finds directions that change only the spread.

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

    _forms = ("s()", "offset()", "Surv(start, stop, event)", "two-way clusters")
    _title = "Multi-Index Regression"

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        curves: Any = None,
        family: Any = None,
        offset: Any = None,
        exposure: Any = None,
        target: str = "distribution",
        max_d: int = MAX_D,
        min_gain: float = MIN_GAIN,
        groups: Any = None,
        **sampling: Unpack[Sampling],
    ) -> None:
        sample = self._array_sample(endog, exog, sampling, groups, offset=offset, exposure=exposure)
        options = {"family": family, "target": target, "max_d": max_d, "min_gain": min_gain}
        self._setup(sample.with_curves("predictors", curves), None, options)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        subset: Any = None,
        *,
        family: Any = None,
        offset: Any = None,
        exposure: Any = None,
        target: str = "distribution",
        max_d: int = MAX_D,
        min_gain: float = MIN_GAIN,
        groups: Any = None,
        eval_env: Any = 0,
        **sampling: Unpack[Sampling],
    ) -> Self:
        """Build the model from a formula.

        Parameters
        ----------
        formula : str
            ``response ~ predictors``. ``s(x)`` gives x a curve, and ``s(.)`` every numeric column.
            ``offset(x)`` is an offset. Numbers that stand for classes go inside ``C()``.
        $table
        family, offset, exposure, target, max_d, min_gain, groups
            As for the class.
        $columns

        Returns
        -------
        MultiIndexRegression

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> invreg.MultiIndexRegression.from_formula("M ~ s(.)", shells).fit().dimension
        1
        """
        caller, offsets = caller_names(eval_env), {"offset": offset, "exposure": exposure}
        own = {"family": family, "target": target, "max_d": max_d, "min_gain": min_gain}
        return cls._read_formula(formula, data, caller, subset, sampling, groups, offsets, **own)

    def _check(self) -> None:
        super()._check()
        family, target, max_d, min_gain = map(self._options.__getitem__, DEFAULTS)
        if not (isinstance(target, str) and target in _TARGETS):
            raise ValueError(f"target must be 'distribution' or 'mean', not {target!r}.")
        if not is_integer(max_d) or max_d < 1:
            raise ValueError(f"max_d must be a whole number, 1 or more, not {max_d!r}.")
        if not (isinstance(min_gain, Real) and 0 <= float(min_gain) < 1):
            raise ValueError(f"min_gain must be a share, from 0 to under 1, not {min_gain!r}.")
        self._options = self._options | {"family": None if family is None else as_family(family)}
        self._target.check_size(self._n_strata)
        if self._target.outcome.has_offset and len(self._target.levels or ()) > 2:
            raise ValueError(
                "An offset would add to every class alike, and so change nothing. Leave it out."
            )

    @cached_property
    def _target(self) -> Target:
        return Target.of(self.sample, self._options["family"])

    def _row_builder(self) -> Callable[[LocalSample], LocalRows]:
        return self._target.rows

    @property
    def _strata(self) -> Array | None:
        return np.arange(self._n_strata) if "groups" in self.sample.sides else None

    @cached_property
    def _forward(self) -> Forward:
        """The array-level fit, which keeps its search for every d."""
        self.sample.require_rows("Another fit, as for a new d or test,")
        spread, least = self._options["target"] != "mean", self._options["min_gain"]
        return forward_of(
            self.sample, self._target, self._compressed, spread=spread, min_gain=least
        )

    def fit(self, d: int | None = None, *, resistant: bool = False) -> MultiIndexRegressionResults:
        """Fit the directions and the link.

        Parameters
        ----------
        d : int, optional
            The number of directions. By default they are added while each is significant at 5%
            and worth having, up to `max_d`.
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
        fit = ForwardReduction.of(self, self._forward, self._target, None if d is None else int(d))
        for kind, message in faults(fit).items():
            from statsmodels.tools import sm_exceptions

            warn(message, getattr(sm_exceptions, kind))
        return MultiIndexRegressionResults(fit)

    def _check_rows(self) -> None:
        """Refuse a constant response, and a group so small that its means would be its rows."""
        if self._is_wide:
            raise NotAvailable(str(self._too_wide()))
        compressed = self._compressed
        small = np.flatnonzero(compressed.counts < FEWEST_IN_GROUP)
        if self._n_strata > 1 and small.size:
            groups = self.sample.sides["groups"]
            levels = [str((groups.factors[0].levels or ())[at]) for at in small]
            raise ValueError(
                f"Each group has its own link, and '{groups.terms[0].name}' has under "
                f"{FEWEST_IN_GROUP} rows in {listing(levels)}. Merge such groups, or make the "
                "factor a predictor."
            )
        outcome = self._target.outcome
        constant = (np.linalg.norm(compressed.root, axis=0) <= compressed.noise)[-outcome.width :]
        if constant.all():
            raise self._constant_response()
        if constant.any() and not self._target.is_survival:
            names = [name for name, flag in zip(self._target.names, constant, strict=True) if flag]
            raise ValueError(f"The response {listing(names)} does not vary. Leave it out.")

    def _too_many_params(self, d: int, rank: int) -> NotAvailable:
        free, sample = d * (rank - d), self.sample
        if free > MAX_PARAMS:
            cause = f"The limit is {MAX_PARAMS:,} free coefficients, and d = {d} has {free:,}"
        else:
            groups = f" in {self._n_strata:,} groups" if self._n_strata > 1 else ""
            cause = (
                f"There are too few rows: d = {d} with {rank:,} predictors{groups} needs "
                f"{self._forward.rows_needed(d):,}, and there are {sample.nobs:,}"
            )
            if sample.weighted:
                cause += f", worth {sample.effective_size:,.0f} of equal weight"
        remedy = "a smaller d or fewer predictors" if d > 1 else "fewer predictors"
        return NotAvailable(
            f"{cause}. Use {remedy}; or fit_regularized() of "
            "InverseRegression or SlicedInverseRegression; or InverseRegression's "
            "fit(structure='diagonal') or fit(structure='isotropic')."
        )


def forward_results(sample: Sample, formula: str | None) -> MultiIndexRegressionResults:
    """Fit rows that another model has read. The fit has a formula if that model has one."""
    sample.require_rows("refine")
    # The formula is written afterwards: what would look like a slip in a user's is none here.
    model = MultiIndexRegression._from_sample(sample, None, DEFAULTS)
    model.formula = formula and model._compose(sample)
    return model.fit()
