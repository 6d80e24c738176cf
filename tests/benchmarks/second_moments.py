"""SAVE, pHd and directional regression, and the choice of a basis."""

from functools import partial

from statsmodels.regression import dimred

import invreg
from invreg import DirectionalRegression, PrincipalHessianDirections, SlicedAverageVariance
from tests.benchmarks.first_moment import simulate
from tests.benchmarks.harness import Case

PEERS = {
    "SAVE": (SlicedAverageVariance, dimred.SlicedAverageVarianceEstimation),
    "pHd": (PrincipalHessianDirections, dimred.PrincipalHessianDirections),
}


def fit(model, y, x):
    return model(y, x).fit()


def directions(build, *arguments):
    return build(*arguments).fit().directions()


def peer_fit(build, n, *arguments):
    """Each of the two reads its own keyword: five slices, or the residuals."""
    return build(*arguments).fit(slice_n=n // 5, resid=True)


def then(method, model, y, x):
    return getattr(fit(model, y, x), method)()


def separate(y, x):
    columns = [[0, 1, 2]] * 2 + [[0]] * (x.shape[1] - 2)
    return invreg.SeparateInverseRegression(x, invreg.poly(y, 3), columns).fit().summary()


def cases():
    for n, p, targets in [(200, 5, (1, 3)), (100_000, 30, (8, 8)), (1_000_000, 50, (8, 8))]:
        x, y, frame, terms = simulate(n, p)
        shape = f"{n:,} × {p}"
        for name, (model, peer) in PEERS.items():
            ours, theirs = partial(directions, model, y, x), partial(peer_fit, peer, n, y, x)
            yield Case(f"{name}, arrays", shape, ours, f"statsmodels {name}", theirs, targets[0])
            ours = partial(directions, model.from_formula, f"y ~ {terms}", frame)
            theirs = partial(peer_fit, peer.from_formula, n, f"y ~ 0 + {terms}", frame)
            label = f"statsmodels {name}, formula"
            yield Case(f"{name}, formula", shape, ours, label, theirs, targets[1])
        yield Case("DR, arrays", shape, partial(directions, DirectionalRegression, y, x))
        for name, (model, _) in PEERS.items():
            yield Case(f"{name} and summary", shape, partial(then, "summary", model, y, x))
            if n < 1_000_000:
                yield Case(f"{name} and drop1", shape, partial(then, "drop1", model, y, x))
        yield Case("separate bases and summary", shape, partial(separate, y, x))
        if n < 1_000_000:
            compare = partial(then, "compare_bases", invreg.SlicedInverseRegression, y, x)
            yield Case("SIR and compare_bases, 9 bases", shape, compare)
