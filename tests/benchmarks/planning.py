"""The rows of docs/performance.md: what a user needs in order to plan an analysis."""

from functools import partial

from sklearn.linear_model import LassoCV
from statsmodels.regression import dimred

import invreg
from tests.benchmarks import analysis, extremes, first_moment, forward, partial_linear, wide
from tests.benchmarks.first_moment import directions, inverse, simulate, sir, summary
from tests.benchmarks.harness import Case
from tests.benchmarks.second_moments import fit, peer_fit


def small():
    *_, frame, terms = simulate(200, 5)
    peer = "statsmodels SIR", partial(first_moment.peer_formula, terms, frame)
    fitted = partial(first_moment.sir_formula, terms, frame)
    yield Case("SIR, formula", "200 × 5", directions(fitted), *peer, 3)
    yield Case("SIR with summary", "200 × 5", summary(fitted))
    *_, frame, terms = simulate(10_000, 20)
    shape, fitted = "10,000 × 20", partial(first_moment.inverse_formula, terms, frame)
    yield Case("inverse regression with summary", shape, summary(fitted))
    yield Case("a fit and `drop1`", shape, lambda: fitted().drop1())
    yield Case("a fit and `backward_elimination`", shape, lambda: fitted().backward_elimination())
    yield Case("`bootstrap`, 999 resamples", shape, partial(fitted().bootstrap, 1, rng=0))


def many_rows():
    x, y, frame, terms = simulate(1_000_000, 50)
    shape, peer = "1,000,000 × 50", ("statsmodels SIR", partial(first_moment.peer, y, x))
    yield Case("SIR, arrays", shape, directions(sir, y, x), *peer, 15)
    ours = directions(first_moment.inverse_formula, terms, frame)
    yield Case("inverse regression, formula", shape, ours, "`X.T @ X`", lambda: x.T @ x)
    yield Case("SIR with summary, rank 1", shape, summary(sir, y, x), *peer, 2)
    ours = summary(sir, extremes.two_directions(x), x)
    yield Case("SIR with summary, rank 2 confirmed", shape, ours, *peer, 1)
    for name, model, theirs in [
        ("SAVE", invreg.SlicedAverageVariance, dimred.SlicedAverageVarianceEstimation),
        ("pHd", invreg.PrincipalHessianDirections, dimred.PrincipalHessianDirections),
    ]:
        beside = f"statsmodels {name}", partial(peer_fit, theirs, len(y), y**2, x)
        yield Case(f"{name} with summary", shape, summary(fit, model, y**2, x), *beside)
    yield Case("a fit and `drop1`", shape, lambda: sir(y, x).drop1())
    for work, ours in analysis.work(sir(y, x), x):
        yield Case(work, shape, ours)


def many_predictors():
    x, y, *_ = simulate(50_000, 500)
    peer = "statsmodels SIR", partial(first_moment.peer, y, x)
    yield Case("SIR, arrays", "50,000 × 500", directions(sir, y, x), *peer)
    yield Case("inverse regression with summary", "50,000 × 500", summary(inverse, y, x), *peer, 2)
    res = fit(invreg.DirectionalRegression, y[:5000] ** 2, x[:5000])
    yield Case("`bootstrap` of directional regression", "5,000 × 500", partial(res.bootstrap, 1))
    x, y, *_ = simulate(200, 20_000)
    shape = "200 × 20,000"
    yield Case("diagonal errors, d chosen", shape, partial(wide.structured, x, y, "diagonal"))
    ours, peer = partial(wide.regularized, x, y, "lasso"), partial(LassoCV().fit, x, y)
    yield Case("sparse SIR", shape, ours, "`LassoCV`", peer)


def curves():
    data = partial_linear.simulate(300_000)
    ours = partial(partial_linear.from_formula, data, 50)
    peer = "pyfixest, one fit", partial_linear.pyfixest_fit(data, 50), 10
    yield Case("`PartialLinearAV` and a 101-frame path", "300,000 × 6", ours, *peer)
    for case in partial_linear.band_cases(data):
        if case.peer_name.startswith("bins") or "absorbing" in case.work:
            case.work = case.work.replace("PartialLinearAV", "`PartialLinearAV`")
            yield case


def cases():
    for group in small, forward.headline, many_rows, many_predictors, curves:
        yield from group()
