"""Which predictors matter."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from invreg.core.arguments import check_alpha
from invreg.core.arrays import Array
from invreg.formula.design import Term
from invreg.reduction.analysis.dimension import DimensionInference, Row, check_method


class CoordinateTest(NamedTuple):
    """A test that some predictors add nothing to the reduction, given the others.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
    >>> statistic, df, pvalue = res.coordinate_test("S")
    >>> df
    2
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
    trail: Any
    """A DataFrame of the terms removed, in order, with the test that removed each."""


class PredictorTests(DimensionInference):
    """An estimator supplies `_coordinate_tests`."""

    _coordinate_methods: ClassVar[tuple[str, ...]] = ("robust", "chi2")

    def _coordinate_tests(self, column_sets: Sequence[Array], method: str) -> Sequence[Row]:
        """Test each set of columns. None is empty, or holds a predictor that was set aside."""
        raise ValueError(f"{self.model.title} has no test of its predictors.")

    def _find_terms(self, names: str | Iterable[str]) -> list[Term]:
        return self.model.sample.sides["predictors"].find(names)

    def _test_terms(self, term_sets: Sequence[Sequence[Term]], method: str) -> list[Row]:
        check_method(method, self._coordinate_methods)
        if method != "robust":
            self._refuse_weights(f"The test {method!r}")
        kept = set(self.subspace.kept.tolist())
        column_sets = [
            np.array(sorted({at for term in terms for at in term.columns} & kept), dtype=int)
            for terms in term_sets
        ]
        testable = [columns for columns in column_sets if len(columns)]
        rows = iter(self._coordinate_tests(testable, method) if testable else ())
        return [next(rows) if len(columns) else (0.0, 0, np.nan) for columns in column_sets]

    def coordinate_test(self, terms: str | Iterable[str], method: str = "robust") -> CoordinateTest:
        """Test that some terms add nothing to the reduction, given the other predictors.

        This is Cook's marginal coordinate test, which assumes no particular dimension. For
        inverse regression and SIR the statistic is n times the fall in the sum of the squared
        canonical correlations when the terms are left out.

        Parameters
        ----------
        terms : str or list of str
            Terms as the formula writes them, to be tested together.
        method : {"robust", "chi2"}, default "robust"
            "robust" allows non-constant covariance, heavy tails and weights. "chi2" assumes
            normal predictors.

        Returns
        -------
        CoordinateTest
            With `statistic`, `df` and `pvalue`. `df` counts the restrictions; the p-value comes
            from a weighted sum of that many chi-squares, and not from one chi-square.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
        >>> test = res.coordinate_test(["W", "S"])
        >>> test.df, test.pvalue < 0.001
        (4, True)
        """
        found = self._find_terms(terms)
        if not found:
            raise ValueError("There are no terms to test. Name at least one, or use drop1().")
        return CoordinateTest(*self._test_terms([found], method)[0])

    def drop1(self, method: str = "robust") -> Any:
        """Test each term given all the others. A factor, or a spline, is one term.

        Parameters
        ----------
        method : {"robust", "chi2"}, default "robust"
            As for `coordinate_test`.

        Returns
        -------
        DataFrame
            `statistic`, `df` and `pvalue`, with a row for each term in the formula's order. A
            term that was set aside has no degrees of freedom, and no p-value.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
        >>> res.drop1()["df"].to_dict()
        {'L': 2, 'W': 2, 'S': 2}
        """
        terms = self.model.sample.sides["predictors"].terms
        return _table(terms, self._test_terms([[term] for term in terms], method))

    def backward_elimination(
        self, method: str = "robust", alpha: float = 0.05, *, keep: str | Iterable[str] = ()
    ) -> Elimination:
        """Remove the least significant term and refit, until every term left is significant.

        Every fit uses the same rows. A term stays while an interaction contains it, and the last
        term always stays. Tests on the final fit ignore the selection, and so overstate.

        Parameters
        ----------
        method : {"robust", "chi2"}, default "robust"
            As for `coordinate_test`.
        alpha : float, default 0.05
            A term whose p-value is above this can be removed.
        keep : str or list of str, optional
            Terms that are never removed.

        Returns
        -------
        Elimination
            `results`, the last fit, and `trail`, a DataFrame of the terms removed in order, with
            each one's `statistic`, `df` and `pvalue` at that step.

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
        check_method(method, self._coordinate_methods)
        forced = {term.name for term in self._find_terms(keep)}
        results = self
        trail: dict[Term, Row] = {}
        while weakest := results._weakest_terms(method, alpha, forced):
            trail |= weakest
            terms = results.model.sample.sides["predictors"].terms
            text = " + ".join(term.text for term in terms if term not in weakest)
            results = results.model.rewrite({"predictors": text}, "Backward elimination").fit()
        return Elimination(results, _table(list(trail), list(trail.values())))

    def _weakest_terms(self, method: str, alpha: float, forced: set[str]) -> dict[Term, Row]:
        """Return what to remove next: all that were set aside, or else the least significant."""
        terms = self.model.sample.sides["predictors"].terms
        interactions = [set(term.factors) for term in terms if len(term.factors) > 1]
        free = [
            term
            for term in terms
            if term.name not in forced and not any(set(term.factors) < s for s in interactions)
        ]
        if len(terms) == 1 or not free:
            return {}
        tests = dict(zip(free, self._test_terms([[term] for term in free], method), strict=True))
        if aside := {term: row for term, row in tests.items() if row[1] == 0}:
            return aside
        weakest = max(free, key=lambda term: tests[term][2])
        return {weakest: tests[weakest]} if tests[weakest][2] > alpha else {}


def _table(terms: Sequence[Term], rows: Sequence[Row]) -> Any:
    index = pd.Index([term.name for term in terms], name="term")
    return pd.DataFrame(list(rows) or np.empty((0, 3)), index, CoordinateTest._fields)
