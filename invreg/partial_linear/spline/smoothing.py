"""The spline's posterior mean, which is free of the wiggles that its covariance puts down to noise.

The knots are many for the sake of the band. The prior is exp(−λ ∫ f″² / 2), with the λ under which
the fitted coefficients are likeliest.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from invreg.core.arrays import Array
from invreg.partial_linear.fitted import GroupCurve
from invreg.partial_linear.problem import loadings
from invreg.smooth.families import Family
from invreg.smooth.pieces import Basis

_LAMBDAS = 120
_CHANCE_GAIN = 2
"""A χ² over the straight line that is put down to chance: Akaike's price of one parameter."""


class Smoothed(NamedTuple):
    """One group's coefficients under the prior."""

    heights: Array
    smoother: Array
    """Takes the fitted coefficients to those. Its trace is their effective degrees of freedom."""
    bias: Array
    """The mean square of what that takes from the true ones, under the posterior of λ too."""


def posterior(group: GroupCurve, heights: Array, covariance: Array, family: Family) -> Smoothed:
    basis = Basis.of([group.space])
    # Over a piece of half-width a, ∫ f″² = (8 c₂² + 24 c₃²) / a³ for the coefficients c of t.
    halves = basis.pieces.halves / basis.pieces.halves.min()
    scales = np.sqrt([0, 0, 8, 24][: group.space.degree + 1] / halves[:, None] ** 3)
    bends, root = scales.reshape(-1, 1) * basis.expand(np.eye(basis.size)), loadings(covariance)
    left, noise, right = np.linalg.svd(bends @ root, full_matrices=False)
    kept = np.flatnonzero(noise[: max(len(heights) - 2, 0)] > 1e-13 * noise[0])
    if not len(kept):
        return Smoothed(heights, np.eye(len(heights)), 0 * covariance)
    # Each score is N(0, 1 + 1 / λ noise²), and the share λ noise² / (1 + λ noise²) of it is noise.
    to_scores, from_scores = bends.T @ left[:, kept] / noise[kept], right[kept] @ root.T
    scores, logs = (heights - np.median(heights)) @ to_scores, 2 * np.log(noise[kept])
    shares = expit(logs - np.linspace(logs[-1] - 7, logs[0] + 14, _LAMBDAS)[:, None])
    candidates = heights - (shares * scores) @ from_scores
    misfit = (shares * scores**2 - np.log(shares)).sum(axis=1)
    if family.is_bounded:
        places, information = group.subsets
        curves = basis.at(places) @ np.vstack([heights, candidates]).T
        misfit += information @ _beyond_quadratic(family, curves[:, :1], curves[:, 1:])
    best, chances = misfit.argmin(), softmax(-misfit / 2)
    # A score's posterior variance is 1 − share, of which (1 − share)² is the estimate's own.
    lost = (chances @ (1 - shares) - (1 - shares[best]) ** 2).clip(0)
    # A curve that bends may do so most where the prior least expects, as log z does near 0. As far
    # as it is sure to bend, all that was smoothed away counts as bias, and its variance too.
    bent = 1 - _CHANCE_GAIN / max(misfit[0] - misfit[best], _CHANCE_GAIN)
    gaps = np.vstack([candidates, heights]) - candidates[best]
    bias = from_scores.T * (lost + bent * shares[best]) @ from_scores
    bias += gaps.T * np.append(chances, bent) @ gaps
    smoother = np.eye(len(heights)) - from_scores.T * shares[best] @ to_scores.T
    return Smoothed(candidates[best], smoother, bias)


def _beyond_quadratic(family: Family, fitted: Array, others: Array) -> Array:
    """Return the deviance of other curves from the fitted means, less its normal approximation.

    A stretch with no events has a huge standard error, and yet rules out a curve that expects many.
    """
    with np.errstate(all="ignore"):
        means = family.mean(fitted)
        own = family.deviance(means, family.mean(others)) - family.deviance(means, means)
        excess = own * family.variance(means) / family.slope(fitted) ** 2 - (others - fitted) ** 2
    return np.asarray(np.nan_to_num(excess, posinf=1e100).clip(0))
