"""The printed summary of the forward model."""

from collections.abc import Sequence
from functools import singledispatch

import numpy as np

from invreg.core.wording import plural
from invreg.reduction.analysis.report import MOST_PREDICTORS, by_term, heading, row_facts, row_notes
from invreg.reduction.analysis.term_tests import test_each_term
from invreg.reduction.common.subspace import direction_labels
from invreg.reduction.multi_index.reduction import ForwardReduction
from invreg.sample.design import OFFSETS
from invreg.smooth.exponential import Exponential, FreeNegativeBinomial
from invreg.smooth.families import Classes, Gaussian
from invreg.summary import Panel, Summary, coefficient_panel, pvalue
from invreg.tables.errors import listing

_MOST_NAMED = 8
"""Terms in a note."""
_REMEDIES = {
    "counts": "For counts, use family=sm.families.NegativeBinomial().",
    "zeros": "Use family=sm.families.Tweedie(var_power=1.5), which allows zeros.",
    "positive": "Use family=sm.families.Gamma(sm.families.links.Log()), or fit its logarithm.",
    None: "A transformation of it, such as np.arcsinh(), may fit better.",
}


@singledispatch
def summarize(fit: ForwardReduction, alpha: float) -> Summary:
    """Results of an older format register their own."""
    model, outcome = fit.fitted().model, fit.target.outcome
    facts = [*row_facts(fit), ("Family", _family(fit))]
    if model.mean.d:
        facts.append(("Link", f"bent, {model.link_edf:.1f} df" if _bends(fit) else "straight"))
    label = "Mean R2" if len(model.rsquared) > 1 else "R2"
    label = "Cox-Snell R2" if fit.target.is_survival else label
    facts += [(label, f"{model.rsquared.mean():z.3f}"), ("Dimension", str(fit.d))]
    panels = [_dimensions(fit), term_panel(fit), *coefficient_panels(fit, alpha)]
    notes = [_rule(fit), *_on_dimension(fit), *_on_coefficients(fit), *faults(fit).values()]
    notes += _advice(fit)
    if np.isnan(model.importance).any():
        notes.append("remove_data() has blanked the figures that would give away a lone row.")
    if len(fit.subspace.kept) > MOST_PREDICTORS:
        notes.append(f"Shown: the {MOST_PREDICTORS} largest. params and drop1() give all.")
    # Trials are no counts of equal cases, so freq_weights= must not be advised for them.
    notes += row_notes(fit, not outcome.of_trials and not fit.advice().shares)
    sides = fit.sample.sides
    offsets = [(side.title(), ", ".join(sides[side].names)) for side in OFFSETS if side in sides]
    return Summary(
        f"{fit.model._title} Results", heading(fit.model) + offsets, facts, panels, notes
    )


def _bends(fit: ForwardReduction) -> bool:
    return len(fit.fitted().model.mean.smooth.roughness) > 0


def _family(fit: ForwardReduction) -> str:
    family = fit.fitted().model.family
    if isinstance(family, Classes):
        return "logistic" if family.count == 2 else "multinomial"
    if isinstance(family, FreeNegativeBinomial):
        return f"Neg. binomial ({family.shape:.3g}), {family.link_name.lower()}"
    if isinstance(family, Exponential):
        return f"{family.name}, {family.link_name.lower()}"
    return "proportional hazards" if fit.target.is_survival else family.name


def _figure(value: float, form: str) -> str:
    return "" if np.isnan(value) else format(value, form)


def _dimensions(fit: ForwardReduction) -> Panel:
    """The gains add up to an R² like the heading's only for least squares, from a constant."""
    outcome, steps = fit.target.outcome, fit.steps()
    plain = isinstance(outcome.family, Gaussian) and not outcome.has_offset
    plain = plain and "groups" not in fit.sample.sides
    total, form = ("held-out R2", "z.3f") if plain else ("total gain", "z.1%")
    rows = [
        [s.changes, pvalue(s.pvalue), _figure(s.gain, "z.1%"), _figure(s.rsquared, form), s.verdict]
        for s in steps.itertuples()
    ]
    headers = ["Direction", "changes", "P", "gain", total, "verdict"]
    return Panel(headers, direction_labels(len(rows)), rows)


def term_panel(fit: ForwardReduction, statistic: str = "F") -> Panel:
    model, terms = fit.fitted().model, fit.sample.sides["predictors"].terms
    table = test_each_term(fit, "forward", None).set_axis(["chi2", "df", "P"], axis=1)
    table["F"] = table["chi2"] / table["df"].where(table["df"] > 0)
    table["importance"] = model.importance if fit.d else np.nan
    places = {column: at for at, column in enumerate(fit.subspace.kept.tolist())}
    curved = (places.get(t.columns.start) if t.curved and fit.d else None for t in terms)
    table["curve df"] = [np.nan if at is None else model.curve_edf[at] for at in curved]
    if len(table) > MOST_PREDICTORS:
        table = table.sort_values(["importance", "chi2"], ascending=False).head(MOST_PREDICTORS)
    forms = {"importance": ".3f", "curve df": ".1f", statistic: ".1f", "test df": ".3g", "P": ".3f"}
    table = table.rename(columns={"df": "test df"})
    shown = [name for name in forms if table[name].notna().any()]
    rows = [[_figure(row[name], forms[name]) for name in shown] for _, row in table.iterrows()]
    return Panel(["Term", *shown], list(table.index), rows)


def coefficient_panels(fit: ForwardReduction, alpha: float, pvalues: object = None) -> list[Panel]:
    (loadings, *limits), subspace = fit.coefficient_intervals(fit.d, alpha), fit.subspace
    errors = np.sqrt(fit.covariance().matrix.diagonal()).reshape(loadings.shape)
    panels, shown = [], subspace.kept
    for j, label in enumerate(direction_labels(fit.d)):
        if len(subspace.kept) > MOST_PREDICTORS:
            order = np.argsort(-abs(loadings[subspace.kept, j]), kind="stable")
            shown = by_term(fit, subspace.kept[order[:MOST_PREDICTORS]])
        title = label if j < fit.fitted().mean_d else f"{label} (spread)"
        names = [fit.model.predictor_names[at] for at in shown]
        figures = errors[shown, j], np.transpose(limits)[j, shown], alpha
        tests = None if pvalues is None else np.asarray(pvalues)[shown, j]
        panels.append(
            coefficient_panel(title, names, {"coef": loadings[shown, j]}, *figures, tests)
        )
    return panels


def _rule(fit: ForwardReduction) -> str:
    """Say how the table of directions is read."""
    note = "A direction needs P < 0.05."
    if least := fit.model._options["min_gain"]:
        rank = fit.target.width - (len(fit.target.levels or ()) > 2)
        note += f" Any but the mean's first{f' {rank}' if rank > 1 else ''} must also gain "
        note += f"{100 * least:.3g}%, and be alike in two halves of the rows or gain a third."
    squares = isinstance(fit.target.outcome.family, Gaussian)
    left = "squared error" if squares and all(fit.steps().changes == "mean") else "deviance"
    note += f" A gain is the share of the remaining {left} that it removes on held-out rows."
    if fit.is_sampled:
        note += f" These figures use {fit.limits.rows:,} of the rows."
    return note


def _on_dimension(fit: ForwardReduction) -> list[str]:
    d, supported, notes = fit.d, fit.supported(fit.d), []
    if supported and not fit.verdict(0).gain > 0:
        notes.append(
            "dir1 is kept by its test alone: fitted to half of the rows, it shows no gain."
        )
    if fit.given is not None and supported < d:
        notes.append(
            f"d = {d} was given. The rows support {plural(supported, 'direction')}, so any other "
            "has no standard errors, and no part in the tests of terms."
        )
    elif fit.given is not None:
        notes.append(f"d = {d} was given, not estimated.")
    elif d == fit.limits.tested < len(fit.subspace.kept):
        notes.append(f"The search stopped at d = {d}: more need more rows, or fewer predictors.")
    elif d == fit.most_tested < len(fit.subspace.kept) and not fit.advice().curves:
        notes.append(f"The search stopped at max_d = {d}. A larger max_d may find more directions.")
    if not supported:
        notes.append("With no direction, the terms are tested in a fit with a straight link.")
        if fit.given is None:
            notes[-1] += " fit(d=1) estimates their effects all the same."
    return notes


def _rising(fit: ForwardReduction) -> str:
    """Say what gives the first direction its sign."""
    name, levels = fit.target.names[0], fit.target.levels or ()
    if not fit.fitted().mean_d:
        what = f"The spread of {name} rises"
    elif fit.target.is_survival:
        what = "The hazard rises"
    elif len(levels) == 2:
        what = f"P({name} = {levels[1]}) rises"
    elif levels:
        what = f"The class of {name} moves from {levels[0]} towards {levels[-1]}"
    elif fit.sample.response.kind == "several" and len(fit.target.names) == 1:
        what = f"The share of {name} rises"
    else:
        what = f"The mean of {name} rises"
    if _bends(fit) or fit.d > 1 or len(levels) > 2 or fit.model._n_strata > 1:
        return f"{what} along dir1, on the whole."
    return f"{what} along dir1."


def _on_coefficients(fit: ForwardReduction) -> list[str]:
    if not fit.d:
        return []
    unit = "a column or its curve" if fit.fitted().model.features.curves else "a column"
    errors = "allow for dependence between rows" if fit.sample.clustering else "are robust"
    note = (
        f"{_rising(fit)} Coefficients are for one standard deviation of {unit}, in an index with "
        f"variance 1. Standard errors {errors}."
    )
    if fit.fitted().mean_d > 1:
        note += " Any turn of the directions fits as well, so judge a term by its test."
    return [note]


def _names(fit: ForwardReduction, terms: Sequence[int]) -> str:
    return listing([fit.sample.sides["predictors"].terms[at].name for at in terms], _MOST_NAMED)


def faults(fit: ForwardReduction) -> dict[str, str]:
    """What ``fit`` warns of, by the name of statsmodels' warning."""
    model, found = fit.fitted().model, {}
    if not model.converged:
        found["ConvergenceWarning"] = (
            "The fit did not converge, so its directions and standard errors may be wrong. A "
            "smaller d, fewer predictors, or transforming those with far outliers usually helps."
        )
    if model.separating:
        found["PerfectSeparationWarning"] = (
            f"Separation: some rows are predicted perfectly, by {_names(fit, model.separating)}. "
            "Only a weak prior keeps those coefficients finite, so they have no standard errors, "
            "and their terms' tests have little power."
        )
    return found


def _on_curves(fit: ForwardReduction) -> list[str]:
    """Say which straight terms want a curve, and why."""
    terms, stand_ins = fit.sample.sides["predictors"].terms, fit.fitted().inference().stand_ins
    if wanted := fit.advice().curves:
        reason = "Directions after the first are mostly curvature."
    else:
        wanted = sorted({at for own in stand_ins.values() for at in own if not terms[at].curved})
        reason = (
            f"{_names(fit, list(stand_ins))} may only stand in for another term's curve. The tests "
            "and errors allow for that, but not the coefficients."
        )
    if not wanted:
        return []
    if fit.model.formula is None:
        return [f"{reason} Put {_names(fit, wanted)} in curves=."]
    texts = [f"s({terms[at].text})" for at in wanted]
    return [f"{reason} Write {', '.join(texts) if len(texts) <= _MOST_NAMED else 's(.)'}."]


def _advice(fit: ForwardReduction) -> list[str]:
    advice, name, notes = fit.advice(), fit.target.names[0], _on_curves(fit)
    if advice.outliers and fit.n_outliers is None:
        count = plural(max(round(advice.outliers * fit.nobs), 1), "row")
        notes.append(
            f"Outliers dominate the fit: {f'about {count}' if fit.is_sampled else count}. Check "
            "the data, or use fit(resistant=True)."
        )
    if advice.shares and fit.sample.mean_weight > 1:
        notes.append(f"If the weights are the trials of {name}, use family=sm.families.Binomial().")
    elif advice.shape:
        cause = f"{name} {advice.shape}, so its largest values weigh most."
        notes.append(f"{cause} {_REMEDIES[advice.remedy]}")
    return notes
