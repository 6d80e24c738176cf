"""The predictor of a generalised linear model: a basis in one variable, and some plain columns."""

from dataclasses import dataclass, replace
from typing import Self

from invreg.core.arrays import Array
from invreg.smooth.design import NO_TERM, Design, Term
from invreg.smooth.observations import Observations
from invreg.smooth.penalty import Penalty
from invreg.smooth.pieces import Basis


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """η = b(z)'h + x'β. With a basis, z is the rows' first column, and their strata its groups."""

    basis: Basis | None
    columns: Array | slice
    """Which of the rows' columns are x."""
    coefficients: Array
    """h and then β."""
    penalty: Penalty

    @property
    def term(self) -> Term:
        return self.basis or NO_TERM

    def design(self, rows: Observations) -> Design:
        dense = rows.values[:, self.columns]
        if self.basis is None:
            return Design.of(dense)
        pieces, powers = self.basis.pieces.powers(rows.values[:, 0], rows.strata, beyond=True)
        return Design(self.basis, pieces, powers, dense)

    def linearise(self, rows: Observations) -> tuple[Array, list[Design]]:
        design = self.design(rows)
        return rows.with_offset(design.times(self.coefficients[:, None])), [design]

    def eta(self, rows: Observations) -> Array:
        return self.linearise(rows)[0]

    def moved(self, step: Array) -> Self:
        return replace(self, coefficients=self.coefficients + step)

    def constraints(self, gram: Array) -> Array:
        return gram[:, :0]
