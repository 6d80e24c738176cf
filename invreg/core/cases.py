"""The questions that learning a cut point, a knot or a mean may ask about all the cases."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np

from invreg.core.arrays import Array
from invreg.core.rows import add
from invreg.core.tally import Ordered, quantiles, sort, union

T = TypeVar("T")
U = TypeVar("U")

STRETCH = 2**21
"""The most values that are sorted at a time, where the rows are not all in one place."""


class Cases:
    """All the cases, seen from some rows. Here those are all the rows, each perhaps counted.

    Code that learns only through these methods is right for counted rows, and also on Dask, where
    a subclass sees one partition and gathers the answers from the rest. It must ask the same
    questions in the same order whichever rows it sees.
    """

    partial = False
    """Whether there are other rows than those at hand."""

    def __init__(self, counts: Array | None = None) -> None:
        self.counts = counts

    def total(self, part: Callable[[], T], merge: Callable[[T, T], T] = add) -> T:
        """Return a small summary of these rows, merged with that of any others."""
        return self.extract(part, merge, lambda whole: whole)

    def extract(
        self, part: Callable[[], T], merge: Callable[[T, T], T], pick: Callable[[T], U]
    ) -> U:
        """Like `total`, for a large summary of which only what `pick` takes is kept."""
        return pick(part())

    def sorted(
        self,
        values: Array,
        decide: Callable[[Sequence[Ordered]], T],
        cells: Array | None = None,
        n_cells: int = 1,
    ) -> T:
        """Return what `decide` makes of the sorted values of each cell. It may be run again."""
        return decide([sort(*part) for part in self.by_cell(values, cells, n_cells)])

    def need_rows(self) -> None:
        """Declare that what follows reads the rows at hand as if they were all."""

    def by_cell(
        self, values: Array, cells: Array | None, n_cells: int
    ) -> list[tuple[Array, Array | None]]:
        """Split the values and their counts."""
        if cells is None:
            return [(values, self.counts)]
        members, counts = group_members(cells, n_cells), self.counts
        return [(values[rows], None if counts is None else counts[rows]) for rows in members]

    def mean(self, values: Array) -> Array:
        """Return the mean of a vector, or of each column of a matrix."""
        nobs, sums = self.sums(values)
        return np.asarray(sums / nobs)

    def spread(self, values: Array) -> tuple[int, Array, Array]:
        """Return the number of cases, the mean, and the mean square about it."""

        def own() -> tuple[int, Array, Array]:
            nobs, sums = Cases(self.counts).sums(values)
            return nobs, sums / nobs, Cases(self.counts).sums((values - sums / nobs) ** 2)[1]

        nobs, mean, squares = self.total(own, _pool)
        return nobs, mean, squares / nobs

    def sums(self, values: Array) -> tuple[int, Array]:
        """Return the number of cases, and the sum over them of a vector or of each column."""
        if (counts := self.counts) is None:
            return self.total(lambda: (len(values), values.sum(axis=0)))
        return self.total(lambda: (int(counts.sum()), counts @ values))

    def distinct(self, values: Array, limit: int) -> Array:
        """Return the distinct values in order: all, or else over `limit`, with both extremes."""
        return self.total(lambda: few_distinct(values, limit), partial(_join_distinct, limit=limit))

    def distinct_quantiles(self, values: Array, shares: Array) -> Array:
        """Return quantiles of the distinct values.

        No small summary gives their number, so they are counted a stretch at a time.
        """
        edges = np.array([-np.inf, np.inf])
        if self.partial:
            most, nrows = self.total(lambda: (len(np.unique(values)), len(values)))
            if most > STRETCH:
                cut = partial(_even_cuts, nrows // STRETCH + 1)
                edges = np.unique(np.append(edges, self.sorted(values, cut)))

        def stretch(at: int, pick: Callable[[Array], U]) -> U:
            low, high = edges[at : at + 2]
            return self.extract(
                lambda: np.unique(values[(low <= values) & (values < high)]), union, pick
            )

        if len(edges) == 2:
            return stretch(0, partial(quantiles, shares=shares))
        starts = np.cumsum([0, *(stretch(at, len) for at in range(len(edges) - 1))])
        places = shares * (starts[-1] - 1)
        ranks = np.array([np.floor(places), np.ceil(places)], dtype=np.int64)
        found, within = np.empty(ranks.shape), starts.searchsorted(ranks, "right") - 1
        for at in np.unique(within):
            found[within == at] = stretch(at, itemgetter(ranks[within == at] - starts[at]))
        return np.asarray(found[0] + (found[1] - found[0]) * (places % 1))


def _even_cuts(count: int, cells: Sequence[Ordered]) -> Array:
    return np.asarray(cells[0][np.arange(1, count) * len(cells[0]) // count])


def _pool(first: tuple[int, Array, Array], second: tuple[int, Array, Array]) -> Any:
    """Merge two counts, means and sums of squares about those means."""
    nobs, step = first[0] + second[0], second[1] - first[1]
    share = second[0] / nobs
    return nobs, first[1] + share * step, first[2] + second[2] + first[0] * share * step**2


def few_distinct(values: Array, limit: int) -> Array:
    """`Cases.distinct`, of the rows at hand."""
    if not len(values):
        return np.unique(values)
    found = np.unique(values[: 4 * limit])
    if len(found) <= limit < len(values) / 4:
        found = np.unique(values)
    return np.union1d(found[: limit + 1], [values.min(), values.max()])


def _join_distinct(first: Array, second: Array, limit: int) -> Array:
    return few_distinct(np.concatenate([first, second]), limit)


def group_members(codes: Array, n_groups: int = 0) -> list[Array]:
    """Return the positions of each group's rows."""
    stops = np.bincount(codes, minlength=n_groups).cumsum()
    return np.split(np.argsort(codes, kind="stable"), stops[:-1])
