"""The printed summary of an inverse method."""

import ast
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from invreg.core.limits import CHEAP_PRODUCTS
from invreg.core.wording import plural
from invreg.forward.problem import MAX_D
from invreg.reduction.analysis import report
from invreg.reduction.common.subspace import direction_labels, unit_length
from invreg.reduction.inverse.confirmation import FAR, Refinement
from invreg.reduction.inverse.kernel import KernelReduction
from invreg.reduction.inverse.reduction import InverseReduction
from invreg.summary import Panel, Summary, number, pvalue

_MOST_TESTS = 6
_LEFT_OUT: dict[str | None, str] = {
    "not significant": "a further direction is not significant",
    "gains little": "a further direction is significant, but gains little on held-out rows",
    "halves differ": "two halves of the rows find different further directions",
}


class Choice(NamedTuple):
    """How the dimension was chosen: the summary's first tables and notes."""

    panels: list[Panel]
    notes: list[str]


def summarize(fit: InverseReduction, facts: list[tuple[str, str]], choice: Choice) -> Summary:
    rank = [("Rank", str(fit.rank))] * (fit.rank != fit.dimension)
    facts = [*report.row_facts(fit), *facts, *rank, ("Dimension", str(fit.dimension))]
    directions, notes = _directions_panel(fit)
    notes = choice.notes + notes + report.row_notes(fit) + _censoring_note(fit)
    title = f"{fit.model._title} Results"
    return Summary(title, report.heading(fit.model), facts, [*choice.panels, directions], notes)


def choice_by_tests(fit: KernelReduction) -> Choice:
    tests, rank, option = fit.tests, fit.rank, fit.model._unclassical
    count = min(fit.max_d, max(fit.dimension + 1, _MOST_TESTS))
    columns = {"eigenvalue": [number(value) for value in fit.subspace.eigenvalues]}
    if "chi2" in fit.dimension_tests and not option:
        statistics, df = fit.classical_test("chi2")
        columns["chi2"] = [number(value, 3) for value in statistics]
        columns["df"] = [f"{value:.0f}" for value in df]
        columns["P>chi2"] = [pvalue(value) for value in chdtrc(df, statistics)]
    shown = range(min(rank + 1, fit.max_d))
    robust = [pvalue(tests.pvalue(d)) for d in shown]
    columns["P robust"] = [*robust, *"-" * count]
    if fit.given is None and rank > 1 and fit.confirmation.reach()[0] > 1:
        confirmed = [pvalue(tests.confirmed_pvalue(d)) or "-" for d in shown[: fit.dimension + 1]]
        columns["P confirmed"] = [*confirmed, *"-" * count]
    rows = [[column[d] for column in columns.values()] for d in range(count)]
    labels = [f"d = {d} against more" for d in range(count)]
    kept = fit.figures.remarks
    notes = _verdicts(fit) + (fit.remarks(named=True) if kept is None else kept)
    if "chi2" in fit.dimension_tests and option:
        notes.append(f"The classical test is not valid with {option}, and is left out.")
    return Choice([Panel(["Test of dimension", *columns], labels, rows)], notes)


def _verdicts(fit: KernelReduction) -> list[str]:
    rank, d = fit.rank, fit.dimension
    if fit.given is not None:
        return [f"d = {d} was given, not estimated."]
    verdict = f"The robust test first keeps d = {rank} at the 5% level."
    if rank == fit.max_d:
        rejected = f"every d below {rank}" if rank > 1 else "d = 0"
        verdict = f"The robust test rejects {rejected} at the 5% level."
    if rank == 0:
        verdict += " refine() also looks for dependence that this method cannot see."
    if d == fit.max_d < len(fit.subspace.kept):
        verdict += " " + _limit(fit)
    if rank < 2:
        return [verdict]
    reach, reason = fit.confirmation.reach()
    if d > reach:
        what = f"More than {plural(reach, 'direction')}" if reach else "This rank"
        caution = "The rank is too high if the predictors are curved in each other."
        return [verdict, f"{what} could not be confirmed. {reason} {caution}"]
    if d == rank:
        return [f"{verdict} The forward fit confirms d = {d}."]
    if d == MAX_D:
        return [verdict, f"The forward fit confirms {d} directions, and looks for no more."]
    if fit.confirmation.verdict(0).fault():
        found = "The forward fit confirms no direction, so only the first is kept."
    else:
        found = (
            f"The forward fit needs only d = {d}: {_LEFT_OUT[fit.confirmation.verdict(d).fault()]}."
        )
    return [
        verdict,
        f"{found} It puts no condition on the predictors, while the rank also counts their "
        "curvature in each other.",
    ]


def _limit(fit: KernelReduction) -> str:
    """Say what keeps the fit from finding more directions."""
    most, count = plural(fit.max_d, "direction"), fit.count_values()
    if not count:
        return f"This basis can show at most {most}; refine() has no such limit."
    if (count - 1) * fit.model._n_strata <= fit.max_d:
        return f"A response with {count} values shows at most {most} to this method."
    larger = "A larger basis" if "basis" in fit.sample.sides else "More slices"
    return f"{larger} could show more than {most}."


def _refinement(fit: InverseReduction) -> Refinement | None:
    """Compare the first `dimension` directions with the forward fit's, where that is news."""
    d, p = fit.dimension, len(fit.subspace.kept)
    if not isinstance(fit, KernelReduction) or not 0 < d < p:
        return None
    if fit.rank < 2 or fit.given is not None:
        # Nothing else needs the forward fit, whose steps of n p² would dominate the summary. With
        # so many rows, curvature that bends a direction also raises the rank.
        could_be_higher = fit.given is None and fit.rank < fit.max_d
        if p > report.MANY_PREDICTORS or (could_be_higher and fit.nobs * p**2 > CHEAP_PRODUCTS):
            return None
    found = fit.confirmation.refinement(d)
    return found if found and (found.far or d < fit.rank) else None


def _directions_panel(fit: InverseReduction) -> tuple[Panel, list[str]]:
    subspace, names, refined = fit.subspace, fit.model.predictor_names, _refinement(fit)
    d = min(max(fit.dimension, 1), report.MOST_DIRECTIONS, fit.max_d, subspace.vectors.shape[1])
    raw, labels, notes = unit_length(fit.vectors(d)), direction_labels(d), []
    shown = subspace.kept
    if len(shown) > report.MOST_PREDICTORS:
        leading = raw if refined is None else np.hstack([raw, refined.vectors[:, :d]])
        shown = report.by_term(fit, subspace.largest(leading, report.MOST_PREDICTORS))
    columns = {label: list(map(number, raw[shown, j])) for j, label in enumerate(labels)}
    standardized = {f"std {label}": raw[:, j] for j, label in enumerate(labels)}
    if refined is not None:
        notes.append(_agreement_note(refined))
        standardized |= {f"refined {j + 1}": refined.vectors[:, j] for j in range(d)}
        columns = columns if d < report.MOST_DIRECTIONS else {}
    for label, vector in standardized.items():
        columns[label] = [f"{value:z.4f}" for value in unit_length(vector * subspace.scale)[shown]]
    if len(shown) < len(subspace.kept) or d < fit.dimension:
        some = (
            f", and the {len(shown)} of {len(subspace.kept):,} predictors with the "
            "largest standardised coefficients"
        ) * (len(shown) < len(subspace.kept))
        notes.append(f"Shown: {plural(d, 'direction')}{some}. directions() gives all.")
    rows = list(zip(*columns.values(), strict=True))
    return Panel(["Directions", *columns], [names[at] for at in shown], rows), notes


def _agreement_note(refined: Refinement) -> str:
    relation = "close to" if refined.agreement >= FAR else "within chance of"
    relation, advice = ("far from", "Use refine().") if refined.far else (relation, "")
    words = f"This direction is {relation} the refined one, shown standardised: the two"
    if refined.vectors.shape[1] > 1:
        words = f"These directions are {relation} the refined ones, shown standardised: at worst,"
    return f"{words} reduced predictors correlate {refined.agreement:.3f}. {advice}".rstrip()


def _censoring_note(fit: InverseReduction) -> list[str]:
    sides = fit.sample.sides
    fitted = sides["basis"] if "basis" in sides else sides["response"]
    trees = (node for factor in fitted.factors for node in ast.walk(factor.expression.tree))
    if not any(getattr(node, "id", getattr(node, "attr", "")) == "Surv" for node in trees):
        return []
    return [
        "Events and censored times are fitted apart, so the directions are those on which the time "
        "or the censoring depends. refine() fits the hazard, and finds those of the time alone."
    ]
