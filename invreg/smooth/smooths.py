"""Smooth functions of one variable or of a few: a plane, and penalised bends away from it.

On the rows that it was laid over, a smooth's bends are uncorrelated with its plane and have
variance 1. Beyond those rows they stay as they end, so that only the plane runs on: an
extrapolation follows the average slope, and not that of the last few rows.
"""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from invreg.core.arrays import Array
from invreg.core.moments import group_sums
from invreg.core.saving import saved

_FEWEST_IN_CELL = 3
"""A centre is the mean of at least this many rows, so that none gives a row away."""
_CENTRE_ROWS = 2_000
_ROUNDING = 1e-9
"""Standardised values that are so close count as one."""
_GROWTH, _MOST_SPLITS = 2.5, 8
"""In a gap, each interval is so many times as wide as the last, for at most so many."""


def _within(points: Array, reach: Array) -> Array:
    """The rows that set a reach lie on its edge, and rounding must not put them beyond it."""
    return np.asarray(abs(points.clip(*reach) - points) < _ROUNDING)


def _diagonalised(
    plane: Array, bends: Array, roughness: Array, weights: Array
) -> tuple[Array, Array]:
    """Return Demmler and Reinsch's basis, as (plane, bends) × bends, and its roughness."""
    root = np.sqrt(weights / weights.sum())[:, None]
    plane, bends = plane * root, bends * root
    on_plane = np.linalg.lstsq(plane.T @ plane, plane.T @ bends, rcond=1e-12)[0]
    bends -= plane @ on_plane
    values, vectors = np.linalg.eigh(roughness)
    white = vectors[:, values > 1e-12 * values[-1]] / np.sqrt(values[values > 1e-12 * values[-1]])
    variances, axes = np.linalg.eigh(white.T @ (bends.T @ bends) @ white)
    kept = np.flatnonzero(variances > 1e-9 * variances[-1] + 1e-24)[::-1]
    mixing = white @ axes[:, kept] / np.sqrt(variances[kept])
    return np.vstack([-on_plane @ mixing, mixing]), variances[-1] / variances[kept]


@saved("curve")
@dataclass(frozen=True, eq=False)
class Curve:
    """A line, and the bends of a natural cubic spline, in one variable."""

    knots: Array
    reach: Array
    """2 × 1: beyond these the bends stay as they are. Between them and the knots, they run on."""
    polynomials: Array
    """`_ramps` × bends. In each interval they are cubics in a t that runs from 0 to 1."""
    roughness: Array
    """Of each bend."""

    @staticmethod
    def over(x: Array, weights: Array, n_bends: int) -> "Curve":
        """Lay at most `n_bends` bends over standardised values, with knots at their quantiles.

        Each interval's ∫ f″² is weighted by the cube of its width, so that a long tail bends as
        easily as the middle.
        """
        knots = _knots(x, n_bends + 2)
        reach = knots[[0, -1], None]
        if len(knots) < 3:
            return Curve(knots, reach, np.empty((0, 0)), np.empty(0))
        # The second derivatives m at the knots solve the usual tridiagonal system in the heights.
        widths, heights = np.diff(knots)[:, None], np.eye(len(knots))
        system = np.diag(2 * (widths[1:, 0] + widths[:-1, 0]))
        system += np.diag(widths[1:-1, 0], 1) + np.diag(widths[1:-1, 0], -1)
        rises, m = np.diff(heights, axis=0), 0 * heights
        m[1:-1] = np.linalg.solve(system, 6 * np.diff(rises / widths, axis=0))
        left, right = m[:-1] * widths**2, m[1:] * widths**2
        cubics = np.stack([rises - left / 3 - right / 6, left / 2, (right - left) / 6], axis=1)
        ends = [heights[0], cubics[0, 0] / widths[0], np.arange(1, 4) @ cubics[-1] / widths[-1]]
        polynomials = np.vstack([ends, *cubics])
        roughness = left.T @ left + right.T @ right + (left.T @ right + right.T @ left) / 2
        # A line, with the splines that are 0 at both ends, spans them all.
        every = polynomials @ np.column_stack([knots**0, knots, heights[:, 1:-1]])
        columns = Curve(knots, reach, every, knots).bends(x[:, None])
        mixing, roughness = _diagonalised(
            columns[:, :2], columns[:, 2:], roughness[1:-1, 1:-1], weights
        )
        return Curve(knots, reach, every @ mixing, roughness).keeping(slice(n_bends))

    def _ramps(self, x: Array) -> Array:
        """Return 1; how far x is below and above the knots; and each interval's t, t² and t³.

        Outside its interval t stays at 0 or 1, so a spline is the sum of its intervals' rises.
        """
        knots, x = self.knots[:, None], x.clip(*self.reach)
        ramps = np.empty((len(knots), 3, len(x)))
        ramps[0] = np.ones(len(x)), np.minimum(x - knots[0], 0), np.maximum(x - knots[-1], 0)
        t = np.subtract(x, knots[:-1], out=ramps[1:, 0])
        t *= 1 / np.diff(knots, axis=0)
        np.multiply(t.clip(0, 1, out=t), t, out=ramps[1:, 1])
        np.multiply(ramps[1:, 1], t, out=ramps[1:, 2])
        return ramps.reshape(-1, len(x))

    def bends(self, points: Array) -> Array:
        if not len(self.roughness) or not len(points):
            return np.empty((len(points), len(self.roughness)))
        return np.asarray((self.polynomials.T @ self._ramps(points[:, 0])).T)

    def gradients(self, points: Array, coefficients: Array) -> Array:
        """Return rows × variables × curves, for the bends' coefficients as bends × curves."""
        if not len(self.roughness) or not len(points):
            return np.zeros((len(points), 1, coefficients.shape[1]))
        # The slope is the first one, plus what each interval has added to it.
        own = (self.polynomials @ coefficients).reshape(len(self.knots), 3, -1)
        slopes = np.zeros_like(own)
        slopes[0, 0], slopes[1:, :2] = (
            own[0, 1],
            own[1:, 1:] * [[2], [3]] / np.diff(self.knots)[:, None, None],
        )
        found = slopes.reshape(-1, own.shape[2]).T @ self._ramps(points[:, 0])
        return np.asarray((found.T * _within(points, self.reach))[:, None])

    def keeping(self, bends: Array | slice) -> "Curve":
        return replace(
            self, polynomials=self.polynomials[:, bends], roughness=self.roughness[bends]
        )


def _knots(x: Array, count: int) -> Array:
    """Return the extremes, quantiles of the distinct values, and further knots across any gap.

    One cubic across a wide gap would carry the slope of the dense side far out before it turned.
    """
    ordered = np.sort(x)
    distinct = ordered[np.append(True, np.diff(ordered) > _ROUNDING)]
    if len(distinct) < 5:
        return ordered[[0, -1]]
    # Chebyshev's points among the ranks, since a tail's few rows span much of the range.
    places = np.sin(np.linspace(0, np.pi / 2, min(count, len(distinct)))) ** 2 * (len(distinct) - 1)
    places = places.clip(
        np.arange(len(places)), np.arange(len(distinct) - len(places), len(distinct))
    )
    knots = np.interp(places, np.arange(len(distinct)), distinct)
    for _ in range(_MOST_SPLITS):
        widths = np.diff(knots)
        step, wider = _GROWTH * widths, widths / (2 * _GROWTH + 1e-6)
        after, before = knots[1:-1] + step[:-1], knots[1:-1] - step[1:]
        new = np.append(after[wider[1:] > widths[:-1]], before[wider[:-1] > widths[1:]])
        if not len(new):
            break
        knots = np.sort(np.append(knots, new))
    return np.asarray(knots)


@saved("surface")
@dataclass(frozen=True, eq=False)
class Surface:
    """A plane, and bends that mix the cubed distances to some centres, in several variables."""

    centres: Array
    reach: Array
    """2 × variables: the box that held the rows."""
    mixing: Array
    """(1, the variables, the cubed distances) × bends."""
    roughness: Array

    @staticmethod
    def over(points: Array, weights: Array, n_bends: int) -> "Surface":
        """Lay about `n_bends` bends over points that are uncorrelated with variance 1."""
        d, reach = points.shape[1], np.array([points.min(axis=0), points.max(axis=0)])
        flat = Surface(points[:0], reach, np.empty((1 + d, 0)), np.empty(0))
        if not n_bends:
            return flat
        points, weights = points[:_CENTRE_ROWS], weights[:_CENTRE_ROWS]
        centres = _centres(points, n_bends + d + 1)
        if len(centres) <= d + 1:
            return flat
        plane = np.column_stack([np.ones(len(centres)), centres])
        free = np.linalg.qr(plane, mode="complete")[0][:, d + 1 :]
        roughness = free.T @ _distances(centres, centres) ** 3 @ free
        plane = np.column_stack([np.ones(len(points)), points])
        bends = _cubed(_distances(points, centres)) @ free
        mixing, roughness = _diagonalised(plane, bends, roughness, weights)
        return Surface(
            centres, reach, np.vstack([mixing[: d + 1], free @ mixing[d + 1 :]]), roughness
        )

    def bends(self, points: Array) -> Array:
        inside, d = points.clip(*self.reach), points.shape[1]
        bends = _cubed(_distances(inside, self.centres)) @ self.mixing[d + 1 :]
        bends += inside @ self.mixing[1 : d + 1] + self.mixing[0]
        return np.asarray(bends)

    def gradients(self, points: Array, coefficients: Array) -> Array:
        """As for `Curve`. That of ‖t - c‖³ is 3 ‖t - c‖ (t - c)."""
        inside, d, own = points.clip(*self.reach), points.shape[1], self.mixing @ coefficients
        both = np.column_stack([np.ones(len(self.centres)), self.centres])[:, :, None]
        loadings = (3 * both * own[d + 1 :, None]).reshape(len(both), (d + 1) * own.shape[1])
        sums = (_distances(inside, self.centres) @ loadings).reshape(len(points), d + 1, -1)
        slopes = own[1 : d + 1] + sums[:, :1] * inside[:, :, None] - sums[:, 1:]
        return np.asarray(slopes * _within(points, self.reach)[:, :, None])

    def keeping(self, bends: Array | slice) -> "Surface":
        return replace(self, mixing=self.mixing[:, bends], roughness=self.roughness[bends])


def _distances(points: Array, centres: Array) -> Array:
    """‖t - c‖, with ‖t‖² - 2c't + ‖c‖² as one matrix product."""
    left = np.column_stack([points, np.einsum("ij,ij->i", points, points), np.ones(len(points))])
    squares = left @ np.vstack([-2 * centres.T, np.ones(len(centres)), (centres**2).sum(axis=1)])
    return np.asarray(np.sqrt(np.abs(squares, out=squares), out=squares))


def _cubed(distances: Array) -> Array:
    return np.asarray(distances * distances * distances)


def _centres(points: Array, count: int) -> Array:
    """The means of about `count` cells that follow the points' density, and no axis."""
    squares = np.einsum("ij,ij->i", points, points)
    # Each seed is the point farthest from those before, once the tails are drawn in.
    drawn_in = np.ascontiguousarray(points.T / (1 + squares) ** 0.3)
    gaps, cells = np.full(len(points), np.inf), np.zeros(len(points), np.intp)
    seed = int(squares.round(7).argmax())
    for cell in range(count):
        offsets = drawn_in - drawn_in[:, seed, None]
        own = np.einsum("ji,ji->i", offsets, offsets).round(7)
        cells[own < gaps] = cell
        seed = int(np.minimum(gaps, own, out=gaps).argmax())
    sizes = np.bincount(cells)
    if not (full := sizes >= _FEWEST_IN_CELL).any():
        return points[:0]
    means = group_sums(points, cells, len(sizes))[full] / sizes[full, None]
    cells = _distances(points, means).round(7).argmin(axis=1)
    sizes = np.bincount(cells, minlength=len(means))
    full = sizes >= _FEWEST_IN_CELL
    return np.asarray(group_sums(points, cells, len(sizes))[full] / sizes[full, None])


Smooth: TypeAlias = Curve | Surface


def smooth_over(points: Array, weights: Array, n_bends: int) -> Smooth:
    if points.shape[1] == 1:
        return Curve.over(points[:, 0], weights, n_bends)
    return Surface.over(points, weights, n_bends * bool(points.shape[1]))
