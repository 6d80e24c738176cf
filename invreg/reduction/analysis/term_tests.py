"""Which predictors matter."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from invreg.core.arguments import check_alpha, is_integer
from invreg.formula.design import Term
from invreg.reduction.analysis.reduction import Reduction, Results, Row


class CoordinateTest(NamedTuple):
    """A test that some predictors add nothing to the reduction, given the others.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
    >>> statistic, df, pvalue = res.coordinate_test("S")
    >>> round(df)
    1
    """

    statistic: float
    df: float
    pvalue: float


class Elimination(NamedTuple):
    """What backward elimination leaves.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
    >>> "S" in res.backward_elimination(keep="S").results.directions().index
    True
    """

    results: Any
    """The fit to the terms that remain."""
    trail: pd.DataFrame
    """The terms removed, in order, with the test that removed each."""


def coordinate_test(
    self: Results, terms: str | Iterable[str], method: str | None = None, *, d: int | None = None
) -> CoordinateTest:
    """Test that some terms add nothing to the reduction, given the other predictors.

    Parameters
    ----------
    terms : str or list of str
        Terms as the formula writes them, to be tested together.
    method : str, optional
        - "forward", the default, tests that the terms are in none of the forward fit's `d`
          directions, by a sandwich Wald test beside a curve for each other predictor that
          needs one. It needs no condition on the predictors.
        - "robust" is Cook's marginal coordinate test. It assumes no dimension, and allows
          non-constant covariance, heavy tails and weights, but needs linearly related
          predictors. It is the default where the rows are too few for the forward fit.
        - "chi2" is Cook's test for normal predictors.
    d : int, optional
        The forward test's dimension. The default is the one that the forward fit chooses. With 0
        the terms are tested in least squares, the GLM or Cox's model.

    Returns
    -------
    CoordinateTest
        With `statistic`, `df` and `pvalue`. The p-value comes from a weighted sum of chi-squares,
        so `df` need not be whole.

    References
    ----------
    Cook, R. D. (2004). Testing predictor contributions in sufficient dimension reduction.
    *Annals of Statistics* 32, 1062-1092.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
    >>> test = res.coordinate_test(["W", "S"])
    >>> round(test.df), test.pvalue < 0.001
    (2, True)
    """
    found = self._fit.sample.sides["predictors"].find(terms)
    if not found:
        raise ValueError("There are no terms to test. Name at least one, or use drop1().")
    return CoordinateTest(*_test_terms(self._fit, [found], method, d)[0])


def drop1(self: Results, method: str | None = None, *, d: int | None = None) -> pd.DataFrame:
    """Test each term given all the others. A factor, or a spline, is one term.

    Parameters
    ----------
    method : str, optional
        As for `coordinate_test`.
    d : int, optional
        The same.

    Returns
    -------
    DataFrame
        `statistic`, `df` and `pvalue`, with a row for each term in the formula's order. A
        term that was set aside has no degrees of freedom, and no p-value.

    References
    ----------
    Cook, R. D. (2004). Testing predictor contributions in sufficient dimension reduction.
    *Annals of Statistics* 32, 1062-1092.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
    >>> res.drop1()["df"].round().to_dict()
    {'L': 1.0, 'W': 1.0, 'S': 1.0}
    """
    return test_each_term(self._fit, method, d)


def test_each_term(fit: Reduction, method: str | None, d: int | None) -> pd.DataFrame:
    terms = fit.sample.sides["predictors"].terms
    return _table(terms, _test_terms(fit, [[term] for term in terms], method, d))


def backward_elimination(
    self: Any,
    method: str | None = None,
    alpha: float = 0.05,
    *,
    d: int | None = None,
    keep: str | Iterable[str] = (),
) -> Elimination:
    """Remove the least significant term and refit, until every term left is significant.

    Every fit uses the same rows, and the forward test the same d. A term stays while an
    interaction contains it, and the last term always stays. Tests on the final fit ignore
    the selection, and so overstate.

    Parameters
    ----------
    method : str, optional
        As for `coordinate_test`.
    d : int, optional
        The same.
    alpha : float, default 0.05
        A term whose p-value is above this can be removed.
    keep : str or list of str, optional
        Terms that are never removed.

    Returns
    -------
    Elimination
        `results`, the last fit, and `trail`, a DataFrame of the terms removed in order, with
        each one's `statistic`, `df` and `pvalue` at that step.

    References
    ----------
    Cook, R. D. (2004). Testing predictor contributions in sufficient dimension reduction.
    *Annals of Statistics* 32, 1062-1092.

    Examples
    --------
    >>> import invreg, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=(300, 4))
    >>> y = x[:, 0] - x[:, 2] + rng.normal(size=300)
    >>> final, trail = invreg.SlicedInverseRegression(y, x).fit().backward_elimination()
    >>> list(final.directions().index), sorted(trail.index)
    (['x1', 'x3'], ['x2', 'x4'])
    """
    check_alpha(alpha)
    fit, trail = self._fit, dict[Term, Row]()
    method, d = _choose_test(fit, method, d)
    forced = {term.name for term in fit.sample.sides["predictors"].find(keep)}
    while weakest := _weakest_terms(fit, method, d, alpha, forced):
        trail |= weakest
        terms = fit.sample.sides["predictors"].terms
        fit = fit.refit(terms=[term for term in terms if term not in weakest])
        d = d and min(d, len(fit.subspace.kept))
    return Elimination(type(self)(fit) if trail else self, _table(list(trail), [*trail.values()]))


def _choose_test(fit: Reduction, method: str | None, d: Any) -> tuple[str, int | None]:
    """Return a method, and for the forward test its dimension."""
    if fit.check_method("A test of predictors", method, fit.term_tests) != "forward":
        if method == "chi2":
            fit.model._require_classical("The test 'chi2'")
        if d is not None:
            raise ValueError(f"The test {method!r} assumes no dimension. Leave out d=.")
        return str(method), None
    if d is None:
        return fit.default_term_test(method)
    if not (is_integer(d) and 0 <= d <= len(fit.subspace.kept)):
        raise ValueError(f"d must be a whole number from 0 to {len(fit.subspace.kept)}, not {d!r}.")
    return "forward", int(d)


def _test_terms(
    fit: Reduction, term_sets: Sequence[Sequence[Term]], method: str | None, d: int | None
) -> list[Row]:
    method, d = _choose_test(fit, method, d)
    kept = set(fit.subspace.kept.tolist())
    column_sets = [
        np.array(sorted({at for term in terms for at in term.columns} & kept), dtype=int)
        for terms in term_sets
    ]
    testable = [columns for columns in column_sets if len(columns)]
    rows = iter(fit.test_columns(method, d, testable) if testable else ())
    return [next(rows) if len(columns) else (0.0, 0, np.nan) for columns in column_sets]


def _weakest_terms(
    fit: Reduction, method: str | None, d: int | None, alpha: float, forced: set[str]
) -> dict[Term, Row]:
    """Return what to remove next: all that were set aside, or else the least significant."""
    terms = fit.sample.sides["predictors"].terms
    interactions = [set(term.factors) for term in terms if len(term.factors) > 1]
    free = [
        term
        for term in terms
        if term.name not in forced and not any(set(term.factors) < s for s in interactions)
    ]
    if len(terms) == 1 or not free:
        return {}
    tests = dict(zip(free, _test_terms(fit, [[term] for term in free], method, d), strict=True))
    if aside := {term: row for term, row in tests.items() if row[1] == 0}:
        return aside
    weakest = max(free, key=lambda term: np.nan_to_num(tests[term][2]))
    return {weakest: tests[weakest]} if tests[weakest][2] > alpha else {}


def _table(terms: Sequence[Term], rows: Sequence[Row]) -> pd.DataFrame:
    index = pd.Index([term.name for term in terms], name="term")
    return pd.DataFrame(list(rows) or np.empty((0, 3)), index, CoordinateTest._fields)
