"""The scikit-learn transformers. All data but the wines are simulated."""

import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import invreg
from invreg import sklearn as transformers

PREDICTORS = ["MultiIndexClassifier", "MultiIndexRegressor"]
TRANSFORMERS = sorted(set(transformers.__all__) - set(PREDICTORS))
each = pytest.mark.parametrize("name", TRANSFORMERS)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(400, 5)), columns=list("abcde"), index=np.arange(400)[::-1])
    return x, x.a + x.b**2 + 0.1 * rng.normal(size=400), rng.exponential(size=400)


@pytest.mark.parametrize("name", transformers.__all__)
def test_scikit_learn_checks(name):
    excused = {"check_sample_weight_equivalence_on_dense_data": "fits 30 predictors to 15 rows"}
    if version("scikit-learn").startswith("1.6.") and name.startswith(("Dir", "SlicedAv")):
        excused["check_n_features_in_after_fitting"] = "has a class of 4 rows"
    check_estimator(getattr(transformers, name)(), expected_failed_checks=excused, on_skip=None)


@each
def test_equals_the_model(name, data):
    x, y, weights = data
    arrays = (x, invreg.poly(y, 3)) if name == "InverseRegression" else (y, x)
    res = getattr(invreg, name)(*arrays, weights=weights).fit()
    step = getattr(transformers, name)().set_output(transform="pandas")
    reduced = step.fit_transform(x, y, sample_weight=weights)
    centred = x - np.average(x, axis=0, weights=weights)
    assert_allclose(reduced, centred @ res.directions(max(res.dimension, 1)), atol=1e-10)
    assert reduced.index.equals(x.index)
    assert reduced.columns.tolist() == step.get_feature_names_out().tolist()


def test_grid_search_finds_both_directions(data):
    pipeline = make_pipeline(transformers.DirectionalRegression(), KNeighborsRegressor())
    search = GridSearchCV(pipeline, {"directionalregression__n_components": [1, 2, 5]}, cv=3)
    assert search.fit(*data[:2]).best_estimator_[0].n_components_ == 2


@pytest.mark.parametrize("name", ["InverseRegression", "SlicedInverseRegression"])
@pytest.mark.parametrize("labels", [[0, 1, 2], ["c", "a", "b"], [7.0, -1.0, 2.0]])
def test_classes_give_the_linear_discriminants(name, labels):
    x, y = load_wine(return_X_y=True)
    step = getattr(transformers, name)().fit(x, np.array(labels)[y])
    expected = LinearDiscriminantAnalysis().fit(x, y).scalings_
    assert invreg.subspace_distance(step.components_.T, expected) < 1e-8


@pytest.mark.parametrize("name", ["InverseRegression", "SlicedInverseRegression"])
@pytest.mark.parametrize(
    "labels", [np.arange(400) % 15 * 10, np.arange(400) % 40, np.r_[8, 8, np.arange(398) % 8]]
)
def test_many_or_rare_integer_labels_are_not_taken_as_ordered(name, labels, data):
    step = getattr(transformers, name)(2).fit(data[0], labels)
    expected = LinearDiscriminantAnalysis().fit(data[0], labels).scalings_[:, :2]
    assert invreg.subspace_distance(step.components_.T, expected) < 1e-8


@pytest.mark.parametrize("name", ["InverseRegression", "DirectionalRegression"])
def test_integer_measurements_are_numbers(name, data):
    x, y, step = data[0], (10 * data[1]).round() + 100, getattr(transformers, name)(2)
    assert_allclose(step.fit(x, y.astype(int)).components_, step.fit(x, y).components_)


@pytest.mark.parametrize("name", ["InverseRegression", "SlicedInverseRegression"])
@pytest.mark.parametrize(
    "kind", ["Int64", "UInt8", "int64[pyarrow]", "object", "category", "Sparse[int]", "polars"]
)
def test_integer_labels_of_any_type_are_classes(name, kind, data):
    y = pd.Series(np.arange(400) % 20)
    step = getattr(transformers, name)(2)
    expected = step.fit(data[0], y).components_
    if "pyarrow" in kind:
        pytest.importorskip("pyarrow")
    y = pytest.importorskip("polars").Series(y.to_numpy()) if kind == "polars" else y.astype(kind)
    assert_allclose(step.fit(data[0], y).components_, expected)
    if kind != "polars":
        assert_allclose(step.fit(data[0], y.array).components_, expected)
        with pytest.warns(UserWarning, match="column-vector"):
            assert_allclose(step.fit(data[0], y.to_frame()).components_, expected)


@pytest.mark.parametrize("name", [n for n in TRANSFORMERS if not n.startswith(("Princ", "Multi"))])
def test_the_target_type_overrides_the_guess(name, data):
    x, y, make = data[0], np.arange(400) % 20, getattr(transformers, name)
    for kind, given, guessed in [("classes", y * 1.0, y), ("numeric", y, y * 1.0)]:
        found = make(2, target_type=kind).fit(x, given).components_
        assert_allclose(found, make(2).fit(x, guessed).components_)
        assert not np.allclose(found, make(2).fit(x, given).components_)
    with pytest.raises(ValueError, match="y holds labels"):
        make(target_type="numeric").fit(x, np.resize(["a", "b"], 400))


@pytest.mark.parametrize(("dtype", "kind"), [("Int64", "i"), ("boolean", "b")])
def test_the_classifier_returns_labels_of_their_own_kind(dtype, kind, data):
    y = pd.Series(np.asarray(data[1] > np.median(data[1]))).astype(dtype)
    predicted = transformers.MultiIndexClassifier(1).fit(data[0], y).predict(data[0])
    assert predicted.dtype.kind == kind
    assert np.mean(predicted == y) > 0.7


@each
@pytest.mark.parametrize("dtype", ["float64", "Float64", "Int64", "category"])
def test_missing_weights_and_targets_are_refused(name, dtype, data):
    gappy = pd.Series([None, *range(1, 400)], dtype=dtype)
    with pytest.raises(ValueError, match="sample_weight contains NaN"):
        getattr(transformers, name)().fit(*data[:2], sample_weight=gappy)
    with pytest.raises(ValueError, match="y contains NaN"):
        getattr(transformers, name)().fit(data[0], gappy)


@each
def test_infinite_targets_and_dates_are_refused(name, data):
    with pytest.raises(ValueError, match="y contains infinity"):
        getattr(transformers, name)().fit(data[0], pd.array([np.inf, *range(399)], "Float64"))
    with pytest.raises(ValueError, match="holds dates"):
        getattr(transformers, name)().fit(data[0], pd.date_range("2020", periods=400))


def test_a_penalty_chooses_the_number_of_components():
    step = transformers.SlicedInverseRegression(penalty="ridge", random_state=0)
    assert step.fit(*load_wine(return_X_y=True)).n_components_ == 2


@each
def test_too_many_features_are_met_with_the_transformers_options(name):
    x = np.random.default_rng(0).normal(size=(40, 60))
    with pytest.raises(ValueError, match=r"60 features.*40 samples.*penalty='lasso'"):
        getattr(transformers, name)().fit(x, x[:, 0])


@pytest.mark.parametrize("name", ["InverseRegression", "PrincipalHessianDirections"])
def test_an_exact_relation_gives_its_direction(name, data):
    step = getattr(transformers, name)(1).fit(data[0], 3 * data[0].a + 4 * data[0].c)
    assert_allclose(step.components_, [[0.6, 0, 0.8, 0, 0]], atol=1e-8)


def test_auto_keeps_a_column_of_noise(data):
    assert transformers.SlicedInverseRegression().fit_transform(data[0], data[2]).shape == (400, 1)


@pytest.mark.parametrize(
    "step",
    [
        transformers.InverseRegression(structure="diagonal"),
        transformers.InverseRegression(1, penalty="ridge", random_state=np.random.RandomState(0)),
        transformers.SlicedInverseRegression(1, penalty="lasso", random_state=0),
    ],
)
def test_wide_data(step):
    rng = np.random.default_rng(0)
    y, x = rng.normal(size=160), rng.normal(size=(160, 100))
    x[:, :10] += 2 * y[:, None]
    assert abs(np.corrcoef(step.fit(x[:60], y[:60]).transform(x[60:])[:, 0], y[60:])[0, 1]) > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 0}, "'auto' or a positive"),
        ({"n_components": None}, "'auto' or a positive"),
        ({"n_components": 4}, "more than the 3"),
        ({"target_type": "labels"}, "'auto', 'classes' or 'numeric'"),
        ({"n_components": 1, "penalty": "ridge", "structure": "diagonal"}, "either"),
        ({"degree": 0}, "degree"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(ValueError, match=message):
        transformers.InverseRegression(**options).fit(*data[:2])


def test_the_package_does_not_import_scikit_learn():
    code = "import invreg, sys; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_regressor_and_the_classifier_equal_the_model(data):
    x, y, weights = data
    res = invreg.MultiIndexRegression(y, x, curves=True, target="mean", weights=weights).fit()
    regressor = transformers.MultiIndexRegressor().fit(x, y, sample_weight=weights)
    assert_allclose(regressor.predict(x), res.predict())
    assert_allclose(regressor.components_.T, res.directions())
    labels = np.array(["c", "a", "b"])[np.digitize(y + np.log(weights), [-0.5, 1])]
    classifier = transformers.MultiIndexClassifier(1).fit(x, labels)
    expected = invreg.MultiIndexRegression(labels, x, curves=True).fit(1).predict()
    assert_allclose(classifier.predict_proba(x), expected[classifier.classes_])
    classifier.fit(x, labels, sample_weight=labels != "b")
    assert classifier.predict_proba(x).max(axis=0).astype(bool).tolist() == [True, False, True]


@pytest.mark.parametrize("name", PREDICTORS)
def test_whole_weights_equal_repeated_rows(name, data):
    x, y, noise = (np.asarray(each)[:150] for each in data)
    y = y + np.log(noise) > 0 if "Classifier" in name else y
    counts = np.random.default_rng(0).integers(0, 4, 150)
    weighted = getattr(transformers, name)().fit(x, y, sample_weight=counts)
    repeated = getattr(transformers, name)().fit(x.repeat(counts, axis=0), y.repeat(counts))
    method = "predict_proba" if "Classifier" in name else "predict"
    assert_allclose(getattr(weighted, method)(x), getattr(repeated, method)(x), atol=1e-8)


def test_the_regressor_reads_records_as_survival(data):
    x, _, noise = data
    life = noise * np.exp(x.a.to_numpy())
    records = np.rec.fromarrays([life < 1, life.clip(max=1)], names="dead,days")
    res = invreg.MultiIndexRegression(invreg.Surv(records.days, records.dead), x, curves=True).fit()
    medians = transformers.MultiIndexRegressor().fit(x, records).predict(x)
    assert_allclose(medians, res.predict())
    assert np.isinf(medians[x.a > 1]).all()


def test_the_regressors_score_of_survival_is_the_concordance(data):
    x, _, noise = data
    life = (5 * noise * np.exp(x.a.to_numpy())).round()
    records = np.rec.fromarrays([life < 8, life.clip(max=8)], names="dead,days")
    regressor = transformers.MultiIndexRegressor(curves=False).fit(x, records)
    risks, (dead, days) = x.to_numpy() @ regressor.components_[0], (records.dead, records.days)
    first, second = np.nonzero(dead[:, None] & (days[:, None] < days + ~dead / 2))
    assert regressor.score(x, records) == pytest.approx(np.mean(risks[first] > risks[second]))


def test_the_regressor_has_curves_by_default():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (500, 3))
    y = np.abs(x).sum(axis=1) + rng.normal(size=500) / 5
    regressor = transformers.MultiIndexRegressor().fit(x[:400], y[:400])
    assert regressor.n_components_ == 1
    assert regressor.score(x[400:], y[400:]) > 0.9
