"""The null moments of the second-moment methods' statistics, as sums over blocks of rows.

Each statistic is about |Σ gᵢ|² / n, where gᵢ is a score of row i's response times the entries of
uᵢuᵢ' - I, and u holds the whitened variates that the hypothesis calls idle. With Ω = Σ gᵢgᵢ' / n,
its mean is tr Ω, and half its variance is tr Ω² less the pairs of a row with itself.

Ω has p⁴ / 4 entries. Its trace is always exact. With many variates, tr Ω² is estimated from the
squares and from the products of neighbouring variates, which stand for all the products.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from invreg.core.arrays import Array
from invreg.core.limits import check_cells

MOST_PRODUCTS = 210
"""All the products of up to 20 variates are used."""

_RUN = 512


@dataclass(frozen=True, eq=False)
class Products:
    """Pairs of variates that serve several hypotheses at once. Arrays have a column a row."""

    members: Array
    """Hypotheses × variates: 1 for the run of variates that each calls idle."""
    first: Array
    second: Array
    """The pairs. The squares come first."""
    coverage: Array
    """Hypotheses × pairs: how many of its pairs each of these stands for."""

    @staticmethod
    def choose(members: Array, n_groups: int = 1) -> "Products":
        """Take the pairs that share a hypothesis, nearest neighbours first, while they fit."""
        width = members.shape[1]
        room = min(MOST_PRODUCTS, 2000 // np.sqrt(n_groups))
        together = members.T @ members > 0
        starts: list[Array] = []
        for lag in range(width):
            start = np.flatnonzero(together.diagonal(lag))
            room -= len(start)
            if lag > 1 and room < 0:
                break
            starts.append(start)
        first = np.concatenate(starts)
        second = np.concatenate([start + lag for lag, start in enumerate(starts)])
        check_cells(
            8 * n_groups * len(first) ** 2,
            f"The robust test with {width:,} predictors",
            "Use fewer predictors or slices.",
        )
        coverage, sizes = members[:, first] * members[:, second], members.sum(axis=1)
        taken = np.maximum(coverage[:, width:].sum(axis=1), 1)
        coverage[:, width:] *= (sizes * (sizes - 1) / 2 / taken)[:, None]
        return Products(members, first, second, coverage)

    def symmetric(self, left: Array, right: Array) -> Array:
        """Return the pairs' entries of ``left right' + right left'``, on the scale of `of`."""
        entries: Array = (
            left[self.first] * right[self.second] + left[self.second] * right[self.first]
        )
        entries[: len(left)] *= np.sqrt(0.5)
        return entries

    def of(self, variates: Array) -> Array:
        """Return the pairs' entries of uu' - I, scaled to variance 1 for normal variates."""
        entries: Array = variates[self.first]
        entries *= variates[self.second]
        squares = entries[: len(variates)]
        squares -= 1
        squares *= np.sqrt(0.5)
        return entries

    def lengths(self, variates: Array) -> Array:
        """For each hypothesis, the sum of the squares of `of` over all its pairs."""
        radii = self.members @ (variates * variates)
        lengths: Array = (radii * (radii - 2) + self.members.sum(axis=1)[:, None]) / 2
        return lengths

    def own_pairs(self, terms: Array) -> tuple[Array, Array]:
        """Return each |gᵢ|² as these pairs give it, and what pairing rows with themselves adds."""
        squares = terms * terms
        lengths = self.coverage @ squares
        fourths = np.einsum("ai,ai->a", squares, squares)
        return lengths, np.einsum("ki,ki->k", lengths, lengths) - self._excess() @ fourths

    def all_pairs(self, squared_gram: Array) -> Array:
        """Return tr Ω² for each hypothesis, from the squares of the entries of Ω."""
        total = ((self.coverage @ squared_gram) * self.coverage).sum(axis=1)
        spread: Array = total - self._excess() @ squared_gram.diagonal()
        return spread

    def _excess(self) -> Array:
        """A diagonal entry of Ω stands for c others, where one off the diagonal stands for c²."""
        excess: Array = self.coverage * (self.coverage - 1)
        return excess


def trailing(width: int) -> Array:
    """The members of the hypotheses d = 0, 1, ...: the variates after the first d."""
    return np.triu(np.ones((width, width)))


def runs(start: int, stop: int) -> Iterator[slice]:
    """Split some rows into runs whose products fit in the processor's cache."""
    return (slice(at, min(at + _RUN, stop)) for at in range(start, stop, _RUN))
