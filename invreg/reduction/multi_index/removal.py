"""What is left of a fit without its rows. `invreg.sample.lone` has the rule for lone cases.

A lone row's coefficient is fitted to its response, and the predictors' means and covariances hold
its values. So beside one, all three are let go. The other rows are predicted as before.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from invreg.core.arrays import Array
from invreg.core.later import Later, settled
from invreg.core.moments import compress
from invreg.core.rows import Block, LocalRows
from invreg.forward.features import Features
from invreg.forward.solution import IndexInference
from invreg.reduction.common.subspace import Subspace
from invreg.reduction.multi_index.fitted import Fitted
from invreg.sample.local import LocalSample, Sample
from invreg.sample.lone import find_lone
from invreg.smooth.covariance import Covariance
from invreg.smooth.smooths import smooth_over
from invreg.smooth.survival import Baseline
from invreg.stats.leverage import EXACT_FIT, Leverage


def _predictors(sample: LocalSample) -> LocalRows:
    return sample.as_rows(sample.columns("predictors"))


def _lone_rows(leverage: Leverage, block: Block) -> list[Array]:
    return list(block.values[leverage(block) > 1 - EXACT_FIT])


def without_rows(
    sample: Sample,
    subspace: Subspace,
    fits: dict[int, Fitted],
    tests: dict[tuple[int, ...], tuple[float, ...]],
) -> dict[str, Any]:
    """Return the last three by name, with no hold on the rows."""
    rows, side = sample.rows(_predictors, "remove_data"), sample.sides["predictors"]
    moments, fits = compress(rows), {d: settled(fitted) for d, fitted in fits.items()}
    lone, response = find_lone(sample, _predictors, moments), sample.sides["response"].factors[0]
    classes = lone.levels.get(response.expression.name, np.zeros(1, bool))
    if not lone.columns.any() and not classes.any():
        return {"subspace": subspace, "fits": fits, "tests": dict(tests)}
    # Each form S⁻¹(x - mean) is constant in the other rows, at -1 / n of its value in its own.
    leverage, kept = Leverage.of(moments), subspace.kept
    values = np.reshape(rows.reduce(partial(_lone_rows, leverage)), (-1, len(lone.columns)))
    forms = (leverage.whitened(Block(values)) @ leverage.whitener.T * lone.columns)[:, kept]
    others = (rows.nobs * (moments.origin + moments.mean) - values)[:, kept] / (rows.nobs - 1)
    terms = np.array([lone.columns[term.columns].any() for term in side.terms])
    blank = np.where(terms, np.nan, 1).repeat([len(term.columns) for term in side.terms])
    hide = _Withholding(forms, others, lone.columns[kept], terms, blank, classes)
    origin = np.zeros(len(blank))
    vectors, scale = subspace.vectors * blank[:, None], subspace.scale * blank
    blanked = {key: (np.nan,) * 3 for key in tests if np.isnan(blank[[*key[1:]]]).any()}
    return {
        "subspace": Subspace(subspace.eigenvalues, vectors, kept, origin, origin, scale),
        "fits": {d: hide(fitted) for d, fitted in fits.items()},
        "tests": tests | blanked,
    }


@dataclass(frozen=True, eq=False)
class _Withholding:
    """Takes the lone rows out of a fit."""

    forms: Array
    """Lone rows × kept predictors: the combination that singles each out."""
    others: Array
    """The same shape: the predictors' means without each."""
    columns: Array
    """Whether each kept predictor is in a form. `terms` says the same of the terms."""
    terms: Array
    blank: Array
    """For every predictor, NaN if its term is withheld, and else 1."""
    classes: Array
    """Whether each class of the response is lone."""

    def _rounded(self, old: Features) -> Features:
        """Give the predictors round origins and scales, which say nothing of any row."""
        scales = np.where(self.columns, 1, 2 ** np.log2(old.scales).round())
        means = np.where(self.columns, 0, (old.means / scales).round() * scales)
        stretch, shift, curves = scales / old.scales, (means - old.means) / old.scales, {}
        for at, curve in old.curves.items():
            knots, reach = ((each - shift[at]) / stretch[at] for each in (curve.knots, curve.reach))
            curves[at] = replace(curve, knots=knots, reach=reach)
        return Features(old.kept, means, scales, curves)

    def __call__(self, fitted: Fitted) -> Fitted:
        model, old = fitted.model, fitted.model.features
        new, p = self._rounded(old), len(old.kept)
        stretch, shift = new.scales / old.scales, (new.means - old.means) / old.scales
        constants = (self.forms * (new.means - self.others)).sum(axis=1)
        lone = np.column_stack([self.forms * new.scales, constants]).T
        lone = np.linalg.qr(lone)[0] if lone.size else lone

        def moved(weights: Array, intercepts: Array) -> tuple[Array, Array]:
            """Put indices on the new features, less their parts along the forms."""
            affine = np.vstack([weights[:p] * stretch[:, None], intercepts + shift @ weights[:p]])
            affine -= lone @ (lone.T @ affine)
            return np.vstack([affine[:-1], weights[p:]]), affine[-1]

        mean = model.mean
        if len(mean.links) > 2 and self.classes.any():
            mean = fitted.rule().without_classes(self.classes).predictor
        if not len(mean.smooth.roughness):  # Its ends may be a lone row's index.
            mean = replace(mean, smooth=smooth_over(np.zeros((1, mean.d)), np.ones(1), 0))
        weights, intercepts = moved(mean.weights, mean.intercepts)
        mean = replace(mean, features=new, weights=weights, intercepts=intercepts)
        vectors, intercepts = moved(model.vectors, model.intercepts)
        importance = np.where(self.terms, np.nan, model.importance)
        model = replace(
            model,
            mean=mean,
            vectors=vectors,
            intercepts=intercepts,
            loadings=model.loadings * self.blank[old.kept, None],
            importance=importance / (np.nansum(importance) or 1),
        )
        return replace(
            fitted,
            model=model,
            vectors=fitted.vectors * self.blank[:, None],
            inference=Later.known(self._variances(fitted)),
            errors=None,
            baseline=fitted.baseline and fitted.baseline.settled(_without_means),
            lone=lone,
        )

    def _variances(self, fitted: Fitted) -> IndexInference:
        """Keep only the standard errors of the other terms' loadings."""
        inference, model = fitted.inference(), fitted.model
        own, blank = inference.of_loadings, self.blank[model.features.kept]
        variances = own.matrix.diagonal() * blank.repeat(model.loadings.shape[1])
        matrix = np.where(np.eye(len(variances)), variances, np.nan)
        none = Covariance(np.empty((0, 0)), np.empty(0))
        return IndexInference(none, Covariance(matrix, own.df), [], inference.stand_ins)


def _without_means(baseline: Baseline) -> Baseline:
    return replace(baseline, means=baseline.means[..., :0])
