"""The two ends of a path: the fits without and with the added terms, and their covariances."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
from scipy.special import ndtri, stdtrit

from invreg.core.arrays import Array
from invreg.core.rows import Rows
from invreg.core.saving import saved
from invreg.partial_linear.covariance import Errors, classical_errors, robust_errors
from invreg.partial_linear.least_squares import LocalFit


@saved("local estimates")
@dataclass(frozen=True, eq=False)
class Estimates:
    """Nested fits on the same rows. With no added terms, they are one and the same."""

    start: LocalFit
    end: LocalFit
    errors: tuple[Errors, ...]
    """Of the start with itself, of the start with the end, and of the end with itself."""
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
        elif n_added:
            errors = robust_errors(rows(), [(start, start), (start, end), (end, end)], cov_type)
        else:
            errors = robust_errors(rows(), [(end, end)], cov_type) * 3
        return Estimates(start, end, tuple(errors), cov_type, use_t)

    def at_start(self) -> "Estimates":
        return replace(self, end=self.start, errors=self.errors[:1] * 3)

    def at_end(self) -> "Estimates":
        return replace(self, start=self.end, errors=self.errors[-1:] * 3)

    def level_covariances(self, at_means: bool) -> Array:
        """For each of `errors`, a row of the levels' covariances."""
        pairs = (self.start, self.start), (self.start, self.end), (self.end, self.end)
        return np.array(
            [e.of_levels(*pair, at_means) for e, pair in zip(self.errors, pairs, strict=True)]
        )

    def critical_value(self, fit: LocalFit, alpha: float) -> float:
        """How many standard errors a 1 − `alpha` interval reaches to each side."""
        if not isinstance(alpha, Real) or not 0 < alpha < 1:
            raise ValueError(
                f"alpha must lie between 0 and 1, such as 0.05 for 95% intervals, not {alpha!r}."
            )
        return -float(stdtrit(fit.df_resid, alpha / 2) if self.use_t else ndtri(alpha / 2))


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
