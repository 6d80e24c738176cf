"""Whether a further direction is significant, and whether it is worth having.

A direction that was searched for fits its own rows by chance. So the rows are split in two, each
half is searched, and what it finds is judged on the other, where it is just one more column.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr

from invreg.core.arrays import Array
from invreg.forward.index import IndexPredictor
from invreg.forward.search import IndexFit, Search
from invreg.forward.spread import Sizes
from invreg.smooth.covariance import Test, sandwich, working_wald
from invreg.smooth.design import Design
from invreg.smooth.families import Classes, Gaussian
from invreg.smooth.fit import Equations, constrained, misfit
from invreg.smooth.hazard import Hazard
from invreg.smooth.observations import Observations, Source
from invreg.smooth.smooths import smooth_over

ALPHA = 0.05
CERTAIN = np.finfo(float).eps
"""P-values below this are all one to a reader."""
EXACT = 1e-7
"""A fit that leaves this share of the deviance has only the spline's error left."""
HALF_ROWS = 2_000
"""Each half is searched on about this many of its rows, and judged on all of the other's."""
AGREEMENT = 0.8
"""The least correlation of the halves' indices, for a further direction to be worth having. Two
whole samples would then agree to about 0.9."""
_EVIDENCE = 4
"""With no direction, independent rows have one variance, so their sandwich needs this many times
the usual evidence. A random intercept only approximates dependence, so there it needs as much less:
in series of 200 rows with autocorrelation 0.6, that takes the level from 13% to 6%."""
_DECISIVE = 1 / 3
"""With this gain the mean needs a further direction, even if the halves find different ones. There
are then usually two to find, and a fit without either would miss whole effects."""
MAX_PARAMS = 1_000
"""Free coefficients of the directions, d(p - d). Each step costs their square for each row."""


def ordinary_test(null: IndexFit, rows: Source, independent: bool, alike: bool) -> Test:
    """The score test that every slope of the ordinary model is 0. For least squares it is F.

    Rows are `alike` if their offsets and trials are equal.
    """
    flat = null.estimate
    count, p = max(len(flat.links) - isinstance(null.family, Classes), 1), len(flat.features.kept)
    if p * count > MAX_PARAMS:
        return Test(0.0, 0, 1.0)
    # Each linear predictor has an index of its own, whose coefficients are then the slopes.
    planes = np.eye(len(flat.links), count)[:, None].repeat(flat.links.shape[1], axis=1)
    smooth = smooth_over(np.zeros((1, count)), np.ones(1), 0)
    weights, links = np.zeros((p, count)), np.concatenate([flat.links, planes], axis=2)
    predictor = IndexPredictor(flat.features.straight, weights, np.zeros(count), smooth, links)
    equations = Equations.at(predictor, null.family, rows)
    slopes = predictor.links.size + np.arange(p * count)
    inverse = constrained(equations.gram, predictor.constraints(equations.gram))
    step = inverse @ equations.score
    errors = sandwich(equations, rows, inverse, inverse[:, slopes], step)
    doubt = _EVIDENCE if independent else 1 / _EVIDENCE
    if independent and alike and null.family.is_bounded and equations.design_effect < 1 + 1e-9:
        doubt = np.inf  # Such counts, classes or events are exchangeable, and need no sandwich.
    errors = replace(errors, noise=errors.noise * doubt)
    return working_wald([(step[slopes], errors, np.ones(len(slopes)))])


@dataclass(frozen=True, eq=False)
class _WithChange:
    """A predictor whose design has one more column. The rows hold it, after their features."""

    predictor: Any

    def __getattr__(self, name: str) -> Any:
        return getattr(self.predictor, name)

    @property
    def coefficients(self) -> Array:
        return np.append(self.predictor.coefficients, 0)

    def _apart(self, rows: Observations) -> tuple[Observations, Array]:
        size = self.predictor.features.size
        return replace(rows, values=rows.values[:, :size]), rows.values[:, size:]

    def eta(self, rows: Observations) -> Array:
        return np.asarray(self.predictor.eta(self._apart(rows)[0]))

    def linearise(self, rows: Observations) -> tuple[Array, Sequence[Design]]:
        own, changes = self._apart(rows)
        eta, designs = self.predictor.linearise(own)
        pairs = zip(designs, changes.T, strict=True)
        return eta, [replace(x, dense=np.column_stack([x.dense, change])) for x, change in pairs]


def _normal_scores(values: Array) -> Array:
    """Of each column. Values that differ only by rounding share their mean rank."""
    scores = np.empty(values.shape)
    for own, column in zip(scores.T, values.T, strict=True):
        order = column.argsort()
        runs = np.append(0, np.diff(column[order]) > 1e-9 * np.ptp(column)).cumsum()
        sizes = np.bincount(runs)
        own[order] = ndtri((sizes.cumsum() - sizes / 2) / len(column))[runs]
    return scores


def change_test(small: IndexFit, change: Array, rows: Observations) -> Test:
    """The one-sided score test that η should move from the smaller fit by some of a `change`.

    The link, unpenalised, and the indices may move too. The change and any residuals of least
    squares enter by their normal scores, so that no few rows decide.
    """
    predictor = small.predictor
    if isinstance(small.family, Gaussian):
        eta = predictor.eta(rows)
        errors = _normal_scores(rows.response - eta) * small.dispersion**0.5
        rows = replace(rows, response=eta + errors, precisions=None)
    rows = replace(rows, values=np.hstack([rows.values, _normal_scores(change)]))
    equations = Equations.at(_WithChange(predictor), small.family, rows)
    if not np.isfinite(equations.deviance):
        return Test(0.0, 1, 1.0)
    penalty, size = np.pad(small.penalty, (0, 1)), predictor.links.size
    penalty[:size, :size] = predictor.penalty.fixed[:size, :size]
    constraints = np.pad(predictor.constraints(equations.gram[:-1, :-1]), ((0, 1), (0, 0)))
    inverse = constrained(equations.gram + penalty, constraints)
    if inverse[-1, -1] * equations.gram[-1, -1] > 1e6 or not equations.gram[-1, -1]:
        return Test(0.0, 1, 1.0)
    step = inverse @ equations.score
    covariance = sandwich(equations, rows, inverse, inverse[:, -1:], step).moderated()
    t = step[-1] / np.sqrt(covariance.matrix[0, 0] + 1e-300)
    return Test(max(t, 0) ** 2, 1, float(stdtr(covariance.df[0], -t)))


class Step(NamedTuple):
    """What one more direction does, on rows that took no part in finding it."""

    of_spread: bool
    test: Test
    gain: float
    """The share of the remaining deviance that it removes. NaN if the rows are too few to split."""
    agreement: float = np.nan
    """The least canonical correlation of the two halves' indices."""

    def fault(self, min_gain: float, alpha: float = ALPHA) -> str | None:
        """Why the direction is left out, if it is. With a `min_gain` of 0 only the test counts."""
        if not self.test.pvalue < alpha:
            return "not significant"
        if min_gain and self.gain < min_gain:
            return "gains little"
        decisive = self.gain > _DECISIVE and not self.of_spread
        return "halves differ" if min_gain and self.agreement < AGREEMENT and not decisive else None

    def at_share(self, share: float) -> "Step":
        """Give the test a share of the level, by Bonferroni's rule."""
        return self._replace(test=self.test._replace(pvalue=min(self.test.pvalue / share, 1.0)))


@dataclass(frozen=True, eq=False)
class Half:
    """A search, and the rows that it has not seen."""

    search: Search
    others: Observations
    common: Observations
    """Rows that both halves have in this form, on which their indices are compared."""

    def of_spread(self, mean: IndexFit) -> "Half":
        sizes = Sizes.of(mean.predictor.bounded(self.search.rows), self.search.rows)
        return Half(sizes.search(self.search), sizes(self.others), sizes(self.common))

    def deviances(self, *fits: IndexFit) -> list[float]:
        """On the other rows, under the last fit's family. A hazard's baseline is theirs."""
        family, found = fits[-1].family.held(), []
        for each in fits:
            eta = each.predictor.bounded(self.search.rows).eta
            with np.errstate(all="ignore"):
                own = misfit(family.profiled(self.others, eta), self.others, eta(self.others))
            found.append(float(np.nan_to_num(own, nan=1e100, posinf=1e100)))
        return found

    def compare(self, small: IndexFit, large: IndexFit) -> tuple[Test, float, float]:
        """Return the test, the fall in deviance, and the deviance that there was to remove."""
        predictor = large.predictor.bounded(self.search.rows)
        change = predictor.eta(self.others) - small.predictor.eta(self.others)
        before, after = self.deviances(small, large)
        # A partial likelihood grows with the risk sets, and no fit could remove all that.
        most = self.others.case_weights.sum() if isinstance(small.family, Hazard) else np.inf
        fall = before - after
        return change_test(small, change, self.others), fall, min(before, most + fall)


def split(search: Search) -> list[Half]:
    """Deal the rows, or whole clusters, to two halves in turn."""
    rows, units = search.rows, np.arange(len(search.rows))
    if rows.clusters is not None:
        _, first, codes = np.unique(rows.clusters, return_index=True, return_inverse=True)
        units = first.argsort().argsort()[codes]
    halves = [rows.take(np.flatnonzero(units % 2 == side)) for side in (0, 1)]
    searches = [replace(search, rows=own).head(HALF_ROWS) for own in halves]
    common = search.head(HALF_ROWS).rows
    return [Half(own, other, common) for own, other in zip(searches, halves[::-1], strict=True)]


def judge(
    halves: Sequence[Half], fits: Sequence[tuple[IndexFit, IndexFit]], of_spread: bool
) -> Step:
    """Take the stronger of the two halves' tests, with its p-value doubled."""
    pairs = list(zip(halves, fits, strict=True))
    tests, falls, remaining = zip(*(half.compare(*own) for half, own in pairs), strict=True)
    sizes = np.abs(remaining) + 1e-300
    # A few large residuals can make one half's gain in the spread, so there the lesser counts.
    gain = max(float(min(falls / sizes) if of_spread else sum(falls) / sizes.sum()), -1.0)
    indices = (large.predictor.indices(half.common) for half, (_, large) in pairs)
    first, second = (np.linalg.qr(own - own.mean(axis=0))[0] for own in indices)
    agreement = float(np.linalg.svd(first.T @ second, compute_uv=False).min())
    test = min(tests, key=lambda each: (round(np.log(each.pvalue + 1e-300), 6), -each.statistic))
    return Step(of_spread, test, gain, agreement).at_share(1 / 2)
