"""The scores of the second-moment methods, and their sums over blocks of rows.

Each statistic is about |Σ gᵢ|² / n, with gᵢ = wᵢ vᵢ ⊗ (the entries of uᵢuᵢ' - I). Here v holds the
response's variates, and u the whitened predictors that the hypothesis calls irrelevant.

The lengths |gᵢ|² have a closed form, so the null mean takes in every row and every product. The
degrees of freedom need the scores themselves, and come from a sample of both where there are many.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from invreg.core.arrays import Array
from invreg.core.limits import CACHE_ROWS, EXACT_PRODUCTS, check_cells
from invreg.core.rows import Block
from invreg.reduction.common.subspace import Subspace
from invreg.stats.priority_sample import priority_sample
from invreg.stats.quadratic_form import Scores

# All the products of up to 20 variates are used, and more of them while the work stays small.
_PAIRS = 210
_CELLS = 4e6
_SAMPLE_ROWS = 5_000


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs of variates that serve several hypotheses at once. Arrays are variates × rows."""

    members: Array
    """Hypotheses × variates: 1 for the run of variates that each calls irrelevant."""
    first: Array
    second: Array
    """The pairs. The squares come first."""
    coverage: Array
    """Hypotheses × pairs: how many of its pairs each of these stands for."""

    @staticmethod
    def choose(members: Array, nobs: int, n_groups: int = 1) -> "Pairs":
        """Take the pairs that share a hypothesis, or if they are too many, some of their lags.

        Half the budget goes to the nearest neighbours, which serve the small hypotheses, and half
        to even steps through the other lags. Neighbours alone would under-represent the first
        variates, which hold all the scores that a large factor has.
        """
        width = members.shape[1]
        budget = min(max(_PAIRS, np.sqrt(EXACT_PRODUCTS / nobs)), np.sqrt(_CELLS / n_groups))
        together = members.T @ members > 0
        starts = [np.flatnonzero(together.diagonal(lag)) for lag in range(width)]
        totals = np.cumsum([len(start) for start in starts])
        near = width if totals[-1] <= budget else max(int(totals.searchsorted(budget / 2)), 2)
        step = int((totals[-1] - totals[near - 1]) // max(budget - totals[near - 1], 1)) + 1
        lags = [*range(near), *range(near + step // 2, width, step)]
        first = np.concatenate([starts[lag] for lag in lags])
        second = np.concatenate([starts[lag] + lag for lag in lags])
        check_cells(
            8 * n_groups * len(first) ** 2,
            f"The robust test with {width:,} predictors",
            "Use fewer predictors or slices.",
        )
        coverage, sizes = members[:, first] * members[:, second], members.sum(axis=1)
        coverage[:, second - first >= near] *= step
        taken = np.maximum(coverage[:, width:].sum(axis=1), 1)
        coverage[:, width:] *= (sizes * (sizes - 1) / 2 / taken)[:, None]
        return Pairs(members, first, second, coverage)

    def select(self, scores: Array, hypothesis: int) -> Array:
        """Keep one hypothesis's pairs, along the last axis, weighted for those they stand for."""
        coverage = self.coverage[hypothesis]
        return np.asarray(scores[..., coverage > 0] * np.sqrt(coverage[coverage > 0]))

    def symmetric(self, left: Array, right: Array) -> Array:
        """Return the pairs' entries of ``left right' + right left'``, on the scale of `of`."""
        entries = left[self.first] * right[self.second] + left[self.second] * right[self.first]
        entries[: len(left)] *= np.sqrt(0.5)
        return np.asarray(entries)

    def of(self, u: Array) -> Array:
        """Return the pairs' entries of uu' - I, scaled to variance 1 for normal variates."""
        u = np.ascontiguousarray(u)
        entries: Array = u[self.first]
        entries *= u[self.second]
        entries[: len(u)] = (entries[: len(u)] - 1) * np.sqrt(0.5)
        return entries

    def entries(self, matrices: Array) -> Array:
        """Return the pairs' entries of a stack of matrices, on the scale of `of`."""
        scale = np.where(self.first == self.second, np.sqrt(0.5), 1)
        return np.asarray(matrices[:, self.first, self.second] * scale)

    def sums(self, u: Array, v: Scores, block: Block) -> tuple[Any, ...]:
        """A block's share of what `null_means` needs, and a sample of its u, v and weights."""
        weights, counts = block.each_weight, block.counts
        masses = weights**2 * np.array([v.squares(), np.ones(len(weights))])
        counted = masses if counts is None else masses * counts
        # ‖uu' - I‖² = (|u|² - 1)² + k - 1, for k variates.
        constants = self.members.sum(axis=1) - 1
        totals, sizes = np.outer(counted.sum(axis=1), constants), np.empty(len(weights))
        for run in (slice(at, at + CACHE_ROWS) for at in range(0, len(weights), CACHE_ROWS)):
            lengths = self.members @ np.square(u[:, run])
            lengths -= 1
            lengths *= lengths
            totals += counted[:, run] @ lengths.T
            sizes[run] = lengths.sum(axis=0)
        # Adding 1 to each factor leaves a chance to rows that only a correction gives a score.
        sizes = (sizes + constants.sum() + 1) * masses.sum(axis=0)
        parts = u.T, v.values if v.codes is None else v.codes, weights
        return (totals / 2, counted.sum(axis=1)), priority_sample(
            parts, sizes, _SAMPLE_ROWS, counts
        )


def null_means(sums: tuple[Array, Array]) -> tuple[Array, Array]:
    """Return each hypothesis's Σ |gᵢ|², and its *pooled floor*.

    That is its value were the products unrelated to v. The few rows of a rare class often lack the
    long tail of the products, and then understate their own variance.
    """
    (own, products), (responses, total) = sums
    return own, products * responses / total


def every_product(u: Array) -> Array:
    """Return the products of rows × variates that one hypothesis about them all would use."""
    pairs = Pairs.choose(np.ones((1, u.shape[1])), len(u))
    check_cells(3 * len(u) * len(pairs.first), "The permutation test", "Use the test 'robust'.")
    return pairs.of(u.T).T


def member_sums(matrix: Array, members: Array) -> Array:
    """For each hypothesis, sum a matrix over its members' rows and columns."""
    return np.asarray(((members @ matrix) * members).sum(axis=-1))


def trailing(width: int) -> Array:
    """The members of the hypotheses d = 0, 1, ...: the variates after the first d."""
    return np.triu(np.ones((width, width)))


def own_parts(subspace: Subspace, column_sets: Sequence[Array]) -> tuple[Array, Array]:
    """Span, for each set of predictors, their residuals on all the others.

    Return these new variates as combinations of the subspace's, and the members of each set.
    """
    parts = [np.linalg.qr(subspace.vectors[columns].T)[0] for columns in column_sets]
    return np.hstack(parts), np.eye(len(parts)).repeat([part.shape[1] for part in parts], axis=1)
