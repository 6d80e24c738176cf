import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import invreg
from invreg import SeparateInverseRegression
from invreg.reduction.first_moment import shapes
from tests.studies.separate_bases import rejections

BASES = {"a": "y + I(y ** 2)", "b": "y", "c": "C(k)", "e": "1"}
FORMULAS = [f"{name} ~ {basis}" for name, basis in BASES.items()]


def simulate(n=200, seed=0):
    """Correlated predictors whose means have dimension 2."""
    rng = np.random.default_rng(seed)
    y, errors = rng.normal(size=n), rng.normal(size=(n, 4)) + rng.normal(size=(n, 1))
    frame = pd.DataFrame(errors + np.column_stack([y**2, y, 0 * y, 0 * y]), columns=list("abce"))
    return frame.assign(y=y, k=np.digitize(y, [-0.5, 0.5]), w=rng.exponential(size=n))


def fit(formula, data, **options):
    return SeparateInverseRegression.from_formula(formula, data, **options).fit()


def test_curves_and_directions_equal_separate_least_squares():
    data = simulate()
    res = fit(FORMULAS, data, weights="w")
    fits = {
        name: smf.wls(formula, data, weights=data["w"]).fit()
        for name, formula in zip(BASES, FORMULAS, strict=True)
    }
    for name, expected in fits.items():
        terms = expected.params.index
        assert_allclose(res.params.loc[terms, name], expected.params)
        assert_allclose(res.bse.loc[terms, name], expected.bse)
        assert not res.params[name].drop(terms).any()
        assert_allclose(res.predict(data.head())[name], expected.fittedvalues[:5])
        assert res.resid_cov.loc[name, name] == pytest.approx(expected.scale / data["w"].mean())
        assert res.rsquared[name] == pytest.approx(expected.rsquared, abs=1e-12)
        assert res.f_pvalue[name] == pytest.approx(expected.f_pvalue, nan_ok=True)
    fitted, residual = (
        np.cov([getattr(one, part) for one in fits.values()], aweights=data["w"])
        for part in ("fittedvalues", "resid")
    )
    values, vectors = scipy.linalg.eigh(fitted, residual)
    assert_allclose(res.eigenvalues, values[:0:-1])
    cosines = (res.directions() * vectors[:, :0:-1]).sum() / np.linalg.norm(vectors, axis=0)[:0:-1]
    assert_allclose(cosines.abs(), 1)


@pytest.mark.parametrize("basis", ["poly(y, 3)", "slices(y, 5)", "cr(y, df=4)"])
def test_one_shape_is_inverse_regression(basis):
    data, formula = simulate(), f"a + b + c + e ~ {basis}"
    ours, expected = fit(formula, data), invreg.InverseRegression.from_formula(formula, data).fit()
    assert_allclose(ours.eigenvalues, expected.eigenvalues)
    assert_frame_equal(ours.directions(), expected.directions())
    assert_allclose(ours.fittedvalues, expected.fittedvalues)
    pvalues = [
        res.dimension_test("robust").loc[:2, "pvalue"] for res in (ours, expected)
    ]  # to the true d
    assert_allclose(*pvalues, atol=0.1)


def test_every_way_of_stating_the_model():
    data = simulate()[["a", "b", "c", "e", "y"]]
    expected = fit(["a ~ y + I(y**2)", "b + c + e ~ y"], data)
    basis = data[["y"]].to_numpy() ** [1, 2]
    for res in (
        fit("a ~ poly(y, 2); . ~ y;", data),
        fit(expected.model.formula, data),
        SeparateInverseRegression(data.drop(columns="y"), basis, [[0, 1], [0], [0], [0]]).fit(),
    ):
        assert_frame_equal(res.directions(), expected.directions())
        assert res.rank == 2
    odd = fit("`a; x` ~ poly(y, 2); . ~ y", data.rename(columns={"a": "a; x"}))
    assert_allclose(odd.eigenvalues, expected.eigenvalues)


@given(seed=st.integers(0, 10**6))
def test_order_units_and_offsets_do_not_matter(seed):
    data = simulate(60, seed)
    moved = data.sample(frac=1, random_state=seed).eval("a = 1e5 * a + 1e8").eval("w = w / 9")
    tables = [fit(FORMULAS, d, weights="w").dimension_test("robust") for d in (moved, data)]
    assert_frame_equal(*tables, rtol=1e-6)


def test_bundles_of_rows_give_nearly_the_same_test(monkeypatch):
    data = simulate(1500)
    expected = fit(FORMULAS, data).dimension_test("robust")["pvalue"]
    monkeypatch.setattr(shapes, "MOST_BUNDLES", 300)
    assert_allclose(fit(FORMULAS, data).dimension_test("robust")["pvalue"], expected, atol=0.08)


@pytest.mark.parametrize("scenario", ["heavy", "fan", "weighted"])
def test_level(scenario):
    assert rejections(scenario, "3, 1, 2, 3, 1, 2, ...", 100, 4, 120) < 11  # 5% + 3 errors


def test_too_small_a_basis_is_not_taken_for_a_dimension():
    data = simulate(5000)
    data["a"] += data["y"]
    data["b"] += data["y"] ** 2
    res = fit("a ~ poly(y, 2); b + c + e ~ y", data)
    assert res.eigenvalues[1] > 0.05
    assert res.rank == 1


def test_summary_saving_and_the_shared_analysis(shells):
    res = fit("L + W ~ poly(M, 2); S ~ M", shells)
    line = res.plot_inverse("S").axes[0].lines[0].get_xydata()
    assert_allclose(line[:, 1], res.predict({"M": line[:, 0]})["S"])
    assert res.predict_response(shells, d=1).corr(shells["M"]) > 0.8
    assert res.power_transform().formula.count("~") == 2
    summary = str(res.summary())
    assert "L + W ~ poly(M, 2); S ~ M" in summary
    assert "chi2" not in summary
    params = res.params
    res.remove_data()
    loaded = pickle.loads(pickle.dumps(res))
    assert str(loaded.summary()) == summary
    assert_frame_equal(loaded.params, params)


def test_a_collinear_predictor_is_set_aside():
    data = simulate().assign(one=1.0)
    with pytest.warns(invreg.CollinearityWarning, match="one"):
        res = fit(["one ~ y", *FORMULAS], data)
    assert_allclose(res.eigenvalues, fit(FORMULAS, data).eigenvalues)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("a + b ~ y; b ~ poly(y, 2)", "'b' is on the left of two"),
        ("a ~ 1; b ~ 1", "Every curve is flat"),
        ("a ~ y; b", "needs one '~'"),
        ("a ~ .", "go on the left"),
        ("a ~ y; b ~ C(k):y", "needs 'y' beside it"),
        ("a ~ y; bb ~ y", "'bb'"),
        ("y ~ a + b + c", "looks reversed"),
    ],
)
def test_faulty_formulas(formula, message):
    with pytest.raises(invreg.FormulaError, match=message):
        fit(formula, simulate())


def test_other_refusals():
    data = simulate()
    for columns in ([[0]], [[0], [2]], [0, 1], [[], []], [[True], [False]], 3):
        with pytest.raises(ValueError, match="a list for each of the 2 predictors"):
            SeparateInverseRegression(data[["a", "b"]], data[["y", "k"]], columns)
    with pytest.raises(TypeError, match="in memory"):
        fit(FORMULAS, dd.from_pandas(data, 2))
    with pytest.raises(ValueError, match="must be one of"):
        fit(FORMULAS, data).dimension_test("chi2")


def test_the_predictors_that_stay_keep_their_own_bases():
    frame = simulate()
    model = SeparateInverseRegression.from_formula("e + b ~ y; a ~ y + I(y ** 2)", frame)
    fewer = SeparateInverseRegression.from_formula("b ~ y; a ~ y + I(y ** 2)", frame)
    again = model.refit(terms="b + a")
    assert again.model.formula == fewer.formula
    assert_frame_equal(again.directions(2), fewer.fit().directions(2))
    trail = model.fit().backward_elimination(alpha=1e-30, keep=["a", "b"]).trail
    assert list(trail.index) == ["e"]
    with pytest.raises(ValueError, match="columns must hold"):
        model.refit(terms="a + w")
