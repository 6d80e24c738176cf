"""Tests that two sets of variates are unrelated, where only whole clusters are independent.

All that they need of the rows is each cluster's cross-products, which add up over blocks.

Two-way clusters have three *ways*: by each kind of cluster, and by the cells in which they cross. A
sum over the pairs of cells that share either kind is that over the first two ways, less the third
(Cameron, Gelbach and Miller, 2011). Whatever is listed by way has one entry for plain clusters.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from invreg.core.arrays import Array
from invreg.core.checksum import scramble
from invreg.core.errors import NotAvailable
from invreg.core.resampling import Seed, random_signs, resample, resampled_pvalue
from invreg.core.rows import Block, Rows, block_size
from invreg.stats.bundles import MOST_BUNDLES, Factors, add_products, count_bundles
from invreg.stats.chisquare import scaled_chi2
from invreg.stats.leverage import one_minus_leverage
from invreg.stats.quadratic_form import squares


def cluster_products(
    rows: Rows,
    factors: Factors,
    shape: tuple[int, int],
    origin: Array | None,
    most: int = MOST_BUNDLES,
) -> list[Array]:
    """Return by way, as clusters × `shape`, each cluster's Σ left right' of the rows' `factors`."""
    bundles = partial(count_bundles, cells=shape[0] * shape[1], purpose="A test by clusters")
    counts = [bundles(count, most=most) for count in (rows.n_clusters, rows.n_crossed) if count]
    n_cells = rows.n_clusters * rows.n_crossed
    counts += [bundles(n_cells)] if n_cells else []
    take = partial(_products, factors, shape, counts, rows.n_crossed, n_cells > counts[-1])
    tables = rows.reduce(take, origin=origin)
    # Some cells have no rows.
    return [*tables[:2], *(cells[cells.any(axis=(1, 2))] for cells in tables[2:])]


def cluster_codes(block: Block, n_crossed: int) -> list[Array]:
    """Return each row's cluster, by way."""
    first = np.asarray(block.clusters, np.int64)
    if block.crossed is None:
        return [first]
    return [first, block.crossed.astype(np.int64), first * n_crossed + block.crossed]


def _products(
    factors: Factors,
    shape: tuple[int, int],
    counts: list[int],
    n_crossed: int,
    many_cells: bool,
    block: Block,
) -> tuple[Array, ...]:
    ways = cluster_codes(block, n_crossed)
    if many_cells:  # In their own order, a bundle could get cells of one period alone.
        ways[2] = scramble(ways[2].astype(np.uint64), 3)
    tables, step = tuple(np.zeros((count, *shape)) for count in counts), block_size(max(shape))
    for table, codes in zip(tables, ways, strict=True):
        bundles = (codes % len(table)).astype(np.min_scalar_type(len(table)))
        order = np.argsort(bundles, kind="stable")
        for run in np.split(order, range(step, len(order), step)):
            add_products(table, bundles[run].astype(np.intp), *factors(block.take(run)))
    return tables


def over_pairs(ways: Sequence[Any]) -> Any:
    """Turn sums over the clusters of each way into one over the pairs of dependent rows."""
    return ways[0] if len(ways) == 1 else ways[0] + ways[1] - ways[2]


def joint_variance(ways: Sequence[Any]) -> Any:
    """Combine variances by way. The difference is noisy, so it may not fall below either."""
    return np.max([over_pairs(ways), *ways[:2]], axis=0)


def joint_scores(ways: Sequence[Array], axis: int | None = None) -> Array:
    """Stack the scores of both kinds of cluster, scaled so that their squares sum to the variance.

    Unlike a difference, their cross-products are a covariance matrix. With `axis` 0 each entry has
    its own scale. Otherwise one serves all, and does not depend on how the entries are rotated.
    """
    if len(ways) == 1:
        return ways[0]
    variances = [(scores**2).sum(axis=axis) for scores in ways]
    share = joint_variance(variances) / (variances[0] + variances[1] + 1e-300)
    return np.asarray(np.concatenate(ways[:2]) * np.sqrt(share))


def null_scores(gram: Array, cross: Array, q: int) -> Array:
    """Return each cluster's scores v'e for the residuals e of u on z, with their shrinkage undone.

    The columns of [v, z] are orthonormal, and the first `q` are v. `gram` holds each cluster's
    [v, z]'[v, z], and `cross` its [v, z]'u.

    v'(I - zz')^(-1/2) e has the right variance if the rows are independent (Bell and McCaffrey,
    2002). A cluster that outweighs the rest takes its own effect into the fit, and needs the
    deleted residual (I - zz')⁻¹ e. So that is used, scaled to the former in the median cluster.
    """
    residuals = cross - gram[:, :, q:] @ cross[:, q:].sum(axis=0)
    leverages, axes = np.linalg.eigh(gram[:, q:, q:])
    if (leverages > 1 - 1e-8).sum() == leverages.shape[1]:
        raise NotAvailable(
            "Each group lies within one cluster, so no other cluster can confirm its curves. Leave "
            "out groups= or cluster=, or use groups that each span many clusters."
        )
    left, right = gram[:, :q, q:] @ axes, axes.swapaxes(1, 2) @ residuals[:, q:]
    # (I - zz')^(-a) = I + z f(z'z) z', with f(h) = ((1 - h)^(-a) - 1) / h.
    kept = one_minus_leverage(leverages)[:, None]
    halfway, deleted = (residuals[:, :q] + left / f @ right for f in (kept + kept**0.5, kept))
    lengths = [squares(scores).sum(axis=1) + 1e-200 for scores in (halfway, deleted)]
    return np.asarray(deleted * np.sqrt(np.median(lengths[0] / lengths[1])))


@dataclass(frozen=True, eq=False)
class ClusterTest:
    """A statistic |Σ gₖ|², where each cluster's score gₖ has mean zero under the hypothesis."""

    statistic: float
    ways: Sequence[Array]
    """By way, the gₖ along the first axis."""

    @property
    def _scores(self) -> Array:
        return joint_scores([scores.reshape(len(scores), -1) for scores in self.ways])

    def row(self) -> tuple[float, ...]:
        """Refer the statistic to its mean and variance under random signs of the scores."""
        g = self._scores
        lengths, gram = squares(g), g @ g.T if len(g) < g.shape[1] else g.T @ g
        t2 = np.vdot(gram, gram) - lengths @ lengths
        return tuple(map(float, scaled_chi2(self.statistic, lengths.sum(), t2)))

    def flipped(self, n_resamples: int, rng: Seed) -> tuple[float, ...]:
        """Return the same, with the p-value among random signs themselves. It takes one way."""
        g = self._scores

        def batch(generator: np.random.Generator, size: int) -> Array:
            return squares(random_signs(generator, size, len(g)) @ g)

        floats = sum(g.shape)
        draws = resample(batch, n_resamples, rng, floats_each=floats, label="Flipping signs")
        return *self.row()[:2], float(resampled_pvalue(self.statistic, draws))


def design_effect(rows: Rows, means: Array, scale: Array, origin: Array) -> float:
    """How many times the clusters raise the variance of the leading columns' means, on average.

    `means` are those of each cell, less `origin`, and `scale` holds the standard deviations.
    """
    if not rows.n_clusters:
        return 1.0
    factors = partial(_standard_scores, means=means, scale=np.where(scale > 0, scale, np.inf))
    ways = cluster_products(rows, factors, (len(scale) + 1, 1), origin)
    variance = joint_variance([(sums[:, :-1] ** 2).sum() for sums in ways])
    return max(1.0, float(variance / max(ways[0][:, -1].sum(), 1e-300)))


def _standard_scores(block: Block, means: Array, scale: Array) -> tuple[Array, Array]:
    z = (block.values - means[0 if block.cells is None else block.cells])[:, : len(scale)] / scale
    return np.column_stack([z, squares(z) * block.each_weight]), block.case_weights[:, None]
