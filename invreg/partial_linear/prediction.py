"""Predictions for new rows, and their intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from invreg.core.arrays import Array
from invreg.core.rows import Block
from invreg.outcome import Outcome, checked_means, survival_columns, survival_table
from invreg.partial_linear.estimators import Estimator
from invreg.partial_linear.fitted import CurveFit, local_variances
from invreg.partial_linear.terms import STRATA, bends_of, linear_sides, model_rows
from invreg.partial_linear.variances import LocalVariance
from invreg.predictions import Predictions, figure_names
from invreg.sample.dask_passes import is_dask
from invreg.sample.design import COMPACT, OFFSETS
from invreg.sample.local import LocalSample, Sample
from invreg.sample.lone import require_whole
from invreg.sample.new_data import NewRows, map_rows
from invreg.smooth.families import Gaussian
from invreg.smooth.hazard import Hazard
from invreg.smooth.observations import Observations
from invreg.smooth.prediction import Estimate, critical
from invreg.smooth.survival import Baseline
from invreg.tables.errors import listing


@dataclass(frozen=True, eq=False)
class Reader:
    """Makes `Observations` of any rows, without their response. Dask may send it to workers."""

    outcome: Outcome
    sides: Sequence[str]
    """The linear sides that the fit uses."""
    fit: CurveFit

    def _observe(self, block: Block) -> Observations:
        rows, withheld = self.outcome.observe(block), self.fit.columns[np.isnan(self.fit.params)]
        if not len(withheld):
            return rows
        unknown = np.where(rows.values[:, 1 + withheld].any(axis=1), np.nan, 0)
        return replace(rows, offset=rows.with_offset(unknown[:, None])[:, 0])

    def __call__(self, sample: LocalSample) -> Observations:
        return self._observe(
            model_rows(self.outcome, sample, self.sides).read(np.arange(sample.nrows))
        )

    def stack(self, function: Callable[[Observations], Array], sample: LocalSample) -> Array:
        rows = model_rows(self.outcome, sample, self.sides)
        return rows.stack(lambda block: function(self._observe(block)))


@dataclass(frozen=True, eq=False)
class Request:
    """New data, or the rows of the fit, with the estimator that is to predict them."""

    sample: Sample
    estimator: Estimator
    reader: Reader
    rows: NewRows

    @staticmethod
    def of(
        sample: Sample,
        estimator: Estimator,
        reader: Reader,
        from_arrays: bool,
        new: Any,
        arrays: dict[str, Any],
    ) -> "Request":
        """`arrays` are the sides that were given apart, by their keywords."""
        keywords = {COMPACT: "z", "groups": "by", **{s: s for s in ("added", "absorb", *OFFSETS)}}
        if unknown := arrays.keys() - keywords.values():
            raise TypeError(f"{min(unknown)!r} is not among {listing(list(keywords.values()), 8)}.")
        given = {s: arrays.get(keywords[s]) for s in _sides(sample, reader) if s in keywords}
        given = {side: array for side, array in given.items() if sample.sides[side].factors}
        given |= {side: arrays[side] for side in OFFSETS if side in arrays}
        passed = any(array is not None for array in arrays.values())
        is_table = new is None or hasattr(new, "keys") or not from_arrays
        if from_arrays and (passed or not is_table) and any(v is None for v in given.values()):
            call = ["X"] * ("linear" in reader.sides) + [
                f"{keywords[s]}={keywords[s]}" for s in given
            ]
            raise TypeError(
                "Pass one table with all the columns for a model with a formula, and for a model "
                f"built from arrays each of them: predict({', '.join(call)})."
            )
        require_whole(reader.fit.params[reader.fit.means != 0], "A prediction")
        return Request(sample, estimator, reader, NewRows(new, **given))

    def _map(self, function: Callable[[Observations], Array], labels: Any) -> Any:
        sides = _sides(self.sample, self.reader)
        return map_rows(self.sample, self.rows, sides, partial(self.reader.stack, function), labels)

    @property
    def _baseline(self) -> Baseline | None:
        return self.estimator.baseline() if isinstance(self.reader.fit.family, Hazard) else None

    def predict(self) -> Any:
        return self._map(partial(_predicted, self.reader.fit, self._baseline), None)

    def survival(self, times: Any, alpha: float | None) -> Any:
        baseline, (values, labels) = self.estimator.baseline(), survival_columns(times, alpha)
        return self._map(
            partial(survival_table, self.estimator.estimate(), baseline, values, alpha), labels
        )

    def intervals(self, weights: Any) -> Predictions:
        """`weights` are the new rows' precisions, as multiples of the fit's mean one."""
        fit, baseline, unbiased = self.reader.fit, self._baseline, self.estimator.unbiased()
        is_normal = isinstance(fit.family, Gaussian)
        names = figure_names("median" if baseline else "mean", is_normal or bool(baseline))

        def tabulate(alpha: float) -> Any:
            if baseline:
                return self._map(partial(_times, self.estimator.estimate(), baseline, alpha), names)
            noise = self.estimator.noise() if is_normal and weights is None else None
            frame = self._map(
                partial(_intervals, fit, unbiased, noise, alpha), names[: 6 if noise else 4]
            )
            if noise or not is_normal:
                return frame
            (own,) = self.estimator.noise()
            variances = frame["mean_se"] ** 2 + own.variances[0] / weights
            mean, reach = frame["mean"], float(critical(own.df[0], alpha)) * variances**0.5
            return frame.assign(obs_ci_lower=mean - reach, obs_ci_upper=mean + reach)

        return Predictions(names, self.predict, tabulate)

    def weights(self, given: Any, column: str | None) -> Any:
        """Read new rows' weights: as given, or else from the fit's `column` if they have it."""
        new, mean = self.rows.rows, self.sample.mean_weight
        if given is None and new is None and not self.rows.sides:
            return self._map(_own_weights, None) if self.sample.weighted else None
        if (
            given is None
            and column not in getattr(new, "keys", list)()
            and column not in getattr(new, "columns", ())
        ):
            return None
        if isinstance(given, str | None):
            given = new[given or column]
        if is_dask(given):
            return given / mean
        values = np.asarray(given, float)
        if values.ndim > 1 or (values <= 0).any():
            raise ValueError("weights must be above 0: one number, or one for each new row.")
        return values / mean


def used_sides(sample: Sample, absent: Sequence[str]) -> list[str]:
    """The linear sides of a fit that leaves out the terms `absent`."""
    return [side for side in linear_sides(sample) if side != "added" or not absent]


def _sides(sample: Sample, reader: Reader) -> list[str]:
    others = [*map(bends_of, reader.sides), *STRATA, *OFFSETS]
    return [COMPACT, *reader.sides, *(side for side in others if side in sample.sides)]


def _own_weights(rows: Observations) -> Array:
    return rows.each_weight


def _predicted(fit: CurveFit, baseline: Baseline | None, rows: Observations) -> Array:
    means = checked_means(fit.family, fit.predictor.eta(rows))[:, 0]
    return means if baseline is None else baseline.quantile(means, rows) + 0 * means


def _times(estimate: Estimate, baseline: Baseline, alpha: float, rows: Observations) -> Array:
    return np.asarray(
        np.column_stack(baseline.intervals(estimate, rows, alpha)) + 0 * estimate.mean(rows)
    )


def _intervals(
    fit: CurveFit,
    unbiased: Estimate,
    noise: Sequence[LocalVariance] | None,
    alpha: float,
    rows: Observations,
) -> Array:
    """The intervals are those of the `unbiased` estimate, widened to hold the mean of `fit`."""
    eta, linear = fit.predictor.eta(rows), unbiased.linear(rows)
    mean, ends = checked_means(fit.family, eta), linear.intervals(alpha)[2:]
    if noise:
        variances, df = local_variances(noise, rows.values[:, 0], rows.strata)
        of_row = linear._replace(
            errors=np.hypot(linear.errors, variances[:, None] ** 0.5), df=df[:, None]
        )
        ends += of_row.intervals(alpha)[2:]
    errors = abs(fit.family.slope(eta)) * linear.errors + 0 * mean
    held = [(np.fmin, np.fmax)[at % 2](end, mean) + 0 * mean for at, end in enumerate(ends)]
    return np.hstack([mean, errors, *held])
