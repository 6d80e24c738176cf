"""The linearity condition: whether the predictors are curved in each other."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from invreg.core.arrays import Array
from invreg.core.errors import NotAvailable
from invreg.core.limits import check_cells
from invreg.core.moments import compress
from invreg.core.rank import span
from invreg.core.rows import LocalRows, Rows
from invreg.reduction.analysis.reduction import Results
from invreg.reduction.common.model import ReductionModel
from invreg.reduction.common.variables import predictor_rows
from invreg.stats.curvature import Carriers, Curvature, strongest_curvature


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


@dataclass(frozen=True, eq=False)
class Linearity:
    """Each predictor's strongest curvature, within groups if the model has them."""

    predictors: Predictors
    carriers: Carriers
    curvature: Curvature

    @staticmethod
    def of(model: ReductionModel) -> "Linearity":
        rows, predictors = read_predictors(model, "The linearity test")
        check_cells(100 * len(predictors.kept) ** 2, "The linearity test", "Use fewer predictors.")
        if len(predictors.names) < 2:
            raise ValueError("A single predictor is linear in itself, so there is nothing to test.")
        carriers = Carriers.of(
            predictors.origin, predictors.group_means, predictors.whitener, predictors.kept
        )
        curvature = strongest_curvature(rows, carriers, predictors.size)
        return Linearity(predictors, carriers, curvature)

    def residuals(self, rows: LocalRows, j: int) -> tuple[str, Array, Array]:
        """Return the name and values of predictor j's carrier, and its residuals from a line."""
        moments, at, p = self.predictors, self.curvature.carrier[j], len(self.predictors.names)
        pair = replace(self.carriers, maps=self.carriers.maps[:, [at, j]])
        t, own = rows.stack(lambda block: pair(block).T, pair.origin).T
        r = pair.correlations[j, at]
        # Back in the predictors' own units.
        x = moments.mean[at % p] + t * moments.scale[at % p] * (1 if at < p else r)
        name = moments.names[at] if at < p else f"Fitted {moments.names[j]}"
        return name, x, np.asarray((own - r * t) * moments.scale[j])


def linearity_test(self: Results) -> pd.DataFrame:
    """Test whether any predictor is curved in the others.

    Each predictor is tested for a bend or an S along each other predictor, and for a bend
    along its linear fit on all of them. The test allows for heavy tails, skewness and a
    changing spread.

    Returns
    -------
    DataFrame
        A row for each predictor, for its strongest curvature: what it lies `along`, the
        `share` of the residual variance that it explains, its `statistic` and its `pvalue`.
        The p-values are corrected for the whole search, so the smallest is a test of all.

    References
    ----------
    Li, K.-C. (1991). Sliced inverse regression for dimension reduction. *Journal of the
    American Statistical Association* 86, 316-342. It states the condition.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
    >>> bool(res.linearity_test()["pvalue"].min() < 0.05)
    True
    """
    linearity = Linearity.of(self._fit.model)
    names, found = linearity.predictors.names, linearity.curvature
    along = [names[at] if at < len(names) else "(fitted)" for at in found.carrier]
    columns = {"share": found.share, "statistic": found.statistic, "pvalue": found.pvalue}
    return pd.DataFrame({"along": along, **columns}, names)
