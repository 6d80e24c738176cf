"""The directions under other rows: the bootstrap, and each row's influence."""

from dataclasses import replace
from functools import partial

import numpy as np

from invreg.core.arrays import Array
from invreg.core.resampling import Resampler
from invreg.core.rows import Block, LocalRows, Rows
from invreg.reduction.forward.curvature import widening
from invreg.reduction.forward.descent import State, descend
from invreg.reduction.forward.fit import Fit
from invreg.reduction.forward.problem import CHUNK, Forward, ForwardEstimate
from invreg.stats.bundles import bundle_sums, count_units
from invreg.stats.subspaces import align, largest_sine

REFITTED_ROWS = 2_000
"""Up to this many rows a resample is refitted. Beyond, it is one Newton step from the estimate."""
_STEPS, _TOLERANCE = 10, 0.3


def _row_tilts(block: Block, estimate: ForwardEstimate) -> Array:
    """Rows × Δ: how far each row pulls the directions, which is its score over the information."""
    bread = estimate.covariance.bread
    return np.asarray(bread.scores(estimate.scaling.batch(block), False)[0].T @ bread.inverse)


def _bases(fit: Fit, steps: Array) -> Array:
    """The basis after each of a stack of steps, lined up with the fit's."""
    tilts = np.zeros((len(steps), *fit.free.shape))
    tilts[:, fit.free] = steps
    return align(fit.basis, fit.basis + fit.frame @ tilts.swapaxes(1, 2))


def row_distances(rows: LocalRows, estimate: ForwardEstimate) -> Array:
    """How far the subspace would move without each row, or one of its cases, by one Newton step."""
    fit, blocks = estimate.fit, rows.blocks(estimate.scaling.origin, CHUNK)
    distances = []
    for block in blocks:
        tilts = _row_tilts(block, estimate) / (1 if block.counts is None else block.counts[:, None])
        distances.append(largest_sine(fit.basis, _bases(fit, -tilts)))
    return np.concatenate(distances)


def resampler(
    forward: Forward, rows: Rows, estimate: ForwardEstimate, generator: np.random.Generator
) -> Resampler:
    """Return the predictors × d directions under other weights."""
    fit, whitener, batch = estimate.fit, estimate.scaling.whitener, forward.sample
    if rows.nobs <= REFITTED_ROWS:
        refit = partial(_refitted, State.of(fit, batch, tune=False))
        return Resampler(batch.n_clusters or len(batch), lambda times: whitener @ refit(times[0]))
    count, shape = min(count_units(rows), REFITTED_ROWS), (1, fit.n_params)
    factors = partial(_tilt_factors, estimate, rows.nobs)
    bundles = bundle_sums(rows, estimate.scaling.origin, factors, shape, count, generator)
    tilts, floats = bundles[:, 0] @ widening(State.of(fit, batch)).T, count + fit.basis.size
    return Resampler(count, lambda times: whitener @ _bases(fit, (times - 1) @ tilts), floats)


def _refitted(state: State, times: Array) -> Array:
    """Descend from the estimate, with its centres and penalties, on the rows that are drawn."""
    batch, counts = state.batch, times[state.batch.units]
    drawn = np.flatnonzero(counts)
    some = replace(batch.take(drawn), weights=(counts * batch.case_weights)[drawn])
    start = State.of(state.fit, some, tune=False)
    return descend(start, _STEPS, _TOLERANCE, tune=False).fit.basis[None]


def _tilt_factors(estimate: ForwardEstimate, nobs: int, block: Block) -> tuple[Array, Array]:
    """The tilts have their weights already, so the left factor undoes those of the sum."""
    return (nobs / block.case_weights)[:, None], _row_tilts(block, estimate)
