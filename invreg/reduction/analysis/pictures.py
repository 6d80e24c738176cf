"""What the pictures of the predictors show. Each draws a few thousand of the rows at most."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from pandas.api.types import is_list_like

from invreg.core.arrays import Array
from invreg.core.cases import Cases
from invreg.core.columns import Columns
from invreg.core.row_sample import sample_positions
from invreg.core.rows import LocalRows
from invreg.core.tally import quantiles, sort
from invreg.formula.design import Term
from invreg.graphics.scatters import Coordinate, Curve, RowsShown, Scatter
from invreg.graphics.thinning import MAX_POINTS
from invreg.outcome import Outcome
from invreg.reduction.analysis.linearity import Linearity
from invreg.reduction.analysis.reduction import Reduction, Results
from invreg.reduction.common.curves import fitted_at
from invreg.reduction.common.model import ReductionModel
from invreg.reduction.common.rule import Rule
from invreg.reduction.common.variables import group_codes, named_columns, predictor_rows
from invreg.sample.local import LocalSample
from invreg.smooth.families import Gaussian
from invreg.tables.errors import FormulaError, listing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Names = str | Sequence[str] | None
Shown = int | Term
"""A column of the predictors, or a factor as a whole."""

FITTED_ROWS = 50_000
"""Curves are fitted to at most this many rows, and so many are fetched from Dask."""
_MOST_CURVES, _MOST_IN_MATRIX, _MOST_RESIDUALS = 12, 5, 6


def plot_inverse(
    self: Results,
    predictors: str | Sequence[str] | None = None,
    *,
    response: str | None = None,
    ax: Any = None,
    fig: Any = None,
) -> "Figure":
    """Plot each predictor against the response, with its fitted inverse curve.

    The curve is the least-squares fit on the basis, or the slices' means. For an estimator
    that has neither, it is a smoothing spline.

    Parameters
    ----------
    predictors : str or sequence of str, optional
        Names of predictors or terms. The default is up to 12 terms: numbers before factors,
        and those with the largest standardised coefficients. A factor is drawn as one.
    response, ax, fig
        As for `plot`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
    >>> [ax.get_ylabel() for ax in res.plot_inverse().axes]
    ['L', 'W', 'S']
    """
    from invreg.graphics.figures.reduction import draw_panels

    fit, model = self._fit, self._fit.model
    sample = drawn_rows(model, "plot_inverse")
    y = response_of(sample, response)
    chosen, note = _choose(fit, predictors, _MOST_CURVES, 144)
    shown, colour = _predictors(sample, chosen), groups_of(sample)
    numeric = {at: x.values for at, x in zip(chosen, shown, strict=True) if isinstance(at, int)}
    curves = dict(zip(numeric, _inverse_curves(model, sample, y, numeric), strict=True))
    panels = [
        Scatter(y, x, colour, curves[at])
        if isinstance(at, int)
        else Scatter(y, x, colour, quartiles=level_quartiles(y, x, sample.counts))
        for at, x in zip(chosen, shown, strict=True)
    ]
    if len(numeric) < len(chosen) and y.levels is None:
        note = f"{note} A factor's bars are the response's quartiles in each level.".strip()
    return draw_panels(panels, rows_shown(model, sample), note, ax, fig)


def plot_scatter_matrix(
    self: Results,
    predictors: str | Sequence[str] | None = None,
    *,
    response: str | None = None,
    fig: Any = None,
) -> "Figure":
    """Plot the response and the predictors against each other.

    The top row shows the forward regressions, the first column the inverse ones, and the
    rest whether the predictors are linearly related.

    Parameters
    ----------
    predictors : str or sequence of str, optional
        Names of up to 11 predictors or terms. The default is 5, chosen as for
        `plot_inverse`.
    response, fig
        As for `plot`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
    >>> len(res.plot_scatter_matrix(["S"]).axes)
    4
    """
    from invreg.graphics.figures.reduction import draw_scatter_matrix

    fit = self._fit
    sample = drawn_rows(fit.model, "plot_scatter_matrix")
    chosen, note = _choose(fit, predictors, _MOST_IN_MATRIX, 11)
    variables = [response_of(sample, response), *_predictors(sample, chosen)]
    return draw_scatter_matrix(variables, rows_shown(fit.model, sample), note, fig)


def plot_eigenvalues(self: Results, *, ax: Any = None) -> "Figure":
    """Plot the leading eigenvalues, with those within `dimension` filled.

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
    >>> fig = res.plot_eigenvalues()
    """
    from invreg.graphics.figures.reduction import draw_eigenvalues

    return draw_eigenvalues(self._fit.subspace.eigenvalues, self._fit.dimension, ax)


def plot_linearity(
    self: Results, predictors: str | Sequence[str] | None = None, *, ax: Any = None, fig: Any = None
) -> "Figure":
    """Plot each predictor's residual from a line, where `linearity_test` finds it most curved.

    Under the linearity condition the smooth in each panel is flat.

    Parameters
    ----------
    predictors : str or sequence of str, optional
        Names of predictors or terms. The default is the 6 most curved numeric ones.
    ax, fig
        As for `plot`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
    >>> res.plot_linearity("S").axes[0].get_ylabel()
    'Residual of S'
    """
    from invreg.graphics.figures.reduction import draw_panels

    linearity = Linearity.of(self._fit.model)
    sample, found, note = self._fit.sample, linearity.curvature, ""
    names, kept = linearity.predictors.names, linearity.predictors.kept.tolist()
    # A factor's indicator has only two values, so its residuals are two stripes.
    numeric = {
        at for term in sample.sides["predictors"].terms if term.numeric for at in term.columns
    }
    usable = [j for j, at in enumerate(kept) if at in numeric] or list(range(len(kept)))
    chosen = sorted(sorted(usable, key=lambda j: -found.statistic[j])[:_MOST_RESIDUALS])
    if predictors is not None:
        columns = named_columns(sample.sides["predictors"], predictors, 144)
        chosen = [kept.index(at) for at in columns if at in kept]
        if not chosen:
            raise ValueError(
                f"{predictors!r} was set aside as constant or collinear, and so was not "
                "tested. Name another predictor."
            )
    elif len(usable) > _MOST_RESIDUALS:
        note = f"The {_MOST_RESIDUALS} most curved of {len(usable):,} numeric predictors."
    elif len(usable) < len(names):
        note = "Factors are left out; linearity_test() has them."
    some = sample.thin(FITTED_ROWS, "plot_linearity")
    rows, panels = predictor_rows(some), []
    for j in chosen:
        along, x, y = linearity.residuals(rows, j)
        title = f"p = {found.pvalue[j]:.3f}" if found.pvalue[j] > 0.001 else "p < 0.001"
        across, up = Coordinate(along, x), Coordinate(f"Residual of {names[j]}", y)
        panels.append(
            Scatter(across, up, curve=smooth(x, y, rows.weights), title=title, line=(0, 0))
        )
    return draw_panels(panels, RowsShown(sample.nrows, some.counts), note, ax, fig)


def drawn_rows(model: ReductionModel, purpose: str) -> LocalSample:
    return model._with_response(purpose).thin(FITTED_ROWS, purpose)


def rows_shown(model: ReductionModel, sample: LocalSample) -> RowsShown:
    survival = sample.response.kind == "survival"
    censored = sample.values("response")[1].values == 0 if survival else None
    return RowsShown(model.sample.nrows, sample.counts, censored)


def leading_predictors(fit: Reduction, sample: LocalSample, most: int) -> list[Coordinate]:
    return _predictors(sample, _choose(fit, None, most, most)[0])


def _choose(fit: Reduction, names: Names, default: int, most: int) -> tuple[list[Shown], str]:
    """Return the predictors to draw, and a note if they are a selection.

    By default those are whole terms: numbers before factors, and among each kind those with the
    largest standardised coefficients.
    """
    side, subspace = fit.model.sample.sides["predictors"], fit.subspace
    owners = {at: term for term in side.terms for at in term.columns}
    if names is not None:
        columns = named_columns(side, names, len(owners))
        asked = {str(name) for name in (names if is_list_like(names) else [names])}
        whole = (
            at if side.names[at] in asked - {owners[at].name} else _shown(owners[at], at)
            for at in columns
        )
        chosen = list(dict.fromkeys(whole))
        if len(chosen) > most:
            raise ValueError(
                f"This picture takes from 1 to {most} predictors, not {len(chosen):,}."
            )
        return chosen, ""
    ranked = subspace.kept
    if len(ranked) > default:
        ranked = subspace.largest(fit.vectors(max(fit.dimension, 1)), len(ranked))
    best: dict[Term, Shown] = {}
    for at in ranked.tolist():
        best.setdefault(owners[at], _shown(owners[at], at))
    terms = sorted(best, key=lambda term: (len(term.factors) > 1, not term.numeric))[:default]
    terms.sort(key=lambda term: (not term.numeric, term.columns.start))
    total = len({owners[at] for at in subspace.kept.tolist()})
    note = f"{len(terms)} of {total:,} terms: those with the largest standardised coefficients"
    note += "." if all(term.numeric for term in side.terms) else ", numbers before factors."
    return [best[term] for term in terms], note * (len(terms) < total)


def _shown(term: Term, column: int) -> Shown:
    return term if not term.numeric and len(term.factors) == 1 else column


def _predictors(sample: LocalSample, chosen: list[Shown]) -> list[Coordinate]:
    side, columns = sample.sides["predictors"], [at for at in chosen if isinstance(at, int)]
    values = LocalRows(sample.columns("predictors")).stack(lambda block: block.values[:, columns])
    numbers, factors = iter(values.T.copy()), {f.expression: f for f in side.factors}
    shown = []
    for at in chosen:
        if isinstance(at, int):
            shown.append(Coordinate(side.names[at], next(numbers)))
        else:
            factor = factors[at.expressions[0]]
            shown.append(Coordinate(at.name, sample.value(factor).values * 1.0, factor.levels))
    return shown


def level_quartiles(
    x: Coordinate, factor: Coordinate, counts: Array | None
) -> dict[int, Array] | None:
    """The quartiles of the cases' x in each level that occurs, if x is a number."""
    if x.levels is not None or factor.levels is None:
        return None
    cells = Cases(counts).by_cell(x.values, factor.values.astype(np.intp), len(factor.levels))
    shares = np.array([0.25, 0.5, 0.75])
    return {at: quantiles(sort(*cell), shares) for at, cell in enumerate(cells) if len(cell[0])}


def smooth(x: Array, y: Array, weights: Array | None) -> Curve:
    """The smooth of `y` on a grid over `x`, short of its sparse ends."""
    rows = LocalRows(Columns.of(np.column_stack([x, y])), weights)
    rule = Rule.smoothed(rows, Outcome(Gaussian()), FITTED_ROWS)
    low, high = np.quantile(x, [0.002, 0.998])
    grid = np.linspace(low, high, 200)[:, None]
    return Curve(grid[:, 0], rule(grid)[:, 0], np.zeros(len(grid), int))


def _inverse_curves(
    model: ReductionModel, sample: LocalSample, y: Coordinate, predictors: dict[int, Array]
) -> list[Curve]:
    if not predictors:
        return []
    rows = model._row_builder()(sample)
    if rows.slices is None and "basis" not in sample.sides and y.levels is None:
        return [smooth(y.values, x, sample.weights) for x in predictors.values()]
    # A sample follows the data, and even steps reach into its tails.
    steps = np.round((y.values - y.values.min()) / (np.ptp(y.values) or 1) * MAX_POINTS)
    some = sample_positions(y.values, limit=MAX_POINTS)
    if len(some) < sample.nrows:
        some = np.union1d(some, np.unique(steps, return_index=True)[1])
    fitted = fitted_at(model, sample, predictors, some)
    pieces = np.zeros(len(some), int) if rows.cells is None else rows.cells[some]
    single, groups = sample.response.kind != "several", group_codes(sample)
    classes = None if groups is None else groups[some]
    return [
        Curve(y.values[some], fitted[at], pieces if single else None, classes) for at in predictors
    ]


def groups_of(sample: LocalSample) -> Coordinate | None:
    if "groups" not in sample.sides:
        return None
    (groups,) = sample.values("groups")
    return Coordinate(sample.sides["groups"].terms[0].name, groups.values, groups.levels)


def response_of(sample: LocalSample, name: str | None) -> Coordinate:
    names, levels = sample.response.names, sample.response.levels
    if name is not None and name not in names:
        raise FormulaError(f"{name!r} is not a response of the model. Use one of {listing(names)}.")
    at = 0 if name is None else names.index(name)
    return Coordinate(names[at], sample.values("response")[at].values.astype(float), levels[at])
