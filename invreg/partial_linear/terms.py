"""The roles of a model's terms, and the rows that they make.

Rows hold z and the linear terms, the added ones last, before what `Outcome` puts after them. Their
strata are the groups that have their own curves, and their slices the absorbed levels.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from invreg.ares.added import NOTHING_LEFT, added_text, is_text
from invreg.core.arrays import Array
from invreg.core.columns import Columns, Piece
from invreg.core.rows import LocalRows
from invreg.formula.design import Term
from invreg.formula.expression import Expression
from invreg.formula.factor import Factor
from invreg.formula.syntax import written_function, written_terms
from invreg.outcome import Outcome
from invreg.sample.aligning import on_sample
from invreg.sample.design import COMPACT, OFFSETS
from invreg.sample.local import LocalSample, Sample
from invreg.sample.reading import with_arrays
from invreg.smooth.exponential import Exponential
from invreg.smooth.families import Family, Gaussian
from invreg.smooth.hazard import Hazard
from invreg.tables.errors import FormulaError, listing

LINEAR_SIDES = ("linear", "added", "later")
"""From the formula, from ``added=``, and named only when a path is asked for."""
STRATA = ("groups", "absorb")
"""From ``by=`` and ``absorb=``."""
_MOST_GROUPS = 50


def linear_sides(sample: Sample) -> list[str]:
    return [side for side in LINEAR_SIDES if side in sample.sides]


def bends_of(side: str) -> str:
    """Name the side that has a natural spline for each ``s()`` of a linear side."""
    return f"{side} bends"


def _bends(sample: Sample, side: str) -> dict[str, Factor]:
    found = sample.sides[bends_of(side)].factors if bends_of(side) in sample.sides else ()
    return {factor.expression.name: factor for factor in found}


def linear_terms(sample: Sample) -> list[Term]:
    """Return the terms of all the linear sides, with their columns numbered throughout.

    Those of ``s(w)`` are w, and then the spline's functions that vanish at both ends.
    """
    terms, start = [], 0
    for side in linear_sides(sample):
        bends = _bends(sample, side)
        for term in sample.sides[side].terms:
            width = bends[term.name].width - 1 if term.name in bends else len(term.columns)
            terms.append(replace(term, columns=range(start, start := start + width)))
    return terms


def curved_terms(sample: Sample) -> list[Term]:
    if not any(sample.sides[side].curves for side in linear_sides(sample)):
        return []
    return [term for term in linear_terms(sample) if term.curved]


def column_names(sample: Sample) -> list[str]:
    names = [name for side in linear_sides(sample) for name in sample.sides[side].names]
    for term in curved_terms(sample):
        at = term.columns.start
        names[at : at + 1] = [f"{term.name}[{k}]" for k in range(len(term.columns))]
    return names


def group_labels(sample: Sample) -> tuple[Any, ...]:
    """Return the levels that have their own curves; none without ``by=``."""
    return sample.sides["groups"].factors[0].levels or () if "groups" in sample.sides else ()


def n_absorbed(sample: Sample) -> int:
    return len(sample.sides["absorb"].factors[0].levels or ()) if "absorb" in sample.sides else 0


def factor_name(sample: Sample, side: str) -> str:
    return sample.sides[side].factors[0].expression.name


def z_expression(sample: Sample) -> Expression:
    """Return the variable that is cut."""
    expression = sample.sides[COMPACT].factors[0].expression
    return expression.operands[0] if expression.function == COMPACT else expression


def z_name(sample: Sample) -> str:
    return z_expression(sample).name


def written_formula(sample: Sample, absent: Sequence[str] = ()) -> str:
    """Write the model as a formula, less the terms named."""
    cut = sample.sides[COMPACT].factors[0].expression
    right = [term.text for term in linear_terms(sample) if term.name not in absent]
    right.append(cut.text if cut.function == COMPACT else f"{COMPACT}({cut.text})")
    return f"{sample.sides['response'].text} ~ {' + '.join(right)}"


def family_words(family: Family) -> str:
    if not isinstance(family, Exponential):
        return "proportional hazards" if isinstance(family, Hazard) else family.name
    parameter = "power" if family.name == "Tweedie" else "alpha"
    relation = "estimated as" if family.n_parameters else "="
    shape = f" ({parameter} {relation} {family.shape:.4g})" if family.shape else ""
    return f"{family.name}{shape}, with the {family.link_name} link"


def written_options(sample: Sample, family: Family) -> list[str]:
    """Say in sentences what `written_formula` leaves out of the model."""
    said = [] if isinstance(family, Gaussian) else [f"The family is {family_words(family)}."]
    said += [
        f"The {side} is {sample.sides[side].text}." for side in OFFSETS if side in sample.sides
    ]
    for side, own in zip(STRATA, ("curve", "absorbed intercept"), strict=True):
        if side in sample.sides:
            said.append(f"Each level of {factor_name(sample, side)} has its own {own}.")
    said += ["The rows have unequal weights."] * sample.weighted
    if ways := [
        f"{count:,} {'periods along' if option == 'time' else 'clusters of'} {name}"
        for option, name, count in filter(None, [sample.clustering, sample.crossing])
    ]:
        said.append(f"The intervals allow for dependence within {' and '.join(ways)}.")
    return said


def without_terms(sample: Sample, names: Sequence[str]) -> Sample:
    """Code the linear terms afresh as one side, less those named."""
    kept = [term for term in linear_terms(sample) if term.name not in names]
    gone = dict.fromkeys([*LINEAR_SIDES, *map(bends_of, LINEAR_SIDES)])
    return sample.rewrite({**gone, "linear": kept}, "Changing the terms")


def join_added(sample: Sample, side: str) -> tuple[Sample, list[str]]:
    """Make the terms of `side` part of the model. Return the sample and their names in it."""
    added = sample.sides[side].terms
    if not added:
        raise FormulaError(NOTHING_LEFT)
    terms = linear_terms(sample)
    keys = [frozenset(term.factors) for term in terms]
    wanted = set(keys[-len(added) :])
    # A term must stand once, and how an interaction is coded depends on the terms beside it.
    if len(set(keys)) < len(keys) or any(not t.numeric and len(t.factors) > 1 for t in added):
        sample = without_terms(sample, ())
        terms = linear_terms(sample)
    return sample, [term.name for term in terms if frozenset(term.factors) in wanted]


def find_added(sample: Sample, added: Any, caller: Mapping[str, Any]) -> tuple[Sample, list[str]]:
    """Find terms in the model, or else put them, as text or as an array, beside its rows."""
    if not is_text(added):
        local = sample.local("Adding an array")
        sample = with_arrays(local, local.sides, later=on_sample(added, "added", local))
        return sample, [term.name for term in sample.sides["later"].terms]
    terms = linear_terms(sample)
    known = {text: term.name for term in terms for text in (term.name, term.text)}
    if isinstance(added, str) and added in known:
        return sample, [known[added]]
    text = linear_text(added)
    names = [":".join(term) for term in written_terms(text)]
    if all(name in known for name in names):
        return sample, [known[name] for name in names]
    return join_added(sample.rewrite({"later": text}, f"Adding {text!r}", caller), "later")


def partition_terms(text: str) -> list[tuple[str, ...]]:
    """Return the terms of a right-hand side that call `partition`, each as its factors."""
    terms = written_terms(text, conditioning="absorb=")
    return [term for term in terms if COMPACT in map(written_function, term)]


def linear_text(added: Any) -> str:
    """Return ``added=`` as a right-hand side that has no partition."""
    if partition_terms(text := added_text(added)):
        raise FormulaError(
            "A model has one partition, so it cannot be among the added terms. To add a curve in "
            "another variable, write s(v)."
        )
    return text


def check_roles(sample: Sample, outcome: Outcome) -> None:
    """Refuse a side that is not the one column that it must be, or a response on both sides."""
    is_binomial = outcome.family.name == "Binomial"
    for side, role in {"response": "The response", COMPACT: "z"}.items():
        names, factors = sample.sides[side].names, sample.sides[side].factors
        levels = next((factor.levels for factor in factors if factor.levels), None)
        two_classes = levels == (False, True) or (is_binomial and len(levels or ()) == 2)
        if levels is not None and not (two_classes and side == "response"):
            raise FormulaError(
                f"{role} must be numeric, and '{factors[0].expression.name}' has the levels "
                f"{listing(levels)}. Convert it to numbers."
            )
        if len(names) != 1 and (side == COMPACT or isinstance(outcome.family, Gaussian)):
            counts = ", or for successes and failures give family=sm.families.Binomial()"
            raise FormulaError(
                f"{role} must be one column, and has {len(names)}: {listing(names)}. Fit one at a "
                f"time{counts * (side == 'response' and len(names) == 2)}."
            )
    if "absorb" in sample.sides and not isinstance(outcome.family, Gaussian):
        raise ValueError(
            "absorb= cannot be combined with family= or Surv(). Enter the factor as a term, C(g), "
            "if it has few levels."
        )
    if "groups" in sample.sides and not 2 <= len(group_labels(sample)) <= _MOST_GROUPS:
        raise FormulaError(
            f"by= needs from 2 to {_MOST_GROUPS} levels, and '{factor_name(sample, 'groups')}' has "
            f"{len(group_labels(sample)):,} in the rows used. For one curve with a level for each "
            "of many groups, use absorb=."
        )
    response = sample.sides["response"].terms[0]
    if response.name in [z_name(sample), *(term.name for term in linear_terms(sample))]:
        raise FormulaError(
            f"'{response.name}' is both the response and a predictor. Take it off the right side."
        )


def z_values(sample: LocalSample) -> Array:
    return np.asarray(sample.values(COMPACT)[0].values, dtype=float)


def strata(sample: LocalSample, side: str = "groups") -> Array | None:
    """Return each row's code for one of `STRATA`, if the model has it."""
    return sample.values(side)[0].values if side in sample.sides else None


def predictor_columns(sample: LocalSample, sides: Sequence[str] | None = None) -> Columns:
    """Return z and the linear columns: those of all the sides, or of the first few."""
    parts = [sample.columns(COMPACT)]
    for side in linear_sides(sample) if sides is None else sides:
        own, bends = sample.columns(side), _bends(sample, side)
        products, ends = list(own.products), np.cumsum(own.widths).tolist()
        for term in (term for term in sample.sides[side].terms[::-1] if term.name in bends):
            inner = Piece(sample.value(bends[term.name]).values[:, 1:-1])
            products.insert(ends.index(term.columns.stop) + 1, (inner,))
        parts.append(replace(own, products=tuple(products)))
    return Columns.join(parts)


def model_rows(
    outcome: Outcome, sample: LocalSample, sides: Sequence[str] | None = None
) -> LocalRows:
    """Lay out the rows that `Outcome.observe` reads."""
    predictors = predictor_columns(sample, sides)
    return outcome.rows(sample, predictors, strata(sample), strata(sample, "absorb"))


def events(outcome: Outcome, sample: LocalSample) -> Array:
    """Return the response as one column: for a survival time, whether it ended in the event."""
    return outcome.response(sample)[0].to_array()[:, outcome.width // 2]


def plain_rows(outcome: Outcome, sample: LocalSample) -> LocalRows:
    """Lay out z, the linear columns and one of the response, less the offset of least squares."""
    response, weights = outcome.response(sample)
    if outcome.has_offset and isinstance(outcome.family, Gaussian):
        response = Columns.of(events(outcome, sample) - sample.offsets())
    elif outcome.width > 1:  # Every time may be an event, but they are not all the same.
        response = Columns.of(response.to_array()[:, 0])
    rows = sample.as_rows(Columns.join([predictor_columns(sample), response]), strata(sample))
    return replace(rows, weights=weights)
