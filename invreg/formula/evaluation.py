"""Evaluating an expression on whole columns, and remembering what it learns from them."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from importlib import import_module
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from invreg.core.arrays import Array
from invreg.core.cases import Cases
from invreg.core.limits import MAX_LEVELS
from invreg.formula import operators
from invreg.formula.expression import Expression
from invreg.formula.namespace import FROM_PATSY, NAMESPACE
from invreg.formula.slicing import Slices
from invreg.formula.survival import Survival
from invreg.formula.transform import Transform
from invreg.tables.ambiguity import check_numbers, near_duplicates
from invreg.tables.conversion import Declared
from invreg.tables.errors import FormulaError, quote
from invreg.tables.variables import Variable, as_variable

Describe = Callable[[Array], str]
"""Names rows, given their positions among those evaluated."""

_KNOWN = {id(value) for name, value in NAMESPACE.items() if name not in ("cumsum", "lag")}
"""The functions that are sure to work row by row, unless they summarise."""

_MATRIX_PRODUCT = "0:0"
"""The place in the trace for the result of ``@``, which can mix rows. No call has it."""


class Evaluation:
    """One evaluation of an expression.

    `state` holds, by the place of each call, a transform's attributes or a summary's value. While
    `learning` it is filled in. With no `describe`, the result may have missing values.
    """

    def __init__(
        self,
        expression: Expression,
        state: dict[str, Any] | None = None,
        describe: Describe | None = None,
        learning: bool = False,
        compact: bool = False,
        cases: Cases | None = None,
    ) -> None:
        self.expression, self.describe, self.state = expression, describe, dict(state or {})
        self.learning, self.compact, self.cases = learning, compact, cases or Cases()
        self.contrast: Any = None
        self.coded: dict[int, tuple[str, Variable]] = {}  # the factors among the operands
        self.trace: dict[str, Any] = {}
        """The results of the steps that are not known to work row by row."""

    def run(self, variables: list[Variable]) -> Variable:
        expression = self.expression
        if expression.code is None:
            return variables[0]
        self.nrows = len(variables[0].values)
        scope = {**NAMESPACE, **expression.captured, **operators.HELPERS}
        scope.update(_call=self._call, _watch=self._watch, _binary=self._binary)
        # A captured value, as in slices(y, slices), does not hide the function of that name.
        scope["_functions"] = NAMESPACE | {
            k: v for k, v in expression.captured.items() if callable(v)
        }
        scope.update({name: import_module(module) for name, module in expression.modules.items()})
        for at, variable in enumerate(variables):
            for prefix in ("_v", "_c"):
                if f"{prefix}{at}" in expression.code:
                    operand = scope[f"{prefix}{at}"] = variable.operand(as_factor=prefix == "_c")
                    if variable.levels is not None:
                        self.coded[id(operand)] = expression.variables[at], variable
        try:
            with np.errstate(all="ignore"):
                value = self._as_variable(eval(operators.instrumented(expression.code), scope))
                self._check_defined(value)
        except FormulaError:
            raise
        except Exception as error:
            for at, name in enumerate(expression.variables):
                if f"_v{at}" in scope:
                    check_numbers(variables[at], name)
            reason = error if type(error) is ValueError else f"{type(error).__name__}: {error}"
            raise FormulaError(f"Cannot evaluate '{expression.name}'. {reason}") from error
        if value.kind == "number" and any(
            v.kind == "number" and np.may_share_memory(v.values, value.values) for v in variables
        ):
            value = replace(value, values=value.values.copy())
        return value

    def _as_variable(self, result: Any) -> Variable:
        name, declared, levels = self.expression.name, False, None
        if type(result) is Declared:
            declared, self.contrast, levels = True, result.contrast, result.levels
            result = result.data
        if isinstance(result, Variable):
            return result
        if isinstance(result, Survival):
            self._check_entry(result)
            result = np.column_stack(list(result.vectors.values()))
        if np.ndim(result) not in (1, 2) or len(result) != self.nrows:
            raise FormulaError(f"'{name}' must give one value for each row, and does not.")
        value = self.coded[id(result)][1] if id(result) in self.coded else as_variable(result, name)
        if value.values.ndim == 2 and value.values.shape[1] == 1:
            value = replace(value, values=value.values[:, 0])
        if not declared:
            return value
        self._check_defined(value)
        if levels is not None:
            return Variable("category", value.recode(tuple(levels), name), tuple(levels))
        return value.as_factor() if value.levels is None else value

    def _check_entry(self, survival: Survival) -> None:
        if survival.start is None or self.describe is None:
            return
        if len(rows := np.flatnonzero(survival.start >= survival.time)):
            raise FormulaError(
                f"In '{self.expression.name}', the start must be before the stop, and is not in "
                f"{self.describe(rows)}. Such rows are never at risk: correct or drop them."
            )

    def _check_defined(self, value: Variable) -> None:
        if self.describe is None:
            return
        if value.kind == "number" and value.gaps is None:
            if np.isfinite(value.values.sum()):
                return
            bad = ~np.isfinite(value.values).reshape(self.nrows, -1).all(axis=1)
        else:
            bad = value.missing()
        if bad.any():
            raise FormulaError(
                f"'{self.expression.name}' is infinite or undefined in "
                f"{self.describe(np.flatnonzero(bad))}, as the logarithm of zero, or a label that "
                "a mapping lacks, would be. Change the expression, or leave those rows out."
            )

    def _binary(self, name: str, *operands: Any) -> Any:
        self._check_operands(*operands)
        left, right = (v.data if type(v) is Declared else v for v in operands)
        if name in operators.COMPARISONS:
            return operators.COMPARISONS[name](left, right)
        result = operators.arithmetic(name, left, right)
        return self._watch(_MATRIX_PRODUCT, result) if name == "MatMult" else result

    def _check_operands(self, *operands: Any) -> None:
        """Python would repeat text that is multiplied, and find it unequal to any number."""
        if set(map(operators.content, operands)) == {"text", "numbers"}:
            raise ValueError("It combines text with a number. Convert the one or the other.")
        texts = [v for part in operands for v in (part if type(part) is list else [part])]
        texts = [text for text in texts if isinstance(text, str)]
        for name, variable in (self.coded[id(v)] for v in operands if id(v) in self.coded):
            if not texts:
                check_numbers(variable, name)
            elif len(variable.levels or ()) * len(texts) <= 10 * MAX_LEVELS:
                _check_spelling(name, variable, texts)

    def _watch(self, place: str, value: Any) -> Any:
        if place in self.state and not self.learning:
            return self.state[place]
        # Of a summary such as x.mode(), keep only the part that is picked out.
        inner = any(_within(other, place) for other in self.state.keys() - {place})
        if self.learning and inner and self._is_summary(value):
            self._remember(place, copy(value))
            return value
        if pd.api.types.is_scalar(value) or getattr(value, "shape", None) == (self.nrows,):
            self.trace[place] = value
        return value

    def _call(self, place: str, function: Any, /, *args: Any, **options: Any) -> Any:
        if hasattr(function, "__patsy_stateful_transform__"):
            kind = FROM_PATSY.get(function, function).__patsy_stateful_transform__
            return self._transform(place, kind, args, options)
        if place in self.state and not self.learning:
            return self.state[place]
        if isinstance(function, np.ufunc):
            self._check_operands(*args)
            args = tuple(map(operators.number, args)) if function.nin == 1 else args
        elif getattr(function, "__name__", "") in ("isin", "between", "eq", "ne"):
            with suppress(AttributeError):
                self._check_operands(function.__self__, *args[:1])
        result = function(*args, **options)
        # A summary of a column, such as x.mean(), keeps its training value on new data.
        if self._is_summary(result):
            if self.learning:
                self.cases.need_rows()
                self._remember(place, copy(result))
                return result
        elif id(function) in _KNOWN or isinstance(function, np.ufunc):
            return result
        self.trace[place] = None
        return self._watch(place, result)

    def _is_summary(self, value: Any) -> bool:
        short = isinstance(value, np.ndarray | pd.Series) and value.size < min(self.nrows, 1000)
        return short or bool(pd.api.types.is_scalar(value))

    def _remember(self, place: str, summary: Any) -> None:
        """Keep a summary, and forget the values that it was computed from."""
        for record in (self.state, self.trace):
            for inner, value in list(record.items()):
                needed = record is self.state and (isinstance(value, dict) or not np.ndim(value))
                if _within(inner, place) and not needed:
                    del record[inner]
        self.state[place] = summary

    def _transform(
        self, place: str, kind: Any, args: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        if args and isinstance(args[0], Survival) and kind is not Slices:
            basis = self._transform(place, kind, (args[0].time, *args[1:]), options)
            return args[0].within_status(basis)
        args = tuple(
            arg.to_numpy() if isinstance(arg, pd.Series) and arg.dtype == float else arg
            for arg in args
        )
        for arg in args:
            if isinstance(arg, np.ndarray) and arg.dtype == float and len(arg) == self.nrows:
                self._check_defined(Variable("number", arg))
        transform = kind()
        vars(transform).update(self.state.get(place, {}))
        if self.learning or place not in self.state:
            if not isinstance(transform, Transform):  # It is the caller's, and knows no counts.
                self.cases.need_rows()
                if self.cases.counts is not None:
                    raise ValueError("It learns from the rows, and cannot allow for freq_weights.")
            transform.cases, transform.compact_only = self.cases, self.compact
            transform.memorize_chunk(*args, **options)
            transform.memorize_finish()
            del transform.cases, transform.compact_only
            self.state[place] = dict(vars(transform))
        compact = self.compact and hasattr(transform, "compact")
        return (transform.compact if compact else transform.transform)(*args, **options)


def _within(inner: str, outer: str) -> bool:
    """Whether one place in the code lies inside another."""
    (first, last), (start, stop) = (map(int, place.split(":")) for place in (inner, outer))
    return start <= first and last <= stop


def _check_spelling(name: str, variable: Variable, texts: list[str]) -> None:
    """Refuse to compare a column with text that one of its labels almost equals."""
    for (code, level), text in product(enumerate(variable.levels or ()), texts):
        if level not in texts and near_duplicates([text, level]) and code in variable.values:
            raise FormulaError(
                f"'{name}' is compared with {text!a} and has the level {level!a}. These differ "
                f"only in spaces, case or encoding. Make them agree, or compare C({quote(name)}) "
                "if they are meant to differ."
            )
