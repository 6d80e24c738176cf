"""The one Newton loop: penalised, reweighted least squares, with a pass over the rows a step."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from invreg.core.arrays import Array
from invreg.core.rows import add
from invreg.smooth.design import Design, Term
from invreg.smooth.families import Centring, Family, Part
from invreg.smooth.observations import Observations, Source
from invreg.smooth.penalty import Penalty, restricted_strengths
from invreg.smooth.units import UnitSums

_SHORTEST = 1e-4
"""The least share of a step that is tried."""
_SWEEPS = 2
"""Of the blocks' strengths in a step. The second has the dispersion that the first has left."""
_SLACK = 2.0
"""In units of φ√n, which is about the standard deviation of a deviance."""
LEFT_OUT = 1e-3
"""A block of the penalty is out of the fit if it has fewer effective degrees of freedom."""
_EXACT = 1e-10
"""A step that leaves this share of the squares, or this share of η itself, fits exactly."""


class Predictor(Protocol):
    """Linear predictors η, as a function of some coefficients. It need not be linear in them."""

    @property
    def term(self) -> Term:
        """The first coefficients are this term's, and the others those of dense columns."""

    @property
    def coefficients(self) -> Array: ...

    @property
    def penalty(self) -> Penalty: ...

    def eta(self, rows: Observations) -> Array:
        """Rows × linear predictors, with the offset."""

    def linearise(self, rows: Observations) -> tuple[Array, Sequence[Design]]:
        """Return `eta`, and the derivative of each of its columns in the coefficients."""

    def moved(self, step: Array) -> Self: ...

    def constraints(self, gram: Array) -> Array:
        """Columns to which a step must be orthogonal, where the coefficients are redundant."""


P = TypeVar("P", bound=Predictor)


def working_parts(
    family: Family, rows: Observations, eta: Array, designs: Sequence[Design]
) -> list[Part]:
    """Each linear predictor's score and information, for one case of each row."""
    scores, weights = family.working(rows, eta)
    if rows.precisions is not None:
        scores, weights = scores * rows.precisions, weights * rows.precisions
    # A floor bounds the working residual of a badly missed row, and moves no optimum.
    weights = np.maximum(weights, 1e-4 * abs(scores) * family.is_bounded + 1e-200)
    return [Part(*own) for own in zip(designs, scores.T, weights.T, strict=True)]


def misfit(family: Family, rows: Observations, eta: Array) -> float:
    """The deviance of some rows, or whatever else their family minimises."""
    each = family.misfit(rows, eta)
    return float(
        (rows.case_weights @ (each if rows.precisions is None else each * rows.precisions)).sum()
    )


def _sums(
    predictor: Predictor, family: Family, near: Predictor | None, robust: bool, rows: Observations
) -> tuple[Any, ...]:
    with np.errstate(all="ignore"):
        own, designs = predictor.linearise(rows)
        eta, weights = own if near is None else near.eta(rows), rows.case_weights
        parts = working_parts(family, rows, eta, designs)
        products = (
            part.design.products(weights * part.weights, part.scores / part.weights + gap)
            for part, gap in zip(parts, (eta - own).T, strict=True)
        )
        pearson = sum(weights @ (part.scores**2 / part.weights) for part in parts)
        totals = [misfit(family, rows, eta), pearson, weights.sum(), weights @ rows.each_weight]
        return (
            reduce(add, products),
            np.array([*totals, weights.sum() * len(parts)]),
            family.shared(rows, eta, parts),
            reduce(add, (UnitSums.of(rows, *part[:2]) for part in parts)) if robust else 0,
        )


@dataclass(frozen=True, eq=False)
class Equations(Generic[P]):
    """The normal equations for a step from a predictor: all that one pass finds."""

    predictor: P
    family: Family
    gram: Array
    """X'WX."""
    score: Array
    """X'Wz, for the working residuals z."""
    squares: float
    """z'Wz."""
    deviance: float
    nobs: float
    """The rows' total weight."""
    n_values: float
    """That times the number of linear predictors."""
    design_effect: float
    """Kish's Σw² / Σw, by which case weights raise a variance."""
    centring: Centring | None
    middle: Array | None
    """Σ gg' for the scores g of independent units, over the mean square of z."""

    @staticmethod
    def at(
        predictor: P,
        family: Family,
        rows: Source,
        near: Predictor | None = None,
        robust: bool = False,
    ) -> "Equations[P]":
        """Read the rows. The working response is taken about `near`, if that is given."""
        with np.errstate(all="ignore"):
            family = family.profiled(rows, (near or predictor).eta)
            products, totals, shared, units = rows.reduce(
                partial(_sums, predictor, family, near, robust)
            )
            every, centring = predictor.term.assemble(*products), family.centring(shared)
            gram = every[:-1, :-1]
            if centring is not None:
                # A column that is constant within the risk sets is left with rounding error alone.
                varies = (gram - centring.lost).diagonal() > _EXACT * gram.diagonal()
                gram = (gram - centring.lost) * varies * varies[:, None]
            deviance, pearson, nobs, squared, n_values = totals
            middle = None
            if robust:
                middle = units.middle
                middle /= family.dispersion or pearson / n_values + 1e-300
        deviance = deviance if np.isfinite(every).all() else np.inf
        score, squares, sizes = every[-1, :-1], every[-1, -1], (nobs, n_values, squared / nobs)
        return Equations(
            predictor, family, gram, score, squares, deviance, *sizes, centring, middle
        )

    def dispersion(self, step: Array, edf: float) -> float:
        """The family's own, or else Pearson's estimate after a step."""
        left = self.squares - step @ (2 * self.score - self.gram @ step)
        left = max(left, _EXACT * self.squares + _EXACT**2 * self._size)
        return self.family.dispersion or left / max(self.n_values - edf * self.design_effect, 1)

    @cached_property
    def _size(self) -> float:
        """Σ w η², of which the residuals hold the rounding error."""
        coefficients = self.predictor.coefficients
        return float(abs(coefficients @ self.gram @ coefficients)) + 1e-250


def _lengths(gram: Array) -> Array:
    """Of the columns. One of zeros counts as infinite, so that it gets zeros in an inverse."""
    return np.sqrt(np.where(gram.diagonal() > 1e-150, gram.diagonal(), np.inf))


def _inverse_root(lower: Array) -> Array:
    """Invert a lower triangle, by halves.

    scipy has a routine, but on a BLAS of its own, whose threads and numpy's then stall each other.
    """
    if (half := len(lower) // 2) < 16:
        return np.asarray(np.linalg.inv(lower))
    inverse = np.zeros_like(lower)
    first = inverse[:half, :half] = _inverse_root(lower[:half, :half])
    second = inverse[half:, half:] = _inverse_root(lower[half:, half:])
    inverse[half:, :half] = -second @ lower[half:, :half] @ first
    return inverse


def invert(matrix: Array) -> Array:
    """Invert a symmetric matrix that may be singular, but for a ridge at the level of rounding."""
    scale = _lengths(matrix)
    # Where a whole column is rounding error, its correlations can be anything.
    scaled, at = (matrix / scale / scale[:, None]).clip(-1, 1), np.diag_indices(len(matrix))
    for ridge in np.logspace(-13, 5, 10):
        scaled[at] = 1 + ridge
        with suppress(np.linalg.LinAlgError):
            root = _inverse_root(np.linalg.cholesky(scaled)) / scale
            return np.asarray(root.T @ root)
    raise np.linalg.LinAlgError("The information is not finite.")


def constrained(matrix: Array, constraints: Array) -> Array:
    """Return the inverse of `matrix` among the steps that are orthogonal to `constraints`."""
    if not constraints.any():
        return invert(matrix)
    scale = _lengths(matrix)[:, None]
    left, values, _ = np.linalg.svd(constraints / scale, full_matrices=False)
    normals, scaled = left[:, values > 1e-6 * values[0]], matrix / scale / scale.T
    # With N = normals and P = I - NN', the inverse of P matrix P + NN' is the one wanted + NN'.
    along = scaled @ normals
    along -= normals @ (normals.T @ along + np.eye(normals.shape[1])) / 2
    inverse = invert(scaled - along @ normals.T - normals @ along.T) - normals @ normals.T
    return np.asarray(inverse / scale / scale.T)


@dataclass(frozen=True, eq=False)
class Fit(Generic[P]):
    """Normal equations with a penalty, and the step that solves them."""

    equations: Equations[P]
    strengths: Array
    tolerance: float = 0.0
    stalled: bool = False
    """Whether even a short step, which promised next to nothing, made things worse."""

    @property
    def predictor(self) -> P:
        return self.equations.predictor

    @property
    def family(self) -> Family:
        return self.equations.family

    @cached_property
    def penalty(self) -> Array:
        return self.predictor.penalty.matrix(self.strengths)

    @cached_property
    def objective(self) -> float:
        """The deviance plus the penalty."""
        coefficients = self.predictor.coefficients
        return float(self.equations.deviance + coefficients @ self.penalty @ coefficients)

    @cached_property
    def inverse(self) -> Array:
        """(X'WX + P)⁻¹."""
        gram = self.equations.gram
        return constrained(gram + self.penalty, self.predictor.constraints(gram))

    @cached_property
    def _gradient(self) -> Array:
        return np.asarray(self.equations.score - self.penalty @ self.predictor.coefficients)

    @cached_property
    def step(self) -> Array:
        return np.asarray(self.inverse @ self._gradient)

    @property
    def estimate(self) -> P:
        """The predictor after the last step, which is small if the fit has converged."""
        return (
            self.predictor.moved(self.step) if self.decrement < self.tolerance else self.predictor
        )

    @cached_property
    def edf(self) -> Array:
        """Each coefficient's effective degrees of freedom."""
        return np.asarray(np.einsum("ij,ij->i", self.inverse, self.equations.gram))

    @cached_property
    def dispersion(self) -> float:
        return self.equations.dispersion(self.step, self.edf.sum())

    @property
    def decrement(self) -> float:
        """What the step promises, as a chi-square: its squared length in standard errors."""
        return float(abs(self.step @ self._gradient) / self.dispersion)

    @property
    def converged(self) -> bool:
        return self.stalled or self.decrement < self.tolerance

    @property
    def kept(self) -> Array:
        """Whether each of the penalty's blocks is in the fit."""
        blocks = self.predictor.penalty.blocks
        return np.array([self.edf[block.positions].sum() > LEFT_OUT for block in blocks], bool)

    def tuned(self) -> "Fit[P]":
        """Choose the strengths by the restricted likelihood of the working model."""
        fit, equations = self, self.equations
        for _ in range(_SWEEPS * bool(len(self.strengths))):
            assert equations.middle is not None, "the pass was robust"
            estimate = fit.predictor.coefficients + fit.step
            own = equations.gram, equations.middle, fit.inverse, estimate, fit.dispersion
            strengths = restricted_strengths(fit.predictor.penalty, fit.strengths, *own)
            if np.allclose(strengths, fit.strengths, rtol=0.5, atol=0):
                break
            fit = replace(fit, strengths=strengths)
        return fit


def fit(
    predictor: P,
    family: Family,
    rows: Source,
    *,
    steps: int = 60,
    tolerance: float = 1e-6,
    tunings: int = 6,
    strengths: Array | None = None,
    near: Predictor | None = None,
    is_exact: Callable[[Fit[P]], bool] | None = None,
) -> Fit[P]:
    """Minimise the deviance plus the penalty, by Fisher's scoring with shortened steps.

    It has converged when `Fit.decrement` is below `tolerance`. Before each of the first `tunings`
    steps the penalty's strengths are chosen afresh. Then they stay, so that they cannot cycle.
    `near` is a fit on another basis, from whose η the first step is taken. `is_exact` tells a step
    that lands on the optimum, which no further pass need confirm.
    """
    tunings *= bool(predictor.penalty.blocks)
    equations = Equations.at(predictor, family, rows, near, tunings > 0)
    if not np.isfinite(equations.deviance):
        raise ValueError(
            f"The {family.name} model cannot start, since its link carries a mean out of range. "
            "Use the log link, or check the offset."
        )
    if strengths is None:
        dispersion = equations.dispersion(0 * equations.score, 0)
        strengths = predictor.penalty.implied(predictor.coefficients, equations.gram, dispersion)
    now, share = Fit(equations, strengths, tolerance), 1.0

    def after(start: Fit[P], share: float, robust: bool) -> Fit[P]:
        moved = start.predictor.moved(share * start.step)
        return replace(start, equations=Equations.at(moved, start.family, rows, None, robust))

    for count in range(steps + 1):
        tuned, robust = now.tuned() if count < tunings else now, count + 1 < tunings
        elsewhere = near is not None and not count
        if is_exact is not None and is_exact(tuned):
            return replace(tuned, tolerance=np.inf)
        if count == steps or (tuned.converged and not elsewhere):
            return tuned
        if tuned is not now:
            # New strengths make a new objective. Their step is taken if it does about as promised.
            promised = tuned.objective - tuned.decrement * tuned.dispersion
            slack = _SLACK * tuned.dispersion * np.sqrt(equations.n_values)
            # Under a log link it may overshoot at a far row, and a part of it still gain much.
            bounds = [max(promised, now.objective) + slack, *[now.objective - slack] * 3]
            trials = ((after(tuned, 3.0**-k, robust), most) for k, most in enumerate(bounds))
            if taken := next((own for own, most in trials if own.objective <= most), None):
                now = taken
                continue
            if now.converged and not elsewhere:
                break
        lowest, share = np.finfo(float).max if elsewhere else now.objective, min(2 * share, 1)
        while not (trial := after(now, share, robust)).objective <= lowest:
            share /= 3
            if share < _SHORTEST or (not elsewhere and share * now.decrement < tolerance / 8):
                # The rest is lost in rounding, or in curvature that the step ignores.
                return replace(now, stalled=share >= _SHORTEST)
        now = trial
    return now
