"""Each predictor's own regression on the basis, from passes that form no p × p matrix."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from invreg.core.arrays import Array
from invreg.core.limits import check_cells
from invreg.core.moments import Compressed, compress, group_sums, rounding_noise
from invreg.core.rank import TOLERANCE, span
from invreg.core.rows import Block, Rows
from invreg.core.saving import saved
from invreg.reduction.common.inverse_model import basis_rows
from invreg.reduction.common.model import ReductionModel
from invreg.reduction.common.subspace import Subspace
from invreg.reduction.common.variates import complete_contrasts
from invreg.stats.leverage import one_minus_leverage


@saved("basis variates")
@dataclass(frozen=True, eq=False)
class BasisVariates:
    """Functions of the response that span the centred basis, with weighted cross-products I."""

    table: Array
    """Codes × variates: their values in a row whose basis columns, if any, are at the origin."""
    whitener: Array
    """Basis columns × variates. It has no rows if the basis is the indicators of the codes."""

    @property
    def is_sliced(self) -> bool:
        return not len(self.whitener)

    def at(self, block: Block) -> Array:
        """Return the variates of a block that was read less the origin."""
        values: Array = self.table if block.cells is None else self.table[block.cells]
        if self.is_sliced:
            return values
        return np.asarray(values + block.values[:, -len(self.whitener) :] @ self.whitener)


@saved("marginals")
@dataclass(frozen=True, eq=False)
class Marginals:
    """All that a model with uncorrelated errors needs of the rows."""

    fitted: Compressed
    """The moments of the rows, with each predictor replaced by its least-squares fit."""
    strata: Array | None
    variates: BasisVariates
    cross: Array
    """Variates × predictors: their cross-products, which are also the coefficients."""
    residual_squares: Array

    revealing: ClassVar = ("variates", "cross", "residual_squares")

    @property
    def squares(self) -> Array:
        """Each predictor's sum of squares within the strata."""
        return np.asarray(self.residual_squares + (self.cross * self.cross).sum(axis=0))

    def beyond_rounding(self, squares: Array) -> Array:
        """Whether each of the predictors' sums of squares is more than rounding error."""
        noise = self.fitted.noise[: len(squares)] + TOLERANCE * np.sqrt(self.squares)
        return np.asarray(np.sqrt(squares) > noise)

    @property
    def kept(self) -> Array:
        """The positions of the predictors that vary."""
        return np.flatnonzero(self.beyond_rounding(self.squares))

    def inflated_weights(self, block: Block) -> Array:
        """Return w / (1 - h), by which a case's residual gives its influence on the fit."""
        leverage = 1 / self.fitted.weights[0 if block.cells is None else block.cells]
        if not self.variates.is_sliced:
            leverage = leverage + (self.variates.at(block) ** 2).sum(axis=1)
        weights = block.each_weight
        return np.asarray(weights / one_minus_leverage(weights * leverage))

    def residuals(self, block: Block) -> Array:
        """Return the predictors' residuals in a block that was read less the origin."""
        p = self.cross.shape[1]
        values, means = block.values[:, :p], self.fitted.means[:, :p]
        if not self.variates.is_sliced:
            values -= self.variates.at(block) @ self.cross
        values -= means if block.cells is None else means.take(block.cells, axis=0)
        return values

    def subspace(self, vectors: Array, eigenvalues: Array) -> Subspace:
        """Make a subspace of vectors that have a row for each of the predictors that vary."""
        whole = np.zeros((self.cross.shape[1], vectors.shape[1]))
        whole[self.kept] = vectors
        return Subspace.of(self.fitted, whole, eigenvalues, self.kept, self.residual_squares)


def marginal_fits(model: ReductionModel) -> Marginals:
    """Fit each predictor on the basis, and warn of those that are constant."""
    rows, strata, p = model._rows_for("Fitting"), model._strata, len(model.predictor_names)
    origin = rows.centre()
    check_cells(
        4 * p * (rows.n_cells + len(origin) - p),
        f"The inverse curves of {p:,} predictors",
        "Use fewer slices or a smaller basis.",
    )
    if len(origin) > p:
        basis = compress(model.sample.rows(basis_rows, "Fitting"), origin=origin[p:])
        independent = span(basis.root, basis.noise)
        variates = BasisVariates(-basis.means @ independent.whitener, independent.whitener)
        fitted, cross, squares = _take_sums(rows, origin, p, variates)
        fitted = replace(
            fitted,
            means=np.hstack([fitted.means, basis.means]),
            root=np.hstack([independent.basis @ cross, basis.root]),
            noise=np.append(fitted.noise, basis.noise),
        )
    else:
        fitted, _, squares = _take_sums(rows, origin, p, None)
        contrasts = complete_contrasts(fitted.weights, strata)
        variates = BasisVariates(contrasts, np.empty((0, contrasts.shape[1])))
        cross = (contrasts.T * np.sqrt(fitted.weights)) @ fitted.between(strata)
    if not len(cross):
        raise model._constant_response()
    what = f"a basis of rank {len(cross):,} needs"
    model._need_rows(len(cross) + model._n_strata + 2, what, "fewer slices or a smaller basis")
    explained = fitted.weights @ fitted.means[:, :p] ** 2 + (fitted.root[:, :p] ** 2).sum(axis=0)
    marginals = Marginals(fitted, strata, variates, cross, np.maximum(squares - explained, 0))
    if (marginals.residual_squares < 1e-5 * squares)[squares > fitted.noise[:p] ** 2].any():
        # The subtraction has lost five digits or more, so the residuals are squared instead.
        exact = rows.reduce(partial(_residual_squares, marginals=marginals), origin=origin)
        marginals = replace(marginals, residual_squares=exact)
    model._set_aside(np.setdiff1d(np.arange(p), marginals.kept).tolist(), "constant")
    return marginals


def _take_sums(
    rows: Rows, origin: Array, p: int, variates: BasisVariates | None
) -> tuple[Compressed, Array, Array]:
    """Return the predictors' means, cross-products with the variates, and sums of squares."""
    take = partial(_block_sums, p=p, n_groups=rows.n_cells, variates=variates)
    with np.errstate(over="ignore", invalid="ignore"):
        counts, weights, sums, cross, squares = rows.reduce(take, origin=origin)
    noise = rounding_noise(rows.resolution[:p], rows.nobs, origin[:p], squares)
    means = sums / weights[:, None]
    return Compressed(origin, counts, weights, means, np.empty((0, p)), noise), cross, squares


def _block_sums(
    block: Block, p: int, n_groups: int, variates: BasisVariates | None
) -> tuple[Array, ...]:
    values, weights = block.values[:, :p], block.weights
    codes = np.zeros(len(values), int) if block.cells is None else block.cells
    basis = np.empty((len(values), 0)) if variates is None else variates.at(block)
    return (
        np.bincount(codes, block.counts, n_groups).astype(np.int64),
        np.bincount(codes, weights, minlength=n_groups).astype(float),
        group_sums(values, block.cells, n_groups, weights),
        (basis.T if weights is None else basis.T * weights) @ values,
        _column_squares(values, weights),
    )


def _residual_squares(block: Block, marginals: Marginals) -> Array:
    return _column_squares(marginals.residuals(block), block.weights)


def _column_squares(values: Array, weights: Array | None) -> Array:
    weighted = values if weights is None else values * weights[:, None]
    return np.asarray(np.einsum("ij,ij->j", weighted, values))
