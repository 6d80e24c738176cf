"""LineCovariances of the local lines, in memory and time that grow only linearly with the subsets.

In an orthonormal basis for a fit, row i has coordinates uᵢ: two for its own subset's line, and one
for each linear column. Every covariance here is Σ sᵢ² uᵢ uᵢ' for some scores sᵢ, or the same over
clusters. An estimator's `errors` takes one fit or two nested ones, and returns each one's errors
and then those between them. Its `curvature` tests one line in each group against the local lines.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from invreg.core.arrays import Array
from invreg.core.errors import NotAvailable
from invreg.core.rows import Block
from invreg.partial_linear.lines.linearised import Linearised
from invreg.partial_linear.regression.blocks import (
    Meat,
    Swept,
    cluster_products,
    piece_products,
    sampling_weights,
    score_products,
    sums_within,
)
from invreg.partial_linear.regression.local_lines import LocalFit
from invreg.partial_linear.spline.estimate import SmoothEstimate
from invreg.partial_linear.spline.gains import Gain
from invreg.partial_linear.spline.variances import LocalVariance, local_variance
from invreg.sample.design import FEWEST_CLUSTERS
from invreg.sample.local import Sample
from invreg.stats.chisquare import scaled_chi2
from invreg.stats.leverage import one_minus_leverage
from invreg.stats.sandwich import ScoreSums
from invreg.tables.errors import listing

_SPARSE_SHARE = 0.1
"""With up to this share of its entries filled, a sparse product beats a dense one."""
_EXACT = 1 - 1e-9
"""A row with more leverage than this is fitted exactly."""


@dataclass(frozen=True, eq=False)
class LineErrors:
    """LineCovariances between the errors of two nested fits, or of one fit with itself.

    The error of a level or a slope is that of the subset's own line through the errors, less a
    multiple of the errors of the effects. These are the covariances of those parts.
    """

    own: Array
    """Subsets × 2 × 2, for the level and the slope."""
    cross: Array
    """Subsets × 2 × effects."""
    effects: Array
    """Effects × effects."""

    @staticmethod
    def of(meat: Meat, to_lines: Array) -> "LineErrors":
        curve, effects = meat
        width = to_lines.shape[2]
        mapped = to_lines @ curve
        left, right = (m.reshape(-1, 2, width) for m in (mapped[:, :, :width], to_lines))
        cross = mapped[:, :, width:].reshape(len(left), 2, len(effects))
        return LineErrors(left @ right.transpose(0, 2, 1), cross, effects)

    def of_lines(self, first: LocalFit, second: LocalFit, at_means: bool) -> Array:
        """Subsets × 2 × 2: each line in `first` with the same in `second`."""
        gaps = _gaps(second, at_means)
        fewer = gaps * (np.arange(second.rank) < first.rank)
        # cov(e − g₀'b, e − g₁'b) = var e + (g₀'V − cov(e, b)) g₁ − g₀' cov(b, e)
        shared = fewer.reshape(2 * len(gaps), second.rank) @ self.effects
        shared = (shared.reshape(gaps.shape) - self.cross) @ gaps.transpose(0, 2, 1)
        return np.asarray(self.own + shared - fewer @ self.cross.transpose(0, 2, 1))

    def of_levels(self, first: LocalFit, second: LocalFit) -> Array:
        """Each level in `first` with the same in `second`: a row at zero, and one at the means."""
        return np.array([self.of_lines(first, second, at)[:, 0, 0] for at in (False, True)])

    def with_params(self, fit: LocalFit) -> Array:
        """Subsets × 2 × coefficients, for the lines with the linear terms at their means."""
        shared = self.cross - _gaps(fit, True) @ self.effects
        return np.asarray(shared @ fit.whitener[fit.columns].T)


def _gaps(fit: LocalFit, at_means: bool) -> Array:
    return np.stack([fit.gaps(at_means) @ fit.whitener, fit.lines.slopes @ fit.whitener], axis=1)


class Classical:
    """σ² (X'WX)⁻¹. Between two fits σ² is the larger fit's."""

    def errors(self, problem: Linearised, fits: Sequence[LocalFit]) -> list[LineErrors]:
        lines = problem.to_lines.reshape(-1, 2, problem.to_lines.shape[2])
        own = lines @ lines.transpose(0, 2, 1)
        return [
            LineErrors(
                fit.scale * own, np.zeros((len(own), 2, fit.rank)), fit.scale * np.eye(fit.rank)
            )
            for fit in [*fits, *fits[1:]]
        ]

    def curvature(self, problem: Linearised, fit: LocalFit) -> Gain:
        return gain_test(fit, LocalFit.of(problem.straighten().lines, fit.columns), None)


def gain_test(fit: LocalFit, straight: LocalFit, moments: Sequence[float] | None) -> Gain:
    """Refer the gain over `straight` to its null `moments`, or without them to the exact F."""
    gain = fit.beyond_rounding(straight.ssr - fit.ssr)
    if moments is not None and fit.ssr:
        scaled, df, _ = scaled_chi2(gain / straight.scale, *moments)
        return float(scaled), float(df), np.inf
    wald = gain / fit.scale if fit.ssr else np.inf if gain else np.nan
    df_denom = np.inf if fit.dispersion else fit.df_resid
    return wald, fit.lines.n_params - straight.lines.n_params, df_denom


class _RowFit(NamedTuple):
    """A fit in the rows of one block."""

    swept: Swept
    columns: Array | csr_array
    """Those of `swept`, as a sparse matrix if they are mostly a factor's zeros."""
    white: Array
    """The largest fit's orthonormal columns, of which a smaller fit has the first."""
    residuals: Array
    leverage: Array


class _Nested(NamedTuple):
    """The part of nested fits, the largest last, that a pass over the rows needs."""

    sweep: Callable[[Block], Swept]
    n_pieces: int
    whitener: Array
    """Turns the columns, and then the regressors, into orthonormal columns."""
    contrasts: Array
    """Turns them into each fit's residuals."""
    ranks: list[int]

    @staticmethod
    def of(problem: Linearised, fits: Sequence[LocalFit]) -> "_Nested":
        maps = fits[-1].whitener, np.column_stack([fit.contrast for fit in fits])
        whitener, contrasts = (np.vstack([part, -problem.unswept @ part]) for part in maps)
        ranks = [fit.rank for fit in fits]
        return _Nested(problem.sweep, len(problem.to_lines), whitener, contrasts, ranks)

    def rows(self, block: Block) -> list[_RowFit]:
        swept, found = self.sweep(block), []
        columns, design = _sparse_if_cheaper(swept.residuals), swept.design(self.n_pieces)
        maps, width = (self.whitener, self.contrasts), columns.shape[1]
        if isinstance(columns, np.ndarray) or isinstance(design, np.ndarray):
            white, residuals = (columns @ part[:width] + design @ part[width:] for part in maps)
        else:
            both = hstack([columns, design], "csr")
            white, residuals = (both @ part for part in maps)
        leverage = swept.leverage
        for own, (start, stop) in zip(residuals.T, pairwise([0, *self.ranks]), strict=True):
            leverage = leverage + np.einsum("ij,ij->i", *[white[:, start:stop]] * 2)
            found.append(_RowFit(swept, columns, white, own, block.each_weight * leverage))
        return found

    def products(self, rows: _RowFit, weights: Array) -> tuple[Array, ...]:
        """Return what `meat` needs of some rows, whose scores have the products `weights`."""
        swept, columns = rows.swept, rows.columns.T
        sums = partial(piece_products, swept.codes, swept.regressors)
        own, cross = (sums(part, weights, self.n_pieces) for part in (swept.regressors, rows.white))
        weighted = columns * weights  # A sparse array multiplies as a dense one does.
        return own, cross, weighted @ rows.white

    def meat(self, rank: int, own: Array, cross: Array, columns: Array) -> Meat:
        """Finish the products of the first `rank` orthonormal columns, once for all the blocks."""
        flat = cross.reshape(own[:, :, 0].size, cross.shape[2])
        square = self.whitener[:, :rank].T @ np.vstack([columns, flat])[:, :rank]
        return np.concatenate([own, cross[:, :, :rank]], axis=2), (square + square.T) / 2


def _sparse_if_cheaper(values: Array) -> Array | csr_array:
    if values.shape[1] * _SPARSE_SHARE < 2:
        return values
    filled = np.flatnonzero((values != 0).T)
    if len(filled) > _SPARSE_SHARE * values.size:
        return values
    columns, rows = np.divmod(filled, len(values))
    return csr_array((values[rows, columns], (rows, columns)), shape=values.shape)


@dataclass(frozen=True)
class Sandwich:
    """The sandwich with sᵢ² = (wᵢeᵢ)² c / (1 − hᵢ)^power (MacKinnon and White, 1985).

    Residuals are smaller than errors, and two small-sample corrections answer that. The
    *degrees-of-freedom correction* has c = n / df (HC1). The *leverage correction* has power 1,
    which is unbiased under equal variances (HC2), or 2, which is the jackknife (HC3). A row that
    is fitted exactly says nothing of its variance, and takes the *pooled variance*: sᵢ² = wᵢ s².
    """

    power: int = 0
    by_df: bool = False

    def errors(self, problem: Linearised, fits: Sequence[LocalFit]) -> list[LineErrors]:
        factors = [fit.lines.nobs / fit.df_resid if self.by_df else 1.0 for fit in fits]
        nested = _Nested.of(problem, fits)
        take = partial(self._sums, nested, factors, [fit.scale for fit in fits])
        found = problem.rows().reduce(take, origin=problem.origin)
        pairs = zip([*fits, *fits[1:]], found, strict=True)
        return [
            LineErrors.of(nested.meat(fit.rank, *sums), problem.to_lines) for fit, sums in pairs
        ]

    def _sums(
        self, nested: _Nested, factors: list[float], scales: list[float], block: Block
    ) -> tuple[Any, ...]:
        weights, fits, scores = block.each_weight, nested.rows(block), []
        for rows, factor, scale in zip(fits, factors, scales, strict=True):
            divisor = one_minus_leverage(rows.leverage) ** self.power
            own = weights * rows.residuals * np.sqrt(factor / divisor)
            scores.append(np.where(rows.leverage > _EXACT, np.sqrt(weights * scale), own))
        products = [(rows, score**2) for rows, score in zip(fits, scores, strict=True)]
        if len(fits) == 2:
            first = np.where(fits[1].leverage > _EXACT, abs(scores[0]), scores[0])
            products.append((fits[1], first * scores[1]))
        return tuple(nested.products(rows, block.copies * each) for rows, each in products)

    def curvature(self, problem: Linearised, fit: LocalFit) -> Gain:
        """The gain is e'Pe, where P is the difference of the two fits' hat matrices.

        With row variances vᵢ, its null mean is t₁ = Σ Pᵢᵢ vᵢ, and half its variance is
        t₂ = Σ Pᵢⱼ² vᵢ vⱼ over i ≠ j: a row's own square is in the gain and in t₁ alike, so it adds
        no variance (the *diagonal correction*).
        """
        line = problem.straighten()
        straight = LocalFit.of(line.lines, fit.columns)
        nested = _Nested.of(problem, [fit]), _Nested.of(line, [straight])
        take = partial(_gain_sums, *nested, straight.scale or np.inf)
        (curve, products), mean, diagonal = problem.rows().reduce(take, origin=problem.origin)
        signs = np.where(np.arange(len(products)) < fit.rank, 1.0, -1.0)
        own, cross = np.split((curve**2).sum(axis=(0, 1)), [curve.shape[1]])
        pairs = own.sum() + 2 * cross @ signs + signs @ products**2 @ signs
        return gain_test(fit, straight, (float(mean), float(pairs - diagonal)))


def _gain_sums(
    local: _Nested, line: _Nested, scale: float, block: Block
) -> tuple[Meat, float, float]:
    weights, (larger,), (smaller,) = block.each_weight, local.rows(block), line.rows(block)
    # vᵢ = wᵢeᵢ² / (1 − hᵢ) from the straight fit, in units of that fit's scale.
    variances = weights * smaller.residuals**2 / one_minus_leverage(smaller.leverage) / scale
    own = (larger.leverage - smaller.leverage) * variances
    design, counts = smaller.swept.design(line.n_pieces), block.copies
    dense = design if isinstance(design, np.ndarray) else design.toarray()
    both = np.hstack([larger.white, dense, smaller.white])
    meat = score_products(larger.swept, local.n_pieces, both, counts, np.sqrt(weights * variances))
    return meat, (counts * own).sum(), (counts * own) @ own


@dataclass(frozen=True)
class Clustered:
    """The sandwich of the clusters' summed scores, times G (n − 1) / (G − 1) df.

    A line that rests on one or two clusters fits their errors, and leaves no trace of them. So
    with `smooth`, which gives a fit's spline, no line has less variance than under its error model.
    """

    smooth: Callable[[Array], SmoothEstimate] | None = None

    def errors(self, problem: Linearised, fits: Sequence[LocalFit]) -> list[LineErrors]:
        """Return each fit's errors, and none between them."""
        return [self._errors(problem, fit) for fit in fits]

    def _errors(self, problem: Linearised, fit: LocalFit) -> LineErrors:
        rows, nested = problem.rows(), _Nested.of(problem, [fit])
        count, smooth = rows.n_clusters, self.smooth and self.smooth(fit.columns)
        take = partial(_cluster_sums, nested, count, smooth.variances if smooth else ())
        curve, linear, *modelled = rows.reduce(take, origin=problem.origin)
        factor = np.sqrt(count / (count - 1) * (rows.nobs - 1) / fit.df_resid)
        meat = cluster_products(factor * curve, factor * linear.values, nested.n_pieces)
        errors = LineErrors.of(meat, problem.to_lines)
        if not smooth:
            return errors
        shared = cluster_products(modelled[0], np.empty((count, 0)), nested.n_pieces)[0]
        model = smooth.intercept.middle(modelled[1], shared), np.empty((0, 0))
        lacking = (LineErrors.of(model, problem.to_lines).own - errors.own).clip(0) * np.eye(2)
        return replace(errors, own=errors.own + lacking)


def _cluster_sums(
    nested: _Nested, count: int, variances: Sequence[LocalVariance], block: Block
) -> tuple[Any, ...]:
    z, (rows,), weights = block.values[:, 0], nested.rows(block), block.case_weights
    swept, scores = rows.swept, weights * rows.residuals
    within = partial(sums_within, np.asarray(block.clusters), count, swept.design(nested.n_pieces))
    sums = within(scores), ScoreSums.of(scores[:, None] * rows.white, clusters=block.clusters)
    if not variances:
        return sums
    expected = weights * sampling_weights(block) * local_variance(variances, z, block.strata)[0]
    own = piece_products(swept.codes, swept.regressors, swept.regressors, expected, nested.n_pieces)
    return *sums, within(weights), own


ROBUST = "robust"
COVARIANCES: dict[str, Classical | Sandwich] = {
    ROBUST: Sandwich(power=2),  # for the levels and slopes; all else comes from the spline
    "nonrobust": Classical(),
    "HC0": Sandwich(),
    "HC1": Sandwich(by_df=True),
    "HC2": Sandwich(power=1),
    "HC3": Sandwich(power=2),
}

CLUSTERED = (ROBUST, "cluster")


def check_cov_type(cov_type: Any, sample: Sample) -> str:
    """Return the name of a covariance as it is spelt here, if the sample can have it."""
    names = {name.lower(): name for name in (*COVARIANCES, *CLUSTERED)}
    if (name := names.get(str(cov_type).lower())) is None:
        raise ValueError(
            f"cov_type must be one of {listing(list(names.values()), 8)}, not {cov_type!r}."
        )
    if sample.clustering and name not in CLUSTERED:
        raise NotAvailable(
            f"cov_type='{name}' takes the rows as independent, so it cannot honour "
            f"{sample.clustering[0]}=. Use 'robust' or 'cluster'."
        )
    if 0 < sample.n_clusters < FEWEST_CLUSTERS:  # as a refit to some of the rows may leave
        raise ValueError(
            f"There are too few clusters: these rows have {sample.n_clusters}, and a variance "
            f"between clusters takes at least {FEWEST_CLUSTERS}."
        )
    if not sample.clustering and name not in COVARIANCES:
        raise ValueError("cov_type='cluster' needs clusters. Give the model cluster= or time=.")
    return name
