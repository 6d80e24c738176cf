"""Cutting a series into runs of consecutive times, which then serve as its clusters."""

from typing import Any

import numpy as np
import pandas as pd

from invreg.core.arrays import Array
from invreg.core.cutting import Slicer, assign
from invreg.formula.transform import Transform, stateful
from invreg.tables.errors import FormulaError
from invreg.tables.table import Table
from invreg.tables.variables import Variable, as_variable

_FEWEST_TIMES = 25
_MOST_PERIODS = 100
"""More would add little precision to a variance, and shorter runs allow for less dependence."""
_SPARSEST = 20
"""With fewer rows than one in so many steps, the times are taken to be irregular."""


def _as_times(variable: Variable) -> Array:
    """Return numbers in the order of some times, with NaN where they are missing."""
    if variable.kind == "number" and variable.values.ndim == 1:
        return variable.floats()
    if variable.kind == "ordered" or hasattr(variable.values, "asi8"):
        times = variable.values
        ticks = times if variable.kind == "ordered" else times.asi8
        per_second = {"ms": 1e3, "us": 1e6, "ns": 1e9}.get(getattr(times, "unit", ""), 1.0)
        return np.where(variable.missing(), np.nan, ticks / per_second)
    raise ValueError(
        "time= takes numbers, dates or an ordered factor, since text does not sort as time does. "
        "Convert it first, for example with pandas.to_datetime."
    )


class Periods(Transform):
    """For T distinct times, about √T runs with near-equal numbers of cases.

    A `panel` with too few times for that has a period for each.
    """

    def learn(self, time: Any, panel: bool = False) -> None:
        times = _as_times(as_variable(time, "time"))
        distinct = self.cases.distinct(times, _MOST_PERIODS**2)
        if len(distinct) >= _FEWEST_TIMES:
            count = min(round(len(distinct) ** 0.5), _MOST_PERIODS)
            self.breaks = Slicer.learn([times], [count], "quantile", self.cases).breaks[0][0]
        elif panel:
            self.breaks = distinct[:-1]
        else:
            raise FormulaError(
                f"The series has {len(distinct)} distinct times, and allowing for serial "
                f"dependence takes at least {_FEWEST_TIMES}. For several short series, name each "
                "with cluster=."
            )

    def transform(self, time: Any, panel: bool = False) -> pd.Categorical:
        codes = assign(_as_times(as_variable(time, "time")), self.breaks)
        return pd.Categorical.from_codes(codes, pd.RangeIndex(len(self.breaks) + 1))


periods = stateful(Periods)(Periods.once)


def time_grid(table: Table, term: str, time: str, series: str | None = None) -> tuple[Array, Array]:
    """Lay the series end to end, with a place for every step of time within each.

    Return each row's place, or -1 if its time or series is missing, and each place's series.
    """
    times = _as_times(table.read(time, None))
    codes = (
        np.zeros(table.nrows, int)
        if series is None
        else table.read(series, None).as_factor().values
    )
    rows = np.flatnonzero(np.isfinite(times) & (codes >= 0))
    rows = rows[np.lexsort((times[rows], codes[rows]))]
    within = np.diff(codes[rows]) == 0
    gaps, steps = np.diff(times[rows])[within], np.ones(max(len(rows) - 1, 0))
    if (gaps == 0).any():
        at = np.flatnonzero(within)[gaps.argmin()]
        raise FormulaError(
            f"'{term}' needs one row for each time, and {table.describe_rows(rows[at : at + 2])} "
            f"have the same '{time}'. If the table holds several series, name each with cluster=."
        )
    if len(gaps):
        # Months, and days across a change of the clocks, are only nearly equal.
        steps[within] = gaps / gaps[gaps < 1.5 * gaps.min()].mean()
    if (abs(steps - np.rint(steps)) > 0.25).any() or steps.sum() > _SPARSEST * len(rows):
        raise FormulaError(
            f"'{term}' needs times at even steps, though some may be skipped, and those of "
            f"'{time}' are not. To step from each row to the next, number them: pass their ranks."
        )
    places = np.full(table.nrows, -1)
    places[rows] = np.append(0, np.rint(steps).cumsum())[: len(rows)]
    firsts = np.append(0, places[rows[1:][~within]])
    return places, np.arange(len(firsts)).repeat(np.diff(firsts, append=places.max() + 1))
