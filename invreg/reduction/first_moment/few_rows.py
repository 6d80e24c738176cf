"""Tests of d = 0 where few rows carry the signal.

A test that estimates each row's variance from that row cannot tell three rows far from the rest
from three noisy rows. These tests take d = 0 to mean independence, under which it can be told.
"""

from functools import partial

import numpy as np
from scipy.special import ndtri

from invreg.core.arrays import Array
from invreg.core.limits import CHEAP_PRODUCTS
from invreg.core.resampling import Seed
from invreg.core.rows import Block, Rows
from invreg.reduction.common.canonical import Canonical
from invreg.reduction.common.variates import Variates
from invreg.stats.quadratic_form import QuadraticForm

RARE = 6
"""Rows in a rare class. Six rows agree in sign by chance 3% of the time, and five rows 6%."""

_MAX_ROWS = 2_000


def is_small(df: float, p: int, q: int) -> bool:
    """Whether even a perfect correlation would lie within five standard errors of none.

    It adds about √((df - p)(df - q)) to a statistic whose variance is then 2 (pq + 9), where 9 is
    the square of a normal variate's fourth moment.
    """
    return max(df - p, 0) * (df - q) < 5**2 * 2 * (p * q + 9)


def can_permute(nobs: int, variates: Variates) -> bool:
    """Whether the rows are few enough to collect and permute without being asked."""
    return nobs <= _MAX_ROWS and nobs * variates.cross.size <= CHEAP_PRODUCTS


def bartlett_permutation(
    rows: Rows,
    canonical: Canonical,
    variates: Variates,
    response: Array | None,
    n_resamples: int,
    rng: Seed,
) -> tuple[float, float, float]:
    """Return Bartlett's statistic, its nominal degrees of freedom, and its permutation p-value.

    The predictors are permuted within strata, and each weight stays with its response. Two or
    three slices discard much of what a few rows tell, so the normal scores of a `response` that
    was sliced join the basis.
    """
    n, (p, q) = rows.nobs, variates.cross.shape
    spare = n - canonical.n_strata - p - q > 1
    finer = _normal_scores(response, rows) if response is not None and spare else None
    data = variates.gather(rows, finer)
    q, observed = data.v.width, data.wilks(np.arange(n)[None])[0]
    ratio = -np.log(canonical.unexplained).sum() if finer is None else observed
    statistic = (n - canonical.n_strata - (p + q + 1) / 2) * ratio
    return float(statistic), p * q, data.pvalue(data.wilks, observed, n_resamples, rng, 0)


def _normal_scores(response: Array, rows: Rows) -> Array | None:
    """The normal quantiles of the average ranks, or None if each slice holds a single value."""
    values = np.unique(response, return_inverse=True)[1]
    codes, copies = map(np.array, rows.reduce(_codes))
    counts = np.bincount(values, copies)
    if len(np.unique(codes * len(counts) + values)) == len(np.unique(codes)):
        return None
    return np.asarray(ndtri((counts.cumsum() - counts / 2) / rows.nobs)[values])


def _codes(block: Block) -> tuple[list[int], list[float]]:
    return np.asarray(block.cells, np.intp).tolist(), block.copies.tolist()


def independence_bound(rows: Rows, canonical: Canonical, variates: Variates, own: Array) -> float:
    """Bound the p-value of independence by Cantelli's inequality, which needs only a variance.

    `own` holds what each row adds to the statistic on its own, which is no evidence.
    """
    n, p = rows.nobs, len(variates.cross)
    form = QuadraticForm(variates.table)
    take = partial(_pair_sums, variates=variates, form=form)
    variance = 2 * p * form.moments(rows.reduce(take, origin=variates.origin))[1] / n**2
    excess = (variates.cross**2).sum() - np.trace(own) * n / (n - canonical.n_strata)
    return float(variance / (variance + excess**2)) if min(excess, variance) > 0 else 1.0


def _pair_sums(block: Block, variates: Variates, form: QuadraticForm) -> tuple[Array, ...]:
    return form.sums(
        np.sqrt(block.each_weight)[:, None], variates.orthonormal(block)[1], block.counts
    )
