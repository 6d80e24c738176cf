"""Fitting the lines without and with the added terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from invreg.ares.added import check_margins, spanned_error
from invreg.core.arrays import Array
from invreg.core.rank import span
from invreg.core.subsets import CutRule, Subsets
from invreg.partial_linear.fitted import Lines
from invreg.partial_linear.lines import selection
from invreg.partial_linear.lines.covariance import LinesFit
from invreg.partial_linear.lines.local import LocalFit, LocalLines
from invreg.partial_linear.lines.plain import PlainLines
from invreg.partial_linear.lines.selection import Choice
from invreg.partial_linear.lines.solved import SolvedLines, UnidentifiedError
from invreg.partial_linear.problem import Problem
from invreg.partial_linear.spline.fitting import Splines
from invreg.partial_linear.terms import column_names, linear_sides, linear_terms, z_name
from invreg.sample.local import Sample
from invreg.smooth.linear import LinearPredictor


@dataclass(frozen=True, eq=False)
class NestedLines:
    """One fit, or two of which the second has the added terms."""

    plain: LocalLines
    ends: Sequence[LinesFit]
    together: Sequence[LinesFit]
    """The same, as few as one pass for their covariances can serve."""
    choice: Choice

    @staticmethod
    def of(
        problem: Problem,
        plain: LocalLines,
        added: Sequence[str],
        choice: Choice,
        near: LinearPredictor | None = None,
    ) -> "NestedLines":
        columns, late = _column_order(problem.sample, added)
        fit, rows = LocalFit.of(plain, columns), partial(problem.plain_rows, "A robust covariance")
        _check_rows(problem, plain.subsets, fit.rank * (not problem.n_levels))
        end = None if problem.is_plain else SolvedLines.of(problem, plain, fit.columns, late, near)
        columns = fit.columns if end is None else end.fitted.columns
        _check_rows(problem, plain.subsets, len(columns))
        for term in linear_terms(problem.sample):
            if term.name in added and not np.isin(columns, term.columns).any():
                also = " and the absorbed factor" * bool(problem.n_levels)
                raise spanned_error(
                    term.name, f" and of the lines in {z_name(problem.sample)}{also}"
                )
        early = [columns[~np.isin(columns, late)]] * bool(added)
        if end is None:
            fits = [*(fit.leading(len(own)) for own in early), fit]
            ends = [PlainLines([own], rows) for own in fits]
            return NestedLines(plain, ends, [PlainLines(fits, rows)], choice)
        solved = [*(SolvedLines.of(problem, plain, own, late, None) for own in early), end]
        return NestedLines(plain, solved, solved, choice)

    def between(self) -> tuple[Lines, ...]:
        """The fits from which the path is interpolated. Least squares is linear in λ."""
        start, end = self.ends[0], self.ends[-1]
        if start is end or not isinstance(end, SolvedLines) or end.problem.is_least_squares:
            return ()
        return end.path_from(start)  # type: ignore[arg-type]


def cut_lines(splines: Splines, cut: CutRule | Subsets, added: Sequence[str]) -> NestedLines:
    """Cut z and fit the lines. A choice passes over those that an absorbed factor imitates."""
    problem = splines.problem
    selection.check_outcomes(problem)
    if not isinstance(cut, CutRule) or not cut.is_open:
        subsets, choice = selection.given_subsets(problem, cut)
        return NestedLines.of(problem, problem.lines(subsets), added, choice)
    columns, late = _column_order(problem.sample, added)
    columns = LocalFit.of(problem.straight, columns).columns
    _check_rows(problem, problem.straight.subsets, len(columns))
    spline = splines(columns, columns[np.isin(columns, late)])
    tried = selection.ranked_subsets(problem, cut, spline, splines.most_functions / 2)
    choice = Choice(len(tried))
    while True:
        try:
            return NestedLines.of(problem, problem.lines(tried[0]), added, choice, spline.predictor)
        except UnidentifiedError:
            if not (tried := [subsets for subsets in tried if len(subsets) < len(tried[0])]):
                raise


def _column_order(sample: Sample, added: Sequence[str]) -> tuple[Array, Array]:
    """Return all the columns, and those of the terms named in `added`, which come last."""
    every, sides = linear_terms(sample), [sample.sides[side] for side in linear_sides(sample)]
    last, first = ([t for t in every if (t.name in added) == late] for late in (True, False))
    check_margins(last, first, {f.expression.name for s in sides for f in s.factors if f.levels})
    early, late = ([column for term in own for column in term.columns] for own in (first, last))
    return np.array(early + late, int), np.array(late, int)


def _check_rows(problem: Problem, subsets: Subsets, rank: int) -> None:
    if problem.sample.nobs <= subsets.n_params + problem.n_effects + rank:
        absorbed = f", {problem.n_effects:,} absorbed effects" * bool(problem.n_levels)
        raise UnidentifiedError(
            f"There are too few rows: {problem.sample.nobs:,}, for {subsets.n_params:,} levels and "
            f"slopes{absorbed} and {len(column_names(problem.sample)):,} linear columns. Use "
            "fewer subsets or fewer terms."
        )


def set_aside(sample: Sample, columns: Array, plain: LocalLines) -> dict[str, list[str]]:
    """Name the columns that a fit has left out."""
    kept, names, aside = set(columns.tolist()), column_names(sample), {}
    for term in (term for term in linear_terms(sample) if not kept.issuperset(term.columns)):
        # A term's own redundancy, such as cr() spanning the constant, is no news.
        own = span(plain.total_root[:, term.columns], plain.noise[term.columns]).kept
        every = (own + term.columns.start).tolist() or term.columns
        aside[term.name] = [names[column] for column in every if column not in kept]
    return aside
