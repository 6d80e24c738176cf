"""The ARES path along the first direction, which joins Bura's method to Seo's."""

from typing import Any

import pandas as pd

from invreg.ares.path import check_lambdas
from invreg.partial_linear import AresPath, path_along
from invreg.reduction.analysis.reduction import Results
from invreg.reduction.common.subspace import direction_labels
from invreg.sample.reading import caller_names
from invreg.tables.errors import listing

_PURPOSE = "ares_path"
_NAMED = 5
"""Predictors in the caption's account of the direction."""


def ares_path(
    self: Results, lambdas: Any = None, added: Any = None, *, partition: Any = None
) -> AresPath:
    """Follow the response's curve along the first direction as left-out terms enter.

    The first reduced predictor plays z in `PartialLinearAV`, and the direction stays fixed. A
    curve that changes shape shows that the reduction was standing in for the added terms.

    The direction came from these same rows, so the path has no p-values, and draws no intervals
    unless given an `alpha`: they take the direction as known, and are too narrow. Nor is it a
    check for a second direction: that is uncorrelated with the first, and leaves the curve still.

    Parameters
    ----------
    lambdas : sequence of float, optional
        Values from 0, without the terms, to 1, with them. The default is 0, 0.01, ..., 1.
    added : str or array_like
        Any right-hand side of terms that are not among the predictors, or their columns.
    partition : int, sequence or dict, optional
        How to cut the reduced predictor, as for `PartialLinearAV`. By default the number of
        subsets is chosen by generalised cross-validation.

    Returns
    -------
    AresPath

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.InverseRegression.from_formula("L + W ~ poly(M, 2)", shells).fit()
    >>> res.ares_path([0, 0.5, 1], added="S", partition=6).levels.shape
    (3, 6)
    """
    fit, caller = self._fit, caller_names()
    lambdas = check_lambdas(lambdas)
    if added is None:
        raise ValueError(
            "ares_path needs terms to add. Name some that the reduction left out, as in added='w'."
        )
    sample = fit.model._with_response(_PURPOSE).local(_PURPOSE)
    response = sample.sides["response"]
    if len(response.names) != 1 or not response.terms[0].numeric:
        raise ValueError(
            "ares_path draws the curve of one numeric response, and cannot for "
            f"{listing([term.name for term in response.terms])}. Use plot() to see classes or "
            "several responses along the directions."
        )
    if isinstance(partition, str):
        raise TypeError("partition takes a number of subsets or cut points, not text.")
    reduced = fit.reducer(1)(sample)
    z = pd.Series(reduced[:, 0], name=direction_labels(1)[0])
    predictors, groups = sample.sides["predictors"].terms, sample.sides.get("groups")
    weights = fit.vectors(1)[:, 0] * fit.subspace.scale
    meaning = _meaning(pd.Series(weights, sample.sides["predictors"].names))
    entering = lambdas, added, partition, caller, fit.model._options.get("family")
    return path_along(sample, z, predictors, meaning, groups, *entering)


def _meaning(direction: pd.Series) -> str:
    """Say what moving right means, from a direction's standardised coefficients."""
    ranked = direction[abs(direction) > 0].sort_values(key=abs, ascending=False, kind="stable")
    moves = [f"{'higher' if size > 0 else 'lower'} {name}" for name, size in ranked.items()]
    said = ", ".join(moves[:_NAMED]) + ", and so on" * (len(moves) > _NAMED)
    return f"Moving right along it means, in order of weight: {said}."
