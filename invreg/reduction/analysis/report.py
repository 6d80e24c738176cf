"""What the summaries of all reductions share."""

import numpy as np

from invreg.core.arrays import Array
from invreg.reduction.analysis.reduction import Reduction
from invreg.reduction.common.model import ReductionModel
from invreg.tables.errors import listing

MOST_PREDICTORS, MOST_DIRECTIONS = 25, 3
"""That a summary or a picture shows."""
MANY_PREDICTORS = 100
"""Past this, nothing is resampled or refitted for a summary or a picture unless it is asked for."""


def row_facts(fit: Reduction) -> list[tuple[str, str]]:
    """The entries of the heading that count the rows and the predictors."""
    aside = [] if fit.n_outliers is None else [("Set aside (outliers)", f"{fit.n_outliers:,}")]
    return [*fit.sample.facts(), *aside, ("No. Predictors", f"{len(fit.subspace.kept):,}")]


def set_aside(fit: Reduction) -> list[str]:
    kept = set(fit.subspace.kept.tolist())
    return [name for at, name in enumerate(fit.model.predictor_names) if at not in kept]


def row_notes(fit: Reduction, relative_weights: bool = True) -> list[str]:
    """The notes on the predictors that were set aside, and on how the rows were read."""
    aside = set_aside(fit)
    note = [f"Set aside as constant or collinear: {listing(aside, 10)}."] if aside else []
    return note + fit.sample.notes(relative_weights)


def heading(model: ReductionModel) -> list[tuple[str, str]]:
    """The lines that say what was fitted."""
    sample = model.sample
    lines = [] if model.formula is None else [("Formula", model.formula)]
    lines.append(("Predictors", ", ".join(t.name for t in sample.sides["predictors"].terms)))
    lines.append(("Response", ", ".join(model.response_names)))
    if "groups" in sample.sides:
        groups = sample.sides["groups"].terms[0].name
        lines.append(("Groups", f"{groups} ({model._n_strata} levels)"))
    return lines


def by_term(fit: Reduction, ranked: Array) -> Array:
    """Reorder ranked predictors so that a term's columns follow its best one, in their order."""
    terms = fit.model.sample.sides["predictors"].terms
    owners = np.repeat(np.arange(len(terms)), [len(term.columns) for term in terms])[ranked]
    best = (owners[:, None] == owners).argmax(axis=1)
    return ranked[np.lexsort((ranked, best))]
