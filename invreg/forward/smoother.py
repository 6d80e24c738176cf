"""The mean of a response along a few variables that are given: a link with no index to find."""

from dataclasses import dataclass, replace

import numpy as np

from invreg.core.arrays import Array
from invreg.forward.features import Features
from invreg.forward.index import IndexPredictor
from invreg.forward.inference import infer, pruned
from invreg.forward.monotone import monotone
from invreg.forward.sampled import PRIOR
from invreg.forward.search import IndexFit, Search
from invreg.smooth.families import Family
from invreg.smooth.observations import Observations
from invreg.smooth.prediction import Estimate

_DETAIL = 2
"""With no index to search for, a link can afford this many times the bends."""


@dataclass(frozen=True, eq=False)
class Smoothed:
    """A link, fitted to `rows`. To predict, give it observations whose values are `features`."""

    fit: IndexFit
    rows: Observations

    @staticmethod
    def of(rows: Observations, family: Family, n_strata: int = 1) -> "Smoothed":
        """The rows' values are the variables, in any units. Any head of them should be a sample."""
        values: Array = rows.values
        count, scales = values.shape[1], values.std(axis=0)
        features = Features(np.arange(count), values.mean(axis=0), np.where(scales, scales, 1), {})
        rows, prior = replace(rows, values=features(values)), np.eye(count) / PRIOR**2
        prior *= family.is_bounded
        search = Search(rows, features, family, prior, n_strata, held=np.eye(count), detail=_DETAIL)
        return Smoothed(monotone(search.fit(0), rows, rows), rows)

    @property
    def predictor(self) -> IndexPredictor:
        return pruned(self.fit)[0].bounded(self.rows)

    def estimate(self) -> Estimate:
        """Read the rows again for the covariance, which takes the variables as known."""
        covariance = infer(self.fit, self.fit.predictor.features, self.rows, []).covariance
        return Estimate(self.predictor, self.fit.family, covariance)
