"""Least squares on a basis in z, on the linear terms, and on an absorbed factor.

The basis and the factor are swept out of the other columns, and are never built as matrices. Each
column is taken about its level's mean, with the overall mean added back. That leaves the constant
in the curve, and gives the levels' effects a weighted mean of zero.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.linalg import cho_solve
from scipy.sparse import csc_array, csr_array
from scipy.sparse.csgraph import connected_components

from invreg.core.arrays import Array
from invreg.core.moments import compress, rounding_noise, safe_cholesky
from invreg.core.rows import Block, Rows, block_size
from invreg.partial_linear.regression.blocks import (
    Swept,
    absorbed_levels,
    piece_products,
    sampling_weights,
    spread_out,
    sums_within,
)
from invreg.partial_linear.regression.local_lines import regress_last
from invreg.smooth.pieces import Basis, Pieces

_DENSE_SHARE = 0.05
"""With more than this share of its entries filled, a dense product beats a sparse one."""


@dataclass(frozen=True, eq=False)
class LevelSums:
    """Each level's weight, and its means of the pieces' powers and of the columns."""

    weights: Array
    powers: csr_array
    columns: Array

    @staticmethod
    def of_block(block: Block, powers: csr_array, n_levels: int) -> tuple[csc_array, csc_array]:
        values = np.column_stack([np.ones(len(block.values)), block.values[:, 1:]])
        within = partial(sums_within, absorbed_levels(block), n_levels, weights=block.case_weights)
        return within(powers), within(values)

    @staticmethod
    def of(powers: csc_array, columns: csc_array) -> "LevelSums":
        sums, means = columns.toarray(), powers.tocsr()
        means.data /= sums[:, 0].repeat(np.diff(means.indptr))
        return LevelSums(sums[:, 0], means, sums[:, 1:] / sums[:, :1])

    def absorb(self, basis: Basis) -> tuple["Absorbed", tuple[Array, Array, Array]]:
        """Return the factor, and the scatter between levels: basis², basis × columns, columns²."""
        weights, means, sets = self.weights, self.powers @ basis.sparse, self._sets(basis.pieces)
        totals = np.bincount(sets, weights)
        average = csr_array((weights / totals[sets], (sets, np.arange(len(sets)))))
        overall = (average @ means).toarray()
        columns = self.columns - (average @ self.columns)[sets]
        weighted = weights[:, None] * columns
        gram = _weighted_products(means, weights) - (overall.T * totals) @ overall
        between = gram, means.T @ weighted, columns.T @ weighted
        leverage = 1 / weights - 1 / totals[sets]
        return Absorbed(sets, leverage, means, overall, columns), between

    def _sets(self, pieces: Pieces) -> Array:
        """Number the sets of levels that share no group, whose curves' heights nothing links."""
        constants = self.powers[:, :: pieces.degree + 1]
        shares = np.column_stack([constants[:, own].sum(axis=1) for own in pieces.by_group])
        linked = connected_components(shares.T @ shares > 0, directed=False)[1]
        return np.asarray(linked[shares.argmax(axis=1)])


def _weighted_products(matrix: csr_array, weights: Array) -> Array:
    scaled = matrix.copy()
    scaled.data *= np.sqrt(weights).repeat(np.diff(matrix.indptr))
    nrows, width = matrix.shape
    if matrix.nnz < _DENSE_SHARE * nrows * width:
        return np.asarray((scaled.T.tocsr() @ scaled).toarray())
    size = block_size(width)
    parts = (scaled[at : at + size].toarray() for at in range(0, nrows, size))
    return np.asarray(sum(part.T @ part for part in parts))


@dataclass(frozen=True, eq=False)
class Absorbed:
    """The levels' means of a basis and of the columns."""

    sets: Array
    """Each level's set. There are several only where the groups of ``by=`` share no level."""
    leverage: Array
    """Of the factor, in a row of weight 1 at each level."""
    functions: csr_array
    overall: Array
    """Sets × functions: their means."""
    columns: Array
    """Levels × columns, about their sets' means."""

    @property
    def n_params(self) -> int:
        return len(self.sets) - len(self.overall)

    def effects(self, coefficients: Array) -> Array:
        """Return each level's effect on each column, given the columns' curves."""
        curves = self.functions @ coefficients - (self.overall @ coefficients)[self.sets]
        return np.asarray(self.columns - curves)

    def within(self, functions: csr_array, levels: Array) -> tuple[Array, Array]:
        """Sweep the factor out of some rows' functions. Return those and the factor's leverage."""
        swept = (functions - self.functions[levels]).toarray() + self.overall[self.sets[levels]]
        return swept, self.leverage[levels]


_ROUNDING = 1e-12
"""A penalty of this share of the total weight settles what the rows leave to rounding error."""
EXACT_FIT = 1e-11
"""A sum of squares below this share of the total may be no more than that penalty."""
_SPANNED = 1e-5
"""A column is spanned if the basis and the earlier columns leave this share of its length."""


def square_root(matrix: Array) -> Array:
    """Return the symmetric square root, taking negative eigenvalues for rounding error."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * np.sqrt(values.clip(0))) @ vectors.T)


@dataclass(frozen=True, eq=False)
class PieceSums:
    """All that least squares needs of the rows, for any basis on some pieces.

    The columns are the linear terms and then the response, less `origin`.
    """

    pieces: Pieces
    origin: Array
    nobs: int
    powers: Array
    """Pieces × powers × powers."""
    cross: Array
    """Pieces × powers × columns."""
    products: Array
    noise: Array
    design_effect: float
    """Kish's factor, Σw² / Σw, by which case weights raise a sum of squares under the null."""
    levels: LevelSums | None

    @staticmethod
    def of(rows: Rows, pieces: Pieces, n_levels: int = 0) -> "PieceSums":
        """Read the rows once. With `n_levels`, they have an absorbed factor."""
        origin = np.append(0.0, rows.centre()[1:])
        with np.errstate(over="ignore", invalid="ignore"):
            totals = rows.reduce(PieceSums.taker(pieces, n_levels), origin=origin)
        return PieceSums.from_totals(totals, pieces, origin, rows)

    @staticmethod
    def taker(pieces: Pieces, n_levels: int = 0) -> Callable[[Block], tuple[Any, ...]]:
        return partial(_sums, pieces=pieces, n_levels=n_levels)

    @staticmethod
    def from_totals(
        totals: tuple[Any, ...], pieces: Pieces, origin: Array, rows: Rows
    ) -> "PieceSums":
        """Take what `taker` made of all the rows, less `origin`."""
        sums, products, squared, *by_level = totals
        powers, cross = np.split(sums, [pieces.degree + 1], axis=2)
        resolution = rows.resolution[1 : len(origin)]
        noise = rounding_noise(resolution, rows.nobs, origin[1:], products.diagonal())
        levels = LevelSums.of(*by_level) if by_level else None
        effect = squared / powers[:, 0, 0].sum()
        return PieceSums(
            pieces, origin[1:], rows.nobs, powers, cross, products, noise, effect, levels
        )

    @property
    def weight(self) -> float:
        return float(self.powers[:, 0, 0].sum())

    @property
    def mean(self) -> Array:
        """The columns' means, less `origin`."""
        return np.asarray(self.cross[:, 0].sum(axis=0) / self.weight)

    @property
    def variance(self) -> float:
        """The response's."""
        return float(self.products[-1, -1] / self.weight - self.mean[-1] ** 2)

    def project(self, basis: Basis, penalty: float = 0.0) -> "Projection":
        """Regress each column on a basis, with `penalty` times its roughness."""
        gram, cross, products = basis.gram(self.powers), basis.collect(self.cross), self.products
        absorbed = None
        if self.levels is not None:
            absorbed, between = self.levels.absorb(basis)
            gram, cross, products = gram - between[0], cross - between[1], products - between[2]
        roughness = (penalty + _ROUNDING * self.weight) * basis.roughness
        lower = np.linalg.cholesky(gram + roughness)
        coefficients = cho_solve((lower, True), cross, check_finite=False)
        scatter = products - cross.T @ coefficients
        return Projection(self, basis, roughness, lower, coefficients, scatter, absorbed)


def _sums(block: Block, pieces: Pieces, n_levels: int) -> tuple[Any, ...]:
    codes, powers = pieces.powers(block.values[:, 0], block.strata)
    columns, weights = block.values[:, 1:], block.case_weights
    both = np.empty((len(codes), powers.shape[1] + columns.shape[1]))
    both[:, : powers.shape[1]], both[:, powers.shape[1] :] = powers, columns
    scaled = columns if block.weights is None else columns * np.sqrt(weights)[:, None]
    sums = (
        piece_products(codes, powers, both, weights, len(pieces)),
        scaled.T @ scaled,
        float((weights * sampling_weights(block)).sum()),
    )
    if not n_levels:
        return sums
    return sums + LevelSums.of_block(block, spread_out(codes, powers, len(pieces)), n_levels)


@dataclass(frozen=True, eq=False)
class Projection:
    """Each column's regression on a basis, and on the absorbed factor if there is one."""

    sums: PieceSums
    basis: Basis
    penalty: Array
    lower: Array
    """The Cholesky factor of the basis's cross-products plus `penalty`."""
    coefficients: Array
    """Functions × columns."""
    scatter: Array
    """The residuals' cross-products, plus the penalty on their coefficients."""
    absorbed: Absorbed | None

    @cached_property
    def inverse(self) -> Array:
        return np.asarray(cho_solve((self.lower, True), np.eye(len(self.lower))))

    @property
    def n_params(self) -> int:
        return self.basis.size + (0 if self.absorbed is None else self.absorbed.n_params)

    @cached_property
    def sweeper(self) -> "Sweeper":
        basis, absorbed = self.basis, self.absorbed
        polynomials = basis.expand(self.coefficients)
        effects = None if absorbed is None else absorbed.effects(self.coefficients)
        return Sweeper(basis, polynomials, self.inverse, absorbed, effects)

    def root(self, rows: Rows | None) -> Array:
        """Return a few rows with the cross-products `scatter`.

        Given the model's `rows`, it reads them again if the basis explains a column so closely
        that cross-products would lose its residuals.
        """
        lengths = np.sqrt(self.sums.products.diagonal())
        scale = np.where(lengths > 0, lengths, 1.0)
        scaled = self.scatter / scale / scale[:, None]
        if (root := safe_cholesky(scaled)) is not None:
            return np.asarray(root * scale)
        if rows is None:
            return np.asarray(square_root(scaled) * scale)
        origin = np.append(0.0, self.sums.origin)
        swept = compress(rows, prepare=self.sweeper.residual_block, origin=origin)
        return np.vstack([swept.root[:, 1:], square_root(self.penalty) @ self.coefficients])

    def fit(self, columns: Sequence[int] | Array, rows: Rows | None = None) -> "BasisFit":
        """Fit the response on the basis and on some columns, in order."""
        noise = self.sums.noise + _SPANNED * np.sqrt(self.sums.products.diagonal())
        return BasisFit(self, *regress_last(self.root(rows), noise, columns))


@dataclass(frozen=True, eq=False)
class Sweeper:
    """The part of a `Projection` that a pass over the rows needs."""

    basis: Basis
    polynomials: Array
    inverse: Array
    absorbed: Absorbed | None
    effects: Array | None
    """Levels × columns."""

    @cached_property
    def _quadratic(self) -> Array:
        return self.basis.quadratic(self.inverse)

    def _swept(self, block: Block) -> tuple[Array, Array, csr_array, Array]:
        pieces = self.basis.pieces
        codes, powers = pieces.powers(block.values[:, 0], block.strata)
        design = spread_out(codes, powers, len(pieces))
        residuals = block.values[:, 1:] - design @ self.polynomials
        if self.effects is not None:
            residuals -= self.effects[absorbed_levels(block)]
        return codes, powers, design, residuals

    def residual_block(self, block: Block) -> Block:
        block.values[:, 1:] = self._swept(block)[3]
        return Block(block.values, block.weights)

    def sweep(self, block: Block) -> "Swept":
        codes, powers, design, residuals = self._swept(block)
        if self.absorbed is None:
            variance = np.einsum("ij,ij->i", design @ self._quadratic, powers)
            return Swept(codes, codes, powers, residuals, variance, variance)
        functions, shares = self.absorbed.within(design @ self.basis.sparse, absorbed_levels(block))
        variance = np.einsum("ij,ij->i", functions @ self.inverse, functions)
        return Swept(codes, None, functions, residuals, variance, variance + shares)


@dataclass(frozen=True, eq=False)
class BasisFit:
    """The response on a basis and on some columns."""

    projection: Projection
    columns: Array
    """The columns that add something to the basis and to the columns before them."""
    whitener: Array
    """All columns × `columns`: it turns swept columns into orthonormal ones."""
    effects: Array
    ssr: float

    @property
    def df_resid(self) -> int:
        return self.projection.sums.nobs - self.projection.n_params - len(self.columns)

    @cached_property
    def contrast(self) -> Array:
        """The combination of the columns that is the response less the linear terms."""
        return np.append(-(self.whitener @ self.effects)[:-1], 1.0)

    @property
    def block_origin(self) -> Array:
        return np.append(0.0, self.projection.sums.origin)

    def heights(self, at: Array) -> Array:
        """Return the curve's coefficients with the linear terms `at` a point."""
        projection, origin = self.projection, self.projection.sums.origin
        level = origin[-1] - (at - origin[:-1]) @ self.contrast[:-1]
        return np.asarray(
            projection.coefficients @ self.contrast + level * projection.basis.constant
        )

    def leading(self, count: int) -> "BasisFit":
        """Return the fit on the first `count` of `columns`."""
        ssr = self.ssr + float((self.effects[count:] ** 2).sum())
        kept = self.columns[:count], self.whitener[:, :count], self.effects[:count]
        return BasisFit(self.projection, *kept, ssr)
