"""Simulated data, and the model written out in full for statsmodels."""

import numpy as np
import pandas as pd
import patsy
import statsmodels.api as sm
from scipy.interpolate import BSpline

import invreg

BREAKS = [2, 4.5, 7]
CUT = f"partition(z, breaks={BREAKS})"


def simulate(n=150, seed=0):
    rng = np.random.default_rng(seed)
    z = rng.uniform(0, 10, n)
    data = pd.DataFrame({"z": z, "x": rng.normal(5, size=n) + z / 3, "v": rng.normal(size=n)})
    data["w"] = np.cos(z) + rng.normal(size=n)
    data["g"] = rng.choice(list("abc"), n)
    data["case"] = rng.exponential(size=n) + 0.05
    noise = rng.normal(size=n) * (0.3 + z / 8)
    data["y"] = 20 + 3 * np.sin(z) + data.x + data.w + (data.g == "b") + noise
    return data


def fit(formula, data, cov_type="nonrobust", **options):
    return invreg.PartialLinearAV.from_formula(formula, data, **options).fit(cov_type)


def dense(data, terms, breaks=BREAKS, weights=None):
    """The columns a0, a1, ... of D_a and b0, b1, ... of Z_b, and then the linear terms."""
    weights = np.ones(len(data)) if weights is None else np.asarray(weights)
    subset = pd.cut(data.z, [-np.inf, *breaks, np.inf], labels=False)
    levels, slopes = {}, {}
    for at in range(len(breaks) + 1):
        inside = subset == at
        levels[f"a{at}"] = inside * 1.0
        if data.z[inside].nunique() > 1:
            slopes[f"b{at}"] = inside * (data.z - np.average(data.z, weights=weights * inside))
    linear = patsy.dmatrix(terms or "1", data, return_type="dataframe").iloc[:, 1:]
    return pd.concat([pd.DataFrame(levels | slopes), linear], axis=1)


def dense_fit(data, terms, breaks=BREAKS, weights=None, cov_type="nonrobust", y=None):
    design = dense(data, terms, breaks, weights)
    y = data.y if y is None else y
    return sm.WLS(y, design, weights=1.0 if weights is None else weights).fit(cov_type=cov_type)


def close(ours, theirs, rtol=1e-8, atol=1e-10):
    np.testing.assert_allclose(np.asarray(ours, float), np.asarray(theirs, float), rtol, atol)


def marks(ax, name):
    """The coordinates of one layer of a picture."""
    (artist,) = ax.findobj(lambda artist: artist.get_gid() == name)
    read = {"curve": "get_xydata", "smooth": "get_xydata", "points": "get_offsets"}.get(
        name, "get_segments"
    )
    return np.array(getattr(artist, read)())


def spline_of(results):
    return results._fits.end.spline.fitted()


def b_splines(results, z, group=0):
    """scipy's B-splines on the knots that a fit chose."""
    spline = spline_of(results).groups[group].space
    knots = np.pad(spline.edges, spline.degree, "edge")
    return BSpline.design_matrix(np.asarray(z, float), knots, spline.degree, True).toarray()
