"""A sample's response as the forward fit reads it, and that fit's way in from a sample."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from invreg.core.arrays import Array
from invreg.core.cases import Cases
from invreg.core.columns import Columns
from invreg.core.errors import NotAvailable
from invreg.core.moments import Compressed, compress
from invreg.core.rows import LocalRows
from invreg.core.saving import saved
from invreg.formula.design import Side
from invreg.forward.problem import Forward
from invreg.forward.sampled import Sampled, Term
from invreg.outcome import Outcome
from invreg.reduction.common.variables import count_groups, group_codes
from invreg.sample.local import LocalSample, Sample
from invreg.smooth.exponential import Exponential
from invreg.smooth.families import Classes, Family
from invreg.smooth.hazard import Hazard
from invreg.tables.errors import FormulaError, listing

MAX_COLUMNS, MAX_LINKS = 30, 400
"""Classes or responses, each of which has a link; and those times the groups."""
FEWEST_IN_GROUP = 3
"""With fewer rows, a group's link would pass through them."""


@saved("target")
@dataclass(frozen=True, eq=False)
class Target:
    """An `Outcome`, with the names and classes under which its predictions are given."""

    outcome: Outcome
    names: tuple[str, ...]
    levels: tuple[Any, ...] | None = None
    """The classes, or the two values of a number that has only two. The means are probabilities."""
    categorical: bool = False

    @staticmethod
    def of(sample: Sample, family: Family | None = None) -> "Target":
        """Classes, and numbers with two values, are logistic unless another family is given."""
        response, logistic = sample.response, family in (None, Exponential("Binomial", "Logit"))
        names, levels = response.names, response.classes
        if levels and family and (family.name != "Binomial" or len(levels) > 2):
            raise FormulaError(
                f"'{names[0]}' is {len(levels):,} classes, which the {family.name} family cannot "
                "fit. Leave family= out, or make the response a number."
            )
        if response.kind == "numeric" and logistic:
            values = sample.summarise(_few_values, "The forward fit").tolist()
            shares = family is not None and values != [0, 1] and 0 <= values[0] <= values[-1] <= 1
            levels = tuple(values) if len(values) == 2 and not shares else None
        if levels and logistic:
            family = Classes(max(len(levels), 2))
        outcome = Outcome.learn(sample, family, count_groups(sample))
        if outcome.width > 1 and response.kind == "several" and any(response.levels):
            names = tuple(sample.sides["response"].names)  # A factor enters as its indicators.
            outcome = replace(outcome, width=len(names))
        elif outcome.width == 1 or response.kind == "survival":
            names = names[:1]
        return Target(outcome, names, levels, response.kind == "classes")

    @property
    def is_survival(self) -> bool:
        return isinstance(self.outcome.family, Hazard)

    @property
    def labels(self) -> Any:
        """The name of the mean, or a list for its columns."""
        if len(self.levels or ()) > 2:
            return list(self.levels or ())
        return list(self.names) if len(self.names) > 1 else self.names[0]

    @property
    def width(self) -> int:
        """The number of linear predictors."""
        return len(self.labels) if isinstance(self.labels, list) else 1

    def rows(self, sample: LocalSample, predictors: Columns | None = None) -> LocalRows:
        """The predictors, any offset and the response, with the groups as cells."""
        predictors = predictors or sample.columns("predictors")
        rows = self.outcome.rows(sample, predictors, group_codes(sample))
        columns = rows.columns
        if self.levels and not self.categorical and self.outcome.width:
            second = Columns.of(sample.values("response")[0].values == self.levels[1])
            columns = replace(columns, products=columns.products[:-1] + second.products)
        return replace(rows, columns=columns, n_cells=count_groups(sample))

    @property
    def for_new_rows(self) -> "Target":
        return replace(self, outcome=self.outcome.for_new_rows)

    def scaled(self, means: Array, is_difference: bool = False) -> Array:
        """Put rows × columns on the response's scale. One column becomes a vector."""
        if self.levels and not self.categorical:
            low, high = self.levels
            means = (high - low) * means + (0 if is_difference else low)
        return means[:, 0] if self.width == 1 else means

    def probabilities(self, means: Array) -> Array:
        return np.hstack([1 - means, means]) if means.shape[1] == 1 else means

    def classes(self, means: Array) -> Array:
        levels = np.asarray(pd.Index(list(self.levels or ()), tupleize_cols=False))
        best, unknown = levels[self.probabilities(means).argmax(axis=1)], np.isnan(means[:, 0])
        return np.where(unknown, np.nan, best.astype(object)) if unknown.any() else best

    def answers(self, probabilities: bool) -> tuple[Callable[[Array], Array], Any, Any]:
        """Return what ``predict_response`` makes of the means, with its labels and dtype."""
        if probabilities and self.levels is None:
            raise ValueError(
                f"probabilities=True needs classes, and {listing(self.names)} is numeric. "
                "If its values are classes, fit with the response inside C()."
            )
        if probabilities:
            return self.probabilities, list(self.levels or ()), float
        if self.categorical:
            return self.classes, self.names[0], object
        return self.scaled, self.labels, float

    def check_size(self, n_groups: int) -> None:
        if self.width > MAX_COLUMNS:
            what = "classes" if self.categorical else "response columns"
            raise NotAvailable(
                f"The forward fit has a link for each of the {what}, and {self.width:,} are "
                f"over its limit of {MAX_COLUMNS}. Merge some, or use SlicedInverseRegression."
            )
        if self.width * n_groups > MAX_LINKS:
            raise NotAvailable(
                f"The forward fit has a link for each group and column of the response, and "
                f"{self.width * n_groups:,} are over its limit of {MAX_LINKS}. Merge some groups."
            )


def _few_values(sample: LocalSample, cases: Cases) -> Array:
    return cases.distinct(sample.values("response")[0].values, 2)


def _terms(side: Side) -> list[Term]:
    return [
        Term(
            term.columns,
            frozenset(name for each in term.expressions for name in each.sources),
            term.numeric and len(term.columns) == 1,
            term.curved,
        )
        for term in side.terms
    ]


def forward_of(
    sample: Sample, target: Target, moments: Compressed | None = None, **options: Any
) -> Forward:
    """Set up the forward fit of a sample. The `moments` of ``target.rows`` save a pass."""
    target.check_size(count_groups(sample))
    rows, outcome = sample.rows(target.rows, "The forward fit"), target.outcome
    terms = _terms(sample.sides["predictors"])
    data = Sampled(rows, outcome.observe, outcome.family, terms, moments or compress(rows))
    return Forward(data, **options)


@saved("verdict")
@dataclass(frozen=True)
class Verdict:
    """The forward fit's figures on one more direction."""

    of_spread: bool
    test: tuple[float, ...]
    """A statistic, its degrees of freedom and its p-value."""
    gain: float
    shortfall: str | None
    """Why it is not worth having, however significant."""

    @staticmethod
    def of(forward: Forward, d: int) -> "Verdict":
        step, shortfall = forward.step(d), forward.fault(d, np.inf)
        return Verdict(step.of_spread, tuple(map(float, step.test)), float(step.gain), shortfall)

    def fault(self, alpha: float = 0.05) -> str | None:
        """Why it is left out, if it is."""
        return self.shortfall if self.test[2] < alpha else "not significant"


def test_terms(forward: Forward, d: int, column_sets: Sequence[Array]) -> list[tuple[float, ...]]:
    """Test that the terms of each set of columns are in none of d directions.

    With no direction they are tested in the ordinary model, which is valid with no signal.
    """
    if max(d, 1) > forward.most_d:
        raise NotAvailable(
            f"The forward fit has too few rows, or too many predictors, for d = {max(d, 1)}. "
            "Use a smaller d, or another method."
        )
    solution, terms = forward.solution(d) if d else forward.ordinary, forward.data.terms
    owners = np.repeat(np.arange(len(terms)), [len(term.columns) for term in terms])
    sets = [np.unique(owners[columns]) for columns in column_sets]
    if all(len(own) == 1 for own in sets):
        return [solution.inference.tests[own[0]] for own in sets]
    tests = solution.test([[terms[at] for at in own] for own in sets])
    return [tuple(map(float, test)) for test in tests]
