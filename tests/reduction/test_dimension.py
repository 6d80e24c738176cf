import itertools
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

from invreg import InverseRegression, SlicedInverseRegression, poly, slices
from invreg.core import rows
from tests.studies.scenarios import draw


def fit(sample, basis="poly", **options):
    basis = poly(sample.y, 3) if basis == "poly" else slices(sample.y, 8)
    return InverseRegression(sample.x, basis, weights=sample.weights, **options).fit()


def rare_class(rng, n, shift, p=4):
    x = rng.normal(size=(n, p))
    x[:3, 0] += shift
    return x, np.where(np.arange(n) < 3, "rare", rng.choice(["a", "b"], n))


def slow_robust_test(x, f, weights, groups, d):
    """The test as the manual states it, with n × n matrices."""
    root = np.sqrt(weights)[:, None]
    intercepts = np.linalg.qr(root * pd.get_dummies(groups).to_numpy(float))[0]

    def orthonormal(columns):
        left, sizes, _ = np.linalg.svd(columns - intercepts @ (intercepts.T @ columns), False)
        return left[:, sizes > 1e-9]

    a, b = orthonormal(root * x), orthonormal(root * f)
    hat = a @ a.T
    b = b @ np.linalg.eigh(b.T @ (hat - np.diag(hat.diagonal())) @ b)[1][:, ::-1]
    signal = np.linalg.qr(hat @ b[:, :d])[0]
    left, right = hat - signal @ signal.T, b[:, d:] @ b[:, d:].T
    h = (np.hstack([intercepts, b[:, :d]]) ** 2).sum(axis=1)
    pooled = h @ left.diagonal() / (h @ (1 - h))
    variances = (left.diagonal() - h * (1 - h) * pooled) / (1 - h) ** 2
    pairs = left * right
    t1 = max(variances @ right.diagonal(), np.trace(pairs))
    t2 = (pairs**2).sum() - (pairs.diagonal() ** 2).sum()
    statistic, df = pairs.sum() * t1 / t2, t1**2 / t2
    return statistic, df, stats.chi2.sf(statistic, df)


@pytest.mark.parametrize("sliced", [False, True])
@pytest.mark.parametrize("name", ["heavy", "weighted"])
@pytest.mark.parametrize("n_groups", [1, 2])
def test_robust_against_a_slow_twin(sliced, name, n_groups, monkeypatch):
    monkeypatch.setattr(rows, "block_size", lambda width: 37)
    sample, groups = draw(name, 240, 4, 0), np.arange(240) % n_groups
    weights = np.ones(240) if sample.weights is None else sample.weights
    options = {"weights": weights} | ({"groups": groups} if n_groups > 1 else {})
    if sliced:
        classes = np.digitize(sample.y, [-1, -0.3, 0.3, 1])
        res, f = SlicedInverseRegression(classes, sample.x, **options).fit(), np.eye(5)[classes]
    else:
        f = np.asarray(poly(sample.y, 3))
        res = InverseRegression(sample.x, f, **options).fit()
    f = np.hstack([f * (groups == group)[:, None] for group in range(n_groups)])
    table = res.dimension_test("robust")
    expected = [slow_robust_test(sample.x, f, weights, groups, d) for d in table.index]
    assert_allclose(table, expected, rtol=1e-7)


def test_the_mussels_need_two_dimensions_raw_and_one_transformed(mussels):
    for predictors, d in [("L + W + S", 2), ("L + I(W**.5) + I(S**.25)", 1)]:
        res = InverseRegression.from_formula(f"{predictors} ~ poly(M, 2)", mussels).fit()
        assert res.rank == res.select_dimension("permutation", rng=0) == d


@pytest.mark.parametrize(
    ("name", "n", "p"), [("fan", 100, 10), ("heavy", 400, 10), ("weighted", 60, 4)]
)
def test_level_where_the_classical_test_fails(name, n, p):
    rng = np.random.default_rng(0)
    pvalues = np.array([fit(draw(name, n, p, rng))._fit.tests.pvalue(1) for _ in range(600)])
    assert 0.02 < np.mean(pvalues <= 0.05) < 0.08
    assert 0.4 < np.mean(pvalues <= 0.5) < 0.6


def test_permutation_holds_its_level_under_heavy_tails():
    rng = np.random.default_rng(0)
    fits = (fit(draw("heavy", 150, 6, rng)) for _ in range(300))
    pvalues = np.array([res._fit.permutation_test(1, 39, rng)[2] for res in fits])
    assert 0.015 < np.mean(pvalues <= 0.05) < 0.09


@pytest.mark.parametrize(("name", "count"), [("linear", 5), ("weighted", 5), ("linear", 40)])
def test_permutation_agrees_with_robust_in_a_large_sample(name, count):
    sample = draw(name, 1500, 3, 1)
    options = {"n_slices": count, "weights": sample.weights, "groups": np.arange(1500) % 2}
    res = SlicedInverseRegression(sample.y, sample.x, **options).fit()
    table = res.dimension_test("permutation", n_resamples=599, rng=2)
    assert_allclose(table, res.dimension_test("robust"), atol=0.07)
    assert table["pvalue"][0] == 1 / 600


def test_permutation_repeats_for_the_same_rng():
    res = fit(draw("linear", 80, 4, 0))
    first, again, other = (res.dimension_test("permutation", rng=seed) for seed in (1, 1, 2))
    assert_frame_equal(first, again, check_exact=True)
    assert not first.equals(other)


@pytest.mark.parametrize(("n", "p"), [(12, 3), (30, 20)])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_plain_signal_in_a_small_sample_is_found(n, p, weighted):
    rng = np.random.default_rng(0)
    for _ in range(10):
        x, weights = rng.normal(size=(n, p)), rng.uniform(1, 3, n) if weighted else None
        y = x[:, 0] + x[:, 1] + rng.normal(size=n) / 20
        res = InverseRegression(x, poly(y, 3), weights=weights).fit()
        assert res.rank >= 1
    assert res.select_dimension("permutation", n_resamples=199, rng=0) >= 1


@pytest.mark.parametrize("n", [150, 20_000])
@pytest.mark.parametrize("dummies", [False, True])
def test_a_rare_class_far_away_is_found_and_one_nearby_is_not(n, dummies):
    rng = np.random.default_rng(0)

    def found(shift):
        x, labels = rare_class(rng, n, shift)
        basis = pd.get_dummies(labels).to_numpy(float) if dummies else labels
        return InverseRegression(x, basis).fit().rank > 0

    assert all(found(10) for _ in range(5))
    assert sum(found(0) for _ in range(20)) <= 4


@pytest.mark.parametrize("weights", [None, np.array([1, 3, 1, 2, 5, 1, 2.0])])
@pytest.mark.parametrize("groups", [None, np.array([0, 1, 0, 1, 0, 1, 0])])
def test_a_small_sample_against_every_permutation(weights, groups):
    x, y = np.random.default_rng(3).normal(size=(7, 2)), np.arange(7.0)
    root = np.sqrt(np.ones(7) if weights is None else weights)[:, None]
    strata = np.zeros(7, int) if groups is None else groups
    intercepts = root * pd.get_dummies(strata).to_numpy(float)
    orders = np.array(list(itertools.permutations(range(7))))
    stack = root * x[orders[(strata[orders] == strata).all(axis=1)]]

    def size(design):
        residuals = stack - design @ np.linalg.pinv(design) @ stack
        return np.linalg.det(residuals.swapaxes(1, 2) @ residuals)

    wilks = size(np.hstack([intercepts, intercepts * y[:, None]])) / size(intercepts)
    res = InverseRegression(x, y, weights=weights, groups=groups).fit()
    exact = np.mean(wilks <= wilks[0] * (1 + 1e-9))
    assert res.dimension_test("robust")["pvalue"][0] == pytest.approx(exact, abs=0.05)
    assert "tested as independence" in str(res.summary())


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from([25, 120]), st.booleans())
def test_same_pvalues_for_any_order_and_units(seed, n, discrete):
    rng = np.random.default_rng(seed)
    x, labels = rare_class(rng, n, 1, p=3)
    x, order = x.round() if discrete else x, rng.permutation(n)
    moved = x[order] * [1e-3, 7, 1e4] + [5, -100, 0]
    moved = moved if discrete else moved[:, ::-1]
    tables = [
        SlicedInverseRegression(*data).fit().dimension_test("robust")
        for data in [(labels, x), (labels[order], moved)]
    ]
    assert_frame_equal(*tables, rtol=1e-6)


@pytest.mark.parametrize(
    ("n", "basis"), [(40, "label"), (3000, "label"), (40, "poly(y, 3)"), (6000, "bs(y, df=30)")]
)
def test_every_route_on_dask(n, basis):
    rng = np.random.default_rng(0)
    x, labels = rare_class(rng, n, 3, p=35 if "bs" in basis else 4)
    frame = pd.DataFrame(x).add_prefix("x")
    formula = f"{' + '.join(frame)} ~ {basis}"
    frame = frame.assign(label=labels, y=rng.normal(size=n))
    with dask.config.set(scheduler="synchronous"):
        parts = dd.from_pandas(frame.sort_values("y", ignore_index=True), npartitions=3)
        spread, local = (InverseRegression.from_formula(formula, d).fit() for d in (parts, frame))
        assert_allclose(spread._fit.tests.row(0), local._fit.tests.row(0), rtol=1e-8)
        assert_allclose(
            spread.coordinate_test(["x0", "x1"], "robust"),
            local.coordinate_test(["x0", "x1"], "robust"),
        )
        in_order = InverseRegression.from_formula(formula, parts.compute()).fit()
        assert spread.select_dimension("ladle", rng=0) == in_order.select_dimension("ladle", rng=0)
        with pytest.raises(ValueError, match="Dask"):
            spread.select_dimension("permutation")


def test_the_shortcut_is_an_upper_bound():
    res = fit(draw("linear", 3000, 3, 0), "slices")
    assert res.dimension_test("robust")["pvalue"][0] <= res._fit.bound(0) < 1e-16
    assert res._fit.bound(1) > 0.05


def test_an_alpha_below_the_bound_gets_the_exact_test():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 4))
    res = SlicedInverseRegression(x[:, 0] + rng.normal(size=600), x, n_slices=3).fit()
    bound, exact = res._fit.tests.pvalue(0), res.dimension_test("robust")["pvalue"][0]
    assert exact < bound / 100
    for method in "robust", "confirmed":
        assert res.select_dimension(method, alpha=bound / 10) == 1
        assert res.select_dimension(method, alpha=exact / 10) == 0


@pytest.mark.parametrize("on_dask", [False, True])
def test_the_summary_names_a_miscoded_row(on_dask, monkeypatch):
    monkeypatch.setattr(rows, "block_size", lambda width: 50)
    frame = draw("linear", 200, 3, 0).frame().rename(index="case {}".format)
    frame.loc["case 3", "x2"] = np.nan
    clean = InverseRegression.from_formula("x1 + x2 + x3 ~ poly(y, 3)", frame.copy()).fit()
    assert "leverage" not in str(clean.summary())
    frame.loc["case 170", ["y", "x3"]] = 99
    data = dd.from_pandas(frame, npartitions=3) if on_dask else frame
    with dask.config.set(scheduler="synchronous"):
        res = InverseRegression.from_formula("x1 + x2 + x3 ~ poly(y, 3)", data).fit()
        assert "Row 'case 170' has leverage 1.000" in " ".join(str(res.summary()).split())
        res.remove_data()
    text = " ".join(str(pickle.loads(pickle.dumps(res)).summary()).split())
    assert "One row has leverage 1.000" in text
    assert "slices" in text


def test_classes_of_one_row_give_pvalues():
    x = np.random.default_rng(0).normal(size=(300, 4))
    labels = np.array(["a", "b", "c", *["rest"] * 297])
    res = SlicedInverseRegression(labels, x).fit()
    for table in (
        res.dimension_test("robust"),
        res.dimension_test("permutation", rng=0),
        res.drop1("robust"),
    ):
        assert table["pvalue"].between(0.01, 1).all()


@pytest.mark.parametrize("method", ["robust", "lr", "permutation", "bic", "ladle"])
@pytest.mark.parametrize("d", [0, 1, 2])
def test_each_method_finds_a_clear_dimension(method, d):
    rng = np.random.default_rng(0)
    y, x = rng.uniform(-2, 2, 500), rng.normal(size=(500, 6))
    x[:, :d] += np.column_stack([y, y**2])[:, :d]
    res = InverseRegression(x, poly(y, 3)).fit()
    assert res.select_dimension(method, alpha=0.01, n_resamples=199, rng=0) == d


def test_each_criterion_chooses_its_own_minimum():
    rng = np.random.default_rng(0)
    fits = [fit(draw("rational", 100, 6, rng), "slices") for _ in range(10)]
    chosen = [(res.select_dimension("aic"), res.select_dimension("bic")) for res in fits]
    assert chosen == [(np.argmin(res.aic), np.argmin(res.bic)) for res in fits]
    assert any(aic > bic for aic, bic in chosen)


def test_the_ladle_looks_past_its_usual_range():
    rng = np.random.default_rng(0)
    classes = np.arange(900) % 9
    x = rng.normal(size=(900, 12))
    x[:, :6] += 4 * np.eye(9)[classes, :6]
    assert SlicedInverseRegression(classes, x).fit().select_dimension("ladle", rng=0) == 6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda res: res.dimension_test("ladle"),
            "must be one of 'confirmed', 'robust', 'permutation'",
        ),
        (lambda res: res.select_dimension(0.01), "must be one of"),
        (lambda res: res.select_dimension(alpha=5), "between 0 and 1"),
        (lambda res: res.dimension_test("permutation", n_resamples=0), "n_resamples"),
        (lambda res: res.select_dimension("bic"), "unequal weights"),
        (lambda res: res.dimension_test("lr"), "unequal weights"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(ValueError, match=message):
        call(fit(draw("weighted", 80, 3, 0)))


@pytest.mark.parametrize(("n", "p"), [(12, 3), (30, 20)])
def test_sir_finds_a_plain_signal_in_a_small_sample(n, p):
    rng = np.random.default_rng(0)
    for _ in range(20):
        x = rng.normal(size=(n, p))
        y = x[:, 0] + x[:, 1] + rng.normal(size=n) / 20
        assert SlicedInverseRegression(y, x).fit().rank >= 1


@pytest.mark.parametrize("grouped", [False, True])
def test_sir_in_a_small_sample_adds_normal_scores_to_its_slices(grouped):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(24, 4)).round(1), columns=["a", "b", "c", "y"])
    frame = frame.assign(g=np.arange(24) % (1 + grouped), w=rng.uniform(1, 3, 24))

    def first_row(data):
        options = {"weights": "w", "groups": "g" if grouped else None, "n_slices": 2}
        model = SlicedInverseRegression.from_formula("y ~ a + b + c", data, **options)
        return model.fit().dimension_test("robust").loc[0]

    root = np.sqrt(frame[["w"]].to_numpy())
    within = frame.groupby("g").y
    upper = (within.rank() - 0.5) / within.transform("size") >= 0.5
    scores = stats.norm.ppf((frame.y.rank() - 0.5) / 24)
    intercepts = pd.get_dummies(frame.g).to_numpy(float)
    full = np.column_stack([intercepts, intercepts * upper.to_numpy()[:, None], scores])

    def log_size(design):
        x, design = root * frame[["a", "b", "c"]].to_numpy(), root * design
        residuals = x - design @ np.linalg.pinv(design) @ x
        return np.linalg.slogdet(residuals.T @ residuals)[1]

    q = 2 + grouped
    statistic = (23 - grouped - (4 + q) / 2) * (log_size(intercepts) - log_size(full))
    found = first_row(frame)
    assert_allclose(found[["statistic", "df"]], [statistic, 3 * q], rtol=1e-5)
    assert_allclose(first_row(frame[::-1].assign(y=np.exp(frame.y))), found)
    with dask.config.set(scheduler="synchronous"):
        assert_allclose(first_row(dd.from_pandas(frame, npartitions=3)), found)


def test_too_few_permutations_to_reject_and_a_bad_rng_are_refused():
    res = fit(draw("linear", 100, 3, 0))
    with pytest.raises(ValueError, match="at least n_resamples=19"):
        res.select_dimension("permutation", n_resamples=18)
    assert res.select_dimension("permutation", n_resamples=19, rng=0) >= 1
    with pytest.raises(ValueError, match="rng must be"):
        res.select_dimension("ladle", rng=-1)
