"""The robust tests of principal Hessian directions.

A score is a row's influence on a block of the kernel, the mean of r zz'. With z whitened and r
standardised, it is r (zz' - I) less what acts through the estimates behind r and z: r times the
products' regression on z if r is a residual, and otherwise zt' + tz', for the trend t = cov(z, r).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from invreg.core.arrays import Array
from invreg.core.limits import CACHE_ROWS, SUM_CELLS, check_cells
from invreg.core.rows import Block, Rows
from invreg.core.saving import saved
from invreg.reduction.analysis.reduction import Row
from invreg.reduction.common.canonical import trailing_sums
from invreg.reduction.common.subspace import Subspace
from invreg.reduction.common.variates import Variates
from invreg.reduction.second_moment.pairs import (
    Pairs,
    every_product,
    null_means,
    own_parts,
    trailing,
)
from invreg.stats.chisquare import scaled_chi2
from invreg.stats.clusters import ClusterTest, cluster_products
from invreg.stats.leverage import one_minus_leverage
from invreg.stats.permutation import PairedRows
from invreg.stats.priority_sample import estimate_total
from invreg.stats.quadratic_form import QuadraticForm, Scores, squares


@saved("hessian")
@dataclass(frozen=True, eq=False)
class Hessian:
    """The response's side of a fit, whose rows are the predictors and then the response."""

    origin: Array
    mean: Array
    """Relative to `origin`."""
    contrast: Array
    """Gives a centred row's r: its residual, or its response."""
    variance: float
    """That of r."""
    trend: Array
    """The covariance of r with each variate."""
    residuals: bool

    revealing: ClassVar = ("origin", "mean", "contrast", "trend")

    def leverage(self, z: Array, shares: Array) -> Array:
        """Each row's leverage in the fit that gave r."""
        return np.asarray(shares * (1 + self.residuals * squares(z)))


@dataclass(frozen=True, eq=False)
class HessianTests:
    """The tests of one fit. The passes that serve every d are made once."""

    rows: Rows
    subspace: Subspace
    hessian: Hessian

    @cached_property
    def variates(self) -> Variates:
        hessian, root = self.hessian, np.sqrt(self.hessian.variance)
        right, cross = hessian.contrast[:, None] / root, hessian.trend[:, None] / root
        means, totals = hessian.mean[None], np.array([self.rows.nobs])
        return Variates(hessian.origin, means, totals, self.subspace.vectors, right, False, cross)

    @property
    def curvatures(self) -> Array:
        """The eigenvalues for a standardised r."""
        return np.asarray(self.subspace.eigenvalues / np.sqrt(self.hessian.variance))

    @property
    def _statistics(self) -> Array:
        return self.rows.nobs / 2 * trailing_sums(self.curvatures**2)

    @cached_property
    def _pairs(self) -> Pairs:
        return Pairs.choose(trailing(len(self.curvatures)), self.rows.nobs)

    def _reduce(self, function: Callable[..., Any], **others: Any) -> Any:
        take = partial(function, variates=self.variates, **others)
        return self.rows.reduce(take, origin=self.hessian.origin)

    @cached_property
    def of_dimension(self) -> Array:
        """A row of statistic, df and p-value for each d."""
        n, hessian, curvatures, pairs = self.rows.nobs, self.hessian, self.curvatures, self._pairs
        means, sample, third = self._reduce(_dimension_sums, pairs=pairs, regress=hessian.residuals)
        form = QuadraticForm(coverage=pairs.coverage)
        inverses = (1 - pairs.members) * curvatures / np.maximum(curvatures**2, 1e-24)

        def score_sums(z: Array, v: Array, weights: Array, scale: Array, copies: Array) -> Any:
            r, scale = v[:, 0], scale * weights
            scores = pairs.of(z.T)
            plain = pairs.coverage @ (scores**2 @ ((r * scale) ** 2 * copies))
            if hessian.residuals:
                scores, scale = scores - third / n @ z.T, scale * r
            else:
                scores = scores * r - pairs.symmetric(z.T, self.variates.cross)
            scale /= np.sqrt(one_minus_leverage(hessian.leverage(z, weights / n)))
            # Leading leverage, Σ w r zⱼ² / (n λⱼ) over j ≤ d: the leading directions turn towards
            # the rows that give them their curvature, which shortens those rows' trailing variates.
            leading = np.clip(inverses @ (z.T**2 * weights * r) / n, 0, 0.5)
            corrected = pairs.coverage @ scores**2 / (1 - leading) @ (scale**2 * copies)
            return plain, corrected, form.sums(scores.T, Scores(scale[:, None]), copies)

        own, pooled = null_means(means)
        plain, corrected, sums = estimate_total(sample, score_sums, CACHE_ROWS)
        # A ratio estimate, which is exact if the sample has every row and every product.
        mean = own * corrected / np.maximum(plain, 1e-100)
        moments = form.moments(sums, (mean if hessian.residuals else np.maximum(mean, pooled)) / n)
        return np.column_stack(scaled_chi2(self._statistics, *moments))

    @cached_property
    def _kernel_by_cluster(self) -> list[Array]:
        pairs, slopes = self._pairs, None
        if self.hessian.residuals:
            slopes = self._reduce(_dimension_sums, pairs=pairs, regress=True)[2] / self.rows.nobs
        score = partial(_kernel_scores, pairs=pairs, slopes=slopes, trend=self.variates.cross)
        return self._by_cluster(score, len(pairs.first), 0.5)

    def of_clusters(self, d: int) -> ClusterTest:
        """Test d by the scores of whole clusters."""
        ways = [self._pairs.select(scores, d) for scores in self._kernel_by_cluster]
        return ClusterTest(self._statistics[d], ways)

    def _by_cluster(self, score: Callable[..., Array], width: int, power: float) -> list[Array]:
        """Sum entries × rows of scores by cluster, over (1 - its mean's leverage) ^ `power`."""
        n, p, ways = self.rows.nobs, len(self.curvatures), []
        factors = partial(_cluster_factors, variates=self.variates, score=score)
        for table in cluster_products(self.rows, factors, (1, 1 + p + width), self.hessian.origin):
            means, scores = np.hsplit(table[:, 0], [1 + p])
            kept = one_minus_leverage(squares(means) / means[:, 0] / n)
            ways.append(scores / kept[:, None] ** power / np.sqrt(n))
        return ways

    def trailing_rows(self, d: int) -> PairedRows:
        """Return the products of the variates after the first d, and r, for permuting."""
        data = self.variates.gather(self.rows)
        z, products = data.u, every_product(data.u[:, d:])
        if self.hessian.residuals:
            weighted = z if data.weights is None else z * data.weights[:, None]
            products -= z @ (weighted.T @ products / self.rows.nobs)
        return replace(data, u=products)

    def of_predictors(self, column_sets: Sequence[Array]) -> list[Row]:
        """Test that the kernel sends each set's residuals u on the other predictors to zero."""
        n, curvatures, trend = self.rows.nobs, self.curvatures, self.variates.cross
        parts, members = own_parts(self.subspace, column_sets)
        sizes, p = members.sum(axis=1).astype(int), len(curvatures)
        cells = (int(sizes.max()) * p) ** 2
        what = f"Testing these terms among {p:,} predictors"
        check_cells(8 * cells, what, "Test fewer columns at a time.")
        skews = self._reduce(_skews, parts=parts) if self.hessian.residuals else 0 * parts.T
        sets = [(parts.T[own], skews[own] / n) for own in members > 0]
        scorers = [partial(_coordinate_scores, *each, curvatures, trend) for each in sets]
        statistics, df = n * members @ (curvatures**2 @ parts**2), sizes * (2 * p - sizes + 1) // 2
        if self.rows.n_clusters:
            scores = map(partial(self._by_cluster, power=1), scorers, p * sizes)
            pvalues = np.array([test.row()[2] for test in map(ClusterTest, statistics, scores)])
        else:
            moments: list[Array] = []
            step = max(SUM_CELLS // cells, 1)
            for start in range(0, len(sets), step):
                sums = self._reduce(_coordinate_sums, scorers=scorers[start : start + step])
                moments += map(QuadraticForm().moments, sums)
            t1, t2 = np.transpose(moments)
            pvalues = scaled_chi2(statistics, t1 / n, t2 / n**2)[2]
        return list(zip(statistics.tolist(), df.tolist(), pvalues.tolist(), strict=True))


def _dimension_sums(block: Block, variates: Variates, pairs: Pairs, regress: bool) -> Any:
    """What `Pairs.sums` gives, and the sums of the products times the variates."""
    z, r = variates.read(block)
    weighted = z if block.weights is None else z * block.weights[:, None]
    runs = (slice(at, at + CACHE_ROWS) for at in range(0, len(z) * regress, CACHE_ROWS))
    third_moments = sum(pairs.of(z[run].T) @ weighted[run] for run in runs)
    return *pairs.sums(z.T, r, block), third_moments


def _kernel_scores(z: Array, r: Array, pairs: Pairs, slopes: Array | None, trend: Array) -> Array:
    if slopes is None:
        return np.asarray(pairs.of(z.T) * r - pairs.symmetric(z.T, trend))
    return np.asarray((pairs.of(z.T) - slopes @ z.T) * r)


def _cluster_factors(
    block: Block, variates: Variates, score: Callable[..., Array]
) -> tuple[Array, Array]:
    z, v = variates.read(block)
    columns = np.column_stack([np.ones(len(z)), z, score(z, v.values[:, 0]).T])
    return block.case_weights[:, None], columns


def _skews(block: Block, variates: Variates, parts: Array) -> Array:
    """Σ w u² z', for each column of u."""
    z = variates.read(block)[0]
    return np.asarray(((parts.T @ z.T) ** 2 * block.case_weights) @ z)


def _coordinate_scores(
    axes: Array, skews: Array, curvatures: Array, trend: Array, z: Array, r: Array
) -> Array:
    """One set's scores, u ((r - Λ) z - t)' - r (E uz' + u E u²z'), where Λ z is from whitening."""
    partners = z.T * (r - curvatures[:, None]) - trend
    scores = (axes @ z.T)[:, None] * (partners - skews[..., None] * r) - axes[..., None] * r
    return np.asarray(scores.reshape(-1, len(z)))


def _coordinate_sums(
    block: Block, variates: Variates, scorers: Sequence[Callable[..., Array]]
) -> tuple[Any, ...]:
    (z, v), weights = variates.read(block), block.each_weight
    scale = weights / one_minus_leverage(weights * (1 + squares(z)) / variates.totals[0])
    form, r, scales = QuadraticForm(), v.values[:, 0], Scores(scale[:, None])
    return tuple(form.sums(score(z, r).T, scales, block.counts) for score in scorers)
