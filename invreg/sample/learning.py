"""Learning the sides of a formula from the rows in use."""

import ast
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from invreg.core.arrays import Array
from invreg.core.cases import Cases
from invreg.core.limits import MAX_IDENTIFIERS
from invreg.formula.design import Coding, Side, learn_side
from invreg.formula.expression import Expression
from invreg.formula.factor import Factor, learn_factor, settle_levels
from invreg.formula.marks import can_bend
from invreg.formula.namespace import FILLS
from invreg.formula.transform import count_levels
from invreg.sample.design import CLUSTERS, COMPACT, FEWEST_CLUSTERS, IDENTIFIERS, OFFSETS, Terms
from invreg.sample.response import check_place
from invreg.tables.ambiguity import near_duplicates
from invreg.tables.errors import FormulaError, listing
from invreg.tables.selection import Selection, drop_incomplete
from invreg.tables.table import Table
from invreg.tables.variables import Variable


def build_side(
    name: str,
    terms: Terms,
    table: Table,
    learn: Callable[[Expression], tuple[Factor, Any]],
    bending: Container[str],
) -> Side:
    """Put a side together. `learn` and `bending` are as for `learn_side`."""
    check_place(name, terms)
    if name in IDENTIFIERS:
        factor = learn(terms[0][0])[0]
        count, periods = len(factor.levels or ()), factor.expression.function == "_periods"
        if name in CLUSTERS and count < FEWEST_CLUSTERS and not (periods and name == "crossed"):
            raise ValueError(
                f"There are too few clusters: '{factor.expression.name}' has {count}, and a "
                f"variance between clusters takes at least {FEWEST_CLUSTERS}, or better 30. "
                "With so few, enter it as a factor in the model instead."
            )
        return Side((factor,), ())
    if len(terms) == 1 and (names := table.matrices.get(terms[0][0].name)):
        coding = Coding((0,), (((0, None),),), names)
        return Side((learn(terms[0][0])[0],), (coding,), matrix=True)
    side = learn_side(terms, learn, bending)
    for factor in (f for f in side.factors if name in OFFSETS and (f.levels or f.width > 1)):
        fault = f"the levels {listing(factor.levels)}" if factor.levels else "several columns"
        raise FormulaError(
            f"The {name} must be numeric, and '{factor.expression.name}' has {fault}. Convert it "
            "to one column of numbers."
        )
    return side


def bare_numbers(table: Table, expression: Expression) -> Array | None:
    """Return the whole column, if it can be used as it stands, with no evaluation or copy."""
    if expression.code is not None:
        return None
    variable = table.variable(*expression.variables)
    return variable.values if variable.kind == "number" else None


@dataclass(frozen=True, eq=False)
class Training:
    """The rows at hand, and through `cases` any others."""

    table: Table
    selection: Selection
    cases: Cases = field(default_factory=Cases)
    values: dict[Factor, Variable] = field(default_factory=dict)
    """Where the factors' values are left, if these rows are all, so as not to be computed twice."""

    def inputs(self, expression: Expression) -> list[Variable]:
        return [self.table.read(name, self.selection.positions) for name in expression.variables]

    def describe(self, rows: Array) -> str:
        return self.table.describe_rows(self.selection.locate(rows))

    def bending(self, terms: Iterable[tuple[Expression, ...]]) -> set[str]:
        """Name the columns among some terms that get a curve from ``s(.)``."""
        columns = (term[0] for term in terms if term[0].mark == "s(.)")
        return can_bend(((e.name, self.inputs(e)[0]) for e in columns), self.cases)

    def learn(self, side: str, expression: Expression) -> tuple[Factor, Any]:
        """Return the factor of an expression in some side, and the contrast that it asks for."""
        if expression.is_curve:
            expression = replace(expression, mark=None)
        if side in IDENTIFIERS and expression.function != "_periods":
            return self._identifier(expression), None
        if (numbers := bare_numbers(self.table, expression)) is not None:
            return Factor(expression, numbers.shape[1] if numbers.ndim == 2 else 1), None
        factor, value, contrast = self._evaluate(expression, side == COMPACT)
        if value.levels is not None and side not in IDENTIFIERS:
            factor, value = settle_levels(factor, value, self.cases)
        self.values[factor] = value
        return factor, contrast

    def _evaluate(self, expression: Expression, compact: bool) -> tuple[Factor, Variable, Any]:
        names = {getattr(n, "attr", getattr(n, "id", "")) for n in ast.walk(expression.tree)}
        for name in expression.variables if names & FILLS else ():
            if self.cases.total(partial(len, self.table.faults(name)[0])):
                raise FormulaError(
                    f"Rows in which '{name}' is missing are dropped before '{expression.name}' "
                    "sees them. Fill them in, or mark them, in a column of the data."
                )
        inputs, cases = self.inputs(expression), self.cases
        learn = partial(learn_factor, expression, inputs, self.describe, compact, cases=cases)
        try:
            return learn()
        except FormulaError:
            if expression.function == "factor" and self.table.whole and not cases.partial:
                # As in R, the labels may count levels that only the rows outside the fit have.
                with suppress(FormulaError):
                    every = drop_incomplete(self.table, Selection(), expression.variables).positions
                    columns = [self.table.read(name, every) for name in expression.variables]
                    return learn(learn_factor(expression, columns, str)[0].state)
            raise

    def _identifier(self, expression: Expression) -> Factor:
        (name,), (column,) = expression.variables, self.inputs(expression)
        value = count_levels(column, self.cases, MAX_IDENTIFIERS)[0]
        levels = value.levels or ()
        if len(levels) > MAX_IDENTIFIERS:
            raise FormulaError(
                f"'{name}' has {len(levels):,} levels, and the limit is {MAX_IDENTIFIERS:,}."
            )
        doubtful = column.kind in ("text", "category") and expression.is_grouping
        if doubtful and (fault := near_duplicates(levels)):
            raise FormulaError(f"'{name}' {fault} If they are meant to differ, pass 'C({name})'.")
        factor = Factor(Expression.column(name), levels=levels)
        self.values[factor] = value
        return factor
