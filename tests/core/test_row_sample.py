"""The sampler of rows, on simulated tables."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from invreg.core import rows as engine
from invreg.core.columns import Columns
from invreg.core.row_sample import sample_positions, sample_rows
from invreg.core.rows import LocalRows

KINDS = ["continuous", "rounded", "binary", "atoms"]


def table(kind, n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 3)) @ [[1, 0, 1], [0, 1, -1], [0, 0, 1]]
    if kind == "atoms":  # Costs that are mostly zero, beside factors.
        return np.column_stack([np.sign(x[:, :2]), np.maximum(x[:, 2] - 1, 0)])
    return {"continuous": x, "rounded": (2 * x).round(), "binary": np.sign(x)}[kind]


def draw(values, limit, rates=None, **labels):
    return sample_rows(LocalRows(Columns.of(values), **labels), limit, rates=rates)


@given(st.integers(0, 2**32), st.sampled_from(KINDS), st.integers(16, 900), st.integers(20, 1200))
def test_order_units_and_blocks_do_not_matter(seed, kind, block, limit):
    values, rng = table(kind, 1000, seed), np.random.default_rng(seed)
    first, units = draw(values, limit).values, rng.choice([-1e4, 1e-3, 7], 3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "block_size", lambda width: block)
        second = draw((rng.permutation(values) + 50) * units, limit).values
    assert len(first) == min(limit, 1000)
    assert_allclose(second / units - 50, first, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("limit", [100, 5000])
def test_counts_equal_repeated_rows(kind, limit):
    values, counts = table(kind, 1000), np.resize([1.0, 2, 5], 1000)
    counted = draw(values, limit, weights=counts, counts=counts)
    assert_array_equal(counted.values, draw(values.repeat(counts.astype(int), 0), limit).values)
    assert counted.weights is counted.counts is None


@pytest.mark.parametrize("kind", KINDS)
def test_the_sample_and_its_head_are_fair(kind):
    values = table(kind, 200_000)
    sample = draw(values, 4000).values
    for some in (sample, sample[:500], values[sample_positions(values, limit=500)]):
        errors = (some.mean(axis=0) - values.mean(axis=0)) / values.std(axis=0)
        assert abs(errors).max() < 4 / np.sqrt(len(some))
        assert stats.ks_2samp(some[:, 2], values[:, 2]).pvalue > 0.001


def test_a_wild_row_does_not_crowd_the_others_into_one_slab():
    values = table("continuous", 100_000)
    values[0] = 99_999
    sample = draw(values, 2000).values
    assert_allclose(np.cov(sample[sample[:, 0] < 99].T), np.cov(values[1:].T), atol=0.25)


def test_rates_raise_the_odds_and_labels_follow_their_rows():
    values = table("continuous", 100_000)
    rare, clusters = values[:, 2] > 4, np.arange(100_000) // 10
    sample = draw(values, 2000, lambda b: 1 + 19.0 * (b.values[:, 2] > 4), clusters=clusters)
    drawn = sample.values[:, 2] > 4
    odds = [share / (1 - share) for share in (drawn.mean(), rare.mean())]
    assert odds[0] / odds[1] == pytest.approx(20, rel=0.2)
    own = values.reshape(-1, 10, 3)[sample.clusters]
    assert (own == sample.values[:, None]).all(axis=2).any(axis=1).all()


def test_positions_do_not_repeat_though_rows_do():
    assert len(set(sample_positions(table("binary", 5000), limit=700))) == 700
