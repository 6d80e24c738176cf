"""SAVE and directional regression within groups. The data are simulated."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg

import invreg

MODELS = [invreg.SlicedAverageVariance, invreg.DirectionalRegression]
X = ["a", "b", "c"]


def table(seed, n=600):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=X)
    data["g"], data["h"] = rng.choice(3, n, p=[0.5, 0.3, 0.2]), rng.choice(["u", "v"], n)
    return data.assign(y=(data.a + data.b + 0.5) ** 2 + rng.normal(size=n))


def fit(model, data, groups="g", **options):
    return model.from_formula("y ~ a + b + c", data, groups=groups, **options).fit()


def test_partial_save_against_its_definition():
    data = table(0)
    kernel, pooled = np.zeros((2, 3, 3))
    for _, group in data.groupby("g"):
        pooled += group[X].cov(ddof=0).to_numpy() * len(group) / len(data)
    for _, group in data.groupby("g"):
        for _, rows in group.groupby(np.asarray(invreg.slices(group.y, 3))):
            gap = (group[X].cov(ddof=0) - rows[X].cov(ddof=0)).to_numpy()
            kernel += gap @ np.linalg.solve(pooled, gap) * len(rows) / len(data)
    values, vectors = linalg.eigh(kernel, pooled)
    res = fit(MODELS[0], data, n_slices=3)
    assert_allclose(res.eigenvalues, values[::-1])
    assert invreg.subspace_distance(res.directions(1), vectors[:, -1]) < 1e-7
    assert res.dimension_test("chi2").df.tolist() == [36, 18, 6]


@pytest.mark.parametrize("model", MODELS)
@settings(max_examples=3)
@given(seed=st.integers(0, 10**6), groups=st.sampled_from(["g", ["g", "h"]]))
def test_a_groups_own_shift_changes_nothing(model, seed, groups):
    data = table(seed)
    moved = data.assign(c=data.c + 9 * data.g, a=data.a - data.g**2, y=data.y + 5 * data.g)
    before, after = fit(model, data, groups), fit(model, moved, groups)
    assert_allclose(after.eigenvalues, before.eigenvalues)
    assert_allclose(after.dimension_test("robust"), before.dimension_test("robust"), rtol=1e-6)
    assert_allclose(after.drop1("robust"), before.drop1("robust"), rtol=1e-6)
    assert fit(model, moved, None).rank > 1


@pytest.mark.parametrize("model", MODELS)
def test_a_groups_own_spread_adds_no_direction(model):
    pvalues = []
    for data in map(table, range(30)):
        res = fit(model, data.assign(c=data.c * (1 + 2 * data.g)))
        pvalues.append([res._fit.tests.pvalue(d) for d in (0, 1)])
    found, spurious = (np.array(pvalues) <= 0.05).sum(axis=0)
    assert (found, spurious <= 4) == (30, True)
    assert 0.3 < np.mean(pvalues, axis=0)[1] < 0.75


@pytest.mark.parametrize("model", MODELS)
def test_influence_is_the_derivative_of_the_fit_in_a_weight(model):
    data = table(1, 300).assign(c=lambda data: data.c * (1 + data.g))
    res = fit(model, data, n_slices=3)
    reweighting = res._fit.reweighting("")
    turns = reweighting.turns(reweighting.read(np.arange(4)), 1)[..., 0]
    for row, turn in enumerate(turns):
        weights = 1 + 1e-4 * (np.arange(300) == row)
        moved = res.model.refit(weights=weights).directions(1).to_numpy()[:, 0]
        moved = np.linalg.solve(res._fit.subspace.vectors, moved)
        assert_allclose(moved[1:] / moved[0] * 300 / 1e-4, turn, rtol=1e-3, atol=1e-4)
    assert_allclose(reweighting.kernels(reweighting.total[None])[1][0].diagonal(), res.eigenvalues)


def test_a_small_group_is_named():
    data = table(2)
    data.loc[:4, "g"] = 7
    with pytest.raises(ValueError, match="the group 7 of 'g'"):
        fit(MODELS[0], data)
