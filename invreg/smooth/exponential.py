"""statsmodels' families, held as plain values so that they can be saved and sent to workers."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy.special import digamma, gammaln, xlogy

from invreg.core.arrays import Array
from invreg.core.saving import saved
from invreg.smooth.families import Eta, Family, Gaussian
from invreg.smooth.observations import Observations, Source

_RANGES = {
    "Binomial": "from 0 to 1",
    "Poisson": "0 or more",
    "NegativeBinomial": "0 or more",
    "Tweedie": "0 or more",
    "Gamma": "above 0",
    "InverseGaussian": "above 0",
    "Gaussian": "finite",
}
_TO_PROBABILITIES = ("Logit", "Probit", "CLogLog", "LogLog", "Cauchy")
_UNBOUNDED_BELOW = (*_TO_PROBABILITIES, "Log")
_LINKS = (*_UNBOUNDED_BELOW, "Identity", "Sqrt", "InversePower", "InverseSquared")
_CONCAVE = {
    "Binomial": ("Probit", "CLogLog", "LogLog"),
    "NegativeBinomial": ("Log",),
    "Gamma": ("Log",),
    "Tweedie": ("Log",),  # up to the power 2
}
"""Links other than the canonical one under which every row's observed information is positive."""
_LOG_ALPHAS = (-14.0, 9.0)
"""The range of the negative binomial's log α. At its lower end the family is Poisson's."""


def as_family(family: Any) -> Family:
    """Read the option ``family=``.

    statsmodels puts 1 for a negative binomial's α that is not given, and keeps no trace of that.
    So an α of exactly 1 is estimated.
    """
    if isinstance(family, Family):
        return family
    from statsmodels.genmod import families

    if not isinstance(family, families.Family):
        raise TypeError(
            "family takes one of statsmodels' families, such as sm.families.Poisson(), and not "
            f"{family!r}."
        )
    name, kind = type(family).__name__, type(family.link)
    if name not in _RANGES or not type(family).__module__.startswith("statsmodels."):
        raise ValueError(f"family must be one of {', '.join(_RANGES)}, and not {name}.")
    # statsmodels' older links in lower case, such as links.log, are subclasses of these.
    link = kind.__mro__[kind.__name__.islower()].__name__
    if link == "Power":
        powers = {1: "Identity", 0.5: "Sqrt", -1: "InversePower", -2: "InverseSquared"}
        link = powers.get(family.link.power, link)
    if link not in _LINKS or not kind.__module__.startswith("statsmodels."):
        raise ValueError(f"The family's link must be one of {', '.join(_LINKS)}, and not {link}.")
    if (name, link) == ("Gaussian", "Identity"):
        return Gaussian()
    if name == "NegativeBinomial":
        own = FreeNegativeBinomial if family.alpha == 1 else Exponential
        return own(name, link, float(family.alpha))
    if name == "Tweedie" and family.var_power < 1:
        raise ValueError(f"Tweedie's var_power must be 1 or more, and is {family.var_power:g}.")
    return Exponential(name, link, float(family.var_power) if name == "Tweedie" else None)


@saved("exponential family")
@dataclass(frozen=True)
class Exponential(Family):
    """A family and a link, by the names of their classes in statsmodels."""

    distribution: str
    link_name: str
    shape: float | None = None
    """The negative binomial's α in V = μ + α μ², or Tweedie's power in V = μ^power."""

    @property
    def name(self) -> str:
        return self.distribution

    @property
    def nominal_dispersion(self) -> float | None:
        return 1.0 if self.name in ("Binomial", "Poisson", "NegativeBinomial") else None

    @cached_property
    def statsmodels(self) -> Any:
        from statsmodels.genmod import families

        link = getattr(families.links, self.link_name)()
        return getattr(families, self.name)(
            link, *[self.shape] * bool(self.shape), check_link=False
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "statsmodels"}

    @property
    def has_zeros(self) -> bool:
        """Whether a response may lie at the lower edge of the mean's range."""
        return "0" in _RANGES[self.name].removesuffix("above 0") and (
            self.name != "Tweedie" or (self.shape or 0) < 2
        )

    @property
    def is_bounded(self) -> bool:  # type: ignore[override]
        return self.has_zeros and self.link_name in _UNBOUNDED_BELOW

    def check(self, low: float, high: float, name: str) -> None:
        below = low < 0 if self.has_zeros else low <= 0 and self.name != "Gaussian"
        if below or (self.name == "Binomial" and high > 1):
            wanted = _RANGES[self.name] if self.has_zeros else "above 0"
            hint = " Write counts as successes + failures, or give their share with weights=."
            raise ValueError(
                f"In the {self.name} family the response must be {wanted}, and '{name}' runs from "
                f"{low:g} to {high:g}." + hint * bool(self.name == "Binomial" and low >= 0)
            )

    def link(self, mean: Array) -> Array:
        return np.asarray(self.statsmodels.predict(mean))

    def mean(self, eta: Array) -> Array:
        """Past the edge of the link's range it is the mean at that edge, or NaN for an infinity."""
        if self.name != "Gaussian" and self.link_name not in _UNBOUNDED_BELOW:
            eta = np.where(eta <= 0, np.nan if "Inverse" in self.link_name else 0, eta)
        with np.errstate(over="ignore"):
            mean = np.asarray(self.statsmodels.fitted(eta))
        return np.minimum(mean, 1) if self.name == "Binomial" else mean

    def _inside(self, eta: Array) -> Array:
        """Keep a mean from rounding to the edge of its range, where its weight would be 0 / 0."""
        if not self.is_bounded:
            return eta
        low, high = self.link(np.array([1e-14, 1 - 1e-14]))
        return eta.clip(low, high if self.link_name in _TO_PROBABILITIES else None)

    def slope(self, eta: Array) -> Array:
        return np.asarray(self.statsmodels.link.inverse_deriv(self._inside(eta)))

    def variance(self, mean: Array) -> Array:
        return np.asarray(self.statsmodels.variance(mean))

    def deviance(self, response: Array, mean: Array) -> Array:
        return np.asarray(self.statsmodels._resid_dev(response, mean))

    def _outside(self, mean: Array) -> Array:
        """NaN for a mean that the family cannot have, and otherwise 0."""
        wrong = (mean <= 0) | ((mean >= 1) & (self.name == "Binomial"))
        return np.where(wrong & (self.name != "Gaussian"), np.nan, 0)

    def misfit(self, rows: Observations, eta: Array) -> Array:
        mean = self.mean(self._inside(eta))
        return np.asarray(self.deviance(rows.response, mean) + self._outside(mean))

    def working(self, rows: Observations, eta: Array) -> tuple[Array, Array]:
        return super().working(rows, self._inside(eta))

    def log_likelihood(self, rows: Observations, eta: Array, weights: Array, scale: float) -> Array:
        response, mean = rows.response[:, 0], self.mean(self._inside(eta))[:, 0]
        with np.errstate(all="ignore"):
            own = self.statsmodels.loglike_obs(response, mean, weights[:, 0], scale)
        return np.asarray(own)[:, None]

    def held(self) -> Family:
        return Exponential(self.distribution, self.link_name, self.shape)

    def observed(self) -> Family:
        concave = self.link_name in _CONCAVE.get(self.name, ())
        concave &= self.name != "Tweedie" or (self.shape or 0) <= 2
        return _Observed(self.distribution, self.link_name, self.shape) if concave else self.held()


@dataclass(frozen=True)
class _Observed(Exponential):
    def working(self, rows: Observations, eta: Array) -> tuple[Array, Array]:
        (scores, expected), eta = super().working(rows, eta), self._inside(eta)
        return scores, expected * observed_share(self.statsmodels, rows.response, eta)


def observed_share(family: Any, response: Array, eta: Array) -> Array:
    """Observed over expected information, 1 + (y - μ)(V′ / V + g″ / g′), kept above 0."""
    mean = family.fitted(eta)
    bend = family.variance.deriv(mean) / family.variance(mean)
    bend -= family.link.inverse_deriv2(eta) * family.link.deriv(mean) ** 2
    return np.asarray(np.maximum(1 + (response - mean) * bend, 1e-10))


@saved("negative binomial")
@dataclass(frozen=True)
class FreeNegativeBinomial(Exponential):
    """The negative binomial, with α by maximum likelihood."""

    @property
    def n_parameters(self) -> int:
        return 1

    @property
    def is_poisson(self) -> bool:
        """Whether α is at the lower end of its range."""
        return bool(np.isclose(np.log(self.shape or 1), _LOG_ALPHAS[0]))

    def _size(self, mean: Array, alpha: Any) -> Any:
        """The r in V = μ + μ² / r."""
        return 1 / alpha

    def misfit(self, rows: Observations, eta: Array) -> Array:
        """-2 log likelihood, less that of a saturated Poisson fit, which has no α in it."""
        y, mean = rows.response, self.mean(self._inside(eta))
        size = self._size(mean, self.shape or 1)
        own = gammaln(y + size) - gammaln(size) - size * np.log1p(mean / size)
        own += xlogy(y, mean / (size + mean))
        return np.asarray(2 * (xlogy(y, y) - y - own) + self._outside(mean))

    def profiled(self, rows: Source, eta: Eta, tolerance: float = 1e-2) -> Self:
        """Find the root of the score in log α, from its values at two points a pass.

        It stops after a step whose squared length, in standard errors, is below `tolerance`.
        """
        at = np.log(self.shape or 1)
        for _ in range(25):
            here, beside = rows.reduce(
                partial(self._scores, eta, np.exp(np.array([at, at + 0.01])))
            )
            information = max((here - beside) / 0.01, abs(here) / 2, 1e-8)
            step = np.clip(at + np.nan_to_num(here / information), *_LOG_ALPHAS) - at
            at += step
            if step**2 * information < tolerance:
                break
        return replace(self, shape=float(np.exp(at)))

    def _scores(self, eta: Eta, alphas: Array, rows: Observations) -> Array:
        mean, weights = self.mean(self._inside(eta(rows))), rows.case_weights
        if rows.precisions is not None:
            weights = weights * rows.precisions[:, 0]
        return np.asarray(-weights @ size_scores(rows.response, mean, self._size(mean, alphas)))


def size_scores(y: Array, mean: Array, size: Array) -> Array:
    """The derivative of a negative binomial's log-likelihood in the logarithm of its size."""
    slope = digamma(y + size) - digamma(size) - np.log1p(mean / size) + (mean - y) / (size + mean)
    return np.asarray(size * slope)
