"""The leverage h of rows, and undoing the shrinkage of residuals by it."""

from dataclasses import dataclass

import numpy as np

from invreg.core.arrays import Array
from invreg.core.moments import Compressed
from invreg.core.rank import span
from invreg.core.rows import Block

EXACT_FIT = 1e-8
"""A row whose leverage is this near to 1 is fitted exactly, but for rounding."""


@dataclass(frozen=True, eq=False)
class Leverage:
    """A case's leverage in the least-squares fit on some rows' columns and cells."""

    moments: Compressed
    whitener: Array

    @staticmethod
    def of(moments: Compressed) -> "Leverage":
        return Leverage(moments, span(moments.root, moments.noise).whitener)

    def whitened(self, block: Block) -> Array:
        centres = self.moments.means[0 if block.cells is None else block.cells]
        return np.asarray((block.values - self.moments.origin - centres) @ self.whitener)

    def __call__(self, block: Block) -> Array:
        """h = w (1 / the cell's weight + |z|²), for the whitened columns z."""
        z, totals = (
            self.whitened(block),
            self.moments.weights[0 if block.cells is None else block.cells],
        )
        return np.asarray(block.each_weight * (1 / totals + np.einsum("ij,ij->i", z, z)))


def one_minus_leverage(leverage: Array) -> Array:
    """Return 1 - h, safe to divide by: where h = 1, the residual is only rounding error."""
    return np.asarray(np.maximum(1 - leverage, EXACT_FIT))


def leverage_sums(
    u_squares: Array, v_squares: Array, leverage: Array, counts: Array | None = None
) -> Array:
    """A block's share of what `unshrunk_mean` needs. The uᵢ are residuals with these leverages."""
    kept = one_minus_leverage(leverage)
    v_total, h_total = (a if counts is None else a * counts for a in (v_squares, leverage))
    inflated = v_total / kept
    own, borrowed = (u_squares / kept) @ inflated, leverage @ inflated
    return np.array([u_squares @ v_total, own, borrowed, h_total @ u_squares, h_total @ kept])


def unshrunk_mean(sums: Array) -> float:
    """Σ σᵢ² |vᵢ|², where σᵢ² is the variance of row i before it became a residual.

    E|uᵢ|² = (1 - h)² σᵢ² + h (1 - h) s², with s² the variance of the other rows, pooled with the
    weights h. The usual factors 1 / (1 - h) and 1 / (1 - h)² each get one of the two terms wrong.
    """
    plain, own, borrowed, pooled, pooled_df = sums
    return float(max(plain, own - borrowed * pooled / pooled_df))
