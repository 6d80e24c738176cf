"""The partially linear model, its paths and its pictures."""

import contextlib
import io
import warnings
from functools import partial

import binsreg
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


def fit(data, count, cov_type="robust"):
    formula = f"y ~ {RIGHT} + partition(z, {count})"
    return PartialLinearAV.from_formula(formula, data, added="w").fit(cov_type)


def frames(results):
    path = results.ares_path()
    return path.levels, path.slopes, path.params


def from_formula(data, count, cov_type="robust"):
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

    np.testing.assert_allclose(run().coef()["w"], fit(data, count).lines.params["w"], rtol=1e-6)
    return run


def with_band(data, left="y", **options):
    formula = f"{left} ~ {RIGHT} + w + partition(z)"
    return PartialLinearAV.from_formula(formula, data, **options).fit().band()


def binned(function, data, left="y", **options):
    """binsreg's default call, with its band and without its picture."""
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        return function(data[left], data.z, w=data[[*LINEAR, "w"]], cb=True, noplot=True, **options)


def band_cases(data):
    rng, shape = np.random.default_rng(1), f"{len(data):,} × 6"
    data = data.assign(event=1.0 * (data.y > 0), firm=rng.integers(100_000, size=len(data)))
    work, peer = "PartialLinearAV with its band", partial(binned, binsreg.binsreg, data)
    yield Case(work, shape, partial(with_band, data), "binsreg", peer, 5)
    ours = partial(with_band, data, "event", family=sm.families.Binomial())
    peer = partial(binned, binsreg.binsglm, data, "event", dist="Binomial")
    yield Case(f"{work}, logistic", shape, ours, "binsglm", peer, 20)
    yield Case(
        f"{work}, absorbing", f"{shape}, 100,000 levels", partial(with_band, data, absorb="firm")
    )
    yield Case(
        f"{work}, clustered",
        f"{shape}, 1,000 clusters",
        partial(with_band, data, cluster=data.firm % 1000),
    )
    yield Case(
        f"{work}, by groups", f"{shape}, 5 groups", partial(with_band, data, by=data.firm % 5)
    )

    def factor(cov_type):
        formula = "y ~ x1 + C(firm % 1000) + partition(z, 10)"
        return PartialLinearAV.from_formula(formula, data[:50_000]).fit(cov_type).bse

    ours, peer = partial(factor, "HC3"), partial(factor, "nonrobust")
    yield Case(
        "PartialLinearAV, HC3", "50,000 rows, 1,000 levels", ours, "the classical fit", peer, 1 / 3
    )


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
    for count, label in ((10, "10 subsets"), (5000, "5,000 subsets"), (None, "subsets chosen")):
        yield Case(f"{work}, formula", f"300,000 × 6, {label}", partial(from_formula, data, count))
    yield from band_cases(data)
    large = simulate(3_000_000)
    yield Case(f"{work}, formula", "3,000,000 × 6, 50 subsets", partial(from_formula, large, 50))

    results = fit(data, 50)
    path = results.ares_path()
    for name, run in {
        "fit and summary": lambda: str(fit(data, 50).summary()),
        "shape_test": lambda: results.shape_test("convex"),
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
