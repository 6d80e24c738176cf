"""The roles of a model's terms, and the rows that they make.

Rows hold z, the linear terms (the added ones last), the response, and with a family the offset.
Their strata are the groups that have their own curves, and their slices the absorbed levels.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from invreg.ares.added import NOTHING_LEFT, added_text, is_text
from invreg.core.arrays import Array
from invreg.core.columns import Columns
from invreg.core.rows import Block, LocalRows
from invreg.formula.design import Term
from invreg.formula.expression import Expression
from invreg.formula.syntax import written_function, written_terms
from invreg.partial_linear.regression.families import Family
from invreg.partial_linear.regression.local_lines import LocalFit
from invreg.sample.aligning import on_sample
from invreg.sample.design import COMPACT
from invreg.sample.local import LocalSample, Sample
from invreg.sample.reading import with_arrays
from invreg.tables.errors import FormulaError, listing

LINEAR_SIDES = ("linear", "added", "later")
"""From the formula, from ``added=``, and named only when a path is asked for."""
STRATA = ("groups", "absorb")
"""From ``by=`` and ``absorb=``."""
MOST_GROUPS = 50


def linear_sides(sample: Sample) -> list[str]:
    return [side for side in LINEAR_SIDES if side in sample.sides]


def column_names(sample: Sample) -> list[str]:
    return [name for side in linear_sides(sample) for name in sample.sides[side].names]


def linear_terms(sample: Sample) -> list[Term]:
    """Return the terms of all the linear sides, with their columns numbered throughout."""
    terms, start = [], 0
    for side in (sample.sides[name] for name in linear_sides(sample)):
        for term in side.terms:
            columns = range(start + term.columns.start, start + term.columns.stop)
            terms.append(replace(term, columns=columns))
        start += len(side.names)
    return terms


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


def without_terms(sample: Sample, names: Sequence[str]) -> Sample:
    """Code the linear terms afresh as one side, less those named."""
    kept = [term for term in linear_terms(sample) if term.name not in names]
    return sample.rewrite({**dict.fromkeys(LINEAR_SIDES), "linear": kept}, "Changing the terms")


def join_added(sample: Sample, side: str) -> tuple[Sample, list[str]]:
    """Make the terms of `side` part of the model. Return the sample and their names in it."""
    sample.refuse("PartialLinearAV")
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
            "another variable, use a spline such as bs(v, df=5)."
        )
    return text


def check_roles(sample: Sample, family: Family | None = None) -> None:
    """Refuse a side that is not the one column that it must be, or a response on both sides."""
    sample.refuse("PartialLinearAV")
    roles = {"response": "The response", COMPACT: "z"}
    for side, role in ((side, role) for side, role in roles.items() if side in sample.sides):
        names, factors = sample.sides[side].names, sample.sides[side].factors
        levels = next((factor.levels for factor in factors if factor.levels), None)
        binomial = family is not None and family.name == "Binomial"
        two_classes = levels == (False, True) or (binomial and len(levels or ()) == 2)
        if levels is not None and not (two_classes and side == "response"):
            raise FormulaError(
                f"{role} must be numeric, and '{factors[0].expression.name}' has the levels "
                f"{listing(levels)}. Convert it to numbers."
            )
        if len(names) != 1:
            shares = "Give the share of successes, with the trials as weights=."
            raise FormulaError(
                f"{role} must be one column, and has {len(names)}: {listing(names)}. "
                + (shares if binomial and side == "response" else "Fit one at a time.")
            )
    if "groups" in sample.sides and not 2 <= len(group_labels(sample)) <= MOST_GROUPS:
        raise FormulaError(
            f"by= needs from 2 to {MOST_GROUPS} levels, and '{factor_name(sample, 'groups')}' has "
            f"{len(group_labels(sample)):,} in the rows used. For one curve with a level for each "
            "of many groups, use absorb=."
        )
    response = sample.sides["response"].terms[0]
    if response.name in [z_name(sample), *(term.name for term in linear_terms(sample))]:
        raise FormulaError(
            f"'{response.name}' is both the response and a predictor. Take it off the right side."
        )


def side_values(sample: LocalSample, side: str) -> Array:
    """Return the one column of a side."""
    return np.asarray(sample.values(side)[0].values, dtype=float)


def z_values(sample: LocalSample) -> Array:
    return side_values(sample, COMPACT)


def strata(sample: LocalSample, side: str = "groups") -> Array | None:
    """Return each row's code for one of `STRATA`, if the model has it."""
    return sample.values(side)[0].values if side in sample.sides else None


def local_rows(
    sample: LocalSample, with_offset: bool = False, sides: Sequence[str] = ()
) -> LocalRows:
    """Lay out the model's columns, or those of some `sides`."""
    columns = sample.columns(*(sides or [COMPACT, *linear_sides(sample), "response"]))
    if with_offset:
        columns = Columns.join([columns, Columns.of(sample.offsets())])
    return sample.as_rows(columns, strata(sample), strata(sample, "absorb"))


@dataclass(frozen=True, eq=False)
class Fitted:
    """What a fit says of each row of a sample."""

    z: Array
    curve: Array
    """The fit with the linear terms at their means, and no offset."""
    linear: Array
    """The whole linear predictor."""
    gap: Array
    """The response less `linear`. Kept apart, so that a large origin costs it no accuracy."""

    @staticmethod
    def of(sample: LocalSample, fit: LocalFit) -> "Fitted":
        origin = fit.lines.origin[-1]

        def parts(block: Block) -> Array:
            values = block.values
            curve = fit.curve(values[:, 0], block.strata)
            linear = curve + fit.linear_part(values[:, 1:-2], block.slices) + values[:, -1]
            return np.column_stack(
                [curve + origin, linear + origin, values[:, -2] - origin - linear]
            )

        return Fitted(z_values(sample), *local_rows(sample, True).stack(parts).T)

    @staticmethod
    def blend(fits: Sequence["Fitted"], shares: Array) -> "Fitted":
        parts = zip(*((fit.curve, fit.linear, fit.gap) for fit in fits), strict=True)
        return Fitted(fits[0].z, *(shares @ np.array(part) for part in parts))

    def take(self, rows: Array) -> "Fitted":
        return Fitted(self.z[rows], self.curve[rows], self.linear[rows], self.gap[rows])

    def means_and_residuals(self, family: Family | None) -> tuple[Array, Array]:
        if family is None:
            return self.linear, self.gap
        means = family.mean(self.linear)
        return means, self.gap + self.linear - means

    def partial_residuals(self, family: Family | None, as_means: bool = False) -> Array:
        """The curve plus the working residuals; `as_means`, carried to the response's scale."""
        if family is None:
            return np.asarray(self.curve + self.gap)
        if as_means and family.name == "Binomial":  # Working residuals would run far past 0 and 1.
            return np.asarray(family.mean(self.curve) + self.means_and_residuals(family)[1])
        residuals = family.working(self.gap + self.linear, self.linear)[1]
        if not as_means:
            return np.asarray(self.curve + residuals)
        return np.asarray(family.mean(self.curve) + family.slope(self.curve) * residuals)
