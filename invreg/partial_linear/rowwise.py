"""What the fits along a path say of each row of a sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from invreg.core.arrays import Array
from invreg.core.rows import Block
from invreg.outcome import Outcome
from invreg.partial_linear.fitted import CurveFit, interpolation
from invreg.partial_linear.terms import model_rows
from invreg.sample.local import LocalSample
from invreg.smooth.families import Family, Gaussian
from invreg.smooth.hazard import Hazard
from invreg.smooth.observations import Observations


@dataclass(frozen=True, eq=False)
class Rowwise:
    """One fit, or those at `path_points`. Their curves and η are less `base`."""

    family: Family
    base: float
    rows: Observations
    """Their one column is z."""
    curves: Array
    """Fits × rows: the fit with the linear terms at their means, and no offset."""
    etas: Array

    @staticmethod
    def of(sample: LocalSample, outcome: Outcome, fits: Sequence[CurveFit]) -> "Rowwise":
        last, rows = fits[-1], model_rows(outcome, sample)
        heights = np.column_stack([fit.curve[1] for fit in fits])
        params = np.column_stack([fit.coefficients(last.columns, 0.0) for fit in fits])
        both = np.block([[heights, heights], [0 * params, params]])

        def parts(block: Block) -> Array:
            own = outcome.observe(block)
            curves, etas = np.hsplit(last.predictor.design(own).times(both), 2)
            if last.effects is not None:
                etas += np.column_stack([np.asarray(fit.effects)[own.slices] for fit in fits])
            return np.hstack([own.values[:, :1], own.response, curves, own.with_offset(etas)])

        z, response, curves, etas = np.hsplit(
            rows.stack(parts), np.cumsum([1, outcome.width, len(fits)])
        )
        own = Observations(z, rows.weights, rows.strata, counts=rows.counts, response=response)
        return Rowwise(fits[-1].family.held(), fits[-1].base, own, curves.T, etas.T)

    def take(self, rows: Array) -> "Rowwise":
        """Keep some rows. A baseline hazard is then that of these."""
        return replace(
            self, rows=self.rows.take(rows), curves=self.curves[:, rows], etas=self.etas[:, rows]
        )

    def _at(self, figures: Array, value: float) -> Array:
        return np.asarray(
            interpolation(len(figures), value) @ figures if len(figures) > 1 else figures[0]
        )

    def _working(self, eta: Array) -> tuple[Array, Array]:
        rows = replace(self.rows, values=(eta + self.base)[:, None])
        scores, weights = self.family.profiled(rows, lambda some: some.values).working(
            rows, rows.values
        )
        return scores[:, 0], weights[:, 0]

    def means_and_residuals(self, value: float = 1.0) -> tuple[Array, Array]:
        """At a λ. For a survival time they are hazard ratios and martingale residuals."""
        eta, response = self._at(self.etas, value), self.rows.response[:, 0]
        if isinstance(self.family, Gaussian):
            return eta + self.base, response - self.base - eta
        means = self.family.mean(eta + self.base)
        return means, self._working(eta)[0] if isinstance(self.family, Hazard) else response - means

    def partial_residuals(self, value: float, as_means: bool) -> Array:
        """The curve plus the working residuals; `as_means`, carried to the response's scale."""
        family, curve = self.family, self._at(self.curves, value) + self.base
        if isinstance(family, Hazard):  # Its working residuals are huge for every early event.
            residuals = self.means_and_residuals(value)[1]
            return np.asarray(
                family.mean(curve) * (1 + residuals) if as_means else curve + residuals
            )
        # A binomial's working residuals would run far past 0 and 1.
        if isinstance(family, Gaussian) or (as_means and family.name == "Binomial"):
            return np.asarray(family.mean(curve) + self.means_and_residuals(value)[1])
        scores, weights = self._working(self._at(self.etas, value))
        residuals = scores / weights.clip(1e-100)
        return np.asarray(
            family.mean(curve) + family.slope(curve) * residuals if as_means else curve + residuals
        )
