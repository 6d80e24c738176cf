"""What is left of a fit without its rows. `invreg.sample.lone` has the rule for lone cases.

A lone row's coefficient is fitted to its response, and the predictors' means and covariances hold
its values. So beside one, all three are let go. The other rows are predicted as before.
"""

from dataclasses import replace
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
from invreg.reduction.common.target import Target
from invreg.reduction.multi_index.fitted import Fitted
from invreg.sample.local import LocalSample, Sample
from invreg.sample.lone import find_lone
from invreg.smooth.covariance import Covariance
from invreg.smooth.smooths import smooth_over
from invreg.stats.leverage import EXACT_FIT, Leverage


def _predictors(sample: LocalSample) -> LocalRows:
    return sample.as_rows(sample.columns("predictors"))


def _lone_rows(leverage: Leverage, block: Block) -> list[Array]:
    return list(block.values[leverage(block) > 1 - EXACT_FIT])


def without_rows(
    sample: Sample,
    target: Target,
    subspace: Subspace,
    fits: dict[int, Fitted],
    tests: dict[tuple[int, ...], tuple[float, ...]],
) -> dict[str, Any]:
    """Return the last three by name, with no hold on the rows."""
    rows, side = sample.rows(_predictors, "remove_data"), sample.sides["predictors"]
    moments, fits = compress(rows), {d: settled(fitted) for d, fitted in fits.items()}
    lone = find_lone(sample, _predictors, moments)
    classes = lone.levels.get(
        sample.sides["response"].factors[0].expression.name, np.zeros(1, bool)
    )
    if not lone.columns.any() and not (classes.any() and target.width > 2):
        return {"subspace": subspace, "fits": fits, "tests": dict(tests)}
    # Each form S⁻¹(x - mean) is constant in the other rows, at -1 / n of its value in its own.
    leverage, kept = Leverage.of(moments), subspace.kept
    values = np.reshape(rows.reduce(partial(_lone_rows, leverage)), (-1, len(lone.columns)))
    forms = (leverage.whitened(Block(values)) @ leverage.whitener.T * lone.columns)[:, kept]
    others = (rows.nobs * (moments.origin + moments.mean) - values)[:, kept] / (rows.nobs - 1)
    terms = np.array([lone.columns[term.columns].any() for term in side.terms])
    blank = np.where(terms, np.nan, 1).repeat([len(term.columns) for term in side.terms])
    hide = partial(_hidden, forms, others, lone.columns[kept], terms, blank, classes)
    fits = {d: hide(fitted) for d, fitted in fits.items()}
    origin = np.zeros(len(blank))
    vectors, scale = subspace.vectors * blank[:, None], subspace.scale * blank
    return {
        "subspace": Subspace(subspace.eigenvalues, vectors, kept, origin, origin, scale),
        "fits": fits,
        "tests": {
            k: (np.nan,) * 3 if np.isnan(blank[[*k[1:]]]).any() else v for k, v in tests.items()
        },
    }


def _hidden(
    forms: Array,
    others: Array,
    columns: Array,
    terms: Array,
    blank: Array,
    classes: Array,
    fitted: Fitted,
) -> Fitted:
    """`forms` are lone rows × kept predictors, and `others` the means without each such row."""
    model, old = fitted.model, fitted.model.features
    # The predictors get round origins and scales, which say nothing of any row.
    scales = np.where(columns, 1, 2 ** np.log2(old.scales).round())
    means = np.where(columns, 0, (old.means / scales).round() * scales)
    p, stretch, shift = len(scales), scales / old.scales, (means - old.means) / old.scales
    curves = {
        at: replace(
            c, knots=(c.knots - shift[at]) / stretch[at], reach=(c.reach - shift[at]) / stretch[at]
        )
        for at, c in old.curves.items()
    }
    lone = np.column_stack([forms * scales, (forms * (means - others)).sum(axis=1)]).T
    lone = np.linalg.qr(lone)[0] if lone.size else lone

    def moved(weights: Array, intercepts: Array) -> tuple[Array, Array]:
        affine = np.vstack([weights[:p] * stretch[:, None], intercepts + shift @ weights[:p]])
        affine -= lone @ (lone.T @ affine)
        return np.vstack([affine[:-1], weights[p:]]), affine[-1]

    mean = (
        fitted.rule().without_classes(classes).predictor
        if len(model.mean.links) > 2 and classes.any()
        else model.mean
    )
    (weights, intercepts), smooth = moved(mean.weights, mean.intercepts), mean.smooth
    if not len(smooth.roughness):  # Its ends may be a lone row's index.
        smooth = smooth_over(np.zeros((1, mean.d)), np.ones(1), 0)
    features = Features(old.kept, means, scales, curves)
    mean = replace(mean, features=features, weights=weights, intercepts=intercepts, smooth=smooth)
    vectors, intercepts = moved(model.vectors, model.intercepts)
    shown = np.where(terms, np.nan, model.importance)
    model = replace(
        model,
        mean=mean,
        vectors=vectors,
        intercepts=intercepts,
        loadings=model.loadings * blank[old.kept, None],
        importance=shown / (np.nansum(shown) or 1),
    )
    own = fitted.inference().of_loadings
    variances = own.matrix.diagonal() * blank[old.kept].repeat(vectors.shape[1])
    matrix = np.where(np.eye(len(variances)), variances, np.nan)
    none = Covariance(np.empty((0, 0)), np.empty(0))
    inference = IndexInference(none, Covariance(matrix, own.df), [], fitted.inference().stand_ins)
    baseline = fitted.baseline and fitted.baseline.settled(
        lambda b: replace(b, means=b.means[..., :0])
    )
    own_vectors = fitted.vectors * blank[:, None]
    return Fitted(
        model,
        fitted.mean_d,
        own_vectors,
        Later.known(inference),
        fitted.likelihood,
        None,
        baseline,
        lone,
    )
