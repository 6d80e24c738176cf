"""What is said of the whole curve at once: its band, and the tests of its shape."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, stdtr

from invreg.core.arrays import Array
from invreg.core.resampling import Seed, resample, resampled_pvalue
from invreg.partial_linear.fitted import Spline
from invreg.partial_linear.problem import SPANNED, loadings
from invreg.smooth.design import Design
from invreg.smooth.pieces import Basis
from invreg.smooth.prediction import critical
from invreg.stats.tube import pointwise_alpha

_POINTS_A_PIECE = 6


@dataclass(frozen=True, eq=False)
class Trace:
    """One group's curve, or the difference of two; or the slope of either."""

    spline: Spline
    signs: Mapping[int, int]
    """Of each group that takes part."""
    deriv: int = 0

    def _along(self) -> Array:
        """Return values over the groups' common range, equally many between any two knots."""
        each = [self.spline.groups[group].space.edges for group in self.signs]
        low, high = max(own[0] for own in each), min(own[-1] for own in each)
        if low > high:
            raise ValueError("The two groups' ranges of z do not overlap, so there is no contrast.")
        edges = np.unique(np.concatenate(each).clip(low, high))
        places = np.linspace(0, len(edges) - 1, max(_POINTS_A_PIECE * len(edges), 200))
        return np.asarray(np.interp(places, range(len(edges)), edges))

    def grid(self) -> Array:
        """Return values of z that show it. One in a gap moves to the gap's nearer end."""
        if any(np.isnan(self.spline.groups[group].quantiles[0]) for group in self.signs):
            return np.empty(0)  # `remove_data` has withheld it.
        z = self._along()
        for gaps in (self.spline.groups[group].gaps for group in self.signs):
            if len(gaps):
                low, high = gaps[(gaps[:, 0].searchsorted(z) - 1).clip(0)].T
                z = np.where((low < z) & (z < high), np.where(z - low < high - z, low, high), z)
        return np.unique(z)

    def _functions(self, z: Array) -> Array:
        evaluate, groups = (Basis.at, Basis.slopes)[self.deriv], self.spline.groups
        return np.hstack(
            [sign * evaluate(Basis.of([groups[at].space]), z) for at, sign in self.signs.items()]
        )

    def band(self, z: Array, alpha: float) -> Array:
        """Return the estimate, and the lower and upper edges of a 1 − `alpha` band, as columns."""
        spline, functions = self.spline, self._functions(z)
        own = np.concatenate([spline.positions[group] for group in self.signs])
        covariance, base = spline.covariance.take(own), spline.base * sum(self.signs.values())
        variances, df = covariance.variances(Design.of(functions))
        level = pointwise_alpha(self._functions(self._along()), covariance.matrix, alpha)
        reach = critical(df, level) * np.sqrt(variances)
        estimate, center = functions @ spline.heights[own], functions @ spline.unsmoothed[own]
        edges = np.minimum(center - reach, estimate), np.maximum(center + reach, estimate)
        return np.asarray(np.column_stack([estimate, *edges]) + base * (not self.deriv))


def _differences(sums: Array, greville: Array, order: int) -> tuple[Array, Array]:
    """Return differences between the means of neighbouring runs of 1, 2, 4, ... subsets, as
    contrasts of the B-splines; and the mean z of each one's first and last run."""
    longest, totals = len(sums) // (order + 1), np.pad(sums.cumsum(axis=0), [(1, 0), (0, 0)])
    runs = []
    for length in {longest, *(2**power for power in range(longest.bit_length()))}:
        last = len(sums) - (order + 1) * length
        starts = np.union1d(np.arange(0, last, max(1, length // 2)), last)
        runs.append(np.diff(totals[starts[:, None] + length * np.arange(order + 2)], axis=1))
    means = np.concatenate(runs)
    means /= means.sum(axis=2, keepdims=True)
    z = means @ (greville - greville[0])
    places = greville[0] + z[:, [0, -1]]
    if order == 1:
        return means[:, 1] - means[:, 0], places
    share = ((z[:, 1] - z[:, 0]) / (z[:, 2] - z[:, 0]).clip(1e-300))[:, None]
    return (1 - share) * means[:, 0] + share * means[:, 2] - means[:, 1], places  # chord less curve


def worst_violation(
    spline: Spline, order: int, direction: int, rng: Seed, n_resamples: int
) -> tuple[float, float, int, tuple[float, float]]:
    """Return the largest violation as a normal score, its p-value, its group and its range of z.

    The shape is that differences of this `order` have this sign. The residuals are orthogonal to
    each B-spline, so the spline's mean under one is that of the data, and has no bias. B-splines
    are totally positive (Karlin, 1968), so the means of any monotone or convex f are so too. The
    null distribution is that of a curve on the shape's boundary everywhere, the least favourable.
    """
    scores, places, weights = [], [], []
    for at, (group, own) in enumerate(zip(spline.groups, spline.positions, strict=True)):
        heights, covariance = spline.unsmoothed[own], spline.covariance.take(own)
        sums = group.sums[group.sums.sum(axis=1) > SPANNED * group.sums.sum()]
        if len(sums) <= order or np.isnan(heights).any():
            continue
        contrasts, ends = _differences(sums, group.space.greville, order)
        variances, df = covariance.variances(Design.of(contrasts))
        errors = np.sqrt(variances) + 1e-9 * np.ptp(heights) + 1e-14 * abs(heights).max() + 1e-300
        t = -direction * contrasts @ heights / errors
        scores.append(np.sign(t) * -ndtri(stdtr(df, -abs(t)).clip(1e-300)))
        weights.append((own, contrasts.T / errors))
        places += [(at, (float(low), float(high))) for low, high in ends]
    if not scores:
        raise ValueError(f"A test of this shape needs {order + 1} distinct values of z.")
    covariance = spline.covariance.take(np.arange(len(spline.heights)))
    every, root = np.concatenate(scores), loadings(covariance.matrix).T

    def largest(generator: np.random.Generator, size: int) -> Array:
        draws = generator.standard_normal((size, len(root))) @ root
        return np.asarray(np.max([(draws[:, at] @ to).max(axis=1) for at, to in weights], axis=0))

    worst, floats = float(every.max()), 2 * len(root) + max(to.shape[1] for _, to in weights)
    drawn = resample(largest, n_resamples, rng, floats_each=floats, label="shape test")
    # Bonferroni's bound goes on below what the draws can resolve.
    pvalue = min(float(resampled_pvalue(worst, drawn)), len(every) * float(ndtr(-worst)))
    return worst, pvalue, *places[int(every.argmax())]
