"""The printed summary of a partially linear fit."""

from invreg.partial_linear import terms
from invreg.partial_linear.base import Inference
from invreg.partial_linear.hypotheses import describe_df
from invreg.summary import Panel, Summary, number, pvalue

_MOST_SUBSETS = 20


class Report(Inference):
    """Adds the summary to the results."""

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
        model, sample = self.model, self.model.sample
        lines = [] if model.formula is None else [("Formula", model.formula)]
        lines += [
            ("Response", sample.sides["response"].names[0]),
            ("Curve in", terms.z_name(sample)),
        ]
        if model.added:
            lines.append(("Added" if self._has_added else "Left out", " + ".join(model.added)))
        facts = [
            *sample.facts(),
            ("No. Subsets", f"{len(self.breaks) + 1:,}"),
            ("Df Model", f"{self.df_model:,}"),
            ("Df Residuals", f"{self.df_resid:,}"),
            ("Covariance Type", self.cov_type),
            ("R-squared", f"{self.rsquared:.3f}"),
            ("Adj. R-squared", f"{self.rsquared_adj:.3f}"),
            ("Residual Std. Dev.", number(self.scale**0.5)),
            ("Log-Likelihood", f"{self.llf:.2f}"),
            ("AIC", f"{self.aic:.1f}"),
            ("BIC", f"{self.bic:.1f}"),
        ]
        notes = self._notes()
        panels = [self._terms_panel(alpha), self._curve_panel(), self._tests_panel(notes)]
        panels = [panel for panel in panels if panel.rows]
        return Summary("Partially Linear Regression Results", lines, facts, panels, notes)

    def _terms_panel(self, alpha: float) -> Panel:
        params, letter = self.params, "t" if self.estimates.use_t else "z"
        ends = self.conf_int(alpha).to_numpy()
        columns = zip(params, self.bse, self.tvalues, self.pvalues, ends, strict=True)
        rows = [
            [number(coef), number(se), f"{t:.3f}", pvalue(p), *map(number, interval)]
            for coef, se, t, p, interval in columns
        ]
        headers = ["Linear terms", "coef", "std err", letter, f"P>|{letter}|"]
        return Panel([*headers, f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"], list(params.index), rows)

    def _curve_panel(self) -> Panel:
        curve, subsets = self.curve(), self._fit.lines.subsets
        count = min(len(curve), _MOST_SUBSETS)
        shown = [round(at * (len(curve) - 1) / max(count - 1, 1)) for at in range(count)]
        digits = next(
            (d for d in range(4, 16) if len({f"{z:.{d}g}" for z in subsets.lows[shown]}) == count),
            16,
        )
        labels = [
            " to ".join({f"{z:.{digits}g}": 0 for z in (subsets.lows[at], subsets.highs[at])})
            for at in shown
        ]
        rows = [
            [number(center), f"{int(nobs):,}", *map(number, figures)]
            for center, nobs, *figures in curve.to_numpy()[shown]
        ]
        headers = ["Subsets", "center", "nobs", "level", "std err", "slope", "std err"]
        return Panel(headers, labels, rows)

    def _tests_panel(self, notes: list[str]) -> Panel:
        tests = {"The added terms can be left out": self.added_test} if self._has_added else {}
        if self._fit.lines.subsets.n_params > 2:
            tests["The curve is a straight line"] = self.linearity_test
        rows = {}
        for label, run in tests.items():
            try:
                test = run()
            except ValueError as error:
                notes.append(f"Not tested: {label.lower()}. {error}")
                continue
            rows[label] = [f"{test.statistic:.3f}", describe_df(test), pvalue(test.pvalue)]
        return Panel(["Null hypothesis", "F", "df", "P>F"], list(rows), list(rows.values()))

    def _notes(self) -> list[str]:
        subsets, notes = self._fit.lines.subsets, []
        if self._fit.rank:
            notes.append("Levels are for linear terms of zero; plot() puts those at their means.")
        if self.n_tried > 1:
            notes.append(
                f"Generalised cross-validation chose this partition from {self.n_tried} tried. "
                "The p-value for a straight line is multiplied by that number to allow for it."
            )
        if self.model.sample.weighted and self.cov_type == "nonrobust":
            notes.append(
                "The standard errors and tests take a row's variance as inversely proportional to "
                "its weight. For sampling weights, use fit(cov_type='HC3')."
            )
        if len(subsets) > _MOST_SUBSETS:
            notes.append(
                f"Shown: {_MOST_SUBSETS} of {len(subsets):,} subsets, evenly spaced; see curve()."
            )
        if not subsets.sloped.all():
            notes.append("A subset whose values are all equal has a level and no slope.")
        if aside := terms.set_aside_note(self.model.sample, self._fit, self._absent):
            notes.append(aside)
        return notes
