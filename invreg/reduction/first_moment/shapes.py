"""Inverse curves of different shapes: their fit, its wild-bootstrap test, and its results.

The work is done in the canonical variates of the fit in which every predictor has the whole
basis. There the cross-covariance of the basis with the predictors is diagonal.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from invreg.core.arrays import Array
from invreg.core.limits import check_cells
from invreg.core.moments import Compressed, group_sums
from invreg.core.rank import TOLERANCE, span
from invreg.core.resampling import as_generator, random_signs, resample
from invreg.core.rows import Block, LocalRows
from invreg.core.saving import saved
from invreg.reduction.analysis.reduction import Row
from invreg.reduction.common.canonical import Canonical
from invreg.reduction.common.inverse_model import InverseModel
from invreg.reduction.common.subspace import Subspace, direction_signs
from invreg.reduction.common.variates import Variates
from invreg.reduction.first_moment.inference import CanonicalReduction, fit_basis
from invreg.reduction.first_moment.inverse_curves import InverseCurvesResults, resid_cov
from invreg.reduction.inverse.kernel import KernelReduction
from invreg.stats.bundles import MOST_BUNDLES
from invreg.stats.chisquare import scaled_chi2
from invreg.stats.clusters import ClusterTest
from invreg.stats.ordering import value_order
from invreg.stats.quadratic_form import squares

RESAMPLES = 499
_MOST_PARTS = 10**6
"""Counted rows are taken apart into their cases, or if there are more, into equal parts."""


@saved("shapes")
@dataclass(frozen=True, eq=False)
class Shapes:
    """The fit on the whole basis, and the columns of it that each predictor uses."""

    whole: Subspace
    canonical: Canonical
    columns: list[list[int]]

    revealing: ClassVar = ("whole",)

    @cached_property
    def groups(self) -> dict[tuple[int, ...], list[int]]:
        """The predictors that have each shape."""
        groups: dict[tuple[int, ...], list[int]] = {}
        for at, own in enumerate(self.columns):
            groups.setdefault(tuple(own), []).append(at)
        return groups

    @cached_property
    def _maps(self) -> list[tuple[Array, Array]]:
        """For each shape, the projection on its basis, and its predictors' part of the variates."""
        compressed, p = self.canonical.compressed, len(self.columns)
        root = compressed.total_root() / np.sqrt(compressed.weights.sum())
        noise = compressed.noise[p:] / np.sqrt(compressed.weights.sum())
        loadings = (root[:, :p] @ self.whole.vectors).T @ root[:, :p]
        basis = (root[:, p:] @ self.canonical.basis_vectors).T @ root[:, p:]
        maps = []
        for own, predictors in self.groups.items():
            if own:
                axes = span(basis[:, own], noise[list(own)]).basis
                part = loadings[:, predictors] @ self.whole.vectors[predictors]
                maps.append((axes @ axes.T, part))
        return maps

    @cached_property
    def _variates(self) -> Variates:
        return Variates.of(self.whole, self.canonical)

    def _fit(self, cross: Array, covariance: Array) -> tuple[Array, Array]:
        """Return the curves' coefficients B, and R⁻¹B' for their residual covariance R."""
        slopes = np.zeros_like(cross)
        for projection, part in self._maps:
            slopes += projection @ cross @ part
        misfit = cross - slopes
        residual = covariance - cross.swapaxes(-1, -2) @ cross + misfit.swapaxes(-1, -2) @ misfit
        return slopes, np.linalg.solve(residual, slopes.swapaxes(-1, -2))

    def _statistics(self, cross: Array, covariance: Array, d: int) -> Array:
        """Return Σ log(1 + φ²) over the eigenvalues after the first `d`."""
        slopes, solved = self._fit(cross, covariance)
        values = np.linalg.eigvalsh(slopes @ solved)[..., ::-1]
        return np.asarray(np.log1p(np.maximum(values[..., d:], 0)).sum(axis=-1))

    def subspace(self) -> Subspace:
        """Return the directions that maximise the fitted variance over the residual variance."""
        slopes, solved = self._fit(self._variates.cross.T, np.eye(self.whole.vectors.shape[1]))
        sizes = np.linalg.svd(slopes, compute_uv=False)
        count = np.count_nonzero(sizes > TOLERANCE * sizes[0])
        if not count:
            raise ValueError("Every curve is flat. Give a basis to a predictor that varies.")
        values, axes = np.linalg.eigh(slopes @ solved)
        rotation = solved @ axes[:, ::-1][:, :count]
        vectors = self.whole.vectors @ (rotation / np.linalg.norm(rotation, axis=0))
        vectors *= direction_signs(vectors, self.whole.scale)
        return replace(self.whole, eigenvalues=values[::-1][:count], vectors=vectors)

    def bundle(self, rows: LocalRows) -> LocalRows:
        """Deal the cases into bundles, in a way that depends on their values alone."""
        order = value_order(*rows.stack(self._variates.sort_keys, self._variates.origin).T)
        if rows.counts is not None and rows.weights is not None:
            most = rows.nobs if rows.nobs <= _MOST_PARTS else max(_MOST_PARTS // rows.nrows, 1)
            parts = np.minimum(rows.counts, most).astype(np.intp)
            some, order = order.repeat(parts[order]), np.arange(parts.sum())
            counts = (rows.counts / parts)[some]
            rows = replace(
                rows.take(some, np.ones(len(some))),
                weights=(rows.weights / parts)[some],
                counts=counts,
            )
        count, codes = min(rows.nrows, MOST_BUNDLES), np.empty(rows.nrows, np.int32)
        # Dealt in turn, rows that are alike would give every bundle the same sum, which is zero.
        places = np.arange(rows.nrows)
        codes[order] = (
            places if count == rows.nrows else as_generator(0).permutation(places) % count
        )
        return replace(rows, strata=codes, n_cells=count)

    def test(self, bundles: LocalRows, d: int) -> tuple[float, float, float]:
        """Refit the curves to data of rank `d` plus residuals with random signs.

        The rank is imposed on the fit with the whole basis. So a basis that is too small for its
        predictor distorts the resamples as it does the data, and is not taken for a dimension.
        """
        n, cross = self._variates.totals[0], self._variates.cross.T
        null = cross * (np.arange(len(cross)) < d)[:, None]
        shape = (len(null) + 1, null.shape[1])
        check_cells(
            8 * bundles.n_cells * shape[0] * shape[1], "The wild bootstrap", "Use smaller bases."
        )
        table, scatter = bundles.reduce(
            lambda block: self._residual_sums(block, null, d, bundles.n_cells),
            origin=self.canonical.compressed.origin,
        )

        def batch(generator: np.random.Generator, size: int) -> Array:
            sums = (random_signs(generator, size, len(table)) @ table / n).reshape(size, *shape)
            mean, noise = sums[:, :1], sums[:, 1:]
            mixed = null.T @ noise
            covariance = scatter / n + null.T @ null + mixed + mixed.swapaxes(1, 2)
            return self._statistics(null + noise, covariance - mean.swapaxes(1, 2) * mean, d)

        floats = len(table) + sum(shape) ** 2
        draws = resample(batch, RESAMPLES, 0, floats_each=floats, label=f"Resampling, d = {d}")
        # Restored scale: the statistic ignores the part of the residuals' inflation that is common
        # to all rows, whose square is (1 - h)⁻³ at the mean leverage h = (1 + d) / n.
        draws *= (n / (n - 1 - d)) ** 3
        observed = self._statistics(cross, np.eye(shape[1]), d)
        statistic, df, pvalue = scaled_chi2(observed, draws.mean(), draws.var(ddof=1) / 2)
        return float(statistic), float(df), float(pvalue)

    def _residual_sums(
        self, block: Block, null: Array, d: int, n_bundles: int
    ) -> tuple[Array, Array]:
        """Each bundle's sums of the residuals times 1 and the basis, and the residuals' scatter."""
        x, basis = self._variates.read(block)
        f, weights = basis.values, block.each_weight
        # Two-sided leverage: fitting d directions shrinks a residual by (1 - h_f) √(1 - h_x). The
        # cap keeps one inflated row from deciding every resample.
        on_x, on_f = (
            np.minimum(weights * (1 + squares(side[:, :d])) / self._variates.totals[0], 0.8)
            for side in (x, f)
        )
        residuals = (x - f @ null) / ((1 - on_f) * np.sqrt(1 - on_x))[:, None]
        # The signs of c cases add up to √c times one sign, in variance.
        signed = weights * np.sqrt(block.copies)
        sums = [
            group_sums(residuals, block.cells, n_bundles, signed * column) for column in (1, *f.T)
        ]
        return np.hstack(sums), (residuals.T * block.case_weights) @ residuals


@saved("separate reduction")
@dataclass(frozen=True, eq=False, repr=False)
class SeparateReduction(KernelReduction):
    """Curves of different shapes, whose only test is a wild bootstrap."""

    model: InverseModel
    shapes: Shapes

    dimension_tests = ("robust",)
    term_tests = ("forward",)
    criteria = ()

    def remarks(self, named: bool) -> list[str]:
        if self.model.sample.clustering:
            return ["The test is that of the fit in which every predictor has all the bases."]
        return [f"The test is a wild bootstrap, with {RESAMPLES} fixed sets of signs."]

    @cached_property
    def _bundles(self) -> LocalRows:
        purpose = "The robust test of a d that the summary does not show"
        return self.shapes.bundle(self.model._rows_for(purpose).local(purpose))

    def robust_test(self, d: int) -> Row:
        return self.shapes.test(self._bundles, d)

    @cached_property
    def _whole(self) -> CanonicalReduction:
        return CanonicalReduction(self.model, self.shapes.whole, self.shapes.canonical)

    def cluster_test(self, d: int) -> ClusterTest:
        return self._whole.cluster_test(d)

    def with_basis(self, basis: Any, caller: Mapping[str, Any]) -> CanonicalReduction:
        return fit_basis(self.model, basis, caller)


@saved("separate inverse regression results")
class SeparateInverseRegressionResults(InverseCurvesResults):
    """The results of inverse regression with a basis for each predictor.

    Its eigenvalues are those of the fitted covariance matrix against the residual one, as for
    `InverseRegression`. Its only test of dimension is a wild bootstrap with fixed signs. In
    `params` and `bse`, a term that a predictor's curve lacks has zero.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> formula = "L + W ~ poly(M, 2); S ~ M"
    >>> res = invreg.SeparateInverseRegression.from_formula(formula, shells).fit()
    >>> (res.params["S"] != 0).to_dict()
    {'Intercept': True, 'poly(M, 2)[0]': False, 'poly(M, 2)[1]': False, 'M': True}
    """

    _fit: SeparateReduction

    resid_cov = resid_cov

    def _moments(self) -> tuple[Compressed, float]:
        return self._fit.shapes.canonical.compressed, 0

    def _facts(self) -> list[tuple[str, str]]:
        return [("No. Shapes", f"{len(self._fit.shapes.groups):,}")]
