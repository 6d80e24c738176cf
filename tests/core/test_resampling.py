import io
import sys

import numpy as np
import pytest

from invreg.core import resampling
from invreg.core.resampling import (
    bootstrap_counts,
    permutations,
    random_signs,
    resample,
    resampled_pvalue,
)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def uniforms(n_resamples, rng, floats_each=2**17):
    return resample(
        lambda generator, size: generator.random((size, 2)),
        n_resamples,
        rng,
        floats_each=floats_each,
        label="drawing",
    )


@pytest.mark.parametrize("floats_each", [1, 2**17, 2**40])
def test_batches_continue_one_stream(floats_each):
    expected = np.random.default_rng(3).random((11, 2))
    np.testing.assert_array_equal(uniforms(11, 3, floats_each), expected)


@pytest.mark.parametrize("count", [0, -1, 10**12, 99.5, True, "99"])
def test_absurd_counts_are_refused(count):
    with pytest.raises((TypeError, ValueError), match="n_resamples must be"):
        uniforms(count, 0)


@pytest.mark.parametrize(("stream", "shown"), [(Terminal, True), (io.StringIO, False)])
def test_a_long_run_shows_a_bar_only_in_a_terminal(monkeypatch, stream, shown):
    monkeypatch.setattr(resampling, "_QUIET_SECONDS", 0.0)
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    np.testing.assert_array_equal(uniforms(9, 1), np.random.default_rng(1).random((9, 2)))
    assert ("drawing" in sys.stderr.getvalue()) == shown


def test_draws_have_the_right_distribution():
    generator = np.random.default_rng(0)
    orders = permutations(generator, 6000, 3)
    assert (np.sort(orders) == [0, 1, 2]).all()
    np.testing.assert_allclose(np.unique(orders, axis=0, return_counts=True)[1], [1000] * 6, 0.12)
    counts = bootstrap_counts(generator, 6000, 4)
    assert (counts.sum(axis=1) == 4).all()
    np.testing.assert_allclose(counts.var(axis=0), 0.75, rtol=0.08)
    signs = random_signs(generator, 6000, 2)
    assert set(np.unique(signs)) == {-1, 1}
    assert abs(signs.mean()) < 0.04


def test_pvalue_counts_the_sample_and_ties():
    resampled = np.array([[0.1 + 0.2, 1], [0.3 - 1e-16, 2], [0.2, 3]])
    np.testing.assert_array_equal(resampled_pvalue([0.3, np.inf], resampled), [0.75, 0.25])


def test_permutations_stay_within_strata():
    strata = np.array([0, 0, 0, 1, 2, 2])
    orders = permutations(np.random.default_rng(0), 500, 6, strata)
    assert (strata[orders] == strata).all()
    assert len(np.unique(orders, axis=0)) == 12
