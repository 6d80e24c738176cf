"""What SAVE and directional regression share: the slices' covariance matrices, and their tests."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import chdtrc

from invreg.core.arguments import is_integer
from invreg.core.arrays import Array, read_only
from invreg.core.limits import CACHE_ROWS
from invreg.core.rows import Block, Rows
from invreg.reduction.analysis.reduction import Row
from invreg.reduction.common.forward_model import SlicedModel
from invreg.reduction.common.subspace import Subspace
from invreg.reduction.common.variates import Variates, complete_contrasts
from invreg.reduction.inverse.kernel import KernelReduction
from invreg.reduction.inverse.results import ReductionResults
from invreg.reduction.second_moment.pairs import (
    Pairs,
    every_product,
    member_sums,
    null_means,
    own_parts,
    trailing,
)
from invreg.reduction.second_moment.reweighting import SlicedReweighting
from invreg.reduction.second_moment.slice_moments import SliceMoments
from invreg.sample.lone import withhold
from invreg.stats.chisquare import scaled_chi2
from invreg.stats.clusters import ClusterTest, cluster_products, null_scores
from invreg.stats.leverage import one_minus_leverage
from invreg.stats.permutation import PairedRows
from invreg.stats.priority_sample import estimate_total
from invreg.stats.quadratic_form import QuadraticForm, Scores, squares

_MOST_SLICES = 5
_FEWEST_ROWS = 5


class SecondMomentModel(SlicedModel):
    """A sliced model whose subclass supplies a `kernel` of the slices' moments."""

    _needs_group_covariances = True

    @staticmethod
    @abstractmethod
    def _kernel(moments: SliceMoments) -> Array:
        """Return the matrix whose eigenvectors are the directions, for one fit or a batch."""

    def _default_slices(self) -> int:
        rows_each = max(20, 2 * len(self.predictor_names))
        return min(_MOST_SLICES, max(2, self.sample.nobs // self._n_strata // rows_each))

    def _decompose(self) -> tuple[Self, Subspace, SliceMoments, Array]:
        """Return the fields of its reduction."""
        model = self._with_usable_slices()
        compressed, predictors = model._compressed, model._whiten()
        total = compressed.weights.sum()
        whitener = predictors.whitener * np.sqrt(total)
        means = (compressed.means - compressed.stratum_means(model._strata)) @ whitener
        covariances = compressed.group_covariances(whitener)
        moments = SliceMoments(compressed.weights / total, means, covariances, model._strata)
        values, rotation = np.linalg.eigh(self._kernel(moments))
        values, rotation = np.maximum(values[::-1], 0), rotation[:, ::-1]
        subspace = Subspace.rotate(compressed, predictors, rotation, values)
        rotation = rotation * np.sign((subspace.vectors * (whitener @ rotation)).sum(axis=0))
        return model, subspace, moments.of(rotation), compressed.counts

    def _with_usable_slices(self) -> Self:
        """Return the model, with fewer slices than the default if ties leave one too small."""
        model, needed = self, min(_FEWEST_ROWS, len(self.predictor_names) + 1)
        count = self._default_slices() if self._options["n_slices"] is None else 0
        while model._compressed.counts.min() < needed and count > 2:
            count -= 1
            model = self._altered(n_slices=count)
        counts = model._compressed.counts
        if counts.min() >= needed:
            return model
        at, (response, *others) = int(counts.argmin()), self.sample.sides["response"].factors
        which, remedy = f"Slice {at + 1} of {len(counts):,}", "Use a smaller n_slices"
        if model._strata is not None:
            (groups,) = self.sample.sides["groups"].factors
            level = (groups.levels or ())[model._strata[at]]
            which = f"A slice of the group {level!r} of '{groups.expression.name}'"
            remedy = "Merge or drop the small groups, or use a smaller n_slices"
        elif response.levels is not None and not others:
            which = f"The class {response.levels[at]!r} of '{response.expression.name}'"
            remedy = "Merge or drop the rare classes"
        elif len(counts) == 2:
            remedy = "Use more rows"
        raise ValueError(
            f"{which} has {counts[at]} row{'s' * int(counts[at] > 1)}, which is too small for a "
            f"covariance matrix: each slice needs at least {needed}. {remedy}, or "
            "SlicedInverseRegression, which needs only the slices' means."
        )


@dataclass(frozen=True, eq=False, repr=False)
class SecondMomentReduction(KernelReduction):
    """An estimator supplies `_statistics`: about Σ nₕ ‖E(uu' | h) - I‖² / 2, for variates u."""

    model: SecondMomentModel
    moments: SliceMoments
    """Those of the variates that `subspace.vectors` give."""
    counts: Array
    classical: tuple[Array, Array] | None = None
    """The classical tests of dimension, once the rows and the moments are gone."""

    tests_at_once = True
    _reweighter: ClassVar[type[SlicedReweighting]]

    def with_basis(self, basis: Any, caller: Mapping[str, Any]) -> Self:
        if not is_integer(basis):
            raise ValueError(
                f"{self.model._title} always slices. Give slice counts, such as [3, 5, 8]."
            )
        return self.refit(n_slices=basis)

    def basis_scores(self) -> dict[str, float]:
        return {"rank": len(self.counts) - self.model._n_strata}

    @abstractmethod
    def _statistics(self, moments: SliceMoments, members: Array, sizes: Array) -> Array:
        """Return each hypothesis's statistic. `sizes` are the slices' effective numbers of rows."""

    def _centres(self, moments: SliceMoments) -> Array:
        """The point in each slice about which the statistic takes its second moments."""
        return np.zeros_like(moments.means)

    def _shrinkage(self, sizes: Array) -> float:
        """The statistic's null mean in slices of these sizes, over its limit."""
        return 1.0

    def _normal_tests(self, moments: SliceMoments, members: Array) -> tuple[Array, Array]:
        k = members.sum(axis=1).astype(int)
        df = (len(self.counts) - self.model._n_strata) * k * (k + 1) // 2
        return self._statistics(moments, members, self.counts), df

    @property
    def _variates(self) -> Variates:
        """Two rows' variates of the slices multiply to 1 / share - 1 within a slice, or else -1."""
        shares, strata, vectors = self.moments.shares, self.moments.strata, self.subspace.vectors
        table = complete_contrasts(shares, strata)
        cross = (self.moments.means.T * shares) @ table
        return Variates.within(self.model._compressed, strata, vectors, table, True, cross)

    def _sandwich_tests(self, combinations: Array, members: Array) -> Array:
        """Return a row of statistic, df and p-value for each hypothesis, from one pass."""
        n, moments = self.nobs, self.moments.of(combinations)
        variates = self._variates.rotate(combinations)
        pairs = Pairs.choose(members, n, len(self.counts))
        take = partial(_slice_sums, variates=variates, pairs=pairs, centres=self._centres(moments))
        rows = self.model._rows_for("The robust test")
        means, sample, squared_weights, cubed = rows.reduce(take, origin=variates.origin)
        form = QuadraticForm(variates.right, coverage=pairs.coverage)
        # The products vary about their own group's covariance C: E‖uu' - I‖² - ‖C - I‖².
        offsets = moments.baselines - np.eye(len(combinations.T))
        centres, excess = pairs.entries(offsets), member_sums(offsets**2, members) / 2
        masses = squared_weights * np.array([squares(variates.right), np.ones(len(offsets))])

        def score_sums(u: Array, slices: Array, weights: Array, scale: Array, copies: Array) -> Any:
            products = pairs.of(u.T).T
            products = products if moments.strata is None else products - centres[slices]
            return form.sums(products, Scores(variates.right, slices, weights * scale), copies)

        sums = estimate_total(sample, score_sums, CACHE_ROWS * max(1, len(self.counts) // 2))
        null_mean = np.maximum(*null_means((means[0] - masses @ excess, means[1])))
        t1, t2 = form.moments(sums, null_mean / n)
        # Whitening leverage: a row's own part in a covariance takes w / n off its products.
        t1 /= one_minus_leverage(self.model._n_strata * cubed / squared_weights.sum() / n)
        sizes = (n * moments.shares) ** 2 / squared_weights
        statistics = self._statistics(moments, members, sizes) / self._shrinkage(sizes)
        return np.column_stack(scaled_chi2(statistics, t1, t2))

    def _cluster_tests(self, combinations: Array, members: Array) -> Callable[[int], ClusterTest]:
        """Return the test of any one hypothesis by the scores of whole clusters, from one pass."""
        moments, variates = self.moments.of(combinations), self._variates.rotate(combinations)
        h, rows = len(self.counts), self.model._rows_for("The robust test")
        pairs = Pairs.choose(members, self.nobs, h)
        factors = partial(_factors, variates=variates, pairs=pairs, centres=self._centres(moments))
        tables = cluster_products(rows, factors, (h, h + len(pairs.first)), variates.origin)
        tested = h - self.model._n_strata
        ways = [null_scores(table[..., :h], table[..., h:], tested) for table in tables]
        statistics = self._statistics(moments, members, self.counts) / self._shrinkage(self.counts)
        return lambda at: ClusterTest(statistics[at], [pairs.select(g, at) for g in ways])

    @cached_property
    def _trailing_tests(self) -> Callable[[int], ClusterTest]:
        self.sample.require_rows("The robust test")
        return self._cluster_tests(self.moments.ranked_axes(), trailing(self.max_d))

    def cluster_test(self, d: int) -> ClusterTest:
        return self._trailing_tests(d)

    def classical_test(self, method: str) -> tuple[Array, Array]:
        return self.classical or self._normal_tests(self.moments, trailing(self.max_d))

    @cached_property
    def _robust_tests(self) -> Array:
        self.sample.require_rows("The robust test")
        return self._sandwich_tests(self.moments.ranked_axes(), trailing(self.max_d))

    def robust_test(self, d: int) -> Row:
        return tuple(self._robust_tests[d])

    def without_data(self) -> Self:
        """A slice's covariances give away a row that is alone in its level within that slice."""
        bare, classical = super().without_data(), self.classical_test("chi2")
        return replace(bare, moments=withhold(self.moments, True), classical=classical)

    def trailing_rows(self, rows: Rows, d: int) -> PairedRows:
        data = self._variates.rotate(self.moments.ranked_axes()).gather(rows)
        return replace(data, u=every_product(data.u[:, d:]))

    def reweighting(self, purpose: str) -> SlicedReweighting:
        rows = self.model._rows_for(purpose)
        return self._reweighter(rows, self._variates, self.moments, self.model._kernel)

    def test_predictors(self, method: str, column_sets: Sequence[Array]) -> list[Row]:
        self.sample.require_rows("A test of predictors")
        combinations, members = own_parts(self.subspace, column_sets)
        statistics, df = self._normal_tests(self.moments.of(combinations), members)
        if self.sample.clustering:
            tests = map(self._cluster_tests(combinations, members), range(len(members)))
            pvalues = np.array([test.row()[2] for test in tests])
        elif method == "robust":
            pvalues = self._sandwich_tests(combinations, members)[:, 2]
        else:
            pvalues = chdtrc(df, statistics)
        return list(zip(statistics.tolist(), df.tolist(), pvalues.tolist(), strict=True))


def _slice_sums(block: Block, variates: Variates, pairs: Pairs, centres: Array) -> Any:
    """What `Pairs.sums` gives, each slice's Σ w², and Σ w³."""
    (u, v), each, weights = variates.read(block), block.each_weight, block.case_weights
    if centres.any():
        u -= centres[block.cells]
    return *pairs.sums(u.T, v, block), v.scatter(each * weights), each**2 @ weights


def _factors(block: Block, variates: Variates, pairs: Pairs, centres: Array) -> tuple[Array, Array]:
    """The slices' orthonormal variates and the intercepts; and those beside the products."""
    u, v = variates.read(block)
    fitted = np.hstack([v.dense() / np.sqrt(variates.totals.sum()), variates.intercepts(block)])
    products = pairs.of((u - centres[block.cells]).T).T
    return fitted * block.case_weights[:, None], np.hstack([fitted, products])


class SecondMomentResults(ReductionResults):
    """The results of SAVE or directional regression."""

    _fit: SecondMomentReduction

    @property
    def slice_sizes(self) -> Array:
        """The number of rows in each slice, from the lowest response to the highest."""
        return read_only(self._fit.counts)

    def _facts(self) -> list[tuple[str, str]]:
        return [("No. Slices", f"{len(self.slice_sizes):,}")]
