"""The forward model with a curve for each predictor and d chosen, beside boosting."""

import io
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from matplotlib import pyplot
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from invreg import MultiIndexRegression
from tests.benchmarks.harness import Case


def simulate(n, p=10):
    """Every third predictor is skewed. Five have curves, one a line, and the others no effect."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((n, p))
    x[:, ::3] = np.exp(x[:, ::3] / 2)
    a, b, c, d, e, f = x[:, :6].T
    y = np.sin(2 * a) + b**2 / 2 + abs(c) + np.log(d) + np.tanh(2 * e) + 0.3 * f
    y += rng.standard_normal(n)
    return pd.DataFrame(x).add_prefix("x").assign(y=(y - y.mean()) / y.std())


def fit(data, response="y", **options):
    return MultiIndexRegression.from_formula(f"{response} ~ s(.)", data, **options).fit()


def summary(data, response="y", **options):
    return lambda: fit(data, response, **options).summary()


def boosting(data, model=HistGradientBoostingRegressor, **options):
    x = data.drop(columns="y").to_numpy()
    return partial(model(random_state=0, **options).fit, x, data.y.to_numpy())


def draw(plot):
    figure = plot()
    figure.savefig(io.BytesIO())
    pyplot.close(figure)


def headline():
    for n, target in (5000, 1 / 3), (1_000_000, 2):
        data, shape = simulate(n), f"{n:,} × 10"
        peer = "boosting", boosting(data)
        yield Case("`y ~ s(.)` with summary", shape, summary(data), *peer, target)
    res = fit(data)
    yield Case("its `plot()`, drawn", shape, partial(draw, res.plot))
    yield Case("its `plot_effects()`, drawn", shape, partial(draw, res.plot_effects))
    yield Case("its `predict`, n new rows", shape, partial(res.predict, data))


def responses(n):
    data, shape, rng = simulate(n), f"{n:,} × 10", np.random.default_rng(1)
    x, y = data.drop(columns="y").to_numpy(), data.y.to_numpy()
    yield Case("arrays", shape, lambda: MultiIndexRegression(y, x, curves=True).fit().summary())
    two = np.tanh(x[:, 1] + x[:, 2]) * (1 + np.tanh(x[:, 4] - x[:, 5])) + rng.normal(0, 0.3, n)
    own = data.assign(y=two)
    yield Case("two directions", shape, summary(own), "boosting, two directions", boosting(own))
    own = data.assign(y=y > 1)
    peer = "boosting, classes", boosting(own, HistGradientBoostingClassifier)
    yield Case("two classes", shape, summary(own), *peer)
    own = data.assign(y=rng.poisson(np.exp(np.tanh(y))))
    peer = "boosting, Poisson", boosting(own, loss="poisson")
    yield Case("Poisson", shape, summary(own, family=sm.families.Poisson()), *peer)
    own = data.assign(y=rng.exponential(np.exp(y)), event=rng.random(n) < 0.7)
    yield Case("survival", shape, summary(own, "Surv(y, event)"))


def growth():
    data = simulate(5000)
    for p in 20, 200:
        yield Case("predictors, all curved", f"5,000 × {p}", summary(simulate(5000, p)))
    for count in 20, 200:
        own = data.assign(g=pd.Categorical(np.arange(5000) % count))
        yield Case("a factor", f"5,000 × 10, {count} levels", summary(own))
    for count in 50, 500:
        ours = summary(data, cluster=np.arange(5000) % count)
        yield Case("clusters", f"5,000 × 10, {count} clusters", ours)


def cases():
    for group in headline(), responses(5000), responses(500_000), growth():
        yield from group
