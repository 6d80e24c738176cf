"""The printed summary of the forward model."""

from collections.abc import Sequence
from functools import singledispatch

import numpy as np

from invreg.core.wording import plural
from invreg.reduction.analysis.report import MOST_PREDICTORS, by_term, heading, row_facts, row_notes
from invreg.reduction.analysis.term_tests import test_each_term
from invreg.reduction.common.subspace import direction_labels
from invreg.reduction.multi_index.reduction import ForwardReduction
from invreg.smooth.exponential import Exponential, FreeNegativeBinomial
from invreg.smooth.families import Classes, Gaussian
from invreg.summary import Panel, Summary, coefficient_panel, pvalue
from invreg.tables.errors import listing

NOT_CONVERGED = (
    "The fit did not converge, so its directions and standard errors may be wrong. A smaller d, "
    "fewer predictors, or transforming those with far outliers usually helps."
)
_REMEDIES = {
    "counts": "For counts, use family=sm.families.NegativeBinomial().",
    "zeros": "Use family=sm.families.Tweedie(var_power=1.5), which allows zeros.",
    "positive": "Use family=sm.families.Gamma(sm.families.links.Log()), or fit its logarithm.",
    None: "A transformation of it, such as np.arcsinh(), may fit better.",
}


@singledispatch
def summarize(fit: ForwardReduction, alpha: float) -> Summary:
    """Results of an older format register their own."""
    model = fit.fitted().model
    link = f"bent, {model.link_edf:.1f} df" if len(model.mean.smooth.roughness) else "straight"
    facts = [
        *row_facts(fit),
        ("Family", _family(fit)),
        *[("Link", link)] * bool(model.mean.d),
        ("Cox-Snell R2" if fit.target.is_survival else "R2", f"{model.rsquared.mean():z.3f}"),
        ("Dimension", str(fit.d)),
    ]
    panels = [_dimensions(fit), term_panel(fit), *coefficient_panels(fit, alpha)]
    notes = [*_on_dimension(fit), *_on_coefficients(fit), *_on_fit(fit)]
    if len(fit.subspace.kept) > MOST_PREDICTORS:
        notes.append(f"Shown: the {MOST_PREDICTORS} largest. params and drop1() give all.")
    notes += row_notes(fit, relative_weights=not fit.target.outcome.of_trials)
    return Summary(f"{fit.model._title} Results", heading(fit.model), facts, panels, notes)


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
    rows = [
        [
            s.changes,
            pvalue(s.pvalue),
            _figure(s.rsquared, "z.3f"),
            _figure(s.gain, "z.1%"),
            s.verdict,
        ]
        for s in fit.steps().itertuples()
    ]
    headers = ["Direction", "changes", "P", "held-out R2", "gain", "verdict"]
    return Panel(headers, direction_labels(len(rows)), rows)


def term_panel(fit: ForwardReduction) -> Panel:
    model, terms = fit.fitted().model, fit.sample.sides["predictors"].terms
    table = test_each_term(fit, "forward", None).assign(share=model.importance)
    places = {column: at for at, column in enumerate(fit.subspace.kept.tolist())}
    curved = (places.get(t.columns.start) if t.curved and fit.d else None for t in terms)
    table["edf"] = [np.nan if at is None else model.curve_edf[at] for at in curved]
    if len(table) > MOST_PREDICTORS:
        table = table.sort_values(["share", "statistic"], ascending=False).head(MOST_PREDICTORS)
    forms = {"share": ".3f", "edf": ".1f", "statistic": ".1f", "df": ".3g", "pvalue": ".3f"}
    headers = dict(zip(forms, ["importance", "curve df", "chi2", "df", "P"], strict=True))
    shown = [name for name in forms if name != "edf" or table["edf"].notna().any()]
    shown = shown[not fit.d :]
    rows = [[_figure(row[name], forms[name]) for name in shown] for _, row in table.iterrows()]
    return Panel(["Term", *map(headers.__getitem__, shown)], list(table.index), rows)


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


def _on_dimension(fit: ForwardReduction) -> list[str]:
    d, supported, steps = fit.d, fit.supported(fit.d), fit.steps()
    least, left = fit.model._options["min_gain"], "deviance"
    if isinstance(fit.target.outcome.family, Gaussian):
        left = "squared error"
    rule = "A direction is kept if P < 0.05"
    if least:
        rule += (
            f"; after the mean's first, it must also gain {least:.3g}, and two halves of the rows "
            "must agree on it"
        ).replace(f"{least:.3g}", f"{100 * least:.3g}%")
    beside = [name for name in ("groups", "offset", "exposure") if name in fit.sample.sides]
    rule += f". The gain is the share of the remaining {left} that it removes on held-out rows"
    rule += ", or for the spread, of the deviance of the errors' sizes" * any(
        steps.changes == "spread"
    )
    rule += f". Held-out R2 starts from a fit of the {' and '.join(beside)} alone" * bool(beside)
    notes = [f"{rule}."]
    if fit.limits[2] < fit.nobs:
        notes[0] += f" These figures use {fit.limits[2]:,} of the rows."
    if d and not steps.gain[0] > 0 and supported:
        notes.append(
            "The first direction is significant, but half of the rows are too few to show its gain."
        )
    if fit.given is not None:
        notes.append(f"d = {d} was given, not estimated.")
        if supported < d:
            notes[-1] += (
                f" The rows support {plural(supported, 'direction')}, so any other has no standard "
                "errors" + f", and the terms are tested with d = {supported}." * bool(supported)
            ).removesuffix(".") + "."
    elif d == fit.most_tested < len(fit.subspace.kept):
        notes.append(
            f"The search stopped at d = {d}: more would need more rows, or fewer predictors."
            if d == fit.limits[1]
            else f"The search stopped at max_d = {d}. A larger max_d may find more directions."
        )
    if not supported:
        notes.append("With no direction, the terms are tested in a fit with a straight link.")
    return notes


def _on_coefficients(fit: ForwardReduction) -> list[str]:
    fitted, target = fit.fitted(), fit.target
    if not fit.d:
        return []
    name, levels = target.names[0], target.levels or ()
    rising = f"The mean of {name} rises along dir1"
    if not fitted.mean_d:
        rising = f"The spread of {name} rises along dir1"
    elif target.is_survival:
        rising = "The hazard rises along dir1"
    elif len(levels) == 2:
        rising = f"The probability that {name} is {levels[1]} rises along dir1"
    elif levels:
        rising = f"Along dir1, {name} moves to its later levels, from {levels[0]} to {levels[-1]}"
    rising += ", on the whole" * bool(
        len(fitted.model.mean.smooth.roughness)
        or fit.d > 1
        or len(levels) > 2
        or fit.model._n_strata > 1
    )
    curves = ", or of its curve" * bool(fitted.model.features.curves)
    robust = "dependence between rows" if fit.sample.clustering else "unequal spread"
    notes = [
        f"{rising}. Coefficients are for one standard deviation of a column{curves}, in an index "
        f"with variance 1. Standard errors allow for {robust}."
    ]
    if fitted.mean_d > 1:
        notes[0] += " Any turn of the directions fits as well, so judge a term by its test."
    return notes


def _names(fit: ForwardReduction, terms: Sequence[int]) -> str:
    return listing([fit.sample.sides["predictors"].terms[at].name for at in terms], 8)


def separation(fit: ForwardReduction) -> list[str]:
    """Say which terms predict the response perfectly, if any do."""
    terms = fit.fitted().model.separating
    return [
        f"Separation: some rows are predicted perfectly, by {_names(fit, terms)}. Only a weak "
        "prior keeps those coefficients finite, so they have no standard errors, and their terms' "
        "tests have little power."
    ] * bool(terms)


def _on_fit(fit: ForwardReduction) -> list[str]:
    fitted, advice, terms = fit.fitted(), fit.advice(), fit.sample.sides["predictors"].terms
    notes = [NOT_CONVERGED] * (not fitted.model.converged) + separation(fit)

    def curves(wanted: Sequence[int]) -> str:
        if fit.model.formula is None:
            return f"Put {_names(fit, wanted)} in curves="
        texts = [terms[at].text if terms[at].curved else f"s({terms[at].text})" for at in wanted]
        return "Write " + (", ".join(texts) if len(texts) <= 8 else "s(.)")

    if advice.curves:
        notes.append(
            f"The further directions are mostly curvature. {curves(advice.curves)}, and one may do."
        )
    stand_ins = fitted.inference().stand_ins
    if wanted := sorted({at for own in stand_ins.values() for at in own if not terms[at].curved}):
        notes.append(
            f"The coefficient of {_names(fit, list(stand_ins))} may only stand in for a curve in "
            f"another term, which its test and error allow for. {curves(wanted)}."
        )
    if advice.outliers and fit.n_outliers is None:
        count = plural(max(round(advice.outliers * fit.nobs), 1), "row")
        notes.append(
            f"Outliers dominate the fit: {'about ' * (fit.limits[2] < fit.nobs)}{count}. Check "
            "the data, or use fit(resistant=True)."
        )
    if advice.shape:
        cause = f"{fit.target.names[0]} {advice.shape}, so its largest values weigh most."
        notes.append(f"{cause} {_REMEDIES[advice.remedy]}")
    if len(fit.target.names) > 1:
        notes.append("R2 is the mean over the responses.")
    return notes
