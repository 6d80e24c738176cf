# ruff: noqa: F811 (the fixtures are imported)
import logging
import os
import pickle
from contextlib import suppress

import dask
import dask.dataframe as dd
import numpy as np
import pytest
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import invreg
from invreg import InverseRegression, SlicedInverseRegression
from invreg.sample import dask_sample
from invreg.sample.reading import read_formula
from tests.partitions import assert_same_fit, data, one_thread, split, thin_summaries  # noqa: F401

MODELS = [
    (InverseRegression, "a + b + c + g ~ poly(y, 3)", {}),
    (InverseRegression, "a*kind + log(c) + b ~ bs(y, df=4)", {"weights": "w"}),
    (InverseRegression, "a + b + C(g, Treatment('z')) ~ slices(y, 6)", {}),
    (InverseRegression, "a + b + poly(v, 2, raw=True) ~ poly(y - y.mean(), 2)", {"groups": "kind"}),
    (SlicedInverseRegression, "y ~ a + b + c + g", {"n_slices": 7, "slicing": "arc"}),
    (SlicedInverseRegression, "label ~ a + b + I(v > 0)", {"weights": "w"}),
    (SlicedInverseRegression, "y + v ~ a + b + c", {"groups": "kind"}),
]


@pytest.mark.parametrize(("model", "formula", "options"), MODELS)
def test_equals_the_fit_in_memory(data, model, formula, options):
    ours = model.from_formula(formula, split(data), **options).fit()
    assert_same_fit(ours, model.from_formula(formula, data, **options).fit())


@pytest.fixture
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, **options)
    yield cluster
    with suppress(TimeoutError):  # Dask 2025.1 can wait for ever once a worker has been replaced.
        cluster.close(timeout=20)


def test_a_cluster_of_processes_survives_a_killed_worker(data, tmp_path, cluster):
    def read(at):
        if at == 2 and (tmp_path / "armed").exists():
            (tmp_path / "armed").unlink()
            os._exit(1)
        return data.iloc[300 * at : 300 * at + 300]

    frame = dd.from_map(read, range(3), meta=data.iloc[:0])
    with Client(cluster) as client, dask.config.set(scheduler=client):
        formula = "y ~ bs(a, df=4) + b + C(g, Treatment('z'))"
        ours, twin = (
            invreg.PrincipalHessianDirections.from_formula(formula, table, weights="w").fit()
            for table in (frame, data)
        )
        (tmp_path / "armed").touch()
        assert_frame_equal(ours.bootstrap(1, rng=0).bse, twin.bootstrap(1, rng=0).bse)
        assert not (tmp_path / "armed").exists()
        assert_frame_equal(ours.transform(frame, 1).compute(), twin.transform(data, 1))
        curves = [
            invreg.PartialLinearAV.from_formula("y ~ a + partition(v, 5)", table).fit("HC3").curve()
            for table in (frame, data)
        ]
        assert_frame_equal(*curves, rtol=1e-8)


def counted(frame, reads):
    def read(at):
        reads.append(at)
        return frame.iloc[300 * at : 300 * at + 300]

    return dd.from_map(read, range(3), meta=frame.iloc[:0])


def reporting(frame, reads):
    """A frame that can be asked for some columns, as Parquet can, and that notes which."""

    def read(at, columns=None):
        reads.append("".join(columns or frame.columns))
        return frame.iloc[300 * at : 300 * at + 300][columns or frame.columns]

    return dd.from_map(read, range(3), meta=frame.iloc[:0])


@pytest.mark.parametrize(
    ("model", "formula"),
    [(InverseRegression, "a + c ~ poly(y, 2)"), (SlicedInverseRegression, "y ~ a + c")],
)
def test_a_fit_reads_the_predictors_once(data, model, formula):
    reads = []
    model.from_formula(formula, reporting(data.dropna(), reads)).fit()
    assert sum("c" in read for read in reads) == 1 + 3  # The specimen, and one pass.
    assert sum("c" not in read for read in reads) == 3


@pytest.mark.usefixtures("thin_summaries")
@pytest.mark.parametrize("formula", ["y ~ a + c", "log(y) ~ a + c", "y ~ a + c + g"])
def test_missing_values_that_the_first_partition_does_not_show(data, formula):
    """The rows that only a later partition drops have a level of their own, and a y with no log."""
    frame = data.assign(y=np.exp(data.y.fillna(0)))
    frame.loc[800:820, ["c", "y", "g"]] = np.nan, -1.0, "lost"
    ours, twin = (
        SlicedInverseRegression.from_formula(formula, table).fit()
        for table in (reporting(frame, []), frame)
    )
    assert_same_fit(ours, twin)


def test_a_frame_whose_rows_depend_on_the_columns_asked_for(data):
    def read(at, columns=None):
        rows = data.dropna().iloc[300 * at : 300 * at + 300][columns or data.columns]
        return rows if rows.shape[1] > 2 else rows.iloc[::2]

    frame = dd.from_map(read, range(3), meta=data.iloc[:0])
    ours, twin = (
        SlicedInverseRegression.from_formula("y ~ a + c", table).fit()
        for table in (frame, data.dropna())
    )
    assert_same_fit(ours, twin)


@pytest.mark.usefixtures("thin_summaries")
@pytest.mark.parametrize("options", [{}, {"freq_weights": "count"}])
def test_terms_learn_what_they_would_in_memory(data, options):
    terms = (
        "center(c) + standardize(a) + poly(a, b, 2) + bs(y, df=6) + cr(v, df=5) + fourier(b)"
        " + cr(round(a, 1), df=4, constraints='center') + slices(g, y, 3) + I(v - median(v))"
        " + poly(center(c), 3) + partition(y, 4) + partition(y, labels=label) + kind"
        " + factor(label, labels=c('x', 'y', 'z')) + slices(round(v, 1), 7, slicing='arc')"
    )
    ours, twin = (read_formula({"x": terms}, t, {}, **options) for t in (split(data), data))
    assert ours.sides["x"].names == twin.sides["x"].names
    matrices = (sample.thin(900, "").columns("x").to_array() for sample in (ours, twin))
    assert_allclose(*matrices, atol=1e-7)


SAMPLINGS = [{"weights": "w"}, {"cluster": "site"}, {"freq_weights": "count"}, {"time": "day"}]


@pytest.mark.parametrize(
    ("model", "formula", "options"),
    [
        (SlicedInverseRegression, "y ~ a + b + g", SAMPLINGS[0]),
        (SlicedInverseRegression, "Surv(exp(y), v > 0) ~ a + b", SAMPLINGS[1]),
        (InverseRegression, "a + b + c ~ poly(y, 2)", SAMPLINGS[2]),
        (invreg.SlicedAverageVariance, "y ~ a + b + c", {"freq_weights": "many"}),
        (invreg.DirectionalRegression, "y ~ a + b + c", SAMPLINGS[3]),
        (invreg.PrincipalHessianDirections, "y ~ bs(a, df=40) + bs(b, df=30)", {}),
    ],
)
def test_the_bootstrap_draws_the_same_resamples(data, model, formula, options):
    ours, twin = (model.from_formula(formula, t, **options).fit() for t in (split(data), data))
    assert_allclose(ours.eigenvalues, twin.eigenvalues, rtol=1e-7, atol=1e-12)
    assert_frame_equal(*(res.bootstrap(1, n_resamples=50, rng=3).bse for res in (ours, twin)))


def test_a_summary_of_a_whole_column_has_a_limit(data, monkeypatch):
    monkeypatch.setattr(dask_sample, "MAX_SUMMARISED", 100)
    with pytest.raises(invreg.FormulaError, match=r"summarises 'a'.* 100 rows"):
        InverseRegression.from_formula("I(a - a.mean()) + b ~ y", split(data))


def test_transform_and_predict_are_lazy(data):
    reads = []
    res = InverseRegression.from_formula("a + b ~ poly(y, 2)", data).fit()
    reduced, fitted = res.transform(counted(data, reads), 1), res.predict(counted(data, reads))
    assert reads == []
    assert_frame_equal(reduced.compute(), res.transform(data, 1))
    assert_frame_equal(fitted.compute(), res.predict(data))
    on_dask = InverseRegression.from_formula("a + b ~ poly(y, 2)", split(data)).fit()
    assert_frame_equal(on_dask.resid.compute(), res.resid)


@pytest.mark.parametrize(
    "formula",
    [
        "I((a - a.mean()).rank()) + b ~ y",
        "I(a.rank()) + b ~ y",
        "np.cumsum(a) + b ~ y",
        "a + b ~ I(y.rank())",
    ],
)
def test_what_is_not_row_wise_is_refused(data, formula):
    with pytest.raises(invreg.FormulaError, match="row by row"):
        InverseRegression.from_formula(formula, split(data))


def test_subset_is_a_dask_mask(data):
    frame = dd.from_pandas(data, 4)
    ours = SlicedInverseRegression.from_formula("y ~ a + b", frame, frame.v > 0).fit()
    assert_same_fit(ours, SlicedInverseRegression.from_formula("y ~ a + b", data, data.v > 0).fit())
    with pytest.raises(TypeError, match="Dask mask"):
        SlicedInverseRegression.from_formula("y ~ a + b", frame, data.v > 0)
    with pytest.raises(TypeError, match="name of one of its columns"):
        SlicedInverseRegression.from_formula("y ~ a + b", frame, weights=frame.w)


def test_changed_files_are_noticed(data, tmp_path):
    data.to_csv(tmp_path / "rows.csv")
    res = InverseRegression.from_formula(
        "a + b ~ poly(y, 2)", dd.read_csv(tmp_path / "rows.csv")
    ).fit()
    data.assign(y=data.y.mask(data.notna().all(axis=1), lambda y: -y)).to_csv(tmp_path / "rows.csv")
    with pytest.raises(RuntimeError, match="no longer holds"):
        res.dimension_test()


def test_saved_without_its_rows(data):
    res = InverseRegression.from_formula("a + b + g ~ poly(y, 2)", split(data)).fit()
    again = pickle.loads(pickle.dumps(res))
    assert str(again.summary()) == str(res.summary())
    assert_frame_equal(again.transform(data), res.transform(data))


def test_other_terms_on_the_same_rows(data):
    res = InverseRegression.from_formula("a + b + c ~ poly(y, 2)", split(data)).fit()
    expected = InverseRegression.from_formula("a + g ~ bs(y, df=4)", data.dropna()).fit()
    ours = res.model.refit(terms="a + g")._fit.with_basis("bs(y, df=4)", {})
    assert_allclose(ours.subspace.eigenvalues, expected.eigenvalues, rtol=1e-8)


def test_a_row_is_named_by_its_label(data):
    on_dask, local = (
        InverseRegression.from_formula("a + b ~ y", d).sample for d in (split(data), data)
    )
    assert [on_dask.row_label(at) for at in (0, 1, 500)] == local.index[[0, 1, 500]].tolist()


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"freq_weights": "count"}])
def test_the_rows_drawn_ignore_their_order_units_and_partitions(data, options):
    other = dd.from_pandas(data.sample(frac=1, random_state=0).assign(a=4 * data.a), 3, sort=False)
    first, second = (
        read_formula({"x": "a + b + g + kind"}, frame, {}, **options).thin(200, "")
        for frame in (split(data), other)
    )
    drawn = first.columns("x").to_array()
    assert len(drawn) == 200 and np.isin(drawn[:, 0], data.a).all()
    drawn[:, 0] *= 4
    assert_allclose(second.columns("x").to_array(), drawn)
    if "weights" in options:
        assert_allclose(first.selection.weights, data.set_index("a").w[first.read("a").values])


def test_copies_of_a_row_are_drawn_in_proportion(data):
    coarse = data.assign(high=data.v > 1)
    drawn = read_formula({"x": "high + kind"}, split(coarse), {}).thin(100, "")
    expected = [coarse.high.mean(), (coarse.kind == "hi").mean()]
    assert_allclose(drawn.columns("x").to_array().mean(axis=0), expected, atol=0.02)
