"""The covariances of least-squares lines, in time that grows only linearly with the subsets.

In an orthonormal basis for a fit, row i has coordinates uᵢ: two for its own subset's line, and one
for each linear column. Every covariance here is Σ sᵢ² uᵢ uᵢ' for some scores sᵢ, or the same over
clusters. Its *middle* is the two parts of `Design.products`, and is never put together.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from invreg.core.arrays import Array
from invreg.core.moments import group_sums
from invreg.core.rows import Block, Rows
from invreg.partial_linear.fitted import Lines, Wald
from invreg.partial_linear.lines.covariance import LineCovariances, Sandwich, Way, wald
from invreg.partial_linear.lines.local import LocalFit, LocalLines
from invreg.smooth.design import Copies, Design, spread_out
from invreg.smooth.likelihood import Likelihood
from invreg.smooth.units import ByCluster
from invreg.stats.chisquare import scaled_chi2
from invreg.stats.leverage import EXACT_FIT, one_minus_leverage

Middle = tuple[Array, Array]

_SPARSE_SHARE = 0.1
"""With up to this share of its entries filled, a sparse product beats a dense one."""


def scales(lines: LocalLines) -> Array:
    """Subsets × 2: what turns a line's two coordinates into its level and its slope."""
    return np.column_stack([lines.weights**-0.5, lines.per_spread(1.0) ** 0.5])


@dataclass(frozen=True, eq=False)
class _Coordinates:
    """The part of nested fits, the largest last, that a pass over the rows needs."""

    lines: LocalLines
    origin: Array
    """What a pass subtracts from its blocks."""
    mapping: Array
    """From the columns less `origin`, and then all the lines' coordinates, to the orthonormal
    columns and then each fit's residuals."""
    ranks: list[int]

    @staticmethod
    def of(fits: Sequence[LocalFit], origin: Array | None = None) -> "_Coordinates":
        lines = fits[-1].lines
        # A column whose mean is within its spread needs no centring, so a dummy keeps its zeros.
        far = lines.origin**2 * lines.weights.sum() > (lines.total_root**2).sum(axis=0)
        origin = np.append(0.0, lines.origin * far) if origin is None else origin
        heights = np.sqrt(lines.weights)[:, None] * (lines.means + (lines.origin - origin[1:]))
        on_lines = np.hstack([heights, np.sqrt(lines.spreads)[:, None] * lines.slopes])
        own = np.column_stack([fits[-1].whitener, *(fit.contrast for fit in fits)])
        mapping = np.vstack([own, -on_lines.reshape(-1, len(own)) @ own])
        return _Coordinates(lines, origin, mapping, [fit.rank for fit in fits])

    def __call__(self, block: Block) -> tuple[Design, Any, Array, list[Array]]:
        """Return the coordinates, the columns, and each fit's residuals and leverages."""
        lines, z, rank = self.lines, block.values[:, 0], self.ranks[-1]
        codes = lines.subsets.codes(z, block.strata).astype(np.intp)
        local = scales(lines).take(codes, axis=0)
        local[:, 1] *= lines.local_z(z, codes)
        columns: Any = _sparse_if_cheaper(block.values[:, 1:])
        spread, width = spread_out(codes, local, len(lines.subsets)), columns.shape[1]
        maps = np.hsplit(self.mapping, [rank])
        if isinstance(columns, np.ndarray):
            white, residuals = (columns @ own[:width] + spread @ own[width:] for own in maps)
        else:
            white, residuals = map(hstack([columns, spread], "csr").dot, maps)
        parts = [local, *(white[:, start:stop] for start, stop in pairwise([0, *self.ranks]))]
        leverages = accumulate(block.each_weight * np.einsum("ij,ij->i", own, own) for own in parts)
        design = Design(Copies(len(lines.subsets), 2), codes, local, white)
        return design, columns, residuals.T, list(leverages)[1:]

    def middle(self, own: Array, cross: Array, columns: Array) -> Middle:
        """Finish the sums of `_sandwich_sums`, once for all the blocks."""
        count, rank = len(own) // 2, self.ranks[-1]
        square = self.mapping[:, :rank].T @ np.vstack([columns, cross])
        return np.hstack([own, cross]).reshape(count, 2, 2 + rank), (square + square.T) / 2


def _sparse_if_cheaper(values: Array) -> Array | csr_array:
    if values.shape[1] * _SPARSE_SHARE < 2:
        return values
    if len(filled := np.flatnonzero((values != 0).T)) > _SPARSE_SHARE * values.size:
        return values
    columns, rows = np.divmod(filled, len(values))
    return csr_array((values[rows, columns], (rows, columns)), shape=values.shape)


def _sandwich_sums(
    coordinates: _Coordinates, kind: Sandwich, fits: Sequence[tuple[float, float]], block: Block
) -> tuple[Any, ...]:
    """`fits` have a scale and n / df_resid. Two give three middles: the last is between them."""
    (design, columns, residuals, leverages), weights = coordinates(block), block.each_weight
    scores = [
        kind.scores(weights * own, leverage, weights * scale, ratio)
        for own, leverage, (scale, ratio) in zip(residuals, leverages, fits, strict=True)
    ]
    products = [own**2 for own in scores]
    if len(fits) == 2:
        products.append(
            np.where(leverages[1] > 1 - EXACT_FIT, abs(scores[0]), scores[0]) * scores[1]
        )

    def sums(weights: Array) -> tuple[Array, ...]:
        local = design.local * weights[:, None]
        lines = spread_out(np.asarray(design.pieces), local, design.term.shape[0]).T
        # A sparse array multiplies as a dense one does.
        return lines @ design.local, lines @ design.dense, (columns.T * weights) @ design.dense

    return tuple(sums(block.copies * own) for own in products)


def _cluster_sums(
    coordinates: _Coordinates, ways: Sequence[Any], shared: bool, block: Block
) -> tuple[Any, ...]:
    """For each fit and way: the columns' sums by cluster, and the lines' by cluster and subset."""
    (design, _, residuals, _), count = coordinates(block), len(coordinates.lines.subsets)
    columns, lines = Design.of(design.dense), Design.of(design.local)
    return tuple(
        tuple(
            (
                ByCluster.of(codes, columns, scores),
                ByCluster.of(codes * count + design.pieces, lines, scores),
            )
            for codes in (way(block) for way in ways)
        )
        for scores in block.case_weights * (np.ones_like(residuals) if shared else residuals)
    )


def _gain_sums(
    local: _Coordinates, line: _Coordinates, scale: float, block: Block
) -> tuple[Middle, float, float]:
    (larger, _, _, (more,)), (smaller, _, (residuals,), (fewer,)) = local(block), line(block)
    # vᵢ = wᵢeᵢ² / (1 − hᵢ) from the straight fit, in units of that fit's scale.
    variances = block.each_weight * residuals**2 / one_minus_leverage(fewer) / scale
    own, both = (more - fewer) * variances, np.hstack([larger.dense, smaller.to_array()])
    middle = replace(larger, dense=both).products(block.case_weights * variances)
    return middle, block.copies @ own, (block.copies * own) @ own


def gain_test(fit: LocalFit, moments: Sequence[float] | None) -> Wald:
    """Refer the gain over one line to its null `moments`, or without them to the exact F."""
    straight = fit.straightened()
    gain = fit.beyond_rounding(straight.ssr - fit.ssr)
    if moments is not None and fit.ssr:
        scaled, df, _ = scaled_chi2(gain / straight.scale, *moments)
        return float(scaled), float(df), np.inf
    statistic = gain / fit.scale if fit.ssr else np.inf if gain else np.nan
    return statistic, straight.df_resid - fit.df_resid, fit.df_resid


@dataclass(frozen=True, eq=False)
class PlainLines:
    """A `LinesFit` by least squares, with no factor absorbed."""

    fits: list[LocalFit]
    rows: Callable[[], Rows]

    @cached_property
    def fitted(self) -> Lines:
        return self.fits[-1].fitted

    @property
    def likelihood(self) -> Likelihood:
        return self.fits[-1].likelihood

    def classical(self, scale: float | None = None) -> list[LineCovariances]:
        first, last = self.fits[0], self.fits[-1]
        local = np.broadcast_to(
            np.eye(2, 2 + last.rank), (len(last.lines.subsets), 2, 2 + last.rank)
        )
        variances = [scale or fit.scale for fit in (*self.fits, *self.fits[1:])]
        each = zip(variances, (first, last, first), strict=False)
        middles = [(s * local, s * np.diag(np.arange(last.rank) < fit.rank)) for s, fit in each]
        return covariances(self.fits, middles)

    def sandwich(self, kind: Sandwich) -> list[LineCovariances]:
        fits = [(fit.scale, fit.lines.nobs / fit.df_resid) for fit in self.fits]
        coordinates = _Coordinates.of(self.fits)
        sums = self.rows().reduce(
            partial(_sandwich_sums, coordinates, kind, fits), origin=coordinates.origin
        )
        return covariances(self.fits, [coordinates.middle(*own) for own in sums])

    def clustered(self, ways: list[Way], shared: bool = False) -> list[LineCovariances]:
        coordinates = _Coordinates.of(self.fits)
        take = partial(_cluster_sums, coordinates, [w.codes for w in ways], shared)
        count, middles = len(self.fits[0].lines.subsets), []
        for fit, sums in zip(
            self.fits, self.rows().reduce(take, origin=coordinates.origin), strict=True
        ):
            local, dense = np.zeros(1), np.zeros(1)
            for way, (columns, lines) in zip(ways, sums, strict=True):
                factor = way.factor(len(columns.clusters), fit.df_resid)
                clusters, subsets = np.divmod(lines.clusters, count)
                both = np.hstack(
                    [lines.sums, columns.sums[columns.clusters.searchsorted(clusters)]]
                )
                own = [group_sums(both, subsets, count, factor * part) for part in lines.sums.T]
                local, dense = local + np.stack(own, axis=1), dense + factor * columns.square
            middles.append((local, dense))
        return covariances(self.fits, middles)

    def curvature(self, robust: bool) -> Wald:
        fit = self.fits[-1]
        if not robust:
            return gain_test(fit, None)
        larger, straight = _Coordinates.of([fit]), fit.straightened()
        take = partial(
            _gain_sums, larger, _Coordinates.of([straight], larger.origin), straight.scale or np.inf
        )
        (local, dense), mean, diagonal = self.rows().reduce(take, origin=larger.origin)
        # P is the larger fit's hat matrix, less the straight fit's.
        signs = np.where(np.arange(len(dense)) < fit.rank, 1, -1)
        squares = (local**2).sum(axis=(0, 1))
        pairs = squares[:2].sum() + 2 * squares[2:] @ signs + signs @ dense**2 @ signs
        return gain_test(fit, (float(mean), float(pairs - diagonal)))


def covariances(fits: Sequence[LocalFit], middles: Sequence[Middle]) -> list[LineCovariances]:
    """Take a middle for each of one or two nested fits, and perhaps one between them."""
    start, found = fits[0], []
    for fit, middle in zip(fits, middles, strict=False):
        (own, cross, effects), gaps = _errors(fit, middle), _gaps(fit, True)
        late, to_params = slice(start.rank, None), fit.whitener[fit.columns]
        parts = _of_lines(own, cross, effects, gaps, gaps), (cross - gaps @ effects) @ to_params.T
        exact = np.inf if start.ssr > fit.ssr else np.nan
        added = wald(fit.effects[late], effects[late, late], fit.scale) if fit.ssr else exact
        params = to_params @ effects @ to_params.T
        found.append(LineCovariances.of(np.dstack(parts), params, fit.fitted.means, added))
    if len(middles) > 2:
        errors, early = _errors(fit, middles[2]), np.arange(fit.rank) < start.rank
        each = (_gaps(fit, at_means) for at_means in (False, True))
        levels = [_of_lines(*errors, gaps * early, gaps)[:, 0, 0] for gaps in each]
        found[1] = replace(found[1], with_start=np.array(levels))
    return found


def _errors(fit: LocalFit, middle: Middle) -> tuple[Array, Array, Array]:
    """The error of a line is that of its subset's own line through the errors, less a multiple of
    the errors of the effects. Return those parts' covariances: own, crossed, and the effects'."""
    units, rank = scales(fit.lines)[:, :, None], fit.rank
    own, cross = units * middle[0][:, :, :2], units * middle[0][:, :, 2 : 2 + rank]
    return own * units.transpose(0, 2, 1), cross, middle[1][:rank, :rank]


def _gaps(fit: LocalFit, at_means: bool) -> Array:
    """Subsets × 2 × effects: those multiples."""
    return np.stack([fit.gaps(at_means) @ fit.whitener, fit.lines.slopes @ fit.whitener], axis=1)


def _of_lines(own: Array, cross: Array, effects: Array, first: Array, second: Array) -> Array:
    """cov(e − g₀'b, e − g₁'b) = var e + (g₀'V − cov(e, b)) g₁ − g₀' cov(b, e), for two `_gaps`."""
    shared = (first.reshape(2 * len(first), len(effects)) @ effects).reshape(first.shape) - cross
    return np.asarray(own + shared @ second.transpose(0, 2, 1) - first @ cross.transpose(0, 2, 1))
