"""The robust tests of principal Hessian directions.

A score is a row's influence on a block of the kernel, the mean of r zz'. With z whitened and r
standardised, it is r (zz' - I) less what acts through the estimates behind r and z: r times the
products' regression on z if r is a residual, and otherwise zt' + tz', for the trend t = cov(z, r).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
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

    def variates(self, subspace: Subspace, nobs: int) -> Variates:
        right, cross = (v[:, None] / np.sqrt(self.variance) for v in (self.contrast, self.trend))
        means, totals = self.mean[None], np.array([nobs])
        return Variates(self.origin, means, totals, subspace.vectors, right, False, cross)

    def leverage(self, z: Array, shares: Array) -> Array:
        """Each row's leverage in the fit that gave r."""
        return np.asarray(shares * (1 + self.residuals * squares(z)))


def dimension_tests(rows: Rows, subspace: Subspace, hessian: Hessian) -> Array:
    """Return a row of statistic, df and p-value for each d."""
    n, curvatures = rows.nobs, subspace.eigenvalues / np.sqrt(hessian.variance)
    pairs, variates = Pairs.choose(trailing(len(curvatures)), n), hessian.variates(subspace, n)
    take = partial(_dimension_sums, variates=variates, pairs=pairs, regress=hessian.residuals)
    means, sample, third_moments = rows.reduce(take, origin=hessian.origin)
    form = QuadraticForm(coverage=pairs.coverage)
    inverses = (1 - pairs.members) * curvatures / np.maximum(curvatures**2, 1e-24)

    def score_sums(z: Array, v: Array, weights: Array, scale: Array, copies: Array) -> Any:
        r, scale = v[:, 0], scale * weights
        scores = pairs.of(z.T)
        plain = pairs.coverage @ (scores**2 @ ((r * scale) ** 2 * copies))
        if hessian.residuals:
            scores, scale = scores - third_moments / n @ z.T, scale * r
        else:
            scores = scores * r - pairs.symmetric(z.T, variates.cross)
        scale /= np.sqrt(one_minus_leverage(hessian.leverage(z, weights / n)))
        # Leading leverage, Σ w r zⱼ² / (n λⱼ) over j ≤ d: the leading directions turn towards the
        # rows that give them their curvature, which shortens those rows' trailing variates.
        leading = np.clip(inverses @ (z.T**2 * weights * r) / n, 0, 0.5)
        corrected = pairs.coverage @ scores**2 / (1 - leading) @ (scale**2 * copies)
        return plain, corrected, form.sums(scores.T, Scores(scale[:, None]), copies)

    (own, pooled), (plain, corrected, sums) = (
        null_means(means),
        estimate_total(sample, score_sums, CACHE_ROWS),
    )
    # A ratio estimate, which is exact if the sample has every row and every product.
    mean = own * corrected / np.maximum(plain, 1e-100)
    moments = form.moments(sums, (mean if hessian.residuals else np.maximum(mean, pooled)) / n)
    return np.column_stack(scaled_chi2(n / 2 * trailing_sums(curvatures**2), *moments))


def _dimension_sums(block: Block, variates: Variates, pairs: Pairs, regress: bool) -> Any:
    """What `Pairs.sums` gives, and the sums of the products times the variates."""
    z, r = variates.read(block)
    weighted = z if block.weights is None else z * block.weights[:, None]
    runs = (slice(at, at + CACHE_ROWS) for at in range(0, len(z) * regress, CACHE_ROWS))
    third_moments = sum(pairs.of(z[run].T) @ weighted[run] for run in runs)
    return *pairs.sums(z.T, r, block), third_moments


def cluster_tests(rows: Rows, subspace: Subspace, hessian: Hessian) -> Callable[[int], ClusterTest]:
    """Return the test of any d by the scores of whole clusters."""
    n, curvatures = rows.nobs, subspace.eigenvalues / np.sqrt(hessian.variance)
    pairs, variates = Pairs.choose(trailing(len(curvatures)), n), hessian.variates(subspace, n)
    take = partial(_dimension_sums, variates=variates, pairs=pairs, regress=True)
    slopes = rows.reduce(take, origin=hessian.origin)[2] / n if hessian.residuals else None
    score = partial(_kernel_scores, pairs=pairs, slopes=slopes, trend=variates.cross)
    ways = _by_cluster(rows, variates, score, len(pairs.first), 0.5)
    statistics = n / 2 * trailing_sums(curvatures**2)
    return lambda d: ClusterTest(statistics[d], [pairs.select(scores, d) for scores in ways])


def _kernel_scores(z: Array, r: Array, pairs: Pairs, slopes: Array | None, trend: Array) -> Array:
    if slopes is None:
        return np.asarray(pairs.of(z.T) * r - pairs.symmetric(z.T, trend))
    return np.asarray((pairs.of(z.T) - slopes @ z.T) * r)


def _by_cluster(
    rows: Rows, variates: Variates, score: Callable[..., Array], width: int, power: float
) -> list[Array]:
    """Sum scores, given as entries × rows, by cluster, over (1 - its mean's leverage) ^ `power`."""
    p, factors = len(variates.cross), partial(_cluster_factors, variates=variates, score=score)
    ways = []
    for table in cluster_products(rows, factors, (1, 1 + p + width), variates.origin):
        means, scores = np.hsplit(table[:, 0], [1 + p])
        kept = one_minus_leverage(squares(means) / means[:, 0] / rows.nobs)
        ways.append(scores / kept[:, None] ** power / np.sqrt(rows.nobs))
    return ways


def _cluster_factors(
    block: Block, variates: Variates, score: Callable[..., Array]
) -> tuple[Array, Array]:
    z, v = variates.read(block)
    columns = np.column_stack([np.ones(len(z)), z, score(z, v.values[:, 0]).T])
    return block.case_weights[:, None], columns


def trailing_rows(rows: Rows, subspace: Subspace, hessian: Hessian, d: int) -> PairedRows:
    """Return the products of the variates after the first d, and r, for permuting."""
    data = hessian.variates(subspace, rows.nobs).gather(rows)
    z, products = data.u, every_product(data.u[:, d:])
    if hessian.residuals:
        weighted = z if data.weights is None else z * data.weights[:, None]
        products -= z @ (weighted.T @ products / rows.nobs)
    return replace(data, u=products)


def coordinate_tests(
    rows: Rows, subspace: Subspace, hessian: Hessian, column_sets: Sequence[Array]
) -> list[Row]:
    """Test that the kernel sends each set's residuals u on the other predictors to zero."""
    n, curvatures = rows.nobs, subspace.eigenvalues / np.sqrt(hessian.variance)
    (parts, members), variates = own_parts(subspace, column_sets), hessian.variates(subspace, n)
    sizes, p = members.sum(axis=1).astype(int), len(curvatures)
    check_cells(
        8 * int(sizes.max()) ** 2 * p**2,
        f"Testing these terms among {p:,} predictors",
        "Test fewer columns at a time.",
    )
    skews = np.zeros(parts.T.shape)
    if hessian.residuals:
        skews = rows.reduce(partial(_skews, variates=variates, parts=parts), origin=hessian.origin)
    sets = [(parts.T[rows], skews[rows] / n) for rows in members > 0]
    scorers = [partial(_coordinate_scores, *each, curvatures, variates.cross) for each in sets]
    statistics, df = n * members @ (curvatures**2 @ parts**2), sizes * (2 * p - sizes + 1) // 2
    if rows.n_clusters:
        scores = (
            _by_cluster(rows, variates, score, p * size, 1)
            for score, size in zip(scorers, sizes, strict=True)
        )
        pvalues = np.array([test.row()[2] for test in map(ClusterTest, statistics, scores)])
    else:
        moments: list[Array] = []
        step = max(SUM_CELLS // (int(sizes.max()) * p) ** 2, 1)
        for start in range(0, len(sets), step):
            take = partial(
                _coordinate_sums, variates=variates, scorers=scorers[start : start + step]
            )
            moments += map(QuadraticForm().moments, rows.reduce(take, origin=hessian.origin))
        t1, t2 = np.transpose(moments)
        pvalues = scaled_chi2(statistics, t1 / n, t2 / n**2)[2]
    return list(zip(statistics.tolist(), df.tolist(), pvalues.tolist(), strict=True))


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
