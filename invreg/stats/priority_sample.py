"""A priority sample of rows (Duffield, Lund and Thorup, 2007), which merges over blocks.

A row's chance grows with its squared length, so the rows that matter most are certain to be in.
Its random number comes from the digits of that length, and not from its position or its units.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from invreg.core.arrays import Array
from invreg.core.checksum import scramble
from invreg.core.row_sample import Lowest
from invreg.core.rows import add, merge_pairwise


def priority_sample(
    parts: tuple[Array, ...], lengths: Array, limit: int, counts: Array | None = None
) -> Lowest:
    """Sample the rows of some arrays, each of which stands for `counts` cases."""
    counts = np.ones(len(lengths)) if counts is None else counts.astype(float)
    marks = np.log(lengths := lengths + 1e-300)
    digits = np.rint(marks * 2**18 + 1).astype(np.int64).view(np.uint64)
    keys = (scramble(digits) + 1.0) / 2.0**64 / lengths
    for at, part in enumerate(parts):
        marks += part.reshape(len(part), -1) @ np.cos(np.arange(part[0].size) + at / 7)
    return Lowest.among([Lowest(keys, marks, counts, (lengths, *parts), limit)])


def estimate_total(sample: Lowest, function: Callable[..., Any], step: int) -> Any:
    """Add up ``function(*parts, scale, copies)`` over runs of `step` rows.

    A row that occurs c times, and had the chance π, has scale² × copies = c / π. Its c (c - 1)
    pairs with itself need the weight 1 / π, which is what (c / π)² (1 - 1 / copies) gives them.
    """
    rows, threshold = sample.ranked()
    lengths, *parts, counts = (part[rows] for part in (*sample.parts, sample.counts))
    weights = counts / np.minimum(threshold * lengths, 1)
    columns = *parts, (weights - counts + 1) ** 0.5, weights / (weights - counts + 1)
    runs = ([column[at : at + step] for column in columns] for at in range(0, len(rows), step))
    return merge_pairwise((function(*run) for run in runs), add)
