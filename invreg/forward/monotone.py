"""Keeping the link of one index from turning back, unless the rows show that it does."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from invreg.forward.search import IndexFit
from invreg.smooth.fit import fit, invert
from invreg.smooth.observations import Observations, Source

_EVIDENCE = 8.0
"""The chi-square by which a link that turns must beat a monotone one. Where a true link is flat at
both ends, chance gives about 2."""
_POINTS, _STIFFNESS = 30, 1e3
"""The slope is looked at in twice so many places, and held by so many times its precision."""


def monotone(found: IndexFit, sample: Observations, rows: Source) -> IndexFit:
    """Hold the slope at 0 wherever it has the wrong sign, by Eilers's (2005) one-sided penalty."""
    predictor = found.predictor
    if predictor.d != 1 or len(predictor.links) > 1 or not len(predictor.smooth.roughness):
        return found
    index, steps = predictor.indices(sample), np.linspace(0, 1, _POINTS)
    points = np.append(np.quantile(index, steps), index.min() + np.ptp(index) * steps)[:, None]
    of_bends = predictor.smooth.gradients(points, np.eye(len(predictor.smooth.roughness)))[:, 0]
    slopes = np.column_stack([0 * points, points**0, of_bends])
    (links,), size = predictor.links, predictor.links.size
    information = (found.equations.gram + found.penalty)[:size, :size]
    covariance, width = invert(information), links.shape[1]
    blocks = covariance.reshape(len(links), width, len(links), width).diagonal(axis1=0, axis2=2)
    precisions = 1 / np.einsum("ij,jks,ik->si", slopes, blocks, slopes).clip(1e-100)
    held, moved = np.zeros((len(links), len(points)), bool), links
    while (wrong := (moved @ slopes.T * links[:, 1:2] < -1e-3 * links[:, 1:2] ** 2) & ~held).any():
        held |= wrong
        level = _STIFFNESS * block_diag(*((slopes.T * own) @ slopes for own in held * precisions))
        moved = (invert(information + level) @ information @ links.ravel()).reshape(links.shape)
    allowed = _EVIDENCE * found.dispersion * found.equations.design_effect
    change = (moved - links).ravel()
    # The index can win some of the rise back, so a near miss is fitted before it is judged.
    if not held.any() or not change @ information @ change < 3 * allowed:
        return found
    start = replace(predictor, links=moved[None], level=level)
    own = fit(
        start, found.family, rows, tolerance=found.tolerance, tunings=0, strengths=found.strengths
    )
    return own if own.objective < found.objective + allowed else found
