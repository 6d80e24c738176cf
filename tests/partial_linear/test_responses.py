"""What weights, offsets and families mean, against statsmodels."""

import dask
import dask.dataframe as dd
import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit

from invreg import PartialLinearAV
from invreg.smooth.families import Family
from tests.partial_linear.test_options import DATA as PLAIN
from tests.partial_linear.test_options import assert_lines, families, links
from tests.partial_linear.twin import BREAKS, CUT, close, dense, dense_fit, fit

_rng = np.random.default_rng(0)
DATA = PLAIN.assign(n=_rng.integers(1, 60, len(PLAIN)))
DATA["s"] = _rng.binomial(DATA.n, expit(np.sin(DATA.z) + DATA.w / 20))
DATA = DATA.assign(f=DATA.n - DATA.s, share=DATA.s / DATA.n, rate=DATA["count"] / DATA.time)
BINOMIAL = {"family": families.Binomial(), "added": "w"}


def words(res):
    return " ".join(str(res.summary()).split())


@pytest.mark.parametrize(
    ("left", "weights", "family"),
    [("share", "n", families.Binomial()), ("rate", "time", families.Poisson())],
)
def test_trials_and_exposures_are_statsmodels_var_weights(left, weights, family):
    res = fit(f"{left} ~ x + {CUT}", DATA, added="w", weights=weights, family=family)
    for ours, terms in ((res, "x + w"), (res.without_added, "x")):
        design = dense(DATA, terms, weights=DATA[weights])
        twin = sm.GLM(DATA[left], design, family, var_weights=DATA[weights]).fit(tol=1e-13)
        assert_lines(ours, twin)
        close(ours.deviance, twin.deviance, 1e-6)
    robust = res.model.fit()
    assert robust.aic < robust.without_added.aic
    assert "freq_weights" not in words(res) + words(robust)


def test_successes_and_failures_are_shares_with_their_trials():
    shares = fit(f"share ~ x + {CUT}", DATA, "robust", weights="n", **BINOMIAL)
    arrays = PartialLinearAV(
        DATA[["s", "f"]],
        DATA.x,
        z=DATA.z,
        partition=BREAKS,
        added=DATA.w,
        family=families.Binomial(),
    )
    counts = [
        fit(f"{left} ~ x + {CUT}", DATA, "robust", **BINOMIAL) for left in ("s + f", "cbind(s, f)")
    ]
    for res in (*counts, arrays.fit()):
        close(res.conf_int(), shares.conf_int(), 1e-6)
        close(res.band(), shares.band(), 1e-5)
        close(res.fittedvalues, shares.fittedvalues, 1e-6)
    twin = sm.GLM(DATA[["s", "f"]], dense(DATA, "x + w", weights=DATA.n), families.Binomial())
    assert_lines(arrays.fit("nonrobust"), twin.fit(tol=1e-13))


def test_the_robust_errors_do_not_depend_on_the_scale_of_case_weights():
    one, other = (
        fit(f"event ~ x + {CUT}", DATA, "robust", weights=DATA.case * unit, **BINOMIAL)
        for unit in (1, 1000)
    )
    close(one.conf_int(), other.conf_int(), 1e-6)
    close(one.band(), other.band(), 1e-6)


def test_a_new_rows_interval_uses_its_precision():
    res = fit(f"y ~ x + {CUT}", DATA, weights="case")
    twin = dense_fit(DATA, "x", weights=DATA.case)
    expected = twin.get_prediction().summary_frame()
    bare = DATA.drop(columns="case")
    for found in (
        res.get_prediction(),
        res.get_prediction(DATA),
        res.get_prediction(bare, weights=DATA.case),
        res.get_prediction(bare.assign(other=DATA.case), weights="other"),
    ):
        close(found.summary_frame(), expected)
    with dask.config.set(scheduler="synchronous"):
        lazy = res.get_prediction(dd.from_pandas(DATA, npartitions=2))
        close(lazy.summary_frame().compute(), expected)
    typical = twin.get_prediction(twin.model.exog, weights=DATA.case.mean()).summary_frame()
    close(res.get_prediction(bare).summary_frame(), typical)
    with pytest.raises(ValueError, match="nonrobust"):
        res.model.fit().get_prediction(DATA, weights=DATA.case)


@pytest.mark.parametrize("cov_type", ["robust", "nonrobust"])
def test_a_least_squares_offset_is_taken_off_the_response(cov_type):
    less = fit(f"I(y - o) ~ x + {CUT}", DATA, cov_type)
    for res in (
        fit(f"y ~ x + offset(o) + {CUT}", DATA, cov_type),
        fit(f"y ~ x + {CUT}", DATA, cov_type, offset="o", family=families.Gaussian()),
    ):
        close([res.aic, res.rsquared], [less.aic, less.rsquared])
        close(res.conf_int(), less.conf_int())
        close(res.predict(DATA), less.fittedvalues + DATA.o)


def test_an_offset_given_as_an_array_is_not_looked_up_by_its_name():
    options = {"family": families.Poisson(), "cov_type": "robust"}
    written = fit(f"count ~ x + offset(log(time)) + {CUT}", DATA, **options)
    given = fit(f"count ~ x + {CUT}", DATA, offset=np.log(DATA.time), **options)
    close(given.predict(DATA, offset=np.log(DATA.time)), written.predict(DATA))
    close(written.predict(DATA.assign(time=2 * DATA.time)), 2 * given.fittedvalues)
    with pytest.raises((TypeError, ValueError), match="offset"):
        given.predict(DATA)


def test_the_negative_binomials_alpha_is_estimated():
    family = families.NegativeBinomial(alpha=1.0)
    res = fit(f"count ~ x + {CUT}", DATA, family=family, exposure="time")
    twin = sm.NegativeBinomial(DATA["count"], dense(DATA, "x"), exposure=DATA.time)
    twin = twin.fit(twin.fit(disp=0, maxiter=999).params, method="newton", disp=0)
    close([res.params["x"], res.llf, res.aic], [twin.params["x"], twin.llf, twin.aic], 1e-5)
    assert f"alpha estimated as {twin.params['alpha']:.4g}" in words(res)
    assert "alpha estimated as" in words(res.model.fit())


def test_an_inverse_link_has_no_mean_past_its_range():
    res = fit(f"amount ~ x + {CUT}", DATA, "robust", family=families.Gamma())
    new = {"x": [6, -1e3 * np.sign(res.params["x"])], "z": [5, 5]}
    for predict in (res.predict, lambda rows: res.get_prediction(rows).summary_frame()):
        with pytest.warns(UserWarning, match="log link"):
            found = np.asarray(predict(new))
        assert np.isfinite(found[0]).all()
        assert np.isnan(found[1]).all()


class Squared(Family):
    """A standard deviation that is in proportion to the mean, with a log link."""

    def link(self, mean):
        return np.log(mean)

    def mean(self, eta):
        return np.exp(eta)

    def slope(self, eta):
        return np.exp(eta)

    def variance(self, mean):
        return mean**2

    def deviance(self, response, mean):
        return 2 * (response / mean - 1 - np.log(response / mean))


@pytest.mark.parametrize("on_dask", [False, True])
def test_a_new_family_works_with_clusters(on_dask):
    formula, options = "amount ~ x + partition(z)", {"added": "w", "cluster": "firm"}
    twin = fit(formula, DATA, "robust", family=families.Gamma(links.Log()), **options)
    with dask.config.set(scheduler="synchronous"):
        data = dd.from_pandas(DATA, npartitions=2) if on_dask else DATA
        res = fit(formula, data, "robust", family=Squared(), **options)
        close(res.conf_int(), twin.conf_int(), 1e-6)
        close(res.band(scale="response"), twin.band(scale="response"), 1e-6)
        close(res.ares_path([0.5]).levels, twin.ares_path([0.5]).levels, 1e-5)
        close(res.predict(DATA), twin.fittedvalues, 1e-6)
        assert "Squared" in words(res)
