"""The normal inverse model with diagonal or isotropic errors, fitted by maximum likelihood."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from invreg.core.arrays import Array
from invreg.core.moments import group_sums
from invreg.core.rows import Block, LocalRows, Rows
from invreg.core.saving import saved
from invreg.reduction.wide.marginals import Marginals
from invreg.stats.clusters import cluster_products, joint_scores

_MOST_ITERATIONS = 2_000
_PROBES = 32


@dataclass(frozen=True, eq=False)
class ErrorFit:
    """The fit of one dimension."""

    variances: Array
    """Those of the errors of the predictors that vary."""
    scores: Array
    """Variates × directions: the functions of the response that the directions follow."""
    llf: float


def error_fits(marginals: Marginals, structure: str, nobs: int) -> Iterator[ErrorFit]:
    """Yield the fits of dimension 0, 1, ..., up to the number of directions identified."""
    kept = marginals.kept
    cross, residual = marginals.cross[:, kept], marginals.residual_squares[kept]
    left, values, right = np.linalg.svd(cross, full_matrices=False)

    def fit(squares: Array, scores: Array) -> ErrorFit:
        variances = squares / nobs
        return ErrorFit(variances, scores, -nobs / 2 * (1 + np.log(2 * np.pi * variances)).sum())

    if structure == "isotropic":
        for d in range(len(values) + 1):
            squares = residual.sum() + (values[d:] ** 2).sum()
            yield fit(np.full(len(kept), squares / len(kept)), left)
        return
    if len(cross) > len(kept):
        cross = values[:, None] * right
    else:
        left = np.eye(len(cross))
    squares = marginals.squares[kept]
    for d in range(len(cross) + 1):
        # The likelihood can have several peaks, so it is climbed from below and from above.
        peaks = [_climb(cross, residual, start, d) for start in (squares, residual)]
        squares, scores = min(peaks, key=lambda peak: np.log(peak[0]).sum())
        yield fit(squares, left @ scores)


def _climb(cross: Array, residual: Array, squares: Array, d: int) -> tuple[Array, Array]:
    """Fit the curves of rank d and the errors' sums of squares in turn, until they settle."""
    for _ in range(_MOST_ITERATIONS):
        scores = np.linalg.eigh((cross / squares) @ cross.T)[1][:, ::-1]
        left_out = scores[:, d:].T @ cross
        before, squares = squares, residual + np.einsum("ij,ij->j", left_out, left_out)
        if np.abs(squares / before - 1).max() < 1e-10:
            break
    return squares, scores


@saved("noise level")
@dataclass(frozen=True, eq=False)
class NoiseLevel:
    """What the residuals say of the likelihood that a direction of pure noise would gain."""

    inflation: Array
    """Variates × variates: the variance of their fit to the errors, over what the model assumes."""
    effective_share: float
    """How many independent errors the actual ones are worth, as a share of their number."""

    def penalty(self, fit: ErrorFit, d: int, nobs: int, n_strata: int) -> float:
        """Return the price of the direction after the first d, in twice the log-likelihood.

        Noise gains the largest eigenvalue of a Wishart matrix. This is its centre and a margin of
        log(np) / 2 times its spread, after Johnstone's approximation.
        """
        p, q = len(fit.variances) - d, len(fit.scores) - d
        effective = max(p * self.effective_share, 1.0)
        a, b = np.sqrt(effective - 0.5), np.sqrt(q - 0.5)
        edge = (a + b) * (a + b + np.log(nobs * p) / 2 * np.cbrt(1 / a + 1 / b))
        inflation = max(fit.scores[:, d] @ self.inflation @ fit.scores[:, d], 1.0)
        return float(edge * p / effective * inflation * nobs / (nobs - n_strata - d - 1.5))


def noise_level(rows: Rows, marginals: Marginals, structure: str, df_resid: int) -> NoiseLevel:
    """Measure, in one pass, how far the errors are from independent with a constant variance."""
    kept, variates = marginals.kept, marginals.variates
    p, variances = len(kept), marginals.residual_squares[kept] / df_resid
    inverse_scale = np.zeros(len(marginals.residual_squares))
    inverse_scale[kept] = (variances if structure == "diagonal" else variances.mean()) ** -0.5
    # The residuals' scatter W is seen only through W G, for a few fixed columns with E GG' = I.
    probes = np.zeros((len(inverse_scale), min(p, _PROBES)))
    if p <= _PROBES:
        probes[kept] = np.eye(p)
    else:
        signs = np.where(np.random.default_rng(0).random((p, _PROBES)) < 0.5, -1, 1)
        probes[kept] = signs / np.sqrt(_PROBES)
    take = partial(_block_noise, marginals=marginals, inverse_scale=inverse_scale, probes=probes)
    inflation, probed = rows.reduce(take, origin=marginals.fitted.origin)
    if variates.is_sliced:
        inflation = variates.table.T @ (inflation * variates.table)
    # Unbiased for the trace of the squared covariance matrix, which is p for independent errors.
    excess = (probed * probed).sum() - p * (probes * probed).sum()
    trace = excess / ((df_resid - 1) * (df_resid + 2))
    share = float(p / max(trace, p))
    if not rows.n_clusters:
        return NoiseLevel(inflation / p, share)
    inflation, effective = _cluster_noise(rows, marginals, inverse_scale)
    return NoiseLevel(inflation / p, min(share, effective / p))


def _cluster_noise(rows: Rows, marginals: Marginals, inverse_scale: Array) -> tuple[Array, float]:
    """Σ SS' over the clusters' scores S = F'E, and how many independent errors carry it.

    E holds the residuals on the basis F. As in the jackknife, (I - F'F)⁻¹ undoes their shrinkage.
    """
    q, p = marginals.cross.shape
    factors = partial(_score_factors, marginals=marginals, inverse_scale=inverse_scale)
    tables = cluster_products(rows, factors, (q, q + p), marginals.fitted.origin)
    identity = (1 + 1e-8) * np.eye(q)
    scores = joint_scores([np.linalg.solve(identity - t[..., :q], t[..., q:]) for t in tables])
    own, stacked = scores @ scores.swapaxes(1, 2), scores.reshape(-1, p)
    gram = stacked @ stacked.T if len(stacked) < p else stacked.T @ stacked
    # Both sums are over pairs of different clusters, so that neither has a square of noise in it.
    traces = np.trace(own, axis1=1, axis2=2)
    products = (gram**2).sum() - (own**2).sum()
    return own.sum(axis=0), float((traces.sum() ** 2 - traces @ traces) / max(products, 1e-300))


def _score_factors(block: Block, marginals: Marginals, inverse_scale: Array) -> tuple[Array, Array]:
    basis = np.broadcast_to(marginals.variates.at(block), (len(block.values), len(marginals.cross)))
    errors = marginals.residuals(block) * inverse_scale
    return basis * block.case_weights[:, None], np.hstack([basis, errors])


def _block_noise(
    block: Block, marginals: Marginals, inverse_scale: Array, probes: Array
) -> tuple[Array, Array]:
    variates, inflated = marginals.variates, marginals.inflated_weights(block)
    weights = block.case_weights
    errors = marginals.residuals(block)
    errors *= inverse_scale
    sizes = weights * inflated * np.einsum("ij,ij->i", errors, errors)
    if variates.is_sliced:
        inflation = group_sums(sizes[:, None], block.cells, len(variates.table))
    else:
        basis = variates.at(block)
        inflation = (basis.T * sizes) @ basis
    return inflation, errors.T @ (errors @ probes * weights[:, None])


def optimism(rows: LocalRows, marginals: Marginals, variances: Array, vectors: Array) -> Array:
    """Return what each row adds to its own reduced predictors, by being in the fitted curves."""
    kept, fitted = marginals.kept, marginals.fitted
    scale = np.sqrt(variances)[:, None]
    scores = np.linalg.lstsq(marginals.cross.T[kept] / scale, vectors[kept] * scale, rcond=None)[0]
    centres = fitted.stratum_means(marginals.strata)[:, kept]

    def own_part(block: Block) -> Array:
        centred = block.values[:, kept] - centres[0 if block.cells is None else block.cells]
        products = (centred * marginals.residuals(block)[:, kept]) @ (1 / variances)
        products *= marginals.inflated_weights(block)
        return np.asarray(marginals.variates.at(block) @ scores * products[:, None])

    return rows.stack(own_part, fitted.origin)
