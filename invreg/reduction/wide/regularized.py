"""Sparse and ridge directions for inverse regression and SIR."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from invreg.core.arguments import whole_number
from invreg.core.arrays import Array, read_only
from invreg.core.errors import NotAvailable
from invreg.core.extras import require
from invreg.core.resampling import Seed, as_generator
from invreg.core.saving import saved
from invreg.reduction.common.inverse_model import InverseModel
from invreg.reduction.common.model import ReductionModel
from invreg.reduction.common.subspace import direction_labels
from invreg.reduction.inverse.reduction import independent_size
from invreg.reduction.inverse.report import Choice
from invreg.reduction.inverse.results import ReductionResults
from invreg.reduction.wide.folds import fold_problem
from invreg.reduction.wide.inference import WideReduction, flattery_note, given_dimension
from invreg.reduction.wide.marginals import Marginals, marginal_fits
from invreg.reduction.wide.scoring import (
    STEPS_PAST_BEST,
    PenaltyPath,
    choose_dimension,
    ridge_path,
    sparse_path,
)
from invreg.sample.local import LocalSample
from invreg.sample.lone import require_whole
from invreg.summary import Panel

_MOST_FOLDS = 100


def fit_regularized(
    self: ReductionModel,
    d: int | None = None,
    *,
    penalty: str = "lasso",
    alpha: float | None = None,
    n_folds: int = 5,
    rng: Seed = None,
) -> "RegularizedResults":
    """Estimate sparse or shrunken directions. There may be more predictors than rows.

    Parameters
    ----------
    d : int, optional
        The number of directions. The default is chosen by cross-validation, which takes a fit
        for each d that it tries.
    penalty : {"lasso", "ridge"}, default "lasso"
        "lasso" is an adaptive lasso, which selects one set of predictors for all the
        directions and needs the extra ``sklearn``. "ridge" keeps every predictor. Both act on
        standardised predictors, so units do not matter.
    alpha : float, optional
        The weight of the penalty. The default is the best in cross-validation.
    n_folds : int, default 5
        The number of folds.
    rng : int or Generator, optional
        The source of the folds.

    Returns
    -------
    RegularizedResults

    References
    ----------
    Clemmensen, L., Hastie, T., Witten, D. and Ersbøll, B. (2011). Sparse discriminant analysis.
    *Technometrics* 53, 406-413.

    Zou, H. (2006). The adaptive lasso and its oracle properties. *Journal of the American
    Statistical Association* 101, 1418-1429.

    Examples
    --------
    >>> import invreg, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 300))
    >>> y = np.exp(X[:, 0] - X[:, 1] + 0.1 * rng.normal(size=100))
    >>> res = invreg.SlicedInverseRegression(y, X).fit_regularized(rng=0)
    >>> res.dimension, res.selected
    (1, ['x1', 'x2'])
    """
    if not isinstance(penalty, str) or penalty not in ("lasso", "ridge"):
        raise ValueError(f"penalty must be 'lasso' or 'ridge', not {penalty!r}.")
    is_number = isinstance(alpha, Real) and not isinstance(alpha, bool)
    if alpha is not None and not (is_number and 0 < float(alpha) < np.inf):
        raise ValueError(f"alpha must be a positive number, or None, not {alpha!r}.")
    if penalty == "lasso":
        require("sklearn", "sklearn")
    n_folds = whole_number(n_folds, "n_folds", 2, min(self.sample.nobs, _MOST_FOLDS))
    generator = as_generator(rng)
    rows = self._rows_for("fit_regularized").local("fit_regularized")
    marginals = marginal_fits(self)
    kept = marginals.kept
    most = min(len(kept), len(marginals.cross))
    given = None if d is None else given_dimension(d, 1, most)
    problem, by_row = fold_problem(rows, marginals, n_folds, generator)
    fit: Callable[..., tuple[PenaltyPath, Array]] = partial(ridge_path, problem)
    if penalty == "lasso":
        fit = partial(sparse_path, problem, trend=_trend(marginals))
    d, tried = given, dict[int, float]()
    if d is None:  # at each d's best alpha, so that another alpha gives a point of the same path
        size = independent_size(self, marginals.fitted, np.sqrt(marginals.squares / rows.nobs))
        (path, optimism), tried = choose_dimension(partial(fit, alpha=None), most, size)
        d = path.coefficients.shape[2]
    if given or alpha:
        path, optimism = fit(d, alpha=alpha)

    # The penalty fixes a subspace. Its directions are ordered as in a plain fit.
    coefficients, basis = path.coefficients[path.chosen], problem.f / np.sqrt(rows.nobs)
    reduced, triangle = np.linalg.qr(problem.x[:, path.columns] @ coefficients)
    _, correlations, turn = np.linalg.svd(basis.T @ reduced, full_matrices=False)
    eigenvalues = np.minimum(correlations, 1) ** 2
    if isinstance(self, InverseModel):
        eigenvalues /= np.maximum(1 - eigenvalues, np.finfo(float).eps)
    rotation = np.linalg.solve(triangle, turn.T) * np.sqrt(rows.nobs)
    vectors = np.zeros((len(kept), d))
    vectors[path.columns] = coefficients @ rotation
    vectors /= np.sqrt(marginals.squares[kept] / rows.nobs)[:, None]
    subspace = marginals.subspace(vectors, eigenvalues)
    rotation *= np.sign((subspace.vectors[kept] * vectors).sum(axis=0))
    path = replace(path, columns=kept[path.columns], coefficients=path.coefficients @ rotation)
    reduction = RegularizedReduction(
        self,
        subspace,
        penalty,
        path,
        np.minimum(correlations, 1),
        marginals.fitted.counts,
        len(marginals.cross),
        alpha is not None,
        by_row(optimism @ rotation),  # Rows are compressed only when so many that it is slight.
        tried,
        given=given,
    )
    return RegularizedResults(reduction)


def _trend(marginals: Marginals) -> Array:
    """Return the scores of the slices' order, or of the first column of the basis."""
    fitted, variates, strata = marginals.fitted, marginals.variates, marginals.strata
    weights = fitted.weights
    if variates.is_sliced:
        strata = np.zeros(len(weights), int) if strata is None else strata
        ranks = (weights.cumsum() - weights / 2) / np.bincount(strata, weights)[strata]
        return np.asarray(ranks * weights @ variates.table)
    basis = fitted.root[:, marginals.cross.shape[1] :]
    return np.asarray(basis[:, : len(weights)].sum(axis=1) @ basis @ variates.whitener)


@saved("regularized results")
class RegularizedResults(ReductionResults):
    """The results of `fit_regularized`.

    The eigenvalues are those of a plain fit to the reduced predictors, and flatter them because
    the same rows chose the directions. `path` has cross-validated figures.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> model = invreg.SlicedInverseRegression.from_formula("M ~ L + W + S", shells)
    >>> res = model.fit_regularized(penalty="ridge", rng=0)
    >>> res.path.columns.tolist(), bool(res.path["cv_rsquared"].idxmax() == res.alpha)
    (['n_selected', 'cv_rsquared', 'cv_se'], True)
    """

    _fit: "RegularizedReduction"

    @property
    def penalty(self) -> str:
        """The kind of penalty: "lasso" or "ridge"."""
        return self._fit.penalty

    @property
    def alpha(self) -> float:
        """The weight of the penalty."""
        return float(self._fit.path.alphas[self._fit.path.chosen])

    @property
    def selected(self) -> list[str]:
        """The predictors whose coefficients are not zero, in the model's order."""
        names = self.model.predictor_names
        return [names[at] for at in np.flatnonzero(self._fit.subspace.vectors.any(axis=1))]

    @property
    def path(self) -> pd.DataFrame:
        """A DataFrame indexed by alpha: `n_selected`, `cv_rsquared` and its standard error.

        `cv_rsquared` is the share of the variance of the d scores of the response that the reduced
        predictors explain in held-out rows. For the ridge, they are first scaled back to size.
        """
        path, explained = self._fit.path, self._fit.path.explained
        columns = {
            "n_selected": path.coefficients.any(axis=2).sum(axis=1),
            "cv_rsquared": explained.mean(axis=1),
            "cv_se": explained.std(axis=1, ddof=1) / np.sqrt(explained.shape[1]),
        }
        return pd.DataFrame(columns, pd.Index(path.alphas, name="alpha", copy=True))

    @property
    def dimension_path(self) -> pd.Series:
        """For each d that was tried, the held-out R² summed over its directions."""
        d = self._fit.max_d
        sums = self._fit.tried or {d: d * self.path["cv_rsquared"][self.alpha]}
        return pd.Series(sums, name="cv_rsquared_sum").rename_axis("d")

    @property
    def coefficient_path(self) -> pd.DataFrame:
        """The standardised coefficients at each alpha, with columns by direction and predictor.

        It leaves out the predictors that no alpha selects. At the chosen alpha, each reduced
        predictor has variance 1.
        """
        path, names = self._fit.path, self.model.predictor_names
        require_whole(path.coefficients, "The path of the coefficients")
        used = path.coefficients.any(axis=(0, 2))
        labels = [direction_labels(self.dimension), [names[at] for at in path.columns[used]]]
        values = path.coefficients[:, used].transpose(0, 2, 1).reshape(len(path.alphas), -1)
        columns = pd.MultiIndex.from_product(labels, names=["direction", "predictor"])
        return pd.DataFrame(values + 0.0, self.path.index, columns)

    @property
    def canonical_correlations(self) -> Array:
        """The correlation of each reduced predictor with its best fit, in the training rows."""
        return read_only(self._fit.correlations)

    @property
    def slice_sizes(self) -> Array:
        """For SIR, the number of rows in each slice."""
        if isinstance(self.model, InverseModel):
            raise NotAvailable(
                "slice_sizes is for SlicedInverseRegression. This model has a basis."
            )
        return read_only(self._fit.counts)

    def _choice(self) -> Choice:
        return Choice(self._panels(), self._notes())

    def _facts(self) -> list[tuple[str, str]]:
        facts = [("No. Slices", f"{len(self._fit.counts):,}")]
        if isinstance(self.model, InverseModel):
            facts = [("Basis Rank", f"{self._fit.basis_rank:,}")]
        if self.penalty == "ridge":
            return [*facts, ("Penalty", "ridge")]
        return [*facts, ("Penalty", "adaptive lasso"), ("No. Selected", f"{len(self.selected):,}")]

    def _notes(self) -> list[str]:
        folds = f"{self._fit.path.explained.shape[1]}-fold cross-validation"
        d = f"d = {self.rank}"
        source = {
            (False, False): f"{d} and alpha were chosen by {folds}.",
            (False, True): f"alpha was given, and {d} was chosen by {folds}.",
            (True, False): f"{d} was given, and alpha was chosen by {folds}.",
            (True, True): f"{d} and alpha were given; R2 is from {folds}.",
        }
        notes = [
            source[self._fit.given is not None, self._fit.alpha_given],
            "No tests are shown: they are not valid after selection or shrinkage.",
            "The directions hold only for linearly related predictors.",
            *flattery_note(len(self.selected), self.nobs),
        ]
        _, explained, error = self.path.iloc[self._fit.path.chosen]
        if explained <= 2 * error:
            doubt = (
                "These directions may be noise: in held-out rows they do not clearly do better "
                "than no direction at all."
            )
            if isinstance(self.model, InverseModel) and not self.model._is_sliced:
                doubt += " If the response has long tails, try slices, or a basis of its log."
            notes.insert(0, doubt)
        return notes

    def _panels(self) -> list[Panel]:
        table, chosen = self.path, self._fit.path.chosen
        steps = range(-STEPS_PAST_BEST, STEPS_PAST_BEST + 1, STEPS_PAST_BEST // 2)
        shown = [chosen + step for step in steps if 0 <= chosen + step < len(table)]
        rows = [
            [f"{alpha:.3g}", f"{size:,}", f"{explained:z.4f}", f"{error:.4f}"]
            for alpha, size, explained, error in table.iloc[shown].itertuples()
        ]
        labels = [("heavier", "used", "lighter")[np.sign(at - chosen) + 1] for at in shown]
        penalties = Panel(["Penalty", "alpha", "selected", "held-out R2", "std err"], labels, rows)
        if len(self._fit.tried) < 2:
            return [penalties]
        labels = [f"d = {d}" + " (used)" * (d == self.rank) for d in self._fit.tried]
        rows = [[f"{total:z.4f}"] for total in self._fit.tried.values()]
        return [Panel(["Choice of dimension", "sum of held-out R2"], labels, rows), penalties]


@saved("regularized reduction")
@dataclass(frozen=True, eq=False, repr=False)
class RegularizedReduction(WideReduction):
    """A penalised fit, with the cross-validated path that chose it."""

    penalty: str
    path: PenaltyPath
    correlations: Array
    counts: Array
    basis_rank: int
    alpha_given: bool
    optimism: Array
    """Each row's reduced predictors, less those that it got when held out. It may have no rows."""
    tried: dict[int, float] = field(default_factory=dict)
    """If d was chosen, the summed held-out R² of each that was tried."""

    fitted_by: ClassVar[str] = "fit_regularized"
    # Resamples of a penalised fit share its bias, so their intervals would not cover.
    lacks = ("compare_bases", "bootstrap", "get_influence", "outliers")

    def training_points(self, sample: LocalSample, d: int) -> Array:
        points = super().training_points(sample, d)
        return points - self.optimism[:, :d] if len(self.optimism) else points

    def without_data(self) -> Self:
        return replace(super().without_data(), optimism=np.empty((0, self.max_d)))
