"""R's meaning for the operators inside an expression."""

import ast
import operator
import re
from functools import lru_cache, partial, reduce
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from invreg.formula.namespace import NAMESPACE
from invreg.formula.syntax import QUOTED

SPECIAL = {"%%": " @ _mod @ ", "%/%": " @ _div @ ", "%in%": " @ _in @ "}
"""R's operators that bind more tightly than * and /, as marks for `regroup`."""

_ARITHMETIC = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "Div": operator.truediv,
    "FloorDiv": operator.floordiv,
    "Mod": operator.mod,
    "Pow": operator.pow,
    "MatMult": operator.matmul,
}
COMPARISONS = {
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
}


def parse(code: str) -> ast.expr:
    """Parse with & and | as ``and`` and ``or``, which bind less tightly than comparisons."""
    return ast.parse(logic_in_words(code), mode="eval").body


def logic_in_words(code: str) -> str:
    words = {"&": " and ", "|": " or "}
    return re.sub(QUOTED + "|[&|]", lambda match: words.get(match.group(), match.group()), code)


def slot(name: str) -> re.Match[str] | None:
    """Match a name that stands for a column. The group is the column's place."""
    return re.fullmatch(r"_[vc](\d+)", name)


def reads_data(node: ast.AST) -> bool:
    return any(slot(getattr(inner, "id", "")) for inner in ast.walk(node))


def place(node: ast.expr) -> str:
    """Name a part of the code by where it stands. Saved state is keyed by this."""
    return f"{node.col_offset}:{node.end_col_offset}"


def regroup(code: str) -> str:
    """Replace the marks of `SPECIAL`, so that ``10 * x %/% 10`` is ``10 * (x // 10)``."""
    return ast.unparse(_Regroup().visit(parse(code))) if " @ _" in code else code


class _Regroup(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        marked: Any = node.left
        mark = getattr(getattr(marked, "right", None), "id", None)
        if mark not in ("_mod", "_div", "_in"):
            self.generic_visit(node)
            return node
        # A bracket before the left operand would start the two at different places.
        bare = marked.left.col_offset == marked.col_offset
        left, right = self.visit(marked.left), self.visit(node.right)
        product = bare and isinstance(getattr(left, "op", None), ast.Mult | ast.Div)
        operand = left.right if product else left
        joined: ast.expr = ast.BinOp(
            operand, ast.Mod() if mark == "_mod" else ast.FloorDiv(), right
        )
        if mark == "_in":
            joined = ast.Call(ast.Attribute(operand, "isin", ast.Load()), [right], [])
        return ast.BinOp(left.left, left.op, joined) if product else joined


@lru_cache(maxsize=1024)
def instrumented(code: str) -> CodeType:
    """Compile code so that its calls and operators go through the functions of an `Evaluation`."""
    tree = ast.Expression(_Instrument().visit(parse(code)))
    return compile(ast.fix_missing_locations(tree), "<formula>", "eval")


class _Instrument(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and node.func.id in NAMESPACE:
            name = ast.Constant(node.func.id)
            node.func = ast.Subscript(ast.Name("_functions", ast.Load()), name, ast.Load())
        if not reads_data(node):
            return node
        arguments = [ast.Constant(place(node)), node.func, *node.args]
        return ast.Call(ast.Name("_call", ast.Load()), arguments, node.keywords)

    def visit_Attribute(self, node: ast.expr) -> ast.expr:
        self.generic_visit(node)
        return _apply("_watch", ast.Constant(place(node)), node) if reads_data(node) else node

    visit_Subscript = visit_Attribute

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        name = type(node.op).__name__
        if name not in _ARITHMETIC:
            return node
        return _apply("_binary", ast.Constant(name), node.left, node.right)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        name = "".join(type(op).__name__ for op in node.ops)
        if name not in COMPARISONS:
            return node
        return _apply("_binary", ast.Constant(name), node.left, *node.comparators)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Not | ast.Invert):
            return _apply("_not", node.operand)
        node.operand = _apply("_number", node.operand)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        name = "_and" if isinstance(node.op, ast.And) else "_or"
        return reduce(partial(_apply, name), node.values)


def _apply(function: str, *operands: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(function, ast.Load()), list(operands), [])


def number(value: Any) -> Any:
    """Count whole numbers and truth values as floating point."""
    kind = getattr(getattr(value, "dtype", None), "kind", "f")
    return value.astype(float) if kind in "biu" and np.ndim(value) else value


def arithmetic(name: str, left: Any, right: Any) -> Any:
    """Compute in floating point, which cannot overflow, unless that would round whole numbers."""
    result = _ARITHMETIC[name](number(left), number(right))
    whole = all(np.asarray(operand).dtype.kind in "iu" for operand in (left, right))
    if whole and name in ("Add", "Sub", "Mult", "FloorDiv", "Mod") and np.size(result):
        sizes = [np.abs(np.asarray(v, float)).max() for v in (left, right, result)]
        if max(sizes) >= 2.0**53 and sizes[2] < 2.0**63:
            return _ARITHMETIC[name](left, right)
    return result


def content(value: Any) -> str | None:
    """Say whether an operand is "text" or "numbers"."""
    if isinstance(getattr(value, "dtype", None), pd.CategoricalDtype):
        value = value.dtype.categories
    found = pd.api.types.infer_dtype(value if np.ndim(value) else [value])
    if found in ("string", "mixed", "mixed-integer"):
        return "text"
    return "numbers" if found in ("floating", "integer", "mixed-integer-float", "boolean") else None


def _logic(name: str, *operands: Any) -> Any:
    if any(np.asarray(operand).dtype.kind not in "biuf" for operand in operands):
        raise ValueError("&, | and ! need truth values. Compare text first, as in g == 'a'.")
    return getattr(np, f"logical_{name}")(*operands)


HELPERS = {"_number": number} | {f"_{op}": partial(_logic, op) for op in ("and", "or", "not")}
