"""What the pictures of a reduction's fit draw."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import norm

from invreg import DirectionalRegression, MultiIndexRegression, SlicedInverseRegression
from tests.graphics.scenes import points


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(800, 3)), columns=["a", "b", "c"])
    data["y"] = np.tanh(data.a) + 0.2 * rng.normal(size=800)
    data["bowl"] = data.a + data.b**2 + 0.2 * rng.normal(size=800)
    data["won"] = np.where(rng.random(800) < expit(2 * data.a), "yes", "no")
    data["grade"] = pd.qcut(data.y, 3, labels=["low", "mid", "high"])
    return data.assign(g=np.resize(["u", "v", None], 800))


def sir(response, data):
    return SlicedInverseRegression.from_formula(f"{response} ~ a + b + c", data).fit()


def test_the_mean_and_its_band_follow_the_truth(data):
    res, (fig, ax) = sir("y", data), plt.subplots()
    assert res.plot(ax=ax) is fig
    assert_allclose(points(ax), np.column_stack([res.transform(d=1), data.y]))
    assert ax.collections[0].get_array() is None  # no colour by a second direction
    x, mean = ax.lines[0].get_xydata().T
    assert np.abs(mean - np.tanh(x + data.a.mean()))[np.abs(x) < 2].max() < 0.08
    band = ax.collections[1].get_paths()[0]
    assert band.contains_points(np.column_stack([x, mean])[1:-1]).all()
    assert not band.contains_points(np.column_stack([x, mean + 0.1])[np.abs(x) < 1]).any()


def test_two_classes_get_a_probability_curve(data):
    (ax,) = sir("won", data).plot().axes
    x, probability = ax.lines[0].get_xydata().T
    assert ax.get_ylabel() == "P(won = yes)"
    assert np.abs(probability - expit(2 * x)).max() < 0.1


def test_more_classes_get_a_curve_each(data):
    curves = [line.get_ydata() for line in sir("grade", data).plot(1).axes[0].lines]
    assert len(curves) == 3
    assert_allclose(np.sum(curves, axis=0), 1)


def test_two_directions_get_contours_of_the_mean(data):
    res = DirectionalRegression.from_formula("bowl ~ a + b + c", data).fit()
    ax = res.plot(2).axes[2]
    (contours,) = [drawn for drawn in ax.collections if isinstance(drawn, ContourSet)]
    reduced = res.transform(d=2).to_numpy()
    back = np.linalg.lstsq(reduced, data[["a", "b"]] - data[["a", "b"]].mean(), rcond=None)[0]
    for level, path in list(zip(contours.levels, contours.get_paths(), strict=True))[1:-1]:
        a, b = (path.vertices @ back + [data.a.mean(), data.b.mean()]).T
        assert abs(np.median(a + b**2) - level) < 0.2


def test_a_later_direction_shows_what_the_first_leaves(data):
    first, second, *_ = (
        DirectionalRegression.from_formula("bowl ~ a + b + c", data).fit().plot(2).axes
    )
    left = data.bowl - np.interp(points(first)[:, 0], *first.lines[0].get_xydata().T)
    assert_allclose(points(second)[:, 1], left)


def test_the_forward_model_draws_its_own_link(data):
    res = MultiIndexRegression.from_formula("y ~ s(a) + b + c", data).fit()
    (ax,) = res.plot().axes
    assert_allclose(points(ax), np.column_stack([res.transform(), data.y]))
    assert_allclose(
        np.interp(points(ax)[:, 0], *ax.lines[0].get_xydata().T), res.predict(), atol=2e-3
    )


def test_with_several_directions_each_panel_is_a_section_of_the_fit(data):
    res = MultiIndexRegression.from_formula("bowl ~ a + b + c", data).fit()
    panels = res.plot().axes[:2]
    assert {ax.get_xlabel() for ax in panels} == {"dir1 (mostly b)", "dir2 (mostly a)"}
    for ax, (_, index) in zip(panels, res.transform().items(), strict=True):
        section = np.interp(index, *ax.lines[0].get_xydata().T)
        assert_allclose(points(ax), np.column_stack([index, section + res.resid]), atol=0.01)


def test_four_directions_are_drawn_in_two_rows(data):
    res = MultiIndexRegression.from_formula("bowl ~ a + b + c + y", data).fit(4)
    axes = res.plot().axes
    assert [ax.get_subplotspec().get_geometry()[:2] for ax in axes] == [(2, 2)] * 4
    assert_allclose(np.transpose([points(ax)[:, 0] for ax in axes]), res.transform())


def test_each_group_has_its_curve_in_its_colour(data):
    shifted = data.assign(y=data.y + 3 * (data.g == "v"))
    res = SlicedInverseRegression.from_formula("y ~ a + b + c", shifted, groups="g").fit()
    low, high = res.plot(1).axes[0].lines
    assert not np.allclose(low.get_color(), high.get_color())
    assert abs(np.median(high.get_ydata()) - np.median(low.get_ydata()) - 3) < 0.3


def test_the_labels_do_not_depend_on_a_factors_reference(data):
    model = MultiIndexRegression.from_formula
    rare = data.assign(k=np.where(np.arange(800) < 8, "rare", np.resize(list("pqr"), 800)))
    for term in "k", "C(k, Treatment('rare'))":
        res = model(f"y ~ a + {term}", rare).fit(d=1)
        assert res.plot().axes[0].get_xlabel() == "dir1 (mostly a)"
    assert "=rare" in res.plot_directions().get_supxlabel()


def test_a_points_area_follows_its_count(data):
    counts = np.resize([1, 2, 5], 800)
    res = SlicedInverseRegression.from_formula("y ~ a + b + c", data, freq_weights=counts).fit()
    areas = res.plot(1).axes[0].collections[0].get_sizes()
    assert_allclose(areas / areas[0], counts)
    scores, residuals = points(res.plot_residuals().axes[-1]).T
    below = (residuals[:, None] > residuals) @ counts + counts / 2
    assert_allclose(norm.cdf(scores), below / counts.sum())


@pytest.mark.parametrize("model", [SlicedInverseRegression, MultiIndexRegression])
def test_survival_marks_the_censored_and_shows_thirds(model, data):
    rng = np.random.default_rng(1)
    life, end = rng.exponential(np.exp(data.a)), rng.uniform(0, 5, 800)
    lives = data.assign(time=np.minimum(life, end), dead=life < end)
    res = model.from_formula("Surv(time, dead) ~ a + b + c", lives).fit()
    scatter, thirds = res.plot(1).axes
    corners = np.array([len(path) for path in scatter.collections[0].get_paths()])
    assert ((corners > corners.min()) == ~lives.dead).all()
    x, median = scatter.lines[0].get_xydata().T
    x = x * np.sign(res.transform(d=1).dir1.corr(data.a))  # The hazard rises along a forward index.
    assert np.abs(np.log(median / np.log(2)) - x)[np.abs(x) < 1].max() < 0.3
    assert median.max() <= lives.time.max()

    lowest = lives.loc[res.transform(d=1).dir1.sort_values().index[:267]].sort_values("time")
    kaplan_meier = np.cumprod(1 - lowest.dead / np.arange(267, 0, -1))[lowest.dead]
    assert_allclose(thirds.lines[0].get_ydata()[1:-1], kaplan_meier, atol=1e-12)
    residuals = points(res.plot_residuals().axes[0])[:, 1]
    assert abs(residuals.mean()) < 0.05
    assert residuals.max() <= 1


def test_hue_is_a_column_or_values_and_never_code(data):
    res = sir("y", data)
    ax = res.plot(hue="g").axes[0]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["u", "v"]
    assert len(np.unique(ax.collections[0].get_facecolors(), axis=0)) == 3
    assert_allclose(res.plot(hue=data.c[::-1]).axes[0].collections[0].get_array(), data.c)
    legend = res.plot(hue=(data.c > 0) * 1).axes[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["0", "1"]
    with pytest.raises(ValueError, match="not a column"):
        res.plot(hue="log(c)")


def test_missing_whole_numbers_get_no_hue(data):
    data = data.assign(age=pd.array(np.resize([30, None, 50, 70], 800), "Int64"))
    shades = sir("y", data).plot(hue="age").axes[0].collections[0].get_array()
    assert_allclose(np.ma.filled(shades, np.nan), data.age.astype(float))


def test_no_direction_is_called_noise(data):
    noise = data.assign(y=np.random.default_rng(1).normal(size=800))
    assert "may be noise" in sir("y", noise).plot().get_supxlabel()


@pytest.mark.parametrize("model", [SlicedInverseRegression, MultiIndexRegression])
def test_directions_are_drawn_with_their_intervals(model, data):
    res = model.from_formula("y ~ a + b + c", data).fit()
    shown = res if model is MultiIndexRegression else res.bootstrap(rng=0)
    (ax,) = res.plot_directions().axes
    assert_allclose(ax.lines[1].get_xdata(), shown.params["dir1"])
    assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 0], shown.conf_int())


def test_a_spectrum_is_a_line():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 200))
    res = SlicedInverseRegression(x[:, 5], x).fit_regularized(1, penalty="ridge", rng=0)
    (ax,) = res.plot_directions().axes
    assert_allclose(ax.lines[1].get_ydata(), res.directions(standardized=True)["dir1"])


@pytest.mark.parametrize("model", [SlicedInverseRegression, MultiIndexRegression])
def test_residuals_are_those_of_predict_response(model, data):
    res = model.from_formula("y ~ a + b + c", data).fit()
    fitted = res.predict_response()
    assert_allclose(
        points(res.plot_residuals().axes[0]), np.column_stack([fitted, data.y - fitted])
    )
