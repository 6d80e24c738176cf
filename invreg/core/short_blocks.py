"""Passes whose block function makes many temporaries, which must fit in the cache together."""

from collections.abc import Callable
from functools import partial, reduce
from typing import TypeVar

from invreg.core.arrays import Array
from invreg.core.limits import CACHE_ROWS
from invreg.core.rows import Block, Rows, add, block_size

T = TypeVar("T")


def reduce_short(rows: Rows, function: Callable[[Block], T], origin: Array | None = None) -> T:
    """Do `rows.reduce` for results that add up, on blocks an eighth of the usual size."""
    return rows.reduce(partial(_in_parts, function), origin=origin)


def _in_parts(function: Callable[[Block], T], block: Block) -> T:
    size = max(block_size(block.values.shape[1]) // 8, CACHE_ROWS)
    parts = (block.take(slice(at, at + size)) for at in range(0, len(block.values), size))
    total: T = reduce(add, map(function, parts))
    return total
