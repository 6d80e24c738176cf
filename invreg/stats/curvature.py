"""Score tests for curvature in each variable's regression on another, and on all the others.

For a variable x, a carrier t with correlation r, and a curve of t less its own line on t, called c,
the score is U = mean((x - r t) c). Its variance is (1 - r²) var(c) / n if the spread is constant,
and mean((x - r t)² c²) / n in general. With clusters, each one's sum is squared instead.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import betainc

from invreg.core.arrays import Array
from invreg.core.moments import group_sums
from invreg.core.rows import Block, Rows
from invreg.stats.clusters import cluster_products, joint_variance
from invreg.stats.leverage import EXACT_FIT


@dataclass(frozen=True, eq=False)
class Carriers:
    """What a variable may curve along: the p variables, then each one's fit on all the others.

    All have mean 0 within groups, and variance 1.
    """

    origin: Array
    group_means: Array
    maps: Array
    """Takes centred rows to the carriers."""
    correlations: Array
    """Of each variable with each carrier."""

    @staticmethod
    def of(origin: Array, group_means: Array, whitener: Array, kept: Array) -> "Carriers":
        """`whitener` whitens the centred rows, using only the columns that are `kept`."""
        residuals = _unit_columns(whitener[kept].T)
        variables = _unit_columns(np.linalg.inv(residuals.T))
        fitted = variables - residuals * (variables * residuals).sum(axis=0)
        # In an orthogonal design a fitted value is rounding error, with no direction of its own.
        fitted[:, np.linalg.norm(fitted, axis=0) < 1e-6] = 0
        carriers = np.hstack([variables, _unit_columns(fitted)])
        return Carriers(origin, group_means, whitener @ carriers, variables.T @ carriers)

    def __call__(self, block: Block) -> Array:
        """Return the carriers of rows that were read less `origin`, a row for each carrier."""
        centred = block.values - self.group_means[0 if block.cells is None else block.cells]
        return np.asarray(self.maps.T @ centred.T)


@dataclass(frozen=True, eq=False)
class Curvature:
    """For each variable, the strongest evidence of curvature and the carrier that shows it."""

    carrier: Array
    share: Array
    """The squared partial correlation of the variable with the curve."""
    statistic: Array
    pvalue: Array


def strongest_curvature(rows: Rows, carriers: Carriers, size: float) -> Curvature:
    """Test each variable along every carrier open to it, and correct for having tried them all.

    `size` is the effective number of rows. An S is not tried along a fitted value, where it would
    find the very noise that chose that value's direction.
    """
    n, p = rows.nobs, len(carriers.correlations)
    along = np.concatenate([np.arange(p), np.arange(2 * p)])
    r = carriers.correlations[:, along]
    reduce = partial(rows.reduce, origin=carriers.origin, width=20 * p)
    first = partial(_first_pass, carriers=carriers, n_groups=rows.n_cells)
    weights, sums, squares, slopes, cross = reduce(first)
    means, slopes = sums / weights, slopes / n
    variances = (squares - (sums * means).sum(axis=0)) / n - slopes**2
    scores, classical = cross / n - r * slopes, (1 - r**2) * variances
    second = partial(_second_pass, carriers=carriers, means=means, slopes=slopes)
    if rows.n_clusters:
        factors = partial(_factors, carriers=carriers, means=means, slopes=slopes)
        tables = cluster_products(rows, factors, (p + 1, 6 * p), carriers.origin)
        ways = [table[:, :p, : 3 * p] - r * table[:, p:, 3 * p :] for table in tables]
        # A line through variables that are constant within clusters uses up two of them.
        robust = joint_variance([(g**2).sum(axis=0) * len(g) / (len(g) - 2) for g in ways])
    else:
        fourth = reduce(second)
        robust = fourth[0] - 2 * r * fourth[1] + r**2 * fourth[2]
    robust *= size / n**2
    own = np.eye(p, dtype=bool)
    # With two variables, the fitted value of one is the other over again. Along a two-valued
    # carrier, every curve is a line.
    tried = np.hstack([~own, ~own, own & (p > 2)]) & (variances > EXACT_FIT) & (classical > 0)
    # The robust variance is too small by chance when both factors are skewed, and the classical
    # one when the spread is not constant. The larger of them is safe in both cases.
    share = np.divide(scores**2, classical, out=np.zeros_like(r), where=tried)
    r_squared = np.divide(scores**2, np.maximum(classical, robust), out=0 * r, where=tried)
    r_squared = r_squared.clip(0, 1)
    df = size - rows.n_cells - np.where(along < p, 2, p)
    best = np.arange(p), np.where(tried, (df + 1) * r_squared, -1).argmax(axis=1)
    df = df[best[1]]
    # A squared partial correlation is Beta(1/2, df/2). Bonferroni's bound covers the search.
    pvalue = betainc(df / 2, 0.5, 1 - r_squared[best]) * max(tried.sum(), 1)
    return Curvature(along[best[1]], share[best], (df + 1) * r_squared[best], np.minimum(pvalue, 1))


def _read(block: Block, carriers: Carriers) -> tuple[Array, Array, Array, Array]:
    """Return the variables, every curve's carrier, the curves and the weights.

    The curves are an S, t / √(1 + t²), along each variable, then a bend, √(1 + t²), along each
    carrier. Neither grows faster than t, so no far point takes a test over as it would under t².
    """
    t = carriers(block)
    p, bends = len(t) // 2, np.sqrt(1 + t * t)
    weights = np.ones(t.shape[1]) if block.weights is None else block.weights
    return t[:p], np.vstack([t[:p], t]), np.vstack([t[:p] / bends[:p], bends]), weights


def _first_pass(block: Block, carriers: Carriers, n_groups: int) -> tuple[Array, ...]:
    """For each curve g: Σ w and Σ w g by group, then Σ w g², Σ w g t and Σ w g x."""
    x, t, curves, weights = _read(block, carriers)
    weighted = curves if block.weights is None else curves * weights
    return (
        group_sums(weights[:, None], block.cells, n_groups),
        group_sums(weighted.T, block.cells, n_groups),
        np.einsum("ji,ji->j", weighted, curves),
        np.einsum("ji,ji->j", weighted, t),
        x @ weighted.T,
    )


def _second_pass(
    block: Block, carriers: Carriers, means: Array, slopes: Array
) -> tuple[Array, Array, Array]:
    """The parts of Σ w² (x - r t)² c², where c is a curve less its line on its carrier t."""
    x, t, curves = _detrended(block, carriers, means, slopes)
    curves *= curves
    if block.weights is not None:
        curves *= block.weights * block.each_weight
    mixed = curves * t
    return (x * x) @ curves.T, x @ mixed.T, np.einsum("ji,ji->j", mixed, t)


def _factors(block: Block, carriers: Carriers, means: Array, slopes: Array) -> tuple[Array, Array]:
    """Their products hold Σ w x c and Σ w t c."""
    x, t, curves = _detrended(block, carriers, means, slopes)
    weights = block.case_weights
    return np.vstack([x * weights, weights]).T, np.vstack([curves, curves * t]).T


def _detrended(
    block: Block, carriers: Carriers, means: Array, slopes: Array
) -> tuple[Array, Array, Array]:
    x, t, curves, _ = _read(block, carriers)
    curves -= slopes[:, None] * t
    curves -= means.T if block.cells is None else means.T[:, block.cells]
    return x, t, curves


def _unit_columns(matrix: Array) -> Array:
    lengths = np.linalg.norm(matrix, axis=0)
    return np.asarray(matrix / np.where(lengths > 0, lengths, 1))
