# ruff: noqa: F811 (the fixtures are imported)
"""The mark s(), as the sample reads it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import invreg
from invreg.sample.new_data import map_rows
from invreg.sample.reading import read_arrays, read_formula
from tests.partitions import data, one_thread, reopened, split  # noqa: F401


def read(right, frame, caller=None):
    return read_formula({"response": "y", "predictors": right}, frame, caller or {})


def matrix(sample):
    return sample.columns("predictors").to_array()


def curved(sample):
    return [term.name for term in sample.sides["predictors"].terms if term.curved]


@pytest.fixture
def table(data):
    return data[["y", "a", "w", "g"]].assign(flag=data.v > 0, two=(data.v > 1) * 3.0)


@pytest.mark.parametrize(
    ("right", "straight", "curves"),
    [
        ("s(a) + w", "a + w", ["s(a)"]),
        ("s(log(w + 1)) + s (a / 2)", "log(w + 1) + I(a / 2)", ["s(log(w + 1))", "s(I(a / 2))"]),
        ("a + s(a) + a", "a", ["s(a)"]),
        ("s(a) + a:g", "a + a:g", ["s(a)"]),
        ("a * g + s(a)", "a * g", ["s(a)"]),
        ("s(two)", "two", ["s(two)"]),
        ("s(.)", ".", ["s(a)", "s(w)"]),
        ("a:g + s(.) + w", "a:g + .", ["s(a)", "s(w)"]),
        ("s(.) - a", ". - a", ["s(w)"]),
        ("s(.) - s(a) - g - s(y)", ". - a - g", ["s(w)"]),
        ("s(.) - a + a", ". - a + a", ["s(w)"]),
    ],
)
def test_a_curve_has_the_columns_of_the_straight_term(table, right, straight, curves):
    expected, local = matrix(read(straight, table)), read(right, table)
    terms = local.sides["predictors"].terms
    again = local.rewrite({"predictors": terms}, ""), read(local.sides["predictors"].text, table)
    for sample in local, read(right, split(table)), reopened(local), local.without_data(), *again:
        names = sample.sides["predictors"].names
        assert curved(sample) == curves == [name for name in names if name.startswith("s(")]
        assert_array_equal(
            map_rows(sample, table.dropna(), ["predictors"], matrix, names), expected
        )


def test_a_curve_does_not_copy_its_column():
    columns = dict(zip("ya", np.random.default_rng(0).normal(size=(2, 1_100_000)), strict=True))
    ((piece,),) = read("s(.)", columns).columns("predictors").products
    assert np.shares_memory(piece.values, columns["a"])


def test_two_values_are_counted_over_all_the_rows_in_use(table):
    steps = table.assign(a=table.index // 300, w=np.where(table.y.isna(), 7, table.flag))
    assert curved(read("s(.)", steps)) == curved(read("s(.)", split(steps))) == ["s(a)"]


def test_other_things_named_s(table):
    assert curved(read("s(s) + s(a)", table.assign(s=table.w), {"s": 3})) == ["s(s)", "s(a)"]
    assert curved(read("s(I(a * s))", table, {"s": 3})) == ["s(I(a * s))"]
    own = read("s(a) + exp(s(a))", table, {"s": np.sin})
    assert not curved(own)
    assert_array_equal(matrix(own)[:, 0], np.sin(table.dropna().a))


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("s(g)", "g is a factor"),
        ("s(g) + g", "g is a factor"),
        ("s(flag)", "flag is a factor"),
        ("s(poly(a, 2))", "has 2 columns"),
        ("s(a, w)", r"Write s\(a\) \+ s\(w\)"),
        ("s(a, k=5, bs='cr')", r"Write s\(a\); .*cr\("),
        ("s(a, 4)", "no options"),
        ("s()", "takes a variable"),
        ("s(a, by=g)", "add a:g"),
        ("s(a) * g", r"s\(a\) \+ a:g"),
        ("a:g + s(a):g", "interaction"),
        ("s(.)^2", "interaction"),
        ("log(s(a))", r"s\(log\(x\)\)"),
    ],
)
def test_refusals(table, right, message):
    with pytest.raises(invreg.FormulaError, match=message):
        read(right, table)


@pytest.mark.parametrize(
    ("model", "formula", "message"),
    [
        (invreg.SlicedInverseRegression, "y ~ s(a) + w", r"cannot take s\(\)"),
        (invreg.InverseRegression, "a + w ~ s(y)", r"cannot take s\(\)"),
        (invreg.SeparateInverseRegression, "s(a) ~ y; w ~ poly(y, 2)", r"cannot take s\(\)"),
        (invreg.MultiIndexRegression, "s(y) ~ a + w", "cannot be the response"),
    ],
)
def test_models_refuse_it_by_name(table, model, formula, message):
    with pytest.raises(invreg.FormulaError, match=message):
        model.from_formula(formula, table)


def test_curves_of_arrays(table):
    def mark(x, curves):
        return read_arrays({"predictors": x}, {"predictors": "x"}).with_curves("predictors", curves)

    frame, array = table.drop(columns="y"), table[["a", "two", "w"]].to_numpy()
    for curves in True, ["w", "a"], [0, 1], np.array([1, 0, -5]):
        assert mark(frame, curves).sides["predictors"].text == "s(a) + s(w) + g + flag + two"
    for curves in True, ["x1", 2]:
        sample = mark(array, curves)
        assert reopened(sample).sides["predictors"].names == ["s(x1)", "x2", "s(x3)"]
        assert_array_equal(map_rows(sample, array, ["predictors"], matrix, list("abc")), array)
    assert curved(mark(frame, "w")) == ["s(w)"]
    assert curved(mark(frame, False)) == curved(mark(frame, None)) == []
    for curves, message in (
        ("ww", "Did you mean w"),
        ([5], "0 to 4"),
        ([True], "True"),
        ("g", "fac"),
    ):
        with pytest.raises(ValueError, match=message):
            mark(frame, curves)
