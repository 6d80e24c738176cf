"""Readers of the results that older versions saved."""

from dataclasses import dataclass, fields, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from invreg.core.arrays import Array
from invreg.core.later import Later
from invreg.core.saving import migrates, saved
from invreg.outcome import Outcome
from invreg.partial_linear.estimates import End, NestedFits
from invreg.partial_linear.estimators import LinesEstimator, SplineEstimator
from invreg.partial_linear.fitted import QUANTILES, CurveFit, GroupCurve, Lines, Spline
from invreg.partial_linear.lines.covariance import LineCovariances
from invreg.partial_linear.lines.fitting import set_aside
from invreg.partial_linear.lines.local import LocalFit, LocalLines
from invreg.partial_linear.lines.plain import covariances, gain_test, scales
from invreg.partial_linear.lines.selection import Choice
from invreg.partial_linear.model import PartialLinearAV
from invreg.partial_linear.results import PartialLinearAVResults
from invreg.sample.design import OFFSETS
from invreg.sample.local import LocalSample
from invreg.smooth.covariance import Covariance
from invreg.smooth.exponential import Exponential
from invreg.smooth.families import Family, Gaussian
from invreg.smooth.likelihood import Likelihood
from invreg.smooth.pieces import Basis
from invreg.stats.chisquare import hotelling

for _tag in (
    "local fit",
    "curve estimate",
    "curve estimates",
    "smooth estimate",
    "random intercept",
):
    migrates(_tag, until=2)(SimpleNamespace)
for _tag in ("local estimates", "local errors"):
    migrates(_tag, until=1)(SimpleNamespace)
migrates("curve covariances", until=2)(LineCovariances)


@saved("lines with a spline's errors")
@dataclass(frozen=True, eq=False)
class _Mixed(SplineEstimator):
    """The default of 0.2.0: the lines' coefficients and predictions, and the spline's inference."""

    lines: Lines

    @property
    def fit(self) -> CurveFit:
        return self.lines

    @property
    def tested(self) -> CurveFit:
        return self.fitted()

    def beside(self, lines: Lines) -> SplineEstimator:
        return replace(self, lines=lines)


@dataclass(frozen=True, eq=False)
class _OldLines(LocalLines):
    """These also held a family's working lines, and an absorbed factor's effects."""

    overall: Array | None = None
    level_effects: Array | None = None
    n_effects: int = 0

    @property
    def mean(self) -> Array:
        return super().mean if self.overall is None else self.overall


migrates("local lines", until=2)(_OldLines)


@migrates("family", until=2)
def _family(name: str, link: str, alpha: float | None) -> Family:
    return (
        Gaussian() if (name, link) == ("Gaussian", "Identity") else Exponential(name, link, alpha)
    )


@migrates("partial linear model", until=2)
def _model(sample: Any, family: Family | None = None, **state: Any) -> PartialLinearAV:
    outcome = Outcome(family or Gaussian(), 1, any(side in sample.sides for side in OFFSETS))
    if isinstance(sample, LocalSample):
        outcome = Outcome.learn(sample, outcome.family)
    return PartialLinearAV._from_state(sample, outcome=outcome, weights=None, **state)


def _local_fit(old: Any) -> LocalFit:
    return LocalFit(old.lines, old.columns, old.whitener, old.effects, old.ssr)


def _lines(old: Any, family: Family) -> Lines:
    fit, effects = _local_fit(old), old.lines.level_effects
    if effects is not None:  # Once the rows were gone, only the response's were kept.
        effects = effects[:, 0] if effects.shape[1] == 1 else effects @ fit.contrast
    df_resid = fit.df_resid - old.lines.n_effects
    return replace(fit.fitted, family=family, effects=effects, df_resid=df_resid)


def _moments(old: _OldLines, family: Family) -> LocalLines | None:
    if not isinstance(family, Gaussian) or old.overall is not None or old.level_effects is not None:
        return None
    return LocalLines(*(getattr(old, each.name) for each in fields(LocalLines)))


def _spline(lines: Lines, late: Array, old: Any) -> Spline:
    groups, df = [], []
    for space, gaps, middle, variance in zip(
        old.splines, old.gaps, old.middles, old.variances, strict=True
    ):
        # The rows' weights were not kept, so each piece counts the same.
        places = np.linspace(0, len(space.edges) - 1, 8 * len(space.edges))
        functions = Basis.of([space]).at(np.interp(places, range(len(space.edges)), space.edges))
        quantiles = np.interp(QUANTILES, [0.25, 0.75], middle)
        groups.append(GroupCurve(space, gaps, quantiles, variance, functions.T @ functions))
        df.append(variance.at(space.greville)[1])
    statistic, count, wishart = old.added
    scaled, df_denom = hotelling(statistic, count, max(wishart, count, 1))
    fit = lines.family, old.columns, old.means, old.params, 0.0, old.level_effects, lines.df_resid
    covariance = Covariance(old.covariance, np.concatenate([*df, old.df]))
    tests = {tuple(late.tolist()): (scaled, count, df_denom)}
    return Spline(*fit, tuple(groups), old.shown, old.heights, covariance, tests, [])


def _end(old: Any, fits: Any, n_tried: int) -> End:
    lines, robust = _lines(old.fit, fits.family or Gaussian()), fits.cov_type == "robust"
    scale = getattr(old.fit, "dispersion", None) or old.fit.ssr / lines.df_resid
    deviance, llf = old.likelihood or (old.fit.ssr, _local_fit(old.fit).likelihood.llf)
    likelihood = Later.known(Likelihood(deviance, old.fit.ssr, scale, llf))
    late = lines.columns[len(fits.start.fit.columns) :]
    fitted = old.smooth.settled(lambda smooth: _spline(lines, late, smooth))
    baseline = Later.refused("This fit is not of a survival time.")
    same, parallel = old.equality or [Later.refused("This fit has one curve, and no by=.")] * 2
    spline = likelihood, old.curvature, 1, baseline, fits.use_t, fitted, same, parallel
    linearity, most_df = old.curvature, fits.n_clusters - 1 if fits.n_clusters else None
    if robust and not most_df:
        linearity = Later.refused("These results were saved by an older version. Fit again.")
    n_tests = 1 if most_df else n_tried
    estimator = LinesEstimator(
        likelihood, linearity, n_tests, baseline, fits.use_t, lines, old.covariances, most_df
    )
    return End(estimator, _Mixed(*spline, lines) if robust else SplineEstimator(*spline), robust)


@migrates("partial linear results", until=2)
def _results(model: Any, estimates: Any, choice: Choice) -> PartialLinearAVResults:
    old, family = estimates, estimates.family or Gaussian()
    ends = [_end(end, old, choice.n_tried) for end in [old.start] * bool(old.added) + [old.end]]
    last = ends[-1].lines
    with_start = last.covariances.settled(
        lambda own: replace(own, with_start=old.level_covariances())
    )
    ends[-1] = replace(ends[-1], lines=replace(last, covariances=with_start))
    between = old.between.settled(lambda fits: tuple(_lines(fit, family) for fit in fits))
    moments = _moments(old.end.fit.lines, family)
    rest = old.end.total_squares, old.added, old.set_aside, old.cov_type, choice
    return PartialLinearAVResults._from_state(
        model, NestedFits(tuple(ends), between, moments, *rest)
    )


@migrates("partial linear results", until=1)
def _first_results(model: Any, estimates: Any, n_tried: int) -> PartialLinearAVResults:
    """Format 1 held the covariances' parts, and worked out the inference on each use."""
    old, fits = estimates, [_local_fit(estimates.start), _local_fit(estimates.end)]
    per_unit, middles = 1 / np.where(own := scales(fits[0].lines), own, np.inf)[:, :, None], []
    for errors in (old.errors[at] for at in (0, 2, 1)):
        cross = np.stack([errors.level_effects, errors.slope_effects], axis=1)
        local = np.concatenate([errors.own[:, :, None] * np.eye(2) * per_unit, cross], axis=2)
        middles.append((local * per_unit, errors.effects))
    found, gains = covariances(fits, middles), old.gains or [None]

    def end(at: int, fit: Any, moments: Any) -> Any:
        # Only the classical covariance of a level with its slope is known.
        own = found[at] if old.cov_type == "nonrobust" else replace(found[at], lines=None)
        figures = {
            "covariances": Later.known(own),
            "curvature": Later.known(gain_test(fits[at], moments)),
        }
        lacking: dict[str, Any] = {"likelihood": None, "smooth": Later(None), "equality": ()}
        return SimpleNamespace(fit=fit, total_squares=fit.lines.total_squares, **figures, **lacking)

    vars(old).update(
        start=end(0, old.start, gains[0]),
        end=end(1, old.end, gains[-1]),
        level_covariances=lambda: found[1].with_start,
        between=Later.known(()),
        added=model.added if fits[1].rank > fits[0].rank else [],
        set_aside=set_aside(model.sample, fits[1].columns, fits[1].lines),
        family=None,
        n_clusters=0,
    )
    return _results(model, old, Choice(n_tried))
