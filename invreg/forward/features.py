"""The columns that an index is made of: the standardised predictors, and the bends of some."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from invreg.core.arrays import Array
from invreg.core.saving import saved
from invreg.smooth.smooths import Curve

MOST_BENDS = 8
"""Of one curve, which then has ten knots, as mgcv's do."""
_MOST_IN_ALL, _ROWS_A_BEND = 600, 8
"""Curves have fewer bends where they are many, since a step costs the square of their total, and
where the rows are few."""


@saved("features")
@dataclass(frozen=True, eq=False)
class Features:
    """The map from a table's predictors to p straight columns, followed by each curve's bends."""

    kept: Array
    """The positions of the predictors that were not set aside."""
    means: Array
    scales: Array
    curves: dict[int, Curve]
    """By position among the straight columns."""

    def __call__(self, values: Array) -> Array:
        p = start = len(self.kept)
        columns = np.empty((len(values), self.size), order="F")
        kept = values if values.shape[1] == p else values[:, self.kept]
        straight = np.subtract(kept, self.means, out=columns[:, :p])
        straight /= self.scales
        for at, curve in self.curves.items():
            stop = start + len(curve.roughness)
            columns[:, start:stop] = curve.bends(straight[:, at, None])
            start = stop
        return columns

    @cached_property
    def owners(self) -> Array:
        """The predictor that each column belongs to."""
        widths = [len(curve.roughness) for curve in self.curves.values()]
        curved = np.array(list(self.curves), np.intp)
        return np.append(np.arange(len(self.kept)), curved.repeat(widths))

    @cached_property
    def members(self) -> Array:
        """Columns × predictors: the same, as indicators."""
        return np.eye(len(self.kept))[self.owners]

    @property
    def size(self) -> int:
        return len(self.owners)

    def bends_of(self, at: int) -> Array:
        return np.flatnonzero(self.owners == at)[1:]

    @cached_property
    def straight(self) -> "Features":
        return replace(self, curves={})

    def with_curves(self, wanted: Sequence[int], straight: Array, weights: Array) -> "Features":
        """Add a curve for each of `wanted` that has enough values among these rows."""
        new = [at for at in wanted if at not in self.curves]
        share = max(_MOST_IN_ALL // max(len(new), 1), 1)
        count = min(MOST_BENDS, len(straight) // _ROWS_A_BEND, share)
        laid = {at: Curve.over(straight[:, at], weights, count) for at in new}
        bending = {at: curve for at, curve in laid.items() if len(curve.roughness)}
        return replace(self, curves=self.curves | bending)

    def only(self, wanted: Sequence[int]) -> tuple["Features", Array]:
        """Keep some of the curves. Return those features, and the positions of their columns."""
        columns = np.isin(self.owners, wanted) | (np.arange(self.size) < len(self.kept))
        curves = {at: curve for at, curve in self.curves.items() if at in wanted}
        return replace(self, curves=curves), np.flatnonzero(columns)
