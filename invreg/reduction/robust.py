"""The default test of dimension for the first-moment methods."""

import numpy as np
from scipy.special import chdtrc

from invreg.core.arrays import Array
from invreg.core.rows import Block, Rows
from invreg.reduction.base import Subspace
from invreg.reduction.canonical import Canonical


def robust_test(
    rows: Rows, subspace: Subspace, canonical: Canonical, d: int
) -> tuple[float, float, float]:
    """Return the scaled statistic, its degrees of freedom and the p-value for dimension `d`."""
    n, vectors = rows.nobs, subspace.vectors
    contrasts = None
    if canonical.scores is not None:
        root = np.sqrt(canonical.compressed.weights / n)[:, None]
        strata = np.zeros(len(root), int) if canonical.strata is None else canonical.strata
        fixed = root * np.hstack([np.eye(canonical.n_strata)[strata], canonical.scores[:, :d]])
        contrasts = np.linalg.qr(fixed, mode="complete")[0][:, fixed.shape[1] :] / root

    def sums(block: Block) -> tuple[Array, float]:
        u, v = canonical.variates(block, vectors)
        w = np.ones(len(u)) if block.weights is None else block.weights
        room = [np.maximum(1 - w * (1 + (s[:, :d] ** 2).sum(axis=1)) / n, 1e-8) for s in (u, v)]
        v = v[:, d:] if contrasts is None else contrasts[block.codes]
        u = u[:, d:] * (w / np.sqrt(room[0] * room[1]))[:, None]
        g = (u[:, :, None] * v[:, None, :]).reshape(len(u), -1)
        return g.T @ g, float(((g * g).sum(axis=1) ** 2).sum())

    omega, fourth = rows.reduce(sums, origin=canonical.compressed.origin)
    t1 = np.trace(omega) / n
    t2 = max(((omega * omega).sum() - fourth) / n**2, 1e-12 * t1**2)
    statistic = n * (canonical.correlations[d:] ** 2).sum() * t1 / t2
    return statistic, t1**2 / t2, chdtrc(t1**2 / t2, statistic)
