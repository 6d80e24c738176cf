"""The printed summary of the forward model."""

import numpy as np

from invreg.reduction.analysis.report import MOST_PREDICTORS, by_term, heading, row_facts, row_notes
from invreg.reduction.analysis.term_tests import test_each_term
from invreg.reduction.common.subspace import direction_labels
from invreg.reduction.forward.hazard import Hazard
from invreg.reduction.multi_index import tables
from invreg.reduction.multi_index.inference import NOT_CONVERGED, ForwardInference
from invreg.summary import Panel, Summary, coefficient_panel, pvalue

_CLEAR_TREND = 0.7
"""The least correlation of an index with the link for which the summary gives its sign."""
_MEMBERS = {
    "this": "this fit",
    "linear": "the linear fit",
    "next": "one with {} directions",
    "full": "a smoother in all predictors",
    "additive": "an additive fit",
}


def summarize(inference: ForwardInference, alpha: float) -> Summary:
    model = inference.model
    coefficients, shown = _coefficients(inference, alpha)
    outcome, loss = inference.outcome, inference.estimate.fit.links[0].loss
    fitted = "log odds" if outcome.levels else model._options["target"]
    facts = [
        *row_facts(inference),
        ("Hazard's errors", loss.error) if isinstance(loss, Hazard) else ("Target", fitted),
        (
            "Cox-Snell R2" if outcome.shortest else "R2 of predict()",
            f"{inference.rsquared().mean():z.3f}",
        ),
        ("Dimension", str(inference.rank)),
    ]
    panels = [_dimensions(inference), _terms(inference), *coefficients]
    notes = [*_on_dimension(inference), *_on_coefficients(inference, shown), *_on_fit(inference)]
    return Summary(f"{model._title} Results", heading(model), facts, panels, notes)


def _dimensions(inference: ForwardInference) -> Panel:
    rows = []
    for d, (changes, rsquared, gain) in enumerate(tables.held_out(inference).to_numpy()[1:]):
        statistic, df, p = inference.test_dimension(d)
        test = [f"{statistic:.1f}", f"{df:g}", pvalue(p)]
        rows.append([changes, *test, f"{rsquared:z.3f}", f"{gain:+z.3f}"])
    headers = ["Dimension", "changes", "statistic", "df", "adjusted P", "held-out R2", "gain"]
    return Panel(headers, [f"{d + 1} against {d}" for d in range(len(rows))], rows)


def _terms(inference: ForwardInference) -> Panel:
    table = test_each_term(inference, "forward", None).assign(share=tables.importance(inference))
    if len(table) > MOST_PREDICTORS:
        table = table.sort_values(["share", "statistic"], ascending=False).head(MOST_PREDICTORS)
    rows = [
        [f"{share:.3f}", f"{statistic:.1f}", f"{df:g}", pvalue(p)]
        for statistic, df, p, share in table.to_numpy()
    ]
    return Panel(["Term", "importance", "chi2", "df", "P>chi2"], list(table.index), rows)


def _coefficients(inference: ForwardInference, alpha: float) -> tuple[list[Panel], int]:
    estimate, subspace, names = (
        inference.estimate,
        inference.subspace,
        inference.model.predictor_names,
    )
    limits = tables.intervals(inference, alpha).to_numpy().reshape(-1, len(names), 2)
    coefficients, errors = estimate.coefficients, estimate.standard_errors
    z, panels, shown = tables.z_values(inference).to_numpy(), [], subspace.kept
    for j, label in enumerate(direction_labels(inference.rank) if estimate.fit.n_params else []):
        if len(subspace.kept) > MOST_PREDICTORS:
            shown = by_term(inference, subspace.largest(estimate.vectors[:, [j]], MOST_PREDICTORS))
        title = label if j < estimate.fit.mean_d else f"{label} (spread)"
        figures = (
            errors[shown, j],
            limits[j, shown],
            alpha,
            estimate.covariance.pvalues(z[shown, j]),
        )
        labels = [names[at] for at in shown]
        panels.append(coefficient_panel(title, labels, {"coef": coefficients[shown, j]}, *figures))
    return panels, len(shown)


def _on_dimension(inference: ForwardInference) -> list[str]:
    d, rows = inference.rank, inference.tested_rows
    if inference.given is not None:
        verdict = f"d = {d} was given, not estimated."
    elif d < inference.max_d:
        verdict = f"The test first keeps d = {d} at the 5% level. P is adjusted for the search."
    elif d == len(inference.subspace.kept):
        verdict = f"Every d below {d} is rejected at the 5% level: no reduction is found."
    elif d == inference.most_d:
        verdict = f"The search stopped at d = {d}: more would need more rows, or fewer predictors."
    else:
        verdict = f"The search stopped at max_d = {d}. A larger max_d may find more directions."
    if rows < inference.nobs:
        verdict += f" The tests of dimension and the held-out figures use {rows:,} of the rows."
    notes = [verdict]
    if not np.isnan(inference.held_out()[1]).all():
        notes.append("The gain from a direction of the spread is in the R2 of log residual size.")
    return notes


def _on_coefficients(inference: ForwardInference, shown: int) -> list[str]:
    model, fit, p = inference.model, inference.estimate.fit, len(inference.subspace.kept)
    notes = []
    if not fit.d:
        notes.append("With no direction, the terms are tested in a linear fit.")
    if fit.n_params:
        within = " within groups" * (model._n_strata > 1)
        robust = "allow for unequal spread" if fit.links[0].loss.quadratic else "are robust"
        if model.sample.clustering:
            robust = "allow for dependence between rows"
        notes.append(
            f"{_trends(inference)}Coefficients are for one standard deviation of a column{within}, "
            f"in an index with variance 1. Standard errors {robust}."
        )
    widest = max(len(term.columns) for term in model.sample.sides["predictors"].terms)
    if 0 < model.sample.n_clusters <= widest * max(fit.d, 1):
        notes.append("A term has no P if its df reach the number of clusters or periods.")
    if fit.n_params and fit.mean_d > 1:
        notes.append(
            "Any turn of the directions within their span fits as well. The errors are those of "
            "the span, so a large z says that it holds that column; use the terms' tests."
        )
    if shown < p or len(model.sample.sides["predictors"].terms) > MOST_PREDICTORS:
        notes.append(f"Shown: the {MOST_PREDICTORS} largest. params and drop1() give all.")
    return notes


def _trends(inference: ForwardInference) -> str:
    """Say which way the response goes along each direction that it clearly follows."""
    outcome, trends = inference.outcome, inference.trends()
    moves = [
        f"{'rises' if trend > 0 else 'falls'} along {label}"
        for label, trend in zip(direction_labels(len(trends)), trends, strict=True)
        if abs(trend) > _CLEAR_TREND
    ]
    if outcome.width > 1 or not moves:
        return ""
    subject = "Survival" if outcome.shortest else f"The mean of {outcome.names[0]}"
    if outcome.levels:
        subject = f"The probability that {outcome.names[0]} is {outcome.levels[1]}"
    return f"{subject} {' and '.join(moves)}. "


def _on_fit(inference: ForwardInference) -> list[str]:
    notes, fit, predictor = [], inference.estimate.fit, inference.predictor()
    if not fit.converged:
        notes.append(NOT_CONVERGED)
    if inference.n_outliers is None and (share := inference.taken_over()):
        count = max(round(share * inference.nobs), 1)
        rows = "One gross row has" if count == 1 else f"About {count:,} gross rows have"
        notes.append(f"{rows} taken over this fit. Check the data, or use fit(resistant=True).")
    names = [_MEMBERS[name].format(fit.mean_d + 1) for name in predictor.names]
    if names != ["this fit"]:
        parts = [f"{name} ({w:.0%})" for name, w in zip(names, predictor.weights, strict=True)]
        alone = f"predict(d={fit.d})" if fit.d else "fit(d=0)"
        notes.append(f"predict() averages {', '.join(parts)}. {alone} uses this fit alone.")
    if len(inference.outcome.names) > 1:
        notes.append("Each R2 is the mean over the responses.")
    return notes + row_notes(inference)
