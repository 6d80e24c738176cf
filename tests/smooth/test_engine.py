"""The engine against statsmodels, on plain linear predictors."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize_scalar

from invreg.core.cases import Cases
from invreg.smooth.covariance import sandwich, working_wald
from invreg.smooth.exponential import as_family
from invreg.smooth.families import Classes, Gaussian
from invreg.smooth.fit import fit
from invreg.smooth.hazard import Hazard
from invreg.smooth.linear import LinearPredictor
from invreg.smooth.observations import Observations
from invreg.smooth.penalty import Bends, Penalty
from invreg.smooth.smooths import smooth_over

families, links = sm.families, sm.families.links


def solve(x, y, family, constant=True, blocks=(), **labels):
    rows, k = Observations(x, response=y.reshape(len(x), -1), **labels), x.shape[1]
    start = np.eye(k)[0] * family.start(rows)[0] * constant
    predictor = LinearPredictor(None, slice(None), start, Penalty(np.zeros((k, k)), blocks))
    found = fit(predictor, family, rows, tolerance=1e-12)
    assert found.converged
    return found, sandwich(found.equations, rows, found.inverse, found.inverse)


@pytest.fixture
def draw():
    def make(n):
        rng = np.random.default_rng(n)
        x = np.column_stack([np.ones(n), rng.normal(size=(n, 2)), rng.random(n) < 0.3])
        return x, x @ [0.5, 0.3, -0.2, 0.4], rng

    return make


@pytest.mark.parametrize("n", [300, 9000])
@pytest.mark.parametrize(
    "family",
    [
        families.Poisson(),
        families.Binomial(links.Probit()),
        families.Gamma(links.Log()),
        families.InverseGaussian(links.Log()),
        families.NegativeBinomial(alpha=0.5),
        families.Tweedie(var_power=1.5),
        families.Gaussian(links.Log()),
    ],
    ids=lambda family: type(family).__name__,
)
def test_families_are_statsmodels(draw, family, n):
    x, eta, rng = draw(n)
    y = rng.gamma(3, np.exp(eta) / 3)
    y = (y > 1.5) * 1.0 if isinstance(family, families.Binomial) else y
    offset = rng.normal(0, 0.1, n)
    found, errors = solve(x, y, as_family(family), offset=offset)
    theirs = sm.GLM(y, x, family, offset=offset).fit(scale="X2", tol=1e-12)
    np.testing.assert_allclose(found.estimate.coefficients, theirs.params, atol=1e-6)
    np.testing.assert_allclose(found.equations.deviance, theirs.deviance, rtol=1e-7)
    np.testing.assert_allclose(errors.modelled, theirs.cov_params(), rtol=1e-4, atol=1e-9)


def test_the_negative_binomial_finds_its_alpha(draw):
    x, eta, rng = draw(800)
    y = rng.poisson(rng.gamma(2, np.exp(eta + 1) / 2)) * 1.0
    found = solve(x, y, as_family(families.NegativeBinomial(alpha=1.0)))[0]
    theirs = sm.NegativeBinomial(y, x).fit(disp=0, method="newton").params
    np.testing.assert_allclose(
        [*found.estimate.coefficients, found.family.shape], theirs, rtol=2e-3
    )


def test_the_sandwich_is_hc2_and_the_test_is_f(draw):
    x, eta, rng = draw(200)
    y = eta + rng.normal(size=200)
    (found, errors), theirs = solve(x, y, Gaussian()), sm.OLS(y, x).fit()
    np.testing.assert_allclose(errors.robust, theirs.cov_HC2, atol=1e-10)
    errors.noise[:] = np.inf
    test = working_wald([(found.estimate.coefficients[2:], errors.take([2, 3]), np.ones(2))])
    assert test.pvalue == pytest.approx(theirs.f_test(np.eye(4)[2:]).pvalue, rel=1e-6)


def test_clusters_of_one_row_are_no_clusters(draw):
    x, eta, rng = draw(150)
    y = eta + rng.normal(size=150) * np.exp(x[:, 1])
    plain, single = (solve(x, y, Gaussian(), clusters=c)[1] for c in (None, np.arange(150)))
    np.testing.assert_allclose(single.moderated().matrix, plain.moderated().matrix, atol=1e-10)
    np.testing.assert_allclose(single.moderated().df, plain.moderated().df, rtol=1e-6)


@pytest.mark.parametrize("two_way", [False, True])
def test_many_clusters_give_the_usual_sandwich(draw, two_way):
    x, eta, rng = draw(20_000)
    firm, year = rng.integers(200, size=(2, 20_000))
    x[:, 1] += rng.normal(size=200)[firm] + rng.normal(size=200)[year]
    y = eta + rng.normal(size=20_000) + rng.normal(size=200)[firm] + rng.normal(size=200)[year]
    errors = solve(x, y, Gaussian(), clusters=firm, crossed=year if two_way else None)[1]
    groups = np.column_stack([firm, year]) if two_way else firm
    theirs = sm.OLS(y, x).fit(cov_type="cluster", cov_kwds={"groups": groups})
    np.testing.assert_allclose(errors.robust.diagonal()[:2] ** 0.5, theirs.bse[:2], rtol=0.02)


def test_counted_rows_are_repeated_rows(draw):
    x, eta, rng = draw(120)
    y, counts = (eta + rng.normal(size=120) > 0) * 1.0, rng.integers(1, 5, 120)
    counted = solve(x, y, Classes(2), weights=counts * 1.0, counts=counts)[1].moderated()
    repeated = solve(x.repeat(counts, 0), y.repeat(counts), Classes(2))[1].moderated()
    np.testing.assert_allclose(counted.matrix, repeated.matrix, atol=1e-9)
    np.testing.assert_allclose(counted.df, repeated.df, rtol=1e-6)


@pytest.mark.parametrize("digits", [0, 6])
def test_the_hazard_is_coxs(draw, digits):
    x, eta, rng = draw(250)
    entry, strata = np.where(rng.random(250) < 0.5, 0.0123, -1), rng.integers(2, size=250)
    time = (0.6 + rng.exponential(3 * np.exp(-eta))).round(digits)
    entry, event = np.where(time > 2.5, entry * 120, -1).clip(-1), rng.random(250) < 0.7
    family = Hazard.learn(time, event, 2, Cases())
    response = np.column_stack([time, event, entry])
    found, errors = solve(x[:, 1:], response, family, False, strata=strata)
    theirs = sm.PHReg(time, x[:, 1:], event, entry.clip(0), strata, ties="efron").fit()
    np.testing.assert_allclose(found.estimate.coefficients, theirs.params, atol=1e-6)
    np.testing.assert_allclose(errors.modelled, theirs.cov_params(), rtol=1e-5)
    assert found.equations.deviance == pytest.approx(-2 * theirs.llf)
    np.testing.assert_allclose(errors.robust.diagonal() ** 0.5, theirs.bse, rtol=0.2)


def test_the_strength_maximises_the_restricted_likelihood():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(300, 1))
    y, smooth = np.sin(2 * z[:, 0]) + rng.normal(size=300), smooth_over(z, np.ones(300), 8)
    x, blocks = (
        np.hstack([z**0, z, smooth.bends(z)]),
        [Bends(np.arange(2, 10), smooth.roughness, 0)],
    )

    def restricted_deviance(log_strength):
        ridge = np.append([0, 0], np.exp(log_strength) * smooth.roughness)
        information = x.T @ x + np.diag(ridge)
        left = y @ y - y @ x @ np.linalg.solve(information, x.T @ y)
        return 298 * np.log(left) + np.linalg.slogdet(information)[1] - 8 * log_strength

    best = minimize_scalar(restricted_deviance, bounds=(-12, 8)).x
    assert np.log(solve(x, y, Gaussian(), blocks=blocks)[0].strengths[0]) == pytest.approx(
        best, abs=0.7
    )


@pytest.mark.parametrize("d", [1, 2, 3])
def test_a_smooths_gradient_is_that_of_its_bends(d):
    rng = np.random.default_rng(d)
    points = rng.normal(size=(400, d))
    smooth = smooth_over(points, np.ones(400), 12)
    coefficients, at = rng.normal(size=(len(smooth.roughness), 2)), points[:50] * 0.9
    steps = [smooth.bends(at + 1e-5 * e) - smooth.bends(at - 1e-5 * e) for e in np.eye(d)]
    differences = np.stack(steps, axis=1) @ coefficients / 2e-5
    np.testing.assert_allclose(smooth.gradients(at, coefficients), differences, atol=1e-4)
    np.testing.assert_allclose(
        np.cov(smooth.bends(points).T, ddof=0), np.eye(len(coefficients)), atol=1e-7
    )
