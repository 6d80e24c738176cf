"""Score tests for curvature in the regression of each variable on all the others."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc

from invreg.core.arrays import Array


@dataclass(frozen=True)
class Regressions:
    """Each variable's regression on the others, as maps from the whitened variables.

    Column j of `residuals` gives variable j's residual, with variance 1. `carriers` gives what a
    residual may curve along, also with variance 1: the p variables, then their p fitted values.
    """

    residuals: Array
    carriers: Array

    @classmethod
    def from_whitener(cls, whitener: Array) -> Regressions:
        """Take the square matrix that turns centred variables into whitened ones."""
        residuals = _unit_columns(whitener.T)
        variables = _unit_columns(np.linalg.inv(residuals.T))
        fitted = variables - residuals * (variables * residuals).sum(axis=0)
        # In an orthogonal design a fitted value is rounding error, with no direction of its own.
        fitted[:, np.linalg.norm(fitted, axis=0) < 1e-6] = 0
        return cls(residuals, np.hstack([variables, _unit_columns(fitted)]))

    def curves(self, z: Array) -> Array:
        """A bend along every carrier, then an S along every variable.

        Neither grows faster than a line, so no far point takes a test over as under a square. An
        S along a fitted value would find the very noise that chose that value's direction.
        """
        p, carriers = z.shape[1], z @ self.carriers
        bends = np.sqrt(1 + carriers**2)
        return np.hstack([bends, carriers[:, :p] / bends[:, :p]])


def score_sums(residuals: Array, curves: Array, weights: Array) -> Array:
    """Sums of w² e^a c^b for each residual e and curve c, with (a, b) = (2, 2), (3, 1), (4, 0)."""
    squares = (weights[:, None] * residuals) ** 2
    mixed = squares.T @ curves**2, (squares * residuals).T @ curves
    fourth = np.einsum("ij,ij->j", squares, residuals**2)
    return np.stack([*mixed, np.broadcast_to(fourth[:, None], mixed[0].shape)])


@dataclass(frozen=True)
class Curvature:
    """For each variable, the strongest evidence of curvature and the carrier that shows it."""

    carrier: Array
    share: Array
    statistic: Array
    pvalue: Array


def strongest_curvature(
    regressions: Regressions, slopes: Array, variances: Array, means: Array, df: float
) -> Curvature:
    """Test every residual against every curve, and correct for having tried them all.

    `slopes` are those of the curves on the whitened variables, and `variances` are the curves'.
    `means` is `score_sums` over Σw², for the curves' residuals on all the whitened variables.
    """
    p = len(regressions.residuals)
    scores = regressions.residuals.T @ slopes
    # A curve less its regression on the variables but j is its full residual plus score × e_j.
    classical = variances - (slopes**2).sum(axis=0) + scores**2
    robust = means[0] + 2 * scores * means[1] + scores**2 * means[2]
    own = np.eye(p, dtype=bool)
    # With two variables, the fitted value of one is the other over again.
    tried = np.hstack([~own, own & (p > 2), ~own]) & (classical > 1e-10)
    # The robust variance is too small by chance when both factors are skewed, and the classical
    # one when the spread is not constant. The larger of them is safe in both cases.
    strength = np.where(tried, scores**2 / np.maximum(np.maximum(classical, robust), 1e-10), 0)
    best = np.arange(p), strength.argmax(axis=1)
    largest = strength[best].clip(0, 1)
    share = np.where(tried, scores**2 / np.maximum(classical, 1e-10), 0)[best]
    pvalue = betainc(df / 2, 0.5, 1 - largest) * max(tried.sum(), 1)
    return Curvature(best[1] % (2 * p), share, (df + 1) * largest, np.minimum(pvalue, 1))


def _unit_columns(matrix: Array) -> Array:
    lengths = np.linalg.norm(matrix, axis=0)
    return np.asarray(matrix / np.where(lengths > 0, lengths, 1))
