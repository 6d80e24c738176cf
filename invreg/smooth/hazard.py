"""Cox's proportional hazards as a family, with Efron's (1977) likelihood for tied times.

The response has three columns: the time, whether it is an event, and the time of entry. η is the
log of the hazard ratio, and each stratum has a baseline of its own. Given η, the baseline is
profiled out, and a row is then a Poisson count whose mean is its cumulative hazard.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import xlogy

from invreg.core.arrays import Array
from invreg.core.cases import Cases
from invreg.core.saving import saved
from invreg.smooth.design import Design
from invreg.smooth.families import Centring, Eta, Family, Part
from invreg.smooth.observations import Observations, Source

MOST_TIMES = 1_000
"""Steps in a baseline. With more distinct times of events, neighbours count as tied."""
_MOST_STEPS = 10_000
"""The same over all the strata."""
_MOST_TIED = 64
"""Efron's sum has a term for each tied event. Past this many, a term stands for several."""
_REACH = 200.0
"""Beyond this η, the square of a hazard ratio would overflow."""


def strata_of(rows: Observations, n_strata: int) -> Array:
    """Each row's baseline. With only one, the rows' strata may serve something else."""
    return np.zeros(len(rows), np.intp) if n_strata == 1 else np.asarray(rows.strata, np.intp)


@saved("hazard")
@dataclass(frozen=True, eq=False)
class Hazard(Family):
    """The partial likelihood. Its tables are strata × times, with a first column for no time."""

    times: Array
    """Where the baselines step. An event counts at the first of these that is not before it."""
    n_strata: int = 1
    efron: Array = field(default_factory=lambda: np.empty(0))
    """7 × strata × times. With R and D the risk at a time and that of its events, and f the share
    of those that have gone: the sums over them of (1, f) / (R - fD) and of (1, f, f²) / (R - fD)²,
    the mean of log(R - fD), and their weight."""

    dispersion = 1.0
    is_bounded = True

    @staticmethod
    def learn(times: Array, events: Array, n_strata: int, cases: Cases) -> "Hazard":
        """Lay the steps at the events' times."""
        most, own = min(MOST_TIMES, _MOST_STEPS // n_strata), times[events > 0]
        steps = cases.distinct(own, most)
        if len(steps) > most:
            steps = cases.distinct_quantiles(own, np.arange(1, most + 1) / most)
        return Hazard(np.asarray(steps, dtype=float), n_strata)

    def link(self, mean: Array) -> Array:
        return np.asarray(np.log(mean))

    def mean(self, eta: Array) -> Array:
        """The hazard ratio."""
        return np.asarray(np.exp(eta.clip(-_REACH, _REACH)))

    slope = mean

    def variance(self, mean: Array) -> Array:
        return mean

    def deviance(self, response: Array, mean: Array) -> Array:
        """That of an event's indicator, beside its cumulative hazard."""
        return np.asarray(2 * (mean - response - xlogy(response, mean)))

    def expected(self, rows: Observations) -> Array:
        return rows.response[:, 1:2]

    def start(self, rows: Source) -> Array:
        return np.zeros(1)

    @property
    def _shape(self) -> tuple[int, int]:
        return self.n_strata, len(self.times) + 1

    def steps(self, time: Array, event: Array, entry: Array) -> tuple[Array, Array]:
        """Return the number of steps before each row is at risk, and before it no longer is."""
        # Rounding must not part a time from the step that was laid at it.
        margin = 1e-12 * abs(self.times).max()
        last = np.where(
            event > 0,
            (self.times.searchsorted(time - margin) + 1).clip(max=len(self.times)),
            self.times.searchsorted(time + margin),
        )
        return np.minimum(self.times.searchsorted(entry + margin), last - (event > 0)), last

    def _cells(self, rows: Observations) -> tuple[Array, Array, Array]:
        """Return `steps` as positions in the tables, and the events."""
        before, last = self.steps(*rows.response.T)
        first = strata_of(rows, self.n_strata) * self._shape[1]
        return first + before, first + last, rows.response[:, 1]

    def _at_risk(self, entering: Array, leaving: Array) -> Array:
        """Turn sums by the two cells of `_cells` into sums over those at risk in each cell."""
        net = (leaving - entering).reshape(*self._shape, *leaving.shape[1:])
        return np.asarray(net[:, ::-1].cumsum(axis=1)[:, ::-1].reshape(leaving.shape))

    def _risk_sums(self, eta: Eta, rows: Observations) -> Array:
        (before, last, event), weights = self._cells(rows), rows.case_weights
        risk, size = weights * self.mean(eta(rows))[:, 0], np.prod(self._shape)
        by_last = risk, risk * event, weights * event, rows.copies * event
        sums = [np.bincount(last, each, size) for each in by_last]
        return np.array([np.bincount(before, risk, size), *sums])

    def profiled(self, rows: Source, eta: Eta) -> Self:
        entering, leaving, dying, weight, count = rows.reduce(partial(self._risk_sums, eta))
        risk, terms = np.maximum(self._at_risk(entering, leaving), dying), count.clip(0, _MOST_TIED)
        cell = np.arange(len(count)).repeat(terms.astype(np.intp))
        gone = (np.arange(len(cell)) - cell.searchsorted(cell) + 0.5) / terms[cell]
        gone -= 0.5 / count[cell]
        left = risk[cell] - gone * dying[cell]
        each = 1 / left, gone / left, left**-2, gone / left**2, (gone / left) ** 2, np.log(left)
        means = np.array([np.bincount(cell, own, len(count)) for own in each]) / terms.clip(1)
        efron = np.vstack([means[:5] * weight, means[5], weight])
        return replace(self, efron=efron.reshape(7, *self._shape))

    def exposure(self, rows: Observations) -> Array:
        """The baseline's hazard over each row's time at risk."""
        before, last, event = self._cells(rows)
        total = self.efron[0].cumsum(axis=1).ravel()
        return np.asarray(total[last] - total[before] - event * self.efron[1].ravel()[last]).clip(0)

    def misfit(self, rows: Observations, eta: Array) -> Array:
        (_, last, event), eta = self._cells(rows), eta.clip(-_REACH, _REACH)
        return np.asarray(2 * event[:, None] * (self.efron[5].ravel()[last, None] - eta))

    def working(self, rows: Observations, eta: Array) -> tuple[Array, Array]:
        expected = self.mean(eta) * self.exposure(rows)[:, None]
        return self.expected(rows) - expected, expected

    def shared(self, rows: Observations, eta: Array, parts: Sequence[Part]) -> Any:
        (before, last, event), size = self._cells(rows), int(np.prod(self._shape))
        risk, within = rows.case_weights * self.mean(eta)[:, 0], parts[0].design.sums_within
        return (
            within(before, size, risk),
            within(last, size, risk),
            within(last, size, risk * event),
        )

    def centring(self, shared: Any) -> Centring:
        entering, leaving, dying = shared
        return RiskSets(self, self._at_risk(entering, leaving), dying)


@dataclass(frozen=True, eq=False)
class RiskSets(Centring):
    """Cells × columns: Σ hazard ratio × x over the rows at risk, and over the events."""

    hazard: Hazard
    at_risk: Array
    dying: Array

    def _weighted(self, first: int) -> Array:
        """Σ (at risk - f dying) / (R - fD) ..., by two consecutive tables of `Hazard.efron`."""
        plain, times_gone = self.hazard.efron[first : first + 2].reshape(2, -1, 1)
        return np.asarray(plain * self.at_risk - times_gone * self.dying)

    @property
    def lost(self) -> Array:
        """Σ x̄ x̄' over the events, for the mean x̄ of those at risk."""
        return np.asarray(self.at_risk.T @ self._weighted(2) - self.dying.T @ self._weighted(3))

    def cumulative(self) -> Array:
        """Strata × times × columns: Σ x̄ dΛ, by which Λ falls as the coefficients rise."""
        return np.asarray(self._weighted(2).reshape(*self.hazard._shape, -1).cumsum(axis=1))

    def parts(self, rows: Observations, eta: Array, parts: Sequence[Part]) -> Sequence[Part]:
        """The score is δ (x - x̄(t)) - exp(η) ∫ (x - x̄) dΛ (Lin and Wei, 1989)."""
        hazard, (design, _, expected) = self.hazard, parts[0]
        (before, last, event), x = hazard._cells(rows), design.to_array()
        at_event = self._weighted(0)[last] / hazard.efron[6].reshape(-1, 1)[last].clip(1e-300)
        total = self.cumulative().reshape(self.dying.shape)
        over_time = total[last] - total[before] - event[:, None] * self._weighted(3)[last]
        over_time /= hazard.exposure(rows).clip(1e-300)[:, None]
        return [
            Part(Design.of(x - at_event), event, 0 * event),
            Part(Design.of(x - over_time * (expected > 0)[:, None]), -expected, expected),
        ]
