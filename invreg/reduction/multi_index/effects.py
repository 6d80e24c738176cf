"""The forward model as its effects need it."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from invreg.core.errors import NotAvailable
from invreg.effects.indexed import Indices
from invreg.effects.subject import Fitted, Subject
from invreg.formula.design import Term
from invreg.forward.dimension import ALPHA
from invreg.forward.index import IndexPredictor
from invreg.forward.undersmoothing import undersmoothed
from invreg.reduction.analysis.term_tests import test_each_term
from invreg.reduction.multi_index.reduction import ForwardReduction


def _variables(terms: Iterable[Term]) -> frozenset[str]:
    return frozenset(name for term in terms for e in term.expressions for name in e.variables)


def _fitted(fit: ForwardReduction, predictor: IndexPredictor) -> Fitted:
    model, features, reading = fit.fitted().model, predictor.features, fit.reading()
    reading = replace(reading, rule=replace(reading.rule, predictor=predictor))
    terms = [term for term in fit.sample.sides["predictors"].terms for _ in term.columns]
    sources = [terms[at].expressions for at in features.kept[features.owners]]
    turn = np.linalg.lstsq(model.mean.weights, model.vectors[:, : model.mean.d], rcond=None)[0]
    return Fitted(reading.observations, sources, Indices(predictor, turn))


def _left_out(fit: ForwardReduction, for_bands: bool) -> tuple[Fitted | None, list[str]]:
    """Return the fit with one more direction, if the errors allow for it, and what to say of that.

    A significant direction that gains too little in prediction may still move the effects. With a
    straight link the average effects stay the ordinary model's.
    """
    mean, d = fit.fitted().model.mean, fit.d
    if not mean.d:
        return None, ["No direction moves the mean, so each is 0. drop1() tests the terms."]
    if d >= fit.most_tested or fit.verdict(d).of_spread or not fit.verdict(d).test[2] < ALPHA:
        return None, []
    words = f"allow for dir{d + 1}, which is significant: compare fit({d + 1})."
    if not (len(mean.smooth.roughness) or for_bands):
        return None, [f"The errors do not {words}"]
    return _fitted(fit, fit.forward.solution(d + 1).model.mean), [f"The errors {words}"]


def subject_of(fit: ForwardReduction, for_bands: bool) -> Subject:
    fit.sample.require_rows("An effect that was not computed before remove_data()")
    sample, target, model = fit.sample, fit.target, fit.fitted().model
    if model.mean is None:
        raise NotAvailable("Results saved by 0.2.0 have no effects. Fit again.")
    terms, (rival, notes) = sample.sides["predictors"].terms, _left_out(fit, for_bands)
    predictor, step = model.mean, None
    covariance = fit.reading(intervals=True).rule.estimate.covariance
    if for_bands and predictor.d:
        predictor, step, covariance = undersmoothed(fit.forward.solution(fit.d))
    aside = (term for term in terms if not np.isin(term.columns, predictor.features.kept).all())
    tests: dict[str, float] = {}
    for term, pvalue in zip(terms, test_each_term(fit, "forward", None)["pvalue"], strict=True):
        tests |= {name: np.fmin(pvalue, tests.get(name, np.nan)) for name in _variables([term])}
    # Each group has its own baseline hazard, and so no hazard ratio.
    sides = ["predictors", *["groups"] * ("groups" in sample.sides and not target.is_survival)]
    labels, name = target.labels if target.width > 1 else [target.labels], target.names[0]
    meaning, units = "the response" if target.width > 1 else name, (0, 1)
    if target.levels and not target.categorical and target.levels != units:
        units = target.levels
    elif target.levels:
        meaning = f"P({name} = {target.levels[1]})" if target.width == 1 else f"P({name})"
    elif target.outcome.of_trials and sample.response.kind == "several":
        meaning = f"share of {sample.response.names[0]}"
    return Subject(
        sample,
        target.outcome,
        sides,
        _fitted(fit, predictor),
        model.family,
        covariance,
        labels,
        meaning,
        units,
        tests={k: p for k, p in tests.items() if k not in sample.design.variables(sides[1:])},
        to_centre=step,
        rival=rival,
        notes=notes,
        unsure=_variables([terms[at] for at in model.separating] if predictor.d else terms),
        aliased=_variables(aside),
    )


def withheld(fit: ForwardReduction) -> frozenset[str] | None:
    """For a fit without its rows, the variables that single out a row; or all, for a lone class."""
    if fit.fitted().lone is None:
        return None
    terms, hidden = fit.sample.sides["predictors"].terms, np.isnan(fit.subspace.scale)
    own = [term for term in terms if hidden[term.columns].any()]
    return _variables(own if own and fit.target.width < 3 else terms)
