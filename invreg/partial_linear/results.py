"""The results of `PartialLinearAV`."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from invreg.ares.path import check_lambdas
from invreg.core.arrays import Array, read_only
from invreg.core.errors import NotAvailable
from invreg.core.resampling import Seed
from invreg.core.saving import saved
from invreg.core.wording import plural
from invreg.effects.results import Kept
from invreg.graphics.scene import Scene
from invreg.partial_linear import hypotheses, summary, terms
from invreg.partial_linear.bends import with_bends
from invreg.partial_linear.classical import classical_scenes
from invreg.partial_linear.effects import withheld
from invreg.partial_linear.estimates import NestedFits, estimate
from invreg.partial_linear.fitted import Lines
from invreg.partial_linear.hypotheses import FTest, ShapeTest
from invreg.partial_linear.partitions import named_partitions
from invreg.partial_linear.path import AresPath, subset_index
from invreg.partial_linear.problem import FEWEST_ROWS, Problem
from invreg.partial_linear.regression_results import Model, RegressionResults
from invreg.partial_linear.removal import without_rows
from invreg.partial_linear.scenes import bare_scene, curve_scene, unjoined, with_band
from invreg.partial_linear.spline.fitting import Splines
from invreg.partial_linear.traces import Traces
from invreg.sample.local import LocalSample
from invreg.sample.reading import caller_names
from invreg.summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from invreg.graphics.figures.windows import PartitionEditor


@saved("partial linear results")
class PartialLinearAVResults(RegressionResults):
    """The fit of a `PartialLinearAV`, with its added terms.

    The names are those of statsmodels' OLS and GLM results. By default they describe a spline in z,
    as `band` does, and `lines` has the same for the paper's local lines. `curve` and `ares_path`
    are always the lines'. What needs another pass over the rows is worked out on first use.

    Examples
    --------
    >>> import invreg
    >>> seo = invreg.datasets.load_seo()
    >>> formula = "y ~ x1 + x2 + partition(z, labels=p1)"
    >>> res = invreg.PartialLinearAV.from_formula(formula, seo, added="w").fit()
    >>> list(res.params.index), list(res.without_added.params.index)
    (['x1', 'x2', 'w'], ['x1', 'x2'])
    """

    @property
    def lines(self) -> Self:
        """The results of the paper's local lines. Under "robust" they have HC3 or clustered errors;
        under any other covariance they are these results."""
        return replace(self, _fits=self._fits.of_lines(self.model.sample))

    @property
    def _lines(self) -> Lines:
        return self._fits.end.lines.fit

    @property
    def n_tried(self) -> int:
        """The number of partitions that this one was chosen from."""
        return self._fits.choice.n_tried

    @property
    def breaks(self) -> Array:
        """The interior cut points, ready for ``partition(z, breaks=...)``."""
        return read_only(self._lines.subsets.breaks)

    def band(
        self,
        alpha: float = 0.05,
        at: Any = None,
        *,
        scale: str = "link",
        deriv: int = 0,
        contrast: Any = None,
    ) -> pd.DataFrame:
        """Return a smooth estimate of f, with a band that covers the whole of it at once.

        The linear terms are at their means, any offset at 0, and any exposure at 1. A log hazard
        ratio has a mean of 0 over the rows. The band does not depend on the partition or on
        `cov_type`.

        Parameters
        ----------
        alpha : float, default 0.05
            The band misses f somewhere with probability `alpha`; under ``by=``, each group's does.
        at : array_like, optional
            Values of z. The default is about 200, which leave out wide stretches with no rows.
            Beyond the data the curve follows its tangent, and nothing is promised.
        scale : {"link", "response"}, default "link"
            "response" undoes a family's link, or a transformation such as ``log(wage)``.
        deriv : {0, 1}, default 0
            With 1, the slope of f. Where its band lies above 0, the curve rises.
        contrast : pair, optional
            Two levels of ``by=``: the first's curve less the second's, where both have rows.

        Returns
        -------
        DataFrame
            ``estimate``, ``lower`` and ``upper``, indexed by z, or under ``by=`` by group and z.

        Notes
        -----
        The band is a cubic spline ± c s(z). The spline has more knots than would fit best, so that
        its bias is small beside its standard error s(z). c solves the tube formula
        α = 2 Φ(−c) + L exp(−c²/2) / π for the length L of the standardised spline's path, and is
        then carried to the t distribution with the local variance's degrees of freedom. The
        estimate is that spline with its noise smoothed away, so it is not the band's midpoint.

        References
        ----------
        Sun, J. and Loader, C. R. (1994). Simultaneous confidence bands for linear regression and
        smoothing. *Annals of Statistics* 22, 1328-1345.

        Examples
        --------
        >>> import invreg
        >>> seo = invreg.datasets.load_seo()
        >>> res = invreg.PartialLinearAV.from_formula("y ~ x1 + x2 + partition(z)", seo).fit()
        >>> band = res.band(at=[15, 35, 55])
        >>> bool(band.loc[35, "upper"] < band.loc[15, "lower"])
        True
        """
        return Traces.of(self.model.sample, self._fits, scale, deriv, contrast).frame(alpha, at)

    def curve(self, at_means: bool = False) -> pd.DataFrame:
        """Return the estimate of f, with a row for each subset.

        Parameters
        ----------
        at_means : bool, default False
            Give the levels with the linear terms at their means, as the pictures do. By default
            those terms are at zero, as in the paper, so that the levels and their standard errors
            depend on the terms' origins.

        Returns
        -------
        DataFrame
            ``center`` is the mean of z, ``level`` the height of the line there, and ``slope`` its
            slope, which is NaN where z does not vary. The standard errors are those of the lines,
            and under "robust" they are HC3's. Under ``by=`` the index is the group and the subset.

        Examples
        --------
        >>> import invreg
        >>> seo = invreg.datasets.load_seo()
        >>> model = invreg.PartialLinearAV.from_formula("y ~ x1 + x2 + partition(z, 3)", seo)
        >>> model.fit("nonrobust").curve().round(1)
                center  nobs  level  level_se  slope  slope_se
        subset
        0         17.9    13  -42.4       8.3   -6.7       0.3
        1         34.4    14  -96.7       6.8   -0.4       0.3
        2         54.5    13  -32.7       8.0    6.6       0.4
        """
        fit, variances = self._lines, self._fits.end.lines.covariances()
        subsets = fit.subsets
        columns = {
            "center": fit.centers,
            "nobs": subsets.counts,
            "level": fit.levels(at_means),
            "level_se": np.sqrt(variances.levels[int(bool(at_means))]),
            "slope": np.where(subsets.sloped, fit.slopes, np.nan),
            "slope_se": np.where(subsets.sloped, np.sqrt(variances.slopes), np.nan),
        }
        return pd.DataFrame(columns, subset_index(self.model.sample, subsets))

    def _need_added(self, purpose: str) -> None:
        if not self._fits.added:
            raise NotAvailable(
                f"{purpose} needs added terms, and this fit has none. Name them with added=, as "
                "in from_formula(formula, data, added='w')."
            )

    def added_test(self) -> FTest:
        """Test whether the added terms can all be left out.

        Returns
        -------
        FTest
            With ``statistic``, ``pvalue``, ``df_num`` and ``df_denom``.

        Notes
        -----
        It is the Wald test in its F form. Under "robust" one column has its t test, with degrees of
        freedom from the rows' leverages, and several are tested as in `linearity_test`.

        References
        ----------
        Bell, R. M. and McCaffrey, D. F. (2002). Bias reduction in standard errors for linear
        regression with multi-stage samples. *Survey Methodology* 28, 169-181.

        Examples
        --------
        >>> import invreg
        >>> seo = invreg.datasets.load_seo()
        >>> formula = "y ~ x1 + x2 + partition(z, labels=p1)"
        >>> res = invreg.PartialLinearAV.from_formula(formula, seo, added="w").fit()
        >>> res.added_test().pvalue > 0.05
        True
        """
        self._need_added("added_test")
        return hypotheses.added_test(self.model.sample, self._fits)

    def linearity_test(self) -> FTest:
        """Test whether f is one straight line, given all the other terms.

        Returns
        -------
        FTest

        Notes
        -----
        The statistic is the gain G in the sum of squares over one line. It is referred to the F
        distribution with its mean and variance under unequal variances (Satterthwaite);
        "nonrobust" gives the classical F test. Under "robust" the gain is that of
        a spline with about n^(1/4) pieces, whatever the partition. Otherwise it is that of the
        local lines, and for a chosen partition the p-value is multiplied by the number tried.
        Under ``by=`` each group has its own line.

        References
        ----------
        Satterthwaite, F. E. (1946). An approximate distribution of estimates of variance
        components. *Biometrics Bulletin* 2, 110-114.

        Examples
        --------
        >>> import invreg
        >>> seo = invreg.datasets.load_seo()
        >>> res = invreg.PartialLinearAV.from_formula("y ~ x1 + x2 + partition(z, 7)", seo).fit()
        >>> res.linearity_test().pvalue < 0.001
        True
        """
        return hypotheses.linearity_test(self.model.sample, self._fits)

    def shape_test(self, shape: str, *, rng: Seed = 0, n_resamples: int = 9999) -> ShapeTest:
        """Test whether f has a shape everywhere. A small p-value is evidence that it has not.

        Parameters
        ----------
        shape : {"increasing", "decreasing", "convex", "concave"}
            A constant has them all. With a family it is the shape on the link's scale, and under
            ``by=`` that of every group's curve.
        rng : int or numpy.random.Generator, default 0
        n_resamples : int, default 9999
            Normal draws for the null distribution. They do not read the rows.

        Returns
        -------
        ShapeTest
            With ``statistic``, ``pvalue``, and ``where`` the curve departs most.

        Notes
        -----
        The statistic is the largest standardised first or second difference of the wrong sign,
        between means over short and long stretches of z. Those have any shape that f has, be it
        smooth or not. The null distribution is that for a flat or straight curve, so for a curve
        that has the shape strictly the test rejects less.

        References
        ----------
        Cattaneo, M. D., Crump, R. K., Farrell, M. H. and Feng, Y. (2024). On binscatter.
        *American Economic Review* 114, 1488-1514.

        Examples
        --------
        >>> import invreg
        >>> seo = invreg.datasets.load_seo()
        >>> res = invreg.PartialLinearAV.from_formula("y ~ x1 + x2 + partition(z)", seo).fit()
        >>> res.shape_test("increasing").pvalue < 0.001, res.shape_test("convex").pvalue > 0.05
        (True, True)
        """
        return hypotheses.shape_test(self.model.sample, self._fits, shape, rng, n_resamples)

    def equality_test(self, parallel: bool = False) -> FTest:
        """Test whether the groups of ``by=`` all have the same curve.

        Parameters
        ----------
        parallel : bool, default False
            Let the curves differ by constants, and test only their shapes.

        Returns
        -------
        FTest

        Notes
        -----
        One spline for all the rows is tested against one to which the groups add coarser splines
        of their own, as in the robust `linearity_test`, whatever the partition and `cov_type`.

        Examples
        --------
        >>> import invreg
        >>> seo = invreg.datasets.load_seo()
        >>> formula = "y ~ x1 + x2 + partition(z, 3)"
        >>> res = invreg.PartialLinearAV.from_formula(formula, seo, by=seo.index % 2).fit()
        >>> res.equality_test().pvalue > 0.05
        True
        """
        return hypotheses.equality_test(self.model.sample, self._fits, bool(parallel))

    @property
    def without_added(self) -> Self:
        """The results without the added terms, on the same rows and the same partition."""
        self._need_added("without_added")
        return replace(self, _fits=self._fits.only(self._fits.ends[0]))

    def ares_path(self, lambdas: Any = None, added: Any = None) -> AresPath:
        """Follow the curve as terms enter the model smoothly.

        Parameters
        ----------
        lambdas : sequence of float, optional
            Values from 0, without the terms, to 1, with them. The default is 0, 0.01, ..., 1.
        added : str or array_like, optional
            Any right-hand side, or new columns; by default the model's added terms. A term of the
            model is taken out and enters again, and any other is evaluated on the rows of the fit.
            The model's other terms, and its partition, stay throughout.

        Returns
        -------
        AresPath

        Examples
        --------
        >>> import invreg
        >>> seo = invreg.datasets.load_seo()
        >>> formula = "y ~ x1 + x2 + partition(z, labels=p1)"
        >>> res = invreg.PartialLinearAV.from_formula(formula, seo, added="w").fit()
        >>> res.ares_path([0, 0.5, 1]).params["w"].round(2).tolist()
        [0.0, 0.94, 1.88]
        >>> res.ares_path(added="x2")
        <AresPath: adding x2, at 101 values of λ>
        """
        lambdas, model, fits = check_lambdas(lambdas), self.model, self._fits
        sample, outcome, splines = model.sample, model._outcome, model._splines
        if added is None:
            self._need_added("ares_path")
            return AresPath(sample, outcome, fits, lambdas)
        own = terms.without_terms(sample, self._absent) if self._absent else sample
        sample, names = terms.find_added(own, added, caller_names())
        lines = fits.moments
        if sample is not model.sample:
            terms.check_roles(sample, outcome)
            sample, lines = with_bends(sample, outcome), None
            splines = Splines(Problem(sample, outcome))
        lines = lines or splines.problem.lines(self._lines.subsets)
        fits = estimate(splines, lines, names, fits.cov_type, self._estimator.use_t)
        return AresPath(sample, outcome, fits, lambdas)

    def summary(self, alpha: float = 0.05) -> Summary:
        """Summarise the fit, the linear terms, the curve and the tests.

        Parameters
        ----------
        alpha : float, default 0.05
            The intervals cover with probability 1 − `alpha`.

        Returns
        -------
        Summary
            Prints as text, renders in a notebook, and converts to HTML, LaTeX and CSV.

        Examples
        --------
        >>> import invreg
        >>> seo = invreg.datasets.load_seo()
        >>> res = invreg.PartialLinearAV.from_formula("y ~ x1 + partition(z, 7)", seo).fit()
        >>> print(res.summary())
                             Partially Linear Regression Results
        ===...
        Formula:   y ~ x1 + partition(z, 7)
        ...
        """
        return summary.summarise(self, alpha)

    def _scene(self, *given: Any, **options: Any) -> Scene:
        fits = self._fits.only(self._fits.end)
        return curve_scene(self.model.sample, self.model._outcome, fits, *given, **options)

    def _refit(self, partition: Any, caller: Mapping[str, Any]) -> PartialLinearAVResults:
        options = {"cov_type": self.cov_type, "use_t": self._estimator.use_t, "eval_env": caller}
        results: PartialLinearAVResults = self.model.refit(partition=partition, **options)
        return results.without_added if self._absent else results

    def plot(
        self,
        *,
        ax: Axes | None = None,
        alpha: float | None = 0.05,
        lines: bool = False,
        residuals: bool = False,
        band: bool = True,
        tails: bool = False,
        scale: str = "link",
        deriv: int = 0,
        contrast: Any = None,
    ) -> Figure:
        """Draw the smooth curve and its `band`, with the levels of the subsets on top.

        The response is adjusted: the linear terms, the added ones included, are at their means.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw in.
        alpha : float or None, default 0.05
            Draw a 1 − `alpha` band, and pointwise intervals for the levels; with None, neither.
        lines : bool, default False
            Draw each subset's line.
        residuals : bool, default False
            Draw the partial residuals, at most 5,000 of them.
        band : bool, default True
            With False, draw Johnson and McCulloch's plot alone: the levels, joined.
        tails : bool, default False
            Draw the curve over all of z. By default it stops, and says so, in a tail where the
            band is over four times its usual width.
        scale : {"link", "response"}, default "link"
            "response" undoes a family's link, or a transformation such as ``log(wage)``.
        deriv, contrast : optional
            Draw the slope, or the difference of two groups' curves, as for `band`.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import invreg
        >>> seo = invreg.datasets.load_seo()
        >>> res = invreg.PartialLinearAV.from_formula("y ~ x1 + x2 + partition(z, 7)", seo).fit()
        >>> fig = res.plot(lines=True, residuals=True)
        """
        from invreg.graphics.figures.frames import plot_still

        sample, marks = self.model.sample, {"lines": lines, "residuals": residuals}
        if deriv or contrast is not None:
            if lines or residuals or not band:
                raise ValueError("deriv= and contrast= draw a band alone: no lines or residuals.")
            traces = Traces.of(sample, self._fits, scale, deriv, contrast)
            scene = bare_scene(sample, traces.shown.label, len(traces.each) > 1)
            return plot_still(with_band(scene, traces.each, traces.shown, alpha, tails), ax)
        scene = self._scene(
            "", self._estimator.fit if band else None, alpha=alpha, scale=scale, **marks
        )
        # Results that lost their rows before the spline was used have the levels alone.
        with suppress(NotAvailable):
            if band:
                traces = Traces.of(sample, self._fits, scale, 0, None)
                scene = with_band(scene, traces.each, traces.shown, alpha, tails)
        return plot_still(scene, ax)

    def plot_comparison(self, *, fig: Figure | None = None) -> Figure:
        """Draw the three classical plots for z, the locally linear one, and Cook's CERES plot.

        The residual, added-variable and partial-residual plots come from the fit that is linear
        in z. All three can hide f where the other terms are related to z along a curve. The
        CERES plot allows for that, with each term's mean given z estimated by the spline.

        Parameters
        ----------
        fig : matplotlib.figure.Figure, optional
            An empty figure to draw in.

        Returns
        -------
        matplotlib.figure.Figure

        References
        ----------
        Cook, R. D. (1993). Exploring partial residual plots. *Technometrics* 35, 351-362.

        Examples
        --------
        >>> import invreg
        >>> seo = invreg.datasets.load_seo()
        >>> res = invreg.PartialLinearAV.from_formula("y ~ x1 + x2 + partition(z, 7)", seo).fit()
        >>> len(res.plot_comparison().axes)
        5
        """
        from invreg.graphics.figures.frames import plot_stills

        problem = self.model._splines.problem
        if not problem.is_plain or problem.n_groups > 1:
            raise NotAvailable(
                "plot_comparison draws the classical plots of one least squares fit, so it cannot "
                "go with family=, by= or absorb=. Use plot(residuals=True)."
            )
        *classical, ceres = classical_scenes(
            problem, self._lines.columns, self._fits.end.spline.fitted()
        )
        return plot_stills(
            [*classical, self._scene("Locally linear plot", residuals=True), ceres], fig
        )

    def edit_partition(
        self, *, ax: Axes | None = None, block: bool | None = None
    ) -> PartitionEditor[PartialLinearAVResults]:
        """Open a window in which the mouse moves the cut lines, as in Seo's Figure 1a.

        Drag a line to move it, click elsewhere to add one, and right-click one to remove it. The
        curve is fitted again as you go. These results do not change. Tests on a partition that
        was tuned by eye are too optimistic.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw in. It is then left to you to show them.
        block : bool, optional
            Whether to wait until the window is closed, as for ``matplotlib.pyplot.show``.

        Returns
        -------
        PartitionEditor
            Its ``breaks`` are the cut points as they stand, and ``results`` the fit with them.

        Examples
        --------
        >>> import invreg
        >>> seo = invreg.datasets.load_seo()
        >>> formula = "y ~ x1 + x2 + partition(z, breaks=[25, 45])"
        >>> res = invreg.PartialLinearAV.from_formula(formula, seo).fit()
        >>> res.edit_partition(block=False).breaks
        [25.0, 45.0]
        """
        from invreg.graphics.figures.windows import PartitionEditor, open_window

        def stage(results: PartialLinearAVResults) -> Scene:
            caption = f"{plural(len(results.breaks) + 1, 'subset')},  GCV = {results.lines.gcv:.4g}"
            return results._scene(caption, lines=True, residuals=True)

        editor = PartitionEditor(self, lambda cuts: self._refit({"breaks": cuts}, {}), stage, ax)
        if ax is None:
            open_window(editor.figure, block)
        return editor

    def compare_partitions(
        self, partitions: Any = None, *, ax: Axes | None = None, plot: bool = True
    ) -> pd.DataFrame:
        """Fit other partitions to the same rows, to see whether the conclusions depend on them.

        Parameters
        ----------
        partitions : list, optional
            Each is a number of subsets, a list of cut points, a column of labels (its name or its
            values), a term such as ``"partition(z, 7, method='width')"``, or None for the choice
            of ``partition(z)``. The default is half, as many and twice as many subsets as now,
            as far as that leaves five rows a subset.
        ax : matplotlib.axes.Axes, optional
            The axes in which to overlay the curves. The default is a new figure.
        plot : bool, default True
            Whether to draw the overlay.

        Returns
        -------
        DataFrame
            A row for each partition, with its lines' fit, the tests, and the lines' coefficients of
            the added terms, or of all linear terms if none is added. The robust tests do not depend
            on the partition; those of the other covariances do.

        References
        ----------
        Johnson, B. W. and McCulloch, R. E. (1987). Added-variable plots in linear regression.
        *Technometrics* 29, 427-433.

        Craven, P. and Wahba, G. (1979). Smoothing noisy data with spline functions. *Numerische
        Mathematik* 31, 377-403.

        Examples
        --------
        >>> import invreg
        >>> seo = invreg.datasets.load_seo()
        >>> formula = "y ~ x1 + x2 + partition(z, 7)"
        >>> res = invreg.PartialLinearAV.from_formula(formula, seo, added="w").fit("nonrobust")
        >>> res.compare_partitions(["p1", "p2", "p3"])["added_pvalue"].round(2).tolist()
        [0.18, 0.31, 0.41]
        """
        most, caller = (self.nobs - len(self._lines.columns)) // FEWEST_ROWS, caller_names()
        named = named_partitions(partitions, len(self.breaks) + 1, most, self.model.sample.nrows)
        fits = {name: self._refit(partition, caller) for name, partition in named.items()}
        if plot:
            from invreg.graphics.figures.frames import plot_overlay

            curves = {name: unjoined(fit._scene(alpha=None)) for name, fit in fits.items()}
            plot_overlay(self._scene(alpha=None), curves, ax)
        rows = [fit._conclusions() for fit in fits.values()]
        return pd.DataFrame(rows, pd.Index(list(fits), name="partition"))

    def _conclusions(self) -> dict[str, Any]:
        lines, names = self._lines, terms.column_names(self.model.sample)
        row = {"n_subsets": len(self.breaks) + 1, "df_resid": lines.df_resid, "gcv": self.lines.gcv}
        can_curve = self._estimator.can_curve
        row["linearity_pvalue"] = self.linearity_test().pvalue if can_curve else np.nan
        shown = self._fits.added_columns if self._fits.added else lines.columns
        if self._fits.added:
            row["added_pvalue"] = self.added_test().pvalue
        each = zip(shown, lines.coefficients(shown, np.nan), strict=True)
        return row | {f"coef[{names[column]}]": value for column, value in each}

    def remove_data(self) -> None:
        """Let go of the training rows, so that saved results are small.

        `summary`, `curve`, `band`, the tests, ``ares_path()``, predictions on new data and the
        pictures of the curve still work. Under any covariance but "robust", the spline is kept
        only if something has used it by then.

        What was fitted to one row alone becomes NaN, as do the predictions that need it: the level
        of such a subset, the curve of such a group, and the effect of such a factor's level. The
        spline still passes near a row that lies alone in z, as `band` shows.

        Examples
        --------
        >>> import invreg
        >>> seo = invreg.datasets.load_seo()
        >>> res = invreg.PartialLinearAV.from_formula("y ~ x1 + partition(z, 7)", seo).fit()
        >>> res.remove_data()
        >>> len(res.predict(seo))
        40
        """
        fits, model = without_rows(self._fits, self.model.sample), self.model._without_data()
        kept = self._effects.without_rows(withheld(self.model.sample, fits))
        vars(self).clear()
        vars(self).update(vars(self._from_state(model, fits, kept)))

    def _to_state(self) -> dict[str, Any]:
        kept = self.__copy__()
        if not isinstance(self.model.sample, LocalSample):  # Rows on Dask are not saved.
            kept.remove_data()
        return {"model": kept.model, "fits": kept._fits, "effects": kept._effects.kept}

    @classmethod
    def _from_state(cls, model: Model, fits: NestedFits, effects: Kept | None = None) -> Self:
        results = cls(model, fits.rejoined(model._splines))
        results._effects.kept = effects or {}
        return results

    def __repr__(self) -> str:
        subsets = plural(len(self.breaks) + 1, "subset")
        return f"<{type(self).__name__}: {subsets}, {self.nobs:,} rows>"
