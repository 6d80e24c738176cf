"""Tests of linear constraints, which any estimates with a covariance share."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from scipy.special import fdtrc

from invreg.core.arrays import Array
from invreg.core.errors import NotAvailable
from invreg.smooth.covariance import Covariance
from invreg.tables.errors import listing

_NORMAL_DF = 1e9
"""With so many degrees of freedom, t is normal."""


def wald(values: Array, covariance: Covariance) -> tuple[float, int, float, float]:
    """Test that some estimates are all 0. Return F, its two degrees of freedom, and the p-value.

    Where all share one estimated scale, and so its degrees of freedom, this is the usual F test.
    Otherwise the whole covariance is estimated, which makes the statistic Hotelling's T².
    """
    errors = np.sqrt(covariance.matrix.diagonal())
    if not np.isfinite(values + errors).all() or not errors.all():
        return np.nan, len(values), np.nan, np.nan
    sizes, axes = np.linalg.eigh(covariance.matrix / errors / errors[:, None])
    kept = sizes > 1e-9 * sizes[-1]
    count, df = int(kept.sum()), float(1 / np.mean(1 / covariance.df))
    statistic = float((values / errors @ axes[:, kept]) ** 2 @ (1 / sizes[kept])) / count
    left = df if np.allclose(covariance.df, df) else max(df - count + 1, 1)
    return statistic * left / df, count, left, float(fdtrc(count, left, statistic * left / df))


class Testable(Protocol):
    """Results that take `t_test` and `wald_test` as their methods."""

    def _estimates(self) -> tuple[Sequence[str], Array, Covariance]:
        """The names that constraints use, the estimates, and their covariance."""


def _constrained(results: Testable, constraints: Any) -> tuple[Array, Array, Covariance]:
    """Return the combinations of the estimates, the values to test, and the covariance."""
    from patsy import DesignInfo, PatsyError

    names, values, covariance = results._estimates()
    try:
        read = DesignInfo(list(names)).linear_constraint(constraints)
    except (PatsyError, ValueError) as error:
        raise ValueError(
            f"Cannot read the constraints: {getattr(error, 'message', error)}. Write them as "
            f"'{names[0]} = 0', with the names {listing(names, 8)}."
        ) from error
    used = np.flatnonzero(read.coefs.any(axis=0))
    own = covariance.take(used)
    if np.isnan(own.matrix + values[used]).any():
        raise NotAvailable(
            f"Some of {listing([names[at] for at in used.tolist()], 8)} have no standard error or "
            "covariance, so they cannot be tested."
        )
    matrix = read.coefs[:, used]
    own = Covariance(own.matrix, own.df.clip(max=_NORMAL_DF))
    return matrix @ values[used], read.constants[:, 0], own.of(matrix)


def t_test(self: Testable, r_matrix: Any) -> Any:
    """Test linear constraints one at a time, as in statsmodels.

    Parameters
    ----------
    r_matrix : str, array_like or tuple
        Such as ``"a = b, c = 1"``; or a matrix R, or ``(R, q)``, for R × estimates = q. The
        names are those of `params`. With several directions, classes or groups, the parts of a
        name are joined by colons, as in ``dir2:age``.

    Returns
    -------
    statsmodels.stats.contrast.ContrastResults
        With ``effect``, ``sd``, ``tvalue``, ``pvalue``, ``conf_int()`` and ``summary_frame()``.

    Examples
    --------
    >>> import invreg
    >>> seo = invreg.datasets.load_seo()
    >>> res = invreg.PartialLinearAV.from_formula("y ~ x1 + x2 + partition(z)", seo).fit()
    >>> res.t_test("x1 = x2").summary_frame().shape
    (1, 6)
    """
    from statsmodels.stats.contrast import ContrastResults

    effects, targets, own = _constrained(self, r_matrix)
    errors = np.sqrt(own.matrix.diagonal())
    t = (effects - targets) / errors
    return ContrastResults(effect=effects, t=t, sd=errors, df_denom=own.df)


def wald_test(self: Testable, r_matrix: Any, *, scalar: bool = True) -> Any:
    """Test linear constraints together, by the F form of Wald's statistic.

    Parameters
    ----------
    r_matrix : str, array_like or tuple
        As for `t_test`.
    scalar : bool, default True
        Taken for statsmodels' sake. The statistic is always a scalar.

    Returns
    -------
    statsmodels.stats.contrast.ContrastResults
        With ``statistic``, ``pvalue``, ``df_num`` and ``df_denom``.

    Examples
    --------
    >>> import invreg
    >>> seo = invreg.datasets.load_seo()
    >>> res = invreg.PartialLinearAV.from_formula("y ~ x1 + x2 + partition(z)", seo).fit()
    >>> bool(res.wald_test("x1 = 0, x2 = 0").pvalue < 0.001)
    True
    """
    from statsmodels.stats.contrast import ContrastResults

    effects, targets, own = _constrained(self, r_matrix)
    statistic, count, df, _ = wald(effects - targets, own)
    return ContrastResults(F=statistic, df_num=count, df_denom=df)
