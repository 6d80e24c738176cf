"""The results of inverse regression with a basis for each predictor."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from invreg.core.moments import Compressed
from invreg.core.rows import LocalRows
from invreg.core.saving import saved
from invreg.reduction.analysis.reduction import Row
from invreg.reduction.common.inverse_model import InverseModel
from invreg.reduction.first_moment.inference import CanonicalReduction, fit_basis
from invreg.reduction.first_moment.inverse_curves import InverseCurvesResults
from invreg.reduction.first_moment.shapes import RESAMPLES, Shapes
from invreg.reduction.inverse.kernel import KernelReduction
from invreg.stats.clusters import ClusterTest


@saved("separate reduction")
@dataclass(frozen=True, eq=False, repr=False)
class SeparateReduction(KernelReduction):
    """Curves of different shapes, whose only test is a wild bootstrap."""

    model: InverseModel
    shapes: Shapes

    dimension_tests = ("robust",)
    term_tests = ("forward",)
    criteria = ()

    def remarks(self, named: bool) -> list[str]:
        if self.model.sample.clustering:
            return ["The test is that of the fit in which every predictor has all the bases."]
        return [f"The test is a wild bootstrap, with {RESAMPLES} fixed sets of signs."]

    @cached_property
    def _bundles(self) -> LocalRows:
        purpose = "The robust test of a d that the summary does not show"
        return self.shapes.bundle(self.model._rows_for(purpose).local(purpose))

    def robust_test(self, d: int) -> Row:
        return self.shapes.test(self._bundles, d)

    @cached_property
    def _whole(self) -> CanonicalReduction:
        return CanonicalReduction(self.model, self.shapes.whole, self.shapes.canonical)

    def cluster_test(self, d: int) -> ClusterTest:
        return self._whole.cluster_test(d)

    def with_basis(self, basis: Any, caller: Mapping[str, Any]) -> CanonicalReduction:
        return fit_basis(self.model, basis, caller)


@saved("separate inverse regression results")
class SeparateInverseRegressionResults(InverseCurvesResults):
    """The results of inverse regression with a basis for each predictor.

    Its eigenvalues are those of the fitted covariance matrix against the residual one, as for
    `InverseRegression`. Its only test of dimension is a wild bootstrap with fixed signs. In
    `params` and `bse`, a term that a predictor's curve lacks has zero.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> formula = "L + W ~ poly(M, 2); S ~ M"
    >>> res = invreg.SeparateInverseRegression.from_formula(formula, shells).fit()
    >>> (res.params["S"] != 0).to_dict()
    {'Intercept': True, 'poly(M, 2)[0]': False, 'poly(M, 2)[1]': False, 'M': True}
    """

    _fit: SeparateReduction

    @property
    def resid_cov(self) -> pd.DataFrame:
        """The covariance matrix of the residuals, each divided by the root of its `df_resid`."""
        return self._resid_cov()

    def _moments(self) -> tuple[Compressed, float]:
        return self._fit.shapes.canonical.compressed, 0

    def _facts(self) -> list[tuple[str, str]]:
        return [("No. Shapes", f"{len(self._fit.shapes.groups):,}")]
