"""Inverse regression and SIR under other row weights."""

import numpy as np

from invreg.core.arrays import Array
from invreg.core.moments import group_sums, indicators
from invreg.core.rows import Block, Rows
from invreg.reduction.common.canonical import Canonical
from invreg.reduction.common.variates import Variates
from invreg.reduction.inverse.reweighting import RIDGE, Reweighting, outer, whitener
from invreg.stats.leverage import one_minus_leverage


class FirstMomentReweighting(Reweighting):
    """Inverse regression and SIR, whose kernel is the covariance of the fitted predictors."""

    def __init__(self, rows: Rows, maps: Variates, canonical: Canonical) -> None:
        super().__init__(rows, maps)
        self.canonical, self.sliced = canonical, maps.coded
        self.strata = np.zeros(rows.n_cells, int) if maps.strata is None else maps.strata
        correlations = canonical.correlations
        self.eigenvalues = np.pad(correlations**2, (0, self.p - len(correlations)))

    def factors(self, block: Block) -> tuple[Array, Array]:
        values, codes = block.values, indicators(block.cells, len(block.values), len(self.strata))
        return np.hstack([values, codes]), np.hstack([values, np.ones((len(values), 1))])

    def kernels(self, sums: Array) -> tuple[Array, Array]:
        p, width = self.p, sums.shape[2] - 1
        # A row for each code, and one for each stratum: the sums, and then the weight.
        cells = sums[:, width:]
        by_code = cells.swapaxes(0, 1).reshape(len(self.strata), -1)
        strata = group_sums(by_code, self.strata, self.canonical.n_strata)
        strata = strata.reshape(len(strata), len(sums), -1).swapaxes(0, 1)
        means = strata[..., :-1] / np.maximum(strata[..., -1:], RIDGE)
        scatter = sums[:, :width, :width] - means.swapaxes(1, 2) @ strata[..., :-1]
        whiteners = whitener(scatter[:, :p, :p])
        if self.sliced:
            centred = cells[..., :-1] - cells[..., -1:] * means[:, self.strata]
            fitted = centred / np.sqrt(np.maximum(cells[..., -1:], RIDGE))
        else:
            fitted = whitener(scatter[:, p:, p:]).swapaxes(1, 2) @ scatter[:, p:, :p]
        fitted = fitted @ whiteners
        return whiteners, fitted.swapaxes(1, 2) @ fitted

    def response_leverage(self, block: Block) -> Array:
        if self.sliced:
            return super().response_leverage(block)
        return self.leverage(block, slice(self.p, None))

    def influence(self, block: Block, d: int) -> Array:
        canonical, count = self.canonical, len(self.canonical.correlations)
        z, v = block.values[:, : self.p], block.values[:, self.p :]
        on_basis = self.response_leverage(block)
        if canonical.scores is not None:
            v = canonical.scores[block.cells]
            on_basis = block.each_weight / canonical.compressed.weights[block.cells]
        residuals = z.copy()
        residuals[:, :count] -= v[:, :count] * canonical.correlations
        # Leaving a row out takes away its deleted residual, e / (1 - h).
        deleted = residuals[:, :d] / one_minus_leverage(on_basis)[:, None]
        fitted = outer(z[:, d:], z[:, :d] * canonical.unexplained[:d])
        return np.asarray(fitted - outer(residuals[:, d:], deleted))
