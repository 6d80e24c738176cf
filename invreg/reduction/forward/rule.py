"""A forward fit's predictions for rows of the predictors, on the response's own scale."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from invreg.core.arrays import Array
from invreg.core.rows import LocalRows
from invreg.reduction.common.variables import predictor_rows
from invreg.reduction.forward.batches import Batch, Scaling
from invreg.reduction.forward.hazard import Hazard
from invreg.reduction.forward.outcome import FEWEST_IN_GROUP, Outcome, forward_of
from invreg.reduction.forward.prediction import Average, build_predictor
from invreg.reduction.forward.problem import CHUNK
from invreg.sample.local import LocalSample

OF_ROW = ["obs_ci_lower", "obs_ci_upper"]


@dataclass(frozen=True, eq=False)
class Rule:
    """Functions of the predictors' rows. It holds none, so Dask may send it to workers."""

    predictor: Average
    scaling: Scaling
    outcome: Outcome

    @property
    def labels(self) -> Any:
        """The name of the mean, or of its columns."""
        outcome = self.outcome
        if outcome.n_classes > 2:
            return list(outcome.levels or ())
        return list(outcome.names) if len(outcome.names) > 1 else outcome.names[0]

    def _stack(self, rows: LocalRows, function: Callable[[Batch], Array]) -> Array:
        results = []
        for block in rows.blocks(self.scaling.origin[: rows.columns.width], CHUNK):
            z = self.scaling.predictors(block.values, block.strata)
            results.append(function(Batch(z, z[:0], None, block.strata, len(self.scaling.means))))
        return np.concatenate(results)

    @property
    def _units(self) -> Array:
        """What a fitted value is multiplied by, on its way to the response's scale."""
        outcome = self.outcome
        if outcome.levels is None:
            return self.scaling.spreads[len(self.scaling.whitener) :]
        return np.ones(1) if outcome.categorical else outcome.highs - outcome.lows

    def _rescaled(self, values: Array, batch: Batch) -> Array:
        """From columns × rows as fitted, to rows × columns of the response, or of its median."""
        if isinstance(loss := self.predictor.loss, Hazard):
            return loss.time_at(values.T + loss.error_quantile(0.5))
        outcome, scaling, p = self.outcome, self.scaling, len(self.scaling.whitener)
        values = values.T * self._units
        if outcome.levels is not None:
            return values if outcome.categorical else values + outcome.lows
        values += scaling.means[0 if batch.strata is None else batch.strata, p:]
        return outcome.within_limits(values + scaling.origin[p:])

    def mean(self, rows: LocalRows) -> Array:
        values = self._stack(rows, lambda batch: self._rescaled(self.predictor.mean(batch), batch))
        return values[:, 0] if values.shape[1] == 1 else values

    def probabilities(self, rows: LocalRows) -> Array:
        values = self._stack(rows, lambda batch: self.predictor.mean(batch).T)
        return np.hstack([1 - values, values]) if values.shape[1] == 1 else values

    def classes(self, rows: LocalRows) -> Array:
        levels = np.asarray(pd.Index(list(self.outcome.levels or ()), tupleize_cols=False))
        return np.asarray(levels[self.probabilities(rows).argmax(axis=1)])

    def survival(self, rows: LocalRows, times: Array) -> Array:
        """Rows × times: the probability of outliving each."""
        loss = self.predictor.loss
        assert isinstance(loss, Hazard)
        eta = self._stack(rows, lambda batch: self.predictor.mean(batch).T)
        return np.where(times > 0, np.exp(loss.log_survival(np.maximum(times, 1e-300), eta)), 1.0)

    @property
    def columns(self) -> list[str]:
        """The figures that `intervals` gives."""
        centre = "median" if self.outcome.shortest else "mean"
        of_row = OF_ROW * (self.outcome.levels is None)
        return [centre, *(f"{centre}_{part}" for part in ("se", "ci_lower", "ci_upper")), *of_row]

    def residuals(self, sample: LocalSample) -> Array:
        if isinstance(loss := self.predictor.loss, Hazard):
            eta = self._stack(predictor_rows(sample), lambda batch: self.predictor.mean(batch)[0])
            times, events = (each.values for each in sample.values("response"))
            return np.asarray(
                events + loss.log_survival(np.maximum(times, self.outcome.shortest), eta)
            )
        mean = self.mean(predictor_rows(sample))
        if not self.outcome.categorical:
            return np.asarray(sample.columns("response").to_array().reshape(mean.shape) - mean)
        indicators = np.eye(self.outcome.n_classes)[sample.values("response")[0].values]
        return np.asarray((indicators[:, 1] if mean.ndim == 1 else indicators) - mean)

    def intervals(self, rows: LocalRows, alpha: float) -> Array:
        return self._stack(rows, partial(self._intervals, alpha=alpha))

    def _intervals(self, batch: Batch, alpha: float) -> Array:
        mean, variance = self.predictor.moments(batch)
        error, law = np.sqrt(variance), self.predictor.law
        reach, levels = (
            self.predictor.members[0].critical(alpha) * error,
            (alpha / 2, 1 - alpha / 2),
        )
        if isinstance(loss := self.predictor.loss, Hazard):
            # A new time's distance from the median, and the median's own error, add in squares.
            gaps = [loss.error_quantile(q) - loss.error_quantile(0.5) for q in levels]
            moves = [0, -reach, reach, *(np.sign(gap) * np.hypot(gap, reach) for gap in gaps)]
            centre, *limits = (self._rescaled(mean + move, batch) for move in moves)
            error = (self._rescaled(mean + error, batch) - self._rescaled(mean - error, batch)) / 2
            return np.hstack([centre, error, *limits])
        if law is None:  # A probability's interval is symmetric in its log odds.
            inner = mean.clip(1e-12, 1 - 1e-12)
            ends = [expit(logit(inner) + sign * reach / (inner * (1 - inner))) for sign in (-1, 1)]
            ends = [np.minimum(ends[0], mean), np.maximum(ends[1], mean)]
        else:
            ends = [mean - reach, mean + reach]
            ends += [mean + law.errors(batch, variance, q) for q in levels]
        centre, *limits = (self._rescaled(values, batch) for values in (mean, *ends))
        return np.stack([centre, error.T * self._units, *limits], axis=1).reshape(len(batch), -1)


def fit_mean(sample: LocalSample) -> Rule:
    """Fit the response's mean on all of a sample's few predictors, for a picture."""
    outcome, d = Outcome.of(sample, "A curve"), len(sample.sides["predictors"].names)
    forward = forward_of(sample, spread=False, outcome=outcome)
    if not outcome.shortest and not (forward.variances > 0).all():
        raise ValueError("The response is constant.")
    strata = forward.sample.strata
    if strata is not None and np.bincount(strata).min() < FEWEST_IN_GROUP:
        raise ValueError(f"Each group has its own link, and one has under {FEWEST_IN_GROUP} rows.")
    if d > forward.most_d:
        raise ValueError("There are too few rows.")
    estimate = forward.estimate(d)
    return Rule(build_predictor(forward, estimate, None), estimate.scaling, outcome)
