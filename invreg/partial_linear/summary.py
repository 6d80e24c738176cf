"""The tables and notes of a printed summary."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from invreg.core.subsets import Subsets
from invreg.core.wording import plural
from invreg.outcome import Outcome
from invreg.partial_linear.estimates import NestedFits
from invreg.partial_linear.fitted import QUANTILES, Spline
from invreg.partial_linear.hypotheses import FTest, describe_df, refer
from invreg.partial_linear.spline.bands import Trace
from invreg.partial_linear.terms import (
    column_names,
    curved_terms,
    factor_name,
    family_words,
    group_labels,
    n_absorbed,
    z_name,
)
from invreg.sample.design import OFFSETS
from invreg.sample.local import Sample
from invreg.smooth.families import Family, Gaussian
from invreg.smooth.hazard import Hazard
from invreg.summary import Panel, Summary, coefficient_panel, number, pvalue
from invreg.tables.errors import listing

_MOST_ROWS = 20
"""Of the table of the curve."""


def summarise(results: Any, alpha: float) -> Summary:
    """Lay out what a `PartialLinearAVResults` says of itself."""
    model, fits = results.model, results._fits
    sample, estimator = model.sample, fits.end.reported
    fit, notes = estimator.fit, _notes(sample, fits, alpha)
    if isinstance(fit, Spline):
        size, curve = ("Spline Coefficients", len(fit.heights)), _band_panel(sample, fit, alpha)
    else:
        size, curve = ("No. Subsets", len(fit.subsets)), _curve_panel(results.curve(), fit.subsets)
    facts = [
        *sample.facts(),
        (size[0], f"{size[1]:,}"),
        ("Df Model", f"{round(results.df_model, 1):,}"),
        ("Df Residuals", f"{round(results.df_resid, 1):,}"),
        ("Covariance Type", results.cov_type),
        *_goodness(results, fit.family).items(),
        ("AIC", f"{results.aic:.1f}"),
        ("BIC", f"{results.bic:.1f}"),
    ]
    coefficients = {"coef": results.params}
    if estimator.tested is not fit:
        coefficients["corrected"] = results.params_corrected
    names, curved = column_names(sample), curved_terms(sample)
    plain = ~results.params.index.isin([names[at] for term in curved for at in term.columns])
    figures = results.bse[plain], results.conf_int(alpha)[plain], alpha, results.pvalues[plain]
    shown, letter = {key: own[plain] for key, own in coefficients.items()}, "zt"[estimator.use_t]
    terms = coefficient_panel("Linear terms", results.params.index[plain], shown, *figures, letter)
    panels = [panel for panel in (terms, curve, _tests_panel(results, notes)) if panel.rows]
    notes += filter(None, [set_aside_note(sample, fits, [] if fits.added else model.added)])
    notes += _weight_notes(sample, model._outcome, fits.cov_type)
    heading = _heading(sample, fits, model.formula, model.added)
    return Summary("Partially Linear Regression Results", heading, facts, panels, notes)


def _goodness(results: Any, family: Family) -> dict[str, str]:
    if isinstance(family, Hazard):
        return {"Log Partial Likelihood": f"{results.llf:.2f}"}
    if isinstance(family, Gaussian):
        figures = {
            "R-squared": f"{results.rsquared:.3f}",
            "Adj. R-squared": f"{results.rsquared_adj:.3f}",
            "Residual Std. Dev.": number(results.scale**0.5),
        }
    else:
        figures = {"Deviance": f"{results.deviance:.2f}", "Pearson chi2": f"{results.ssr:.2f}"}
        figures["Scale"] = number(results.scale)
    return figures | {"Log-Likelihood": f"{results.llf:.2f}"}


def _band_panel(sample: Sample, spline: Spline, alpha: float) -> Panel:
    """The band at each group's quantiles, or with many groups at their medians."""
    labels, rows, groups = [], [], group_labels(sample)
    shown = slice(None) if len(QUANTILES) * len(groups) <= _MOST_ROWS else slice(2, 3)
    for at, group in enumerate(spline.groups[:_MOST_ROWS]):
        if not np.isnan(z := group.quantiles[shown]).any():
            labels += [f"{groups[at]}: {q:.0%}" if groups else f"{q:.0%}" for q in QUANTILES[shown]]
            rows += np.column_stack([z, Trace(spline, {at: 1}).band(z, alpha)]).tolist()
    headers = ["Curve at a percentile", z_name(sample), "estimate", "lower", "upper"]
    return Panel(headers, labels, [list(map(number, row)) for row in rows])


def _curve_panel(curve: pd.DataFrame, subsets: Subsets) -> Panel:
    count = min(len(curve), _MOST_ROWS)
    shown = [round(at * (len(curve) - 1) / max(count - 1, 1)) for at in range(count)]
    lows = set(subsets.lows[shown])
    digits = next((d for d in range(4, 16) if len({f"{z:.{d}g}" for z in lows}) == len(lows)), 16)
    labels = [
        " to ".join({f"{z:.{digits}g}": 0 for z in (subsets.lows[at], subsets.highs[at])})
        for at in shown
    ]
    if subsets.by_group:
        labels = [f"{curve.index[at][0]}: {label}" for at, label in zip(shown, labels, strict=True)]
    rows = [
        [number(center), f"{int(nobs):,}", *map(number, figures)]
        for center, nobs, *figures in curve.to_numpy()[shown]
    ]
    headers = ["Subsets", "center", "nobs", "level", "std err", "slope", "std err"]
    return Panel(headers, labels, rows)


def _tests_panel(results: Any, notes: list[str]) -> Panel:
    """Run the tests, and add to `notes` why any of them cannot be run."""
    sample, fits = results.model.sample, results._fits
    estimator, grouped = fits.end.reported, bool(group_labels(sample))

    def of_curve(columns: range) -> FTest:
        return refer("", estimator.test(columns))

    tests: dict[str, Callable[[], FTest]] = {
        f"{term.name} can be left out": partial(of_curve, term.columns)
        for term in curved_terms(sample)
        if np.isin(estimator.tested.columns, term.columns).any()
    }
    if fits.added and f"{' + '.join(fits.added)} can be left out" not in tests:
        tests["The added terms can be left out"] = results.added_test
    if estimator.can_curve:
        tests[f"{'Each' if grouped else 'The'} curve is a straight line"] = results.linearity_test
    if grouped:
        tests["The curves are the same"] = results.equality_test
        tests["The curves are parallel"] = lambda: results.equality_test(parallel=True)
    rows = {}
    for label, run in tests.items():
        try:
            test = run()
        except ValueError as error:
            notes.append(f"Not tested: {label.lower()}. {error}")
            continue
        rows[label] = [f"{test.statistic:.3f}", describe_df(test), pvalue(test.pvalue)]
    return Panel(["Null hypothesis", "F", "df", "P>F"], list(rows), list(rows.values()))


def _heading(
    sample: Sample, fits: NestedFits, formula: str | None, added: list[str]
) -> list[tuple[str, str]]:
    """The lines that say what was fitted."""
    lines, family = [] if formula is None else [("Formula", formula)], fits.end.reported.fit.family
    response = sample.sides["response"]
    names = response.names if response.matrix else [term.name for term in response.terms]
    lines += [("Response", " + ".join(names)), ("Curve in", z_name(sample))]
    if not isinstance(family, Gaussian):
        cox = "; coefficients and curve are log hazard ratios" * isinstance(family, Hazard)
        lines.append(("Family", family_words(family) + cox))
    lines += [(side.title(), sample.sides[side].text) for side in OFFSETS if side in sample.sides]
    for side, label, count in (
        ("groups", "By", len(group_labels(sample))),
        ("absorb", "Absorbed", n_absorbed(sample)),
    ):
        lines += [(label, f"{factor_name(sample, side)} ({count:,} levels)")] if count else []
    return lines + [("Added" if fits.added else "Left out", " + ".join(added))] * bool(added)


def joined_note(n_joined: int) -> str:
    return (
        f"{n_joined:,} of the subsets asked for {'were' if n_joined > 1 else 'was'} joined to a "
        "neighbour, since a line is infinite where there are no events, or nothing else, or one "
        "cut in z separates the two."
    )


def _notes(sample: Sample, fits: NestedFits, alpha: float) -> list[str]:
    estimator, lines, z, notes = fits.end.reported, fits.end.lines.fit, z_name(sample), []
    names = column_names(sample)
    if estimator.tested is not estimator.fit and len(lines.columns):
        notes.append("'coef' is the lines'. The inference belongs to the spline's 'corrected'.")
    if lost := [names[at] for at in lines.columns if at not in estimator.tested.columns]:
        notes.append(
            f"{listing(lost, 20)} cannot be told from a smooth curve in {z}, so there is no "
            "coefficient, and the band includes the effect."
        )
    if isinstance(estimator.fit, Spline):
        adjusted = " It has the linear terms at their means." * bool(len(lines.columns))
        band = f"The {100 * (1 - alpha):.6g}% band covers the whole curve at once.{adjusted}"
        subsets = plural(len(lines.subsets), "subset")
        return [*notes, band, f"lines.summary() has the paper's local lines, in {subsets}."]
    if len(lines.columns):
        notes.append("Levels are for linear terms of zero; plot() puts those at their means.")
    if fits.choice.n_tried > 1:
        allowance = " The p-value for a straight line is multiplied by that number to allow for it."
        notes.append(
            f"This partition was chosen from {fits.choice.n_tried} tried."
            + allowance * (estimator.n_tests > 1)
        )
    if fits.choice.n_joined:
        notes.append(joined_note(fits.choice.n_joined))
    if (count := len(lines.subsets)) > _MOST_ROWS:
        notes.append(f"Shown: {_MOST_ROWS} of {count:,} subsets, evenly spaced; see curve().")
    if not lines.subsets.sloped.all():
        notes.append("A subset whose values are all equal has a level and no slope.")
    return notes


def _weight_notes(sample: Sample, outcome: Outcome, cov_type: str) -> list[str]:
    notes, absolute = [], outcome.of_trials
    if outcome.of_trials and (sample.weighted or sample.mean_weight != 1):
        unit = "trials of each share" if outcome.family.name == "Binomial" else "exposures"
        notes.append(f"The weights are read as the {unit}.")
    elif cov_type == "nonrobust" and (sample.weighted or outcome.size != 1):
        absolute = bool(outcome.family.nominal_dispersion)
        notes.append(
            "The standard errors and tests take a row's variance as inversely proportional to "
            "its weight. For sampling weights, use fit(cov_type='robust')."
        )
    return notes + sample.notes(relative_weights=not absolute)


def set_aside_note(sample: Sample, fits: NestedFits, absent: Sequence[str]) -> str:
    """Say which columns add nothing to the fit and why, leaving out the terms in `absent`."""
    names = [n for term, found in fits.set_aside.items() if term not in absent for n in found]
    z, notes = z_name(sample), []
    if z in names:
        names.remove(z)
        notes.append(
            f"The linear term '{z}' is set aside: the partition already gives it a slope in every "
            "subset. linearity_test() compares the curve with one straight line."
        )
    if names:
        notes.append(
            f"Set aside {listing(names, 20)}: constant, or a linear combination of earlier terms "
            f"and the lines in {z}{' and the absorbed factor' * bool(n_absorbed(sample))}."
        )
    return " ".join(notes)
