"""Penalised optimal scoring, with the penalty chosen by cross-validation.

With standardised predictors X and basis variates F, the first-moment directions B minimise
|F Θ - X B|² over B and orthonormal scores Θ. Here that least-squares problem gets a penalty.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from invreg.core.arrays import Array
from invreg.core.extras import require
from invreg.core.saving import saved
from invreg.stats.subspaces import nearest_orthonormal

# The solver's tolerances: for the coefficients that are reported, and for all the others.
_EXACT, _ROUGH = 1e-10, 1e-5
STEPS_PAST_BEST = 12  # a factor of 30 in the lasso's alpha


class TooFewDirections(ValueError):
    """No penalty gives as many independent directions as were asked for."""


@dataclass(frozen=True, eq=False)
class Fold:
    """Which rows a fit learns from. The others are held out."""

    training: Array
    weight: float
    """The sum of the case weights in the training rows."""


@dataclass(frozen=True, eq=False)
class ScoringProblem:
    """Centred rows times their root weights, or fewer rows with the same cross-products."""

    x: Array
    f: Array
    folds: list[Fold]
    """The last is an extra one, which holds nothing out."""


@dataclass(frozen=True, eq=False)
class PenalizedFit:
    """The solution for one fold and one penalty."""

    columns: Array
    """The predictors whose coefficients are not zero."""
    coefficients: Array
    scores: Array

    @property
    def is_complete(self) -> bool:
        """Whether it has as many independent directions as were asked for."""
        d = self.scores.shape[1]
        if len(self.columns) < d:
            return False
        values = np.linalg.svd(self.coefficients, compute_uv=False)
        return bool(values[-1] > 1e-8 * values[0])


@saved("penalty path")
@dataclass(frozen=True, eq=False)
class PenaltyPath:
    """The fits to all the rows, from the heaviest penalty to the lightest."""

    alphas: Array
    columns: Array
    coefficients: Array
    """Penalties × columns × directions."""
    explained: Array
    """Penalties × folds: the held-out R² of the scores."""
    chosen: int

    revealing: ClassVar = ("coefficients",)


def choose_dimension(
    fit: Callable[[int], tuple[PenaltyPath, Array]], most: int, size: float
) -> tuple[tuple[PenaltyPath, Array], dict[int, float]]:
    """Add directions while the held-out R², summed over them, rises by enough.

    `size` is the effective number of rows. A direction of noise moves the sum by O(1 / size), so
    each is charged log(size) / size, as BIC would. Return the best fit, and each sum tried.
    """
    best, charge = fit(1), np.log(size) / size
    d, chosen, misses, sums = 1, 1, 0, {1: best[0].explained[best[0].chosen]}
    while d < most and misses < 2:
        d = min(d + max(d // 4, 1), most)  # With many classes, the cost is that of a few fits.
        try:
            path, optimism = fit(d)
        except TooFewDirections:
            break
        sums[d] = d * path.explained[path.chosen]
        gains = sums[d] - sums[chosen] - (d - chosen) * charge
        if gains.mean() > 0:
            best, chosen, misses = (path, optimism), d, 0
        elif gains.mean() < -gains.std(ddof=1) / np.sqrt(len(gains)):
            break
        else:  # A loss within one standard error, as is common with few rows, ends nothing yet.
            misses += 1
    return best, {d: float(values.mean()) for d, values in sums.items()}


def sparse_path(
    problem: ScoringProblem, d: int, trend: Array, alpha: float | None
) -> tuple[PenaltyPath, Array]:
    """Fit the adaptive group lasso. `trend` holds the scores of a response that rises steadily.

    A first lasso screens the predictors, and gives them their weights and the basis its scores.
    Each fold repeats all of that on its own training rows, so the held-out ones stay unseen.
    Return the path, and the `_optimism` of the chosen fit.
    """
    starts = [[_greedy_scores(problem, fold, d) for fold in problem.folds]]
    if d < len(trend) and trend.any():
        # The greedy start can be led astray by a weak signal in many slices.
        starts.append([_lead_with(trend, scores) for scores in starts[0]])
    everything = np.arange(problem.x.shape[1])
    pilots = []
    for start in starts:
        unweighted = [
            PenalizedFit(everything, np.ones((len(everything), 1)), scores) for scores in start
        ]
        _, fits, explained = _lasso_stage(problem, unweighted, 10.0 ** -np.linspace(0.1, 4, 36))
        best = _best([fit[-1] for fit in fits], explained)
        pilots.append((explained[best].mean(), fits[best]))
    better = max(pilots, key=lambda scored: scored[0])[1]
    pilot = [_rescored(problem, *both) for both in zip(problem.folds, better, strict=True)]
    shares = 10.0 ** -np.linspace(0.125, 6, 48)
    alphas, fits, explained = _lasso_stage(problem, pilot, shares, alpha, final=True)
    path = _path(alphas, [fit[-1] for fit in fits], explained, pilot[-1].columns, alpha)
    return path, _optimism(problem, fits[path.chosen], pilot[-1].scores)


def ridge_path(problem: ScoringProblem, d: int, alpha: float | None) -> tuple[PenaltyPath, Array]:
    """Fit the ridge, for which the scores and the directions solve one eigenproblem."""
    left, values, right = np.linalg.svd(problem.x, full_matrices=False)
    rotated = ScoringProblem(left * values, problem.f, problem.folds)
    largest = values[0] ** 2 / problem.folds[-1].weight
    alphas = _with(largest * 10.0 ** np.linspace(2, -7, 46), alpha)
    fits = list(zip(*(_ridge(rotated, fold, d, alphas) for fold in problem.folds), strict=True))
    # A heavy ridge shortens the directions, which does them no harm, so it is not counted.
    explained = np.array([_explained(rotated, fit, rescale=True) for fit in fits])
    everything, whole, scores = np.arange(right.shape[1]), [], fits[0][-1].scores
    for *_, fit in fits:
        turn = nearest_orthonormal(fit.scores.T @ scores)  # so that the path is continuous
        scores = fit.scores @ turn
        whole.append(PenalizedFit(everything, right.T @ (fit.coefficients @ turn), scores))
    path = _path(alphas, whole, explained, everything, alpha)
    return path, _optimism(rotated, fits[path.chosen], whole[path.chosen].scores)


def _ridge(problem: ScoringProblem, fold: Fold, d: int, alphas: Array) -> Iterator[PenalizedFit]:
    x, f = problem.x[fold.training], problem.f[fold.training]
    values, vectors = np.linalg.eigh(x.T @ x)
    cross = vectors.T @ (x.T @ f)
    # The variates are orthonormal in all the rows, and not in these. A light penalty fits every
    # score, and would favour whichever happens to be largest here unless that is divided out.
    whitener = np.linalg.inv(np.linalg.cholesky(f.T @ f / fold.weight + 1e-10 * np.eye(len(f.T))))
    whitened = cross @ whitener.T
    for alpha in alphas:
        root = np.sqrt(np.maximum(values, 0) + alpha * fold.weight)[:, None]
        best = np.linalg.svd(whitened / root, full_matrices=False)[2][:d]
        scores = nearest_orthonormal(whitener.T @ best.T)
        yield PenalizedFit(np.arange(len(values)), vectors @ (cross @ scores / root**2), scores)


def _greedy_scores(problem: ScoringProblem, fold: Fold, d: int) -> Array:
    """Return the canonical scores for a few predictors, picked by forward selection."""
    x, f = problem.x, problem.f * fold.training[:, None]
    cross, squares = f.T @ x, np.einsum("i,ij,ij->j", fold.training, x, x)
    least, basis = 1e-8 * fold.weight, np.empty((len(x), 0))
    for _ in range(d + min(9, int(fold.weight) // 10)):
        if not (squares > least).any():
            break
        gains = np.einsum("ij,ij->j", cross, cross) / np.maximum(squares, least)
        column = x[:, np.where(squares > least, gains, -1).argmax()] * fold.training
        column -= basis @ (basis.T @ column)
        column /= np.linalg.norm(column)
        basis, loadings = np.column_stack([basis, column]), column @ x
        cross -= np.outer(column @ f, loadings)
        squares -= loadings * loadings
    return np.linalg.svd(f.T @ basis, full_matrices=basis.shape[1] < d)[0][:, :d]


def _lead_with(first: Array, scores: Array) -> Array:
    """Put `first` in the place of the combination of the scores that is nearest to it."""
    others = scores @ np.linalg.svd((first @ scores)[None])[2][1:].T
    return np.column_stack([first / np.linalg.norm(first), others])


def _rescored(problem: ScoringProblem, fold: Fold, fit: PenalizedFit) -> PenalizedFit:
    """Give a fit the scores that suit its coefficients best."""
    reduced = problem.x[:, fit.columns] @ fit.coefficients * fold.training[:, None]
    # The trace of the old scores decides whatever the coefficients leave open.
    scores = nearest_orthonormal(problem.f.T @ reduced / fold.weight + 1e-8 * fit.scores)
    return PenalizedFit(fit.columns, fit.coefficients, scores)


def _lasso_stage(
    problem: ScoringProblem,
    pilots: list[PenalizedFit],
    shares: Array,
    alpha: float | None = None,
    final: bool = False,
) -> tuple[Array, list[tuple[PenalizedFit, ...]], Array]:
    """Follow all folds down a path, whose penalties are `shares` of the one that selects none.

    Return the penalties, the fits at each, and their held-out R².
    """
    whole = pilots[-1]
    gradients = (problem.f @ whole.scores).T @ _columns(problem.x, whole.columns)
    sizes = np.linalg.norm(gradients, axis=0) * np.linalg.norm(whole.coefficients, axis=1)
    alphas = _with(sizes.max() / problem.folds[-1].weight * shares, alpha)
    paths = [
        _lasso(problem, fold, pilot, alphas, _EXACT if final and pilot is whole else _ROUGH)
        for fold, pilot in zip(problem.folds, pilots, strict=True)
    ]
    fits, explained = [], []
    for fit in zip(*paths, strict=True):
        fits.append(fit)
        explained.append(_explained(problem, fit))
        best = int(np.mean(explained, axis=1).argmax())
        most = min(2 * len(fits[best][-1].columns) + 100, 0.75 * problem.folds[-1].weight)
        # The lightest penalties are by far the slowest, so a path ends once they cannot win.
        crowded = len(fit[-1].columns) > most
        past_best = len(fits) > best + STEPS_PAST_BEST and alphas[len(fits) - 1] <= (
            alpha or np.inf
        )
        if (past_best if final else crowded) and fit[-1].is_complete:
            break
    return alphas[: len(fits)], fits, np.array(explained)


def _columns(x: Array, columns: Array) -> Array:
    return x if len(columns) == x.shape[1] else x[:, columns]


def _lasso(
    problem: ScoringProblem, fold: Fold, pilot: PenalizedFit, alphas: Array, tolerance: float
) -> Iterator[PenalizedFit]:
    """Yield the fits on the pilot's columns, each penalised in inverse proportion to its size."""
    x, sizes = _columns(problem.x, pilot.columns), np.linalg.norm(pilot.coefficients, axis=1)
    training = fold.training
    targets = problem.f @ pilot.scores * training[:, None]
    if len(x) > 2 * len(sizes) > 0:
        basis, x = np.linalg.qr(x[training])  # the same problem in fewer rows
        targets, training = basis.T @ targets[training], np.ones(len(x), bool)
    coefficients, order = np.zeros((len(sizes), targets.shape[1])), np.random.RandomState(0)
    gradients = np.linalg.norm(targets.T @ x, axis=0) * sizes
    for alpha in alphas * fold.weight:
        # The solver sees only the likely columns, and any that it should have seen are then added.
        working = np.asarray(coefficients.any(axis=1))
        while True:
            likely = np.flatnonzero((gradients > 0.8 * alpha) & ~working)
            working[likely[np.argsort(-gradients[likely])[: max(30, working.sum())]]] = True
            if not working.any():
                break
            some = x[:, working] * sizes[working]
            coefficients[working] = _solve(
                some[training], targets[training], alpha, coefficients[working], tolerance, order
            )
            residuals = targets - some @ coefficients[working] * training[:, None]
            gradients = np.linalg.norm(residuals.T @ x, axis=0) * sizes
            if not (gradients[~working] > alpha).any():
                break
        active = coefficients.any(axis=1)
        yield PenalizedFit(
            pilot.columns[active], coefficients[active] * sizes[active, None], pilot.scores
        )


def _solve(
    x: Array,
    targets: Array,
    alpha: float,
    start: Array,
    tolerance: float,
    order: np.random.RandomState,
) -> Array:
    """Minimise |targets - x B|² / 2 + alpha × the sum of the lengths of B's rows."""
    lasso_path = require("sklearn.linear_model", "sklearn").lasso_path
    shape = -1 if targets.shape[1] == 1 else targets.shape
    unchecked = require("sklearn", "sklearn").config_context(skip_parameter_validation=True)
    with warnings.catch_warnings(), unchecked:  # The checks would cost more than most solutions.
        # Nearly collinear columns may not settle in time. Such a fit is cross-validated as it is.
        warnings.simplefilter("ignore", require("sklearn.exceptions", "sklearn").ConvergenceWarning)
        solution: Array = lasso_path(
            np.asfortranarray(x),
            np.asfortranarray(targets.reshape(shape)),
            alphas=np.array([alpha / len(x)]),
            coef_init=start[:, 0] if shape == -1 else start.T,
            precompute=False,
            check_input=False,
            tol=tolerance,
            selection="random",  # far quicker than cycling when the columns are correlated
            random_state=order,
        )[1]
    return solution.reshape(start.T.shape).T


def _explained(
    problem: ScoringProblem, fits: Sequence[PenalizedFit], rescale: bool = False
) -> Array:
    """Return, for each fold, the share of the scores' variance explained in its held-out rows.

    With `rescale`, all the folds' predictions are first multiplied by the best positive number.
    """
    products, squares = np.empty((2, len(problem.folds) - 1))
    for at, (fold, fit) in enumerate(zip(problem.folds[:-1], fits, strict=False)):
        held = ~fold.training
        reduced = problem.x[np.ix_(held, fit.columns)] @ fit.coefficients
        products[at] = (reduced * (problem.f[held] @ fit.scores)).sum()
        squares[at] = (reduced * reduced).sum()
    factor = products.sum() / squares.sum() if rescale and products.sum() > 0 else 1
    total = problem.folds[-1].weight * fits[0].scores.shape[1]
    return np.asarray(factor * (2 * products - factor * squares) * len(products) / total)


def _optimism(problem: ScoringProblem, fits: Sequence[PenalizedFit], scores: Array) -> Array:
    """Return how far each row's fit to the `scores` moves when the row is let into the fit."""
    moves = np.zeros((len(problem.x), scores.shape[1]))
    for fold, fit in zip(problem.folds, fits, strict=True):
        fitted = _columns(problem.x, fit.columns) @ fit.coefficients @ (fit.scores.T @ scores)
        moves += fitted if fit is fits[-1] else -fitted * ~fold.training[:, None]
    return moves


def _with(alphas: Array, alpha: float | None) -> Array:
    return alphas if alpha is None else np.union1d(alphas, [alpha])[::-1]


def _best(fits: list[PenalizedFit], explained: Array) -> int:
    """Return the place of the best of the fits that have all their directions."""
    for at in np.argsort(-explained.mean(axis=1), kind="stable"):
        if fits[at].is_complete:
            return int(at)
    raise TooFewDirections(
        f"No penalty gives d = {fits[0].scores.shape[1]} independent directions: the predictors "
        "are collinear, or their means vary with the response in fewer ways. Use a smaller d."
    )


def _path(
    alphas: Array, fits: list[PenalizedFit], explained: Array, columns: Array, alpha: float | None
) -> PenaltyPath:
    chosen = _best(fits, explained) if alpha is None else int(np.abs(alphas - alpha).argmin())
    if not fits[chosen].is_complete:
        usable = [f"{a:.3g}" for a, fit in zip(alphas, fits, strict=True) if fit.is_complete]
        raise ValueError(
            f"alpha={alpha!r} leaves fewer than the d = {fits[0].scores.shape[1]} directions asked "
            f"for. Use {f'about {usable[0]} or less' if usable else 'a smaller d'}, or alpha=None."
        )
    coefficients = np.zeros((len(fits), len(columns), fits[0].scores.shape[1]))
    for at, fit in enumerate(fits):
        coefficients[at, columns.searchsorted(fit.columns)] = fit.coefficients
    return PenaltyPath(alphas, columns, coefficients, explained, chosen)
