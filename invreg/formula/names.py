"""Resolving each name in a factor's text to a column, a function or a value."""

import ast
import builtins
import re
from collections.abc import Mapping
from copy import deepcopy
from inspect import isfunction, ismodule
from keyword import iskeyword
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from patsy import EvalFactor, PatsyError

from invreg.formula.expression import Expression, label
from invreg.formula.namespace import NAMESPACE
from invreg.formula.operators import SPECIAL, logic_in_words, regroup, slot
from invreg.formula.syntax import QUOTED
from invreg.tables.errors import FormulaError, nearest_column, quote
from invreg.tables.table import Table

_NAME = r"[^\W\d][\w\u0300-\u036f]*"
_REFERENCE = re.compile(
    rf"(?<![\w.])Q\(\s*(?P<q>{QUOTED}|-?\d+(?:\.\d+)?)\s*\)|(?P<quoted>{QUOTED})"
    rf"|(?<![\w.])(?P<name>{_NAME}(?:\.\w+)*)(?!\w)|\^|%(?:/|in)?%|&&|\|\||!(?!=)|\s*\n\s*"
)
_FROM_R = {"^": "**", "&&": "&", "||": "|", "!": " not ", **SPECIAL}
_INSTEAD = {
    "ns": "for a natural spline, use cr(x, df=4).",
    "relevel": "for another reference level, use C(g, Treatment('b')).",
    "cut": "to cut a variable, use slices(x, 4).",
    "as.numeric": "to convert a column, use pandas.to_numeric on the data.",
}
_MARKS = {"s": "s(log(x))", "offset": "offset(log(people))"}
"""Functions that can only be the whole of a term, each with an example."""
_ABSENT = object()
_OPERATOR_WORDS = {"and", "or", "not", "in", "is", "if", "else", "True", "False", "None"}


def compile_factor(text: str, table: Table, caller: Mapping[str, Any]) -> Expression:
    """Resolve the names in a factor. Columns come first, except where a name is called."""
    if text in table and re.fullmatch(rf"{_NAME}(\.\w+)*", text):
        return Expression.column(text)
    resolver = _Resolver(text, table, caller)
    code = _REFERENCE.sub(resolver.replace, text).strip()
    code = logic_in_words(code) if " not " in code else code
    variables = tuple(resolver.variables)
    if code == "_v0":
        return Expression.column(variables[0])
    try:
        code = EvalFactor(_declare(regroup(code))).code
    except (SyntaxError, PatsyError):
        raise _unreadable(text, table) from None
    if not variables:
        if text.isidentifier():
            raise _unknown(text, text, table)
        raise FormulaError(f"{text!r} uses no column of the data, so it cannot be a term.")
    return Expression(label(code, variables), variables, code, resolver.captured, resolver.modules)


def is_callers(name: str, caller: Mapping[str, Any]) -> bool:
    """Whether the caller has a function under the name of one of `_MARKS`. pyGAM's s is a mark."""
    value = caller.get(name)
    return callable(value) and not str(getattr(value, "__module__", "")).startswith("pygam")


def _declare(code: str) -> str:
    """Mark the columns that keep their own type: the argument of C or factor, and any labels."""
    marked = bytearray(code.encode())
    for node in ast.walk(ast.parse(code, mode="eval")):
        if isinstance(node, ast.Call):
            columns = [keyword.value for keyword in node.keywords if keyword.arg == "labels"]
            if ast.unparse(node.func) in ("C", "factor", "patsy.C"):
                columns += node.args[:1]
            elif ast.unparse(node.func) == "interaction":
                columns += node.args
            for column in (c for c in columns if isinstance(c, ast.Name) and slot(c.id)):
                marked[column.col_offset + 1] = ord("c")
    return marked.decode()


def _unreadable(text: str, table: Table) -> FormulaError:
    if text in table:
        return FormulaError(f"Put the column name {text!r} in backticks: {quote(text)}.")
    return FormulaError(
        f"Cannot read the term {text!r}. Check its operators and quotes, and put column names "
        "with spaces or symbols in backticks."
    )


def _unknown(name: str, text: str, table: Table) -> FormulaError:
    if text in table or not (text.isidentifier() or _parses(text)):
        return _unreadable(text, table)
    return _not_a_column(name, table)


def _not_a_column(name: str, table: Table) -> FormulaError:
    return FormulaError(
        f"'{name}' is not a column of the data. {nearest_column(name, table.names)}"
    )


def _parses(text: str) -> bool:
    """Tell a misspelt name from one with spaces that lacks its backticks."""
    return not re.search(r"\w\s+\w", re.sub(QUOTED + r"|\b(and|or|not|in|if|else)\b", "()", text))


class _Resolver:
    """Replaces each reference to a column by a placeholder, and collects the other names."""

    def __init__(self, text: str, table: Table, caller: Mapping[str, Any]) -> None:
        self.text, self.table, self.caller = text, table, caller
        self.variables: dict[str, int] = {}
        self.captured: dict[str, Any] = {}
        self.modules: dict[str, str] = {}

    def replace(self, match: re.Match[str]) -> str:
        token, rest = match.group(), self.text[match.end() :].lstrip()
        if match.lastgroup is None:
            return _FROM_R.get(token, " " if token.isspace() else token)
        unbound = token in ("T", "F") and token not in self.table and token not in self.caller
        if unbound and re.search(r"[(,]\s*\w+\s*=\s*$", self.text[: match.start()]):
            return str(token == "T")
        if quoted := match["q"] or (token if token[0] == "`" else None):
            name = quoted[1:-1] if quoted[0] == "`" else str(ast.literal_eval(quoted))
            if name not in self.table:
                raise _not_a_column(name, self.table)
            return self._placeholder(name)
        if match["quoted"] or token in _OPERATOR_WORDS or re.match(r"=(?!=)", rest):
            return token
        called, parts = rest.startswith("("), token.split(".")
        if called and token == "as.factor":
            return "factor"
        # `Sepal.Length.mean()` is a method of the column Sepal.Length; `np.log(x)` never is.
        if not (called and len(parts) > 1 and ismodule(self._lookup(parts[0], called=False))):
            for stop in range(len(parts) - called, 0, -1):
                if (name := ".".join(parts[:stop])) in self.table and (
                    stop == len(parts) or hasattr(pd.Series, parts[stop])
                ):
                    tail = token[len(name) :]
                    return self._placeholder(name) + tail
        return self._outside(parts[0], token, rest)

    def _placeholder(self, name: str) -> str:
        return f"_v{self.variables.setdefault(name, len(self.variables))}"

    def _lookup(self, name: str, called: bool) -> Any:
        """Find a name that is not a column. Only a Python function of the caller's masks ours."""
        if name in self.caller:
            value = self.caller[name]
            if not called or name not in NAMESPACE:
                return value
            if isfunction(value) and value.__module__.split(".")[0] not in ("patsy", "logging"):
                return value
        return NAMESPACE.get(name, getattr(builtins, name, _ABSENT))

    def _outside(self, name: str, token: str, rest: str) -> str:
        """Capture what a dotted `token` that starts with `name` means outside the data."""
        called = rest.startswith("(") and (token == name or name in ("as", "is"))
        value = self._lookup(name, called)
        if called and name in _MARKS and not is_callers(name, self.caller):
            raise FormulaError(
                f"{name}() must be the whole of a term, and is inside {self.text!r}. Put the "
                f"expression within it, as in {_MARKS[name]}."
            )
        if called and not (callable(value) and value is not _ABSENT):
            if self.text in self.table:
                raise _unreadable(self.text, self.table)
            raise FormulaError(
                f"'{token}' in {self.text!r} is not a known function. Import or define it first; "
                + _INSTEAD.get(
                    token,
                    "formulas know poly, slices, fourier, bs, cr, C, I, log, sqrt, exp and np.",
                )
            )
        uncalled_function = not called and token == name and name not in self.caller
        if value is _ABSENT or iskeyword(name) or (uncalled_function and _is_function(value)):
            raise _unknown(token, self.text, self.table)
        if isinstance(value, pd.DataFrame):
            raise FormulaError(
                f"{self.text!r} reads the DataFrame '{name}'. Name columns of the data directly."
            )
        is_vector = isinstance(value, np.ndarray | pd.Series | pd.Categorical | list)
        if (
            is_vector
            and np.ndim(value)
            and (len(value) == self.table.nrows > 0 or token == self.text)
        ):
            # A value for each row is data: its rows are dropped and saved with the others.
            self.table.check_rows(name, value)
            self.table.add(name, value)
            tail = token[len(name) :]
            return self._placeholder(name) + tail
        if ismodule(value):
            self.modules[name] = value.__name__
        elif token != name and not rest.startswith("(") and not is_vector:
            # Of settings.degree, only the degree is kept.
            holder = self.captured.setdefault(name, SimpleNamespace())
            if isinstance(holder, SimpleNamespace):
                *path, last = token.split(".")[1:]
                for part in path:
                    holder = vars(holder).setdefault(part, SimpleNamespace())
                try:
                    setattr(holder, last, deepcopy(attrgetter(token[len(name) + 1 :])(value)))
                except AttributeError:
                    raise _unknown(token, self.text, self.table) from None
        elif value is not NAMESPACE.get(name, getattr(builtins, name, _ABSENT)):
            self.captured[name] = deepcopy(value) if is_vector or type(value) is dict else value
        return token


def _is_function(value: Any) -> bool:
    """Whether a built-in name makes no sense without a call, unlike `Sum` or `float`."""
    return callable(value) and not isinstance(value, type)
