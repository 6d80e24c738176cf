"""The partially linear model, its paths and its pictures."""

import io
import warnings
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyfixest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import invreg
from invreg import PartialLinearAV
from tests.benchmarks.harness import Case

LINEAR = ["x1", "x2", "x3", "x4", "x5"]
RIGHT = " + ".join(LINEAR)


def simulate(n):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({name: rng.normal(size=n) for name in [*LINEAR, "w"]})
    data["z"] = rng.uniform(0, 10, n)
    data["w"] += np.cos(data.z)
    data["y"] = np.sin(data.z) + data[[*LINEAR, "w"]].sum(axis=1) + rng.normal(size=n)
    return data


def fit(data, count, cov_type="nonrobust"):
    formula = f"y ~ {RIGHT} + partition(z, {count})"
    return PartialLinearAV.from_formula(formula, data, added="w").fit(cov_type)


def frames(results):
    path = results.ares_path()
    return path.levels, path.slopes, path.params


def from_formula(data, count, cov_type="nonrobust"):
    return frames(fit(data, count, cov_type))


def from_arrays(y, x, z, w):
    return frames(PartialLinearAV(y, x, z=z, partition=50, added=w).fit())


def pyfixest_fit(data, count):
    """One fit of the same model. Its subsets and centred z are made beforehand, and not timed."""
    data = data.assign(g=pd.qcut(data.z, count, labels=False))
    data["zc"] = data.z - data.groupby("g").z.transform("mean")

    def run():
        with warnings.catch_warnings(action="ignore"):
            return pyfixest.feols(f"y ~ i(g, zc) + {RIGHT} + w | g", data, vcov="iid")

    np.testing.assert_allclose(run().coef()["w"], fit(data, count).params["w"], rtol=1e-6)
    return run


def drawn(draw):
    def run():
        draw().savefig(io.BytesIO(), format="png")
        plt.close("all")

    return run


def cases():
    work = "PartialLinearAV and a 101-frame path"
    for n, count, target in ((200, 7, None), (100_000, 50, 10), (300_000, 50, 10)):
        data = simulate(n)
        shape, peer = f"{n:,} × 6, {count} subsets", pyfixest_fit(data, count)
        ours = partial(from_formula, data, count)
        yield Case(f"{work}, formula", shape, ours, "pyfixest, one fit", peer, target)
    arrays = [np.ascontiguousarray(data[names]) for names in ("y", LINEAR, "z", "w")]
    yield Case(
        f"{work}, arrays", shape, partial(from_arrays, *arrays), "pyfixest, one fit", peer, 10
    )
    yield Case(f"{work}, HC3", shape, partial(from_formula, data, 50, "HC3"))
    for count, label in ((10, "10 subsets"), (5000, "5,000 subsets"), (None, "subsets by GCV")):
        yield Case(f"{work}, formula", f"300,000 × 6, {label}", partial(from_formula, data, count))
    large = simulate(3_000_000)
    yield Case(f"{work}, formula", "3,000,000 × 6, 50 subsets", partial(from_formula, large, 50))

    results = fit(data, 50)
    path = results.ares_path()
    for name, run in {
        "summary": lambda: str(results.summary()),
        "predict": lambda: results.predict(data),
        "compare_partitions, 3": lambda: results.compare_partitions(plot=False),
        "plot with residuals": drawn(lambda: results.plot(residuals=True)),
        "plot_comparison": drawn(results.plot_comparison),
        "path.plot with residuals": drawn(lambda: path.plot(residuals=True)),
        "path.to_html with residuals": lambda: path.to_html(residuals=True),
    }.items():
        yield Case(f"PartialLinearAV {name}", shape, run)

    ols = smf.ols(f"y ~ {RIGHT}", data).fit()
    yield Case(
        "ares_path of OLS results, 101 frames",
        "300,000 × 6",
        lambda: invreg.ares_path(ols, "w").params,
        "statsmodels ols, one fit",
        lambda: smf.ols(f"y ~ {RIGHT} + w", data).fit(),
    )
    binary = data[:10_000].assign(y=lambda table: (table.y > 0) * 1.0)
    glm = smf.glm(f"y ~ {RIGHT}", binary, family=sm.families.Binomial()).fit()
    yield Case(
        "ares_path of GLM results, 101 frames",
        "10,000 × 6",
        lambda: invreg.ares_path(glm, "w").params,
    )
