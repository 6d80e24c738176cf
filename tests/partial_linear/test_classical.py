import numpy as np
import pytest
import statsmodels.api as sm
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


def test_other_results_are_refused():
    model = smf.ols("y ~ x", USED)
    for results in (model, smf.rlm("y ~ x", USED).fit(), model.fit_regularized(alpha=1, L1_wt=0)):
        with pytest.raises(TypeError, match="ares_path"):
            invreg.ares_path(results, "w")


def test_data_that_was_sorted_since_the_fit_is_noticed():
    data = USED.reset_index()
    res = smf.ols("y ~ x", data).fit()
    data[:] = data.sort_values("w", ignore_index=True)
    with pytest.raises(ValueError, match="changed since the fit"):
        invreg.ares_path(res, "w")


def test_long_form_and_picture():
    path = invreg.ares_path(smf.ols("y ~ x", DATA).fit(), "w", LAMBDAS)
    table = path.to_frame()
    close(table.loc[table["lambda"] == 0.4, "resid"], path.resid(0.4))
    drawn = path.plot([0.4]).axes[0].collections[0].get_offsets()
    close(drawn, np.column_stack([path.fittedvalues(0.4), path.resid(0.4)]))
