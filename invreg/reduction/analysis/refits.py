"""Any estimator's directions under other rows, and how far they lie from the estimate."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from invreg.core.arrays import Array
from invreg.core.errors import CollinearityWarning, NotAvailable
from invreg.core.resampling import Resampler
from invreg.reduction.analysis.reduction import Reduction
from invreg.reduction.common.subspace import project
from invreg.stats.subspaces import align, largest_sine


def line_up(fit: Reduction, others: Array) -> tuple[Array, Array]:
    """Turn each of a stack of directions towards the fit's. Return them, and their distances."""
    own, variates = np.split(
        _variates(fit, np.vstack([[fit.vectors(others.shape[2])], others])), [1]
    )
    basis, triangle = np.linalg.qr(own[0])
    aligned = align(basis, variates)
    return others @ (np.linalg.pinv(variates) @ aligned) @ triangle, largest_sine(basis, aligned)


def _variates(fit: Reduction, stack: Array) -> Array:
    """Return rows with the cross-products of the reduced predictors, for each of a stack."""
    model = fit.model
    if (root := fit.root(stack.shape[2])) is not None:
        return np.asarray(root @ stack)
    if not model._is_wide:
        return np.asarray(model._compressed.total_root(model._strata)[:, : stack.shape[1]] @ stack)
    sample = fit.sample.local("Comparing directions")
    variates = np.array([project(sample, fit.subspace, vectors) for vectors in stack])
    return variates if sample.weights is None else variates * np.sqrt(sample.weights)[:, None]


def _refitted(fit: Reduction, d: int, times: Array) -> Array:
    """Fit each row so many times, and return a stack of those directions alone."""
    changes: dict[str, Any] = {"counts": times}
    if not fit.sample.counted:
        changes = {"rows": np.arange(len(times)).repeat(times.astype(np.intp))}
    with warnings.catch_warnings(action="ignore", category=CollinearityWarning):
        other = fit.refit(**changes)
        return other.vectors(other.check_d(d, "a refit"))[None]


def refitting(fit: Reduction, d: int) -> Resampler:
    """Resample the clusters, or else the cases, by fitting the model again."""
    sample, refit = fit.sample.local("The bootstrap"), partial(_refitted, fit, d)
    counts, clusters = sample.counts, sample.clusters
    if clusters is None:
        return Resampler(sample.nobs if counts is None else counts, lambda times: refit(times[0]))
    each = 1 if counts is None else counts
    return Resampler(sample.n_clusters, lambda times: refit(times[0, clusters] * each))


def distance_without(fit: Reduction, d: int, row: int) -> float:
    """Return the distance moved without one case of a row, or NaN if no fit is left."""
    sample = fit.sample.local("Influence")
    times = (1 if sample.counts is None else sample.counts) - (np.arange(sample.nrows) == row)
    try:
        return float(line_up(fit, _refitted(fit, d, times))[1][0])
    except NotAvailable:
        raise
    except ValueError:
        return np.nan
