"""One fit, taken on from the sample to all the rows, with the figures that are reported of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import stdtr, stdtrit

from invreg.core.arrays import Array
from invreg.core.saving import saved
from invreg.forward.dimension import ALPHA, CERTAIN, EXACT
from invreg.forward.features import Features
from invreg.forward.index import IndexPredictor
from invreg.forward.inference import (
    Hypothesis,
    Inference,
    infer,
    infinite,
    kept_curves,
    link_edf,
    pruned,
    suspected_curves,
)
from invreg.forward.monotone import monotone
from invreg.forward.sampled import Sampled, Term
from invreg.forward.search import IndexFit, Search, whitener
from invreg.forward.spread import ErrorLaw, Sizes
from invreg.smooth.covariance import Covariance, Test, working_wald
from invreg.smooth.families import Classes, Family, Gaussian
from invreg.smooth.fit import LEFT_OUT, Equations, fit
from invreg.smooth.hazard import Hazard
from invreg.smooth.observations import Observations, Source

_SETTLED = 0.02
"""The decrement, for each direction, at which a fit in memory has converged."""


@saved("index model")
@dataclass(frozen=True, eq=False)
class IndexModel:
    """The fitted numbers. The indices are uncorrelated with variance 1, the mean's first."""

    mean: IndexPredictor
    family: Family
    vectors: Array
    """Features × indices."""
    intercepts: Array
    loadings: Array
    """Predictors × indices: the coefficient of each predictor's curve, or line, with variance 1."""
    strengths: Array
    """Of each index: the mean square of η's slope along it, relative to the noise."""
    importance: Array
    """Of each term."""
    curve_edf: Array
    """Of each predictor: 1 for a line."""
    link_edf: float
    """Of the links' bends."""
    edf: float
    """Of all the mean's coefficients."""
    rsquared: Array
    converged: bool
    separating: list[int]
    """The terms that predict the response perfectly in some rows."""

    @property
    def features(self) -> Features:
        return self.mean.features

    def indices(self, predictors: Array) -> Array:
        return np.asarray(self.features(predictors) @ self.vectors + self.intercepts)


@saved("index inference")
@dataclass(frozen=True, eq=False)
class IndexInference:
    """What the sandwich says of an `IndexModel`."""

    of_mean: Covariance
    """Of the coefficients of `IndexModel.mean`."""
    of_loadings: Covariance
    """Of ``loadings.ravel()``."""
    tests: list[tuple[float, ...]]
    """Of each term."""
    stand_ins: dict[int, list[int]]
    """The terms that seem to matter only by following others' curves, and those others."""


@dataclass(frozen=True, eq=False)
class Solution:
    """Each part is worked out on first use."""

    data: Sampled
    search: Search
    start: IndexFit
    """The search's fit of the mean."""
    bent: bool
    n_spread: int

    def _finished(self, search: Search, start: IndexFit, bent: bool, rows: Source) -> IndexFit:
        """Lay the link afresh and converge on the sample. From there, a pass or two is enough."""
        predictor = start.predictor
        # A step is measured against the sandwich's errors, where those exceed the model's.
        middle = Equations.at(predictor, start.family, search.rows, robust=True).middle
        inflation = max(np.vdot(start.inverse, np.asarray(middle)) / max(start.edf.sum(), 1), 1)
        settled = _SETTLED * max(predictor.d, 1) * inflation
        found = search.descend(search.link(predictor.weights, bent), 60, settled)
        if self.data.is_whole:
            return found
        predictor, rates = found.estimate, self.data.rates
        if rates is not None and isinstance(found.family, Classes):
            # Oversampling a class adds the logarithm of its rate to its intercept.
            links = predictor.links.copy()
            links[:, :, 0] -= np.log(rates / rates[0])[-len(links) :, None]
            predictor = replace(predictor, links=links)
        # The last step is still taken, and leaves far less than this quarter of a variance each.
        tolerance = len(predictor.coefficients) / 4
        finish = partial(fit, tolerance=tolerance, tunings=1, is_exact=_is_linear)
        return finish(predictor, found.family, rows, strengths=found.strengths)

    @cached_property
    def fit(self) -> IndexFit:
        """Of the mean."""
        rows = self.data.every_row(self.data.features)
        found = self._finished(self.search, self.start, self.bent, rows)
        return monotone(found, self.search.rows, rows)

    @cached_property
    def _sizes(self) -> Sizes:
        return Sizes.of(self.fit.estimate, self.search.rows)

    @cached_property
    def _spread(self) -> IndexFit:
        search = self._sizes.search(self.search)
        if not self.n_spread:
            return search.fit(0)
        rows = self.data.every_row(self.data.features, self._sizes)
        return self._finished(search, search.fit(self.n_spread), True, rows)

    @property
    def _fits(self) -> list[IndexFit]:
        """Those that have directions of their own."""
        return [self.fit] * bool(self.fit.predictor.d) + ([self._spread] if self.n_spread else [])

    @cached_property
    def _found(self) -> Array:
        """Features × indices, as they were fitted."""
        mean = self.fit.estimate
        free = [mean.shapes @ self._spread.estimate.weights[:, mean.d :]] if self.n_spread else []
        return np.hstack([mean.weights, *free])

    @cached_property
    def _kept(self) -> Array:
        return self.data.features.only(list(kept_curves(self.fit)))[1]

    @cached_property
    def _origin(self) -> Array:
        """Near the indices' means."""
        return np.asarray((self.search.rows.values @ self._found).mean(axis=0))

    @cached_property
    def _totals(self) -> "_Totals":
        mean, family = pruned(self.fit)[0], self.fit.family
        usual = family.expected(self.search.rows).mean(axis=0)
        take = partial(_totals, mean, family, self._found[self._kept], self._origin, usual)
        return _Totals(*self.data.every_row(mean.features).reduce(take))

    def _slopes(self, found: IndexFit, rows: Observations, values: Array) -> tuple[Array, Array]:
        """Return Σ information × ∇η ∇η' over the noise, in the indices `values`, and the means."""
        predictor = found.estimate
        own, eta = predictor.indices(rows), predictor.eta(rows)
        weights = found.family.working(rows, eta)[1] * rows.case_weights[:, None] / found.dispersion
        weights = weights if rows.precisions is None else weights * rows.precisions
        gradients = predictor.gradients(own, rows) * np.sqrt(weights / len(rows))[:, None]
        turn = np.linalg.lstsq(values - values.mean(axis=0), own - own.mean(axis=0), rcond=None)[0]
        means = found.family.mean(predictor.eta(replace(rows, offset=None)))
        rising = means[:, 0]
        if isinstance(found.family, Classes) and means.shape[1] > 1:
            rising = means @ np.arange(means.shape[1])
        products = np.tensordot(gradients, gradients, ([0, 2], [0, 2]))
        return turn @ products @ turn.T, np.nan_to_num(rising)

    @cached_property
    def _turn(self) -> tuple[Array, Array]:
        """Return what takes the fitted indices to those that are reported, and η's slopes in them.

        The mean's, and then the spread's, are turned to the principal axes of their slopes. The
        first of each rises with what it explains. Any other has its largest coefficient positive.
        """
        weight, sums, squares = self._totals[:3]
        whiten = whitener(squares / weight - np.outer(sums, sums) / weight**2)
        rows, turn, start = self.search.rows, np.eye(len(whiten)), 0
        values, total = rows.values @ self._found @ whiten, np.zeros_like(whiten)
        for found in self._fits:
            fitted = rows if found is self.fit else self._sizes(rows)
            slopes, rising = self._slopes(found, fitted, values)
            own, start, total = slice(start, found.predictor.d), found.predictor.d, total + slopes
            axes = np.linalg.eigh(slopes[own, own])[1][:, ::-1]
            loadings = self.fit.estimate.shapes.T @ self._found @ whiten[:, own] @ axes
            signs = loadings[abs(loadings).round(7).argmax(axis=0), np.arange(len(axes))]
            signs[0] = (rising - rising.mean()) @ values[:, own] @ axes[:, 0] or signs[0]
            turn[own, own] = axes * np.where(signs < 0, -1, 1)
        return whiten @ turn, turn.T @ total @ turn

    def _importance(self, vectors: Array) -> Array:
        """Each term's share of the mean squared change in η, as it moves by its own spread."""
        data, sample, sizes = self.data, self.search.rows, []
        for term in data.terms:
            own = np.isin(data.features.owners, data.columns_of([term]))
            part = sample.values[:, own] @ vectors[own]
            part -= np.average(part, axis=0, weights=sample.case_weights)
            sizes.append(sample.case_weights @ ((part @ self._turn[1]) * part).sum(axis=1))
        return np.asarray(np.divide(sizes, sum(sizes) or 1))

    def _rsquared(self) -> Array:
        found, data, totals = self.fit, self.data, self._totals
        if isinstance(found.family, Hazard):
            # Cox and Snell's 1 - (L₀ / L)^(2/n), which for normal errors is the usual R².
            flat = self.search.fit(0).predictor.over(data.features)
            null = Equations.at(flat, found.family, data.every_row(data.features)).deviance
            return 1 - np.exp([(found.equations.deviance - null) / totals.weight])
        errors, (sums, squares) = totals.errors, totals.responses
        variances = squares - sums**2 / totals.weight
        if isinstance(found.family, Classes):
            errors, variances = errors.sum(keepdims=True), variances.sum(keepdims=True)
        return np.asarray(1 - errors / np.where(variances > 0, variances, np.nan))

    @cached_property
    def model(self) -> IndexModel:
        (turn, slopes), found, totals = self._turn, self.fit, self._totals
        mean, vectors, curves = pruned(found)[0], self._found @ turn, kept_curves(found)
        reach = np.array([np.min(totals.ends, axis=(0, 1)), np.max(totals.ends, axis=(0, 1))])
        rsquared = self._rsquared()
        is_exact = bool(rsquared.min() > 1 - EXACT)
        return IndexModel(
            mean=replace(mean, smooth=replace(mean.smooth, reach=reach)),
            family=found.family,
            vectors=vectors[self._kept],
            intercepts=-(self._origin + totals.sums / totals.weight) @ turn,
            loadings=found.estimate.shapes.T @ vectors,
            strengths=slopes.diagonal().copy(),
            importance=self._importance(vectors),
            curve_edf=np.array([curves.get(at, 1.0) for at in range(len(self.data.features.kept))]),
            link_edf=link_edf(found),
            edf=float(found.edf.sum()),
            rsquared=rsquared,
            converged=is_exact or all(each.converged for each in self._fits),
            separating=self._terms_of(infinite(found, self.data.every_row(self.data.features))),
        )

    def _hypothesis(self, terms: Sequence[Term]) -> Hypothesis:
        data, variables = self.data, frozenset().union(*(term.variables for term in terms))
        own, curved = data.columns_of(terms), data.columns_of([t for t in terms if t.curved])
        others = data.columns_of([t for t in data.terms if not t.variables & variables])
        return Hypothesis(own, curved, others, data.metric[np.ix_(own, own)])

    def _infer(self, term_sets: Sequence[Sequence[Term]]) -> tuple[list[Inference], list[Test]]:
        """Return the inference for the mean and for any spread, and the tests that join them."""
        data, hypotheses = self.data, [self._hypothesis(terms) for terms in term_sets]
        testable = [each for each in hypotheses if len(each.columns)]
        of_mean = testable if self.fit.predictor.d else []
        features = data.all_curves if of_mean else data.features
        if not data.is_whole and features.size > data.features.size:
            # Like the directions, the further curves are searched for in the sample.
            suspects = suspected_curves(self.fit, features, data.sample(features), of_mean)
            features = features.only([*data.features.curves, *suspects])[0]
        parts = [infer(self.fit, features, data.every_row(features), of_mean)]
        if self.n_spread:
            rows = data.every_row(data.features, self._sizes)
            parts.append(infer(self._spread, data.features.straight, rows, testable))
        evidence = zip(*(part.evidence for part in parts if part.evidence), strict=True)
        found = map(working_wald, evidence)
        tests = [next(found, _UNTESTED) if len(each.columns) else _UNTESTED for each in hypotheses]
        return parts, tests

    def test(self, term_sets: Sequence[Sequence[Term]]) -> list[Test]:
        """Test that each set of terms is in no direction."""
        return self._infer(term_sets)[1]

    def _of_loadings(self, parts: Sequence[Inference]) -> Covariance:
        """Each loading is linear in the C of the mean and of the spread, which are independent."""
        of_mean, of_spread = np.split(self._turn[0], [self.model.mean.d])
        shapes, lines = self.fit.estimate.shapes[self._kept], np.eye(len(self.data.features.kept))
        matrix, df, maps = [], [], []
        for part, own, turn in zip(parts, (shapes, lines), (of_mean, of_spread), strict=False):
            # C comes last among the coefficients, but for an intercept for each index.
            end = len(part.covariance.df) - len(turn)
            of_weights = part.covariance.take(np.arange(end - len(own) * len(turn), end))
            matrix.append(of_weights.matrix)
            df.append(of_weights.df)
            maps.append(np.kron(own.T, turn.T))
        return Covariance(block_diag(*matrix), np.concatenate(df)).of(np.hstack(maps))

    @cached_property
    def inference(self) -> IndexInference:
        """A coefficient is no surer than its term's test, which allows for others' curves."""
        data, estimates = self.data, self.model.loadings
        parts, tests = self._infer([[term] for term in data.terms])
        loadings, widening, stand_ins = self._of_loadings(parts), np.ones(estimates.shape), {}
        df = loadings.df.reshape(estimates.shape)
        t = abs(estimates) / np.sqrt(loadings.matrix.diagonal() + 1e-300).reshape(df.shape)
        tested = [at for at, term in enumerate(data.terms) if len(data.columns_of([term]))]
        for at, beside in zip(tested, parts[0].beside, strict=False):
            columns, pvalue = data.columns_of([data.terms[at]]), tests[at].pvalue
            if len(columns) > 1 or not (beside or pvalue >= ALPHA):
                continue
            if pvalue > CERTAIN:
                implied = -stdtrit(df[columns], min(pvalue, 0.9) / 2)
                widening[columns] = np.maximum(t[columns] / implied, 1)
            if beside and (2 * stdtr(df[columns], -t[columns]) < ALPHA).any() != (pvalue < ALPHA):
                stand_ins[at] = self._terms_of(beside)
        loadings = replace(loadings, matrix=loadings.matrix * np.outer(widening, widening))
        rows = [tuple(map(float, test)) for test in tests]
        return IndexInference(parts[0].covariance, loadings, rows, stand_ins)

    def _terms_of(self, columns: Any) -> list[int]:
        owned = (self.data.columns_of([term]) for term in self.data.terms)
        return [at for at, own in enumerate(owned) if np.isin(own, columns).any()]

    @cached_property
    def errors(self) -> ErrorLaw | None:
        """For least squares."""
        if not isinstance(self.fit.family, Gaussian):
            return None
        mean, size = self.model.mean, self._spread.estimate.plain()
        size = replace(
            size, features=mean.features, weights=(self._sizes.shapes @ size.weights)[self._kept]
        )
        rows = self.data.sample(mean.features)
        kept = max(1 - self.model.edf / self.fit.equations.n_values, 0.1)
        return ErrorLaw.of(size.bounded(rows), rows, rows.response - mean.eta(rows), kept)


_UNTESTED = Test(0.0, 0, np.nan)


def _is_linear(found: IndexFit) -> bool:
    """Whether it is least squares on one index, with one link that is and stays straight."""
    links = found.predictor.links
    if not isinstance(found.family, Gaussian) or not links[:, :, 0].size == found.predictor.d == 1:
        return False
    slope, bends = abs(links[0, 0, 1]), abs(links[0, 0, 2:])
    return link_edf(found) < LEFT_OUT and bool((bends <= 1e-5 * slope).all())


class _Totals(NamedTuple):
    """Weighted sums over the rows."""

    weight: float
    sums: Array
    """Of the indices, and then of their products."""
    squares: Array
    errors: Array
    """Squared."""
    responses: Array
    """Their first two powers."""
    ends: list[Array]
    """The extremes of the mean's indices, in each run."""


def _totals(
    mean: IndexPredictor,
    family: Family,
    vectors: Array,
    origin: Array,
    usual: Array,
    rows: Observations,
) -> tuple[Any, ...]:
    """The fields of `_Totals`, with the indices less `origin` and the response less `usual`."""
    weights, indices = rows.case_weights, rows.values @ vectors - origin
    response, own = family.expected(rows), mean.indices(rows)
    errors = weights @ (response - family.mean(mean.eta(rows))) ** 2
    moments = np.array([weights @ (response - usual) ** power for power in (1, 2)])
    ends = [np.array([own.min(axis=0), own.max(axis=0)])]
    return weights.sum(), weights @ indices, (indices.T * weights) @ indices, errors, moments, ends
