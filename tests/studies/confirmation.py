"""Simulated regressions that played no part in the design of the default tests.

Each function returns the predictors, the response, the dimension of the inverse mean, and options
for the model. The last predictor never matters to that mean.
"""

import numpy as np

SIZES = [(80, 6), (250, 15)]
BASES = ["poly(y, 4)", "bs(y, df=5)", "slices(y, 5)"]


def lognormal(rng, n, p):
    x = rng.lognormal(sigma=0.8, size=(n, p))
    return x, np.log(x[:, 0]) + rng.standard_normal(n) / 2, 1, {}


def contaminated(rng, n, p):
    """One row in twenty has four times the spread."""
    x = rng.standard_normal((n, p)) * np.where(rng.random((n, 1)) < 0.05, 4, 1)
    return x, x[:, 0] - x[:, 1] + rng.standard_normal(n), 1, {}


def binary(rng, n, p):
    x = (rng.random((n, p)) < 0.3).astype(float)
    x[:, 0] = rng.uniform(-2, 2, n)
    return x, np.sin(x[:, 0]) + rng.standard_normal(n) / 3, 1, {}


def counts(rng, n, p):
    """Correlated predictors, and a response with many ties."""
    x = rng.standard_normal((n, p)) + rng.standard_normal((n, 1))
    return x, rng.poisson(np.exp(2 + 0.4 * x[:, 0])).astype(float), 1, {}


def wild_response(rng, n, p):
    x = rng.standard_normal((n, p))
    return x, 2 * x[:, 0] + rng.standard_t(2, n), 1, {}


def two_curves(rng, n, p):
    """Two dimensions, and errors that are t with 6 degrees of freedom."""
    y = rng.uniform(-2, 2, n)
    x = rng.standard_normal((n, p)) / np.sqrt(rng.chisquare(6, (n, 1)) / 6)
    x[:, 0] += 2 * y
    x[:, 1] += 2 * y**2
    return x, y, 2, {}


def spread_only(rng, n, p):
    """The response sets the predictors' spread, and not their mean."""
    y = rng.standard_normal(n)
    return rng.standard_normal((n, p)) * np.exp(y / 3)[:, None], y, 0, {}


def survey(rng, n, p):
    """Weights that depend on the response."""
    x = rng.standard_normal((n, p))
    y = x[:, 0] + rng.standard_normal(n) / 2
    return x, y, 1, {"weights": np.where(y > 0.5, 4, 1) * rng.uniform(0.5, 1.5, n)}


def strata(rng, n, p):
    """Two groups with their own means, spreads and slopes."""
    groups = np.arange(n) % 2
    x = rng.standard_normal((n, p)) * (1 + groups[:, None])
    y = x[:, 0] * (1 - 2 * groups) + rng.standard_normal(n) / 2
    return x + 3 * groups[:, None], y, 1, {"groups": groups}


SCENARIOS = [
    lognormal,
    contaminated,
    binary,
    counts,
    wild_response,
    two_curves,
    spread_only,
    survey,
    strata,
]
