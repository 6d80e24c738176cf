"""The forward model as its effects need it."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from invreg.core.errors import NotAvailable
from invreg.effects.indexed import Indices
from invreg.effects.subject import Subject
from invreg.formula.design import Term
from invreg.forward.dimension import ALPHA
from invreg.forward.undersmoothing import undersmoothed
from invreg.reduction.analysis.term_tests import test_each_term
from invreg.reduction.multi_index.reduction import ForwardReduction


def _variables(terms: Iterable[Term]) -> frozenset[str]:
    return frozenset(name for term in terms for e in term.expressions for name in e.variables)


def _left_out(fit: ForwardReduction) -> list[str]:
    """A direction that is not worth having for prediction may still move the effects."""
    if not fit.fitted().mean_d:
        return ["No direction moves the mean, so each is 0. drop1() tests the terms."]
    if (
        (d := fit.d) >= fit.most_tested
        or fit.verdict(d).of_spread
        or fit.verdict(d).test[2] >= ALPHA
    ):
        return []
    return [f"The errors do not allow for dir{d + 1}, which is significant: compare fit({d + 1})."]


def subject_of(fit: ForwardReduction, for_bands: bool) -> Subject:
    fit.sample.require_rows("An effect that was not computed before remove_data()")
    sample, target, model = fit.sample, fit.target, fit.fitted().model
    if model.mean is None:
        raise NotAvailable("Results saved by 0.2.0 have no effects. Fit again.")
    reading, terms = fit.reading(intervals=True), sample.sides["predictors"].terms
    predictor, step, covariance = model.mean, None, reading.rule.estimate.covariance
    if for_bands and predictor.d:
        predictor, step, covariance = undersmoothed(fit.forward.solution(fit.d))
        reading = replace(reading, rule=replace(reading.rule, predictor=predictor))
    by_column, features = [term for term in terms for _ in term.columns], predictor.features
    turn = np.linalg.lstsq(model.mean.weights, model.vectors[:, : predictor.d], rcond=None)[0]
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
    return Subject(
        sample,
        target.outcome,
        sides,
        reading.observations,
        [by_column[at].expressions for at in features.kept[features.owners]],
        Indices(predictor, turn),
        model.family,
        covariance,
        labels,
        meaning,
        units,
        tests={k: p for k, p in tests.items() if k not in sample.design.variables(sides[1:])},
        to_centre=step,
        notes=_left_out(fit),
        unsure=_variables([terms[at] for at in model.separating] if predictor.d else terms),
        aliased=_variables(by_column[at] for at in np.delete(range(len(by_column)), features.kept)),
    )


def withheld(fit: ForwardReduction) -> frozenset[str] | None:
    """For a fit without its rows, the variables that single out a row; or all, for a lone class."""
    if fit.fitted().lone is None:
        return None
    terms, hidden = fit.sample.sides["predictors"].terms, np.isnan(fit.subspace.scale)
    own = [term for term in terms if hidden[term.columns].any()]
    return _variables(own if own and fit.target.width < 3 else terms)
