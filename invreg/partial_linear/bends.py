"""The curve of ``s(w)``: a natural cubic spline with no penalty.

A curve that is smoothed to predict leaves some of itself to any term that follows it, and so is too
smooth to test beside. This one has the knots of the ladder's third rung, about n^(1/3) and more in
long tails, as far as the rows allow.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from invreg.core.arrays import Array
from invreg.core.refining import Cells
from invreg.formula.expression import Expression
from invreg.outcome import Outcome
from invreg.partial_linear.knots import SPARE, Group, Values
from invreg.partial_linear.problem import Problem
from invreg.partial_linear.terms import LINEAR_SIDES, bends_of, linear_sides
from invreg.sample.local import LocalSample, Sample

_MOST_KNOTS = 40
"""Each is a dense column."""


def with_bends(sample: Sample, outcome: Outcome) -> Sample:
    """Give each linear side's ``s()`` terms their splines, unless they have them."""
    wanted, stale = {side: sample.sides[side].terms for side in linear_sides(sample)}, {}
    for side in LINEAR_SIDES:
        curved = [term for term in wanted.get(side, ()) if term.curved]
        known = sample.sides[bends_of(side)].terms if bends_of(side) in sample.sides else []
        if [term.name for term in known] != [term.name for term in curved]:
            stale[side] = curved
    if not stale:
        return sample
    # Together the curves take at most an eighth of the rows.
    size = sum(group.size for group in Problem(sample, outcome).groups)
    count = sum(term.curved for own in wanted.values() for term in own)
    most, sides = np.clip(size / 8 / max(count, 1), 4, _MOST_KNOTS), {}
    for side, curved in stale.items():
        columns = sample.sorted(partial(_cells, side, [t.columns.start for t in curved]), "s()")
        values = columns.exactly(lambda own=columns: list(map(Values.of, own.cells)))  # type: ignore[misc]
        sides[bends_of(side)] = [
            _spline(term.name, term.expressions[0], _knots(Group(own, size), most))
            for term, own in zip(curved, values, strict=True)
        ] or None
    return sample.rewrite(sides, "s()")


def _cells(side: str, positions: list[int], sample: LocalSample) -> Cells:
    columns = sample.columns(side)
    ends = np.cumsum(columns.widths).tolist()
    each = (replace(columns, products=(columns.products[ends.index(at + 1)],)) for at in positions)
    return [(column.to_array()[:, 0], sample.counts) for column in each]


def _knots(group: Group, most: float) -> Array:
    values = group.values.values
    rungs = (group.rung(number) for number in range(SPARE, -2 * SPARE, -1))
    spline = next((own for own in rungs if len(own.edges) <= most), None)
    if spline is not None and spline.size < len(values):
        return spline.edges
    return (
        values if len(values) <= most + 2 else np.unique(group.values.quantiles(np.arange(4) / 3))
    )


def _spline(name: str, variable: Expression, knots: Array) -> Expression:
    low, *inner, high = knots.tolist()
    if low == high:  # A constant is set aside as any other is.
        high = low + abs(low) + 1
    call = Expression.call("cr", replace(variable, mark=None))
    options = f"knots={inner}, lower_bound={low}, upper_bound={high}"
    return replace(call, name=name, code=f"{str(call.code)[:-1]}, {options})")
