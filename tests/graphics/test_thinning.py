import numpy as np
import pytest

from invreg.graphics.thinning import choose_points


def thin(*columns, **options):
    return choose_points(*columns, **options)[0]


def test_few_points_are_all_kept():
    assert thin([3, 1, 2], [0, 0, 0]).tolist() == [0, 1, 2]


@pytest.mark.parametrize("decimals", [0, 8])
def test_thinning_ignores_order_and_units(decimals):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(30_000, 2)).round(decimals)
    shuffled = rng.permutation(points)
    kept = points[thin(*points.T, limit=500)]
    assert 495 <= len(kept) <= 500
    np.testing.assert_array_equal(kept, shuffled[thin(*(4 * shuffled.T), limit=500)])


def test_thinning_keeps_the_density_and_the_loners():
    x, noise = np.random.default_rng(1).normal(size=(2, 200_000))
    y = x + 0.1 * noise
    x[77], y[77] = -2, 2
    kept = thin(x, y)
    assert {77, x.argmax(), y.argmin()} <= set(kept)
    assert np.mean(abs(x[kept]) < 1) == pytest.approx(0.68, abs=0.03)


def test_thinning_takes_constant_missing_and_many_columns():
    columns = np.random.default_rng(2).normal(size=(70, 600))
    columns[0], columns[1, :5] = 1, np.nan
    assert len(set(thin(*columns, limit=200))) == 200


@pytest.mark.parametrize("decimals", [0, 1, 8])
def test_the_sample_is_fair_and_the_extremes_are_told_apart(decimals):
    x, y = np.random.default_rng(3).normal(size=(2, 300_000)).round(decimals)
    rows, extreme = choose_points(x, y)
    fair = y[rows[~extreme]]
    expected = len(fair) * np.mean(abs(y) > 3)
    assert abs((abs(fair) > 3).sum() - expected) < 3 * expected**0.5
    assert fair.std() == pytest.approx(y.std(), rel=0.03)
    assert 0 < extreme.sum() <= 50
    assert (y[rows].min(), y[rows].max()) == (y.min(), y.max())
    assert np.hypot(x, y)[rows[extreme]].min() > 3
