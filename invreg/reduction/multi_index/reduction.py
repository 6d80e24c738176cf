"""The forward model's fits for each d, its tests and its resampling."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from invreg.core.arguments import check_alpha
from invreg.core.arrays import Array
from invreg.core.later import Later
from invreg.core.resampling import Resampler
from invreg.core.rows import Block
from invreg.core.saving import saved
from invreg.forward.problem import Forward
from invreg.forward.resampling import Pulls
from invreg.reduction.analysis.influence import leverages
from invreg.reduction.analysis.reduction import Reduction, Row
from invreg.reduction.analysis.refits import line_up
from invreg.reduction.common.model import ReductionModel
from invreg.reduction.common.rule import Reading
from invreg.reduction.common.subspace import Subspace
from invreg.reduction.common.target import Target, Verdict, test_terms
from invreg.reduction.multi_index.advice import Advice
from invreg.reduction.multi_index.fitted import Fitted
from invreg.reduction.multi_index.removal import without_rows
from invreg.sample.local import LocalSample, RowFunction, Sample
from invreg.smooth.covariance import Covariance
from invreg.smooth.observations import RUN
from invreg.smooth.prediction import critical
from invreg.stats.bundles import bundle_sums, count_bundles, count_units


@saved("multi-index limits")
@dataclass(frozen=True)
class Limits:
    """The most directions that can be fitted, and tested; and the rows that test them."""

    fitted: int
    tested: int
    rows: int


@saved("multi-index fit")
@dataclass(frozen=True, eq=False, repr=False)
class ForwardReduction(Reduction):
    """The best directions for one d need not lie among those for the next, so each is a fit."""

    target: Target
    d: int
    limits: Limits
    advice: Later[Advice]
    fits: dict[int, Fitted]
    verdicts: dict[int, Verdict] = field(default_factory=dict)
    """On one more direction than each d, as far as they have been asked for."""
    tests: dict[tuple[int, ...], Row] = field(default_factory=dict)
    """The same of the tests of terms, by their d and then their columns."""

    dimension_tests: ClassVar[tuple[str, ...]] = ("forward",)
    nested = False

    @classmethod
    def of(cls, model: ReductionModel, forward: Forward, target: Target, given: int | None) -> Self:
        d = forward.choose(model._options["max_d"]) if given is None else given
        p, moments = len(model.predictor_names), model._compressed
        fitted = Fitted.of(forward.solution(d), target, p)
        scale = np.linalg.norm(moments.total_root()[:, :p], axis=0) / moments.weights.sum() ** 0.5
        own = fitted.model.strengths, fitted.vectors, fitted.model.features.kept
        subspace = Subspace(*own, moments.origin[:p], moments.mean[:p], scale)
        limits = Limits(forward.most_d, forward.most_tested, len(forward.search.rows))
        advice = Later(partial(Advice.of, forward, d))
        return cls(model, subspace, target, d, limits, advice, {d: fitted}, given=given)

    @property
    def forward(self) -> Forward:
        model: Any = self.model  # Its class imports this one.
        forward: Forward = model._forward
        return forward

    @property
    def rank(self) -> int:
        return self.d

    @property
    def max_d(self) -> int:
        return int(min(max(self.model._options["max_d"], self.d), self.limits.fitted))

    @property
    def most_tested(self) -> int:
        return min(self.max_d, self.limits.tested)

    @property
    def is_sampled(self) -> bool:
        """Whether the dimension and the advice rest on only some of the rows."""
        return self.limits.rows < self.nobs

    def fitted(self, d: int | None = None) -> Fitted:
        d = self.d if d is None else d
        if d not in self.fits:
            p = len(self.model.predictor_names)
            self.fits[d] = Fitted.of(self.forward.solution(d), self.target, p)
        return self.fits[d]

    def reading(self, d: int | None = None, intervals: bool = False) -> Reading:
        """For rows without a response. ``rule.estimate`` and ``rule.baseline`` are the engine's."""
        d = None if d is None else self.check_d(d, "predict")
        return Reading(self.target.for_new_rows, self.fitted(d).rule(intervals))

    def verdict(self, d: int) -> Verdict:
        if d not in self.verdicts:
            self.verdicts[d] = Verdict.of(self.forward, d)
        return self.verdicts[d]

    def choose(self, most: int, alpha: float = 0.05) -> int:
        most = min(most, self.most_tested)
        return next((d for d in range(most) if self.verdict(d).fault(alpha)), most)

    def supported(self, d: int) -> int:
        """How many of d directions would be chosen. Tests along one found by chance mislead."""
        return self.choose(d)

    def rsquared(self) -> Array:
        return self.fitted().model.rsquared

    def steps(self) -> pd.DataFrame:
        """What one more direction than each d does, up to one past the fit's own."""
        rows, left = [], 1.0
        for d in range(min(self.d + 1, self.most_tested)):
            verdict = self.verdict(d)
            if not verdict.of_spread:
                left *= 1 - verdict.gain
            centre = "hazard" if self.target.is_survival else "mean"
            word = verdict.fault() or ("kept" if d < self.d else "worth having")
            changes = "spread" if verdict.of_spread else centre
            rows.append([changes, *verdict.test, 1 - left, verdict.gain, word])
        columns = ["changes", "statistic", "df", "pvalue", "rsquared", "gain", "verdict"]
        return pd.DataFrame(rows, columns=columns).rename_axis("d")

    def default_term_test(self, method: str | None) -> tuple[str, int | None]:
        return "forward", self.supported(self.d)

    def test_columns(self, method: str, d: int | None, column_sets: Sequence[Array]) -> list[Row]:
        keys = [(d or 0, *columns.tolist()) for columns in column_sets]
        if new := [key for key in keys if key not in self.tests]:
            found = test_terms(self.forward, d or 0, [np.array(key[1:]) for key in new])
            self.tests.update(zip(new, found, strict=True))
        return [self.tests[key] for key in keys]

    def loadings(self, d: int | None = None) -> Array:
        model = self.fitted(d).model
        loadings = np.zeros((len(self.subspace.scale), model.loadings.shape[1]))
        loadings[self.subspace.kept] = model.loadings
        return loadings

    def covariance(self, d: int | None = None) -> Covariance:
        """That of ``loadings(d).ravel()``. It is NaN wherever it could not hold its level."""
        fitted, shape = self.fitted(d), self.loadings(d).shape
        places = np.arange(np.prod(shape)).reshape(shape)
        own, at = fitted.inference().of_loadings, places[self.subspace.kept].ravel()
        matrix, df, blank = np.zeros((places.size,) * 2), np.ones(places.size), np.zeros(shape)
        matrix[np.ix_(at, at)], df[at] = own.matrix, own.df
        blank[:, self.supported(shape[1]) :] = np.nan
        for term in fitted.model.separating:
            blank[self.sample.sides["predictors"].terms[term].columns] = np.nan
        return Covariance(matrix + np.add.outer(blank.ravel(), blank.ravel()), df)

    def coefficient_intervals(self, d: int, alpha: float) -> Array:
        check_alpha(alpha)
        loadings, covariance = self.loadings(d), self.covariance(d)
        reach = critical(covariance.df, alpha) * np.sqrt(covariance.matrix.diagonal())
        reach = reach.reshape(loadings.shape)
        return np.array([loadings, loadings - reach, loadings + reach])

    def vectors(self, d: int) -> Array:
        return self.fitted(d).vectors if d else self.subspace.vectors[:, :0]

    def reducer(self, d: int) -> RowFunction:
        return self.fitted(d).reducer()

    def link(self, d: int) -> Reading | None:
        return Reading(self.target, self.fitted(d).rule(intervals=True))

    def root(self, d: int) -> Array | None:
        data, shapes = self.forward.data, self.forward.solution(d).fit.estimate.shapes
        if not data.features.curves:
            return None
        rows = data.sample(data.features)
        root = np.zeros((shapes.shape[1], len(self.subspace.scale)))
        covariance = np.cov(shapes.T @ rows.values.T, aweights=rows.case_weights, ddof=0)
        values, axes = np.linalg.eigh(np.atleast_2d(covariance))
        root[:, self.subspace.kept] = (axes * np.sqrt(values.clip(0))).T * data.features.scales
        return root

    def fitted_means(self, sample: LocalSample, d: int | None) -> Array:
        return self.reading(d).centres(self.target.answers(self.target.categorical)[0], sample)

    def refit(self, **changes: Any) -> Self:
        model: Any = self.model._altered(**changes)
        fit: Self = model.fit(self.given and min(self.given, len(model.predictor_names)))._fit
        return fit

    def _moved(self, d: int) -> tuple[Pulls, Callable[[Array], Array]]:
        """Return the rows' pulls, and what turns a stack of their sums into `vectors`."""
        solution = self.forward.solution(d)
        loadings, features = solution.model.loadings, solution.model.features

        def vectors(pulls: Array) -> Array:
            stack = np.zeros((len(pulls), len(self.subspace.scale), d))
            stack[:, features.kept] = loadings + pulls.reshape(len(pulls), -1, d)
            stack[:, features.kept] /= features.scales[:, None]
            return stack

        return Pulls.of(solution), vectors

    def resampler(self, d: int, generator: np.random.Generator) -> Resampler:
        rows, (pulls, vectors) = self.model._rows_for("The bootstrap"), self._moved(d)
        size, factors = len(self.subspace.kept) * d, partial(_factors, pulls, rows.nobs)
        count = count_bundles(count_units(rows), size, "Resampling")
        table = bundle_sums(rows, 0 * rows.resolution, factors, (1, size), count, generator)[:, 0]
        return Resampler(count, lambda times: vectors((times - 1) @ table), count + size, True)

    def influence(self, d: int) -> tuple[Array, Array]:
        rows, (pulls, vectors) = self.model._rows.local("Influence"), self._moved(d)
        blocks = rows.blocks(size=RUN // self.target.width)
        moved = (line_up(self, vectors(-pulls(block, deleted=True)))[1] for block in blocks)
        return np.concatenate([*moved]), leverages(self.model)

    def without_data(self) -> Self:
        if type(self.sample) is Sample:
            return self
        for d in self.fits:
            self.supported(d)  # Their intervals need it.
        bare = replace(super().without_data(), verdicts=copy(self.verdicts))
        own = without_rows(self.sample, self.subspace, self.fits, self.tests)
        return replace(bare, advice=self.advice.settled(), **own)


def _factors(pulls: Pulls, nobs: int, block: Block) -> tuple[Array, Array]:
    """The pulls have their weights already, so the left factor undoes those of the sum."""
    return (nobs / block.each_weight)[:, None], pulls(block, deleted=False)
