"""Answers from thinned tallies, against those from the whole sorted column. All are simulated."""

from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from invreg.core import refining
from invreg.core.cutting import find_breaks
from invreg.core.refining import Request, Sorted
from invreg.core.rows import merge_pairwise
from invreg.core.subsets import CutRule
from invreg.core.tally import quantiles, wide_steps
from invreg.partial_linear.knots import Values


def spread_over(parts, passes):
    def gather(request):
        passes.append(request)
        return merge_pairwise((request.tally([part]) for part in parts), request.merge)

    return Sorted(gather(Request()), gather)


def decisions(ordered, count):
    subsets = CutRule(count).cut(ordered)
    return [
        find_breaks(ordered, count, "arc"),
        quantiles(ordered, np.linspace(0, 1, count)),
        wide_steps(ordered, 2.0),
        *(subsets.breaks, subsets.counts, subsets.lows, subsets.highs, subsets.anchors),
    ]


@given(st.integers(0, 10**6), st.integers(2, 30), st.booleans(), st.booleans(), st.integers(0, 3))
def test_decisions_are_exact(seed, count, in_order, counted, digits):
    rng = np.random.default_rng(seed)
    values = rng.standard_cauchy(3000).round(2 * digits) * (rng.random(3000) > rng.random() ** 2)
    values = np.sort(values) if in_order else values
    counts = rng.geometric(0.2, 3000) if counted else None
    runs = np.split(np.arange(3000), np.sort(rng.integers(3000, size=7)))
    parts = [(values[rows], counts[rows] if counted else None) for rows in runs]
    sizes = {"FIRST_SIZE": 16, "MERGED_SIZE": 32, "REFINED_SIZE": 64, "FEWEST": 8, "STRETCH": 500}
    with patch.multiple(refining, **sizes):
        column = spread_over(parts, [])
        found = column.exactly(lambda: decisions(column.cells[0], count))
    expected = decisions(np.sort(values.repeat(counts if counted else 1)), count)
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs)


def test_one_further_pass_settles_a_million_rows():
    values, passes = np.random.default_rng(0).normal(size=1_000_000), []
    column = spread_over([(part, None) for part in np.split(values, 10)], passes)
    found = column.exactly(lambda: find_breaks(column.cells[0], 200, "arc"))
    assert_array_equal(found, find_breaks(np.sort(values), 200, "arc"))
    assert len(passes) == 2
    assert len(column.cells[0].values) < 150_000


def test_common_values_leave_candidates_for_knots_among_the_others():
    rare = np.linspace(0.1, 0.9, 5000)
    values = Values.of(np.concatenate([np.zeros(10**6), rare, np.ones(10**6)]))
    assert len(values.values) > 1500
    assert values.n_distinct == 5002
    assert abs(values.quartiles - np.quantile(rare, [0.25, 0.5, 0.75])).max() < 0.001
