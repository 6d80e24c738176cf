"""SAVE, directional regression and pHd under other row weights."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from invreg.core.arrays import Array
from invreg.core.limits import check_cells
from invreg.core.moments import indicators
from invreg.core.rows import Block, Rows
from invreg.reduction.common.variates import Variates
from invreg.reduction.inverse.reweighting import RIDGE, Reweighting, outer, whitener
from invreg.reduction.second_moment.hessian_tests import HessianTests
from invreg.reduction.second_moment.slice_moments import SliceMoments
from invreg.stats.leverage import one_minus_leverage


class SlicedReweighting(Reweighting):
    """An estimator whose kernel is a function of the slices' means and covariance matrices."""

    def __init__(
        self, rows: Rows, maps: Variates, moments: SliceMoments, kernel: Callable[..., Array]
    ) -> None:
        super().__init__(rows, maps)
        self.moments, self.kernel = moments, kernel
        self.eigenvalues = kernel(moments).diagonal()

    def factors(self, block: Block) -> tuple[Array, Array]:
        right = _with_ones(block.values)
        slices = indicators(block.cells, len(right), self.rows.n_cells)
        return outer(slices, right).reshape(len(right), -1), right

    def kernels(self, sums: Array) -> tuple[Array, Array]:
        slices = sums.reshape(len(sums), -1, self.p + 1, self.p + 1)
        (means, covariances), weights = _mean_and_covariance(slices), slices[..., -1, -1]
        shares = weights / weights.sum(axis=1, keepdims=True)
        raw = SliceMoments(shares, means, covariances, self.moments.strata)
        raw = replace(raw, means=means - raw.within @ means)
        whiteners = whitener(raw.average(covariances + raw.outer_means))
        covariances += RIDGE * np.eye(self.p)
        whitened = whiteners.swapaxes(1, 2)[:, None] @ covariances @ whiteners[:, None]
        moments = replace(raw, means=raw.means @ whiteners, covariances=whitened)
        return whiteners, self.kernel(moments)

    def _by_group(self, block: Block, matrices: Array) -> Array:
        """Multiply each row by the matrix of its slice, which is the same throughout a group."""
        z, strata = block.values, self.moments.strata
        if strata is None:
            return np.tensordot(z, matrices[0], 1)
        images = np.empty((len(z), *matrices.shape[2:]))
        for group, first in enumerate(np.unique(strata, return_index=True)[1]):
            rows = strata[block.cells] == group
            images[rows] = np.tensordot(z[rows], matrices[first], 1)
        return images

    def _through_slices(self, block: Block, matrices: Array, d: int) -> tuple[Array, Array]:
        """With a matrix A for each slice: each row's own Az, and the average of Az (Az)'."""
        z = block.values
        own, average = np.empty_like(z), np.zeros((len(z), self.p - d, d))
        for code, (share, matrix) in enumerate(zip(self.moments.shares, matrices, strict=True)):
            image = z @ matrix
            np.copyto(own, image, where=np.equal(np.asarray(block.cells), code)[:, None])
            average += outer(image[:, d:], share * image[:, :d])
        return own, average


class SaveReweighting(SlicedReweighting):
    def influence(self, block: Block, d: int) -> Array:
        moments, z, codes = self.moments, block.values, block.cells
        gaps = moments.baselines - moments.covariances
        mean_gaps = moments.group_average(gaps)
        own, average = self._through_slices(block, gaps, d)
        own -= np.einsum("hjk,hk->hj", gaps, moments.means)[codes]
        constant = _symmetric(moments.baselines @ (gaps - mean_gaps)) - gaps @ gaps
        total: Array = constant[:, d:, :d][codes] - average
        total += _both_ways(z, self._by_group(block, mean_gaps), d)
        total -= _both_ways(z - moments.means[codes], own, d)
        total -= outer(z[:, d:], z[:, :d] * self.eigenvalues[:d])
        return total


class DirectionalReweighting(SlicedReweighting):
    def influence(self, block: Block, d: int) -> Array:
        moments, z, codes = self.moments, block.values, block.cells
        squares = moments.outer_means
        gaps, between = moments.covariances + squares - moments.baselines, moments.average(squares)
        trace = np.trace(between)
        # The part of the slices' second moments, which also move with their group's mean.
        own, average = self._through_slices(block, gaps, d)
        constant = gaps @ gaps + _symmetric(moments.baselines @ gaps)
        total: Array = -constant[:, d:, :d][codes] - average
        images = moments.within @ np.einsum("hjk,hk->hj", gaps, moments.means)
        total += _both_ways(z, own - images[codes], d)
        shifts = np.einsum("hk,hlj->hlkj", moments.means[:, d:], gaps[:, :, :d])
        shifts += np.einsum("hj,hlk->hlkj", moments.means[:, :d], gaps[:, :, d:])
        total -= self._by_group(block, np.tensordot(moments.within, shifts, 1))
        # The part of the slices' means.
        m, image = moments.means[codes], z @ between
        mean_image = (moments.means @ between + trace * moments.means)[codes]
        total += _both_ways(z - m, mean_image, d) + _both_ways(m, image, d)
        total += trace * outer(m[:, d:], m[:, :d]) - outer(image[:, d:], image[:, :d])
        stretch = ((2 * z - m) * m - z * image).sum(axis=1) - trace
        total += stretch[:, None, None] * between[d:, :d] - (between @ between)[d:, :d]
        return np.asarray(2 * total - outer(z[:, d:], z[:, :d] * self.eigenvalues[:d]))


class HessianReweighting(Reweighting):
    """pHd. New weights change the fit behind the scores, which acts through third moments.

    Those are kept at the whole sample's values. That is exact for a row left out, and right to
    first order in a resample.
    """

    signed = True

    def __init__(self, fit: HessianTests) -> None:
        super().__init__(fit.rows, fit.variates)
        self.hessian, self.eigenvalues = fit.hessian, fit.curvatures
        self._leading = np.empty((0, self.p + 1, self.p + 1))
        # The scores are residuals on the last so many of the variates and the constant.
        self.fitted = slice(0 if fit.hessian.residuals else self.p, None)

    def factors(self, block: Block) -> tuple[Array, Array]:
        right, scores = _with_ones(block.values[:, :-1]), block.values[:, -1:]
        return np.hstack([right, scores * right, scores]), right

    def _third_moments(self, combinations: Array) -> Array:
        """Σ w (c'x) xx' / n for each row c of `combinations`, where x is the variates and 1."""
        return self.rows.reduce(partial(self._block_moments, combinations), origin=self.origin)

    def _block_moments(self, combinations: Array, block: Block) -> Array:
        columns = np.asfortranarray(_with_ones(self.variates(block).values[:, :-1]))
        factors = combinations @ columns.T * (block.case_weights / self.rows.nobs)
        return np.array([(columns.T * factor) @ columns for factor in factors])

    @cached_property
    def _tensor(self) -> Array:
        """The third moments of each regressor."""
        check_cells((self.p + 1) ** 3, "Reweighting pHd", "Use fewer predictors.")
        return self._third_moments(np.eye(self.p + 1)[self.fitted])

    def _through_fit(self, slopes: Array) -> Array:
        """What each of a stack of changes in the scores' regression takes from Σ w r xx' / n."""
        if len(slopes) < slopes.shape[1] and self.is_large and "_tensor" not in vars(self):
            return self._third_moments(slopes @ np.eye(self.p + 1)[self.fitted])
        return np.tensordot(slopes, self._tensor, 1)

    def without(self, block: Block) -> Array:
        sums, side = super().without(block), self.p + 1
        weights = block.each_weight / self.rows.nobs
        z, scores = block.values[:, :-1], block.values[:, -1]
        # The row leaves with its deleted residual, e / (1 - h).
        excess = weights * scores * (1 / one_minus_leverage(self.hessian.leverage(z, weights)) - 1)
        sums[:, side:-1] -= excess[:, None, None] * outer(_with_ones(z), _with_ones(z))
        return sums

    def kernels(self, sums: Array) -> tuple[Array, Array]:
        side, fitted = self.p + 1, self.fitted
        plain = sums[:, :side]
        inverse_root = whitener(plain[:, fitted, fitted])
        refit = sums[:, -1:, fitted] @ inverse_root @ inverse_root.swapaxes(1, 2)
        scored = sums[:, side:-1] - self._through_fit(refit[:, 0])
        mean, covariance = _mean_and_covariance(plain)
        whiteners = whitener(covariance)
        centring = np.concatenate([whiteners, -mean[:, None] @ whiteners], axis=1)
        return whiteners, centring.swapaxes(1, 2) @ scored @ centring

    def influence(self, block: Block, d: int) -> Array:
        z, scores = block.values[:, :-1], block.values[:, -1:]
        trend = np.broadcast_to(self.maps.cross.T, z.shape)
        total = outer(z[:, d:], z[:, :d] * (scores - self.eigenvalues[:d]))
        total -= _both_ways(z, trend, d)
        refit = scores * _with_ones(z)[:, self.fitted]
        if len(self._leading) != d:
            self._leading = self._third_moments(np.eye(d, self.p + 1))
        total -= np.tensordot(refit, self._leading[:, self.fitted, d:-1].transpose(1, 2, 0), 1)
        return total


def _symmetric(matrices: Array) -> Array:
    return np.asarray(matrices + matrices.swapaxes(-1, -2))


def _with_ones(values: Array) -> Array:
    return np.column_stack([values, np.ones(len(values))])


def _mean_and_covariance(sums: Array) -> tuple[Array, Array]:
    """From the cross-products of some columns and a last column of ones."""
    moments = sums / np.maximum(sums[..., -1:, -1:], RIDGE)
    mean = moments[..., -1, :-1]
    return mean, moments[..., :-1, :-1] - outer(mean, mean)


def _both_ways(first: Array, second: Array, d: int) -> Array:
    """For each row, the block of ab' + ba' that links the first `d` variates with the rest."""
    return np.asarray(outer(first[:, d:], second[:, :d]) + outer(second[:, d:], first[:, :d]))
