"""Cook and Weisberg's ARES plot, for fitted statsmodels results."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from invreg.core.arrays import Array
from invreg.core.rank import span
from invreg.formula.reading import caller_names
from invreg.partial_linear.estimates import blend
from invreg.partial_linear.foreign import Problem, read_results
from invreg.partial_linear.lines import shorten
from invreg.partial_linear.moving import MovingFit, check_lambdas

if TYPE_CHECKING:
    from invreg.graphics.scene import Scene


def ares_path(results: Any, added: Any, lambdas: Any = None) -> ResidualPath:
    """Follow the residuals and fitted values of a regression as terms enter it smoothly.

    This is Cook and Weisberg's ARES plot. At λ the added terms are held at λ times their
    coefficients in the full model, and the other terms are fitted around them. The results'
    weights, offset, exposure and dropped rows are all kept.

    Parameters
    ----------
    results : statsmodels results
        A fitted ``OLS``, ``WLS`` or ``GLM``.
    added : str or array_like
        Any right-hand side. A term or column of the model is taken out and enters again; any
        other term is evaluated on the formula's data. Or new columns, with a row for each row of
        the data or for each that the fit used.
    lambdas : sequence of float, optional
        Values from 0, without the terms, to 1, with them. The default is 0, 0.01, ..., 1.

    Returns
    -------
    ResidualPath

    Examples
    --------
    >>> import invreg, statsmodels.formula.api as smf
    >>> fit = smf.ols("y ~ x1 + x2 + z", invreg.datasets.load_seo()).fit()
    >>> path = invreg.ares_path(fit, "I(z**2)", [0, 0.5, 1])
    >>> path.resid().std(axis=1).round(1).tolist()
    [35.1, 18.1, 5.3]
    """
    lambdas = check_lambdas(lambdas)
    return ResidualPath(read_results(results, added, caller_names()), lambdas)


class ResidualPath(MovingFit):
    """Residuals against fitted values as added terms enter, from `ares_path`.

    The pictures show Pearson residuals, which for OLS are the plain ones. For least squares the
    path is a straight line between its ends. A GLM is fitted again for each λ, when first needed.

    Examples
    --------
    >>> import invreg, statsmodels.formula.api as smf
    >>> fit = smf.ols("y ~ x1 + x2 + z", invreg.datasets.load_seo()).fit()
    >>> fig = invreg.ares_path(fit, "I(z**2)").plot()
    """

    def __init__(self, problem: Problem, lambdas: Sequence[float] | None) -> None:
        super().__init__(lambdas, " + ".join(problem.added), len(problem.response))
        self._problem = problem
        late = [column for columns in problem.added.values() for column in columns]
        order = np.array([at for at in range(len(problem.names)) if at not in late] + late)
        targets = problem.response - problem.offset
        weighted = np.column_stack([problem.design[:, order], targets])
        root = shorten(weighted * np.sqrt(problem.weights * problem.counts)[:, None])
        spanned = span(root[:, :-1], np.zeros(len(order)))
        self._columns = order[spanned.kept]
        for name, columns in problem.added.items():
            if not np.isin(columns, self._columns).any():
                raise ValueError(
                    f"The added term '{name}' is spanned by the other terms, so adding it changes "
                    "nothing. Add another term, or leave out those it repeats."
                )
        self._design = problem.design[:, self._columns]
        self._n_base = base = int((spanned.kept < len(order) - len(late)).sum())
        if problem.family is None:
            whitener, effects = spanned.whitener[spanned.kept], spanned.basis.T @ root[:, -1]
            self._ends = whitener[:, :base] @ effects[:base], whitener @ effects
        else:
            end = self._fit_glm(self._design, 0.0, None)
            start = self._fit_glm(self._design[:, :base], 0.0, None)
            self._ends = np.append(start, np.zeros(len(end) - base)), end
        self._known: dict[float, Array] = {0.0: self._ends[0], 1.0: self._ends[1]}

    def _fit_glm(self, design: Array, held: Array | float, guess: Array | None) -> Array:
        from statsmodels.genmod.generalized_linear_model import GLM
        from statsmodels.tools.sm_exceptions import DomainWarning

        if not design.shape[1]:
            return np.empty(0)
        problem = self._problem
        # The caller was told of a link's domain when fitting the model.
        with warnings.catch_warnings(action="ignore", category=DomainWarning):
            model = GLM(
                problem.response,
                design,
                problem.family,
                offset=problem.offset + held,
                var_weights=problem.weights * problem.counts,
            )
        fitted = model.fit(start_params=guess, maxiter=200, atol=1e-12, rtol=1e-13)
        if not fitted.converged:
            raise ValueError(
                "The GLM does not converge along the path. Check that the models with and without "
                "the added terms can each be fitted, and that neither separates the response."
            )
        return np.asarray(fitted.params)

    def _coefficients(self, value: float) -> Array:
        if value in self._known:
            return self._known[value]
        coefficients, base = blend(*self._ends, value), self._n_base
        if self._problem.family is not None:
            held = self._design[:, base:] @ coefficients[base:]
            coefficients[:base] = self._fit_glm(self._design[:, :base], held, coefficients[:base])
            self._known[value] = coefficients
        return coefficients

    def _marks(self, value: float, rows: Array | slice = slice(None)) -> tuple[Array, Array]:
        """Return the fitted values and Pearson residuals of some rows."""
        problem = self._problem
        fitted = self._design[rows] @ self._coefficients(value) + problem.offset[rows]
        precision = problem.weights[rows]
        if problem.family is not None:
            fitted = problem.family.fitted(fitted)
            precision = precision / problem.family.variance(fitted)
        return fitted, (problem.response[rows] - fitted) * np.sqrt(precision)

    @property
    def params(self) -> pd.DataFrame:
        """A row a λ: the coefficients, less any column that earlier ones span."""
        order = np.argsort(self._columns)
        values = np.array([self._coefficients(value)[order] for value in self.lambdas])
        return self._by_lambda(values, [self._problem.names[at] for at in self._columns[order]])

    def fittedvalues(self, at: float | None = None) -> Any:
        """Return the fitted means at one λ as a Series, or by default with a row for each λ."""
        return self._by_row(lambda value: self._marks(value)[0], at, self._problem.index)

    def resid(self, at: float | None = None) -> Any:
        """Return the response less `fittedvalues`, in the same form."""
        return self._problem.response - self.fittedvalues(at)

    def resid_pearson(self, at: float | None = None) -> Any:
        """Return `resid` times the root of the weight over the variance function."""
        return self._by_row(lambda value: self._marks(value)[1], at, self._problem.index)

    def to_frame(self) -> pd.DataFrame:
        """Return the path in long form, with a row for each λ and row of the fit."""
        figures = {"fitted": self.fittedvalues, "resid": self.resid}
        figures["resid_pearson"] = self.resid_pearson
        columns = {name: figure().to_numpy().ravel() for name, figure in figures.items()}
        rows = np.tile(self._problem.index.to_numpy(), len(self.lambdas))
        return pd.DataFrame({"lambda": self.lambdas.repeat(self.nobs), "row": rows, **columns})

    def _scene(self, **options: Any) -> Scene:
        from invreg.graphics.canvas import thin
        from invreg.graphics.scene import Frame, Scene

        if options:
            raise TypeError(f"{next(iter(options))!r} is an option for pictures of a curve only.")
        problem, rows = self._problem, thin(*self._marks(0.0), *self._marks(1.0))
        kind = "Pearson " if problem.family else "weighted " * bool(np.ptp(problem.weights))
        return Scene(
            lambda value: Frame(np.column_stack(self._marks(value, rows))),
            f"fitted {problem.response_name}",
            f"{kind}residual",
            f"Adding {self.added}",
            self.nobs,
            zero_line=True,
        )
