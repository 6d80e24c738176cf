"""One side of a formula once it is learned: its factors, their coding and its column names."""

import re
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np
import patsy

from invreg.core.arrays import Array
from invreg.core.columns import Piece
from invreg.core.limits import MAX_COLUMNS
from invreg.core.saving import saved
from invreg.formula.expression import Expression
from invreg.formula.factor import Factor
from invreg.formula.syntax import summands
from invreg.tables.errors import FormulaError, nearest_column

Product = tuple[tuple[int, Array | None], ...]
"""Factors to multiply, each as its place in the side and the matrix that codes its levels."""


@saved("term")
@dataclass(frozen=True, eq=False)
class Coding:
    """How one term of the formula becomes columns."""

    factors: tuple[int, ...]
    products: tuple[Product, ...]
    names: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Term:
    """A term as users think of it. Each column of an array is a term of its own."""

    name: str
    text: str
    """As it can be typed in a formula."""
    columns: range
    factors: tuple[str, ...]
    """The names of its factors. That of ``s(x)`` is x."""
    numeric: bool
    """Whether none of its factors is categorical."""
    expressions: tuple[Expression, ...] = ()
    """Its factors, from which `Sample.rewrite` learns it again."""
    curved: bool = False
    """Whether it is ``s(x)``: one numeric column, to which a model may give a curve."""

    def as_curve(self) -> "Term":
        marked = replace(self.expressions[0], mark="s")
        name = f"s({self.name})"
        return replace(self, name=name, text=marked.text, expressions=(marked,), curved=True)


@saved("side")
@dataclass(frozen=True, eq=False)
class Side:
    """The learned design of a list of terms. It has no intercept, and is coded as if it had."""

    factors: tuple[Factor, ...]
    codings: tuple[Coding, ...]
    matrix: bool = False
    """Whether the side is one array, given in place of a formula."""
    curves: tuple[int, ...] = ()
    """The positions among the terms of those that are curved."""

    @cached_property
    def names(self) -> list[str]:
        """The labels of the columns."""
        names = [name for coding in self.codings for name in coding.names]
        for term in (self.terms[at] for at in self.curves):
            names[term.columns.start] = term.name
        return names

    @cached_property
    def variables(self) -> list[str]:
        """The columns of the sample's table that the side reads."""
        return list(dict.fromkeys(name for f in self.factors for name in f.expression.variables))

    @cached_property
    def terms(self) -> list[Term]:
        """The terms, in the order of the formula."""
        if self.matrix:
            columns = map(Expression.column, self.codings[0].names)
            terms = [
                Term(column.name, column.text, range(at, at + 1), (column.name,), True, (column,))
                for at, column in enumerate(columns)
            ]
        else:
            starts = accumulate((len(coding.names) for coding in self.codings), initial=0)
            terms = list(map(self._term, self.codings, starts))
        for at in self.curves:
            terms[at] = terms[at].as_curve()
        return terms

    def _term(self, coding: Coding, start: int) -> Term:
        expressions = tuple(self.factors[at].expression for at in coding.factors)
        names, text = tuple(e.name for e in expressions), ":".join(e.text for e in expressions)
        numeric = all(self.factors[at].levels is None for at in coding.factors)
        columns = range(start, start + len(coding.names))
        return Term(":".join(names), text, columns, names, numeric, expressions)

    @property
    def text(self) -> str:
        """The side as it can be typed, with ``.`` and crossings written out."""
        return " + ".join(term.text for term in self.terms)

    @property
    def lone_factor(self) -> Factor | None:
        """The categorical factor that is the whole side, if there is one."""
        return self.factors[0] if len(self.factors) == 1 and self.factors[0].levels else None

    def term(self, name: str) -> Term:
        """Find a term by its name or its text, however it is spaced. x finds ``s(x)``."""

        def bare(text: str) -> str:
            return re.sub(r"[\s`]", "", text).replace("^", "**")

        found = [term for term in self.terms if name in (term.name, term.text)]
        found = found or [t for t in self.terms if bare(name) in (bare(t.name), bare(t.text))]
        found = found or [t for t in self.terms if t.curved and bare(name) == bare(t.factors[0])]
        if not found:
            hint = nearest_column(name, [term.name for term in self.terms]).replace("`", "")
            hint = hint.replace("The columns are", "Give names, such as")
            raise FormulaError(f"{name!r} is not a term of the model. {hint}")
        return found[0]

    def find(self, names: Any) -> list[Term]:
        """Find the terms in a list of names, or in a sum such as ``"a + b"``."""
        if not isinstance(names, str):
            return [self.term(str(name)) for name in (names if np.iterable(names) else [names])]
        whole = any(names == term.name for term in self.terms)
        return [self.term(name) for name in ([names] if whole else summands(names))]

    def with_factors(self, factors: Mapping[Expression, Factor]) -> "Side":
        """Code the same terms afresh, from factors that have other levels."""
        if not self.codings:
            return Side(tuple(factors.values()), ())
        return learn_side([term.expressions for term in self.terms], lambda e: (factors[e], None))

    def products(self, pieces: Sequence[Piece]) -> tuple[tuple[Piece, ...], ...]:
        """Arrange the factors' values as the side's columns."""
        return tuple(
            tuple(
                pieces[at] if matrix is None else Piece(pieces[at].values, None, matrix)
                for at, matrix in product
            )
            for coding in self.codings
            for product in coding.products
        )


def learn_side(
    written: Sequence[tuple[Expression, ...]],
    learn: Callable[[Expression], tuple[Factor, Any]],
    bending: Container[str] = (),
) -> Side:
    """Choose each term's columns. patsy picks the contrasts of those with a categorical factor.

    `learn` gives the factor of an expression, and the contrast that it asks for. `bending`
    names the columns that get a curve from ``s(.)``.
    """
    places: dict[Expression, int] = {}
    terms = [tuple(places.setdefault(e, len(places)) for e in term) for term in written]
    learned = [learn(expression) for expression in places]
    factors, contrasts = [pair[0] for pair in learned], [pair[1] for pair in learned]
    _check_sizes(terms, factors)
    coded: dict[tuple[int, ...], Any] = {}
    if any(factor.levels is not None for factor in factors):
        coded = _ask_patsy(terms, factors, contrasts)
    codings = []
    for term in terms:
        products, names = [], []
        for subterm in coded.get(term, [dict.fromkeys(term)]):
            labels = [""]
            for at, contrast in subterm.items():
                name, width = factors[at].expression.name, factors[at].width
                suffixes = [""] if width == 1 else [f"[{column}]" for column in range(width)]
                suffixes = suffixes if contrast is None else contrast.column_suffixes
                labels = [f"{label}:{name}{suffix}" for suffix in suffixes for label in labels]
            if labels:
                products.append(
                    tuple((at, c if c is None else c.matrix) for at, c in subterm.items())
                )
                names += [label[1:] for label in labels]
        if not names and len(term) == 1:
            # A factor with one level keeps a constant column, so that a model can report it.
            products, names = [((term[0], np.ones((1, 1))),)], [factors[term[0]].expression.name]
        codings.append(Coding(term, tuple(products), tuple(names)))
    curves = tuple(
        at
        for at, (first, *_) in enumerate(written)
        if first.mark == "s" or (first.mark == "s(.)" and first.name in bending)
    )
    for at in curves:
        _check_curve(factors[terms[at][0]])
    return Side(tuple(factors), tuple(codings), curves=curves)


def _check_curve(factor: Factor) -> None:
    text = factor.expression.text
    if factor.levels is not None or factor.width > 1:
        fault = f"has {factor.width} columns" if factor.levels is None else "is a factor"
        raise FormulaError(f"s() takes one numeric column, and {text} {fault}. Leave s() out.")


def _check_sizes(terms: Sequence[tuple[int, ...]], factors: Sequence[Factor]) -> None:
    sizes = [len(factor.levels or ()) or factor.width for factor in factors]
    for term in terms:
        if len(term) > 1 and prod(sizes[at] for at in term) > MAX_COLUMNS:
            name = ":".join(factors[at].expression.name for at in term)
            raise FormulaError(
                f"'{name}' has over {MAX_COLUMNS:,} columns. Use fewer levels or smaller bases."
            )
    counts = {factor.expression.name: len(factor.levels) for factor in factors if factor.levels}
    if sum(count**2 for count in counts.values()) > MAX_COLUMNS**2:
        raise FormulaError(
            f"The factors have too many levels to code, {sum(counts.values()):,} in all. Leave "
            f"out those that identify rows, starting with '{max(counts, key=counts.__getitem__)}'."
        )


def _ask_patsy(
    terms: Sequence[tuple[int, ...]], factors: Sequence[Factor], contrasts: Sequence[Any]
) -> dict[tuple[int, ...], Any]:
    """Show patsy one made-up row. Return each term's subterms, as dicts of contrasts by factor."""

    def numeric_part(term: tuple[int, ...]) -> frozenset[int]:
        return frozenset(at for at in term if factors[at].levels is None)

    # A term's coding depends only on the terms that have the same numeric factors.
    families = {numeric_part(term) for term in terms if len(numeric_part(term)) < len(term)}
    terms = [term for term in terms if numeric_part(term) in families]
    row: dict[str, Any] = {}
    for term in terms:
        for at in term:
            levels = factors[at].levels
            row[str(at)] = np.zeros((1, factors[at].width))
            if levels is not None:
                row[str(at)] = patsy.builtins.C(list(levels[:1]), contrasts[at], levels)
    asked = {term: patsy.Term([patsy.LookupFactor(str(at)) for at in term]) for term in terms}
    try:
        (design,) = patsy.design_matrix_builders(
            [[patsy.INTERCEPT, *asked.values()]], lambda: iter([row]), patsy.EvalEnvironment([])
        )
    except (patsy.PatsyError, ValueError, TypeError, AttributeError, IndexError) as error:
        names = [
            f.expression.name for f, c in zip(factors, contrasts, strict=True) if c is not None
        ]
        raise FormulaError(
            f"Cannot apply the contrast in {', '.join(names)} to the levels in use ({error}). "
            "Write C(g, Sum) or C(g, Treatment('a')), and give the order of levels with levels=."
        ) from error
    return {
        term: [
            {int(f.name()): subterm.contrast_matrices.get(f) for f in subterm.factors}
            for subterm in design.term_codings[key]
        ]
        for term, key in asked.items()
    }
