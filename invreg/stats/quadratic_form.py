"""The null mean and variance of |Σ gᵢ|², from sums of the scores gᵢ that merge over blocks.

That statistic is Σᵢⱼ gᵢ·gⱼ. If the gᵢ are independent with mean zero, whatever their covariances,
its mean is estimated by t₁ = Σ |gᵢ|², and half its variance by

    t₂ = Σ_{i≠j} (gᵢ·gⱼ)² = ‖Σ gᵢgᵢ'‖² - Σ |gᵢ|⁴.

A score is given as gᵢ = uᵢ ⊗ vᵢ, with uᵢ a function of the predictors and vᵢ one of the response.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from invreg.core.arrays import Array
from invreg.core.limits import CACHE_ROWS, EXACT_PRODUCTS, SUM_CELLS
from invreg.core.moments import group_products, group_sums
from invreg.core.row_sample import Lowest
from invreg.core.rows import block_size
from invreg.stats.priority_sample import estimate_total, priority_sample

_WIDEST = 300  # Scores no wider than this cost less to square than to sample.
_SAMPLE_ROWS = 2_000
FEW_CODES = 32


def squares(values: Array) -> Array:
    """Each row's squared length."""
    return np.asarray(np.einsum("...i,...i->...", values, values))


@dataclass(frozen=True, eq=False)
class Scores:
    """The response's side vᵢ of the scores: a row for each case, or for each code."""

    values: Array
    codes: Array | None = None
    scale: Array | None = None
    """A factor for each row."""

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    def columns(self, start: int, stop: int | None = None) -> "Scores":
        return Scores(self.values[:, start:stop], self.codes, self.scale)

    def take(self, rows: Array) -> "Scores":
        scale = None if self.scale is None else self.scale[rows]
        if self.codes is None:
            return Scores(self.values[rows], None, scale)
        return Scores(self.values, self.codes[rows], scale)

    def scaled(self, scale: Array | None) -> "Scores":
        """Return the rows under another scale, expanded if that makes products quicker."""
        scores = replace(self, scale=scale)
        return Scores(np.asfortranarray(scores.dense())) if self.width <= FEW_CODES else scores

    def dense(self) -> Array:
        values = self.values if self.codes is None else self.values[self.codes]
        return values if self.scale is None else values * self.scale[:, None]

    def squares(self) -> Array:
        lengths = squares(self.values)
        lengths = lengths if self.codes is None else lengths[self.codes]
        return lengths if self.scale is None else lengths * self.scale**2

    def cross(self, stack: Array) -> Array:
        """Σ vᵢ uᵢ' for each matrix of rows uᵢ in a stack."""
        if self.codes is None:
            return np.asarray(self.dense().T @ stack)
        sums = [group_sums(u, self.codes, len(self.values), self.scale) for u in stack]
        return np.asarray(self.values.T @ np.stack(sums))

    def scatter(self, mass: Array) -> Array:
        """Σ massᵢ vᵢ vᵢ', or for a table each code's total mass; `mass` may be a stack."""
        mass = mass if self.scale is None else mass * self.scale**2
        if self.codes is None:
            return np.asarray((self.values.T * mass[..., None, :]) @ self.values)
        totals = [np.bincount(self.codes, row, len(self.values)) for row in np.atleast_2d(mass)]
        return np.reshape(totals, (*mass.shape[:-1], -1))


@dataclass(frozen=True, eq=False)
class QuadraticForm:
    """How to sum the scores of a block, and how to turn the merged sums into t₁ and t₂."""

    table: Array | None = None
    """The rows of v for each code, if they are coded. Then one Σ uᵢuᵢ' a code is enough."""
    sampled: bool = False
    """Whether t₂ / t₁² comes from a `priority_sample`. t₁ always takes in every row."""
    coverage: Array | None = None
    """Hypotheses × columns of u, to test several at once: 0 for a column that a hypothesis leaves
    out, 1 for one that it has, and c for one that stands for c columns like itself."""

    @staticmethod
    def plan(nobs: int, u_width: int, v_width: int, table: Array | None = None) -> "QuadraticForm":
        """Choose the exact sums, unless they would be costly."""
        if table is not None:
            return QuadraticForm(table, len(table) * u_width**2 > SUM_CELLS)
        cells = (u_width * v_width) ** 2
        wide = min(u_width, v_width) > 3 or u_width * v_width > _WIDEST
        slow = wide and nobs * cells > EXACT_PRODUCTS
        large = cells > (100 * nobs if nobs <= _SAMPLE_ROWS else SUM_CELLS)
        return QuadraticForm(None, slow or large)

    def sums(
        self, u: Array, v: Scores, copies: Array | None = None, lengths: Array | None = None
    ) -> tuple[Any, ...]:
        """Return a block's Σ |gᵢ|², Σ |gᵢ|⁴, Σ gᵢₐ⁴ for each column a of u, and Σ gᵢgᵢ'.

        A row may stand for several independent `copies`. `lengths` are the |gᵢ|², if known. If v is
        not coded, or u has one column, `u` may be a stack.
        """
        entries, share = 0.0, 1.0 if copies is None else copies
        if self.coverage is not None:
            each, v_squares = u.T**2, v.squares()
            lengths = self.coverage @ each * v_squares
            entries = np.square(each, out=each) @ (v_squares**2 * share)
        elif lengths is None:
            lengths = squares(u) * v.squares()
        gram: Array | Lowest
        if self.sampled:
            gram = priority_sample((u, v.dense()), lengths, _SAMPLE_ROWS, copies)
        else:
            gram = _gram(u if copies is None else u * np.sqrt(copies)[:, None], v)
        if copies is None:
            return lengths.sum(axis=-1), squares(lengths), entries, gram
        return lengths @ copies, lengths**2 @ copies, entries, gram

    def moments(self, sums: tuple[Any, ...], mean: Array | float | None = None) -> Array:
        """Return t₁ and t₂, or a corrected `mean` and the t₂ that keeps t₁² / t₂ as it was."""
        t1, own, entries, gram = sums
        if self.sampled:
            t2 = estimate_total(gram, _mean_squared_cosine, gram.limit) * (t1**2 - own)
        elif self.coverage is None:
            t2 = self._squared(gram).sum(axis=(-2, -1)) - own
        else:
            squared, counts = self._squared(gram), self.coverage
            diagonal = squared.diagonal() - entries
            others = ((counts @ squared) * counts).sum(axis=1) - own - counts**2 @ diagonal
            # This estimates a sum of squares, and only a sample of columns takes it far below 0.
            t2 = counts @ diagonal + np.where(counts.max(axis=1) > 1, others.clip(0), others)
        mean = t1 if mean is None else mean
        return np.array([mean, t2 * (mean / np.where(t1 > 0, t1, np.inf)) ** 2])

    def _squared(self, gram: Array) -> Array:
        """The squared entries of Σ gᵢgᵢ', summed over the entries of v if it is coded."""
        if self.table is None:
            return gram**2
        flat = gram.reshape(*gram.shape[:-2], -1)
        weighted = ((self.table @ self.table.T) ** 2 @ flat).reshape(gram.shape)
        return np.asarray((weighted * gram).sum(axis=-3))


def _gram(u: Array, v: Scores) -> Array:
    if v.codes is None:
        return _kronecker_gram(u.swapaxes(-1, -2), v.dense().T)
    if u.shape[-1] == 1:
        return v.scatter(squares(u))[..., None, None]
    return group_products(u if v.scale is None else u * v.scale[:, None], v.codes, len(v.values))


def _kronecker_gram(u: Array, v: Array) -> Array:
    """Σ gᵢgᵢ' in runs that fit the cache. Arrays are variates × rows."""
    stack, width = u.shape[:-2], u.shape[-2] * len(v)
    step = max(block_size(width) // 4, CACHE_ROWS)
    total = np.zeros((*stack, width, width))
    for start in range(0, u.shape[-1], step):
        run = slice(start, start + step)
        g = np.multiply(v[:, None, run], u[..., None, :, run], order="C").reshape(*stack, width, -1)
        total += g @ g.swapaxes(-1, -2)
    return total


def _mean_squared_cosine(u: Array, v: Array, scale: Array, copies: Array) -> float:
    """Σ (gᵢ·gⱼ)² / Σ |gᵢ|² |gⱼ|² over i ≠ j, from the pairs of rows themselves."""
    u = u * (scale * np.sqrt(copies))[:, None]
    products = (u @ u.T) * (v @ v.T)
    lengths = products.diagonal()
    own = lengths @ (lengths / copies)
    pairs = lengths.sum() ** 2 - own
    return float((np.vdot(products, products) - own) / pairs) if pairs > 0 else 0.0
