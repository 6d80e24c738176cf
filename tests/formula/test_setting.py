# ruff: noqa: F811 (the fixtures are imported)
"""Setting one variable in a model's own rows, against new data that has those values."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import invreg
from invreg.sample.new_data import map_rows
from invreg.sample.raw_variables import raw_variables
from invreg.sample.reading import read_arrays, read_formula
from tests.partitions import data, one_thread, reopened, split  # noqa: F401

RIGHT = (
    "s(a) + a:g + poly(a, b, 2) + I(center(a) * many) + C(count, levels=[5, 4, 3, 2, 1, 0]) + "
    "I(kind == 'lo') + flag:b + slices(v, 3) + factor(site % 2) + offset(log(many) + (g == 'z'))"
)


@pytest.fixture
def table(data):
    return data.assign(flag=data.v > 0)


def read(right, frame, **options):
    return read_formula({"response": "y", "predictors": right}, frame, {}, **options)


def design(sample):
    return np.column_stack([sample.columns("predictors").to_array(), sample.offsets()])


@pytest.mark.parametrize(
    "settings",
    [{"a": 2}, {"g": "k"}, {"count": 3}, {"kind": "hi"}, {"flag": True}, {"a": -1.5, "many": 9}],
)
def test_every_term_follows_the_variable(table, settings):
    sample = read(RIGHT, table)
    before, new = design(sample), table.dropna().assign(**settings)
    expected = map_rows(sample, new, ["predictors", "offset"], design, range(before.shape[1]))
    for rows in sample, reopened(sample), read(RIGHT, split(table)).thin(900, ""):
        for name, value in settings.items():
            rows = rows.with_values({name: value}).take(np.arange(rows.nrows))
        assert_allclose(design(rows), expected, atol=1e-10)
    assert_array_equal(design(sample), before)


def test_a_value_for_each_row_and_a_column_of_a_matrix(table):
    x = table[["a", "v", "c"]].to_numpy()
    sample = read_arrays({"predictors": x}, {"predictors": "x"}).with_curves("predictors", True)
    second = raw_variables(sample, "predictors")[1]
    moved = sample.with_values({second.name: second.values.floats() + 1}).with_values({"x1": 0})
    assert_allclose(design(moved)[:, :3], x * [0, 1, 1] + [0, 1, 0])


def test_the_clusters_stay_and_the_groups_follow(table):
    sample = read("site + a", table, cluster="site", vectors={"groups": "g"})
    moved = reopened(sample).with_values({"site": 0.5}).with_values({"g": "m"})
    assert_array_equal(moved.clusters, sample.clusters)
    assert set(moved.values("groups")[0].categorical()) == {"m"}


def test_the_variables_and_their_kinds(table):
    table = table.assign(t=pd.Timestamp("2020") + pd.to_timedelta(table.day, "D"))
    sample = read(f"{RIGHT} + t.dt.month + w.rank() + log(lag(c))", table)
    found = raw_variables(sample, "predictors", "offset")
    assert {v.name: v.levels or v.kind for v in found} == {
        **dict.fromkeys(["a", "b", "many", "lag(c)"], "number"),
        **{"v": "steps", "site": "steps", "t": "date", "w": "fixed"},
        **{"g": tuple("bkmz"), "count": (5, 4, 3, 2, 1, 0)},
        **{"kind": ("lo", "hi"), "flag": (False, True)},
    }
    assert_array_equal(design(sample.with_values({"lag(c)": 1}))[:, -2], 0)
    for name, value, message in [
        ("c", 1, r"Set 'lag\(c\)'"),
        ("w", 1, r"w.rank\(\).* other rows"),
        ("mny", 1, "Did you mean many"),
        ("g", "q", "has not seen"),
        ("many", 0, "undefined"),
    ]:
        with pytest.raises(invreg.FormulaError, match=message):
            sample.with_values({name: value})
    with pytest.raises(ValueError, match="one for each row"):
        sample.with_values({"a": [1, 2]})
