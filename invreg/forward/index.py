"""The predictor η = g(C'φ): a smooth link of a few indices, as the engine fits it.

φ holds the `Features`. A predictor's rows of C have rank one, a b': it has one curve a'φ, which
enters each index with a coefficient of its own. A step is Gauss and Newton's, so the derivatives
of η in C are just further columns beside the link's.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from invreg.core.arrays import Array
from invreg.core.cases import group_members
from invreg.core.saving import saved
from invreg.forward.features import Features
from invreg.smooth.design import Copies, Design
from invreg.smooth.observations import Observations
from invreg.smooth.penalty import Bends, Penalty
from invreg.smooth.smooths import Smooth

CURVE_PRICE = 2.0
"""By so much must bends lower -2 log restricted likelihood for a curve to have them: AIC's price
of their strength."""


@saved("index predictor")
@dataclass(frozen=True, eq=False)
class IndexPredictor:
    """Its coefficients are the links', then C by rows, and then the indices' intercepts."""

    features: Features
    weights: Array
    """C, as features × indices."""
    intercepts: Array
    smooth: Smooth
    links: Array
    """Linear predictors × strata × (1, the indices, the bends)."""
    n_held: int = 0
    """So many of the indices were found by another fit, and do not move."""

    @property
    def d(self) -> int:
        return int(self.weights.shape[1])

    @property
    def term(self) -> Copies:
        return Copies(len(self.links) * self.links.shape[1], self.links.shape[2])

    @property
    def _affine(self) -> Array:
        return np.vstack([self.weights, self.intercepts])

    @property
    def coefficients(self) -> Array:
        return np.append(self.links, self._affine[:, self.n_held :])

    @property
    def penalty(self) -> Penalty:
        return Penalty(np.zeros((len(self.coefficients),) * 2))

    def indices(self, rows: Observations) -> Array:
        return np.asarray(rows.values @ self.weights + self.intercepts)

    def _by_stratum(self, rows: Observations) -> Sequence[tuple[int, Array | slice]]:
        if rows.strata is None:
            return [(0, slice(None))]
        return [(at, own) for at, own in enumerate(group_members(rows.strata)) if len(own)]

    def _link(self, indices: Array, rows: Observations) -> tuple[Array, Array]:
        """Return the link's columns, and η."""
        local = np.empty((len(rows), self.links.shape[2]), order="F")
        local[:, 0], local[:, 1 : 1 + self.d] = 1, indices
        local[:, 1 + self.d :] = self.smooth.bends(indices)
        eta = np.empty((len(rows), len(self.links)))
        for stratum, own in self._by_stratum(rows):
            eta[own] = local[own] @ self.links[:, stratum].T
        return local, rows.with_offset(eta)

    def eta(self, rows: Observations) -> Array:
        return self._link(self.indices(rows), rows)[1]

    def gradients(self, indices: Array, rows: Observations) -> Array:
        """∂η/∂index, as rows × indices × linear predictors."""
        gradients = np.empty((*indices.shape, len(self.links)))
        for stratum, own in self._by_stratum(rows):
            plane, bends = np.split(self.links[:, stratum, 1:].T, [self.d])
            gradients[own] = plane + self.smooth.gradients(indices[own], bends)
        return gradients

    def _jacobian(self, values: Array, gradient: Array) -> Array:
        jacobian = np.empty((values.shape[1] + 1, gradient.shape[1], len(values)))
        np.multiply(values.T[:, None], gradient.T, out=jacobian[:-1])
        jacobian[-1] = gradient.T
        return jacobian.reshape(-1, len(values)).T

    def linearise(self, rows: Observations) -> tuple[Array, list[Design]]:
        indices, designs = self.indices(rows), []
        local, eta = self._link(indices, rows)
        gradients = self.gradients(indices, rows)[:, self.n_held :]
        for at, gradient in enumerate(gradients.transpose(2, 0, 1)):
            first = at * self.links.shape[1]
            pieces = first if rows.strata is None else first + rows.strata.astype(np.intp)
            designs.append(Design(self.term, pieces, local, self._jacobian(rows.values, gradient)))
        return eta, designs

    def moved(self, step: Array) -> Self:
        of_links, of_weights = np.split(step, [self.links.size])
        affine = self._affine
        affine[:, self.n_held :] += of_weights.reshape(len(affine), self.d - self.n_held)
        links = self.links + of_links.reshape(self.links.shape)
        return replace(self, weights=affine[:-1], intercepts=affine[-1], links=links)

    def _redundant(self) -> Array:
        """Coefficients × any: steps that add an index or a constant to an index."""
        constant = np.arange(len(self.weights) + 1) == len(self.weights)
        free = np.kron(np.column_stack([self._affine, constant]), np.eye(self.d - self.n_held))
        return np.vstack([np.zeros((self.links.size, free.shape[1])), free])

    def constraints(self, gram: Array) -> Array:
        """The link may not move as those steps would, so C is as free as any slopes are."""
        redundant, own = self._redundant(), gram.diagonal()[: self.links.size]
        constraints = gram @ redundant
        constraints[self.links.size :] = 0
        if own[:: self.links.shape[2]].sum() < 1e-9 * own.sum():
            # A hazard has no constant, so nothing else would hold the indices' intercepts.
            last = len(redundant.T) - (self.d - self.n_held)
            constraints[:, last:] = redundant[:, last:]
        return np.asarray(constraints)

    def bounded(self, rows: Observations) -> Self:
        """Hold the link's bends as they are at the edge of these rows."""
        indices = self.indices(rows)
        reach = np.array([indices.min(axis=0), indices.max(axis=0)])
        return replace(self, smooth=replace(self.smooth, reach=reach))

    def keeping(self, bent: bool, curves: Sequence[int]) -> tuple["IndexPredictor", Array]:
        """Drop other curves, and the link's bends unless `bent`. Say which coefficients stay."""
        features, columns = self.features.only(curves)
        bends, free = slice(None if bent else 0), self.d - self.n_held
        links = np.s_[:, :, : None if bent else 1 + self.d]
        own = self.weights[columns], self.intercepts, self.smooth.keeping(bends), self.links[links]
        rows = np.append(columns, len(self.weights))[:, None] * free + np.arange(free)
        of_links = np.arange(self.links.size).reshape(self.links.shape)[links]
        positions = np.append(of_links, self.links.size + rows)
        return IndexPredictor(features, *own, self.n_held), positions

    def over(self, features: Features) -> "IndexPredictor":
        """Return the same η on features that go on past its own."""
        weights = np.pad(self.weights, ((0, features.size - len(self.weights)), (0, 0)))
        return replace(self.plain(), features=features, weights=weights)

    def plain(self) -> "IndexPredictor":
        own = self.features, self.weights, self.intercepts, self.smooth, self.links, self.n_held
        return IndexPredictor(*own)


@dataclass(frozen=True, eq=False)
class Tilting(IndexPredictor):
    """The same predictor while it is fitted, with a penalty, and coefficients that keep C's form.

    After the links' come each feature's a, along its predictor's b. Then come the turns of each b.
    """

    prior: Array = field(kw_only=True)
    """Predictors × predictors: the precision of a weak prior on straight coefficients of η."""
    link_price: float = field(kw_only=True)
    level: Array | None = field(default=None, kw_only=True)
    """A further penalty on the links, which holds their slopes at 0 where they would turn back."""
    tether: Array | None = field(default=None, kw_only=True)
    """Features × features: a further penalty on each index, for straying from where it started."""

    def released(self) -> Self:
        """Drop those two, which guide the fit and are no part of the model."""
        return replace(self, level=None, tether=None)

    @cached_property
    def _frames(self) -> Array:
        """Predictors × free indices × the same: each b at unit length, and the turns from it."""
        free, d = self.weights[:, self.n_held :], self.d - self.n_held
        if d < 2 or not self.features.curves:
            return np.broadcast_to(np.eye(d), (len(self.features.kept), d, d))
        squares = np.tensordot(self.features.members, free[:, :, None] * free[:, None], (0, 0))
        return np.asarray(np.linalg.eigh(squares)[1][:, :, ::-1])

    @cached_property
    def shapes(self) -> Array:
        """Features × predictors: each a, at unit length."""
        features, p = self.features, len(self.features.kept)
        if self.d == self.n_held:
            return np.eye(features.size, p)
        along = (self.weights[:, self.n_held :] * self._frames[features.owners, :, 0]).sum(axis=1)
        along[:p] += np.copysign(1e-100, along[:p])
        shapes = features.members * along[:, None]
        return np.asarray(shapes / np.linalg.norm(shapes, axis=0) * np.sign(along[:p]))

    @cached_property
    def tangent(self) -> Array:
        """Orthonormal columns that turn these coefficients into those of `IndexPredictor`."""
        size, free = self.features.size, self.d - self.n_held
        if free < 2:
            return np.eye(self.links.size + (size + 1) * free)
        along = np.eye(size)[:, None] * self._frames[self.features.owners, :, :1]
        turns = np.einsum("jp,pkm->jkpm", self.shapes, self._frames[:, :, 1:])
        own = np.hstack([along.reshape(size * free, -1), turns.reshape(size * free, -1)])
        return np.asarray(block_diag(np.eye(self.links.size), own, np.eye(free)))

    def _jacobian(self, values: Array, gradient: Array) -> Array:
        if gradient.shape[1] < 2:
            return super()._jacobian(values, gradient)
        turned, size = self._frames.swapaxes(1, 2) @ gradient.T, values.shape[1]
        curves = (values @ self.shapes).T if self.features.curves else values.T
        stop = size + turned[:, 1:, 0].size
        jacobian = np.empty((stop + gradient.shape[1], len(values)))
        jacobian[stop:] = gradient.T
        np.multiply(values.T, turned[self.features.owners, 0], out=jacobian[:size])
        np.multiply(
            curves[:, None], turned[:, 1:], out=jacobian[size:stop].reshape(turned[:, 1:].shape)
        )
        return jacobian.T

    @cached_property
    def coefficients(self) -> Array:
        return np.asarray(super().coefficients @ self.tangent)

    def moved(self, step: Array) -> Self:
        moved = super().moved(self.tangent @ step)
        if self.d - self.n_held < 2 or not self.features.curves:
            return moved
        leading = moved._frames[self.features.owners, :, 0]
        return replace(moved, weights=(moved.weights * leading).sum(axis=1)[:, None] * leading)

    def _redundant(self) -> Array:
        return np.asarray(self.tangent.T @ super()._redundant())

    @cached_property
    def penalty(self) -> Penalty:
        features, size, (_, n_strata, width) = self.features, self.links.size, self.links.shape
        free, p, ridge = self.d - self.n_held, len(features.kept), self.prior.diagonal().min()
        fixed = np.zeros((len(self.coefficients),) * 2)
        if ridge:
            # The prior is on C times the link's slopes. Each gets it with the other as it is now.
            slopes = max((self.links[:, :, 1:] ** 2).sum() / n_strata / max(self.d, 1), 1)
            on_weights = slopes * block_diag(
                self.prior, ridge * np.eye(features.size - p), 1e-3 * ridge
            )
            on_link = np.full(width, ridge)
            on_link[1 : 1 + self.d] = (
                self.weights[:p].T @ self.prior @ self.weights[:p]
            ).diagonal()
            on_link[0] *= 1e-3
            whole = block_diag(np.diag(np.resize(on_link, size)), np.kron(on_weights, np.eye(free)))
            fixed = whole if free < 2 else self.tangent.T @ whole @ self.tangent
        if self.level is not None:
            fixed[:size, :size] += self.level
        if self.tether is not None and free:
            own = self.tangent[size:-free, size:]
            moves = own.reshape(features.size, -1)
            fixed[size:, size:] += own.T @ (self.tether @ moves).reshape(own.shape)
        places, blocks = np.arange(size).reshape(self.links.shape), []
        for own in places:
            if width > 1 + self.d:
                roughness = np.tile(self.smooth.roughness, n_strata)
                blocks.append(Bends(own[:, 1 + self.d :].ravel(), roughness, self.link_price))
        for at, curve in features.curves.items() if free else ():
            blocks.append(Bends(size + features.bends_of(at), curve.roughness, CURVE_PRICE))
        return Penalty(fixed, blocks)
