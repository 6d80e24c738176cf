"""Running a study whose cells cross two lists. Each sample has its own seed."""

import sys
import warnings
from contextlib import suppress
from itertools import product

import numpy as np
import pandas as pd

from invreg.core.errors import ExactFitError


def run(studies, name, number):
    """One sample for each cell. A study is a function of (table, link, rng), and its lists."""
    measure, tables, links, _ = studies[name]
    for cell, (table, link) in enumerate(product(tables, links)):
        rng = np.random.default_rng([list(studies).index(name), cell, number])
        # Now and then a planted response's slices separate a factor's levels, which SIR refuses.
        with suppress(ExactFitError):
            yield {"table": table, "link": link, **measure(table, link, rng)}


def tabulate(rows):
    """Means, and median distances: by cell if they are few, or else by link and by table."""
    rows = pd.DataFrame(rows).set_index(["table", "link"]).astype(float)
    how = {column: "median" if "distance" in column else "mean" for column in rows}
    if len(cells := rows.groupby(["table", "link"], sort=False).agg(how)) <= 7:
        return cells.round(4)
    parts = [rows.groupby(key, sort=False).agg(how) for key in ("link", "table")]
    return pd.concat([*parts, rows.agg(how).to_frame("all").T]).round(4)


def main(studies):
    """Run the study that the first argument names, or all; the second is runs a cell."""
    warnings.simplefilter("ignore")
    for name in sys.argv[1:2] or studies:
        runs = int(sys.argv[2]) if sys.argv[2:] else studies[name][3]
        table = tabulate([row for number in range(runs) for row in run(studies, name, number)])
        print(name, table.to_string(), sep="\n", flush=True)
