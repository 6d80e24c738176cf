import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from invreg.datasets import load_seo, simulate_mussels


def test_seo_is_table_1():
    seo = load_seo()
    assert seo.shape == (40, 9)
    assert seo.iloc[-1].tolist() == [40, 35.8, 75, 38, 59, 38.7, 7, 8, 10]
    assert seo[["p1", "p2", "p3"]].nunique().tolist() == [7, 8, 10]


def test_each_load_is_a_new_table():
    first = load_seo()
    first.loc[0, "y"] = 0
    assert load_seo().loc[0, "y"] == 43.4


def test_a_seed_repeats_the_shells_and_no_seed_does_not():
    pd.testing.assert_frame_equal(
        simulate_mussels(30, 1), simulate_mussels(30, np.random.default_rng(1))
    )
    assert not simulate_mussels().equals(simulate_mussels())


def test_shells_are_positive_and_have_one_direction_on_buras_scale():
    shells = simulate_mussels(50_000, rng=0)
    assert (shells > 0).all(axis=None)
    fit = smf.ols("np.cbrt(M) ~ L + I(W**.5) + I(S**.25)", shells).fit()
    assert abs(np.corrcoef(fit.resid, (fit.fittedvalues - 2.4) ** 2)[0, 1]) < 0.02


def test_shells_resemble_the_real_ones(mussels):
    shells = simulate_mussels(50_000, rng=0)
    real = mussels[list(shells)]
    np.testing.assert_allclose(shells.mean(), real.mean(), rtol=0.05)
    np.testing.assert_allclose(shells.std(), real.std(), rtol=0.1)
    np.testing.assert_allclose(shells.corr(), real.corr(), atol=0.03)


@pytest.mark.parametrize("n", [0, -1, 2.5, "9", True, 10**12])
def test_a_bad_count_is_refused(n):
    with pytest.raises(ValueError, match="number of shells"):
        simulate_mussels(n)
