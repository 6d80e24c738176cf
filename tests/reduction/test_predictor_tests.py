import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

from invreg import CollinearityWarning, InverseRegression, SlicedInverseRegression, poly
from invreg.core import rows
from invreg.reduction.first_moment import coordinates
from tests.fixtures import reference_cases
from tests.studies.scenarios import draw


@pytest.fixture
def frame():
    frame = draw("linear", 300, 4, 0).frame()
    return frame.assign(g=np.random.default_rng(1).choice(list("abc"), 300))


@pytest.mark.parametrize(
    "case",
    [c for c in reference_cases("SlicedInverseRegression") if "coordinate_statistic" in c[0][0]],
)
def test_statistics_against_r(case, fit_case):
    assert_allclose(
        fit_case(case).drop1("robust")["statistic"], case["coordinate_statistic"], rtol=1e-8
    )


@pytest.mark.parametrize("tested", [[3], [1, 3]])
@pytest.mark.parametrize("name", ["fan", "weighted"])
def test_against_a_slow_twin(name, tested, monkeypatch):
    monkeypatch.setattr(rows, "block_size", lambda width: 37)
    sample = draw(name, 120, 5, 0)
    root = np.sqrt(np.ones(120) if sample.weights is None else sample.weights)[:, None]

    def hat(columns):
        design = root * np.column_stack([np.ones(120), columns])
        return design @ np.linalg.pinv(design)

    basis, others = poly(sample.y, 3), hat(np.delete(sample.x, tested, axis=1))
    left = hat(sample.x) - others
    right = (np.eye(120) - others) @ hat(basis) @ (np.eye(120) - others)
    h, pairs, off = others.diagonal(), left * right, 1 - np.eye(120)
    pooled = h @ left.diagonal() / (h @ (1 - h))
    t1 = (left.diagonal() - h * (1 - h) * pooled) / (1 - h) ** 2 @ right.diagonal()
    t1, df = max(t1, np.trace(pairs)), np.trace(pairs) ** 2 / (off * pairs**2).sum()
    excess = (left.diagonal() - len(tested) / 120) * (len(tested) > 1)
    corrected = pairs.sum() - excess @ (off * right * others) @ excess
    res = InverseRegression(sample.x, basis, weights=sample.weights).fit()
    names = [sample.names[at] for at in tested]
    expected = 120 * pairs.sum(), 3 * len(tested), stats.chi2.sf(corrected * df / t1, df)
    assert_allclose(res.coordinate_test(names, "robust"), expected)
    if sample.weights is None:
        variances = np.linalg.eigvalsh(right)
        scale, df = variances @ variances / variances.sum(), len(tested) * variances.sum()
        pvalue = stats.chi2.sf(120 * pairs.sum() / scale, df / scale)
        assert_allclose(res.coordinate_test(names, "chi2").pvalue, pvalue)


@pytest.mark.parametrize("name", ["fan", "heavy"])
def test_level(name):
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(600):
        sample = draw(name, 100, 6, rng)
        res = InverseRegression(sample.x, poly(sample.y, 3)).fit()
        pvalues.append(res.coordinate_test("x6", "robust").pvalue)
    assert 0.015 < np.mean(np.array(pvalues) <= 0.05) < 0.08


def test_a_factor_is_one_term_and_statistics_are_differences(frame):
    def total(terms):
        res = SlicedInverseRegression.from_formula(f"y ~ {terms}", frame, n_slices=5).fit()
        return res, 300 * res.eigenvalues.sum()

    res, full = total("x1 + g + poly(x3, 3) + x2")
    table = res.drop1("robust")
    assert table["df"].to_dict() == {"x1": 4, "g": 8, "poly(x3, 3)": 12, "x2": 4}
    assert list(table.index) == ["x1", "g", "poly(x3, 3)", "x2"]
    assert_allclose(table.loc["g", "statistic"], full - total("x1 + poly(x3, 3) + x2")[1])
    assert_allclose(res.coordinate_test("poly(x3,3)", "robust"), table.loc["poly(x3, 3)"])
    assert_allclose(
        res.coordinate_test(["g", "x1", "g"], "robust")[0], full - total("poly(x3, 3) + x2")[1]
    )
    assert_allclose(res.coordinate_test(table.index, "robust").statistic, full)


def test_many_classes_without_expanding_them(frame, monkeypatch):
    res = SlicedInverseRegression.from_formula("y ~ x1 + x2 + x3 + g", frame, n_slices=40).fit()
    exact = res.drop1("robust")
    monkeypatch.setattr(coordinates, "EXACT_PRODUCTS", 0)
    assert_frame_equal(res.drop1("robust"), exact, atol=0.01)
    assert not res.drop1("robust").equals(exact)


@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_order_and_units_do_not_matter(seed):
    sample, order = draw("weighted", 90, 4, seed), np.random.default_rng(seed).permutation(90)
    moved = sample.x[order] * [1e-4, 1, -3, 1e5] + 50
    tables = [
        SlicedInverseRegression(y, x, weights=weights, n_slices=5).fit().drop1("robust")
        for y, x, weights in [
            (sample.y, sample.x, sample.weights),
            (sample.y[order], moved, 7 * sample.weights[order]),
        ]
    ]
    assert_frame_equal(*tables, rtol=1e-6)


def test_elimination_refits_on_the_same_rows(frame):
    frame.loc[:9, "x4"] = np.nan
    res = InverseRegression.from_formula("x4 + x1 + g + x2 + x3 ~ poly(y, 2)", frame).fit()
    final, trail = res.backward_elimination("robust", alpha=0.001)
    expected = InverseRegression.from_formula("x1 + x2 ~ poly(y, 2)", frame.dropna()).fit()
    assert_frame_equal(final.directions(), expected.directions())
    assert sorted(trail.index) == ["g", "x3", "x4"]
    assert_allclose(trail.iloc[0], res.drop1("robust").loc[res.drop1("robust")["pvalue"].idxmax()])
    again = final.backward_elimination("robust")
    assert again.results is final
    assert list(again.trail.columns) == ["statistic", "df", "pvalue"]
    assert again.trail.empty


def test_elimination_keeps_margins_forced_terms_and_the_last_term(frame):
    res = SlicedInverseRegression.from_formula("y ~ x3 * g + x4", frame).fit()
    final, trail = res.backward_elimination("robust", alpha=1e-9)
    assert len(trail) == 3
    assert not {"x3", "g"} & set(trail.index[: list(trail.index).index("x3:g")])
    final, trail = res.backward_elimination("robust", alpha=1e-9, keep="x3:g")
    assert list(trail.index) == ["x4"]
    assert final.model.formula == "y ~ x3 + g + x3:g"


def test_a_term_that_was_set_aside(frame):
    with pytest.warns(CollinearityWarning):
        res = SlicedInverseRegression.from_formula("y ~ x1 + I(2 * x1) + x2", frame).fit()
    clean = SlicedInverseRegression.from_formula("y ~ x1 + x2", frame).fit()
    table = res.drop1("robust")
    assert_frame_equal(table.drop("I(2 * x1)"), clean.drop1("robust"))
    assert pd.isna(table.loc["I(2 * x1)", "pvalue"])
    assert list(res.backward_elimination("robust").trail.index) == ["I(2 * x1)"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda res: res.coordinate_test("x9", "robust"), "not a term"),
        (lambda res: res.coordinate_test([], "robust"), "no terms"),
        (lambda res: res.coordinate_test(0, "robust"), "such as 'x1'"),
        (lambda res: res.drop1("lr"), "must be one of 'forward', 'robust', 'chi2'"),
        (lambda res: res.drop1("chi2"), "unequal weights"),
        (lambda res: res.backward_elimination("robust", alpha=0), "between 0 and 1"),
        (lambda res: (res.remove_data(), res.drop1("robust")), "training rows"),
    ],
)
def test_bad_requests(call, message):
    sample = draw("weighted", 80, 3, 0)
    with pytest.raises((TypeError, ValueError), match=message):
        call(SlicedInverseRegression(sample.y, sample.x, weights=sample.weights).fit())


def test_terms_can_be_given_as_a_sum(shells):
    res = SlicedInverseRegression.from_formula("M ~ L + I(W + L**2) + S", shells).fit()
    assert res.coordinate_test("I(W+L^2) + S", "robust") == res.coordinate_test(
        ["I(W + L ** 2)", "S"], "robust"
    )
