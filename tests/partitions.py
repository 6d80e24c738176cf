"""What the tests on Dask share: a table, its partitions, and the comparison with memory."""

import pickle
from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from invreg.core import cases, refining, saving


@pytest.fixture(scope="module")
def data():
    """Simulated rows, sorted by the response, with gaps and a level that only high rows have."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(900, 4)), columns=["a", "b", "c", "v"])
    frame["y"] = frame.a + frame.b / 2 + rng.normal(size=900)
    frame["g"] = np.where(
        frame.y > 1, rng.choice(["k", "b", "z"], 900), rng.choice(["z", "m"], 900)
    )
    frame["kind"] = pd.Categorical(rng.choice(["lo", "hi"], 900), ["none", "lo", "hi"])
    frame["label"] = pd.cut(frame.y, [-9, -1, 0.5, 9], labels=list("pqr")).astype(str)
    frame["w"] = rng.exponential(size=900) * (rng.random(900) > 0.05)
    frame["c"] += 1e6
    frame = frame.sort_values("y", ignore_index=True)
    frame.loc[rng.choice(900, 40), "b"] = np.nan
    frame.loc[300:329, "y"] = np.nan
    frame["site"], frame["day"] = rng.integers(40, size=900), rng.permutation(900)
    frame["count"], frame["many"] = rng.integers(6, size=900), rng.integers(1, 60, size=900)
    return frame


def split(frame):
    """Uneven partitions: empty ones, one of a single row, and one with only incomplete rows."""
    stops = [0, 0, 1, 150, 300, 330, 330, 700, len(frame)]
    parts = [frame.iloc[a:b] for a, b in pairwise(stops)]
    return dd.from_delayed([dask.delayed(part) for part in parts], meta=frame.iloc[:0])


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def thin_summaries(monkeypatch):
    """Summaries so small that a few hundred rows need every kind of further pass."""
    for name, size in ("FIRST_SIZE", 16), ("MERGED_SIZE", 32), ("REFINED_SIZE", 64), ("FEWEST", 8):
        monkeypatch.setattr(refining, name, size)
    monkeypatch.setattr(cases, "STRETCH", 300)


def reopened(sample):
    """Save a sample as its results would, and open it again."""
    content = pickle.dumps(saving._to_plain(sample))
    return saving._from_plain(pickle.loads(content), saving.FORMAT_VERSION)


def assert_same_fit(ours, expected):
    assert ours.nobs == expected.nobs
    assert_allclose(ours.eigenvalues, expected.eigenvalues, rtol=1e-8)
    assert_frame_equal(ours.directions(), expected.directions(), rtol=1e-8, atol=1e-10)
    assert_frame_equal(ours.dimension_test(), expected.dimension_test(), rtol=1e-8, atol=0)
    assert str(ours.summary()) == str(expected.summary())
