"""A cheap, order-sensitive checksum, for noticing edits to arrays that are not copied."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from math import isfinite

import numpy as np

from invreg.core.arrays import Array

_ROWS = 65_536
_RUN = 8_000  # Temporaries under 64 kB are reused. A Dask worker gives larger ones back at once.
_PROBE = np.sin(np.arange(1.0, _ROWS + 1) ** 2)


def checksum(values: Array) -> tuple[bytes, bool]:
    """Return a digest of a numeric array, and whether its values are certainly all finite.

    One reading of the memory gives both. `einsum` does the sums because, unlike BLAS, it rounds
    in the same way whatever the number of threads.
    """
    matrix = values[:, None] if values.ndim == 1 else values
    digest, finite = [], True
    for start in range(0, len(matrix), _ROWS):
        run = matrix[start : start + _ROWS]
        sums = np.einsum("i,ij->j", _PROBE[: len(run)], run)
        if not isfinite(sum(sums.tolist())):
            finite, gaps = False, ~np.isfinite(sums)
            filled = np.where(np.isfinite(run[:, gaps]), run[:, gaps], _PROBE[0])
            sums[gaps] = np.einsum("i,ij->j", _PROBE[: len(run)], filled)
        digest.append(sums.tobytes())
    return b"".join(digest), finite


def scramble(keys: Array, rounds: int = 2) -> Array:
    """Map 64-bit integers, in place and one to one, on to integers that look random."""
    for _ in range(rounds):
        keys *= np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(32)
    return keys


def row_hashes(columns: Iterable[Array]) -> Array:
    """Return 64 bits for each row, which are equal where all the columns are, as floats."""
    bits = ((column + 0.0).view(np.uint64) for column in columns)
    return reduce(lambda hashes, own: scramble(scramble(hashes, 1) ^ own), bits)


def paired_checksums(columns: Iterable[Array], used: Array | None) -> list[int]:
    """Return a checksum of each column of 8-byte values, in the rows `used` (None for all).

    Each is Σ value × hash of the first column, modulo 2⁶⁴. So it notices rows that are paired
    anew, ignores their order, and adds up over any division of them.
    """
    bits = [column.view(np.uint64) for column in columns]
    sums, scratch = np.zeros(len(bits), np.uint64), np.empty(_RUN, np.uint64)
    mask = None if used is None else np.bincount(used, minlength=len(bits[0])).view(np.uint64)
    for start in range(0, len(bits[0]), _RUN):
        run = slice(start, start + _RUN)
        keys = scramble(bits[0][run] + np.uint64(1))
        keys |= np.uint64(1)
        if mask is not None:
            keys *= mask[run]
        folded, own = scratch[: len(keys)], np.empty_like(sums)
        for at, column in enumerate(bits):
            # Signs and exponents are folded down, or their changes would cancel in pairs.
            np.right_shift(column[run], np.uint64(32), out=folded)
            own[at] = np.bitwise_xor(folded, column[run], out=folded) @ keys
        sums += own
    return list(map(int, sums))


@dataclass(frozen=True, eq=False)
class Guard:
    """A caller's array and its checksum at the time when the model was built."""

    name: str
    values: Array
    digest: bytes

    def check(self) -> None:
        """Raise if the array has been edited since."""
        if checksum(self.values)[0] != self.digest:
            raise RuntimeError(
                f"'{self.name}' was changed after the model was built. Large data is not copied, "
                "and this step reads the rows again. Fit again, or fit on a copy of the data."
            )
