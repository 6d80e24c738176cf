"""The one estimate, its slope and contrasts, kinks and jumps, and s() terms."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import invreg
from invreg import PartialLinearAV
from invreg.core.errors import NotAvailable
from tests.partial_linear.twin import CUT, close, dense_fit, fit, marks, simulate
from tests.studies import curve as study

DATA = simulate(600)
DATA["u"] = DATA.v**2 + DATA.case / 4  # It follows a curve in v, and has no effect.
DATA["bent"] = DATA.y + 2 * DATA.v**2


def robust(formula=f"y ~ x + {CUT}", data=DATA, **options):
    return fit(formula, data, "robust", **options)


def test_every_figure_belongs_to_the_spline():
    res = robust(added="w")
    linear = (DATA[["x", "w"]] - DATA[["x", "w"]].mean()) @ res.params
    close(res.fittedvalues, res.band(at=DATA.z)["estimate"].to_numpy() + linear)
    close(res.predict(DATA), DATA.y - res.resid)
    close(res.tvalues, res.params / res.bse)
    close(res.llf, stats.norm.logpdf(res.resid, 0, np.std(res.resid)).sum())
    close(res.aic, 2 * (res.df_model + 1 - res.llf))


def test_the_lines_have_the_papers_results():
    res, twin = robust(added="w"), dense_fit(DATA, "x + w", cov_type="HC3")
    close([res.lines.params, res.lines.bse], [twin.params[-2:], twin.bse[-2:]])
    close([res.lines.aic, *res.lines.predict(DATA)], [twin.aic, *twin.fittedvalues])
    close(res.lines.curve(), res.curve())
    close(res.lines.without_added.params, res.without_added.lines.params)
    close(res.lines.params_corrected, res.params)
    assert "No. Subsets" in str(res.lines.summary())


def test_a_prediction_across_a_gap_stays_near_the_curve():
    rng = np.random.default_rng(0)
    z = np.r_[rng.uniform(0, 1, 300), rng.uniform(9, 9.01, 20)]
    res = PartialLinearAV(3 + rng.normal(size=320), z=z).fit()
    close(res.predict(z=[3, 5, 8]), 3, atol=1)


def test_a_long_noisy_curve_has_a_readable_partition():
    rng = np.random.default_rng(0)
    z = rng.uniform(size=20_000)
    res = PartialLinearAV(np.sin(60 * z) + rng.normal(size=20_000) / 9, z=z).fit()
    assert len(res.curve()) <= 32
    assert len(str(res.lines.summary()).splitlines()) < 50


def test_a_few_far_residuals_do_not_flatten_the_picture():
    (ax,) = robust(data=DATA.assign(y=DATA.y + 90 * (DATA.index < 2))).plot(residuals=True).axes
    assert np.ptp(ax.get_ylim()) < 45
    assert "2 far points not drawn" in ax.texts[0].get_text()


def test_the_slope_is_the_derivative_of_the_estimate_and_its_band_holds_the_truth():
    res, z = robust(added="w + g"), np.arange(1, 40) / 4
    below, above = (res.band(at=z + step)["estimate"].to_numpy() for step in (-1e-5, 1e-5))
    slope = res.band(at=z, deriv=1)
    close(slope["estimate"], (above - below) / 2e-5, atol=1e-6)
    assert pd.Series(3 * np.cos(z), z).between(slope["lower"], slope["upper"]).all()
    assert slope.loc[3, "upper"] < 0 < slope.loc[1, "lower"]
    (ax,) = res.plot(deriv=1, tails=True).axes
    close(marks(ax, "smooth"), res.band(deriv=1)["estimate"].reset_index())
    assert ax.get_ylabel() == "slope of y"


def test_a_contrast_is_the_difference_of_two_curves():
    res, z = robust(added="w", by="g"), [1, 4, 7]
    each, gap = res.band(at=z), res.band(at=z, contrast=("b", "a"))
    close(gap["estimate"], each.loc["b", "estimate"] - each.loc["a", "estimate"])
    assert ((gap["lower"] < 1) & (gap["upper"] > 1)).all()
    widths = each["upper"] - each["lower"]
    close(gap["upper"] - gap["lower"], np.hypot(widths["a"], widths["b"]), 0.1)
    close(res.band(at=z, contrast=("a", "b")), -gap[["estimate", "upper", "lower"]])
    slopes = res.band(contrast=("b", "a"), deriv=1)
    assert ((slopes["lower"] < 0) & (slopes["upper"] > 0)).all()
    assert res.plot(contrast=("b", "a")).axes[0].get_ylabel() == "y: b less a"
    assert len(res.plot(deriv=1).axes[0].get_legend().texts) == 3
    for options, message in (
        ({"contrast": ("a", "d")}, "two of the levels"),
        ({"deriv": 2}, "deriv"),
    ):
        with pytest.raises(ValueError, match=message):
            res.band(**options)
    with pytest.raises(NotAvailable, match="by="):
        robust().band(contrast=("b", "a"))


@pytest.mark.parametrize("case", ["kink at 0", "jump"])
def test_the_band_covers_a_sharp_curve_and_its_true_shape_stands(case):
    covered, rejected = study.runs_of(study.one_sharp, 30, case, 2000).mean(axis=0)
    assert covered >= 0.8
    assert rejected <= 0.15


def test_a_curved_term_leaves_nothing_to_a_term_that_follows_it():
    res = robust(f"bent ~ x + w + g + u + s(v) + {CUT}")
    assert res.pvalues["u"] > 0.01
    assert robust(f"bent ~ x + w + g + u + v + {CUT}").pvalues["u"] < 1e-9
    (line,) = (line for line in str(res.summary()).splitlines()[3:] if "s(v)" in line)
    assert line.startswith("s(v) can be left out")
    new = DATA[:3].assign(v=[-1, 0, 1], u=0, x=5, w=0, g="a", z=5)
    close(np.diff(res.predict(new)), [-2, 2], atol=1.5)


def test_a_curved_term_of_few_values_is_a_factor():
    data = DATA.assign(k=DATA.index % 4)
    ours, twin = (fit(f"y ~ x + {CUT}", data, added=term) for term in ("s(k)", "C(k)"))
    close(ours.fittedvalues, twin.fittedvalues)
    close(ours.added_test().pvalue, twin.added_test().pvalue)


def test_a_curve_enters_along_the_path():
    res, plain = robust(f"bent ~ x + {CUT}", added="s(v)"), robust(f"bent ~ x + {CUT}")
    path = res.ares_path([0, 1])
    close(path.levels, [plain.curve()["level"], res.curve()["level"]])
    close(plain.ares_path([0, 1], "s(v)").levels, path.levels)
    close(robust(f"bent ~ x + s(v) + {CUT}").ares_path([0, 1], "s(v)").levels, path.levels)
    close(res.lines.without_added.predict(DATA[["x", "z"]]), plain.lines.fittedvalues)
    assert res.added_test().pvalue < 1e-6
    assert "NaN" not in path.to_html(residuals=True)


def test_curved_terms_on_dask_and_in_a_saved_file():
    formula, data = (
        f"I(bent > 29) ~ s(log(x)) + x:g + {CUT}",
        DATA.assign(bent=DATA.bent + DATA.case * 4),
    )
    options = {"added": "s(v)", "family": sm.families.Binomial()}
    res = robust(formula, data, **options)
    with dask.config.set(scheduler="synchronous"):
        lazy = robust(formula, dd.from_pandas(data, npartitions=2), **options)
        saved = pickle.loads(pickle.dumps(lazy))
    assert str(saved.summary()) == str(res.summary())
    close(saved.predict(data), res.fittedvalues, 1e-5)


def stripped(res):
    small = pickle.loads(pickle.dumps(res))
    small.remove_data()
    return pickle.loads(pickle.dumps(small))


def numbers_in(res):
    """Every number that a file holds."""
    found, seen = [], [pickle.loads(pickle.dumps(invreg.core.saving._to_plain(res)))]
    while seen:
        item = seen.pop()
        if isinstance(item, float):
            found.append([item])
        elif isinstance(item, bytes) and len(item) % 8 == 0:
            found.append(np.frombuffer(item))
        elif isinstance(item, dict | list | tuple):
            seen += item.values() if isinstance(item, dict) else item
    return np.concatenate(found)


def test_a_group_of_one_row_goes_with_the_data():
    res = robust(data=DATA.assign(g=DATA.g.mask(DATA.index == 7, "one")), by="g")
    small = stripped(res)
    assert res.band().loc["one"].index[0] == DATA.z[7]
    assert DATA.z[7] in numbers_in(res)
    assert DATA.z[7] not in numbers_in(small)
    assert "one" not in small.band().index
    assert small.curve().loc["one"].drop(columns="nobs").isna().all(axis=None)
    assert small.predict({"x": [5], "z": [5], "g": ["one"]}).isna().all()
    close(small.band(), res.band().drop("one"))
    assert "Spline" in str(small.summary())
    small.plot()


def test_a_level_of_one_row_goes_with_the_data():
    data = DATA.assign(g=DATA.g.mask(DATA.index == 7, "one"))
    res = robust(f"y ~ x + g + {CUT}", data, added="w")
    small = stripped(res)
    for ours, whole in ((small, res), (small.lines, res.lines)):
        close(ours.params, whole.params.mask(whole.params.index == "g[T.one]"))
        close(ours.predict(data), whole.fittedvalues.mask(data.index == 7))
    with pytest.raises(NotAvailable, match="removed"):
        small.ares_path(added="x")
    first = stripped(robust(f"y ~ x + g + {CUT}", data.replace({"g": {"one": "0"}})))
    assert first.params.isna().tolist().count(True) == 3
