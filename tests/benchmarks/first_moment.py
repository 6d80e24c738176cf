"""Inverse regression and SIR through each interface, and the import."""

import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
from statsmodels.regression.dimred import SlicedInverseReg

from invreg import InverseRegression, SlicedInverseRegression, poly
from tests.benchmarks.harness import Case


def simulate(n, p):
    rng = np.random.default_rng(n + p)
    x = rng.standard_normal((n, p))
    y = x[:, 0] + x[:, 1] + rng.standard_normal(n) / 2
    frame = pd.DataFrame(x).add_prefix("x")
    return x, y, frame.assign(y=y), " + ".join(frame)


def sir(y, x, **options):
    return SlicedInverseRegression(y, x, n_slices=10, **options).fit()


def sir_formula(terms, frame):
    return SlicedInverseRegression.from_formula(f"y ~ {terms}", frame, n_slices=10).fit()


def inverse(y, x, degree=3):
    return InverseRegression(x, poly(y, degree)).fit()


def inverse_formula(terms, frame, basis="poly(y, 3)"):
    return InverseRegression.from_formula(f"{terms} ~ {basis}", frame).fit()


def peer(y, x):
    return SlicedInverseReg(y, x).fit(slice_n=len(y) // 10)


def peer_formula(terms, frame):
    return SlicedInverseReg.from_formula(f"y ~ 0 + {terms}", frame).fit(slice_n=len(frame) // 10)


def directions(fit, *args, **options):
    return lambda: fit(*args, **options).directions()


def summary(fit, *args, **options):
    return lambda: str(fit(*args, **options).summary())


def fits(n, p):
    x, y, frame, terms = simulate(n, p)
    shape = f"{n:,} × {p}"
    small, large = n == 200, n >= 100_000
    arrays = ("statsmodels, arrays", partial(peer, y, x), 1 if small else 15 if large else None)
    formula = ("statsmodels, formula", partial(peer_formula, terms, frame))
    formula += (3 if small else 15 if large else None,)
    ours = {
        "SIR, arrays": directions(sir, y, x),
        "inverse regression, arrays": directions(inverse, y, x),
        "SIR, formula": directions(sir_formula, terms, frame),
        "inverse regression, formula": directions(inverse_formula, terms, frame),
    }
    for work, fit in ours.items():
        if "arrays" in work or p < 500:  # patsy cannot parse 500 terms
            yield Case(work, shape, fit, *(arrays if "arrays" in work else formula))
    if n * p > 10**7:
        for work, fit in ours.items():
            yield Case(work, shape, fit, "X.T @ X", lambda: x.T @ x, 0.5)
    target = 2 if n == 10**6 else None
    yield Case("SIR with summary", shape, summary(sir, y, x), *arrays[:2], target)
    yield Case(
        "inverse regression with summary", shape, summary(inverse, y, x), *arrays[:2], target
    )


def other_inputs(n, p):
    x, y, frame, terms = simulate(n, p)
    rng = np.random.default_rng(0)

    def case(work, ours):
        return Case(work, f"{n:,} × {p}", ours, "X.T @ X", lambda: x.T @ x)

    yield case("SIR, Fortran order", directions(sir, y, np.asfortranarray(x)))
    yield case("SIR, float32", directions(sir, y, x.astype(np.float32)))
    yield case("SIR, weights", directions(sir, y, x, weights=rng.exponential(size=n)))
    yield case("SIR, 20 groups", directions(sir, y, x, groups=rng.integers(20, size=n)))
    yield case("SIR, nearly collinear", directions(sir, y, x * 1e-4 + x[:, :1]))
    gaps = frame.assign(x3=frame["x3"].mask(rng.random(n) < 0.05))
    yield case("SIR, 5% of rows incomplete", directions(sir_formula, terms, gaps))
    labels = frame.assign(g=rng.choice(list("abcdefghij"), n))
    yield case("SIR, and a text factor", directions(sir_formula, f"{terms} + g", labels))
    extra = " + ".join(f"I(x{k}**2) + exp(x{k})" for k in range(2, 7))
    yield case(
        "SIR, and 10 transformed terms", directions(sir_formula, f"{terms} + {extra}", frame)
    )
    classes = pd.Categorical(pd.qcut(y, 500, labels=False))
    yield case("SIR, 500 classes", directions(sir, classes, x))
    yield case("SIR, 500 classes, with summary", summary(sir, classes, x))
    for basis in ("bs(y, df=6)", "bs(y, df=30)"):
        yield case(basis, directions(inverse_formula, terms, frame, basis))
    yield case("bs(y, df=30), with summary", summary(inverse_formula, terms, frame, basis))
    from_arrays, from_formula = sir(y, x), inverse_formula(terms, frame)
    yield case("transform, arrays", lambda: from_arrays.transform(x, 2))
    yield case("transform, formula", lambda: from_formula.transform(frame, 2))
    yield case("predict", lambda: from_formula.predict(frame))


def start(module):
    return lambda: subprocess.run([sys.executable, "-c", f"import {module}"], check=True)


def cases():
    for n, p in [(200, 5), (10_000, 20), (100_000, 30), (1_000_000, 50), (50_000, 500)]:
        yield from fits(n, p)
    for n in (100_000, 1_000_000):
        yield from other_inputs(n, 50)
    yield Case("import invreg", "", start("invreg"), "statsmodels.api", start("statsmodels.api"), 2)
