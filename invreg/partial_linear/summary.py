"""The tables and notes of a printed summary."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from invreg.core.subsets import Subsets
from invreg.partial_linear.estimates import NestedFits
from invreg.partial_linear.hypotheses import can_curve, describe_df
from invreg.partial_linear.lines.covariance import ROBUST
from invreg.partial_linear.lines.selection import Choice
from invreg.partial_linear.terms import (
    column_names,
    factor_name,
    group_labels,
    n_absorbed,
    z_name,
)
from invreg.sample.design import OFFSETS
from invreg.sample.local import Sample
from invreg.summary import Panel, Summary, coefficient_panel, number, pvalue
from invreg.tables.errors import listing

_MOST_SUBSETS = 20


def summarise(results: Any, alpha: float) -> Summary:
    """Lay out what a `PartialLinearAVResults` says of itself."""
    model, estimates = results.model, results.estimates
    sample, subsets = model.sample, estimates.end.fit.lines.subsets
    if estimates.family is None:
        fit = {
            "R-squared": f"{results.rsquared:.3f}",
            "Adj. R-squared": f"{results.rsquared_adj:.3f}",
            "Residual Std. Dev.": number(results.scale**0.5),
        }
    else:
        fit = {"Deviance": f"{results.deviance:.2f}", "Pearson chi2": f"{results.ssr:.2f}"}
        fit["Scale"] = number(results.scale)
    facts = [
        *sample.facts(),
        ("No. Subsets", f"{len(subsets):,}"),
        ("Df Model", f"{results.df_model:,}"),
        ("Df Residuals", f"{results.df_resid:,}"),
        ("Covariance Type", results.cov_type),
        *fit.items(),
        ("Log-Likelihood", f"{results.llf:.2f}"),
        ("AIC", f"{results.aic:.1f}"),
        ("BIC", f"{results.bic:.1f}"),
    ]
    notes = _notes(sample, estimates, results.choice, [] if estimates.added else model.added)
    coefficients = {"coef": results.params}
    if results.cov_type == ROBUST:
        coefficients["corrected"] = results.params_corrected
    figures = results.bse, results.conf_int(alpha), alpha, results.pvalues
    letter = "t" if estimates.use_t else "z"
    panels = [
        coefficient_panel("Linear terms", results.params.index, coefficients, *figures, letter),
        _curve_panel(results.curve(), subsets),
        _tests_panel(results, notes),
    ]
    heading = _heading(sample, estimates, model.formula, model.added)
    panels = [panel for panel in panels if panel.rows]
    return Summary("Partially Linear Regression Results", heading, facts, panels, notes)


def _curve_panel(curve: pd.DataFrame, subsets: Subsets) -> Panel:
    count = min(len(curve), _MOST_SUBSETS)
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
    estimates, grouped = results.estimates, bool(results.estimates.end.equality)
    tests = {"The added terms can be left out": results.added_test} if estimates.added else {}
    if can_curve(estimates):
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
    sample: Sample, estimates: NestedFits, formula: str | None, added: list[str]
) -> list[tuple[str, str]]:
    """The lines that say what was fitted."""
    lines = [] if formula is None else [("Formula", formula)]
    lines += [("Response", sample.sides["response"].names[0]), ("Curve in", z_name(sample))]
    if family := estimates.family:
        alpha = "" if family.alpha is None else f" (alpha = {family.alpha:g})"
        lines.append(("Family", f"{family.name}{alpha}, with the {family.link} link"))
    lines += [(side.title(), factor_name(sample, side)) for side in OFFSETS if side in sample.sides]
    for side, label, count in (
        ("groups", "By", len(group_labels(sample))),
        ("absorb", "Absorbed", n_absorbed(sample)),
    ):
        lines += [(label, f"{factor_name(sample, side)} ({count:,} levels)")] if count else []
    return lines + [("Added" if estimates.added else "Left out", " + ".join(added))] * bool(added)


def joined_note(n_joined: int) -> str:
    return (
        f"{n_joined:,} of the subsets asked for {'were' if n_joined > 1 else 'was'} joined to a "
        "neighbour, since a line is infinite where there are no events, or nothing else, or one "
        "cut in z separates the two."
    )


def _robust_notes(sample: Sample, estimates: NestedFits) -> list[str]:
    fit, smooth, z = estimates.end.fit, estimates.end.smooth(), z_name(sample)
    notes = [
        f"'coef' is from the local lines. 'corrected' is from a spline in {z} with "
        f"{len(smooth.heights):,} coefficients, which leaves less of the curve for the linear "
        "terms to take up. The standard errors, intervals and tests belong to it."
    ] * bool(fit.rank)
    names = column_names(sample)
    if lost := [names[column] for column in fit.columns if column not in smooth.columns]:
        notes.append(
            f"{listing(lost, 20)} cannot be told from a smooth curve in {z}, so there is no "
            "corrected coefficient, and the band includes the effect."
        )
    return notes


def _notes(sample: Sample, estimates: NestedFits, choice: Choice, absent: list[str]) -> list[str]:
    subsets, robust = estimates.end.fit.lines.subsets, estimates.cov_type == ROBUST
    notes = _robust_notes(sample, estimates) if robust else []
    if estimates.end.fit.rank:
        notes.append("Levels are for linear terms of zero; plot() puts those at their means.")
    if choice.n_tried > 1:
        allowance = " The p-value for a straight line is multiplied by that number to allow for it."
        notes.append(
            f"This partition was chosen from {choice.n_tried} tried."
            + allowance * (not estimates.tests_spline)
        )
    if choice.n_joined:
        notes.append(joined_note(choice.n_joined))
    if sample.weighted and estimates.cov_type == "nonrobust":
        notes.append(
            "The standard errors and tests take a row's variance as inversely proportional to "
            "its weight. For sampling weights, use fit(cov_type='robust')."
        )
    if len(subsets) > _MOST_SUBSETS:
        notes.append(
            f"Shown: {_MOST_SUBSETS} of {len(subsets):,} subsets, evenly spaced; see curve()."
        )
    if not subsets.sloped.all():
        notes.append("A subset whose values are all equal has a level and no slope.")
    if aside := set_aside_note(sample, estimates, absent):
        notes.append(aside)
    return notes + sample.notes()


def set_aside_note(sample: Sample, estimates: NestedFits, absent: Sequence[str]) -> str:
    """Say which columns add nothing to the fit and why, leaving out the terms in `absent`."""
    names = [n for term, found in estimates.set_aside.items() if term not in absent for n in found]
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
