"""Evaluating a factor on whole columns, and keeping what it learned for new data."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib import import_module
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from invreg.core.arrays import Array
from invreg.core.checksum import checksum
from invreg.core.limits import MAX_LEVELS
from invreg.core.saving import saved
from invreg.formula.bases import check_spline
from invreg.formula.errors import FormulaError
from invreg.formula.expression import Expression
from invreg.formula.namespace import NAMESPACE, SPLINES
from invreg.formula.variables import Variable, as_variable, check_usable

Describe = Callable[[Array], str]
"""Names rows, given their positions among those evaluated."""

_KNOWN = {id(value) for value in NAMESPACE.values()}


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

    def evaluate(self, variables: list[Variable], describe: Describe) -> Variable:
        """Evaluate on rows that have no missing values."""
        name = self.expression.name
        value = _Evaluation(self.expression, self.state or {}, self.compact, describe).run(
            variables
        )
        if self.levels is not None:
            value = Variable("category", value.recode(self.levels, name), self.levels)
        elif value.kind == "logical":
            value = Variable("number", value.values)
        elif value.kind != "number" and len(value.values):
            check_usable(value, name, self.expression.text)
            raise FormulaError(f"'{name}' held numbers in the fit, and now does not. Convert it.")
        if self.digest is not None and _digest(value) != self.digest:
            raise FormulaError(
                f"'{name}' depends on other rows than its own, so it cannot be carried over to "
                "new data. Compute it as a column, or use center, standardize or slices."
            )
        return value


def learn_factor(
    expression: Expression, variables: list[Variable], describe: Describe, compact: bool = False
) -> tuple[Factor, Variable, Any]:
    """Evaluate on the training rows. Return the factor, its values and the contrast asked for.

    The levels are those found, and may include some that no row has: see `settle_levels`.
    """
    evaluation = _Evaluation(expression, None, compact, describe)
    value = evaluation.run(variables)
    if value.kind == "other":
        check_usable(value, expression.name)
    width = value.values.shape[1] if value.values.ndim == 2 else 1
    factor = Factor(expression, width, value.levels, evaluation.state or None, compact)
    if evaluation.suspect and not _works_by_row(factor, variables, value):
        factor = replace(factor, digest=_digest(value))
    return factor, value, evaluation.contrast


def settle_levels(factor: Factor, value: Variable) -> tuple[Factor, Variable]:
    """Keep the levels that occur, and refuse those that cannot be meant as a factor's."""
    if value.levels is None:
        return factor, value
    name, value = factor.expression.name, value.as_factor()
    check_usable(value, name, factor.expression.text)
    if (count := len(value.levels or ())) > MAX_LEVELS:
        raise FormulaError(
            f"'{name}' is a factor with {count:,} levels, and the limit is {MAX_LEVELS:,}. If it "
            "identifies rows, leave it out; if it is a measurement, convert it to numbers."
        )
    return replace(factor, levels=value.levels), value


def _digest(value: Variable) -> bytes:
    return checksum(np.ascontiguousarray(value.values, dtype=float))[0]


def _works_by_row(factor: Factor, variables: list[Variable], value: Variable) -> bool:
    """Try a few rows on their own, among them the extremes, and see if their values stay."""
    values = value.values.reshape(len(value.values), -1)
    nrows = len(values)
    trials = [np.arange(nrows - 1, 0, -max(2, nrows // 100))]
    trials += [np.array([at]) for at in (values[:, 0].argmin(), values[:, 0].argmax(), nrows // 2)]
    for rows in trials:
        try:
            again = factor.evaluate([variable.take(rows) for variable in variables], str)
        except FormulaError:
            return False
        floor = 1e-12 * np.abs(values[trials[0]]).max(initial=0)
        if not np.allclose(again.values.reshape(values[rows].shape), values[rows], 1e-9, floor):
            return False
    return True


class _Instrument(ast.NodeTransformer):
    """Routes calls through `_call`, and makes truth values count as 0 and 1 in arithmetic."""

    def visit_Call(self, node: ast.Call) -> ast.Call:
        place = ast.Constant(f"{node.col_offset}:{node.end_col_offset}")
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and node.func.id in NAMESPACE:
            name = ast.Constant(node.func.id)
            node.func = ast.Subscript(ast.Name("_functions", ast.Load()), name, ast.Load())
        if not any(re.fullmatch(r"_[vc]\d+", getattr(n, "id", "")) for n in ast.walk(node)):
            return node
        return ast.Call(
            ast.Name("_call", ast.Load()), [place, node.func, *node.args], node.keywords
        )

    def visit_BinOp(self, node: ast.BinOp) -> ast.BinOp:
        self.generic_visit(node)
        if not isinstance(node.op, ast.BitAnd | ast.BitOr):
            node.left, node.right = (
                ast.Call(ast.Name("_number", ast.Load()), [operand], [])
                for operand in (node.left, node.right)
            )
        return node


@lru_cache(maxsize=1024)
def _compiled(code: str) -> CodeType:
    tree = _Instrument().visit(ast.parse(code, mode="eval"))
    return compile(ast.fix_missing_locations(tree), "<formula>", "eval")


def _number(value: Any) -> Any:
    kind = getattr(getattr(value, "dtype", None), "kind", "f")
    return value.astype(float) if kind in "biu" and np.ndim(value) else value


class _Evaluation:
    """One evaluation of an expression. Without `state`, it learns."""

    def __init__(
        self,
        expression: Expression,
        state: dict[str, Any] | None,
        compact: bool,
        describe: Describe,
    ) -> None:
        self.expression, self.compact, self.describe = expression, compact, describe
        self.learning, self.state = state is None, state or {}
        self.contrast: Any = None
        self.coded: dict[int, Variable] = {}  # so that a factor passed through is not read again
        self.suspect = bool(re.search(r"[\w)\]]\[|@", expression.code or ""))

    def run(self, variables: list[Variable]) -> Variable:
        expression = self.expression
        if expression.code is None:
            return variables[0]
        self.nrows = len(variables[0].values)
        scope = {**NAMESPACE, **expression.captured, "_call": self._call, "_number": _number}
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
                        self.coded[id(operand)] = variable
        try:
            with np.errstate(all="ignore"):
                value = self._as_variable(eval(_compiled(expression.code), scope))
        except Exception as error:
            for at, name in enumerate(expression.variables):
                if f"_v{at}" in scope:
                    check_usable(variables[at], name)
            if isinstance(error, FormulaError):
                raise
            raise FormulaError(f"Cannot evaluate '{expression.name}'. {_reason(error)}") from error
        self._check_defined(value)
        if value.kind == "number" and any(
            v.kind == "number" and np.may_share_memory(v.values, value.values) for v in variables
        ):
            value = replace(value, values=value.values.copy())
        return value

    def _as_variable(self, result: Any) -> Variable:
        name, declared, levels = self.expression.name, False, None
        if type(result) is _DECLARED:
            declared, self.contrast, levels = True, result.contrast, result.levels
            result = result.data
        if np.ndim(result) not in (1, 2) or len(result) != self.nrows:
            raise FormulaError(f"'{name}' must give one value for each row, and does not.")
        value = self.coded.get(id(result)) or as_variable(result, name)
        if value.values.ndim == 2 and value.values.shape[1] == 1:
            value = replace(value, values=value.values[:, 0])
        if not declared:
            return value
        self._check_defined(value)
        if levels is not None:
            return Variable("category", value.recode(tuple(levels), name), tuple(levels))
        value = value.as_factor() if value.levels is None else value
        return replace(value, kind="declared") if value.kind == "text" else value

    def _check_defined(self, value: Variable) -> None:
        if value.kind == "number":
            if np.isfinite(value.values.sum()):
                return
            bad = ~np.isfinite(value.values).reshape(self.nrows, -1).all(axis=1)
        else:
            bad = value.missing()
        if bad.any():
            raise FormulaError(
                f"'{self.expression.name}' is infinite or undefined in "
                f"{self.describe(np.flatnonzero(bad))}, as the logarithm of zero or of a negative "
                "number would be. Use another transformation, or leave those rows out."
            )

    def _call(self, place: str, function: Any, /, *args: Any, **options: Any) -> Any:
        if (kind := getattr(function, "__patsy_stateful_transform__", None)) is not None:
            return self._transform(place, function, kind, args, options)
        if place in self.state:
            return self.state[place]
        result = function(*args, **options)
        # A summary of a column, such as x.mean(), keeps its training value on new data.
        if np.isscalar(result) or (
            isinstance(result, np.ndarray | pd.Series) and result.size < min(self.nrows, 1000)
        ):
            if self.learning:
                self.state[place] = np.array(result) if np.ndim(result) else result
        elif id(function) not in _KNOWN and not isinstance(function, np.ufunc):
            self.suspect = True
        return result

    def _transform(
        self, place: str, function: Any, kind: Any, args: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        args = tuple(
            arg.to_numpy() if isinstance(arg, pd.Series) and arg.dtype == float else arg
            for arg in args
        )
        for arg in args:
            if isinstance(arg, np.ndarray) and arg.dtype == float and len(arg) == self.nrows:
                self._check_defined(Variable("number", arg))
        if self.learning:
            if function in SPLINES:
                check_spline(*args, **options)
            transform = kind()
            transform.memorize_chunk(*args, **options)
            transform.memorize_finish()
            self.state[place] = dict(vars(transform))
        else:
            transform = object.__new__(kind)
            vars(transform).update(self.state[place])
        compact = self.compact and hasattr(transform, "compact")
        return (transform.compact if compact else transform.transform)(*args, **options)


_DECLARED = type(NAMESPACE["C"]([]))


def _reason(error: Exception) -> str:
    return str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
