"""What the pictures of the fit show: the response along the directions, and what is left of it."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from invreg.core.arguments import check_alpha
from invreg.core.arrays import Array
from invreg.core.resampling import N_RESAMPLES, Seed
from invreg.core.row_sample import sample_positions
from invreg.core.wording import first_sentence
from invreg.formula.design import Side
from invreg.graphics.scatters import (
    Coefficients,
    Coordinate,
    Curve,
    Scatter,
    SurvivalCurves,
)
from invreg.reduction.analysis.bootstrap import bootstrap
from invreg.reduction.analysis.fitted_curves import FittedCurves, OwnCurves, as_probability
from invreg.reduction.analysis.pictures import (
    FITTED_ROWS,
    drawn_rows,
    leading_predictors,
    response_of,
    rows_shown,
    smooth,
)
from invreg.reduction.analysis.reduction import Reduction, Results
from invreg.reduction.analysis.report import MANY_PREDICTORS, MOST_DIRECTIONS
from invreg.reduction.common.subspace import direction_labels, project, unit_length
from invreg.sample.aligning import on_sample
from invreg.sample.local import LocalSample
from invreg.tables.errors import FormulaError, nearest_column
from invreg.tables.variables import as_variable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LEADING_SHARE = 2 / 3
"""An axis names the terms that hold this share of the sum of the terms' variances in it."""
_BINS, _FEWEST_IN_BIN = 10, 5


def plot(
    self: Results,
    d: int | None = None,
    *,
    response: str | None = None,
    hue: Any = None,
    ax: Any = None,
    fig: Any = None,
) -> "Figure":
    """Plot the response against the reduced predictors, with its fitted mean.

    A numeric response gets a panel for each direction, with the mean along it and a pointwise
    95% band. Classes get their probability curves. A censored time gets its median, and
    Kaplan-Meier curves for the thirds of the first direction. With two directions, the contours of
    the fitted surface are drawn over the points. With `groups`, each has its own curve.

    `MultiIndexRegression` draws its own link, with the other directions at 0, over at most 50,000
    rows. For an inverse method each panel is a smooth of what the curves before it leave.

    Parameters
    ----------
    d : int, optional
        How many directions. The default is `dimension`, but at least 1, for an inverse method at
        most 3, and with `ax` as many as fit in one panel.
    response : str, optional
        Which of several responses. The default is the first.
    hue : str or array_like, optional
        A column of the data, or a value for each row, by which to colour the points.
    ax : matplotlib.axes.Axes, optional
        Where to draw a single panel.
    fig : matplotlib.figure.Figure, optional
        Where to draw any number of panels. The default is a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
    >>> res.plot(hue="L").axes[0].get_ylabel()
    'M'
    """
    from invreg.graphics.figures.reduction import draw_panels

    fit = self._fit
    curves, y, axes, rows = _curves(fit, d, response, "plot", MOST_DIRECTIONS if ax is None else 2)
    sample, axes = curves.sample, axes[: 2 if ax and d is None else None]
    shown, d = rows_shown(fit.model, sample), len(axes)
    colour = curves.groups if hue is None else _hue(drawn_rows(fit.model, "plot"), hue).take(rows)
    if fit.dimension == 0:
        curves.notes.append("The test finds no direction, so this one may be noise.")
    panels: list[Scatter | SurvivalCurves] = []
    if d == 1 or (y.levels is None and (ax is None or d > 2)):
        panels += curves.panels(axes[: 1 if curves.survival else d], y, colour)
    if shown.censored is not None and ax is None:
        panels.append(_survival_by_thirds(axes[0], y, sample, shown.censored))
    if d == 2 or (d > 2 and (y.levels is not None or curves.survival)):
        shade = y if hue is None else colour
        surface = curves.over(axes, y) if d == 2 and curves.groups is None else None
        panels += [Scatter(axes[j], axes[j + 1], shade, surface=surface) for j in range(d - 1)]
    return draw_panels(panels, shown, " ".join(dict.fromkeys(curves.notes)), ax, fig)


def _curves(
    fit: Reduction, d: int | None, response: str | None, purpose: str, most: int
) -> tuple[FittedCurves, Coordinate, list[Coordinate], Any]:
    """Return what draws curves, the response, the reduced predictors, and the rows of those."""
    sample, d = drawn_rows(fit.model, purpose), _count(fit, d, purpose, most)
    y, reading = response_of(sample, response), fit.link(d)
    if reading is None or y.name not in reading.target.names:
        return FittedCurves(sample), y, _reduced(fit, sample, d), slice(None)
    rows = np.sort(sample_positions(y.values, limit=FITTED_ROWS))
    sample, y = sample.take(rows), y.take(rows)
    axes = _reduced(fit, sample, d)
    curves = OwnCurves(sample, reading, axes, y.name)
    if sample.response.kind == "several" and len(reading.target.names) == 1:
        y = Coordinate(f"Share of {y.name}", curves.rows.response[:, 0])
    return curves, y, axes, rows


def _survival_by_thirds(
    x: Coordinate, time: Coordinate, sample: LocalSample, censored: Array
) -> SurvivalCurves:
    """Kaplan and Meier's estimate in the low, middle and high values of an index."""
    from statsmodels.duration.survfunc import SurvfuncRight

    weights = np.ones(sample.nrows) if sample.weights is None else sample.weights
    order = x.values.argsort()
    shares = weights[order].cumsum() / weights.sum()
    thirds = x.values[order][shares.searchsorted([1 / 3, 2 / 3])].searchsorted(x.values)
    curves = {}
    for third in np.unique(thirds):
        rows = thirds == third
        times, events = time.values[rows], ~censored[rows]
        steps = np.array([[0.0], [1.0]])
        if events.any():
            entry = None if sample.entry_times is None else sample.entry_times[rows]
            estimate = SurvfuncRight(times, events, entry, freq_weights=weights[rows])
            steps = np.hstack([steps, [estimate.surv_times, estimate.surv_prob]])
        steps = np.column_stack([steps, [times.max(), steps[1, -1]]])
        curves[("lowest", "middle", "highest")[third]] = steps, times[~events]
    return SurvivalCurves(time.name, "Third of dir1", curves)


def plot_residuals(
    self: Results, d: int | None = None, *, response: str | None = None, fig: Any = None
) -> "Figure":
    """Plot what `predict_response` leaves of the response.

    A numeric response gets its residuals against the fitted values, their size along the
    directions, and their normal quantiles; under a family they are Pearson's. Classes get their
    observed share against their fitted probability.

    Parameters
    ----------
    d : int, optional
        As for `predict_response`.
    response, fig
        As for `plot`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.SlicedInverseRegression.from_formula("M ~ L + W + S", shells).fit()
    >>> [ax.get_xlabel() for ax in res.plot_residuals(1).axes]
    ['Fitted M', 'dir1 (mostly W)', 'Normal quantile']
    """
    from invreg.graphics.figures.reduction import draw_panels

    fit = self._fit
    curves, y, axes, _ = _curves(fit, d, response, "plot_residuals", 2)
    sample, axes = curves.sample, axes[: 2 if d is None else None]
    shown, weights = rows_shown(fit.model, sample), sample.weights
    if shown.censored is not None:
        return _plot_martingale_residuals(fit, curves, y, axes, fig)
    fitted = fit.fitted_means(sample, d)
    if y.levels is not None:
        classes = [1] if len(y.levels) == 2 else range(len(y.levels))
        panels = [_calibration(y, fitted[:, at], at, weights) for at in classes]
        note = (
            "Where the probabilities are right, the shares in bins of them follow the dashed line."
        )
        return draw_panels(panels, shown, note, None, fig)
    if fitted.ndim == 2:
        fitted = fitted[:, sample.response.names.index(y.name)]
    e = curves.errors(y, fitted)
    size = Coordinate("√|residual|", np.sqrt(np.abs(e.values)))
    pairs = [(Coordinate(f"Fitted {y.name}", fitted), e)]
    pairs += [(x, size) for x in axes]
    panels = [Scatter(x, v, curve=smooth(x.values, v.values, weights)) for x, v in pairs]
    panels[0] = replace(panels[0], line=(0, 0))
    return draw_panels([*panels, _normal_quantiles(e, weights)], shown, "", None, fig)


def _normal_quantiles(e: Coordinate, weights: Array | None) -> Scatter:
    """The residuals against normal scores, with the line through their quartiles."""
    order = e.values.argsort()
    weights = np.ones(len(order)) if weights is None else weights[order]
    shares = (weights.cumsum() - weights / 2) / weights.sum()
    low, high = np.interp([0.25, 0.75], shares, e.values[order])
    line = (low + high) / 2, (high - low) / (2 * ndtri(0.75))
    return Scatter(Coordinate("Normal quantile", ndtri(shares)[order.argsort()]), e, line=line)


def _plot_martingale_residuals(
    fit: Reduction, curves: FittedCurves, y: Coordinate, axes: list[Coordinate], fig: Any
) -> "Figure":
    """Plot events less cumulative hazards, against the indices and the leading predictors."""
    from invreg.graphics.figures.reduction import draw_panels

    sample, weights, panels = curves.sample, curves.sample.weights, []
    e = Coordinate("Martingale residual", curves.residuals(y, axes))
    for x in axes + leading_predictors(fit, sample, 4 - len(axes)):
        if x.levels is None:
            panels.append(Scatter(x, e, curve=smooth(x.values, e.values, weights), line=(0, 0)))
        else:
            panels.append(Scatter(x, e, line=(0, 0)))
    note = "Where a curve stays above 0, there are more events than the fit expects."
    return draw_panels(panels, rows_shown(fit.model, sample), note, None, fig)


def _calibration(y: Coordinate, probability: Array, at: int, weights: Array | None) -> Scatter:
    is_level, bins = (y.values == at) * 1.0, np.minimum(probability * _BINS, _BINS - 1).astype(int)
    weights = np.ones(len(bins)) if weights is None else weights
    full = np.bincount(bins) >= _FEWEST_IN_BIN
    total, *sums = (np.bincount(bins, weights * v)[full] for v in (1, probability, is_level))
    curve = (
        Curve(sums[0] / total, sums[1] / total, np.zeros(len(total), int)) if full.any() else None
    )
    x = Coordinate(f"Fitted P({y.name} = {(y.levels or ())[at]})", probability)
    observed = as_probability(Coordinate("", is_level), "Observed share")
    return Scatter(x, observed, curve=curve, line=(0, 1))


def plot_directions(
    self: Results,
    d: int | None = None,
    *,
    alpha: float = 0.05,
    n_resamples: int | None = None,
    rng: Seed = 0,
    ax: Any = None,
    fig: Any = None,
) -> "Figure":
    """Plot the standardised coefficients of the directions, with their intervals.

    A factor's levels stand together. Over 60 predictors, such as a spectrum, make a line.

    Parameters
    ----------
    d, ax, fig
        As for `plot`.
    alpha : float, default 0.05
        One minus the confidence level.
    n_resamples, rng
        For the `bootstrap`, which gives the intervals unless the estimator has its own. By
        default it takes 999 resamples, and is left out for over 100 predictors.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.SlicedInverseRegression.from_formula("M ~ L + W + S", shells).fit()
    >>> [label.get_text() for label in res.plot_directions(1).axes[0].get_yticklabels()]
    ['L', 'W', 'S']
    """
    from invreg.graphics.figures.directions import draw_directions

    check_alpha(alpha)
    fit = self._fit
    first = np.s_[..., : 1 if ax and d is None else None]
    d = _count(fit, d, "plot_directions", MOST_DIRECTIONS if ax is None else 1)
    subspace, side, level = fit.subspace, fit.sample.sides["predictors"], 1 - alpha
    figures, note = fit.coefficient_intervals(d, alpha), f"{100 * level:g}% intervals."
    if figures is None:
        figures = unit_length(fit.vectors(d) * subspace.scale[:, None])[None]
        note = "Pass n_resamples= for bootstrap intervals."
        if n_resamples is not None or len(subspace.kept) <= MANY_PREDICTORS:
            try:
                boot = bootstrap(self, d, n_resamples=n_resamples or N_RESAMPLES, rng=rng)
            except ValueError as error:
                if n_resamples is not None:
                    raise
                note = f"No intervals. {first_sentence(error)}"
            else:
                limits = boot.conf_int(alpha).to_numpy().reshape(d, -1, 2).T
                figures = np.vstack([figures, limits])
                note = f"{100 * level:g}% bootstrap intervals."
    if references := _reference_levels(side):
        more = " and others" if len(references) > 8 else ""
        note += f" Levels are compared with {', '.join(references[:8])}{more}."
    terms = np.repeat(np.arange(len(side.terms)), [len(term.columns) for term in side.terms])
    values, lower, upper, *_ = *figures[:, subspace.kept][first], None, None
    names = [side.names[at] for at in subspace.kept]
    return draw_directions(
        Coefficients(names, terms[subspace.kept], values, lower, upper), note, ax, fig
    )


def _reference_levels(side: Side) -> list[str]:
    """Name the levels that their factors' contrasts code as 0."""
    contrasts = {at: m for coding in side.codings for p in coding.products for at, m in p}
    return [
        f"{factor.expression.name}={level}"
        for at, factor in enumerate(side.factors)
        if (contrast := contrasts.get(at)) is not None
        for level, row in zip(factor.levels or (), contrast, strict=False)
        if not row.any()
    ]


def _count(fit: Reduction, d: int | None, purpose: str, most: int) -> int:
    """Check a number of directions. The default is `dimension`, from 1 to `most` if they nest."""
    most = most if fit.nested else fit.max_d
    return fit.check_d(min(max(fit.dimension, 1), most) if d is None else d, purpose)


def _reduced(fit: Reduction, sample: LocalSample, d: int) -> list[Coordinate]:
    """The reduced predictors of `transform`, each named with the terms that lead it."""
    vectors, terms = unit_length(fit.vectors(d)), sample.sides["predictors"].terms
    subspace, labels = fit.subspace, []
    variances = (vectors * subspace.scale[:, None])[[term.columns.start for term in terms]] ** 2
    for at, term in enumerate(terms):
        if len(term.columns) > 1:  # Its columns' own coefficients depend on the reference level.
            own = np.isin(np.arange(len(vectors)), term.columns)[:, None]
            variances[at] = project(sample, subspace, vectors * own).var(axis=0)
    for label, variance in zip(direction_labels(d), variances.T, strict=True):
        share = variance / (variance.sum() or 1)
        order = np.argsort(-share.round(9), kind="stable")
        count = share[order].cumsum().searchsorted(_LEADING_SHARE) + 1
        names = ", ".join(terms[at].name for at in order[:count])
        labels.append(f"{label} (mostly {names})" if count <= 3 and len(names) <= 45 else label)
    return list(map(Coordinate, labels, fit.reducer(d)(sample).T))


def _hue(sample: LocalSample, hue: Any) -> Coordinate:
    """Read a column of the data by its name, or values for the rows. Missing ones are grey."""
    if isinstance(hue, str):
        if hue not in sample.table:
            raise FormulaError(
                f"hue={hue!r} is not a column. {nearest_column(hue, sample.table.names)}"
            )
        name, variable = hue, sample.table.read(hue, sample.selection.positions)
    else:
        name = str(getattr(hue, "name", None) or "hue")
        variable = as_variable(on_sample(hue, "hue", sample), name)
    if variable.kind == "other" or variable.values.ndim > 1:
        raise TypeError(f"hue must be one column of numbers or labels, and '{name}' is not.")
    if variable.levels is None:
        values = variable.floats()
        codes, numbers = pd.factorize(values, sort=True)
        if len(numbers) > 2:
            return Coordinate(name, values)
        return Coordinate(name, codes, [f"{number:g}" for number in numbers])  # an indicator
    present = np.unique(variable.values[variable.values >= 0])
    codes = np.where(variable.values < 0, -1, present.searchsorted(variable.values))
    return Coordinate(name, codes, [variable.levels[at] for at in present])
