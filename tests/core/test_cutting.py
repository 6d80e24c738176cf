import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.stats import rankdata

from invreg.core.cutting import Slicer, assign, find_breaks

tied = st.lists(st.integers(0, 40), min_size=12, max_size=150).map(np.array)


def cut(values, count, slicing="quantile"):
    return assign(values, find_breaks(np.sort(values).astype(float), count, slicing))


@settings(max_examples=200)
@given(tied, st.integers(2, 8))
def test_rank_rule(values, count):
    assume(len(set(values)) > count)
    plain = (count * (2 * rankdata(values) - 1)).astype(int) // (2 * len(values))
    _, plain, sizes = np.unique(plain, return_inverse=True, return_counts=True)
    ours = cut(values, count)
    if sizes.min() > 1:
        assert ours.tolist() == plain.tolist()
    else:
        assert np.bincount(ours).min() > 1 or ours.max() == 1
        assert len(set(zip(plain, ours, strict=True))) == len(sizes)


@settings(max_examples=200)
@given(tied, st.integers(2, 8))
def test_negating_mirrors_the_slices(values, count):
    assume(((count * (2 * rankdata(values) - 1)) % (2 * len(values))).all())
    values = 2.0**values  # no two gaps are equal, so a lone row has one nearest neighbour
    ours = cut(values, count)
    assert (ours.max() - ours).tolist() == cut(-values, count).tolist()


def test_few_values_get_a_slice_each():
    for slicing in ("quantile", "arc"):
        assert cut(np.array([0] * 50 + [3, 7]), 3, slicing).tolist() == [0] * 50 + [1, 2]


def test_arc_gives_a_last_single_row_to_the_slice_before():
    assert np.bincount(cut(np.array([1, 2, 3, 4, 5, 5, 5, 5, 6]), 3, "arc")).tolist() == [3, 6]


@pytest.mark.parametrize("count", [3, 33, 900])
def test_fast_assignment_equals_binary_search(count):
    values = np.random.default_rng(0).standard_cauchy(5000).round(3)
    breaks = np.unique(values[:count])
    assert assign(values, breaks).tolist() == breaks.searchsorted(values).tolist()


def test_nested_slices_stay_balanced_for_correlated_variables():
    first, noise = np.random.default_rng(0).normal(size=(2, 600))
    slicer = Slicer.learn([first, first + noise / 9], [3, 4], "quantile")
    assert np.bincount(slicer.codes([first, first + noise / 9])).tolist() == [50] * 12
    assert slicer.outer.tolist() == [0] * 4 + [1] * 4 + [2] * 4
