"""Passes over the rows of a model, in blocks that fit in the processor's cache."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from invreg.core.arrays import Array
from invreg.core.columns import Columns

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows of a model."""

    values: Array
    """Rows × columns. Scratch space: a block function may overwrite it, and must not keep it."""
    codes: Array | None
    """Each row's group."""
    weights: Array | None
    """Case weights, with mean 1 over all the model's rows. None if they are equal."""


def add(first: Any, second: Any) -> Any:
    """Merge two results by addition, item by item if they are tuples."""
    if isinstance(first, tuple):
        return tuple(map(add, first, second))
    return first + second


def merge_pairwise(results: Iterable[T], merge: Callable[[T, T], T]) -> T:
    """Merge results in order as a balanced tree, holding only a logarithmic number at once."""
    stack: list[T] = []
    for count, result in enumerate(results, start=1):
        while count % 2 == 0:
            result, count = merge(stack.pop(), result), count // 2
        stack.append(result)
    result = stack.pop()
    while stack:
        result = merge(stack.pop(), result)
    return result


class Rows(ABC):
    """The rows of a model, wherever they are held."""

    nobs: int
    n_groups: int

    @property
    @abstractmethod
    def resolution(self) -> Array:
        """The relative rounding error with which each column is stored."""

    @abstractmethod
    def centre(self) -> Array:
        """Return a cheap guess at the column means."""

    @abstractmethod
    def reduce(
        self,
        function: Callable[[Block], T],
        merge: Callable[[T, T], T] = add,
        origin: Array | None = None,
    ) -> T:
        """Apply `function` to every block, less `origin`, and merge the results in row order.

        On Dask both functions are sent to the workers, so they should close over small arrays
        only, and never over a model or its results.
        """

    @abstractmethod
    def local(self, purpose: str) -> "LocalRows":
        """Return rows that are in memory, or raise an error that says that `purpose` needs them."""


class LocalRows(Rows):
    """Rows held in this process."""

    def __init__(
        self,
        columns: Columns,
        codes: Array | None = None,
        n_groups: int = 1,
        weights: Array | None = None,
    ) -> None:
        self.columns, self.codes, self.weights = columns, codes, weights
        self.nobs, self.n_groups = columns.nobs, n_groups

    @property
    def resolution(self) -> Array:
        return self.columns.resolution

    def centre(self) -> Array:
        step = -(-self.nobs // 256)
        some = self.columns.empty(-(-self.nobs // step))
        centre: Array = self.columns.write(some, slice(None, None, step)).sum(axis=0) / len(some)
        return centre

    def blocks(self, origin: Array | None = None, size: int | None = None) -> Iterator[Block]:
        """Yield the blocks in order, less `origin`. Each overwrites the one before."""
        self.columns.check()
        size = size or block_size(self.columns.width)
        if self.nobs > size:
            # Freeing one large array teaches glibc to reuse the memory of the blocks' temporaries.
            # It would otherwise map each afresh, which can triple the time of a pass.
            np.empty(1_200_000)
        buffer = self.columns.empty(min(size, self.nobs))
        for start in range(0, self.nobs, size):
            rows = slice(start, start + size)
            if self.nobs - start < len(buffer):
                buffer = self.columns.empty(self.nobs - start)
            yield Block(
                self.columns.write(buffer, rows, origin),
                None if self.codes is None else self.codes[rows],
                None if self.weights is None else self.weights[rows],
            )

    def reduce(
        self,
        function: Callable[[Block], T],
        merge: Callable[[T, T], T] = add,
        origin: Array | None = None,
    ) -> T:
        return merge_pairwise(map(function, self.blocks(origin)), merge)

    def stack(self, function: Callable[[Block], Array], origin: Array | None = None) -> Array:
        """Apply `function`, which gives a result for each row, and stack the blocks' results."""
        out, start = np.empty(0), 0
        for block in self.blocks(origin):
            result = function(block)
            if start == 0:
                out = np.empty((self.nobs, *result.shape[1:]), result.dtype)
            out[start : start + len(result)] = result
            start += len(result)
        return out

    def local(self, purpose: str) -> "LocalRows":
        return self

    def unguarded(self) -> "LocalRows":
        """Return the same rows without their checksums, for a pass straight after taking them."""
        columns = Columns(self.columns.products, self.nobs)
        return LocalRows(columns, self.codes, self.n_groups, self.weights)


def block_size(width: int) -> int:
    """Rows in a block: about 4 MB, but enough for BLAS to run at full speed on wide data."""
    width = max(width, 16)
    return max(500_000 // width, min(4000, 4_000_000 // width), 16)
