"""Luo and Li's ladle estimate of the dimension.

Up to the true dimension the eigenvalues are large, and past it the eigenvectors are arbitrary. So
the sum of the next eigenvalue and of the leading directions' variability is least there.
"""

import numpy as np

from invreg.core.arrays import Array
from invreg.core.resampling import Seed, as_generator
from invreg.reduction.analysis.reweighting import Reweighting


def ladle_dimension(reweighting: Reweighting, count: int, n_resamples: int, rng: Seed) -> int:
    """Choose among d = 0, 1, ..., where `count` directions are identified."""
    p = reweighting.p
    if p == 1:
        raise ValueError(
            "The ladle needs at least two predictors, since it looks at how directions vary. Use "
            "the default method, 'robust'."
        )
    values = reweighting.eigenvalues**2 if reweighting.signed else reweighting.eigenvalues
    # All p directions together never vary, so d = p cannot be a candidate.
    most = min(count, p - 1)
    reach = min(most, p if p <= 10 else int(p / np.log(p)))
    generator = as_generator(rng)
    while True:
        moved = reweighting.bootstrap(reach, n_resamples, generator, "Ladle", _movements)
        variability, sizes = np.append(0, moved.mean(axis=0)), values[: reach + 1]
        d = int(np.argmin(variability / (1 + variability.sum()) + sizes / (1 + sizes.sum())))
        # The authors' range is too short if it ends before the eigenvalues have fallen.
        if reach == most or (d < reach and values[reach] < values[0] / 2):
            return d
        reach = min(2 * reach, most)


def _movements(directions: Array) -> Array:
    """For each resample and k, 1 less the volume that its first k directions keep in the fit's."""
    bases = np.linalg.qr(directions)[0]
    volumes = [np.linalg.det(bases[:, :k, :k]) for k in range(1, bases.shape[2] + 1)]
    return np.asarray(1 - np.abs(volumes).T)
