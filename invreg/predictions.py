"""The predictions of any model for a table of rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from invreg.core.arguments import check_alpha
from invreg.core.errors import NotAvailable

_OF_ROW = ["obs_ci_lower", "obs_ci_upper"]


def figure_names(centre: str, for_new_row: bool) -> list[str]:
    """The columns of `Predictions.summary_frame`, for a "mean" or a "median"."""
    own = [f"{centre}_{part}" for part in ("se", "ci_lower", "ci_upper")]
    return [centre, *own, *_OF_ROW * for_new_row]


@dataclass(frozen=True, eq=False, repr=False)
class Predictions:
    """Predictions with their intervals, from ``results.get_prediction``.

    The names are those of statsmodels' prediction results.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.MultiIndexRegression.from_formula("M ~ L + W + S", shells).fit()
    >>> res.get_prediction(shells.head(3)).conf_int(obs=True).shape
    (3, 2)
    """

    _names: Sequence[str]
    _predict: Callable[[], Any]
    _tabulate: Callable[[float], Any]
    """Gives `summary_frame` for an alpha."""

    @property
    def predicted_mean(self) -> "pd.Series | pd.DataFrame":
        """What ``predict`` gives."""
        return self._predict()

    @property
    def se_mean(self) -> "pd.Series | pd.DataFrame":
        """The standard error of `predicted_mean`."""
        return self.summary_frame()[self._names[1]]

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> pd.DataFrame:
        """Return the two columns of `summary_frame` that bound the mean, or with `obs` a new row.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.MultiIndexRegression.from_formula("M ~ L + W + S", shells).fit()
        >>> list(res.get_prediction().conf_int())
        ['mean_ci_lower', 'mean_ci_upper']
        """
        if obs and _OF_ROW[0] not in self._names:
            raise NotAvailable(
                "With classes or a family, only the mean has an interval: obs=False."
            )
        return self.summary_frame(alpha)[_OF_ROW if obs else list(self._names[2:4])]

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Tabulate the predictions with their intervals.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the confidence level.

        Returns
        -------
        DataFrame
            `mean`, `mean_se`, `mean_ci_lower` and `mean_ci_upper`; and for a new row, unless the
            response is classes or has a family, `obs_ci_lower` and `obs_ci_upper`. With several
            responses, or more than two classes, each of these has a column for each. A survival
            time has `median` in place of `mean`.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.MultiIndexRegression.from_formula("M ~ L + W + S", shells).fit()
        >>> frame = res.get_prediction().summary_frame()
        >>> bool(shells["M"].between(frame["obs_ci_lower"], frame["obs_ci_upper"]).mean() > 0.9)
        True
        """
        check_alpha(alpha)
        return self._tabulate(alpha)

    def __repr__(self) -> str:
        return "<Predictions: see summary_frame()>"
