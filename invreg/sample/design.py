"""The sides of a model: as they are written, and once they are learned."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any

from invreg.core.saving import saved
from invreg.formula.design import Side, Term
from invreg.formula.expression import Expression
from invreg.formula.factor import Factor
from invreg.formula.marks import check_not_crossed, marked_factors
from invreg.formula.names import compile_factor
from invreg.formula.row_order import derive_columns
from invreg.formula.syntax import TermParser, has_dot
from invreg.tables.errors import FormulaError, nearest_column
from invreg.tables.table import Table, check_width

Terms = list[tuple[Expression, ...]]

Written = str | Sequence[Term | Expression | tuple[Expression, ...]]
"""A side as the user's text, or as terms: learned ones, single factors, or their products."""

COMPACT = "partition"
"""The side whose transforms are evaluated in their compact form."""

OFFSETS = ("offset", "exposure")
"""The sides that add to a linear predictor, as they are and by their logarithm."""

CLUSTERS = ("cluster", "crossed")
"""The sides that say which rows are independent: one way, and perhaps a second."""

FEWEST_CLUSTERS = 5
"""A variance between fewer has under four degrees of freedom, and no test holds its level."""

IDENTIFIERS = ("absorb", *CLUSTERS)
"""The sides that are one factor of very many levels. They have codes, and no columns."""


@saved("design")
@dataclass(frozen=True, eq=False)
class Design:
    """What was learned from the training rows. It holds none of them."""

    sides: dict[str, Side]
    arguments: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For a model built from arrays, the names given to each side's columns."""
    named: tuple[str, ...] = ()
    """The sides among those whose names are the user's own."""
    loose: tuple[str, ...] = ()
    """The sides that came as arrays beside the data. New data's columns cannot stand for them: a
    Series such as ``np.log(data.people)`` has the name of a column that it does not equal."""

    def with_side(self, name: str, side: Side) -> "Design":
        return replace(self, sides=self.sides | {name: side})

    def without(self, *sides: str) -> "Design":
        return replace(self, sides={k: side for k, side in self.sides.items() if k not in sides})

    def factors(self, sides: Iterable[str] | None = None) -> list[Factor]:
        chosen = self.sides if sides is None else sides
        return [factor for side in chosen for factor in self.sides[side].factors]

    def expressions(self, sides: Iterable[str] | None = None) -> list[Expression]:
        return [factor.expression for factor in self.factors(sides)]

    def variables(self, sides: Iterable[str] | None = None) -> list[str]:
        """Return the columns of the data that some sides read."""
        return term_variables([[tuple(self.expressions(sides))]])

    def readers(self, names: set[str]) -> set[Factor]:
        """Return the factors that read some columns in their own row. Each column must have one."""
        found = {f for f in self.factors() if not names.isdisjoint(f.expression.variables)}
        if not (unread := names.difference(*(factor.expression.variables for factor in found))):
            return found
        name = min(unread)
        if inside := [k for e in self.expressions() if name in e.sources for k in e.derived]:
            raise FormulaError(
                f"'{name}' enters the model only through other rows. Set '{inside[0]}' instead."
            )
        hint = nearest_column(name, self.variables())
        raise FormulaError(f"'{name}' is not a variable of the model. {hint}")

    @property
    def captured(self) -> dict[str, Any]:
        """The caller's names that the formula used."""
        names: dict[str, Any] = {}
        for expression in self.expressions():
            names.update({k: import_module(name) for k, name in expression.modules.items()})
            names.update(expression.captured)
        return names


def term_variables(sides: Iterable[Terms]) -> list[str]:
    """Return the columns of the data that some lists of terms read."""
    return list({v: 0 for terms in sides for term in terms for e in term for v in e.sources})


def parse_terms(
    text: str, table: Table, caller: Mapping[str, Any], taken: Callable[[], Sequence[str]]
) -> Terms:
    """Read a side. ``.`` stands for every column of the table but those `taken`."""

    def read(written: str) -> list[Expression]:
        if written != ".":
            return [derive_columns(compile_factor(written, table, caller), table)]
        check_width(len(table.labels))
        excluded = {*taken(), *table.derived}
        return [Expression.column(name) for name in table.names if name not in excluded]

    terms = TermParser(lambda written: marked_factors(written, caller, read)).terms(text)
    check_not_crossed(terms)
    for name in term_variables([terms]) if has_dot(text) else ():
        if name.startswith("Unnamed: ") and name not in text:
            raise FormulaError(
                f"'.' includes '{name}', a column without a header. If it holds the row numbers, "
                "read the file with index_col=0; otherwise drop it or name it."
            )
    return terms


def rewritten_sides(
    design: Design,
    table: Table,
    sides: Mapping[str, Written | None],
    caller: Mapping[str, Any] | None,
) -> dict[str, Terms | Side]:
    """Merge the learned sides that stay with the terms of those that are written anew."""
    scope = ChainMap(design.captured, caller or {})  # type: ignore[arg-type]
    merged: dict[str, Terms | Side] = {k: v for k, v in design.sides.items() if k not in sides}
    taken = design.variables(merged)
    taken += [name for key in taken for name in table.matrices.get(key, ())]
    for name, side in sides.items():
        if isinstance(side, str):
            merged[name] = parse_terms(side, table, scope, lambda: taken)
        elif side is not None:
            terms = (term.expressions if isinstance(term, Term) else term for term in side)
            products = [term if isinstance(term, tuple) else (term,) for term in terms]
            first = {frozenset(term): term for term in reversed(products)}
            first |= {frozenset(term): term for term in products if term[0].is_curve}
            merged[name] = list(dict.fromkeys(first[frozenset(term)] for term in products))
    return merged
