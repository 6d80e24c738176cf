"""Penalties on the coefficients, and their strengths by restricted likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from invreg.core.arrays import Array

_GRID = np.logspace(-10, 1.5, 93)
"""Strengths to try, relative to the largest information in the block."""
_OFF = 1e7
"""The relative strength that holds a block at 0. It leaves nine digits for letting it back in."""


class Bends(NamedTuple):
    """Coefficients γ that share a strength λ, and are charged λ Σ roughness × γ²."""

    positions: Array
    roughness: Array
    price: float
    """They are left out unless they lower -2 log restricted likelihood by more than this."""


@dataclass(frozen=True, eq=False)
class Penalty:
    """The quadratic form c'Pc that is added to the deviance."""

    fixed: Array
    blocks: Sequence[Bends] = ()

    def matrix(self, strengths: Array) -> Array:
        matrix = self.fixed.copy()
        for (at, roughness, _), strength in zip(self.blocks, strengths, strict=True):
            matrix[at, at] += strength * roughness
        return matrix

    def off(self, gram: Array) -> Array:
        """The strengths that leave every block out."""
        information = gram.diagonal() + 1e-9 * gram.diagonal().mean()
        return np.array([_OFF * (information[at] / own).max() for at, own, _ in self.blocks])

    def implied(self, coefficients: Array, gram: Array, dispersion: float) -> Array:
        """Strengths under which these coefficients are of a usual size, for a warm start."""
        sizes = np.array([own @ coefficients[at] ** 2 / len(at) for at, own, _ in self.blocks])
        return np.asarray(1 / (sizes / dispersion + 1 / self.off(gram)))


def restricted_strengths(
    penalty: Penalty,
    strengths: Array,
    gram: Array,
    middle: Array,
    inverse: Array,
    estimate: Array,
    dispersion: float,
) -> Array:
    """Give each block in turn its likeliest strength, with the others as they stand.

    `estimate` is the posterior mean under `strengths`, and `inverse` is (X'WX + P)⁻¹. With the
    other coefficients profiled out, a block has the information S and the score q. Along the
    eigenvectors of S, -2 log likelihood falls by Σ q² / φ(s + λ) - log(1 + s / λ), as in Tipping
    and Faul (2003).

    `middle` is the scores' sandwich, scaled so that under the model it would be `gram`. Where it is
    larger in a block, so is that block's φ. Bends then do not follow a few wild rows, or the errors
    that a cluster shares.
    """
    strengths, off = strengths.copy(), penalty.off(gram)
    for j, (at, roughness, price) in enumerate(penalty.blocks):
        root = np.sqrt(roughness)
        columns = inverse[:, at] * root
        own = columns[at] * root[:, None]
        variances, axes = np.linalg.eigh(own)
        # A constraint leaves some variances at rounding error, which must not swamp the gains.
        precisions = 1 / variances.clip(1e-9 * variances[-1])
        spectrum = (precisions - strengths[j]).clip(0)
        loadings = columns @ (axes * precisions)
        now = (estimate[at] * root) @ axes
        scores = now * precisions

        tried = _GRID[:, None] * off[j] / _OFF
        fits = (scores**2 / (spectrum + tried)).sum(axis=1) / dispersion
        costs = np.log1p(spectrum / tried).sum(axis=1)
        if (fits - costs).max() > price:
            free = loadings[:, variances > 1e-9 * variances[-1]]
            robust, modelled = (np.vdot(free, each @ free) for each in (middle, gram))
            fits /= max(robust / (modelled + 1e-300), 1.0)
        gains = fits - costs
        strengths[j] = tried[gains.argmax(), 0] if gains.max() > price else off[j]

        after = 1 / (spectrum + strengths[j])
        if abs(after - variances).max() > 1e-5 / (spectrum.max() + 1e-300):
            inverse = inverse + (loadings * (after - variances)) @ loadings.T
            estimate = estimate + loadings @ (after * scores - now)
    return strengths
