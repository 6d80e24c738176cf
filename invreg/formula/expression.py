"""One factor of a formula, as code whose placeholders stand for columns."""

import ast
import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from patsy import EvalFactor

from invreg.core.saving import saved
from invreg.formula.namespace import BASES
from invreg.formula.operators import parse, slot
from invreg.formula.syntax import QUOTED
from invreg.tables.errors import quote

_PLACEHOLDER = re.compile(QUOTED + r"|\b_[vc](\d+)\b")


@saved("expression")
@dataclass(frozen=True)
class Expression:
    """A factor that is ready to be evaluated. Two are equal if they compute the same thing."""

    name: str
    """Its label in tables."""
    variables: tuple[str, ...]
    """The columns that it reads."""
    code: str | None = None
    """Python in which ``_v0`` is the first variable, or ``_c0`` where it is declared a factor.
    None for a bare column."""
    captured: dict[str, Any] = field(default_factory=dict, compare=False)
    """The caller's functions and constants that it uses."""
    modules: dict[str, str] = field(default_factory=dict, compare=False)
    derived: dict[str, "Derived"] = field(default_factory=dict, compare=False)
    """Those of its variables that are computed from the whole table, such as ``lag(x)``."""
    mark: Literal["s", "s(.)", "offset", None] = field(default=None, compare=False)
    """What it was written in. A mark changes no value, and x is a margin of ``x:g`` with ``s()``
    or without. So a learned `Side` holds that mark for the term, and not for the factor."""

    @staticmethod
    def column(name: str) -> "Expression":
        return Expression(name, (name,))

    @staticmethod
    def call(function: str, *arguments: "Expression | float", **options: float) -> "Expression":
        """Apply a function that formulas know: ``Expression.call("cr", y, df=4)``."""
        slots = ["{}" if isinstance(a, Expression) else _numeral(a) for a in arguments]
        slots += [f"{name}={_numeral(value)}" for name, value in options.items()]
        parts = [argument for argument in arguments if isinstance(argument, Expression)]
        return _compose(f"{function}({', '.join(slots)})", parts)

    def power(self, exponent: float) -> "Expression":
        """Return ``I(self ** exponent)``."""
        return _compose(f"I(({{}}) ** ({_numeral(exponent)}))", [self])

    @staticmethod
    def grouping(name: str) -> "Expression":
        """A column that is a factor by its role, even if it is numbered."""
        return Expression(name, (name,), "C(_c0)")

    @staticmethod
    def crossing(names: Sequence[str]) -> "Expression":
        """The combinations of several columns, as one factor."""
        slots = ", ".join(f"_c{at}" for at in range(len(names)))
        return Expression(":".join(names), tuple(names), f"interaction({slots})")

    @property
    def is_curve(self) -> bool:
        return self.mark in ("s", "s(.)")

    @property
    def is_grouping(self) -> bool:
        return self == Expression.grouping(self.name)

    @property
    def tree(self) -> ast.expr:
        return parse(self.code or "_v0")

    @property
    def sources(self) -> list[str]:
        """The columns of the user's data that it reads."""
        inner = [name for d in self.derived.values() for name in (*d.expression.sources, *d.timing)]
        return [name for name in self.variables if name not in self.derived] + inner

    @property
    def text(self) -> str:
        """The factor as it can be typed in a formula."""
        typed = {name: derived.expression.text for name, derived in self.derived.items()}
        text = _fill(self.code or "_v0", [typed.get(v) or quote(v) for v in self.variables])
        return f"{self.mark.removesuffix('(.)')}({text})" if self.mark else text

    @property
    def function(self) -> str | None:
        """The function whose call is the whole expression, without the name of its module."""
        tree = self.code and self.tree
        path = ast.unparse(tree.func).split(".") if isinstance(tree, ast.Call) else [""]
        return path[-1] if all(map(str.isidentifier, path)) and not slot(path[0]) else None

    @property
    def operands(self) -> list["Expression"]:
        """The unnamed arguments of that call which read the data: g in ``C(g, Sum)``."""
        nodes = getattr(self.tree, "args", [])
        operands = [assemble(node, self.variables, [self]) for node in nodes]
        return [operand for operand in operands if operand.variables]

    @property
    def expanded(self) -> list["Expression"]:
        """What a basis expands, such as log(M) in ``poly(log(M), 2)``; or else the expression."""
        if self.function not in BASES:
            return [self]
        return [inner for operand in self.operands for inner in operand.expanded]


@saved("derived column")
@dataclass(frozen=True, eq=False)
class Derived:
    """A column that depends on the order of the rows, with a checksum of its training values."""

    name: str
    expression: Expression
    state: dict[str, Any]
    nrows: int
    """How many of the first rows the checksum covers."""
    digest: int
    timing: tuple[str, ...] = ()
    """The columns of the times that order the rows, and then of the series, if there are any."""


def _numeral(number: float) -> str:
    return "1/3" if number == 1 / 3 else f"{number:z.15g}"


def _compose(template: str, parts: Sequence[Expression]) -> Expression:
    """Put expressions in the places of ``{}``."""
    codes: list[str] = []
    variables: list[str] = []
    for part in parts:
        tree: Any = part.tree
        names = [f"_v{len(variables) + at}" for at in range(len(part.variables))]
        codes.append(_fill(ast.unparse(tree.args[0] if part.function == "I" else tree), names))
        variables += part.variables
    return assemble(ast.parse(template.format(*codes), mode="eval").body, variables, parts)


def assemble(node: ast.expr, columns: Sequence[str], sources: Sequence[Expression]) -> Expression:
    """Make an expression of a tree whose placeholders stand for `columns`."""
    used: dict[str, int] = {}

    def renumber(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0]
        return f"{match[0][:2]}{used.setdefault(columns[int(match[1])], len(used))}"

    code = _PLACEHOLDER.sub(renumber, ast.unparse(node))
    derived = {k: v for source in sources for k, v in source.derived.items() if k in used}
    if slot(code):
        return Expression(next(iter(used)), tuple(used), derived=derived)
    code = EvalFactor(code if isinstance(node, ast.Call) else f"I({code})").code
    captured = {key: value for source in sources for key, value in source.captured.items()}
    modules = {key: value for source in sources for key, value in source.modules.items()}
    return Expression(label(code, used, derived), tuple(used), code, captured, modules, derived)


def label(code: str, variables: Iterable[str], derived: Container[str] = ()) -> str:
    """Write code for a table's heading, with the columns' names in place of the placeholders."""
    plain = [v if v in derived or re.fullmatch(r"[\w.]+", v) else quote(v) for v in variables]
    return _fill(code, plain)


def _fill(code: str, names: list[str]) -> str:
    return _PLACEHOLDER.sub(lambda m: names[int(m.group(1))] if m.group(1) else m.group(), code)
