"""Cook and Weisberg's ARES plot, for fitted statsmodels results."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from invreg.ares.added import spanned_error
from invreg.ares.path import BasePath, check_lambdas
from invreg.ares.statsmodels_fit import Regression
from invreg.core.arrays import Array
from invreg.core.errors import warn
from invreg.core.limits import check_cells
from invreg.core.rank import span
from invreg.graphics.scene import Frame, Scene
from invreg.graphics.thinning import choose_points
from invreg.sample.reading import caller_names, fresh_name
from invreg.smooth.borrowed import Maximum, NegativeBinomialP, maximum_likelihood, reaches_edge
from invreg.smooth.families import Gaussian
from invreg.smooth.observations import Observations

# How far the user's fit may lie from ours, in standard errors. Iterations stop short of exactness.
_EXACT_ERRORS, _ITERATED_ERRORS = 1e-3, 0.1


def ares_path(results: Any, added: Any, lambdas: Any = None) -> ResidualPath:
    """Follow the residuals and fitted values of a regression as terms enter it smoothly.

    This is Cook and Weisberg's ARES plot. At λ the added terms are held at λ times their
    coefficients in the full model, and the other terms are fitted around them. The results'
    weights, offset, exposure and dropped rows are all kept.

    Parameters
    ----------
    results : statsmodels results
        A fitted ``OLS``, ``WLS``, ``GLM``, ``Logit``, ``Probit``, ``Poisson``, ``NegativeBinomial``
        or ``NegativeBinomialP``. A negative binomial's α is estimated again at each λ.
    added : str or array_like
        Any right-hand side. A term or column of the model is taken out and enters again; any
        other term is evaluated on the formula's data. Or new columns, with a row for each row of
        the data or for each that the fit used.
    lambdas : sequence of float, optional
        Values from 0, without the terms, to 1, with them. The default is 0, 0.01, ..., 1.

    Returns
    -------
    ResidualPath

    References
    ----------
    Cook, R. D. and Weisberg, S. (1989). Regression diagnostics with dynamic graphics.
    *Technometrics* 31, 277-311.

    Cook, R. D. and Weisberg, S. (1994). ARES plots for generalized linear models.
    *Computational Statistics & Data Analysis* 17, 303-315.

    Examples
    --------
    >>> import invreg, statsmodels.formula.api as smf
    >>> fit = smf.ols("y ~ x1 + x2 + z", invreg.datasets.load_seo()).fit()
    >>> path = invreg.ares_path(fit, "I(z**2)", [0, 0.5, 1])
    >>> path.resid().std(axis=1).round(1).tolist()
    [35.1, 18.1, 5.3]
    """
    if isinstance(lambdas, str):
        raise TypeError("The order is ares_path(results, added, lambdas): the terms come first.")
    lambdas = check_lambdas(lambdas)
    return ResidualPath(Regression(results, added, caller_names()), lambdas)


def _orthogonalise(regression: Regression, late: list[int]) -> tuple[Array, Array, Array]:
    """Return the independent columns, `late` ones last, an orthonormal basis, and the map to it."""
    design, weights = regression.rows.values, regression.rows.case_weights
    constant = (design == design[0]).all(axis=0) & (design[0] != 0)
    constant[late] = False
    early = [at for at in np.argsort(~constant, kind="stable") if at not in late]
    order = np.array(early + late)
    centred = design[:, order]
    noise = 4 * np.take(regression.resolution, order) * np.sqrt(weights @ centred**2)
    # Beside an intercept, a column's origin should cost no accuracy.
    means = weights @ centred / weights.sum() * constant.any()
    means[0] = 0
    centred -= means
    spanned = span(np.asarray(np.linalg.qr(centred * np.sqrt(weights)[:, None], mode="r")), noise)
    whitener = spanned.whitener[spanned.kept]
    if constant.any():
        whitener[0] -= means @ spanned.whitener / design[0, order[0]]
    return order[spanned.kept], centred @ spanned.whitener, whitener


class ResidualPath(BasePath):
    """Residuals against fitted values as added terms enter, from `ares_path`.

    The pictures show Pearson residuals, which for OLS are the plain ones. For least squares the
    path is a straight line between its ends. Others are fitted again for each λ, when first needed.

    Examples
    --------
    >>> import invreg, statsmodels.formula.api as smf
    >>> fit = smf.ols("y ~ x1 + x2 + z", invreg.datasets.load_seo()).fit()
    >>> fig = invreg.ares_path(fit, "I(z**2)").plot()
    """

    def __init__(self, regression: Regression, lambdas: Array) -> None:
        super().__init__(lambdas, list(regression.added), len(regression.rows), regression.model)
        late = [column for columns in regression.added.values() for column in columns]
        self._columns, basis, self._whitener = _orthogonalise(regression, late)
        self._rows = regression.rows = replace(regression.rows, values=basis)
        self._regression, self._index = regression, regression.index
        for name, columns in regression.added.items():
            if not np.isin(columns, self._columns).any():
                raise spanned_error(name)
        self._n_base = base = int(np.isin(self._columns, late, invert=True).sum())
        total, own = len(self._columns), int((self._columns < regression.n_own).sum())
        fits = {count: self._solve(count, np.zeros(total)) for count in {base, own, total}}
        self._check_start(fits[own])
        self._known = {0.0: fits[base], 1.0: fits[total]}

    def _solve(self, count: int, effects: Array, warm: Maximum | None = None) -> Maximum:
        """Fit the first `count` orthonormal columns, with the others held at their `effects`."""
        basis, held = self._rows.values, effects[count:]
        offset = self._rows.offset + basis[:, count:] @ held
        rows = replace(self._rows, values=basis[:, :count], offset=offset)
        family, guess = (warm.family, effects[:count]) if warm else (self._regression.family, None)
        if (found := maximum_likelihood(family, rows, guess)) is None:
            raise ValueError(
                "The GLM does not converge along the path. Check that the models with and without "
                "the added terms can each be fitted, and that neither separates the response."
            )
        return found._replace(coefficients=np.append(found.coefficients, held))

    def _fit(self, value: float) -> Maximum:
        if value not in self._known:
            start, end = self._known[0], self._known[1]
            effects = (1 - value) * start.coefficients + value * end.coefficients
            if isinstance(end.family, Gaussian):
                return Maximum(effects, end.family)
            self._known[value] = self._solve(self._n_base, effects, start)
        return self._known[value]

    def _means(self, fit: Maximum, rows: Observations) -> Array:
        return fit.family.mean(rows.with_offset(rows.values @ fit.coefficients[:, None]))[:, 0]

    def _check_start(self, fit: Maximum) -> None:
        """Refuse results whose fitted values are not those of their own columns, fitted again."""
        rows, ours, theirs = self._rows, self._means(fit, self._rows), self._regression.fitted
        weights = rows.case_weights / fit.family.variance((ours + theirs) / 2)
        # Σ w (μ − μ̂)² / σ² is the squared distance between two fits, in standard errors.
        scale = weights @ (rows.response[:, 0] - ours) ** 2 / rows.copies.sum()
        errors = _EXACT_ERRORS if isinstance(fit.family, Gaussian) else _ITERATED_ERRORS
        if weights @ (ours - theirs) ** 2 <= errors**2 * scale + 1e-24 * (weights @ ours**2):
            return
        if not reaches_edge(fit.family, rows):
            raise ValueError(
                "These results are not the least-squares or maximum-likelihood fit of their own "
                "columns, so a path cannot start from them. A penalty, a constraint, too few "
                "iterations or nearly collinear columns can do that. Fit again with plain .fit(), "
                "and a larger maxiter= if it has not converged."
            )
        warn(
            "statsmodels did not find the maximum of this likelihood, as happens under this link "
            "where means reach the edge of their range. The path uses the maximum within that "
            f"range, whose fitted values differ from these results' by up to "
            f"{abs(ours - theirs).max():.2g}.",
            RuntimeWarning,
        )

    def _marks(self, value: float, rows: Observations) -> tuple[Array, Array]:
        """Return the fitted values and Pearson residuals of some rows."""
        fit = self._fit(value)
        fitted = self._means(fit, rows)
        precision = rows.each_weight / fit.family.variance(fitted)
        return fitted, (rows.response[:, 0] - fitted) * np.sqrt(precision)

    @property
    def params(self) -> pd.DataFrame:
        """A row a λ: the coefficients, less any column that earlier ones span, and any α."""
        order, fits = np.argsort(self._columns), [self._fit(value) for value in self.lambdas]
        names = [self._regression.names[at] for at in self._columns[order]]
        effects = np.array([fit.coefficients for fit in fits])
        table = self._by_lambda(effects @ self._whitener[order].T, names)
        if alphas := [f.family.alpha for f in fits if isinstance(f.family, NegativeBinomialP)]:
            table[fresh_name("alpha", names)] = alphas
        return table

    def _fitted_and_resid(self, value: float) -> tuple[Array, Array]:
        fitted = self._means(self._fit(value), self._rows)
        return fitted, self._rows.response[:, 0] - fitted

    def resid_pearson(self, at: float | None = None) -> pd.Series | pd.DataFrame:
        """Return `resid` times the root of the weight over the variance function."""
        return self._by_row(lambda value: self._marks(value, self._rows)[1], at)

    def to_frame(self) -> pd.DataFrame:
        """Return the path in long form, with a row for each λ and row of the fit.

        Examples
        --------
        >>> import invreg, statsmodels.formula.api as smf
        >>> path = invreg.ares_path(smf.ols("y ~ x1", invreg.datasets.load_seo()).fit(), "w")
        >>> list(path.to_frame())
        ['lambda', 'row', 'fitted', 'resid', 'resid_pearson']
        """
        check_cells(5 * len(self.lambdas) * self.nobs, "This table", "Use fewer lambdas.")
        figures = {"fitted": self.fittedvalues, "resid": self.resid}
        figures["resid_pearson"] = self.resid_pearson
        columns = {name: figure().to_numpy().ravel() for name, figure in figures.items()}
        rows = np.tile(self._index.to_numpy(), len(self.lambdas))
        return pd.DataFrame({"lambda": self.lambdas.repeat(self.nobs), "row": rows, **columns})

    def _scene(self, **options: Any) -> Scene:
        if options:
            raise TypeError(f"{next(iter(options))!r} is an option for pictures of a curve only.")
        regression, every = self._regression, self._rows
        chosen, extreme = choose_points(*self._marks(0.0, every), *self._marks(1.0, every))
        rows, kind = every.take(chosen), "Pearson "
        if isinstance(regression.family, Gaussian):
            kind = "weighted " * (not np.allclose(every.each_weight / every.each_weight[0], 1))
        return Scene(
            lambda value: Frame(np.column_stack(self._marks(value, rows))),
            f"fitted {regression.response_name}",
            f"{kind}residual",
            self._title,
            self.nobs,
            zero_line=True,
            legend={"points": "a row of the data"},
            caption=["Points that close in on the zero line are rows that the terms explain."],
            extreme=extreme,
        )
