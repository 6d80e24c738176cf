"""Fitting on a basis in z: by least squares, or for a family by Newton's method, a pass a step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import logsumexp

from invreg.core.arrays import Array
from invreg.core.rows import Block, Rows
from invreg.partial_linear.regression.blocks import MappedRows, WorkingBlock, with_precisions
from invreg.partial_linear.regression.families import Family
from invreg.partial_linear.regression.projection import BasisFit, PieceSums
from invreg.smooth.pieces import Basis

_MOST_STEPS = 60
_SETTLED = 1e-4
"""A fit has converged when a step is this share of a standard error. The step is still taken."""
_SETTLED_SPLINE = 0.03
"""The same for a spline, whose figures come from one more step after that."""
_RUNAWAY = 1e3
"""A standard error that grows this much belongs to a term whose rows have lost all their weight."""
_RUNAWAY_FROM_A_FIT = 30
"""The same from another fit, which has gone part of the way. From `_SETTLED_SPLINE` to `_SETTLED`
such an error grows about 300 times."""


class SeparationError(ValueError):
    """A column predicts the response perfectly in some rows."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"'{name}' predicts the response perfectly in some rows, as a level with no events "
            "does, so its coefficient would be infinite. Merge or drop those rows, or leave the "
            "term out."
        )


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """A linear predictor: a curve, and coefficients for the linear terms less `origin`."""

    basis: Basis
    heights: Array
    coefficients: Array
    origin: Array

    @staticmethod
    def of(fit: BasisFit) -> "LinearPredictor":
        origin = fit.projection.sums.origin[:-1]
        return LinearPredictor(
            fit.projection.basis, fit.heights(origin), -fit.contrast[:-1], origin
        )

    def __call__(self, z: Array, groups: Array | None, linear: Array) -> Array:
        basis = self.basis
        curve = basis.evaluate(*basis.pieces.powers(z, groups), self.heights[:, None])[:, 0]
        return np.asarray(curve + (linear - self.origin) @ self.coefficients)

    def towards(self, other: "LinearPredictor", share: float) -> "LinearPredictor":
        """Move part of the way to another predictor on the same basis and origin."""
        heights = self.heights + share * (other.heights - self.heights)
        coefficients = self.coefficients + share * (other.coefficients - self.coefficients)
        return replace(self, heights=heights, coefficients=coefficients)


@dataclass(frozen=True, eq=False)
class Working:
    """Turns a block of z, linear terms, response and offset into a weighted least squares one."""

    family: Family
    predictor: LinearPredictor
    observed: bool
    held: Array | None = None
    """Coefficients that are part of the offset."""

    def linear(self, block: Block) -> tuple[Array, Array]:
        """Return the linear predictor without the offset, and with it."""
        values, predictor = block.values, self.predictor
        own = predictor(values[:, 0], block.strata, values[:, 1:-2])
        linear = own + values[:, -1]
        if self.held is not None:
            linear += (values[:, 1:-2] - predictor.origin) @ self.held
        return own, linear

    def __call__(self, block: Block) -> WorkingBlock:
        return self._change(block, *self.linear(block))

    def _change(self, block: Block, own: Array, linear: Array) -> WorkingBlock:
        values = block.values[:, :-1]
        weights, residuals = self.family.working(values[:, -1], linear, self.observed)
        values[:, -1] = own + residuals
        return with_precisions(block, values, weights)

    def step(self, take: Callable[[Block], Any], origin: Array, block: Block) -> tuple[float, Any]:
        """Return a block's deviance, and what `take` makes of its working rows less `origin`."""
        with np.errstate(all="ignore"):
            own, linear = self.linear(block)
            deviance = block.case_weights @ self.family.deviances(block.values[:, -2], linear)
            changed = self._change(block, own, linear)
            np.subtract(changed.values, origin, out=changed.values)
            return float(deviance) if self.family.allows(linear) else np.inf, take(changed)

    def likelihood(self, scale: float, block: Block) -> Array:
        """Return a block's deviance and log-likelihood."""
        response, linear, weights = block.values[:, -2], self.linear(block)[1], block.case_weights
        logs = self.family.log_likelihoods(response, linear, block.each_weight, scale)
        return np.array([weights @ self.family.deviances(response, linear), block.copies @ logs])


@dataclass(frozen=True, eq=False)
class CurveRegression:
    """A model's rows, with what it takes to fit them on any basis in z.

    The rows hold z, the linear terms, the response, and with a family the offset. Their strata
    are the groups that have their own curves, and their slices the levels of the absorbed factor.
    """

    rows: Rows
    names: Sequence[str]
    """Of the linear columns."""
    family: Family | None = None
    n_levels: int = 0
    """Of the absorbed factor."""
    binary: bool = False
    """Whether the response is 0 or 1, so that its mean fixes its variance."""

    @cached_property
    def means(self) -> Array:
        """Of all the columns but z, under the case weights."""
        origin = self.rows.centre()
        return np.asarray(origin + self.rows.reduce(_sums, origin=origin) / self.rows.nobs)[1:]

    @cached_property
    def _flat(self) -> float:
        """The constant from which Newton's method starts."""
        assert self.family is not None
        mean, offset = self.means[-2:]
        if self.family.link == "Log" and offset:
            offset = self.rows.reduce(_log_exposure, np.logaddexp) - np.log(self.rows.nobs)
        return float(self.family.statsmodels.predict(np.array([mean]))[0] - offset)

    def working(self, at: LinearPredictor | None, observed: bool = False) -> Rows:
        """Return the rows on which least squares is a step from a predictor."""
        if self.family is None or at is None:
            return self.rows
        change = Working(self.family, at, observed)
        return MappedRows(self.rows, change, self._centre, self.rows.resolution[:-1])

    @property
    def _centre(self) -> Array:
        return np.concatenate([[0.0], self.means[:-2], [self._flat]])

    def solve(
        self,
        basis: Basis,
        columns: Sequence[int] | Array,
        penalty: float = 0.0,
        start: LinearPredictor | None = None,
        held: Array | None = None,
    ) -> LinearPredictor | None:
        """Maximise a family's likelihood, less `penalty` times the roughness. Else return None.

        `start` may be on another basis.
        """
        if self.family is None:
            return None
        centre, pieces = self._centre, basis.pieces
        flat = LinearPredictor(basis, self._flat * basis.constant, 0 * centre[1:-1], centre[1:-1])
        take, roughness = PieceSums.taker(pieces), penalty * basis.roughness
        now, best, lowest, usual = start or flat, flat, np.inf, None
        settled = _SETTLED_SPLINE if basis.sizes else _SETTLED
        runaway = _RUNAWAY if start is None else _RUNAWAY_FROM_A_FIT
        for _ in range(_MOST_STEPS):
            step = partial(Working(self.family, now, True, held).step, take, centre)
            deviance, sums = self.rows.reduce(step)
            comparable = now.basis is basis
            if comparable:
                deviance += float(now.heights @ roughness @ now.heights)
                if not deviance < np.inf or deviance > lowest * (1 + 1e-9):
                    now = best.towards(now, 0.5)
                    continue
                best, lowest = now, deviance
            summed = PieceSums.from_totals(sums, pieces, centre, self.rows)
            try:
                fit = summed.project(basis, penalty).fit(columns)
            except np.linalg.LinAlgError:
                break
            now, errors = LinearPredictor.of(fit), np.linalg.norm(fit.whitener, axis=1)
            usual = np.where(errors > 0, errors, np.inf) if usual is None else usual
            if self.family.is_bounded and (errors / usual).max() > runaway:
                raise SeparationError(self.names[int((errors / usual).argmax())])
            rounding = 1e-20 * summed.products[-1, -1] + 1e-26 * summed.weight * centre[-1] ** 2
            small = settled**2 * fit.ssr / self.rows.nobs + rounding
            if comparable and _distance(fit, best, now) <= small:
                return now
        raise ValueError(
            f"The {self.family.name} model with a {self.family.link} link does not converge. Check "
            "that the terms do not predict the response perfectly, and that the link cannot carry "
            "a mean out of its range; or use fewer subsets."
        )


def _sums(block: Block) -> Array:
    return np.asarray(block.case_weights @ block.values)


def _log_exposure(block: Block) -> Any:
    return logsumexp(block.values[:, -1], b=block.weights)


def _distance(fit: BasisFit, old: LinearPredictor, new: LinearPredictor) -> float:
    """The weighted sum of squares of the change in the linear predictor."""
    projection, change = fit.projection, np.append(new.coefficients - old.coefficients, 0)
    curve = (new.heights - old.heights + projection.coefficients @ change) @ projection.lower
    return float(curve @ curve + change @ projection.scatter @ change)
