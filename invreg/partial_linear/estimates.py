"""The two ends of a path: the fits without and with the added terms, and their covariances."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtri, stdtrit

from invreg.core.arguments import check_alpha
from invreg.core.arrays import Array
from invreg.core.rows import Block, Rows
from invreg.core.saving import saved
from invreg.partial_linear.covariance import (
    Errors,
    Pair,
    SandwichSums,
    classical_errors,
    robust_errors,
    sandwich_sums,
)
from invreg.partial_linear.least_squares import LocalFit
from invreg.partial_linear.straightness import GainSums, gain_moments, gain_sums


@saved("local estimates")
@dataclass(frozen=True, eq=False)
class Estimates:
    """Nested fits on the same rows. With no added terms, they are one and the same."""

    start: LocalFit
    end: LocalFit
    errors: tuple[Errors, ...]
    """Of the start with itself, of the start with the end, and of the end with itself."""
    gains: tuple[tuple[float, float], ...]
    """Under a robust covariance, the `gain_moments` of the start and of the end."""
    cov_type: str
    use_t: bool

    @staticmethod
    def of(
        end: LocalFit, n_added: int, cov_type: str, use_t: bool, rows: Callable[[], Rows]
    ) -> "Estimates":
        """Take the last `n_added` columns of `end` as added. Only a sandwich reads the rows."""
        start = end.leading(end.rank - n_added) if n_added else end
        if cov_type == "nonrobust":
            errors = [classical_errors(start), *[classical_errors(end)] * 2]
            return Estimates(start, end, tuple(errors), (), cov_type, use_t)
        pairs = [(start, start), (start, end), (end, end)] if n_added else [(end, end)]
        tested = [(fit, fit.straightened()) for fit, other in pairs if fit is other]
        take = partial(_robust_sums, pairs=pairs, tested=tested, cov_type=cov_type)
        gains, sandwiches = rows().reduce(take, origin=end.lines.block_origin)
        errors = [robust_errors(sums, end.lines) for sums in sandwiches] * (3 // len(pairs))
        moments = [gain_moments(sums, *fits) for sums, fits in zip(gains, tested, strict=True)]
        return Estimates(start, end, tuple(errors), tuple(moments), cov_type, use_t)

    def at_start(self) -> "Estimates":
        return replace(self, end=self.start, errors=self.errors[:1] * 3, gains=self.gains[:1])

    def at_end(self) -> "Estimates":
        return replace(self, start=self.end, errors=self.errors[-1:] * 3, gains=self.gains[-1:])

    def level_covariances(self, at_means: bool) -> Array:
        """For each of `errors`, a row of the levels' covariances."""
        pairs = (self.start, self.start), (self.start, self.end), (self.end, self.end)
        return np.array(
            [e.of_levels(*pair, at_means) for e, pair in zip(self.errors, pairs, strict=True)]
        )

    def critical_value(self, fit: LocalFit, alpha: float) -> float:
        """How many standard errors a 1 − `alpha` interval reaches to each side."""
        check_alpha(alpha)
        return -float(stdtrit(fit.df_resid, alpha / 2) if self.use_t else ndtri(alpha / 2))


def _robust_sums(
    block: Block, pairs: Sequence[Pair], tested: Sequence[Pair], cov_type: str
) -> tuple[tuple[GainSums, ...], tuple[SandwichSums, ...]]:
    gains = tuple(gain_sums(block, *fits) for fits in tested)  # First: the sandwich overwrites it.
    return gains, sandwich_sums(block, pairs, cov_type)


def blend(start: Array, end: Array, lambdas: Array | float) -> Array:
    """Go in a straight line from `start` to `end`, with a row for each of several `lambdas`."""
    blended: Array = np.stack([1 - np.asarray(lambdas), lambdas], axis=-1) @ np.stack([start, end])
    return blended


def blended_spread(covariances: Array, lambdas: Array | float) -> Array:
    """The standard deviation of a blend, from the three covariances of its ends."""
    late = np.asarray(lambdas)
    shares = np.stack([(1 - late) ** 2, 2 * late * (1 - late), late**2], axis=-1)
    spread: Array = np.sqrt(np.maximum(shares @ covariances, 0))
    return spread
