"""A fit's residuals, summed over short pieces of z."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from invreg.core.arrays import Array
from invreg.partial_linear.knots import Values
from invreg.partial_linear.problem import Problem, Solved
from invreg.partial_linear.variances import LocalVariance
from invreg.smooth.design import Copies, Design
from invreg.smooth.observations import Observations
from invreg.smooth.pieces import Pieces
from invreg.smooth.scores import EXACT, Scorer


@dataclass(frozen=True, eq=False)
class Residuals:
    """For case weights w, information i, scores s, and the shares k of their variance kept."""

    pieces: Pieces
    products: Array
    """Pieces × powers × powers, under the weights w i that an absorbed factor leaves."""
    scores: Array
    """Pieces × powers × 1: Σ w s times each."""
    weights: Array
    """Σ w i."""
    units: Array
    """Σ w² i, which is the variance of Σ w s where the local variance is 1."""
    variances: tuple[LocalVariance, ...]
    """For each group."""

    @staticmethod
    def of(problem: Problem, found: Solved, pieces: Pieces) -> "Residuals":
        scorer = Scorer.of(found.equations, found.inverse, found.step)
        local, sums = problem.rows.reduce(partial(_sums, scorer, pieces))
        variances = (LocalVariance.constant(1.0, 1e9),) * problem.n_groups
        if not problem.knows_variance:
            values = [group.values for group in problem.groups]
            variances = tuple(_variances(pieces, values, *sums[2:]))
        return Residuals(pieces, local[:, :, :-1], local[:, :, -1:], sums[0], sums[1], variances)


def _variances(
    pieces: Pieces, values: Sequence[Values], squares: Array, kept: Array, twice: Array, z: Array
) -> list[LocalVariance]:
    """Smooth the mean squares against z, from Σ (w s)², Σ u k, Σ u² k and Σ u k t, for u = w² i."""
    # A group with next to no residuals takes the others' variance, with a single df.
    found = [LocalVariance.constant(squares.sum() / (kept.sum() or 1), 1.0)] * len(values)
    for group, own in enumerate(pieces.by_group):
        if len(at := own.start + np.flatnonzero(twice[own])):
            places = pieces.centers[at] + pieces.halves[at] * z[at] / kept[at]
            means = squares[at] / kept[at], kept[at] ** 2 / twice[at]
            found[group] = LocalVariance.of(places, *means, values[group])
    return found


def _sums(scorer: Scorer, pieces: Pieces, rows: Observations) -> tuple[Any, ...]:
    parts, each, weights = scorer(rows), rows.each_weight, rows.case_weights
    scores = sum(part.scores for part in parts)
    information, kept = parts[-1].information, parts[-1].kept
    codes, powers = pieces.powers(rows.values[:, 0], rows.strata)
    taken = 0 if scorer.centring is None else scorer.centring.leverage(rows)
    left = weights * information * (1 - each * information * taken).clip(1e-12)
    design = Design(Copies(len(pieces), pieces.degree + 1), codes, powers, powers[:, :0])
    local = design.products(left, weights * scores / left)[0]
    units, informative = weights * each * information, kept > EXACT
    kept = units * kept * informative
    terms = weights * information, units, weights * each * scores**2 * informative, kept
    more = kept * each * each * information, kept * powers[:, min(pieces.degree, 1)]
    return local, np.array([np.bincount(codes, term, len(pieces)) for term in (*terms, *more)])
