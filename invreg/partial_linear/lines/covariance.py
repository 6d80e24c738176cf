"""The kinds of covariance that the lines can have, which are statsmodels'."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from invreg.core.arrays import Array
from invreg.core.errors import NotAvailable
from invreg.core.limits import MAX_IDENTIFIERS
from invreg.core.rows import Block
from invreg.core.saving import saved
from invreg.partial_linear.fitted import Lines, Spline, Wald, local_variances
from invreg.sample.design import FEWEST_CLUSTERS
from invreg.sample.local import Sample
from invreg.smooth.likelihood import Likelihood
from invreg.stats.leverage import EXACT_FIT, one_minus_leverage
from invreg.tables.errors import listing


@saved("line covariances")
@dataclass(frozen=True, eq=False)
class LineCovariances:
    """Of one fit's lines and coefficients, in memory that grows only linearly with the subsets."""

    params: Array
    levels: Array
    """Their variances: a row with the linear terms at zero, and a row with them at their means."""
    slopes: Array
    added: float | None
    """Wald's statistic for the added columns; None if their covariance is singular."""
    lines: Array | None
    """Subsets × 2 × (2 + coefficients): each level at the means, and slope, with those."""
    whole: Array | None = None
    """Of all the predictor's coefficients, where a baseline hazard ties the lines together."""
    with_start: Array | None = None
    """Of `levels` with the same levels in the fit without the added terms, if that is known."""

    @staticmethod
    def of(lines: Array, params: Array, means: Array, added: float | None) -> "LineCovariances":
        at_zero = lines[:, 0, 0] - 2 * lines[:, 0, 2:] @ means + means @ params @ means
        levels = np.array([at_zero, lines[:, 0, 0]]).clip(0)
        return LineCovariances(params, levels, lines[:, 1, 1].clip(0), added, lines)


def wald(estimates: Array, covariance: Array, unit: float) -> float | None:
    """b'V⁻¹b, for estimates that the model takes as independent with the variance `unit`."""
    if not len(estimates):
        return np.nan
    variances, vectors = np.linalg.eigh(covariance)
    if variances[0] <= 1e-14 * max(variances[-1], unit):
        return None
    return float(((estimates @ vectors) ** 2 / variances).sum())


class Way(NamedTuple):
    """One way of clustering, as a term of a sandwich's middle."""

    codes: Callable[[Block], Array]
    factor: Callable[[int, float], float]
    """Of the clusters that there are, and of a fit's df_resid."""


class LinesFit(Protocol):
    """A fit of the lines, beside its rows. The lists may start with the fit that it extends."""

    @property
    def fitted(self) -> Lines: ...

    @property
    def likelihood(self) -> Likelihood: ...

    def classical(self, scale: float | None = None) -> list[LineCovariances]:
        """σ² (X'WX)⁻¹. Between two fits σ² is the larger fit's."""

    def sandwich(self, kind: "Sandwich") -> list[LineCovariances]: ...

    def clustered(self, ways: list[Way], shared: bool = False) -> list[LineCovariances]:
        """With `shared`, every residual counts as 1."""

    def curvature(self, robust: bool) -> Wald:
        """Refer the gain over one line in each group to the exact F, or as `Gain.robust` does."""


class Classical:
    def of(self, fit: LinesFit) -> list[LineCovariances]:
        return fit.classical()


@dataclass(frozen=True)
class Sandwich:
    """The sandwich with sᵢ² = (wᵢeᵢ)² c / (1 − hᵢ)^power (MacKinnon and White, 1985).

    Residuals are smaller than errors, and two small-sample corrections answer that. The
    *degrees-of-freedom correction* has c = n / df (HC1). The *leverage correction* has power 1,
    which is unbiased under equal variances (HC2), or 2, which is the jackknife (HC3). A row that
    is fitted exactly says nothing of its variance, and takes the *pooled variance*: sᵢ² = wᵢ s².
    """

    power: int = 0
    by_df: bool = False

    def scores(self, scores: Array, leverage: Array, pooled: Array, n_over_df: float) -> Array:
        factor = (n_over_df if self.by_df else 1) / one_minus_leverage(leverage) ** self.power
        return np.where(leverage > 1 - EXACT_FIT, np.sqrt(pooled), scores * np.sqrt(factor))

    def of(self, fit: LinesFit) -> list[LineCovariances]:
        return fit.sandwich(self)


def curvature(kind: Classical | Sandwich, fit: LinesFit) -> Wald:
    if not fit.fitted.can_curve:
        raise ValueError(
            "This partition can describe nothing but a straight line, so there is no curvature "
            "to test. That needs two subsets or more, and three distinct values to cut."
        )
    return fit.curvature(isinstance(kind, Sandwich))


def _first(block: Block) -> Array:
    return np.asarray(block.clusters, np.int64)


def _second(block: Block) -> Array:
    return np.asarray(block.crossed, np.int64)


def _cells(block: Block) -> Array:
    return np.asarray(_first(block) * MAX_IDENTIFIERS + _second(block))


@dataclass(frozen=True)
class Clustered:
    """The sandwich of the clusters' summed scores, times G (n − 1) / (G − 1) df.

    Two ways give V₁ + V₂ − V₁₂, where the last is for the cells in which they cross. Where that
    is negative, V₁ + V₂ takes its place.
    """

    sample: Sample

    def of(self, fit: LinesFit) -> list[LineCovariances]:
        def factor(sign: int) -> Callable[[int, float], float]:
            return lambda count, df: sign * count / (count - 1) * (self.sample.nobs - 1) / df

        ways = [Way(_first, factor(1)), Way(_second, factor(1)), Way(_cells, factor(-1))]
        if not self.sample.n_crossed:
            return fit.clustered(ways[:1])
        return list(map(_positive, fit.clustered(ways), fit.clustered(ways[:2])))


def _positive(own: LineCovariances, wider: LineCovariances) -> LineCovariances:
    if (own.params.diagonal() <= 0).any():
        return wider
    levels = np.where(own.levels > 0, own.levels, wider.levels)
    return replace(own, levels=levels, slopes=np.where(own.slopes > 0, own.slopes, wider.slopes))


def floored(own: LineCovariances, fit: LinesFit, spline: Spline) -> LineCovariances:
    """Give no clustered line less variance than it has under the spline's model of the errors.

    A line that rests on one or two clusters fits their errors, and leaves no trace of them.
    """
    lines, each = fit.fitted, zip((_first, _second), spline.intercepts, strict=False)
    ways = [Way(codes, lambda *_, v=variance: v) for codes, (variance, _, _) in each]
    variances = [group.variance for group in spline.groups]
    alone = local_variances(variances, lines.centers, lines.subsets.groups)[0]
    alone = alone * max(1 - sum(share for _, share, _ in spline.intercepts), 0)
    (shared,), (unit,) = fit.clustered(ways, shared=True), fit.classical(1.0)
    more = (alone * unit.levels[1] + shared.levels[1] - own.levels[1]).clip(0)
    slopes = np.maximum(own.slopes, alone * unit.slopes + shared.slopes)
    return replace(own, levels=own.levels + more, slopes=slopes)


INDEPENDENT: dict[str, Classical | Sandwich] = {
    "nonrobust": Classical(),
    "HC0": Sandwich(),
    "HC1": Sandwich(by_df=True),
    "HC2": Sandwich(power=1),
    "HC3": Sandwich(power=2),
}


def check_cov_type(cov_type: Any, sample: Sample) -> str:
    """Return the name of a covariance as it is spelt here, if the sample can have it."""
    names = {name.lower(): name for name in ("robust", *INDEPENDENT, "cluster")}
    if (name := names.get(str(cov_type).lower())) is None:
        raise ValueError(
            f"cov_type must be one of {listing(list(names.values()), 8)}, not {cov_type!r}."
        )
    if sample.clustering and name in INDEPENDENT:
        raise NotAvailable(
            f"cov_type='{name}' takes the rows as independent, so it cannot honour "
            f"{sample.clustering[0]}=. Use 'robust' or 'cluster'."
        )
    if 0 < sample.n_clusters < FEWEST_CLUSTERS:  # as a refit to some of the rows may leave
        raise ValueError(
            f"There are too few clusters: these rows have {sample.n_clusters}, and a variance "
            f"between clusters takes at least {FEWEST_CLUSTERS}."
        )
    if not sample.clustering and name == "cluster":
        raise ValueError("cov_type='cluster' needs clusters. Give the model cluster= or time=.")
    return name
