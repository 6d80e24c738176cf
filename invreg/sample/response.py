"""The type of a model's response."""

from dataclasses import dataclass
from typing import Any, Literal

from invreg.formula.design import Side
from invreg.sample.design import Terms
from invreg.tables.errors import FormulaError


@dataclass(frozen=True)
class Response:
    """The columns of ``sample.values("response")``, with the levels of those that have any."""

    kind: Literal["numeric", "classes", "several", "survival"]
    """A "survival" response is a time, and then its status with the levels 0 (censored) and 1."""
    names: tuple[str, ...]
    levels: tuple[tuple[Any, ...] | None, ...]
    delayed_entry: bool = False
    """Whether it is ``Surv(start, stop, event)``. The start is in `LocalSample.entry_times`."""

    @staticmethod
    def of(side: Side) -> "Response":
        if any(factor.expression.function == "Surv" for factor in side.factors):
            (surv,) = side.factors
            given = [operand.name for operand in surv.expression.operands][surv.width - 2 :]
            time, event = given + ["time", "event"][len(given) :]
            return Response("survival", (time, event), (None, (0, 1)), surv.width == 3)
        names: list[str] = []
        levels: list[tuple[Any, ...] | None] = []
        for factor in side.factors:
            expression = factor.expression
            parts = [expression]
            if expression.function in ("C", "factor", "cbind"):
                parts = expression.operands[: None if factor.width > 1 else 1]
            if len(parts) == factor.width:
                names += [part.name for part in parts]
            else:
                names += [f"{expression.name}[{at}]" for at in range(factor.width)]
            levels += [factor.levels] * factor.width
        kind: Any = "several" if len(names) != 1 else "classes" if levels[0] else "numeric"
        return Response(kind, tuple(side.names if side.matrix else names), tuple(levels))

    @property
    def classes(self) -> tuple[Any, ...] | None:
        """The levels, if the response is one factor."""
        return self.levels[0] if self.kind == "classes" else None


def check_place(side: str, terms: Terms) -> None:
    """Refuse a mark, or a censored time, in a side where it has no meaning."""
    factors = [expression for term in terms for expression in term]
    if side == "response" and any(expression.is_curve for expression in factors):
        raise FormulaError("s() marks a predictor, and cannot be the response. Leave it out.")
    if side != "offset" and any(expression.mark == "offset" for expression in factors):
        raise FormulaError(
            "offset() can only stand beside the predictors, in the formula that a "
            "MultiIndexRegression or PartialLinearAV is built from."
        )
    if side == "basis" or not any(expression.function == "Surv" for expression in factors):
        return
    if side != "response":
        raise FormulaError("Surv(time, event) can only be a response. Take it off the predictors.")
    if len(factors) > 1:
        raise FormulaError(
            "Surv(time, event) must be the whole response. Take the other terms off."
        )
