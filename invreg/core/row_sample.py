"""The one sampler of rows: those with the lowest keys, where a row's key comes from its values.

So a sample does not depend on the order of the rows, their units, or how they are split into
blocks. Copies of a row share its key, and are kept as one row with a count.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from invreg.core.arrays import Array
from invreg.core.columns import Columns
from invreg.core.moments import Compressed, compress
from invreg.core.rows import Block, LocalRows, Rows

_ROUNDING = 1e-12
"""Rows whose marks are this close are copies. A mark has about the size of a standard score."""


@dataclass(frozen=True, eq=False)
class Lowest:
    """The `limit` distinct rows with the lowest keys, and one more. Those of two blocks add up."""

    keys: Array
    marks: Array
    """One combination of each row's values, in which unequal rows almost never agree."""
    counts: Array
    """How many times each row occurs."""
    parts: tuple[Any, ...]
    """Arrays with an entry, or a row, for each row; or None."""
    limit: int

    @staticmethod
    def among(samples: Sequence["Lowest"]) -> "Lowest":
        """Join equal rows and keep the lowest. Only those that are kept are copied."""
        each = ((s.keys, s.marks, s.counts) for s in samples)
        keys, marks, counts = map(np.concatenate, zip(*each, strict=True))
        rows, totals = _distinct(marks, counts)
        counts[rows], limit = totals, samples[0].limit
        if len(rows) > limit + 1:
            rows = rows[np.argpartition(keys[rows], limit)[: limit + 1]]
        rows.sort()
        starts = np.cumsum([0, *(len(s.keys) for s in samples[:-1])])
        owns = list(map(np.subtract, np.split(rows, rows.searchsorted(starts[1:])), starts))
        parts = tuple(
            None if arrays[0] is None else np.concatenate(list(map(_take, arrays, owns)))
            for arrays in zip(*(s.parts for s in samples), strict=True)
        )
        return Lowest(keys[rows], marks[rows], counts[rows], parts, limit)

    def __add__(self, other: "Lowest") -> "Lowest":
        return Lowest.among([self, other])

    def ranked(self) -> tuple[Array, float]:
        """Return the rows in order of their keys, and the least key that was left out."""
        rows, rest = np.split(np.argsort(self.keys), [self.limit])
        return rows, float(self.keys[rest].min(initial=np.inf))


def _take(values: Array, rows: Array) -> Array:
    return np.asarray(values[rows])


def _distinct(marks: Array, counts: Array, kind: Any = None) -> tuple[Array, Array]:
    """Return the position of one copy of each row, in order of their marks, and their totals."""
    order = np.argsort(marks, kind=kind)
    starts = np.flatnonzero(np.diff(marks[order], prepend=-np.inf) > _ROUNDING)
    return order[starts], np.add.reduceat(counts[order], starts)


@dataclass(frozen=True, eq=False)
class _Common:
    """The marks that occur most, as in Misra and Gries's summary. Those of two blocks add up.

    Each count is too low by at most the number of cases over `limit`.
    """

    marks: Array
    counts: Array
    limit: int

    def cut(self) -> "_Common":
        rows, counts = _distinct(self.marks, self.counts, "stable")  # which is quick on runs
        counts -= np.partition(counts, -self.limit)[-self.limit] if len(rows) > self.limit else 0
        return _Common(self.marks[rows[counts > 0]], counts[counts > 0], self.limit)

    def __add__(self, other: "_Common") -> "_Common":
        marks, counts = np.append(self.marks, other.marks), np.append(self.counts, other.counts)
        return _Common(marks, counts, self.limit).cut()


@dataclass(frozen=True, eq=False)
class _Keying:
    """The map from rows to marks, and from those to keys."""

    origin: Array
    mixture: Array
    centre: float
    frequency: float

    @staticmethod
    def of(moments: Compressed) -> "_Keying":
        root, root_n = moments.total_root(), np.sqrt(moments.weights.sum())
        lengths = np.linalg.norm(root, axis=0)
        scales = np.where(lengths > moments.noise, lengths, np.inf)
        # Each column is turned to rise with the last, so that its own sign does not matter.
        signs = np.where(root.T @ root[:, -1] / scales / scales[-1] < -1e-9, -1, 1)
        mixture = (2 + np.sin(np.arange(1, len(signs) + 1) ** 2)) * signs / scales * root_n
        # A larger table gives a smaller share of its rows, which must still lie all over it.
        return _Keying(moments.origin, mixture, float(moments.mean @ mixture), np.pi * root_n)

    def marks(self, block: Block) -> Array:
        mixed = (block.values - self.origin) @ self.mixture - self.centre
        # Negating the last column negates all. The sign only parts a row from its mirror image.
        marks: Array = np.abs(mixed) + 1e-9 * (mixed > 1e-9)
        by_prime = {2: block.strata, 3: block.slices, 5: block.clusters, 7: block.crossed}
        for prime, labels in by_prime.items():
            if labels is not None:
                marks += np.sqrt(prime) * labels.astype(float) % 1
        return marks if block.weights is None else marks + np.log(block.each_weight)

    def keys(self, marks: Array) -> Array:
        """A triangle wave, which is uniform on (0, 1), and which rounding cannot make jump."""
        phases = marks * self.frequency
        return np.asarray(2 * np.abs(phases - np.rint(phases)))


def sample_rows(
    rows: Rows,
    limit: int,
    moments: Compressed | None = None,
    rates: Callable[[Block], Array] | None = None,
) -> Block:
    """Return `limit` cases, or all if there are fewer, in an order that makes any head a sample.

    Counted rows are written out, and the case weights have mean 1. `rates` gives how many times
    likelier each row of a block is to be drawn, which is 1 or more. Such rows also come early,
    and the weights do not undo that. Dask sends `rates` to the workers.

    Given the rows' `moments` it takes one pass, or two if many rows are copies of others.
    """
    keying, common = _Keying.of(moments or compress(rows)), np.empty(0)
    step = rows.nobs / limit  # the cases that one in the sample stands for
    bound = 1.1 * (limit + 200) / rows.nobs  # a key that `limit` rows all but surely lie under
    while True:
        take = partial(_block_lowest, keying, rates, limit, bound, common)
        lowest, found = rows.reduce(take)
        spare = len(lowest.keys) - len(common)
        # A row with very many copies cannot be left to chance, and is fetched by another pass.
        fetched, common = len(common), found.marks[found.counts > step]
        whole = bound >= 1 and spare <= limit
        if whole or (spare > limit and fetched == len(common)):
            break
        bound *= 2 * limit / max(spare, 1) if spare <= limit else 1
    block, certain = Block(*lowest.parts), whole | (lowest.counts > 2 * step)
    rate = np.ones(len(certain)) if rates is None else rates(block)
    keys = keying.keys(lowest.marks) / rate
    threshold = 1 / step
    if np.count_nonzero(~certain) > limit:
        threshold = np.partition(keys[~certain], limit)[limit]
    masses = lowest.counts * np.where(certain, np.minimum(threshold * rate, 1), keys < threshold)
    drawn = _deal(np.where(certain, keys, keys / threshold), masses, min(limit, rows.nobs))
    weights = block.each_weight[drawn]
    unequal = np.ptp(weights) > 1e-9 * weights.max()
    return replace(
        block.take(drawn), weights=weights / weights.mean() if unequal else None, counts=None
    )


def _block_lowest(
    keying: _Keying,
    rates: Callable[[Block], Array] | None,
    limit: int,
    bound: float,
    common: Array,
    block: Block,
) -> tuple[Lowest, _Common]:
    marks, counts = keying.marks(block), block.copies
    keys = keying.keys(marks) if rates is None else keying.keys(marks) / rates(block)
    if len(common):
        after = common.searchsorted(marks - _ROUNDING).clip(max=len(common) - 1)
        keys[np.abs(common[after] - marks) <= _ROUNDING] = 0
    low = np.flatnonzero(keys <= bound)
    parts = tuple(vars(block.take(low)).values())
    lowest = Lowest.among([Lowest(keys[low], marks[low], counts[low], parts, limit + len(common))])
    return lowest, _Common(np.sort(marks) if block.counts is None else marks, counts, limit).cut()


def _deal(keys: Array, masses: Array, size: int) -> Array:
    """Take even steps through the masses in order of the keys, and scatter each row's copies."""
    order = np.argsort(keys)
    ends = masses[order].cumsum()
    drawn = ends.searchsorted((np.arange(size) + 0.5) * (ends[-1] / size) * (1 - _ROUNDING))
    copy = np.arange(size) - drawn.searchsorted(drawn)
    # Steps of the golden ratio spread any number of copies evenly.
    places = (keys[order[drawn]] + copy * (np.sqrt(5) - 1) / 2) % 1
    return np.asarray(order[drawn[np.argsort(places)]])


def sample_positions(*columns: Array, limit: int, counts: Array | None = None) -> Array:
    """Return the positions of `limit` cases of some finite columns that are at hand, or of all.

    No position comes up more often than its count, so copies of a row may differ elsewhere.
    """
    rows = LocalRows(
        Columns.join([Columns.of(values) for values in columns]), counts, counts=counts
    )
    if rows.nobs <= limit:
        return np.arange(rows.nrows).repeat(1 if counts is None else counts.astype(np.intp))
    keying = _Keying.of(compress(rows))
    keys = keying.keys(rows.stack(keying.marks))
    return _deal(keys, np.ones(rows.nrows) if counts is None else counts, limit)
