"""An estimator that supplies directions alone gets the whole analysis."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import invreg
from invreg.core.saving import saved
from invreg.reduction.common.forward_model import ForwardModel
from invreg.reduction.inverse.reduction import InverseReduction


@saved("test: least squares direction")
class LeastSquaresDirection(ForwardModel):
    """Li and Duan's estimator: the slopes of a linear fit are a direction."""

    _title = "Least Squares Direction"

    def fit(self):
        response = self._compressed.total_root()[:, -1:]
        return invreg.ReductionResults(
            InverseReduction.of_directions(self, self._whiten().solve(response))
        )


def slopes(data):
    x = np.column_stack([np.ones(len(data)), data[["L", "W", "S"]]])
    return np.linalg.lstsq(x, data.M, rcond=None)[0][1:]


@pytest.fixture
def res(shells):
    return LeastSquaresDirection.from_formula("M ~ L + W + S", shells).fit()


def test_summary_transform_and_prediction(res, shells):
    assert invreg.subspace_distance(res.directions(), slopes(shells)) < 1e-10
    assert "Least Squares Direction Results" in str(res.summary())
    assert res.transform(shells, 1)["dir1"].corr(shells[["L", "W", "S"]] @ slopes(shells)) > 0.9999
    assert res.predict_response(shells, 1).corr(shells.M) > 0.8
    with pytest.raises(invreg.NotAvailable, match="Least Squares Direction"):
        res.dimension_test("chi2")


def test_pictures(res):
    for draw in (res.plot, res.plot_inverse, res.plot_scatter_matrix, res.plot_linearity):
        assert draw().axes[0].collections


@pytest.mark.parametrize("remove_data", [False, True])
def test_saving(res, shells, tmp_path, remove_data):
    res.save(tmp_path / "fit", remove_data=remove_data)
    again = invreg.load(tmp_path / "fit")
    assert str(again.summary()) == str(res.summary())
    assert_frame_equal(again.transform(shells, 1), res.transform(shells, 1))


def test_bootstrap_against_a_plain_one(res, shells):
    rng = np.random.default_rng(1)
    draws = np.array([slopes(shells.iloc[rng.integers(120, size=120)]) for _ in range(200)])
    cov = shells[["L", "W", "S"]].cov()
    expected = [invreg.subspace_distance(draw, slopes(shells), cov=cov) for draw in draws]
    assert_allclose(res.bootstrap(1, n_resamples=200, rng=1).distances, expected, atol=1e-9)


def test_influence_against_a_plain_one(res, shells):
    x = shells[["L", "W", "S"]]
    expected = [
        invreg.subspace_distance(slopes(shells.drop(row)), slopes(shells), cov=x.cov())
        for row in shells.index
    ]
    influence = res.get_influence(1)
    assert_allclose(influence.distance, expected, atol=1e-9)
    design = np.column_stack([np.ones(120), x])
    assert_allclose(influence.leverage, np.diag(design @ np.linalg.pinv(design)))
