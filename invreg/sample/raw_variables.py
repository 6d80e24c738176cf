"""The columns of the data behind a model's terms, which `LocalSample.with_values` can set."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from invreg.core.arrays import Array
from invreg.formula.design import Side
from invreg.formula.factor import Factor
from invreg.sample.design import COMPACT
from invreg.sample.estimability import families
from invreg.sample.local import LocalSample
from invreg.tables.variables import Variable


@dataclass(frozen=True, eq=False)
class RawVariable:
    """A column that some terms read. One such as ``lag(x)`` counts as a column of its own."""

    name: str
    kind: Literal["number", "factor", "steps", "date", "fixed"]
    """A "number" has a slope. "steps" is a number that some term cuts into levels, as
    ``slices(x)`` and ``I(x > 0)`` do. One that is "fixed" cannot be set, since a term such as
    ``x.rank()`` reads other rows of it."""
    values: Variable
    """In the rows used."""
    levels: tuple[Any, ...] = ()
    """Those of a factor, in the model's order, but with the reference first."""


def raw_variables(sample: LocalSample, *sides: str) -> list[RawVariable]:
    """List the variables that some sides read, in the order of the formula."""
    readers: dict[str, list[Factor]] = {}
    for side in sides:
        for factor in sample.sides[side].factors:
            expression = factor.expression
            # A partition's labels only place its breaks.
            read = expression.operands[0] if expression.function == COMPACT else expression
            for key in read.variables:
                for name in sample.table.matrices.get(key, [key]):
                    readers.setdefault(name, []).append(factor)
    found = (_describe(name, sample.read(name), factors) for name, factors in readers.items())
    references = _references([sample.sides[side] for side in sides])
    return [_with_first(each, references, readers[each.name]) for each in found]


def _references(sides: list[Side]) -> dict[Factor, Any]:
    """The level that a factor's contrasts code as all zeros, if there is one."""
    coded = (
        (side.factors[at], np.flatnonzero(~matrix.any(axis=1)))
        for side in sides
        for coding in side.codings
        for product in coding.products
        for at, matrix in product
        if matrix is not None
    )
    return {factor: (factor.levels or ())[zeros[0]] for factor, zeros in coded if len(zeros) == 1}


def _with_first(
    variable: RawVariable, references: Mapping[Factor, Any], factors: list[Factor]
) -> RawVariable:
    own = [references[f] for f in factors if f in references and f.levels == variable.levels][:1]
    return replace(variable, levels=(*own, *(k for k in variable.levels if k not in own)))


def unreached(sample: LocalSample, null: Mapping[str, list[Array | None]]) -> Array:
    """Mark the rows whose levels the fit says nothing of, given each side's `null_vectors`."""
    lost = np.zeros(sample.nrows, bool)
    for side, vectors in null.items():
        for family, vector in zip(families(sample.sides, side), vectors, strict=False):
            if vector is not None:
                lost |= abs(sample.coded_rows(family).columns.to_array() @ vector) > 1e-6
    return lost


def _describe(name: str, values: Variable, factors: list[Factor]) -> RawVariable:
    if any(factor.digest for factor in factors):
        return RawVariable(name, "fixed", values)
    declaring = [factor for factor in factors if _declares(factor, name)]
    if values.levels is None and not declaring:
        kind: Any = "steps" if any(factor.levels for factor in factors) else "number"
        return RawVariable(name, "date" if values.kind == "other" else kind, values)
    # The fit's levels come first, since these rows may be only some of its own.
    found = values.as_factor().levels or ()
    learned = (f.levels for f in declaring if f.levels and set(found) <= set(f.levels))
    return RawVariable(name, "factor", values, next(learned, found))


def _declares(factor: Factor, name: str) -> bool:
    """Whether a factor takes the variable's own values as levels, as ``C(k)`` does."""
    expression = factor.expression
    if expression.code is None:
        return factor.levels is not None
    return f"_c{expression.variables.index(name)}" in re.findall(r"\w+", expression.code)
