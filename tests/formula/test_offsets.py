# ruff: noqa: F811 (the fixtures are imported)
"""offset(), and sides that are given as arrays beside the data."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import invreg
from invreg.sample.local import LocalSample
from invreg.sample.new_data import NewRows, map_rows
from invreg.sample.reading import read_arrays, read_formula
from tests.partitions import data, one_thread, reopened, split  # noqa: F401


@pytest.fixture
def table(data):
    return data[["y", "a", "v", "g"]].assign(people=data.many).dropna()


def read(right, frame, caller=None, **vectors):
    return read_formula(
        {"response": "y", "predictors": right}, frame, caller or {}, vectors=vectors
    )


def offsets(sample, new=None, function=LocalSample.offsets):
    sides = [side for side in ("predictors", "offset", "exposure") if side in sample.sides]
    return np.asarray(map_rows(sample, new, sides, function, "offset"))


def test_offsets_add_up_and_are_evaluated_on_new_data(table):
    right = "log(people) + offset(log(people)) + offset(a / 2) + offset(center(v))"
    local, lazy = (read(right, t, offset="a", exposure="people") for t in (table, split(table)))
    new = table[:9].assign(people=7, v=1.0)
    expected = 2 * np.log(table.people) + 1.5 * table.a + table.v - table.v.mean()
    for sample in local, lazy, reopened(local):
        assert sample.sides["predictors"].names == ["log(people)"]
        assert_allclose(offsets(sample), expected)
    for sample in local, reopened(lazy):
        assert_allclose(offsets(sample, new), 2 * np.log(7) + 1.5 * new.a + 1 - table.v.mean())
    assert not offsets(read("a", table)).any()


def test_the_dot_leaves_out_an_offsets_columns(table):
    assert read("s(.) + offset(log(people))", table).sides["predictors"].text == "s(a) + s(v) + g"


def test_other_things_named_offset(table):
    assert_allclose(offsets(read("a + offset(offset)", table.assign(offset=table.v))), table.v)
    assert "offset" not in read("offset(a)", table, {"offset": np.exp}).sides


@pytest.mark.parametrize("side", ["offset", "exposure"])
def test_an_array_is_not_matched_to_a_column_by_its_name(table, side):
    values, new = np.sqrt(table.people), table[:5]
    arrays = {"predictors": table[["a", "people"]], side: values}
    fits = (
        read("a + people", table, **{side: values}),
        read_arrays(arrays, dict.fromkeys(arrays, "x")),
    )
    for sample in (*fits, *(reopened(fit.without_data()) for fit in fits)):
        with pytest.raises(invreg.FormulaError, match=rf"{side}=.*offset\(log\(people\)\)"):
            offsets(sample, new)
        for given in values[:5], list(values[:5]), values[:5].to_frame():
            found = offsets(sample, NewRows(new, **{side: given}))
            assert_allclose(found, values[:5] if side == "offset" else np.log(values[:5]))
        with pytest.raises(ValueError, match="indexes"):
            offsets(sample, NewRows(new, **{side: values[5:10]}))


def test_an_exposure_for_new_rows_leaves_the_predictors_and_other_offsets_alone(table):
    sample = read("people + offset(a)", table, exposure="people", offset="v")
    for new in table, split(table):
        rates = NewRows(new, exposure=1, offset="y")
        assert_allclose(offsets(sample, rates), table.a + table.y)
    people = offsets(sample, rates, lambda rows: rows.columns("predictors").to_array()[:, 0])
    assert_allclose(people, table.people)
    with pytest.raises(TypeError, match="given no offset"):
        offsets(read("v + offset(a)", table), NewRows(table, offset=0))


def test_the_curve_predicts_with_the_arrays_that_it_is_handed(table):
    options = {"family": sm.families.Poisson(), "data": table.assign(y=table.people // 2)}
    model, logs, late = invreg.PartialLinearAV.from_formula, np.log(table.people), table.v > 0
    res = model("y ~ a + partition(v, 3)", offset=logs, by=late, **options).fit()
    assert_allclose(res.predict(table, offset=logs, by=late), res.fittedvalues)
    with pytest.raises(invreg.FormulaError, match="groups as an array"):
        res.predict(table, offset=logs)
    own = model("y ~ a + partition(v, 3)", by=table.g, data=table).fit()
    assert_allclose(own.predict(table), own.fittedvalues)


@pytest.mark.parametrize(
    ("right", "vectors", "message"),
    [
        ("a + offset(g)", {}, "must be numeric"),
        ("a + offset(poly(v, 2))", {}, "several columns"),
        ("a + offset(v):g", {}, "interaction"),
        ("a + I(2 * offset(v))", {}, "whole of a term"),
        ("offset(a, v)", {}, "one expression"),
        ("a", {"offset": ["a", "v"]}, "one column"),
        ("a", {"exposure": "v"}, r"'v' must be above 0, and is not in rows \d"),
    ],
)
def test_refusals(table, right, vectors, message):
    with pytest.raises(ValueError, match=message):
        offsets(read(right, table, **vectors))


def test_models_refuse_it_by_name(table):
    with pytest.raises(invreg.FormulaError, match=r"cannot take offset\(\)"):
        invreg.SlicedInverseRegression.from_formula("y ~ a + v + offset(people)", table)
    with pytest.raises(invreg.FormulaError, match=r"cannot take offset\(\)"):
        invreg.InverseRegression.from_formula("a + v ~ y + offset(people)", table)
    with pytest.raises(invreg.FormulaError, match=r"offset\(\) can only stand"):
        invreg.PartialLinearAV.from_formula("y ~ partition(a)", table, added="v + offset(people)")
