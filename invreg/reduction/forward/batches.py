"""The rows as the forward fit sees them: whitened, and sampled by their values."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from invreg.core.arrays import Array
from invreg.core.moments import Compressed, group_products, group_sums
from invreg.core.row_sample import sample_rows
from invreg.core.rows import Block, Rows
from invreg.core.saving import saved
from invreg.stats.smoothing import effective_size

_RARE_CLASS = 0.25
"""A class under this share of an even split is oversampled up to it."""


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows. Arrays are variables × rows."""

    z: Array
    """The whitened predictors."""
    y: Array
    """The standardised responses, the indicators of the classes, or the signed times."""
    weights: Array | None = None
    strata: Array | None = None
    n_strata: int = 1
    clusters: Array | None = None
    counts: Array | None = None
    """Only a pass has these. A sample in memory repeats its counted rows."""
    design_effect: float = 1.0
    """How many rows are worth one independent row, to a smooth of these."""

    def __len__(self) -> int:
        return int(self.z.shape[1])

    @cached_property
    def case_weights(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.weights

    @cached_property
    def size(self) -> float:
        return float(self.case_weights.sum())

    @cached_property
    def units(self) -> Array:
        """Each row's independent unit, its cluster or itself, numbered in order of appearance."""
        if self.clusters is None:
            return np.arange(len(self))
        _, first, codes = np.unique(self.clusters, return_index=True, return_inverse=True)
        return np.asarray(first.argsort().argsort()[codes])

    @property
    def n_clusters(self) -> int:
        return 0 if self.clusters is None else int(self.units.max()) + 1

    def take(self, rows: slice | Array) -> "Batch":
        """Some of the rows, with weights that add up to their effective number."""
        labels = self.weights, self.strata, self.clusters
        weights, strata, clusters = (None if v is None else v[rows] for v in labels)
        if weights is not None:
            weights = weights * (effective_size(weights, len(weights)) / weights.sum())
        z, y = (np.ascontiguousarray(v[:, rows]) for v in (self.z, self.y))
        return Batch(z, y, weights, strata, self.n_strata, clusters, None, self.design_effect)

    def products(self, values: Array, factors: Array | None = None) -> Array:
        """Σ weight × factor × v v' in each stratum. `values` may be overwritten."""
        if self.weights is not None:
            factors = self.weights if factors is None else factors * self.weights
        if factors is not None:
            values *= np.sqrt(factors)
        if self.strata is None:
            return np.asarray(values @ values.T)[None]
        return group_products(values.T, self.strata, self.n_strata)

    def cross(self, left: Array, right: Array) -> Array:
        """Σ left right' in each stratum, without the weights."""
        if self.strata is None:
            return np.asarray(left @ right.T)[None]
        out = np.zeros((self.n_strata, len(left), len(right)))
        for stratum, rows in self._members:
            out[stratum] = left[:, rows] @ right[:, rows].T
        return out

    def apply(self, matrices: Array, values: Array) -> Array:
        """Multiply each row's `values` by the matrix of its stratum."""
        if self.strata is None:
            return np.asarray(matrices[0] @ values)
        out = np.empty((matrices.shape[1], len(self)))
        for stratum, rows in self._members:
            out[:, rows] = matrices[stratum] @ values[:, rows]
        return out

    def by_stratum(self) -> Iterator[tuple[slice | Array, "Batch"]]:
        """The rows of every stratum in turn, and a batch that has their clusters and counts."""
        if self.strata is None:
            yield slice(None), self
            return
        members = dict(self._members)
        for stratum in range(self.n_strata):
            rows = members.get(stratum, np.empty(0, np.intp))
            clusters, counts = (v if v is None else v[rows] for v in (self.clusters, self.counts))
            clusters = clusters if len(rows) else None
            yield rows, Batch(self.z[:0, rows], self.y[:0, rows], clusters=clusters, counts=counts)

    @cached_property
    def _members(self) -> list[tuple[int, Array]]:
        assert self.strata is not None
        order = np.argsort(self.strata, kind="stable")
        present, starts = np.unique(self.strata[order], return_index=True)
        return list(zip(present.tolist(), np.split(order, starts[1:]), strict=False))


@saved("forward scaling")
@dataclass(frozen=True, eq=False)
class Scaling:
    """The map from the engine's blocks, less `origin`, to batches."""

    origin: Array
    means: Array
    """Strata × columns, relative to `origin`."""
    whitener: Array
    """Predictors × rank. It gives unit covariance within strata."""
    spreads: Array
    """The standard deviation of each column within strata."""
    n_classes: int
    """0 for numeric responses."""
    weight_scale: float = 1.0
    """What makes the weights add up to the effective number of rows."""
    shortest: float = 0.0
    """For survival times, what a time of 0 is raised to. It is 0 for any other response."""

    @property
    def kept(self) -> Array:
        """Whether each predictor is in use, and not set aside."""
        return np.asarray(self.whitener.any(axis=1))

    def predictors(self, values: Array, strata: Array | None) -> Array:
        """Whiten predictors that are measured from `origin`."""
        p = len(self.whitener)
        z = self.whitener.T @ values[:, :p].T
        centres = (self.means[:, :p] @ self.whitener).T
        z -= centres if strata is None else centres[:, strata]
        return np.asarray(z)

    def batch(self, block: Block) -> Batch:
        p, strata = len(self.whitener), block.strata
        if self.n_classes:
            codes = np.rint(block.values[:, p] + self.origin[p])
            # Two classes need one column.
            y = (codes == np.arange(self.n_classes == 2, self.n_classes)[:, None]).astype(float)
        elif self.shortest:
            times, events = (block.values[:, p:] + self.origin[p:]).T
            y = (np.maximum(times, self.shortest) * np.where(events > 0.5, 1, -1))[None]
        else:
            centres = self.means[:1, p:] if strata is None else self.means[strata, p:]
            y = np.ascontiguousarray(((block.values[:, p:] - centres) / self.spreads[p:]).T)
        weights = None if block.weights is None else block.weights * self.weight_scale
        z = self.predictors(block.values, strata)
        return Batch(z, y, weights, strata, len(self.means), block.clusters, block.counts)


def _class_rates(rates: Array, block: Block) -> Array:
    return np.asarray(rates[block.values[:, -1].astype(np.intp)])


def draw_sample(
    rows: Rows, scaling: Scaling, compressed: Compressed, shares: Array | None, limit: int
) -> Batch:
    """At most `limit` rows. Rare classes come early, which changes only the link."""
    rates = None
    if shares is not None:
        rates = partial(_class_rates, np.maximum(_RARE_CLASS / len(shares) / (shares + 1e-300), 1))
    block = sample_rows(rows, limit, compressed, rates)
    batch = scaling.batch(replace(block, values=block.values - scaling.origin)).take(slice(None))
    if block.clusters is None:
        return batch
    return replace(batch, design_effect=_scores_design_effect(batch, scaling.shortest > 0))


def _scores_design_effect(batch: Batch, survival: bool) -> float:
    """The clustered over the independent variance of a linear fit's scores, averaged over them."""
    y, root = batch.y, np.sqrt(batch.case_weights)
    if survival:
        y = np.vstack([y > 0, np.log(np.abs(y))])
    design = np.vstack([np.ones(len(batch)), batch.z]) * root
    residuals = y * root - np.linalg.lstsq(design.T, (y * root).T, rcond=None)[0].T @ design
    ratios = []
    for scores in (design[1:] * each for each in residuals):
        sums = group_sums(scores.T, batch.units, batch.n_clusters)
        ratios.append((sums**2).sum() / ((scores**2).sum() + 1e-300))
    return max(float(np.mean(ratios)), 1.0)
