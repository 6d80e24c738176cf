"""The results that inverse regression and sliced inverse regression share."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from invreg.core.arrays import Array, read_only
from invreg.reduction.canonical import Canonical
from invreg.reduction.classical import classical_test, log_likelihoods
from invreg.reduction.results import ReductionResults
from invreg.reduction.robust import robust_test


@dataclass(frozen=True, eq=False, repr=False)
class FirstMomentResults(ReductionResults):
    """A reduction by the canonical correlations of the predictors with a basis."""

    canonical: Canonical

    classical_methods: ClassVar[tuple[str, ...]] = ("chi2", "lr", "bura")

    @property
    def canonical_correlations(self) -> Array:
        """The correlation of each reduced predictor with its best fit on the basis."""
        return read_only(self.canonical.correlations)

    def _classical_test(self, method: str) -> tuple[Array, Array]:
        return classical_test(self.subspace, self.canonical, self.nobs, method)

    def _robust_test(self, d: int) -> tuple[float, float, float]:
        rows = self.model.rows_for(f"The robust test of d = {d}")
        return robust_test(rows, self.subspace, self.canonical, d)

    def _criterion(self, name: str, scale: float, penalty: float) -> Any:
        self._refuse_weights("The normal likelihood")
        llf, n_parameters = log_likelihoods(self.subspace, self.canonical, self.nobs)
        return pd.Series(scale * llf + penalty * n_parameters, name=name).rename_axis("d")

    @property
    def llf(self) -> Any:
        """The log-likelihood of the normal inverse model, as a Series indexed by d."""
        return self._criterion("llf", 1, 0)

    @property
    def aic(self) -> Any:
        """Akaike's criterion for the normal inverse model, as a Series indexed by d."""
        return self._criterion("aic", -2, 2)

    @property
    def bic(self) -> Any:
        """The Bayesian criterion for the normal inverse model, as a Series indexed by d."""
        return self._criterion("bic", -2, np.log(self.nobs))
