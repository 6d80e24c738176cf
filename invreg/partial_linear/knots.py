"""Where a spline in z gets its knots: by counts where rows are dense, and by width in the tails."""

from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from invreg.core.arrays import Array
from invreg.core.cutting import midway
from invreg.core.tally import Ordered, few_steps, wide_steps
from invreg.smooth.pieces import SplineSpace

_WIDTH_IN_QUARTILE_RANGES = 2.2
"""At resolution r, knots are at most this many interquartile ranges, over r, apart."""
_MOST_TAIL_KNOTS = 3.0
"""Knots set for the sake of width, for each one set by count."""
_GAP = 0.3
"""In interquartile ranges: the curve is not shown inside a stretch this wide that has no rows."""
_CANDIDATES = 2000
"""Values of z that may become knots, and so also the most coefficients of all the curves."""
_LEAST, _FEWEST_PIECES = 0.45, 3.5
"""The coarsest spline that is used has `_LEAST` n^(1/3) pieces by count, or else this many."""
_STEP = 1.5
"""Each rung has this many times the pieces of the one below, and a fifth of its bias."""
SPARE = 2
"""The spline is this many rungs above the one that fits best for its price. One rung above AIC's
choice follows the noise, and its band covered a narrow bump in only 88% of samples."""
_RUNGS = 6
_MOST_FUNCTIONS = 240
_ROWS_A_FUNCTION = 3


@dataclass(frozen=True, eq=False)
class Values:
    """The distinct values of z, thinned where they are many and close."""

    values: Array
    ranks: Array
    """The position of each among the distinct values, counting those left out as if untied."""
    shares: Array
    """The share of the rows that lie below each, counting half of those that equal it."""
    gaps: Array
    """A row for each wide stretch with no value in it: the values at its two ends."""
    quartiles: Array
    """Of the distinct values, so that ties cannot make them equal."""

    @staticmethod
    def of(ordered: Ordered) -> "Values":
        def locate(places: Array) -> tuple[Array, Array, Array, Array]:
            values = np.unique(ordered[places])
            starts, stops = ordered.searchsorted(values), ordered.searchsorted(values, "right")
            return values, starts, stops, starts - np.append(0, (stops - starts - 1).cumsum()[:-1])

        if (steps := few_steps(ordered, 2 * _CANDIDATES)) is not None:
            places = np.append(0, steps)
        else:  # Chebyshev's points, which leave out fewest in the tails
            spread = np.sin(np.linspace(0, np.pi / 2, _CANDIDATES)) ** 2
            _, starts, stops, ranks = locate(np.rint(spread * (len(ordered) - 1)).astype(np.int64))
            # Common values have taken many points each, so they are laid again over the others.
            wanted = np.rint(spread * ranks[-1]).astype(np.int64)
            at = ranks.searchsorted(wanted, "right") - 1
            places = np.append(starts[stops > starts + 1], stops[at] - 1 + wanted - ranks[at])
        values, starts, stops, ranks = locate(places)
        quartiles = np.interp(np.arange(1, 4) / 4 * ranks[-1], ranks, values)
        gaps = wide_steps(ordered, _GAP * (quartiles[2] - quartiles[0]))
        return Values(values, ranks, (starts + stops) / 2 / len(ordered), gaps, quartiles)

    @property
    def masses(self) -> Array:
        """About the share of the rows that each value stands for."""
        return np.asarray(np.diff(np.r_[0, self.shares[1:] / 2 + self.shares[:-1] / 2, 1]))

    def quantiles(self, shares: Array) -> Array:
        return np.asarray(self.values[self.masses.cumsum()[:-1].searchsorted(shares)])

    @property
    def n_distinct(self) -> int:
        return int(self.ranks[-1]) + 1

    def spline(self, resolution: float, limit_width: bool = True) -> SplineSpace:
        """Return a cubic spline with about `resolution` pieces by count, and more in long tails.

        Knots are data values, and never one of the two outermost, so the rows determine the
        spline (Schoenberg and Whitney's condition). With few values it can take any heights.
        """
        values, count = self.values, self.n_distinct
        if count <= max(4, resolution + 3):
            return SplineSpace(
                np.concatenate([values[:1], values[2:-2], values[-1:]]), min(count - 1, 3)
            )
        knots = values[self._edges(resolution, int(limit_width)).clip(2, len(values) - 3)]
        return SplineSpace(np.concatenate([values[:1], np.unique(knots), values[-1:]]), 3)

    def breaks(self, resolution: float, fewest: int) -> Array:
        """Return cut points laid out like knots, with `fewest` values or more in a narrow piece."""
        below = np.unique(self._edges(resolution, fewest).clip(max=len(self.values) - 2))
        return midway(self.values[below], self.values[below + 1])

    def _edges(self, resolution: float, fewest: int) -> Array:
        """Return positions among `values`. With `fewest` 0, width is not limited."""
        values = self.values
        # The length of each step between values, in pieces. The arcsine makes the outer ones short.
        steps = resolution * np.diff(self.shares + np.arcsin(self.shares**0.5) * 2 / np.pi) / 2
        if fewest:
            width = _WIDTH_IN_QUARTILE_RANGES * (self.quartiles[2] - self.quartiles[0]) / resolution
            by_width = np.minimum(np.diff(values) / width, np.diff(self.ranks) / fewest)
            # Gaps between neighbours are noisy, so compare the two over runs of half a piece.
            runs = (2 * (steps.cumsum() - steps)).astype(int)
            wanted, given = np.bincount(runs, by_width), np.bincount(runs, steps)
            extra = by_width * (1 - given / np.maximum(wanted, 1e-300)).clip(0)[runs]
            steps = steps + extra / max(1, extra.sum() / (_MOST_TAIL_KNOTS * resolution))
        position = np.append(0, steps.cumsum())
        pieces = max(1, round(position[-1]))
        targets = np.arange(1, pieces) / pieces * position[-1]
        return np.asarray(np.rint(np.interp(targets, position, np.arange(len(values)))), dtype=int)


@dataclass(frozen=True, eq=False)
class Group:
    """The rows that share a curve."""

    values: Values
    size: float
    """Their number, less their share of the other coefficients; fewer if events are rare."""
    among: int = 1
    """The number of curves."""

    @property
    def most_functions(self) -> float:
        return max(min(self.size / _ROWS_A_FUNCTION, _MOST_FUNCTIONS, _CANDIDATES / self.among), 4)

    def rung(self, number: int) -> SplineSpace:
        """Rung 0 is the coarsest that is used."""
        return self.values.spline(
            max(_LEAST * self.size ** (1 / 3), _FEWEST_PIECES) * _STEP**number
        )

    def ladder(self) -> list[SplineSpace]:
        """Return ever richer splines, of which the first `SPARE` serve only to judge the need."""
        rungs = map(self.rung, range(-SPARE, _RUNGS))
        fitting = list(takewhile(lambda spline: spline.size <= self.most_functions, rungs))
        if not fitting or self.size < 7:
            return [self.values.spline(1).polynomial(max(1, int(self.size) - 4))]
        return fitting[:SPARE] + list({s.edges.tobytes(): s for s in fitting[SPARE:]}.values())

    def fine_edges(self) -> Array:
        """Return the ends of z, and between them as many knots as a spline may have."""
        count = int(self.most_functions)
        inner = self.values.quantiles(np.arange(1, count) / count)
        inner = np.intersect1d(inner, self.values.values[2:-2])
        return np.concatenate([self.values.values[:1], inner, self.values.values[-1:]])
