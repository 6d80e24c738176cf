"""Choosing and fitting the spline: enough knots to fit f, and then more, to make its bias small."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from invreg.core.arrays import Array
from invreg.core.rows import Block, Rows
from invreg.partial_linear.regression.blocks import piece_products, spread_out, sums_within
from invreg.partial_linear.regression.families import Family
from invreg.partial_linear.regression.knots import Values
from invreg.partial_linear.regression.projection import BasisFit, PieceSums
from invreg.partial_linear.regression.scoring import CurveRegression, LinearPredictor
from invreg.partial_linear.spline.scores import Scorer
from invreg.partial_linear.spline.variances import LocalVariance
from invreg.smooth.pieces import Basis, Pieces, SplineSpace

LEAST = 0.45
"""The coarsest spline that is used has this many pieces by count, times the cube root of n."""
FEWEST_PIECES = 3.5
STEP = 1.5
"""Each rung has this many times the pieces of the one below, and a fifth of its bias."""
PRICE = 6
SPARE = 2
"""The spline is this many rungs above the one with the least χ² + `PRICE` × coefficients. One rung
above AIC's choice follows the noise, and its band covered a narrow bump in only 88% of samples."""
_RUNGS = 6
_VARIANCE_PIECES = 20
_MOST_FUNCTIONS = 240
_MOST_IN_ALL = 2000
_ROWS_A_FUNCTION = 3
_BEND = 5.0
"""A weak prior on the second differences of the coefficients keeps the curve finite where there
are no events, or no rows that share an absorbed level. This is its standard deviation: on the
link's scale, or in standard deviations of the response. A linear term that follows f takes up
what the prior shrinks away: at 3, that moved a logistic fit's t by 0.3. At 10, the band says
nothing of a stretch with no events."""


@dataclass(frozen=True, eq=False)
class Group:
    """The rows that share a curve."""

    values: Values
    size: float
    """Their number, less their share of the other coefficients; fewer if events are rare."""

    def ladder(self, most: float) -> list[SplineSpace]:
        """Return ever richer splines, of which the first `SPARE` serve only to judge the need."""
        base = max(LEAST * self.size ** (1 / 3), FEWEST_PIECES)
        most = max(min(self.size / _ROWS_A_FUNCTION, most), 4)
        rungs = (self.values.spline(base * STEP**rung) for rung in range(-SPARE, _RUNGS))
        fitting = list(takewhile(lambda spline: spline.size <= most, rungs))
        if not fitting or self.size < 7:
            return [self.values.spline(1).polynomial(max(1, int(self.size) - 4))]
        return fitting[:SPARE] + list({s.edges.tobytes(): s for s in fitting[SPARE:]}.values())

    def richer_than(self, size: int) -> SplineSpace:
        """Return the first rung with more than `size` functions, or else the last."""
        ladder = self.ladder(_MOST_FUNCTIONS)
        return next((spline for spline in ladder[SPARE:] if spline.size > size), ladder[-1])


@dataclass(frozen=True, eq=False)
class SplineFit:
    """The chosen splines, fitted."""

    splines: tuple[SplineSpace, ...]
    fit: BasisFit
    rows: Rows
    """Those on which `fit` is least squares."""
    variances: tuple[LocalVariance, ...]
    predictor: LinearPredictor | None
    """A family's, from which `fit` is the last step."""
    family: Family | None


def link_penalty(regression: CurveRegression) -> float:
    """Return the multiple of the roughness that a family's deviance is charged."""
    return _BEND**-2 if regression.family and regression.family.is_bounded else 0.0


def fit_splines(
    regression: CurveRegression, groups: Sequence[Group], columns: Sequence[int], most: float
) -> SplineFit:
    """Choose and fit a spline for each group, with at most `most` functions if it can."""
    binary = regression.binary
    ladders = [group.ladder(min(_MOST_FUNCTIONS, _MOST_IN_ALL / len(groups))) for group in groups]
    coarse = [ladder[: SPARE + 1][-1] for ladder in ladders]
    ladders = [
        own[: SPARE + 1] + [spline for spline in own[SPARE + 1 :] if spline.size <= most]
        for own in ladders
    ]
    pieces, penalty = Pieces.holding(ladders), link_penalty(regression)
    predictor = regression.solve(Basis.of(coarse), columns, penalty)
    rows = regression.working(predictor)
    sums = PieceSums.of(rows, pieces, regression.n_levels)
    richest = Basis.of([ladder[-1] for ladder in ladders], pieces)
    pilot = sums.project(richest, penalty).fit(columns, rows)
    if regression.n_levels:
        penalty = pilot.ssr / max(pilot.df_resid, 1) / sums.variance / _BEND**2
    residuals = _Residuals.of(pilot, rows, pieces)
    variances = residuals.variances(pieces, groups, binary)
    splines = _choose(pilot, residuals, variances, ladders, penalty)
    if predictor is not None and splines != coarse:
        predictor = regression.solve(Basis.of(splines), columns, penalty, predictor)
        rows = regression.working(predictor)
        sums = PieceSums.of(rows, pieces)
    fit = sums.project(Basis.of(splines, pieces), penalty).fit(columns, rows)
    if not binary:
        variances = _Residuals.of(fit, rows, pieces).variances(pieces, groups, binary)
    return SplineFit(tuple(splines), fit, rows, variances, predictor, regression.family)


def most_functions(rows: Rows, groups: Sequence[Group]) -> float:
    """Return the size of a group's curve that takes half the variation of the clusters' means.

    Where z hardly varies within clusters, a richer curve would follow their errors.
    """
    basis = Basis.of(
        [group.ladder(_MOST_IN_ALL / len(groups))[: SPARE + 1][-1] for group in groups]
    )
    sums, powers = rows.reduce(partial(_cluster_sums, basis.pieces, rows.n_clusters))
    means = (sums @ basis.sparse).toarray()
    between = (means.T / means.sum(axis=1)) @ means  # The B-splines add up to 1.
    taken = np.linalg.lstsq(basis.gram(powers), between, rcond=None)[0].trace()
    return float(rows.n_clusters / 2 * basis.size / taken / len(groups))


def _cluster_sums(pieces: Pieces, n_clusters: int, block: Block) -> tuple[Any, Array]:
    codes, powers = pieces.powers(block.values[:, 0], block.strata)
    design, weights = spread_out(codes, powers, len(pieces)), block.case_weights
    sums = sums_within(np.asarray(block.clusters), n_clusters, design, weights)
    return sums, piece_products(codes, powers, powers, weights, len(pieces))


@dataclass(frozen=True, eq=False)
class _Residuals:
    """Sums over each piece, of a fit's scores s, with units u and kept shares k."""

    squares: Array
    """Σ s²."""
    fourths: Array
    kept: Array
    """Σ u k."""
    kept_squares: Array
    """Σ u² k."""
    shifts: Array
    """Σ u k (z − centre)."""
    units: Array
    scores: Array
    """Σ s times each power."""
    within: Array | float
    """Under an absorbed factor, the powers' products under the weight that it leaves each row."""

    @staticmethod
    def of(fit: BasisFit, rows: Rows, pieces: Pieces) -> "_Residuals":
        take = partial(_residual_sums, Scorer.of(fit), pieces)
        return _Residuals(*rows.reduce(take, origin=fit.block_origin))

    def variances(
        self, pieces: Pieces, groups: Sequence[Group], binary: bool
    ) -> tuple[LocalVariance, ...]:
        """Smooth the squared residuals against z, in each group."""
        if binary:
            return (LocalVariance.constant(1.0, 1e9),) * len(groups)
        found = []
        for group, own in zip(groups, pieces.by_group, strict=True):
            at = own.start + np.flatnonzero(self.kept[own])
            kept = self.kept[at]
            z, df = pieces.centers[at] + self.shifts[at] / kept, kept**2 / self.kept_squares[at]
            moments = self.squares[at] / kept, self.fourths[at] / self.kept_squares[at]
            found.append(LocalVariance.of(z, *moments, df, group.values.quartiles))
        # A group with next to no residuals takes the others' variance, with a single df.
        pooled = LocalVariance.constant(self.squares.sum() / (self.kept.sum() or 1), 1.0)
        return tuple(
            own if self.kept[at].any() else pooled
            for own, at in zip(found, pieces.by_group, strict=True)
        )


def _residual_sums(scorer: Scorer, pieces: Pieces, block: Block) -> tuple[Any, ...]:
    rows, z = scorer(block), block.values[:, 0]
    codes, powers = rows.swept.codes, rows.swept.regressors
    if codes is None or pieces is not scorer.sweeper.basis.pieces:
        codes, powers = pieces.powers(z, block.strata)
    informative = ~rows.exact
    kept = rows.units * rows.kept * informative
    shifts = kept * (z - pieces.centers.take(codes))
    squares = rows.scores**2 * informative
    terms = [squares, squares**2, kept, kept * rows.units, shifts, rows.units]

    def sums(term: Array) -> Array:
        return np.bincount(codes, rows.counts * term, len(pieces))

    scores = np.column_stack([sums(rows.scores * power) for power in powers.T])
    within: Array | float = 0.0
    if rows.swept.codes is None:
        absorbed = block.each_weight * (rows.swept.leverage - rows.swept.curve_leverage)
        within = piece_products(
            codes, powers, powers, block.case_weights * (1 - absorbed), len(pieces)
        )
    return *map(sums, terms), scores[:, :, None], within


def residual_variances(
    fit: BasisFit, rows: Rows, groups: Sequence[Group]
) -> tuple[LocalVariance, ...]:
    """Smooth the squared residuals of any fit against z, in each group."""
    pieces = Pieces.between([g.values.spline(_VARIANCE_PIECES).edges for g in groups], 0)
    return _Residuals.of(fit, rows, pieces).variances(pieces, groups, False)


def _choose(
    pilot: BasisFit,
    residuals: _Residuals,
    variances: Sequence[LocalVariance],
    ladders: Sequence[Sequence[SplineSpace]],
    penalty: float,
) -> list[SplineSpace]:
    """Take the rung `SPARE` above the one that fits best for its price, in each group.

    The rungs are fitted to the response less the richest fit's linear terms, so that a term which
    follows f cannot hide what a rung misses. Each piece is weighted by its precision, so that a
    noisy tail neither calls for knots nor drowns out the need for them elsewhere.
    """
    basis, sums = pilot.projection.basis, pilot.projection.sums
    curve = basis.expand(pilot.projection.coefficients @ pilot.contrast[:, None])
    powers = sums.powers if pilot.projection.absorbed is None else np.asarray(residuals.within)
    curve, chosen = curve.reshape(residuals.scores.shape), []
    for group, (ladder, own) in enumerate(zip(ladders, sums.pieces.by_group, strict=True)):
        pieces, variance = sums.pieces.of_group(group), variances[group]
        local = variance.at(pieces.centers)[0] + 1e-24 * sums.variance
        precision = (sums.powers[own, 0, 0] / (residuals.units[own] * local).clip(1e-300))[
            :, None, None
        ]
        products, scores = precision * powers[own], precision * residuals.scores[own]
        target, criteria = products @ curve[own] + scores, []
        for spline in ladder:
            rung = Basis.of([spline], pieces)
            gram = rung.gram(products)
            weight = penalty / np.median(local) + 1e-12 * products[:, 0, 0].sum()
            solved = np.linalg.solve(
                gram + weight * rung.roughness, np.hstack([rung.collect(target), gram])
            )
            missed = curve[own] - rung.expand(solved[:, :1]).reshape(scores.shape)
            criteria.append(
                (missed * (products @ missed + 2 * scores)).sum() + PRICE * solved[:, 1:].trace()
            )
        chosen.append(ladder[min(int(np.argmin(criteria)) + SPARE, len(ladder) - 1)])
    return chosen
