"""The forward model's predictions for a table of rows, on the response's own scale."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from invreg.core.arguments import check_alpha
from invreg.core.arrays import Array
from invreg.core.rows import LocalRows
from invreg.reduction.common.variables import predictor_rows, with_groups
from invreg.reduction.forward.rule import OF_ROW, Rule
from invreg.sample.local import LocalSample, Sample
from invreg.sample.new_data import map_rows


def _on_rows(function: Callable[[LocalRows], Array], sample: LocalSample) -> Array:
    return function(predictor_rows(sample))


def apply_rule(
    sample: Sample, new: Any, groups: Any, function: Any, labels: Any, dtype: Any = float
) -> Any:
    new, sides = with_groups(sample, "predictors", new, groups)
    return map_rows(sample, new, sides, partial(_on_rows, function), labels, dtype)


@dataclass(frozen=True, eq=False, repr=False)
class Predictions:
    """Predicted means, with intervals for them and for new rows.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.MultiIndexRegression.from_formula("M ~ L + W + S", shells).fit()
    >>> res.get_prediction(shells.head(3)).conf_int(obs=True).shape
    (3, 2)
    """

    _rule: Rule
    _apply: Callable[..., Any]

    @property
    def predicted_mean(self) -> "pd.Series | pd.DataFrame":
        """What `predict` gives."""
        return self._apply(self._rule.mean, self._rule.labels)

    @property
    def se_mean(self) -> "pd.Series | pd.DataFrame":
        """The standard error of `predicted_mean`."""
        return self.summary_frame()[self._rule.columns[1]]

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
        if obs and self._rule.outcome.levels is not None:
            raise ValueError("A new row's class has no interval. Its probability has: obs=False.")
        return self.summary_frame(alpha)[OF_ROW if obs else self._rule.columns[2:4]]

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Tabulate the predictions with their intervals.

        The interval for a new row follows the spread along the directions, and takes its shape
        from the residuals, so it need not be symmetric.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the confidence level.

        Returns
        -------
        DataFrame
            `mean`, `mean_se`, `mean_ci_lower` and `mean_ci_upper`, and unless the response is
            classes or binary, `obs_ci_lower` and `obs_ci_upper`. With several responses, or more
            than two classes, each of these has a column for each. A survival time has
            `median` in place of `mean`.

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
        rule = self._rule
        labels: Any = rule.columns
        if isinstance(rule.labels, list):
            labels = pd.MultiIndex.from_product([labels, rule.labels])
        return self._apply(partial(rule.intervals, alpha=alpha), labels)

    def __repr__(self) -> str:
        return f"<Predictions of {', '.join(self._rule.outcome.names)}: see summary_frame()>"
