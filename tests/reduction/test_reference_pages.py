"""Each results page lists the methods and choices that its class really has, and no others."""

import inspect
import re

import pytest

import invreg
from docs.choices import TESTS_OF_TERMS, choices, documented, tailored

SHELLS = invreg.datasets.simulate_mussels(60, rng=0)
FORWARD = ["SlicedInverseRegression", "SlicedAverageVariance", "DirectionalRegression"]
FORWARD += ["PrincipalHessianDirections", "MultiIndexRegression"]
METHODS = ["confirmed", "robust", "permutation", "chi2", "lr", "bura", "forward"]
METHODS += ["aic", "bic", "criterion", "ladle"]


def forward(name):
    return getattr(invreg, name).from_formula("M ~ L + W + S", SHELLS)


def inverse(model=invreg.InverseRegression):
    return model.from_formula("L + W + S ~ poly(M, 2)", SHELLS)


def fitted(model, **options):
    """A resistant fit where there is one, since only that has `outliers`."""
    if "resistant" in inspect.signature(model.fit).parameters:
        options["resistant"] = True
    return model.fit(**options)


FITS = {
    **{f"{name}Results": lambda name=name: fitted(forward(name)) for name in FORWARD},
    "InverseRegressionResults": lambda: fitted(inverse()),
    "SeparateInverseRegressionResults": lambda: fitted(inverse(invreg.SeparateInverseRegression)),
    "StructuredResults": lambda: fitted(inverse(), structure="diagonal"),
    "RegularizedResults": lambda: forward(FORWARD[0]).fit_regularized(1, penalty="ridge", rng=0),
}


def works(res, member, *arguments, **options):
    try:
        if callable(found := getattr(res, member)):
            found(*arguments, **options)
    except (ValueError, AttributeError):
        return False
    return True


def test_every_class_is_covered():
    classes = {name for name in invreg.__all__ if hasattr(getattr(invreg, name), "plot_directions")}
    assert classes == {*FITS, "ReductionResults"}


@pytest.mark.parametrize("name", FITS)
def test_a_page_shows_the_choices_that_work(name):
    res, cls = FITS[name](), getattr(invreg, name)
    for member in ("dimension_test", "select_dimension", *TESTS_OF_TERMS):
        first = ["S"] * (member == "coordinate_test")
        options = {} if member in TESTS_OF_TERMS else {"n_resamples": 19, "rng": 0}
        working = {m for m in METHODS if works(res, member, *first, m, **options)}
        if choices(cls)[member]:
            text = tailored(cls, member, inspect.getdoc(getattr(cls, member)))
            parameters = text.partition("Examples\n")[0]
            assert set(re.findall(r'"(\w+)"', parameters)) & set(METHODS) == working, member
        else:
            assert not working


@pytest.mark.parametrize("name", FITS)
def test_a_page_lists_the_members_that_work(name):
    res, listed = FITS[name](), set(documented(getattr(invreg, name)))
    calls = {"bootstrap": {"d": 1, "n_resamples": 5}, "get_influence": {"d": 1}}
    calls |= {"coordinate_test": {"terms": "S"}, "predict_response": {"d": 1}}
    optional = {"compare_bases", "outliers", "refine", "linearity_test", "dimension_test", "drop1"}
    unlisted = {member for member in dir(res) if not member.startswith("_")} - listed
    for member in sorted({*calls, *optional, *unlisted}):
        assert works(res, member, **calls.get(member, {})) == (member in listed), member


def test_the_curves_page_lists_every_member():
    seo = invreg.datasets.load_seo()
    res = invreg.PartialLinearAV.from_formula("y ~ x1 + partition(z, 4)", seo).fit()
    public = {member for member in dir(res) if not member.startswith("_")}
    assert public - {"model"} == set(documented(type(res))) - {"model"}


@pytest.mark.parametrize("name", FITS)
def test_plumbing_is_private(name):
    res = FITS[name]()
    public = {member for member in dir(res.model) if not member.startswith("_")}
    assert public - {"fit_regularized", "compare_structures"} == {
        *("fit", "refit", "from_formula", "formula", "predictor_names", "response_names", "sample")
    }
    assert all(inspect.getdoc(getattr(type(res), m)) for m in dir(res) if not m.startswith("_"))


@pytest.mark.parametrize("name", [*FORWARD, "InverseRegression", "SeparateInverseRegression"])
def test_a_model_shows_and_checks_the_shared_keywords(name):
    model = getattr(invreg, name)
    for build in (model, model.from_formula):
        parameters = inspect.signature(build).parameters
        assert parameters["missing"].default == "drop"
        assert all(re.search(rf"\b{key}\b", build.__doc__) for key in parameters)
        assert "$" not in build.__doc__
    with pytest.raises(TypeError, match=f"{name} got an unexpected keyword argument 'wieghts'"):
        model.from_formula("M ~ L", SHELLS, wieghts="S")
