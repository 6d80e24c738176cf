"""An inverse method's fit: its directions, and the parts that are worked out on first use."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import count
from math import comb
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from invreg.core.arrays import Array
from invreg.core.moments import Compressed
from invreg.core.resampling import Resampler
from invreg.core.saving import saved
from invreg.reduction.analysis.reduction import Holder, Reduction, Row
from invreg.reduction.analysis.refits import distance_without
from invreg.reduction.common.model import ReductionModel
from invreg.reduction.common.subspace import Subspace, project, unit_length
from invreg.reduction.inverse.confirmation import Confirmation, ForwardFigures
from invreg.reduction.inverse.prediction import MOST_ROWS, ResponseModel
from invreg.reduction.inverse.reweighting import Reweighting
from invreg.sample.local import LocalSample, Sample
from invreg.sample.lone import find_lone, withhold
from invreg.stats.clusters import design_effect


@saved("reduction")
@dataclass(frozen=True, eq=False, repr=False)
class InverseReduction(Reduction):
    """This class has directions alone. A subclass overrides what its estimator can do better."""

    forward: ForwardFigures = field(default_factory=ForwardFigures, kw_only=True)
    rules: dict[int, ResponseModel] = field(default_factory=dict, kw_only=True)
    """The rule of prediction for each d that has been used."""

    lacks: ClassVar[tuple[str, ...]] = ("compare_bases", "outliers")

    @staticmethod
    def of_directions(model: ReductionModel, directions: Array) -> "InverseReduction":
        """Hold predictors × directions, of any lengths and signs. They have no eigenvalues."""
        compressed, p = model._compressed, len(directions)
        root = compressed.total_root()[:, :p] / np.sqrt(compressed.weights.sum())
        vectors = directions / np.linalg.norm(root @ directions, axis=0)
        unknown = np.full(vectors.shape[1], np.nan)
        return InverseReduction(
            model, Subspace.of(compressed, vectors, unknown, model._whiten().kept)
        )

    @cached_property
    def confirmation(self) -> Confirmation:
        return Confirmation(self.model, self.subspace, self.forward)

    def default_term_test(self, method: str | None) -> tuple[str, int | None]:
        confirmation = self.confirmation
        if method is None and self.term_tests[1:] and (self.given or 1) > confirmation.reach()[0]:
            return self.term_tests[1], None
        return "forward", confirmation.dimension() if self.given is None else self.given

    def test_columns(self, method: str, d: int | None, column_sets: Sequence[Array]) -> list[Row]:
        if d is None:
            return self.test_predictors(method, column_sets)
        return self.confirmation.test_columns(d, column_sets)

    def test_predictors(self, method: str, column_sets: Sequence[Array]) -> list[Row]:
        """The estimator's own `term_tests`, which assume no dimension."""
        raise self.unavailable("A test of predictors")

    def rule(self, d: int) -> ResponseModel:
        """Return the regression of the response on `d` directions, which is fitted on first use."""
        if d not in self.rules:
            purpose = f"The first call of predict_response with d = {d}"
            sample = self.model._with_response(purpose).thin(MOST_ROWS, purpose)
            self.rules[d] = ResponseModel.of(sample, self.training_points(sample, d))
        return self.rules[d]

    def training_points(self, sample: LocalSample, d: int) -> Array:
        """Return the reduced predictors to which that rule is fitted."""
        return project(sample, self.subspace, self.vectors(d))

    def fitted_means(self, sample: LocalSample, d: int | None) -> Array:
        d = self.check_d(max(self.rank, 1) if d is None else d, "plot_residuals")
        rule = self.rule(d)
        reduce = partial(project, subspace=self.subspace, vectors=self.vectors(d))
        target = rule.target
        return rule.predict(sample, reduce, target.answers(target.categorical)[0])

    def reweighting(self, purpose: str) -> Reweighting | None:
        """Return the fit as a function of sums over its rows. Without one, resamples `refit`."""
        return None

    def resampler(self, d: int, generator: np.random.Generator) -> Resampler | None:
        if (sums := self.reweighting("The bootstrap")) is None:
            return None
        own = sums.resampler(d, generator, linear=sums.is_large)
        return replace(own, estimates=lambda times: self.subspace.vectors @ own.estimates(times))

    def influence(self, d: int) -> tuple[Array, Array] | None:
        sums = self.reweighting("Influence")
        return None if sums is None else sums.distances(d, partial(distance_without, self, d))

    def likelihoods(self) -> pd.DataFrame:
        """Return `llf` and the `criteria` that rest on it, indexed by d."""
        raise self.unavailable("A likelihood")

    def select_by(self, criterion: str) -> int:
        return int(self.likelihoods()[criterion].idxmin())

    def with_basis(self, basis: Any, caller: Mapping[str, Any]) -> "InverseReduction":
        """Fit the same rows on another basis, or on a number of slices."""
        raise self.unavailable("Comparing bases")

    def has_lone_case(self) -> bool:
        """Whether the fitted numbers would give a case away. It needs the rows."""
        return bool(find_lone(self.sample, self.model._row_builder(), self.model._compressed))

    def without_data(self) -> Self:
        rules = {d: rule.without_lone_rows() for d, rule in self.rules.items()}
        bare = replace(super().without_data(), forward=deepcopy(self.forward), rules=rules)
        if type(self.sample) is Sample or not self.has_lone_case():
            return bare
        subspace, spare = self.subspace, _harmless_directions(self)
        vectors = subspace.vectors[:, : max(min(max([self.rank, *rules]), spare), 1)]
        used = np.isin(np.arange(len(vectors)), subspace.kept)  # Another may hold one row's value.
        origin, mean, scale = (used * v for v in (subspace.origin, subspace.mean, subspace.scale))
        vectors = vectors.copy() if spare > 0 else unit_length(vectors)
        bare = withhold(bare)
        return replace(
            bare,
            subspace=Subspace(subspace.eigenvalues, vectors, subspace.kept, origin, mean, scale),
            rules={d: rule for d, rule in rules.items() if d <= spare},
        )


def _harmless_directions(fit: Reduction) -> int:
    """How many directions say too little to give the predictors' covariances.

    k uncorrelated variates of variance 1 are k (k + 1) / 2 equations for them. The variances are
    known, and so are the covariances within a factor.
    """
    kept, terms = fit.subspace.kept, fit.sample.sides["predictors"].terms
    known = sum(comb(np.isin(kept, term.columns).sum(), 2) for term in terms if not term.numeric)
    return next(k for k in count() if comb(k + 2, 2) >= comb(len(kept), 2) - known)


InverseResults = Holder[InverseReduction]


def independent_size(model: ReductionModel, moments: Compressed, scale: Array) -> float:
    """How many independent, equally weighted cases would fix the predictors' means as well."""
    means = moments.stratum_means(model._strata)
    return model.sample.effective_size / design_effect(model._rows, means, scale, moments.origin)
