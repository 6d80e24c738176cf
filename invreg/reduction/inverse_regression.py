"""Parametric inverse regression (Bura)."""

from dataclasses import replace
from typing import Any, Literal, Self, Unpack, overload

from invreg.core.arguments import check_flag
from invreg.core.saving import saved
from invreg.formula.syntax import split_formula
from invreg.reduction.analysis.resistance import without_gross_rows
from invreg.reduction.common.inverse_model import InverseModel, check_not_reversed
from invreg.reduction.common.keywords import Sampling, checked
from invreg.reduction.first_moment.inference import CanonicalReduction
from invreg.reduction.first_moment.inverse_curves import InverseRegressionResults
from invreg.reduction.wide.inference import given_dimension
from invreg.reduction.wide.regularized import fit_regularized
from invreg.reduction.wide.structured import (
    STRUCTURES,
    StructuredResults,
    compare_structures,
    fit_structured,
)
from invreg.sample.reading import caller_names, check_response, read_arrays, read_formula
from invreg.tables.errors import listing


@saved("inverse regression")
class InverseRegression(InverseModel):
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
    $sampling

    References
    ----------
    Bura, E. and Cook, R. D. (2001). Estimating the structural dimension of regressions via
    parametric inverse regression. *Journal of the Royal Statistical Society B* 63, 393-410.

    Cook, R. D. and Forzani, L. (2008). Principal fitted components for dimension reduction in
    regression. *Statistical Science* 23, 485-501.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> basis = invreg.poly(shells["M"], 2)
    >>> invreg.InverseRegression(shells[["L", "W", "S"]], basis).fit().directions().shape
    (3, 2)
    """

    _title = "Inverse Regression"

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        response: Any = None,
        groups: Any = None,
        **sampling: Unpack[Sampling],
    ) -> None:
        arrays = {"predictors": endog, "basis": exog, "response": response, "groups": groups}
        prefixes = {"predictors": "x", "basis": "f", "response": "y", "groups": "group"}
        self._setup(read_arrays(arrays, prefixes, **checked(type(self), sampling)), None, {})

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        subset: Any = None,
        *,
        response: Any = None,
        groups: Any = None,
        eval_env: Any = 0,
        **sampling: Unpack[Sampling],
    ) -> Self:
        """Build the model from a formula.

        Parameters
        ----------
        formula : str
            ``predictors ~ basis``, such as ``L + W + S ~ poly(M, 2)``.
        $table
        response : str or array_like, optional
            The response, as formula text or values. The default is the basis's argument.
        groups
            As for the class.
        $columns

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
        caller, how = caller_names(eval_env), checked(cls, sampling)
        sample = read_formula(sides, data, caller, subset, vectors=vectors, provisional=True, **how)
        check_not_reversed(sample.sides["predictors"], sample.sides["basis"], right)
        return cls._from_sample(sample, formula, {})

    @overload
    def fit(
        self,
        structure: Literal["unstructured"] = ...,
        d: int | None = ...,
        *,
        resistant: bool = ...,
    ) -> InverseRegressionResults: ...

    @overload
    def fit(
        self,
        structure: Literal["diagonal", "isotropic"],
        d: int | None = ...,
        *,
        resistant: bool = ...,
    ) -> StructuredResults: ...

    def fit(
        self, structure: str = "unstructured", d: int | None = None, *, resistant: bool = False
    ) -> InverseRegressionResults | StructuredResults:
        """Fit the inverse curves and estimate the directions.

        Parameters
        ----------
        structure : {"unstructured", "diagonal", "isotropic"}, default "unstructured"
            The covariance of the predictors given the response, as in Cook's principal fitted
            components: any matrix, uncorrelated errors, or uncorrelated errors with one variance.
            The last two allow more predictors than rows. Only "isotropic" depends on their units.
        d : int, optional
            The dimension. The default is to estimate it: by the robust test for "unstructured",
            and otherwise by an information criterion.
        resistant : bool, default False
            First set aside the outliers in the response or in a predictor, as judged by a
            forward fit of the others. The results list them as `outliers`.

        Returns
        -------
        InverseRegressionResults or StructuredResults

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> model = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells)
        >>> model.fit()
        <InverseRegressionResults: 3 predictors, 200 rows>
        >>> model.fit(structure="diagonal", d=1).transform().shape
        (200, 1)
        """
        if not isinstance(structure, str) or structure not in STRUCTURES:
            raise ValueError(f"structure must be one of {listing(STRUCTURES)}, not {structure!r}.")
        if check_flag("resistant", resistant):
            return without_gross_rows(self, lambda others: others._fit(structure, d))
        return self._fit(structure, d)

    def _fit(self, structure: str, d: int | None) -> InverseRegressionResults | StructuredResults:
        if structure != "unstructured":
            return fit_structured(self, structure, d)
        fit = CanonicalReduction.of(self)
        given = None if d is None else given_dimension(d, 0, fit.max_d)
        return InverseRegressionResults(replace(fit, given=given))

    fit_regularized = fit_regularized
    compare_structures = compare_structures
