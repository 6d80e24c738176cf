"""Choosing the rank of a kernel by tests in turn, and confirming it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from invreg.core.saving import saved
from invreg.reduction.analysis.reduction import Row
from invreg.reduction.inverse.confirmation import Confirmation

LEVEL = 0.05
"""Of the tests that choose the default dimension."""

_NEGLIGIBLE = 1e-4
"""A summary prints any p-value under this as 0.000."""


@saved("rank figures")
@dataclass(eq=False)
class RankFigures:
    """What passes over the rows have found so far. It is saved, and outlives the rows."""

    tests: dict[int, Row] = field(default_factory=dict)
    """The robust test of each d."""
    bounds: dict[int, float] = field(default_factory=dict)
    """Upper bounds on their p-values."""
    n_values: int | None = None
    """The response's distinct values, up to a few more than the directions. 0 if it is unknown."""
    remarks: list[str] | None = None
    """What the summary says of the rows, once they are gone."""


@dataclass(frozen=True, eq=False)
class RankTests:
    """An estimator's robust tests of d = 0 to `max_d` - 1, each of which is made at most once."""

    test: Callable[[int], Row]
    bound: Callable[[int], float]
    max_d: int
    figures: RankFigures
    confirmation: Confirmation

    def row(self, d: int) -> Row:
        if d not in self.figures.tests:
            self.figures.tests[d] = tuple(map(float, self.test(d)))
        return self.figures.tests[d]

    def pvalue(self, d: int, alpha: float = LEVEL) -> float:
        """The p-value, or a bound on it that is too small for it to matter, which saves a pass."""
        if d not in self.figures.tests:
            if d not in self.figures.bounds:
                self.figures.bounds[d] = self.bound(d)
            if self.figures.bounds[d] < min(alpha, _NEGLIGIBLE):
                return self.figures.bounds[d]
        return self.row(d)[2]

    def _forward_row(self, d: int, alpha: float) -> Row | None:
        """Return the forward test of d, if the rank test rejects it and every smaller one.

        d = 0 needs none: whatever the predictors, a kernel that is not zero shows dependence.
        """
        needed = d > 0 and all(self.pvalue(k, alpha) <= alpha for k in range(d + 1))
        return self.confirmation.test(d, alpha) if needed else None

    def confirmed_row(self, d: int) -> Row:
        """The test with the larger p-value, which is valid if either is (Berger, 1982)."""
        row, forward = self.row(d), self._forward_row(d, LEVEL)
        return row if forward is None or forward[2] <= row[2] else forward

    def confirmed_pvalue(self, d: int, alpha: float = LEVEL) -> float:
        forward = self._forward_row(d, alpha)
        return float(np.maximum(self.pvalue(d, alpha), 0 if forward is None else forward[2]))

    def first_kept(self, confirmed: bool, alpha: float = LEVEL) -> int:
        pvalue = self.confirmed_pvalue if confirmed else self.pvalue
        return next((d for d in range(self.max_d) if not pvalue(d, alpha) <= alpha), self.max_d)
