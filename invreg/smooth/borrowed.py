"""The likelihoods of statsmodels' own fits, and their maxima to the last digits.

`as_family` knows a list of families and links, which can be saved. A fit may have any other.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from invreg.core.arrays import Array
from invreg.smooth.exponential import FreeNegativeBinomial, observed_share, size_scores
from invreg.smooth.families import Family
from invreg.smooth.fit import fit
from invreg.smooth.linear import LinearPredictor
from invreg.smooth.observations import Observations
from invreg.smooth.penalty import Penalty

_BARRIERS = (1e-2, 1e-4, 1e-6, 1e-8, 1e-10)
"""The ε of `maximum_likelihood`. Each fit starts from the one before."""
_WANTED, _ACCEPTED = 1e-12, 1e-4
"""Of `Fit.decrement`. The second is for a fit that has met the rounding error of its deviance."""


@dataclass(frozen=True, eq=False)
class Borrowed(Family):
    """One of statsmodels' families as it stands, with any link and variance function."""

    statsmodels: Any

    def link(self, mean: Array) -> Array:
        return np.asarray(self.statsmodels.predict(mean))

    def mean(self, eta: Array) -> Array:
        return np.asarray(self.statsmodels.fitted(eta))

    def slope(self, eta: Array) -> Array:
        # Like the variance, this is clipped where a mean rounds to 0 or 1.
        return np.asarray(1 / self.statsmodels.link.deriv(self.mean(eta)))

    def variance(self, mean: Array) -> Array:
        return np.asarray(self.statsmodels.variance(mean))

    def deviance(self, response: Array, mean: Array) -> Array:
        return np.asarray(self.statsmodels._resid_dev(response, mean))

    @cached_property
    def _has_deviance(self) -> bool:
        """Whether the deviance is (y - μ)² / V near y. A replaced variance function has none."""
        y, gap = np.array([0.3]), 1e-4
        return np.allclose(self.deviance(y, y + gap) * self.variance(y) / gap**2, 1, rtol=0.01)

    @cached_property
    def edges(self) -> dict[float, float]:
        """The ends of the mean's range that the link can pass, each with its η."""
        if self.variance(np.zeros(1)) >= self.variance(np.array([0.5])):
            return {}  # As under least squares, the means have no ends.
        top = 1.0 if self.variance(np.ones(1)) < self.variance(np.array([0.5])) else 1e100
        with np.errstate(all="ignore"):
            ends = np.array([0, top])
            eta = self.link(ends.clip(1e-100))
            passed = ~np.isclose(self.mean(eta + np.sign(eta - eta[::-1])), ends)
        return dict(zip(ends[passed], eta[passed], strict=True))

    def room(self, eta: Array) -> Array:
        """Rows × `edges`: how far each η is inside them."""
        at = np.array(list(self.edges.values()))
        return np.asarray((eta - at) * np.sign(self.link(np.array([0.5])) - at))

    def misfit(self, rows: Observations, eta: Array) -> Array:
        own = super().misfit(rows, eta) * self._has_deviance
        return np.where((self.room(eta) > 0).all(axis=1, keepdims=True), own, np.nan)


class _NearEdge(Borrowed):
    """Beside an edge, the expected information is so large that Fisher's scoring sticks."""

    dispersion = 1.0

    def working(self, rows: Observations, eta: Array) -> tuple[Array, Array]:
        scores, expected = super().working(rows, eta)
        return scores, expected * observed_share(self.statsmodels, rows.response, eta)


@dataclass(frozen=True)
class NegativeBinomialP(FreeNegativeBinomial):
    """The negative binomial with the variance μ + α μ^`power`, and α by maximum likelihood.

    Its `shape` is one over the size where the mean is `centre`, and so has no units.
    """

    distribution: str = "NegativeBinomial"
    link_name: str = "Log"
    shape: float | None = 1.0
    power: float = 2.0
    centre: float = 1.0

    dispersion = 1.0

    @property
    def alpha(self) -> float:
        return 0.0 if self.is_poisson else (self.shape or 1) * self.centre ** (2 - self.power)

    def variance(self, mean: Array) -> Array:
        return np.asarray(mean + self.alpha * mean**self.power)

    def _size(self, mean: Array, alpha: Any) -> Any:
        return (1 if self.power == 2 else (mean / self.centre) ** (2 - self.power)) / alpha

    def _score(self, y: Array, eta: Array) -> Array:
        """That of the mean, and that of the size, which moves with it."""
        mean = self.mean(self._inside(eta))
        score = (y - mean) * mean / self.variance(mean)
        if self.power != 2 and not self.is_poisson:
            score += (2 - self.power) * size_scores(y, mean, self._size(mean, self.shape))
        return np.asarray(score)

    def working(self, rows: Observations, eta: Array) -> tuple[Array, Array]:
        """The expected information has no closed form. The observed is taken by a difference."""
        here, beside = (self._score(rows.response, eta + gap) for gap in (0, 1e-4))
        return here, (here - beside) / 1e-4


class Maximum(NamedTuple):
    coefficients: Array
    family: Family
    """With any parameter of its own at its best."""


def reaches_edge(family: Family, rows: Observations) -> bool:
    """Whether the maximum may have a mean of exactly 0, or a probability of exactly 1."""
    return isinstance(family, Borrowed) and bool(np.isin(rows.response, list(family.edges)).any())


def maximum_likelihood(family: Family, rows: Observations, guess: Array | None) -> Maximum | None:
    """Fit columns that are orthonormal under the rows' weights. None if there is no maximum.

    Where the maximum may lie at an edge, moving each response a share ε inwards adds a logarithmic
    barrier. The maximum is then inside, and tends to the one wanted as ε → 0.
    """
    if (start := _start(family, rows) if guess is None else guess) is None:
        return None
    if not (isinstance(family, Borrowed) and reaches_edge(family, rows)):
        return _maximum(family, rows, start, _WANTED)
    inwards = family.statsmodels.starting_mu(rows.response) - rows.response
    for barrier in _BARRIERS:
        moved = replace(rows, response=rows.response + barrier * inwards)
        if (found := _maximum(_NearEdge(family.statsmodels), moved, start, barrier / 100)) is None:
            return None
        start = found.coefficients
    return Maximum(start, family)


def _maximum(family: Family, rows: Observations, start: Array, tolerance: float) -> Maximum | None:
    predictor = LinearPredictor(None, slice(None), start, Penalty(np.zeros((len(start),) * 2)))
    # As precisions, the weights have no bearing on when the fit stops, whatever their size.
    rows = replace(rows, weights=None, counts=None, precisions=rows.case_weights[:, None])
    if len(start):
        found = fit(predictor, family, rows, steps=200, tolerance=tolerance)
        if not found.decrement < max(tolerance, _ACCEPTED):
            return None
        predictor, family = found.estimate, found.family
    if isinstance(family, NegativeBinomialP):
        family = family.profiled(rows, predictor.eta, _ACCEPTED)
    return Maximum(predictor.coefficients, family)


def _start(family: Family, rows: Observations) -> Array | None:
    """Return the coefficients nearest to a constant mean, or any that pass no edge."""
    level = family.link(np.average(rows.response, 0, rows.weights))
    offset = rows.with_offset(np.zeros((len(rows), 1)))
    flat: Array = (rows.case_weights * (level - offset[:, 0])) @ rows.values
    if not isinstance(family, Borrowed) or not len(flat):
        return flat
    if (family.room(rows.values @ flat[:, None] + offset) > 0).all():
        return flat
    from scipy.optimize import linprog

    # The widest margin t with room ≥ t in every row, up to the room that the constant mean has.
    signs = (family.room(level + 1) - family.room(level)).round()
    sides = np.vstack(
        [np.column_stack([-sign * rows.values, np.ones(len(rows))]) for sign in signs]
    )
    bounds = [(None, None)] * len(flat) + [(None, family.room(level).min())]
    best = linprog(np.append(0 * flat, -1), sides, family.room(offset).T.ravel(), bounds=bounds)
    return best.x[:-1] if best.success and best.x[-1] > 0 else None
