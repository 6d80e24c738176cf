"""Where the ordinary model is true, the forward model is statsmodels' GLM. Rows are simulated."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from statsmodels.genmod import families
from statsmodels.genmod.families import links
from statsmodels.regression.linear_model import WLS

import invreg
from tests.graphics.scenes import points
from tests.partial_linear.test_responses import Squared
from tests.partitions import one_thread  # noqa: F401
from tests.reduction.test_multi_index import fit, words

RIGHT = "a + b + c"


def table(n=500):
    """Each response's chances are spread evenly along the index, so that no link bends by luck."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    eta, people = data @ [0.5, -0.3, 0.1], rng.integers(20, 80, n)
    u, v = (eta.rank() * step % 1 for step in (2**0.5, 3**0.5))
    won, deaths = stats.binom.ppf(u, people, expit(eta)), stats.poisson.ppf(u, people * np.exp(eta))
    cost, visits = stats.gamma.ppf(u, 4) * np.exp(eta) / 4, stats.nbinom.ppf(v, 2, expit(-eta))
    return data.assign(
        people=people,
        won=won,
        lost=people - won,
        share=won / people,
        deaths=deaths,
        rate=deaths / people,
        cost=cost,
        visits=visits,
        claim=cost * visits,
        wait=stats.gamma.ppf(u, 4) / (3 + eta),
        flag=1 * (u < expit(2 * eta)),
        y=eta + stats.norm.ppf(u),
        w=rng.uniform(0.5, 3, n),
        firm=rng.integers(40, size=n),
    )


DATA = table()
LOG, POISSON = links.Log(), families.Poisson()
GLMS = {
    "least squares": ("y", families.Gaussian(), {}),
    "weighted": ("y", families.Gaussian(), {"weights": DATA.w / DATA.w.mean()}),
    "least squares with an offset": ("y", families.Gaussian(), {"offset": DATA.a - DATA.b / 2}),
    "logistic": ("flag", families.Binomial(), {}),
    "probit": ("flag", families.Binomial(links.Probit()), {}),
    "logistic with an offset": ("flag", families.Binomial(), {"offset": DATA.w / 9}),
    "successes and failures": ("won + lost", families.Binomial(), {}),
    "shares": ("share", families.Binomial(), {"weights": DATA.people}),
    "rates": ("rate", POISSON, {"weights": DATA.people}),
    "exposure": ("deaths", POISSON, {"exposure": DATA.people}),
    "negative binomial": ("visits", families.NegativeBinomial(alpha=0.5), {}),
    "gamma": ("cost", families.Gamma(LOG), {}),
    "inverse Gaussian": ("cost", families.InverseGaussian(LOG), {}),
    "Tweedie": ("claim", families.Tweedie(var_power=1.5), {}),
}


@pytest.mark.parametrize("case", GLMS)
def test_a_family_gives_the_glm(case):
    left, family, options = GLMS[case]
    res = fit(f"{left} ~ {RIGHT}", DATA, family=family, **options)
    theirs = {key.replace("weights", "var_weights"): value for key, value in options.items()}
    glm = smf.glm(f"{left} ~ {RIGHT}", DATA, family=family, **theirs).fit(cov_type="HC0")
    assert res.dimension == 1
    assert "Link: straight" in words(res)
    assert_allclose(res.fittedvalues, glm.fittedvalues, rtol=2e-3, atol=1e-6)
    assert_allclose([res.llf, res.aic, res.deviance], [glm.llf, glm.aic, glm.deviance], atol=0.02)
    slopes = glm.params[1:]
    assert_allclose(res.directions().dir1, slopes / np.linalg.norm(slopes), atol=1e-3)
    # An error lies between the model's own and HC2, which is that of the last weighted fit.
    plain = glm.model.fit()
    weights, slope = plain.model.weights, family.link.deriv(glm.fittedvalues)
    working = (glm.model.endog - glm.fittedvalues) * slope
    hc2 = WLS(working, glm.model.exog, weights).fit(cov_type="HC2").bse
    low, high = np.sort([abs(slopes / errors[1:].to_numpy()) for errors in (plain.bse, hc2)], 0)
    assert res.tvalues.dir1.abs().between(0.95 * low, 1.05 * high).all()
    given = {key: value for key, value in options.items() if key != "weights"}
    errors = glm.get_prediction(DATA, **given).se_mean
    assert (res.get_prediction().se_mean / errors).median() == pytest.approx(1, abs=0.06)
    assert "freq_weights" not in words(res)


@pytest.mark.filterwarnings("ignore:Negative binomial dispersion")
def test_the_negative_binomials_dispersion_is_estimated():
    res = fit(f"visits ~ {RIGHT}", DATA, family=families.NegativeBinomial())
    theirs = smf.negativebinomial(f"visits ~ {RIGHT}", DATA).fit(disp=0)
    assert res.aic == pytest.approx(theirs.aic, abs=0.02)
    assert f"({theirs.params['alpha']:.3g})" in words(res)


def test_a_steep_curve_in_counts_is_found():
    """Under the log link, the first step towards it overshoots at the furthest rows."""
    for rng in map(np.random.default_rng, range(4)):
        data = pd.DataFrame(rng.normal(size=(400, 3)), columns=list("abc"))
        data["k"] = rng.poisson(7 * np.exp((data.a - data.b) / 3 + 0.3 * data.c**2))
        true = smf.glm("k ~ a + b + I(c**2)", data, family=POISSON).fit()
        assert fit("k ~ a + b + s(c)", data, 1, family=POISSON).deviance < 1.1 * true.deviance


def test_equal_trials_count_at_their_size():
    data = DATA.assign(share=(50 * DATA.share).round() / 50, people=50)
    res = fit("share ~ a + b", data, family=families.Binomial(), weights="people")
    glm = smf.glm("share ~ a + b", data, family=families.Binomial(), var_weights=data.people).fit()
    assert res.aic == pytest.approx(glm.aic, abs=0.02)


@pytest.mark.parametrize(
    ("model", "right"),
    [(invreg.MultiIndexRegression, "a"), (invreg.PartialLinearAV, "partition(a)")],
)
def test_trials_given_as_counts_of_cases_are_pointed_out(model, right):
    with pytest.warns(UserWarning, match="use weights="):
        model.from_formula(
            f"share ~ b + {right}", DATA, family=families.Binomial(), freq_weights="people"
        ).fit()


def test_an_offset_predicts_from_the_formula_and_never_from_an_arrays_name():
    new = DATA.head(3).assign(people=1000)
    glm = smf.glm(f"deaths ~ {RIGHT}", DATA, family=POISSON, exposure=DATA.people).fit()
    expected = glm.predict(new, exposure=new.people)
    written = fit(f"deaths ~ {RIGHT} + offset(log(people))", DATA, family=POISSON)
    assert_allclose(written.predict(new), expected, rtol=1e-3)
    named = fit(f"deaths ~ {RIGHT}", DATA, family=POISSON, exposure="people")
    assert_allclose(named.predict(new), expected, rtol=1e-3)
    assert "Exposure: people" in words(named)
    array = fit(f"deaths ~ {RIGHT}", DATA, family=POISSON, offset=np.log(DATA.people))
    with pytest.raises(ValueError, match="Pass offset="):
        array.predict(new)
    assert_allclose(array.predict(new, offset=np.log(new.people)), expected, rtol=1e-3)


def test_an_offset_of_zeros_changes_nothing():
    res = fit(f"y ~ {RIGHT}", DATA, offset=np.zeros(len(DATA)))
    assert res.aic == pytest.approx(smf.ols(f"y ~ {RIGHT}", DATA).fit().aic)


def test_bounds_come_from_the_family_alone():
    new = pd.DataFrame({"a": [30, -30], "b": 0, "c": 0})
    data = DATA.assign(y=100 - 5 * DATA.a + DATA.y)
    expected = smf.ols(f"y ~ {RIGHT}", data).fit().predict(new)
    assert_allclose(fit(f"y ~ {RIGHT}", data).predict(new), expected, rtol=1e-5)
    assert expected[0] < 0 < data.y.min()
    res = fit(f"wait ~ {RIGHT}", DATA, family=families.Gamma())
    with pytest.warns(UserWarning, match="log link"):
        frame = res.get_prediction(new).summary_frame()
    assert frame.notna().sum(axis=1).tolist() == [4, 0]


def test_a_familys_residuals_are_drawn_as_pearsons():
    res = fit(f"won + lost ~ {RIGHT}", DATA, family=families.Binomial())
    glm = smf.glm(f"won + lost ~ {RIGHT}", DATA, family=families.Binomial()).fit()
    expected = np.column_stack([glm.fittedvalues, glm.resid_pearson])
    assert_allclose(points(res.plot_residuals().axes[0]), expected, atol=1e-3)


@pytest.mark.parametrize("on_dask", [False, True])
def test_a_new_family_works_with_clusters(on_dask):
    """The curve's tests take the same class."""
    import dask.dataframe as dd

    formula, data = "cost ~ s(a) + b + c", dd.from_pandas(DATA, 2) if on_dask else DATA
    res = fit(formula, data, family=Squared(), cluster="firm")
    twin = fit(formula, DATA, family=families.Gamma(LOG), cluster="firm")
    for figure in (
        lambda each: each.conf_int(),
        lambda each: each.drop1(),
        lambda each: each.get_prediction(DATA).summary_frame(),
    ):
        assert_allclose(figure(res), figure(twin), rtol=1e-5, atol=1e-8)
    assert "Squared" in words(res)
