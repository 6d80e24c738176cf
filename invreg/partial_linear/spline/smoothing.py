"""The spline's posterior mean, which is free of the wiggles that its covariance puts down to noise.

The knots are many for the sake of the band. The prior is exp(−λ ∫ f″² / 2), with the λ under which
the fitted coefficients are likeliest.
"""

import numpy as np
from scipy.special import expit

from invreg.core.arrays import Array
from invreg.partial_linear.fitted import GroupCurve
from invreg.partial_linear.problem import loadings
from invreg.smooth.families import Family
from invreg.smooth.pieces import Basis

_LAMBDAS = 120


def posterior_mean(
    group: GroupCurve, heights: Array, covariance: Array, family: Family
) -> tuple[Array, float]:
    """Return one group's smoothed coefficients, and their effective degrees of freedom."""
    basis = Basis.of([group.space])
    # Over a piece of half-width a, ∫ f″² = (8 c₂² + 24 c₃²) / a³ for the coefficients c of t.
    halves = basis.pieces.halves / basis.pieces.halves.min()
    scales = np.sqrt([0, 0, 8, 24][: group.space.degree + 1] / halves[:, None] ** 3)
    bends, root = scales.reshape(-1, 1) * basis.expand(np.eye(basis.size)), loadings(covariance)
    left, noise, right = np.linalg.svd(bends @ root, full_matrices=False)
    kept = np.flatnonzero(noise[: max(len(heights) - 2, 0)] > 1e-13 * noise[0])
    if not len(kept):
        return heights, len(heights)
    # Each score is N(0, 1 + 1 / λ noise²), and the share λ noise² / (1 + λ noise²) of it is noise.
    scores = (heights - np.median(heights)) @ bends.T @ left[:, kept] / noise[kept]
    logs = 2 * np.log(noise[kept])
    shares = expit(logs - np.linspace(logs[-1] - 7, logs[0] + 14, _LAMBDAS)[:, None])
    candidates = heights - (shares * scores) @ right[kept] @ root.T
    misfit = (shares * scores**2 - np.log(shares)).sum(axis=1)
    if family.is_bounded:
        places, information = group.subsets
        curves = basis.at(places) @ np.vstack([heights, candidates]).T
        misfit += information @ _beyond_quadratic(family, curves[:, :1], curves[:, 1:])
    best = misfit.argmin()
    return candidates[best], len(heights) - float(shares[best].sum())


def _beyond_quadratic(family: Family, fitted: Array, others: Array) -> Array:
    """Return the deviance of other curves from the fitted means, less its normal approximation.

    A stretch with no events has a huge standard error, and yet rules out a curve that expects many.
    """
    with np.errstate(all="ignore"):
        means = family.mean(fitted)
        own = family.deviance(means, family.mean(others)) - family.deviance(means, means)
        excess = own * family.variance(means) / family.slope(fitted) ** 2 - (others - fitted) ** 2
    return np.asarray(np.nan_to_num(excess, posinf=1e100).clip(0))
