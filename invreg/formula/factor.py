"""A factor of a formula, with what it learned from the training rows."""

import ast
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from invreg.core.arrays import Array
from invreg.core.cases import Cases
from invreg.core.checksum import checksum
from invreg.core.columns import Piece
from invreg.core.limits import MAX_LEVELS, MAX_SUMMARISED
from invreg.core.saving import saved
from invreg.formula.evaluation import Describe, Evaluation
from invreg.formula.expression import Expression, assemble
from invreg.formula.operators import place
from invreg.formula.transform import count_levels
from invreg.tables.ambiguity import check_factor, check_numbers
from invreg.tables.errors import FormulaError
from invreg.tables.variables import Variable, as_variable


@saved("factor")
@dataclass(frozen=True, eq=False)
class Factor:
    """An expression with all that it learned from the training rows."""

    expression: Expression
    width: int = 1
    levels: tuple[Any, ...] | None = None
    state: dict[str, Any] | None = None
    """By the place of a call in the code: a transform's attributes, or a summary's value."""
    compact: bool = False
    """Whether transforms give their ``compact`` form in place of their matrix."""
    digest: bytes | None = None
    """For an expression that does not work row by row, the checksum of its training values."""
    inputs: tuple[Variable, ...] = ()
    """The kind of each column that it reads, with any clock, and categories whose order matters."""
    resolution: float = 0.0
    """The relative rounding error that its values inherit, if more than their own."""

    def evaluate(self, variables: list[Variable], describe: Describe) -> Variable:
        """Evaluate on rows that have no missing values."""
        name = self.expression.name
        if self.inputs:
            variables = [self._conform(at, variable) for at, variable in enumerate(variables)]
        value = self.evaluation(describe).run(variables)
        if self.levels is not None:
            value = Variable("category", value.recode(self.levels, name), self.levels)
        elif value.kind == "logical":
            value = Variable("number", value.values)
        elif value.kind != "number" and len(value.values):
            check_numbers(value, name, self.expression.text)
            raise FormulaError(f"'{name}' held numbers in the fit, and now does not. Convert it.")
        if self.digest is not None and _digest(value) != self.digest:
            raise FormulaError(
                f"'{name}' depends on other rows than its own, so it cannot be carried over to "
                "new data. Compute it as a column, or use center, standardize or slices."
            )
        return value

    @property
    def unconfirmed_events(self) -> list[Expression]:
        """The events of its calls to ``Surv`` that were 1 in every training row."""
        found, expression = [], self.expression
        for call in (node for node in ast.walk(expression.tree) if isinstance(node, ast.Call)):
            learned = (self.state or {}).get(place(call))
            if isinstance(learned, dict) and learned.get("only_ones"):
                event = next((k.value for k in call.keywords if k.arg == "event"), None)
                found.append(assemble(event or call.args[-1], expression.variables, [expression]))
        return found

    def evaluation(self, describe: Describe) -> Evaluation:
        return Evaluation(self.expression, self.state, describe, compact=self.compact)

    def _conform(self, at: int, variable: Variable) -> Variable:
        """Make a column mean inside the expression what it meant in the fit."""
        name, known = self.expression.variables[at], self.inputs[at]
        if f"_v{at}" not in (self.expression.code or ""):
            return variable
        if variable.kind == "other" and isinstance(
            known.values, pd.DatetimeIndex | pd.TimedeltaIndex
        ):
            return replace(variable, values=_on_the_same_clock(variable.values, known.values, name))
        if known.levels is not None:
            levels = known.levels
            if known.kind == "category":
                levels = tuple(dict.fromkeys(levels + (variable.as_factor().levels or ())))
            return Variable(known.kind, variable.recode(levels, name), levels)
        if known.kind in ("category", "ordered"):
            return replace(variable.as_factor(), kind=known.kind)
        if (known.kind in ("number", "logical")) != (variable.kind in ("number", "logical")):
            if known.kind == "number":
                check_numbers(variable, name)
            raise FormulaError(
                f"'{name}' held {'text' if known.kind == 'text' else 'another type'} in the fit. "
                "Give it the same type in the new data."
            )
        return (
            replace(variable, kind="text") if known.kind == "text" and variable.levels else variable
        )


def _on_the_same_clock(times: Any, known: Any, name: str) -> Any:
    """Give dates the time zone and unit of the fit's, which decide their day and their count."""
    given, zone = pd.Index(times), getattr(known, "tz", None)
    if type(given) is not type(known):
        return times
    if (zone is None) != (getattr(given, "tz", None) is None):
        raise FormulaError(
            f"'{name}' had {'no time zone' if zone is None else f'the time zone {zone}'} in the "
            "fit. Give it the same in the new data, with .dt.tz_localize()."
        )
    given = given if zone is None else given.tz_convert(zone)
    converted = given.as_unit(known.unit)
    exact = ((converted == given) | given.isna()).all()
    return (converted if exact else given).array  # A finer time is not rounded.


def learn_factor(
    expression: Expression,
    variables: list[Variable],
    describe: Describe,
    compact: bool = False,
    start: dict[str, Any] | None = None,
    cases: Cases | None = None,
) -> tuple[Factor, Variable, Any]:
    """Evaluate on the training rows. Return the factor, its values and the contrast asked for.

    The levels are those found, and may include some that no row has: see `settle_levels`.
    """
    cases = cases or Cases()
    evaluation = Evaluation(expression, start, describe, True, compact, cases)
    value = evaluation.run(variables)
    if cases.counts is not None and not all(type(s) is dict for s in evaluation.state.values()):
        state = _learn_repeated(expression, variables, cases.counts, compact)
        evaluation = Evaluation(expression, state, describe, compact=compact)
        value = evaluation.run(variables)
    if value.kind == "other":
        check_numbers(value, expression.name)
    width = value.values.shape[1] if value.values.ndim == 2 else 1
    factor = Factor(expression, width, value.levels, evaluation.state or None, compact)
    if expression.code is None or not len(value.values):
        return factor, value, evaluation.contrast
    inputs = []
    for at, column in enumerate(variables):
        # Only a method, such as .cat.codes, can see the order of unordered categories.
        visible = column.kind == "ordered" or (column.kind == "category" and evaluation.trace)
        ask = partial(_needed_levels, factor, variables, at, value)
        levels = (
            cases.total(ask, partial(_same_order, expression.variables[at])) if visible else None
        )
        empty = pd.Index(column.values[:0]) if column.kind == "other" else np.empty(0, int)
        inputs.append(Variable(column.kind, empty, levels))
    factor = replace(
        factor, inputs=tuple(inputs), resolution=_inherited(expression, variables[0], cases)
    )
    # A vector of the caller's can mix up rows too.
    vectors = any(np.ndim(v) for v in expression.captured.values() if hasattr(v, "shape"))
    by_row = partial(_works_by_row, factor, variables, value, evaluation)
    if (evaluation.trace or vectors) and not cases.total(by_row, min):
        if cases.partial:
            raise not_by_row(expression)
        if cases.counts is not None:
            raise FormulaError(
                f"'{expression.name}' depends on other rows than its own, and cannot allow for "
                "freq_weights. Compute it as a column of the data."
            )
        used = value if value.levels is None else value.as_factor()
        factor = replace(factor, digest=_digest(used))
    return factor, value, evaluation.contrast


def not_by_row(expression: Expression) -> FormulaError:
    return FormulaError(
        f"'{expression.name}' depends on other rows than its own. On Dask a term must work row by "
        "row. Compute it as a column of the frame."
    )


def _learn_repeated(
    expression: Expression, variables: list[Variable], counts: Array, compact: bool
) -> dict[str, Any]:
    """Any function may summarise a column, as ``x.median()`` does, so it is shown every case."""
    if counts.sum() > MAX_SUMMARISED:
        raise FormulaError(
            f"'{expression.name}' summarises a column, which with freq_weights is limited to "
            f"{MAX_SUMMARISED:,} cases. Write the number itself, or use center or standardize."
        )
    evaluation, rows = Evaluation(expression, None, None, True, compact), np.arange(len(counts))
    evaluation.run([variable.take(rows.repeat(counts)) for variable in variables])
    return evaluation.state


def _inherited(expression: Expression, source: Variable, cases: Cases) -> float:
    """Centring a column leaves its rounding error as large as it was."""
    centred = source.kind == "number" and expression.function in ("center", "scale", "standardize")
    if not centred or any(operand.code for operand in expression.operands):
        return 0.0
    _, mean, variance = cases.spread(source.floats())
    mean, spread = mean.mean(), np.sqrt(variance.mean())
    return float(Piece(source.values).resolution * np.hypot(1, mean / spread)) if spread else 0.0


def settle_levels(factor: Factor, value: Variable, cases: Cases) -> tuple[Factor, Variable]:
    """Keep the levels that occur, and refuse those that cannot be meant as a factor's."""
    expression, (value, counts) = factor.expression, count_levels(value, cases, MAX_LEVELS)
    if (count := len(value.levels or ())) > MAX_LEVELS:
        check_numbers(value, expression.name, expression.text)
        raise FormulaError(
            f"'{expression.name}' is a factor with {count:,} levels, and the limit is "
            f"{MAX_LEVELS:,}. If it identifies rows, leave it out; if it is a measurement, "
            "convert it to numbers."
        )
    declared = (factor.inputs or (value,))[0].kind == "declared"
    if expression.is_grouping and not declared:
        check_factor(value, expression.name, expression.operands[0].text, counts, numbered=True)
    elif expression.function == "interaction":
        kinds = {
            name: column.kind
            for name, column in zip(expression.variables, factor.inputs, strict=True)
        }
        for at, operand in enumerate(expression.operands):
            labels = pd.Series([level[at] for level in value.levels or ()], dtype=object)
            if operand.code is None and kinds[operand.name] not in ("declared", "ordered"):
                own = as_variable(labels, operand.name).as_factor().take(value.values)
                check_factor(own, operand.name, operand.text, counts, numbered=True)
    elif not declared and expression.function not in ("C", "factor", "slices"):
        check_factor(value, expression.name, expression.text, counts)
    return replace(factor, levels=value.levels), value


def _digest(value: Variable) -> bytes:
    return checksum(np.ascontiguousarray(value.values, dtype=float))[0]


def same_values(first: Any, second: Any) -> bool:
    """Whether two arrays are equal, but for rounding error. Missing values are equal."""
    first, second = np.asarray(first), np.asarray(second)
    if first.shape != second.shape:
        return False
    if first.dtype.kind == second.dtype.kind == "f":
        floor = 1e-12 * np.abs(first[np.isfinite(first)]).max(initial=0)
        return bool(np.allclose(first, second, 1e-9, floor, equal_nan=True))
    first, second = (pd.Series(values.ravel(), dtype=object) for values in (first, second))
    return bool(first.equals(second))


def _same_order(name: str, first: Any, second: Any) -> Any:
    if first and second and first != second:
        raise FormulaError(
            f"A term depends on the order of the categories of '{name}', which differ between "
            "partitions. Give the column one CategoricalDtype."
        )
    return first or second


def _needed_levels(factor: Factor, variables: list[Variable], at: int, value: Variable) -> Any:
    """Return a column's categories, if their order changes the values, as in ``o > "low"``.

    If not, the categories, which may be people's names, are not kept.
    """
    column = variables[at]
    if f"_v{at}" not in str(factor.expression.code):
        return None
    # The extra level moves every code, also where the rows have only the middle category.
    levels = (*reversed(column.levels or ()), "")
    for order in (levels, levels[::-1]):
        other = Variable(column.kind, column.recode(order, ""), order)
        try:
            again = factor.evaluation(str).run([*variables[:at], other, *variables[at + 1 :]])
            if again.levels is not None:
                again = replace(again, values=again.recode(value.levels or (), ""))
        except FormulaError:
            return column.levels
        if not np.array_equal(again.values, value.values):
            return column.levels
    return None


def _works_by_row(
    factor: Factor, variables: list[Variable], value: Variable, whole: Evaluation
) -> bool:
    """Try a few rows on their own, and see if the result and each step on the way stay."""
    nrows, first = len(value.values), value.values.reshape(len(value.values), -1)[:, 0]
    trials = [np.arange(nrows - 1, -1, -max(2, nrows // 100)), np.array([nrows // 2] * 2)]
    for rows in [*trials, np.array([first.argmin()]), np.array([first.argmax()])]:
        part = factor.evaluation(str)
        try:
            again = part.run([variable.take(rows) for variable in variables])
        except FormulaError:
            return False
        pairs = [(value.take(rows).operand(True), again.operand(True))]
        for at, step in whole.trace.items():
            if step is not None:
                step = getattr(step, "iloc", step)[rows] if np.ndim(step) else step
                pairs.append((step, part.trace.get(at)))
        if not all(same_values(*pair) for pair in pairs):
            return False
    return True
