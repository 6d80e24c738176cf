"""The predictors on their own, centred within groups, for the checks that ignore the response."""

from dataclasses import dataclass

import numpy as np

from invreg.core.arrays import Array
from invreg.core.errors import NotAvailable
from invreg.core.moments import Compressed, compress
from invreg.core.rank import span
from invreg.core.rows import Rows
from invreg.reduction.common.model import ReductionModel
from invreg.reduction.common.variables import predictor_rows
from invreg.stats.clusters import design_effect


@dataclass(frozen=True, eq=False)
class Predictors:
    """The moments of the predictors that are not constant or collinear. It holds no rows."""

    names: list[str]
    kept: Array
    origin: Array
    group_means: Array
    """Of every column, relative to `origin`."""
    whitener: Array
    mean: Array
    scale: Array
    size: float
    """The effective number of rows."""


def independent_size(model: ReductionModel, moments: Compressed, scale: Array) -> float:
    """How many independent, equally weighted cases would fix the predictors' means as well."""
    means = moments.stratum_means(model._strata)
    return model.sample.effective_size / design_effect(model._rows, means, scale, moments.origin)


def read_predictors(model: ReductionModel, purpose: str) -> tuple[Rows, Predictors]:
    """Return the predictors' rows and their moments, if there are rows enough for `purpose`."""
    sample, names = model.sample, model.predictor_names
    sample.require_rows(purpose)
    size = sample.effective_size
    if not model._is_wide:
        rows = sample.rows(predictor_rows, purpose)
        moments, root_n = compress(rows), np.sqrt(sample.nobs)
        columns = span(moments.root, moments.noise)
        kept = columns.kept
        predictors = Predictors(
            [names[at] for at in kept],
            kept,
            moments.origin,
            moments.means,
            columns.whitener * root_n,
            (moments.origin + moments.mean)[kept],
            np.linalg.norm(moments.root[:, kept], axis=0) / root_n,
            size,
        )
        if size >= len(kept) + rows.n_cells + 2:
            return rows, predictors
    raise NotAvailable(
        f"{purpose} regresses each predictor on all the others, and {len(names):,} predictors are "
        f"too many for that with {size:,.0f} {'effective ' * sample.weighted}rows. Run it on a "
        "model with fewer predictors."
    )
