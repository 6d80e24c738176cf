"""The local lines as a least squares problem: plain, of a GLM, or with an absorbed factor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.linalg import solve_triangular

from invreg.core.arrays import Array
from invreg.core.rows import Block, Rows
from invreg.partial_linear.problem import Problem
from invreg.partial_linear.regression.blocks import Swept
from invreg.partial_linear.regression.local_lines import LocalFit, LocalLines, fit_lines
from invreg.partial_linear.regression.projection import PieceSums, Sweeper
from invreg.partial_linear.regression.scoring import LinearPredictor, Working
from invreg.partial_linear.terms import z_name
from invreg.smooth.pieces import Basis

MOST_SUBSETS = 1000
"""With a family or an absorbed factor, where the lines' cross-products are one dense matrix."""
_UNIDENTIFIED = 1e9
"""The variance inflation of a level or a slope that the absorbed factor imitates."""


class UnidentifiedError(ValueError):
    """The absorbed factor imitates part of the curve."""


@dataclass(frozen=True, eq=False)
class Linearised:
    """Lines through every column, with the rows on which they are least squares."""

    lines: LocalLines
    rows: Callable[[], Rows]
    sweep: Callable[[Block], Swept]
    """Gives regressors that are orthonormal under the weights, for a block less `origin`."""
    origin: Array
    unswept: Array
    """Regressors × columns: what `sweep` has left in the columns, so that sparse ones stay so."""
    to_lines: Array
    """For each piece of `sweep`, its levels and slopes, alternating, × its regressors."""
    straighten: Callable[[], "Linearised"]
    """Gives the same with one line for each group."""


def _within_subsets(
    lines: LocalLines, rows: Callable[[], Rows], shown: LocalLines, origin: Array | None = None
) -> Linearised:
    """`shown` are the same lines, described at the centres for which levels are reported."""
    scales = np.column_stack([lines.weights**-0.5, lines.per_spread(1.0) ** 0.5])
    to_lines = scales[:, :, None] * np.eye(2)
    to_lines[:, 0, 1] = (shown.offsets - lines.offsets) * scales[:, 1]
    if origin is None:  # A column whose mean is within its spread needs no centring.
        far = lines.origin**2 * lines.weights.sum() > (lines.total_root**2).sum(axis=0)
        origin = np.append(0.0, lines.origin * far)
    heights = np.sqrt(lines.weights)[:, None] * (lines.means + (lines.origin - origin[1:]))
    unswept = np.hstack([heights, np.sqrt(lines.spreads)[:, None] * lines.slopes])

    def straighten() -> Linearised:
        straight = lines.straightened()
        return _within_subsets(straight, rows, straight, origin)

    sweep, unswept = partial(_regressors, lines, scales), unswept.reshape(scales.size, -1)
    return Linearised(shown, rows, sweep, origin, unswept, to_lines, straighten)


def _regressors(lines: LocalLines, scales: Array, block: Block) -> Swept:
    z = block.values[:, 0]
    codes = lines.subsets.codes(z, block.strata).astype(np.intp)
    regressors = scales.take(codes, axis=0)
    regressors[:, 1] *= lines.local_z(z, codes)
    leverage = np.einsum("ij,ij->i", regressors, regressors)
    return Swept(codes, codes, regressors, block.values[:, 1:], leverage, leverage)


def _sweep_levels(sweeper: Sweeper, whitener: Array, block: Block) -> Swept:
    swept = sweeper.sweep(block)
    return replace(swept, regressors=swept.regressors @ whitener)


@dataclass(frozen=True, eq=False)
class Lines:
    """A problem's lines on one partition."""

    problem: Problem
    plain: LocalLines
    """By least squares under the case weights, with no factor absorbed."""
    near: LinearPredictor | None = None
    """A family's fit on another basis, to start from."""

    def __post_init__(self) -> None:
        if not self.problem.is_plain and len(self.plain.subsets) > MOST_SUBSETS:
            raise ValueError(
                f"With family= or absorb= there can be {MOST_SUBSETS:,} subsets, and this "
                f"partition has {len(self.plain.subsets):,}. Ask for fewer."
            )

    @cached_property
    def basis(self) -> Basis:
        return Basis.of_lines(self.plain.subsets, self.plain.centers)

    @cached_property
    def least_squares(self) -> Linearised:
        """For a model without a family."""
        rows = partial(self.problem.rows, "A robust covariance")
        plain = self.plain
        return _within_subsets(plain, rows, plain) if self.problem.is_plain else self._absorbed()

    def _absorbed(self) -> Linearised:
        basis, plain, regression = self.basis, self.plain, self.problem.regression
        sums = PieceSums.of(regression.rows, basis.pieces, regression.n_levels)
        try:
            projection = sums.project(basis)
            inflation = projection.inverse.diagonal() * basis.gram(sums.powers).diagonal()
        except np.linalg.LinAlgError:
            inflation = np.array([np.inf])
        if inflation.max() > _UNIDENTIFIED:
            z = z_name(self.problem.sample)
            raise UnidentifiedError(
                f"The absorbed factor imitates part of the curve: '{z}' must vary within its "
                "levels, and across each cut point. Use fewer subsets, or absorb a coarser factor."
            )
        per_unit = np.column_stack([np.ones(len(plain.subsets)), 1 / basis.pieces.halves])
        per_unit = per_unit.reshape(-1, 1)
        both = per_unit * basis.expand(projection.coefficients)
        lines = replace(
            plain,
            origin=sums.origin,
            means=both[::2],
            slopes=both[1::2],
            root=projection.root(regression.rows),
            noise=plain.noise + 1e-9 * np.sqrt(sums.products.diagonal()),
            level_effects=projection.sweeper.effects,
            n_effects=projection.n_params - basis.size,
        )
        whitener = solve_triangular(projection.lower, np.eye(basis.size), lower=True).T
        return Linearised(
            lines,
            lambda: regression.rows,
            partial(_sweep_levels, projection.sweeper, whitener),
            lines.block_origin,
            np.zeros((basis.size, len(lines.origin))),
            (per_unit * basis.expand(whitener))[None],
            lambda: Lines(self.problem, plain.straightened()).least_squares,
        )

    def solve(
        self,
        columns: Sequence[int] | Array,
        start: LinearPredictor | None = None,
        held: Array | None = None,
    ) -> LinearPredictor:
        """Maximise the family's likelihood."""
        predictor = self.problem.regression.solve(self.basis, columns, 0.0, start, held)
        assert predictor is not None, "the model has a family"
        return predictor

    def working(self, predictor: LinearPredictor, observed: bool = False) -> Linearised:
        """Return the least squares problem whose solution is a family's fitted `predictor`."""
        regression = self.problem.regression
        rows = regression.working(predictor, observed)
        lines = fit_lines(rows, self.plain.subsets)
        shown = lines.centred_as(self.plain, np.append(regression.means[:-2], lines.origin[-1]))
        return _within_subsets(lines, lambda: rows, shown)

    def likelihood(self, predictor: LinearPredictor, scale: float) -> tuple[float, float]:
        """Return the deviance and the log-likelihood."""
        assert self.problem.family is not None
        take = partial(Working(self.problem.family, predictor, False).likelihood, scale)
        deviance, log_likelihood = self.problem.regression.rows.reduce(take)
        return float(deviance), float(log_likelihood)

    def as_fit(self, like: LocalFit, predictor: LinearPredictor, held: Array) -> LocalFit:
        """Return a predictor, with the coefficients `held` in its offset, in the form of `like`."""
        coefficients = predictor.coefficients + held
        levels, slopes = self.basis.expand(predictor.heights[:, None]).reshape(-1, 2).T
        means = (like.lines.origin + like.lines.mean)[:-1]
        levels = levels + (means - predictor.origin) @ coefficients
        return like.with_curve(
            levels, slopes / self.basis.pieces.halves, np.append(coefficients, 0)
        )
