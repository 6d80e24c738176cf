"""The default test of dimension for the first-moment methods.

One pass takes the rows' leverages, and one more is made for each d that they do not settle.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import chdtrc

from invreg.core.arrays import Array
from invreg.core.resampling import N_RESAMPLES, Seed
from invreg.core.rows import Block, Rows
from invreg.reduction.analysis.reduction import Row
from invreg.reduction.common.canonical import Canonical
from invreg.reduction.common.variates import Variates
from invreg.reduction.first_moment import few_rows
from invreg.stats.chisquare import scaled_chi2
from invreg.stats.leverage import leverage_sums, one_minus_leverage, unshrunk_mean
from invreg.stats.quadratic_form import QuadraticForm, squares

# Rows above this leverage are noted, among which are those of any rare class.
_HIGH_LEVERAGE = 1 / (few_rows.RARE + 0.5)


@dataclass(frozen=True, eq=False)
class Leverages:
    """What one pass learns for every d."""

    nrows: int
    weight_squares: float
    own: Array
    """Σ hᵢ fᵢfᵢ': the part of the basis's fitted cross-products that fits a row to itself."""
    positions: Array
    """Of the rows with high leverage in the basis."""
    values: Array
    signatures: Array
    """Equal for cases with the same values of the basis. A counted row has it twice."""

    @staticmethod
    def of(block: Block, variates: Variates) -> "Leverages":
        x, f, intercept = variates.orthonormal(block)
        leverage = intercept + f.squares()
        weights, counts = block.each_weight, block.counts
        high = np.flatnonzero(leverage > _HIGH_LEVERAGE * np.minimum(weights, 1))
        signatures = np.empty(0) if variates.coded else f.values[high].sum(axis=1)
        if counts is not None and not variates.coded:
            signatures = signatures.repeat(1 + (counts[high] > 1))
        own = f.scatter(squares(x) if counts is None else squares(x) * counts)
        weight_squares = float(weights @ block.case_weights)
        return Leverages(len(x), weight_squares, own, high, leverage[high], signatures)

    def __add__(self, later: "Leverages") -> "Leverages":
        return Leverages(
            self.nrows + later.nrows,
            self.weight_squares + later.weight_squares,
            self.own + later.own,
            np.concatenate([self.positions, later.positions + self.nrows]),
            np.concatenate([self.values, later.values]),
            np.concatenate([self.signatures, later.signatures]),
        )


@dataclass(frozen=True, eq=False)
class RobustTest:
    """Tests that allow non-constant covariance, heavy tails and weights."""

    rows: Rows
    canonical: Canonical
    variates: Variates
    sliced_response: Callable[[], Array | None]
    """Reads the one numeric response that was cut into the codes, if there is one."""

    @cached_property
    def leverages(self) -> Leverages:
        take = partial(Leverages.of, variates=self.variates)
        return self.rows.reduce(take, origin=self.variates.origin)

    @cached_property
    def _own(self) -> Array:
        own, table = self.leverages.own, self.variates.table
        return own if table is None else (table.T * own) @ table

    @cached_property
    def _jackknifed(self) -> Array:
        """The *jackknifed split*: eigenvectors of B'(P - diag P) B, for basis B and hat matrix P.

        Those of B'PB turn towards the noisiest rows, and so leave some signal behind.
        """
        cross = self.variates.cross
        return np.linalg.eigh(cross.T @ cross - self._own)[1][:, ::-1]

    def split(self, d: int) -> Variates:
        """Return variates of which the first `d` on each side hold the signal."""
        if d == 0:
            return self.variates
        left = np.linalg.qr(self.variates.cross @ self._jackknifed[:, :d], mode="complete")[0]
        return self.variates.rotate(left, self._jackknifed)

    def test(self, d: int) -> Row:
        """Return the statistic, its degrees of freedom and the p-value."""
        result = self._moment_test(d)
        if d > 0 or result[2] < 1 / (N_RESAMPLES + 1) or not self.has_few_rows:
            return result
        if few_rows.can_permute(self.rows.nobs, self.variates):
            return self.permute()
        bound = few_rows.independence_bound(self.rows, self.canonical, self.variates, self._own)
        return result[0], result[1], min(result[2], bound)

    def permute(self, n_resamples: int = N_RESAMPLES, rng: Seed = 0) -> Row:
        """Test d = 0 as independence, by permutation."""
        few = few_rows.can_permute(self.rows.nobs, self.variates)
        response = self.sliced_response() if few else None
        return few_rows.bartlett_permutation(
            self.rows, self.canonical, self.variates, response, n_resamples, rng
        )

    def upper_bound(self, d: int) -> float:
        """Return an upper bound on a small p-value, from the leverages alone."""
        trailing = self._jackknifed[:, d:]
        least = one_minus_leverage(self.leverages.values.max(initial=_HIGH_LEVERAGE))
        most = ((self._own @ trailing) * trailing).sum()
        statistic = (self.canonical.correlations[d:] ** 2).sum()
        # One degree of freedom gives the longest tail that the mean allows.
        return float(chdtrc(1, statistic * least**2 / max(most, 1e-300)))

    @cached_property
    def has_few_rows(self) -> bool:
        """Whether a plain signal could rest on too few rows to estimate its variance from."""
        if self.variates.coded:
            rare = self.canonical.compressed.counts.min() <= few_rows.RARE
        else:
            signatures = np.sort(self.leverages.signatures)
            rare = (np.diff(signatures) < 1e-10).any()
        effective = self.rows.nobs**2 / self.leverages.weight_squares - self.canonical.n_strata
        return bool(rare) or few_rows.is_small(effective, *self.variates.cross.shape)

    def _moment_test(self, d: int) -> Row:
        variates = self.split(d)
        trailing, table = variates.cross[d:, d:], variates.table
        table = None if table is None else table[:, d:]
        form = QuadraticForm.plan(self.rows.nobs, len(trailing), trailing.shape[1], table)
        take = partial(_block_sums, variates=variates, d=d, form=form)
        mean, sums = self.rows.reduce(take, origin=variates.origin)
        test = scaled_chi2((trailing**2).sum(), unshrunk_mean(mean), form.moments(sums)[1])
        return tuple(map(float, test))


def _block_sums(block: Block, variates: Variates, d: int, form: QuadraticForm) -> tuple[Any, ...]:
    x, f, intercept = variates.orthonormal(block)
    u, v, leverage = x[:, d:], f.columns(d), intercept + f.columns(0, d).squares()
    a, b = squares(u), v.squares()
    return leverage_sums(a, b, leverage, block.counts), form.sums(u, v, block.counts, a * b)
