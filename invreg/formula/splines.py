"""patsy's splines `bs`, `cr`, `cc` and `te`, with knots and constraints that are plain arrays."""

from math import prod
from typing import Any

import numpy as np
import patsy

from invreg.core.arguments import whole_number
from invreg.core.arrays import Array
from invreg.core.cases import Cases
from invreg.core.limits import MAX_DEGREE, MAX_LEVELS, check_cells
from invreg.core.tally import quantiles
from invreg.formula.transform import Transform, as_numbers, known_values, stateful


def _place_knots(
    values: Array,
    cases: Cases,
    count: int | None,
    inner: Any,
    low: Any,
    high: Any,
    distinct: bool = False,
) -> Array:
    """Return the bounds, with the `inner` knots or else `count` quantiles between them.

    Those are of the cases, or of the `distinct` values.
    """
    if inner is None and count is None:
        raise ValueError("Give the spline its df or its knots.")
    if count is not None and count < 0:
        raise ValueError(f"df is too small for this spline. Raise it by at least {-count}.")
    if inner is None and count:
        shares = np.linspace(0, 1, count + 2)
        if distinct:
            least, *inner, most = cases.distinct_quantiles(values, shares)
        else:
            least, *inner, most = cases.sorted(values, lambda cells: quantiles(cells[0], shares))
    elif low is None or high is None:
        least, most = cases.distinct(values, 1)[[0, -1]]
    inner = np.sort(np.asarray([] if inner is None else inner, dtype=float).ravel())
    if count not in (None, len(inner)):
        raise ValueError(f"That df needs {count} knots, not {len(inner)}. Give only one of them.")
    knots = np.r_[least if low is None else low, inner, most if high is None else high]
    if not (np.diff(knots) >= 0).all():
        raise ValueError(f"The knots must lie between the bounds {knots[0]:g} and {knots[-1]:g}.")
    if knots[0] == knots[-1]:
        raise ValueError("The variable is constant. Use one that varies.")
    check_cells(len(knots) * len(values), "This spline", "Lower its df.")
    return np.asarray(knots, dtype=float)


class BasisSpline(Transform):
    """patsy evaluates every column in every row, though only degree + 1 of them are not zero."""

    def learn(
        self,
        x: Any,
        df: int | None = None,
        knots: Any = None,
        degree: int = 3,
        include_intercept: bool = False,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
    ) -> None:
        self.degree = whole_number(degree, "The degree", 0, MAX_DEGREE)
        self.include_intercept = bool(include_intercept)
        if df is not None:
            df = whole_number(df, "df", 1, MAX_LEVELS) - self.degree - self.include_intercept
        placed = _place_knots(known_values(x), self.cases, df, knots, lower_bound, upper_bound)
        self.knots = np.pad(placed, self.degree, "edge")
        self.fixed = (knots is not None or not df) and None not in (lower_bound, upper_bound)

    def transform(self, x: Any, *args: Any, **options: Any) -> Array:
        from scipy.interpolate import BSpline

        values, low, high = as_numbers(x).ravel(), self.knots[0], self.knots[-1]
        if values.min() < low or values.max() > high:
            raise ValueError(
                f"Some values lie outside {low:g} to {high:g}, the range of the spline. Fit with "
                "wider lower_bound= and upper_bound=, or use cr(), which extends in straight lines."
            )
        # Where tied values put inner knots on the upper bound, the columns after them are zero.
        knots = self.knots[: self.knots.searchsorted(high) + self.degree + 1]
        basis = BSpline.design_matrix(values, knots, self.degree, extrapolate=True)
        basis.resize(len(values), len(self.knots) - self.degree - 1)
        return np.asarray(basis.toarray()[:, 0 if self.include_intercept else 1 :])


class Constrained(Transform):
    """A basis whose coefficients b obey ``constraints @ b = 0``."""

    constraints: Array | None = None

    def constrain(self, constraints: Any, *args: Any) -> None:
        if isinstance(constraints, str) and constraints == "center":
            constraints, self.fixed = self.cases.mean(self.transform(*args)), False
        self.constraints = None if constraints is None else np.array(constraints, float, ndmin=2)

    def absorb(self, basis: Array) -> Array:
        if self.constraints is None:
            return basis
        rotation = np.linalg.qr(self.constraints.T, "complete")[0]
        return np.asarray(basis @ rotation[:, len(self.constraints) :])


class NaturalSpline(Constrained):
    """A cubic spline by its values at the knots, which are quantiles of the distinct values."""

    cyclic = False

    def learn(
        self,
        x: Any,
        df: int | None = None,
        knots: Any = None,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        constraints: Any = None,
    ) -> None:
        if df is not None:
            lost = 0 if constraints is None else len(np.atleast_2d(constraints))
            df = whole_number(df, "df", 1, MAX_LEVELS) - 2 + lost + self.cyclic
        values = known_values(x)
        if knots is None:
            low = -np.inf if lower_bound is None else lower_bound
            high = np.inf if upper_bound is None else upper_bound
            values = values[(low <= values) & (values <= high)]
        placed = _place_knots(values, self.cases, df, knots, lower_bound, upper_bound, True)
        self.knots = np.unique(placed)
        check_cells(len(self.knots) * len(x), "This spline", "Lower its df.")
        self.fixed = knots is not None and None not in (lower_bound, upper_bound)
        self.constrain(constraints, x)

    def transform(self, x: Any, *args: Any, **options: Any) -> Array:
        from scipy.interpolate import CubicSpline

        values = as_numbers(x).ravel()
        spline = CubicSpline(self.knots, np.eye(len(self.knots)), bc_type="natural")
        nearest = values.clip(self.knots[0], self.knots[-1])
        basis, beyond = spline(nearest), np.flatnonzero(values != nearest)
        basis[beyond] += (values - nearest)[beyond, None] * spline(nearest[beyond], 1)
        return self.absorb(basis)


class CyclicSpline(NaturalSpline):
    cyclic = True

    def transform(self, x: Any, *args: Any, **options: Any) -> Array:
        low, *inner, high = self.knots
        return self.absorb(np.asarray(patsy.cc(as_numbers(x), None, inner, low, high)))


class TensorProduct(Constrained):
    """The products, row by row, of the columns of some bases."""

    def learn(self, *margins: Any, constraints: Any = None) -> None:
        nrows = len(margins[0])
        cells = nrows * prod(np.size(margin) // nrows for margin in margins)
        check_cells(cells, "This tensor product", "Lower the df of its margins.")
        self.fixed = True
        self.constrain(constraints, *margins)

    def transform(self, *margins: Any, constraints: Any = None) -> Array:
        return self.absorb(np.asarray(patsy.te(*margins)))


SPLINES = {
    name: stateful(kind)(kind.once)
    for name, kind in [
        ("bs", BasisSpline),
        ("cr", NaturalSpline),
        ("cc", CyclicSpline),
        ("te", TensorProduct),
    ]
}
