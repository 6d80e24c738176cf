"""Responses, weights and likelihoods as the engine reads them, against statsmodels."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from invreg.outcome import Outcome
from invreg.sample.reading import read_formula
from invreg.smooth.absorbed import Absorbed
from invreg.smooth.covariance import sandwich
from invreg.smooth.fit import fit
from invreg.smooth.linear import LinearPredictor
from invreg.smooth.observations import Observations, Streamed
from invreg.smooth.penalty import Penalty
from invreg.smooth.pieces import Basis, SplineSpace

families = sm.families
RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"one": 1.0, "x": RNG.normal(size=200), "n": RNG.integers(5, 60, 200)})
DATA["s"] = RNG.binomial(DATA.n, 1 / (1 + np.exp(-DATA.x)))
DATA = DATA.assign(f=DATA.n - DATA.s, share=DATA.s / DATA.n, y=RNG.gamma(3, np.exp(DATA.x)))


@pytest.mark.parametrize(
    ("left", "family", "weights"),
    [
        ("share", families.Binomial(), "n"),
        ("s + f", families.Binomial(), None),
        ("share", families.Poisson(), "n"),
        ("s", families.Poisson(), "n"),
        ("y", families.Gamma(families.links.Log()), "n"),
        ("y", families.Gaussian(), "n"),
    ],
)
def test_the_likelihood_reads_weights_as_var_weights(left, family, weights):
    sample = read_formula({"response": left, "x": "one + x"}, DATA, {}, weights=weights)
    outcome, start = Outcome.learn(sample, family), np.zeros(2)
    rows = Streamed(outcome.rows(sample, sample.columns("x")), outcome.observe)
    predictor = LinearPredictor(None, slice(None), start, Penalty(np.zeros((2, 2))))
    found = fit(predictor, outcome.family, rows, tolerance=1e-12)
    ours = outcome.likelihood(found.estimate.eta, found.family, rows, 198)
    given = DATA.n / (1 if outcome.family.nominal_dispersion else DATA.n.mean())
    model = partial(sm.GLM, DATA[left.split(" + ")], DATA[["one", "x"]], family)
    theirs = (model(var_weights=given) if weights else model()).fit(tol=1e-12)
    for name, figure in vars(ours).items():
        assert figure == pytest.approx(getattr(theirs, name), rel=1e-6), name


def test_an_absorbed_factor_is_its_dummies():
    firm, x, y = np.arange(200) % 30, DATA[["x", "n"]].to_numpy(), DATA.y.to_numpy()
    rows = Observations(x, slices=firm, response=y[:, None])
    line = Basis.of([SplineSpace(np.array([-5.0, 5]), 1)])
    predictor = LinearPredictor(line, np.array([1]), np.zeros(3), Penalty(np.zeros((3, 3))))
    found = fit(predictor, Absorbed.learn(rows, 30, 1), rows)
    errors = sandwich(found.equations, rows, found.inverse, found.inverse[:, 2:])
    theirs = sm.OLS(y, np.hstack([x, np.eye(30)[firm]])).fit(cov_type="HC2")
    assert found.estimate.coefficients[2] == pytest.approx(theirs.params[1])
    assert errors.robust.item() == pytest.approx(theirs.bse[1] ** 2)
    np.testing.assert_allclose(np.diff(found.family.effects), np.diff(theirs.params[2:]))
