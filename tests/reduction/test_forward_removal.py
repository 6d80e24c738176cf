"""What a forward fit keeps, and must not, once its data are removed. The people are simulated."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import invreg
from tests.reduction.test_multi_index import fit, words
from tests.test_removed_data import ALONE, covariance_leaks, people, places_of, state
from tests.test_saving import FOLDER, NEW


@pytest.mark.filterwarnings("ignore:Separation")
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ a + b + c + only",
        "y ~ s(a) + b + c + first",
        "np.sin(y) ~ a + b + c + C(first, Sum)",
        "kind ~ a + b + c + first",
        "Surv(np.exp(-y), z > 4) ~ a + b + c + first",
    ],
)
def test_a_level_of_one_row_gives_away_neither_its_predictors_nor_its_response(formula):
    data = people()
    res, others = fit(formula, data, 1), data.drop(data.index[ALONE])
    before = res.predict(others), res.transform(others)
    assert not places_of(data.iloc[ALONE][["a", "b", "c", "y"]], state(res))
    assert not covariance_leaks(res, data[["a", "b", "c", "only"]])
    res = pickle.loads(pickle.dumps(res))
    assert_allclose(res.predict(others), before[0], atol=1e-10)
    assert_allclose(res.transform(others), before[1], atol=1e-10)
    assert np.isnan(res.predict(data).iloc[ALONE])
    assert res.params.dir1.isna().tolist() == [False, False, False, True]
    assert "blanked" in words(res)
    with pytest.raises(invreg.NotAvailable, match="alone"):
        res.get_prediction(others).summary_frame()


@pytest.mark.filterwarnings("ignore:Separation")
@pytest.mark.parametrize("response", ["rare", "first"])
def test_a_class_of_one_row_leaves_no_moments(response):
    """Its slopes are near S⁻¹(x - mean), so with those two it could be found."""
    data = people()
    res = fit(f"{response} ~ a + b + c", data, 1)
    assert not places_of(data[["a", "b", "c"]].mean(), state(res))
    with pytest.raises(invreg.NotAvailable, match="alone"):
        res.get_prediction(data).summary_frame()
    assert res.cov_params().isna().sum().sum() >= 6


def test_a_file_of_200_predictors_is_under_a_megabyte():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 200))
    res = invreg.MultiIndexRegression(x[:, 0] + rng.normal(size=1000), x, target="mean").fit()
    res.remove_data()
    assert len(pickle.dumps(res)) < 1e6


def test_an_older_file_says_when_todays_method_predicts_and_keeps_that_rule():
    res = invreg.load(FOLDER / "format-2" / "multi-index-chosen.pickle")
    with pytest.warns(UserWarning, match="today's method"):
        found = res.predict(NEW, d=2)
    assert_allclose(found, res.model.fit(2).predict(NEW))
    res.remove_data()
    assert_allclose(pickle.loads(pickle.dumps(res)).predict(NEW, d=2), found)
