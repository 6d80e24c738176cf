"""Sums over bundles of rows, which a bootstrap can resample in place of the rows.

The independent units (rows, the cases that counted rows stand for, or clusters) are dealt at random
into bundles. The bundles' sums are then independent and alike just as the units are, and the cost
of a resample no longer grows with n.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from invreg.core.arrays import Array
from invreg.core.checksum import scramble
from invreg.core.limits import SUM_CELLS, check_cells
from invreg.core.rows import Block, LocalRows, Rows, block_size

Factors = Callable[[Block], tuple[Array, Array]]

MOST_BUNDLES = 2000
"""With so many, a bootstrap's variances are within 3% of those from the units themselves."""
_FEWEST_BUNDLES = 200
# A row of more cases than this is not taken apart. The mean of their draws is close to normal.
_MOST_DEALT = 32
# With this many units a bundle, chance leaves the bundles' sizes within about a quarter.
_EVEN_BY_CHANCE = 16


def count_units(rows: Rows) -> int:
    """The number of independent units."""
    return rows.n_clusters or rows.nobs


def count_bundles(units: int, cells: int, purpose: str, most: int = MOST_BUNDLES) -> int:
    """How many bundles to form, if each has a matrix of so many `cells`. A merge holds two sets."""
    count = min(units, most, max(SUM_CELLS // (2 * cells), _FEWEST_BUNDLES))
    check_cells(8 * count * cells, purpose, "Use fewer predictors, slices or groups.")
    return count


@dataclass(frozen=True)
class _Deal:
    """A unit's bundle depends on its number alone, so any run of rows can be dealt on its own."""

    units: int
    count: int
    seed: int
    even: bool
    """Whether the bundles are to be of one size."""

    def places(self, numbers: Array) -> Array:
        if not self.even:
            keys = scramble(numbers.astype(np.uint64) + np.uint64(self.seed), 3)
            return np.asarray(keys % np.uint64(self.count), dtype=np.intp)
        if self.units == self.count:
            return numbers
        order = np.random.default_rng(self.seed).permutation(max(self.units, self.count))
        return np.asarray(order[numbers] % self.count)

    def entries(self, first: int, rows: LocalRows) -> tuple[Array, Array, Array]:
        """Return, in order of bundle: the bundle, a row, and the share of that row's weight.

        If bundle b is drawn m_b times, a row's weight is multiplied by 1 + Σ share (m_b - 1), which
        has mean 1 and, for a row of c independent cases, variance 1 / c. Where c is large, two
        entries with the shares ±1 / √(2c) give that.
        """
        positions, shares = np.arange(rows.nrows), np.ones(rows.nrows)
        if rows.clusters is not None:
            numbers = rows.clusters
        elif rows.counts is None:
            numbers = first + positions
        else:
            counts = rows.counts.astype(np.intp)
            large = counts > _MOST_DEALT
            positions = positions.repeat(np.where(large, 2, counts))
            copy = np.arange(len(positions)) - positions.searchsorted(positions)
            numbers, own = first + (counts.cumsum() - counts)[positions] + copy, counts[positions]
            shares = np.where(large[positions], (1 - 2 * copy) / np.sqrt(2 * own), 1 / own)
        bundles = self.places(numbers)
        order = np.argsort(bundles.astype(np.min_scalar_type(self.count)), kind="stable")
        return bundles[order], positions[order], shares[order]


def bundle_sums(
    rows: Rows,
    origin: Array,
    factors: Factors,
    shape: tuple[int, int],
    count: int,
    generator: np.random.Generator,
) -> Array:
    """Return, as bundles × `shape`, each bundle's Σ w left right' / n for the rows' `factors`."""
    units = count_units(rows)
    even = units < _EVEN_BY_CHANCE * count
    if even and rows.counted and not rows.n_clusters:
        # Bundles of one size would hide how the rows taken apart differ from the others.
        even = not rows.reduce_runs(_count_large)
    seed = 0 if even and units == count else int(generator.integers(2**63))
    deal = _Deal(units, count, seed, even)
    return rows.reduce_runs(partial(_run_sums, deal, origin, factors, shape, rows.nobs))


def _count_large(first: int, rows: LocalRows) -> int:
    return 0 if rows.counts is None else int((rows.counts > _MOST_DEALT).sum())


def _run_sums(
    deal: _Deal,
    origin: Array,
    factors: Factors,
    shape: tuple[int, int],
    nobs: int,
    first: int,
    rows: LocalRows,
) -> Array:
    rows.columns.check()
    bundles, positions, shares = deal.entries(first, rows)
    table, step = np.zeros((deal.count, *shape)), block_size(max(*shape, len(origin)))
    for start in range(0, len(bundles), step):
        run = slice(start, start + step)
        block = rows.read(positions[run], origin)
        left, right = factors(block)
        right = right * (block.case_weights * shares[run] / nobs)[:, None]
        add_products(table, bundles[run], left, right)
    return table


def add_products(table: Array, bundles: Array, left: Array, right: Array) -> None:
    """Add to each bundle's matrix its rows' Σ left right'. The rows are sorted by bundle."""
    edges = np.flatnonzero(np.diff(bundles, prepend=-1, append=-1)).tolist()
    for first, last in pairwise(edges):
        table[bundles[first]] += np.dot(left[first:last].T, right[first:last])
