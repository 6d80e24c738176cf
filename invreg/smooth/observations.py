"""The rows as the engine reads them: predictors apart from the response, a short run at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import pairwise
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from invreg.core.arrays import Array
from invreg.core.rows import Block, Rows, add, merge_pairwise

T = TypeVar("T")

RUN = 4_000
"""Rows at a time, so that a run's design and its temporaries stay in the cache."""


@dataclass(frozen=True, eq=False)
class Observations(Block):
    """A block whose `values` are the predictors alone. The engine never writes to it.

    `weights` say how much each case counts, and nothing of its variance. What is known of that
    goes in `precisions`: the trials behind a share, or one over a fitted variance.
    """

    response: Array = field(kw_only=True)
    """Rows × columns, as the family reads them."""
    offset: Array | None = field(default=None, kw_only=True)
    precisions: Array | None = field(default=None, kw_only=True)
    """Rows × linear predictors, or one column for them all."""

    @staticmethod
    def of(block: Block, values: Array, response: Array, **more: Any) -> "Observations":
        """Take a block's weights and labels."""
        labels = {each.name: getattr(block, each.name) for each in fields(Block)}
        return Observations(**labels | {"values": values}, response=response, **more)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: slice | Array) -> Self:
        own = ((each.name, getattr(self, each.name)) for each in fields(self))
        return replace(self, **{name: array[rows] for name, array in own if array is not None})

    def with_offset(self, eta: Array) -> Array:
        return eta if self.offset is None else eta + self.offset[:, None]

    def reduce(self, function: Callable[["Observations"], T]) -> T:
        """Add up a function's results over runs of these rows."""
        if len(self) <= RUN:
            return function(self)
        runs = (self.take(slice(at, at + RUN)) for at in range(0, len(self), RUN))
        return merge_pairwise(map(function, runs), add)


class Source(Protocol):
    """Rows that can be read again and again: `Observations` in memory, or `Streamed` ones."""

    def reduce(self, function: Callable[[Observations], T]) -> T: ...


@dataclass(frozen=True, eq=False)
class Streamed:
    """A model's rows, in memory or on Dask, of which each pass makes `Observations` afresh."""

    rows: Rows
    read: Callable[[Block], Observations]
    """It goes to the workers, and gets blocks less `origin`."""
    origin: Array | None = None
    run: int = RUN
    """A piecewise design is narrow, and gains by longer runs."""

    def reduce(self, function: Callable[[Observations], T]) -> T:
        return self.rows.reduce(
            partial(_in_runs, self.run, self.read, function), origin=self.origin
        )


def _in_runs(
    run: int,
    read: Callable[[Block], Observations],
    function: Callable[[Observations], T],
    block: Block,
) -> T:
    count = -(-len(block.values) // run)
    edges = np.linspace(0, len(block.values), count + 1).astype(int)
    runs = (block.take(slice(start, stop)) for start, stop in pairwise(edges))
    return merge_pairwise((function(read(some)) for some in runs), add)
