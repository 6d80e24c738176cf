"""Survival curves and their quantiles, from a fit of the hazard.

Nothing is predicted past the follow-up: a curve is NaN there, and a quantile that it has not
reached by then is infinite.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from invreg.core.arrays import Array
from invreg.core.saving import saved
from invreg.smooth.design import Design
from invreg.smooth.fit import Fit, Predictor
from invreg.smooth.hazard import Hazard, RiskSets, strata_of
from invreg.smooth.observations import Observations, Source
from invreg.smooth.prediction import Estimate, critical
from invreg.smooth.units import UnitSums

_MOST_STAGES, _FEWEST_IN_STAGE = 30, 5
"""In a stratum, and the events in each."""


@saved("baseline")
@dataclass(frozen=True, eq=False)
class Baseline:
    """The cumulative hazard Λ at η = 0. Tables are strata × steps, and start before any time."""

    times: Array
    cumulative: Array
    variances: Array
    """Of log Λ, if the coefficients were known."""
    means: Array
    """Stages × coefficients: the mean gradient of η among those at risk, up to the stage's end."""
    stages: Array
    """That of each step. The means at every step would give away each row that leaves."""
    ends: Array
    """The longest follow-up in each stratum."""

    @staticmethod
    def of(
        fit: Fit[Any], rows: Source, ends: Array, coordinates: Array | None = None
    ) -> "Baseline":
        """`coordinates` turns the fit's gradient into the one that its `Estimate` has."""
        hazard, risk_sets = fit.family, fit.equations.centring
        assert isinstance(hazard, Hazard) and isinstance(risk_sets, RiskSets)
        hazard = hazard.profiled(rows, fit.estimate.eta)
        cumulative, variances = (hazard.efron[at].cumsum(axis=1) for at in (0, 2))
        # Weights and clusters raise the variance as they do that of the martingale residuals' sum.
        units, apart = rows.reduce(partial(_residual_sums, fit.estimate, hazard))
        effect = fit.equations.design_effect * max(units.middle[0, 0] / (apart + 1e-300), 1)
        divisor = np.where(cumulative > 0, cumulative, np.inf)
        means = (
            risk_sets.cumulative()
            / risk_sets.hazard.efron[0].cumsum(axis=1).clip(1e-300)[..., None]
        )
        stages, last = _stages(hazard.efron[6])
        means = means.reshape(stages.size, -1)[last]
        means = means if coordinates is None else means @ coordinates
        variances = effect * variances / divisor**2
        return Baseline(hazard.times, cumulative, variances, means, stages, ends)

    def _strata(self, rows: Observations) -> Array:
        return strata_of(rows, len(self.ends))

    def _errors(self, estimate: Estimate, x: Array, strata: Array, steps: Array) -> Array:
        """Return the standard error of each row's log Λ at a step, and its df (Tsiatis, 1981)."""
        means = self.means[self.stages[strata, steps]]
        variances, df = estimate.covariance.variances(Design.of(x - means))
        total = variances + self.variances[strata, steps]
        # By Satterthwaite's rule, with the baseline's own variance taken as known.
        return np.array([np.sqrt(total), df / ((variances / (total + 1e-300)) ** 2).clip(1e-6)])

    def survival(
        self, estimate: Estimate, rows: Observations, times: Array, alpha: float | None = None
    ) -> Array:
        """Return figures × rows × times: the probability of outliving each time.

        With `alpha` there follow its standard error, and the ends of an interval on the log of Λ.
        """
        strata, steps = self._strata(rows), self.times.searchsorted(times, "right")
        hazards = estimate.mean(rows) * self.cumulative[strata[:, None], steps]
        hazards[times > self.ends[strata, None]] = np.nan
        if alpha is None:
            return np.asarray(np.exp(-hazards)[None])
        x = estimate.linearise(rows)[2][0].to_array()
        errors, df = np.stack([self._errors(estimate, x, strata, at) for at in steps], axis=2)
        factor = np.exp(np.minimum(critical(df, alpha) * errors, 300))
        middle, lower, upper = (np.exp(-hazards * each) for each in (1, factor, 1 / factor))
        return np.array([middle, middle * hazards * errors, lower, upper])

    def _steps(self, hazards: Array, strata: Array) -> Array:
        """The first step at which each row's baseline reaches a value, or one past the last."""
        steps = np.empty(len(strata), np.intp)
        for stratum in np.unique(strata):
            own = strata == stratum
            steps[own] = self.cumulative[stratum].searchsorted(hazards[own]).clip(1)
        return steps

    def _time(self, hazards: Array, strata: Array) -> Array:
        return np.asarray(np.append(self.times, np.inf)[self._steps(hazards, strata) - 1])

    def quantile(self, ratios: Array, rows: Observations, share: float = 0.5) -> Array:
        """The time by which a share of such rows have had the event, for these hazard ratios."""
        return self._time(-np.log1p(-share) / ratios, self._strata(rows))

    def intervals(self, estimate: Estimate, rows: Observations, alpha: float) -> list[Array]:
        """Return the median, its standard error, its interval, and that for a new row's time."""
        strata, ratios = self._strata(rows), estimate.mean(rows)[:, 0]
        steps = self._steps(np.log(2) / ratios, strata).clip(max=len(self.times))
        errors, df = self._errors(
            estimate, estimate.linearise(rows)[2][0].to_array(), strata, steps
        )
        reach = critical(df, alpha) * errors
        # A new time's distance from the median on the log of Λ, and the error, add in squares.
        gaps = np.log(np.log([1 - alpha / 2, alpha / 2]) / np.log(0.5))
        moves = [0, -reach, reach, *(np.sign(gap) * np.hypot(gap, reach) for gap in gaps)]
        hazards = (np.log(2) / ratios * np.exp(np.clip(move, -300, 300)) for move in moves)
        median, lower, upper, *new = (self._time(each, strata) for each in hazards)
        width = np.where(np.isfinite(upper), upper, np.nan) - lower
        return [median, width / (2 * critical(df, alpha)), lower, upper, *new]

    def residuals(self, ratios: Array, rows: Observations) -> Array:
        """The martingale residuals: each row's event, less its cumulative hazard."""
        time, event, entry = rows.response.T
        steps = Hazard(self.times).steps(time, event, entry)
        before, last = (self.cumulative[self._strata(rows), at] for at in steps)
        return np.asarray(event - ratios * (last - before))


def _stages(events: Array) -> tuple[Array, Array]:
    """Join each stratum's steps into runs of about equal events. Also return the last of each."""
    totals = events.sum(axis=1, keepdims=True)
    counts = (totals / _FEWEST_IN_STAGE + 1e-9).astype(np.intp).clip(1, _MOST_STAGES)
    before = (events.cumsum(axis=1) - events) / totals.clip(1e-300)
    own = np.minimum((before * counts + 1e-9).astype(np.intp), counts - 1)
    # Steps before a stratum's first event, or after its last, join the stage beside them.
    own = np.maximum.accumulate(own * (events > 0), axis=1)
    stages = np.unique(own + _MOST_STAGES * np.arange(len(own))[:, None], return_inverse=True)[1]
    return stages.reshape(own.shape), np.bincount(stages.ravel()).cumsum() - 1


def _residual_sums(
    predictor: Predictor, hazard: Hazard, rows: Observations
) -> tuple[UnitSums, float]:
    residuals = hazard.working(rows, predictor.eta(rows))[0][:, 0]
    apart = float((rows.case_weights * rows.each_weight) @ residuals**2)
    return UnitSums.of(rows, Design.of(np.ones((len(rows), 1))), residuals), apart
