"""Passes over the rows of a model, in blocks that fit in the processor's cache."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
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
    weights: Array | None = None
    """Case weights times `counts`. Over all the model's rows they add up to `Rows.nobs`. None if
    they are all 1."""
    strata: Array | None = None
    """Each row's level of the factor that the model conditions on."""
    slices: Array | None = None
    """Each row's slice of the response, or subset of z. No slice crosses strata."""
    counts: Array | None = None
    """How many identical, independent cases each row stands for. None if each is one."""
    clusters: Array | None = None
    """Each row's cluster, numbered over all the model's rows. Clusters are independent, and the
    rows of one need not be. None if the rows are."""
    crossed: Array | None = None
    """With two-way clusters, each row's cluster of the second kind, such as its period. Two rows
    are then independent only if they share neither."""

    @property
    def cells(self) -> Array | None:
        """The finest grouping of the rows, within which their moments are taken."""
        return self.strata if self.slices is None else self.slices

    @property
    def case_weights(self) -> Array:
        """`weights`, with ones if they are equal."""
        return np.ones(len(self.values)) if self.weights is None else self.weights

    @property
    def each_weight(self) -> Array:
        """The weight of one of the cases that each row stands for."""
        return self.case_weights if self.counts is None else self.case_weights / self.counts

    @property
    def copies(self) -> Array:
        """`counts`, with ones if each row is one case."""
        return np.ones(len(self.values)) if self.counts is None else self.counts

    def take(self, rows: slice | Array) -> "Block":
        return Block(self.values[rows], *_labels(self, rows))


def _labels(source: "Block | LocalRows", rows: slice | Array) -> list[Array | None]:
    fields = source.weights, source.strata, source.slices, source.counts, source.clusters
    return [None if field is None else field[rows] for field in (*fields, source.crossed)]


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
    """The number of cases: the sum of the rows' counts."""
    n_cells: int
    n_clusters: int = 0
    """0 if the rows are independent."""
    n_crossed: int = 0
    """0 unless the clusters are two-way."""
    counted: bool = False
    """Whether some rows stand for several cases."""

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
        width: int = 0,
    ) -> T:
        """Apply `function` to every block, less `origin`, and merge the results in row order.

        `width` is about how many numbers `function` holds for each row, if that is more than the
        columns. The blocks are then shorter, so that those fit in the cache.

        On Dask both functions are sent to the workers, so they should close over small arrays
        only, and never over a model or its results.
        """

    def reduce_runs(self, function: Callable[[int, "LocalRows"], T]) -> T:
        """Add up ``function(first, rows)`` over runs of rows, with `first` cases before each."""
        return function(0, self.local("This step"))

    def specimen(self) -> "LocalRows":
        """Return at least one of the rows, to try a function on."""
        return self.local("This step")

    @abstractmethod
    def local(self, purpose: str) -> "LocalRows":
        """Return rows that are in memory, or raise an error that says that `purpose` needs them."""


@dataclass(eq=False)
class LocalRows(Rows):
    """Rows held in this process. `n_cells` counts the slices, or without them the strata."""

    columns: Columns
    weights: Array | None = None
    strata: Array | None = None
    slices: Array | None = None
    n_cells: int = 1
    counts: Array | None = None
    clusters: Array | None = None
    n_clusters: int = 0
    crossed: Array | None = None
    n_crossed: int = 0

    def __post_init__(self) -> None:
        self.nrows = self.columns.nobs
        self.nobs = self.nrows if self.counts is None else int(self.counts.sum())
        self.counted = self.counts is not None

    @property
    def cells(self) -> Array | None:
        return self.strata if self.slices is None else self.slices

    @property
    def resolution(self) -> Array:
        return self.columns.resolution

    def centre(self) -> Array:
        step = -(-self.nrows // 256)
        some = self.columns.empty(-(-self.nrows // step))
        return np.asarray(self.columns.write(some, slice(None, None, step)).sum(axis=0) / len(some))

    def blocks(self, origin: Array | None = None, size: int | None = None) -> Iterator[Block]:
        """Yield the blocks in order, less `origin`. Each overwrites the one before."""
        self.columns.check()
        size = size or block_size(self.columns.width)
        buffer = self.columns.empty(min(size, self.nrows))
        for start in range(0, self.nrows, size):
            if self.nrows - start < len(buffer):
                buffer = self.columns.empty(self.nrows - start)
            yield self._fill(buffer, slice(start, start + size), origin)

    def read(self, positions: Array, origin: Array | None = None) -> Block:
        """Return some of the rows, less `origin`, as one block."""
        return self._fill(self.columns.empty(len(positions)), positions, origin)

    def _fill(self, out: Array, rows: slice | Array, origin: Array | None) -> Block:
        return Block(self.columns.write(out, rows, origin), *_labels(self, rows))

    def reduce(
        self,
        function: Callable[[Block], T],
        merge: Callable[[T, T], T] = add,
        origin: Array | None = None,
        width: int = 0,
    ) -> T:
        blocks = self.blocks(origin, block_size(max(width, self.columns.width)))
        return merge_pairwise(map(function, blocks), merge)

    def stack(self, function: Callable[[Block], Array], origin: Array | None = None) -> Array:
        """Apply `function`, which gives a result for each row, and stack the blocks' results."""
        out, start = np.empty(0), 0
        for block in self.blocks(origin):
            result = function(block)
            if start == 0:
                out = np.empty((self.nrows, *result.shape[1:]), result.dtype)
            out[start : start + len(result)] = result
            start += len(result)
        return out

    def local(self, purpose: str) -> "LocalRows":
        return self

    def take(self, some: Array, weights: Array) -> "LocalRows":
        """Return some of the rows as single cases with these weights, and copy no columns."""
        products = tuple(
            tuple(
                replace(p, positions=some if p.positions is None else p.positions[some])
                for p in run
            )
            for run in self.columns.products
        )
        strata, slices = _labels(self, some)[1:3]
        unequal = None if (weights == 1).all() else weights
        return LocalRows(Columns(products, len(some)), unequal, strata, slices, self.n_cells)

    def unguarded(self) -> "LocalRows":
        """Return the same rows without their checksums, for a pass straight after taking them."""
        return replace(self, columns=Columns(self.columns.products, self.nrows))


def block_size(width: int) -> int:
    """Rows in a block: about 4 MB, but enough for BLAS to run at full speed on wide data."""
    width = max(width, 16)
    return max(500_000 // width, min(4000, 4_000_000 // width), 16)
