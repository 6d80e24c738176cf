import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from invreg import partition


def subsets(z, *args, **options):
    """The subset of each value, read from the first block of columns."""
    return (partition(z, *args, **options) == 1).argmax(axis=1)


def test_a_value_on_a_break_goes_down_and_empty_subsets_vanish():
    assert subsets([1, 2, 3, 4, 5], breaks=[4, -9, 2, 2.2, 2.4, 50]).tolist() == [0, 0, 1, 1, 2]


def test_equal_widths():
    z = [0, 1, 2.5, 2.6, 9, 10]
    assert subsets(z, 4, method="width").tolist() == [0, 0, 0, 1, 2, 2]


def test_labels_are_put_in_the_order_of_z():
    assert subsets([9, 1, 8, 2], labels=["a", "b", "a", "b"]).tolist() == [1, 0, 1, 0]


@given(st.lists(st.integers(-8, 8) | st.just(0), min_size=12, max_size=80), st.integers(1, 12))
def test_counts_keep_ties_together_in_any_row_order(z, count):
    z = np.array(z)
    codes = subsets(z, count)
    assert (pd.Series(codes).groupby(z).nunique() == 1).all()
    assert (np.diff(codes[np.argsort(z)]) >= 0).all()
    assert codes.max() < count
    assert (subsets(z[::-1], count)[::-1] == codes).all()


def test_counts_are_near_equal():
    assert np.ptp(np.bincount(subsets(np.random.default_rng(0).normal(size=103), 7))) == 1


def test_a_common_value_in_the_middle_stands_alone():
    z = np.concatenate([-np.arange(1, 11), np.zeros(70), np.arange(1, 21)])
    assert np.bincount(subsets(z, 7)).tolist() == [5, 5, 70, 5, 5, 5, 5]


@pytest.mark.parametrize("term", ["partition(z, 3)", "partition(z)", "partition(z, labels=p)"])
def test_state_is_kept_for_new_data_and_across_chunks(term):
    data = pd.DataFrame({"z": np.arange(30.0) ** 2, "p": np.arange(30) // 8})
    whole = patsy.dmatrix(f"0 + {term}", data)
    chunked = patsy.incr_dbuilder(f"0 + {term}", lambda: iter([data[:11], data[11:]]))
    for design in (whole.design_info, chunked):
        np.testing.assert_allclose(patsy.dmatrix(design, data[20:23]), np.asarray(whole)[20:23])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_subsets": 0}, "whole number"),
        ({"n_subsets": 2.5}, "whole number"),
        ({"n_subsets": [2, 3]}, "breaks="),
        ({"n_subsets": 9}, "cannot fill"),
        ({"n_subsets": 2, "breaks": [2]}, "one way of cutting"),
        ({"method": "equal"}, "'width'"),
        ({"breaks": [1, np.nan]}, "list of numbers"),
        ({"labels": "p"}, "without quotes"),
        ({"labels": [1, 2, 1, 2]}, r"'1' \(1 to 2\) and '2' \(2 to 4\) overlap"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        partition([1, 2, 2, 4], **options)


@pytest.mark.parametrize("count", [3, 4, 10])
def test_equal_widths_do_not_depend_on_the_units(count):
    for low in range(-30, 30):
        z = np.arange(low, low + 61)
        sizes = partition(z / 10, count, "width")[:, :count].sum(axis=0)
        assert sizes.tolist() == [60 // count + 1, *[60 // count] * (count - 1)]
