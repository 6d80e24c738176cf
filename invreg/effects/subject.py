"""A fitted model as its effects need it: its variables, its scales, and rows to average over."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from invreg.core.arrays import Array
from invreg.core.cases import Cases
from invreg.core.errors import NotAvailable
from invreg.core.row_sample import sample_positions
from invreg.core.tally import Ordered, sort
from invreg.effects.averages import BY, Averager, Means, Number, Run, Sums, means
from invreg.effects.indexed import Indexed
from invreg.formula.expression import Expression
from invreg.outcome import Outcome
from invreg.sample.local import LocalSample, Sample
from invreg.sample.raw_variables import RawVariable, raw_variables, unreached
from invreg.smooth.covariance import Covariance
from invreg.smooth.families import Classes, Family
from invreg.smooth.hazard import Hazard
from invreg.smooth.observations import Observations
from invreg.tables.errors import FormulaError, nearest_column

MOST_ROWS = 10_000
"""Curves, and the effects in a summary, are averaged over at most so many rows."""
_MOST_GROUPS = 50


class Fitted(NamedTuple):
    """A predictor, and the way to its columns."""

    read: Callable[[LocalSample], Observations]
    sources: Sequence[Sequence[Expression]]
    """The factors of each of the columns that `read` gives."""
    indexed: Indexed


@dataclass(frozen=True, eq=False)
class Subject:
    """Each model's results make one."""

    sample: Sample
    outcome: Outcome
    sides: Sequence[str]
    """Those whose variables have effects."""
    fit: Fitted
    family: Family
    covariance: Covariance
    labels: Sequence[Any]
    """Of the mean's columns."""
    meaning: str
    """What the mean is, as an axis would name it."""
    units: tuple[float, float] = (0, 1)
    """The response's values where the mean is 0 and 1."""
    tests: Mapping[str, float] = field(default_factory=dict)
    """For some variables, the least p-value among the tests of their terms."""
    to_centre: Array | None = None
    """For curves, the step to the less smooth fit that their bands are centred on."""
    rival: Fitted | None = None
    """A richer fit that may be the truer. Its gap from `fit` counts as a bias."""
    unsure: frozenset[str] = frozenset()
    """The variables that have no standard errors, as when they predict some rows perfectly."""
    aliased: frozenset[str] = frozenset()
    """The variables of the columns that were set aside."""
    notes: Sequence[str] = ()

    @property
    def is_survival(self) -> bool:
        return isinstance(self.family, Hazard)

    @property
    def ratio(self) -> str | None:
        """What the exponential of a difference in η is called, if anything."""
        if self.is_survival:
            return "hazard ratio"
        link = getattr(self.family, "link_name", None)
        if link == "Logit" or self.family == Classes(2):
            return "odds ratio"
        is_count = self.family.name in ("Poisson", "NegativeBinomial") or self.outcome.has_offset
        return ("rate ratio" if is_count else "ratio of means") if link == "Log" else None

    @property
    def per_exposure(self) -> bool:
        return self.outcome.has_offset and self.ratio in ("rate ratio", "hazard ratio")

    @property
    def mean_name(self) -> str:
        if self.is_survival:
            return "hazard ratio"
        return f"rate of {self.labels[0]}" if self.per_exposure else self.meaning

    @property
    def link_name(self) -> str:
        link = {"odds ratio": "log odds", "hazard ratio": "log hazard ratio"}.get(self.ratio or "")
        own = getattr(self.family, "link_name", "Identity").lower().removeprefix("identity")
        return link or (f"{own} of {self.mean_name}" if own else self.mean_name)

    @property
    def columns(self) -> pd.Index | None:
        """The classes or responses, if the mean has several columns."""
        name = "class" if isinstance(self.family, Classes) else "response"
        return pd.Index(self.labels, name=name) if len(self.labels) > 1 else None

    def grouped(self, by: Any) -> "Subject":
        """Return it with the levels of a column as the groups to average within."""
        if by is None:
            return self
        try:
            sample = self.sample.rewrite({BY: [Expression.grouping(by)]}, "by=")
        except KeyError:
            raise FormulaError(f"by= must name a column of the data, and {by!r} is none.") from None
        if not 2 <= (count := len(sample.sides[BY].factors[0].levels or ())) <= _MOST_GROUPS:
            raise ValueError(
                f"by= needs from 2 to {_MOST_GROUPS} levels, and '{by}' has {count:,} in the rows "
                "used. Cut it into a few groups, as a column of the data."
            )
        return replace(self, sample=sample)

    @property
    def groups(self) -> pd.Index | None:
        if BY not in self.sample.sides:
            return None
        (factor,) = self.sample.sides[BY].factors
        return pd.Index(list(factor.levels or ()), name=factor.expression.name, tupleize_cols=False)

    @cached_property
    def some(self) -> LocalSample:
        """All of the rows, or about `MOST_ROWS` of them."""
        local = self.sample.thin(MOST_ROWS, "An effect that was not computed before remove_data()")
        if local.nrows <= MOST_ROWS or local is not self.sample:
            return local
        columns = [v.values for side in (*self.sides, "response") for v in local.values(side)]
        drawn = sample_positions(*columns, limit=MOST_ROWS, counts=local.counts)
        rows, counts = np.unique(drawn, return_counts=True)
        return local.take(rows, counts=counts)

    @cached_property
    def variables(self) -> dict[str, RawVariable]:
        return {each.name: each for each in raw_variables(self.some, *self.sides)}

    def variable(self, name: str) -> RawVariable:
        """Find one that can be set."""
        if name not in self.variables:
            hint = nearest_column(str(name), list(self.variables))
            raise FormulaError(f"{name!r} is not a variable that has an effect here. {hint}")
        if self.variables[name].kind == "fixed":
            raise NotAvailable(
                f"A term reads '{name}' in other rows, so it cannot be set in one. Compute that "
                "term as a column of the data."
            )
        return self.variables[name]

    def ordered(self, name: str) -> Ordered:
        """A number's values in order, each as often as its row counts."""
        return sort(self.variables[name].values.floats(), self.some.counts)

    def interacts(self, name: str) -> bool:
        """Whether a variable shares a term with another, or sets the model's own groups."""
        return name in self.variables and name not in self._averager.alone

    def no_variables(self) -> NotAvailable:
        return NotAvailable(
            "No variable of this model can be set in one row. Compute its terms as columns of the "
            "data, and make dates numbers."
        )

    def without_slopes(self) -> set[str]:
        """The numbers in which some column jumps, as floor(x) does, or is as steep as √x at 0."""
        coded = {name for own in self.fit.sources for e in own if e.code for name in e.variables}
        values = {
            name: each.values.floats()
            for name, each in self.variables.items()
            if name in coded and each.kind == "number"
        }
        if not values:
            return set()
        rows = [int(x.argsort()[at]) for x in values.values() for at in (0, len(x) // 2, -1)]
        run = Run(self._averager, self.some.take(np.array(rows)))
        fine = run.column_rates({name: Number.of(x) for name, x in values.items()})
        coarse = run.column_rates({k: Number(x.mean(), 100 * x.std()) for k, x in values.items()})
        found = set()
        for name, x in values.items():
            columns = run.rows.values[:, self._averager.owners[name]]
            usual = np.ptp(columns, axis=0) / (np.ptp(x) or 1)
            near, far = (abs(own[name]).max(axis=0) for own in (fine, coarse))
            if (near > 3 * far + usual).any() or (usual.any() and not far.any()):
                found.add(name)
        return found

    def inestimable(self, name: str, levels: Sequence[Any] | None) -> Array:
        """Whether the rows say nothing of a slope, or of each later level against the first."""
        lost = self.unreached(name, (0, 1) if levels is None else levels)
        return np.asarray(lost[1:] | lost[0])

    def unreached(self, name: str, levels: Sequence[Any]) -> Array:
        """Whether each level, set in every row, makes a combination that cannot be estimated."""
        if not self.aliased or self.variables[name].kind != "factor":
            is_aside = not self.fit.indexed.weights[self._averager.owners[name]].any()
            return np.full(len(levels), name in self.aliased and is_aside)
        null = {side: self.sample.null_vectors(side) for side in self.sides}
        changed = (self.some.with_values({name: level}) for level in levels)
        return np.array([unreached(rows, null).any() for rows in changed])

    @cached_property
    def _averager(self) -> Averager:
        return self._averager_of(self.fit)

    def _averager_of(self, fit: Fitted) -> Averager:
        matrices, owners = self.some.table.matrices, {name: [] for name in self.variables}  # type: ignore[var-annotated]
        shared = set(self.sample.design.variables({"groups"} & set(self.sides)))
        for at, factors in enumerate(fit.sources):
            keys = (key for factor in factors for key in factor.variables)
            names = {name for key in keys for name in matrices.get(key, [key])} & owners.keys()
            shared |= names if len(names) > 1 else set()
            for name in names:
                owners[name].append(at)
        averager = Averager(
            fit.read,
            fit.indexed,
            self.family,
            {name: np.array(own, np.intp) for name, own in owners.items()},
            frozenset(owners.keys() - shared),
            (),
            self.per_exposure,
            self.outcome.of_trials and self.sample.response.kind == "several",
            Number(0, 1),
        )
        t = Run(averager, self.some.take(np.arange(min(self.some.nrows, 1_000)))).t
        return replace(averager, indices=Number.of(t))

    def average(
        self,
        figures: Callable[[Run], Sums],
        scales: tuple[str, ...],
        every_row: bool = False,
    ) -> tuple[Means, Covariance]:
        """Return the means of some figures, and their covariance with the rows taken as given."""
        share = self.some.nobs / self.sample.nobs

        def in_sample(averager: Averager) -> Means:
            own = replace(averager, scales=scales)
            return means(own, figures, share, self.some, Cases(self.some.counts))

        found, gaps = in_sample(self._averager), np.zeros(1)
        if self.rival is not None and "index" not in scales:
            gaps = np.nan_to_num(in_sample(self._averager_of(self.rival)).values - found.values)
        if every_row and share < 1:
            learn = partial(means, replace(self._averager, scales=scales), figures, 1)
            found = self.sample.summarise(learn, "get_margeff")
        own = self.covariance.of(found.gradients)
        return found, replace(own, matrix=own.matrix + found.sampling + np.outer(gaps, gaps))
