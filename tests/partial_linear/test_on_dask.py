import dask
import dask.dataframe as dd
import numpy as np
import pytest
from statsmodels.genmod.families import Binomial

from invreg.partial_linear import knots
from tests.partial_linear.twin import close, fit, marks, simulate
from tests.partitions import thin_summaries  # noqa: F401

DATA = simulate(400).sort_values("z").assign(third=lambda data: data.z // 4)
DATA.loc[DATA.index[:100], "w"] = np.nan  # All of the first partition.
DATA.loc[DATA.index[250:], "g"] = "a"


@pytest.fixture
def lazy():
    with dask.config.set(scheduler="synchronous"):
        yield dd.from_pandas(DATA, npartitions=4, sort=False)


@pytest.mark.parametrize(
    ("term", "added", "cov_type", "weights"),
    [
        ("partition(z, 6)", "w", "nonrobust", None),
        ("partition(log(z))", "w + v", "HC3", "case"),
        ("partition(z, labels=third)", "w + g + x:g", "HC1", None),
    ],
)
def test_results_equal_those_in_memory(lazy, term, added, cov_type, weights):
    ours, twin = (
        fit(f"y ~ x + g + {term}", data, cov_type, added=added, weights=weights)
        for data in (lazy, DATA)
    )
    assert str(ours.summary()) == str(twin.summary())
    close(ours.ares_path().to_frame(), twin.ares_path().to_frame())
    predicted = ours.predict(lazy)
    assert dask.is_dask_collection(predicted)
    close(predicted.compute(), twin.predict(DATA))


def test_later_steps(lazy):
    ours, twin = (fit("y ~ x + partition(z, 6)", data, added="w") for data in (lazy, DATA))
    close(ours.ares_path(added="x + g").levels, twin.ares_path(added="x + g").levels)
    close(*(res.compare_partitions([3, "third"], plot=False) for res in (ours, twin)))
    close(*(np.sort(marks(res.plot_comparison().axes[3], "points"), 0) for res in (ours, twin)))
    with pytest.raises((ValueError, TypeError, NotImplementedError), match="Dask"):
        ours.ares_path().resid(1)


@pytest.mark.usefixtures("thin_summaries")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + partition(exp(z))", {"freq_weights": "count"}),
        ("y ~ x + partition(pmax(z, 3))", {"cluster": "site"}),
        ("I(1 * (v > 0)) ~ x + partition(z, 5)", {"family": Binomial(), "by": "half"}),
    ],
)
def test_subsets_and_knots_are_exact_from_thin_summaries(formula, options, monkeypatch):
    monkeypatch.setattr(knots, "_CANDIDATES", 40)
    at = np.arange(len(DATA))
    data = DATA.assign(count=at % 3 + 1, site=at % 37, half=at % 2)
    with dask.config.set(scheduler="synchronous"):
        lazy = dd.from_pandas(data, npartitions=3, sort=False)
        ours, twin = (fit(formula, table, "robust", **options) for table in (lazy, data))
        assert str(ours.summary()) == str(twin.summary())
        close(ours.band(), twin.band())
