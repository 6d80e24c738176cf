"""A penalised spline in any number of variables, at a fixed cost for each row."""

from dataclasses import dataclass, replace

import numpy as np

from invreg.core.arrays import Array
from invreg.core.columns import Columns
from invreg.core.moments import Moments, group_sums
from invreg.core.row_sample import sample_positions
from invreg.core.rows import Block, LocalRows, add, block_size, merge_pairwise
from invreg.core.saving import saved

_PENALTIES = np.logspace(-13, 4, 171)
_FEWEST_IN_CELL = 3


def squared_distances(points: Array, centers: Array) -> Array:
    """From each point (rows) to each centre (columns)."""
    from scipy.spatial.distance import cdist

    return np.asarray(cdist(points, centers, "sqeuclidean"))


def representatives(points: Array, limit: int = 5000, counts: Array | None = None) -> Array:
    """The positions of at most `limit` cases."""
    return sample_positions(points, limit=limit, counts=counts)


def choose_centers(points: Array, count: int) -> Array:
    """The means of at most `count` cells of neighbouring points, whatever their order."""
    return cell_means(points, _spread_seeds(points, count))


def cell_means(points: Array, seeds: Array) -> Array:
    """The mean of the points that are nearest to each seed.

    Centres are saved with the results, so a cell of fewer than three points is shared out among
    its neighbours, and no centre gives a row away.
    """
    # Rounding keeps rounding errors from deciding between two seeds that are equally near.
    distances = squared_distances(points, seeds).round(7)
    cells = distances.argmin(axis=1)
    while True:
        sizes = np.bincount(cells, minlength=len(seeds))
        smallest = np.where(sizes > 0, sizes, len(points) + 1).argmin()
        if sizes[smallest] >= min(_FEWEST_IN_CELL, len(points)):
            return np.asarray(
                group_sums(points, cells, len(seeds))[sizes > 0] / sizes[sizes > 0, None]
            )
        moved = np.flatnonzero(cells == smallest)
        sizes[smallest] = 0
        cells[moved] = np.where(sizes > 0, distances[moved], np.inf).argmin(axis=1)


def _spread_seeds(points: Array, count: int) -> Array:
    """At most `count` of the points.

    Half follow the quantiles of the first coordinate, and so the density. Each of the others is
    the point then farthest from any centre, so that the tails and the gaps are covered too.
    """
    # Rounding lets copies of a point that differ only by rounding errors count as one.
    distinct = np.unique(points.round(9), axis=0)
    if len(distinct) <= count:
        return distinct
    first = np.linspace(0, len(distinct) - 1, count // 2).astype(np.intp)
    return np.asarray(distinct[farthest_points(distinct, list(first), count)])


def farthest_points(points: Array, chosen: list[int], count: int) -> list[int]:
    """Extend `chosen` to at most `count` positions, each the point farthest from those before."""
    gaps = squared_distances(points, points[chosen]).min(axis=1)
    coordinates = np.ascontiguousarray(points.T)
    while len(chosen) < count and (widest := gaps.max()) > 1e-16:
        # The first of those that tie but for rounding.
        chosen.append(int((gaps >= widest * (1 - 1e-9)).argmax()))
        offsets = coordinates - coordinates[:, chosen[-1], None]
        np.minimum(gaps, np.einsum("ji,ji->i", offsets, offsets), out=gaps)
    return chosen


@saved("spline")
@dataclass(frozen=True, eq=False)
class Spline:
    """A plane plus a mixture of cubed distances to some centres, for each of several responses.

    Far from the data it grows no faster than a plane. In one variable it is a natural cubic spline.
    """

    centers: Array
    intercepts: Array
    slopes: Array
    loadings: Array

    def __call__(self, points: Array) -> Array:
        bends = _cubed_distances(points, self.centers) @ self.loadings
        return np.asarray(self.intercepts + points @ self.slopes + bends)


def fit_spline(
    points: Array,
    responses: Array,
    weights: Array | None,
    counts: Array | None = None,
    size: float | None = None,
) -> Spline:
    """Smooth each column of `responses` over points whose coordinates have variance about 1.

    Each response gets the penalty that maximises its restricted likelihood. `weights` include
    any `counts`, and `size` is the number of independent cases that the rows are worth.
    """
    d = points.shape[1]
    count = 40 if d == 1 else 120 if d == 2 else 200
    centers = choose_centers(points[representatives(points, counts=counts)], count)
    mixing, origin = roughness_basis(centers), responses.mean(axis=0)

    def take_moments(block: Block) -> Moments:
        at, values = block.values[:, :d], block.values[:, d:] - origin
        columns = np.hstack([at, _cubed_distances(at, centers) @ mixing, values])
        return Moments.of(replace(block, values=columns))

    rows = LocalRows(Columns.join([Columns.of(points), Columns.of(responses)]), weights=weights)
    moments = merge_pairwise(map(take_moments, rows.blocks(size=block_size(4 * count))), add)
    mean, cov, k = moments.means[0], moments.scatter / moments.weights[0], mixing.shape[1]
    on_plane = np.linalg.lstsq(cov[:d, :d], cov[:d, d:], rcond=1e-12)[0]
    rest = cov[d:, d:] - cov[d:, :d] @ on_plane
    bends = _ridge(rest, k, (size or effective_size(weights, len(points))) - d - 1)
    slopes = on_plane[:, k:] - on_plane[:, :k] @ bends
    intercepts = origin + mean[d + k :] - mean[:d] @ slopes - mean[d : d + k] @ bends
    return Spline(centers, intercepts, slopes, mixing @ bends)


def smooth_curve(x: Array, y: Array, weights: Array | None) -> tuple[Array, Array]:
    """Return a grid over `x`, short of its sparse ends, and the smooth of `y` on it."""
    some = representatives(x[:, None], 50_000)
    x, y, weights = x[some], y[some], None if weights is None else weights[some]
    low, high = np.quantile(x, [0.002, 0.998])
    grid, mean, scale = np.linspace(low, high, 200), x.mean(), x.std() or 1.0
    spline = fit_spline((x[:, None] - mean) / scale, y[:, None], weights)
    return grid, spline((grid[:, None] - mean) / scale)[:, 0]


def effective_size(weights: Array | None, nobs: int) -> float:
    """Kish's number of equally weighted rows that are worth as much."""
    return nobs if weights is None else float(weights.sum() ** 2 / (weights @ weights))


def roughness_basis(centers: Array) -> Array:
    """The mixtures of cubed distances whose roughness is the sum of their squared coefficients."""
    plane = np.column_stack([np.ones(len(centers)), centers])
    free = np.linalg.qr(plane, mode="complete")[0][:, plane.shape[1] :]
    roughness, vectors = np.linalg.eigh(free.T @ _cubed_distances(centers, centers) @ free)
    keep = roughness > 1e-13 * roughness.max(initial=0)
    return np.asarray(free @ vectors[:, keep] / np.sqrt(roughness[keep]))


def _ridge(cov: Array, k: int, df: float) -> Array:
    """Ridge coefficients of the later columns on the first `k`, from their covariance matrix."""
    spectrum, vectors = np.linalg.eigh(cov[:k, :k])
    spectrum, signals = spectrum.clip(0), vectors.T @ cov[:k, k:]
    penalties = reml_penalties(spectrum, signals, np.diag(cov)[k:], df)
    return np.asarray(vectors @ (signals / (spectrum[:, None] + penalties)))


def reml_penalties(spectrum: Array, signals: Array, totals: Array, df: float | None) -> Array:
    """The ridge penalty of each response that maximises its restricted likelihood.

    `spectrum` holds the eigenvalues of X'X, `signals` is X'Y along its eigenvectors, and `totals`
    is the diagonal of Y'Y. The error variance is estimated on `df` degrees of freedom, or is 1
    if that is None.
    """
    penalties = _PENALTIES[:, None] * spectrum.max(initial=1e-12)
    deviance = totals - (1 / (spectrum + penalties)) @ signals**2
    if df is not None:
        floor = 1e-12 * np.abs(totals) + np.finfo(float).tiny
        deviance = max(df, 0) * np.log(np.maximum(deviance, floor))
    deviance += np.log1p(spectrum / penalties).sum(axis=1, keepdims=True)
    return np.asarray(penalties[deviance.argmin(axis=0), 0])


def _cubed_distances(points: Array, centers: Array) -> Array:
    squares = squared_distances(points, centers)
    squares *= np.sqrt(squares)
    return squares
