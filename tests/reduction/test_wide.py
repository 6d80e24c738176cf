"""Every public name of a wide fit either works or says why not."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import invreg
from invreg import InverseRegression, NotAvailable, SlicedInverseRegression

ARGUMENTS = {"coordinate_test": ["x0"], "ares_path": [[0, 1], "extra"]}
SHARED = {"ares_path", "directions", "predict_response", "plot", "plot_inverse", "transform"}
NEVER = {"backward_elimination", "coordinate_test", "dimension_test", "drop1"}


def simulate(n, p, seed=0):
    rng = np.random.default_rng(seed)
    y, x = rng.uniform(-2, 2, n), rng.normal(size=(n, p))
    x[:, :8] += 2 * y[:, None]
    return pd.DataFrame(x).add_prefix("x").assign(y=y, extra=rng.normal(size=n))


def fit(kind, data):
    if kind == "sir":
        return SlicedInverseRegression.from_formula("y ~ . - extra", data).fit_regularized(rng=0)
    model = InverseRegression.from_formula(". - extra ~ poly(y, 2)", data)
    return model.fit_regularized(penalty=kind, rng=0) if kind == "ridge" else model.fit(kind)


@pytest.mark.parametrize(("kind", "p"), [("sir", 70), ("ridge", 9), ("diagonal", 70)])
def test_every_public_name_works_or_is_refused(kind, p):
    res, refused = fit(kind, simulate(60, p)), set()
    for name in {*dir(res)} - {"remove_data", "save"}:
        try:
            if not name.startswith("_") and callable(value := getattr(res, name)):
                value(*ARGUMENTS.get(name, []))
        except NotAvailable as error:
            assert len(str(error).split(". ")) > 1, f"{name} gives no remedy"
            refused.add(name)
    assert refused >= NEVER | {"compare_bases"}
    assert ({"bootstrap", "get_influence"} <= refused) == (kind != "diagonal")
    assert not refused & SHARED


@pytest.mark.parametrize("kind", ["sir", "ridge", "diagonal", "isotropic"])
def test_saved_results_predict_without_their_rows(kind, tmp_path):
    res, new = fit(kind, simulate(60, 70)), simulate(200, 70, seed=1)
    predicted = res.predict_response(new)
    assert np.mean((predicted - new.y) ** 2) < 0.15 * new.y.var()
    res.save(tmp_path / "fit", remove_data=True)
    for again in (invreg.load(tmp_path / "fit"), pickle.loads(pickle.dumps(res))):
        assert str(again.summary()) == str(res.summary())
        assert_frame_equal(again.transform(new), res.transform(new))
        assert again.predict_response(new).equals(predicted)


@pytest.mark.parametrize("kind", ["ridge", "diagonal"])
def test_predictions_are_not_shrunk_by_the_fit_to_the_training_rows(kind):
    rng = np.random.default_rng(0)
    y = rng.normal(size=500)
    x = rng.normal(size=(500, 1000)) + 0.1 * np.outer(y, rng.normal(size=1000))
    model = InverseRegression(x[:100], y[:100], response=y[:100])
    res = model.fit_regularized(penalty=kind, rng=0) if kind == "ridge" else model.fit(kind, 1)
    assert np.polyfit(res.predict_response(x[100:]), y[100:], 1)[0] == pytest.approx(1, abs=0.25)


def test_the_link_is_learned_from_rows_left_out_in_turn():
    data, weights = simulate(20, 30), np.random.default_rng(1).uniform(0.5, 2, 20)
    res = InverseRegression.from_formula(". - extra ~ y", data, weights=weights).fit("diagonal", 1)
    x, root = data.iloc[:, :30].to_numpy(), np.sqrt(weights)
    centred, expected = x - np.average(x, axis=0, weights=weights), []
    for row in range(20):
        others = np.arange(20) != row
        slopes = np.polyfit(data.y[others], x[others], 1, w=root[others])[0]
        expected.append(centred[row] @ (slopes / res.error_variances))
    ratios = res._fit.training_points(res.model.sample, 1)[:, 0] / expected
    assert_allclose(ratios, ratios[0])
