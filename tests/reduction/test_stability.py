"""The bootstrap and influence, against real refits."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import invreg
from invreg import InverseRegression, SlicedInverseRegression, subspace_distance
from invreg.core import resampling
from invreg.reduction.inverse import reweighting
from tests.studies.scenarios import draw

X = "a + b + c + e"
# The slices are a column of the data, so that a refit keeps them.
MODELS = {
    "cubic": (InverseRegression, f"{X} ~ poly(y, 3)", {}),
    "factor": (InverseRegression, f"{X} ~ k", {}),
    "cubic groups": (InverseRegression, f"{X} ~ poly(y, 2)", {"groups": "g"}),
    "sir": (SlicedInverseRegression, f"k ~ {X}", {}),
    "sir groups": (SlicedInverseRegression, f"k ~ {X}", {"groups": "g"}),
    "save": (invreg.SlicedAverageVariance, f"k ~ {X}", {}),
    "dr": (invreg.DirectionalRegression, f"k ~ {X}", {}),
    "phd": (invreg.PrincipalHessianDirections, f"y ~ {X}", {}),
    "phd response": (invreg.PrincipalHessianDirections, f"y ~ {X}", {"residuals": False}),
}


def simulate(n, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.gamma(9, size=(n, 4)) / 3 - 3, columns=list("abce"))
    data["y"] = data.a * (2 + data.b) + data.a**2 + rng.normal(size=n) / 3
    data["k"] = pd.qcut(data.y, 4, labels=list("pqrs")).astype(str)
    data["g"] = rng.choice(["u", "v"], n)
    data["w"] = rng.uniform(0.3, 2, n)
    data["c"] = 100 * (data.c + data.a) + 1e5 + 50 * (data.g == "u")
    return data.set_axis([f"row {i}" for i in range(n)])


def fit(name, data, weights="w"):
    model, formula, options = MODELS[name]
    return model.from_formula(formula, data, weights=weights, **options).fit()


def covariance(name, data):
    x = data[list("abce")].to_numpy()
    for level in "uv" if "groups" in name else "":
        x = x - np.outer(data.g == level, np.average(x, 0, data.w * (data.g == level)))
    return np.cov(x.T, aweights=data.w)


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("name", MODELS)
def test_influence_equals_real_refits(name, d):
    data = simulate(80)
    res, cov = fit(name, data), covariance(name, data)
    distance = res.get_influence(d).distance
    for row in [*distance.nlargest(2).index, *data.index[:3]]:
        moved = fit(name, data.drop(row)).directions(d)
        expected = subspace_distance(res.directions(d), moved, cov=cov)
        assert distance[row] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("name", MODELS)
def test_first_order_influence_is_close_to_exact_and_the_largest_are_exact(name, d, monkeypatch):
    res = fit(name, simulate(10_000))
    monkeypatch.setattr(reweighting, "MOST_EXACT", 10_000)
    exact = res.get_influence(d).distance
    monkeypatch.setattr(reweighting, "MOST_EXACT", 100)
    quick = res.get_influence(d).distance
    errors = abs(quick / exact - 1)
    assert 1e-6 < errors.median() < 0.005
    assert errors.quantile(0.99) < 0.05
    assert errors[exact.nlargest(20).index].max() < 1e-8


@pytest.mark.parametrize("name", MODELS)
def test_a_resample_equals_a_refit_with_its_counts_as_weights(name, monkeypatch):
    data = simulate(600)
    counts = np.random.default_rng(1).multinomial(600, np.full(600, 1 / 600))
    monkeypatch.setattr(
        resampling, "bootstrap_counts", lambda _, size, n: np.tile(counts, (size, 1))
    )
    boot, cov = (
        fit(name, data).bootstrap(2, standardized=False, n_resamples=2),
        covariance(name, data),
    )
    refit = fit(name, data, weights=data.w * counts).directions(2)
    moved = subspace_distance(boot.params, refit, cov=cov)
    # pHd's resamples are right to first order only.
    tolerance = 0.3 * moved if "phd" in name else 1e-8
    assert subspace_distance(boot.resamples[0], refit, cov=cov) < tolerance
    assert boot.distances[0] == pytest.approx(moved, abs=tolerance)


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("name", MODELS)
def test_first_order_resamples_are_close_to_exact_ones(name, d, monkeypatch):
    res = fit(name, simulate(2000))
    exact, distance = res.bootstrap(d, n_resamples=40, rng=0), res.get_influence(d).distance
    monkeypatch.setattr(reweighting, "_MOST_SUMS", 0)
    monkeypatch.setattr(reweighting, "_FEWEST_EXACT", 4)
    monkeypatch.setattr(reweighting, "_EXACT_WORK", 0)
    linear = res.bootstrap(d, n_resamples=40, rng=0)
    errors = linear.resamples - exact.resamples
    assert 0 < np.median(abs(errors)) < 0.2 * np.median(exact.bse)
    assert "first order" in str(linear.summary())
    assert res.get_influence(d).distance.max() == pytest.approx(distance.max())


def test_many_predictors_take_little_memory_and_noise_still_looks_unstable():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 120))
    res = invreg.DirectionalRegression(x[:, 0] ** 2, x).fit()
    tracemalloc.start()
    one, two = (res.bootstrap(d, n_resamples=99, rng=0) for d in (1, 2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    assert one.stability > 0.9 > 0.5 > two.stability


def test_a_ladle_that_would_not_fit_in_memory_is_refused():
    x = np.random.default_rng(0).normal(size=(4500, 400))
    with pytest.raises(ValueError, match=r"Resampling would need \d+ GB"):
        invreg.DirectionalRegression(x[:, 0], x, n_slices=5).fit().select_dimension("ladle")


@pytest.mark.parametrize("n", [1500, 30_001])
def test_standard_errors_are_those_of_least_squares_for_a_linear_basis(n):
    """With the basis y, the direction is that of OLS. The larger sample is resampled in bundles."""
    s = draw("heavy", n, 4, 0)
    order = np.argsort(s.y)
    ols = sm.OLS(s.y, sm.add_constant(s.x)).fit(cov_type="HC0")
    length = np.linalg.norm(ols.params[1:])
    jacobian = (np.eye(4) - np.outer(ols.params[1:], ols.params[1:]) / length**2) / length
    expected = np.sqrt(np.diag(jacobian @ ols.cov_params()[1:, 1:] @ jacobian))
    boot = InverseRegression(s.x[order], s.y[order]).fit().bootstrap(1, n_resamples=3000, rng=0)
    assert_allclose(boot.bse["dir1"], expected, rtol=0.08)


@pytest.mark.parametrize("scenario", ["linear", "curved"])
def test_intervals_cover_and_reach_the_unit_boundary(scenario):
    covered = []
    for seed in range(60):
        s = draw(scenario, 400, 10, seed)
        boot = (
            InverseRegression(s.x, invreg.poly(s.y, 3)).fit().bootstrap(1, n_resamples=199, rng=0)
        )
        lower, upper = boot.conf_int().to_numpy().T
        truth = s.directions[:, 0] * s.x.std(axis=0)
        truth /= np.linalg.norm(truth)
        covered.append((lower <= truth) & (truth <= upper))
    assert 0.92 < np.mean(covered) < 0.98
    assert np.mean(covered, axis=0)[0] > (0.97 if scenario == "curved" else 0.85)


def test_rotation_within_the_subspace_is_not_error_but_a_wrong_dimension_shows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 5))
    sector = np.floor(np.arctan2(x[:, 0], x[:, 1]) * 3 / np.pi)  # two equal eigenvalues
    res = SlicedInverseRegression(sector, x).fit()
    one, two, three = (res.bootstrap(d, n_resamples=99, rng=0) for d in (1, 2, 3))
    assert two.bse.to_numpy().max() < 0.02
    assert two.stability > 0.99 > 0.9 > max(one.stability, three.stability)


@settings(max_examples=6)
@given(st.sampled_from(list(MODELS)), st.integers(0, 2**16))
def test_distances_ignore_units_offsets_and_row_order(name, seed):
    data = simulate(100, seed)
    other = data.assign(a=data.a * 1e-8, b=data.b * 1e7 + 1e10, w=data.w * 50)
    first = fit(name, data)
    assert_allclose(
        fit(name, other).bootstrap(1, n_resamples=20, rng=1).distances,
        first.bootstrap(1, n_resamples=20, rng=1).distances,
        rtol=1e-6,
    )
    shuffled = fit(name, other.sample(frac=1, random_state=seed)).get_influence(1).summary_frame()
    assert_allclose(shuffled.loc[data.index], first.get_influence(1).summary_frame(), rtol=1e-6)


@pytest.mark.parametrize(
    ("column", "value"),
    [("a", 99.0), ("a", 1e6), ("a", 1e11), ("y", 50.0), ("y", 200.0), ("y", 1e3), ("y", 1e5)],
)
def test_a_miscoded_row_gets_its_true_distance_however_wild(column, value):
    data = simulate(200)
    data.loc["row 7", column] = value
    res, moved = fit("cubic", data), fit("cubic", data.drop("row 7")).directions(1)
    expected = subspace_distance(res.directions(1), moved, cov=covariance("cubic", data))
    assert res.get_influence(1).distance["row 7"] == pytest.approx(expected, rel=1e-3)


def test_leverage_is_that_of_least_squares_and_dropped_rows_are_absent():
    data = simulate(50)
    data.loc["row 3", "a"] = np.nan
    ols = sm.OLS.from_formula(f"y ~ {X}", data).fit()
    leverage = fit("sir", data, None).get_influence(1).leverage
    assert_allclose(leverage, ols.get_influence().hat_matrix_diag, rtol=1e-6)
    assert leverage.index.equals(data.index.drop("row 3"))


@pytest.mark.parametrize("name", MODELS)
def test_columns_that_a_resample_loses_or_the_fit_sets_aside(name):
    model, formula, options = MODELS[name]
    data = simulate(90).assign(rare=np.arange(90) == 5, twin=lambda d: 2 * d.a)
    with pytest.warns(invreg.CollinearityWarning):
        res = model.from_formula(formula.replace(X, f"{X} + twin + rare"), data, **options).fit()
    boot = res.bootstrap(1, n_resamples=99, rng=0)
    assert np.isfinite(boot.conf_int()).all(axis=None)
    assert (boot.conf_int().loc["dir1", "twin"] == 0).all()
    assert "twin" not in boot.summary().as_text()
    assert res.get_influence(1).distance.between(0, 1).all()


def test_a_group_of_one_row_has_no_influence():
    data = simulate(60)
    data.loc["row 0", "g"] = "alone"
    assert fit("cubic groups", data).get_influence(1).distance["row 0"] < 1e-6


def test_the_same_seed_repeats_and_the_summary_shows_the_figures(shells):
    res = InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
    boot = res.bootstrap(1, rng=3)
    assert boot.bse.equals(res.bootstrap(1, rng=np.random.default_rng(3)).bse)
    assert not boot.bse.equals(res.bootstrap(1, rng=4).bse)
    text = boot.summary(alpha=0.1).as_text()
    assert f"{boot.bse.loc['W', 'dir1']:.4f}" in text
    assert f"{boot.conf_int(0.1).loc[('dir1', 'W'), 'upper']:.4f}" in text


def test_refusals(shells):
    res = SlicedInverseRegression.from_formula("M ~ L + W + S", shells).fit()
    with pytest.raises(ValueError, match="span all the predictors"):
        res.bootstrap(3)
    with pytest.raises(ValueError, match="n_resamples=39"):
        res.bootstrap(1, n_resamples=20).conf_int()
    with pytest.raises(ValueError, match="alpha"):
        res.bootstrap(1, n_resamples=50).conf_int(95)
    with pytest.raises(ValueError, match="One resample"):
        res.bootstrap(1, n_resamples=1)
    res.remove_data()
    for method in res.bootstrap, res.get_influence:
        with pytest.raises(ValueError, match="removed"):
            method(1)


def test_one_noisy_coefficient_does_not_stretch_the_others_intervals_to_one():
    # Two equal coefficients can each be at most 0.71, whatever the third is.
    for seed in range(5):
        sample = draw("linear", 400, 3, seed)
        res = SlicedInverseRegression(sample.y, sample.x * [1, 1, 0.03]).fit()
        upper = res.bootstrap(1, rng=0).conf_int()["upper"].to_numpy()[:2]
        assert upper.min() > 0.68
        assert upper.max() < 0.85
