"""Sums of scores over independent units: cases, clusters, or two crossed sets of clusters."""

from dataclasses import dataclass

import numpy as np

from invreg.core.arrays import Array
from invreg.core.checksum import scramble
from invreg.core.moments import group_sums
from invreg.core.rows import add
from invreg.smooth.design import Design, Term
from invreg.smooth.observations import Observations

_CELLS = 2**16
"""Cells of two crossed clusterings are dealt into this many sums. Those that share one are almost
all independent, so that adds half a percent of noise and no bias."""


@dataclass(frozen=True, eq=False)
class ByCluster:
    """A row of sums for each cluster that has been seen. A cluster may go on in another block."""

    clusters: Array
    sums: Array

    @staticmethod
    def of(codes: Array, design: Design, weights: Array) -> "ByCluster":
        present, own = np.unique(codes, return_inverse=True)
        return ByCluster(present, design.sums_within(own, len(present), weights))

    def __add__(self, other: "ByCluster") -> "ByCluster":
        present, own = np.unique(np.append(self.clusters, other.clusters), return_inverse=True)
        return ByCluster(present, group_sums(np.vstack([self.sums, other.sums]), own, len(present)))

    @property
    def square(self) -> Array:
        return np.asarray(self.sums.T @ self.sums)


def clusterings(rows: Observations) -> list[Array]:
    """Return no codes, the clusters', or those of both ways and then of their cells."""
    if rows.clusters is None or rows.crossed is None:
        return [] if rows.clusters is None else [rows.clusters]
    cells = scramble(
        rows.clusters.astype(np.uint64) << np.uint64(32) | rows.crossed.astype(np.uint64), 3
    )
    return [rows.clusters, rows.crossed, cells % np.uint64(_CELLS)]


@dataclass(frozen=True, eq=False)
class UnitSums:
    """The middle of a plain sandwich, as sums that add up over blocks."""

    term: Term
    parts: tuple[Array, ...] | tuple[ByCluster, ...]

    @staticmethod
    def of(rows: Observations, design: Design, scores: Array) -> "UnitSums":
        """A case's score is its weight, times its one of `scores`, times its row of `design`."""
        if ways := clusterings(rows)[:2]:
            weighted = rows.case_weights * scores
            return UnitSums(
                design.term, tuple(ByCluster.of(codes, design, weighted) for codes in ways)
            )
        return UnitSums(
            design.term, design.products(rows.case_weights * rows.each_weight * scores**2)
        )

    def __add__(self, other: "UnitSums") -> "UnitSums":
        return UnitSums(self.term, add(self.parts, other.parts))

    @property
    def middle(self) -> Array:
        """Σ gg'. With two ways it is the larger of theirs, by their traces."""
        if squares := [part.square for part in self.parts if isinstance(part, ByCluster)]:
            return max(squares, key=np.trace)
        return self.term.assemble(*map(np.asarray, self.parts))
