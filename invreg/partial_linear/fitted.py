"""The numbers that a fit leaves: the paper's lines, or the spline. They hold no rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from invreg.core.arrays import Array
from invreg.core.cases import group_members
from invreg.core.saving import saved
from invreg.core.subsets import Subsets
from invreg.partial_linear.variances import LocalVariance
from invreg.smooth.covariance import Covariance
from invreg.smooth.families import Family
from invreg.smooth.linear import LinearPredictor
from invreg.smooth.pieces import Basis, SplineSpace

Wald = tuple[float, float, float]
"""A chi-square statistic, and the two degrees of freedom of its F form."""


@dataclass(frozen=True, eq=False)
class CurveFit(ABC):
    """η = base + a curve in z + (x − means)'params + an absorbed level's effect."""

    family: Family
    columns: Array
    """The linear columns that add something to the curve and to the columns before them."""
    means: Array
    params: Array
    """NaN for one that `remove_data` has withheld."""
    base: float
    effects: Array | None
    df_resid: float

    @property
    @abstractmethod
    def curve(self) -> tuple[Basis, Array]:
        """The functions of z, and their coefficients."""

    @cached_property
    def predictor(self) -> LinearPredictor:
        basis, heights = self.curve
        own = LinearPredictor(
            basis, 1 + self.columns, np.append(heights, np.nan_to_num(self.params))
        )
        return replace(own, origin=self.means, base=self.base, effects=self.effects)

    def coefficients(self, columns: Array, absent: float) -> Array:
        """Return those of any columns, with `absent` for the ones that are not in the fit."""
        every = np.full(1 + np.append(columns, self.columns).max(initial=0), absent)
        every[self.columns] = self.params
        return np.asarray(every[columns])


@saved("fitted lines")
@dataclass(frozen=True, eq=False)
class Lines(CurveFit):
    """A straight line in each subset."""

    subsets: Subsets
    centers: Array
    heights: Array
    """Of the lines at their centres."""
    slopes: Array
    """0 where z does not vary."""

    @property
    def curve(self) -> tuple[Basis, Array]:
        basis = Basis.of_lines(self.subsets, self.centers)
        return basis, np.append(
            self.heights, (self.slopes * basis.pieces.halves)[self.subsets.sloped]
        )

    @property
    def can_curve(self) -> bool:
        return self.subsets.n_params > self.subsets.whole().n_params

    def levels(self, at_means: bool = False) -> Array:
        """The height of each line at its centre, with the linear terms at zero or their means."""
        shift = 0 if at_means else self.means @ np.where(self.means, self.params, 0)
        return np.asarray(self.heights + (self.base - shift))


@saved("group curve")
@dataclass(frozen=True, eq=False)
class GroupCurve:
    """What is known of z in the rows that share a spline."""

    space: SplineSpace
    gaps: Array
    """The wide stretches that have no rows."""
    quantiles: Array
    """At `QUANTILES`."""
    variance: LocalVariance
    sums: Array
    """Subsets × B-splines: their sums, under the rows' working weights, over ordered subsets."""

    @property
    def subsets(self) -> tuple[Array, Array]:
        """The mean of z in each of those, and the information on the curve's height there."""
        weights, greville = self.sums.sum(axis=1).clip(1e-300), self.space.greville
        places = (self.sums @ (greville - greville[0]) / weights + greville[0]).clip(
            *greville[[0, -1]]
        )
        return places, weights / self.variance.at(places)[0].clip(1e-100)


QUANTILES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


@saved("fitted spline")
@dataclass(frozen=True, eq=False)
class Spline(CurveFit):
    """A cubic spline for each group, with a covariance that allows for unequal variances."""

    groups: tuple[GroupCurve, ...]
    heights: Array
    """The B-splines' coefficients, with their noise smoothed away."""
    unsmoothed: Array
    """As they were fitted beside `params`. These have next to no bias, and centre the intervals."""
    covariance: Covariance
    """Of `unsmoothed` and then `params`."""
    tests: dict[tuple[int, ...], Wald]
    """That some columns have no effect: the added ones, and those of each ``s()``."""
    intercepts: Sequence[tuple[float, float, float]]
    """For each way of clustering, the variance of a random intercept, its share, and its df."""
    posterior: Covariance | None = None
    """Of `heights` and then `params`, with the smoothing's bias. Average effects need it."""

    @property
    def curve(self) -> tuple[Basis, Array]:
        return Basis.of([group.space for group in self.groups]), self.heights

    @cached_property
    def positions(self) -> list[Array]:
        """Those of each group's B-splines among them all."""
        starts = np.cumsum([0, *(group.space.size for group in self.groups)])
        return [np.arange(*ends) for ends in pairwise(starts)]


def local_variances(
    variances: Sequence[LocalVariance], z: Array, groups: Array | None
) -> tuple[Array, Array]:
    """Do `LocalVariance.at` for rows of several groups. With one group, `groups` is not read."""
    if len(variances) == 1:
        return variances[0].at(z)
    found = np.empty((2, len(z)))
    for own, rows in zip(variances, group_members(np.asarray(groups), len(variances)), strict=True):
        found[:, rows] = own.at(z[rows])
    return found[0], found[1]


def path_points(count: int) -> Array:
    """Chebyshev's points from 0 to 1, at which a path's fits are found."""
    return np.asarray((1 - np.cos(np.pi * np.arange(count) / (count - 1))) / 2)


def interpolation(count: int, lambdas: Array | float) -> Array:
    """Return the weight of each of `count` fits at each λ, by the barycentric formula."""
    if count == 2:
        return np.stack([1 - np.asarray(lambdas), lambdas], axis=-1)
    signs = (-1.0) ** np.arange(count)
    signs[[0, -1]] /= 2
    gaps = np.asarray(lambdas)[..., None] - path_points(count)
    weights = signs / np.where(abs(gaps) < 1e-200, 1e-200, gaps)
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))
