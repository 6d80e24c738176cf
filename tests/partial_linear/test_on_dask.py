import dask
import dask.dataframe as dd
import numpy as np
import pytest

from tests.partial_linear.twin import close, fit, marks, simulate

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
