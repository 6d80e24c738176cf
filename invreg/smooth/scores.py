"""A fit's scores row by row, with what its leverage has taken from each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from invreg.core.arrays import Array
from invreg.smooth.design import Design
from invreg.smooth.families import Centring, Family, Part
from invreg.smooth.fit import Equations, Predictor, working_parts
from invreg.smooth.observations import Observations

EXACT = 1e-4
"""A row is fitted exactly if its residual keeps less than this share of its variance."""


def kept_share(leverage: Array, others: Array | float) -> Array:
    """Return E e² / σ² = (1 - h)² + Σ hᵢⱼ² over rows j that weigh `others` times as much.

    For equal weights that is HC2's 1 - h. A heavy row gets less from the others, and comes near
    HC3's (1 - h)².
    """
    left = (1 - leverage).clip(1e-8, 1)
    return np.asarray(left * (left + (1 - left) * np.minimum(others, 1)))


class Scored(NamedTuple):
    """A `Part` after the fit's last step. Each figure is for one of a row's cases."""

    design: Design
    scores: Array
    information: Array
    leverage: Array
    kept: Array
    """The share of the score's variance that is left."""
    heavy: Array | slice = slice(None)
    """The rows whose leverage is not negligible. The others' is only rough."""

    def corrected(self, dispersion: Array | float) -> Array:
        """Scale the scores up to the errors' size. A row that is fitted exactly says nothing of
        its variance, and takes the model's."""
        expected = np.sqrt(dispersion * self.information)
        return np.where(self.kept > EXACT, self.scores / np.sqrt(self.kept), expected)


def joined(parts: Sequence[Scored], scores: Sequence[Array]) -> tuple[Design, Array]:
    """Return a design and scores whose product is each row's Σ score × x over its parts."""
    if len(parts) == 1:
        return parts[0].design, scores[0]
    each = (part.design.to_array() * own[:, None] for part, own in zip(parts, scores, strict=True))
    return Design.of(np.asarray(sum(each))), np.ones(len(scores[0]))


@dataclass(frozen=True, eq=False)
class Scorer:
    """The part of a fit that a pass over the rows needs. It holds none of them."""

    predictor: Predictor
    family: Family
    centring: Centring | None
    design_effect: float
    inverse: Array
    """(X'WX + P)⁻¹."""
    step: Array
    negligible: float = 0.0
    """A leverage that the diagonal of `inverse` puts below this is not worked out."""

    @staticmethod
    def of(
        equations: Equations[Any], inverse: Array, step: Array, negligible: float = 0.0
    ) -> "Scorer":
        model = equations.predictor, equations.family, equations.centring
        return Scorer(*model, equations.design_effect, inverse, step, negligible)

    def __call__(self, rows: Observations) -> list[Scored]:
        (eta, designs), each = self.predictor.linearise(rows), rows.each_weight
        parts: Sequence[Part] = working_parts(self.family, rows, eta, designs)
        taken = np.zeros(1)
        if self.centring is not None:
            parts, taken = self.centring.parts(rows, eta, parts), self.centring.leverage(rows)
        found = []
        for design, scores, information in parts:
            scores = scores - information * design.times(self.step[:, None])[:, 0]
            heavy: Array | slice = slice(None)
            variances = np.zeros(len(scores))
            if self.negligible:
                variances = design.squares(self.inverse.diagonal())
                light = each * information * variances < self.negligible
                heavy = np.flatnonzero(~light) if light.any() else heavy
            variances[heavy] = design.take(heavy).quadratic(self.inverse)
            leverage = each * information * (variances + taken)
            kept = kept_share(leverage, self.design_effect / each)
            found.append(Scored(design, scores, information, leverage, kept, heavy))
        return found
