"""A design matrix that is never built whole, and is read a block of rows at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from invreg.core.arrays import Array
from invreg.core.checksum import Guard
from invreg.core.limits import check_cells


@dataclass(frozen=True, eq=False)
class Piece:
    """One factor of a term: numbers, or integer codes with the matrix that codes each level."""

    values: Array
    positions: Array | None = None
    """The rows of `values` that are in use, if not all."""
    coding: Array | None = None
    inherited: float = 0.0
    """A relative rounding error from the values that these were computed from."""

    @property
    def resolution(self) -> float:
        """The relative rounding error of the values. Whole numbers are exact in any precision."""
        single = (
            self.values.dtype == np.float32 and (np.rint(some := self.values[:256]) != some).any()
        )
        return max(float(np.finfo(np.float32 if single else np.float64).eps), self.inherited)

    @property
    def width(self) -> int:
        source = self.values if self.coding is None else self.coding
        return 1 if source.ndim == 1 else int(source.shape[1])

    def read(self, rows: slice | Array) -> Array:
        """Return some rows as a matrix, which may be a view of the caller's data."""
        if self.positions is not None:
            rows = self.positions[rows]
        values = self.values[rows]
        if self.coding is not None:
            return self.coding.take(values, axis=0)
        return values[:, None] if values.ndim == 1 else values


@dataclass(frozen=True, eq=False)
class Columns:
    """Columns side by side, each run of them the row-wise product of some pieces."""

    products: tuple[tuple[Piece, ...], ...]
    nobs: int
    guards: tuple[Guard, ...] = ()

    @staticmethod
    def of(values: Array) -> "Columns":
        """Wrap a vector or a matrix."""
        return Columns(((Piece(values),),), len(values))

    @staticmethod
    def join(parts: Sequence["Columns"]) -> "Columns":
        """Put the columns of several parts side by side."""
        products = tuple(product for part in parts for product in part.products)
        guards = dict.fromkeys(guard for part in parts for guard in part.guards)
        return Columns(products, parts[0].nobs, tuple(guards))

    @cached_property
    def widths(self) -> list[int]:
        return [prod([piece.width for piece in product]) for product in self.products]

    @property
    def width(self) -> int:
        return sum(self.widths)

    @property
    def resolution(self) -> Array:
        """The relative rounding error with which each column is stored."""
        coarsest = [max([piece.resolution for piece in product]) for product in self.products]
        return np.array(coarsest).repeat(self.widths)

    @cached_property
    def _row_major(self) -> bool:
        """Whether most columns lie row by row, so that a block is cheapest to fill that way."""
        by_row = sum(
            width
            for (first, *_), width in zip(self.products, self.widths, strict=True)
            if width > 1 and (first.coding is not None or not first.values.flags.f_contiguous)
        )
        return 2 * by_row > self.width

    def empty(self, nrows: int) -> Array:
        """Allocate a block."""
        return np.empty((nrows, self.width), order="C" if self._row_major else "F")

    def write(self, out: Array, rows: slice | Array, origin: Array | None = None) -> Array:
        """Fill `out` with some rows, less `origin`."""
        if origin is not None and len(self.products) > 1 and self._row_major:
            return np.asarray(np.subtract(self.write(out, rows), origin, out=out))
        start = 0
        for product, width in zip(self.products, self.widths, strict=True):
            values = product[0].read(rows)
            for piece in product[1:]:
                # The first factor's columns vary fastest, as in patsy and R.
                outer = np.multiply(piece.read(rows)[:, :, None], values[:, None, :], dtype=float)
                values = outer.reshape(len(out), outer.shape[1] * outer.shape[2])
            stop = start + width
            if origin is None and width <= 4:
                for at in range(width):  # numpy would step across these, a few numbers at a time
                    out[:, start + at] = values[:, at]
            elif origin is None:
                out[:, start:stop] = values
            else:
                np.subtract(values, origin[start:stop], out=out[:, start:stop])
            start = stop
        return out

    def check(self) -> None:
        """Raise if an array that was not copied has been edited."""
        for guard in self.guards:
            guard.check()

    def to_array(self, rows: Array | None = None) -> Array:
        """Build the matrix, or the given rows of it."""
        self.check()
        nrows = self.nobs if rows is None else len(rows)
        check_cells(nrows * self.width, "The whole design matrix", "Use fewer rows or columns.")
        return self.write(self.empty(nrows), slice(None) if rows is None else rows)
