"""Smooth bases for the inverse curves, as patsy stateful transforms."""

from functools import partial
from itertools import combinations_with_replacement
from math import comb
from typing import Any

import numpy as np

from invreg.core.arguments import whole_number
from invreg.core.arrays import Array
from invreg.core.cases import Cases, few_distinct
from invreg.core.limits import MAX_COLUMNS, MAX_DEGREE, check_cells
from invreg.formula.survival import Censoring, Survival, as_survival
from invreg.formula.transform import Transform, as_numbers, known_values, split_arguments, stateful


class Polynomial(Transform):
    """Orthonormal polynomials, by their three-term recurrence in the centred variable."""

    def learn(self, *args: Any, degree: int | None = None, raw: bool = False) -> None:
        columns, degree = split_arguments(args, degree)
        self.degree = whole_number(1 if degree is None else degree, "The degree", 1, MAX_DEGREE)
        width = comb(len(columns) + self.degree, self.degree) - 1
        if width > MAX_COLUMNS:
            raise ValueError(f"This polynomial has {width:,} columns. Lower its degree.")
        check_cells(width * len(columns[0]), "This polynomial", "Lower its degree.")
        self.fixed = bool(raw)
        self.recurrences = (
            None
            if raw
            else [_orthogonal(known_values(x), self.degree, self.cases) for x in columns]
        )

    def transform(self, *args: Any, degree: int | None = None, raw: bool = False) -> Array:
        columns = [as_numbers(x) for x in split_arguments(args, degree)[0]]
        if self.recurrences is None:
            powers = [np.vander(x, self.degree + 1, increasing=True)[:, 1:] for x in columns]
        else:
            powers = [_evaluate(x, **r) for x, r in zip(columns, self.recurrences, strict=True)]
        if len(powers) == 1:
            return powers[0]
        choices = combinations_with_replacement(range(len(powers) + 1), self.degree)
        # Variable 0 fills up the degree. R's order has the first real variable vary fastest.
        exponents = sorted(
            np.bincount(c, minlength=len(powers) + 1)[:0:-1].tolist() for c in choices
        )
        out = np.ones((len(columns[0]), len(exponents) - 1), order="F")
        for column, exponent in zip(out.T, exponents[1:], strict=True):
            for basis, power in zip(powers[::-1], exponent, strict=True):
                if power:
                    column *= basis[:, power - 1]
        return out


def _gauss_rule(values: Array, weights: Array | None, size: int) -> tuple[Array, Array]:
    """Return `size` weighted points with the same moments up to 2 size - 1 (Golub and Welsch)."""
    if len(points := few_distinct(values, size)) <= size:
        return points, np.bincount(points.searchsorted(values), weights)
    found = _recurrence(values, weights, size)
    nodes, vectors = np.linalg.eigh(np.diag(found["shifts"]) + np.diag(found["norms"][:-1], -1))
    return found["centre"] + nodes, (vectors[0] / found["first"]) ** 2


def _join_rules(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    return np.append(first[0], second[0]), np.append(first[1], second[1])


def _orthogonal(values: Array, degree: int, cases: Cases) -> dict[str, Any]:
    weights = cases.counts
    if cases.partial:  # The polynomials depend only on the moments, which a few points can carry.
        values, weights = cases.total(
            partial(_gauss_rule, values, weights, degree + 1), _join_rules
        )
    if (n := len(few_distinct(values, degree))) <= degree:
        raise ValueError(
            "The variable is constant. Use one that varies."
            if n < 2
            else f"The variable has {n} distinct values, so the degree can be at most {n - 1}."
        )
    return _recurrence(values, weights, degree)


def _recurrence(values: Array, weights: Array | None, degree: int) -> dict[str, Any]:
    """Find the coefficients of  b[k] p[k+1] = (x - a[k]) p[k] - b[k-1] p[k-1]."""
    centre = float(np.average(values, weights=weights))
    first = float(len(values) if weights is None else weights.sum()) ** -0.5
    centred = values - centre
    shifts, norms = np.zeros(degree), np.zeros(degree)
    previous, current, following = np.zeros((3, len(values)))
    current += first if weights is None else first * np.sqrt(weights)
    for k in range(degree):
        np.multiply(centred, current, out=following)
        previous *= norms[k - 1]
        following -= previous
        shifts[k] = np.einsum("i,i", following, current)
        following -= np.multiply(current, shifts[k], out=previous)
        norms[k] = np.einsum("i,i", following, following) ** 0.5
        following *= 1 / norms[k]
        previous, current, following = current, following, previous
    return {"centre": centre, "first": first, "shifts": shifts, "norms": norms}


def _evaluate(values: Array, centre: float, first: float, shifts: Array, norms: Array) -> Array:
    out = np.empty((len(values), len(shifts)), order="F")
    for start in range(0, len(values), 32_768):  # a run that stays in the cache
        centred, run = values[start : start + 32_768] - centre, out[start : start + 32_768]
        previous: Any = 0.0
        current: Any = first
        for k, column in enumerate(run.T):
            np.subtract(centred, shifts[k], out=column)
            column *= current
            column -= norms[k - 1] * previous
            column *= 1 / norms[k]
            previous, current = current, column
    return out


@stateful(Polynomial)
def poly(*args: Any, degree: int | None = None, raw: bool = False) -> Array:
    """Orthogonal polynomials in one or several variables, equal to R's.

    In a formula the polynomials are learned once, and are the same for new data.

    Parameters
    ----------
    *args : array_like
        The variables, and optionally the degree after them.
    degree : int, default 1
        The highest total degree.
    raw : bool, default False
        Give plain powers instead.

    Returns
    -------
    ndarray
        A column for each polynomial, without the constant.

    Examples
    --------
    >>> from invreg import poly
    >>> poly([1, 2, 4, 8, 16], 2)[0]
    array([-0.42628679,  0.46203083])
    """
    return _basis(Polynomial, *args, degree=degree, raw=raw)


class Fourier(Transform):
    """Cosines and sines."""

    def learn(self, x: Any, order: int = 1, period: float | None = None) -> None:
        self.order = whole_number(order, "The order", 1, MAX_DEGREE)
        values = known_values(x)
        check_cells(2 * self.order * len(values), "This basis", "Lower its order.")
        if period is not None and not 0 < period < np.inf:
            raise ValueError(f"The period must be a positive number, not {period!r}.")
        self.fixed = period is not None
        low, high = self.cases.distinct(values, 1)[[0, -1]] if period is None else (0, period / 2)
        self.start, self.period = float(low), 2 * float(high - low)
        if self.period == 0:
            raise ValueError("The variable is constant. Use one that varies.")

    def transform(self, x: Any, order: int = 1, period: float | None = None) -> Array:
        turn = np.exp(2j * np.pi * ((as_numbers(x) - self.start) / self.period))
        out, harmonic = np.empty((len(turn), 2 * self.order), order="F"), turn
        for k in range(0, 2 * self.order, 2):
            out[:, k], out[:, k + 1], harmonic = harmonic.real, harmonic.imag, harmonic * turn
        return out


@stateful(Fourier)
def fourier(x: Any, order: int = 1, period: float | None = None) -> Array:
    """Cosines and sines of a variable.

    Parameters
    ----------
    x : array_like
        The variable.
    order : int, default 1
        The number of harmonics.
    period : float, optional
        The period of a cyclic variable, such as 12 for months. By default the variable's range
        is half a period, so that a curve need not end where it began.

    Returns
    -------
    ndarray
        The cosine and then the sine of each harmonic.

    Examples
    --------
    >>> from invreg import fourier
    >>> fourier([0, 1, 2], 1, period=12).round(3)
    array([[1.   , 0.   ],
           [0.866, 0.5  ],
           [0.5  , 0.866]])
    """
    return _basis(Fourier, x, order, period)


def _basis(kind: type[Transform], *args: Any, **options: Any) -> Array:
    """Evaluate a basis outside a formula. That of a censored time is given for each status."""
    if args and isinstance(given := as_survival(args[0]), Survival):
        survival: Survival = Censoring.once(*given.vectors.values())
        return survival.within_status(_basis(kind, survival.time, *args[1:], **options))
    return np.asarray(kind.once(*args, **options))
