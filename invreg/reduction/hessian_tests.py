"""The robust tests of principal Hessian directions."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from invreg.core.arrays import Array
from invreg.core.chisquare import scaled_chi2
from invreg.core.rows import Block, Rows
from invreg.core.saving import saved
from invreg.reduction.base import Subspace
from invreg.reduction.classical import trailing_sums
from invreg.reduction.products import Products, runs, trailing


@saved("hessian")
@dataclass(frozen=True, eq=False)
class Hessian:
    """The response's side of a fit, whose rows are the predictors and then the response."""

    origin: Array
    mean: Array
    """Relative to `origin`."""
    contrast: Array
    """Gives a centred row's score: its residual, or its response."""
    variance: float
    """That of the scores."""
    trend: Array
    """The covariance of the scores with each variate."""
    residuals: bool

    def read(self, block: Block, vectors: Array) -> tuple[Array, Array, Array]:
        """Return the variates (a column a row), the scores with variance 1, and the weights."""
        centred = block.values
        centred -= self.mean
        weights = np.ones(len(centred)) if block.weights is None else block.weights
        scores = centred @ self.contrast / np.sqrt(self.variance)
        return vectors.T @ centred[:, :-1].T, scores, weights

    def room(self, variates: Array, weights: Array, nobs: int) -> Array:
        """Return 1 less each row's leverage in the fit that gave the scores."""
        spread = (variates * variates).sum(axis=0) if self.residuals else 0
        room: Array = np.maximum(1 - weights * (1 + spread) / nobs, 1e-8)
        return room

    def clear_trend(self, nobs: int) -> Array:
        """The standardised `trend`, shrunk to zero where it is within two standard errors."""
        trend = self.trend / np.sqrt(self.variance)
        shrunk: Array = trend * (1 - 4 / np.maximum(nobs * trend**2, 4))
        return shrunk


def dimension_tests(rows: Rows, subspace: Subspace, hessian: Hessian) -> Array:
    """Return a row of statistic, df and p-value for each d."""
    n, curvatures = rows.nobs, subspace.eigenvalues / np.sqrt(hessian.variance)
    products = Products.choose(trailing(len(curvatures)))
    common: dict[str, Any] = {"hessian": hessian, "vectors": subspace.vectors, "products": products}
    slopes = None
    if hessian.residuals:
        slopes = rows.reduce(partial(_third_moments, **common), origin=hessian.origin) / n
    sums = partial(_sandwich_sums, slopes=slopes, curvatures=curvatures, nobs=n, **common)
    plain, inflated, own, gram = rows.reduce(sums, origin=hessian.origin)
    spread = (products.all_pairs(gram**2) - own) * (inflated / np.maximum(plain, 1e-100)) ** 2
    statistics = n / 2 * trailing_sums(curvatures**2)
    return np.column_stack(scaled_chi2(statistics, inflated / n, spread / n**2))


def _third_moments(block: Block, hessian: Hessian, vectors: Array, products: Products) -> Array:
    """Sum the products times the variates: n times the slopes of the one on the other."""
    variates, _, weights = hessian.read(block, vectors)
    sums = np.zeros((len(products.first), len(variates)))
    for run in runs(0, len(weights)):
        sums += products.of(variates[:, run]) @ (variates[:, run] * weights[run]).T
    return sums


def _sandwich_sums(
    block: Block,
    hessian: Hessian,
    vectors: Array,
    products: Products,
    slopes: Array | None,
    curvatures: Array,
    nobs: int,
) -> tuple[Array, Array, Array, Array]:
    all_variates, all_scores, all_weights = hessian.read(block, vectors)
    plain, inflated, own = np.zeros((3, len(curvatures)))
    gram, trend = np.zeros((len(products.first),) * 2), hessian.clear_trend(nobs)[:, None]
    inverses = curvatures / np.maximum(curvatures**2, 1e-24)
    leading = (1 - products.members) * inverses / nobs
    for run in runs(0, len(all_weights)):
        variates, scores, weights = all_variates[:, run], all_scores[run], all_weights[run]
        terms = products.of(variates)
        # A row's length over all the pairs is taken to be in the same proportion as it is for
        # the uncorrected products, where both are known.
        completion: Array | float = 1.0
        if products.coverage.max() > 1:
            sampled = np.maximum(products.coverage @ (terms * terms), 1e-100)
            completion = products.lengths(variates) / sampled
        scale = weights / np.sqrt(hessian.room(variates, weights, nobs))
        if slopes is not None:  # The residuals have lost their linear part, so the products do.
            terms -= slopes @ variates
        terms *= scores * scale
        if slopes is None and trend.any():  # The centring of the variates acts through the trend.
            terms -= products.symmetric(variates, trend) * scale
        gram += terms @ terms.T
        lengths, own_pairs = products.own_pairs(terms)
        lengths *= completion
        own += own_pairs
        # The leading directions lean towards the rows that give them their curvature, which
        # shortens those rows' trailing variates.
        room = 1 - np.clip(leading @ (variates * variates * (weights * scores)), 0, 0.5)
        plain += lengths.sum(axis=1)
        inflated += (lengths / (room if hessian.residuals else room**2)).sum(axis=1)
    return plain, inflated, own, gram
