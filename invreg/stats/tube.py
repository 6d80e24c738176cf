"""Bands that cover a whole curve at once, by the tube formula (Sun and Loader, 1994)."""

import numpy as np
from scipy.special import ndtr

from invreg.core.arrays import Array


def pointwise_alpha(functions: Array, covariance: Array, alpha: float) -> float:
    """Return the level of intervals that together miss a curve with probability `alpha`.

    The curve is `functions`, on a fine grid, times estimates that have this `covariance`.
    """
    return 2 * _tube_tail(_tube_length(functions, covariance), alpha)


def _tube_length(functions: Array, covariance: Array) -> float:
    """The length of the path that the standardised estimate traces on the unit sphere."""
    product = functions @ covariance
    errors = np.sqrt((functions * product).sum(axis=1).clip(0))
    known = errors[1:] * errors[:-1] > 0
    correlations = (functions[1:] * product[:-1]).sum(axis=1)[known] / (errors[1:] * errors[:-1])[
        known
    ]
    return float(np.arccos(correlations.clip(-1, 1)).sum())


def _tube_tail(length: float, alpha: float) -> float:
    """Return Φ(−c), for the c at which P(sup |Z| > c) ≈ 2 Φ(−c) + length exp(−c²/2) / π is α."""
    low, high = 0.0, 40.0
    for _ in range(45):
        middle = (low + high) / 2
        chance = 2 * ndtr(-middle) + length / np.pi * np.exp(-(middle**2) / 2)
        low, high = (middle, high) if chance > alpha else (low, middle)
    return float(ndtr(-high))
