"""The columns of a linear predictor in some rows: those of one term, and then dense ones.

A term's functions are non-zero only in some *pieces*, which are intervals of a variable or groups
of rows. So a row has just a few local columns, and their products are summed piece by piece, in
time that does not grow with the pieces.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from invreg.core.arrays import Array
from invreg.core.cases import group_members

_NARROW = 4
"""Up to this many local columns, a sparse product beats one dense product for each piece."""


class Term(ABC):
    """Functions that are, in each piece, combinations of that piece's local columns."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """The number of pieces, and of local columns."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of functions."""

    @abstractmethod
    def gram(self, products: Array) -> Array:
        """Turn each piece's products of local columns into the functions' products."""

    @abstractmethod
    def collect(self, sums: Array) -> Array:
        """Turn pieces × local columns × any into functions × any."""

    @abstractmethod
    def expand(self, coefficients: Array) -> Array:
        """Turn functions × any into (pieces · local columns) × any."""

    @abstractmethod
    def quadratic(self, matrix: Array) -> Array:
        """Return (pieces · local columns) × local columns, for the form b' `matrix` b."""

    def assemble(self, local: Array, dense: Array) -> Array:
        """Put the two parts of `Design.products` together as one symmetric matrix."""
        width = self.shape[1]
        cross = self.collect(local[:, :, width:])
        top = np.hstack([self.gram(local[:, :, :width]), cross])
        return np.vstack([top, np.hstack([cross.T, dense])])


@dataclass(frozen=True)
class Copies(Term):
    """The same `width` columns, with coefficients of their own in each of `count` pieces."""

    count: int
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.count, self.width

    @property
    def size(self) -> int:
        return self.count * self.width

    def gram(self, products: Array) -> Array:
        gram, own = np.zeros(self.shape * 2), np.arange(self.count)
        gram[own, :, own] = products
        return gram.reshape(self.size, self.size)

    def collect(self, sums: Array) -> Array:
        return sums.reshape(self.size, sums.shape[2])

    def expand(self, coefficients: Array) -> Array:
        return coefficients

    def quadratic(self, matrix: Array) -> Array:
        own = np.arange(self.count)
        return np.asarray(
            matrix.reshape(self.shape * 2)[own, :, own].reshape(self.size, self.width)
        )


NO_TERM = Copies(1, 0)


def spread_out(pieces: Array, local: Array, n_pieces: int) -> csr_array:
    """Return rows × (pieces · local columns): each row has its values under its own piece."""
    nrows, width = local.shape
    columns = np.arange(n_pieces * width, dtype=np.int32).reshape(-1, width).take(pieces, axis=0)
    starts = np.arange(0, local.size + 1, width, dtype=np.int32)
    return csr_array((local.ravel(), columns.ravel(), starts), shape=(nrows, n_pieces * width))


@dataclass(frozen=True, eq=False)
class Design:
    """A matrix X with a column for each of the term's functions, and then the `dense` ones."""

    term: Term
    pieces: Array | int
    """The piece of each row, or the one that they all lie in."""
    local: Array
    dense: Array

    @staticmethod
    def of(matrix: Array) -> "Design":
        return Design(NO_TERM, 0, matrix[:, :0], matrix)

    @cached_property
    def _sparse(self) -> csr_array:
        return spread_out(np.asarray(self.pieces), self.local, self.term.shape[0])

    def _local_times(self, expanded: Array) -> Array:
        if not isinstance(self.pieces, int):
            return np.asarray(self._sparse @ expanded)
        width = self.local.shape[1]
        return np.asarray(self.local @ expanded[self.pieces * width : (self.pieces + 1) * width])

    def times(self, matrix: Array) -> Array:
        """X `matrix`."""
        if not (size := self.term.size):
            return np.asarray(self.dense @ matrix)
        product = self._local_times(self.term.expand(matrix[:size]))
        product += self.dense @ matrix[size:]
        return product

    def quadratic(self, matrix: Array) -> Array:
        """x' `matrix` x, for each row x."""
        size, term = self.term.size, self.term
        own = self._local_times(term.quadratic(matrix[:size, :size]))
        rest = self.times(np.vstack([2 * matrix[:size, size:], matrix[size:, size:]]))
        return np.asarray(
            np.einsum("ij,ij->i", own, self.local) + np.einsum("ij,ij->i", rest, self.dense)
        )

    def squares(self, weights: Array) -> Array:
        """Σ weight × x², for each row x."""
        size = self.term.size
        own = self._local_times(self.term.quadratic(np.diag(weights[:size])))
        return np.asarray(np.einsum("ij,ij->i", own, self.local) + self.dense**2 @ weights[size:])

    def take(self, rows: Array | slice) -> "Design":
        pieces = self.pieces if isinstance(self.pieces, int) else self.pieces[rows]
        return Design(self.term, pieces, self.local[rows], self.dense[rows])

    def to_array(self) -> Array:
        """X itself."""
        if not self.term.size:
            return self.dense
        return np.hstack([self._local_times(self.term.expand(np.eye(self.term.size))), self.dense])

    def products(self, weights: Array, last: Array | None = None) -> tuple[Array, Array]:
        """Return the parts of X' diag(`weights`) X that `Term.assemble` takes. They add up.

        `last` is one more dense column.
        """
        (n_pieces, width), root = self.term.shape, np.sqrt(weights)[:, None]
        stop, whole = width + self.dense.shape[1], isinstance(self.pieces, int)
        both = np.empty((len(root), stop + (last is not None)), order="F" if whole else "C")
        np.multiply(self.local, root, out=both[:, :width])
        np.multiply(self.dense, root, out=both[:, width:stop])
        if last is not None:
            np.multiply(last, root[:, 0], out=both[:, stop])
        local = np.zeros((n_pieces, width, both.shape[1]))
        if whole:
            square = both.T @ both
            local[self.pieces] = square[:width]
            return local, square[width:, width:]
        pieces = np.asarray(self.pieces)
        if width <= _NARROW:
            local = (spread_out(pieces, both[:, :width], n_pieces).T @ both).reshape(local.shape)
        else:
            for piece, rows in enumerate(group_members(pieces)):
                if len(rows):
                    local[piece] = both[rows, :width].T @ both[rows]
        return local, both[:, width:].T @ both[:, width:]

    def sums_within(self, codes: Array, n_groups: int, weights: Array) -> Array:
        """Return groups × columns: Σ weight × x within each group."""
        layout = weights, codes, np.arange(len(codes) + 1)
        members = csr_array(layout, shape=(len(codes), n_groups)).T.tocsr()
        if isinstance(self.pieces, int):
            local = np.zeros((*self.term.shape, n_groups))
            local[self.pieces] = (members @ self.local).T
        else:
            local = (members @ self._sparse).toarray().T.reshape(*self.term.shape, n_groups)
        return np.hstack([self.term.collect(local).T, members @ self.dense])
