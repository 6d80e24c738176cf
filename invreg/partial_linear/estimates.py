"""The two ends of a path: the fits without and with the added terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import starmap

import numpy as np

from invreg.core.arrays import Array
from invreg.core.later import Later
from invreg.core.saving import saved
from invreg.core.subsets import CutRule, Subsets
from invreg.partial_linear.estimators import Estimator, LinesEstimator, SplineEstimator
from invreg.partial_linear.fitted import Lines
from invreg.partial_linear.lines.covariance import (
    INDEPENDENT,
    Clustered,
    LinesFit,
    check_cov_type,
    curvature,
    floored,
)
from invreg.partial_linear.lines.fitting import NestedLines, cut_lines, set_aside
from invreg.partial_linear.lines.local import LocalLines
from invreg.partial_linear.lines.selection import Choice
from invreg.partial_linear.spline import gains
from invreg.partial_linear.spline.fitting import Splines
from invreg.sample.local import Sample


@saved("end of a path")
@dataclass(frozen=True, eq=False)
class End:
    """Both estimators of one model."""

    lines: LinesEstimator
    spline: SplineEstimator
    reports_spline: bool

    @property
    def reported(self) -> Estimator:
        return self.spline if self.reports_spline else self.lines


@saved("nested fits")
@dataclass(frozen=True, eq=False)
class NestedFits:
    """Nested fits on the same rows."""

    ends: tuple[End, ...]
    """Without and with the added terms; or one, if there are none."""
    between: Later[tuple[Lines, ...]]
    """The fits between them, from which the path is interpolated."""
    moments: LocalLines | None
    """For plain least squares: every column's lines, from which other paths follow."""
    total_squares: float
    added: list[str]
    """The terms by which the two differ."""
    set_aside: dict[str, list[str]]
    """For each term that has them, the columns that add nothing."""
    cov_type: str
    choice: Choice

    @property
    def end(self) -> End:
        return self.ends[-1]

    @property
    def added_columns(self) -> Array:
        return self.end.lines.fit.columns[len(self.ends[0].lines.fit.columns) :]

    @property
    def path(self) -> list[Lines]:
        return [self.ends[0].lines.fit, *self.between(), self.end.lines.fit]

    def only(self, end: End) -> "NestedFits":
        """Return one of the ends as a fit with no added terms."""
        return replace(self, ends=(end,), between=Later.known(()), added=[])

    def of_lines(self, sample: Sample) -> "NestedFits":
        """Return the same fits, to be reported by their lines."""
        ends = tuple(replace(end, reports_spline=False) for end in self.ends)
        return replace(self, ends=ends, cov_type=_of_lines(self.cov_type, sample))

    def rejoined(self, splines: Splines) -> "NestedFits":
        """Let a spline that was not kept come from a model's rows, if it has any."""

        def rejoin(end: End) -> End:
            if not end.spline.fitted.is_lost:
                return end
            columns = end.lines.fit.columns
            fitted = Later(partial(splines, columns, columns[:0]), optional=True)
            return replace(end, spline=replace(end.spline, fitted=fitted))

        return replace(self, ends=tuple(map(rejoin, self.ends)))

    def level_errors(self, first: Array | float, last: Array | float, at_means: bool) -> Array:
        """The standard errors of `first` × the start's levels + `last` × the end's."""
        shares = np.stack([np.square(first), 2 * first * last, np.square(last)], axis=-1)
        start, end = self.ends[0].lines.covariances(), self.end.lines.covariances()
        between = end.with_start
        if between is None or start is end:  # A perfect correlation errs on the wide side.
            between = np.sqrt(start.levels * end.levels)
        parts = np.stack([start.levels, between, end.levels])
        return np.asarray(np.sqrt((shares @ parts[:, int(at_means)]).clip(0)))


def _of_lines(cov_type: str, sample: Sample) -> str:
    """The lines' own covariance under a `cov_type`."""
    return {"robust": "cluster" if sample.n_clusters else "HC3"}.get(cov_type, cov_type)


def estimate(
    splines: Splines,
    cut: CutRule | Subsets | LocalLines,
    added: Sequence[str],
    cov_type: str = "robust",
    use_t: bool | None = None,
) -> NestedFits:
    """Fit the lines without and with the terms named in `added`. All else waits for its use."""
    problem, sample = splines.problem, splines.problem.sample
    cov_type = check_cov_type(cov_type, sample)
    by_spline = _of_lines(cov_type, sample) != cov_type
    if use_t is None:
        use_t = by_spline or (cov_type == "nonrobust" and problem.is_least_squares)
    if isinstance(cut, LocalLines):
        nested = NestedLines.of(problem, cut, added, Choice())
    else:
        nested = cut_lines(splines, cut, added)
    kind = INDEPENDENT.get(_of_lines(cov_type, sample))
    every = Later(
        lambda: [c for own in nested.together for c in (kind or Clustered(sample)).of(own)]
    )
    if not by_spline:
        every()

    def end(at: int, fit: LinesFit) -> End:
        columns, n_early = fit.fitted.columns, len(nested.ends[0].fitted.columns)
        spline = _spline_estimator(splines, columns, columns[n_early:], bool(use_t), by_spline)
        covariances, linearity = Later(lambda: every()[at]), spline.linearity
        if kind is not None:
            linearity = Later(partial(curvature, kind, fit))
        elif by_spline:
            covariances = Later(lambda: floored(every()[at], fit, spline.fitted()))
        else:  # Clustered lines have no test of their own.
            linearity = Later(partial(gains.curvature, problem, columns))
        counts = [count for count in (sample.n_clusters, sample.n_crossed) if count]
        lines = LinesEstimator(
            Later(lambda: fit.likelihood),
            linearity,
            nested.choice.n_tried if kind else 1,
            Later(partial(problem.baseline, fit.fitted)),
            bool(use_t),
            fit.fitted,
            covariances,
            min(counts) - 1 if counts else None,
        )
        return End(lines, spline, by_spline)

    ends, plain = tuple(starmap(end, enumerate(nested.ends))), nested.plain
    aside = set_aside(sample, ends[-1].lines.fit.columns, plain)
    figures = plain if problem.is_plain else None, plain.total_squares, list(added), aside
    return NestedFits(ends, Later(nested.between), *figures, cov_type, nested.choice)


def _spline_estimator(
    splines: Splines, columns: Array, late: Array, use_t: bool, reported: bool
) -> SplineEstimator:
    """Unless it is `reported`, it needs only its curve and the tests of the groups' equality."""
    problem, fitted = splines.problem, partial(splines, columns, late)
    own = Later(fitted, optional=not reported)
    likelihood, linearity, baseline = Later(None), Later(None), Later(None)  # type: ignore[var-annotated]
    if reported:
        likelihood = Later(lambda: problem.likelihood(own()))
        linearity = Later(partial(gains.curvature, problem, columns))
        baseline = Later(lambda: problem.baseline(own()))
    same, parallel = (Later(partial(gains.inequality, problem, fitted, p)) for p in (False, True))
    return SplineEstimator(likelihood, linearity, 1, baseline, use_t, own, same, parallel)
