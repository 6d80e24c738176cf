"""The forward model's fits for each d, its tests and its resampling."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from invreg.core.arguments import check_alpha
from invreg.core.arrays import Array
from invreg.core.resampling import Resampler
from invreg.core.saving import saved
from invreg.reduction.analysis.influence import leverages
from invreg.reduction.analysis.reduction import Reduction, Row
from invreg.reduction.common.model import ReductionModel
from invreg.reduction.common.subspace import Subspace
from invreg.reduction.common.variables import predictor_rows
from invreg.reduction.forward import resampling
from invreg.reduction.forward.held_out import held_out_fit
from invreg.reduction.forward.outcome import Outcome
from invreg.reduction.forward.outliers import taken_over
from invreg.reduction.forward.prediction import Average, build_predictor
from invreg.reduction.forward.problem import WORTH_A_REFIT, Forward, ForwardEstimate
from invreg.reduction.forward.rule import Rule
from invreg.sample.local import LocalSample

T = TypeVar("T")

NOT_CONVERGED = (
    "The fit did not converge, so its directions and standard errors may be wrong. A smaller d, "
    "fewer predictors, or transforming those with far outliers usually helps."
)


@saved("multi-index inference")
@dataclass(frozen=True, eq=False, repr=False)
class ForwardInference(Reduction):
    """The best directions for one d need not lie among those for the next, so each is a fit."""

    outcome: Outcome
    estimate: ForwardEstimate
    """The fit with `dimension` directions."""
    most_d: int
    """The most directions that the rows allow."""
    tested_rows: int
    memo: dict[str, Any] = field(default_factory=dict, kw_only=True)

    dimension_tests: ClassVar[tuple[str, ...]] = ("forward",)

    @classmethod
    def of(cls, model: ReductionModel, forward: Forward, outcome: Outcome, d: int | None) -> Self:
        estimate = forward.estimate(
            forward.choose(model._options["max_d"]) if d is None else int(d)
        )
        compressed, p = model._compressed, len(model.predictor_names)
        subspace = Subspace(
            estimate.covariance.information.diagonal() / forward.size,
            estimate.vectors,
            np.flatnonzero(estimate.scaling.kept),
            compressed.origin[:p],
            compressed.mean[:p],
            np.linalg.norm(forward.root, axis=0),
        )
        given = None if d is None else int(d)
        return cls(
            model, subspace, outcome, estimate, forward.most_d, len(forward.sample), given=given
        )

    @property
    def forward(self) -> Forward:
        forward: Forward = getattr(self.model, "_forward")  # noqa: B009 (the model imports this)
        return forward

    @property
    def rank(self) -> int:
        return self.estimate.fit.d

    @property
    def max_d(self) -> int:
        return int(min(max(self.model._options["max_d"], self.rank), self.most_d))

    def fitted(self, d: int) -> ForwardEstimate:
        if d == self.rank:
            return self.estimate
        return self.remember("fits", d, lambda: self.forward.estimate(d))

    def remember(self, topic: str, key: Any, compute: Callable[[], T]) -> T:
        known: dict[Any, T] = self.memo.setdefault(topic, {})
        if key not in known:
            known[key] = compute()
        return known[key]

    def forward_estimate(self, d: int) -> ForwardEstimate:
        if 0 < d <= self.most_d:
            return self.fitted(d)
        return self.remember("linear fit", d, lambda: self.forward.estimate_for_terms(d))

    def test_columns(self, method: str, d: int | None, column_sets: Sequence[Array]) -> list[Row]:
        if d == 1 and self.remember("forward", "straight", lambda: self.forward.may_be_straight()):
            d = 0
        estimate = self.forward_estimate(d or 0)

        def test(columns: tuple[int, ...]) -> Row:
            if (wald := estimate.wald(columns))[2] > WORTH_A_REFIT:
                return wald
            refit = lambda: self.forward.test_predictors(estimate, columns)  # noqa: E731
            return tuple(self.remember("term tests", (d, *columns), refit))

        return [test(tuple(columns.tolist())) for columns in column_sets]

    def vectors(self, d: int) -> Array:
        return self.fitted(d).vectors if d else self.estimate.vectors[:, :0]

    def count_tests(self) -> int:
        return min(self.rank + 1, self.max_d)

    def test_dimension(self, d: int) -> Row:
        def test() -> Row:
            found = self.forward.test(d)
            return float(found.statistic), float(found.df), found.pvalue

        return tuple(self.remember("forward tests", d, test))

    def held_out(self) -> tuple[Array, Array]:
        """The held-out R² of the mean and of the spread, from d = 0 to the last d tested."""
        most = self.count_tests()
        mean, spread = self.remember(
            "forward", "held out", lambda: held_out_fit(self.forward, most)
        )
        return mean, spread

    def predictor(self, d: int | None = None) -> Average:
        """The fit with `d` directions, or by default the average that allows for their choice."""
        d = self.given if d is None else d
        terms = [term.columns for term in self.model.sample.sides["predictors"].terms]

        def build() -> Average:
            if d is None:
                return build_predictor(self.forward, self.estimate, terms)
            return build_predictor(self.forward, self.fitted(d), None)

        return self.remember("predictors", d, build)

    def rule(self, d: int | None = None) -> Rule:
        return Rule(self.predictor(d), self.estimate.scaling, self.outcome)

    def fitted_means(self, sample: LocalSample, d: int | None) -> Array:
        rule, rows = self.rule(d), predictor_rows(sample)
        return rule.probabilities(rows) if self.outcome.categorical else rule.mean(rows)

    def coefficient_intervals(self, d: int, alpha: float) -> Array:
        check_alpha(alpha)
        estimate = self.fitted(d)
        reach = estimate.covariance.critical(alpha) * estimate.standard_errors
        return np.asarray(estimate.coefficients + np.multiply.outer([0, -1, 1], reach))

    def rsquared(self) -> Array:
        """1 - Σ w e² / Σ w (y - mean)² for each numeric response, or over the classes."""
        return self.remember("forward", "rsquared", lambda: self.predictor().rsquared(self.forward))

    def taken_over(self) -> float:
        """The share of gross rows, if they have taken over the fit."""
        share = partial(taken_over, predictor=self.predictor(self.rank))
        return self.remember("forward", "taken over", lambda: share(self.forward))

    def trends(self) -> Array:
        """The correlation of each index with the fitted link of the response's first column."""

        def correlations() -> Array:
            batch, fit = self.forward.sample, self.estimate.fit
            eta = fit.links[0].eta(batch)[0]
            for rows, _ in batch.by_stratum():
                eta[rows] -= eta[rows].sum() / max(len(eta[rows]), 1)
            indices = fit.basis.T @ batch.z
            return np.asarray(
                indices @ eta / (np.linalg.norm(indices, axis=1) * np.linalg.norm(eta) + 1e-300)
            )

        return self.remember("forward", "trends", correlations)

    def refit(self, **changes: Any) -> Self:
        model: Any = self.model._altered(**changes)
        d = self.given and min(self.given, len(model.predictor_names))
        inference: Self = model.fit(d)._fit
        return inference

    def resampler(self, d: int, generator: np.random.Generator) -> Resampler:
        rows = self.model._rows_for("The bootstrap")
        return resampling.resampler(self.forward, rows, self.fitted(d), generator)

    def influence(self, d: int) -> tuple[Array, Array]:
        rows = self.model._rows.local("Influence")
        return resampling.row_distances(rows, self.fitted(d)), leverages(self.model)
