"""Reference data, and the clean-up that every test and docstring example gets."""

import json
import os
from pathlib import Path

import matplotlib
import pandas as pd
import pytest
import statsmodels.datasets
from hypothesis import settings
from matplotlib import pyplot

import invreg

SHARED = Path(__file__).parents[2] / "shared"

matplotlib.use("Agg")
settings.register_profile("invreg", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("invreg")


def reference_cases(*models):
    """Return the cases of R's results for some models, as test parameters."""
    cases = json.loads((Path(__file__).parent / "data" / "reference.json").read_text())
    return [
        pytest.param(case, id=f"{case['model']}-{case['data']}-{number}")
        for number, case in enumerate(cases)
        if case["model"] in models
    ]


@pytest.fixture
def mussels():
    """Bura's horse mussels, which the project may not distribute."""
    path = SHARED / "data" / "mussels.csv"
    if not path.exists():
        if os.environ.get("CI") == "true" and SHARED.exists():
            pytest.fail(f"{path} is missing")
        pytest.skip("the real mussels are not distributed: put them in ../shared/data/mussels.csv")
    return pd.read_csv(path)


@pytest.fixture
def shells():
    """Simulated mussels."""
    return invreg.datasets.simulate_mussels(120, rng=0)


@pytest.fixture
def fit_case(request):
    """Return a function that fits one of the reference cases."""

    def fit(case):
        if case["data"] == "mussels":
            data = request.getfixturevalue("mussels")
        elif case["data"] == "seo":
            data = invreg.datasets.load_seo()
        else:
            data = getattr(statsmodels.datasets, case["data"]).load_pandas().data
        model = getattr(invreg, case["model"])
        return model.from_formula(case["formula"], data, **case.get("options", {})).fit()

    return fit


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")
