"""The small-sample corrections, against slow twins that follow the manual's formulas.

Those of inverse regression and SIR have their twins in test_dimension and test_predictor_tests.
All data are simulated.
"""

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from scipy import stats

import invreg
from invreg.core import rows
from invreg.core.resampling import random_signs
from invreg.reduction.first_moment import coordinates
from invreg.reduction.second_moment import pairs
from tests.studies.second_moments import METHODS, draw


def skewed(n=120, p=4, seed=0):
    """Whitened skewed predictors, a response with a trend and a bowl, and weights with mean 1."""
    rng = np.random.default_rng(seed)
    x, w = rng.exponential(size=(n, p)), rng.exponential(size=n)
    y = x[:, 1] / 3 + (x[:, 0] - 1) ** 2 + rng.normal(size=n)
    return y, whiten(x, w / w.mean()), w / w.mean()


def whiten(x, w):
    x = x - w @ x / len(x)
    return x @ np.linalg.inv(np.linalg.cholesky((x.T * w) @ x / len(x))).T


def products(u):
    return (u[:, :, None] * u[:, None] - np.eye(u.shape[1])) / np.sqrt(2)


def inner(scores):
    flat = scores.reshape(len(scores), -1)
    return flat @ flat.T / len(flat)


def refer(statistic, t1, t2):
    return statistic * t1 / t2, t1**2 / t2, stats.chi2.sf(statistic * t1 / t2, t1**2 / t2)


def off_diagonal(gram):
    return (gram**2).sum() - (gram.diagonal() ** 2).sum()


@pytest.mark.parametrize("method", ["SAVE", "DR"])
@pytest.mark.parametrize("shift", [0, 12])
def test_the_sliced_tests_against_a_slow_twin(method, shift):
    y, z, w = skewed()
    n, codes = len(y), np.where(np.arange(len(y)) < 7, 2, y > np.median(y))
    z = whiten(z + shift * (codes == 2)[:, None] * [0, 0, 1, 0], w)
    member = np.eye(3)[codes].T
    f, sizes = member @ w / n, (member @ w) ** 2 / (member @ w**2)
    covariances = [np.cov(z.T, aweights=w * inside, ddof=0) for inside in member]
    logs = [scipy.linalg.logm(c + 0.1 * np.eye(4)) for c in covariances]
    z = z @ np.linalg.eigh(np.tensordot(f, logs, 1))[1]
    table = (
        METHODS[method](np.array(list("abc"))[codes], z, weights=w).fit().dimension_test("robust")
    )
    sir = invreg.SlicedInverseRegression(np.array(list("abc"))[codes], z, weights=w).fit()
    for d in range(4):
        u, identity = z[:, d:], np.eye(4 - d)
        means = member * w @ u / (n * f[:, None])
        seconds = np.array([(u.T * w * inside) @ u / (w @ inside) for inside in member])
        squares = means[:, :, None] * means[:, None]
        if method == "SAVE":
            statistic = n / 2 * f @ ((seconds - squares - identity) ** 2).sum(axis=(1, 2))
            statistic /= np.average(1 - (1 - 3 * f) / np.maximum(sizes, 2), weights=1 - f)
            limits = np.maximum(3 / np.sqrt(member.sum(axis=1)), 1.5)[:, None]
            u = u - np.where(abs(means) > limits, means - limits**2 / means, 0)[codes]
        else:
            between = np.tensordot(f, squares - seconds * ((1 - f) / sizes)[:, None, None], 1)
            statistic = f @ ((seconds - identity) ** 2).sum(axis=(1, 2)) + (between**2).sum()
            statistic = n / 2 * (statistic + max(np.trace(between), 0) ** 2)
        on_u = inner(products(u) * w[:, None, None])
        on_v = (codes[:, None] == codes) / f[codes] - 1
        own = np.trace(on_u * on_v)
        t1 = max(own, np.trace(on_u) * np.average(on_v.diagonal(), weights=w**2))
        t2 = off_diagonal(on_u * on_v) * (t1 / own) ** 2
        expected = refer(statistic, t1 / (1 - np.average(w / n, weights=w**2)), t2)
        if method == "DR" and d < 2:
            both = [expected, sir.dimension_test("robust").loc[d]] / np.array(
                [[1, 1, 0.8], [1, 1, 0.2]]
            )
            expected = both[both[:, 2].argmin()].clip(max=[np.inf, np.inf, 1])
        assert_allclose(table.loc[d], expected, rtol=1e-7)


def hessian_parts(residuals, seed):
    """The fit, its weights, standardised r, eigenvalues and variates, and the hat matrix."""
    y, z, w = skewed(seed=seed)
    res = invreg.PrincipalHessianDirections(y, z, weights=w, residuals=residuals).fit()
    hat = (1 + z @ z.T) * w / len(y)
    r = y - (hat @ y if residuals else w @ y / len(y))
    r /= np.sqrt(w @ r**2 / len(y))
    return res, w, r, z, (z.T * w * r) @ z / len(y), hat


@pytest.mark.parametrize("residuals", [True, False])
@pytest.mark.parametrize("seed", [0, 1])
def test_the_hessian_test_of_dimension_against_a_slow_twin(residuals, seed):
    res, w, r, z, kernel, hat = hessian_parts(residuals, seed)
    values, vectors = np.linalg.eigh(kernel)
    n, order = len(r), np.argsort(-abs(values))
    values, z = values[order], z @ vectors[:, order]
    for d in range(4):
        u, plain = z[:, d:], products(z[:, d:])
        if residuals:
            scores = (plain - np.tensordot(hat - w / n, plain, 1)) * r[:, None, None]
        else:
            trend = u[:, :, None] * (w * r @ u / n)
            scores = plain * r[:, None, None] - (trend + trend.swapaxes(1, 2)) / np.sqrt(2)
        leverage = hat.diagonal() if residuals else w / n
        gram = inner(scores * (w / np.sqrt(1 - leverage))[:, None, None])
        leading = np.clip(w * r * (z[:, :d] ** 2 @ (1 / values[:d])) / n, 0, 0.5)
        t1 = gram.diagonal() @ (1 / (1 - leading))
        if not residuals:
            t1 = max(t1, inner(plain).diagonal() @ w**2 * np.average(r**2, weights=w**2))
        t2 = off_diagonal(gram) * (t1 / np.trace(gram)) ** 2
        expected = refer(n / 2 * (values[d:] ** 2).sum(), t1, t2)
        assert_allclose(res.dimension_test("robust").loc[d], expected, rtol=1e-7)


@pytest.mark.parametrize("residuals", [True, False])
def test_the_hessian_test_of_a_predictor_against_a_slow_twin(residuals):
    res, w, r, z, kernel, hat = hessian_parts(residuals, 0)
    n, u = len(r), z[:, 3]
    scores = u[:, None] * (r[:, None] * z - z @ kernel - w * r @ z / n) - np.outer(r, np.eye(4)[3])
    scores -= residuals * np.outer(r * u, w * u**2 @ z / n)
    gram = inner(scores * (w / (1 - hat.diagonal()))[:, None])
    expected = refer(n * kernel[3] @ kernel[3], np.trace(gram), off_diagonal(gram))[2]
    assert res.coordinate_test("x4", "robust").pvalue == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("outlier", [0, 100])
def test_the_wild_bootstrap_against_refitting_each_resample(outlier):
    y, x, w = skewed(n=40, p=3)
    y[0], x[0], n, columns = outlier, outlier / 3, len(y), [[0, 1], [0], [0, 1]]
    x = whiten(x, w)
    basis = y[:, None] ** [1, 2]
    res = invreg.SeparateInverseRegression(x, basis, columns, weights=w).fit()
    f = whiten(basis, w)  # Its first column spans the straight line.

    def statistic(x):
        x = x - w @ x / n
        fitted = f @ ((f.T * w) @ x / n * [[1, 1, 1], [1, 0, 1]])
        scatters = ((part.T * w) @ part for part in (fitted, x - fitted))
        return np.log1p(scipy.linalg.eigvalsh(*scatters)[-2])

    left, correlations, right = np.linalg.svd((f.T * w) @ x / n)
    on_f, on_x = f @ left[:, 0], x @ right[0]
    null = np.outer(on_f * correlations[0], right[0])
    h_f, h_x = (np.minimum(w * (1 + side**2) / n, 0.8) for side in (on_f, on_x))
    residuals = (x - null) / ((1 - h_f) * np.sqrt(1 - h_x))[:, None]
    signs = random_signs(np.random.default_rng(0), 499, n)[:, res._fit._bundles.cells]
    draws = np.array([statistic(null + s[:, None] * residuals) for s in signs]) * (n / (n - 2)) ** 3
    expected = refer(statistic(x), draws.mean(), draws.var(ddof=1) / 2)
    assert_allclose(res.dimension_test("robust").loc[1], expected, rtol=1e-7)


def test_many_well_separated_classes_need_not_be_expanded(monkeypatch):
    rng, classes = np.random.default_rng(0), np.arange(2000) % 40
    x = rng.normal(size=(2000, 30))
    x[:, :25] += 3 * rng.normal(size=(40, 25))[classes]
    res = invreg.SlicedInverseRegression(pd.Categorical(classes), x).fit()
    exact = res.drop1("robust")["pvalue"]
    monkeypatch.setattr(coordinates, "_MAX_PRODUCTS", 0)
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
    y, x, w = skewed()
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
