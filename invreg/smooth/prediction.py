"""What a fit says of a row: its mean, the error of that, and intervals.

Arrays are rows × linear predictors.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from invreg.core.arrays import Array
from invreg.smooth.covariance import Covariance
from invreg.smooth.design import Design
from invreg.smooth.families import Family
from invreg.smooth.fit import Predictor
from invreg.smooth.observations import Observations


def critical(df: Array | float, alpha: float) -> Array:
    """How many standard errors a 1 - `alpha` interval reaches to each side."""
    df = np.minimum(df, 1e9)
    if np.size(df) < 64:
        return np.asarray(-stdtrit(df, alpha / 2))
    # The quantile is slow to compute, and its logarithm is nearly straight in 1 / df.
    grid = np.linspace(1 / np.nanmax(df), 1 / np.nanmin(df) + 1e-12, 64)
    return np.asarray(np.exp(np.interp(1 / df, grid, np.log(-stdtrit(1 / grid, alpha / 2)))))


class Linear(NamedTuple):
    """Linear predictors with their standard errors, and the family that makes means of them."""

    family: Family
    eta: Array
    errors: Array
    df: Array

    def intervals(self, alpha: float) -> list[Array]:
        """Return the mean, its standard error, and the ends of an interval that is even in η."""
        family, reach = self.family, critical(self.df, alpha) * self.errors
        mean, ends = family.mean(self.eta), [family.mean(self.eta + k * reach) for k in (-1, 1)]
        # An end past the pole of an inverse link is infinite.
        ends = [np.where(np.isnan(end) & ~np.isnan(mean + reach), np.inf, end) for end in ends]
        errors = abs(family.slope(self.eta)) * self.errors + 0 * mean
        return [mean, errors, np.minimum(*ends), np.maximum(*ends)]


@dataclass(frozen=True, eq=False)
class Estimate:
    """A fitted predictor, with the covariance of its coefficients. It holds no rows."""

    predictor: Predictor
    family: Family
    covariance: Covariance

    def mean(self, rows: Observations) -> Array:
        return self.family.mean(self.predictor.eta(rows))

    def linearise(self, rows: Observations) -> tuple[Family, Array, list[Design]]:
        """Return, for each column of the mean, an η that alone gives it, and that η's gradient."""
        return self.family.marginal(*self.predictor.linearise(rows))

    def linear(self, rows: Observations) -> Linear:
        family, eta, designs = self.linearise(rows)
        variances, df = np.transpose([self.covariance.variances(x) for x in designs], (1, 2, 0))
        return Linear(family, eta, np.sqrt(variances), df)
