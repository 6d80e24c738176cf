"""The tests, criteria and notes that inverse regression and SIR share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from invreg.core.arguments import is_integer
from invreg.core.arrays import Array, read_only
from invreg.core.resampling import N_RESAMPLES, Seed
from invreg.core.rows import Rows
from invreg.core.saving import saved
from invreg.reduction.analysis.reduction import Row
from invreg.reduction.common.canonical import (
    Canonical,
    canonical_analysis,
    classical_test,
    information_criteria,
    log_likelihoods,
)
from invreg.reduction.common.forward_model import SlicedModel
from invreg.reduction.common.inverse_model import InverseModel
from invreg.reduction.common.model import ReductionModel
from invreg.reduction.common.variates import Variates
from invreg.reduction.first_moment.clustered import ClusteredVariates
from invreg.reduction.first_moment.coordinates import Hypothesis, normal_pvalues, robust_pvalues
from invreg.reduction.first_moment.reweighting import FirstMomentReweighting
from invreg.reduction.first_moment.robust import RobustTest
from invreg.reduction.inverse.kernel import KernelReduction
from invreg.reduction.inverse.reduction import independent_size
from invreg.sample.local import Sample
from invreg.sample.lone import require_whole
from invreg.stats.clusters import ClusterTest
from invreg.stats.permutation import PairedRows

_DOMINANT_LEVERAGE = 0.95


@saved("canonical reduction")
@dataclass(frozen=True, eq=False, repr=False)
class CanonicalReduction(KernelReduction):
    """A reduction by the canonical correlations of the predictors with a basis."""

    canonical: Canonical

    dimension_tests = (*KernelReduction.dimension_tests, "lr", "bura")
    criteria = ("aic", "bic", "ladle")
    lacks = ()

    @staticmethod
    def of(model: ReductionModel) -> "CanonicalReduction":
        """Fit a model. An inverse model's eigenvalues are ρ² / (1 - ρ²), and a sliced one's ρ²."""
        return CanonicalReduction(
            model, *canonical_analysis(model, isinstance(model, InverseModel))
        )

    def classical_test(self, method: str) -> tuple[Array, Array]:
        return classical_test(self.subspace, self.canonical, self.nobs, method)

    @cached_property
    def _variates(self) -> Variates:
        require_whole(self.canonical.compressed.means, "A test of predictors")
        return Variates.of(self.subspace, self.canonical)

    @cached_property
    def _robust(self) -> RobustTest:
        rows = self.model._rows_for("The robust test")
        return RobustTest(
            rows, self.canonical, self._variates, partial(_sliced_response, self.sample)
        )

    @cached_property
    def _clustered(self) -> ClusteredVariates:
        return ClusteredVariates.of(self.model._rows_for("The robust test"), self._variates)

    def robust_test(self, d: int) -> Row:
        return self._robust.test(d)

    def cluster_test(self, d: int) -> ClusterTest:
        return self._clustered.dimension_test(d)

    def bound(self, d: int) -> float:
        return 1.0 if self.sample.clustering else self._robust.upper_bound(d)

    def remarks(self, named: bool) -> list[str]:
        notes, high = [], self._robust.leverages
        settled = self.sample.clustering or self.tests.pvalue(0) < 1 / (N_RESAMPLES + 1)
        if not settled and self._robust.has_few_rows:
            notes.append("The sample or a class is small, so d = 0 is tested as independence.")
        if not self._variates.coded and high.values.max(initial=0) >= _DOMINANT_LEVERAGE:
            at = high.values.argmax()
            row = f"Row {self.sample.row_label(int(high.positions[at]))!r}" if named else "One row"
            notes.append(
                f"{row} has leverage {high.values[at]:.3f} in the basis, and can decide the "
                "directions and the test alone. Check it, or use slices() as the basis."
            )
        return notes

    def permutation_test(self, d: int, n_resamples: int, rng: Seed) -> Row:
        if not self.sample.clustering:
            self.model._rows_for("The permutation test").local("The permutation test")
            if d == 0 and self._robust.has_few_rows:
                return self._robust.permute(n_resamples, rng)
        return super().permutation_test(d, n_resamples, rng)

    def trailing_rows(self, rows: Rows, d: int) -> PairedRows:
        data = self._robust.split(d).gather(rows)
        return replace(data, u=data.u[:, d:], v=data.v.columns(d))

    def test_predictors(self, method: str, column_sets: Sequence[Array]) -> list[Row]:
        hypotheses = [Hypothesis.of(self._variates, columns) for columns in column_sets]
        if self.sample.clustering:
            pvalues = [self._clustered.coordinate_test(h.axes).row()[2] for h in hypotheses]
        elif method == "robust":
            rows = self.model._rows_for("The robust test of predictors")
            pvalues = robust_pvalues(hypotheses, rows, self._variates)
        else:
            pvalues = normal_pvalues(hypotheses, self.nobs)
        return [
            (self.nobs * h.statistic, len(h.cross) * self.canonical.basis_rank, pvalue)
            for h, pvalue in zip(hypotheses, pvalues, strict=True)
        ]

    def likelihoods(self) -> pd.DataFrame:
        self.model._require_classical("The normal likelihood")
        return self._likelihoods(self.nobs)

    def _likelihoods(self, nobs: float) -> pd.DataFrame:
        return information_criteria(*log_likelihoods(self.subspace, self.canonical, nobs), nobs)

    def reweighting(self, purpose: str) -> FirstMomentReweighting:
        rows = self.model._rows_for(purpose)
        return FirstMomentReweighting(rows, self._variates, self.canonical)

    def with_basis(self, basis: Any, caller: Mapping[str, Any]) -> "CanonicalReduction":
        return fit_basis(self.model, basis, caller)

    def basis_scores(self) -> dict[str, float]:
        bic = self._likelihoods(
            independent_size(self.model, self.canonical.compressed, self.subspace.scale)
        )["bic"]
        return {"rank": self.canonical.basis_rank, "bic": bic.min(), "d_bic": int(bic.idxmin())}


def fit_basis(model: ReductionModel, basis: Any, caller: Mapping[str, Any]) -> CanonicalReduction:
    """Fit a model's rows by SIR for a number of slices, or else by inverse regression."""
    purpose = "Comparing bases"
    if not is_integer(basis):
        sample = model.sample.rewrite({"basis": basis}, purpose, caller)
        return CanonicalReduction.of(InverseModel._from_sample(sample, None, {}))
    options = {"n_slices": basis, "slicing": model._options.get("slicing", "quantile")}
    return CanonicalReduction.of(
        SlicedModel._from_sample(model._with_response(purpose), None, options)
    )


def _sliced_response(sample: Sample) -> Array | None:
    """SIR's response, if it is one numeric column. A basis that was asked for is left as it is."""
    if "basis" in sample.sides or sample.response.kind != "numeric":
        return None
    return np.asarray(sample.thin(sample.nobs, "The robust test").values("response")[0].values)


canonical_correlations: Any = property(
    lambda results: read_only(results._fit.canonical.correlations),
    doc="The correlation of each reduced predictor with its best fit on the basis.",
)
