"""Outliers: rows far out in a column, or far from a fit of the others."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import ndtr

from invreg.core.arrays import Array
from invreg.core.cases import group_members
from invreg.forward.problem import Forward
from invreg.forward.solution import Solution
from invreg.reduction.common.rule import Rule
from invreg.reduction.common.target import FEWEST_IN_GROUP, Target, forward_of
from invreg.sample.local import LocalSample
from invreg.smooth.families import Classes, Family, Gaussian
from invreg.smooth.observations import Observations

FAR = 10.0
"""A predictor is far out by so many lengths of its middle 80%. Boston's crime rate reaches 7. A
row is suspect from one length, which is 3.8 standard deviations from a normal column's mean."""
_TAIL, _SUSPECT_TAIL = 3e-5, 2e-3
"""A row is set aside if its response lies in so small a tail: 4 and 3 standard deviations."""
_SPOILED = 0.2
"""The share of a predictor's suspects that may misfit before all of them are set aside."""
_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class Fences:
    """The middle 80% of each column, as strata × columns."""

    lows: Array
    medians: Array
    highs: Array

    @staticmethod
    def of(columns: Array, strata: Array | None, n_strata: int) -> "Fences":
        """Each stratum is measured from its median. A column that is mostly one value, such as a
        rare level of a factor, gets no fences."""
        codes = np.zeros(len(columns), np.intp) if strata is None else strata
        parts = (columns[rows] if len(rows) else columns for rows in group_members(codes, n_strata))
        medians = np.array([np.median(part, axis=0) for part in parts])
        low, high = np.quantile(columns - medians[codes], [0.1, 0.9], axis=0)
        widen = np.where(high - low > 1e-11 * columns.std(axis=0), 0, 1e100)
        return Fences(medians + low - widen, medians, medians + high + widen)

    def excess(self, columns: Array, strata: Array | None) -> Array:
        """How far each value lies beyond its fences, in lengths of the range between them."""
        low, high = (end if strata is None else end[strata] for end in (self.lows, self.highs))
        return np.asarray(np.maximum(low - columns, columns - high).clip(0) / (high - low))


def _screened(family: Family, rows: Observations) -> Array:
    """The predictors, and any response of least squares, less its offset."""
    if not isinstance(family, Gaussian):
        return rows.values
    return np.hstack([rows.values, rows.response - rows.with_offset(np.zeros((len(rows), 1)))])


def _tails(solution: Solution, rows: Observations) -> Array:
    """The probability of a response so far out, to its own side, given the predictors."""
    model, found, family = solution.model, solution.fit, solution.fit.family.held()
    rule = Rule.of(solution)
    rows, fitted = rule.read(rows), solution.data.sample(model.features)
    means = family.mean(eta := model.mean.eta(rows))
    if isinstance(family, Classes):
        return np.asarray(1 - abs(family.expected(rows) - means).max(axis=1))
    if rule.baseline is not None:
        event = rows.response[:, 1]
        later = np.exp(rule.residuals(rows)[:, 0] - event)
        # The first events come before the baseline of the other rows has any hazard.
        return np.asarray(np.where((event > 0) & (later < 1), np.minimum(later, 1 - later), later))
    if solution.errors is None:
        precisions = 1 if rows.precisions is None else rows.precisions
        squares = np.nan_to_num(family.misfit(rows, eta), nan=np.inf) * precisions
        return np.asarray(ndtr(-np.sqrt(squares[:, 0].clip(0) / found.dispersion)))
    # Where counts are nearly all 0, a 1 is many local deviations away, and yet no gross error.
    usual = np.quantile(abs(fitted.response - model.mean.eta(fitted)), 0.9, axis=0) / 1.645
    deviations = np.maximum(
        solution.errors.deviation(rows), usual + 1e-9 * rows.response.std(axis=0)
    )
    return np.asarray(ndtr(-(abs(rows.response - means) / deviations).max(axis=1)))


def gross_rows(sample: LocalSample, family: Family | None) -> Array:
    """Mark the rows to set aside, in a sample that `forward_of` takes.

    The first fit leaves out every suspect row. Each later one has the rows that the last explains.
    """
    target = Target.of(sample, family)
    data, p = forward_of(sample, target).data, len(sample.sides["predictors"].names)
    rows, some = target.rows(sample), data.observe(data.block)
    fences = Fences.of(_screened(data.family, some), some.strata, rows.n_cells)

    def screen(own: Observations) -> Array:
        excess = fences.excess(_screened(data.family, own), own.strata)
        return np.column_stack([excess.max(1) > 1, excess[:, :p].max(1) > FAR, excess.argmax(1)])

    def each_row(function: "partial[Array]") -> Array:
        return rows.stack(lambda block: function(data.observe(block)))

    *flags, worst = each_row(partial(screen)).T
    (suspect, far), counts = np.array(flags, bool), 1 if sample.counts is None else sample.counts
    # A rare class is no error, so only its predictors can make a row suspect.
    least = np.where(suspect, _SUSPECT_TAIL, 0.0 if target.levels else _TAIL)
    gross = _sparing(suspect, sample)
    for _ in range(_ROUNDS):
        forward: Forward = forward_of(sample.take(np.flatnonzero(~gross)), target, spread=False)
        if not forward.most_d:
            return _sparing(far, sample)
        solution = forward.solution(max(forward.choose(), 1))
        found = far | (each_row(partial(_tails, solution)) < least)
        # Where many of a predictor's suspects misfit, the rest fit by chance, and with leverage.
        wrong, doubted = (np.bincount(worst, counts * each) for each in (suspect & found, suspect))
        spoiled = (wrong >= 3) & (wrong > _SPOILED * doubted)
        found |= suspect & spoiled[worst] & (worst < p)
        gross, before = _sparing(found, sample), gross
        if (gross == before).all():
            break
    return gross


def _sparing(gross: Array, sample: LocalSample) -> Array:
    """Unmark the rows of any group, class or status that would lose most of its own.

    They are then what that group is like, and no outliers.
    """
    counts = np.ones(len(gross)) if sample.counts is None else sample.counts
    sides = [side for side in ("groups", "response") if side in sample.sides]
    for variable in (each for side in sides for each in sample.values(side)):
        levels, codes = np.unique(variable.values, return_inverse=True)
        if variable.levels or len(levels) == 2:
            left = np.bincount(codes, counts * ~gross)
            needed = np.maximum(np.bincount(codes, counts) / 2, FEWEST_IN_GROUP)
            gross = gross & (left >= needed)[codes]
    return gross
