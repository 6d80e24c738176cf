"""The size of the errors, as a second index model on the first one's curves."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from invreg.core.arrays import Array
from invreg.core.saving import saved
from invreg.forward.index import IndexPredictor, Tilting
from invreg.forward.search import Search
from invreg.smooth.families import Scale
from invreg.smooth.observations import Observations

_NORMAL_SCORES = np.linspace(-4, 4, 81)
_FLOOR = 0.02
"""This share of the mean size is added to each, so that ties cannot make a size of 0."""


@dataclass(frozen=True, eq=False)
class Sizes:
    """Turns rows into those of the spread's model: its response is the size of a residual e.

    That is |e| - skew × e. With skewed errors |e| alone would follow any error in the mean, and
    seem to confirm its chance direction.
    """

    mean: IndexPredictor
    shapes: Array
    skew: Array
    floor: Array

    @staticmethod
    def of(mean: Tilting, rows: Observations) -> "Sizes":
        shares = rows.case_weights / rows.case_weights.sum()
        residuals = rows.response - mean.eta(rows)
        usual = shares @ abs(residuals) + 1e-9 * rows.response.std(axis=0) + 1e-150
        skew = (shares @ np.tanh(1e3 * residuals / usual)).clip(-0.5, 0.5)
        return Sizes(mean.plain(), mean.shapes, skew, _FLOOR * usual)

    def __call__(self, rows: Observations) -> Observations:
        residuals = rows.response - self.mean.eta(rows)
        sizes = abs(residuals) - self.skew * residuals + self.floor
        return replace(
            rows, values=rows.values @ self.shapes, response=sizes, offset=None, precisions=None
        )

    def search(self, of_mean: Search) -> Search:
        held, features = self.shapes.T @ self.mean.weights, of_mean.features.straight
        return Search(
            self(of_mean.rows), features, Scale(), 0 * of_mean.prior, of_mean.n_strata, held=held
        )


@saved("error law")
@dataclass(frozen=True, eq=False)
class ErrorLaw:
    """The distribution of a new row's error: one shape, times a size that follows the indices."""

    predictor: IndexPredictor
    """Of the size's logarithm, from the same features as the mean."""
    limits: Array
    """2 × responses: the range of that among the rows, to which it is held."""
    quantiles: Array
    """`_NORMAL_SCORES` × responses, of the error over its standard deviation."""
    deviations: Array
    """The standard deviation of an error of size 1."""

    @staticmethod
    def of(
        predictor: IndexPredictor, rows: Observations, residuals: Array, kept: float
    ) -> "ErrorLaw":
        """The `residuals` have kept this share of the errors' variance."""
        logs, weights = predictor.eta(replace(rows, offset=None)), rows.case_weights
        scaled = residuals / np.exp(logs) / np.sqrt(kept)
        deviations = np.sqrt(weights @ scaled**2 / weights.sum()) + 1e-150
        quantiles = np.column_stack([_quantiles(each, weights) for each in (scaled / deviations).T])
        return ErrorLaw(
            predictor, np.array([logs.min(axis=0), logs.max(axis=0)]), quantiles, deviations
        )

    def deviation(self, rows: Observations) -> Array:
        """The standard deviation of each row's errors."""
        logs = self.predictor.eta(replace(rows, offset=None)).clip(*self.limits)
        return np.asarray(self.deviations * np.exp(logs))

    def errors(self, rows: Observations, mean_errors: Array, level: float) -> Array:
        """A quantile of each row's response less its prediction, which has `mean_errors`."""
        score = ndtri(level)
        beyond = max(abs(score) / _NORMAL_SCORES[-1], 1)
        points = [beyond * np.interp(score, _NORMAL_SCORES, each) for each in self.quantiles.T]
        return np.asarray(
            np.sign(points) * np.hypot(points * self.deviation(rows), score * mean_errors)
        )


def _quantiles(values: Array, weights: Array) -> Array:
    """The i-th of n values has i / (n + 1) below it. Past the ends the tails are normal."""
    order = np.argsort(values)
    values, weights = values[order], weights[order]
    scores = ndtri((weights.cumsum() - weights / 2 + 0.5) / (weights.sum() + 1))
    inside = _NORMAL_SCORES.clip(scores[0], scores[-1])
    return np.asarray(np.interp(inside, scores, values) + _NORMAL_SCORES - inside)
