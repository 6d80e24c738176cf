"""A cheap, order-sensitive checksum, for noticing edits to arrays that are not copied."""

from dataclasses import dataclass

import numpy as np

from invreg.core.arrays import Array

_ROWS = 16_384
_PROBE = np.sin(np.arange(1.0, _ROWS + 1) ** 2)
_ODD_PROBE = _PROBE.view(np.uint64) | np.uint64(1)


def checksum(values: Array) -> tuple[bytes, bool]:
    """Return a digest of a numeric array, and whether its values are certainly all finite.

    One reading of the memory gives both. `einsum` does the sums because, unlike BLAS, it rounds
    in the same way whatever the number of threads.
    """
    if values.dtype == np.float64:
        with np.errstate(all="ignore"):
            sums = _probe(values, _PROBE)
        if np.isfinite(sums).all():
            return sums.tobytes(), True
    bits = values.view(f"u{values.itemsize}")
    return _probe(bits, _ODD_PROBE.astype(bits.dtype)).tobytes(), values.dtype.kind != "f"


def _probe(values: Array, probe: Array) -> Array:
    """Multiply each run of `_ROWS` rows by the probe, and stack the products."""
    runs, rest = divmod(len(values), _ROWS)
    whole = values[: runs * _ROWS].reshape(runs, _ROWS, *values.shape[1:])
    last = np.einsum("i,i...->...", probe[:rest], values[runs * _ROWS :])
    return np.append(np.einsum("i,ri...->r...", probe, whole), last)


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
