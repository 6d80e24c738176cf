"""Rows are ordered by their values alone."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from invreg.stats.ordering import value_order


@given(st.integers(0, 2**32), st.integers(1, 200), st.integers(1, 30))
def test_the_order_is_lexicographic_in_any_units_and_despite_rounding(seed, n, levels):
    rng = np.random.default_rng(seed)
    table = rng.integers(levels, size=(n, 3))
    table[0] = levels  # A range, against which rounding is judged.
    moved = (table + 1e-14 * rng.normal(size=table.shape)) * [1e-6, 3, 1e9] + [0, -7, 1e10]
    expected = table[np.lexsort(table.T[::-1])]
    np.testing.assert_array_equal(table[value_order(None, *moved.T)], expected)
