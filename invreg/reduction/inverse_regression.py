"""Parametric inverse regression (Bura)."""

from typing import Any, Self

from invreg.core.saving import saved
from invreg.formula.reading import caller_names, check_response, read_arrays, read_formula
from invreg.formula.syntax import split_formula
from invreg.reduction.canonical import canonical_analysis
from invreg.reduction.inverse_curves import InverseRegressionResults
from invreg.reduction.inverse_model import InverseModel, check_not_reversed
from invreg.reduction.regularized import Regularizable


@saved("inverse regression")
class InverseRegression(Regularizable, InverseModel):
    """Parametric inverse regression: each predictor is fitted on a basis of the response.

    The model always has an intercept, so the basis need not.

    Parameters
    ----------
    endog : array_like
        The predictors, a row for each case. A DataFrame may hold factors.
    exog : array_like
        The basis: functions of the response, such as ``invreg.poly(y, 3)``, or a factor.
    response : array_like, optional
        The response itself, which only prediction and the pictures need.
    groups : array_like, optional
        A factor to condition on. The directions are shared, and each level has its own curves.
    weights : array_like, optional
        Case weights. Their scale does not matter, and a zero drops the row.
    missing : {"drop", "raise"}, default "drop"
        What to do with incomplete rows.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> basis = invreg.poly(shells["M"], 2)
    >>> invreg.InverseRegression(shells[["L", "W", "S"]], basis).fit().directions().shape
    (3, 2)
    """

    title = "Inverse Regression"

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        response: Any = None,
        groups: Any = None,
        weights: Any = None,
        missing: str = "drop",
    ) -> None:
        arrays = {"predictors": endog, "basis": exog, "response": response, "groups": groups}
        prefixes = {"predictors": "x", "basis": "f", "response": "y", "groups": "group"}
        self._setup(read_arrays(arrays, prefixes, weights, missing), None, {})

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        subset: Any = None,
        *,
        response: Any = None,
        groups: Any = None,
        weights: Any = None,
        missing: str = "drop",
        eval_env: Any = 0,
    ) -> Self:
        """Build the model from a formula.

        Parameters
        ----------
        formula : str
            ``predictors ~ basis``, such as ``L + W + S ~ poly(M, 2)``.
        data : DataFrame
            A pandas, Polars, Arrow or Dask table.
        subset : array_like, optional
            A mask, or index labels, of the rows to use.
        response : str or array_like, optional
            The response, as formula text or values. The default is the basis's argument.
        groups, weights, missing
            As for the class. `groups` and `weights` may name a column.
        eval_env : int or dict, default 0
            Where the formula's other names are found: so many frames above the caller.

        Returns
        -------
        InverseRegression

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> model = invreg.InverseRegression.from_formula("L + sqrt(W) ~ poly(log(M), 2)", shells)
        >>> model.response_names
        ['log(M)']
        """
        left, right = split_formula(formula)
        sides, vectors = {"basis": right, "predictors": left}, {"groups": groups}
        if isinstance(response, str):
            check_response(response)
            sides["response"] = response
        else:
            vectors["response"] = response
        sample = read_formula(
            sides, data, caller_names(eval_env), subset, weights, missing, vectors
        )
        check_not_reversed(sample.sides["predictors"], sample.sides["basis"], right)
        return cls._of(sample, formula, {})

    def fit(self) -> InverseRegressionResults:
        """Fit the inverse curves and estimate the directions.

        Returns
        -------
        InverseRegressionResults

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
        <InverseRegressionResults: 3 predictors, 200 rows>
        """
        return InverseRegressionResults(self, *canonical_analysis(self, odds=True))
