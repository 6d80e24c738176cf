"""Functions of z that are a polynomial in each piece of its range.

A pass over the rows knows only the pieces, and the powers of z within each. A basis is a small
linear map of those powers, so one pass serves every basis whose knots are among the pieces' edges.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from invreg.core.arrays import Array
from invreg.core.saving import saved
from invreg.core.subsets import Cuts, Subsets
from invreg.smooth.design import Term


@saved("curve spline")
@dataclass(frozen=True, eq=False)
class SplineSpace:
    """The piecewise polynomials of one degree that join smoothly at some knots."""

    edges: Array
    """The lowest z, the knots, and the highest z."""
    degree: int

    @property
    def size(self) -> int:
        return len(self.edges) - 1 + self.degree

    @property
    def greville(self) -> Array:
        """The B-splines' coefficients that give z itself, unless the degree is 0."""
        order = max(self.degree, 1)
        return np.convolve(np.pad(self.edges, order - 1, "edge"), np.ones(order) / order, "valid")[
            : self.size
        ]

    def polynomial(self, degree: int) -> "SplineSpace":
        """Return the polynomials over the same range, of no higher degree than this spline."""
        return SplineSpace(self.edges[[0, -1]], min(self.degree, degree))


@dataclass(frozen=True, eq=False)
class Pieces:
    """Intervals of z, numbered group by group."""

    cuts: Cuts
    centers: Array
    halves: Array
    """Half the width of each. The local variable is t = (z − centre) / half."""
    degree: int

    @staticmethod
    def between(edges: Sequence[Array], degree: int) -> "Pieces":
        """Take the sorted edges of each group's pieces, the outermost included."""
        lows, highs = (np.concatenate([e[part] for e in edges]) for part in np.s_[:-1, 1:])
        halves = np.where(highs > lows, highs / 2 - lows / 2, 1.0)
        return Pieces(Cuts(tuple(e[1:-1] for e in edges)), lows / 2 + highs / 2, halves, degree)

    @staticmethod
    def holding(splines: Sequence[Sequence[SplineSpace]]) -> "Pieces":
        """Return the pieces that serve all the splines listed for each group."""
        edges = [
            np.concatenate([first.edges[:1], np.unique(np.concatenate(knots)), first.edges[-1:]])
            for first, knots in ((own[0], [s.edges[1:-1] for s in own]) for own in splines)
        ]
        return Pieces.between(edges, max(spline.degree for own in splines for spline in own))

    def __len__(self) -> int:
        return len(self.centers)

    @property
    def by_group(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(self.cuts.starts.tolist())]

    def of_group(self, group: int) -> "Pieces":
        own, cuts = self.by_group[group], Cuts((self.cuts.breaks[group],))
        return Pieces(cuts, self.centers[own], self.halves[own], self.degree)

    def powers(self, z: Array, groups: Array | None, beyond: bool = False) -> tuple[Array, Array]:
        """Return each value's piece and its 1, t, t², ... `beyond` the ends, follow the tangent."""
        codes = self.cuts.codes(z, groups).astype(np.intp)
        local = (z - self.centers.take(codes)) / self.halves.take(codes)
        if not beyond or abs(local).max(initial=0) <= 1 + 1e-12:
            return codes, self.local_powers(local)
        inside = local.clip(-1, 1)
        powers = self.local_powers(inside)
        powers[:, 1:] += powers[:, :-1] * np.outer(local - inside, np.arange(1, self.degree + 1))
        return codes, powers

    def local_powers(self, local: Array) -> Array:
        powers, power = np.ones((len(local), self.degree + 1)), local
        for column in powers.T[1:]:
            column[:], power = power, power * local
        return powers


@dataclass(frozen=True, eq=False)
class Basis(Term):
    """Functions of which only a few are non-zero in any piece."""

    pieces: Pieces
    local: Array
    """Pieces × powers × functions: the polynomials of the functions that are non-zero there."""
    index: Array
    """Pieces × functions: which those are."""
    sizes: tuple[int, ...]
    """The number of B-splines in each group. Other functions have no roughness."""
    constant: Array
    """The coefficients that give 1 everywhere."""

    @staticmethod
    def of(splines: Sequence[SplineSpace], pieces: Pieces | None = None) -> "Basis":
        """Return the B-splines of each group, on their own pieces or on finer ones."""
        pieces = pieces or Pieces.holding([[spline] for spline in splines])
        width = pieces.degree + 1
        local, index = np.zeros((len(pieces), width, width)), np.empty((len(pieces), width), int)
        size = 0
        for spline, own, breaks in zip(splines, pieces.by_group, pieces.cuts.breaks, strict=True):
            lows, order = np.append(-np.inf, breaks), spline.degree + 1
            first = spline.edges[1:-1].searchsorted(lows, "right")
            local[own, :order, :order] = _b_splines(
                spline, first, pieces.centers[own], pieces.halves[own]
            )
            index[own] = size + first[:, None] + np.arange(width).clip(max=spline.degree)
            size += spline.size
        return Basis(pieces, local, index, tuple(s.size for s in splines), np.ones(size))

    @staticmethod
    def of_lines(subsets: Subsets, centers: Array) -> "Basis":
        """Return a level and, where z varies, a slope for each subset."""
        sloped, count = subsets.sloped, len(subsets)
        halves = np.where(sloped, subsets.highs / 2 - subsets.lows / 2, 1.0)
        local = np.zeros((count, 2, 2))
        local[:, 0, 0], local[:, 1, 1] = 1, sloped
        index = np.column_stack([np.arange(count), count - 1 + sloped.cumsum()])
        constant = (np.arange(subsets.n_params) < count) * 1.0
        return Basis(Pieces(subsets.cuts, centers, halves, 1), local, index, (), constant)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.pieces), self.pieces.degree + 1

    @property
    def size(self) -> int:
        return len(self.constant)

    def gram(self, products: Array) -> Array:
        """Turn each piece's products of powers into the functions' products over all pieces."""
        own = self.local.transpose(0, 2, 1) @ products @ self.local
        cells = self.index[:, :, None] * self.size + self.index[:, None, :]
        return np.bincount(cells.ravel(), own.ravel(), self.size**2).reshape(self.size, -1)

    def collect(self, sums: Array) -> Array:
        """Turn pieces × powers × columns into functions × columns."""
        own, width = self.local.transpose(0, 2, 1) @ sums, sums.shape[2]
        cells = self.index[:, :, None] * width + np.arange(width)
        return np.bincount(cells.ravel(), own.ravel(), self.size * width).reshape(self.size, width)

    def expand(self, coefficients: Array) -> Array:
        """Turn functions × columns into (pieces · powers) × columns."""
        polynomials: Array = self.local @ coefficients[self.index]
        return polynomials.reshape(self.local[:, :, 0].size, coefficients.shape[1])

    def quadratic(self, matrix: Array) -> Array:
        """Return (pieces · powers) × powers, for the quadratic form b(z)' `matrix` b(z)."""
        own = matrix[self.index[:, :, None], self.index[:, None, :]]
        forms: Array = self.local @ own @ self.local.transpose(0, 2, 1)
        return forms.reshape(-1, forms.shape[2])

    @cached_property
    def sparse(self) -> csr_array:
        """`local` as one matrix, (pieces · powers) × functions."""
        rows = np.arange(self.local.size) // self.local.shape[2]
        columns = np.broadcast_to(self.index[:, None, :], self.local.shape).ravel()
        return csr_array((self.local.ravel(), (rows, columns)), shape=(rows[-1] + 1, self.size))

    def at(self, z: Array, groups: Array | None = None) -> Array:
        """Return the functions at a few values. Beyond the data they follow their tangents."""
        return self._evaluate(*self.pieces.powers(z, groups, beyond=True))

    def slopes(self, z: Array) -> Array:
        """Return the derivatives of one group's functions."""
        pieces, codes = self.pieces, self.pieces.cuts.codes(z, None).astype(np.intp)
        halves = pieces.halves[codes]
        powers = pieces.local_powers(((z - pieces.centers[codes]) / halves).clip(-1, 1))
        lowered = np.roll(powers, 1, axis=1) * np.arange(pieces.degree + 1)
        return self._evaluate(codes, lowered / halves[:, None])

    def _evaluate(self, codes: Array, powers: Array) -> Array:
        values = np.zeros((len(codes), self.size))
        own = np.einsum("ij,ijk->ik", powers, self.local[codes])
        np.add.at(values, (np.arange(len(codes))[:, None], self.index[codes]), own)
        return values

    def without(self, group: int) -> "Basis":
        """Return the B-splines of the other groups. In this one's pieces they are all 0."""
        local, index, own = self.local.copy(), self.index.copy(), self.pieces.by_group[group]
        local[own], index[own], size = 0, 0, self.sizes[group]
        index[own.stop :] -= size
        return Basis(self.pieces, local, index, (), np.zeros(self.size - size))

    def beside(self, other: "Basis") -> "Basis":
        """Return these functions, and then others on the same pieces."""
        local = np.concatenate([self.local, other.local], axis=2)
        index = np.hstack([self.index, self.size + other.index])
        constant = np.append(self.constant, 0 * other.constant)
        return Basis(self.pieces, local, index, self.sizes, constant)

    @cached_property
    def roughness(self) -> Array:
        """`differences` for each group's B-splines."""
        penalty, start = np.zeros((self.size, self.size)), 0
        for size in self.sizes:
            own = slice(start, start := start + size)
            penalty[own, own] = differences(size)
        return penalty


def differences(size: int) -> Array:
    """A penalty matrix on some coefficients' second differences, and a little on their first."""
    first = np.diff(np.eye(size), axis=0)
    second = np.diff(first, axis=0)
    return np.asarray(second.T @ second + first.T @ first / 10)


def _b_splines(spline: SplineSpace, first: Array, centers: Array, halves: Array) -> Array:
    """Cox and de Boor's recursion, on the coefficients of polynomials in each piece's t."""
    degree, edges = spline.degree, spline.edges
    knots = edges[(first[:, None] + np.arange(1 - degree, degree + 1)).clip(0, len(edges) - 1)]
    knots = (knots - centers[:, None]) / halves[:, None]
    functions = np.ones((len(first), 1, 1))
    for order in range(1, degree + 1):
        left, right = (
            knots[:, None, degree - order : degree],
            knots[:, None, degree : degree + order],
        )
        # Each function B passes B (t − left) / (right − left) on to the next, and keeps the rest.
        scaled, raised = functions / (right - left), np.zeros((len(first), order + 1, order + 1))
        raised[:, 1:, 1:] = scaled
        raised[:, :-1, 1:] -= scaled * left
        raised[:, 1:, :-1] -= scaled
        raised[:, :-1, :-1] += scaled * right
        functions = raised
    return functions
