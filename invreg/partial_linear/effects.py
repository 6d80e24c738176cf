"""A partially linear model as its effects need it. They are the spline's, as the band is."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from invreg.core.errors import NotAvailable
from invreg.effects.indexed import CurveAndLine
from invreg.effects.subject import Fitted, Subject
from invreg.outcome import Outcome
from invreg.partial_linear.estimates import NestedFits
from invreg.partial_linear.hypotheses import check_linked
from invreg.partial_linear.prediction import Reader
from invreg.partial_linear.scales import Scale
from invreg.partial_linear.terms import linear_terms, z_expression
from invreg.sample.design import COMPACT
from invreg.sample.local import Sample
from invreg.smooth.hazard import Hazard


def _sources(sample: Sample, sides: Sequence[str]) -> list[Sequence]:  # type: ignore[type-arg]
    terms = linear_terms(sample)[: sum(len(sample.sides[side].terms) for side in sides)]
    return [[z_expression(sample)], *(term.expressions for term in terms for _ in term.columns)]


def subject_of(
    sample: Sample, outcome: Outcome, fits: NestedFits, linear: list[str], for_bands: bool
) -> Subject:
    """`linear` are the linear sides that the fit uses."""
    sample.require_rows("An effect that was not computed before remove_data()")
    spline, sources = fits.end.spline, _sources(sample, linear)
    fit, sides = spline.fitted(), [*linear, COMPACT]
    to_centre = np.append(fit.unsmoothed - fit.heights, 0 * fit.params) if for_bands else None
    with suppress(NotAvailable):
        check_linked(sample, fits, "")
        sides += ["groups"] * ("groups" in sample.sides and not isinstance(fit.family, Hazard))
    aside = np.delete(range(len(sources)), [0, *(1 + fit.columns)])
    reader = Reader(outcome.for_new_rows, linear, fit)
    note = "Effects are those of the spline, as band() is, whatever the covariance."
    return Subject(
        sample,
        outcome,
        sides,
        Fitted(reader, sources, CurveAndLine(fit.predictor, len(sources))),
        fit.family,
        spline.whole(smoothed=not for_bands),
        sample.response.names[:1],
        Scale.mean_name(sample, fit.family),
        to_centre=to_centre,
        aliased=frozenset(name for at in aside for e in sources[at] for name in e.variables),
        notes=[note] * (not fits.end.reports_spline),
    )


def withheld(sample: Sample, fits: NestedFits) -> frozenset[str] | None:
    """For fits without their rows, the variables that single out a row, if anything does."""
    lines, terms = fits.end.lines.fit, linear_terms(sample)
    hidden = lines.columns[np.isnan(lines.params)]
    own = (term for term in terms if np.isin(term.columns, hidden).any())
    names = {name for term in own for e in term.expressions for name in e.variables}
    if np.isnan(lines.centers).any():
        names |= set(sample.design.variables(["groups"]))
    return frozenset(names) or None
