"""``s(x)`` and ``offset(x)``, which say how a model is to use a term, and compute nothing."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from invreg.core.arguments import is_integer
from invreg.core.cases import Cases, few_distinct
from invreg.formula.design import Side
from invreg.formula.expression import Expression
from invreg.formula.names import is_callers
from invreg.formula.syntax import as_one_factor, written_arguments
from invreg.tables.errors import FormulaError
from invreg.tables.variables import Variable


def marked_factors(
    text: str, caller: Mapping[str, Any], read: Callable[[str], list[Expression]]
) -> list[Expression]:
    """Read the text of a factor, or of ``.``, and mark it if it stands in s() or offset()."""
    if (arguments := written_arguments(text, "s")) == ["."]:
        return [replace(column, mark="s(.)") for column in read(".")]
    if arguments is not None and not is_callers("s", caller):
        (inner,) = read(as_one_factor(_curved_variable(text, arguments)))
        return [replace(inner, mark="s")]
    if (arguments := written_arguments(text, "offset")) is None or is_callers("offset", caller):
        return read(text)
    if len(arguments) > 1 or arguments[0] in ("", "."):
        raise FormulaError(f"offset() takes one expression, unlike {text!r}. Offsets add up.")
    (inner,) = read(as_one_factor(arguments[0]))
    return [replace(inner, name=f"offset({inner.name})", mark="offset")]


def _curved_variable(text: str, arguments: list[str]) -> str:
    """Refuse what mgcv's s() takes besides one variable."""
    variables = [part for part in arguments if part and not re.match(r"[\w.]+\s*=(?!=)|\d+$", part)]
    apart = " + ".join(f"s({variable})" for variable in variables or ["x"])
    if len(variables) > 1:
        raise FormulaError(
            f"s() takes one variable, unlike {text!r}. Write {apart}; for a surface, multiply "
            f"bases, as in cr({variables[0]}, df=4) * cr({variables[1]}, df=4)."
        )
    if variables != arguments:
        advice = "for a basis of a fixed size, use cr(x, df=4)"
        if variables and (by := re.search(r",\s*by\s*=\s*([\w.]+)", text)):
            advice = f"for a slope in each group, add {variables[0]}:{by[1]}"
        raise FormulaError(
            f"s() takes a variable and no options, unlike {text!r}: the smoothness is chosen from "
            f"the data. Write {apart}; {advice}."
        )
    return variables[0]


def check_not_crossed(terms: Sequence[tuple[Expression, ...]]) -> None:
    """Refuse a mark inside an interaction."""
    for term in (term for term in terms if len(term) > 1):
        for marked in (expression for expression in term if expression.mark):
            plain = ":".join(replace(expression, mark=None).text for expression in term)
            crossed = f", and cross the variable: {marked.text} + {plain}" * marked.is_curve
            raise FormulaError(
                f"{marked.text} cannot be part of an interaction. Write it apart{crossed}."
            )


def can_bend(columns: Iterable[tuple[str, Variable]], cases: Cases) -> set[str]:
    """Name the columns that are numbers with more than two values, as ``s(.)`` takes them."""
    own = {name: set(few_distinct(v.values, 2)) for name, v in columns if v.kind == "number"}
    found = cases.total(own.copy, _join) if own else {}
    return {name for name, values in found.items() if len(values) > 2}


def _join(first: dict[str, set[float]], second: dict[str, set[float]]) -> dict[str, set[float]]:
    return {name: set(sorted(first[name] | second[name])[:3]) for name in first}


def mark_curves(side: Side, curves: Any, read: Callable[[str], Variable]) -> Side:
    """Apply ``curves=`` to a side of bare columns, which `read` gives."""
    if isinstance(curves, bool | np.bool_ | None):
        names = [term.factors[0] for term in side.terms] if curves else []
        bending = can_bend(((name, read(name)) for name in names), Cases())
        curves = [at for at, name in enumerate(names) if name in bending]
    terms, found = side.terms, list(side.curves)
    for column in curves if is_list_like(curves) else [curves]:
        if isinstance(column, str):
            found.append(terms.index(side.term(column)))
        elif is_integer(column) and -len(terms) <= column < len(terms):
            found.append(int(column) % len(terms))
        else:
            raise ValueError(
                f"curves= takes True, or a list of the columns' names or of their positions from 0 "
                f"to {len(terms) - 1}, and not {column!r}."
            )
    if factors := [terms[at].name for at in found if not terms[at].numeric]:
        raise ValueError(f"'{factors[0]}' is a factor, and has no curve. Take it out of curves=.")
    return replace(side, curves=tuple(sorted(set(found))))
