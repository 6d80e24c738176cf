"""Joint Box-Cox and Yeo-Johnson powers for a model's predictors, and the formula that uses them."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from invreg.core.arrays import Array
from invreg.core.moments import Moments, group_sums
from invreg.core.rows import Block, Rows
from invreg.formula.design import Term
from invreg.formula.expression import Expression
from invreg.reduction.analysis.linearity import Predictors, read_predictors
from invreg.reduction.analysis.reduction import Results
from invreg.reduction.common.model import ReductionModel
from invreg.stats.clusters import ClusterTest, cluster_products, joint_scores
from invreg.stats.powers import (
    MAX_POWER,
    CollinearPowersError,
    PowerFamily,
    Profile,
    maximize,
    profile,
    round_powers,
    signed_logs,
)
from invreg.stats.quadratic_form import squares
from invreg.summary import Panel, Summary, number, pvalue
from invreg.tables.errors import listing


@dataclass(frozen=True, eq=False, repr=False)
class PowerTransform:
    """Powers of the predictors, estimated jointly by normal maximum likelihood.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.SlicedInverseRegression.from_formula("M ~ L + W + S", shells).fit()
    >>> res.power_transform().params.index.tolist()
    ['L', 'W', 'S']
    """

    _original: ReductionModel
    _table: pd.DataFrame
    _terms: list[tuple[Expression, ...]]
    """The factors of every term of the new predictors."""
    statistic: float
    """The likelihood-ratio statistic for leaving every predictor as it is. With clusters or
    a series it is the score statistic, rescaled to follow a chi-square."""
    _df: float

    @property
    def params(self) -> pd.Series:
        """The estimated powers, as a Series. They lie between -3 and 3, and 0 is the log."""
        return self._table["power"].copy()

    @property
    def bse(self) -> pd.Series:
        """The standard errors of `params`, which are NaN for a power at -3 or 3."""
        return self._table["bse"].copy()

    @property
    def rounded(self) -> pd.Series:
        """The suggested powers: familiar ones, wherever the data allow them."""
        return self._table["rounded"].copy()

    @property
    def family(self) -> pd.Series:
        """For each power, "Box-Cox" or "Yeo-Johnson"."""
        return self._table["family"].copy()

    @property
    def pvalue(self) -> float:
        """The p-value of `statistic`. With G clusters it is from F, on G - 1 degrees of freedom."""
        if count := self._original.sample.fewest_clusters:
            return float(fdtrc(self._df, count - 1, self.statistic / self._df))
        return float(chdtrc(self._df, self.statistic))

    @property
    def formula(self) -> str | None:
        """The model's formula with the `rounded` powers, or None for a model built from arrays."""
        formula: str | None = self._original.formula and self.model.formula
        return formula

    @property
    def _texts(self) -> list[str]:
        return [":".join(factor.text for factor in term) for term in self._terms]

    @cached_property
    def model(self) -> ReductionModel:
        """The model with the `rounded` powers, on the same rows and with the same options."""
        return self._original._altered(terms=self._terms)

    def summary(self) -> Summary:
        """Tabulate the powers, with the rewritten formula.

        Returns
        -------
        Summary

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.SlicedInverseRegression.from_formula("M ~ L + W + S", shells).fit()
        >>> "Box-Cox" in res.power_transform().summary().as_text()
        True
        """
        table, clustered = self._table, self._original.sample.clustering
        rows = [
            [family, f"{power:z.4f}", number(bse), f"{rounded:z.3g}"]
            for family, power, bse, rounded in table.itertuples(index=False)
        ]
        panel = Panel(["Predictor", "family", "power", "std err", "rounded"], table.index, rows)
        facts = [
            ("No. Observations", f"{self._original.sample.nobs:,}"),
            ("No. Powers", f"{len(table):,}"),
            (f"{'Score' if clustered else 'LR'}, all powers 1", number(self.statistic, 3)),
            ("P>F" if clustered else "P>chi2", pvalue(self.pvalue)),
        ]
        notes = [
            "The errors and the test assume that some powers make the predictors normal. Check "
            "the new fit with linearity_test()."
        ]
        if table["bse"].isna().any():
            notes.append(f"A power at the limit of ±{MAX_POWER:g} has no standard error.")
        suggested = [("Suggested", self.formula or " + ".join(self._texts))]
        return Summary("Power Transformations of the Predictors", suggested, facts, [panel], notes)

    def __repr__(self) -> str:
        return f"<PowerTransform: {listing(self._texts)}>"


def power_transform(self: Results) -> PowerTransform:
    """Estimate the powers that bring the predictors jointly closest to normal.

    Normal predictors are linearly related. A positive predictor gets a Box-Cox power, and
    any other a Yeo-Johnson power. Factors, two-valued predictors, interactions and terms of
    several columns stay as they are.

    Returns
    -------
    PowerTransform
        With `params`, `bse`, `rounded`, the rewritten `formula`, its `model`, and `summary`.

    References
    ----------
    Velilla, S. (1993). A note on the multivariate Box-Cox transformation to normality.
    *Statistics and Probability Letters* 17, 259-263.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
    >>> powers = res.power_transform()
    >>> bool(powers.rounded["S"] < 1)
    True
    >>> better = powers.model.fit()
    """
    model = self._fit.model
    rows, predictors = read_predictors(model, "power_transform")
    family = _choose_family(model, rows, predictors)
    names, ones = [predictors.names[at] for at in family.free], np.ones(len(family.free))
    at = partial(_Transformed, predictors, family)
    try:
        untransformed = at(ones).profile(rows)
        best = maximize(lambda powers: at(powers).profile(rows), untransformed, predictors.size)
    except CollinearPowersError as error:
        raise ValueError(
            f"Some powers make {listing([predictors.names[j] for j in error.columns])} collinear, "
            "as when one is a product, ratio or power of the others, so no powers are best. "
            "Leave one of them out."
        ) from None
    cov = best.covariance(predictors.size)
    statistic, df = 2 * predictors.size * (best.value - untransformed.value), float(len(cov))
    if rows.n_clusters:
        scores = (at(powers).cluster_scores(rows) for powers in (ones, best.powers))
        values, axes = np.linalg.eigh(cov)
        root = axes * np.sqrt(values.clip(0))
        null, fitted = ([way @ root for way in ways] for ways in scores)
        statistic, df, _ = ClusterTest(float(squares(null[0].sum(axis=0))), null).row()
        spread = joint_scores([way * np.sqrt(len(way) / (len(way) - 1)) for way in fitted])
        # The scores are cubic, and a few clusters understate their variance. So the sandwich is
        # never below the covariance for independent rows.
        effects, turn = np.linalg.eigh(spread.T @ spread)
        cov = (root @ turn * np.maximum(effects, 1)) @ (root @ turn).T
    rounded = round_powers(best.powers, cov)
    table = {
        "family": np.where(family.positive, "Box-Cox", "Yeo-Johnson"),
        "power": best.powers,
        "bse": np.where(np.abs(best.powers) < MAX_POWER, np.sqrt(cov.diagonal()), np.nan),
        "rounded": rounded,
    }
    powers = zip(predictors.kept[family.free].tolist(), rounded, family.positive, strict=True)
    changes = {at: (power, positive) for at, power, positive in powers}
    kept = set(predictors.kept.tolist())
    terms = [
        _powered(term, *changes.get(term.columns.start, (1, True)))
        for term in model.sample.sides["predictors"].terms
        if kept.intersection(term.columns)
    ]
    return PowerTransform(model, pd.DataFrame(table, names), terms, statistic, df)


def _choose_family(model: ReductionModel, rows: Rows, predictors: Predictors) -> PowerFamily:
    """Free the plain numeric columns whose shape a power can change."""
    kept, terms = predictors.kept, model.sample.sides["predictors"].terms
    plain = [t.columns.start for t in terms if t.numeric and len(t.columns) == len(t.factors) == 1]
    low, high = rows.reduce(_ends, _wider)
    logs, interior = rows.reduce(partial(_log_sums, low=low, high=high), width=8 * len(low))
    # Over a range that is tiny beside its distance from zero, every power is a straight line.
    bendable = high - low > 1e-4 * np.maximum(np.abs(low), np.abs(high))
    free = np.flatnonzero(np.isin(kept, plain) & (interior & bendable)[kept])
    if not len(free):
        raise ValueError(
            "No predictor can take a power: each is a factor, an interaction, a term of several "
            "columns, two-valued, or so far from zero that powers do not bend it."
        )
    return PowerFamily(free, low[kept[free]] > 0, logs[kept[free]] / rows.nobs)


def _ends(block: Block) -> tuple[Array, Array]:
    return block.values.min(axis=0), block.values.max(axis=0)


def _wider(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    return np.minimum(first[0], second[0]), np.maximum(first[1], second[1])


def _log_sums(block: Block, low: Array, high: Array) -> tuple[Array, Array]:
    """Each column's sum of logs, and whether it has any value between its ends."""
    x = block.values
    logs = group_sums(signed_logs(x, low > 0), None, 1, block.weights)[0]
    return logs, np.asarray(((x > low) & (x < high)).any(axis=0))


@dataclass(frozen=True, eq=False)
class _Transformed:
    """The predictors under some powers, beside their derivatives in those powers."""

    predictors: Predictors
    family: PowerFamily
    powers: Array

    def _expand(self, block: Block) -> Array:
        expanded = self.family.expand(block.values[:, self.predictors.kept], self.powers)
        expanded -= self.family.expand(self.predictors.mean[None], self.powers)
        return expanded

    def _block_moments(self, n_groups: int, block: Block) -> Moments:
        # Powers that overflow get a likelihood of zero, and the search steps back from them.
        with np.errstate(over="ignore", invalid="ignore"):
            return Moments.of(replace(block, values=self._expand(block)), n_groups)

    def _moments(self, rows: Rows) -> Moments:
        width = 20 * len(self.predictors.kept)
        return rows.reduce(partial(self._block_moments, rows.n_cells), width=width)

    def profile(self, rows: Rows) -> Profile:
        with np.errstate(over="ignore", invalid="ignore"):
            return profile(self.family, self.powers, self._moments(rows).scatter / rows.nobs)

    def cluster_scores(self, rows: Rows) -> list[Array]:
        """By way, each cluster's part in the gradient of the profile log-likelihood."""
        factors = partial(self._scores, self._moments(rows))
        tables = cluster_products(rows, factors, (1, len(self.powers)), None)
        return [table[:, 0] * self.predictors.size / rows.nobs for table in tables]

    def _scores(self, moments: Moments, block: Block) -> tuple[Array, Array]:
        """A row's weight, and its score in λⱼ: ∂ log J - Bⱼⱼ - (S⁻¹y)ⱼ eⱼ, where ẏ = By + e."""
        family, kept = self.family, self.predictors.kept
        p, k = len(kept), len(self.powers)
        centred = self._expand(block) - moments.means[0 if block.cells is None else block.cells]
        cov = moments.scatter / moments.weights.sum()
        solved = np.linalg.solve(cov[:p, :p], centred[:, :p].T).T
        residuals = centred[:, p : p + k] - solved @ cov[:p, p : p + k]
        logs = signed_logs(block.values[:, kept[family.free]], family.positive)
        slopes = np.linalg.solve(cov[:p, :p], cov[:p, p : p + k])[family.free].diagonal()
        logs -= family.mean_logs * family.positive + slopes
        return block.case_weights[:, None], logs - solved[:, family.free] * residuals


def _powered(term: Term, power: float, positive: bool) -> tuple[Expression, ...]:
    """Return the factors of a term with a power."""
    if power == 1:
        return term.expressions
    (x,) = term.expressions
    if not positive:
        return (Expression.call("yeojohnson", x, power),)
    return (
        Expression.call("sqrt" if power else "log", x) if power in (0, 0.5) else x.power(power),
    )
