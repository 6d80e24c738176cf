"""The linearity condition: whether the predictors are curved in each other, and what mends it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from invreg.core.arrays import Array
from invreg.core.curvature import Curvature, Regressions, score_sums, strongest_curvature
from invreg.core.limits import check_cells
from invreg.core.moments import group_sums
from invreg.core.rows import Block
from invreg.core.smoothing import smooth_curve
from invreg.reduction.base import Reduction
from invreg.reduction.power_transform import PowerTransform, estimate_powers
from invreg.reduction.predictor_rows import Predictors, predictor_rows, read_predictors
from invreg.reduction.reweighting import shares
from invreg.reduction.variables import DRAWN_ON_DASK, named_columns

_MOST_PANELS = 6


class Linearity(Reduction):
    """These methods look at the predictors alone, and within groups if the model has them."""

    def linearity_test(self) -> Any:
        """Test whether each predictor's mean, given the others, is curved.

        Each predictor's residual on the others is tested for a bend or an S along each of the
        others, and for a bend along its own fitted value. The test allows for heavy tails,
        skewness and a changing spread.

        Returns
        -------
        DataFrame
            A row for each predictor, for its strongest curvature: what it lies `along`, the
            `share` of the residual variance that it explains, its `statistic` and its `pvalue`.
            The p-values are corrected for the whole search, so the smallest is a test of all.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
        >>> bool(res.linearity_test()["pvalue"].min() < 0.05)
        True
        """
        predictors, _, found = self._curvature
        names = predictors.names
        along = [names[at] if at < len(names) else "(fitted)" for at in found.carrier]
        columns = {"share": found.share, "statistic": found.statistic, "pvalue": found.pvalue}
        return pd.DataFrame({"along": along, **columns}, names)

    def plot_linearity(
        self, predictors: str | Sequence[str] | None = None, *, ax: Any = None, fig: Any = None
    ) -> Any:
        """Plot each predictor's residual on the others where `linearity_test` finds most curvature.

        Under the linearity condition the smooth in each panel is flat.

        Parameters
        ----------
        predictors : str or sequence of str, optional
            Names of predictors or terms. The default is all, or of more than 6 the most curved.
        ax, fig
            As for `plot`.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
        >>> res.plot_linearity("S").axes[0].get_ylabel()
        'Residual of S'
        """
        from invreg.graphics.reduction import Curve, Panel, Variable, draw_panels

        whitened, regressions, found = self._curvature
        names, kept, p, note = whitened.names, whitened.kept.tolist(), len(whitened.names), ""
        chosen = np.sort(np.argsort(-found.statistic, kind="stable")[:_MOST_PANELS]).tolist()
        if predictors is not None:
            columns = named_columns(self.model.sample.sides["predictors"], predictors, 144)
            chosen = [kept.index(at) for at in columns if at in kept]
        elif p > _MOST_PANELS:
            note = f"The {_MOST_PANELS} most curved of {p:,} predictors."
        rows = predictor_rows(self.model.sample.thin(DRAWN_ON_DASK, "plot_linearity"))
        # Back in the predictors' own units: a variable, less its residual, is its fitted value.
        variables = (
            np.linalg.inv(whitened.whitener[kept] * whitened.scale[:, None]) * whitened.scale
        )
        residuals = regressions.residuals * (variables * regressions.residuals).sum(axis=0)
        carriers = np.hstack([variables, variables - residuals])[:, found.carrier[chosen]]
        maps = np.hstack([carriers, residuals[:, chosen]])
        values = rows.stack(lambda block: whitened.whiten(block) @ maps, whitened.origin).T.copy()
        panels = []
        for j, x, y in zip(chosen, values, values[len(chosen) :], strict=False):
            at = found.carrier[j]
            x += whitened.mean[at % p]
            grid, smooth = smooth_curve(x, y, rows.weights)
            panels.append(
                Panel(
                    Variable(names[at] if at < p else f"Fitted {names[j]}", x),
                    Variable(f"Residual of {names[j]}", y),
                    curve=Curve(grid, smooth, np.zeros(len(grid), int)),
                    title=f"p = {found.pvalue[j]:.3f}" if found.pvalue[j] > 0.001 else "p < 0.001",
                )
            )
        return draw_panels(panels, self.nobs, note, ax, fig)

    def power_transform(self) -> PowerTransform:
        """Estimate the powers that bring the predictors jointly closest to normal.

        Normal predictors are linearly related. A positive predictor gets a Box-Cox power, and
        any other a Yeo-Johnson power. Factors, two-valued predictors, interactions and terms of
        several columns stay as they are.

        Returns
        -------
        PowerTransform
            With `params`, `bse`, `rounded`, the rewritten `formula`, its `model`, and `summary`.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
        >>> powers = res.power_transform()
        >>> bool(powers.rounded["S"] < 1)
        True
        >>> better = powers.model.fit()
        """
        return estimate_powers(self.model)

    @cached_property
    def _curvature(self) -> tuple[Predictors, Regressions, Curvature]:
        rows, predictors = read_predictors(self.model, "The linearity test")
        check_cells(100 * len(predictors.kept) ** 2, "The linearity test", "Use fewer predictors.")
        if len(predictors.names) < 2:
            raise ValueError("A single predictor is linear in itself, so there is nothing to test.")
        regressions = Regressions.from_whitener(predictors.whitener[predictors.kept])
        n, search = self.nobs, _Search(predictors, regressions)
        sums, cross, squares = rows.reduce(search.moments, origin=predictors.origin)
        means, slopes = sums / predictors.group_weights[:, None], cross / n
        variances = (squares - (sums * means).sum(axis=0)) / n
        scores = partial(search.scores, means=means, slopes=slopes)
        fourth = rows.reduce(scores, origin=predictors.origin) * predictors.size / n**2
        found = strongest_curvature(regressions, slopes, variances, fourth, predictors.df)
        return predictors, regressions, found


@dataclass(frozen=True, eq=False)
class _Search:
    """The two passes of the test."""

    predictors: Predictors
    regressions: Regressions

    def moments(self, block: Block) -> tuple[Array, Array, Array]:
        """The curves' sums in each group, their products with the predictors, and their squares."""
        z, weights = self.predictors.whiten(block), shares(block, 1)
        curves = self.regressions.curves(z)
        sums = group_sums(curves, block.codes, len(self.predictors.group_weights), weights)
        return sums, (z.T * weights) @ curves, weights @ np.square(curves)

    def scores(self, block: Block, means: Array, slopes: Array) -> Array:
        z = self.predictors.whiten(block)
        curves = self.regressions.curves(z)
        curves -= z @ slopes
        curves -= means[0 if block.codes is None else block.codes]
        return score_sums(z @ self.regressions.residuals, curves, shares(block, 1))
