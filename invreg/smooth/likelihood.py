"""How well a fit does: its deviance, Pearson's statistic and log-likelihood.

Here the weights are statsmodels' ``var_weights``: they divide a row's variance.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from invreg.core.arrays import Array
from invreg.core.saving import saved
from invreg.smooth.families import Eta, Family, Gaussian
from invreg.smooth.fit import misfit
from invreg.smooth.observations import Observations, Source


@saved("likelihood")
@dataclass(frozen=True)
class Likelihood:
    """The figures of statsmodels' results that bear the same names."""

    deviance: float
    pearson_chi2: float
    scale: float
    llf: float

    @staticmethod
    def of(
        eta: Eta, family: Family, rows: Source, df_resid: float, size: float = 1.0
    ) -> "Likelihood":
        """Read the rows, whose weights count `size` times. `family` is profiled at `eta`."""
        deviance, pearson, nobs = rows.reduce(partial(_misfits, eta, family.held()))
        deviance, pearson = size * deviance, size * pearson
        scale = family.nominal_dispersion or pearson / df_resid
        # Least squares has its likelihood at the likeliest variance.
        at = deviance / nobs if isinstance(family, Gaussian) else scale
        llf = rows.reduce(partial(_log_likelihood, eta, family, size, at)) if at else np.inf
        return Likelihood(float(deviance), float(pearson), float(scale), float(llf))


def _precisions(rows: Observations) -> Array:
    return np.ones((len(rows), 1)) if rows.precisions is None else rows.precisions


def _misfits(eta: Eta, family: Family, rows: Observations) -> Array:
    own, weights = eta(rows), rows.case_weights
    scores, information = family.working(rows, own)
    pearson = weights @ (scores**2 / information.clip(1e-200) * _precisions(rows))
    return np.array([misfit(family, rows, own), pearson.sum(), rows.copies.sum() * own.shape[1]])


def _log_likelihood(
    eta: Eta, family: Family, size: float, scale: float, rows: Observations
) -> float:
    weights = size * rows.each_weight[:, None] * _precisions(rows)
    return float((rows.copies @ family.log_likelihood(rows, eta(rows), weights, scale)).sum())
