"""Fitting the spline on the engine: a pilot on the richest rung, and then the chosen knots."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from invreg.core.arrays import Array
from invreg.partial_linear.fitted import QUANTILES, GroupCurve, Spline, Wald
from invreg.partial_linear.knots import SPARE, Group
from invreg.partial_linear.problem import (
    Problem,
    Solved,
    beyond_fit,
    independent_columns,
    is_exact,
    uncentred,
)
from invreg.partial_linear.spline.choice import Target
from invreg.partial_linear.spline.covariance import Errors
from invreg.partial_linear.spline.gains import Gain
from invreg.partial_linear.spline.residuals import Residuals
from invreg.partial_linear.spline.smoothing import posterior
from invreg.partial_linear.terms import curved_terms
from invreg.partial_linear.variances import LocalVariance
from invreg.smooth.covariance import Covariance
from invreg.smooth.design import Design
from invreg.smooth.families import Family
from invreg.smooth.fit import Equations, Fit
from invreg.smooth.observations import Observations
from invreg.smooth.pieces import Basis, Pieces, SplineSpace
from invreg.smooth.units import ByCluster


class Splines:
    """The splines that have been fitted to a problem. They do not depend on the partition."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._fitted: dict[tuple[tuple[int, ...], ...], Spline] = {}

    def __call__(self, columns: Array, added: Array) -> Spline:
        """Fit the spline and some columns, and test those that are `added`."""
        key = tuple(columns.tolist()), tuple(added.tolist())
        if key not in self._fitted:
            curved = (tuple(term.columns) for term in curved_terms(self.problem.sample))
            self._fitted[key] = _estimate(self.problem, *self._solve(columns), [key[1], *curved])
        return self._fitted[key]

    @cached_property
    def _ladders(self) -> list[list[SplineSpace]]:
        return [group.ladder() for group in self.problem.groups]

    @cached_property
    def _coarsest(self) -> Basis:
        return Basis.of([ladder[: SPARE + 1][-1] for ladder in self._ladders])

    @cached_property
    def most_functions(self) -> float:
        """The size of a group's curve that takes half the variation of the clusters' means.

        Where z hardly varies within clusters, a richer curve would follow their errors.
        """
        problem, basis = self.problem, self._coarsest
        if not problem.sample.n_clusters:
            return np.inf
        products, *ways = problem.rows.reduce(partial(_cluster_sums, basis))
        # The B-splines add up to 1, so a cluster's sums add up to its weight.
        between = ((way.sums.T / way.sums.sum(axis=1)) @ way.sums for way in ways)
        taken = [
            np.linalg.lstsq(basis.gram(products), own, rcond=None)[0].trace() for own in between
        ]
        share = max(own / len(way.sums) for own, way in zip(taken, ways, strict=True))
        return float(basis.size / 2 / share / problem.n_groups)

    def _solve(self, columns: Array) -> tuple[Solved, list[SplineSpace], Sequence[LocalVariance]]:
        problem, most, coarse = self.problem, self.most_functions, None
        prior = problem.prior()
        ladders = [
            own[: SPARE + 1] + [spline for spline in own[SPARE + 1 :] if spline.size <= most]
            for own in self._ladders
        ]
        if not problem.is_least_squares:
            coarse = problem.solve(problem.flat(self._coarsest, columns, prior))
            prior = problem.prior(coarse.dispersion)
        start = problem.flat(Basis.of([ladder[-1] for ladder in ladders]), columns, prior)
        if coarse is None:
            pilot = problem.solve(start)
            prior = problem.prior(pilot.dispersion)
        else:  # A family's pilot is one step from its coarsest spline.
            equations = Equations.at(beyond_fit(start, coarse), coarse.family.held(), problem.rows)
            pilot = Fit(equations, np.empty(0), np.inf)
        splines, variances = self._choose(pilot, ladders, prior)
        basis = Basis.of(splines)
        found = problem.solve(
            problem.flat(basis, columns, prior), coarse.estimate if coarse else None
        )
        if len(kept := independent_columns(found.equations)) < len(columns):
            found = problem.solve(problem.flat(basis, kept, prior), found.estimate)
        return found, splines, variances

    def _choose(
        self, pilot: Solved, ladders: Sequence[Sequence[SplineSpace]], prior: float
    ) -> tuple[list[SplineSpace], Sequence[LocalVariance]]:
        """Read the pilot's residuals, and choose each group's spline."""
        groups, estimate = self.problem.groups, pilot.estimate
        every = [
            [SplineSpace(g.fine_edges(), 0), *own] for g, own in zip(groups, ladders, strict=True)
        ]
        residuals = Residuals.of(self.problem, pilot, Pieces.holding(every))
        parts = [(estimate, [ladder[-1] for ladder in ladders])]
        if estimate.held is not None:
            parts.append((estimate.held, [ladder[: SPARE + 1][-1] for ladder in ladders]))
        curves: Any = sum(
            Basis.of(splines, residuals.pieces).expand(part.coefficients[: part.term.size, None])
            for part, splines in parts
        )
        least = 1e-24 * pilot.equations.squares / pilot.equations.nobs + 1e-200
        targets = (Target.of(residuals, curves, at, prior, least) for at in range(len(groups)))
        limits = (min(self.most_functions, group.most_functions) for group in groups)
        return list(map(Target.choose, targets, ladders, limits)), residuals.variances


def _cluster_sums(basis: Basis, rows: Observations) -> tuple[Any, ...]:
    design = Design(basis, *basis.pieces.powers(rows.values[:, 0], rows.strata), rows.values[:, :0])
    ways = (codes for codes in (rows.clusters, rows.crossed) if codes is not None)
    within = (ByCluster.of(codes, design, rows.case_weights) for codes in ways)
    return design.products(rows.case_weights)[0], *within


def _group_curve(
    group: Group, space: SplineSpace, variance: LocalVariance, gram: Array
) -> GroupCurve:
    """The subsets are the B-splines' supports, or the values of z if each has its own height."""
    values = group.values
    if space.size == values.n_distinct:
        functions = Basis.of([space]).at(values.values)
        gram = np.linalg.solve(functions.T, gram)
    return GroupCurve(space, values.gaps, values.quantiles(QUANTILES), variance, gram)


def _estimate(
    problem: Problem,
    found: Solved,
    splines: Sequence[SplineSpace],
    variances: Sequence[LocalVariance],
    tested: Sequence[tuple[int, ...]],
) -> Spline:
    """`tested` are the added columns, and then those of each ``s()``."""
    raw, gram = found.estimate, uncentred(found.equations)
    columns, size = np.asarray(raw.columns) - 1, raw.term.size
    curve_df = [own.at(space.greville)[1] for own, space in zip(variances, splines, strict=True)]
    curved = np.isin(columns, [column for own in tested[1:] for column in own])
    errors = Errors.of(problem, found, variances, np.concatenate(curve_df), curved)
    unsmoothed, params = np.split(raw.coefficients, [size])
    heights, groups, start = unsmoothed.copy(), [], 0
    smoother, bias = np.eye(len(gram)), np.zeros(gram.shape)
    for group, space, variance in zip(problem.groups, splines, variances, strict=True):
        own = slice(start, start := start + space.size)
        groups.append(_group_curve(group, space, variance, gram[own, own]))
        given = unsmoothed[own] + raw.base * (not problem.is_least_squares)
        smooth = posterior(groups[-1], given, errors.own[own, own], found.family)
        heights[own] += smooth.heights - given
        smoother[own, own], bias[own, own] = smooth.smoother, smooth.bias
    smoothed = errors.every.of(smoother)
    smoothed = replace(smoothed, matrix=smoothed.matrix + bias)
    heights, family, effects = _levelled(problem, found, splines, heights)
    df = float(smoother.trace()) + problem.n_effects - (raw.anchor is not None)
    places = {own: size + np.flatnonzero(np.isin(columns, own)) for own in tested}
    tests = {own: _test(problem, found, errors.every, at) for own, at in places.items()}
    fit = family, columns, np.asarray(raw.origin), params, raw.base, effects
    curves = tuple(groups), heights, unsmoothed, errors.every
    df_resid = max(problem.sample.nobs - df, 1)
    return Spline(*fit, df_resid, *curves, tests, errors.intercepts, smoothed)


def _levelled(
    problem: Problem, found: Solved, splines: Sequence[SplineSpace], heights: Array
) -> tuple[Array, Family, Array | None]:
    """Refit each group's constant around smoothed heights, so that its residuals add up to 0.

    Return the heights, the family, and an absorbed factor's effects.
    """
    raw, size = found.estimate, len(heights)
    members = np.eye(len(splines)).repeat([space.size for space in splines], axis=0)
    unsmoothed, params = np.split(raw.coefficients, [size])
    if problem.is_least_squares:
        sums = members.T @ found.equations.gram[:size, :size]
        heights = heights + members @ np.linalg.solve(sums @ members, sums @ (unsmoothed - heights))
        effects = problem.effects(found, np.append(heights, params))
        return heights, problem.named(found), effects
    if raw.anchor is not None:  # A baseline hazard takes the constant that the groups share.
        heights = heights - raw.anchor @ heights / raw.anchor.sum()
        if len(splines) == 1:
            return heights, problem.named(found), None
    smoothed = replace(raw, coefficients=np.append(heights, params))
    constants = problem.flat(Basis.of([space.polynomial(0) for space in splines]), [], 0.0)
    try:
        level = problem.solve(replace(constants, base=0.0, held=smoothed))
    except ValueError:  # Smoothing has carried a mean out of the link's range.
        return unsmoothed, problem.named(found), None
    return heights + members @ level.estimate.coefficients, problem.named(level), None


def _test(problem: Problem, found: Solved, covariance: Covariance, positions: Array) -> Wald:
    """Test that the coefficients at some positions are 0: one by its t, and more by their gain.

    Wald's test of several would need a variance for each direction, where some rest on a few rows.
    """
    if not len(positions):
        return np.nan, 0, np.inf
    own = covariance.take(positions)
    squares = found.estimate.coefficients[positions] ** 2 / (own.matrix.diagonal() + 1e-300)
    if is_exact(found):
        return np.inf if squares.max() > 1 else np.nan, len(positions), np.inf
    if len(positions) == 1:
        return float(squares[0]), 1, float(own.df[0])
    return Gain.of(found.equations, positions).robust(problem.rows)
