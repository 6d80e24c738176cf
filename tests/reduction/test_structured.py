"""Diagonal and isotropic errors. All data are simulated."""

import tracemalloc

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from scipy import optimize, stats

import invreg
from invreg import InverseRegression, subspace_distance
from tests.studies.structures import draw

both = pytest.mark.parametrize("structure", ["diagonal", "isotropic"])


def cubic(y):
    return np.vander(y, 4)[:, :3]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x, y, _ = draw(rng, 90, 6, 2, strength=1)
    frame = pd.DataFrame(x * [1, 2, 1, 0.5, 1, 3], columns=list("abcdef"))
    return frame.assign(y=y, g=rng.choice(list("uvw"), 90), w=rng.integers(1, 4, 90))


LEFT = "a + b + c + d + e + f"


@both
@pytest.mark.parametrize("d", [1, 2])
def test_fit_is_the_maximum_that_a_general_optimiser_finds(table, structure, d):
    x, basis = table[list("abcdef")].to_numpy(), cubic(table.y)
    centred, f = x - x.mean(axis=0), np.linalg.qr(basis - basis.mean(axis=0))[0]

    def unpack(theta):
        loadings = theta[: 6 * d].reshape(d, 6)
        errors = centred - f @ theta[6 * d :].reshape(3, d) @ loadings
        variances = (errors**2).mean(axis=0 if structure == "diagonal" else None)
        return loadings, errors, variances

    def loss(theta):
        _, errors, variances = unpack(theta)
        return -stats.norm.logpdf(errors, scale=np.sqrt(variances)).sum()

    best = optimize.minimize(loss, np.random.default_rng(0).normal(size=9 * d))
    loadings, _, variances = unpack(best.x)
    res = InverseRegression(x, basis).fit(structure, d)
    assert res.dimension == d
    assert_allclose(res.llf[d], -best.fun, rtol=1e-9)
    assert_allclose(res.error_variances, np.broadcast_to(variances, 6), rtol=1e-4)
    assert subspace_distance(res.directions(d), (loadings / variances).T) < 1e-4
    n_parameters = 6 + d * (6 - d) + 3 * d + (6 if structure == "diagonal" else 1)
    assert_allclose(res.aic[d], 2 * best.fun + 2 * n_parameters)
    assert_allclose(res.bic[d], 2 * best.fun + np.log(90) * n_parameters)


def test_isotropic_directions_are_the_principal_components_of_the_fitted_values():
    x, y, _ = draw(np.random.default_rng(1), 40, 300, 2)
    design = np.vander(y, 4)
    fitted = design @ np.linalg.lstsq(design, x, rcond=None)[0]
    components = np.linalg.svd(fitted - fitted.mean(axis=0), full_matrices=False)[2][:3]
    res = InverseRegression(x, invreg.poly(y, 3)).fit("isotropic")
    assert_allclose(np.abs(components @ res.directions()), np.eye(3), atol=1e-10)
    assert_allclose(res.fittedvalues, fitted, atol=1e-10)


@both
@pytest.mark.parametrize("basis", ["poly(y, 2)", "slices(y, 4)"])
@pytest.mark.parametrize("options", [{}, {"groups": "g", "weights": "w"}])
def test_curves_are_those_of_the_plain_fit(table, structure, basis, options):
    model = InverseRegression.from_formula(f"{LEFT} ~ {basis}", table, **options)
    res, plain = model.fit(structure), model.fit()
    for name in ["params", "bse", "fittedvalues", "resid", "rsquared", "fvalue", "df_resid"]:
        assert_allclose(getattr(res, name), getattr(plain, name), rtol=1e-9, atol=1e-12)
    assert_allclose(res._fit.subspace.scale, plain._fit.subspace.scale)


@both
def test_codes_and_indicators_agree(table, structure):
    x, classes = table[list("abcdef")], pd.qcut(table.y, 9)
    coded = InverseRegression(x, classes).fit(structure)
    expanded = InverseRegression(x, pd.get_dummies(classes, dtype=float)).fit(structure)
    assert_frame_equal(coded.directions(), expanded.directions(), atol=1e-8)
    assert_series_equal(coded.criterion, expanded.criterion, rtol=1e-10)


@both
def test_weights_act_as_repeated_rows(table, structure):
    formula, repeated = f"{LEFT} ~ y + I(y**2)", table.loc[table.index.repeat(table.w)]
    res = InverseRegression.from_formula(formula, table, weights="w").fit(structure, 1)
    twin = InverseRegression.from_formula(formula, repeated).fit(structure, 1)
    assert_frame_equal(res.directions(), twin.directions(), atol=1e-8)
    assert "llf" not in str(res.summary())
    for refused in (lambda: res.aic, res.model.compare_structures):
        with pytest.raises(ValueError, match="unequal weights"):
            refused()


@given(st.integers(0, 2**32), st.sampled_from(["diagonal", "isotropic"]), st.sampled_from([8, 70]))
def test_row_order_offsets_and_units_do_not_matter(seed, structure, p):
    rng = np.random.default_rng(seed)
    x, y, _ = draw(rng, 40, p, 1, strength=1)
    units = 10.0 ** rng.uniform(-6, 6, p if structure == "diagonal" else 1)
    order = rng.permutation(40)
    res = InverseRegression(x, invreg.poly(y, 2)).fit(structure)
    moved = InverseRegression(((x + 1e4) * units)[order], invreg.poly(y[order], 2)).fit(structure)
    assert moved.dimension == res.dimension
    assert_allclose(np.diff(moved.criterion), np.diff(res.criterion), atol=1e-6)
    assert_allclose(*(r.directions(1, standardized=True) for r in (res, moved)), atol=1e-8)


def test_tiny_errors_keep_their_digits():
    rng = np.random.default_rng(2)
    y, errors = rng.normal(size=50), 1e-7 * rng.normal(size=(50, 3))
    res = InverseRegression(np.outer(y, [1, 2, 3]) + errors, y).fit("diagonal", 1)
    expected = np.linalg.lstsq(np.vander(y, 2), errors, rcond=None)[1] / 50
    assert_allclose(res.error_variances, expected, rtol=1e-6)


@pytest.mark.parametrize("errors", ["normal", "correlated", "heavy", "weighted"])
@pytest.mark.parametrize("d", [0, 1, 2])
def test_criterion_finds_the_dimension(errors, d):
    rng, found = np.random.default_rng(d), []
    for structure in ["diagonal", "isotropic"] * 5:
        x, y, weights = draw(rng, 150, 400, d, errors, strength=0.8)
        res = InverseRegression(x, invreg.poly(y, 3), weights=weights).fit(structure)
        assert res.select_dimension() == res.dimension
        found.append(res.dimension == d)
    assert sum(found) >= 8


@both
def test_no_square_matrix_is_formed(structure):
    x, y, _ = draw(np.random.default_rng(0), 40, 6000, 1)
    model = InverseRegression(x, invreg.poly(y, 2))
    tracemalloc.start()
    res = model.fit(structure)
    res.llf, res.bse, model.compare_structures()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2 * 8 / 10
    with pytest.raises(ValueError, match=r"fit_regularized.*structure='diagonal'"):
        model.fit()


@both
@pytest.mark.parametrize("basis", ["poly(y, 3)", "slices(y, 4)"])
def test_dask_equals_memory(table, structure, basis):
    data, formula = table.sort_values("y", ignore_index=True), f"{LEFT} ~ {basis}"
    options = {"groups": "g", "weights": "w"} if structure == "diagonal" else {}
    res = InverseRegression.from_formula(formula, data, **options).fit(structure)
    with dask.config.set(scheduler="synchronous"):
        model = InverseRegression.from_formula(formula, dd.from_pandas(data, 4), **options)
        spread = model.fit(structure)
        with pytest.raises((ValueError, TypeError), match="fit_regularized"):
            model.fit_regularized()
    assert_frame_equal(spread.directions(), res.directions(), atol=1e-8)
    assert_series_equal(spread.criterion, res.criterion, rtol=1e-10)


def test_comparison_matches_the_residuals(table):
    model = InverseRegression.from_formula(f"{LEFT} ~ poly(y, 3)", table)
    found, errors = model.compare_structures(), model.fit().resid.to_numpy()
    cov = errors.T @ errors / 90
    covariances = [np.eye(6) * cov.trace() / 6, np.diag(cov.diagonal()), cov]
    expected = [stats.multivariate_normal(cov=c).logpdf(errors).sum() for c in covariances]
    assert_allclose(found["llf"], expected)
    assert found["df"].tolist()[:2] == [5, 15]
    assert found.loc["isotropic", "pvalue"] < 1e-10
    assert_allclose(model.compare_structures(1)["bic"].iloc[-1], model.fit().bic[1])


def test_comparison_holds_its_level_when_p_nears_n():
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(100):
        x, y, _ = draw(rng, 40, 30, 1)
        pvalues.append(InverseRegression(x, cubic(y)).compare_structures()["pvalue"].iloc[:2])
    assert all(stats.kstest(column, "uniform").pvalue > 0.001 for column in np.transpose(pvalues))


def test_comparison_leaves_out_a_singular_covariance(table):
    model = InverseRegression.from_formula("a + b + I(a + b) ~ y", table)
    assert model.compare_structures().index.tolist() == ["isotropic", "diagonal"]


@both
def test_constant_predictors_are_set_aside(table, structure):
    with pytest.warns(invreg.CollinearityWarning, match="'k'"):
        res = InverseRegression.from_formula("a + k + b ~ y", table.assign(k=0.1)).fit(structure)
    twin = InverseRegression.from_formula("a + b ~ y", table).fit(structure)
    assert res.set_aside == ["k"]
    assert_allclose(res.directions().drop("k"), twin.directions())
    assert_allclose(res.criterion, twin.criterion)


def test_a_given_dimension_replaces_the_test(table):
    model = InverseRegression.from_formula(f"{LEFT} ~ poly(y, 3)", table)
    res = model.fit(d=3)
    assert (res.dimension, res.transform().shape[1]) == (3, 3)
    assert res.select_dimension() == model.fit().dimension < 3
    assert "d = 3 was given" in str(res.summary())
    assert "can be tested" not in str(res.summary())


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("a + b ~ y", ("diag",), "structure must be one of"),
        ("a + b ~ y", ("diagonal", 2), "from 0 to 1"),
        ("a + b ~ y", ("unstructured", True), "whole number"),
        ("a + I(2 * y) ~ y", ("diagonal",), r"fits 'I\(2 \* y\)' with no error"),
        ("I(0 * a) + I(0 * b) ~ y", ("isotropic",), "Every predictor is constant"),
        ("a + b ~ I(0 * y)", ("isotropic",), "is constant"),
        ("a + b ~ C(y)", ("diagonal",), "too few rows|levels"),
        ("I(1e200 * a) + b ~ y", ("diagonal",), "too large"),
    ],
)
def test_refusals(table, formula, arguments, message):
    with pytest.raises(ValueError, match=message):
        InverseRegression.from_formula(formula, table).fit(*arguments)
