"""Clusters and series in the inverse reductions. The data are simulated."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import linalg, stats

import invreg
from invreg.core.errors import NotAvailable
from invreg.stats import bundles

MODELS = {
    "inverse": (invreg.InverseRegression, "a + b + c ~ poly(y, 2)"),
    "separate": (invreg.SeparateInverseRegression, "a + b ~ poly(y, 2); c ~ y"),
    "sir": (invreg.SlicedInverseRegression, "y ~ a + b + c"),
    "save": (invreg.SlicedAverageVariance, "y ~ a + b + c"),
    "directional": (invreg.DirectionalRegression, "y ~ a + b + c"),
    "phd": (invreg.PrincipalHessianDirections, "y ~ a + b + c"),
}


def schools(seed, slope=0.0, sizes=None):
    """Half of each column's variance lies between schools, and all of c's."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(4, 30, 30) if sizes is None else sizes
    school = np.arange(len(sizes)).repeat(sizes)
    values = rng.normal(size=(len(sizes), 4))[school]
    values += rng.normal(size=values.shape) * [1, 1, 0, 1]
    data = pd.DataFrame(values, columns=["a", "b", "c", "y"])
    half = rng.integers(2, size=len(data))
    return data.assign(y=data.y + slope * data.a, school=school, half=half)


def fit(name, data, **options):
    model, formula = MODELS[name]
    return model.from_formula(formula, data, **options).fit()


def test_the_coordinate_test_against_a_slow_twin():
    data = schools(0, 1)
    z = linalg.orth(np.column_stack([np.ones(len(data)), data.a, data.b]))
    residualiser, basis = np.eye(len(z)) - z @ z.T, np.asarray(invreg.poly(data.y, 2))
    v = linalg.orth(residualiser @ data[["c"]].to_numpy())[:, 0]
    e = residualiser @ linalg.orth(basis - basis.mean(axis=0))
    halfway, deleted = (
        np.array(
            [
                v[at] @ linalg.fractional_matrix_power(residualiser[np.ix_(at, at)], power) @ e[at]
                for at in data.groupby("school").indices.values()
            ]
        ).real
        for power in (-0.5, -1)
    )
    g = deleted * np.sqrt(np.median((halfway**2).sum(axis=1) / (deleted**2).sum(axis=1)))
    pairs = g @ g.T
    t1, t2 = pairs.trace(), (pairs**2).sum() - (pairs.diagonal() ** 2).sum()
    expected = stats.chi2.sf(((v @ e) ** 2).sum() * t1 / t2, t1**2 / t2)
    found = fit("inverse", data, cluster="school").coordinate_test("c", "robust")
    assert found.pvalue == pytest.approx(expected)


def panel(seed, slope=0.0, firms=30, years=20):
    """Firms and years each hold a third of every column's variance. Some cells are empty."""
    rng = np.random.default_rng(seed)
    firm, year = rng.integers([firms, years], size=(700, 2)).T
    values = rng.normal(size=(firms, 4))[firm] + rng.normal(size=(years, 4))[year]
    data = pd.DataFrame(values + rng.normal(size=values.shape), columns=["a", "b", "c", "y"])
    return data.assign(y=data.y + slope * data.a, firm=firm, year=year)


@pytest.mark.parametrize("name", MODELS)
def test_a_panel_holds_its_level_under_common_shocks(name):
    """The shocks are the largest part, and each year has one of its own."""
    pvalues = []
    for seed in range(20):
        data = panel(seed)
        data[["a", "y"]] += 2 * np.random.default_rng(-seed % 99).normal(size=(20, 2))[data.year]
        fits = (fit(name, data, cluster="firm", time=time) for time in (None, "year"))
        pvalues.append([res._fit.tests.pvalue(0) for res in fits])
    ignored, allowed = (np.array(pvalues) <= 0.05).sum(axis=0)
    assert allowed <= 3 < 6 <= ignored


def test_two_way_errors_equal_statsmodels():
    data = panel(0, 1)
    ours = fit("inverse", data, cluster=["firm", "year"])
    data[["f1", "f2"]] = invreg.poly(data.y, 2)
    each = [data.firm, data.year, data[["firm", "year"]].to_numpy()]
    for name in "abc":
        ols = smf.ols(f"{name} ~ f1 + f2", data)
        ways = [ols.fit(cov_type="cluster", cov_kwds={"groups": by}).bse for by in each]
        assert_allclose(ours.bse[name], np.max(ways, axis=0))


@pytest.mark.parametrize("name", MODELS)
def test_two_ways_in_either_order_in_blocks_and_with_bundled_cells(name, monkeypatch):
    def pvalues(data, ways):
        res = fit(name, data, cluster=ways)
        terms = [] if name == "separate" else res.drop1("robust").pvalue
        return [*res.dimension_test("robust").pvalue[:2], *terms, res.power_transform().pvalue]

    data = panel(1, 0.5)
    expected = pvalues(data, ["firm", "year"])
    assert_allclose(pvalues(data[::-1], ["year", "firm"]), expected, rtol=1e-5)
    if name != "separate":
        frame = pytest.importorskip("dask.dataframe").from_pandas(data, npartitions=3)
        assert_allclose(pvalues(frame, ["firm", "year"]), expected, rtol=1e-5)
    monkeypatch.setattr(bundles, "SUM_CELLS", 0)
    monkeypatch.setattr(bundles, "_FEWEST_BUNDLES", 300)
    assert_allclose(pvalues(data, ["firm", "year"]), expected, atol=0.05)


def test_a_panel_has_all_but_resampling():
    res = fit("inverse", panel(0, 1), cluster="firm", time="year")
    assert "20 along year" in str(res.summary())
    assert res.model.fit("diagonal").dimension == res.rank == res.dimension == 1
    assert np.isfinite(res.predict_response(panel(1))).all()
    assert len(res.compare_bases()) > 1
    assert res.linearity_test().pvalue.min() > 0.05
    for resample in [
        res.bootstrap,
        lambda: res.select_dimension("ladle"),
        lambda: res.dimension_test("permutation"),
    ]:
        with pytest.raises(NotAvailable, match="cannot allow for cluster= with time="):
            resample()


@pytest.mark.parametrize("name", MODELS)
def test_clusters_restore_the_level(name):
    pvalues = [
        [fit(name, data, cluster=by)._fit.tests.pvalue(0) for by in (None, "school")]
        for data in map(schools, range(20))
    ]
    ignored, allowed = (np.array(pvalues) <= 0.05).sum(axis=0)
    assert allowed <= 3 < 6 <= ignored


def test_one_cluster_with_half_the_rows_keeps_the_level():
    tables = (schools(seed, sizes=[300] + [10] * 29) for seed in range(60))
    pvalues = [fit("sir", data, cluster="school")._fit.tests.pvalue(0) for data in tables]
    assert np.sum(np.array(pvalues) <= 0.05) <= 3


@pytest.mark.parametrize("name", MODELS)
def test_a_signal_is_found_in_any_order_and_outlives_the_rows(name):
    data = schools(1, 1.5, [12] * 60).assign(y=lambda data: data.y + data.a**2)
    res, shuffled = (fit(name, rows, cluster="school") for rows in (data, data[::-1]))
    assert res.rank >= 1
    assert_allclose(res.dimension_test("robust"), shuffled.dimension_test("robust"), rtol=1e-6)
    if name != "separate":
        assert res.drop1("robust").pvalue.idxmin() == "a"
        flipped = res.dimension_test("permutation", rng=0).pvalue
        assert_allclose(flipped, res.dimension_test("robust").pvalue, atol=0.15)
    summary = str(res.summary())
    assert "60 of school" in summary
    assert res.model.refit(rows=data.school < 50).model.sample.n_clusters == 50
    assert str(pickle.loads(pickle.dumps(res)).summary()) == summary
    res.remove_data()
    assert str(pickle.loads(pickle.dumps(res)).summary()) == summary


@pytest.mark.parametrize("name", ["inverse", "directional", "phd"])
def test_clusters_may_cross_dask_partitions(name):
    dd = pytest.importorskip("dask.dataframe")
    data = schools(2).sample(frac=1, random_state=0, ignore_index=True)
    local, spread = (fit(name, rows, cluster="school") for rows in (data, dd.from_pandas(data, 3)))
    assert_allclose(spread.dimension_test("robust"), local.dimension_test("robust"), rtol=1e-6)


def test_many_clusters_share_bundles(monkeypatch):
    data = schools(3, sizes=[3] * 1200)
    exact = fit("sir", data, cluster="school").dimension_test("robust")
    monkeypatch.setattr(bundles, "SUM_CELLS", 0)
    assert_allclose(fit("sir", data, cluster="school").dimension_test("robust"), exact, rtol=0.3)


@pytest.mark.parametrize("basis", ["y + I(y**2)", "C(half)"])
def test_the_curves_errors_are_statsmodels(basis):
    data = schools(4, 1).assign(w=lambda data: 1.5 + np.sin(data.b))
    model = invreg.InverseRegression.from_formula
    res = model(f"a + c ~ {basis}", data, cluster="school", weights="w").fit()
    for x in "ac":
        wls = smf.wls(f"{x} ~ {basis}", data, weights=data.w)
        expected = wls.fit(cov_type="cluster", cov_kwds={"groups": data.school})
        assert_allclose(res.bse[x], expected.bse)
        assert_allclose(res.cov_params().loc[x, x], expected.cov_params())
        assert_allclose(res.fvalue[x], expected.fvalue)
        assert res.f_pvalue[x] >= expected.f_pvalue * (1 - 1e-9)


@pytest.mark.parametrize("option", ["cluster", "time"])
def test_classical_methods_refuse_by_name(option):
    res = fit("inverse", schools(5, 1), **{option: "school"})
    for method in (
        lambda: res.dimension_test("chi2"),
        lambda: res.drop1("chi2"),
        lambda: res.bic,
        res.model.compare_structures,
    ):
        with pytest.raises(NotAvailable, match=f"not valid with {option}="):
            method()
    assert "d_chi2" not in res.compare_bases([3])
    assert "P>chi2" not in str(res.summary())


def test_too_few_clusters_and_groups_within_them_are_refused():
    data = schools(6, sizes=[40] * 6)
    with pytest.raises(ValueError, match="too few clusters"):
        fit("sir", data, cluster="half")
    with pytest.raises(NotAvailable, match="Each group lies within one cluster"):
        fit("sir", data.assign(c=data.a**2), cluster="school", groups="school").summary()


def test_copies_of_a_row_in_its_cluster_add_no_evidence():
    rng = np.random.default_rng(7)
    data = pd.DataFrame(np.exp(rng.normal(size=(400, 3)) / 3), columns=["a", "b", "c"])
    data["y"], data["row"] = data.a + rng.normal(size=400) / 4, range(400)
    data["b"] += data.a**2 / 8
    plain, copied = fit("inverse", data), fit("inverse", pd.concat([data] * 5), cluster="row")
    for figure in (
        lambda res: res.power_transform().bse,
        lambda res: res.linearity_test().statistic.max(),
        lambda res: res.bootstrap(1, n_resamples=300, rng=0).bse,
        lambda res: np.diff(res.compare_bases(["y", "poly(y, 4)"]).bic),
        lambda res: res.model.fit("diagonal").criterion.diff().iloc[2] / res.nobs,
    ):
        assert_allclose(figure(copied), figure(plain), rtol=0.4)
    assert plain.power_transform().pvalue < copied.power_transform().pvalue < 1e-6
    assert_allclose(copied.predict_response(data, 1), plain.predict_response(data, 1), atol=0.02)
