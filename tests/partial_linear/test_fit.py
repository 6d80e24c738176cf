import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2

import invreg
from invreg import PartialLinearAV
from invreg.core.errors import NotAvailable
from tests.fixtures import reference_cases
from tests.partial_linear.twin import BREAKS, CUT, close, dense, dense_fit, fit, simulate

DATA = simulate()
FORMULA = f"y ~ x + g + {CUT}"


@pytest.mark.parametrize("case", reference_cases("PartialLinearAV"))
def test_reference_cases(case, fit_case):
    res = fit_case(case).model.fit("nonrobust")
    path, test = res.ares_path([0, 1]), res.added_test()
    assert res.nobs == case["nobs"]
    close(path.centers, case["centers"])
    close(path.levels, [case["levels_0"], case["levels_1"]])
    close(res.curve()["level_se"], case["levels_1_se"])
    close([test.statistic, test.pvalue], [case["added_f"], case["added_pvalue"]], atol=0)


def assert_same(res, twin):
    names, curve = res.params.index, res.curve()
    assert set(names) == {name for name in twin.params.index if not name[1:].isdigit()}
    for name in ("params", "bse", "tvalues", "pvalues"):
        close(getattr(res, name), getattr(twin, name)[names])
    close(res.conf_int(0.1), twin.conf_int(0.1).loc[names])
    close(res.cov_params(), twin.cov_params().loc[names, names])
    figures = ["rsquared", "rsquared_adj", "llf", "aic", "bic", "df_resid", "df_model"]
    for name in ["fittedvalues", "resid", *figures]:
        close(getattr(res, name), getattr(twin, name))
    for letter, column in (("a", "level"), ("b", "slope")):
        labels = [f"{letter}{at}" for at in curve.index]
        close(curve[column], twin.params.reindex(labels))
        close(curve[f"{column}_se"], twin.bse.reindex(labels))


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize("weights", [None, DATA.case], ids=["plain", "weighted"])
def test_results_equal_those_of_the_full_matrices(cov_type, weights):
    res = fit(FORMULA, DATA, cov_type, added="w + v", weights=weights)
    twin = dense_fit(DATA, "x + g + w + v", weights=weights, cov_type=cov_type)
    assert_same(res, twin)
    assert_same(res.without_added, dense_fit(DATA, "x + g", weights=weights, cov_type=cov_type))

    centers = res.curve()["center"].tolist()
    straight = [f"b{at} = b0" for at in (1, 2, 3)]
    straight += [f"a{at} - a0 = {centers[at] - centers[0]:.15f} * b0" for at in (1, 2, 3)]
    tests = [(res.added_test(), ["w", "v"]), (res.linearity_test(), straight)]
    for ours, null in tests if cov_type == "nonrobust" else tests[:1]:
        theirs = twin.f_test(", ".join(null))
        close([ours.statistic, ours.pvalue], [theirs.fvalue, theirs.pvalue], atol=0)
        assert (ours.df_num, ours.df_denom) == (theirs.df_num, theirs.df_denom)


@pytest.mark.parametrize("weights", [np.ones(len(DATA)), DATA.case], ids=["plain", "weighted"])
def test_the_robust_test_of_a_line_equals_its_formula_in_full_matrices(weights):
    data = DATA.assign(z=DATA.z.clip(lower=2), g=DATA.g.mask(DATA.index == 7, "alone"))
    res = fit(FORMULA, data, "HC3", added="w", weights=weights)
    root = np.sqrt(np.asarray(weights))
    for ours, terms in ((res, "x + g + w"), (res.without_added, "x + g")):
        designs = (root[:, None] * dense(data, terms, cut).to_numpy() for cut in (BREAKS, []))
        local, line = (design @ np.linalg.pinv(design) for design in designs)
        y, gain = root * data.y.to_numpy(), local - line
        variances = (y - line @ y) ** 2 / np.maximum(1 - line.diagonal(), 1e-9)
        mean = gain.diagonal() @ variances
        df = mean**2 / (variances @ (gain - np.diag(gain.diagonal())) ** 2 @ variances)
        test, ratio = ours.linearity_test(), y @ gain @ y / mean
        close([test.statistic, test.df_num], [ratio, df])
        close(test.pvalue, chi2.sf(ratio * df, df), atol=0)


def test_the_robust_test_of_a_line_ignores_the_origin_of_z():
    near, far = (
        fit("y ~ x + partition(z, 4)", DATA.assign(z=(9 * DATA.z).round() + origin), "HC3")
        for origin in (0, 1e15)
    )
    close(far.linearity_test().statistic, near.linearity_test().statistic)


def test_the_robust_test_of_a_line_holds_its_level_in_small_subsets():
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(300):
        z = rng.uniform(size=200)
        y = z + rng.normal(size=200) * (0.2 + 2 * z**2)
        pvalues.append(PartialLinearAV(y, z=z, partition=25).fit("HC3").linearity_test().pvalue)
    assert 0.015 < np.mean(np.array(pvalues) < 0.05) < 0.09


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC3"])
@pytest.mark.parametrize("terms", ["", "x * g", "x:z + np.log(x)", "g + bs(v, df=4)"])
def test_kinds_of_term(terms, cov_type):
    res = fit(f"log(y) ~ {terms} + {CUT}".replace("~  +", "~"), DATA, cov_type)
    twin = dense_fit(DATA, terms, cov_type=cov_type, y=np.log(DATA.y))
    assert_same(res, twin)
    close(res.predict(DATA.drop(columns="y")), twin.fittedvalues)
    assert 0 <= res.linearity_test().pvalue < 0.01


@pytest.mark.parametrize(
    ("terms", "added", "df"),
    [("x", "g", 2), ("x + g", "x:g", 2), ("x + w", "w", 1), ("x * g", "g + x:g", 4)],
)
def test_kinds_of_added_term(terms, added, df):
    res = fit(f"y ~ {terms} + {CUT}", DATA, added=added)
    assert_same(res, dense_fit(DATA, f"{terms} + {added}"))
    smaller = dense_fit(DATA, f"{terms} - ({added})")
    assert_same(res.without_added, smaller)
    close(res.without_added.predict(DATA), smaller.fittedvalues)
    assert res.added_test().df_num == df


def test_a_true_or_false_response_counts_as_one_or_zero():
    twin = dense_fit(DATA, "x + g", y=(DATA.y > 28) * 1.0)
    assert_same(fit(FORMULA, DATA.assign(y=DATA.y > 28)), twin)


def test_a_spline_that_spans_the_constant_is_counted_by_its_rank():
    assert fit(FORMULA, DATA, added="cr(w, df=5)").added_test().df_num == 4


def test_dot_leaves_out_z_and_the_labels():
    res = fit("y ~ . + partition(z, labels=p)", DATA[["y", "x", "z", "w"]].assign(p=DATA.z > 5))
    assert list(res.params.index) == ["x", "w"]
    close(res.predict(DATA[["x", "w", "z"]]), res.fittedvalues)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_a_subset_of_equal_values_has_no_slope(cov_type):
    data = DATA.assign(z=np.where(DATA.z < 7, 0, DATA.z))
    res = fit("y ~ x + partition(z, 5)", data, cov_type)
    counts = res.curve()["nobs"]
    assert counts[0] == (data.z == 0).sum()
    assert len(counts) == 5
    assert np.ptp(counts[1:]) <= 1
    assert_same(res, dense_fit(data, "x", res.breaks, cov_type=cov_type))
    assert res.df_model == 9
    assert "no slope" in str(res.summary())


def test_a_subset_that_is_fitted_exactly_keeps_a_robust_standard_error():
    ordered = np.sort(DATA.z)
    formula = f"y ~ partition(z, breaks=[{ordered[1]}, 5])"
    robust, plain = fit(formula, DATA, "HC3"), fit(formula, DATA)
    close(robust.curve().iloc[0], plain.curve().iloc[0])
    assert np.isfinite(robust.linearity_test().statistic)


def test_both_fits_drop_the_same_rows():
    data = DATA.set_axis([f"row {at // 2}" for at in range(len(DATA))])
    data.iloc[3, 3], data.iloc[9, 0], data.iloc[20, 5] = np.nan, np.nan, 0
    res = fit(FORMULA, data, added="w", weights="case", subset=data.v < 2)
    kept = data[(data.v < 2) & (data.case > 0)].dropna()
    assert res.resid.index.equals(kept.index)
    kept = kept.reset_index()
    assert_same(res.without_added, dense_fit(kept, "x + g", weights=kept.case))
    assert res.predict(data).isna().sum() == 2


@pytest.mark.parametrize(
    "partition", [4, BREAKS, np.digitize(DATA.z, BREAKS), {"n_subsets": 4, "method": "width"}, None]
)
def test_arrays_equal_the_formula(partition):
    x, w = DATA[["x", "v"]].to_numpy(), DATA.w.to_numpy()
    res = PartialLinearAV(DATA.y.to_numpy(), x, z=DATA.z, partition=partition, added=w).fit()
    twin = fit(f"y ~ x + v + partition(z, breaks={res.breaks.tolist()})", DATA, "robust", added="w")
    assert list(res.params.index) == ["x1", "x2", "w"]
    close(res.curve(), twin.curve())
    close(res.predict(x[:5], z=DATA.z[:5], added=w[:5]), twin.fittedvalues[:5])
    close(res.without_added.predict(x[:5], z=DATA.z[:5]), twin.without_added.fittedvalues[:5])
    close(res.ares_path([0.5], added="x2").levels, twin.ares_path([0.5], added="v").levels)
    with pytest.raises(TypeError, match="z=z"):
        res.predict(x)


def test_arrays_with_no_linear_terms_and_text_labels():
    labels = np.where(DATA.z > 5, "2", "10")
    res = PartialLinearAV(DATA.y, z=DATA.z, partition=labels).fit()
    close(res.lines.predict(z=DATA.z), dense_fit(DATA, "", [5]).fittedvalues)


@given(
    seed=st.integers(0, 999),
    unit=st.sampled_from([1e-9, -1.0, 1e9]),
    shift=st.sampled_from([0, 2.0**30]),
    cov_type=st.sampled_from(["nonrobust", "HC3"]),
)
def test_row_order_units_and_origins_change_nothing(seed, unit, shift, cov_type):
    data = simulate(60, seed)
    data[["x", "z", "y"]] = (data[["x", "z", "y"]] * 2**16).round() / 2**16
    moved = data.sample(frac=1, random_state=seed)
    moved = moved.assign(x=moved.x + shift, z=moved.z + shift, y=moved.y + shift)
    moved = moved.assign(w=moved.w * unit, case=moved.case * abs(unit))
    one, other = (
        fit("y ~ x + partition(z, 5)", table, cov_type, added="w", weights="case")
        for table in (data, moved)
    )
    close(other.params * [1, unit], one.params)
    close(other.resid.sort_index(), one.resid, atol=1e-8)
    close(other.curve(at_means=True).iloc[:, 3:], one.curve(at_means=True).iloc[:, 3:])
    close(other.linearity_test().statistic, one.linearity_test().statistic, rtol=1e-6)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC3"])
def test_blocks_change_nothing(monkeypatch, cov_type):
    whole = fit(FORMULA, DATA, cov_type, added="w", weights="case")
    monkeypatch.setattr("invreg.core.rows.block_size", lambda width: 7)
    blocked = fit(FORMULA, DATA, cov_type, added="w", weights="case")
    close(blocked.ares_path().to_frame(), whole.ares_path().to_frame())


def test_a_term_that_the_lines_nearly_span_is_fitted_as_well_as_by_qr():
    data = DATA.assign(w=DATA.z + 1e-6 * DATA.v)
    exact = dense_fit(data.assign(w=(data.w - data.z) * 1e6), "x + w")
    res = fit(f"y ~ x + {CUT}", data, added="w")
    close(res.params * [1, 1e-6], exact.params[["x", "w"]])
    close(res.tvalues, exact.tvalues[["x", "w"]])


@pytest.mark.parametrize("method", ["quantile", "width"])
def test_the_default_partition_fits_about_as_well_as_the_best_count(method):
    res = fit(f"y ~ partition(z, method='{method}')", DATA, weights="case")
    fits = [
        fit(f"y ~ partition(z, {count}, method='{method}')", DATA, weights="case")
        for count in (3, 4, 5, 6, 8, 10, 12, 16, 20, 24)
    ]
    assert res.gcv < np.median([other.gcv for other in fits])
    given = res.model.refit(partition=res.breaks, cov_type="nonrobust")
    close(res.linearity_test().pvalue, res.n_tried * given.linearity_test().pvalue, atol=0)


def test_the_default_count_follows_the_curve():
    data = simulate(3000)
    counts = [
        len(fit("y ~ partition(z)", data.assign(y=np.sin(speed * data.z) + data.v / 3)).curve())
        for speed in (0.2, 6)
    ]
    assert counts[0] <= 6
    assert counts[1] >= 32


def test_a_linear_z_is_set_aside_and_explained():
    with pytest.warns(invreg.CollinearityWarning, match="already gives it a slope"):
        res = fit(f"y ~ z + x + {CUT}", DATA)
    assert_same(res, dense_fit(DATA, "x"))
    assert "'z' is set aside" in str(res.summary())


def test_z_can_be_crossed_with_a_factor_without_a_warning():
    res = fit(f"y ~ z * g + {CUT}", DATA)
    close(
        res.fittedvalues,
        smf.ols("y ~ C(k) * z + z * g", DATA.assign(k=np.searchsorted(BREAKS, DATA.z)))
        .fit()
        .fittedvalues,
    )
    assert "'z' is set aside" in str(res.summary())


def test_redundant_columns_are_named_in_one_warning():
    with pytest.warns(invreg.CollinearityWarning, match="'one', 'twice'") as caught:
        res = fit(f"y ~ one + x + twice + v + {CUT}", DATA.assign(one=0.1, twice=2 * DATA.x))
    assert len(caught) == 1
    assert_same(res, dense_fit(DATA, "x + v"))


def test_an_exact_fit_has_no_made_up_test():
    res = fit(f"y ~ x + {CUT}", DATA.assign(y=DATA.x + DATA.z / 3), added="w")
    assert np.isnan([res.added_test().pvalue, res.linearity_test().pvalue]).all()
    assert "R-squared" in str(res.summary())


def test_a_singular_robust_covariance_is_reported():
    data = DATA.assign(y=DATA.y * (DATA.z > 2), w=DATA.w * (DATA.z <= 2))
    res = fit(f"y ~ {CUT}", data, "HC3", added="w")
    assert res.linearity_test().pvalue < 1e-6
    with pytest.raises(ValueError, match="residuals vanish"):
        res.added_test()
    assert "Not tested" in str(res.summary())


@pytest.mark.parametrize(
    ("formula", "added", "message"),
    [
        ("y ~ x + z", None, "no partition term"),
        ("y ~ partition(z, 3) + partition(x, 3)", None, "one partition term, and has 2"),
        ("y ~ g * partition(z, 3)", None, "part of an interaction"),
        ("y ~ partition(z, 3)", "partition(x, 3)", "cannot be among the added"),
        ("y ~ partition(z, labels=g)", None, "overlap"),
        ("y ~ partition(z, breaks=5)", None, "must be a list"),
        ("y ~ partition(z=z)", None, "first and unnamed"),
        ("y ~ x:g + x:C(v > 0) + partition(z, 3)", "x:g", "stands in for 'x'"),
        ("y ~ partition(g, 3)", None, "one numeric variable"),
        ("y ~ partition(0 * z, 3)", None, "is constant"),
        ("y ~ partition(z * 1e-170, 3)", None, "squares vanish"),
        ("y ~ partition(z, k=3)", None, "takes n_subsets"),
        ("y ~ x + partition(z, 75)", None, "too few rows"),
        ("y ~ partition(z, 10**12)", None, "cannot fill"),
        ("g ~ partition(z, 3)", None, "response must be numeric"),
        ("y + x ~ partition(z, 3)", None, "response must be one column"),
        ("I(0 * y) ~ partition(z, 3)", None, "is constant"),
        ("y ~ partition(z, 3)", "y", "both the response"),
        ("y ~ x + partition(z, 3)", "z", "'z' is spanned by the other terms"),
        ("y ~ x + v + partition(z, 3)", "I(x - v)", "spanned by the other terms"),
        ("y ~ partition(z, 3)", "w + I(2 * w)", "spanned by the other terms"),
        ("y ~ x * g + partition(z, 3)", "x", "'x:g' contains it"),
        ("y ~ x:g + partition(z, 3)", "x", "'x:g' contains it"),
        ("y ~ partition(z, 3)", "", "no terms"),
        ("y ~ partition(z, 3)", "~ w", "right-hand side alone"),
        ("y ~ partition(z, 3)", "ww", "Did you mean w"),
    ],
)
def test_errors_name_the_cause(formula, added, message):
    with pytest.raises(ValueError, match=message):
        fit(formula, DATA, added=added)


def test_options_are_checked():
    with pytest.raises(ValueError, match="'HC3'"):
        fit(FORMULA, DATA, "HAC")
    with pytest.raises(TypeError, match="as text"):
        fit(FORMULA, DATA, added=DATA.w)
    with pytest.raises(ValueError, match="needs added terms"):
        fit(FORMULA, DATA).added_test()
    with pytest.raises(ValueError, match="between 0 and 1"):
        fit(FORMULA, DATA).conf_int(95)
    with pytest.raises(ValueError, match="nothing but a straight line"):
        fit("y ~ partition(z, 1)", DATA).linearity_test()


def test_labels_of_the_wrong_length_are_not_taken_for_breaks():
    with pytest.raises(ValueError, match="149"):
        PartialLinearAV(DATA.y, z=DATA.z, partition=(DATA.z // 3).to_numpy()[1:])


def test_the_summary_says_what_weights_assume():
    for cov_type in ("nonrobust", "HC3"):
        text = str(fit(FORMULA, DATA, cov_type, weights="case").summary())
        assert ("sampling" in text) == (cov_type == "nonrobust")


def test_results_are_safe_from_edits():
    data = DATA.copy()
    res = fit(FORMULA, data, added="w")
    data.loc[:, ["x", "z", "y"]] = 0.0
    for table in (res.curve(), res.params, res.resid):
        table.iloc[:] = 0
    assert_same(res, dense_fit(DATA, "x + g + w"))
    with pytest.raises(AttributeError):
        res.params = None


@pytest.mark.parametrize("cov_type", ["robust", "nonrobust", "HC3"])
def test_saved_results(tmp_path, cov_type):
    sizes = []
    for n in (300, 3000):
        data = simulate(n)
        res = fit("y ~ poly(x, 2) + g + partition(z, 6)", data, cov_type, added="w")
        res.save(tmp_path / "fit", remove_data=True)
        sizes.append((tmp_path / "fit").stat().st_size)
    # The robust fit's spline grows with the cube root of the rows.
    assert abs(sizes[1] - sizes[0]) < (sizes[0] if cov_type == "robust" else 20)
    whole, small = pickle.loads(pickle.dumps(res)), invreg.load(tmp_path / "fit")
    close(whole.resid, res.resid)
    close(whole.band(), res.band())
    close(whole.ares_path(added="g").levels_se, res.ares_path(added="g").levels_se)
    assert str(small.without_added.summary()) == str(res.without_added.summary())
    close(small.predict(data), res.fittedvalues)
    pd.testing.assert_frame_equal(small.ares_path().to_frame(), res.ares_path().to_frame())
    small.plot(lines=True)
    with pytest.raises(ValueError, match="removed"):
        small.plot(residuals=True)


def test_summary_holds_the_figures_and_stays_short():
    res = fit("y ~ x + partition(z, 500)", simulate(3000), added="w")
    text = str(res.summary())
    assert f"{res.params['w']:.4f}" in text
    assert f"{res.added_test().statistic:.3f}" in text
    assert "20 of 500 subsets" in text
    assert len(text.splitlines()) < 60


def test_the_term_gives_the_papers_matrices_in_statsmodels():
    from invreg import partition  # noqa: F401

    data = DATA.assign(z=DATA.z.clip(lower=2).mask(DATA.index == 4))
    twin = smf.ols(f"y ~ 0 + {CUT} + x", data).fit()
    close(twin.model.exog, dense(data.dropna(), "x"))
    res = fit(f"y ~ x + {CUT}", data)
    new = pd.DataFrame({"z": [-5, 2, 4.5, 4.6, 30], "x": 1.0})
    close(res.predict(new), twin.predict(new))
    close(res.aic, twin.aic)


def test_refit_equals_a_new_model_and_leaves_the_old_one():
    model = PartialLinearAV.from_formula(FORMULA, DATA, added="w")
    rows = np.r_[0:100, 0:20]
    data = DATA.iloc[rows].reset_index(drop=True)
    res = model.refit(rows, data.case.to_numpy(), "v + g", cov_type="HC2")
    assert_same(res, dense_fit(data, "v + g + w", weights=data.case, cov_type="HC2"))
    assert res.model.formula.startswith("y ~ v + g + w + partition(z")
    assert_same(model.refit(partition=[5], cov_type="nonrobust"), dense_fit(DATA, "x + g + w", [5]))
    assert_same(model.fit("nonrobust"), dense_fit(DATA, "x + g + w"))


def test_a_dot_can_be_crossed():
    data = DATA[["y", "x", "v", "w", "z"]]
    assert_same(fit(f"y ~ .^2 + {CUT}", data), dense_fit(DATA, "(x + v + w)**2"))
    res = fit(f"y ~ x + {CUT}", data, added=".^2")
    assert res.model.added == ["v", "w", "v:w"]
    later = fit(f"y ~ x + {CUT}", data).ares_path(added=".^2")
    close(later.levels, res.ares_path().levels)


@pytest.mark.parametrize("cov_type", ["robust", "HC3"])
@pytest.mark.parametrize("tail", [[12], [12, 13], [12, 12, 12, 12, 12, 13]])
def test_no_row_of_a_small_subset_is_left_after_remove_data(tail, cov_type):
    data = DATA.set_axis([f"person {at}" for at in range(len(DATA))])
    data.iloc[-len(tail) :, 0] = tail
    res = fit("y ~ x + partition(z, breaks=[5, 11])", data, cov_type, added="w")
    small = pickle.loads(pickle.dumps(res))
    small.remove_data()

    # Each column's own line in the last subset passes through the last row.
    lines = res._fits.moments
    run = data.z.iloc[-1] - lines.centers[-1]
    assert np.isclose((lines.origin + lines.means[-1] + lines.slopes[-1] * run)[0], data.x.iloc[-1])
    assert small._fits.moments is None
    assert b"person" not in pickle.dumps(small)
    small = pickle.loads(pickle.dumps(small))
    hidden = np.nan if len(tail) == 1 else 1
    for ours, whole in ((small, res), (small.without_added, res.without_added)):
        above = [str(each.summary()).split("Subsets  ")[0] for each in (ours, whole)]
        assert above[0] == above[1]
        assert ours.linearity_test() == whole.linearity_test()
        for at_means in (False, True):
            curve = whole.curve(at_means)
            curve.loc[2, ["level", "level_se"]] *= hidden
            close(ours.curve(at_means), curve)
        close(ours.lines.predict(data), whole.lines.fittedvalues * np.where(data.z > 11, hidden, 1))
    close(small.ares_path().levels_se, res.ares_path().levels_se * [1, 1, hidden])
    assert "NaN" not in small.ares_path().to_html(rescale=True, lines=True)
    with pytest.raises(NotAvailable, match="removed"):
        small.ares_path(added="x")


def test_a_term_of_the_model_can_enter_again_after_remove_data():
    res = fit(FORMULA, DATA)
    expected = res.ares_path(added="x").to_frame()
    res.remove_data()
    close(res.ares_path(added="x").to_frame(), expected)
