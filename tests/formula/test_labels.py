"""Dirty labels are refused wherever they stand, and columns keep their names and types."""

import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from patsy.builtins import C

from invreg import FormulaError, PartialLinearAV, SlicedInverseRegression
from invreg.sample.reading import read_formula
from invreg.tables import table

N = 240
rng = np.random.default_rng(0)
DATA = pd.DataFrame(rng.normal(size=(N, 5)), columns=["a", "b", "c", "e", "y"])

DIRTY = [
    (["north", "north ", "south"], "differ only in"),
    (["New York", "NewYork"], "differ only in"),
    (["east", "east\u200b"], "differ only in"),
    (["No", "no", "yes"], "differ only in"),
    (["01-Jan-2020", "02-Feb-2020", "15-Mar-2021"], "dates"),
    (["Jan 5, 2020", "March 3rd 2021"], "dates"),
    (["01Jan2020", "1.2.2020", "3.2.2020"], "dates"),
    (["USD 12", "USD 13", "USD 40"], "numbers as text"),
    ([f"kr {v}.50" for v in range(6)], "numbers as text"),
    ([f"{v} kg" for v in range(6)], "the unit 'kg'"),
    (["1", "2", "3", "?"], r"na_values=\['\?'\]"),
    ([f"car {v}" for v in range(180)], "180 have only one or two rows"),
]
ROLES = {
    "predictor": lambda v: ({"x": f"a + {v}"}, {}),
    "response": lambda v: ({"response": v}, {}),
    "groups": lambda v: ({"x": "a"}, {"groups": v}),
}


def read(role, text, data):
    sides, vectors = ROLES[role](text)
    return read_formula(sides, data, {}, vectors=vectors)


@pytest.mark.parametrize(("labels", "message"), DIRTY)
@pytest.mark.parametrize("role", ROLES)
def test_dirty_labels_are_refused_unless_declared(labels, message, role):
    data = DATA.assign(v=np.resize(labels, N))
    for form in (data, data.astype({"v": "category"}), dd.from_pandas(data, 3)):
        with pytest.raises(FormulaError, match=rf"'v'.*{message}.*write C\(v\)"):
            read(role, "v", form)
    declared = list(read(role, "C(v)", data).sides.values())
    assert len(labels) in [len(f.levels or ()) for side in declared for f in side.factors]


@pytest.mark.parametrize(
    "labels",
    [
        [f"plot {v}" for v in range(30)],
        [f"S{7 * v:03}" for v in range(30)],
        ["1st", "2nd", "3rd", "Crew"],
        ["<18", "18-24", "25-34", "35-44", "45-54", "55+"],
        ["AA", "Aa", "aa"],
        ["0", "1", "2", "3+"],
        [f"[{v}, {v + 5})" for v in range(0, 40, 5)],
        [f"tail {v}" for v in range(11)] + [f"head {v % 10}" for v in range(N - 11)],
        [f"pair {v}" for v in range(19)] + ["rest"] * (N - 19),
        ["0mg", "10mg", "20mg"],
        ["2020Q1", "2020Q2", "2020Q3", "2020Q4", "2021Q1"],
        ["Jan", "Feb", "March", "May"],
    ],
)
def test_honest_labels_pass(labels):
    sample = read("response", "v", DATA.assign(v=np.resize(labels, N)))
    assert sample.response.classes == tuple(sorted(set(labels)))


def test_arrays_declare_a_factor_with_c_too():
    codes = pd.Series(np.resize(["b", "B", "c"], N), name="v")
    with pytest.raises(FormulaError, match="differ only in"):
        SlicedInverseRegression(codes, DATA[["a", "b"]])
    assert SlicedInverseRegression(C(codes), DATA[["a", "b"]]).fit().slice_sizes.size == 3
    assert SlicedInverseRegression(DATA.y, DATA[["a", "b"]], groups=C(codes))._n_strata == 3
    data = DATA.assign(v=codes)
    assert SlicedInverseRegression.from_formula("y ~ a", data, groups=C(data.v))._n_strata == 3


@pytest.mark.parametrize(
    "term",
    ["I(v*2)", "I(v + v)", "ifelse(v == 1, c, e)", "ifelse(v, c, e)", "I(v %in% c(1, 2))"],
)
@pytest.mark.parametrize("dtype", [object, "category"])
def test_text_is_not_computed_with(term, dtype):
    data = DATA.assign(v=pd.Series(np.resize(["1", "2", "3", "?"], N), dtype=dtype))
    with pytest.raises(FormulaError, match="'v' holds numbers as text"):
        read("predictor", term, data)


def test_comparing_text():
    data = DATA.assign(v=np.resize(["north", "North ", "south"], N))
    with pytest.raises(FormulaError, match="differ only in"):
        read("response", "I(v == 'north')", data)
    with pytest.raises(FormulaError, match="text with a number"):
        read("response", "I(a == '1')", data)
    for term in ("I(C(v) == 'north')", "I(v == 'south')"):
        assert read("response", term, data).values("response")[0].values.sum() == N / 3


IDS = [None, *(10**17 + v % 20 for v in range(N - 1))]


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame({"v": pd.array(IDS, "Int64")}),
        pd.DataFrame({"v": pd.array(IDS, "uint64[pyarrow]")}),
        dd.from_pandas(pd.DataFrame({"v": pd.array(IDS, "Int64")}), 3),
        pl.DataFrame({"v": IDS}),
        pa.table({"v": IDS}),
        {"v": IDS},
        {"v": np.ma.masked_equal([v or 0 for v in IDS], 0)},
    ],
    ids=lambda data: type(data).__module__,
)
def test_large_identifiers_stay_apart_when_one_is_missing(data):
    sample = read("response", "C(v)", data)
    assert (sample.response.classes, sample.n_missing) == (tuple(IDS[1:21]), 1)


def test_ordered_dictionaries_keep_their_order():
    order = ("low", "mid", "high")
    data = pd.DataFrame({"v": pd.Categorical(np.resize(order, N), order, ordered=True)})
    arrow = pa.table(data)
    polars = pl.DataFrame({"v": pl.Series(data.v.tolist(), dtype=pl.Enum(order))})
    for form in (arrow, arrow.to_pandas(types_mapper=pd.ArrowDtype), polars):
        assert read("response", "C(v, Poly)", form).response.classes == order


@pytest.mark.parametrize("form", [pl.from_pandas, pa.table, lambda d: {k: d[k].values for k in d}])
def test_the_dot_leaves_out_the_weights_of_any_table(form):
    data = form(DATA[["a", "b", "y"]].assign(w=DATA.e**2))
    model = SlicedInverseRegression.from_formula("y ~ .", data, weights=data["w"])
    assert model.predictor_names == ["a", "b"]


def test_polars_needs_no_pyarrow():
    code = """
import sys; sys.modules["pyarrow"] = None
import invreg, polars as pl
shells = invreg.datasets.simulate_mussels(60, rng=0).assign(g=list("pqr") * 20)
data = pl.DataFrame(shells.to_dict("list"))
ours, theirs = (
    invreg.InverseRegression.from_formula("L + W + g ~ poly(M, 2)", d, d["S"] > 50).fit()
    for d in (data, shells)
)
assert abs(ours.predict(data["M"]) - theirs.predict(shells)).max(axis=None) < 1e-9
invreg.SlicedInverseRegression(data["M"], data[["L", "g"]]).fit().transform(data, 1)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_new_tables_are_matched_by_name():
    res = PartialLinearAV(DATA.y, DATA[["a", "b"]], z=DATA.c).fit()
    for new in (DATA[["b", "a"]], DATA, DATA[["a", "b"]].to_numpy()):
        assert_allclose(res.predict(new, z=DATA.c), res.fittedvalues)
    with pytest.raises(FormulaError, match="lacks the column 'a'"):
        res.predict(DATA[["b", "e"]], z=DATA.c)
    with pytest.raises(FormulaError, match="lacks the column 'c'"):
        res.predict(DATA[["a", "b"]], z=DATA.a)
    unnamed = PartialLinearAV(DATA.y, DATA.a.to_numpy(), z=DATA.c).fit()
    assert_allclose(unnamed.predict(DATA[["a"]], z=DATA.c), unnamed.fittedvalues)


def test_a_column_first_read_after_the_fit_is_as_it_was_or_refused(monkeypatch):
    data = {name: DATA[name].to_numpy(copy=True) for name in DATA}
    copied = read("response", "y", data)
    monkeypatch.setattr(table, "COPY_LIMIT", 0)
    borrowed = read("response", "y", data)
    data["e"].sort()
    assert_allclose(copied.rewrite({"x": "e"}, "").values("x")[0].values, DATA.e)
    assert_allclose(borrowed.rewrite({"x": "b"}, "").values("x")[0].values, DATA.b)
    with pytest.raises(RuntimeError, match="'e' was changed"):
        borrowed.rewrite({"x": "e"}, "")
