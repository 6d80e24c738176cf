"""Cook's test that some predictors add nothing to a first-moment reduction."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from invreg.core.arrays import Array
from invreg.core.limits import EXACT_PRODUCTS
from invreg.core.rows import Block, Rows
from invreg.reduction.common.variates import Variates
from invreg.stats.chisquare import scaled_chi2
from invreg.stats.leverage import leverage_sums, unshrunk_mean
from invreg.stats.quadratic_form import FEW_CODES, QuadraticForm, Scores, squares


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """That the basis is unrelated to what the other predictors leave of some columns."""

    axes: Array
    """p × r: the combinations of the predictors' variates that the other predictors leave."""
    cross: Array
    """Their cross-products with the basis variates. Only the first min(p, q) are not zero."""
    residual_variances: Array
    """The variances of the basis variates given all predictors."""

    @staticmethod
    def of(variates: Variates, columns: Array) -> "Hypothesis":
        # A row of the whitening matrix is orthogonal to every other whitened predictor.
        axes = np.linalg.qr(variates.left[columns].T)[0]
        correlations, q = variates.cross.diagonal(), variates.cross.shape[1]
        cross = axes[: len(correlations)].T * correlations
        return Hypothesis(
            axes, cross, np.pad(1 - correlations**2, (0, q - len(correlations)), constant_values=1)
        )

    @property
    def statistic(self) -> float:
        return float((self.cross**2).sum())

    def normal_moments(self) -> tuple[float, float]:
        """The mean and half the variance for one column, under constant covariance.

        They come from the eigenvalues of the basis's covariance given the other predictors.
        """
        variances = self.residual_variances
        shared = squares(self.cross.T) @ variances[: self.cross.shape[1]]
        t2 = variances @ variances + 2 * shared + ((self.cross @ self.cross.T) ** 2).sum()
        return float(variances.sum() + self.statistic), float(t2)


def normal_pvalues(hypotheses: Sequence[Hypothesis], nobs: int) -> list[float]:
    """P-values that assume a constant covariance given the other predictors and the response."""
    return [
        float(scaled_chi2(nobs * h.statistic, *len(h.cross) * np.array(h.normal_moments()))[2])
        for h in hypotheses
    ]


def robust_pvalues(hypotheses: Sequence[Hypothesis], rows: Rows, variates: Variates) -> list[float]:
    """P-values that allow non-constant covariance, heavy tails and weights, from one pass."""
    p, q = variates.cross.shape
    # The residuals of a coded basis are expanded to a column a code, unless that is costly.
    expand = not variates.coded or q <= FEW_CODES or rows.nobs * p * q * q / 2 <= EXACT_PRODUCTS
    table = None if expand else variates.table
    forms = [QuadraticForm.plan(rows.nobs, len(h.cross), q, table) for h in hypotheses]
    take = partial(_block_sums, variates=variates, hypotheses=hypotheses, forms=forms)
    pvalues = []
    for h, form, (mean, sums, whitening) in zip(
        hypotheses, forms, rows.reduce(take, origin=variates.origin), strict=True
    ):
        # Kept shape: residuals shrink √t₂ as they do t₁, so the degrees of freedom stay.
        t1, t2 = form.moments(sums, unshrunk_mean(mean))
        if not expand:  # Many classes: t₂ came from the basis, and not from its residuals.
            first, second = h.normal_moments()
            t2 *= q * second / first**2
        bias = _whitening_bias(h.axes, *whitening) if whitening else 0.0
        pvalues.append(float(scaled_chi2(h.statistic - bias, t1, t2)[2]))
    return pvalues


def _whitening_bias(axes: Array, on_predictors: Array, on_intercept: Array, own: float) -> float:
    """What the statistic gains because several columns are whitened by their own residuals.

    Where noisy rows resemble each other in the other predictors z and in the basis, a direction
    in which they agree by chance both adds to the statistic and seems to have less variance. The
    gain is Σ eᵢ eⱼ (vᵢ·vⱼ)(zᵢ·zⱼ) over i ≠ j, where eᵢ is |uᵢ|² less its mean.
    """
    on_others = (on_predictors**2).sum() - ((on_predictors @ axes) ** 2).sum()
    return float(on_others + on_intercept @ on_intercept - own)


def _block_sums(
    block: Block, variates: Variates, hypotheses: Sequence[Hypothesis], forms: list[QuadraticForm]
) -> tuple[tuple[Any, ...], ...]:
    """Take each hypothesis's residuals from those on all predictors, by adding its columns back."""
    x, f, intercept = variates.orthonormal(block)
    correlations, counts = variates.cross.diagonal(), block.counts
    m, expand = len(correlations), forms[0].table is None
    residuals = np.asfortranarray((f if expand else f.columns(0, m)).dense())
    residuals[:, :m] -= x[:, :m] * correlations
    unreached = 0.0 if expand else f.columns(m).squares()
    full_leverage, lengths = intercept + squares(x), squares(residuals) + unreached
    all_u = np.vstack([h.axes.T for h in hypotheses]) @ x.T
    all_overlaps = np.vstack([h.cross for h in hypotheses]) @ residuals[:, :m].T
    f_squares, sums, stop = f.squares(), [], 0
    for hypothesis, form in zip(hypotheses, forms, strict=True):
        cross, start = hypothesis.cross, stop
        stop += len(cross)
        u, v = all_u[start:stop], f
        u_squares = squares(u.T)
        change = (u * (2 * all_overlaps[start:stop] + np.dot(cross @ cross.T, u))).sum(axis=0)
        v_squares, leverage = np.maximum(lengths + change, 0), full_leverage - u_squares
        whitening: tuple[Array, ...] = ()
        if expand:
            v = Scores(residuals.copy(order="F"))
            v.values.T[:m] += np.dot(cross.T, u)
        if expand and len(u) > 1:
            excess = u_squares - len(u) / variates.totals.sum()
            total = excess if counts is None else excess * counts
            tilted, own = v.values.T * total, (excess * total * v_squares) @ leverage
            whitening = tilted @ x, tilted @ np.sqrt(intercept), own
        scores = form.sums(u.T, v, counts, u_squares * (v_squares if expand else f_squares))
        sums.append((leverage_sums(u_squares, v_squares, leverage, counts), scores, whitening))
    return tuple(sums)
