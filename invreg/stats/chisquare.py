"""The tails of quadratic forms: a weighted sum of chi-squares, and Hotelling's T²."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, fdtrc

from invreg.core.arrays import Array


def scaled_chi2(statistic: ArrayLike, t1: ArrayLike, t2: ArrayLike) -> tuple[Array, Array, Array]:
    """Refer a statistic with null mean `t1` and variance 2 `t2` to a chi-square (Satterthwaite).

    Return the rescaled statistic, its degrees of freedom and the p-value. Where a moment has
    vanished the rows hold no evidence, and these are 0, 1 and 1.
    """
    t1, t2 = np.asarray(t1, dtype=float), np.asarray(t2, dtype=float)
    usable = (t1 > 0) & (t2 > 1e-12 * t1**2)
    t1, t2 = np.where(usable, t1, 1.0), np.where(usable, t2, 1.0)
    scaled, df = np.where(usable, np.maximum(statistic, 0.0), 0.0) * t1 / t2, t1**2 / t2
    return scaled, df, chdtrc(df, scaled)


def hotelling(statistic: float, q: int, df: float) -> tuple[float, float]:
    """Return q F and F's second df, for a Wald statistic whose covariance has `df` (Hotelling).

    W (df - q + 1) / (q df) is F on q and df - q + 1 degrees of freedom.
    """
    return statistic * (df - q + 1) / df, df - q + 1


def hotelling_pvalue(statistic: float, q: int, n_clusters: int) -> float:
    """For a Wald statistic of q restrictions from some clusters: NaN if they are too few."""
    scaled, left = hotelling(statistic, q, n_clusters - 1)
    return float(fdtrc(q, left, scaled / q)) if left > 0 else np.nan
