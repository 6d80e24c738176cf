"""The fitted numbers for one d, and the functions of rows that they give."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from invreg.core.arrays import Array
from invreg.core.later import Later
from invreg.core.rows import Block, LocalRows
from invreg.core.saving import saved
from invreg.forward.solution import IndexInference, IndexModel, Solution
from invreg.forward.spread import ErrorLaw
from invreg.reduction.common.rule import Rule
from invreg.reduction.common.target import Target
from invreg.sample.local import LocalSample, RowFunction
from invreg.sample.lone import refusal
from invreg.smooth.families import Gaussian
from invreg.smooth.likelihood import Likelihood
from invreg.smooth.observations import Observations
from invreg.smooth.survival import Baseline


@saved("multi-index numbers")
@dataclass(frozen=True, eq=False)
class Fitted:
    """What costs a pass over the rows waits until it is needed."""

    model: IndexModel
    mean_d: int
    vectors: Array
    """Predictors × d: the loadings over the predictors' standard deviations."""
    inference: Later[IndexInference]
    likelihood: Later[Likelihood]
    errors: Later[ErrorLaw] | None = None
    baseline: Later[Baseline] | None = None
    lone: Array | None = None
    """As for `Rule`, once `remove_data` has found lone rows."""

    @staticmethod
    def of(solution: Solution, target: Target, p: int) -> "Fitted":
        model, data = solution.model, solution.data
        vectors = np.zeros((p, model.loadings.shape[1]))
        vectors[model.features.kept] = model.loadings / model.features.scales[:, None]

        def likelihood() -> Likelihood:
            rows, eta = data.every_row(model.features), model.mean.eta
            family, df = model.family.held().profiled(rows, eta), data.rows.nobs - model.edf
            return target.outcome.likelihood(eta, family, rows, df)

        errors: Any = Later(lambda: solution.errors)
        baseline: Any = Later(lambda: Rule.of(solution).baseline)
        return Fitted(
            # A hazard's tables are sums over the rows at risk, which the baseline replaces.
            replace(model, family=data.family) if target.is_survival else model,
            model.mean.d,
            vectors,
            Later(lambda: solution.inference),
            Later(likelihood),
            errors if isinstance(data.family, Gaussian) else None,
            baseline if target.is_survival else None,
        )

    def rule(self, intervals: bool = False) -> Rule:
        baseline = None if self.baseline is None else self.baseline()
        rule = Rule(self.model.mean, self.model.family, baseline, lone=self.lone)
        if not intervals:
            return rule
        if self.lone is not None:
            raise refusal("An interval")
        errors = None if self.errors is None else self.errors()
        return replace(rule, covariance=self.inference().of_mean, errors=errors)

    def reducer(self) -> RowFunction:
        return partial(_indices, self.model, Rule(self.model.mean, Gaussian(), lone=self.lone))


def _indices(model: IndexModel, rule: Rule, sample: LocalSample) -> Array:
    def indices(block: Block) -> Array:
        """A row that the rule may not predict has an offset of NaN."""
        rows = rule.read(Observations(block.values, response=block.values[:, :0]))
        return rows.with_offset(rows.values @ model.vectors + model.intercepts)

    return LocalRows(sample.columns("predictors")).stack(indices)
