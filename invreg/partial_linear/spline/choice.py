"""Choosing a spline's knots: enough to fit f, and then more, to make its bias small.

Splines are fitted here to the response less the richest rung's linear terms, so that a term which
follows f cannot hide what they miss. Each short piece of z is weighted by its precision, so that a
noisy tail neither calls for knots nor drowns out the need for them elsewhere. No row is read.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from invreg.core.arrays import Array
from invreg.partial_linear.knots import SPARE
from invreg.partial_linear.problem import ROUNDING
from invreg.partial_linear.spline.residuals import Residuals
from invreg.smooth.pieces import Basis, Pieces, SplineSpace

_PRICE = 6
"""The rung that fits best for its price has the least χ² + `_PRICE` × coefficients."""
_SHARP = 8
"""A kink is sought where it would gain this χ². At 12, the band covered a faint one in 82% of
samples, and at 8 in 90%."""


@dataclass(frozen=True, eq=False)
class Target:
    """One group's curve as the richest rung has it, with the sums that least squares needs."""

    pieces: Pieces
    products: Array
    scores: Array
    curve: Array
    """Pieces × powers × 1."""
    prior: float

    @staticmethod
    def of(residuals: Residuals, curves: Array, group: int, prior: float, least: float) -> "Target":
        """No variance counts as under `least`."""
        pieces, own = residuals.pieces.of_group(group), residuals.pieces.by_group[group]
        local = residuals.variances[group].at(pieces.centers)[0] + least
        precision = (residuals.weights[own] / (residuals.units[own] * local).clip(1e-300))[
            :, None, None
        ]
        products, scores = precision * residuals.products[own], precision * residuals.scores[own]
        prior = prior / np.median(local) + ROUNDING * products[:, 0, 0].sum()
        return Target(pieces, products, scores, curves.reshape(residuals.scores.shape)[own], prior)

    def _fit(self, basis: Basis) -> tuple[float, Array, Array]:
        """Return a fit's χ² plus its price, (B'WB + P)⁻¹, and its own `scores`."""
        gram = basis.gram(self.products)
        inverse = np.linalg.inv(gram + self.prior * basis.roughness)
        fitted = inverse @ basis.collect(self.products @ self.curve + self.scores)
        missed = self.curve - basis.expand(fitted).reshape(self.curve.shape)
        scores = self.products @ missed + self.scores
        criterion = (missed * (scores + self.scores)).sum() + _PRICE * np.vdot(inverse, gram)
        return float(criterion), inverse, scores

    def _kinks(self, bases: Sequence[Basis], places: Array) -> Array:
        """Return how far a kink at each place would put a basis ahead, if it gains much."""
        hats = Basis.of([SplineSpace(places, 1)], self.pieces)
        hinges = (places[:, None] - places).clip(0)
        own = ((hats.gram(self.products) @ hinges) * hinges).sum(axis=0)
        fits, ahead = list(map(self._fit, bases)), np.zeros(len(places))
        for basis, (criterion, inverse, scores) in zip(bases, fits, strict=True):
            cross = hinges.T @ basis.beside(hats).gram(self.products)[basis.size :, : basis.size]
            left = abs(own - ((cross @ inverse) * cross).sum(axis=1)) + 1e-10 * own + 1e-300
            gains = (hats.collect(scores)[:, 0] @ hinges) ** 2 / left
            behind = criterion - min(fit[0] for fit in fits)
            ahead = np.maximum(ahead, (gains - behind) * (gains > _SHARP))
        return ahead

    def choose(self, ladder: Sequence[SplineSpace], most: float) -> SplineSpace:
        """Take the rung `SPARE` above the best for its price, with more knots at a kink or jump.

        A ladder spends its knots evenly, and the bias at a kink falls only as the pieces' width.
        So the best rung's pieces are halved around each kink until it shows no more, and those
        that were are halved again, to spare. A rung may be best only because it has a knot at a
        kink, so lower ones are searched too. The result has at most `most` functions.
        """
        bases = [Basis.of([spline], self.pieces) for spline in ladder]
        best = int(np.argmin([self._fit(basis)[0] for basis in bases]))
        chosen = ladder[min(best + SPARE, len(ladder) - 1)]
        # From here on, knots are positions among `every`.
        every = np.r_[chosen.edges[0], self.pieces.cuts.breaks[0], chosen.edges[-1]]
        edges, given = (every.searchsorted(own.edges) for own in (ladder[best], chosen))
        places, (sharp, spent) = _halved(_halved(given)), np.zeros((2, len(every)), bool)
        bases = [Basis.of([chosen.polynomial(3)], self.pieces), *bases[: best + 1]]
        while (
            chosen.degree == 3
            and (ahead := self._kinks(bases, every[places]) * ~spent[places]).any()
        ):
            piece = edges.searchsorted(places[ahead.argmax()])
            near = edges[max(piece - 2, 0) : piece + 2]
            grown, stretch = np.union1d(edges, _halved(near)), slice(near[0], near[-1] + 1)
            sharp[stretch], spent[stretch], spared = True, len(grown) == len(edges), _halved(grown)
            knots = np.union1d(spared[sharp[spared]], given[~sharp[given]])
            if len(knots) + 2 > most:
                break
            edges, places, chosen = grown, _halved(spared), SplineSpace(every[knots], 3)
            bases = [Basis.of([SplineSpace(every[edges], 3)], self.pieces)]
        return chosen


def _halved(edges: Array) -> Array:
    return np.union1d(edges, (edges[1:] + edges[:-1]) // 2)
