"""Least squares with an intercept for each of very many levels, which are never built as columns.

The rows' slices are their levels. Each column is taken about its level's mean, with the overall
mean added back. That leaves the constant to the basis, and gives the effects a weighted mean of 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy.sparse import csc_array, csr_array
from scipy.sparse.csgraph import connected_components

from invreg.core.arrays import Array
from invreg.core.moments import group_sums
from invreg.core.rows import block_size
from invreg.smooth.design import Design, spread_out
from invreg.smooth.families import Centring, Eta, Gaussian, Part
from invreg.smooth.observations import Observations, Source
from invreg.smooth.pieces import Basis


def _level_sums(n_levels: int, rows: Observations, values: Array | csr_array) -> csc_array:
    """Sum weighted rows by level, in a form whose size does not grow with the levels left out."""
    present, own = np.unique(np.asarray(rows.slices), return_inverse=True)
    weights = rows.case_weights * (1 if rows.precisions is None else rows.precisions[:, 0])
    members = csc_array((weights, own, np.arange(len(own) + 1)))
    sums = csc_array(members.tocsr() @ values)
    return csc_array((sums.data, present[sums.indices], sums.indptr), (n_levels, sums.shape[1]))


def _functions(design: Design) -> csr_array:
    basis = design.term
    assert isinstance(basis, Basis)
    return spread_out(np.asarray(design.pieces), design.local, basis.shape[0]) @ basis.sparse


def _weights_by_stratum(n_levels: int, n_strata: int, rows: Observations) -> csc_array:
    strata = np.zeros(len(rows), np.intp) if rows.strata is None else rows.strata
    return _level_sums(n_levels, rows, spread_out(strata, np.ones((len(rows), 1)), n_strata))


@dataclass(frozen=True, eq=False)
class Absorbed(Gaussian):
    """Least squares, with the levels' effects profiled out. The predictor has a `Basis`."""

    weights: Array
    """Of each level."""
    sets: Array
    """Each level's set. There are several where the strata, which have curves of their own, share
    no level. The effects have a mean of 0 in each."""
    effects: Array = field(default_factory=lambda: np.empty(0))

    @staticmethod
    def learn(rows: Source, n_levels: int, n_strata: int) -> "Absorbed":
        table = rows.reduce(partial(_weights_by_stratum, n_levels, n_strata))
        linked = connected_components((table.T @ table).toarray(), directed=False)[1]
        sets = np.empty(n_levels, np.intp)
        sets[table.indices] = linked.repeat(np.diff(table.indptr))
        return Absorbed(table @ np.ones(n_strata), sets)

    @property
    def n_parameters(self) -> int:
        return len(self.sets) - len(self.set_weights)

    @cached_property
    def set_weights(self) -> Array:
        return np.bincount(self.sets, self.weights)

    def about_sets(self, sums: Array) -> Array:
        """Turn levels × columns of sums into means, less those of each level's set."""
        overall = group_sums(sums, self.sets, len(self.set_weights)) / self.set_weights[:, None]
        return np.asarray(sums / self.weights[:, None] - overall[self.sets])

    def _residual_sums(self, eta: Eta, rows: Observations) -> csc_array:
        return _level_sums(len(self.sets), rows, rows.response - eta(rows))

    def profiled(self, rows: Source, eta: Eta) -> Self:
        sums = rows.reduce(partial(self._residual_sums, eta)).toarray()
        return replace(self, effects=self.about_sets(sums)[:, 0])

    def misfit(self, rows: Observations, eta: Array) -> Array:
        return super().misfit(rows, eta + self.effects[rows.slices, None])

    def working(self, rows: Observations, eta: Array) -> tuple[Array, Array]:
        return super().working(rows, eta + self.effects[rows.slices, None])

    def shared(self, rows: Observations, eta: Array, parts: Sequence[Part]) -> Any:
        design, within = parts[0].design, partial(_level_sums, len(self.sets), rows)
        return within(_functions(design)), within(design.dense)

    def centring(self, shared: Any) -> "LevelMeans":
        functions, dense = shared[0].tocsr(), shared[1].toarray()
        members = csr_array((1 / self.set_weights[self.sets], (self.sets, range(len(self.sets)))))
        overall = (members @ functions).toarray()
        functions.data /= self.weights.repeat(np.diff(functions.indptr))
        return LevelMeans(self, functions, overall, self.about_sets(dense))


@dataclass(frozen=True, eq=False)
class LevelMeans(Centring):
    """The levels' means of a design."""

    family: Absorbed
    functions: csr_array
    overall: Array
    """Sets × functions."""
    dense: Array
    """Levels × columns, about their sets' means."""

    @cached_property
    def lost(self) -> Array:
        """The scatter between the levels."""
        weights, size = self.family.weights[:, None], block_size(self.functions.shape[1])
        own = -(self.overall.T * self.family.set_weights) @ self.overall
        for levels in (slice(at, at + size) for at in range(0, len(weights), size)):
            some = self.functions[levels].toarray() * np.sqrt(weights[levels])
            own += some.T @ some
        weighted = weights * self.dense
        cross = self.functions.T @ weighted
        return np.block([[own, cross], [cross.T, self.dense.T @ weighted]])

    def effects(self, step: Array) -> Array:
        """The levels' effects after a step in the coefficients."""
        curve, linear = np.split(step, [self.functions.shape[1]])
        moved = self.functions @ curve - (self.overall @ curve)[self.family.sets]
        return np.asarray(self.family.effects - moved - self.dense @ linear)

    def parts(self, rows: Observations, eta: Array, parts: Sequence[Part]) -> Sequence[Part]:
        (part,), levels = parts, rows.slices
        functions = (_functions(part.design) - self.functions[levels]).toarray()
        functions += self.overall[self.family.sets[levels]]
        centred = np.hstack([functions, part.design.dense - self.dense[levels]])
        return [part._replace(design=Design.of(centred))]

    def leverage(self, rows: Observations) -> Array:
        family, levels = self.family, rows.slices
        return np.asarray(1 / family.weights[levels] - 1 / family.set_weights[family.sets[levels]])
