"""What a fitted link says of some rows, for predictions and for pictures."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from invreg.core.arrays import Array
from invreg.core.row_sample import sample_rows
from invreg.core.rows import Rows
from invreg.core.saving import saved
from invreg.forward.index import IndexPredictor
from invreg.forward.inference import baseline_of
from invreg.forward.smoother import Smoothed
from invreg.forward.solution import Solution
from invreg.forward.spread import ErrorLaw
from invreg.outcome import Outcome, checked_means, follow_up, survival_table
from invreg.reduction.common.target import Target
from invreg.sample.local import LocalSample
from invreg.smooth.covariance import Covariance
from invreg.smooth.families import Family
from invreg.smooth.hazard import Hazard
from invreg.smooth.observations import RUN, Observations
from invreg.smooth.prediction import Estimate
from invreg.smooth.survival import Baseline


@saved("rule")
@dataclass(frozen=True, eq=False)
class Rule:
    """It holds no rows, and takes those that `read` has made. Results are rows × columns."""

    predictor: IndexPredictor
    family: Family
    baseline: Baseline | None = None
    covariance: Covariance | None = None
    """Only intervals need it, and `errors`."""
    errors: ErrorLaw | None = None
    lone: Array | None = None
    """(Straight features, 1) × any: forms that are 0 but in the rows that it may not predict."""

    @staticmethod
    def smoothed(rows: Rows, outcome: Outcome, limit: int, intervals: bool = False) -> "Rule":
        """Fit a link for each cell to all of the rows' few predictors, on at most `limit` cases."""
        sample = outcome.observe(sample_rows(rows, limit))
        link, baseline = Smoothed.of(sample, outcome.family, rows.n_cells), None
        if isinstance(outcome.family, Hazard):
            baseline = baseline_of(link.fit, link.rows, follow_up(sample, outcome.family.n_strata))
        covariance = link.estimate().covariance if intervals else None
        return Rule(link.predictor, outcome.family, baseline, covariance)

    @staticmethod
    def of(solution: Solution) -> "Rule":
        """That of a forward fit, with no intervals."""
        model, data, baseline = solution.model, solution.data, None
        if isinstance(data.family, Hazard):
            rows = data.every_row(data.features)
            baseline = baseline_of(solution.fit, rows, follow_up(rows, data.rows.n_cells))
        return Rule(model.mean, model.family, baseline)

    def read(self, rows: Observations) -> Observations:
        """Turn the predictors into features."""
        rows = replace(rows, values=self.predictor.features(rows.values))
        if self.lone is None:
            return rows
        forms = rows.values[:, : len(self.lone) - 1] @ self.lone[:-1] + self.lone[-1]
        unknown = np.where((abs(forms) > 1e-6).any(axis=1, keepdims=True), np.nan, 0)
        return replace(rows, offset=rows.with_offset(unknown)[:, 0])

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.predictor, self.family, self.covariance)  # type: ignore[arg-type]

    def centre(self, rows: Observations) -> Array:
        """The means, or the median survival time."""
        means = checked_means(self.family, self.predictor.eta(rows))
        if self.baseline is None:
            return means
        return np.where(np.isnan(means), np.nan, self.baseline.quantile(means[:, 0], rows)[:, None])

    def __call__(self, predictors: Array) -> Array:
        """`centre` for bare predictors, with no groups or offset."""
        return self.centre(self.read(Observations(predictors, response=predictors[:, :0])))

    def intervals(self, rows: Observations, alpha: float) -> list[Array]:
        """The centre, its standard error, its interval, and any interval for a new row."""
        if self.baseline is not None:
            return [each[:, None] for each in self.baseline.intervals(self.estimate, rows, alpha)]
        linear = self.estimate.linear(rows)
        mean, (_, errors, *ends) = self.centre(rows), linear.intervals(alpha)
        if self.errors is not None:
            ends += [mean + self.errors.errors(rows, errors, q) for q in (alpha / 2, 1 - alpha / 2)]
        return [mean, errors, *ends]

    def survival(self, rows: Observations, times: Array, alpha: float | None) -> Array:
        assert self.baseline is not None
        return survival_table(self.estimate, self.baseline, times, alpha, rows)

    def residuals(self, rows: Observations) -> Array:
        """The response less its mean; or for survival, the event less the cumulative hazard."""
        if self.baseline is None:
            return np.asarray(self.family.expected(rows) - self.centre(rows))
        return self.baseline.residuals(self.estimate.mean(rows)[:, 0], rows)[:, None]

    def without_classes(self, lone: Array) -> "Rule":
        """Give no probability to some of three or more classes, and keep nothing of their links."""
        links = self.predictor.links - self.predictor.links[np.argmin(lone)]
        links[lone], links[lone, :, 0] = 0, -1e100
        return replace(self, predictor=replace(self.predictor, links=links))


@dataclass(frozen=True, eq=False)
class Reading:
    """A rule, for the rows of any sample. Dask may send it to workers."""

    target: Target
    rule: Rule

    def observations(self, sample: LocalSample) -> Observations:
        """All of a sample's rows, as the rule and its `Estimate` take them."""
        block = self.target.rows(sample).read(np.arange(sample.nrows))
        return self.rule.read(self.target.outcome.observe(block))

    def stack(self, function: Callable[[Observations], Array], sample: LocalSample) -> Array:
        """Apply a function to those, a short run at a time."""
        blocks = self.target.rows(sample).blocks(size=RUN // self.target.width)
        runs = map(self.rule.read, map(self.target.outcome.observe, blocks))
        return np.concatenate([*map(function, runs)])

    def centres(self, convert: Callable[[Array], Array], sample: LocalSample) -> Array:
        return self.stack(lambda rows: convert(self.rule.centre(rows)), sample)

    def intervals(self, alpha: float, sample: LocalSample) -> Array:
        def figures(rows: Observations) -> Array:
            each = enumerate(self.rule.intervals(rows, alpha))
            return np.column_stack([self.target.scaled(own, at == 1) for at, own in each])

        return self.stack(figures, sample)

    def survival(self, times: Array, alpha: float | None, sample: LocalSample) -> Array:
        return self.stack(partial(self.rule.survival, times=times, alpha=alpha), sample)

    def residuals(self, sample: LocalSample) -> Array:
        return self.target.scaled(self.stack(self.rule.residuals, sample), is_difference=True)
