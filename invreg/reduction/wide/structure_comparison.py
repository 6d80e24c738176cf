"""Likelihood-ratio tests and criteria for the errors' covariance structure."""

from itertools import islice

import numpy as np
import pandas as pd
from scipy.special import digamma, polygamma

from invreg.core.rank import span
from invreg.reduction.common.canonical import canonical_analysis
from invreg.reduction.common.classical import information_criteria, log_likelihoods
from invreg.reduction.common.inverse_model import InverseModel
from invreg.reduction.wide.error_structures import error_fits
from invreg.reduction.wide.inference import given_dimension
from invreg.reduction.wide.marginals import Marginals, marginal_fits
from invreg.reduction.wide.structured import check_inexact, count_parameters
from invreg.stats.chisquare import scaled_chi2

STRUCTURES = ("isotropic", "diagonal", "unstructured")


def compare_structures(model: InverseModel, d: int | None) -> pd.DataFrame:
    """Fit each structure that the data allow, and test each against the next."""
    model._require_classical("Comparing the structures' likelihoods")
    marginals, nobs = marginal_fits(model), model.sample.nobs
    check_inexact(model, marginals, "diagonal")
    p, q = len(marginals.kept), len(marginals.cross)
    d = min(p, q) if d is None else given_dimension(d, 0, min(p, q))
    llf = [next(islice(error_fits(marginals, s, nobs), d, None)).llf for s in STRUCTURES[:2]]
    if _has_full_rank(model, marginals):
        llf.append(log_likelihoods(*canonical_analysis(model, odds=True), nobs)[0][d])
    names = pd.Index(STRUCTURES[: len(llf)], name="structure")
    sizes = [count_parameters(marginals, name, d, model._n_strata) for name in names]
    table = information_criteria(np.array(llf), np.array(sizes), nobs).set_axis(names)
    table.insert(1, "n_parameters", sizes)
    table["statistic"] = np.append(np.maximum(2 * np.diff(llf), 0), np.nan)
    table["df"] = np.append(np.diff(sizes), np.nan)
    df_resid = nobs - model._n_strata - d * (p + q - d) / p
    table["pvalue"] = [
        _pvalue(name, statistic / nobs, p, df_resid)
        for name, statistic in table["statistic"].items()
    ]
    return table


def _has_full_rank(model: InverseModel, marginals: Marginals) -> bool:
    p, kept = len(model.predictor_names), marginals.kept
    if model._is_wide or model.sample.nobs < len(kept) + len(marginals.cross) + model._n_strata:
        return False
    compressed = model._compressed
    return span(compressed.total_root(model._strata)[:, :p], compressed.noise[:p]).rank == len(kept)


def _pvalue(structure: str, log_ratio: float, p: int, df_resid: float) -> float:
    """Refer a log ratio of determinants to its exact mean and variance under normal errors.

    The plain chi-square would reject nearly always once p is not small beside the rows.
    """
    if np.isnan(log_ratio):
        return np.nan
    half = df_resid / 2
    if structure == "isotropic":
        mean = p * (digamma(p * half) - np.log(p) - digamma(half))
        variance = p * polygamma(1, half) - p**2 * polygamma(1, p * half)
    else:
        halves = half - np.arange(1, p) / 2
        mean = (digamma(half) - digamma(halves)).sum()
        variance = (polygamma(1, halves) - polygamma(1, half)).sum()
    return float(scaled_chi2(log_ratio, mean, variance / 2)[2])
