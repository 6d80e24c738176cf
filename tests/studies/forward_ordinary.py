"""MultiIndexRegression on simulated rows for which an ordinary or an additive model is true.

Each function measures one sample, for ``python -m tests.studies.forward``, which runs them.
"""

import numpy as np
import statsmodels.api as sm
from scipy import stats

from invreg import MultiIndexRegression

# Rows, predictors, and the slope along the first two, which gives the ordinary test some power.
DESIGNS = {
    "30 rows": (30, 10, 1.0),
    "weak": (200, 8, 0.17),
    "rare events": (1000, 5, 0.6),
    "counts": (150, 5, 0.15),
    "12 clusters": (240, 4, 0.25),
}


def _draw(name, signal, rng):
    """Return the response, the predictors, and the model's options."""
    n, p, slope = DESIGNS[name]
    x, noise = rng.standard_normal((n, p)), rng.standard_normal(n)
    options = {}
    if name == "12 clusters":
        options["cluster"] = np.arange(n) % 12
        x = 0.85 * x + 0.5 * rng.standard_normal((12, p))[options["cluster"]]
        noise += 0.5 * rng.standard_normal(12)[options["cluster"]]
    eta = signal * slope * (x[:, 0] + x[:, 1] / 2)
    if name == "rare events":
        return 1.0 * (rng.logistic(size=n) < eta - 4.3), x, {"family": sm.families.Binomial()}
    if name == "counts":
        return rng.poisson(np.exp(0.5 + eta)), x, {"family": sm.families.Poisson()}
    return eta + noise, x, options


def _ordinary(y, x, family=None, cluster=None):
    """The p-values of all slopes and of the first: F and t, the GLM's, or the jackknife's."""
    x = sm.add_constant(x)
    if family is not None:
        res = sm.GLM(y, x, family).fit()
        return stats.chi2.sf(res.null_deviance - res.deviance, res.df_model), res.pvalues[1]
    res = sm.OLS(y, x).fit()
    if cluster is None:
        return res.f_pvalue, res.pvalues[1]
    count, p, slopes = cluster.max() + 1, x.shape[1] - 1, res.params[1:]
    left = [np.linalg.lstsq(x[cluster != g], y[cluster != g])[0][1:] for g in range(count)]
    covariance = (count - 1) * np.cov(np.transpose(left), ddof=0)
    hotelling = slopes @ np.linalg.solve(covariance, slopes) * (count - p) / (count - 1) / p
    t = slopes[0] / covariance[0, 0] ** 0.5
    return stats.f.sf(hotelling, p, count - p), 2 * stats.t.sf(abs(t), count - 1)


def power(name, signal, rng):
    """Rejections of d = 0 and of the first term. With no signal they are the levels."""
    y, x, options = _draw(name, signal == "signal", rng)
    res, ordinary = MultiIndexRegression(y, x, **options).fit(), _ordinary(y, x, **options)
    return {
        "d > 0": res.dimension > 0,
        "ordinary d > 0": ordinary[0] < 0.05,
        "term": res.drop1().pvalue.iloc[0] < 0.05,
        "ordinary term": ordinary[1] < 0.05,
    }


def additive(size, terms, rng):
    """Five curves add up. A sixth predictor follows one of them, and is useless."""
    x = rng.standard_normal((int(size), 6))
    a, b, c, d, e, _ = x.T
    curves = np.array([a**2, np.sin(2 * b), np.exp(c / 2), abs(d), np.tanh(2 * e)])
    curves /= curves.std(axis=1, keepdims=True)
    x[:, 5] = curves[rng.integers(5)] + x[:, 5] / 2
    y = curves.sum(axis=0) + rng.standard_normal(len(x))
    res = MultiIndexRegression(y, x, curves=terms == "curves").fit()
    return {"d = 1": res.dimension == 1, "follower": res.drop1().pvalue.iloc[5] < 0.05}
