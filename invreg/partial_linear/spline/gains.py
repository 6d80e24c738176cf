"""Score tests of a simple curve against a richer one: a straight line, or one for all groups.

Rows are weighted by their local precision, or a few noisy ones would make up the gain. That comes
from the simple fit, as the sandwich does: weights that follow its residuals' sizes leave the
statistic's moments right, and weights from a richer fit would not.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from invreg.core.arrays import Array
from invreg.core.errors import NotAvailable
from invreg.core.rows import Block
from invreg.partial_linear.fitted import Spline, Wald, local_variances
from invreg.partial_linear.knots import SPARE, Group, Values
from invreg.partial_linear.problem import Problem, beyond, beyond_fit, column_lengths, is_exact
from invreg.partial_linear.spline.residuals import Residuals
from invreg.partial_linear.variances import LocalVariance
from invreg.smooth.covariance import ScoreSums
from invreg.smooth.fit import Equations, constrained
from invreg.smooth.linear import LinearPredictor
from invreg.smooth.observations import Observations, Source
from invreg.smooth.penalty import Penalty
from invreg.smooth.pieces import Basis, Pieces, SplineSpace
from invreg.smooth.scores import Scorer, joined
from invreg.stats.chisquare import scaled_chi2

_MOST_TESTED = 80


def _alternatives(groups: Sequence[Group], share: float) -> list[SplineSpace]:
    """Splines with `share` n^(1/4) pieces: few enough to leave the test its power."""
    most = max(_MOST_TESTED / len(groups) - 3, 1)
    splines = [g.values.spline(min(share * g.size**0.25, most), limit_width=False) for g in groups]
    return [
        spline if 2 * spline.size <= group.size else spline.polynomial(2 + (group.size >= 8))
        for spline, group in zip(splines, groups, strict=True)
    ]


def curvature(problem: Problem, columns: Array) -> Wald:
    """Test a straight line in each group against a spline."""
    splines = _alternatives(problem.groups, 1.0)
    if all(spline.degree < 2 for spline in splines):
        raise NotAvailable("There is no curvature to test: that needs three distinct values of z.")
    richer = Basis.of(splines)
    lines = Basis.of([spline.polynomial(1) for spline in splines], richer.pieces)
    return _score_test(problem, problem.flat(lines, columns, 0.0), richer)


def inequality(problem: Problem, spline: Callable[[], Spline], parallel: bool) -> Wald:
    """Test one common spline against one to which all groups but the largest add coarser ones."""
    if problem.n_groups == 1:
        raise NotAvailable(
            "equality_test compares the curves of groups, and this fit has one curve. Name a "
            "factor with by=, as in from_formula(formula, data, by='sex')."
        )
    groups, fitted = problem.groups, spline()
    values = problem.exactly(lambda: Values.of(problem.pooled))
    ladder = Group(values, sum(group.size for group in groups)).ladder()
    size = max(map(len, fitted.positions))
    common = next((rung for rung in ladder[SPARE:] if rung.size > size), ladder[-1])
    coarser, largest = _alternatives(groups, 0.5), int(np.argmax([g.size for g in groups]))
    pieces = Pieces.holding([[common, own] for own in coarser])
    each, ones = Basis.of([common] * len(groups), pieces), np.ones(common.size)
    shared = Basis(pieces, each.local, each.index % common.size, (common.size,), ones)
    if parallel:
        constants = Basis.of([own.polynomial(0) for own in coarser], pieces)
        shared = shared.beside(constants.without(largest))
    start = problem.flat(shared, fitted.columns, problem.prior())
    return _score_test(problem, start, Basis.of(coarser, pieces).without(largest))


def widened(simple: LinearPredictor, more: Basis) -> tuple[LinearPredictor, Array]:
    """Return a flat predictor with `more` functions, and the positions of their coefficients."""
    assert simple.basis is not None
    size, at = simple.basis.size, [simple.basis.size] * more.size
    penalty = Penalty(np.insert(np.insert(simple.penalty.fixed, at, 0, axis=0), at, 0, axis=1))
    larger = replace(simple, basis=simple.basis.beside(more), penalty=penalty)
    return replace(larger, coefficients=0 * penalty.fixed[0]), size + np.arange(more.size)


@dataclass(frozen=True, eq=False)
class Gain:
    """What some functions add to a fit without them, in the working least squares."""

    equations: Equations[LinearPredictor]
    inverse: Array
    """(X'WX + P)⁻¹ of the simple fit, with zeros for the other coefficients."""
    whitener: Array
    """From all the columns, to orthonormal ones that span what those add."""

    @staticmethod
    def of(equations: Equations[LinearPredictor], tested: Array) -> "Gain":
        predictor, lengths = equations.predictor, column_lengths(equations)
        gram, inverse = equations.gram + predictor.penalty.fixed, 0 * equations.gram
        others = np.setdiff1d(np.arange(len(gram)), tested)
        both, functions = np.ix_(others, others), tested[tested < predictor.term.size]
        lengths[functions] = lengths[functions].max(initial=0)  # They have the same units.
        inverse[both] = constrained(gram[both], predictor.constraints(gram)[others])
        if not (whitener := beyond(gram, lengths, tested)[1]).size:
            raise NotAvailable(
                "There is nothing to test: the other terms can imitate any departure, or the "
                "groups' ranges of z do not overlap."
            )
        return Gain(equations, inverse, whitener)

    @property
    def _cross(self) -> Array:
        """X'Wz, for the working response z."""
        equations = self.equations
        return np.asarray(equations.score + equations.gram @ equations.predictor.coefficients)

    @property
    def statistic(self) -> float:
        return float(((self._cross @ self.whitener) ** 2).sum())

    def robust(self, rows: Source, design_effect: float | None = None) -> Wald:
        """Refer the gain G to F(t₁² / t₂, ∞).

        If the simple curve is true, G = e'Pe has mean t₁ = Σ Pᵢᵢ sᵢ², for the simple fit's scores
        s. Half its variance is t₂ = Σ Pᵢⱼ² sᵢ² sⱼ² over i ≠ j, since a row's own square is in G and
        in t₁ alike. With clusters, i and j count those. An infinite `design_effect` scales the
        scores up as HC2 does, whatever the weights.
        """
        equations, inverse, whitener = self.equations, self.inverse, self.whitener
        step = inverse @ self._cross - equations.predictor.coefficients
        scorer = Scorer.of(equations, inverse, step)
        scorer = replace(scorer, design_effect=design_effect or scorer.design_effect)
        sums, diagonal = rows.reduce(partial(_sums, scorer, whitener))
        dispersion = equations.dispersion(step, float(np.vdot(inverse, equations.gram)))
        middle = sums.sandwich(equations, inverse, whitener, dispersion).robust
        if sums.ways:
            own = (np.vstack([way.scores.sums for way in sums.ways[:2]]) @ whitener) ** 2
            diagonal = (own.sum(axis=1) ** 2).sum() * (middle.trace() / own.sum()) ** 2
        scaled, df, _ = scaled_chi2(self.statistic, middle.trace(), (middle**2).sum() - diagonal)
        return float(scaled), float(df), np.inf


def _precise(
    read: Callable[[Block], Observations], variances: Sequence[LocalVariance], block: Block
) -> Observations:
    rows, largest = read(block), max(own.variances.max() for own in variances) or 1.0
    local = local_variances(variances, rows.values[:, 0], rows.strata)[0] / largest
    given = 1.0 if rows.precisions is None else rows.precisions
    return replace(rows, precisions=given / local.clip(1e-6)[:, None])


def _score_test(problem: Problem, start: LinearPredictor, more: Basis) -> Wald:
    simple, rows = problem.solve(start), problem.rows
    if is_exact(simple):
        return np.nan, 1, np.inf
    if not problem.knows_variance:
        pieces = Pieces.between([group.fine_edges() for group in problem.groups], 1)
        variances = Residuals.of(problem, simple, pieces).variances
        rows = replace(rows, read=partial(_precise, rows.read, variances))
    larger, tested = widened(start, more)
    if problem.is_least_squares:
        equations = Equations.at(larger, problem.family_on(rows), rows)
    else:
        equations = Equations.at(beyond_fit(larger, simple), simple.family.held(), rows)
    return Gain.of(equations, tested).robust(rows)


def _sums(scorer: Scorer, whitener: Array, rows: Observations) -> tuple[ScoreSums, float]:
    design, scores = joined(parts := scorer(rows), [part.corrected(0.0) for part in parts])
    own = design.quadratic(whitener @ whitener.T) * (rows.each_weight * scores) ** 2
    return ScoreSums.of(rows, parts, whitener, 0.0), float(rows.copies @ own**2)
