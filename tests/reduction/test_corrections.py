"""The second-moment tests' corrections for small samples, by what they are for: level and power.

Each case is one that goes wrong without the correction that it names. All data are simulated.
"""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import invreg
from invreg.core import rows
from invreg.reduction.first_moment import coordinates
from invreg.reduction.second_moment import pairs
from tests.studies.second_moments import METHODS, draw

RUNS = 300


def rare_class(rng):
    return np.arange(150) < 8, rng.lognormal(size=(150, 4)), None


def small_classes(rng):
    return pd.Categorical(np.arange(100) % 10), rng.normal(size=(100, 15)), None


def weak_trend(rng):
    x = rng.normal(size=(200, 6))
    return x[:, 0] / 3 + rng.normal(size=200), x, None


def scenario(predictors, response, n, p):
    return lambda rng: draw(predictors, response, n, p, rng)


def pvalues(method, simulate, tested):
    """Those of a dimension, or of a predictor, in each of `RUNS` samples."""
    rng, found = np.random.default_rng(0), []
    for y, x, weights in (simulate(rng) for _ in range(RUNS)):
        res = METHODS[method](y, x, weights=weights).fit()
        if isinstance(tested, str):
            found.append(res.coordinate_test(tested, "robust").pvalue)
        else:
            found.append(res.dimension_test("robust")["pvalue"][tested])
    return np.array(found)


def excess(found, level):
    """By how many standard errors the share of p-values under `level` is above it."""
    return (np.mean(found < level) - level) / np.sqrt(level * (1 - level) / len(found))


TRUE = {
    "log axes": ("SAVE", scenario("lognormal", "x1² + e/2", 100, 10), 1),
    "pooled floor": ("SAVE", rare_class, 0),
    "whitening leverage": ("SAVE", scenario("weighted", "e", 40, 10), 0),
    "chance in the means": ("DR", small_classes, 0),
    "leverage": ("pHd", scenario("normal", "e exp(x1/2)", 50, 10), 0),
    "leverage, for a predictor": ("pHd", scenario("normal", "e", 40, 10), "x10"),
    "leading leverage": ("pHd", scenario("normal", "x1² + e/2", 300, 20), 1),
}


@pytest.mark.parametrize("correction", TRUE)
def test_a_true_hypothesis_is_rejected_no_more_often_than_the_level(correction):
    found = pvalues(*TRUE[correction])
    assert max(excess(found, level) for level in (0.05, 0.2, 0.5)) < 3


def test_save_is_not_conservative_for_normal_predictors_in_small_slices():
    found = pvalues("SAVE", small_classes, 0)
    assert abs(excess(found, 0.5)) < 3


def test_directional_regression_finds_a_weak_trend_nearly_as_well_as_sir():
    rng = np.random.default_rng(0)
    fits = (invreg.SlicedInverseRegression(*weak_trend(rng)[:2], n_slices=5) for _ in range(RUNS))
    sir = np.mean([model.fit().rank > 0 for model in fits])
    assert np.mean(pvalues("DR", weak_trend, 0) < 0.05) > 0.6 * sir > 0.3


@pytest.mark.parametrize("method", METHODS)
def test_the_corrections_vanish_in_a_large_normal_sample(method):
    y, x, _ = draw("normal", "e", 40_000, 3, np.random.default_rng(0))
    res = METHODS[method](y, x).fit()
    robust, classical = (res.dimension_test(name).loc[0] for name in ("robust", "chi2"))
    assert_allclose(robust[["statistic", "df"]], classical[["statistic", "df"]], rtol=0.05)


def test_many_well_separated_classes_need_not_be_expanded(monkeypatch):
    rng, classes = np.random.default_rng(0), np.arange(2000) % 40
    x = rng.normal(size=(2000, 30))
    x[:, :25] += 3 * rng.normal(size=(40, 25))[classes]
    res = invreg.SlicedInverseRegression(pd.Categorical(classes), x).fit()
    exact = res.drop1("robust")["pvalue"]
    monkeypatch.setattr(coordinates, "EXACT_PRODUCTS", 0)
    assert_allclose(res.drop1("robust")["pvalue"], exact, atol=0.01)


def test_save_finds_a_small_class_that_lies_far_away():
    x = np.random.default_rng(0).normal(size=(200, 4))
    x[:8, 0] += 10
    res = invreg.SlicedAverageVariance(np.arange(200) < 8, x).fit()
    assert res.dimension_test("robust")["pvalue"][0] < 0.01


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["exponential", "multivariate t", "weighted", "discrete"])
def test_a_sample_of_rows_stands_for_them_all_in_any_order(method, kind, monkeypatch):
    rng = np.random.default_rng(0)
    y, x, w = draw(kind.replace("discrete", "normal"), "x1 + e/2", 30_000, 4, rng)
    y, x = (y.round(), x.round()) if kind == "discrete" else (y, x)

    def table(at):
        res = METHODS[method](y[at], x[at], weights=None if w is None else w[at]).fit()
        return res.dimension_test("robust")

    sampled = table(np.arange(len(y)))
    monkeypatch.setattr(rows, "block_size", lambda width: 7_000)
    assert_allclose(table(rng.permutation(len(y))), sampled, rtol=1e-6, atol=1e-12)
    monkeypatch.setattr(pairs, "_SAMPLE_ROWS", len(y))
    exact = table(np.arange(len(y)))
    assert_allclose(sampled["df"], exact["df"], rtol=0.1)
    assert_allclose(sampled["pvalue"], exact["pvalue"], atol=0.02)


@pytest.mark.parametrize("method", METHODS)
def test_permutations_ignore_the_order_of_the_rows(method):
    y, x, w = draw("weighted", "x1² + e/2", 120, 4, np.random.default_rng(0))
    first, second = (
        METHODS[method](y[at], x[at] * units, weights=w[at])
        .fit()
        .dimension_test("permutation", n_resamples=99, rng=0)
        for at, units in [(np.s_[:], 1), (np.s_[::-1], [1e-3, 1, -5, 1e4])]
    )
    assert_allclose(first, second, rtol=1e-7)


@pytest.mark.parametrize("method", ["SAVE", "DR"])
def test_permutations_find_two_classes_whose_second_moments_are_equal(method):
    x, classes = np.random.default_rng(0).normal(size=(200, 4)), np.arange(200) % 2
    x[:, 0] += 4 * classes
    test = METHODS[method](classes, x).fit().dimension_test("permutation", n_resamples=99, rng=0)
    assert test["pvalue"][0] == 0.01
