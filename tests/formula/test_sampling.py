"""Counted, clustered and serial rows, as the sample reads them."""

import numpy as np
import pandas as pd
import pytest

import invreg
from invreg.core.moments import compress
from invreg.sample.new_data import map_rows
from invreg.sample.reading import read_arrays, read_formula, with_arrays
from tests.partitions import reopened

SIDES = {"response": "y", "predictors": "a + b"}


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 3)), columns=["y", "a", "b"])
    frame.loc[[3, 7], "a"] = np.nan
    return frame.assign(
        n=rng.integers(0, 6, 120),
        w=rng.uniform(1, 2, 120),
        school=rng.choice(list("abcdefgh"), 120),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.permutation(120), "D"),
    )


def on(backend, frame):
    if backend == "dask":
        return pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=3)
    return frame


def predictor_rows(sample):
    return sample.as_rows(sample.columns("predictors"))


@pytest.mark.parametrize("backend", ["pandas", "dask"])
def test_counted_rows_have_the_moments_of_repeated_ones(data, backend):
    options = {"weights": "w", "cluster": "school"}
    counted = read_formula(SIDES, on(backend, data), {}, freq_weights="n", **options)
    repeated = read_formula(SIDES, data.loc[data.index.repeat(data.n)], {}, **options)
    assert (counted.nobs, counted.n_missing) == (repeated.nobs, repeated.n_missing)
    assert counted.nrows == (data.dropna().n > 0).sum()
    rows = counted.rows(predictor_rows, "")
    ours, theirs = compress(rows), compress(repeated.rows(predictor_rows, ""))
    np.testing.assert_allclose(ours.root, theirs.root)
    assert (ours.counts, rows.n_clusters) == (theirs.counts, 8)


def test_arrays_resamples_and_further_sides_keep_counts_and_clusters(data):
    data = data.dropna().query("n > 0")
    arrays, prefixes = {"predictors": data[["a", "b"]]}, {"predictors": "x"}
    sample = read_arrays(arrays, prefixes, cluster=data.school, freq_weights=data.n)
    for other in with_arrays(sample, [], z=data.y), sample.resampled(None, data.w, ""):
        np.testing.assert_array_equal(other.counts, data.n)
        np.testing.assert_array_equal(other.clusters, pd.Categorical(data.school).codes)
        assert other.weights.sum() == pytest.approx(data.n.sum())
    bare = sample.without_data()
    assert bare.facts() == sample.facts()
    assert "cluster" not in bare.sides


@pytest.mark.parametrize("backend", ["pandas", "dask"])
def test_a_series_is_cut_into_runs_of_consecutive_times(data, backend):
    sample = read_formula(SIDES, on(backend, data), {}, time="day")
    clusters = sample.thin(1000, "").clusters[data.dropna().day.argsort()]
    assert sample.clustering == ("time", "day", 11)
    assert set(np.diff(clusters)) == {0, 1}
    assert set(np.bincount(clusters)) == {10, 11}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"freq_weights": "w"}, "not a whole number"),
        ({"freq_weights": np.full(120, -1)}, "negative"),
        ({"freq_weights": np.zeros(120)}, "Every weight is zero"),
        ({"cluster": np.arange(120) % 3}, "too few clusters"),
        ({"cluster": ["school", "y"], "time": "day"}, "two ways at most"),
        ({"cluster": ["school", "y", "day"]}, "two ways at most"),
        ({"cluster": [np.arange(120), np.arange(120) % 3]}, "too few clusters"),
        ({"time": "school"}, "to_datetime"),
        ({"time": "n"}, "6 distinct times"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(ValueError, match=message):
        read_formula(SIDES, data, {}, **options)


LEARNED = [
    "poly(y, 3)",
    "poly(y, b, 2)",
    "bs(y, df=6)",
    "cr(y, df=4, constraints='center')",
    "fourier(y, 2)",
    "slices(y, 7)",
    "slices(y, b, 6, slicing='arc')",
    "slices(school, np.round(y))",
    "center(y) + standardize(b, ddof=1)",
    "I(y - median(y)) + poly(b / sd(b), 2)",
    "partition(np.round(y), 4)",
    "slices(Surv(y, b > 0), 6)",
    "bs(Surv(y, b > 0), df=4)",
]


@pytest.mark.parametrize("basis", LEARNED)
def test_terms_learn_as_if_the_rows_were_repeated(data, basis):
    counted = read_formula({"basis": basis}, data, {}, freq_weights="n")
    repeated = read_formula({"basis": basis}, data.loc[data.index.repeat(data.n)], {})
    ours = counted.columns("basis").to_array().repeat(counted.counts, axis=0)
    np.testing.assert_allclose(ours, repeated.columns("basis").to_array(), atol=1e-12)


@pytest.mark.parametrize("term", ["y.rank()", "lag(y)"])
def test_terms_that_cannot_be_counted_are_refused(data, term):
    with pytest.raises(invreg.FormulaError, match="freq_weights"):
        read_formula({"basis": term}, data, {}, freq_weights="n")


@pytest.mark.parametrize("step", ["D", "MS"])
@pytest.mark.parametrize(
    ("term", "twin"), [("lag(x, 2)", lambda x: x.shift(2)), ("x.diff()", lambda x: x.diff())]
)
def test_lags_follow_time_within_each_series_and_stop_at_gaps(step, term, twin):
    days = pd.date_range("2020-01-01", periods=12, freq=step)
    index = pd.MultiIndex.from_product([list("abcdef"), days], names=["firm", "day"])
    whole = index.to_frame(index=False).assign(x=np.random.default_rng(0).normal(size=72))
    given = whole.sample(60, random_state=0)
    expected = whole.x.where(whole.index.isin(given.index)).groupby(whole.firm).transform(twin)
    sample = read_formula({"basis": term}, given, {}, time="day", cluster="firm")
    for rows in None, given:
        found = map_rows(sample, rows, ["basis"], lambda s: s.values("basis")[0].values, "x")
        pd.testing.assert_series_equal(found.dropna(), expected[given.index].dropna())


def test_a_lag_needs_distinct_times_at_even_steps(data):
    with pytest.raises(invreg.FormulaError, match="have the same 'n'"):
        read_formula({"basis": "lag(y)"}, data, {}, time="n")
    with pytest.raises(invreg.FormulaError, match="even steps"):
        read_formula({"basis": "lag(y)"}, data, {}, time="w")


def test_survival_is_read_in_every_coding(data):
    data = data.dropna().assign(dead=lambda d: d.b > -0.5, status=lambda d: 1 + d.dead)
    sides = ["Surv(y, dead)", "Surv(y, status)", "Surv(y, status - 1)", "Surv(event=dead, time=y)"]
    samples = [read_formula({"response": side}, data, {}) for side in sides]
    for time, event in (data.y, data.status), (data.y.to_numpy(), list(data.dead)):
        arrays = {"response": invreg.Surv(time, event), "predictors": data[["a"]]}
        samples.append(read_arrays(arrays, dict.fromkeys(arrays, "x")))
    for sample in samples:
        time, event = sample.values("response")
        assert sample.response.kind == "survival"
        np.testing.assert_array_equal([time.values, event.values], [data.y, data.dead])


@pytest.mark.parametrize("backend", ["pandas", "dask"])
@pytest.mark.parametrize("term", ["Surv(w, status)", "poly(Surv(w, event=status), 2)"])
def test_the_coding_of_events_is_read_from_the_whole_column(data, backend, term):
    data = data.assign(status=1 + (data.index > 100), early=1.0 * (data.index <= 100))
    frame = on(backend, data.assign(late=data.y.where(data.status == 1)))
    for right, options in [
        ("b", {"subset": frame.status == 1}),
        ("b", {"weights": "early"}),
        ("late", {}),
    ]:
        with pytest.raises(invreg.FormulaError, match=r"1 means censored.* no events"):
            read_formula({"basis": term, "predictors": right}, frame, {}, **options)
    for status, subset in ("status", frame.status == 2), ("early", frame.early == 1):
        sample = read_formula({"response": f"Surv(w, {status})"}, frame, {}, subset)
        assert sample.thin(1000, "").values("response")[1].values.all()
    arrays = {"response": invreg.Surv(data.w, data.status)}
    with pytest.raises(invreg.FormulaError, match="no events"):
        read_arrays(arrays, {"response": "y"}, weights=data.early)
    with pytest.raises(ValueError, match="no events"):
        read_arrays(arrays, {"response": "y"}).resampled(range(50), None, "Refitting")


def test_delayed_entry(data):
    data = data.assign(start=data.w.mask(data.y > 1), stop=data.w + data.b**2, dead=data.n > 1)
    given, sides = (
        invreg.Surv(data.start, data.stop, data.dead),
        {"response": "Surv(start, stop, dead)"},
    )
    samples = [read_formula(sides, on(backend, data), {}) for backend in ("pandas", "dask")]
    samples += [reopened(samples[0]), read_arrays({"response": given}, {"response": "y"})]
    for sample in samples:
        assert sample.without_data().response.names == ("stop", "dead")
        rows = sample.thin(1000, "")
        found = [rows.entry_times, *(column.values for column in rows.values("response"))]
        np.testing.assert_array_equal(found, data[["start", "stop", "dead"]].dropna().T)
    assert read_formula({"response": "Surv(stop, dead)"}, data, {}).entry_times is None
    with pytest.raises(invreg.FormulaError, match=r"cannot take Surv\(start"):
        invreg.SlicedInverseRegression(given, data[["a", "b"]])
    for basis in "{}", "poly({}, 2)", "slices({})":
        with pytest.raises(invreg.FormulaError, match=r"cannot take Surv\(start"):
            invreg.InverseRegression.from_formula(
                "a + b ~ " + basis.format(sides["response"]), data
            )


@pytest.mark.parametrize("order", [["dead", "w"], ["w", "dead"]])
def test_records_of_an_event_and_a_time_are_censored_times(data, order):
    from invreg import sklearn

    data = data.dropna().assign(dead=data.n > 1, w=np.exp(data.a + data.y / 3))[::-1]
    records, x = data[order].to_records(index=False), data[["a", "b"]]
    given = invreg.Surv(data.w, data.dead)
    sliced = invreg.SlicedInverseRegression(given, x).fit()
    assert invreg.SlicedInverseRegression(records, x).fit().directions().equals(sliced.directions())
    for estimator, expected in [
        (sklearn.SlicedInverseRegression(1), sliced),
        (
            sklearn.InverseRegression(1, degree=2),
            invreg.InverseRegression(x, invreg.poly(given, 2)).fit(),
        ),
        (sklearn.MultiIndexRegression(1), invreg.MultiIndexRegression(given, x).fit(1)),
        (sklearn.MultiIndexRegressor(1), invreg.MultiIndexRegression(given, x).fit(1)),
    ]:
        np.testing.assert_allclose(estimator.fit(x, records).components_, expected.directions(1).T)
    np.testing.assert_allclose(estimator.predict(x), expected.predict(x))


def test_events_and_censored_times_share_the_slices_by_their_numbers(data):
    data = data.assign(dead=np.arange(120) < 96)
    model = invreg.SlicedInverseRegression.from_formula("Surv(y, dead) ~ b + w", data)
    table = pd.crosstab(model._rows.slices, data.dead)
    assert table.values.tolist() == [[12, 0]] * 2 + [[0, 12]] * 8
    inverse = invreg.InverseRegression.from_formula("b + w ~ slices(Surv(y, dead))", data)
    pd.testing.assert_frame_equal(inverse.fit().directions(2), model.fit().directions(2))
    assert inverse._with_response("").response.kind == "survival"


@pytest.mark.parametrize(
    ("response", "message"),
    [
        ("Surv(y, n)", "status == 2"),
        ("Surv(y, school)", "true or false"),
        ("Surv(y, n > 9)", "no events"),
        ("Surv(a, y, n > 1)", r"before the stop, and is not in rows \d+, "),
        ("Surv(y)", "on the right"),
        ("Surv(a, y, n > 1, type='interval')", "on the right"),
        ("Surv(y, n > 1) + b", "whole response"),
    ],
)
def test_survival_refusals(data, response, message):
    with pytest.raises(invreg.FormulaError, match=message):
        read_formula({"response": response}, data, {})


def test_survival_is_no_predictor(data):
    with pytest.raises(invreg.FormulaError, match="only be a response"):
        read_formula({"response": "a", "predictors": "Surv(y, n > 1) + b"}, data, {})


def test_several_columns_as_groups(data):
    data = data.dropna().assign(g=lambda d: d.n % 2, h=lambda d: np.where(d.w > 1.5, "u", "v"))
    model, both = invreg.InverseRegression, data[["g", "h"]]
    data["joined"] = data.g.astype(str) + data.h
    expected = model.from_formula("a + b ~ y", data, groups="joined").fit()
    fits = [
        model.from_formula("a + b ~ y", frame, groups=groups).fit()
        for frame, groups in [(data, ["g", "h"]), (data, both), (on("dask", data), ["g", "h"])]
    ]
    for fit in fits:
        pd.testing.assert_frame_equal(fit.predict(data[:3]), expected.predict(data[:3]))
    arrays = model(data[["a", "b"]], data.y, groups=both.to_numpy()).fit()
    np.testing.assert_allclose(arrays.eigenvalues, expected.eigenvalues)
    with pytest.raises(invreg.FormulaError, match="differ only in spaces"):
        model.from_formula("a ~ y", data.assign(h=data.h.mask(data.y > 1, "U")), groups=["g", "h"])


@pytest.mark.parametrize("dtype", ["date32[pyarrow]", "timestamp[us][pyarrow]"])
def test_arrow_dates_order_a_series_as_numpy_dates_do(dtype):
    shells = invreg.datasets.simulate_mussels(100, rng=0)
    days = pd.Series(pd.date_range("2020", periods=100)[::-1]).where(shells.index != 7)
    plain, arrow = (
        invreg.SlicedInverseRegression.from_formula("M ~ L + W", shells.assign(day=day), time="day")
        .fit()
        .drop1("robust")
        for day in (days, days.astype(dtype))
    )
    pd.testing.assert_frame_equal(arrow, plain)


@pytest.mark.parametrize("backend", ["pandas", "dask"])
@pytest.mark.parametrize("weights", ["w", "fifty", "huge"])
def test_the_weights_keep_their_size(data, backend, weights):
    data = data.assign(fifty=50, huge=data.w * 1e307, n=data.n + 1)
    sample = read_formula(SIDES, on(backend, data), {}, weights=weights, freq_weights="n")
    used = data.dropna()
    given = used[weights].to_numpy()
    for other in sample, sample.without_data(), reopened(sample):
        assert other.mean_weight == pytest.approx(given @ (used.n / used.n.sum()), rel=1e-12)
    each = sample.map_own(lambda rows: rows.weights / rows.counts * rows.mean_weight, "w")
    np.testing.assert_allclose(np.asarray(each), given)
    some = sample.thin(1000, "").resampled([0, 0, 5], None, "", [1, 1, 1])
    assert some.mean_weight == pytest.approx(given[0] / 3 * 2 + given[5] / 3)


def test_a_model_can_turn_off_the_advice_on_whole_weights(data):
    assert read_formula(SIDES, data, {}).mean_weight == 1
    sample = read_formula(SIDES, data, {}, weights="n").without_data()
    assert "freq_weights=" in sample.notes()[0]
    assert sample.notes(relative_weights=False) == []


@pytest.mark.parametrize("backend", ["pandas", "dask"])
def test_the_summary_names_the_columns_that_cost_the_most_rows(data, backend):
    """b is missing only in the last partition, and only where y is."""
    for name, rows in ("y", range(90, 120)), ("b", range(100, 112)), ("w", [0]), ("n", [8, 9]):
        data[name] = data[name].mask(data.index.isin(rows))
    frame, model = on(backend, data), invreg.SlicedInverseRegression.from_formula
    res = model("y ~ a + b + n", frame, weights="w").fit()
    note = "35 of 120 rows were dropped for missing values, most often in 'y' (30), 'b' (12), 'a'"
    for sample in res.model.sample, reopened(res.model.sample):
        assert sample.notes() == [f"{note} (2)."]
    res.remove_data()
    assert note in " ".join(str(res.summary()).split())
    assert model("day.dt.day ~ a + n", frame).sample.notes() == []


def test_dropped_cases_are_counted_within_the_subset_and_by_the_columns_of_a_matrix(data):
    data = data.assign(n=3, b=data.b.mask(data.index >= 80))
    sample = read_formula(SIDES, data, {}, data.index < 100, freq_weights="n")
    assert sample.notes() == [
        "66 of 300 cases were dropped for missing values, in 'b' (60), 'a' (6)."
    ]
    sample = read_arrays({"predictors": data[["a", "y", "b"]].to_numpy()}, {"predictors": "x"})
    assert sample.notes()[0].endswith("in 'x3' (40), 'x1' (2).")


def second_codes(block):
    return [block.crossed]


def crossed(sample):
    return np.concatenate(sample.rows(predictor_rows, "").reduce(second_codes))


def test_two_way_clusters_in_every_form(data):
    data = data.dropna().assign(year=lambda d: 2000 + d.n)
    both, x = data[["school", "year"]], {"predictors": data[["a", "b"]]}
    given = [both, both.to_numpy(), [data.school, data.year]]
    samples = [read_formula(SIDES, data, {}, cluster=c) for c in [*given, ("C(school)", "year")]]
    samples += [read_arrays(x, {"predictors": "x"}, cluster=cluster) for cluster in given]
    samples += [reopened(samples[0]), with_arrays(samples[0], ["predictors"], z=data.y)]
    samples += [read_formula(SIDES, on("dask", data), {}, cluster=["school", "year"])]
    for sample in samples:
        rows = sample.rows(predictor_rows, "")
        assert (rows.n_clusters, rows.n_crossed) == (8, 6)
        np.testing.assert_array_equal(crossed(sample), data.n)
    bare = reopened(samples[0].without_data())
    assert bare.facts()[2:] == [("Clusters", "8 of school"), ("Crossed with", "6 of year")]
    assert "With 6 clusters" in bare.notes()[0]
    assert not {"cluster", "crossed"} & bare.sides.keys()
    assert samples[0].resampled(data.n > 0, None, "").n_crossed == 5


@pytest.mark.parametrize("backend", ["pandas", "dask"])
def test_a_panel_is_crossed_with_its_periods(data, backend):
    data = data.dropna().assign(quarter=lambda d: d.n % 4)
    frame = on(backend, data)
    long, short, shortest = (
        read_formula(SIDES, frame, {}, cluster="school", time=t) for t in ("day", "n", "quarter")
    )
    np.testing.assert_array_equal(crossed(long), read_formula(SIDES, data, {}, time="day").clusters)
    np.testing.assert_array_equal(crossed(short), data.n)
    assert long.facts()[2:] == [("Clusters", "8 of school"), ("Periods", "11 along day")]
    assert "With 6 periods" in short.notes()[0]
    assert shortest.rows(predictor_rows, "").specimen().crossed is None
    assert "Only the clusters of 'school'" in shortest.without_data().notes()[1]
    assert (
        read_formula(SIDES, frame, {}, cluster=["day", "school"], time="day").facts()
        == long.facts()
    )


def test_the_curve_advises_what_it_has(data):
    model = invreg.PartialLinearAV.from_formula
    with pytest.raises(ValueError, match=r"most levels, and enter the others as terms, such as C"):
        model("y ~ a + partition(b)", data, absorb=["school", "n"])
    for right in "a + partition(b) | school", "a | school", "partition(b) + (1 | school)":
        with pytest.raises(invreg.FormulaError, match="use absorb="):
            model(f"y ~ {right}", data)
