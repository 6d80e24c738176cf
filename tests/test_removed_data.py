"""What a file must not give away once its data are removed. The people are simulated."""

import pickle

import numpy as np
import pandas as pd
import pytest

import invreg
from invreg.core import saving
from invreg.sample.lone import find_lone

N, ALONE = 300, 17


def people():
    """Row `ALONE` has a class, and a value of z, to itself."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(N, 4)) + 5, columns=["a", "b", "c", "z"])
    data["y"] = data.a + data.b + rng.normal(size=N)
    data["name"] = [f"private name {i}" for i in range(N)]
    data["coded"] = data.name.astype("category")
    data["only"] = (data.index == ALONE) * 1.0
    data["kind"] = np.where(data.y > 10, "high", "low")
    data["rare"] = data.kind.mask(data.index == ALONE, "single")
    data["first"] = np.where(data.only, "alone", "many")
    data["town"] = np.resize(["east", "west", "private town"], N)
    data["site"] = pd.Categorical(np.resize(["in", "out"], N), ["in", "out", "private site"])
    data.loc[ALONE, "z"] += 40
    return data.set_axis([f"private row {i}" for i in range(N)])


def state(res):
    """Return everything in the file, as pairs of a place and a value."""

    def walk(value, place):
        if isinstance(value, dict) and saving._TAG in value:
            tag, inner = value[saving._TAG]
            yield from walk(
                saving._from_plain(value, 0) if tag == "array" else inner, [*place, tag]
            )
        elif isinstance(value, dict):
            for key, item in value.items():
                yield from (*walk(key, place), *walk(item, [*place, str(key)]))
        elif isinstance(value, list | tuple) or getattr(value, "dtype", None) == "O":
            for item in value:
                yield from walk(item, place)
        else:
            yield "/".join(place), value

    res.remove_data()
    return list(walk(res.__reduce__()[1][1], []))


def fit(model, formula, **options):
    return getattr(invreg, model).from_formula(formula, people(), **options).fit()


def sir(formula, **options):
    return fit("SlicedInverseRegression", formula, **options)


def partial(formula, **options):
    return fit("PartialLinearAV", formula, **options)


def lone_class():
    return invreg.InverseRegression.from_formula("a + b + c ~ rare", people())


def predicting(res):
    res.predict_response(d=1)
    return res


PUBLIC = (people().town != "private town").to_numpy()
LABELS = {
    "function of text": lambda: sir("y ~ a + b + I(name.str.endswith('1'))"),
    "function of categories": lambda: sir("y ~ a + b + I(coded.str.endswith('1'))"),
    "comparison outside the subset": lambda: sir("y ~ a + b + I(town == 'east')", subset=PUBLIC),
    "summary of text": lambda: sir("y ~ a + I(b - b.groupby(kind).transform('mean'))"),
    "ranks": lambda: sir("y ~ a + I(b.rank())"),
    "splines": lambda: sir("y ~ cr(a, df=3) + bs(b, df=4) + scale(c) + center(z)"),
    "leverage of one": lambda: partial("y ~ a + only + partition(c)", added="b"),
    "lone subset": lambda: partial("y ~ a + partition(z, breaks=[5, 20])", added="b"),
    "level outside the subset": lambda: sir("y ~ a + b + town", subset=PUBLIC),
    "level without weight": lambda: sir("y ~ a + b + C(town)", weights=PUBLIC * 1.0),
    "group outside the subset": lambda: sir("y ~ a + b", groups="town", subset=PUBLIC),
    "class outside the subset": lambda: predicting(sir("town ~ a + b", subset=PUBLIC)),
    "unused category": lambda: sir("y ~ a + b + site + I(site == 'in'):c"),
    "leverage in the basis": lambda: fit("InverseRegression", "a + b ~ poly(z, 2)"),
    "second moments": lambda: fit("DirectionalRegression", "y ~ a + b + z"),
    "partial": lambda: partial("y ~ a + town + partition(z)", added="b", subset=PUBLIC),
    "partial with text": lambda: partial("y ~ I(name.str.len()) + partition(c)", added="z"),
}
LONE_BASES = ["rare + town", "rare * town", "rare + poly(y, 2)", "only + y"]
ROWS = {
    "sliced": lambda: sir("rare ~ a + b + c"),
    "classifier": lambda: predicting(sir("rare ~ a + b + c")),
    "inverse": lambda: fit("InverseRegression", "a + b + c ~ rare"),
    "diagonal": lambda: lone_class().fit("diagonal"),
    "penalised": lambda: lone_class().fit_regularized(1, penalty="ridge", rng=0),
    "group": lambda: sir("y ~ a + b + c", groups="rare"),
    "outlier": lambda: predicting(sir("y ~ a + b + z")),
    "subset": lambda: partial("y ~ a + partition(z, breaks=[5, 20])", added="b"),
}


@pytest.mark.parametrize("case", LABELS)
def test_no_name_label_or_unused_level_is_left(case):
    places = {place for place, value in state(LABELS[case]()) if "private" in str(value)}
    assert not places


def places_of(row, found):
    """Where two values of a row stand, as they are or relative to another vector in the file."""
    arrays = [(place, np.atleast_1d(v)) for place, v in found if np.asarray(v).dtype.kind == "f"]
    origins = np.concatenate([[0], *(v for _, v in arrays if v.ndim == 1 and len(v) < 12)])
    sought = row.to_numpy(float)[:, None] - np.unique(origins)
    return {
        place
        for place, values in arrays
        if (np.abs(sought[:, :, None] - values.ravel()) < 1e-11).any(axis=(1, 2)).sum() >= 2
    }


@pytest.mark.parametrize("case", ROWS)
def test_a_row_that_stands_alone_is_not_left(case):
    places = places_of(people().iloc[ALONE][["a", "b", "c", "y"]], state(ROWS[case]()))
    assert not places


def test_withheld_means_leave_the_summary_and_refuse_the_curves():
    res = lone_class().fit("diagonal")
    summary, aic = str(res.summary()), res.aic
    res.remove_data()
    res = pickle.loads(pickle.dumps(res))
    assert str(res.summary()) == summary
    pd.testing.assert_series_equal(res.aic, aic)
    with pytest.raises(ValueError, match="alone in its class"):
        res.predict({"rare": ["single"]})


@pytest.mark.parametrize(
    ("model", "formula", "structure"),
    [
        *[("InverseRegression", f"a + b + c ~ {basis}", []) for basis in LONE_BASES],
        ("InverseRegression", "a + b + c ~ rare + y", ["diagonal"]),
        ("SeparateInverseRegression", "a + b ~ rare; c ~ y", []),
    ],
)
def test_curves_that_pass_through_a_row_are_withheld(model, formula, structure):
    res = getattr(invreg, model).from_formula(formula, people()).fit(*structure)
    row, summary = people().iloc[[ALONE]], str(res.summary())
    assert res.predict(row).a.item() == pytest.approx(row.a.item())
    left = [value for place, value in state(res) if place.endswith(("root/array", "cross/array"))]
    left += [value for place, value in state(res) if "basis_vectors/array" in place]
    assert left
    assert not any(np.nan_to_num(value).any() for value in left)
    assert str(res.summary()).count("\n") == summary.count("\n")
    with pytest.raises(ValueError, match="alone in its class"):
        res.predict(row)


def covariance_leaks(res, x):
    """Where the file holds the covariances of the predictors `x`, in any form that a fit has them.

    Those of a lone row's indicator with the others are that row, less the mean.
    """
    target, p, places = np.corrcoef(x.T), x.shape[1], set()
    for place, value in state(res):
        if np.ndim(value) == 2 and value.dtype.kind == "f" and np.isfinite(value).all():
            for root in (value[:, :p], np.linalg.pinv(value[:p])):
                if root.size and root.shape[1] == p and np.linalg.matrix_rank(root) > p - 2:
                    lengths = np.linalg.norm(root, axis=0) + 1e-300
                    if abs(root.T @ root / np.outer(lengths, lengths) - target).max() < 0.2:
                        places.add(place)
    return places


FITS = {
    "SIR": lambda terms: sir(f"y ~ {terms}"),
    "inverse": lambda terms: fit("InverseRegression", f"{terms} ~ poly(y, 2)"),
    "separate": lambda terms: fit("SeparateInverseRegression", f"{terms} ~ y"),
    "SAVE": lambda terms: fit("SlicedAverageVariance", f"y ~ {terms}"),
    "DR": lambda terms: fit("DirectionalRegression", f"y ~ {terms}"),
    "pHd": lambda terms: fit("PrincipalHessianDirections", f"y ~ {terms}"),
}


@pytest.mark.parametrize("name", FITS)
def test_a_row_can_be_read_from_the_moments_of_a_fit_that_keeps_them(name):
    assert covariance_leaks(FITS[name]("a + b + c + z"), people()[["a", "b", "c", "z"]])


@pytest.mark.parametrize("term", ["only", "C(only, Treatment(1))", "first"])
@pytest.mark.parametrize("name", FITS)
def test_a_lone_level_of_a_predictor_leaves_no_moments(name, term):
    data, res = people(), FITS[name](f"a + b + c + {term}")
    x = data[["a", "b", "c"]].assign(lone=data.only if term == "only" else 1 - data.only)
    before = res.transform(data, 1), res.predict_response(data, 1), res.dimension, res.eigenvalues
    assert not covariance_leaks(res, x)
    assert not places_of(data.iloc[ALONE][["a", "b", "c", "y"]], state(res))
    after = res.transform(data, 1), res.predict_response(data, 1), res.dimension, res.eigenvalues
    for pair in zip(before, after, strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-12, atol=1e-12)
    assert res.directions().shape[1] <= 2
    assert "Test of dimension" in str(pickle.loads(pickle.dumps(res)).summary())


def test_what_would_give_a_lone_row_away_is_refused():
    res = sir("y ~ a + b + c + rare")
    aic, classical = res.aic, res.dimension_test("chi2")
    res.remove_data()
    pd.testing.assert_series_equal(res.aic, aic)
    pd.testing.assert_frame_equal(res.dimension_test("chi2"), classical)
    for ask in (lambda: res.directions(5), lambda: res.drop1("chi2")):
        with pytest.raises(invreg.NotAvailable, match="alone in its class, level"):
            ask()


@pytest.mark.filterwarnings("ignore::invreg.CollinearityWarning")
def test_the_mean_of_a_lone_interaction_is_not_left():
    arrays = [v for _, v in state(sir("y ~ b + a * only")) if np.asarray(v).dtype.kind == "f"]
    vectors = [v for v in arrays if np.shape(v) == (4,)]
    means = [u[3] + v[3] for u in vectors for v in vectors]
    assert not np.isclose(N * np.array(means), people().a.iloc[ALONE]).any()


@pytest.mark.parametrize("term", ["only", "first"])
def test_a_wide_fit_withholds_a_lone_level_too(term):
    model = invreg.InverseRegression.from_formula(f"a + b + c + {term} ~ y", people())
    diagonal, ridge = model.fit("diagonal"), model.fit_regularized(penalty="ridge", rng=0)
    for res, name in (diagonal, "params"), (ridge, "coefficient_path"):
        summary = str(res.summary())
        res.remove_data()
        assert str(res.summary()) == summary
        with pytest.raises(invreg.NotAvailable, match="alone in its class, level"):
            getattr(res, name)


def test_beside_a_factor_fewer_directions_could_give_the_covariances():
    """Five of them are unknown here, and three variates would be six equations for those."""
    data = people().assign(g=lambda d: d.town.mask(d.only > 0, "alone") + d.kind)
    res = invreg.SlicedInverseRegression.from_formula("y ~ a + g", data[data.g != "eastlow"]).fit()
    assert len(res.model.predictor_names) == 6
    res.predict_response(d=4)
    res.remove_data()
    assert res.directions().shape == (6, 2)


def test_a_single_zero_in_a_column_is_not_lone():
    data = people().assign(a=lambda d: d.a * (1 - d.only))
    res = invreg.InverseRegression.from_formula("a + b + c ~ y", data).fit("diagonal")
    params = res.params
    res.remove_data()
    pd.testing.assert_frame_equal(res.params, params)


def test_lone_levels_subsets_and_columns_are_found_in_memory_and_on_dask():
    data = people()[["a", "y", "rare", "town"]].reset_index(drop=True)
    for table in (data, pytest.importorskip("dask.dataframe").from_pandas(data, 3)):
        model = invreg.SlicedInverseRegression.from_formula("y ~ a + rare + town", table)
        for moments in (model._compressed, None):
            lone = find_lone(model.sample, model._row_builder(), moments)
            assert lone.levels["rare"].tolist() == [False, False, True]
            assert not lone.levels["town"].any() and not lone.cells.any()
            assert np.array(model.predictor_names)[lone.columns].tolist() == ["rare[T.single]"]


def test_the_search_finds_a_row_less_an_origin():
    row, origin = people().iloc[ALONE, :3], np.array([1.5, 2.5, 3.5])
    assert "mean" in places_of(row, [("origin", origin), ("mean", row.to_numpy(float) - origin)])


def test_a_class_of_one_row_leaves_the_classifier():
    res = predicting(sir("rare ~ a + b + c"))
    before = res.predict_response(people(), 1, probabilities=True)[["high", "low"]]
    res.remove_data()
    after = res.predict_response(people(), 1, probabilities=True)
    assert not after["single"].any()
    np.testing.assert_allclose(after[["high", "low"]], before.div(before.sum(axis=1), axis=0))


@pytest.mark.parametrize("cov_type", ["robust", "HC1"])
def test_an_absorbed_level_of_one_row_loses_its_effect(cov_type):
    data = people().assign(z=lambda d: d.z.clip(upper=8))
    model = invreg.PartialLinearAV.from_formula("y ~ a + partition(z, 3)", data, absorb="rare")
    res = model.fit(cov_type)
    before = res.get_prediction(data).summary_frame()["mean"]
    assert before.iloc[ALONE] == pytest.approx(data.y.iloc[ALONE])
    for _ in range(2):
        res.remove_data()
        after = pickle.loads(pickle.dumps(res)).get_prediction(data).summary_frame()["mean"]
        pd.testing.assert_series_equal(after, before.mask(data.rare == "single"))
        assert np.isnan(res.predict(data).iloc[ALONE])


def test_a_lone_group_between_two_others_is_not_left_as_their_base():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"z": rng.normal(size=201), "g": [0, 1] * 100 + [2]})
    data["y"] = np.append(8.0 * data.g[:200] + rng.normal(size=200), 3.987654)
    res = invreg.PartialLinearAV.from_formula("y ~ partition(z, 3)", data, by="g").fit()
    numbers = [np.ravel(v) for _, v in state(res) if np.asarray(v).dtype.kind == "f"]
    assert not (abs(np.concatenate(numbers) - 3.987654) < 1e-7).any()
