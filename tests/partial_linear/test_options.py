"""family=, by= and absorb=, against statsmodels on the full matrices."""

import pickle
import warnings

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

import invreg
from invreg import PartialLinearAV
from invreg.core.errors import NotAvailable
from tests.partial_linear.twin import BREAKS, CUT, b_splines, close, dense, fit, marks, simulate
from tests.studies import curve as study

families, links = sm.families, sm.families.links


def responses(n=400, seed=0):
    data, rng = simulate(n, seed), np.random.default_rng(seed + 1)
    data["time"], data["o"] = rng.uniform(1, 3, n), rng.normal(size=n) / 5
    linear = np.sin(data.z) / 2 + (data.x - 6) / 5 + data.w / 3
    data["event"] = 1.0 * (rng.uniform(size=n) < 1 / (1 + np.exp(-linear)))
    data["count"] = rng.poisson(data.time * np.exp(linear) * rng.gamma(4, 0.25, n))
    data["amount"] = (4 + np.exp(linear)) * rng.gamma(5, 0.2, n)
    data["firm"] = rng.integers(60, size=n)
    data.loc[:2, "firm"] = [100, 101, 102]
    return data


DATA = responses()
GLMS = {
    "logit": ("event", families.Binomial(), {}),
    "probit": ("event", families.Binomial(links.Probit()), {"offset": "o"}),
    "cloglog": ("event", families.Binomial(links.CLogLog()), {}),
    "poisson": ("count", families.Poisson(), {"offset": "o", "exposure": "time"}),
    "negative binomial": ("count", families.NegativeBinomial(alpha=0.3), {"exposure": "time"}),
    "gamma": ("amount", families.Gamma(), {}),
    "gamma, log": ("amount", families.Gamma(links.Log()), {}),
    "inverse gaussian": ("amount", families.InverseGaussian(), {}),
    "tweedie": ("count", families.Tweedie(var_power=1.4), {"exposure": "time"}),
}


def glm(name, cov_type="robust", data=DATA, cut=CUT, **options):
    left, family, own = GLMS[name]
    return fit(f"{left} ~ x + g + {cut}", data, cov_type, added="w", family=family, **own | options)


def glm_twin(name, design, cov_type="nonrobust", held=0, **options):
    left, family, own = GLMS[name]
    options |= {key: DATA[column] for key, column in own.items()}
    options["offset"] = options.get("offset", 0 * DATA.o) + held
    options = {key: np.asarray(value) for key, value in options.items()}
    with warnings.catch_warnings(action="ignore"):  # of the gamma's own inverse link
        model = sm.GLM(DATA[left], design, family, **options)
    return model.fit(cov_type=cov_type, tol=1e-13, tol_criterion="params")


def assert_lines(res, twin, labels=None, rtol=1e-6):
    names, curve = res.params.index, res.curve()
    close(res.params, twin.params[names], rtol)
    close(res.cov_params(), twin.cov_params().loc[names, names], rtol)
    for letter, column in (("a", "level"), ("b", "slope")):
        own = [f"{letter}{at}" for at in labels or curve.index]
        close(curve[column], twin.params.reindex(own), rtol, 1e-8)
        close(curve[f"{column}_se"], twin.bse.reindex(own), rtol)
    close(res.fittedvalues, twin.fittedvalues, rtol)
    close([res.llf, res.aic, res.df_resid], [twin.llf, twin.aic, twin.df_resid], rtol)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
@pytest.mark.parametrize("name", GLMS)
def test_families_equal_statsmodels(name, cov_type):
    res, twin = glm(name, cov_type), glm_twin(name, dense(DATA, "x + g + w"), cov_type)
    assert_lines(res, twin)
    assert_lines(res.without_added, glm_twin(name, dense(DATA, "x + g"), cov_type))
    for figure in ("deviance", "pearson_chi2", "scale"):
        close(getattr(res, figure), getattr(twin, figure), 1e-6)
    close(res.pvalues, twin.pvalues[res.params.index], 1e-4)
    close(res.added_test().pvalue, twin.pvalues["w"], 1e-4)
    close(res.resid, twin.resid_response, atol=1e-6)
    close(res.predict(DATA), twin.fittedvalues, 1e-6)
    known = {key: DATA[column].to_numpy() for key, column in GLMS[name][2].items()}
    with np.errstate(all="ignore"):
        theirs = twin.get_prediction(twin.model.exog, **known).summary_frame().to_numpy()
    ours = res.get_prediction(DATA).summary_frame().to_numpy()
    close(ours[:, :2], theirs[:, :2], 1e-5)
    inside = np.isfinite(theirs).all(axis=1)  # An interval may leave an inverse link's range.
    close(ours[inside, 2:], np.sort(theirs[inside, 2:], axis=1), 1e-5)


def test_a_weighted_family_equals_statsmodels():
    twin = glm_twin("poisson", dense(DATA, "x + g + w", weights=DATA.case), var_weights=DATA.case)
    assert_lines(glm("poisson", "nonrobust", weights="case"), twin)


@pytest.mark.parametrize("name", ["logit", "poisson", "gamma"])
def test_a_familys_path_is_a_refit_with_an_offset(name):
    res, lambdas = glm(name, "nonrobust"), [0, 0.13, 0.77, 1]
    path = res.ares_path(lambdas)
    for at, value in enumerate(lambdas):
        twin = glm_twin(name, dense(DATA, "x + g"), held=value * res.params["w"] * DATA.w)
        close(path.levels[at], twin.params.iloc[:4], 1e-6, 1e-8)
        close(path.slopes[at], twin.params.iloc[4:8], 1e-6, 1e-8)
        close(path.params["x"].iloc[at], twin.params["x"], 1e-6)
        close(path.fittedvalues(value), twin.fittedvalues, 1e-6)
    close(path.levels_se[-1], res.curve()["level_se"])
    close(res.without_added.ares_path(lambdas, "w").levels, path.levels, 1e-6)
    assert "NaN" not in path.to_html(residuals=True, scale="response")


@pytest.mark.parametrize("name", ["logit", "poisson", "gamma, log"])
def test_a_familys_corrected_coefficients_are_those_beside_the_spline(name):
    res = glm(name)
    linear = dense(DATA, "x + g + w").iloc[:, 8:]
    twin = glm_twin(name, linear.join(pd.DataFrame(b_splines(res, DATA.z))), "HC0")
    names = res.params.index
    assert (abs(res.params_corrected - twin.params[names]) < 0.1 * res.bse).all()
    close(res.bse, twin.bse[names], 0.12)
    close(res.band(scale="response"), GLMS[name][1].fitted(res.band().to_numpy()))
    assert res.linearity_test().pvalue < 0.05 or name == "gamma, log"
    assert "Deviance" in str(res.summary())
    assert not hasattr(res, "rsquared")


def test_the_prior_leaves_little_of_the_curve_to_a_term_that_follows_it():
    rng, shifts, binomial = np.random.default_rng(0), [], families.Binomial()
    for z, noise in rng.normal(size=(8, 2, 1000)):
        x, event = np.sin(2 * z) + noise / 4, 1.0 * (rng.uniform(size=1000) < expit(np.sin(2 * z)))
        res = PartialLinearAV(event, x, z=z, partition=7, family=binomial).fit()
        with warnings.catch_warnings(action="ignore"):  # Without a prior, a tail can run away.
            twin = sm.GLM(event, np.column_stack([x, b_splines(res, z)]), binomial).fit()
        shifts.append((res.params_corrected.iloc[0] - twin.params[0]) / res.bse.iloc[0])
    assert abs(np.mean(shifts)) < 0.2


def test_a_falling_link_keeps_the_bands_edges_in_order():
    band = glm("gamma").band(scale="response")
    assert ((band["lower"] < band["estimate"]) & (band["estimate"] < band["upper"])).all()


def test_a_binary_response_is_drawn_inside_its_range_however_it_is_coded():
    res = glm("logit", cut="partition(z)")
    (ax,) = res.plot(scale="response").axes
    assert ax.get_ylabel() == "mean of event, adjusted"
    assert 0 < marks(ax, "smooth")[:, 1].min() < marks(ax, "smooth")[:, 1].max() < 1
    points = marks(res.plot(scale="response", residuals=True).axes[0], "points")[:, 1]
    assert -1 < points.min() < points.max() < 2
    for coded in (DATA.event > 0, DATA.event.map({0: "no", 1: "yes"})):
        close(glm("logit", data=DATA.assign(event=coded), cut="partition(z)").bse, res.bse)


@pytest.mark.parametrize("name", ["logit", "poisson"])
@pytest.mark.parametrize("events", [0, 1], ids=["none", "one at the edge"])
def test_a_subset_without_events_joins_its_neighbour(name, events):
    data, left = DATA.copy(), GLMS[name][0]
    data.loc[data.z > 7, left] = 0
    data.loc[data.z[data.z > 7].idxmin(), left] = events
    with pytest.warns(UserWarning, match="1 of the subsets asked for was joined"):
        res = glm(name, data=data)
    assert res.breaks.tolist() == BREAKS[:2]
    assert "no events" in " ".join(str(res.lines.summary()).split())
    band = res.band(scale="response")
    assert np.isfinite(res.band()).all(axis=None)
    assert band.loc[9:, "estimate"].max() < 0.02
    assert abs(glm(name, data=data, cut="partition(z)").curve()["level"]).max() < 10


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("logit", {"event": DATA.event * (DATA.g != "c")}, r"'g\[T.c\]' predicts the response"),
        ("logit", {"event": 1.0 * (DATA.x > 6)}, "predicts the response"),
        ("logit", {"event": 1.0 * (DATA.z > 6)}, "one cut in z separates"),
        ("logit", {"event": DATA["count"]}, "from 0 to 1"),
        ("poisson", {"count": DATA.v}, "0 or more"),
        ("poisson", {"count": 0}, "no events"),
        ("poisson", {"time": DATA.time - 2}, "'time' must be above 0"),
        ("gamma", {"amount": DATA["count"]}, "above 0"),
    ],
)
def test_responses_that_a_family_cannot_fit(name, change, message):
    with pytest.raises(ValueError, match=message):
        glm(name, data=DATA.assign(**change))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "poisson"}, "one of statsmodels' families"),
        (
            {"family": families.Poisson(), "absorb": "firm"},
            "absorb= cannot be combined with family=",
        ),
        ({"family": families.Gamma(), "exposure": "time"}, "log link"),
        ({"by": "firm"}, "from 2 to 50 levels"),
        ({"by": "gg"}, "not a column"),
        ({"absorb": DATA.z // 1 // 2 > 0}, "imitates part of the curve"),
    ],
)
def test_options_are_refused_by_name(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(f"amount ~ x + {CUT}", DATA, **options)


def by_design(terms, weights=None):
    parts = []
    for name, rows in DATA.groupby("g"):
        own = dense(rows, "", weights=None if weights is None else weights[rows.index])
        parts.append(own.rename(columns=lambda label, name=name: f"{label[0]}{name}{label[1]}"))
    return pd.concat(parts).fillna(0).sort_index().join(DATA[terms])


BY_LABELS = [f"{name}{at}" for name in "abc" for at in range(4)]


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC3"])
def test_groups_equal_the_full_matrices(cov_type):
    res = fit(f"y ~ x + {CUT}", DATA, cov_type, added="w", by="g", weights="case")
    twin = sm.WLS(DATA.y, by_design(["x", "w"], DATA.case), DATA.case).fit(cov_type=cov_type)
    assert_lines(res, twin, BY_LABELS, 1e-8)
    assert res.curve().index.names == ["g", "subset"]
    assert list(res.ares_path().to_frame())[:3] == ["lambda", "g", "subset"]
    close(res.predict(DATA[::-1]), twin.fittedvalues[::-1])
    if cov_type == "nonrobust":
        line = sm.WLS.from_formula("y ~ x + w + g * z", DATA, weights=DATA.case).fit()
        close(res.linearity_test().statistic, twin.compare_f_test(line)[0])


def test_groups_in_a_family():
    res = fit(
        f"count ~ x + {CUT}", DATA, by="g", family=families.Poisson(), offset="o", exposure="time"
    )
    assert_lines(res, glm_twin("poisson", by_design(["x"])), BY_LABELS)
    assert res.equality_test().pvalue > 0.01
    assert res.equality_test(parallel=True).pvalue > 0.01


def test_each_groups_curve_is_its_own():
    data = DATA.assign(z=DATA.z + 3 * (DATA.g == "c"))
    res = fit("y ~ partition(z)", data, "robust", by="g")
    assert res.curve()["nobs"].min() >= 5
    close(res.band().loc["c"], fit("y ~ partition(z)", data[data.g == "c"]).band(), 1e-4)
    assert res.shape_test("convex").group in "abc"
    (ax,) = res.plot(residuals=True, lines=True).axes
    assert [text.get_text() for text in ax.get_legend().texts] == ["a", "b", "c"]
    assert len(res.compare_partitions([3, 4])) == 2


def test_equal_parallel_and_different_curves():
    def pvalues(shift):
        res = fit(f"y ~ x + w + g + {CUT}", DATA.assign(y=DATA.y + shift * (DATA.g == "b")), by="g")
        return [res.equality_test(parallel).pvalue > 0.01 for parallel in (False, True)]

    assert pvalues(-1) == [True, True]
    assert pvalues(0) == [False, True]
    assert pvalues(np.cos(DATA.z) - 1) == [False, False]
    assert study.runs_of(study.one_equality, 60, "groups")[:, 0].mean() <= 0.15
    with pytest.raises(NotAvailable, match="by="):
        fit(f"y ~ {CUT}", DATA).equality_test()


def test_a_group_of_a_few_rows_does_not_spoil_the_others():
    data = DATA.assign(g=DATA.g.mask(DATA.index < 3, "few").mask(DATA.index == 3, "one"))
    res = fit("y ~ x + partition(z)", data, "robust", by="g")
    close(res.bse, fit("y ~ x + partition(z)", data[4:], "robust", by="g").bse, 0.05)
    assert np.isfinite(res.band()).all(axis=None)
    assert "The curves are the same" in str(res.summary())


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "HC3"])
@pytest.mark.parametrize("weighted", [False, True])
def test_absorbing_equals_dummies(cov_type, weighted):
    data = DATA[3:]
    weights = data.case if weighted else 1 + 0 * data.case
    dummies = pd.get_dummies(data.firm, dtype=float)
    dummies = (dummies - np.average(dummies, axis=0, weights=weights)).iloc[:, 1:]
    res = fit(f"y ~ x + {CUT}", data, cov_type, added="w", absorb="firm", weights=weights)
    for ours, terms in ((res, "x + w"), (res.without_added, "x")):
        design = dense(data, terms, weights=weights).join(dummies)
        twin = sm.WLS(data.y, design, weights).fit(cov_type=cov_type)
        assert_lines(ours, twin, rtol=1e-7)
        close(ours.predict(data), twin.fittedvalues)
    plain = fit(f"y ~ x + C(firm) + {CUT}", data, cov_type, added="w", weights=weights)
    close(res.linearity_test().statistic, plain.linearity_test().statistic, 1e-7)
    close(res.ares_path().slopes, plain.ares_path().slopes, 1e-7)


@pytest.mark.parametrize("nested", [False, True])
def test_groups_with_an_absorbed_factor_equal_dummies(nested):
    data = DATA[3:].assign(g=(DATA.firm % 3).map(dict(enumerate("abc"))) if nested else DATA.g)
    models = (
        PartialLinearAV.from_formula(
            f"y ~ {terms} + {CUT}", data, added="w", by="g", weights="case", **options
        )
        for terms, options in (("x", {"absorb": "firm"}), ("x + C(firm)", {}))
    )
    with warnings.catch_warnings(action="ignore"):  # that the groups span some of the dummies
        (res, robust), (twin, robust_twin) = ((m.fit("HC1"), m.fit()) for m in models)
    close([res.params, res.bse], [twin.params[["x", "w"]], twin.bse[["x", "w"]]], 1e-7)
    close([res.df_resid, res.llf], [twin.df_resid, twin.llf])
    close(res.predict(data), twin.fittedvalues)
    close(res.curve()[["slope", "slope_se"]], twin.curve()[["slope", "slope_se"]], 1e-7)
    curves = [
        b_splines(robust, data.z, at) * (data[["g"]] == g).values for at, g in enumerate("abc")
    ]
    design = np.hstack([data[["x", "w"]], *curves, pd.get_dummies(data.firm, dtype=float)])
    with warnings.catch_warnings(action="ignore"):  # that the constant is there twice
        low, high = (
            sm.WLS(data.y.values, design, data.case).fit(cov_type=c) for c in ("HC2", "HC3")
        )
    assert (abs(robust.params_corrected - low.params[:2]) < 0.1 * robust.bse).all()  # the prior
    assert ((low.bse[:2] < robust.bse) & (robust.bse < high.bse[:2])).all()
    close(*(r.equality_test(parallel=True).statistic for r in (robust, robust_twin)), 1e-6)
    if not nested:
        close(res.curve(True), twin.curve(True), 1e-7)
        return
    assert "share no level of firm" in " ".join(str(robust.summary()).split())
    # Each group's curve lies at the average of its own levels.
    means = np.average(data[["x", "w"]], axis=0, weights=data.case)
    adjusted = data.y - (data[["x", "w"]] - means) @ res.params
    weights = (data.case.groupby([data.g, pd.cut(data.z, [-1, *BREAKS, 11], labels=False)])).sum()
    close(
        (res.curve(True)["level"] * weights.to_numpy()).groupby("g").sum(),
        (adjusted * data.case).groupby(data.g).sum(),
    )


def test_a_factor_of_many_levels_gets_statsmodels_hc3():
    data = DATA[3:]
    res = fit(f"y ~ x + C(firm) + {CUT}", data, "HC3", added="w")
    for ours, terms in ((res, "x + C(firm) + w"), (res.without_added, "x + C(firm)")):
        assert_lines(ours, sm.OLS(data.y, dense(data, terms)).fit(cov_type="HC3"), rtol=1e-7)


def test_absorbing_equals_pyfixest():
    pyfixest = pytest.importorskip("pyfixest")
    data = DATA.join(dense(DATA, "").drop(columns="a0"))
    formula = "y ~ x + w + a1 + a2 + a3 + b0 + b1 + b2 + b3 | firm"
    with warnings.catch_warnings(action="ignore"):
        twin = pyfixest.feols(formula, data, vcov="iid")
    res = fit(f"y ~ x + w + {CUT}", DATA, absorb="firm")
    close([res.params, res.bse], [twin.coef()[["x", "w"]], twin.se()[["x", "w"]]], 1e-7)


def test_the_robust_fit_with_an_absorbed_factor():
    data = DATA[3:].assign(size=DATA.firm % 7)
    with pytest.warns(invreg.CollinearityWarning, match="'size'.*absorbed factor"):
        res = fit("y ~ x + size + partition(z)", data, "robust", added="w", absorb="firm")
    design = np.column_stack(
        [
            data[["x", "w"]],
            b_splines(res, data.z),
            pd.get_dummies(data.firm, dtype=float).iloc[:, 1:],
        ]
    )
    twin = sm.OLS(data.y.to_numpy(), design).fit(cov_type="HC2")
    close([res.params_corrected, res.bse], [twin.params[:2], twin.bse[:2]], 0.01)
    assert res.linearity_test().pvalue < 1e-6
    with pytest.raises(ValueError, match="has not seen"):
        res.predict(DATA.assign(size=0))
    with pytest.raises(NotAvailable, match="absorb="):
        res.plot_comparison()


def test_very_many_levels_are_never_built():
    rng = np.random.default_rng(0)
    firm = rng.integers(30_000, size=60_000)
    z, x, effect = rng.normal(size=60_000), rng.normal(size=60_000), np.cos(firm)
    y = np.sin(z) + x + 5 * effect + rng.normal(size=60_000)
    res = PartialLinearAV(y, x, z=z, partition=10, absorb=firm).fit()
    assert abs(res.params_corrected["x"] - 1) < 3 * res.bse["x"] < 0.02
    band = res.band(at=[-1, 0, 1])
    close(band["estimate"], np.sin(band.index) + x.mean() + 5 * effect.mean(), atol=0.08)
    assert (band["upper"] - band["lower"]).max() < 0.3


OPTIONS = {
    "plain": ("y", {"weights": "case"}),
    "by": ("y", {"by": "g"}),
    "absorb": ("y", {"absorb": "firm", "weights": "case", "by": "g"}),
    "family": ("count", {"family": families.Poisson(), "exposure": "time", "offset": "o"}),
    "family and by": ("event", {"family": families.Binomial(), "by": "g"}),
}


def figures(res):
    frame = res.get_prediction(DATA).summary_frame()
    return res.band(), res.ares_path([0, 0.4, 1]).to_frame()[["level", "level_se"]], frame


@pytest.mark.parametrize("name", OPTIONS)
def test_dask_arrays_and_saved_results_give_the_same(name):
    left, options = OPTIONS[name]
    formula = f"{left} ~ x + partition(z)"
    res = fit(formula, DATA, "robust", added="w", **options)
    expected = figures(res)
    with dask.config.set(scheduler="synchronous"):
        lazy = dd.from_pandas(DATA.sort_values("g"), npartitions=2, sort=False)
        on_dask = fit(formula, lazy, "robust", added="w", **options)
        saved = pickle.loads(pickle.dumps(on_dask))
        close(
            on_dask.get_prediction(lazy).summary_frame().compute().sort_index(), expected[2], 1e-6
        )
    small = pickle.loads(pickle.dumps(res))
    small.remove_data()
    kept = expected[2].copy()
    if "absorb" in options:  # The effect of a level of one row goes with the data.
        kept.loc[~DATA.firm.duplicated(keep=False)] = np.nan
    for other in (saved, small):
        assert str(other.summary()) == str(res.summary())
        for ours, theirs in zip(figures(other), (*expected[:2], kept), strict=True):
            close(ours, theirs, 1e-6)
    small.plot()

    given = {
        key: DATA[value] if isinstance(value, str) else value for key, value in options.items()
    }
    arrays = PartialLinearAV(DATA[left], DATA.x, z=DATA.z, added=DATA.w, **given).fit()
    close(arrays.band(), expected[0])
    new = {key: value for key, value in given.items() if key not in ("family", "weights")}
    close(arrays.predict(DATA.x, z=DATA.z, added=DATA.w, **new), expected[2]["mean"])
    close(arrays.ares_path([0.5], DATA.v).levels, res.ares_path([0.5], "v").levels)


@pytest.mark.parametrize("subsets", ["", ", 4"])
@pytest.mark.parametrize(("y", "family"), [("event", "Binomial"), ("count", "Poisson")])
def test_a_level_with_no_events_is_refused_from_any_start(y, family, subsets):
    data = DATA.assign(rare=DATA.index.isin(DATA.index[DATA[y] == 0][:3]))
    formula, family = f"{y} ~ x + rare + partition(z{subsets})", getattr(families, family)()
    with pytest.raises(ValueError, match=r"rare.* predicts the response perfectly"):
        PartialLinearAV.from_formula(formula, data, family=family).fit()
