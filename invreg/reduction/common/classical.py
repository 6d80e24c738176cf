"""The classical tests of dimension, and the likelihood of the normal inverse model."""

import numpy as np
import pandas as pd

from invreg.core.arrays import Array
from invreg.reduction.common.canonical import Canonical
from invreg.reduction.common.subspace import Subspace
from invreg.stats.criteria import aic, bic


def trailing_sums(values: Array) -> Array:
    """For each d, the sum of the values after the first d."""
    return values[::-1].cumsum()[::-1]


def classical_test(
    subspace: Subspace, canonical: Canonical, nobs: int, method: str
) -> tuple[Array, Array]:
    """Return the statistics and degrees of freedom of "chi2", "lr" or "bura", for d = 0, 1, ..."""
    p, q = len(subspace.kept), canonical.basis_rank
    odds = canonical.correlations**2 / canonical.unexplained
    if method == "bura":
        # Her table counts the intercept in q, which adds a singular value of zero.
        q += 1
        statistics = nobs * trailing_sums(np.append(odds, 0)[: min(p, q)])
    elif method == "lr":
        statistics = (nobs - canonical.n_strata - (p + q + 1) / 2) * trailing_sums(np.log1p(odds))
    else:
        statistics = nobs * trailing_sums(subspace.eigenvalues)
    d = np.arange(len(statistics))
    return statistics, (p - d) * (q - d)


def information_criteria(llf: Array, n_parameters: Array, nobs: float) -> pd.DataFrame:
    """Tabulate `llf`, AIC and BIC, for d = 0, 1, ..."""
    criteria = {"aic": aic(llf, n_parameters), "bic": bic(llf, n_parameters, nobs)}
    return pd.DataFrame({"llf": llf, **criteria}).rename_axis("d")


def log_likelihoods(subspace: Subspace, canonical: Canonical, nobs: float) -> tuple[Array, Array]:
    """Return the maximised log-likelihood and the number of parameters, for d = 0, 1, ..."""
    p, q = len(subspace.kept), canonical.basis_rank
    gains = np.append(0, np.log(canonical.unexplained).cumsum())
    d = np.arange(len(gains))
    llf = -nobs / 2 * (p * (1 + np.log(2 * np.pi)) + canonical.log_det + gains)
    return llf, p * canonical.n_strata + p * (p + 1) // 2 + d * (p + q - d)
