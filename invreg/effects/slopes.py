"""Each variable's average effect: its slope, or its levels' differences from the first."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from invreg.core.arrays import Array
from invreg.effects.averages import Number, Run, Sums
from invreg.effects.marginal import MarginalEffects
from invreg.effects.subject import Subject
from invreg.smooth.covariance import Covariance
from invreg.tables.errors import listing

_LEVELS = 1e-3, 0.1
"""The least and the greatest at which tests are made."""


def _effects(
    numbers: Mapping[str, Number], levels: Mapping[str, Sequence[Any]], order: Array, run: Run
) -> Sums:
    parts = [run.slopes(numbers)] if numbers else []
    parts += [Sums(*(own[1:] - own[0] for own in sums)) for sums in run.at(levels).values()]
    return Sums(*(np.concatenate(own)[order] for own in zip(*parts, strict=True)))


def _plan(subject: Subject) -> tuple[dict[str, Number], dict[str, Any], dict[str, list[str]]]:
    """Return the variables that have slopes, the values that others are set to, and labels."""
    numbers, levels, labels, uneven = {}, dict[str, Any](), {}, subject.without_slopes()
    for name, variable in subject.variables.items():
        if variable.kind == "factor":
            levels[name] = variable.levels
            labels[name] = [f"{name}[T.{level}]" for level in variable.levels[1:]]
        elif variable.kind in ("number", "steps"):
            x, labels[name] = variable.values.floats(), [name]
            low, high = x.min(), x.max()
            if {low, high} <= {0, 1} and np.isin(x, (0, 1)).all():
                levels[name] = 0, 1
            elif high - low == 1 and np.isin(x, (low, high)).all():
                levels[name] = low, high
            elif variable.kind == "steps" or name in uneven:
                ordered = subject.ordered(name)
                ends = ordered[(len(ordered) - 1) * np.array([1, 3]) // 4]
                levels[name] = ends if np.ptp(ends) else (low, high)
                labels[name] = ["{}[{:g} to {:g}]".format(name, *levels[name])]
            else:
                numbers[name] = Number.of(x)
    return numbers, levels, labels


def _widening(values: Array, own: Covariance, owners: Array, tests: Mapping[str, float]) -> Array:
    """Return factors for the errors, so that no effect is more significant than its terms.

    A term is tested beside the curves that others need, and an effect may only stand in for one.
    Its errors then grow until its least p-value, with Bonferroni's correction, is the term's.
    """
    t, factors = abs(values) / np.sqrt(own.matrix.diagonal() + 1e-300), np.ones(len(values))
    for name, pvalue in tests.items():
        at = np.flatnonzero((owners == name) & ~np.isnan(t))
        least = 2 * len(at) * stdtr(own.df[at], -t[at]).min(initial=1)
        if len(at) and pvalue >= _LEVELS[0] and least < (wanted := min(pvalue, _LEVELS[1])):
            factors[at] = (t[at] / -stdtrit(own.df[at], wanted / 2 / len(at))).max()
    return factors


def marginal_effects(subject: Subject, every_row: bool) -> MarginalEffects:
    """Average over every row, or else over the subject's sample."""
    numbers, levels, labels = _plan(subject)
    if not labels:
        raise subject.no_variables()
    computed = [label for name in [*numbers, *levels] for label in labels[name]]
    names = [label for own in labels.values() for label in own]
    order = pd.Index(computed).get_indexer(names)
    scales = ("response",) * (not subject.is_survival) + ("link",) * bool(subject.ratio)
    figures = partial(_effects, numbers, levels, order)
    found, covariance = subject.average(figures, scales, every_row)
    values, counts = found.values, found.counts

    places = np.arange(len(values)).reshape(len(counts), len(names), -1)
    owners = np.repeat(list(labels), list(map(len, labels.values())))
    everyone = np.broadcast_to(owners[:, None], places.shape).ravel()
    blank = np.concatenate([subject.inestimable(k, levels.get(k)) for k in labels])
    values = values + np.broadcast_to(np.where(blank, np.nan, 0)[:, None], places.shape).ravel()
    unsure = np.isin(everyone, list(subject.unsure)) | (covariance.matrix.diagonal() <= 0)
    factors = np.where(unsure | np.isnan(values), np.nan, 1)

    def scaled(outputs: slice, unit: float) -> tuple[Array, Covariance]:
        at = places[:, :, outputs].ravel()
        own = covariance.take(at)
        each = unit * factors[at] * _widening(values[at], own, everyone[at], subject.tests)
        return unit * values[at], replace(own, matrix=own.matrix * np.outer(each, each))

    width, unit = len(subject.labels), subject.units[1] - subject.units[0]
    first = places[:, :, :width].reshape(len(counts), -1).T
    parts = [subject.groups, pd.Index(names, name="variable"), subject.columns]
    parts = [part for part in parts if part is not None]
    return MarginalEffects(
        parts[0] if len(parts) == 1 else pd.MultiIndex.from_product(parts),
        everyone[places[:, :, :width].ravel()].tolist(),
        *scaled(slice(width), unit),
        unit**2 * found.drawing[first[:, :, None], first[:, None]],
        scaled(slice(-1, None), 1) if subject.ratio else None,
        subject.ratio,
        "log hazard" if subject.is_survival else subject.mean_name,
        [int(count) for count in counts],
        _notes(subject, numbers, levels, int(counts.sum()), bool(blank.any())),
    )


def _notes(subject: Subject, numbers: Any, levels: Any, count: int, blank: bool) -> list[str]:
    name = "the log hazard" if subject.is_survival else subject.mean_name
    kinds = ["for one more unit of a number"] * bool(numbers)
    kinds += ["from a variable's first level to another"] * bool(levels)
    note = f"An effect is the average change in {name} {', or '.join(kinds)}."
    if numbers and subject.ratio:
        note += f" A number's {subject.ratio} is an average too: along a curve, see effect()."
    if (groups := subject.groups) is not None and not subject.interacts(str(groups.name)):
        note += (
            f" No term interacts with {groups.name}, so the groups differ only by where their rows "
            "lie along the curves and the link. Their equality is no test of interaction."
        )
    if count < subject.sample.nobs:
        note += (
            f" It is averaged over {count:,} of the rows, as its error allows for; get_margeff() "
            "reads them all."
        )
    if blank:
        note += (
            " A blank one cannot be told from others, or needs levels that never occur together."
        )
    if left := [k for k, each in subject.variables.items() if each.kind in ("date", "fixed")]:
        note += f" There is none for {listing(left)}, which cannot be moved by one unit."
    return [note, *subject.notes]
