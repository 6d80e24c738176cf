"""The forward model's link bends only as far as the rows support."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from invreg import MultiIndexRegression


@pytest.mark.parametrize("seed", range(8))
def test_a_level_on_a_flat_part_of_the_link_does_not_run_off(seed):
    rng = np.random.default_rng(seed)
    x, level = rng.normal(size=(600, 2)), rng.random(600) < 0.1
    y = np.tanh(2 * x[:, 0] + x[:, 1]) * ~level + 1.3 * level + 0.2 * rng.normal(size=600)
    res = MultiIndexRegression(y, np.column_stack([x, level])).fit(1)
    index = res.transform()["dir1"]
    # The level lies above the link's plateau, so it gains a little by every move outwards.
    assert index[level].mean() - index[~level].mean() < 20 * index[~level].std()
    assert res.rsquared > 0.92


def test_a_bend_that_gains_next_to_nothing_leaves_least_squares():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(8000, 3))
    u = x @ [1, 0.5, 0]
    y = u + 0.04 * u**2 + rng.normal(size=8000)
    res, ols = MultiIndexRegression(y, x).fit(), sm.OLS(y, sm.add_constant(x)).fit()
    np.testing.assert_allclose(res.predict(), ols.fittedvalues, atol=1e-6)


def test_a_weak_signal_that_is_all_bend_is_found():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(8000, 3)), columns=list("abc"))
    data["y"] = 0.09 * data.a**2 + rng.normal(size=8000)
    res = MultiIndexRegression.from_formula("y ~ .", data).fit()
    assert res.dimension == 1
    assert np.corrcoef(res.predict(), data.a**2)[0, 1] > 0.85


def test_past_the_sample_a_faint_curve_still_stands_beside_its_follower():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200_000, 4))
    x[:, 3] += 0.2 * x[:, 0] ** 2
    y = x[:, :3].sum(axis=1) + 0.03 * (x[:, 1] ** 2 + 3 * x[:, 0] ** 2) + rng.normal(size=len(x))
    assert sm.OLS(y, sm.add_constant(x)).fit().pvalues[-1] < 1e-20
    assert MultiIndexRegression(y, x).fit().drop1().pvalue.iloc[-1] > 0.01
