"""Score tests of a simple curve against a richer one: a straight line, or one for all groups.

The statistic is the gain G in the sum of squares. If the simple curve is true, G = e'Pe has mean
t₁ = Σ Pᵢᵢ sᵢ² and variance 2 t₂ = 2 Σ Pᵢⱼ² sᵢ² sⱼ² over i ≠ j, for the simple fit's scores s, and
G / t₁ is referred to F(t₁² / t₂, ∞). Rows are weighted by their local precision, or a few noisy
ones would make up G. That comes from the simple fit too: weights that follow its residuals' sizes
leave those moments right, and weights from a richer fit would not. With clusters, i and j count
those.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from invreg.core.arrays import Array
from invreg.core.errors import NotAvailable
from invreg.core.rows import Block, Rows
from invreg.partial_linear.regression.blocks import MappedRows, score_products, with_precisions
from invreg.partial_linear.regression.projection import EXACT_FIT, PieceSums
from invreg.partial_linear.regression.scoring import CurveRegression
from invreg.partial_linear.spline.fitting import Group, link_penalty, residual_variances
from invreg.partial_linear.spline.scores import ClusterScores, Scorer
from invreg.partial_linear.spline.variances import LocalVariance, local_variance
from invreg.smooth.pieces import Basis, SplineSpace
from invreg.stats.chisquare import scaled_chi2

Gain = tuple[float, float, float]
"""A chi-square statistic, and the two degrees of freedom of its F form."""

_MOST_TESTED = 80


def _alternatives(groups: Sequence[Group], share: float) -> list[SplineSpace]:
    """Splines with `share` n^(1/4) pieces: few enough to leave the test its power."""
    most = max(_MOST_TESTED / len(groups) - 3, 1)
    splines = [g.values.spline(min(share * g.size**0.25, most), limit_width=False) for g in groups]
    return [
        spline if 2 * spline.size <= group.size else spline.polynomial(2 + (group.size >= 8))
        for spline, group in zip(splines, groups, strict=True)
    ]


def curvature(regression: CurveRegression, groups: Sequence[Group], columns: Array) -> Gain:
    """Test a straight line in each group against a spline."""
    splines = _alternatives(groups, 1.0)
    richer = Basis.of(splines)
    # A line, with all the B-splines but the first and the last, spans the splines.
    inner = np.concatenate([np.arange(size) % max(size - 1, 1) > 0 for size in richer.sizes])
    lines = Basis.of([spline.polynomial(1) for spline in splines])
    if not inner.any():
        raise NotAvailable("There is no curvature to test: that needs three distinct values of z.")
    return _gain(
        regression, groups, lines, columns, 0.0, _Extra(richer, np.eye(richer.size)[:, inner])
    )


def inequality(
    regression: CurveRegression,
    groups: Sequence[Group],
    columns: Array,
    common: SplineSpace,
    parallel: bool,
) -> Gain:
    """Test one `common` spline against one to which all groups but the largest add coarser ones."""
    richer = Basis.of(_alternatives(groups, 0.5))
    members = np.eye(len(groups)).repeat(richer.sizes, axis=0)
    largest = int(np.argmax([group.size for group in groups]))
    functions = np.eye(richer.size)[:, members[:, largest] == 0]
    if parallel:
        shared = _Extra(richer, np.delete(members, largest, axis=1))
        regression, columns = shared.added_to(regression, columns)
    simple, penalty = Basis.of([common]), link_penalty(regression)
    return _gain(regression, groups, simple, columns, penalty, _Extra(richer, functions))


@dataclass(frozen=True, eq=False)
class _Extra:
    """Puts functions of z after the linear columns, and may weight rows by their precision."""

    basis: Basis
    functions: Array
    """The basis's functions × new columns."""
    variances: Sequence[LocalVariance] | None = None
    n_last: int = 1
    """The columns that stay last: the response, and any offset."""

    def __call__(self, block: Block) -> Block:
        values, z, split = block.values, block.values[:, 0], block.values.shape[1] - self.n_last
        new = self.basis.evaluate(*self.basis.pieces.powers(z, block.strata), self.functions)
        values = np.hstack([values[:, :split], new, values[:, split:]])
        if self.variances is None:
            return replace(block, values=values)
        largest = max(own.variances.max() for own in self.variances) or 1.0
        variances = local_variance(self.variances, z, block.strata)[0] / largest
        return with_precisions(block, values, 1 / variances.clip(1e-6))

    def rows(self, rows: Rows) -> MappedRows:
        at, epsilon = [-self.n_last] * self.functions.shape[1], np.finfo(float).eps
        resolution = np.insert(rows.resolution, at, epsilon)
        return MappedRows(rows, self, np.insert(rows.centre(), at, 0), resolution)

    def added_to(
        self, regression: CurveRegression, columns: Array
    ) -> tuple[CurveRegression, Array]:
        """Return the regression with these among its linear columns."""
        extra = replace(self, n_last=1 + (regression.family is not None))
        new = np.arange(self.functions.shape[1])
        names = [*regression.names, *["the groups"] * len(new)]
        larger = replace(regression, rows=extra.rows(regression.rows), names=names)
        return larger, np.append(columns, len(regression.names) + new)


def _gain(
    regression: CurveRegression,
    groups: Sequence[Group],
    simple: Basis,
    columns: Array,
    penalty: float,
    extra: _Extra,
) -> Gain:
    rows = regression.working(regression.solve(simple, columns, penalty))
    if not regression.binary:
        sums = PieceSums.of(rows, simple.pieces, regression.n_levels)
        fit = sums.project(simple, penalty).fit(columns, rows)
        extra = replace(extra, variances=residual_variances(fit, rows, groups))
    rows = extra.rows(rows)
    width, sums = len(regression.names), PieceSums.of(rows, simple.pieces, regression.n_levels)
    tested = width + np.arange(extra.functions.shape[1])
    larger = sums.project(simple, penalty).fit(np.append(columns, tested), rows)
    fit = larger.leading(int((larger.columns < width).sum()))
    if len(fit.columns) == len(larger.columns):
        raise NotAvailable(
            "There is nothing to test: the other terms can imitate any departure, or the groups' "
            "ranges of z do not overlap."
        )
    least = EXACT_FIT * sums.products[-1, -1]
    if fit.ssr <= least:
        return np.nan, len(larger.columns) - len(fit.columns), np.inf
    scale, scorer = fit.ssr / rows.nobs, Scorer.of(fit, larger)
    if rows.n_clusters:
        chosen = np.eye(len(larger.columns))[:, len(fit.columns) :]
        terms = ClusterScores.of(fit, rows, scorer, chosen).influences / np.sqrt(scale)
        meat, diagonal = terms.T @ terms, float(((terms**2).sum(axis=1) ** 2).sum())
    else:
        meat, diagonal = rows.reduce(partial(_sums, scorer, scale), origin=fit.block_origin)
    scaled, df, _ = scaled_chi2(
        (fit.ssr - larger.ssr) / scale, meat.trace(), (meat**2).sum() - diagonal
    )
    return float(scaled), float(df), np.inf


def _sums(scorer: Scorer, scale: float, block: Block) -> tuple[Array, float]:
    rows = scorer(block)
    tested, scores = rows.white[:, scorer.n_fitted :], rows.corrected(0.0) / np.sqrt(scale)
    own = np.einsum("ij,ij->i", tested, tested) * scores**2
    return score_products(None, 0, tested, rows.counts, scores)[1], float((rows.counts * own) @ own)
