"""Dask on two worker processes of 1 GB each. The driver's memory is its peak resident size.

The files need 3.4 GB of disk. The largest frame is generated lazily, and is never stored.
"""

import tempfile
import threading
import time
from contextlib import contextmanager

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from dask.distributed import Client, LocalCluster

import invreg

ROWS = 250_000
HEADER = "| work | data | seconds | readings | driver's MB |\n|---|---|--:|--:|--:|"

# Each call has a key of its own, so the cluster cannot answer from the call before.
count_rows = dask.delayed(len, pure=False)


def partition(number, predictors):
    rng = np.random.default_rng(number)
    frame = pd.DataFrame(rng.standard_normal((predictors, ROWS)).T).add_prefix("x")
    frame["y"] = frame["x0"] + frame["x1"] + rng.standard_normal(ROWS) / 2
    return frame


def write(folder, number):
    path = f"{folder}/{number:03}.parquet"
    partition(number, 20).to_parquet(path, compression=None, use_dictionary=False)


@contextmanager
def peak_memory():
    """Yield a list whose one item becomes the most megabytes that this process held."""
    peak, done, process = [0], threading.Event(), psutil.Process()

    def watch():
        while not done.wait(0.02):
            peak[0] = max(peak[0], process.memory_info().rss / 1e6)

    threading.Thread(target=watch).start()
    try:
        yield peak
    finally:
        done.set()


def timed(function):
    start = time.perf_counter()
    with peak_memory() as peak:
        function()
    return time.perf_counter() - start, peak[0]


def rows(frame, shape, names, readings):
    """Time some work, also in units of the time that it takes to read the frame."""

    def sir():
        return invreg.SlicedInverseRegression.from_formula("y ~ .", frame).fit()

    work = {
        "SIR": sir,
        "inverse regression": lambda: invreg.InverseRegression.from_formula(
            ". ~ poly(y, 3)", frame
        ).fit(),
        "SIR with summary": lambda: sir().summary(),
        "`y ~ s(.)` with summary": lambda: (
            invreg.MultiIndexRegression.from_formula("y ~ s(.)", frame).fit().summary()
        ),
        "SIR with `bootstrap`": lambda: sir().bootstrap(1, rng=0),
    }
    parts = frame.to_delayed()
    reading = min(timed(lambda: dask.compute(*map(count_rows, parts)))[0] for _ in range(readings))
    for name in names or work:
        seconds, peak = timed(work[name])
        yield f"| {name} | {shape} | {seconds:.1f} | {seconds / reading:.1f} | {peak:.0f} |"


def memory_warnings(client):
    logs = [*client.get_worker_logs().values(), *client.get_worker_logs(nanny=True).values()]
    return [text for log in logs for level, text in log if level != "INFO" and "emory" in text]


def table(files=80, generated=800):
    limits = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "1GB"}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(host="127.0.0.1", dashboard_address=None, **limits) as cluster,
        Client(cluster) as client,
    ):
        yield HEADER
        if files:
            dask.compute(*(dask.delayed(write)(folder, number) for number in range(files)))
            client.run(getattr, invreg, "__name__")  # The workers import the package.
            yield from rows(dd.read_parquet(folder), f"{files * ROWS:,} × 20, Parquet", None, 2)
        if generated:
            frame = dd.from_map(partition, range(generated), args=[2])
            shape = f"{generated * ROWS:,} × 2, generated"
            yield from rows(frame, shape, ["SIR", "inverse regression"], 1)
        yield f"\nThe workers logged {len(memory_warnings(client))} warnings about memory."


if __name__ == "__main__":
    for line in table():
        print(line, flush=True)
