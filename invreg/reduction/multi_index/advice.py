"""What the rows say against the model as it was written: its terms, its family, its outliers."""

from dataclasses import dataclass

import numpy as np

from invreg.core.arrays import Array
from invreg.core.saving import saved
from invreg.forward.problem import Forward
from invreg.reduction.analysis.outliers import FAR, Fences
from invreg.smooth.families import Gaussian

_LOPSIDED = 2.0
"""Values are skewed if their deciles reach so many times as far to one side, as those of a
lognormal do from σ = 0.55. A spread follows the mean if it grows by as much."""
_WILD = 3.0
"""Lengths of their middle 80% by which errors are wild: nine standard deviations."""


@saved("advice")
@dataclass(frozen=True)
class Advice:
    """It rests on the bounded sample."""

    curves: list[int]
    """The straight terms whose curves would do the work of the further directions."""
    outliers: float
    """The share of the rows that are gross, if they hold most of a column's variation."""
    shape: str | None = None
    """What is wrong with least squares, as words after the response's name."""
    remedy: str | None = None
    """"counts", "zeros" or "positive" for a response that is never negative."""
    shares: bool = False
    """Whether least squares was given a response between 0 and 1."""

    @staticmethod
    def of(forward: Forward, d: int) -> "Advice":
        data, model = forward.data, forward.solution(d).model
        # Halves that each gain by another direction have mostly found different terms' curves.
        unsettled = d < forward.most_tested and forward.fault(d) == "halves differ"
        curves = [data.terms.index(t) for t in forward.wanted_curves(d + 1 if unsettled else d)]
        rows, lines = data.sample(model.features), len(model.features.kept)

        def dominant(columns: Array, beyond: float) -> tuple[Array, Array]:
            """Return the rows that dominate a column, and whether each column is skewed."""
            fences = Fences.of(columns, rows.strata, data.rows.n_cells)
            far = fences.excess(columns, rows.strata) > beyond
            squares = (columns - np.median(columns, axis=0)) ** 2 * rows.case_weights[:, None]
            sides = np.array([fences.medians - fences.lows, fences.highs - fences.medians])[:, 0]
            skewed = sides.max(axis=0) > _LOPSIDED * sides.min(axis=0)
            return far & ((squares * far).sum(axis=0) > squares.sum(axis=0) / 2), skewed

        far, skewed = dominant(rows.values[:, :lines], FAR)
        gross = (far & ~skewed).any(axis=1)
        if not isinstance(data.family, Gaussian):
            return Advice(curves, float(gross.mean()))
        y, means = rows.response, model.mean.eta(rows)
        (wild, lopsided), (far, skewed) = dominant(y - means, _WILD), dominant(y, _WILD)
        gross |= ((wild | far) & ~skewed).any(axis=1)
        if y.shape[1] > 1 or gross.any():
            return Advice(curves, float(gross.mean()))
        thirds = np.array_split(abs(y - means)[means[:, 0].argsort(), 0], 3)
        grows = np.median(thirds[-1]) > _LOPSIDED * np.median(thirds[0]) + 1e-3 * y.std()
        # No family mends that in a response that can be negative.
        shape = "has a spread that grows with its mean" if grows and y.min() >= 0 else None
        shape = "has skewed errors" if lopsided[0] or wild.any() else shape
        long_right_tail = skewed[0] and y.mean() >= np.median(y)
        remedy = "positive" if y.min() > 0 else "zeros" if (y % 1).any() else "counts"
        own = shape if long_right_tail else None, remedy if y.min() >= 0 else None
        return Advice(curves, 0.0, *own, shares=bool(y.min() >= 0 and y.max() <= 1))
