"""The covariance of a spline and the linear terms' coefficients beside it.

The coefficients have the engine's. The curve's own part needs more, since at the ends of z it rests
on a few rows, or on one or two clusters, and fits their errors. There the residuals give way to the
local variance, and to a random intercept for each cluster.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy.linalg import eigh

from invreg.core.arrays import Array
from invreg.core.limits import check_cells
from invreg.core.rows import add
from invreg.partial_linear.fitted import local_variances
from invreg.partial_linear.problem import ROUNDING, SPANNED, Problem, Solved, is_exact
from invreg.partial_linear.variances import LocalVariance
from invreg.smooth.covariance import ClusterSums, Covariance, Sandwich, ScoreSums, paired_df
from invreg.smooth.design import Design
from invreg.smooth.fit import constrained
from invreg.smooth.observations import Observations
from invreg.smooth.scores import Scorer, joined
from invreg.smooth.units import UnitSums

_FEWEST_DF = 4
"""Below this, the tails of t come from variances near 0."""
_ROWS_FOR_A_VARIANCE = 50
"""Where the curve rests on fewer rows than this, they take their variance from their neighbours."""


@dataclass(frozen=True, eq=False)
class Errors:
    """What one pass finds of a spline fit's precision."""

    own: Array
    """The covariance of the curve's coefficients, if the linear terms' were known."""
    every: Covariance
    intercepts: list[tuple[float, float, float]]

    @staticmethod
    def of(
        problem: Problem,
        found: Solved,
        variances: Sequence[LocalVariance],
        curve_df: Array,
        curved: Array,
    ) -> "Errors":
        """`curve_df` is that of the local variance, for each of the curve's coefficients.

        `curved` marks the columns of ``s()`` terms. They serve only together, and take that too.
        """
        equations, inverse, size = found.equations, found.inverse, len(curve_df)
        count = problem.sample.n_clusters + problem.sample.n_crossed
        check_cells(
            8 * count * len(inverse),
            f"The sandwich of {count:,} clusters",
            "Use larger clusters, or fewer terms.",
        )
        information, influence = (equations.gram + found.penalty)[:size], inverse[:, size:]
        alone = constrained(information[:, :size], found.predictor.constraints(information))
        scorer = Scorer.of(equations, inverse, found.step)
        sums, steadied = problem.rows.reduce(partial(_sums, scorer, influence, alone, variances))
        linear = sums.sandwich(equations, inverse, influence, found.dispersion, rule=paired_df)
        if not sums.ways:
            linear = _steadied(linear, ~curved)
        if is_exact(found):  # No coefficient may seem to stand out from rounding error.
            floor = SPANNED * equations.squares / equations.nobs * influence[size:]
            linear = replace(linear, robust=floor)
        middle = steadied.middle
        intercepts = [way.random_intercept(inverse)[0] for way in sums.ways[:2]]
        if sums.ways:
            middle, most_df, every = _clustered(middle, sums.ways, intercepts)
            curve_df = curve_df.clip(max=most_df)
        else:
            every = sums.units.middle
        # A penalty's share is the variance of the bias that it brings, under its own prior.
        unit = np.median(np.concatenate([own.variances for own in variances]))
        own = alone @ (middle + unit * found.penalty[:size, :size]) @ alone
        apart = _joint(own, alone @ every[:size] @ influence, linear.robust)
        # A unit of each coefficient lowers the curve by that column's own curve.
        mapping = np.eye(len(inverse))
        shifts = mapping[:size, size:] = -alone @ information[:, size:]
        matrix = mapping @ apart @ mapping.T
        # Satterthwaite's rule for two parts: that of the coefficients, and the curve's own.
        theirs = ((shifts @ linear.robust) * shifts).sum(axis=1)
        share = theirs / (theirs + own.diagonal() + 1e-300)
        df = np.where(curved, np.median(curve_df), linear.df)
        typical = np.median(df) if len(df) else np.inf
        curve_df = 1 / (share**2 / typical + (1 - share) ** 2 / curve_df)
        return Errors(own, Covariance((matrix + matrix.T) / 2, np.append(curve_df, df)), intercepts)


def _steadied(linear: Sandwich, which: Array) -> Sandwich:
    """Where a sandwich has too few df, the modelled variance lends the rest, if it is larger."""
    df = np.maximum(linear.df, linear.modelled_df.clip(max=_FEWEST_DF))
    shortfall = (1 - linear.robust.diagonal() / (linear.modelled.diagonal() + 1e-300)).clip(0)
    lent = np.sqrt(which * (1 - linear.df / df) * shortfall)
    return replace(linear, robust=linear.robust + linear.modelled * np.outer(lent, lent), df=df)


def _joint(first: Array, cross: Array, second: Array) -> Array:
    """Join two covariances by a `cross` block that was estimated apart from them.

    Its canonical correlations are cut to 1, which makes the whole positive semidefinite.
    """
    (left, to_left), (right, to_right) = _roots(first), _roots(second)
    u, correlations, v = np.linalg.svd(to_left.T @ cross @ to_right, full_matrices=False)
    cross = left @ u * correlations.clip(max=1) @ v @ right.T
    return np.block([[first, cross], [cross.T, second]])


def _roots(covariance: Array) -> tuple[Array, Array]:
    """Return an L of full rank with LL' = `covariance`, and a W with W'L = I."""
    scale = np.sqrt(covariance.diagonal().clip(1e-300))[:, None]
    values, vectors = np.linalg.eigh(np.nan_to_num(covariance / scale / scale.T))
    roots, vectors = np.sqrt(values[values > ROUNDING]), vectors[:, values > ROUNDING]
    return scale * vectors * roots, vectors / roots / scale


def _clustered(
    independent: Array,
    ways: Sequence[ClusterSums],
    intercepts: Sequence[tuple[float, float, float]],
) -> tuple[Array, float, Array]:
    """Return the larger, in each direction, of the clusters' middle and of the model's; its df;
    and the clusters' own for all the columns."""
    size, counts = len(independent), [len(way.scores.clusters) for way in ways]
    each = zip((1, 1, -1), ways, counts, strict=False)
    every = sum(sign * way.scores.square * count / (count - 1) for sign, way, count in each)
    shared = [
        own[0] * way.columns.square[:size, :size]
        for own, way in zip(intercepts, ways, strict=False)
    ]
    model = max(1 - sum(own[1] for own in intercepts), 0.05) * independent + sum(shared)
    model[np.diag_indices(size)] += 1e-9 * model.diagonal().mean() + 1e-300
    ratios, vectors = eigh(np.asarray(every)[:size, :size], model)
    shares = np.array([np.vdot(vectors, own @ vectors) / size for own in shared])
    df = 1 / max(shares**2 @ [1 / own[2] for own in intercepts], 1 / (min(counts) - 1))
    return (model @ vectors * ratios.clip(1)) @ (model @ vectors).T, max(df, 1.0), np.asarray(every)


def _of_curve(design: Design, size: int) -> Design:
    """Leave the linear columns out."""
    return replace(design, dense=design.dense[:, : size - design.term.size])


def _sums(
    scorer: Scorer,
    influence: Array,
    alone: Array,
    variances: Sequence[LocalVariance],
    rows: Observations,
) -> tuple[Any, ...]:
    parts, local = scorer(rows), local_variances(variances, rows.values[:, 0], rows.strata)[0]
    # The degrees of freedom take the weights as precisions, as Bell and McCaffrey's do.
    each, cases = rows.each_weight, replace(rows, weights=rows.counts)
    whole = [p._replace(scores=each * p.scores, information=each * p.information) for p in parts]
    sums = ScoreSums.of(cases, whole, influence, each * local)
    parts = [part._replace(design=_of_curve(part.design, len(alone))) for part in parts]
    leverage = sum(part.information * part.design.quadratic(alone) for part in parts)
    modelled = np.clip(_ROWS_FOR_A_VARIANCE * leverage, 0, 1)
    design, scores = joined(parts, [part.corrected(local) for part in parts])
    squares = {design: (1 - modelled) * scores**2}
    for part in parts:
        squares[part.design] = squares.get(part.design, 0) + modelled * local * part.information
    weights = rows.case_weights * each
    products = reduce(add, (design.products(weights * own) for design, own in squares.items()))
    return sums, UnitSums(design.term, products)
