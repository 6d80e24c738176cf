"""The errors' variance as a smooth function of z.

At the ends of z a curve rests on a few rows, whose own residuals say little. The log variance is a
smooth curve in asinh of standardised z, so that where rows give out it runs on as a power of z,
with an uncertainty that sets the degrees of freedom.
"""

from dataclasses import dataclass

import numpy as np

from invreg.core.arrays import Array
from invreg.core.saving import saved
from invreg.partial_linear.knots import Values
from invreg.smooth.design import Design
from invreg.smooth.families import Scale
from invreg.smooth.fit import fit
from invreg.smooth.linear import LinearPredictor
from invreg.smooth.observations import Observations
from invreg.smooth.penalty import Bends, Penalty
from invreg.smooth.smooths import Curve

_SLOPE = 4
"""The prior standard deviation of the line's slope. A standard deviation that grows as z has 2."""
_FARTHEST = 100
"""Where it runs on past the rows, it stops at so many times their largest mean square."""
_FEWEST_DF = 4
"""Below this a t quantile far out says more of the prior's tails than of the data."""


class _Damped(Scale):
    """Steps that move no logarithm by much over 1.

    Fisher's scoring steps by a square's ratio to its mean. From a constant that may be thousands,
    and the way back takes a step for each.
    """

    def working(self, rows: Observations, eta: Array) -> tuple[Array, Array]:
        ratios = rows.response / self.mean(eta)
        return ratios - 1, np.maximum(ratios, 1)


@saved("local variance")
@dataclass(frozen=True, eq=False)
class LocalVariance:
    """A variance function, with the degrees of freedom of its estimate."""

    quartiles: Array
    nodes: Array
    variances: Array
    df: Array

    @staticmethod
    def constant(variance: float, df: float) -> "LocalVariance":
        return LocalVariance(np.arange(3.0), np.zeros(1), np.array([variance]), np.array([df]))

    @staticmethod
    def of(z: Array, squares: Array, df: Array, values: Values) -> "LocalVariance":
        """Smooth mean squares that would have `df` degrees of freedom if the errors were normal.

        This is gamma regression. Its dispersion is 2 for normal errors, and more for heavy tails.
        """
        quartiles, total = values.quartiles, float(df.sum())
        place, pooled = _place(z, quartiles), float(squares @ df / total)
        if not pooled or not np.ptp(place):
            return LocalVariance.constant(pooled, max(total, 1.0))
        curve = Curve.over(place / place.std(), df, len(z).bit_length() - 1)

        def design(at: Array) -> Array:
            return np.column_stack([at**0, at, curve.bends(at[:, None] / place.std())])

        # The floor keeps a stretch of zeros from pulling the logarithm to minus infinity.
        response = np.maximum(squares / pooled, 1e-6)[:, None]
        rows = Observations(design(place), response=response, precisions=df[:, None])
        size = rows.values.shape[1]
        bends = [Bends(np.arange(2, size), curve.roughness, 0.0)] if size > 2 else []
        penalty = Penalty(np.diag(np.arange(size) == 1) * 2 / _SLOPE**2, bends)
        start = LinearPredictor(None, slice(None), np.zeros(size), penalty)
        near = fit(start, _Damped(), rows, tolerance=1.0)
        found = fit(near.estimate, Scale(), rows, tolerance=1e-2, strengths=near.strengths)
        low, high = values.values[[0, -1]]
        nodes = np.linspace(_place(low, quartiles), _place(high, quartiles))
        # The logarithm of a mean square on ν degrees of freedom has variance about 2 / ν.
        at_nodes, dispersion = Design.of(design(nodes)), max(found.dispersion, 2)
        own_df = (2 / dispersion / at_nodes.quadratic(found.inverse)).clip(_FEWEST_DF)
        variances = pooled * np.exp(at_nodes.times(found.estimate.coefficients))
        variances = variances.clip(max=_FARTHEST * squares.max())
        return LocalVariance(quartiles, nodes, variances, own_df.clip(max=total + 1))

    def at(self, z: Array) -> tuple[Array, Array]:
        """Return the variance and its degrees of freedom."""
        place = _place(z, self.quartiles)
        variances, shares = (np.interp(place, self.nodes, v) for v in (self.variances, 1 / self.df))
        return variances, 1 / shares.clip(1e-300)


def _place(z: Array, quartiles: Array) -> Array:
    return np.asarray(np.arcsinh((z - quartiles[1]) / (quartiles[2] - quartiles[0] or 1)))
