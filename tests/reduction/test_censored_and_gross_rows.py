"""Censored responses and resistant fits of the inverse methods. The data are simulated."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import invreg
from invreg import InverseRegression, SlicedInverseRegression, Surv

X = ["a", "b", "c"]
BASIS = "a + b + c ~ poly(Surv(time, died), 2)"


def patients(n=400):
    """The median life is exp(a), and follow-up depends on c."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=X)
    life = np.exp(data.a) * (rng.exponential(size=n) / np.log(2)) ** 0.4  # proportional hazards
    end = np.exp(data.c + rng.normal(0.4, 0.5, n))
    return data.assign(time=np.minimum(life, end), died=life < end)


@pytest.mark.parametrize(
    ("model", "formula"),
    [
        (InverseRegression, BASIS),
        (SlicedInverseRegression, "Surv(time, died) ~ a + b + c"),
        (invreg.DirectionalRegression, "Surv(time, died) ~ a + b + c"),
    ],
)
def test_the_rank_counts_the_censoring_and_the_dimension_does_not(model, formula):
    data = patients()
    res = model.from_formula(formula, data).fit()
    assert (res.rank >= 2, res.dimension) == (True, 1)
    assert "the time or the censoring" in " ".join(str(res.summary()).split())
    medians = res.predict_response(d=2)
    assert np.median(np.abs(np.log(medians) - data.a)) < 0.12
    res.remove_data()
    assert (res.predict_response(data[X] * 50, d=2) > 0).all()


def test_arrays_give_the_formulas_fit_in_any_coding_of_the_status():
    data = patients()
    response = Surv(data.time, data.died + 1)
    arrays = InverseRegression(data[X], invreg.poly(response, 2), response=response).fit()
    assert_allclose(
        arrays.eigenvalues, InverseRegression.from_formula(BASIS, data).fit().eigenvalues
    )
    assert arrays.dimension == 1


def test_phd_refuses_censoring():
    with pytest.raises(ValueError, match="which censoring hides"):
        invreg.PrincipalHessianDirections.from_formula("Surv(time, died) ~ a + b", patients())


def miscoded(column, count):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(300, 3)), columns=X)
    data["y"] = data.a + data.b + rng.normal(size=300) / 2
    data.loc[: count - 1, column] = 999.0
    return data.set_axis([f"row {at}" for at in range(300)])


@pytest.mark.parametrize(
    ("model", "formula", "column", "count"),
    [
        (InverseRegression, "a + b + c ~ y", "y", 15),
        (InverseRegression, "a + b + c ~ poly(y, 3)", "a", 1),
        (SlicedInverseRegression, "y ~ a + b + c", "b", 15),
    ],
)
def test_miscoded_rows_are_set_aside(model, formula, column, count):
    data = miscoded(column, count)
    built = model.from_formula(formula, data)
    res = built.fit(resistant=True)
    assert set(data.index[:count]) <= set(res.outliers)
    assert res.nobs >= 298 - count
    assert invreg.subspace_distance(res.directions(1), [1, 1, 0]) < 0.08
    assert invreg.subspace_distance(built.fit().directions(1), [1, 1, 0]) > 0.16


def test_a_rewritten_formula_quotes_only_where_it_must():
    data = miscoded("c", 0).rename(columns={"a": "MPG.city", "b": "b.1"})
    last = SlicedInverseRegression.from_formula("y ~ .", data).fit().backward_elimination().results
    assert last.model.formula == "y ~ MPG.city + `b.1`"
    again = SlicedInverseRegression.from_formula(last.model.formula, data).fit()
    assert_allclose(again.eigenvalues, last.eigenvalues)
