"""The methods by which results give their effects."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd

from invreg.effects.curves import EffectCurve, effect_curve, grid_of
from invreg.effects.marginal import MarginalEffects
from invreg.effects.slopes import marginal_effects
from invreg.effects.subject import MOST_ROWS, Subject
from invreg.summary import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Kept = dict[tuple[Any, ...], Any]
_MOST_PANELS = 12


class Effects:
    """Those of one results object. What is computed is kept, and outlives the rows."""

    def __init__(self, make: Callable[[bool], Subject], nobs: int) -> None:
        """`make` is told whether it is for bands. Without the rows it raises `NotAvailable`."""
        self._subject, self._is_small = cache(make), nobs <= MOST_ROWS
        self.kept: Kept = {}

    def without_rows(self, withheld: Collection[str] | None) -> Kept:
        """`withheld` names the variables whose coefficients were let go of, if anything was."""
        if withheld is None:
            return {key: own for key, own in self.kept.items() if not own._is_lone}
        whole = (key for key in self.kept if key[:2] == ("average", None))
        return {key: self.kept[key]._without(withheld) for key in whole}

    def average(self, by: str | None, every_row: bool) -> MarginalEffects:
        key = "average", _column(by), every_row or self._is_small
        if key not in self.kept:
            self.kept[key] = marginal_effects(self._subject(False).grouped(by), key[2])
        found: MarginalEffects = self.kept[key]
        return found

    def curve(self, name: str, at: Any, by: str | None, scale: str) -> EffectCurve:
        values = None if at is None else tuple(np.ravel(at).tolist())
        if (key := ("curve", _column(by), name, values, scale)) not in self.kept:
            is_levels = grid_of(self._subject(False), name)[1]
            self.kept[key] = effect_curve(self._subject(not is_levels).grouped(by), name, at, scale)
        found: EffectCurve = self.kept[key]
        return found

    def add_to(self, summary: Summary, at: int, alpha: float, most: int) -> None:
        """Put the effects, or the `most` that are clearest, among a summary's tables."""
        effects = self.average(None, False)
        rows = np.sort(np.argsort(-effects.tvalues.abs().to_numpy(), kind="stable")[:most])
        note = (
            " ".join(effects._notes) + " An effect's P tests that average, and not the whole term."
        )
        if len(rows) < len(effects.margeff):
            note += f" The {most} clearest are shown, and get_margeff() gives all."
        summary._insert(at, effects._panel(alpha, rows, with_ratios=True), [note])


class HasEffects(Protocol):
    """Results that take the functions below as their methods."""

    @property
    def _effects(self) -> Effects: ...


def get_margeff(self: HasEffects, by: str | None = None) -> MarginalEffects:
    """Return each variable's average effect, in the response's own units.

    A number has its average slope, through every term that holds it. A factor has each level's
    average difference from the reference, as has a number with two values that are 1 apart.

    Parameters
    ----------
    by : str, optional
        A column of the data. The effects are averaged within each of its levels, and
        ``equality_test()`` compares those.

    Returns
    -------
    MarginalEffects
        With `margeff`, `margeff_se`, `pvalues`, `conf_int`, `ratios` and `summary`.

    Notes
    -----
    Classes have effects on their probabilities, counts with an offset on their rate, and a
    survival time on its log hazard. The errors are by the delta method, and allow for the
    estimated directions, curves and link, and for weights, clusters and time.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.MultiIndexRegression.from_formula("M ~ L + s(S)", shells).fit()
    >>> bool(res.get_margeff().conf_int().loc["S", "lower"] > 0)
    True
    """
    return self._effects.average(by, True)


def effect(
    self: HasEffects,
    name: str,
    at: Any = None,
    by: str | None = None,
    *,
    alpha: float = 0.05,
    scale: str = "response",
) -> pd.DataFrame:
    """Return the mean response as one variable is set to each value, averaged over the rows.

    Parameters
    ----------
    name : str
        A variable, such as ``"age"`` for the term ``s(age)``.
    at : array_like, optional
        Its values. The default is up to 50 over its range, or a factor's levels.
    by : str, optional
        A column of the data, within whose levels to average.
    alpha : float, default 0.05
        A number's band misses its curve somewhere with this probability. Each level of a
        factor has its own 1 − `alpha` interval.
    scale : {"response", "link", "index"}, default "response"
        "link" averages the linear predictor. "index" gives the variable's curve inside each
        index, as its change from the median or the first level.

    Returns
    -------
    DataFrame
        ``estimate``, ``lower`` and ``upper``, indexed by the values, after any group and class.
        For a survival time they are hazard ratios, against the median or the first level.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.MultiIndexRegression.from_formula("M ~ L + s(S)", shells).fit()
    >>> res.effect("S", at=[100, 200])["estimate"].is_monotonic_increasing
    True
    """
    return self._effects.curve(name, at, by, scale).frame(alpha)


def plot_effects(
    self: HasEffects,
    names: Any = None,
    by: str | None = None,
    *,
    alpha: float = 0.05,
    scale: str = "response",
    fig: Figure | None = None,
) -> Figure:
    """Draw `effect` for each variable, over a histogram of its values.

    A curve is dashed where it leaves the data: in a gap, or past all but 1% of the rows.

    Parameters
    ----------
    names : str or list of str, optional
        The variables. The default is all, or the 12 whose average effects are clearest.
    by, alpha, scale
        As for `effect`. ``scale="index"`` shows the curves of ``s()`` terms inside the index.
    fig : matplotlib.figure.Figure, optional
        An empty figure to draw in.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.MultiIndexRegression.from_formula("M ~ L + W + s(S)", shells).fit()
    >>> fig = res.plot_effects()
    """
    from invreg.graphics.figures.effects import plot_effects

    note = ""
    if names is None:
        effects = self._effects.average(None, False)
        sizes = effects.tvalues.abs().groupby(effects._owners, sort=False).max().fillna(0)
        names = sizes.index[sizes.index.isin(sizes.nlargest(_MOST_PANELS).index)]
        note = f"{len(names)} of {len(sizes):,} variables. " * (len(names) < len(sizes))
    names = [names] if isinstance(names, str) else list(names)
    panels = [self._effects.curve(name, None, by, scale).panel(alpha) for name in names]
    return plot_effects(panels, f"{note}{100 * (1 - alpha):.6g}% bands.", fig)


def _column(by: Any) -> str | None:
    if not isinstance(by, str | None):
        raise TypeError(f"by must name one column of the data, and not be a {type(by).__name__}.")
    return by
