"""Canonical correlations of the predictors with a basis: their fit, tests and likelihood."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from invreg.core.arrays import Array
from invreg.core.errors import ExactFitError
from invreg.core.moments import Compressed
from invreg.core.rank import TOLERANCE, span
from invreg.core.saving import saved
from invreg.reduction.common.model import ReductionModel
from invreg.reduction.common.subspace import Subspace
from invreg.stats.criteria import aic, bic
from invreg.tables.errors import listing


@saved("canonical")
@dataclass(frozen=True, eq=False)
class Canonical:
    """The basis side of a canonical analysis. The predictors' side is a `Subspace`.

    The basis is either the rows' columns after the predictors, or, if there are none, the
    indicators of their codes.
    """

    compressed: Compressed
    strata: Array | None
    """For a partial reduction, the stratum of each code. Variates are centred within strata."""
    basis_rank: int
    correlations: Array
    unexplained: Array
    """1 - correlations², computed without cancellation."""
    basis_vectors: Array | None
    """Basis columns × `basis_rank`. Each gives a variate with variance 1."""
    scores: Array | None
    """For indicators: each code's value of each of the leading variates."""
    log_det: float
    """That of the predictors' covariance matrix."""

    revealing: ClassVar = ("basis_vectors", "scores")

    @property
    def n_strata(self) -> int:
        return 1 if self.strata is None else int(self.strata.max()) + 1


def canonical_analysis(
    model: ReductionModel, odds: bool, allow_exact: bool = False
) -> tuple[Subspace, Canonical]:
    """Fit a model. Its eigenvalues are ρ² / (1 - ρ²) if `odds`, and otherwise ρ²."""
    compressed, strata, p = model._compressed, model._strata, len(model.predictor_names)
    predictors, width = model._whiten(), len(compressed.root)
    root_n = np.sqrt(compressed.weights.sum())
    basis = None
    if width == p:
        rank = len(compressed.weights) - model._n_strata
        residual, cross = predictors.basis[:width], predictors.basis[width:]
    else:
        basis = span(compressed.total_root(strata)[:, p:], compressed.noise[p:])
        rank, cross = basis.rank, basis.basis.T @ predictors.basis
        residual = predictors.basis - basis.basis @ cross
    _check_sizes(model, predictors.rank, rank)
    complete = basis is not None or len(cross) < predictors.rank
    left, correlations, right = np.linalg.svd(cross, full_matrices=complete)
    count = min(predictors.rank, rank)
    correlations = np.minimum(correlations[:count], 1)
    unexplained = ((residual @ right[:count].T) ** 2).sum(axis=0)
    if not allow_exact:
        _check_inexact(model, predictors.whitener @ right[0], unexplained[0])
    eigenvalues = correlations**2 / unexplained if odds else correlations**2
    subspace = Subspace.rotate(compressed, predictors, right.T, eigenvalues)
    flipped = (subspace.vectors[:, :count] * (predictors.whitener @ right[:count].T)).sum(axis=0)
    left[:, :count] *= np.sign(flipped)
    vectors, scores = None, None
    if basis is None:
        scores = left[:, :count] * (root_n / np.sqrt(compressed.weights))[:, None]
    else:
        vectors = basis.whitener @ left * root_n
    fields = compressed, strata, rank, correlations, unexplained, vectors, scores
    return subspace, Canonical(*fields, subspace.log_det())


def _check_sizes(model: ReductionModel, p: int, q: int) -> None:
    if q == 0:
        raise model._constant_response()
    model._need_rows(
        p + q + model._n_strata,
        f"{p:,} predictors and a basis of rank {q:,} need",
        "fewer predictors, fewer slices or a smaller basis; or fit_regularized(); or "
        "InverseRegression's fit(structure='diagonal')",
    )


def _check_inexact(model: ReductionModel, vector: Array, unexplained: float) -> None:
    """Refuse a leading variate whose residual on the basis is only rounding error."""
    compressed, p = model._compressed, len(vector)
    if unexplained > ((compressed.noise[:p] * vector) ** 2).sum() + TOLERANCE**2:
        return
    sizes = np.abs(vector) * np.linalg.norm(compressed.total_root()[:, :p], axis=0)
    names = [model.predictor_names[at] for at in np.flatnonzero(sizes > 1e-6 * sizes.max())]
    subject = listing(names) if len(names) == 1 else f"A combination of {listing(names)}"
    raise ExactFitError(
        f"{subject} is an exact function of the response: the basis or the slices fit it with no "
        "error. Leave out the predictor that is computed from the response, or that separates its "
        "classes."
    )


def trailing_sums(values: Array) -> Array:
    """For each d, the sum of the values after the first d."""
    return values[::-1].cumsum()[::-1]


def classical_test(
    subspace: Subspace, canonical: Canonical, nobs: int, method: str
) -> tuple[Array, Array]:
    """Return the statistics and degrees of freedom of "chi2", "lr" or "bura", for d = 0, 1, ..."""
    p, q = len(subspace.kept), canonical.basis_rank
    odds = canonical.correlations**2 / canonical.unexplained
    if method == "bura":
        # Her table counts the intercept in q, which adds a singular value of zero.
        q += 1
        statistics = nobs * trailing_sums(np.append(odds, 0)[: min(p, q)])
    elif method == "lr":
        statistics = (nobs - canonical.n_strata - (p + q + 1) / 2) * trailing_sums(np.log1p(odds))
    else:
        statistics = nobs * trailing_sums(subspace.eigenvalues)
    d = np.arange(len(statistics))
    return statistics, (p - d) * (q - d)


def information_criteria(llf: Array, n_parameters: Array, nobs: float) -> pd.DataFrame:
    """Tabulate `llf`, AIC and BIC, for d = 0, 1, ..."""
    criteria = {"aic": aic(llf, n_parameters), "bic": bic(llf, n_parameters, nobs)}
    return pd.DataFrame({"llf": llf, **criteria}).rename_axis("d")


def log_likelihoods(subspace: Subspace, canonical: Canonical, nobs: float) -> tuple[Array, Array]:
    """Return the maximised log-likelihood and the number of parameters, for d = 0, 1, ..."""
    p, q = len(subspace.kept), canonical.basis_rank
    gains = np.append(0, np.log(canonical.unexplained).cumsum())
    d = np.arange(len(gains))
    llf = -nobs / 2 * (p * (1 + np.log(2 * np.pi)) + canonical.log_det + gains)
    return llf, p * canonical.n_strata + p * (p + 1) // 2 + d * (p + q - d)
