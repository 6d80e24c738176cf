"""The inverse curves: the least-squares fit of each predictor on a basis of the response."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from invreg.core.arrays import Array
from invreg.core.columns import Columns
from invreg.core.moments import Compressed, compress
from invreg.core.rank import span
from invreg.core.rows import Block, LocalRows
from invreg.reduction.common.inverse_model import basis_columns, basis_rows
from invreg.reduction.common.model import ReductionModel
from invreg.reduction.common.variables import stratified_rows
from invreg.sample.local import LocalSample, Sample
from invreg.stats.clusters import cluster_products, joint_scores


@dataclass(frozen=True, eq=False)
class Curves:
    """Each predictor's regression on the strata's intercepts and on its columns of the basis."""

    shapes: list[tuple[list[int], Array]]
    """The predictors that use the same columns, with a W that makes W'F'FW = I for those."""
    slopes: Array
    """Basis columns × predictors."""
    basis_means: Array
    """Strata × basis columns."""
    predictor_means: Array
    stratum_weights: Array
    residual_root: Array
    residual_squares: Array
    explained: Array
    """Each predictor's regression sum of squares."""
    noise: Array

    @staticmethod
    def fit(
        compressed: Compressed,
        p: int,
        stratified: bool,
        own_columns: Sequence[Sequence[int]] | None = None,
        coding: Array | None = None,
        omitted: Array | float = 0,
    ) -> "Curves":
        """Fit the first `p` columns on the rest, or on the `coding` of each cell.

        `omitted` is any residual sum of squares that `compressed` lacks.
        """
        root = compressed.root if stratified else compressed.total_root()
        means = compressed.origin + (compressed.means if stratified else compressed.mean[None])
        weights = compressed.weights if stratified else compressed.weights.sum(keepdims=True)
        x, basis, noise, basis_means = root[:, :p], root[:, p:], compressed.noise[p:], means[:, p:]
        if coding is not None:
            basis_means = (compressed.weights @ coding / weights)[None]
            between = np.sqrt(compressed.weights)[:, None] * (coding - basis_means)
            basis = np.vstack([np.zeros((len(compressed.root), coding.shape[1])), between])
            noise = np.zeros(coding.shape[1])
        users: dict[tuple[int, ...], list[int]] = {}
        for at, own in enumerate(own_columns or ()):
            users.setdefault(tuple(own), []).append(at)
        shapes, slopes, fitted = [], np.zeros((len(noise), p)), np.zeros_like(x)
        for own, predictors in (users or {tuple(range(len(noise))): list(range(p))}).items():
            columns = span(basis * np.isin(np.arange(len(noise)), own), noise)
            slopes[:, predictors] = columns.solve(x[:, predictors])
            fitted[:, predictors] = columns.basis @ (columns.basis.T @ x[:, predictors])
            shapes.append((predictors, columns.whitener))
        residuals = x - fitted
        return Curves(
            shapes,
            slopes,
            basis_means,
            means[:, :p],
            weights,
            residuals,
            residual_squares=(residuals**2).sum(axis=0) + omitted,
            explained=(fitted**2).sum(axis=0),
            noise=compressed.noise[:p],
        )

    @property
    def kept(self) -> Array:
        """The basis columns that are not redundant in every curve."""
        return np.flatnonzero(np.any([w.any(axis=1) for _, w in self.shapes], axis=0))

    @property
    def ranks(self) -> Array:
        """The rank of each predictor's centred basis."""
        ranks = np.zeros(self.slopes.shape[1], int)
        for predictors, whitener in self.shapes:
            ranks[predictors] = whitener.shape[1]
        return ranks

    def at(self, block: Block) -> Array:
        """Return the fitted predictors for a block of the basis."""
        strata = 0 if block.strata is None else block.strata
        values: Array = (block.values - self.basis_means[strata]) @ self.slopes
        values += self.predictor_means[strata]
        return values

    def predict(self, sample: LocalSample) -> Array:
        return basis_rows(sample).stack(self.at)

    def residuals(self, sample: LocalSample) -> Array:
        residuals = sample.columns("predictors").to_array()
        residuals -= self.predict(sample)
        return residuals

    def unscaled_covariance(self, whitener: Array) -> Array:
        """The inverse cross-product matrix of the intercepts and one shape's basis."""
        root = np.vstack([-self.basis_means @ whitener, whitener[self.kept]])
        variances = np.append(1 / self.stratum_weights, np.zeros(len(self.kept)))
        return np.asarray(root @ root.T + np.diag(variances))

    def cluster_scores(self, sample: Sample) -> Array:
        """Return clusters × coefficients × predictors, whose cross-products are the covariance.

        They are each cluster's (F'F)⁻¹F'e, times √(G / (G - 1) × (n - 1) / (n - k)), as in Stata.
        """
        rows = sample.rows(_with_basis, "A standard error by clusters")
        (q, p), s, n = self.slopes.shape, len(self.stratum_weights), sample.nobs
        ways, most = [], max(rows.n_clusters, rows.n_crossed)
        for table in cluster_products(rows, self._factors, (s + q, p), None, most):
            slopes = np.zeros((len(table), q, p))
            for predictors, whitener in self.shapes:
                slopes[..., predictors] = whitener @ (whitener.T @ table[:, s:, predictors])
            intercepts = table[:, :s] / self.stratum_weights[:, None] - self.basis_means @ slopes
            factor = len(table) / (len(table) - 1) * (n - 1) / (n - s - self.ranks)
            ways.append(np.hstack([intercepts, slopes[:, self.kept]]) * np.sqrt(factor))
        return joint_scores(ways, axis=0)

    def _factors(self, block: Block) -> tuple[Array, Array]:
        x, basis = np.hsplit(block.values, [self.slopes.shape[1]])
        strata = np.zeros(len(x), int) if block.strata is None else block.strata
        columns = [np.eye(len(self.basis_means))[strata], basis - self.basis_means[strata]]
        residuals = x - self.at(Block(basis, strata=strata))
        return np.hstack(columns) * block.case_weights[:, None], residuals


def _with_basis(sample: LocalSample) -> LocalRows:
    columns = Columns.join([sample.columns("predictors"), basis_columns(sample)])
    return stratified_rows(sample, columns)


def fitted_at(
    model: ReductionModel, sample: LocalSample, predictors: Mapping[int, Array], positions: Array
) -> dict[int, Array]:
    """Fit a few predictors alone, given by position, and return their curves at some rows.

    Each cell of the model's rows has its own intercept, so a sliced model gets its slices' means.
    """
    rows, own = model._row_builder()(sample), model._own_columns
    skipped = len(sample.columns("predictors").products)
    basis = Columns(rows.columns.products[skipped:], rows.nrows)
    cells = np.zeros(rows.nrows, int) if rows.cells is None else rows.cells
    present, cells = np.unique(cells, return_inverse=True)
    joined = Columns.join([*map(Columns.of, predictors.values()), basis])
    compressed = compress(LocalRows(joined, rows.weights, cells, n_cells=len(present)))
    curves = Curves.fit(compressed, len(predictors), True, own and [own[at] for at in predictors])
    fitted = curves.at(Block(basis.to_array(positions), strata=cells[positions]))
    return dict(zip(predictors, fitted.T, strict=True))
