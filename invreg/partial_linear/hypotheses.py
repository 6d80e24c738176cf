"""The F tests of the added terms, and of a straight line."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from invreg.core.arrays import Array
from invreg.partial_linear.estimates import Estimates
from invreg.partial_linear.least_squares import LocalFit
from invreg.partial_linear.lines import shorten


@dataclass(frozen=True, repr=False)
class FTest:
    """The outcome of an F test.

    Attributes
    ----------
    null : str
        The hypothesis that was tested.
    statistic, pvalue : float
    df_num, df_denom : int
    """

    null: str
    statistic: float
    pvalue: float
    df_num: int
    df_denom: int

    def __repr__(self) -> str:
        outcome = f"F({self.df_num}, {self.df_denom}) = {self.statistic:.4g}, p = {self.pvalue:.3g}"
        return f"H0: {self.null}\n{outcome}"


def added_test(estimates: Estimates, null: str) -> FTest:
    """Test the columns by which the two fits differ."""
    start, end = estimates.start, estimates.end
    added = slice(start.rank, None)
    if end.ssr:
        wald = _quadratic_form(estimates.errors[-1].effects[added, added], end.effects[added])
    else:
        wald = np.inf if start.ssr else np.nan
    return _refer(null, wald, end.rank - start.rank, end.df_resid)


def linearity_test(estimates: Estimates, null: str, n_tried: int) -> FTest:
    """Test one line against the local lines, allowing for a choice among `n_tried` partitions."""
    fit = estimates.end
    df = fit.lines.subsets.n_params - 2
    if df < 1:
        raise ValueError(
            "This partition can describe nothing but a straight line, so there is no curvature "
            "to test. That needs two subsets or more, and three distinct values to cut."
        )
    if estimates.cov_type == "nonrobust" or not fit.ssr:
        straight = LocalFit.of(fit.lines.straightened(), fit.columns)
        gain = fit.beyond_rounding(straight.ssr - fit.ssr)
        wald = gain / fit.scale if fit.ssr else np.inf if gain else np.nan
    else:
        wald = _robust_distance_from_a_line(estimates)
    return _refer(null, wald, df, fit.df_resid, n_tried)


def _refer(null: str, wald: float, df_num: int, df_denom: int, n_tried: int = 1) -> FTest:
    pvalue = np.minimum(n_tried * fdtrc(df_num, df_denom, wald / df_num), 1)
    return FTest(null, float(wald / df_num), float(pvalue), df_num, df_denom)


def _quadratic_form(covariance: Array, values: Array) -> float:
    variances, vectors = np.linalg.eigh(covariance)
    if len(variances) and variances[0] <= 0:
        raise _no_variance()
    return float(((values @ vectors) ** 2 / variances).sum())


def _no_variance() -> ValueError:
    return ValueError(
        "The residuals vanish in part of the data, which leaves the robust covariance singular. "
        "Use fewer subsets, or cov_type='nonrobust'."
    )


def _robust_distance_from_a_line(estimates: Estimates) -> float:
    """Return the Wald statistic, without the 2k × 2k covariance of the levels and slopes.

    That covariance is a 2 × 2 block for each subset, plus a part of low rank from the linear
    terms. The blocks are whitened away, and the rest is solved in the span of that part.
    """
    fit, errors = estimates.end, estimates.errors[-1]
    lines, sloped = fit.lines, fit.lines.subsets.sloped
    z = lines.centers - lines.centers.mean()
    gaps = fit.gaps(at_means=True)
    levels = np.column_stack(
        [np.ones_like(z), z, gaps @ fit.contrast, errors.level_effects, gaps @ fit.whitener]
    )
    slopes = np.column_stack(
        [0 * z, np.ones_like(z), fit.slopes, errors.slope_effects, lines.slopes @ fit.whitener]
    )
    level_variance, covariance, slope_variance = errors.own.T
    if (level_variance * lines.weights < 1e-16 * fit.scale).any():
        raise _no_variance()
    tilt = covariance / level_variance
    left = (slope_variance - tilt * covariance)[sloped]
    if (left <= 1e-12 * slope_variance[sloped]).any():
        raise _no_variance()
    white = np.concatenate(
        [
            levels / np.sqrt(level_variance)[:, None],
            (slopes - tilt[:, None] * levels)[sloped] / np.sqrt(left)[:, None],
        ]
    )
    # The first two columns are the straight lines. QR sets them aside, and shortens the rest.
    short = shorten(white)[2:, 2:]
    cross, gaps = np.split(short[:, 1:], 2, axis=1)
    low_rank = gaps @ errors.effects @ gaps.T - cross @ gaps.T - gaps @ cross.T
    return _quadratic_form(np.eye(len(short)) + low_rank, short[:, 0])
