"""cluster=, time= and freq_weights=."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from invreg import PartialLinearAV
from invreg.core.errors import NotAvailable
from tests.partial_linear.test_options import DATA, assert_lines, by_design, glm, glm_twin
from tests.partial_linear.twin import CUT, b_splines, close, dense, fit, spline_of
from tests.studies import curve as study

COUNTED = DATA[:150].assign(k=np.resize([1, 3, 2, 0, 7], 150), firm=DATA.firm % 20)
POISSON = {"family": sm.families.Poisson(), "exposure": "time"}


@pytest.mark.parametrize(
    ("left", "cov_type", "options"),
    [
        ("y", "robust", {}),
        ("y", "robust", {"weights": "case", "by": "g"}),
        ("y", "robust", {"absorb": "firm"}),
        ("y", "robust", {"cluster": "firm"}),
        ("y", "nonrobust", {"weights": "case"}),
        ("y", "HC3", {"weights": "case"}),
        ("count", "robust", POISSON),
        ("amount", "HC1", {"family": sm.families.Gamma(sm.families.links.Log())}),
    ],
)
def test_counts_equal_repeated_rows(left, cov_type, options):
    formula, repeated = f"{left} ~ x + partition(z)", COUNTED.loc[COUNTED.index.repeat(COUNTED.k)]
    ours = fit(formula, COUNTED, cov_type, added="w", freq_weights="k", **options)
    twin = fit(formula, repeated, cov_type, added="w", **options)
    for figure in (
        lambda res: [res.nobs, res.df_resid, res.llf, res.deviance],
        lambda res: res.curve(),
        lambda res: res.conf_int(),
        lambda res: res.band(),
        lambda res: [res.added_test().df_denom, res.added_test().statistic],
        lambda res: [res.linearity_test().df_num, res.linearity_test().statistic],
        lambda res: res.ares_path([0.3]).levels_se,
        lambda res: res.get_prediction(repeated[:5]).summary_frame(),
    ):
        close(figure(ours), figure(twin), 1e-5, 1e-7)  # A zero error is the root of rounding.
    assert len(ours.resid) == (COUNTED.k > 0).sum()


def test_the_summary_says_how_whole_weights_were_read():
    for option, noted in (("weights", True), ("freq_weights", False)):
        summary = fit(f"y ~ x + {CUT}", COUNTED, "robust", **{option: "k"}).summary()
        assert ("read as relative weights" in " ".join(str(summary).split())) == noted


def test_clustered_errors_equal_statsmodels():
    keywords = {"groups": DATA.firm}
    res = fit(f"y ~ x + g + {CUT}", DATA, "cluster", added="w + v", weights="case", cluster="firm")
    for ours, terms in ((res.without_added, "x + g"), (res, "x + g + w + v")):
        model = sm.WLS(DATA.y, dense(DATA, terms, weights=DATA.case), DATA.case)
        twin = model.fit(cov_type="cluster", cov_kwds=keywords)
        assert_lines(ours, twin, rtol=1e-8)
    close(res.added_test().pvalue, twin.f_test("w, v").pvalue, atol=0)
    twin = model.fit(cov_type="cluster", cov_kwds=keywords, use_t=True)
    close(res.model.fit("cluster", use_t=True).conf_int(), twin.conf_int().loc[res.params.index])


def test_clusters_with_a_family_groups_or_an_absorbed_factor():
    keywords = {"cov_type": "cluster", "cov_kwds": {"groups": DATA.firm}}
    twin = glm_twin("probit", dense(DATA, "x + g + w")).model.fit(tol=1e-13, **keywords)
    assert_lines(glm("probit", "cluster", cluster="firm"), twin, rtol=1e-5)
    res = fit(f"y ~ x + {CUT}", DATA, "cluster", by="g", cluster="firm")
    close(res.bse, sm.OLS(DATA.y, by_design(["x"])).fit(**keywords).bse[["x"]])
    absorbed, dummies = (
        fit(formula, DATA, "cluster", cluster=DATA.index // 8, **options)
        for formula, options in (
            (f"y ~ x + {CUT}", {"absorb": "firm"}),
            (f"y ~ x + C(firm) + {CUT}", {}),
        )
    )
    close(absorbed.bse, dummies.bse[["x"]])
    close(absorbed.curve(True), dummies.curve(True), 1e-7)


def test_unequal_clusters_get_nearly_bell_and_mccaffreys_error_and_df():
    rng, ratios = np.random.default_rng(0), []
    for _ in range(10):
        z, x, y, options = study.dependent_sample(rng, "30 unequal clusters")
        res = PartialLinearAV(y, z=z, added=x, partition=3, **options).fit()
        design, members = np.column_stack([x, b_splines(res, z)]), np.eye(30)[options["cluster"]]
        inverse = np.linalg.pinv(design)
        maker, adjusted = np.eye(len(y)) - design @ inverse, 0 * members
        for column, rows in zip(adjusted.T, members.T > 0, strict=True):
            values, vectors = np.linalg.eigh(maker[np.ix_(rows, rows)])
            column[rows] = vectors @ (inverse[0, rows] @ vectors / np.sqrt(values.clip(1e-9)))
        terms = maker @ adjusted
        moments = terms.T @ (np.eye(len(y)) + members @ members.T) @ terms
        exact = np.linalg.norm(y @ terms), moments.trace() ** 2 / (moments**2).sum()
        ratios.append(np.divide([res.bse.iloc[0], res.added_test().df_denom], exact))
    close(np.mean(ratios, axis=0), 1, 0.1)


def test_the_clusters_variance_is_estimated_without_bias_where_the_curve_takes_much_of_it():
    rng, found = np.random.default_rng(0), []
    for _ in range(25):
        z, _, y, options = study.dependent_sample(rng, "30 unequal clusters, z constant in each")
        res = PartialLinearAV(y, z=z, **options).fit()
        found.append(spline_of(res).intercepts[0][0])
        assert len(res.curve()) <= 8
    close(np.mean(found), 1, 0.25)


def test_a_level_that_rests_on_one_cluster_has_that_clusters_variance():
    rng, school = np.random.default_rng(0), np.arange(60).repeat(20)
    y, breaks = rng.normal(size=60)[school] + rng.normal(size=1200), [0.5, 30]
    model = PartialLinearAV(y, z=school, partition=breaks, cluster=school)
    assert model.fit("cluster").curve()["level_se"][0] < 1e-6
    close(model.fit().curve()["level_se"][0], np.sqrt(1 + 1 / 20), 0.25)


def test_a_series_is_clustered_by_runs_of_times_in_any_row_order():
    days = np.sort(np.random.default_rng(0).choice(150, len(DATA)))  # with gaps and repeats
    data = DATA.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"))
    ours, shuffled = (
        fit(f"y ~ x + {CUT}", table, "robust", time="day")
        for table in (data, data.sample(frac=1, random_state=0))
    )
    periods = ours.model.sample.clusters
    assert (np.diff(periods) >= 0).all()
    assert not np.diff(periods)[np.diff(days) == 0].any()
    for twin in (shuffled, fit(f"y ~ x + {CUT}", DATA, "robust", cluster=periods)):
        close(ours.conf_int(), twin.conf_int())
        close(ours.band(), twin.band(), 1e-6)


def test_clusters_of_one_row_are_nearly_independent_rows():
    ours, twin = (
        fit(f"y ~ x + {CUT}", DATA, "robust", added="w", cluster=cluster)
        for cluster in (np.arange(len(DATA)), None)
    )
    close(ours.cov_params(), twin.cov_params(), 1e-6)
    close(ours.linearity_test().statistic, twin.linearity_test().statistic, 0.01)
    close(ours.band(), twin.band(), 0.02)


def test_a_clusters_own_effect_changes_nothing_once_it_is_fitted():
    absorbed = fit(f"y ~ x + {CUT}", DATA, "robust", absorb="firm", cluster="firm")
    dummies = fit(f"y ~ x + C(firm) + {CUT}", DATA, "robust", cluster="firm")
    close(absorbed.bse, dummies.bse[["x"]], 0.03)
    assert np.isfinite(dummies.band()).all(axis=None)


@pytest.mark.parametrize("case", ["30 unequal clusters", "series"])
def test_an_unrelated_term_is_seldom_significant(case):
    rejections = study.runs_of(study.one_dependent, 40, case).mean(axis=0)
    assert (rejections[:2] <= 0.2).all()


@pytest.mark.parametrize("option", ["cluster", "time"])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_a_covariance_that_cannot_honour_them_refuses(option, cov_type):
    with pytest.raises(NotAvailable, match=f"'{cov_type}'.*{option}="):
        fit(f"y ~ x + {CUT}", DATA, cov_type, **{option: "firm"})


def test_the_lines_cannot_test_more_added_columns_than_clusters():
    res = fit(f"y ~ x + {CUT}", DATA, "robust", added="C(firm % 9)", cluster=DATA.index % 7)
    assert "Not tested" in str(res.lines.summary())
    assert res.added_test().pvalue > 0.05
    assert "7 clusters" in str(res.summary())
    with pytest.raises(ValueError, match="too few clusters: 'g' has 3"):
        fit(f"y ~ x + {CUT}", DATA, "robust", cluster="g")
    with pytest.raises(ValueError, match="too few clusters: these rows have 2"):
        res.model.refit(rows=DATA.index % 7 < 2)
    days = pd.Series(pd.date_range("2020", periods=20))
    with pytest.raises(ValueError, match="20 distinct times"):
        fit(f"y ~ x + {CUT}", DATA[:20], "robust", time=days)
    with pytest.raises(ValueError, match="needs clusters"):
        fit(f"y ~ x + {CUT}", DATA, "cluster")


def test_clusters_cross_blocks_and_partitions(monkeypatch):
    options = {"added": "w", "cluster": "firm", "freq_weights": "k", "by": "g"}
    whole = fit("y ~ x + partition(z)", COUNTED, "robust", **options)
    expected = str(whole.summary()), whole.band()
    monkeypatch.setattr("invreg.core.rows.block_size", lambda width: 37)
    with dask.config.set(scheduler="synchronous"):
        lazy = fit(
            "y ~ x + partition(z)", dd.from_pandas(COUNTED, npartitions=2), "robust", **options
        )
        saved = pickle.loads(pickle.dumps(lazy))
    assert str(saved.summary()) == expected[0]
    close(saved.band(), expected[1], 1e-6)
    y, x, z, w, g, firm, k = (COUNTED[name] for name in ("y", "x", "z", "w", "g", "firm", "k"))
    arrays = PartialLinearAV(y, x, z=z, added=w, by=g, cluster=firm, freq_weights=k).fit()
    close(arrays.bse, whole.bse)
    close(arrays.ares_path(added=COUNTED.v).levels_se, whole.ares_path(added="v").levels_se)


@pytest.mark.parametrize("family", [None, sm.families.Poisson()])
def test_two_way_clusters_equal_statsmodels(family):
    data, left = DATA.assign(year=DATA.index % 31), "count" if family else "y"
    res = fit(f"{left} ~ x + {CUT}", data, "cluster", cluster=["firm", "year"], family=family)
    model = sm.GLM(data[left], dense(data, "x"), family)
    twin = model.fit(cov_type="cluster", cov_kwds={"groups": data[["firm", "year"]].to_numpy()})
    close(res.bse, twin.bse[["x"]], 1e-6)
    close(res.curve()["slope_se"], twin.bse[4:8], 1e-6)


def test_a_negative_two_way_variance_gives_way_to_the_sum_of_the_two():
    data = DATA.assign(year=DATA.index % 11)
    both, *each = (
        fit(f"y ~ x + {CUT}", data, "cluster", cluster=ways).bse
        for ways in (["firm", "year"], "firm", "year")
    )
    close(both, np.hypot(*each))


@pytest.mark.parametrize("case", ["firms and years", "firms and time"])
def test_shocks_common_to_all_firms_are_allowed_for(case):
    added, line, _, band, _ = study.runs_of(study.one_dependent, 30, case).mean(axis=0)
    assert max(added, line, 1 - band) <= 0.2
