"""A cheap, order-sensitive checksum, for noticing edits to arrays that are not copied."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from invreg.core.arrays import Array

_ROWS = 16_384
_PROBE = np.sin(np.arange(1.0, _ROWS + 1) ** 2)


def checksum(values: Array) -> tuple[bytes, bool]:
    """Return a digest of a numeric array, and whether its values are certainly all finite.

    One reading of the memory gives both. `einsum` does the sums because, unlike BLAS, it rounds
    in the same way whatever the number of threads.
    """
    matrix = values[:, None] if values.ndim == 1 else values
    runs, rest = divmod(len(matrix), _ROWS)
    whole = matrix[: runs * _ROWS].reshape(runs, _ROWS, matrix.shape[1])
    with np.errstate(all="ignore"):
        last = np.einsum("i,ij->j", _PROBE[:rest], matrix[runs * _ROWS :])
        sums = np.vstack([np.einsum("i,rij->rj", _PROBE, whole), last])
        gaps = np.argwhere(~np.isfinite(sums)).tolist()
        for run, column in gaps:
            part = matrix[run * _ROWS : (run + 1) * _ROWS, column]
            filled = np.where(np.isfinite(part), part, _PROBE[0])
            sums[run, column] = np.einsum("i,i", _PROBE[: len(part)], filled)
    return sums.tobytes(), not gaps


def unordered_checksum(columns: Sequence[Array], nrows: int) -> int:
    """Hash each row across the columns, and add up the hashes."""
    hashes, shifted = np.ones(nrows, dtype=np.uint64), np.empty(nrows, dtype=np.uint64)
    for column in columns:
        hashes += column.view(f"u{column.itemsize}")
        hashes ^= np.right_shift(hashes, np.uint64(32), out=shifted)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
    return int((hashes ^ (hashes >> np.uint64(32))).sum())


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
