"""The results that the inverse methods share."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from invreg.core.errors import NotAvailable
from invreg.core.saving import saved
from invreg.reduction.analysis.resistance import with_outliers
from invreg.reduction.analysis.results import DirectionResults
from invreg.reduction.common.subspace import project
from invreg.reduction.common.variables import with_groups
from invreg.reduction.inverse import basis_choice, dimension, report
from invreg.reduction.inverse.kernel import KernelReduction
from invreg.reduction.inverse.reduction import InverseReduction
from invreg.reduction.multi_index.model import forward_results
from invreg.reduction.multi_index.results import MultiIndexRegressionResults
from invreg.sample.new_data import map_rows
from invreg.summary import Summary


@saved("reduction results")
@dataclass(frozen=True, eq=False, repr=False)
class ReductionResults(DirectionResults):
    """The directions that an inverse method found, and the analysis around them.

    Results are read-only, and what is costly is computed on first use. A method that does not
    apply to a fit, or that needs rows which are not there, raises `NotAvailable` with the reason.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.SlicedInverseRegression.from_formula("M ~ L + W + S", shells).fit()
    >>> res.nobs, res.transform(shells, d=1).shape
    (200, (200, 1))
    """

    _fit: InverseReduction

    dimension_test = dimension.dimension_test
    select_dimension = dimension.select_dimension
    compare_bases = basis_choice.compare_bases

    def refine(self) -> MultiIndexRegressionResults:
        """Fit `MultiIndexRegression` to the same rows, response, weights and groups.

        Its directions need no condition on the predictors. Where the basis of an inverse model
        does not single out a response, the basis stands in for one.

        Returns
        -------
        MultiIndexRegressionResults

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
        >>> res.refine().model.formula
        'M ~ L + W + S'
        """
        fit = self._fit
        if len(fit.subspace.kept) >= self.nobs:
            raise NotAvailable(
                "refine needs more rows than predictors. Fit MultiIndexRegression to the "
                "columns of transform(), or to fewer predictors."
            )
        refined = forward_results(fit.model._forward_sample(), fit.model.formula)
        return with_outliers(refined, fit.n_outliers, fit.outliers)

    def predict_response(
        self,
        new: Any = None,
        d: int | None = None,
        *,
        probabilities: bool = False,
        groups: Any = None,
    ) -> "pd.Series | pd.DataFrame":
        """Predict the response from the reduced predictors.

        A numeric response gets its mean, a categorical one its most probable class, and a censored
        time its median, from a smooth link as in `MultiIndexRegression`. The link is fitted on the
        first call for each `d`, and is then kept, also through `save` and `remove_data`.

        Parameters
        ----------
        new : DataFrame or array_like, optional
            The predictors. The default is the rows used in the fit. On a Dask frame the result
            is lazy.
        d : int, optional
            How many directions to use. The default is `rank`.
        probabilities : bool, default False
            Give each class's probability, for a response that is categorical or has two values.
        groups : array_like, optional
            Each row's group, for a model with groups that was built from arrays.

        Returns
        -------
        Series or DataFrame
            Indexed like `new`, with a column for each class or each of several responses. An
            incomplete row gets NaN.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
        >>> bool(res.predict_response(shells).corr(shells["M"]) > 0.8)
        True
        >>> shells["meaty"] = shells["M"] > 20
        >>> res = invreg.SlicedInverseRegression.from_formula("meaty ~ L + W + S", shells).fit()
        >>> res.predict_response(shells, probabilities=True).columns.tolist()
        [False, True]
        """
        fit = self._fit
        new, sides = with_groups(fit.sample, "predictors", new, groups)
        d = fit.check_d(d, "predict_response")
        vectors, rule = fit.vectors(d), fit.rule(d)
        convert, labels, dtype = rule.target.answers(probabilities)
        reduce = partial(project, subspace=fit.subspace, vectors=vectors)
        predict = partial(rule.predict, reduce=reduce, convert=convert)
        return map_rows(fit.sample, new, sides, predict, labels, dtype)

    def summary(self) -> Summary:
        """Summarise the fit, the tests of dimension and the leading directions.

        Returns
        -------
        Summary
            Prints as text, renders in a notebook, and converts to HTML, LaTeX and CSV.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
        >>> print(res.summary())
                                  Inverse Regression Results
        ===...
        Formula:     L + W + S ~ poly(M, 2)
        Predictors:  L, W, S
        Response:    M
        ...
        """
        return report.summarize(self._fit, self._facts(), self._choice())

    def _facts(self) -> list[tuple[str, str]]:
        """The estimator's own entries in the summary's heading."""
        return []

    def _choice(self) -> report.Choice:
        fit = self._fit
        return (
            report.choice_by_tests(fit)
            if isinstance(fit, KernelReduction)
            else report.Choice([], [])
        )
