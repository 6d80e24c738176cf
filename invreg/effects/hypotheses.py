"""Errors, intervals and tests of constraints, for any estimates with a covariance."""

from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from scipy.special import fdtrc, stdtr, stdtrit

from invreg.core.arguments import check_alpha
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
    errors = np.sqrt(covariance.matrix.diagonal().clip(0))
    if not np.isfinite(values + errors).all() or not errors.all():
        return np.nan, len(values), np.nan, np.nan
    sizes, axes = np.linalg.eigh(covariance.matrix / errors / errors[:, None])
    kept = sizes > 1e-9 * sizes[-1]
    count, df = int(kept.sum()), float(1 / np.mean(1 / covariance.df))
    statistic = float((values / errors @ axes[:, kept]) ** 2 @ (1 / sizes[kept])) / count
    left = df if np.allclose(covariance.df, df) else max(df - count + 1, 1)
    return statistic * left / df, count, left, float(fdtrc(count, left, statistic * left / df))


class Estimates(NamedTuple):
    labels: pd.Index
    values: Array
    covariance: Covariance


class Testable(Protocol):
    """Results that take the functions below as their members."""

    def _estimates(self) -> Estimates: ...


def joined(index: pd.Index) -> list[str]:
    """The names that constraints and tables use."""
    return [":".join(map(str, own)) if index.nlevels > 1 else own for own in index]


def limits(values: Array, covariance: Covariance, alpha: float) -> Array:
    """Return the ends of intervals, as two columns."""
    check_alpha(alpha)
    reach = -stdtrit(covariance.df, alpha / 2) * np.sqrt(covariance.matrix.diagonal().clip(0))
    return np.column_stack([values - reach, values + reach])


def _errors(self: Testable) -> pd.Series:
    """The standard errors of `params`."""
    index, _, covariance = self._estimates()
    return pd.Series(np.sqrt(covariance.matrix.diagonal().clip(0)), index)


def _ratios(self: Testable) -> pd.Series:
    """`params` over `bse`."""
    return self._estimates().values / _errors(self)


def _tails(self: Testable) -> pd.Series:
    """The two-sided p-values of `tvalues`."""
    return 2 * stdtr(self._estimates().covariance.df, -_ratios(self).abs())


bse, tvalues, pvalues = map(property, (_errors, _ratios, _tails))


def _constrained(results: Testable, constraints: Any) -> tuple[Array, Array, Covariance]:
    """Return the combinations of the estimates, the values to test, and the covariance."""
    from patsy import DesignInfo, PatsyError

    index, values, covariance = results._estimates()
    names = joined(index)
    try:
        read = DesignInfo(names).linear_constraint(constraints)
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
