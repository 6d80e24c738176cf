"""What a pass does with a block of rows: reweighting it, and summing its scores.

A row's regressors for the curve are a few numbers that belong to its own piece of z, so their
products are summed piece by piece, in time that does not grow with the pieces.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
from scipy.sparse import csc_array, csr_array

from invreg.core.arrays import Array
from invreg.core.errors import NotAvailable
from invreg.core.moments import group_sums
from invreg.core.rows import Block, LocalRows, Rows, add

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class WorkingBlock(Block):
    """Rows whose `weights` are the case weights times precisions, as a GLM's working rows are."""

    sampling: Array | float = 1.0
    """The case weights alone."""


def absorbed_levels(block: Block) -> Array:
    """Return each row's level of the absorbed factor. The strata are taken by ``by=``."""
    assert block.slices is not None, "a factor is absorbed"
    return block.slices


def sampling_weights(block: Block) -> Array | float:
    """Return the part of `each_weight` that says nothing of the rows' variances."""
    if isinstance(block, WorkingBlock):
        return block.sampling
    return 1.0 if block.weights is None else block.each_weight


def with_precisions(block: Block, values: Array, precisions: Array) -> WorkingBlock:
    """Return a block's rows with other values, and with their weights times `precisions`."""
    weights = precisions if block.weights is None else precisions * block.weights
    labels = block.strata, block.slices, block.counts, block.clusters, block.crossed
    return WorkingBlock(values, weights, *labels, sampling_weights(block))


class MappedRows(Rows):
    """Other rows, with each block changed by a function."""

    def __init__(
        self, rows: Rows, change: Callable[[Block], Block], centre: Array, resolution: Array
    ) -> None:
        self._rows, self._change = rows, change
        self._centre, self._resolution = centre, resolution
        self.nobs, self.n_cells, self.n_clusters = rows.nobs, rows.n_cells, rows.n_clusters
        self.n_crossed = rows.n_crossed

    @property
    def resolution(self) -> Array:
        return self._resolution

    def centre(self) -> Array:
        return self._centre

    def reduce(
        self,
        function: Callable[[Block], T],
        merge: Callable[[T, T], T] = add,
        origin: Array | None = None,
    ) -> T:
        return self._rows.reduce(partial(_changed, self._change, origin, function), merge)

    def local(self, purpose: str) -> LocalRows:
        raise NotAvailable(f"{purpose} needs the rows as they were given.")


def _changed(
    change: Callable[[Block], Block],
    origin: Array | None,
    function: Callable[[Block], T],
    block: Block,
) -> T:
    block = change(block)
    if origin is not None:
        np.subtract(block.values, origin, out=block.values)
    return function(block)


Meat = tuple[Array, Array]
"""Pieces × regressors × (regressors, then linear columns); and linear columns × linear columns."""


@dataclass(frozen=True, eq=False)
class Swept:
    """A block with the curve, and any absorbed factor, swept out of its other columns."""

    pieces: Array
    """The piece of z that each row lies in."""
    codes: Array | None
    """`pieces`; or None under an absorbed factor, where a row has regressors in every piece."""
    regressors: Array
    residuals: Array
    curve_leverage: Array
    """For a row of weight 1."""
    leverage: Array
    """The same, with that of the absorbed factor."""

    def design(self, n_pieces: int) -> Array | csr_array:
        """Return the regressors with columns for every piece."""
        if self.codes is None or n_pieces == 1:
            return self.regressors
        return spread_out(self.codes, self.regressors, n_pieces)


def score_products(
    swept: Swept | None, n_pieces: int, linear: Array, counts: Array, scores: Array
) -> Meat:
    """Sum, over independent cases, the products of their terms in the normal equations.

    A case's term is its regressors and its `linear` columns times its score, which is its weight
    times its residual. A row stands for `counts` cases. Without `swept`, the curve is left out.
    """
    products = counts * scores**2
    scaled = linear * np.sqrt(products)[:, None]
    square = scaled.T @ scaled
    if swept is None:
        return np.empty(0), square
    every = np.hstack([swept.regressors, linear])
    return piece_products(swept.codes, swept.regressors, every, products, n_pieces), square


def sums_within(
    codes: Array, n_groups: int, values: Array | csr_array, weights: Array
) -> csc_array:
    """Sum weighted rows within groups, in a form whose size does not grow with those left out."""
    present, own = np.unique(codes, return_inverse=True)
    if isinstance(values, np.ndarray):
        sums = csc_array(group_sums(values, own, len(present), weights))
    else:
        members = csc_array((weights, own, np.arange(len(own) + 1)), shape=(len(present), len(own)))
        sums = csc_array(members.tocsr() @ values)
    return csc_array((sums.data, present[sums.indices], sums.indptr), (n_groups, sums.shape[1]))


def cluster_products(curve: csc_array, columns: Array, n_pieces: int) -> Meat:
    """Do `score_products` for independent clusters, given the sums of their rows' terms."""
    width = curve.shape[1] // n_pieces
    if n_pieces == 1:
        own = (curve.T @ curve).toarray()[None]
    else:
        parts = [curve[:, power::width] for power in range(width)]
        own = np.array([[np.ravel(a.multiply(b).sum(axis=0)) for a in parts] for b in parts]).T
    cross = (curve.T @ columns).reshape(n_pieces, width, columns.shape[1])
    return np.concatenate([own, cross], axis=2), columns.T @ columns


def piece_products(
    codes: Array | None, powers: Array, values: Array, weights: Array, n_pieces: int
) -> Array:
    """Sum weight × powers' × values within pieces, giving pieces × powers × columns."""
    weighted = powers * weights[:, None]
    if codes is None:
        return np.asarray(weighted.T @ values)[None]
    sums: Array = spread_out(codes, weighted, n_pieces).T @ values
    return sums.reshape(n_pieces, powers.shape[1], values.shape[1])


def spread_out(codes: Array, powers: Array, n_pieces: int) -> csr_array:
    """Return rows × (pieces · powers): each row has its powers in the columns of its piece."""
    nrows, width = powers.shape
    columns = np.arange(n_pieces * width, dtype=np.int32).reshape(-1, width).take(codes, axis=0)
    starts = np.arange(0, powers.size + 1, width, dtype=np.int32)
    return csr_array((powers.ravel(), columns.ravel(), starts), shape=(nrows, n_pieces * width))
