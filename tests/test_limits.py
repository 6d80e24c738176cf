"""Absurd requests are refused with their cause, within a small memory cap."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import resource
import numpy as np, pandas as pd
from invreg import *

resource.setrlimit(resource.RLIMIT_AS, (2 * 2**30, 2 * 2**30))
rng = np.random.default_rng(0)
data = pd.DataFrame(rng.normal(size=(200_000, 4)), columns=["a", "b", "c", "y"])
data["id"], data["g"] = np.arange(len(data)), np.arange(len(data)) % 1500
wide = rng.normal(size=(20, 500_000))
inverse, sir = InverseRegression.from_formula, SlicedInverseRegression.from_formula
for request in {requests!r}:
    try:
        eval(request).fit()
    except ValueError as error:
        print(error)
"""

REFUSALS = {
    "sir('y ~ a + C(id)', data)": "200,000 levels",
    "sir('C(id) ~ a + b', data)": "200,000 levels",
    "sir('y ~ a + b', data, groups='id')": "200,000 levels",
    "sir('y ~ a + b', data, n_slices=10**5)": "from 2 to 2,000",
    "inverse('a + b ~ poly(y, 5000)', data)": "from 1 to 100",
    "inverse('a ~ poly(b, c, y, degree=90)', data)": "columns",
    "inverse('a ~ te(cr(b, df=30), cr(c, df=30), cr(y, df=30))', data)": "GB of memory",
    "inverse('a + b ~ poly(y, 4)', data, groups='g')": "limit is 3,000",
    "sir('y ~ C(g):poly(a, 20)', data)": "over 10,000 columns",
    "SlicedInverseRegression(wide[:, 0], wide)": "500,000 predictors",
    "SlicedAverageVariance(wide[:, 0], wide)": "500,000 predictors",
    "sir('`0` ~ .', pd.DataFrame(wide))": "500,000 columns",
    "PartialLinearAV.from_formula('y ~ C(id) + partition(a, 5)', data)": "200,000 levels",
}


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")
def test_refused_under_a_memory_cap():
    output = subprocess.check_output(
        [sys.executable, "-c", SCRIPT.format(requests=list(REFUSALS))],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        text=True,
    )
    for cause, message in zip(REFUSALS.values(), output.splitlines(), strict=True):
        assert cause in message
