"""Families: how a response is compared with its linear predictors η.

Arrays are rows × linear predictors. Most families have one of those.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from scipy.special import expit, log_softmax, logit, softmax

from invreg.core.arrays import Array
from invreg.core.saving import saved
from invreg.smooth.design import Design
from invreg.smooth.observations import Observations, Source

Eta = Callable[[Observations], Array]
"""Gives the linear predictors of some rows, with their offset."""


class Part(NamedTuple):
    """One linear predictor's share of a case's score, s x, and of its information, w x x'."""

    design: Design
    scores: Array
    weights: Array


class Centring(Protocol):
    """What it does to the design to profile out parameters that the coefficients do not hold."""

    @property
    def lost(self) -> Array:
        """The information that those parameters take."""

    def parts(self, rows: Observations, eta: Array, parts: Sequence[Part]) -> Sequence[Part]:
        """Return the rows' efficient scores."""

    def leverage(self, rows: Observations) -> Array:
        """Return that of those parameters, in a row with an information of 1."""
        return np.zeros(1)


class Family(ABC):
    """A mean μ(η), a variance φ V(μ), and a deviance.

    A subclass that gives the five abstract methods works in every model.
    """

    dispersion: ClassVar[float | None] = None
    """φ, if the response can have no other. Otherwise it is estimated by Pearson's statistic."""
    is_bounded: bool = False
    """Whether rows with no events pull η to minus infinity, unless a weak prior holds it."""

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def nominal_dispersion(self) -> float | None:
        """φ in the likelihood, where that has no parameter for it, as Poisson's has not."""
        return self.dispersion

    @property
    def n_parameters(self) -> int:
        """How many `profiled` estimates, as an information criterion counts them."""
        return 0

    @abstractmethod
    def link(self, mean: Array) -> Array:
        """η(μ)."""

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """μ(η)."""

    @abstractmethod
    def slope(self, eta: Array) -> Array:
        """dμ/dη."""

    @abstractmethod
    def variance(self, mean: Array) -> Array:
        """V(μ)."""

    @abstractmethod
    def deviance(self, response: Array, mean: Array) -> Array:
        """Twice what each response's log-likelihood at this mean falls short of its best."""

    def check(self, low: float, high: float, name: str) -> None:  # noqa: B027
        """Refuse a response with these extremes, if the family cannot have it."""

    def expected(self, rows: Observations) -> Array:
        """The response in the form that `mean` predicts it."""
        return rows.response

    def start(self, rows: Source) -> Array:
        """A constant for each linear predictor, from which Newton's method is safe."""
        weight, totals, offset = rows.reduce(partial(_totals, self))
        return np.asarray(self.link(totals[None] / weight)[0] - offset / weight)

    def misfit(self, rows: Observations, eta: Array) -> Array:
        """What a fit minimises, for one case of each row. It is not finite outside the domain."""
        return self.deviance(rows.response, self.mean(eta))

    def working(self, rows: Observations, eta: Array) -> tuple[Array, Array]:
        """Return a case's score (y - μ) μ' / V, and its information μ'² / V."""
        mean, slope = self.mean(eta), self.slope(eta)
        ratio = slope / self.variance(mean)
        return (self.expected(rows) - mean) * ratio, slope * ratio

    def log_likelihood(self, rows: Observations, eta: Array, weights: Array, scale: float) -> Array:
        """Of one case of each row, with the variance `scale` V(μ) / `weights`.

        This is Nelder and Pregibon's extended quasi-likelihood, which is exact for normal errors.
        """
        own = -weights * self.misfit(rows, eta) / (2 * scale)
        if self.nominal_dispersion:
            return np.asarray(own)
        variance = self.variance(rows.response)
        variance = np.where(variance > 0, variance, self.variance(self.mean(eta)))
        return np.asarray(own - np.log(2 * np.pi * scale * variance / weights) / 2)

    def held(self) -> "Family":
        """Return the family with its shape as it stands. Its `misfit` is then the deviance."""
        return self

    def observed(self) -> "Family":
        """Return `held`, with the observed information in `working` if that is always positive."""
        return self.held()

    def marginal(
        self, eta: Array, designs: Sequence[Design]
    ) -> tuple["Family", Array, list[Design]]:
        """Return a family in which each mean depends on one η, those η, and their designs."""
        return self, eta, list(designs)

    def profiled(self, rows: Source, eta: Eta) -> Self:
        """Return the family with any parameters of its own at their best for these η."""
        return self

    def shared(self, rows: Observations, eta: Array, parts: Sequence[Part]) -> Any:
        """Return the sums over some rows that `centring` needs."""
        return 0

    def centring(self, shared: Any) -> Centring | None:
        return None


def _totals(family: Family, rows: Observations) -> tuple[float, Array, float]:
    weights = rows.case_weights
    offset = 0.0 if rows.offset is None else float(weights @ rows.offset)
    return weights.sum(), weights @ family.expected(rows), offset


@saved("gaussian")
@dataclass(frozen=True)
class Gaussian(Family):
    """Least squares, on one response or several."""

    def link(self, mean: Array) -> Array:
        return mean

    def mean(self, eta: Array) -> Array:
        return eta

    def slope(self, eta: Array) -> Array:
        return np.ones_like(eta)

    def variance(self, mean: Array) -> Array:
        return np.ones_like(mean)

    def deviance(self, response: Array, mean: Array) -> Array:
        return np.asarray((response - mean) ** 2)


@saved("scale")
@dataclass(frozen=True)
class Scale(Family):
    """Gamma regression with the log link, for the sizes of residuals. They may be 0."""

    def link(self, mean: Array) -> Array:
        return np.asarray(np.log(mean))

    def mean(self, eta: Array) -> Array:
        return np.asarray(np.exp(eta))

    slope = mean

    def variance(self, mean: Array) -> Array:
        return mean**2

    def deviance(self, response: Array, mean: Array) -> Array:
        ratio = response / mean + 1e-300
        return np.asarray(2 * (ratio - 1 - np.log(ratio)))


@saved("classes")
@dataclass(frozen=True)
class Classes(Family):
    """Logistic regression on class codes. With over two classes each has an η: the multinomial."""

    count: int

    dispersion = 1.0
    is_bounded = True

    def link(self, mean: Array) -> Array:
        mean = mean.clip(1e-9, 1 - 1e-9)
        return np.asarray(logit(mean) if self.count == 2 else np.log(mean))

    def mean(self, eta: Array) -> Array:
        return np.asarray(expit(eta) if self.count == 2 else softmax(eta, axis=1))

    def slope(self, eta: Array) -> Array:
        return self.variance(self.mean(eta))

    def variance(self, mean: Array) -> Array:
        return np.asarray(mean * (1 - mean))

    def deviance(self, response: Array, mean: Array) -> Array:
        return self._deviance(response, self.link(mean))

    def expected(self, rows: Observations) -> Array:
        return np.asarray(rows.response == np.arange(self.count == 2, self.count), dtype=float)

    def misfit(self, rows: Observations, eta: Array) -> Array:
        return self._deviance(self.expected(rows), eta)

    def _deviance(self, indicators: Array, eta: Array) -> Array:
        if self.count == 2:
            return np.asarray(2 * (np.logaddexp(0, eta) - indicators * eta))
        return np.asarray(-2 * indicators * log_softmax(eta, axis=1))

    def working(self, rows: Observations, eta: Array) -> tuple[Array, Array]:
        # The multinomial's information is diag(p) - pp'. `centring` takes off the second part.
        mean = self.mean(eta)
        return self.expected(rows) - mean, self.variance(mean) if self.count == 2 else mean

    def marginal(self, eta: Array, designs: Sequence[Design]) -> tuple[Family, Array, list[Design]]:
        if self.count == 2:
            return self, eta, list(designs)
        shares = self.mean(eta).clip(1e-300, 1 - 1e-15)
        average = _average_design(designs, shares)
        own = (
            (x.to_array() - average) / (1 - p[:, None])
            for x, p in zip(designs, shares.T, strict=True)
        )
        return Classes(2), logit(shares), list(map(Design.of, own))

    def shared(self, rows: Observations, eta: Array, parts: Sequence[Part]) -> Any:
        if self.count == 2:
            return 0
        average = _average_design([part.design for part in parts], self.mean(eta))
        average *= np.sqrt(rows.case_weights)[:, None]
        return average.T @ average

    def centring(self, shared: Any) -> Centring | None:
        return None if self.count == 2 else _OverClasses(shared)


def _average_design(designs: Sequence[Design], shares: Array) -> Array:
    """Σ p x over a row's classes."""
    rows, pairs = np.arange(len(shares)), list(zip(designs, shares.T[:, :, None], strict=True))
    local = np.zeros((len(rows), *designs[0].term.shape))
    for design, own in pairs:
        local[rows, design.pieces] = design.local * own
    dense = sum(design.dense * own for design, own in pairs)
    return np.hstack([local.reshape(len(rows), -1), dense])


@dataclass(frozen=True, eq=False)
class _OverClasses(Centring):
    shared: Array

    @property
    def lost(self) -> Array:
        return self.shared

    def parts(self, rows: Observations, eta: Array, parts: Sequence[Part]) -> Sequence[Part]:
        average = _average_design([part.design for part in parts], softmax(eta, axis=1))
        return [part._replace(design=Design.of(part.design.to_array() - average)) for part in parts]
