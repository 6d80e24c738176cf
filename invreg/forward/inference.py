"""The covariance of an index model's coefficients, and the tests of its terms.

Both come from the model's linearisation, so that with one index and no curve to allow for, a
coefficient's z is its term's test.

A term is tested as in least squares, but beside a curve for each other predictor that needs one,
whether or not the model has it. Those curves are not penalised there: one that is smoothed to
predict leaves enough of itself for a predictor that follows it to seem to matter.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from scipy.special import betaincinv

from invreg.core.arrays import Array
from invreg.forward.features import Features
from invreg.forward.index import IndexPredictor
from invreg.forward.search import IndexFit
from invreg.smooth.covariance import Covariance, Sandwich, sandwich
from invreg.smooth.fit import LEFT_OUT, Equations, constrained, fit, invert
from invreg.smooth.observations import Source
from invreg.smooth.survival import Baseline

_NEEDED = 0.02
"""The level, over all the curves, of the tests by which one is needed."""
_FOLLOWED = 0.25
"""A curve is needed too if it explains this share of the tested term, whatever the response shows:
the double selection of Belloni, Chernozhukov and Hansen (2014)."""
_RIDGE = 1e-6
"""Of a bend's information. A term may be an exact function of another, and so equal its curve."""
_PRIOR_SHARE = 0.01
"""A coefficient may be finite only by its prior if that has this share of its precision."""


class Hypothesis(NamedTuple):
    """That some of the straight columns, with their curves, are in no index."""

    columns: Array
    curved: Array
    """Those of them whose bends are tested too."""
    others: Array
    """The columns whose curves may stand beside them, since they are of other variables."""
    metric: Array
    """Of `columns`: a measure of their coefficients' size that their coding does not change."""


Evidence = tuple[Array, Sandwich, Array]
"""What `working_wald` takes: estimates, their sandwich and their weights."""


class Inference(NamedTuple):
    covariance: Covariance
    """Of the coefficients that `pruned` keeps."""
    evidence: list[Evidence]
    beside: list[list[int]]
    """For each hypothesis, the curves that the model lacks and that its test allowed for."""


def kept_curves(found: IndexFit) -> dict[int, float]:
    """The effective degrees of freedom of each curve that bends, with 1 for its line."""
    features, edf = found.predictor.features, found.edf[found.predictor.links.size :]
    if not found.predictor.d:
        return {}
    bends = {at: float(edf[features.bends_of(at)].sum()) for at in features.curves}
    return {at: 1 + own for at, own in bends.items() if own > LEFT_OUT}


def link_edf(found: IndexFit) -> float:
    """The effective degrees of freedom of the links' bends."""
    links = found.predictor.links
    edf = found.edf[: links.size].reshape(links.shape)
    return float(edf[:, :, 1 + found.predictor.d :].sum())


def pruned(found: IndexFit) -> tuple[IndexPredictor, Array]:
    """Return the estimate without the bends that are left out, and the coefficients that stay."""
    return found.estimate.keeping(link_edf(found) > LEFT_OUT, list(kept_curves(found)))


def baseline_of(found: IndexFit, rows: Source, ends: Array) -> Baseline:
    """That of a fit of the hazard, for the coefficients that `pruned` keeps."""
    return Baseline.of(found, rows, ends, found.predictor.tangent[pruned(found)[1]].T)


def infinite(found: IndexFit, rows: Source) -> Array:
    """The straight columns whose coefficients would be infinite without their prior.

    A large but finite one comes free of a far weaker prior, and an infinite one only moves out.
    """
    if not len(suspects := _held_by_prior(found)):
        return suspects
    weaker = replace(found.estimate, prior=found.predictor.prior / 1e4)
    refit = fit(weaker, found.family, rows, steps=20, tunings=0, strengths=found.strengths)
    return np.intersect1d(suspects, _held_by_prior(refit))


def _held_by_prior(found: IndexFit) -> Array:
    predictor, p = found.predictor, len(found.predictor.features.kept)
    fixed, start = predictor.released().penalty.fixed, predictor.links.size
    lines = predictor.tangent[start : start + p * (predictor.d - predictor.n_held)]
    shares = np.einsum("ij,ij->i", lines @ found.inverse, lines @ fixed).reshape(p, -1)
    # Where η's slope along an index is under 1, C has a firmer prior than η's coefficients have.
    squares = (predictor.links[:, :, 1:] ** 2).sum(axis=0).mean(axis=0)
    slopes = squares[predictor.n_held : predictor.d] + squares[predictor.d :].sum()
    shares *= np.minimum(slopes / max(slopes.mean() if predictor.d else 0, 1), 1)
    return np.flatnonzero(shares.max(axis=1, initial=0) > _PRIOR_SHARE)


@dataclass(frozen=True, eq=False)
class _Linearised:
    """The normal equations, in which every curve may enter every index on its own."""

    found: IndexFit
    equations: Equations[IndexPredictor]

    @cached_property
    def places(self) -> Array:
        """Features × indices: the positions of C's coefficients."""
        own = self.equations.predictor
        with_intercepts = np.arange(own.links.size, len(self.equations.score))
        return with_intercepts.reshape(len(own.weights) + 1, -1)[:-1]

    @cached_property
    def own(self) -> Array:
        """The positions of the fit's coefficients. Further curves come before the last."""
        further = self.places[self.found.predictor.features.size :]
        return np.delete(np.arange(len(self.equations.score)), further.ravel())

    def embedded(self, matrix: Array) -> Array:
        """Carry the rows of a matrix from the fit's coefficients to these."""
        out = np.zeros((len(self.equations.score), matrix.shape[1]))
        out[self.own] = self.found.predictor.tangent @ matrix
        return out

    def both_ways(self, matrix: Array) -> Array:
        return self.embedded(self.embedded(matrix).T)

    def bends(self, at: int) -> Array:
        return np.asarray(self.places[self.equations.predictor.features.bends_of(at)].ravel())

    @cached_property
    def absent(self) -> dict[int, Array]:
        """The coefficients of each curve that the fit lacks."""
        kept = kept_curves(self.found)
        return {
            at: self.bends(at) for at in self.equations.predictor.features.curves if at not in kept
        }

    @cached_property
    def base(self) -> tuple[Array, Array]:
        """The inverse information and the estimates, with the fit's own curves unpenalised."""
        predictor, gram, own = self.equations.predictor, self.equations.gram, self.found.predictor
        penalty, size = self.both_ways(own.penalty.fixed), own.links.size
        penalty[:size, :size] = self.found.penalty[:size, :size]
        at = np.delete(np.arange(len(gram)), [j for own in self.absent.values() for j in own])
        inverse, both = np.zeros_like(gram), np.ix_(at, at)
        inverse[both] = constrained((gram + penalty)[both], predictor.constraints(gram)[at])
        coefficients = predictor.coefficients
        return inverse, coefficients + inverse @ (self.equations.score - penalty @ coefficients)

    @cached_property
    def swept(self) -> tuple[Array, Array, Array]:
        """Each column's regression on the base model, and the information and score left."""
        (inverse, estimates), gram = self.base, self.equations.gram
        regressions, step = inverse @ gram, estimates - self.equations.predictor.coefficients
        return regressions, gram - gram @ regressions, self.equations.score - gram @ step

    def needed(self, tested: Array, others: Array, share: float = _FOLLOWED) -> list[int]:
        """The absent curves that explain the response, with or without a term, or the term."""
        (inverse, estimates), (regressions, information, score) = self.base, self.swept
        precision, statistics = invert(inverse[np.ix_(tested, tested)]), dict[int, float]()
        left = self.equations.n_values - np.vdot(inverse, self.equations.gram)
        scale = self.found.dispersion * self.equations.design_effect
        of_term = estimates[tested] @ precision @ estimates[tested]
        squares = scale * left + np.array([[0], [of_term]])  # Residual, with and without it.
        for width, (curves, at) in self._by_width.items():
            along = regressions[tested][:, at].transpose(1, 2, 0)
            given = information[at[:, :, None], at[:, None]]
            given += np.eye(width) * (_RIDGE * self.equations.gram.diagonal()[at] + 1e-300)[:, None]
            matrices = np.array([given, given + along @ precision @ along.swapaxes(1, 2)])
            scores = np.array([score[at], score[at] + along @ (precision @ estimates[tested])])
            gains = (np.linalg.solve(matrices, scores[..., None])[..., 0] * scores).sum(axis=2)
            # The share of the residual squares that chance alone gives has a beta distribution.
            chance = betaincinv(width / 2, max(left - width, 1) / 2, 1 - _NEEDED / len(self.absent))
            followed = (np.linalg.solve(matrices[1], along) * (along @ precision)).sum(axis=(1, 2))
            ratios = [*gains / squares / chance, followed / len(tested) / max(chance, share)]
            statistics.update(zip(curves, np.max(ratios, axis=0), strict=True))
        ranked = [at for at in others.tolist() if statistics.get(at, 0) > 1]
        ranked.sort(key=lambda at: -statistics[at])
        # The strongest are taken, while half of the residual degrees of freedom are left.
        return ranked[: np.cumsum([len(self.absent[at]) for at in ranked]).searchsorted(left / 2)]

    @cached_property
    def _by_width(self) -> dict[int, tuple[list[int], Array]]:
        groups: dict[int, list[int]] = {}
        for at, own in self.absent.items():
            groups.setdefault(len(own), []).append(at)
        return {
            width: (own, np.array([self.absent[at] for at in own])) for width, own in groups.items()
        }

    def contrasts(self, hypothesis: Hypothesis) -> tuple[Array, Array, Array, list[int]]:
        """Return the tested estimates, their influence and weights, and the curves added for them.

        A curve's m-th bend has the weight 1 / (m + 1)², as in Cramér and von Mises's statistic, so
        that a straight effect is found almost as often as by its own test. The roughest come first.
        """
        (inverse, estimates), (regressions, information, score) = self.base, self.swept
        features, lines = self.equations.predictor.features, self.places[hypothesis.columns].ravel()
        curves = [at for at in hypothesis.curved.tolist() if at in features.curves]
        bends = [features.bends_of(at)[::-1] for at in curves]
        tested = np.concatenate([*(self.places[own].ravel() for own in bends), lines])
        weights = [
            np.repeat((np.arange(len(own), 0, -1) + 1.0) ** -2, self.places.shape[1])
            for own in bends
        ]
        beside = self.needed(tested[inverse.diagonal()[tested] > 0], hypothesis.others)
        influence, values = inverse[:, tested], estimates[tested]
        if extra := [self.absent[at] for at in [*curves, *beside] if at in self.absent]:
            at = np.concatenate(extra)
            # The inverse of a partitioned matrix, by its Schur complement.
            cleared = -regressions[:, at]
            cleared[at, np.arange(len(at))] = 1
            ridge = np.diag(_RIDGE * self.equations.gram.diagonal()[at])
            solved = invert(information[np.ix_(at, at)] + ridge) @ cleared[tested].T
            influence, values = influence + cleared @ solved, values + score[at] @ solved
        if len(hypothesis.columns) > 1 and not curves:
            # The sandwich is moderated estimate by estimate, so those are turned to principal axes.
            root, d = np.linalg.cholesky(hypothesis.metric), self.places.shape[1]
            variances = np.einsum("ikjk->ij", influence[lines].reshape((len(root), d) * 2))
            variances = root.T @ variances @ root
            # Balanced levels tie, and then their order must decide, and not rounding.
            variances += np.diag(np.arange(len(root))) * 1e-9 * variances.diagonal().mean()
            turn = np.kron(root @ np.linalg.eigh(variances)[1], np.eye(d))
            influence, values = influence @ turn, values @ turn
        return values, influence, np.concatenate([*weights, np.ones(len(lines))]), beside


def _released(found: IndexFit) -> IndexFit:
    return replace(found, equations=replace(found.equations, predictor=found.predictor.released()))


def suspected_curves(
    found: IndexFit, features: Features, sample: Source, hypotheses: Sequence[Hypothesis]
) -> set[int]:
    """The absent curves that, in a sample, explain any of the response or of a tested term."""
    found = _released(found)
    linear = _Linearised(found, Equations.at(found.predictor.over(features), found.family, sample))
    suspects, free = set[int](), linear.base[0].diagonal() > 0
    for each in hypotheses:
        tested = linear.places[each.columns].ravel()
        suspects.update(linear.needed(tested[free[tested]], each.others, 0.0))
    return suspects


def infer(
    found: IndexFit, features: Features, rows: Source, hypotheses: Sequence[Hypothesis]
) -> Inference:
    """Read `rows`, whose values are `features`: the fit's own, and then any further curves."""
    positions = pruned(found)[1]
    found = _released(found)
    predictor = found.predictor.over(features)
    if (
        len(predictor.coefficients) == len(found.equations.score)
        and predictor.d - predictor.n_held < 2
    ):
        equations = replace(cast("Equations[IndexPredictor]", found.equations), predictor=predictor)
    else:
        equations = Equations.at(predictor, found.family, rows)
    linear = _Linearised(found, equations)
    inverse, step = linear.both_ways(found.inverse), linear.embedded(found.step[:, None])[:, 0]
    contrasts = [linear.contrasts(each) for each in hypotheses]
    # A coefficient that a constraint holds has only rounding error for an influence.
    kept = linear.own[positions]
    free = (inverse.diagonal() * equations.gram.diagonal() > 1e-9)[kept]
    influences = [inverse[:, kept] * free, *(each[1] for each in contrasts)]
    errors = sandwich(equations, rows, inverse, np.hstack(influences), step)
    ends = np.cumsum([each.shape[1] for each in influences])
    own, *tested = map(errors.take, np.split(np.arange(ends[-1]), ends[:-1]))

    # The penalty adds the variance of the bias that it brings under its own prior (Wahba, 1983).
    shrunk = (found.predictor.tangent @ found.inverse)[positions] * free[:, None]
    bias = found.dispersion * equations.design_effect * shrunk @ found.penalty @ shrunk.T
    covariance = replace(own, robust=own.robust + bias, modelled=own.modelled + bias).moderated()
    evidence = [(each[0], sums, each[2]) for each, sums in zip(contrasts, tested, strict=True)]
    return Inference(covariance, evidence, [each[3] for each in contrasts])
