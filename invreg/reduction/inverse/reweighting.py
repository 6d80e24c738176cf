"""The fit again under other row weights, from sums alone: for the bootstrap and for influence.

Everything here is in the coordinates of the fit's own variates, ``(x - mean) @ subspace.vectors``.
In them the covariance is the identity, and the estimated directions are the leading axes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from invreg.core.arrays import Array
from invreg.core.resampling import Resampler
from invreg.core.rows import Block, Rows
from invreg.reduction.analysis.influence import MOST_EXACT
from invreg.reduction.common.variates import Variates
from invreg.stats.bundles import bundle_sums, count_bundles, count_units
from invreg.stats.leverage import one_minus_leverage
from invreg.stats.quadratic_form import squares
from invreg.stats.subspaces import largest_sine, largest_singular_value

# A resample can lose all the rows in which a column varies. This leaves that column unused.
RIDGE = 1e-12
# With more sums than this, solving 999 resamples takes over a second.
_MOST_SUMS = 2**13
_FEWEST_EXACT, _EXACT_WORK = 8, 2e8
"""Influence is exact for so many rows, or for more until it has taken so many products."""


class Reweighting(ABC):
    """An estimator as a function of one matrix of sums, Σ w left right', over its rows."""

    eigenvalues: Array
    """All p eigenvalues of the kernel."""
    signed: ClassVar[bool] = False
    """Whether directions are ranked by their eigenvalues' absolute sizes."""

    def __init__(self, rows: Rows, maps: Variates) -> None:
        self.rows, self.maps, self.origin, self.p = rows, maps, maps.origin, len(maps.cross)

    def variates(self, block: Block) -> Block:
        """Turn rows, less `origin`, into the predictors' variates, then any uncoded others."""
        z, v = self.maps.read(block)
        return replace(block, values=z if self.maps.coded else np.hstack([z, v.values]))

    @abstractmethod
    def factors(self, block: Block) -> tuple[Array, Array]:
        """Return `left` and `right` for a block of variates."""

    @abstractmethod
    def kernels(self, sums: Array) -> tuple[Array, Array]:
        """From a stack of sums, return the whiteners and the kernels in whitened coordinates."""

    @abstractmethod
    def influence(self, block: Block, d: int) -> Array:
        """Return how each row turns the first `d` directions towards the rest: rows × rest × d.

        With kernel K and covariance S, it is the derivative of K - λ S in the row's share of the
        weight, where λ is the eigenvalue of the direction that is turned.
        """

    @property
    def is_large(self) -> bool:
        """Whether the sums are so many that resamples are solved to first order only."""
        return self.shape[0] * self.shape[1] > _MOST_SUMS

    def turns(self, block: Block, d: int) -> Array:
        """The derivatives of the first `d` directions in each row's share: rows × rest × d."""
        gaps = self.eigenvalues[:d] - self.eigenvalues[d:, None]
        return np.asarray(self.influence(block, d) / np.where(gaps == 0, RIDGE, gaps))

    def leverage(self, block: Block, columns: slice | None = None) -> Array:
        """A case's leverage among the predictors, or among other `columns` of variates."""
        lengths = squares(block.values[:, columns or slice(self.p)])
        weights = block.each_weight
        strata = 0 if self.maps.strata is None else self.maps.strata[block.cells]
        return np.asarray(weights / self.maps.totals[strata] + weights * lengths / self.rows.nobs)

    def response_leverage(self, block: Block) -> Array:
        """Each row's leverage in a basis of the response, if the estimator has one."""
        return np.zeros(len(block.values))

    def read(self, positions: Array) -> Block:
        """Return the variates of some rows, or on Dask of some of the specimen's."""
        return self.variates(self.rows.specimen().read(positions, self.origin))

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The shape of the matrix of sums."""
        left, right = self.factors(self.read(np.arange(1)))
        return left.shape[1], right.shape[1]

    @cached_property
    def total(self) -> Array:
        """The sums of the fit itself, with weights that add up to 1."""
        return self.rows.reduce(self._sums, origin=self.origin, width=self.shape[0])

    def _sums(self, block: Block) -> Array:
        left, right = self.factors(self.variates(block))
        return np.asarray(left.T @ (right * (block.case_weights / self.rows.nobs)[:, None]))

    def without(self, block: Block) -> Array:
        """Return the sums without one case of each row of a block of variates in turn."""
        left, right = self.factors(block)
        right = right * (block.each_weight / self.rows.nobs)[:, None]
        return np.asarray(self.total - left[:, :, None] * right[:, None, :])

    def directions(self, sums: Array, d: int) -> Array:
        """Return the leading directions for each of a stack of sums, as stack × p × d."""
        whiteners, kernels = self.kernels(sums)
        values, vectors = np.linalg.eigh(kernels)
        leading = np.argsort(-np.abs(values) if self.signed else -values, axis=-1)[:, None, :d]
        return np.asarray(whiteners @ np.take_along_axis(vectors, leading, axis=-1))

    def resampler(self, d: int, generator: np.random.Generator, linear: bool = False) -> Resampler:
        """Return the leading `d` directions under other weights of some bundles of the rows.

        If `linear`, they are the estimate plus the sum of the rows' `turns`, times the changes in
        their shares. That takes (p - d) d sums in place of p² or more, and no eigenproblem.
        """
        shape = (1, (self.p - d) * d) if linear else self.shape
        cells = shape[0] * shape[1]
        count = count_bundles(count_units(self.rows), cells, "Resampling")

        def factors(block: Block) -> tuple[Array, Array]:
            block = self.variates(block)
            if not linear:
                return self.factors(block)
            # As in HC2, since fitting shrinks a row's residual by √(1 - h).
            inflation = one_minus_leverage(self.leverage(block))[:, None] ** -0.5
            return inflation, self.turns(block, d).reshape(len(inflation), -1)

        if linear:  # What `turns` needs of all the rows is worked out now, and not in each run.
            self.turns(self.read(np.arange(1)), d)
        table = bundle_sums(self.rows, self.origin, factors, shape, count, generator)
        total = 0 if linear else self.total if self.rows.counted else table.sum(axis=0)

        def directions(times: Array) -> Array:
            sums, size = total + np.tensordot(times - 1, table, 1), len(times)
            if not linear:
                return self.directions(sums, d)
            estimate = np.broadcast_to(np.eye(d), (size, d, d))
            return np.concatenate([estimate, sums.reshape(size, -1, d)], axis=1)

        # Fewer than a few dozen resamples at a time would wait on reading the table.
        floats = max(min(cells + count, 2**14), cells // 8)
        return Resampler(count, directions, floats, linear)

    def distances(self, d: int, refitted: Callable[[int], float]) -> tuple[Array, Array]:
        """Return how far the directions move without each row, and the rows' leverages.

        The sums are downdated exactly for as many rows as is cheap: those with the largest
        first-order distances and leverages. The rest keep their first-order distances.
        """
        rows, cells = self.rows.local("Influence"), self.shape[0] * self.shape[1]
        distance, leverage, either = rows.stack(partial(self._first_order, d), self.origin).T.copy()
        count = int(np.clip(_EXACT_WORK // (cells * self.p), _FEWEST_EXACT, MOST_EXACT))
        chosen = np.arange(rows.nrows)
        if count < rows.nrows:
            chosen = np.union1d(_largest(distance, count), _largest(either, count // 4))
        for some in np.array_split(chosen, min(len(chosen), 1 + len(chosen) * cells // 2**19)):
            moved = np.linalg.qr(self.directions(self.without(self.read(some)), d))[0]
            distance[some] = largest_sine(np.eye(self.p, d), moved)
        wild = either > 1 - 1e-7
        if rows.cells is not None:  # A row alone in its group is fitted exactly, but is tame.
            wild &= np.bincount(rows.cells, rows.counts)[rows.cells] > 1
        for row in np.flatnonzero(wild)[:_FEWEST_EXACT].tolist():
            # So far out that the sums keep no digits of the others' variation.
            if not np.isnan(exact := refitted(row)):
                distance[row] = exact
        return distance, leverage

    def _first_order(self, d: int, block: Block) -> Array:
        block = self.variates(block)
        leverage, tangent = self.leverage(block), largest_singular_value(self.turns(block, d))
        tangent *= block.each_weight / self.rows.nobs / one_minus_leverage(leverage)
        either = np.maximum(leverage, self.response_leverage(block))
        return np.column_stack([tangent / np.hypot(1, tangent), leverage, either])


def _largest(values: Array, count: int) -> Array:
    return np.argpartition(values, -count)[-count:]


def whitener(covariances: Array) -> Array:
    """For each of a stack of covariance matrices, a W that makes W'SW the identity."""
    ridged = covariances + RIDGE * np.eye(covariances.shape[-1])
    try:
        return np.asarray(np.linalg.inv(np.linalg.cholesky(ridged)).swapaxes(-1, -2))
    except np.linalg.LinAlgError:  # Rounding has outweighed the ridge in a singular resample.
        values, vectors = np.linalg.eigh(ridged)
        return np.asarray(vectors / np.sqrt(np.maximum(np.abs(values), RIDGE))[..., None, :])


def outer(first: Array, second: Array) -> Array:
    """The outer product of each row of one matrix with the same row of another."""
    return np.asarray(first[..., :, None] * second[..., None, :])
