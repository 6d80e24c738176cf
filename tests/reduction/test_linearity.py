"""The linearity test and the joint powers, against plain twins and scipy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.tools.numdiff import approx_hess

import invreg
from invreg import InverseRegression, SlicedInverseRegression
from invreg.reduction.analysis import power_transform
from invreg.stats.powers import yeojohnson
from tests.studies.scenarios import draw


def fit(x, **options):
    return SlicedInverseRegression(np.arange(len(x)) % 3, x, **options).fit()


def bent(n, seed=0):
    """Simulated columns that the log, the root and a Yeo-Johnson power make normal."""
    rng = np.random.default_rng(seed)
    z = (rng.normal(size=(n, 3)) + rng.normal(size=(n, 1))) / np.sqrt(2)
    return np.column_stack([np.exp(z[:, 0]), (6 + z[:, 1]) ** 2, z[:, 2] + np.exp(z[:, 2]) - 1])


def test_statistics_equal_a_plain_twin_with_weights_and_groups():
    n, rng = 150, np.random.default_rng(1)
    x, w, g = bent(n), rng.uniform(0.5, 2, n), np.arange(n) % 2
    x[:, 1] += 9 * g
    w /= w.mean()
    size = n**2 / (w @ w)

    def residual(y, *columns):
        design = np.column_stack([g, 1 - g, *columns])
        return y - design @ np.linalg.lstsq(design * w[:, None] ** 0.5, y * w**0.5, rcond=None)[0]

    def statistic(y, t, curve, df):
        t = residual(t) / np.sqrt(w @ residual(t) ** 2 / n)
        e, c = residual(y, t), residual(curve(t), t)
        variance = max((w @ e**2) * (w @ c**2), size * np.sum((w * e * c) ** 2))
        return (df + 1) * (w @ (e * c)) ** 2 / variance

    curves = [lambda t: np.hypot(1, t), lambda t: t / np.hypot(1, t)]
    expected = []
    for j, y in enumerate(x.T):
        others = np.delete(x, j, axis=1).T
        found = [statistic(y, t, curve, size - 4) for t in others for curve in curves]
        expected.append(max(*found, statistic(y, y - residual(y, *others), curves[0], size - 5)))
    assert_allclose(fit(x, weights=w, groups=g).linearity_test()["statistic"], expected)


@pytest.mark.parametrize("scenario", ["null", "heavy", "skewed"])
def test_linear_predictors_are_seldom_flagged(scenario):
    samples = draw(scenario, 200, 5, 0, runs=120).x
    assert np.mean([fit(x).linearity_test()["pvalue"].min() < 0.05 for x in samples]) < 0.075


def test_a_symmetric_bend_is_found_and_named():
    x = np.random.default_rng(0).normal(size=(500, 4))
    x[:, 2] += x[:, 0] ** 2
    table = fit(x).linearity_test()
    assert table["pvalue"].idxmin() == "x3"
    assert table.loc["x3", "pvalue"] < 1e-6


def test_a_factorial_design_is_linear():
    x = np.indices((5, 4, 2)).reshape(3, -1).T
    assert (fit(np.tile(x, (2, 1))).linearity_test()["pvalue"] > 0.999).all()


def test_the_mussels_are_flagged_and_mended(mussels):
    res = InverseRegression.from_formula("L + W + S ~ poly(M, 2)", mussels).fit()
    assert (res.linearity_test()["pvalue"] < 0.01).all()
    powers = res.power_transform()
    assert (powers.params + 2 * powers.bse)[["W", "S"]].max() < 1
    assert powers.rounded[["W", "S"]].max() < 1
    for formula in powers.formula, "L + sqrt(W) + I(S**.25) ~ poly(M, 2)":
        mended = InverseRegression.from_formula(formula, mussels).fit()
        assert mended.linearity_test()["pvalue"].min() > 0.05


@pytest.mark.parametrize("power", [-1, 0, 0.5, 1, 2, 2.5])
def test_yeojohnson_is_scipys(power):
    x = np.linspace(-4, 9, 27)
    assert_allclose(yeojohnson(x, power), stats.yeojohnson(x, power))


def test_powers_and_errors_equal_a_numerical_maximum():
    x, fixed = bent(300), np.arange(300) % 2
    logs = [*np.log(x[:, :2]).sum(axis=0), np.sum(np.sign(x[:, 2]) * np.log1p(abs(x[:, 2])))]

    def loss(powers):
        y = [*special.boxcox(x[:, :2], powers[:2]).T, stats.yeojohnson(x[:, 2], powers[2]), fixed]
        return 150 * np.linalg.slogdet(np.cov(y))[1] - (powers - 1) @ logs

    best = optimize.minimize(loss, np.full(3, 0.5))
    found = fit(np.column_stack([x, fixed])).power_transform()
    assert found.family.tolist() == ["Box-Cox", "Box-Cox", "Yeo-Johnson"]
    assert_allclose(found.params, best.x, atol=2e-4)
    assert_allclose(found.bse, np.diag(np.linalg.inv(approx_hess(best.x, loss))) ** 0.5, rtol=1e-3)
    assert found.statistic == pytest.approx(2 * (loss(np.ones(3)) - best.fun))


def test_weights_count_as_copies():
    x, counts = bent(600), np.arange(600) % 4 + 1
    expected = fit(x.repeat(counts, axis=0)).power_transform().params
    assert_allclose(fit(x, weights=counts / 7).power_transform().params, expected, atol=1e-4)


@settings(max_examples=10)
@given(st.integers(0, 2**16))
def test_units_and_row_order_change_nothing(seed):
    x = bent(90, seed)
    first, second = fit(x), fit(x[::-1] * [1e-9, 1e9, 1])
    assert_allclose(second.power_transform().params, first.power_transform().params, atol=1e-6)
    shifted = fit(x[::-1] * [1e-9, 1e9, -1] + [0, 0, 1e6])
    assert_allclose(shifted.linearity_test()["pvalue"], first.linearity_test()["pvalue"], rtol=1e-6)


def test_the_rewritten_formula_runs_and_keeps_other_terms_rows_and_options():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(bent(2000), columns=["shell len", "b", "c"])
    data = data.assign(y=rng.normal(size=2000), g=rng.choice(list("uvw"), 2000))
    data = data.assign(time=1e9 + rng.normal(size=2000), v=rng.normal(size=2000))
    formula = "y ~ `shell len` + I(2 * b) + c + g + time + poly(v, 2)"
    options = {"subset": data.y > -2, "n_slices": 4}
    powers = SlicedInverseRegression.from_formula(formula, data, **options).fit().power_transform()
    third = f"yeojohnson(c, {'1/3' if powers.rounded['c'] == 1 / 3 else f'{powers.rounded.c:g}'})"
    assert powers.formula == f"y ~ log(`shell len`) + sqrt(2 * b) + {third} + g + time + poly(v, 2)"
    again = SlicedInverseRegression.from_formula(powers.formula, data, **options).fit()
    assert_allclose(powers.model.fit().directions(), again.directions())


@pytest.mark.parametrize("power", [-2, -1, -0.5, 0.25, 1 / 3, 0.71, 2])
@pytest.mark.parametrize("term", ["L", "I(L + W)", "I(L**2)", "I((L + W) / 2)", "log(L)"])
def test_a_written_power_is_that_power(term, power, shells):
    model = InverseRegression.from_formula(f"{term} ~ poly(M, 2)", shells)
    (powered,) = power_transform._powered(model.sample.sides["predictors"].terms[0], power, True)
    written = powered.text
    sample = InverseRegression.from_formula(f"{term} + {written} ~ poly(M, 2)", shells).sample
    plain, powered = sample.columns("predictors").to_array().T
    assert_allclose(powered, plain**power)


def test_arrays_get_a_model_and_no_formula():
    x = bent(2000)[:, :2]
    powers = fit(x).power_transform()
    assert powers.formula is None
    by_hand = fit(np.column_stack([np.log(x[:, 0]), np.sqrt(x[:, 1])]))
    assert_allclose(powers.model.fit().eigenvalues, by_hand.eigenvalues)


def test_a_power_at_the_limit_has_no_standard_error():
    x = bent(200)[:, :2]
    x[:190, 0] = 0
    powers = fit(x).power_transform()
    assert powers.params["x1"] == -3
    assert powers.bse.isna().tolist() == [True, False]
    assert "limit" in powers.summary().as_text()


def test_a_power_that_only_drifts_to_the_limit_is_not_suggested():
    powers = fit(np.random.default_rng(0).normal(500, size=(200, 4))).power_transform()
    assert powers.bse.isna().any()
    assert (powers.rounded == 1).all()


def test_set_aside_predictors_are_left_out(shells):
    with pytest.warns(invreg.CollinearityWarning):
        res = SlicedInverseRegression.from_formula("M ~ L + I(2 * L) + W + S", shells).fit()
    clean = SlicedInverseRegression.from_formula("M ~ L + W + S", shells).fit()
    pd.testing.assert_frame_equal(res.linearity_test(), clean.linearity_test())
    assert res.power_transform().formula == clean.power_transform().formula


def test_refusals():
    x = bent(100)
    with pytest.raises(ValueError, match=r"'x1', 'x2'.*'x3' collinear"):
        fit(np.column_stack([x[:, :2], x[:, 0] / x[:, 1]])).power_transform()
    with pytest.raises(ValueError, match="collinear"):
        fit(np.column_stack([x, x[:, 0] ** 2])).power_transform()
    with pytest.raises(ValueError, match="No predictor can take a power"):
        fit(1.0 * (x > x.mean(axis=0))).power_transform()
    with pytest.raises(ValueError, match="single predictor"):
        fit(x[:, :1]).linearity_test()
    with pytest.raises(ValueError, match="effective rows"):
        fit(x, weights=np.r_[1e4, np.ones(99)]).linearity_test()
