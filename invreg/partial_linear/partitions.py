"""How z is cut: the ways in which a user states it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from invreg.core.subsets import CutRule, Subsets
from invreg.formula.partition import label_rule
from invreg.formula.syntax import written_function
from invreg.partial_linear.terms import partition_terms, z_expression, z_values
from invreg.sample.aligning import on_sample
from invreg.sample.design import COMPACT
from invreg.sample.local import Sample
from invreg.tables.errors import FormulaError, listing, quote

Cut = CutRule | Subsets
_MOST_COMPARED = 100


def check_one_partition(right: str) -> None:
    """Refuse a right-hand side that has not exactly one `partition`, standing on its own."""
    found = partition_terms(right)
    if not found:
        raise FormulaError(
            f"{right!r} has no partition term. Mark the variable whose curve you want to see, as "
            "in 'y ~ x1 + x2 + partition(z, 7)'."
        )
    if crossed := [":".join(term) for term in found if len(term) > 1]:
        raise FormulaError(
            f"partition cannot be part of an interaction, as in {crossed[0]!r}. For a curve in "
            "each level of a factor, use by=; or cross the variable itself with the other term."
        )
    if len(found) > 1:
        raise FormulaError(
            f"The model takes one partition term, and has {len(found)}: "
            f"{listing([term[0] for term in found])}. Keep one, and write another curve as s(v)."
        )


def learned_cut(sample: Sample) -> tuple[Sample, Cut]:
    """Return the subsets that the formula's term has learned, or its rule if that is open."""
    factors = sample.sides[COMPACT].factors
    states = [state for factor in factors for state in (factor.state or {}).values()]
    learned = [state for state in states if isinstance(state, dict) and "subsets" in state]
    if not learned:
        raise FormulaError(
            "The partition term must be one call of invreg's own partition. If you have a "
            "function of that name, rename it."
        )
    rule, subsets = learned[-1]["rule"], learned[-1]["subsets"]
    if len(sample.sides[COMPACT].variables) > 1:
        # New data then needs z, but no column of labels.
        sample = sample.rewrite({COMPACT: [z_expression(sample)]}, "The partition")
    return sample, rule if rule.is_open else subsets


def _are_labels(partition: Any, nobs: int) -> bool:
    """Whether a sequence is meant to label the rows, though it may have the wrong length."""
    return len(partition) >= nobs or len(partition) > 2 * len(set(np.ravel(partition).tolist())) + 2


def read_partition(partition: Any, nobs: int) -> tuple[CutRule, Any]:
    """Read a count, cut points, a label for each row, or keywords. Return a rule and labels."""
    if isinstance(partition, Mapping):
        options = dict(partition)
    elif np.ndim(partition) == 0:
        options = {"n_subsets": partition}
    else:
        options = {"labels" if _are_labels(partition, nobs) else "breaks": partition}
    labels = options.pop("labels", None)
    return CutRule.of(**options, labelled=labels is not None), labels


def other_cut(sample: Sample, partition: Any, caller: Mapping[str, Any]) -> tuple[Sample, Cut]:
    """Like `read_partition`, for a sample; text is a column of labels or a whole term."""
    if isinstance(partition, str):
        z, term = z_expression(sample), partition
        if written_function(term.strip()) != COMPACT:
            term = f"partition({z.text}, labels={quote(partition)})"
        check_one_partition(term)
        sample, cut = learned_cut(sample.rewrite({COMPACT: term}, "Another partition", caller))
        if z_expression(sample) != z:
            raise FormulaError(f"{term!r} cuts another variable. Each must cut {z.text}.")
        return sample, cut
    rule, labels = read_partition(partition, sample.nrows)
    if labels is None:
        return sample, rule
    local = sample.local("A partition by an array of labels")
    return sample, label_rule(z_values(local), on_sample(labels, "labels", local))


def named_partitions(partitions: Any, count: int, most: int, nrows: int) -> dict[str, Any]:
    """Name partitions to compare: by default half, once and twice `count` subsets, up to `most`."""
    if partitions is None:
        partitions = sorted(
            {min(max(count // 2, 2), count), count, min(2 * count, max(most, count))}
        )
    is_list = isinstance(partitions, list | tuple | range | np.ndarray)
    if not is_list or not 1 <= len(partitions) <= _MOST_COMPARED:
        raise ValueError(
            f"partitions must be a list of 1 to {_MOST_COMPARED} partitions, such as "
            "[5, 10, [20, 40]]."
        )
    named: dict[str, Any] = {}
    for partition in partitions:
        name = _describe(partition, nrows)
        named[f"{name} ({len(named) + 1})" if name in named else name] = partition
    return named


def _describe(partition: Any, nobs: int) -> str:
    """Name a partition for a table or a legend."""
    if partition is None:
        return "chosen"
    if isinstance(partition, str):
        return partition
    if isinstance(partition, Mapping):
        shown = {k: v if np.ndim(v) == 0 else _describe(v, nobs) for k, v in partition.items()}
        return ", ".join(f"{key}={value}" for key, value in shown.items())
    if np.ndim(partition) == 0:
        return f"{partition} subsets"
    if _are_labels(partition, nobs):
        return str(getattr(partition, "name", None) or "labels")
    points = [f"{point:g}" for point in partition]
    return f"[{', '.join(points)}]" if len(points) <= 6 else f"{len(points)} breaks"
