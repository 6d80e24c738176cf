"""Partitions of a variable into subsets of consecutive values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from invreg.core.arguments import is_integer
from invreg.core.arrays import Array
from invreg.core.cutting import assign, find_breaks, midway
from invreg.core.saving import saved
from invreg.core.tally import Ordered

METHODS = ("quantile", "width")


@saved("cuts")
@dataclass(frozen=True, eq=False)
class Cuts:
    """Cut points for each group of rows. The intervals are numbered group by group."""

    breaks: tuple[Array, ...]

    @cached_property
    def starts(self) -> Array:
        """The number of each group's first interval, and then the number of intervals."""
        return np.cumsum([0, *(len(breaks) + 1 for breaks in self.breaks)])

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        """All the groups' breaks, and for each group its own interval between any two of them."""
        every = np.unique(np.concatenate(self.breaks))
        own = np.array([breaks.searchsorted(np.append(every, np.inf)) for breaks in self.breaks])
        return every, own + self.starts[:-1, None]

    def codes(self, z: Array, groups: Array | None) -> Array:
        """Number the interval of each value. With one group, `groups` is not read."""
        if len(self.breaks) == 1:
            return assign(z, self.breaks[0])
        every, table = self._table
        return np.asarray(table[groups, assign(z, every)])


@saved("subsets")
@dataclass(frozen=True, eq=False)
class Subsets:
    """Subsets of a variable z, none of them empty. Each group of rows may have its own."""

    breaks: Array
    """Interior cut points. A value on one belongs to the lower subset."""
    counts: Array
    lows: Array
    highs: Array
    anchors: Array
    """A median of each subset. z is measured from it, so that its origin costs no accuracy."""
    by_group: Cuts | None = None
    """With several groups, those of `breaks` at which each is cut."""

    @staticmethod
    def at(ordered: Ordered, breaks: Array) -> "Subsets":
        """Cut sorted values at sorted `breaks`, less those that would leave a subset empty."""
        edges, first = np.unique(ordered.searchsorted(breaks, "right"), return_index=True)
        inside = (edges > 0) & (edges < len(ordered))
        starts, stops = np.append(0, edges[inside]), np.append(edges[inside], len(ordered))
        ends = ordered[starts], ordered[stops - 1]
        return Subsets(breaks[first[inside]], stops - starts, *ends, ordered[(starts + stops) // 2])

    @staticmethod
    def joined(groups: Sequence["Subsets"]) -> "Subsets":
        """List the subsets of several groups one after another."""
        if len(groups) == 1:
            return groups[0]
        parts = zip(*((s.counts, s.lows, s.highs, s.anchors) for s in groups), strict=True)
        counts, lows, highs, anchors = map(np.concatenate, parts)
        cuts = Cuts(tuple(subsets.breaks for subsets in groups))
        return Subsets(np.unique(np.concatenate(cuts.breaks)), counts, lows, highs, anchors, cuts)

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def cuts(self) -> Cuts:
        return self.by_group or Cuts((self.breaks,))

    @cached_property
    def groups(self) -> Array:
        """The group of each subset."""
        return np.arange(len(self.cuts.breaks)).repeat(np.diff(self.cuts.starts))

    def whole(self) -> "Subsets":
        """Return one subset for each group."""
        starts, stops = self.cuts.starts[:-1], self.cuts.starts[1:]
        counts, none = np.add.reduceat(self.counts, starts), np.empty(0)
        ends, middles = (self.lows[starts], self.highs[stops - 1]), (starts + stops) // 2
        cuts = self.by_group and Cuts((none,) * len(starts))
        return Subsets(none, counts, *ends, self.anchors[middles], cuts)

    def mended(self, ordered: Ordered, is_faulty: Callable[["Subsets"], Array]) -> "Subsets":
        """Join each faulty subset of one group to its smaller neighbour, the smallest first."""
        subsets = self
        while len(subsets) > 1 and (faulty := is_faulty(subsets)).any():
            counts = np.concatenate([[np.inf], subsets.counts, [np.inf]])
            at = int(np.where(faulty, subsets.counts, np.inf).argmin())
            gone = at - 1 if counts[at] <= counts[at + 2] else at
            subsets = Subsets.at(ordered, np.delete(subsets.breaks, gone))
        return subsets

    @cached_property
    def sloped(self) -> Array:
        """Whether z varies in each subset by more than its rounding error."""
        size = np.maximum(abs(self.lows), abs(self.highs))
        return np.asarray(self.highs - self.lows > 2 * np.spacing(size))

    @property
    def n_params(self) -> int:
        """The number of levels and slopes."""
        return len(self) + int(self.sloped.sum())

    def codes(self, z: Array, groups: Array | None = None) -> Array:
        """Number the subset of each value."""
        return self.cuts.codes(z, groups)


@saved("cut rule")
@dataclass(frozen=True, eq=False)
class CutRule:
    """How a variable is to be cut. With neither a count nor breaks, the count is left open."""

    n_subsets: int | None = None
    method: str = "quantile"
    breaks: Array | None = None

    @staticmethod
    def of(
        n_subsets: Any = None,
        method: Any = "quantile",
        breaks: Any = None,
        labelled: bool = False,
        **unknown: Any,
    ) -> "CutRule":
        """Check the options of ``partition``."""
        if unknown:
            raise ValueError(
                f"partition takes n_subsets, method, breaks or labels, not {min(unknown)!r}."
            )
        if isinstance(n_subsets, float) and n_subsets.is_integer():
            n_subsets = int(n_subsets)
        if not isinstance(method, str) or method not in METHODS:
            raise ValueError(f"partition's method is 'quantile' or 'width', not {method!r}.")
        if (n_subsets is not None or method != "quantile") + (breaks is not None) + labelled > 1:
            raise ValueError(
                "partition takes one way of cutting: a number of subsets (with its method), "
                "breaks= or labels=. Leave the others out."
            )
        if n_subsets is not None and (not is_integer(n_subsets) or int(n_subsets) < 1):
            shown = repr(n_subsets) if np.ndim(n_subsets) == 0 else "several values"
            raise ValueError(
                f"partition needs a whole number of subsets, 1 or more, and got {shown}. "
                "Give cut points as breaks=[...], and a column of subset names as labels=."
            )
        count = None if n_subsets is None else int(n_subsets)
        return CutRule(count, method, None if breaks is None else _checked_breaks(breaks))

    @property
    def is_open(self) -> bool:
        return self.n_subsets is None and self.breaks is None

    def cut(self, ordered: Ordered, count: int | None = None) -> Subsets:
        """Cut sorted values at this rule's breaks, or into its number of subsets, or `count`."""
        if self.breaks is not None:
            return Subsets.at(ordered, self.breaks)
        count = self.n_subsets or count
        assert count is not None, "an open rule needs a count"
        if count > len(ordered):
            raise ValueError(
                f"There are too few rows: {len(ordered):,} cannot fill {count:,} subsets. Ask for "
                "fewer subsets."
            )
        if self.method == "width":
            low, high = ordered[0], ordered[-1]
            breaks = low + (high - low) * np.arange(1, count) / count
            # A value that only rounding puts above a break is taken to be on it.
            reach = breaks + 3 * np.spacing(max(abs(low), abs(high)))
            nearest = ordered[ordered.searchsorted(reach, "right") - 1]
            return Subsets.at(ordered, np.maximum(breaks, nearest))
        breaks = find_breaks(ordered, count)
        if len(breaks) + 1 < count:
            breaks = max(breaks, _breaks_around_ties(ordered, count), key=len)
        return Subsets.at(ordered, breaks)


def _checked_breaks(breaks: Any) -> Array:
    if isinstance(breaks, Real):  # R's cut() would read it as a count.
        raise ValueError(
            f"partition's breaks must be a list. Write breaks=[{breaks}] for one cut point, or "
            "give a number of subsets in place of breaks=."
        )
    try:
        points = np.array(breaks, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        points = np.array([np.nan])
    if points.ndim > 1 or np.isnan(points).any():
        raise ValueError("partition's breaks must be a list of numbers, none of them missing.")
    return np.unique(points)


def _breaks_around_ties(ordered: Ordered, count: int) -> Array:
    """Give each very common value a subset, and share the other subsets among the other rows."""
    nobs = len(ordered)
    values = np.unique(ordered[np.arange(count) * nobs // count])
    runs = np.column_stack([ordered.searchsorted(values), ordered.searchsorted(values, "right")])
    runs = runs[np.diff(runs)[:, 0] >= 1.5 * nobs / count]
    stretches = np.concatenate([[0], runs.ravel(), [nobs]]).reshape(-1, 2)
    filled = np.append(0, np.diff(stretches)[:, 0].cumsum())
    shares = np.diff(np.round(filled / max(filled[-1], 1) * (count - len(runs))).astype(int))
    edges, inner = [], []
    for (start, stop), share in zip(stretches.tolist(), shares.tolist(), strict=True):
        share = min(share, (stop - start) // 2)
        if share or (start > 0 and stop < nobs):
            edges += [start, stop] if share else [start]
        if share > 1:
            inner.append(find_breaks(ordered[start:stop], share))
    cuts = np.array([edge for edge in edges if 0 < edge < nobs], dtype=int)
    return np.unique(np.concatenate([midway(ordered[cuts - 1], ordered[cuts]), *inner]))


def label_breaks(lows: Array, highs: Array, names: Any) -> Array:
    """Return the breaks between labelled subsets, given the range of each."""
    order = np.argsort(lows, kind="stable")
    for lower, upper in pairwise(order):
        if highs[lower] >= lows[upper]:
            first, second = (f"'{names[i]}' ({lows[i]:g} to {highs[i]:g})" for i in (lower, upper))
            raise ValueError(
                f"The partition's labels {first} and {second} overlap. Each label must cover a "
                "range of its own, with equal values under one label. Relabel the rows, or give "
                "breaks= instead."
            )
    return midway(highs[order[:-1]], lows[order[1:]])
