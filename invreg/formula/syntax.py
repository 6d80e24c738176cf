"""From the text of a formula to its terms, with R's rules for crossing and nesting."""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from math import comb
from typing import Generic, TypeVar

from invreg.core.limits import MAX_COLUMNS
from invreg.tables.errors import FormulaError

F = TypeVar("F", bound=Hashable)

QUOTED = r"""`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_TOKEN = re.compile(QUOTED + r"|\*\*|%in%|[-+*/:^~,|()\[\]{}]")
_OPERATORS = {"+", "-", "*", "/", ":", "**", "^", "%in%"}
_NUMBER = re.compile(r"[\d.]+(e\d*)?")


def _split(text: str, separators: set[str]) -> Iterator[tuple[str, str]]:
    """Split outside brackets and quotes. Yield each part with the separator before it."""
    depth, start, before = 0, 0, ""
    for match in _TOKEN.finditer(text):
        token = match.group()
        if token in "([{":
            depth += 1
        elif token in ")]}":
            depth -= 1
            if depth < 0:
                break
        elif depth == 0 and token in separators:
            yield before, text[start : match.start()].strip()
            start, before = match.end(), token
    if depth:
        raise FormulaError(f"The brackets in {text.strip()!r} do not match.")
    yield before, text[start:].strip()


def split_formula(formula: str) -> tuple[str, str]:
    """Return the left and right sides of a formula."""
    if not isinstance(formula, str):
        raise TypeError(f"The formula must be a string such as 'y ~ a + b', not {type(formula)}.")
    sides = [part for _, part in _split(formula, {"~"})]
    if len(sides) != 2 or not all(sides):
        raise FormulaError(f"A formula needs one '~' with terms on both sides, unlike {formula!r}.")
    return sides[0], sides[1]


def operators(text: str) -> set[str]:
    """Return the formula operators that stand outside all brackets."""
    return {operator for operator, _ in _split(text, _OPERATORS) if operator}


def as_one_factor(text: str) -> str:
    """Put an argument in ``I()``, if its operators would otherwise combine terms."""
    return f"I({text})" if operators(text) else text


def has_dot(text: str) -> bool:
    """Whether ``.`` stands on its own, for all the other columns."""
    return "." in text and bool(re.search(r"(?<![\w.)\]])\.(?![\w.])", re.sub(QUOTED, "x", text)))


def _are_columns(text: str) -> bool:
    return all(not operators(s) and written_function(s) in (None, "Q", "s") for s in summands(text))


def summands(text: str) -> list[str]:
    """Split a sum into its summands, looking inside brackets."""
    inside = _inside(text, "(")
    parts = [part for _, part in _split(text if inside is None else inside, {"+"})]
    return parts if parts == [text] else [term for part in parts for term in summands(part)]


def has_cbind(text: str) -> bool:
    """Whether a side joins terms with ``cbind``, which says that they are meant as responses."""
    return any(written_arguments(summand, "cbind") for summand in summands(text))


def written_terms(text: str, conditioning: str = "groups=") -> list[tuple[str, ...]]:
    """Split a side into terms without any data, each as the text of its factors. ``.`` stays."""
    return TermParser(lambda factor: [factor], conditioning).terms(text)


def written_arguments(factor: str, function: str) -> list[str] | None:
    """Return the arguments' text, if a factor is one call of a function by its bare name."""
    head = factor.partition("(")[0]
    inside = _inside(factor, f"{head}(") if head.strip() == function else None
    return None if inside is None else [part for _, part in _split(inside, {","})]


def written_function(factor: str) -> str | None:
    """Return the function whose call is the whole of a factor's text, without its module."""
    head = factor.partition("(")[0]
    path = head.strip().split(".")
    whole = all(map(str.isidentifier, path)) and _inside(factor, f"{head}(") is not None
    return path[-1] if whole else None


def _inside(text: str, opening: str) -> str | None:
    """Return what the brackets hold, if `text` is `opening`, something, and its closing."""
    if not (text.startswith(opening) and text.endswith(")")):
        return None
    inside = text[len(opening) : -1]
    try:
        operators(inside)
    except FormulaError:
        return None
    return inside


class TermParser(Generic[F]):
    """Reads one side of a formula.

    `factors` turns the text of a factor into an object that stands for it, or ``.`` into several.
    `conditioning` is the option to advise in place of ``|``. Intercepts are read and ignored: every
    model has one.
    """

    def __init__(
        self, factors: Callable[[str], Sequence[F]], conditioning: str = "groups="
    ) -> None:
        self.factors, self.conditioning = factors, conditioning

    def terms(self, text: str) -> list[tuple[F, ...]]:
        """Return the terms in the order typed, each as its factors."""
        terms: dict[frozenset[F], tuple[F, ...]] = {}
        previous = "0"
        for sign, summand in _split(text.strip(), {"+", "-"}):
            if not summand and not sign:
                continue
            if summand in ("0", "1"):
                continue
            found = self._product(summand, text)
            absent = not any(frozenset(term) in terms for term in found)
            # After a dot, a column may be absent because the model uses it elsewhere.
            if sign == "-" and absent and not (has_dot(text) and _are_columns(summand)):
                raise FormulaError(
                    f"In a formula, '-' takes a term out, and {summand!r} is not among the terms "
                    f"before it. For a difference, use I(), as in I({previous} - {summand})."
                )
            previous = summand
            for term in found:
                if sign == "-":
                    terms.pop(frozenset(term), None)
                elif frozenset(term) not in terms or any(getattr(f, "mark", "") for f in term):
                    terms[frozenset(term)] = term  # Of x and s(x), the curve stays.
        return list(terms.values())

    def _operand(self, text: str, context: str) -> list[tuple[F, ...]]:
        if not text:
            raise FormulaError(f"An operator lacks a term beside it in {context.strip()!r}.")
        if _NUMBER.fullmatch(text) and text != ".":
            raise FormulaError(
                f"The number {text} is not a term. For arithmetic, put the expression inside "
                f"I(), as in I({context.strip()}). For a column of that name, write `{text}`."
            )
        if (inside := _inside(text, "(")) is not None:
            return self.terms(inside)
        if (parts := written_arguments(text, "cbind")) is not None:
            return [(factor,) for part in parts for factor in self.factors(as_one_factor(part))]
        if len(list(_split(text, {"|"}))) > 1:
            raise FormulaError(
                f"'|' in {text!r} is not a formula operator here. To condition on a factor, use "
                f"{self.conditioning} or make it a term; for a logical 'or', put it inside I()."
            )
        return [(factor,) for factor in self.factors(text)]

    def _product(self, text: str, context: str) -> list[tuple[F, ...]]:
        """Apply the operators other than + and -, starting from those that bind least."""
        for level in ({"*", "/"}, {"%in%"}, {":"}, {"**", "^"}):
            (_, first), *rest = _split(text, level)
            if rest:
                break
        else:
            return self._operand(text, context)
        terms = self._some(first, text)
        for operator, part in rest:
            if operator in ("**", "^"):
                if (len(terms) < 2 and not has_dot(first)) or not part.isdigit() or int(part) < 1:
                    raise FormulaError(
                        f"In a formula, {text!r} crosses terms and is not a power. Write I({text})."
                    )
                base, degree = terms, min(int(part), len(terms))
                _check_count(sum(comb(len(base), k + 1) for k in range(min(degree, 20))), text)
                for _ in range(degree - 1):
                    terms = _distinct(terms + _cross(base, terms))
                continue
            right = self._some(part, text)
            _check_count(len(terms) * len(right), text)
            if operator == "*":
                terms = terms + right + _cross(terms, right)
            elif operator == "/":
                terms = terms + _cross([_together(terms)], right)
            else:
                terms = _cross(terms, right if operator == ":" else [_together(right)])
            terms = _distinct(terms)
        return terms

    def _some(self, part: str, text: str) -> list[tuple[F, ...]]:
        if terms := self._product(part, text):
            return terms
        raise FormulaError(f"{part!r} has no terms to combine in {text!r}.")


def _check_count(count: int, text: str) -> None:
    if count > MAX_COLUMNS:
        raise FormulaError(
            f"{text!r} expands to more than {MAX_COLUMNS:,} terms. Cross fewer variables."
        )


def _together(terms: Sequence[tuple[F, ...]]) -> tuple[F, ...]:
    return tuple(dict.fromkeys(factor for term in terms for factor in term))


def _cross(left: list[tuple[F, ...]], right: list[tuple[F, ...]]) -> list[tuple[F, ...]]:
    return [_together([first, second]) for first in left for second in right]


def _distinct(terms: list[tuple[F, ...]]) -> list[tuple[F, ...]]:
    found: dict[frozenset[F], tuple[F, ...]] = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
    return list(found.values())
