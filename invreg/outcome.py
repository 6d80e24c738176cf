"""A sample's response, weights and offset as the engine reads them, for every forward model.

Weights are case weights to the robust covariance, whose figures do not depend on their size. The
likelihood reads them as statsmodels' ``var_weights``. Beside shares or rates they are the trials or
the exposure behind each row, and reach the engine as precisions.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln

from invreg.core.arguments import check_alpha
from invreg.core.arrays import Array
from invreg.core.cases import Cases
from invreg.core.columns import Columns
from invreg.core.errors import warn
from invreg.core.rows import Block, LocalRows
from invreg.core.saving import saved
from invreg.sample.design import OFFSETS
from invreg.sample.local import LocalSample, Sample
from invreg.smooth.exponential import as_family
from invreg.smooth.families import Eta, Family, Gaussian
from invreg.smooth.hazard import Hazard, strata_of
from invreg.smooth.likelihood import Likelihood
from invreg.smooth.observations import Observations, Source
from invreg.smooth.prediction import Estimate
from invreg.smooth.survival import Baseline
from invreg.tables.errors import FormulaError, listing


@saved("outcome")
@dataclass(frozen=True, eq=False)
class Outcome:
    """The layout of a model's rows: the predictors, then any offset, and then the response."""

    family: Family
    width: int = 1
    """Columns of the response. New rows have none."""
    has_offset: bool = False
    mean_weight: float = 1.0
    """The mean of the weights as given, times the trials of a two-column response."""
    of_trials: bool = False
    """Whether the weights are the trials of shares, or the exposures of rates."""
    arrangements: float = 0.0
    """What the binomial coefficients of a two-column response add to the log-likelihood."""

    @staticmethod
    def learn(sample: Sample, family: Any = None, n_strata: int = 1) -> "Outcome":
        """Read ``family=``, and check the response against it.

        Without one, a survival time gets Cox's model with a baseline for each of `n_strata`, and
        anything else least squares.
        """
        response, own = sample.response, Gaussian() if family is None else as_family(family)
        if response.kind == "survival":
            if not isinstance(family, Hazard | None):
                raise ValueError("Surv() is fitted by proportional hazards. Leave family= out.")
            own = sample.summarise(partial(_hazard, n_strata), "A survival time")
        if "exposure" in sample.sides and not np.allclose(own.link(np.array([0.5])), np.log(0.5)):
            raise ValueError("exposure= needs a family= with the log link, such as Poisson().")
        width = 3 if isinstance(own, Hazard) else len(response.names)
        has_offset = any(side in sample.sides for side in OFFSETS)
        outcome = Outcome(own, width, has_offset, sample.mean_weight)
        if isinstance(own, Hazard | Gaussian):
            return outcome
        if own.name == "Binomial" and response.levels == (None, None):
            trials, arrangements = sample.summarise(_trials, "Successes and failures")
            size = trials * sample.mean_weight
            return Outcome(own, 1, has_offset, size, True, arrangements * sample.mean_weight)
        if width > 1:
            two = ", or two of successes and failures" if own.name == "Binomial" else ""
            raise FormulaError(
                f"In the {own.name} family the response must be one column{two}, and has {width}: "
                f"{listing(response.names)}."
            )
        (low, *_, high), fractional = sample.summarise(_extremes, "A family")
        own.check(low, high, response.names[0])
        of_trials = fractional and own.name in ("Binomial", "Poisson")
        if of_trials and sample.counted and not sample.weighted and sample.mean_weight == 1:
            warn(
                f"freq_weights= takes a row for many cases that all have its '{response.names[0]}'."
                " If they are the trials of a share, or the exposure of a rate, use weights=.",
                UserWarning,
            )
        return replace(outcome, of_trials=of_trials)

    @property
    def for_new_rows(self) -> "Outcome":
        return Outcome(self.family, 0, self.has_offset)

    def response(self, sample: LocalSample) -> tuple[Columns, Array | None]:
        """Return the response's columns, and the rows' weights, which add up to all the cases."""
        if not self.width:
            return Columns((), sample.nrows), sample.weights
        kind = sample.response.kind
        if kind == "numeric" or (kind == "several" and self.width > 1):
            return sample.columns("response"), sample.weights
        values = [np.asarray(variable.values, float) for variable in sample.values("response")]
        if kind == "several":
            trials = values[0] + values[1]
            weights = trials * (1 if sample.weights is None else sample.weights)
            return Columns.of(values[0] / trials), weights * sample.mean_weight / self.mean_weight
        if kind == "survival":
            entry, earliest = sample.entry_times, -1e100
            values.append(np.full(sample.nrows, earliest) if entry is None else entry)
        return Columns.join([Columns.of(column) for column in values]), sample.weights

    def rows(
        self,
        sample: LocalSample,
        predictors: Columns,
        strata: Array | None = None,
        slices: Array | None = None,
    ) -> LocalRows:
        """Lay out the rows of a sample, or of one partition on Dask."""
        response, weights = self.response(sample)
        offset = [Columns.of(sample.offsets())] if self.has_offset else []
        columns = Columns.join([predictors, *offset, response])
        return replace(sample.as_rows(columns, strata, slices), weights=weights)

    def observe(self, block: Block) -> Observations:
        """Read a block of `rows`, whose offset and response have had no origin taken off."""
        values, start = block.values, block.values.shape[1] - self.width
        offset = values[:, start - 1] if self.has_offset else None
        predictors, response = values[:, : start - self.has_offset], values[:, start:]
        rows = Observations.of(block, predictors, response, offset=offset)
        if not self.of_trials:
            return rows
        trials = self.mean_weight * block.each_weight[:, None]
        return replace(
            rows, weights=None if block.counts is None else 1.0 * block.counts, precisions=trials
        )

    @property
    def size(self) -> float:
        """How many times the weights of `observe` count where they divide a variance."""
        return self.mean_weight if self.family.nominal_dispersion and not self.of_trials else 1.0

    def likelihood(self, eta: Eta, family: Family, rows: Source, df_resid: float) -> Likelihood:
        """`family` is the fit's own, profiled at `eta`."""
        found = Likelihood.of(eta, family, rows, df_resid, self.size)
        return replace(found, llf=found.llf + self.arrangements)


def _hazard(n_strata: int, sample: LocalSample, cases: Cases) -> Hazard:
    time, event = (variable.values for variable in sample.values("response"))
    return Hazard.learn(time, event, n_strata, cases)


def _extremes(sample: LocalSample, cases: Cases) -> tuple[Array, bool]:
    """Return a few of the response's values with both extremes, and whether any is fractional."""
    values = np.asarray(sample.values("response")[0].values, float)
    return cases.distinct(values, 1).repeat(2), bool(cases.sums(values % 1 > 0)[1].any())


def _trials(sample: LocalSample, cases: Cases) -> tuple[float, float]:
    """Return the mean number of trials, and Σ log C(n, s) less what statsmodels puts for it."""
    successes, failures = (np.asarray(v.values, float) for v in sample.values("response"))
    trials = successes + failures
    if len(wrong := np.flatnonzero((np.minimum(successes, failures) < 0) | (trials == 0))):
        rows = sample.table.describe_rows(sample.selection.locate(wrong))
        raise ValueError(
            f"The successes and failures {listing(sample.response.names)} must be 0 or more, and "
            f"not both 0, and are not so in {rows}. Leave rows with no trials out, by subset=."
        )
    exact = gammaln(trials + 1) - gammaln(successes + 1) - gammaln(failures + 1)
    exact += trials * (gammaln(1 + successes / trials) + gammaln(1 + failures / trials))
    each = sample.as_rows(Columns.of(np.column_stack([trials, exact]))).read(
        np.arange(sample.nrows)
    )
    nobs, sums = cases.sums(each.values * each.each_weight[:, None])
    return float(sums[0] / nobs), float(sums[1])


def follow_up(rows: Source, n_strata: int) -> Array:
    """Return the longest time in each stratum of a `Hazard`."""
    return np.asarray(np.max(rows.reduce(partial(_longest, n_strata)), axis=0))


def _longest(n_strata: int, rows: Observations) -> list[Array]:
    longest = np.full(n_strata, -np.inf)
    np.maximum.at(longest, strata_of(rows, n_strata), rows.response[:, 0])
    return [longest]


def checked_means(family: Family, eta: Array) -> Array:
    """Return the means, with a warning if the link gives none for some."""
    means = family.mean(eta)
    if (np.isnan(means) & ~np.isnan(eta)).any():
        warn(
            f"Some results are NaN, since the {family.name} family's inverse link gives no mean "
            "where the linear predictor is not above 0. Fit with the log link, as in "
            f"sm.families.{family.name}(sm.families.links.Log()).",
            UserWarning,
        )
    return means


def survival_columns(times: Any, alpha: float | None) -> tuple[Array, Any]:
    """Check the arguments of ``predict_survival``. Return the times, and its columns' labels."""
    try:
        values = np.array(times, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim > 1 or not len(values) or np.isnan(values).any():
        raise ValueError("times must be one or more numbers, in the units of the survival time.")
    labels = pd.Index(np.atleast_1d(times), name="time")
    if alpha is None:
        return values, labels
    check_alpha(alpha)
    return values, pd.MultiIndex.from_product([["survival", "se", "lower", "upper"], labels])


def survival_table(
    estimate: Estimate, baseline: Baseline, times: Array, alpha: float | None, rows: Observations
) -> Array:
    """Return the rows of ``predict_survival``, under `survival_columns`."""
    return np.hstack(list(baseline.survival(estimate, rows, times, alpha)))
