import numpy as np
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula
import statsmodels.formula.api as smf

import invreg
from tests.partial_linear.twin import close, simulate

RNG = np.random.default_rng(1)
DATA = simulate(120).set_axis(np.arange(120)[::-1] // 2)
DATA["events"] = RNG.poisson(DATA.case * np.exp(0.2 * DATA.x + 0.3 * DATA.w))
DATA["misses"], DATA["copies"] = RNG.integers(1, 9, size=(2, 120))
DATA.iloc[[3, 50], 1] = np.nan
USED = DATA.dropna()
LAMBDAS = [0, 0.4, 1]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("terms", "added"),
    [("x", "w"), ("x + w", "w"), ("x + C(g)", "C( g ) + w"), ("x + g", "g:x"), ("0 + x", "g")],
)
def test_least_squares(terms, added, weighted):
    def fit(formula):
        return smf.wls(formula, DATA, weights=DATA.case if weighted else 1.0).fit()

    path = invreg.ares_path(fit(f"y ~ {terms}"), added, LAMBDAS)
    start, end = fit(f"y ~ {terms} - ({added})"), fit(f"y ~ {terms} + {added}")
    assert path.resid(0).index.equals(USED.index)
    for at, value in enumerate(LAMBDAS):
        close(path.resid().iloc[at], (1 - value) * start.resid + value * end.resid)
    close(path.fittedvalues(1), end.fittedvalues)
    close(path.resid_pearson(0), start.wresid)


@pytest.mark.parametrize(
    ("left", "family", "options"),
    [
        ("events", sm.families.Poisson(), {"exposure": "case", "offset": "v"}),
        ("events", sm.families.Poisson(), {"freq_weights": "copies"}),
        ("y", sm.families.Gamma(sm.families.links.Log()), {"var_weights": "case"}),
        ("events + misses", sm.families.Binomial(), {}),
    ],
)
@pytest.mark.parametrize("terms", ["x", "x + w"])
def test_a_glm_holds_the_added_terms_as_an_offset(left, family, options, terms):
    def fit(terms, held=0.0):
        given = {name: USED[column].to_numpy() for name, column in options.items()}
        given["offset"] = given.get("offset", 0) + held * USED.w.to_numpy()
        return smf.glm(f"{left} ~ {terms}", USED, family=family, **given).fit(tol=1e-12)

    path, gamma = invreg.ares_path(fit(terms), "w", LAMBDAS), fit("x + w").params["w"]
    for at, value in enumerate(LAMBDAS):
        twin = fit("x", value * gamma)
        close(path.params.iloc[at], [*twin.params, value * gamma], rtol=1e-6)
        close(path.fittedvalues(value), twin.fittedvalues, rtol=1e-6)
        close(path.resid_pearson(value), twin.resid_pearson, atol=1e-6)


def test_a_glm_keeps_its_offset_in_step_with_dropped_rows_and_a_subset():
    options = {"family": sm.families.Poisson(), "exposure": DATA.case}
    path = invreg.ares_path(smf.glm("events ~ x", DATA, **options).fit(), "w")
    close(path.fittedvalues(1), smf.glm("events ~ x + w", DATA, **options).fit().mu, rtol=1e-7)
    path = invreg.ares_path(smf.ols("y ~ x", DATA, subset=DATA.v > 0).fit(), "w")
    close(path.resid(1), smf.ols("y ~ x + w", DATA[DATA.v > 0]).fit().resid)


@pytest.mark.parametrize("added", [DATA.w, USED.w, DATA.w.to_numpy(), USED[["w"]].to_numpy()])
def test_added_arrays_meet_the_rows_used(added):
    design, expected = sm.add_constant(DATA.x), smf.ols("y ~ x + w", USED).fit().resid
    for model in (
        sm.OLS(DATA.y, design, missing="drop"),
        sm.OLS(DATA.y.to_numpy(), design.to_numpy(), missing="drop"),
        smf.ols("y ~ x", DATA),
    ):
        close(invreg.ares_path(model.fit(), added).resid(1), expected)


def test_a_shuffled_series_is_matched_by_its_labels_and_a_column_by_its_name():
    data = USED.reset_index()
    res = sm.OLS(data.y, sm.add_constant(data[["x", "v"]])).fit()
    close(invreg.ares_path(res, data.w[::-1]).resid(1), smf.ols("y ~ x + v + w", data).fit().resid)
    close(invreg.ares_path(res, "v").resid(0), smf.ols("y ~ x", data).fit().resid)
    with pytest.raises(ValueError, match="new columns as an array"):
        invreg.ares_path(res, "w")


@pytest.mark.parametrize(
    ("added", "message"),
    [
        ("I(2 * x)", "spanned by the other terms"),
        ("gappy", "missing values in 1 of the rows"),
        (np.ones(7), "7 rows"),
        (DATA.w.reset_index(drop=True), "index of added"),
        ("", "no terms"),
        ("y", "is the response"),
    ],
)
def test_bad_terms(added, message):
    data = DATA.assign(gappy=np.where(np.arange(120) == 9, np.nan, DATA.w))
    with pytest.raises(ValueError, match=message):
        invreg.ares_path(smf.ols("y ~ x", data).fit(), added)


def test_dot_and_the_margin_of_an_interaction():
    res = smf.ols("y ~ x * g", USED[["y", "x", "g", "w", "v"]]).fit()
    assert invreg.ares_path(res, ".").added == "w + v"
    with pytest.raises(ValueError, match="'x:g' contains it"):
        invreg.ares_path(res, "x")


def test_dot_leaves_out_every_column_that_the_model_reads():
    data = USED[["y", "x", "g", "w", "v"]].rename(columns={"v": "a b"})
    res = smf.ols("np.log(y) ~ I(x**2) + C(g) + Q('a b')", data).fit()
    assert invreg.ares_path(res, ".").added == "w"


@pytest.mark.parametrize(
    ("term", "added"),
    [
        ("C(g, Sum)", "g"),
        ("np.log(case)", "log(case)"),
        ("Q('a b')", "`a b`"),
        ("I(v**2)", "I(v^2)"),
    ],
)
def test_a_term_of_the_model_is_known_by_its_plain_name(term, added):
    data = USED.assign(**{"a b": USED.v})
    path = invreg.ares_path(smf.ols(f"y ~ x + {term}", data).fit(), added)
    close(path.resid(0), smf.ols("y ~ x", data).fit().resid)


def test_factors_without_an_intercept():
    path = invreg.ares_path(smf.ols("y ~ 0 + x", USED).fit(), "g:C(v > 0)")
    close(path.resid(1), smf.ols("y ~ 0 + x + g:C(v > 0)", USED).fit().resid)
    res = smf.ols("y ~ 0 + g + C(v > 0)", USED).fit()
    close(invreg.ares_path(res, "C(v > 0)").resid(0), smf.ols("y ~ 0 + g", USED).fit().resid)
    with pytest.raises(ValueError, match="stands in for the intercept"):
        invreg.ares_path(res, "g")


@pytest.mark.parametrize("family", [None, sm.families.Poisson()], ids=["OLS", "GLM"])
def test_origins_and_units_change_nothing(family):
    res = (smf.glm("events ~ x", USED, family=family) if family else smf.ols("y ~ x", USED)).fit()
    whole = (USED.w * 2).round()
    plain = invreg.ares_path(res, whole, LAMBDAS).resid()
    for moved in (whole + 1e11, whole * 1e-30):
        close(invreg.ares_path(res, moved, LAMBDAS).resid(), plain, atol=1e-7)
    with pytest.raises(ValueError, match="spanned"):
        invreg.ares_path(res, (USED.x / 3).astype("float32"))
    assert list(invreg.ares_path(res, USED.x**2, [1]).params) == ["Intercept", "x", "x_"]


@pytest.mark.parametrize("size", [1e-30, 1e30])
def test_the_size_of_the_weights_changes_nothing(size):
    def paths(weights):
        gamma = sm.families.Gamma(sm.families.links.Log())
        wls = smf.wls("y ~ x", USED, weights=weights).fit()
        glm = smf.glm("y ~ x", USED, family=gamma, var_weights=weights)
        fits = wls, glm.fit(tol=1e-10, tol_criterion="params")
        return [invreg.ares_path(res, "w", LAMBDAS).params for res in fits]

    close(paths(size * USED.case.to_numpy()), paths(USED.case.to_numpy()), rtol=1e-7)


@pytest.mark.parametrize(("origin", "slope"), [(0, 0), (3, 2), (1e9, 1)])
def test_an_exact_fit(origin, slope):
    data = USED.assign(y=origin + slope * USED.w)
    close(invreg.ares_path(smf.ols("y ~ x", data).fit(), "w").resid(1), 0, atol=1e-5)


def test_a_glm_path_converges_for_huge_counts_and_an_empty_class():
    data = USED.assign(events=np.random.default_rng(0).poisson(1e9 * np.exp(USED.w / 3)))
    path = invreg.ares_path(smf.glm("events ~ x", data, family=sm.families.Poisson()).fit(), "w")
    close(path.params["w"], path.lambdas / 3, rtol=1e-4)
    data = USED.assign(events=USED.events * (USED.g != "b"))
    small, full = (
        smf.glm(f"events ~ {terms}", data, family=sm.families.Poisson()).fit()
        for terms in ("g", "g + w")
    )
    close(invreg.ares_path(small, "w").fittedvalues().iloc[-1], full.mu, atol=1e-6)


def test_a_term_that_separates_the_response_is_refused():
    res = smf.glm("I(1 * (w > 0)) ~ x", USED, family=sm.families.Binomial()).fit()
    with pytest.raises(ValueError, match="separates"):
        invreg.ares_path(res, "w")


def test_other_results_are_refused():
    model = smf.ols("y ~ x", USED)
    for results in (model, smf.rlm("y ~ x", USED).fit(), model.fit_regularized(alpha=1, L1_wt=0)):
        with pytest.raises(TypeError, match="ares_path"):
            invreg.ares_path(results, "w")


@pytest.fixture(params=["patsy", "formulaic"])
def engine(request, monkeypatch):
    if hasattr(statsmodels.formula, "options"):
        monkeypatch.setattr(statsmodels.formula.options, "formula_engine", request.param)
    elif request.param == "formulaic":
        pytest.skip("this statsmodels reads formulas with patsy alone")
    return request.param


CROSSED = DATA.assign(h=RNG.choice(["u", "v"], 120), k=RNG.integers(3, size=120), b=DATA.v > 0)
CROSSED = CROSSED.assign(y=DATA.y.mask(DATA.w > 1.5)).reset_index(drop=True)


@pytest.mark.parametrize(
    ("terms", "added", "same"),
    [
        ("x + g", "x:g", None),
        ("x + g + h", "g:h + x:h", None),
        ("x * g + h * g + x:h", "x:g:h", None),
        ("x + x:g", "h + x:h", None),
        ("w:g", "w:h", None),
        ("g", "w:g", None),
        ("x", "g * h", None),
        ("0 + x", "g + h", None),
        ("0 + g", "h + g:h", None),
        ("w + b", "b:w", None),
        ("w + C(k)", "w:C(k)", None),
        ("w + C(k)", "w:k", None),
        ("g + center(w)", "center(w):g", None),
        ("g + bs(w, df=4)", "g:bs(w, df=4)", None),
        ("x", "bs(w, df=4) + I(v ** 2)", None),
        ("C(g) + C(h)", "g:h", "C(g):C(h)"),
        ("g + np.log(case)", "log(case):C(g)", "np.log(case):g"),
        ("w + C(g, {sum})", "w:g", "w:C(g, {sum})"),
        ("w + C(g, {sum})", "w:C(g, {sum})", None),
    ],
)
def test_the_path_ends_at_the_fit_of_the_larger_formula(engine, terms, added, same):
    def written(text):
        return text.format(sum="Sum" if engine == "patsy" else "contr.sum")

    small = smf.ols(written(f"y ~ {terms}"), CROSSED).fit()
    large = smf.ols(written(f"y ~ {terms} + {same or added}"), CROSSED).fit()
    params = invreg.ares_path(small, written(added), [0, 1]).params
    assert sorted(params) == sorted(large.params.index)
    close(params.loc[1, large.params.index], large.params)
    close(params.loc[0], small.params.reindex(params.columns, fill_value=0), atol=1e-10)


def test_what_only_invreg_can_read_is_coded_beside_the_model_too(engine):
    data = CROSSED.dropna().assign(**{"a b": CROSSED.v, "s.t": CROSSED.h})
    res = smf.ols("y ~ w + g", data).fit()
    params = invreg.ares_path(res, "`a b` + `a b`:g + factor(k) + w:factor(k) + w:s.t", [1]).params
    large = smf.ols("y ~ v * g + w * C(k) + w:h", data).fit().params
    ours = ["a b", "a b:g[T.b]", "w", "w:factor(k)[T.2]", "w:s.t[T.v]"]
    close(params.loc[1, ours], large[["v", "v:g[T.b]", "w", "w:C(k)[T.2]", "w:h[T.v]"]])


def test_a_new_factor_keeps_its_contrast_and_an_array_brings_an_intercept():
    data = CROSSED.assign(**{"a b": CROSSED.g})
    params = invreg.ares_path(smf.ols("y ~ w", data).fit(), "C(`a b`, Sum)", [1]).params
    close(params.loc[1], smf.ols("y ~ w + C(g, Sum)", data).fit().params.iloc[[0, 3, 1, 2]])
    params = invreg.ares_path(smf.ols("y ~ 0 + w", data).fit(), data.g, [1]).params
    large = smf.ols("y ~ w + g", data).fit().params
    close(params.loc[1, large.index], large)


@pytest.mark.skipif(patsy.__version__ < "1.0.2", reason="patsy cannot fit such columns")
@pytest.mark.parametrize("added", ["w", "x:g", "h", "x:n"])
def test_columns_of_the_string_type(engine, added):
    data = CROSSED.assign(n=CROSSED.k).astype(dict.fromkeys("ghn", "string"))
    small, large = (smf.ols(f"y ~ x + g + n{more}", data).fit() for more in ("", f" + {added}"))
    close(invreg.ares_path(small, added).params.loc[1, large.params.index], large.params)


@pytest.mark.parametrize("formula", ["y ~ x", "np.log(y) ~ np.log(case)", "np.log(y) ~ 1", "y ~ g"])
def test_data_that_was_sorted_since_the_fit_is_noticed(engine, formula):
    data = USED.sort_values("g", ignore_index=True)
    res = smf.ols(formula, data).fit()
    close(invreg.ares_path(res, "w").resid(1), smf.ols(f"{formula} + w", data).fit().resid)
    data[:] = data.sort_values(["g", "w"], ignore_index=True)
    with pytest.raises(ValueError, match="changed since the fit"):
        invreg.ares_path(res, "w")


@pytest.mark.parametrize("dropped", ["x", "g[T.b]", "Intercept"])
def test_the_path_starts_without_the_columns_that_were_dropped(engine, dropped):
    def fit(terms):
        return smf.ols(f"y ~ g + x + {terms}", DATA.reset_index(), drop_cols=[dropped]).fit()

    path = invreg.ares_path(fit("v"), "w")
    close(path.fittedvalues(0), fit("v").fittedvalues)
    close(path.fittedvalues(1), fit("v + w").fittedvalues)
    close(invreg.ares_path(fit("v + w"), "w").fittedvalues(0), fit("v").fittedvalues)


@pytest.mark.filterwarnings("ignore:Weights are not supported", "ignore:unknown kwargs")
@pytest.mark.parametrize("ignored", ["offset", "weights"])
def test_what_ols_ignored_is_ignored(ignored):
    res = smf.ols("y ~ x", USED, **{ignored: USED.case.to_numpy()}).fit()
    close(invreg.ares_path(res, "w").fittedvalues(0), smf.ols("y ~ x", USED).fit().fittedvalues)


@pytest.mark.parametrize("added", ["w", "v", "v + w"])
def test_a_fit_that_is_not_the_best_of_its_columns_is_refused(added):
    data = USED.reset_index(drop=True)
    selected = smf.ols("y ~ x + v + case", data).fit_regularized(alpha=0.5, refit=True)
    assert (selected.params == 0).any()
    poisson = smf.glm("events ~ x + v", data, family=sm.families.Poisson())
    for res in (selected, poisson.fit(maxiter=1)):
        with pytest.raises(ValueError, match="cannot start from them"):
            invreg.ares_path(res, added)


def test_terms_that_read_every_row_are_checked_on_every_row(engine):
    data = simulate(6000)
    res = smf.ols("y ~ g + I(x - x.mean()) + v.shift(1)", data).fit()
    close(invreg.ares_path(res, "w").resid(0), res.resid)
    data["x"] = data.x.to_numpy()[::-1]
    with pytest.raises(ValueError, match="changed since the fit"):
        invreg.ares_path(res, "w")


def test_margins_and_odd_terms_under_each_engine(engine):
    def cube(values):
        return values**3

    data = DATA.assign(g=DATA.g.mask(np.arange(120) == 9)).reset_index(drop=True)
    res = smf.ols("y ~ x * g + cube(v) + center(case)", data).fit()
    with pytest.raises(ValueError, match="'x:g' contains it"):
        invreg.ares_path(res, "x")
    twin = smf.ols("y ~ x + g + cube(v) + center(case) + w", data).fit()
    path = invreg.ares_path(res, "x:g + w")
    close(path.resid(0), invreg.ares_path(twin, "w").resid(0))
    with pytest.raises(ValueError, match="stands in for the intercept"):
        invreg.ares_path(smf.ols("y ~ 0 + g + C(v > 0)", data).fit(), "g")


@pytest.mark.skipif(statsmodels.__version__ < "0.15", reason="statsmodels reads no Polars")
def test_a_fit_of_a_polars_frame(engine):
    data = DATA[["y", "x", "g", "w", "v"]].reset_index(drop=True)
    res = smf.ols("y ~ x + g", pytest.importorskip("polars").from_pandas(data)).fit()
    twin = smf.ols("y ~ x + g + w * v", data).fit()
    for added in ("w * v", ".^2"):
        close(invreg.ares_path(res, added).resid(1), twin.resid)


def test_long_form_and_picture():
    path = invreg.ares_path(smf.ols("y ~ x", DATA).fit(), "w", LAMBDAS)
    table = path.to_frame()
    close(table.loc[table["lambda"] == 0.4, "resid"], path.resid(0.4))
    drawn = path.plot([0.4]).axes[0].collections[0].get_offsets()
    close(drawn, np.column_stack([path.fittedvalues(0.4), path.resid(0.4)]))
