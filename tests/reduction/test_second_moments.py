import pickle
from itertools import product

import dask
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import invreg
from invreg import DirectionalRegression, PrincipalHessianDirections, SlicedAverageVariance
from invreg.core import rows
from invreg.reduction.second_moment import pairs
from tests.fixtures import reference_cases
from tests.partitions import assert_same_fit, data, split  # noqa: F401
from tests.studies import scenarios
from tests.studies.second_moments import METHODS, draw, rejections

every_method = pytest.mark.parametrize("method", METHODS.values(), ids=list(METHODS))
sliced = pytest.mark.parametrize("model", [SlicedAverageVariance, DirectionalRegression])


def bowl(n=150, p=4, seed=0):
    """Skewed, correlated predictors, a response that curves along the first, and weights."""
    rng = np.random.default_rng(seed)
    x = rng.gamma(5, size=(n, p)) - 5
    y = x[:, 0] ** 2 / 5 + rng.normal(size=n) / 2
    return y, x @ np.triu(np.ones((p, p))), rng.exponential(size=n)


def whiten(x, w):
    x = x - np.average(x, axis=0, weights=w)
    return x @ np.linalg.inv(np.linalg.cholesky(np.cov(x.T, aweights=w, ddof=0))).T


def assert_same_answers(ours, expected, tolerance=1e-7):
    assert_allclose(ours.eigenvalues, expected.eigenvalues, rtol=tolerance)
    assert_allclose(
        ours.dimension_test("robust"), expected.dimension_test("robust"), rtol=tolerance, atol=1e-12
    )
    assert_allclose(ours.drop1("robust"), expected.drop1("robust"), rtol=tolerance, atol=1e-12)


@pytest.mark.parametrize(
    "case", reference_cases("SlicedAverageVariance", "PrincipalHessianDirections")
)
def test_matches_r(case, fit_case):
    res = fit_case(case)
    test, directions = res.dimension_test("chi2"), res.directions(2).to_numpy().T
    assert_allclose(res.eigenvalues[:3], case["eigenvalues"], rtol=1e-8)
    assert_allclose(test["statistic"][:3], case["statistic"], rtol=1e-8)
    assert test["df"][:3].tolist() == case["df"]
    signs = np.sign((directions * case["directions"]).sum(axis=1))
    assert_allclose(directions * signs[:, None], case["directions"], atol=1e-8)
    if "slice_sizes" in case:
        assert res.slice_sizes.tolist() == case["slice_sizes"]


def test_directional_regression_equals_its_pairwise_definition():
    y, x, w = bowl(90)
    z, codes, kernel = whiten(x, w), np.asarray(invreg.slices(y, 3)), 0
    for a, b in product(range(3), repeat=2):
        gaps = (z[codes == a, None] - z[codes == b]).reshape(-1, 4)
        mass = np.outer(w[codes == a], w[codes == b]).ravel() / w.sum() ** 2
        term = 2 * np.eye(4) - (gaps.T * mass) @ gaps / mass.sum()
        kernel += mass.sum() * term @ term
    values, vectors = np.linalg.eigh(kernel)
    res = DirectionalRegression(y, x, n_slices=3, weights=w).fit()
    assert_allclose(res.eigenvalues, values[::-1], rtol=1e-10)
    assert_allclose(abs(np.corrcoef(res.transform(d=1)["dir1"], z @ vectors[:, -1])[0, 1]), 1)


@every_method
def test_whole_weights_give_the_directions_of_repeated_rows(method):
    y, x, _ = bowl()
    y, counts = y > np.median(y), np.random.default_rng(1).integers(0, 4, len(y))
    ours = method(y, x, weights=counts).fit()
    expected = method(y.repeat(counts), x.repeat(counts, axis=0)).fit()
    assert_allclose(ours.eigenvalues, expected.eigenvalues, rtol=1e-9)
    assert_frame_equal(ours.directions(), expected.directions(), atol=1e-9)
    with pytest.raises(ValueError, match="unequal weights"):
        ours.dimension_test("chi2")


def test_the_sliced_sandwich_equals_a_sum_over_pairs_of_rows():
    y, x, _ = bowl()
    res = SlicedAverageVariance(y, x, n_slices=3).fit()
    n, codes = len(y), np.asarray(invreg.slices(y, 3))
    z = (x - x.mean(axis=0)) @ res._fit.subspace.vectors @ res._fit.moments.ranked_axes()
    for d in range(4):
        u = z[:, d:]
        features = (u[:, :, None] * u[:, None] - np.eye(4 - d)).reshape(n, -1)
        inner = features @ features.T / 2 * (3 * (codes[:, None] == codes) - 1)
        mean = np.trace(inner) / (n - 1)
        spread = ((inner**2).sum() - (inner.diagonal() ** 2).sum()) / n**2
        assert res.dimension_test("robust")["df"][d] == pytest.approx(mean**2 / spread)


def test_the_hessian_sandwich_equals_a_sum_over_pairs_of_rows():
    y, x, _ = bowl()
    n, z = len(y), whiten(x, None)
    room = np.eye(n) - (1 + z @ z.T) / n
    features = room @ (z[:, :, None] * z[:, None]).reshape(n, -1)
    statistic = ((room @ y @ features) ** 2).sum()
    terms = features * (room @ y / np.sqrt(room.diagonal()))[:, None]
    inner = terms @ terms.T
    scale = ((inner**2).sum() - (inner.diagonal() ** 2).sum()) / np.trace(inner)
    df = np.trace(inner) / scale
    expected = [statistic / scale, df, stats.chi2.sf(statistic / scale, df)]
    assert_allclose(
        PrincipalHessianDirections(y, x).fit().dimension_test("robust").loc[0], expected
    )


@every_method
def test_a_sample_of_the_products_stands_for_them_all(method, monkeypatch):
    y, x, _ = draw("uniform", "x1 + e/2", 6000, 22, np.random.default_rng(0))
    exact = method(y, x).fit().dimension_test("robust")
    monkeypatch.setattr(pairs, "EXACT_PRODUCTS", 0)
    monkeypatch.setattr(pairs, "_PAIRS", 100)
    sampled = method(y, x).fit().dimension_test("robust")
    assert not np.allclose(sampled["df"], exact["df"])
    assert_allclose(sampled["df"], exact["df"], rtol=0.15)
    assert_allclose(sampled["pvalue"], exact["pvalue"], atol=0.02)


@every_method
@pytest.mark.parametrize(
    ("predictors", "response", "d"),
    [("multivariate t", "e", 0), ("exponential", "x1² + e/2", 1), ("weighted", "x1² + e/2", 1)],
)
def test_level(method, predictors, response, d):
    name = next(name for name in METHODS if METHODS[name] is method)
    # Three standard errors above 5%. The chi-square test rejects most of the first case's runs.
    assert rejections(name, predictors, response, d, 200, 5, 150)[0] < 10.5


@every_method
def test_finds_symmetric_dependence_in_heavy_tails(method):
    rng = np.random.default_rng(0)
    fits = [method(*draw("independent t", "x1² + e/2", 1000, 5, rng)[:2]).fit() for _ in range(40)]
    assert np.mean([res.rank == 1 for res in fits]) >= 0.85
    assert np.median([abs(res.directions(1).iloc[0, 0]) for res in fits]) > 0.95


@every_method
def test_predictors_and_permutations(method):
    y, x, _ = draw("normal", "x1² + e/2", 400, 5, np.random.default_rng(0))
    res = method(y, x).fit()
    assert res.drop1("robust")["pvalue"].lt(0.005).tolist() == [True, False, False, False, False]
    permuted = res.dimension_test("permutation", n_resamples=99, rng=0)["pvalue"]
    assert permuted[0] == 0.01
    assert permuted[1] == pytest.approx(res.dimension_test("robust")["pvalue"][1], abs=0.25)


def test_directional_regression_counts_a_second_trend():
    samples = [scenarios.draw("rational", 400, 6, seed) for seed in range(20)]
    assert np.mean([DirectionalRegression(s.y, s.x).fit().rank == 2 for s in samples]) > 0.7


def test_hessian_tests_see_a_predictor_that_acts_only_in_a_product():
    y, x, _ = draw("normal", "x1 x2 + e/2", 400, 4, np.random.default_rng(0))
    final, trail = PrincipalHessianDirections(y, x).fit().backward_elimination("robust", alpha=0.01)
    assert (list(final.directions().index), trail["df"].tolist()) == (["x1", "x2"], [4, 3])


@sliced
def test_finds_a_small_class_that_lies_far_away(model):
    x = np.random.default_rng(0).normal(size=(200, 4))
    x[:8, 0] += 10
    assert model(np.arange(200) < 8, x).fit().rank == 1


@sliced
def test_a_small_class_alone_is_no_signal(model):
    samples = np.random.default_rng(0).exponential(size=(150, 200, 4))
    assert np.mean([model(np.arange(200) < 6, x).fit().rank > 0 for x in samples]) < 0.08


@every_method
@given(seed=st.integers(0, 10**6), weighted=st.booleans())
def test_order_units_and_offsets_do_not_matter(method, seed, weighted):
    y, x, w = bowl(80, 3, seed)
    rng, w = np.random.default_rng(seed), w if weighted else np.ones(80)
    order, units = rng.permutation(80), rng.choice([-1, 1], 3) * 10.0 ** rng.uniform(-6, 6, 3)
    moved = method(y[order], ((x + 1e4) * units)[order], weights=7 * w[order]).fit()
    assert_same_answers(moved, method(y, x, weights=w).fit(), 1e-6)


@every_method
def test_blocks_and_conditioning_do_not_matter(method, monkeypatch):
    y, x, w = bowl()
    expected = method(y, x, weights=w).fit()
    monkeypatch.setattr(rows, "block_size", lambda width: 17)
    assert_same_answers(method(y, x, weights=w).fit(), expected)
    x[:, 3] = x[:, 2] + 1e-6 * x[:, 3]
    ours = method(y, x, weights=w).fit()
    assert_allclose(ours.eigenvalues, expected.eigenvalues, rtol=1e-7)
    assert_allclose(ours.dimension_test("robust"), expected.dimension_test("robust"), rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "formula", "options"),
    [
        (SlicedAverageVariance, "y ~ a + b + c + kind", {"weights": "w"}),
        (DirectionalRegression, "label ~ a + b + c", {}),
        (PrincipalHessianDirections, "y ~ a + b + c + g", {"weights": "w"}),
        (PrincipalHessianDirections, "I(y > 0) ~ a + b + c", {"residuals": False}),
    ],
)
def test_dask_equals_memory(data, model, formula, options):  # noqa: F811
    expected = model.from_formula(formula, data, **options).fit()
    with dask.config.set(scheduler="synchronous"):
        ours = model.from_formula(formula, split(data), **options).fit()
        assert_same_fit(ours, expected)
        assert_frame_equal(ours.drop1("robust"), expected.drop1("robust"), rtol=1e-8)


@pytest.mark.parametrize(
    "model", [SlicedAverageVariance, DirectionalRegression, PrincipalHessianDirections]
)
def test_formulas_saving_and_the_shared_analysis(model, shells):
    res = model.from_formula("M ~ L + W + S", shells).fit()
    assert_same_answers(res, model(shells["M"], shells[["L", "W", "S"]]).fit())
    assert res.predict_response(shells, d=1).corr(shells["M"]) > 0
    assert res.bootstrap(1, n_resamples=20, rng=0).bse.shape == (3, 1)
    assert len(res.plot_inverse().axes) == 3
    summary, table = str(res.summary()), res.dimension_test("robust")
    res.remove_data()
    loaded = pickle.loads(pickle.dumps(res))
    assert str(loaded.summary()) == summary
    assert_frame_equal(loaded.dimension_test("robust"), table)


@every_method
def test_a_collinear_predictor_is_set_aside(method):
    y, x, _ = bowl()
    with pytest.warns(invreg.CollinearityWarning, match="x3"):
        res = method(y, np.insert(x, 2, x[:, 0] - x[:, 1], axis=1)).fit()
    assert_allclose(
        res.dimension_test("robust"), method(y, x).fit().dimension_test("robust"), rtol=1e-7
    )
    assert not res.directions().loc["x3"].any()


@every_method
def test_one_predictor_and_binary_predictors(method):
    y, x, _ = bowl()
    assert method(y, x[:, 0]).fit().rank == 1
    balanced = np.array(list(product([0.0, 1.0], repeat=3)) * 15)
    table = method(y[:120], balanced).fit().dimension_test("robust")
    assert table["pvalue"].between(0.01, 1).all()


@sliced
def test_slices_too_small_for_a_covariance(model):
    y, x, _ = bowl()
    with pytest.raises(ValueError, match=r"has 3 rows.*at least 5\. Use a smaller n_slices"):
        model(y, x, n_slices=50).fit()
    kind = pd.Series(["rare"] + ["a", "b"] * 74 + ["a"], name="kind")
    with pytest.raises(ValueError, match=r"class 'rare' of 'kind' has 1 row,.*Merge or drop"):
        model(kind, x).fit()


@sliced
def test_the_default_takes_fewer_slices_where_ties_leave_a_small_one(model):
    counts = np.repeat([0, 1, 2, 3], [60, 50, 38, 2])
    assert model(counts, bowl()[1]).fit().slice_sizes.tolist() == [60, 50, 40]


def test_hessian_refusals():
    y, x, _ = bowl()
    for response, message in [
        (x @ [1, 2, 3, 4] + 5, "exact linear function"),
        (np.full(150, 0.1), "is constant"),
        (np.array(["a", "b", "c"] * 50), "one numeric response"),
        (np.column_stack([y, y**2]), "one numeric response"),
    ]:
        with pytest.raises(ValueError, match=message):
            PrincipalHessianDirections(response, x).fit()
    with pytest.raises(ValueError, match="too few rows"):
        PrincipalHessianDirections(y[:6], x[:6]).fit()
    with pytest.raises(TypeError, match="True or False"):
        PrincipalHessianDirections(y, x, residuals="no")


def test_a_large_useless_factor_adds_no_hessian_direction():
    """Its products are too many to take all, and only those with the other predictors vary."""
    ranks = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.normal(size=(2000, 3)), columns=["a", "b", "c"])
        table["y"], table["g"] = (table.a + rng.normal(size=2000) / 2) ** 2, np.arange(2000) % 80
        res = PrincipalHessianDirections.from_formula("y ~ a + b + c + C(g)", table).fit()
        ranks.append(res.rank)
    assert ranks.count(1) >= 6
