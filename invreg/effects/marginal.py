"""The table that ``get_margeff`` returns."""

from collections.abc import Container
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from invreg.core.arrays import Array
from invreg.core.errors import NotAvailable
from invreg.core.saving import saved
from invreg.effects.hypotheses import (
    Estimates,
    bse,
    joined,
    limits,
    pvalues,
    t_test,
    tvalues,
    wald,
    wald_test,
)
from invreg.smooth.covariance import Covariance
from invreg.summary import Panel, Summary, coefficient_panel, number, pvalue


@saved("marginal effects")
@dataclass(frozen=True, eq=False, repr=False)
class MarginalEffects:
    """Average effects on the response's scale, from ``results.get_margeff``.

    The names are those of statsmodels' marginal effects. Figures are indexed by variable: after
    the group under ``by=``, and before the class or response if there are several. They also go by
    the names of results, such as `params`, so that statsmodels' ``summary_col`` takes them.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.MultiIndexRegression.from_formula("M ~ L + W + S", shells).fit()
    >>> list(res.get_margeff().margeff.index)
    ['L', 'W', 'S']
    """

    _index: pd.Index
    _owners: list[str]
    """The variable of each effect."""
    _values: Array
    _covariance: Covariance
    _drawing: Array
    """For each effect, what drawing the rows afresh would add to its covariance across groups."""
    _on_link: tuple[Array, Covariance] | None
    _ratio: str | None
    _meaning: str
    _counts: list[int]
    """The cases in each group."""
    _notes: list[str]

    @property
    def nobs(self) -> int:
        """The number of rows that were averaged over."""
        return sum(self._counts)

    @property
    def margeff(self) -> pd.Series:
        """The average slopes, and the average differences from each factor's first level."""
        return pd.Series(self._values, self._index, copy=True)

    params = margeff
    margeff_se = bse = bse
    tvalues = tvalues
    pvalues = pvalues
    t_test = t_test
    wald_test = wald_test

    @property
    def model(self) -> Any:
        """The labels that ``summary_col`` reads."""
        return SimpleNamespace(endog_names=self._meaning, exog_names=joined(self._index))

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance of `margeff`."""
        return pd.DataFrame(self._covariance.matrix, self._index, self._index, copy=True)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return 1 − `alpha` confidence intervals, in the columns ``lower`` and ``upper``."""
        return pd.DataFrame(
            limits(self._values, self._covariance, alpha), self._index, ["lower", "upper"]
        )

    def ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return odds, rate or hazard ratios, as ``estimate``, ``lower`` and ``upper``.

        Each is the geometric mean of the rows' own ratios. In a GLM that is exp(coefficient).

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.MultiIndexRegression.from_formula("I(M > 20) ~ L + S", shells).fit()
        >>> bool(res.get_margeff().ratios().loc["S", "lower"] > 1)
        True
        """
        if self._on_link is None:
            raise NotAvailable("Ratios need two classes, a log or logit link, or a survival time.")
        logs = np.column_stack([self._on_link[0], limits(*self._on_link, alpha)])
        with np.errstate(over="ignore"):
            return pd.DataFrame(np.exp(logs), self._index, ["estimate", "lower", "upper"])

    def equality_test(self) -> pd.DataFrame:
        """Test, for each effect, that it is the same in all the groups of ``by=``.

        It allows for chance in the groups' predictors too, so groups drawn at random pass it.

        Returns
        -------
        DataFrame
            Wald's ``statistic`` in its F form, ``df_num``, ``df_denom`` and ``pvalue``. It is NaN
            where the model itself makes the effects equal.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> shells["long"] = shells["L"] > shells["L"].median()
        >>> res = invreg.MultiIndexRegression.from_formula("M ~ W + S * long", shells).fit()
        >>> list(res.get_margeff(by="long").equality_test())
        ['statistic', 'df_num', 'df_denom', 'pvalue']
        """
        if (count := len(self._counts)) == 1:
            raise NotAvailable("equality_test compares groups. Name them by get_margeff(by=).")
        differences, rows = np.diff(np.eye(count), axis=0), []
        places = np.arange(len(self._values)).reshape(count, -1).T
        for at, drawing in zip(places, self._drawing, strict=True):
            own = self._covariance.take(at)
            gaps = replace(own, matrix=own.matrix + drawing).of(differences)
            # Below this, a difference is the rounding of the difference quotients.
            varies = gaps.matrix.diagonal().max() > 1e-6 * own.matrix.diagonal().max()
            rows.append(wald(differences @ self._values[at] * (1 if varies else np.nan), gaps))
        index = self._index[: len(rows)].droplevel(0)
        return pd.DataFrame(rows, index, ["statistic", "df_num", "df_denom", "pvalue"])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the effects with their tests and 1 − `alpha` intervals.

        The columns are spelled as statsmodels' are, "Cont. Int. Hi." too, so that the two line up.
        """
        lower, upper = self.conf_int(alpha).to_numpy().T
        columns = {"dy/dx": self.margeff, "Std. Err.": self.margeff_se, "z": self.tvalues}
        columns |= {"Pr(>|z|)": self.pvalues, "Conf. Int. Low": lower, "Cont. Int. Hi.": upper}
        return pd.DataFrame(columns)

    @property
    def _is_lone(self) -> bool:
        """Whether some group has a single case."""
        return 1 in self._counts

    def _panel(self, alpha: float, rows: Any = slice(None), with_ratios: bool = False) -> Panel:
        frame = self.summary_frame(alpha).iloc[rows]
        values, errors, _, tails, *ends = frame.to_numpy().T
        figures = {"effect": values}, errors, np.transpose(ends), alpha, tails
        title = ":".join(map(str, self._index.names)) if self._index.nlevels > 1 else "Variable"
        panel = coefficient_panel(title, joined(frame.index), *figures, letter="t")
        if not (with_ratios and self._ratio):
            return panel
        # The ratio takes the place of t, so that the table still fits the page.
        ratios = (number(own) for own in self.ratios()["estimate"].iloc[rows])
        heading = self._ratio.removesuffix(" of means")
        lines = zip([panel.headers[1:], *panel.rows], [heading, *ratios], strict=True)
        headers, *cells = ([*own[:2], *own[3:], ratio] for own, ratio in lines)
        return Panel([title, *headers], panel.labels, cells)

    def summary(self, alpha: float = 0.05) -> Summary:
        """Tabulate the effects with 1 − `alpha` intervals, any ratios, and the groups' equality."""
        panels, labels = [self._panel(alpha)], joined(self._index)
        if self._ratio:
            rows = [[*map(number, own)] for own in self.ratios(alpha).to_numpy().tolist()]
            headers = [self._ratio.capitalize(), "ratio", *panels[0].headers[-2:]]
            panels.append(Panel(headers, labels, rows))
        notes = list(self._notes)
        if len(self._counts) > 1:
            tests = self.equality_test()
            rows = [[number(f, 3), str(int(df)), pvalue(p)] for f, df, _, p in tests.to_numpy()]
            headers = [f"Equal across {self._index.names[0]}", "F", "df", "P"]
            panels.append(Panel(headers, joined(tests.index), rows))
            if tests["pvalue"].isna().any():
                notes.append("There is no test where the model itself makes the effects equal.")
        facts = [("No. Observations", f"{self.nobs:,}")]
        return Summary("Average Effects", [("Effects on", self._meaning)], facts, panels, notes)

    def _estimates(self) -> Estimates:
        return Estimates(self._index, self._values, self._covariance)

    def _without(self, variables: Container[str]) -> "MarginalEffects":
        """Blank the effects of some variables."""
        blank = np.array([np.nan if name in variables else 0 for name in self._owners])

        def hidden(values: Array, own: Covariance) -> tuple[Array, Covariance]:
            return values + blank, Covariance(own.matrix + blank + blank[:, None], own.df + blank)

        values, covariance = hidden(self._values, self._covariance)
        on_link = self._on_link and hidden(*self._on_link)
        return replace(self, _values=values, _covariance=covariance, _on_link=on_link)

    def __repr__(self) -> str:
        return f"<MarginalEffects on {self._meaning}: see summary()>"
