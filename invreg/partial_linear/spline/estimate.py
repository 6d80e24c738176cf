"""The spline's estimates with their covariance, which allows for unequal variances and weights."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from invreg.core.arrays import Array
from invreg.core.rows import Block
from invreg.core.saving import saved
from invreg.partial_linear.regression.blocks import (
    Meat,
    piece_products,
    sampling_weights,
    score_products,
)
from invreg.partial_linear.regression.projection import EXACT_FIT
from invreg.partial_linear.spline.calming import calm_heights
from invreg.partial_linear.spline.fitting import Group, SplineFit
from invreg.partial_linear.spline.scores import ClusterScores, RandomIntercept, Scorer
from invreg.partial_linear.spline.variances import LocalVariance, local_variance
from invreg.smooth.pieces import Basis, SplineSpace

ROWS_FOR_A_VARIANCE = 50
"""Where the curve rests on fewer rows than this, they take their variance from their neighbours."""
_FOR_EACH_GROUP = ("splines", "gaps", "middles", "variances")


@saved("smooth estimate")
@dataclass(frozen=True, eq=False)
class SmoothEstimate:
    """A spline for each group, and the linear terms' coefficients beside it."""

    splines: tuple[SplineSpace, ...]
    gaps: tuple[Array, ...]
    """For each group, the wide stretches of z that have no rows."""
    middles: tuple[Array, ...]
    """For each group, the stretch of z that has the middle half of its rows."""
    variances: tuple[LocalVariance, ...]
    columns: Array
    means: Array
    """Of `columns`."""
    heights: Array
    """The B-splines' coefficients, with the linear terms at `means`."""
    shown: Array
    """The same, with their noise smoothed away."""
    params: Array
    covariance: Array
    """Of `heights` and then `params`."""
    shifts: Array
    """Heights × params: how far a unit of each of `params` lowers each of `heights`."""
    df: Array
    """Satterthwaite's degrees of freedom for each of `params`."""
    added: tuple[float, int, float]
    """Wald's statistic for the added columns, their number, and its covariance's Wishart df."""
    level_effects: Array | None
    """Of the absorbed factor."""
    intercept: RandomIntercept

    @cached_property
    def basis(self) -> Basis:
        return Basis.of(self.splines)

    @property
    def cov_heights(self) -> Array:
        return self.covariance[: len(self.heights), : len(self.heights)]

    @property
    def cov_params(self) -> Array:
        return self.covariance[len(self.heights) :, len(self.heights) :]

    @cached_property
    def by_group(self) -> list["SmoothEstimate"]:
        """Each group's curve on its own."""
        if len(self.splines) == 1:
            return [self]
        starts, found = np.cumsum([0, *self.basis.sizes]), []
        for at, (start, stop) in enumerate(pairwise(starts)):
            kept = np.r_[start:stop, starts[-1] : len(self.covariance)]
            own = {name: getattr(self, name)[at : at + 1] for name in _FOR_EACH_GROUP}
            own |= {
                name: getattr(self, name)[start:stop] for name in ("heights", "shown", "shifts")
            }
            found.append(replace(self, covariance=self.covariance[np.ix_(kept, kept)], **own))
        return found

    def calm(self, z: Array) -> Array:
        """Return the estimate of one group's curve that is shown."""
        powers = self.basis.pieces.powers(z, None, beyond=True)
        return self.basis.evaluate(*powers, self.shown[:, None])[:, 0]

    def predict(
        self, z: Array, groups: Array | None = None, linear: Array | None = None
    ) -> tuple[Array, Array, Array]:
        """Return the fit, its standard error and its df; by default with `linear` at its means."""
        basis, size = self.basis, len(self.heights)
        codes, powers = basis.pieces.powers(z, groups, beyond=True)
        evaluate = partial(basis.evaluate, codes, powers)
        fitted = evaluate(self.heights[:, None])[:, 0]
        variance = basis.quadratic_form(codes, powers, self.cov_heights)
        moved = np.zeros((len(z), len(self.params)))
        if linear is not None:
            moved = linear[:, self.columns] - self.means
            shared = 2 * evaluate(self.covariance[:size, size:]) + moved @ self.cov_params
            fitted, variance = fitted + moved @ self.params, variance + (shared * moved).sum(1)
        # Satterthwaite's rule for two parts: that of the coefficients, and the curve's own.
        moved -= evaluate(self.shifts)
        share = (((moved @ self.cov_params) * moved).sum(1) / variance.clip(1e-300)).clip(0, 1)
        typical = np.median(self.df) if len(self.df) else np.inf
        own = local_variance(self.variances, z, groups)[1]
        return fitted, np.sqrt(variance.clip(0)), 1 / (share**2 / typical + (1 - share) ** 2 / own)


def smooth_estimate(
    spline: SplineFit, groups: Sequence[Group], means: Array, added: Sequence[int]
) -> SmoothEstimate:
    """Read the rows for the sandwich. `means` are those of all the linear columns."""
    fit, projection = spline.fit, spline.fit.projection
    basis, inverse, influence = projection.basis, projection.inverse, fit.whitener[fit.columns]
    n_added = int(np.isin(fit.columns, added).sum())
    take = partial(_sums, Scorer.of(fit), spline.variances, influence, n_added)
    (curve, effects), steadied, second, fourth = spline.rows.reduce(take, origin=fit.block_origin)
    cross = curve[:, :, steadied.shape[2] :]
    if projection.absorbed is None:
        steadied, cross = basis.gram(steadied), basis.collect(cross)
    else:
        steadied, cross = steadied[0], cross[0]
    variances, size, to_params = spline.variances, basis.size, influence
    df, late = (second**2 / fourth.clip(1e-300)).clip(1), slice(len(effects) - n_added, None)
    estimates, intercept = fit.effects, RandomIntercept()
    if spline.rows.n_clusters:  # Its corrections are for the coefficients, one by one.
        lengths = np.linalg.norm(influence, axis=1)
        clusters = ClusterScores.of(fit, spline.rows, Scorer.of(fit), influence.T / lengths)
        steadied, most_df = clusters.curve_middle(steadied)
        df, intercept = clusters.df(late), clusters.intercept
        cross, effects = (
            part.T @ clusters.influences for part in (clusters.curve, clusters.influences)
        )
        to_params, estimates = np.diag(lengths), influence @ fit.effects / lengths
        variances = tuple(replace(own, df=own.df.clip(max=most_df)) for own in variances)
    # A penalty's share is the variance of the bias that it brings, under its own prior.
    unit = np.median(np.concatenate([own.variances for own in variances]))
    own, cross = inverse @ (steadied + unit * projection.penalty) @ inverse, inverse @ cross
    shifts = projection.coefficients[:, :-1] - (means - projection.sums.origin[:-1])
    shifts = shifts[:, fit.columns]
    mapping = np.block([[np.eye(size), -shifts @ to_params], [0 * shifts.T, to_params]])
    covariance = mapping @ np.block([[own, cross], [cross.T, effects]]) @ mapping.T
    wald = _wald(estimates[late], effects[late, late], fit.ssr, projection.sums.products[-1, -1])
    wishart = min(df[-1] * (n_added + 1) / (2 * max(n_added, 1)), fit.df_resid + n_added - 1)
    heights, level_effects = fit.heights(means), projection.sweeper.effects
    return SmoothEstimate(
        spline.splines,
        tuple(group.values.gaps for group in groups),
        tuple(np.interp([0.25, 0.75], g.values.shares, g.values.values) for g in groups),
        variances,
        fit.columns,
        means[fit.columns],
        heights,
        np.concatenate(list(_calmed(spline, heights, covariance))),
        -fit.contrast[fit.columns],
        covariance,
        shifts,
        df[:-1].clip(max=max(fit.df_resid, 1)),
        (wald, n_added, float(wishart)),
        None if level_effects is None else level_effects @ fit.contrast,
        intercept,
    )


def _calmed(spline: SplineFit, heights: Array, covariance: Array) -> Iterator[Array]:
    sums, start = spline.fit.projection.sums, 0
    for group, (space, rows) in enumerate(zip(spline.splines, sums.pieces.by_group, strict=True)):
        pieces, own = sums.pieces.of_group(group), slice(start, start := start + space.size)
        variances = spline.variances[group].at(pieces.centers)[0]
        information = sums.powers[rows, 0, 0] / variances.clip(1e-100)
        basis = Basis.of([space], pieces)
        yield calm_heights(basis, heights[own], covariance[own, own], spline.family, information)


def _wald(effects: Array, covariance: Array, ssr: float, total: float) -> float:
    if ssr <= EXACT_FIT * total:
        return np.inf if effects @ effects > EXACT_FIT * total else np.nan
    return float(effects @ np.linalg.lstsq(covariance, effects, rcond=None)[0])


def _sums(
    scorer: Scorer, variances: Sequence[LocalVariance], influence: Array, n_added: int, block: Block
) -> tuple[Meat, Array, Array, Array]:
    rows, n_pieces = scorer(block), scorer.n_pieces
    swept, white, regressors = rows.swept, rows.white, rows.swept.regressors
    expected = rows.units * local_variance(variances, block.values[:, 0], block.strata)[0]
    scores = rows.corrected(expected)
    meat = score_products(swept, n_pieces, white, rows.counts, scores)

    # In the curve's own part, a row of high leverage has its square replaced by what is expected.
    leverage = swept.curve_leverage * block.each_weight / sampling_weights(block)
    change = (ROWS_FOR_A_VARIANCE * leverage).clip(max=1) * (expected - scores**2)
    steadied = piece_products(swept.codes, regressors, regressors, rows.counts * change, n_pieces)
    steadied += meat[0][:, :, : regressors.shape[1]]

    # Bell and McCaffrey's df are near (Σ a²)² / Σ a⁴ / (1 − h), for the rows' influences a.
    squares = np.empty((len(white), white.shape[1] + 1))
    squares[:, :-1] = (white @ (influence.T / np.linalg.norm(influence, axis=1))) ** 2
    squares[:, -1] = (white[:, white.shape[1] - n_added :] ** 2).sum(axis=1)
    second = block.case_weights @ squares
    weights = block.case_weights * block.each_weight * np.where(rows.exact, 0, 1 / rows.kept)
    return meat, steadied, second, weights @ squares**2
