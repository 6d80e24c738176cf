"""The estimate that is shown: the spline, less the wiggles that its covariance puts down to noise.

The knots are many for the sake of the band. The estimate is the posterior mean of the spline's
coefficients under the prior exp(−λ ∫ f″² / 2), with the λ under which they are likeliest.
"""

import numpy as np
from scipy.special import expit

from invreg.core.arrays import Array
from invreg.partial_linear.regression.families import Family
from invreg.partial_linear.regression.projection import square_root
from invreg.smooth.pieces import Basis

_LAMBDAS = 120


def calm_heights(
    basis: Basis, heights: Array, covariance: Array, family: Family | None, information: Array
) -> Array:
    """Smooth one group's coefficients, given the `information` on its height in each piece."""
    pieces = basis.pieces
    # Over a piece of half-width a, ∫ f″² = (8 c₂² + 24 c₃²) / a³ for the coefficients c of t.
    halves = pieces.halves / pieces.halves.min()
    scales = np.sqrt([0, 0, 8, 24][: pieces.degree + 1] / halves[:, None] ** 3)
    bends, root = scales.reshape(-1, 1) * basis.sparse.toarray(), square_root(covariance)
    left, noise, right = np.linalg.svd(bends @ root, full_matrices=False)
    kept = np.flatnonzero(noise[: max(len(heights) - 2, 0)] > 1e-13 * noise[0])
    if not len(kept):
        return heights
    # Each score is N(0, 1 + 1 / λ noise²), and the share λ noise² / (1 + λ noise²) of it is noise.
    scores = (heights - np.median(heights)) @ bends.T @ left[:, kept] / noise[kept]
    logs = 2 * np.log(noise[kept])
    shares = expit(logs - np.linspace(logs[-1] - 7, logs[0] + 14, _LAMBDAS)[:, None])
    candidates = heights - (shares * scores) @ right[kept] @ root
    misfit = (shares * scores**2 - np.log(shares)).sum(axis=1)
    if family is not None and family.is_bounded:
        curves = basis.expand(np.vstack([heights, candidates]).T)[:: pieces.degree + 1]
        misfit += _beyond_quadratic(family, curves[:, :1], curves[:, 1:], information)
    return np.asarray(candidates[misfit.argmin()])


def _beyond_quadratic(family: Family, fitted: Array, others: Array, information: Array) -> Array:
    """Return the deviance of other curves from the fitted means, less its normal approximation.

    A stretch with no events has a huge standard error, and yet rules out a curve that expects many.
    """
    means = family.mean(fitted)
    deviances = family.deviances(means, others) / family.working(means, fitted)[0]
    return np.asarray(information @ (deviances - (others - fitted) ** 2)).clip(0)
