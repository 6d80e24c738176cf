"""Saved results. `python -m tests.test_saving` writes the files for a new format version.

Frozen files are never rewritten. Format 1 embeds pandas' and numpy's own pickles of intervals,
dates and Series, so most such files in format-1-more were written with the lower bounds of both.
"""

import datetime as dt
import errno
import json
import os
import pickle
import pickletools
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import invreg
from invreg.core import saved_values, saving
from invreg.reduction.inverse.reduction import InverseReduction

FOLDER = Path(__file__).parent / "data" / "saved"
NEW = {
    "L": [200.0, 260],
    "W": [35.0, 44],
    "S": [70.0, 150],
    "M": [12.0, 25],
    "bed": ["a", "b"],
    "k": [1, 2],
    "w": [1, 2],
    "tag": ["shell 1", "shell 2"],
    "band": [pd.Interval(0.999, 2.0), pd.Interval(2.0, 3.0)],
    "day": pd.to_datetime(["2020-01-01", "2020-01-03"]),
    "wait": pd.to_timedelta([1, 2], unit="D"),
    "month": pd.PeriodIndex(["2020-01", "2020-02"], freq="M"),
}
START = pd.Timestamp("2019-12-25")


def simulate(n):
    shells = invreg.datasets.simulate_mussels(n, rng=1)
    k = np.resize([1, 2, 3, 3, 2, 1, 2], n)
    return shells.assign(
        bed=np.resize(["a", "b", "c"], n),
        w=np.resize([1, 2], n),
        secret=0.123456,
        k=k,
        tag=np.resize([f"shell {i}" for i in range(12)], n),
        band=pd.qcut(k, [0, 0.5, 1]),
        day=pd.Timestamp("2019-12-31") + pd.to_timedelta(k, unit="D"),
        wait=pd.to_timedelta(k, unit="D"),
        month=pd.PeriodIndex([f"2020-0{i}" for i in k], freq="M"),
        grade=np.where(abs(np.sin(shells.L / 12)) > 0.7, "odd", "even"),
    )


def inverse(basis, **options):
    formula = f"center(L) + sqrt(W) + np.log(S) + bed ~ {basis}"
    return lambda data: invreg.InverseRegression.from_formula(formula, data, **options).fit()


def forward(model, **options):
    return lambda data: model.from_formula("M ~ L + W + S", data, **options).fit()


def sir(formula, **options):
    return lambda data: invreg.SlicedInverseRegression.from_formula(formula, data, **options).fit()


def partial(formula, **options):
    return lambda data: invreg.PartialLinearAV.from_formula(formula, data, **options).fit()


def directions_alone(data):
    model = invreg.SlicedInverseRegression.from_formula("M ~ L + W + S", data)
    return invreg.ReductionResults(InverseReduction.of_directions(model, np.ones((3, 1))))


def indexed(fit, index):
    return lambda data: fit(data.set_axis(index(len(data))))


def on_dask(fit):
    return lambda data: fit(
        pytest.importorskip("dask.dataframe").from_pandas(data[["L", "W", "S", "M", "bed", "w"]], 3)
    )


def days(n):
    return pd.date_range("2001-01-01", periods=n, tz="Europe/Vienna", name="when")


FITS = {
    "poly": inverse("poly(M, 2)", weights="w"),
    "slices": inverse("slices(M, 4)"),
    "fourier": inverse("fourier(M, 1)"),
    "splines": inverse("bs(M, df=4) + te(cr(M, df=3), cc(log(M), df=2))"),
    "sir": forward(invreg.SlicedInverseRegression, groups="bed"),
    "save": forward(invreg.SlicedAverageVariance),
    "phd": forward(invreg.PrincipalHessianDirections),
    "directional": forward(invreg.DirectionalRegression),
    "arrays": lambda data: invreg.SlicedInverseRegression(data.M, data[["L", "W", "S"]]).fit(),
    "given-d": lambda data: invreg.InverseRegression.from_formula("L + W ~ M", data).fit(d=1),
    "diagonal": lambda data: invreg.InverseRegression.from_formula("L + W ~ M", data).fit(
        "diagonal"
    ),
    "sparse": lambda data: invreg.SlicedInverseRegression.from_formula(
        "M ~ L + W + S", data
    ).fit_regularized(rng=0),
    "separate": lambda data: invreg.SeparateInverseRegression.from_formula(
        "L + W ~ poly(M, 2); S ~ M", data
    ).fit(),
    "partial": lambda data: invreg.PartialLinearAV.from_formula(
        "S ~ W + partition(M, 4)", data, added="bed"
    ).fit("HC3"),
    "partial-family": partial(
        "k ~ W + partition(M)", added="L", by="bed", exposure="w", family=sm.families.Poisson()
    ),
    "partial-absorbed": partial("S ~ W + partition(M)", added="L", absorb="tag"),
    "partial-survival": partial("Surv(S, k > 1) ~ s(W) + partition(M)", added="L"),
    "partial-counts": partial(
        "I(k**3) ~ W + partition(M)", added="L", family=sm.families.NegativeBinomial(alpha=1.0)
    ),
    "partial-resaved": lambda data: invreg.load(FOLDER / "format-2" / "weighted-partial.pickle"),
    "directions": directions_alone,
    "multi-index": lambda data: invreg.MultiIndexRegression.from_formula("M ~ L + W + S", data).fit(
        1
    ),
    "multi-index-classes": lambda data: invreg.MultiIndexRegression.from_formula(
        "I(M > 20) ~ L + W + S + bed", data
    ).fit(1),
    "multi-index-chosen": lambda data: invreg.MultiIndexRegression.from_formula(
        "M ~ L + W + S", data
    ).fit(resistant=True),
    "survival": lambda data: invreg.MultiIndexRegression.from_formula(
        "Surv(M, k > 1) ~ L + W + S", data
    ).fit(),
    "multi-index-surface": lambda data: invreg.MultiIndexRegression.from_formula(
        "I((L - 200) * (W - 35)) ~ s(L) + W + S", data
    ).fit(2),
    "multi-index-counts": lambda data: invreg.MultiIndexRegression.from_formula(
        "k ~ s(L) + W + offset(log(w))", data, family=sm.families.Poisson(), groups="bed"
    ).fit(1),
    "many-labels": lambda data: sir("C(n) ~ L + W + S")(data.assign(n=data.index % 31)),
    "counted-series": sir("M ~ L + W + S", freq_weights="k", time="W"),
    "clustered-partial": partial("S ~ W + partition(M, 4)", added="L", cluster="tag"),
    "classes": sir("grade ~ L + W + S"),
    "classes-in-groups": sir("grade ~ L + W + S", groups="bed", weights="w"),
    "sparse-classes": lambda data: invreg.SlicedInverseRegression.from_formula(
        "grade ~ L + W + S", data
    ).fit_regularized(d=1, rng=0),
    "dask": on_dask(
        lambda data: invreg.InverseRegression.from_formula(
            "log(L) + W + bed ~ poly(M, 2)", data, weights="w"
        ).fit()
    ),
    "dask-partial": on_dask(partial("S ~ W + partition(M, 4)", added="bed")),
    "intervals": sir("M ~ L + W + band"),
    "interval-classes": sir("band ~ L + W + S"),
    "interval-groups": sir("M ~ L + W + S", groups="band"),
    "dates": sir("M ~ L + W + C(day)"),
    "durations": sir("M ~ L + W + C(wait)"),
    "periods": sir("M ~ L + W + C(month)"),
    "captured-date": sir("M ~ L + W + I((day - START).dt.days)"),
    "date-index": indexed(sir("M ~ L + W + S"), days),
    "date-index-partial": indexed(partial("S ~ W + partition(M, 4)", added="L"), days),
    "text-index": indexed(sir("M ~ L + W + S"), lambda n: [f"row {i}" for i in range(n)]),
    "two-level-index": indexed(
        sir("M ~ L + W + S"), lambda n: pd.MultiIndex.from_arrays([np.arange(n) % 3, days(n)])
    ),
    "knots": inverse("bs(M, knots=M.quantile([0.3, 0.6]))"),
    "natural-splines": partial(
        "S ~ cr(W, df=3, constraints='center') + partition(M, 3)", added="L"
    ),
    "cyclic-splines": sir("M ~ L + cc(W, df=3, constraints='center')"),
    "tensor": inverse("te(cr(M, df=3), cr(k, df=3), constraints='center')"),
    "text-function": sir("M ~ L + W + I(tag.str.endswith('1'))"),
    "differences": sir("M.diff() ~ L + W + S"),
    "labels": sir("M ~ L + W + factor(k, labels=c('lo', 'mid', 'hi'))"),
    "contrasts": sir("M ~ scale(L) + I(W - W.mean()) + C(bed, Sum) + C(k, Treatment(2))"),
    "weighted-partial": partial("S ~ W + bed + partition(M, 4)", added="L", weights="w"),
}


VALUES = [
    np.arange(6.0).reshape(2, 3).T,
    np.array([("a", 1), pd.Timestamp("2020-01-01"), None], dtype=object),
    np.datetime64("2020-01-01"),
    np.timedelta64(5, "ns"),
    (pd.NA, pd.NaT, Decimal("1.10"), range(2, 9, 3), {dt.date(2020, 2, 29)}, frozenset("a")),
    pd.Timestamp("2020-01-01 00:00:00.000000001"),
    pd.Timestamp("2020-10-25 01:30", tz="UTC").tz_convert("Europe/Vienna"),  # a repeated hour
    pd.Timestamp("2020-01-01 12:00+05:30"),
    [pd.Timedelta(90, "s"), dt.timedelta(-1, 2, 3), dt.time(1, 2, 3, 4)],
    dt.datetime(2020, 10, 25, 2, 30, tzinfo=ZoneInfo("Europe/Vienna"), fold=1),
    [pd.Period("2020-03-04 05:06", freq) for freq in ("Y", "Q-NOV", "M", "W-SAT", "2h", "min")],
    {pd.Interval(0.5, 2): 1, (pd.Timestamp("2020-01-01"), "a"): 2},
    {"__invreg__": ("array", ())},
    SimpleNamespace(knots=pd.Series([1.0, 2, 4], name="a").quantile([0.3, 0.6])),
    pd.Series(pd.qcut(np.arange(6), 2), pd.RangeIndex(0, 12, 2, name="row")),
    pd.Series([10**17 + 1, None], ["a", "b"], "Int64"),
    pd.Index([("a", 1), ("b", 2)], tupleize_cols=False),
    pd.MultiIndex.from_arrays([["a", "b", "b"], days(3)]),
    pd.period_range("2020-01", periods=3, freq="M"),
    pd.to_timedelta([1, None], unit="D"),
]


def numbers(values):
    """Labels become their places in sorted order."""
    values = np.ravel(values)
    return values if values.dtype.kind in "biuf" else pd.factorize(values, sort=True)[0]


def figures(res, whole):
    """Numbers that need the learned design, and with `whole` some that need the rows."""
    if hasattr(res, "curve"):
        found = [res.predict(NEW), res.bse, res.curve(), res.ares_path([0.5]).levels]
        found += [res.resid] if whole else []
    else:
        # Format 1 kept no values for the labels of factor(k), so all three must be there.
        every_k = {name: [*values, 3 if name == "k" else values[0]] for name, values in NEW.items()}
        found = [res.transform(every_k, 1)[:2], res.eigenvalues, res.rank]
        found += [res.predict(NEW)] if hasattr(res, "params") else []
        found += [res.transform(d=1), res.predict_response(NEW, 1)] if whole else []
    return np.concatenate([numbers(values) for values in found]).tolist()


def details(res, file):
    """What else a file must give: its rows' labels, its classes' probabilities, its summary."""
    found = {"summary": str(res.summary())}
    if "classes" in file:
        table = res.predict_response(NEW, 1, probabilities=True)
        found |= {"classes": list(map(str, table)), "probabilities": np.ravel(table).tolist()}
    if "index" in file and "without" not in file:
        index = (res.resid if hasattr(res, "curve") else res.transform(d=1)).index
        found["index"] = [str(index.names), *map(str, index.to_frame().iloc[[0, -1]].values.flat)]
    return found


def write(folder, names=FITS):
    folder.mkdir(parents=True, exist_ok=True)
    expected, more = {}, {}
    for name in names:
        res = FITS[name](simulate(90))
        if name == "multi-index-chosen":  # which keeps what it has computed
            res.effect(res.get_margeff().margeff.index[0])
        files = [(name, True)] * ("dask" not in name) + [(f"{name}-without-data", False)]
        for file, whole in files:
            expected[file], more[file] = figures(res, whole), details(res, file)
            res.save(folder / f"{file}.pickle", remove_data=not whole and "dask" not in name)
    for name in ("classes-without-data", "multi-index-chosen-without-data"):  # saved once more
        res, file = invreg.load(FOLDER / "format-2" / f"{name}.pickle"), f"older-{name}"
        expected[file], more[file] = figures(res, False), details(res, file)
        res.save(folder / f"{file}.pickle")
    (folder / "values.plain").write_bytes(pickle.dumps(saving._to_plain(VALUES), protocol=4))
    (folder / "expected.json").write_text(json.dumps(expected))
    (folder / "details.json").write_text(json.dumps(more, indent=0))


def lost_figures(then, now):
    """The figures of one summary that are in no other, to the coarser of their precisions."""

    def read(text):
        found = [Decimal(figure) for figure in re.findall(r"\d+\.\d+(?:e[-+]\d+)?", text)]
        return [(figure, Decimal(1).scaleb(figure.as_tuple().exponent) / 2) for figure in found]

    new = read(now)
    return [a for a, e in read(then) if not any(a == b or abs(a - b) < e + f for b, f in new)]


def check(path):
    file, res = path.stem, invreg.load(path)
    expected = json.loads(path.with_name("expected.json").read_text())[file]
    assert_allclose(figures(res, "without" not in file), expected, 1e-7, 1e-9, err_msg=file)
    then, now = json.loads(path.with_name("details.json").read_text())[file], details(res, file)
    assert "No. Observations:" in now["summary"]
    if "without" in file:  # nothing can be computed anew, so the wording alone may change
        assert not lost_figures(then["summary"], now["summary"])
    assert_allclose(now.get("probabilities", []), then.get("probabilities", []), 1e-7)
    assert [now.get(key) for key in ("classes", "index")] == [
        then.get(key) for key in ("classes", "index")
    ]


def n_globals(content):
    return sum("GLOBAL" in op.name for op, _, _ in pickletools.genops(content))


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, pd.Index):  # whose unit of time depends on pandas' release
        found, expected = (
            [v.names, *map(str, v.to_frame().astype(object).values.flat)] for v in (found, expected)
        )
    assert repr(found) == repr(expected)


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_values_are_saved_without_their_own_pickles(value):
    content = pickle.dumps(saving._to_plain(value), protocol=4)
    assert n_globals(content) == 0
    assert_same(saving._from_plain(pickle.loads(content), saving.FORMAT_VERSION), value)


def test_frozen_values_open():
    strings = {arg for _, arg, _ in pickletools.genops(pickle.dumps(saving._to_plain(VALUES)))}
    assert set(saved_values.FORMS) <= strings - set(saving._TYPES)
    for path in FOLDER.glob("format-*/values.plain"):
        found = saving._from_plain(pickle.loads(path.read_bytes()), int(path.parent.name[7:]))
        for pair in zip(found, VALUES, strict=False):  # new values are added at the end
            assert_same(*pair)


FROZEN = sorted(FOLDER.glob("format-*/*.pickle"))


@pytest.mark.parametrize("path", FROZEN, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_files_of_every_format_open(path):
    if path.match("format-1-more/periods.pickle") and pd.__version__ < "3":
        pytest.skip("format 1 embeds pandas' own pickle of periods, here one from pandas 3")
    check(path)


def missing_tags(paths):
    # Only format 1 wrote the tag "sample on dask".
    paths = [*paths, FOLDER / "format-1-more" / "dask-without-data.pickle"]
    strings = {arg for path in paths for _, arg, _ in pickletools.genops(path.read_bytes())}
    return {tag for tag in saving._TYPES if not tag.startswith("test:")} - strings


def test_every_tag_is_in_a_frozen_file():
    current = [p for p in FROZEN if p.parent.name.split("-")[1] == str(saving.FORMAT_VERSION)]
    assert not missing_tags(current)


def test_files_open_in_a_fresh_process(tmp_path):
    write(tmp_path)
    assert not missing_tags(tmp_path.glob("*.pickle"))
    files = f"Path({str(tmp_path)!r}).glob('*.pickle')"
    code = f"from tests.test_saving import *; [*map(check, {files})]"
    subprocess.run([sys.executable, "-W", "error", "-c", code], cwd=FOLDER.parents[2], check=True)


@pytest.mark.parametrize("name", FITS)
def test_the_state_is_plain_and_the_summary_survives(name):
    res = FITS[name](simulate(90))
    content = pickle.dumps(res)
    assert n_globals(content) == 1
    assert b"secret" not in content
    expected = str(res.summary())
    assert str(pickle.loads(content).summary()) == expected
    res.remove_data()
    unlabelled = re.sub(r"Row \d+ has", "One row has", expected)
    assert str(pickle.loads(pickle.dumps(res)).summary()).split() == unlabelled.split()


@pytest.mark.parametrize("name", FITS)
def test_without_data_the_size_does_not_grow(name):
    sizes = []
    for n in (6000, 18_000) if "survival" in name else (300, 6000):
        res = FITS[name](simulate(n))
        res.remove_data()
        sizes.append(len(pickle.dumps(res)))
    longest_path = 48 * 9 * 8 * ("sparse" in name)  # A lasso's path ends soon after its best.
    spline = getattr(res, "cov_type", None) == "robust"  # Its knots grow as the cube root of n.
    bends = 40_000 * hasattr(res, "mean_dimension")  # More rows may support all a link's bends.
    assert sizes[1] < (2 if spline else 1.1) * sizes[0] + longest_path + bends
    with pytest.raises(ValueError, match="removed"):
        res.predict() if hasattr(res, "curve") else res.transform(d=1)


def test_a_newer_format_is_refused(monkeypatch):
    res = FITS["poly"](simulate(90))
    with monkeypatch.context() as patch:
        patch.setattr(saving, "FORMAT_VERSION", 99)
        content = pickle.dumps(res)
    with pytest.raises(ValueError, match="Upgrade invreg"):
        pickle.loads(content)


@pytest.fixture(scope="module")
def res():
    return FITS["poly"](simulate(90))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"cost,time\n1,2\n", "does not hold saved results"),
        (pickle.dumps(pd.Series([1])), "does not hold saved results"),
    ],
    ids=["empty", "csv", "pickle"],
)
def test_another_kind_of_file_is_refused(tmp_path, content, cause):
    (tmp_path / "other").write_bytes(content)
    with pytest.raises(ValueError, match=f"other' {cause}"):
        invreg.load(tmp_path / "other")


def test_a_file_cut_anywhere_is_named(tmp_path, res):
    content = pickle.dumps(res, protocol=4)
    for size in [*range(1, 40), *range(40, len(content), 97), len(content) - 1]:
        (tmp_path / "cut").write_bytes(content[:size])
        with pytest.raises(ValueError, match="cut' is cut short"):
            invreg.load(tmp_path / "cut")


def third(values):
    return values / 3


def test_a_missing_function_is_named(tmp_path, monkeypatch):
    invreg.InverseRegression.from_formula("third(L) + W ~ M", simulate(90)).fit().save(
        tmp_path / "fit"
    )
    monkeypatch.delitem(globals(), "third")
    with pytest.raises(ValueError, match=r"fit' needs code that is missing here .*'third'"):
        invreg.load(tmp_path / "fit")


def test_a_full_disk_leaves_the_old_file(tmp_path, res):
    resource = pytest.importorskip("resource")
    path = tmp_path / "fit.pickle"
    path.write_bytes(b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"fit\.pickle") as caught:
            res.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_saving_keeps_links_and_permissions(tmp_path, res):
    path, link, new, other = (tmp_path / name for name in ("fit", "latest", "new", "other"))
    path.touch(0o600)
    link.symlink_to(path)
    res.save(link)
    assert link.is_symlink()
    assert (path.stat().st_mode & 0o777, invreg.load(path).nobs) == (0o600, 90)
    res.save(new)
    other.touch()
    assert new.stat().st_mode == other.stat().st_mode


def test_a_path_that_cannot_be_written_is_named(tmp_path, res, monkeypatch):
    with pytest.raises(FileNotFoundError, match="nowhere/fit'"):
        res.save(tmp_path / "nowhere" / "fit")
    with pytest.raises(IsADirectoryError):
        res.save(tmp_path)
    (tmp_path / "locked").touch(0o400)
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # root may write to any file
    with pytest.raises(PermissionError, match="locked"):
        res.save(tmp_path / "locked")


def test_a_failed_save_leaves_the_old_file(tmp_path):
    def half(values):
        return values / 2

    path = tmp_path / "fit.pickle"
    path.write_bytes(b"old")
    res = invreg.InverseRegression.from_formula("half(L) + W ~ M", simulate(90)).fit()
    with pytest.raises(pickle.PicklingError, match="top level of a module"):
        res.save(path)
    assert path.read_bytes() == b"old"


if __name__ == "__main__":
    write(FOLDER / f"format-{saving.FORMAT_VERSION}")
