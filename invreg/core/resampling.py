"""Resamples drawn in batches, repeatably, with a progress bar for long runs."""

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from invreg.core.arguments import is_integer
from invreg.core.arrays import Array
from invreg.core.errors import NotAvailable
from invreg.core.extras import require

Seed: TypeAlias = "int | np.random.SeedSequence | np.random.Generator | None"

N_RESAMPLES = 999
MAX_RESAMPLES = 1_000_000
_BATCH_FLOATS = 2**19
_QUIET_SECONDS = 1.0


def as_generator(rng: Seed) -> np.random.Generator:
    """Return the generator that an `rng` argument stands for."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"rng must be a whole number of 0 or more, a numpy Generator or None, not {rng!r}."
        ) from None


def resample(
    batch: Callable[[np.random.Generator, int], Array],
    n_resamples: int,
    rng: Seed,
    *,
    floats_each: int | None,
    label: str,
) -> Array:
    """Stack ``batch(generator, size)`` along the first axis until there are `n_resamples`.

    `floats_each` is about how many numbers one resample holds while it is worked on. It alone
    sets the size of a batch (None for one at a time), so the same `rng` gives the same result on
    any machine. A run of over a second shows a bar named `label` in a terminal or notebook, if
    tqdm is installed.
    """
    check_count(n_resamples)
    generator = as_generator(rng)
    size = 1 if floats_each is None else max(1, _BATCH_FLOATS // max(1, floats_each))
    bar_due = time.monotonic() + _QUIET_SECONDS if _is_watched() else np.inf
    bar: Any = None
    batches = []
    with ExitStack() as open_bars:
        for done in range(0, n_resamples, size):
            if bar is None and time.monotonic() >= bar_due:
                bar = open_bars.enter_context(
                    require("tqdm", "progress").tqdm(
                        desc=label, total=n_resamples, initial=done, unit="resample", leave=False
                    )
                )
            batches.append(batch(generator, min(size, n_resamples - done)))
            if bar is not None:
                bar.update(len(batches[-1]))
    return np.concatenate(batches)


@dataclass(frozen=True, eq=False)
class Resampler:
    """All that the bootstrap needs of an estimator: its estimate under other weights."""

    units: int | Array
    """The number of independent units, or how many identical cases each unit stands for."""
    estimates: Callable[[Array], Array]
    """From resamples × units, which says how often each is drawn, to a stack of estimates."""
    floats_each: int | None = None
    """As for `resample`."""
    first_order: bool = False
    """Whether the estimates are only linear in the weights."""

    def _draw(self, generator: np.random.Generator, size: int) -> Array:
        if isinstance(self.units, int):
            return bootstrap_counts(generator, size, self.units)
        return generator.multinomial(int(self.units.sum()), self.units / self.units.sum(), size)

    def run(self, n_resamples: int, rng: Seed, label: str = "Bootstrap") -> Array:
        """Stack the resamples' estimates.

        One that cannot be fitted, as when it loses a rare class, is drawn again. If that is common,
        the others are not typical.
        """
        errors: list[ValueError] = []

        def batch(generator: np.random.Generator, size: int) -> Array:
            while 10 * len(errors) <= n_resamples:
                try:
                    return self.estimates(self._draw(generator, size))
                except NotAvailable:
                    raise
                except ValueError as error:
                    errors.append(error)
            raise ValueError(f"Over a tenth of the resamples cannot be fitted. {errors[-1]}")

        return resample(batch, n_resamples, rng, floats_each=self.floats_each, label=label)


def permutations(
    generator: np.random.Generator, size: int, n: int, strata: Array | None = None
) -> Array:
    """`size` random orders of `n` rows, as a size × n array.

    With `strata`, which must be sorted, each row stays within its own.
    """
    if strata is not None:
        return np.argsort(strata + generator.random((size, n)) / 2)
    orders = np.tile(np.arange(n, dtype=np.intp), (size, 1))
    return generator.permuted(orders, axis=1, out=orders)


def bootstrap_counts(generator: np.random.Generator, size: int, n: int) -> Array:
    """How often each of `n` rows is drawn in each of `size` resamples, for use as weights."""
    draws = generator.integers(n, size=(size, n)) + n * np.arange(size)[:, None]
    return np.bincount(draws.ravel(), minlength=size * n).reshape(size, n).astype(np.float64)


def random_signs(generator: np.random.Generator, size: int, n: int) -> Array:
    """A size × n array of ±1, the multipliers of a wild bootstrap."""
    return 2.0 * generator.integers(2, size=(size, n), dtype=np.int32) - 1.0


def resampled_pvalue(observed: ArrayLike, resampled: Array) -> Array:
    """(count + 1) / (resamples + 1), counting along the first axis those at least as large.

    A resample that differs from the observed value only by rounding counts as a tie.
    """
    value = np.asarray(observed, dtype=np.float64)
    count = np.sum(resampled >= value * (1 - 1e-9 * np.sign(value)), axis=0)
    return np.asarray((count + 1) / (len(resampled) + 1))


def check_count(n_resamples: object) -> None:
    if not is_integer(n_resamples):
        raise TypeError(f"n_resamples must be a whole number such as 999, not {n_resamples!r}.")
    if not 1 <= int(n_resamples) <= MAX_RESAMPLES:
        raise ValueError(
            f"n_resamples must be between 1 and {MAX_RESAMPLES:,}, not {int(n_resamples):,}."
        )


def check_resolution(n_resamples: int, alpha: float, tails: int) -> None:
    """Refuse so few resamples that not one of them would lie in each tail."""
    check_count(n_resamples)
    fewest = int(np.ceil(tails / alpha - 1 - 1e-9))
    if n_resamples < fewest:
        raise ValueError(
            f"{n_resamples:,} resamples are too few for alpha={alpha:g}. Use at least "
            f"n_resamples={fewest:,}."
        )


def _is_watched() -> bool:
    """Whether a bar can be drawn and someone is there to see it."""
    in_terminal = sys.stderr is not None and sys.stderr.isatty()
    return (in_terminal or "ipykernel" in sys.modules) and find_spec("tqdm") is not None
