"""How far leaving out each row moves the subspace."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from invreg.core.arrays import Array
from invreg.core.errors import NotAvailable
from invreg.core.moments import compress
from invreg.reduction.analysis.reduction import Reduction, Results
from invreg.reduction.analysis.refits import distance_without
from invreg.reduction.common.model import ReductionModel
from invreg.reduction.common.variables import predictor_rows
from invreg.stats.leverage import Leverage

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_EXACT = 5000
"""The most rows without each of which a fit is solved again."""


@dataclass(frozen=True, eq=False, repr=False)
class Influence:
    """The influence of each row on the subspace of the first `d` directions.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.SlicedInverseRegression.from_formula("M ~ L + W + S", shells).fit()
    >>> len(res.get_influence(d=1).distance.nlargest(3))
    3
    """

    d: int
    _index: Any
    _distance: Array
    _leverage: Array

    @property
    def distance(self) -> pd.Series:
        """The `subspace_distance` between the fits with and without each row, as a Series.

        It is taken under the covariance of the predictors in all the rows.
        """
        return pd.Series(self._distance, self._index, name="distance", copy=True)

    @property
    def leverage(self) -> pd.Series:
        """How far each row's predictors lie from the others', from 0 to 1, as a Series."""
        return pd.Series(self._leverage, self._index, name="leverage", copy=True)

    def summary_frame(self) -> pd.DataFrame:
        """Return `distance` and `leverage` side by side.

        Returns
        -------
        DataFrame
            Indexed like the rows used.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.SlicedInverseRegression.from_formula("M ~ L + W + S", shells).fit()
        >>> res.get_influence(d=1).summary_frame().shape
        (200, 2)
        """
        return pd.DataFrame({"distance": self._distance, "leverage": self._leverage}, self._index)

    def plot(self, *, ax: Any = None) -> "Figure":
        """Plot the distances in the order of the rows, and label the largest.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. The default is a new figure.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.SlicedInverseRegression.from_formula("M ~ L + W + S", shells).fit()
        >>> fig = res.get_influence(d=1).plot()
        """
        from invreg.graphics.figures.reduction import draw_influence

        return draw_influence(self._distance, self._index, ax)

    def __repr__(self) -> str:
        at = np.nanargmax(self._distance)
        return (
            f"<Influence of {len(self._index):,} rows, d = {self.d}: the largest distance is "
            f"{self._distance[at]:.3g}, for row {self._index[at]}>"
        )


def get_influence(self: Results, d: int | None = None) -> Influence:
    """Measure how far leaving out each row would move the subspace.

    Where an estimator is a function of sums over the rows, those are downdated, and slices and
    knots stay where the fit put them. Any other is refitted without each row.

    Parameters
    ----------
    d : int, optional
        How many directions span the subspace. The default is `dimension`.

    Returns
    -------
    Influence
        With `distance`, `leverage`, `summary_frame` and `plot`.

    References
    ----------
    Cook, R. D. (1977). Detection of influential observation in linear regression.
    *Technometrics* 19, 15-18.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> shells.loc[17, "W"] *= 10
    >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
    >>> int(res.get_influence(d=1).distance.idxmax())
    17
    """
    fit = self._fit
    if "get_influence" in fit.lacks:
        raise fit.unavailable("Influence")
    d, sample = fit.check_proper(d, "influence"), fit.sample.local("Influence")
    distance, leverage = fit.influence(d) or (_refitted(fit, d), leverages(fit.model))
    return Influence(d, sample.index, distance, np.minimum(leverage, 1))


def _refitted(fit: Reduction, d: int) -> Array:
    if (nrows := fit.sample.nrows) > MOST_EXACT:
        raise NotAvailable(
            f"Influence refits this model without each row, and {nrows:,} rows are over the limit "
            f"of {MOST_EXACT:,}. Use model.refit(rows=...) to leave out those that you doubt."
        )
    return np.array([distance_without(fit, d, row) for row in range(nrows)])


def leverages(model: ReductionModel) -> Array:
    """Each row's leverage among the predictors, within its group."""
    if model._is_wide:
        return np.ones(model.sample.nrows)
    rows = predictor_rows(model.sample.local("Influence"))
    return rows.stack(Leverage.of(compress(rows)))
