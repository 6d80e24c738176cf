import numpy as np
import pytest

import invreg
from tests.partial_linear.twin import close, fit, simulate

DATA = simulate().rename(columns={"z": "u"})
DATA.loc[5, "x"] = np.nan


@pytest.mark.parametrize(
    ("model", "formula"),
    [
        (invreg.InverseRegression, "x + v ~ poly(log(y), 2)"),
        (invreg.SlicedInverseRegression, "log(y) ~ x + v"),
    ],
)
@pytest.mark.parametrize("added", ["w", "g + cr(w, df=4)"])
def test_the_path_is_the_partially_linear_one_along_the_first_direction(model, formula, added):
    res = model.from_formula(formula, DATA, weights="case").fit()
    data = DATA.assign(z=res.transform(DATA, d=1)["dir1"])
    for count, term in ((5, "partition(z, 5)"), (None, "partition(z)")):
        path = res.ares_path([0, 0.3, 1], added=added, partition=count)
        twin = fit(f"log(y) ~ {term}", data, "robust", added=added, weights="case")
        twin = twin.ares_path([0, 0.3, 1])
        close(path.to_frame(), twin.to_frame())
    assert path.resid(1).index.equals(DATA.dropna().index)
    assert not [name for name in dir(path) if "pvalue" in name or "test" in name]
    assert path.plot(residuals=True).axes[-1].get_xlabel() == "dir1"
    assert path.to_html() == path.to_html(alpha=None) != path.to_html(alpha=0.05)


def test_arrays():
    expected = invreg.SlicedInverseRegression.from_formula("y ~ x + v", DATA).fit()
    res = invreg.SlicedInverseRegression(DATA.y.to_numpy(), DATA[["x", "v"]].to_numpy()).fit()
    path = res.ares_path(added=DATA[["w", "u"]].to_numpy())
    close(path.levels, expected.ares_path(added="w + u").levels)


def test_groups_stay_in_the_fit():
    res = invreg.SlicedInverseRegression.from_formula("y ~ x + v", DATA, groups="g").fit()
    data = DATA.assign(z=res.transform(DATA, d=1)["dir1"])
    twin = fit("y ~ g + partition(z, 4)", data, added="w")
    close(res.ares_path(added="w", partition=4).levels, twin.ares_path().levels)


@pytest.mark.parametrize(
    ("formula", "added", "message"),
    [
        ("y ~ x + v", None, "needs terms to add"),
        ("y ~ x + v", "v", "in the direction already"),
        ("g ~ x + v", "w", "one numeric response"),
        ("y + u ~ x + v", "w", "one numeric response"),
        ("y ~ x + v", "partition(w, 3)", "cannot be among the added"),
    ],
)
def test_refusals(formula, added, message):
    with pytest.raises(ValueError, match=message):
        invreg.SlicedInverseRegression.from_formula(formula, DATA).fit().ares_path(added=added)
