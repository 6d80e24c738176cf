"""Weighted, grouped, mergeable moments, and their reduction to a small square root."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
from scipy.sparse import csc_array

from invreg.core.arrays import Array
from invreg.core.limits import check_cells
from invreg.core.rows import Block, Rows
from invreg.core.saving import saved

# Cross-products lose about log10(VIF) digits. Past this, a second pass wins them back.
_MAX_INFLATION = 1e5


def group_sums(
    values: Array, codes: Array | None, n_groups: int, weights: Array | None = None
) -> Array:
    """Sum the (weighted) rows of a matrix within groups, giving groups × columns."""
    nrows = len(values)
    weights = np.ones(nrows) if weights is None else weights
    if codes is None:
        return np.asarray(weights @ values)[None]
    layout = (weights, codes.astype(np.int32), np.arange(nrows + 1, dtype=np.int32))
    return np.asarray(csc_array(layout, shape=(n_groups, nrows)) @ values)


def indicators(codes: Array | int | None, nrows: int, n_groups: int) -> Array:
    """Return rows × groups, with a 1 in each row's group. With no codes, that is the first."""
    columns = np.zeros((nrows, n_groups))
    columns[np.arange(nrows), 0 if codes is None else codes] = 1
    return columns


def group_products(values: Array, codes: Array, n_groups: int) -> Array:
    """Return each group's cross-product matrix, as groups × columns × columns."""
    products = np.zeros((n_groups, values.shape[1], values.shape[1]))
    order = np.argsort(codes, kind="stable")
    by_row = values.flags.c_contiguous
    values = values.take(order, axis=0) if by_row else values.T.take(order, axis=1).T
    start = 0
    for group, stop in enumerate(np.bincount(codes, minlength=n_groups).cumsum().tolist()):
        if stop > start:
            np.matmul(values[start:stop].T, values[start:stop], out=products[group])
        start = stop
    return products


@dataclass(frozen=True, eq=False)
class Moments:
    """Weighted sums about a common origin near the mean. Those of two sets of rows add up."""

    counts: Array
    """Cases in each group."""
    weights: Array
    """Weight of each group."""
    sums: Array
    """Groups × columns."""
    products: Array
    """Cross-products over all rows, or a stack of them with a matrix for each group."""

    @staticmethod
    def of(block: Block, n_groups: int = 1, by_group: bool = False) -> "Moments":
        """Take the moments of one block, overwriting its values."""
        values, codes, root = block.values, block.cells, None
        if codes is None:
            counts = np.array([len(values) if block.counts is None else block.counts.sum()])
        else:
            counts = np.bincount(codes, block.counts, n_groups).astype(np.int64)
        weights = counts.astype(float)
        if block.weights is not None:
            weights = group_sums(block.weights[:, None], codes, n_groups)[:, 0]
            root = np.sqrt(block.weights)
            values *= root[:, None]
        if by_group and codes is not None:
            products = group_products(values, codes, n_groups)
        else:
            products = (values.T @ values)[None] if by_group else values.T @ values
        return Moments(counts, weights, group_sums(values, codes, n_groups, root), products)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.counts + other.counts,
            self.weights + other.weights,
            self.sums + other.sums,
            self.products + other.products,
        )

    @property
    def means(self) -> Array:
        """Group means about the origin; zero for an empty group."""
        return np.asarray(self.sums / np.where(self.counts > 0, self.weights, 1.0)[:, None])

    @property
    def total_products(self) -> Array:
        return self.products.sum(axis=0) if self.products.ndim == 3 else self.products

    @property
    def scatter(self) -> Array:
        """Cross-products about the group means, pooled over the groups."""
        return np.asarray(self.total_products - self.sums.T @ self.means)


@saved("compressed")
@dataclass(frozen=True, eq=False)
class Compressed:
    """A few rows with the same first and second moments as the data.

    Least squares on `root` gives what least squares on the rows, centred within their groups,
    would give, and as accurately as a QR decomposition of them.
    """

    origin: Array
    """A point near the mean. Means are kept relative to it, so that large offsets cost nothing."""
    counts: Array
    weights: Array
    means: Array
    """Groups × columns, relative to `origin`."""
    root: Array
    """A square matrix whose cross-products are the pooled within-group scatter."""
    noise: Array
    """The length of each column's rounding error, below which variation means nothing."""
    group_scatter: Array | None = None
    """Each group's scatter matrix, if asked for, in the coordinates `frame` maps back from."""
    frame: Array | None = None

    revealing: ClassVar = ("origin", "means", "root", "noise", "group_scatter", "frame")

    @property
    def mean(self) -> Array:
        """The overall mean, relative to `origin`."""
        return np.asarray(self.weights @ self.means / self.weights.sum())

    def stratum_means(self, strata: Array | None) -> Array:
        """For each group, the mean of the stratum that it lies in; `strata` maps the two."""
        if strata is None:
            return self.mean[None].repeat(len(self.weights), axis=0)
        totals = np.bincount(strata, self.weights)
        sums = group_sums(self.means, strata, len(totals), self.weights)
        return np.asarray(sums[strata] / totals[strata, None])

    def between(self, strata: Array | None = None) -> Array:
        """A row a group, whose cross-products are the scatter between groups within strata."""
        centre = self.mean if strata is None else self.stratum_means(strata)
        return np.asarray(np.sqrt(self.weights)[:, None] * (self.means - centre))

    def total_root(self, strata: Array | None = None) -> Array:
        """`root` above `between`: rows with the scatter about the overall (or strata) means."""
        return np.concatenate([self.root, self.between(strata)])

    def group_covariances(self, vectors: Array) -> Array:
        """Each group's covariance matrix of ``columns @ vectors``, with its weight as divisor."""
        assert self.group_scatter is not None, "compress(by_group=True) keeps these"
        vectors = vectors if self.frame is None else self.frame @ vectors
        covariances: Array = vectors.T @ self.group_scatter @ vectors
        return covariances / self.weights[:, None, None]


def compress(
    rows: Rows,
    by_group: bool = False,
    prepare: Callable[[Block], Block] | None = None,
    origin: Array | None = None,
) -> Compressed:
    """Reduce rows to their moments in one pass, or in two if they are ill-conditioned.

    `prepare` may change each block's values, less `origin`, before its moments are taken.
    """
    n_groups, resolution = rows.n_cells, rows.resolution
    if by_group:
        check_cells(
            4 * n_groups * len(resolution) ** 2,
            f"A covariance matrix of {len(resolution):,} columns in each of {n_groups:,} slices",
            "Use fewer slices or predictors.",
        )
    origin = rows.centre() if origin is None else origin
    take = partial(_block_moments, n_groups=n_groups, by_group=by_group, prepare=prepare)
    with np.errstate(over="ignore", invalid="ignore"):
        moments = rows.reduce(take, origin=origin)
    squares = moments.total_products.diagonal()
    noise = rounding_noise(resolution, rows.nobs, origin, squares)
    means, frame = moments.means, None
    scale = np.sqrt(np.where(squares > 0, squares, 1.0))
    scaled = moments.scatter / scale / scale[:, None]
    root = safe_cholesky(scaled)
    if root is not None:
        root = root * scale
    else:
        values, vectors = np.linalg.eigh(scaled)
        lengths = np.sqrt(np.maximum(values, 1e-14 * len(values)))
        precondition = vectors / lengths / scale[:, None]
        frame = (vectors * lengths).T * scale
        moments = rows.reduce(partial(take, means=means, precondition=precondition), origin=origin)
        values, vectors = np.linalg.eigh(moments.scatter)
        root = (vectors * np.sqrt(np.maximum(values, 0))).T @ frame
        root[:, squares == 0] = 0
        means = means + moments.means @ frame * (squares > 0)
    group_scatter = None
    if by_group:
        group_scatter = moments.products - moments.sums[:, :, None] * moments.means[:, None, :]
    return Compressed(
        origin, moments.counts, moments.weights, means, root, noise, group_scatter, frame
    )


def rounding_noise(resolution: Array, nobs: int, origin: Array, squares: Array) -> Array:
    """Return the length of each column's rounding error, from its squares about `origin`."""
    if (
        not np.isfinite(squares).all()
        or ((origin != 0) & (abs(origin) + squares**0.5 < 1e-140)).any()
    ):
        raise ValueError("Some values are too large or too small to be squared. Rescale them.")
    spread = np.sqrt(squares)
    return np.asarray(resolution * np.hypot(np.sqrt(nobs) * origin, spread) + 1e-13 * spread)


def _block_moments(
    block: Block,
    n_groups: int,
    by_group: bool,
    prepare: Callable[[Block], Block] | None,
    means: Array | None = None,
    precondition: Array | None = None,
) -> Moments:
    if prepare is not None:
        block = prepare(block)
    if means is not None and precondition is not None:
        values = block.values
        values -= means if block.cells is None else means.take(block.cells, axis=0)
        block = replace(block, values=values @ precondition)
    return Moments.of(block, n_groups, by_group)


def safe_cholesky(scaled: Array) -> Array | None:
    """Return the upper Cholesky factor, or None if it would not be accurate."""
    try:
        lower = np.linalg.cholesky(scaled)
    except np.linalg.LinAlgError:
        return None
    inverse = np.linalg.inv(lower)
    return lower.T if (inverse * inverse).sum(axis=0).max() <= _MAX_INFLATION else None
