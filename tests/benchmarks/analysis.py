"""Diagnostics, prediction and pictures, each beside the fit that it starts from."""

from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib import pyplot

from invreg import SlicedAverageVariance, SlicedInverseRegression
from tests.benchmarks.first_moment import inverse_formula, peer, simulate, sir
from tests.benchmarks.harness import Case


def fresh(results):
    """The same fit with its dimension, and with nothing else that it has worked out."""
    return type(results)(replace(results._fit, rules={}))


def drawn(picture):
    fig = picture()
    fig.canvas.draw()
    pyplot.close(fig)


def work(res, new):
    yield "`bootstrap`, 999 resamples", lambda: res.bootstrap(1, rng=0).conf_int()
    yield "`get_influence`", lambda: res.get_influence(1)
    yield "`predict_response`, first call, n new rows", lambda: fresh(res).predict_response(new, 1)


def cases():
    for n, p in (200, 5), (10_000, 20), (1_000_000, 50):
        x, y, frame, terms = simulate(n, p)
        shape, sliced, formula = f"{n:,} × {p}", sir(y, x), inverse_formula(terms, frame)
        beside = {"peer_name": "statsmodels SIR fit", "peer": partial(peer, y, x)}
        for label, res, new in ("SIR, arrays", sliced, x), ("cubic, formula", formula, frame):
            for name, function in work(res, new):
                yield Case(f"{name}: {label}", shape, function, **beside)
        yield Case("`linearity_test`", shape, lambda r=sliced: fresh(r).linearity_test(), **beside)
        yield Case("`power_transform`", shape, sliced.power_transform, **beside)
        if n > 10_000:
            for name in (
                "plot",
                "plot_inverse",
                "plot_scatter_matrix",
                "plot_eigenvalues",
                "plot_linearity",
            ):
                yield Case(f"`{name}`, drawn", shape, partial(drawn, getattr(formula, name)))
    x, y, *_ = simulate(100_000, 20)
    classes = np.array([f"class {k}" for k in range(500)])[y.argsort().argsort() // 200]
    for label, model in (
        ("SAVE", SlicedAverageVariance(y, x)),
        ("500 classes", SlicedInverseRegression(classes, x)),
    ):
        for name, function in work(model.fit(), x):
            yield Case(f"{name}: {label}", "100,000 × 20", function)
