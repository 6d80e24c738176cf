"""The predictor of a generalised linear model: a basis in one variable, and some plain columns."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from invreg.core.arrays import Array
from invreg.smooth.design import NO_TERM, Design, Term
from invreg.smooth.observations import Observations
from invreg.smooth.penalty import Penalty
from invreg.smooth.pieces import Basis


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """η = base + b(z)'h + (x - origin)'β.

    With a basis, z is the rows' first column, and their strata are its groups.
    """

    basis: Basis | None
    columns: Array | slice
    """Which of the rows' columns are x."""
    coefficients: Array
    """h and then β."""
    penalty: Penalty = Penalty(np.empty((0, 0)))  # noqa: RUF009
    origin: Array | float = 0.0
    base: float = 0.0
    """It is kept apart from h, so that a response's origin costs no accuracy."""
    anchor: Array | None = None
    """Where the family has no constant, a fit holds this combination of h still."""
    held: "LinearPredictor | None" = None
    """A further part of η, which a fit does not move."""
    effects: Array | None = None
    """The same, for each level of an absorbed factor. The rows' slices are those levels."""

    @property
    def term(self) -> Term:
        return self.basis or NO_TERM

    def design(self, rows: Observations) -> Design:
        dense = rows.values[:, self.columns] - self.origin
        if self.basis is None:
            return Design.of(dense)
        pieces, powers = self.basis.pieces.powers(rows.values[:, 0], rows.strata, beyond=True)
        return Design(self.basis, pieces, powers, dense)

    def linearise(self, rows: Observations) -> tuple[Array, list[Design]]:
        design = self.design(rows)
        eta = np.zeros((len(rows), 1)) if self.held is None else self.held.eta(rows)
        if self.coefficients.any():
            eta += design.times(self.coefficients[:, None])
        if self.effects is not None:
            eta += self.effects[rows.slices, None]
        return (eta if self.held else rows.with_offset(eta)) + self.base, [design]

    def eta(self, rows: Observations) -> Array:
        return self.linearise(rows)[0]

    def moved(self, step: Array) -> Self:
        return replace(self, coefficients=self.coefficients + step)

    def constraints(self, gram: Array) -> Array:
        if self.anchor is None:
            return gram[:, :0]
        return np.pad(self.anchor, (0, len(gram) - len(self.anchor)))[:, None]
