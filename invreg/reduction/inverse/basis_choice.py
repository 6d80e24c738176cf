"""Comparing bases: other functions of the response, for the same predictors and rows."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any, cast

import numpy as np
import pandas as pd

from invreg.core.errors import CollinearityWarning
from invreg.formula.expression import Expression
from invreg.reduction.common.forward_model import SlicedModel
from invreg.reduction.common.inverse_model import InverseModel
from invreg.reduction.common.model import ReductionModel
from invreg.reduction.inverse.dimension import first_kept
from invreg.reduction.inverse.kernel import KernelReduction
from invreg.reduction.inverse.rank_tests import LEVEL
from invreg.reduction.inverse.reduction import InverseReduction, InverseResults
from invreg.sample.reading import caller_names

_PURPOSE = "Comparing bases"
_DEGREES, _SPLINE_DF, _SLICES = (2, 3, 4), (5, 7), (5, 10, 20)
# Each group has its own copy of a basis, and a fit costs the cube of all their columns.
_MOST_COLUMNS = 800


def compare_bases(self: InverseResults, bases: Iterable[str | int] | None = None) -> pd.DataFrame:
    """Fit other bases to the same rows, and tabulate each one's BIC and dimension.

    The BIC is that of the normal inverse model at its best d, and the smallest is preferred.
    With weights or clusters it counts the rows by their effective number. SAVE and directional
    regression have no such model, and compare slice counts by their dimensions alone.

    Parameters
    ----------
    bases : list of str or int, optional
        Text is the right side of an inverse formula, such as ``"poly(M, 3)"``. A number is a
        count of slices. The default is this fit's own basis, polynomials of degree 1 to 4,
        natural splines with 5 and 7 knots, and 5, 10 and 20 slices, less any
        that the data cannot support, or that many groups would give over 800 columns.

    Returns
    -------
    DataFrame
        A row for each basis: its `rank`, its `bic`, and the dimension by that criterion
        (`d_bic`), by the classical test (`d_chi2`), by the rank test (`d_robust`) and as
        confirmed (`dimension`).

    References
    ----------
    Cook, R. D. and Forzani, L. (2008). Principal fitted components for dimension reduction in
    regression. *Statistical Science* 23, 485-501.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
    >>> res.compare_bases(["M", "poly(log(M), 3)", 8])["rank"].to_dict()
    {'M': 1, 'poly(log(M), 3)': 3, '8 slices': 7}
    """
    fit, caller = self._fit, caller_names()
    if "compare_bases" in fit.lacks:
        raise fit.unavailable("compare_bases")
    model, rows, errors = fit.model, {}, []
    model.sample.require_rows(_PURPOSE)
    for label, basis in (_usual_bases(model) if bases is None else _labelled(bases)).items():
        try:
            # The fit at hand has already warned of any predictors that are set aside.
            with warnings.catch_warnings(action="ignore", category=CollinearityWarning):
                rows[label] = _score(cast(KernelReduction, fit.with_basis(basis, caller)), fit)
        except ValueError as error:
            errors.append(type(error)(f"Cannot compare {label!r}. {error}"))
            if bases is not None:
                raise errors[0] from None
    if not rows:
        raise errors[0]
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("basis")


def _labelled(bases: Any) -> dict[str, Any]:
    listed = list(bases) if isinstance(bases, Iterable) and not isinstance(bases, str) else [bases]
    if not listed or not all(isinstance(basis, str | Integral) for basis in listed):
        raise TypeError(
            "bases must be a list of formula text and slice counts, such as "
            f"['poly(y, 2)', 'cr(y, df=4)', 8], not {bases!r}."
        )
    return {basis if isinstance(basis, str) else f"{basis} slices": basis for basis in listed}


def _usual_bases(model: ReductionModel) -> dict[str, Any]:
    response = model._with_response(_PURPOSE).sides["response"]
    if not any(term.numeric for term in response.terms):
        raise ValueError(
            "A categorical response has one basis, a slice for each class, so there is nothing "
            "to compare. To try merged classes or numeric scores, pass them as bases=."
        )
    own: Any = model._options.get("n_slices")
    slices = list(_SLICES)
    if isinstance(model, SlicedModel):
        own = model._default_slices() if own is None else own
        fewer = (2, 3) if model._needs_group_covariances else ()
        slices = [*sorted({*fewer, *_SLICES, *([own] if np.ndim(own) == 0 else [])})]
    if model._needs_group_covariances:
        return _labelled(slices)
    most = max(_MOST_COLUMNS // model._n_strata, 2)
    slices = [n for n in slices if n - 1 <= most or (np.ndim(own) == 0 and n == own)]
    y = [factor.expression for factor in response.factors]
    curves = [Expression.call("poly", *y, degree) for degree in _DEGREES if degree <= most]
    curves += [
        Expression.call("cr", *y, df=df) for df in _SPLINE_DF if len(y) == 1 and df - 1 <= most
    ]
    sides = [response]
    if isinstance(model, InverseModel) and model.formula is not None:
        sides.insert(0, model.sample.sides["basis"])
    smooth: dict[str, Any] = {side.text: side.terms for side in sides}
    return smooth | {curve.text: [curve] for curve in curves} | _labelled(slices)


def _score(fit: KernelReduction, original: InverseReduction) -> dict[str, float]:
    row = fit.basis_scores()
    if not fit.model._unclassical:
        row["d_chi2"] = first_kept(fit, "chi2", LEVEL)
    shared = replace(fit.confirmation, source=original.confirmation)  # One serves every basis.
    dimension = replace(fit.tests, confirmation=shared).first_kept(confirmed=True)
    return {**row, "d_robust": fit.rank, "dimension": dimension}
