"""The lines on the engine: those of a family, or beside an absorbed factor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from invreg.core.arrays import Array
from invreg.partial_linear.fitted import Lines, Wald, interpolation, path_points
from invreg.partial_linear.lines.covariance import LineCovariances, Sandwich, Way, wald
from invreg.partial_linear.lines.local import LocalLines
from invreg.partial_linear.problem import (
    SPANNED,
    Problem,
    Solved,
    column_lengths,
    independent_columns,
)
from invreg.partial_linear.spline.gains import Gain, widened
from invreg.partial_linear.terms import z_name
from invreg.smooth.families import Family
from invreg.smooth.fit import Equations, Fit
from invreg.smooth.likelihood import Likelihood
from invreg.smooth.linear import LinearPredictor
from invreg.smooth.observations import Observations
from invreg.smooth.pieces import Basis, SplineSpace
from invreg.smooth.scores import Scorer, joined
from invreg.smooth.units import ByCluster, UnitSums

MOST_SUBSETS = 1000
"""Here the lines' cross-products are one dense matrix."""
_FORESEEN = 1e-5
"""A path's error, relative to its whole movement, that one more doubling of the fits squares."""


class UnidentifiedError(ValueError):
    """The rows cannot determine these lines, and might determine fewer."""


@dataclass(frozen=True, eq=False)
class SolvedLines:
    """A `LinesFit` on the engine. Its lists have one item."""

    problem: Problem
    plain: LocalLines
    """The same subsets' lines by least squares, which give their centres."""
    found: Solved
    late: Array
    """The added columns."""

    @staticmethod
    def of(
        problem: Problem,
        plain: LocalLines,
        columns: Array,
        late: Array,
        near: LinearPredictor | None,
    ) -> "SolvedLines":
        """Fit the lines, and those `columns` that add to them. `near` is a fit to start from."""
        if len(plain.subsets) > MOST_SUBSETS:
            raise ValueError(
                f"With family= or absorb= there can be {MOST_SUBSETS:,} subsets, and this "
                f"partition has {len(plain.subsets):,}. Ask for fewer."
            )
        basis = Basis.of_lines(plain.subsets, plain.centers)
        found = problem.solve_exactly(problem.flat(basis, columns, problem.prior()), near)
        if not problem.n_levels:
            return SolvedLines(problem, plain, found, late)
        own = slice(basis.size)
        lengths = column_lengths(found.equations)[own]
        if (
            np.linalg.eigvalsh(found.equations.gram[own, own] / np.outer(lengths, lengths))[0]
            < SPANNED
        ):
            raise UnidentifiedError(
                f"The absorbed factor imitates part of the curve: '{z_name(problem.sample)}' must "
                "vary within its levels, and across each cut point. Use fewer subsets, or absorb "
                "a coarser factor."
            )
        if len(kept := independent_columns(found.equations)) < len(columns):
            found = problem.solve(problem.flat(basis, kept, 0.0))
        return SolvedLines(problem, plain, found, late)

    @cached_property
    def fitted(self) -> Lines:
        own, plain, problem = self.found.estimate, self.plain, self.problem
        basis, columns = Basis.of_lines(plain.subsets, plain.centers), np.asarray(own.columns) - 1
        heights, params = np.split(own.coefficients, [basis.size])
        levels, slopes = basis.expand(heights[:, None]).reshape(-1, 2).T
        count = len(own.coefficients) - (own.anchor is not None) + problem.n_effects
        terms = problem.named(self.found), columns, np.asarray(own.origin), params, own.base
        effects, df = problem.effects(self.found, own.coefficients), plain.nobs - count
        slopes = slopes / basis.pieces.halves
        return Lines(*terms, effects, df, plain.subsets, plain.centers, levels, slopes)

    @cached_property
    def likelihood(self) -> Likelihood:
        return self.problem.likelihood(self.fitted)

    def path_from(self, start: "SolvedLines") -> tuple[Lines, ...]:
        """Refit at Chebyshev's points with λWγ as an offset, and double their number until the
        last ones hold no surprise."""
        first, end = start.found.estimate, self.fitted
        size, late = len(first.coefficients), slice(len(start.fitted.columns), None)
        added = LinearPredictor(
            None, 1 + end.columns[late], end.params[late], origin=end.means[late]
        )
        units, of_added = np.split(column_lengths(self.found.equations), [size])
        known, found = np.array([first.coefficients, self.found.estimate.coefficients[:size]]), {}
        for count in (3, 5, 9, 17, 33, 65):
            lambdas = path_points(count)[1::2]
            guesses = interpolation(len(known), lambdas) @ known
            for value, guess in zip(lambdas, guesses, strict=True):
                held = replace(added, coefficients=value * added.coefficients)
                found[value] = self.problem.solve_exactly(
                    replace(first, coefficients=guess, held=held)
                )
            solved = np.array([found[value].estimate.coefficients for value in lambdas])
            known = np.insert(known, np.arange(1, len(known)), solved, axis=0)
            movement = (np.ptp(known, axis=0) * units).max() + abs(added.coefficients) @ of_added
            if count > 3 and abs((solved - guesses) * units).max() <= _FORESEEN * movement:
                break

        def with_added(value: float) -> Lines:
            own = replace(start, found=found[value]).fitted
            params = np.append(own.params, value * added.coefficients)
            return replace(own, columns=end.columns, means=end.means, params=params)

        return tuple(map(with_added, sorted(found)))

    def _at_estimate(self, family: Family) -> Solved:
        return Fit(Equations.at(self.found.estimate, family, self.problem.rows), np.empty(0))

    @cached_property
    def _expected(self) -> Solved:
        return self._at_estimate(self.found.family.held())

    @cached_property
    def _observed(self) -> Solved:
        """statsmodels' sandwiches take the observed information."""
        return self._at_estimate(self.found.family.observed())

    @property
    def _scale(self) -> float:
        return self.likelihood.scale / self.problem.outcome.size

    def _covariances(self, found: Solved, whole: Array) -> list[LineCovariances]:
        lines, basis = self.fitted, self.fitted.curve[0]
        curve, linear = slice(basis.size), slice(basis.size, None)
        both = np.hstack([basis.quadratic(whole[curve, curve]), basis.expand(whole[curve, linear])])
        blocks, halves = both.reshape(len(lines.subsets), 2, -1), basis.pieces.halves[:, None]
        blocks[:, 1] /= halves
        blocks[:, :, 1] /= halves
        late = basis.size + np.flatnonzero(np.isin(lines.columns, self.late))
        white = np.linalg.inv(np.linalg.cholesky(found.inverse[np.ix_(late, late)]))
        covariance = white @ whole[np.ix_(late, late)] @ white.T
        added = wald(white @ found.predictor.coefficients[late], covariance, found.dispersion)
        own = LineCovariances.of(blocks, whole[linear, linear], lines.means, added)
        return [own if found.predictor.anchor is None else replace(own, whole=whole)]

    def classical(self, scale: float | None = None) -> list[LineCovariances]:
        return self._covariances(self._expected, (scale or self._scale) * self._expected.inverse)

    def _reduce(self, function: Callable[..., Any], *arguments: Any) -> Any:
        found = self._observed
        scorer = Scorer.of(found.equations, found.inverse, 0 * found.step)
        return self.problem.rows.reduce(partial(function, scorer, *arguments))

    def _around(self, middle: Any) -> list[LineCovariances]:
        return self._covariances(found := self._observed, found.inverse @ middle @ found.inverse)

    def sandwich(self, kind: Sandwich) -> list[LineCovariances]:
        ratio = self.plain.nobs / self.fitted.df_resid
        return self._around(self._reduce(_sandwich_sums, kind, self._scale, ratio).middle)

    def clustered(self, ways: list[Way], shared: bool = False) -> list[LineCovariances]:
        each = zip(
            ways, self._reduce(_cluster_sums, [way.codes for way in ways], shared), strict=True
        )
        df = self.fitted.df_resid
        return self._around(sum(way.factor(len(own.sums), df) * own.square for way, own in each))

    def curvature(self, robust: bool) -> Wald:
        problem, lines, whole = self.problem, self.fitted, self.plain.subsets.whole()
        found, basis = self._observed if robust else self._expected, lines.curve[0]
        spaces = map(SplineSpace, np.column_stack([whole.lows, whole.highs]), whole.sloped * 1)
        line = Basis.of(list(spaces), basis.pieces)
        larger, tested = widened(problem.flat(line, lines.columns, problem.prior()), basis)
        larger = larger.moved(np.append(np.zeros(line.size), found.predictor.coefficients))
        gain = Gain.of(Equations.at(larger, found.family, problem.rows), tested)
        if robust:
            return gain.robust(problem.rows, np.inf)
        df = np.inf if lines.family.nominal_dispersion else lines.df_resid
        return gain.statistic / self._scale, gain.whitener.shape[1], df


def _sandwich_sums(
    scorer: Scorer, kind: Sandwich, scale: float, ratio: float, rows: Observations
) -> UnitSums:
    parts, each = scorer(rows), rows.each_weight
    leverage = np.sum([part.leverage for part in parts], axis=0)
    scores = [kind.scores(p.scores, leverage, p.information * scale / each, ratio) for p in parts]
    return UnitSums.of(rows, *joined(parts, scores))


def _cluster_sums(
    scorer: Scorer, ways: Sequence[Any], shared: bool, rows: Observations
) -> tuple[ByCluster, ...]:
    parts = scorer(rows)
    design, scores = joined(parts, [part.information if shared else part.scores for part in parts])
    return tuple(ByCluster.of(way(rows), design, rows.case_weights * scores) for way in ways)
