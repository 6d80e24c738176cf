"""Cutting variables into groups of consecutive values. Equal values always share a group."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from invreg.core.arrays import Array
from invreg.core.cases import Cases, group_members
from invreg.core.saving import saved
from invreg.core.tally import Ordered, few_steps

SLICINGS = ("quantile", "arc")


def default_slice_count(nobs: int) -> int:
    """Ten slices, or fewer (but at least two) where a slice would have under ten rows."""
    return min(10, max(2, nobs // 10))


def find_breaks(ordered: Ordered, count: int, slicing: str = "quantile") -> Array:
    """Return interior cut points for about `count` groups of near-equal size.

    With no more distinct values than that, each value is a group. A break lies midway between
    the two values that it separates.
    """
    if (edges := few_steps(ordered, count)) is None:
        edges = _arc_edges(ordered, count) if slicing == "arc" else _rank_edges(ordered, count)
    return midway(ordered[edges - 1], ordered[edges])


def midway(below: Array, above: Array) -> Array:
    """Return points halfway between pairs of values, and never rounded up to the upper one."""
    middle = below.astype(float) / 2 + above.astype(float) / 2
    return np.where(middle < above, middle, below)


def _rank_edges(ordered: Ordered, count: int) -> Array:
    """Send a row with average rank r to group floor(count (r - 1/2) / n)."""
    nobs = len(ordered)
    targets = np.arange(1, count) * nobs
    straddling = ordered[targets // count]
    first, last = ordered.searchsorted(straddling), ordered.searchsorted(straddling, "right")
    chosen = np.where(count * (first + last) >= 2 * targets, first, last)
    edges = sorted({0, nobs, *chosen.tolist()})
    # A group of one row joins its smaller neighbour, or else the nearer one. Working from the
    # ends inwards keeps the result a mirror image when the values are negated.
    lone = [start for start, stop in pairwise(edges) if stop - start == 1]
    for start in sorted(lone, key=lambda start: min(start, nobs - 1 - start)):
        at = bisect_left(edges, start)
        if edges[at : at + 2] != [start, start + 1] or len(edges) <= 3:
            continue
        if start in (0, nobs - 1):
            down = start > 0
        else:
            below = (start - edges[at - 1], float(ordered[start]) - float(ordered[start - 1]))
            above = (edges[at + 2] - start - 1, float(ordered[start + 1]) - float(ordered[start]))
            down = (*below, start) < (*above, nobs - 1 - start)
        del edges[at if down else at + 1]
    return np.array(edges[1:-1], dtype=int)


def _arc_edges(ordered: Ordered, count: int) -> Array:
    """Walk upwards, taking an equal share of the rows and then running on through ties."""
    nobs = len(ordered)
    share, spare = divmod(nobs, count)
    edges: list[int] = []
    taken, steps = 0, np.arange(1, count)
    # A thinned tally is told at once where the edges lie if there are no ties.
    _ = ordered[(steps * share + steps.clip(max=spare) - 1).clip(0)]
    while nobs - taken > share:
        taken += share + (len(edges) < spare)
        taken = int(ordered.searchsorted(ordered[taken - 1], "right"))
        edges.append(taken)
    return np.array([edge for edge in edges if edge < nobs - 1], dtype=int)


def assign(values: Array, breaks: Array) -> Array:
    """Number the group of each value. A value on a break goes to the lower group."""
    values = np.asarray(values, dtype=float)
    if len(values) < 2048:
        return breaks.searchsorted(values)
    if len(breaks) <= 32:
        codes = np.zeros(len(values), dtype=np.int8)
        for point in breaks:
            codes += (values > point).view(np.int8)
        return codes
    # Binary search is slow on unsorted values, and a fine even grid settles most without it.
    n_cells = min(32 * len(breaks), 2**18)
    density = n_cells / (breaks[-1] - breaks[0])

    def cell(points: Array) -> Array:
        return np.asarray(((points - breaks[0]) * density + 1).clip(0, n_cells + 2), dtype=np.intp)

    inside = np.bincount(cell(breaks), minlength=n_cells + 3)
    found: Array = np.where(inside > 0, -1, inside.cumsum()).astype(np.int32).take(cell(values))
    unsettled = np.flatnonzero(found < 0)
    found[unsettled] = breaks.searchsorted(values[unsettled])
    return found


@saved("slicer")
@dataclass(frozen=True, eq=False)
class Slicer:
    """Nested slices: each variable is cut within the slices of the variables before it."""

    breaks: tuple[tuple[Array, ...], ...]
    """For each variable, its breaks within each slice so far."""

    @staticmethod
    def learn(
        variables: Sequence[Array],
        counts: Sequence[int],
        slicing: str,
        cases: Cases | None = None,
        shared: bool = False,
    ) -> "Slicer":
        """Cut the first variable into `counts[0]` slices, each of those by the second, and on.

        If `shared`, the last count is a total, which the slices before share by their sizes.
        """
        slicer, cases = Slicer(()), cases or Cases()
        for at, (values, count) in enumerate(zip(variables, counts, strict=True)):
            cut = partial(_cut_cells, count, slicing, shared and at == len(counts) - 1)
            cells = (slicer.codes(variables), slicer.n_slices) if at else (None, 1)
            slicer = Slicer((*slicer.breaks, cases.sorted(values, cut, *cells)))
        return slicer

    @property
    def n_slices(self) -> int:
        return sum(len(breaks) + 1 for breaks in self.breaks[-1])

    @property
    def outer(self) -> Array:
        """For each slice, the slice of the first variable that it lies in."""
        outer = np.arange(len(self.breaks[0][0]) + 1)
        for level in self.breaks[1:]:
            outer = outer.repeat([len(breaks) + 1 for breaks in level])
        return outer

    def codes(self, variables: Sequence[Array]) -> Array:
        """Number the slice of each row."""
        codes = assign(variables[0], self.breaks[0][0])
        for values, level in zip(variables[1:], self.breaks[1:], strict=False):
            parts, first = group_members(codes, len(level)), 0
            codes = np.empty(len(codes), dtype=np.int32)
            for part, breaks in zip(parts, level, strict=True):
                codes[part] = assign(values[part], breaks).astype(np.int32) + first
                first += len(breaks) + 1
        return codes


def _cut_cells(
    count: int, slicing: str, shared: bool, cells: Sequence[Ordered]
) -> tuple[Array, ...]:
    nobs = sum(map(len, cells))
    counts = [max(1, round(count * len(cell) / nobs)) if shared else count for cell in cells]
    pairs = zip(cells, counts, strict=True)
    return tuple(find_breaks(cell, own, slicing) for cell, own in pairs)
