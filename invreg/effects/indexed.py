"""A fitted predictor as η = g(t): a function g of a few indices t, which are linear in the columns.

Setting a variable moves only its own columns, and through them the indices. So an effect costs an
evaluation of g, however many columns there are.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from invreg.core.arrays import Array
from invreg.forward.index import IndexPredictor
from invreg.smooth.design import Design
from invreg.smooth.linear import LinearPredictor
from invreg.smooth.observations import Observations


class Indexed(ABC):
    """The last `n_free` indices have coefficients that were estimated."""

    n_free: int
    weights: Array
    """Columns × indices."""
    intercepts: Array
    reported: Array
    """Free indices × the same: takes them to those that the results show."""

    @abstractmethod
    def linearise(self, rows: Observations) -> tuple[Array, list[Design]]:
        """For rows whose values are t, return η and its gradient in g and then in the free t."""

    @abstractmethod
    def gradient(self, of_link: Array, of_weights: Array, of_intercepts: Array) -> Array:
        """Lay out gradients, with a row for each effect, as the predictor's coefficients are.

        `of_weights` is effects × columns × free indices.
        """


@dataclass(eq=False)
class Indices(Indexed):
    """The forward model's."""

    predictor: IndexPredictor
    reported: Array

    def __post_init__(self) -> None:
        own = self.predictor
        self.n_free, self.weights, self.intercepts = own.d, own.weights, own.intercepts

    def linearise(self, rows: Observations) -> tuple[Array, list[Design]]:
        # With no columns, the intercepts are the indices.
        link = replace(self.predictor, weights=self.weights[:0], intercepts=rows.values)
        return link.linearise(replace(rows, values=rows.values[:, :0]))

    def gradient(self, of_link: Array, of_weights: Array, of_intercepts: Array) -> Array:
        return np.hstack([of_link, of_weights.reshape(len(of_link), -1), of_intercepts])


@dataclass(eq=False)
class CurveAndLine(Indexed):
    """A partially linear model's: z, and the sum of the linear terms."""

    predictor: LinearPredictor
    n_columns: int

    def __post_init__(self) -> None:
        own = self.predictor
        slopes, self.weights = own.coefficients[own.term.size :], np.zeros((self.n_columns, 2))
        self.weights[0, 0], self.weights[own.columns, 1] = 1, slopes
        self.intercepts = np.array([0, -(own.origin * slopes).sum()])
        self.n_free, self.reported = 1, np.ones((1, 1))

    @cached_property
    def _link(self) -> LinearPredictor:
        coefficients = np.append(self.predictor.coefficients[: self.predictor.term.size], 1)
        return replace(self.predictor, columns=slice(1, 2), origin=0.0, coefficients=coefficients)

    def linearise(self, rows: Observations) -> tuple[Array, list[Design]]:
        eta, (design,) = self._link.linearise(rows)
        return eta, [replace(design, dense=np.ones_like(design.dense))]

    def gradient(self, of_link: Array, of_weights: Array, of_intercepts: Array) -> Array:
        own = self.predictor
        return np.hstack([of_link, of_weights[:, own.columns, 0] - own.origin * of_intercepts])
