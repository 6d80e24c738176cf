"""Principal Hessian directions (Li)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self, Unpack

import numpy as np

from invreg.core.arrays import Array
from invreg.core.errors import ExactFitError
from invreg.core.rank import TOLERANCE, Span
from invreg.core.rows import Block, Rows
from invreg.core.saving import saved
from invreg.reduction.analysis.reduction import Row
from invreg.reduction.common.canonical import trailing_sums
from invreg.reduction.common.forward_model import ForwardModel
from invreg.reduction.common.keywords import Sampling
from invreg.reduction.common.subspace import Subspace
from invreg.reduction.inverse.kernel import KernelReduction
from invreg.reduction.inverse.results import ReductionResults
from invreg.reduction.second_moment.hessian_tests import Hessian, HessianTests
from invreg.reduction.second_moment.reweighting import HessianReweighting
from invreg.sample.reading import caller_names
from invreg.stats.clusters import ClusterTest
from invreg.stats.permutation import PairedRows
from invreg.tables.errors import FormulaError, listing


@saved("principal hessian directions")
class PrincipalHessianDirections(ForwardModel):
    """Principal Hessian directions (pHd): the directions in which the response's mean curves.

    It finds bowls and saddles, such as y = x₁² and y = x₁x₂, and is blind to linear trends and
    to changes in the response's spread.

    Parameters
    ----------
    endog : array_like
        The response: one column of numbers, or two classes.
    exog : array_like
        The predictors, a row for each case.
    residuals : bool, default True
        Use the residuals of the response's least-squares fit on the predictors. If False, use the
        centred response, whose linear trend then adds noise.
    $sampling

    References
    ----------
    Li, K.-C. (1992). On principal Hessian directions for data visualization and dimension
    reduction: another application of Stein's lemma. *Journal of the American Statistical
    Association* 87, 1025-1039.

    Examples
    --------
    >>> import invreg, numpy as np
    >>> x = np.random.default_rng(0).normal(size=(500, 4))
    >>> res = invreg.PrincipalHessianDirections(x[:, 0] * x[:, 1], x).fit()
    >>> res.dimension, sorted(res.eigenvalues[:2].round().tolist())
    (2, [-1.0, 1.0])
    """

    _title = "Principal Hessian Directions"

    def __init__(
        self, endog: Any, exog: Any, *, residuals: bool = True, **sampling: Unpack[Sampling]
    ) -> None:
        self._read_arrays(endog, exog, sampling, residuals=residuals)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        subset: Any = None,
        *,
        residuals: bool = True,
        eval_env: Any = 0,
        **sampling: Unpack[Sampling],
    ) -> Self:
        """Build the model from a formula.

        Parameters
        ----------
        formula : str
            ``response ~ predictors``.
        $table
        residuals
            As for the class.
        $columns

        Returns
        -------
        PrincipalHessianDirections

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> invreg.PrincipalHessianDirections.from_formula("M ~ .", shells).predictor_names
        ['L', 'W', 'S']
        """
        caller = caller_names(eval_env)
        return cls._read_formula(formula, data, caller, subset, sampling, residuals=residuals)

    def _check(self) -> None:
        super()._check()
        if not isinstance(self._options["residuals"], bool | np.bool_):
            raise TypeError(f"residuals must be True or False, not {self._options['residuals']!r}.")
        if self.sample.response.kind == "survival":
            raise FormulaError(
                "Principal Hessian directions need the response's mean, which censoring hides. For "
                "Surv(time, event), use DirectionalRegression or MultiIndexRegression."
            )
        if len(self.sample.sides["response"].names) > 1:
            raise FormulaError(
                f"Principal Hessian directions need one numeric response, or one with two classes, "
                f"and {listing(self.response_names)} is not that. Use DirectionalRegression or "
                "SlicedAverageVariance for several classes or responses."
            )

    def fit(self) -> "PrincipalHessianDirectionsResults":
        """Estimate the directions.

        Returns
        -------
        PrincipalHessianDirectionsResults

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> invreg.PrincipalHessianDirections.from_formula("M ~ L + W + S", shells).fit()
        <PrincipalHessianDirectionsResults: 3 predictors, 200 rows>
        """
        compressed, predictors = self._compressed, self._whiten()
        total = compressed.weights.sum()
        response = compressed.total_root()[:, -1]
        residuals = self._options["residuals"]
        contrast = np.append(-predictors.solve(response) * residuals, 1)
        scores = predictors.residuals(response) if residuals else response
        self._check_scores(predictors, response, scores, contrast)
        # The response's own column gets no weight in the variates.
        whitener = np.vstack([predictors.whitener * np.sqrt(total), np.zeros(predictors.rank)])
        early = compressed.frame is not None  # ill-conditioned: whiten before multiplying
        sums = partial(_kernel_sums, mean=compressed.mean, contrast=contrast)
        kernel = self._rows.reduce(
            partial(sums, whitener=whitener if early else None), origin=compressed.origin
        )
        values, rotation = np.linalg.eigh(kernel if early else whitener.T @ kernel @ whitener)
        order = np.argsort(-np.abs(values), kind="stable")
        subspace = Subspace.rotate(
            compressed, predictors, rotation[:, order], values[order] / total
        )
        trend = scores @ compressed.total_root()[:, :-1] @ subspace.vectors / total
        variance = float(scores @ scores / total)
        hessian = Hessian(compressed.origin, compressed.mean, contrast, variance, trend, residuals)
        return PrincipalHessianDirectionsResults(HessianReduction(self, subspace, hessian))

    def _check_scores(
        self, predictors: Span, response: Array, scores: Array, contrast: Array
    ) -> None:
        noise = self._compressed.noise
        if np.linalg.norm(response) <= noise[-1]:
            raise self._constant_response()
        self._need_rows(
            predictors.rank + 3, f"{predictors.rank:,} predictors need", "fewer predictors"
        )
        rounding = np.linalg.norm(noise * contrast) + TOLERANCE * np.linalg.norm(response)
        if np.linalg.norm(scores) <= rounding:
            raise ExactFitError(
                f"The response {listing(self.response_names)} is an exact linear function of the "
                "predictors, so it has no curvature to find. Leave out any predictor that is "
                "computed from it, or use SlicedInverseRegression to find the linear trend."
            )


@saved("principal hessian directions results")
class PrincipalHessianDirectionsResults(ReductionResults):
    """The results of pHd. Its eigenvalues are signed curvatures, sorted by absolute size.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.PrincipalHessianDirections.from_formula("M ~ L + W + S", shells).fit()
    >>> res.dimension_test("chi2")["df"].tolist()
    [6, 3, 1]
    """

    _fit: "HessianReduction"

    def _facts(self) -> list[tuple[str, str]]:
        return [("Based On", "residuals" if self._fit.hessian.residuals else "response")]


@saved("principal hessian directions reduction")
@dataclass(frozen=True, eq=False, repr=False)
class HessianReduction(KernelReduction):
    """The tests of pHd."""

    hessian: Hessian

    term_tests = ("forward", "robust")
    lacks = ("compare_bases", "outliers")
    tests_at_once = True

    def classical_test(self, method: str) -> tuple[Array, Array]:
        k = np.arange(self.max_d, 0, -1)
        squares = trailing_sums(self.subspace.eigenvalues**2 / self.hessian.variance)
        return (self.nobs - 1) / 2 * squares, k * (k + 1) // 2

    def _tests_for(self, purpose: str) -> HessianTests:
        return HessianTests(self.model._rows_for(purpose), self.subspace, self.hessian)

    @cached_property
    def _robust(self) -> HessianTests:
        return self._tests_for("The robust test")

    def robust_test(self, d: int) -> Row:
        return tuple(self._robust.of_dimension[d])

    def cluster_test(self, d: int) -> ClusterTest:
        return self._robust.of_clusters(d)

    def trailing_rows(self, rows: Rows, d: int) -> PairedRows:
        return self._robust.trailing_rows(d)

    def reweighting(self, purpose: str) -> HessianReweighting:
        return HessianReweighting(self._tests_for(purpose))

    def test_predictors(self, method: str, column_sets: Sequence[Array]) -> list[Row]:
        return self._tests_for("A test of predictors").of_predictors(column_sets)


def _kernel_sums(block: Block, mean: Array, contrast: Array, whitener: Array | None) -> Array:
    """Sum r xx' over a block, where the score r is a contrast of the centred columns."""
    centred = block.values
    centred -= mean
    scores = centred @ contrast
    if block.weights is not None:
        scores *= block.weights
    if whitener is not None:
        centred = centred @ whitener
    return np.asarray((centred.T * scores) @ centred)
