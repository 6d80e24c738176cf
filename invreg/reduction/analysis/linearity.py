"""The linearity condition: whether the predictors are curved in each other."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from invreg.core.arrays import Array
from invreg.core.limits import check_cells
from invreg.core.rows import LocalRows
from invreg.reduction.analysis.predictor_rows import Predictors, read_predictors
from invreg.reduction.analysis.reduction import Results
from invreg.reduction.common.model import ReductionModel
from invreg.stats.curvature import Carriers, Curvature, strongest_curvature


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
