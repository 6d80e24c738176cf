"""The predictions of the forward model in format 2: a weighted average of some links.

Classes had a logistic link each. A survival time T had H(T) = η + ε, with H linear in log T
between knots. Arrays are rows × columns.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, log_ndtr, logit, ndtri, softmax, stdtrit

from invreg.core.arrays import Array
from invreg.core.errors import NotAvailable
from invreg.reduction.migrations.smoothers import Numbers, distances
from invreg.smooth.observations import Observations

_ERRORS: dict[str, Any] = {
    "extreme-value": (lambda q: np.log(-np.log1p(-q)), lambda u: -np.exp(np.minimum(u, 30))),
    "logistic": (logit, lambda u: log_expit(-u)),
    "normal": (ndtri, lambda u: log_ndtr(-u)),
}
"""The quantiles of ε, and the logarithm of its survival function."""


def frame(fit: Numbers) -> Array:
    """A fit's basis, completed to an orthogonal matrix."""
    rest = np.linalg.qr(fit.basis, mode="complete")[0][:, fit.basis.shape[1] :]
    return np.hstack([fit.basis, rest])


def _design(link: Numbers, z: Array) -> Array:
    """1, the indices and their cubed distances from centres; or the predictors and their ramps."""
    if hasattr(link, "metric"):
        x, (low, high) = z @ link.metric, link.ends[..., 0]
        bends = (x[:, link.columns].clip(low, high) - (low + high) / 2) / np.sqrt(high - low)
    else:
        x = z @ link.vectors
        bends = distances(x, link.centers) ** 3 @ link.mixing
    return np.column_stack([np.ones(len(z)), x, bends])


def _eta(link: Numbers, z: Array, stratum: int) -> Array:
    return np.asarray(_design(link, z) @ link.coefficients[:, stratum].T)


def _variances(member: Numbers, z: Array, stratum: int) -> Array:
    """Of each η: from the tilts of the directions, and from the link's own coefficients."""
    fit = member.bread.fit
    link, design, found = fit.links[0], _design(fit.links[0], z), []
    d, t = link.vectors.shape[1], z @ link.vectors
    outside, size = z @ frame(fit)[:, d:], d * (z.shape[1] - d)
    for column, own in enumerate(link.coefficients[:, stratum]):
        slopes = t
        if d:
            pulls = 3 * distances(t, link.centers) * (link.mixing @ own[1 + d :])
            slopes = own[1 : 1 + d] + pulls.sum(axis=1)[:, None] * t - pulls @ link.centers
        slopes = slopes @ link.vectors.T @ fit.basis[:, :d]
        tilts = (slopes[:, :, None] * outside[:, None]).reshape(len(z), size)
        tilts -= design @ member.bread.regressions[0][column, stratum].T
        parts = (tilts, member.joint[:size, :size]), (design, member.coefficients[column, stratum])
        found.append(sum(((x @ covariance) * x).sum(axis=1) for x, covariance in parts))
    return np.transpose(found).clip(0)


def _transform(hazard: Numbers, times: Array) -> Array:
    """H."""
    knots = hazard.knots
    origins = np.append(knots[0] if len(knots) else 0.0, knots)
    pieces = np.log(times)[..., None].clip(np.append(-np.inf, knots), np.append(knots, np.inf))
    return np.asarray(hazard.intercept + (pieces - origins) @ hazard.slopes)


def _time(hazard: Numbers, values: Array) -> Array:
    """The inverse of H."""
    knots = hazard.knots if len(hazard.knots) else np.zeros(1)
    heights = _transform(hazard, np.exp(knots))
    below, above = np.minimum(values - heights[0], 0), np.maximum(values - heights[-1], 0)
    logs = np.interp(values, heights, knots) + below / hazard.slopes[0] + above / hazard.slopes[-1]
    return np.asarray(np.exp(logs.clip(-300, 300)))


@dataclass(frozen=True, eq=False)
class Average:
    """It stands for a `Rule`."""

    average: Numbers
    scaling: Numbers
    outcome: Numbers

    def read(self, rows: Observations) -> Observations:
        return rows

    @property
    def _hazard(self) -> Any:
        return self.average.members[0].bread.fit.links[0].loss

    def _in_stratum(self, alpha: float | None, x: Array, stratum: int) -> list[Array]:
        """Return the standardised mean, and with `alpha` its error and any new row's quantiles."""
        own, scaling, p = self.average, self.scaling, x.shape[1]
        z = (x - scaling.origin[:p] - scaling.means[stratum, :p]) @ scaling.whitener
        etas = np.array([_eta(member.bread.fit.links[0], z, stratum) for member in own.members])
        # No member may extrapolate further than their weighted median does.
        order, (low, high) = etas.argsort(axis=0), own.limits[..., 0]
        middle = (own.weights[order].cumsum(axis=0) >= 0.5).argmax(axis=0)
        median = np.take_along_axis(np.take_along_axis(etas, order, 0), middle[None], 0)
        means = np.array([etas.clip(np.minimum(median, low), np.maximum(median, high)), etas])
        if self.outcome.levels:
            means = expit(means) if etas.shape[2] == 1 else softmax(log_expit(means), axis=-1)
        figures = [np.tensordot(own.weights, means[0], 1)]
        if alpha is None:
            return figures
        errors = np.sqrt([_variances(member, z, stratum) for member in own.members])
        errors *= means[1] * (1 - means[1]) if self.outcome.levels else 1
        figures.append(np.tensordot(own.weights, errors, 1))
        for score in ndtri([alpha / 2, 1 - alpha / 2]) if own.law else ():
            logs = _eta(own.law.link, z, stratum).clip(*own.law.limits[..., 0])
            points = [np.interp(score, np.linspace(-4, 4, 81), each) for each in own.law.quantiles]
            scale = np.hypot(1.9 * np.exp(logs), figures[1])
            figures.append(max(abs(score) / 4, 1) * scale * points)
        return figures

    def _figures(self, rows: Observations, alpha: float | None = None) -> Array:
        strata = np.zeros(len(rows), int) if rows.strata is None else rows.strata
        parts = (self._in_stratum(alpha, rows.values[strata == k], k) for k in np.unique(strata))
        return np.concatenate([*parts], axis=1)[:, strata.argsort(kind="stable").argsort()]

    def _rescaled(self, values: Array, rows: Observations) -> Array:
        """Numbers were kept from passing 0, or either of two values."""
        outcome, scaling, p = self.outcome, self.scaling, rows.values.shape[1]
        if outcome.shortest:
            return _time(self._hazard, values + _ERRORS[self._hazard.error][0](0.5))
        if outcome.levels:
            return values
        centres = scaling.means[0 if rows.strata is None else rows.strata, p:] + scaling.origin[p:]
        values, lows, highs = values * scaling.spreads[p:] + centres, outcome.lows, outcome.highs
        positive = (lows > 0) & np.isinf(highs)
        least = np.where(positive, lows, 1.0)
        decayed = least * np.exp(np.clip(values / least - 1, -30, 0))
        floors = np.where((lows >= 0) | np.isfinite(highs), lows, -np.inf)
        return np.asarray(np.where(positive & (values < lows), decayed, values.clip(floors, highs)))

    def centre(self, rows: Observations) -> Array:
        return self._rescaled(self._figures(rows)[0], rows)

    def intervals(self, rows: Observations, alpha: float) -> list[Array]:
        mean, error, *new = self._figures(rows, alpha)
        clusters = self.average.members[0].n_clusters
        reach = stdtrit(clusters - 1 if clusters else 1e12, 1 - alpha / 2) * error
        if self.outcome.levels:
            inner = mean.clip(1e-12, 1 - 1e-12)
            ends = [expit(logit(inner) + sign * reach / (inner * (1 - inner))) for sign in (-1, 1)]
            return [mean, error, np.minimum(ends[0], mean), np.maximum(ends[1], mean)]
        if self.outcome.shortest:
            quantile = _ERRORS[self._hazard.error][0]
            gaps = [quantile(level) - quantile(0.5) for level in (alpha / 2, 1 - alpha / 2)]
            new = [np.sign(gap) * np.hypot(gap, reach) for gap in gaps]
            error = (self._rescaled(mean + error, rows) - self._rescaled(mean - error, rows)) / 2
        else:
            error = error * self.scaling.spreads[rows.values.shape[1] :]
        centre, *limits = (self._rescaled(mean + move, rows) for move in (0, -reach, reach, *new))
        return [centre, error, *limits]

    def _log_survival(self, rows: Observations, times: Array) -> Array:
        gaps = _transform(self._hazard, times) - self._figures(rows)[0]
        return np.asarray(_ERRORS[self._hazard.error][1](gaps))

    def survival(self, rows: Observations, times: Array, alpha: float | None) -> Array:
        if alpha is not None:
            raise NotAvailable("Survival curves saved by 0.2.0 have no intervals. Fit again.")
        return np.where(times > 0, np.exp(self._log_survival(rows, times.clip(1e-300))), 1.0)

    def residuals(self, rows: Observations) -> Array:
        y, count = rows.response, len(self.outcome.levels or ())
        if self.outcome.shortest:
            times = y[:, :1].clip(self.outcome.shortest)
            return np.asarray(y[:, 1:2] + self._log_survival(rows, times))
        if count:
            y = y == (1 if count == 2 else np.arange(count))
        return np.asarray(y - self.centre(rows))
