"""predict_response, against known truths and scipy's smoothing spline."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.special import expit

import invreg
from invreg import InverseRegression, SlicedInverseRegression


def normal(n, p=4, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, p)), rng.normal(size=n), rng.normal(size=(1000, p))


@pytest.mark.parametrize(
    ("model", "d", "truth"),
    [
        (SlicedInverseRegression, 1, lambda x: np.exp(0.6 * x[:, 0])),
        (SlicedInverseRegression, 2, lambda x: x[:, 0] / (0.5 + (x[:, 1] + 1.5) ** 2)),
        (invreg.SlicedAverageVariance, 1, lambda x: x[:, 0] ** 2),
        (invreg.DirectionalRegression, 2, lambda x: x[:, 0] ** 2 + x[:, 1]),
        (invreg.PrincipalHessianDirections, 2, lambda x: x[:, 0] * x[:, 1]),
    ],
)
def test_the_true_mean_is_recovered(model, d, truth):
    x, e, new = normal(3000)
    predicted = model(truth(x) + e / 4, x).fit().predict_response(new, d)
    assert np.mean((predicted - truth(new)) ** 2) < 0.03 * truth(new).var()


def test_a_line_is_extrapolated_as_a_line():
    x, e, _ = normal(500)
    res = SlicedInverseRegression(x[:, 0] + e / 100, x).fit()
    assert res.predict_response([[50, 0, 0, 0]], 1)[0] == pytest.approx(50, rel=0.05)


@pytest.mark.parametrize(
    ("model", "d", "logit"),
    [
        (SlicedInverseRegression, 1, lambda x: 3 * x[:, 0] - 2),
        (SlicedInverseRegression, 1, lambda x: 2 * x[:, 0] + 3 * np.sin(4 * x[:, 0])),
        (invreg.SlicedAverageVariance, 2, lambda x: 4 * x[:, 0] * x[:, 1]),
    ],
)
def test_the_true_probabilities_are_recovered(model, d, logit):
    x, _, new = normal(10_000)
    y = np.where(np.random.default_rng(1).random(len(x)) < expit(logit(x)), "yes", "no")
    res = model(y, x).fit()
    chances = res.predict_response(new, d, probabilities=True)
    assert_allclose(chances.sum(axis=1), 1)
    assert np.mean(abs(chances["yes"] - expit(logit(new)))) < 0.04
    assert res.predict_response(new, d).tolist() == chances.idxmax(axis=1).tolist()


@pytest.mark.parametrize("labels", [["b", "a", "c"], [30, 10, 20], [True, False]])
def test_classes_keep_their_labels_and_incomplete_rows_get_nan(labels):
    x, e, _ = normal(200, 2)
    data = pd.DataFrame(x, np.arange(200) // 2, ["u", "v"])
    data["y"] = pd.cut(x[:, 0] + e / 9, len(labels), labels=labels)
    res = SlicedInverseRegression.from_formula("C(y) ~ u + v", data).fit()
    assert np.mean(res.predict_response().to_numpy() == data.y.to_numpy()) > 0.85
    new = pd.DataFrame({"u": [-3, np.nan, 3], "v": 0}, list("xyz"))
    predicted = res.predict_response(new)
    assert (predicted.name, predicted["x"], predicted["z"]) == ("y", labels[0], labels[-1])
    assert pd.isna(predicted["y"])
    assert res.predict_response(new, probabilities=True).loc["y"].isna().all()
    assert res.predict_response(new[:0]).empty


def test_a_class_of_one_row_is_usable():
    x, e, new = normal(60)
    y = np.where(x[:, 0] + e / 3 > 0, "up", "down")
    y[0] = "odd"
    chances = SlicedInverseRegression(y, x).fit().predict_response(new, 2, probabilities=True)
    assert 0 < chances["odd"].mean() < 0.05


def test_the_mean_of_two_values_stays_between_them():
    x, e, new = normal(300)
    res = SlicedInverseRegression(np.where(x[:, 0] + e / 5 > 0, 7, 2), x).fit()
    mean, chances = res.predict_response(3 * new), res.predict_response(3 * new, probabilities=True)
    assert_allclose(mean, 2 + 5 * chances[7])
    assert chances[7].between(0, 1).all()


def test_the_response_is_the_basis_argument_or_is_named(shells):
    logged = InverseRegression.from_formula("L + W + S ~ poly(log(M), 2)", shells).fit()
    assert logged.predict_response(d=1).name == "log(M)"
    assert logged.predict_response(d=1).mean() == pytest.approx(np.log(shells.M).mean())
    x, basis = shells[["L", "W", "S"]], invreg.poly(np.log(shells.M), 2)
    arrays = InverseRegression(x, basis, response=np.log(shells.M)).fit()
    assert_allclose(arrays.predict_response(x, 1), logged.predict_response(shells, 1))
    with pytest.raises(ValueError, match="response="):
        InverseRegression(x, basis).fit().predict_response(x, 1)


def test_several_responses_get_a_column_each():
    x, e, new = normal(1000)
    data = pd.DataFrame(x, columns=list("abce")).assign(u=x[:, 0] + e / 9, v=1e6 * x[:, 1] + e)
    res = SlicedInverseRegression.from_formula("cbind(u, v) ~ a + b + c + e", data).fit()
    predicted = res.predict_response(new, 2)
    assert predicted.columns.tolist() == ["u", "v"]
    assert abs(predicted / [1, 1e6] - new[:, :2]).mean().max() < 0.1


def test_each_group_has_its_own_curve_and_classes():
    x, e, new = normal(1000)
    g = np.arange(1000) % 2
    y = np.where(g, x[:, 0], 5 - x[:, 0]) + e / 9
    res = SlicedInverseRegression(y, x, groups=g).fit()
    expected = np.where(g, new[:, 0], 5 - new[:, 0])
    assert abs(res.predict_response(new, 1, groups=g) - expected).mean() < 0.05
    with pytest.raises(ValueError, match="groups="):
        res.predict_response(new, 1)
    classes = np.where(x[:, 0] + e / 2 > 0, np.where(g, "b", "c"), "a")
    res = SlicedInverseRegression(classes, x, groups=g).fit()
    assert (res.predict_response(new, 1, probabilities=True, groups=g)["c"][g == 1] == 0).all()


@pytest.mark.parametrize("classes", [False, True])
def test_weights_decide_whose_response_counts(classes):
    x, e, _ = normal(4000)
    heavy = np.arange(4000) % 2
    y = (x[:, 0] + e + 2 * heavy > 1) if classes else x[:, 0] + e / 9 + heavy
    predicted = (
        SlicedInverseRegression(1.0 * y, x, weights=1 + 8 * heavy).fit().predict_response(d=1)
    )
    assert predicted.mean() == pytest.approx(np.average(y, weights=1 + 8 * heavy), abs=0.02)


@settings(max_examples=10)
@given(st.integers(0, 2**16), st.integers(1, 2), st.booleans())
def test_units_offsets_and_row_order_change_nothing(seed, d, classes):
    x, e, new = normal(300, seed=seed)
    y = np.exp(x[:, 0]) + x[:, 1] + e / 2
    y = np.array(list("abc"))[np.digitize(y, [0, 2])] if classes else y
    units, offsets = np.array([1e-8, 1, 1e8, 1]), np.array([0, 1e5, 0, 0])
    first = SlicedInverseRegression(y, x).fit().predict_response(new, d, probabilities=classes)
    res = SlicedInverseRegression(y[::-1], x[::-1] * units + offsets).fit()
    second = res.predict_response(new * units + offsets, d, probabilities=classes)
    assert_allclose(second, first, atol=1e-5)


def test_memory_does_not_grow_as_training_rows_times_new_rows():
    x, e, _ = normal(60_000)
    res = SlicedInverseRegression(x[:, 0] * x[:, 1] + x[:, 0] + e, x).fit()
    tracemalloc.start()
    res.predict_response(x, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


@pytest.mark.parametrize("response", ["M", "I(M > 20)"])
def test_a_fitted_smoother_outlives_the_rows(response, shells):
    res = SlicedInverseRegression.from_formula(f"{response} ~ L + W + S", shells).fit()
    expected = res.predict_response(shells, 1)
    res.remove_data()
    assert pickle.loads(pickle.dumps(res)).predict_response(shells, 1).equals(expected)


def test_refusals(shells):
    res = SlicedInverseRegression.from_formula("M ~ L + W + S", shells).fit()
    with pytest.raises(ValueError, match="needs classes"):
        res.predict_response(d=1, probabilities=True)
    with pytest.raises(ValueError, match="lacks the column 'S'"):
        res.predict_response(shells[["L", "W"]], 1)
    res.remove_data()
    with pytest.raises(ValueError, match="first call"):
        res.predict_response(shells, 2)
    mixed = SlicedInverseRegression.from_formula("M + I(L > 200) ~ W + S", shells).fit()
    with pytest.raises(ValueError, match="one categorical"):
        mixed.predict_response(d=1)


@pytest.mark.parametrize("n", [15, 200, 8000])
@pytest.mark.parametrize("classes", [False, True])
def test_a_smoother_holds_no_training_row(n, classes):
    x, e, _ = normal(n, 3)
    x[0] *= 30
    y = x[:, 0] ** 2 + x[:, 0] * x[:, 1] + e
    y = pd.qcut(y, 3, labels=list("abc")) if classes else y
    res = SlicedInverseRegression(y, x, n_slices=3).fit()
    link = res._fit.rule(2).fits[0].rules[0].predictor
    rows = link.features(res._fit.training_points(res.model.sample, 2))
    assert cdist(link.smooth.centres, rows @ link.weights + link.intercepts).min(initial=1) > 1e-8


def test_very_many_classes_keep_their_own_shapes():
    """Forty classes lie in pairs about twenty centres, and one of each pair is far tighter."""
    rng = np.random.default_rng(0)
    codes = np.arange(8000) % 40
    x = (
        30 * rng.normal(size=(20, 3))[codes // 2]
        + rng.normal(size=(8000, 3)) * (1 + 4 * (codes % 2))[:, None]
    )
    res = SlicedInverseRegression(pd.Categorical(codes[:4000]), x[:4000]).fit()
    assert np.mean(res.predict_response(x[4000:]) == codes[4000:]) > 0.9
