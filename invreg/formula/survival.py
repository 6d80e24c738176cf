"""The term ``Surv``: a time that may be censored on the right, perhaps after a delayed entry."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from invreg.core.arrays import Array
from invreg.formula.transform import Transform, as_numbers, stateful
from invreg.tables.errors import listing
from invreg.tables.variables import Variable, as_variable

_USAGE = (
    "Write Surv(time, event), or for delayed entry Surv(start, stop, event), with a column for "
    "each. Only censoring on the right is supported."
)


@dataclass(frozen=True, eq=False)
class Survival:
    """Times, and whether each ended in the event or was censored."""

    time: Any
    event: Any
    start: Any = None
    """When each row came under observation, if not from the beginning."""

    @property
    def vectors(self) -> dict[str, Any]:
        """The vectors, in the order of `Surv`'s arguments."""
        entry = {} if self.start is None else {"start": self.start}
        return entry | {"time": self.time, "event": self.event}

    def without_entry(self) -> "Survival":
        """Return the times for a basis or for slices, which have no way to use a start."""
        if self.start is not None:
            raise ValueError(
                "The inverse methods cannot take Surv(start, stop, event). For delayed entry, use "
                "MultiIndexRegression."
            )
        return self

    def within_status(self, basis: Array) -> Array:
        """Return the status, and a basis of the time for the events and again for the censored."""
        event, basis = self.without_entry().event[:, None], basis.reshape(len(self.event), -1)
        return np.hstack([event, basis * event, basis * (1 - event)])


def as_survival(response: Any) -> Any:
    """Read scikit-survival's records of an event and a time as `Surv`. Leave anything else."""
    names = getattr(getattr(response, "dtype", None), "names", None) or ()
    kinds = {response.dtype[name].kind.replace("i", "f").replace("u", "f"): name for name in names}
    if len(names) != 2 or kinds.keys() != {"b", "f"} or response.ndim != 1:
        return response
    # An Index has a name, and no labels to be aligned by.
    return Survival(*(pd.Index(response[kinds[kind]], name=kinds[kind]) for kind in "fb"))


def status(event: Array) -> Variable:
    """Return the event's indicator as the factor within which times are sliced."""
    return Variable("status", event.astype(np.int8), (0, 1))


class Censoring(Transform):
    """Reads the status in any of R's three codings, and keeps to that one on new data."""

    def learn(self, *args: Any, **options: Any) -> None:
        try:
            given = Surv(*args, **options)
        except TypeError:
            raise ValueError(_USAGE) from None
        if any(np.ndim(column) != 1 for column in given.vectors.values()):
            raise ValueError(_USAGE)
        variable = as_variable(given.event, "the event")
        if variable.kind not in ("number", "logical"):
            raise ValueError("The event must be true or false. Compare it, as in status == 'dead'.")
        values = variable.floats()
        found = self.cases.distinct(values[~np.isnan(values)], 3).tolist()
        if found == [0]:
            raise ValueError("Every time is censored, so there are no events to explain.")
        self.censored = int(2 in found)
        self.only_ones = found == [1] and variable.kind == "number"
        """If so, only rows that the fit leaves out can show that 1 means censored."""
        if not set(found) <= {self.censored, self.censored + 1}:
            raise ValueError(
                f"The event has the values {listing([f'{value:g}' for value in found])}, and must "
                "be coded 0/1, 1/2 or false/true. Say which is the event, as in status == 2."
            )

    def transform(self, *args: Any, **options: Any) -> Survival:
        given = Surv(*args, **options)
        happened = as_numbers(given.event) - self.censored
        if (abs(happened - 0.5) != 0.5).any():
            raise ValueError(
                f"The event must be {self.censored} or {self.censored + 1} throughout."
            )
        start = None if given.start is None else as_numbers(given.start)
        return Survival(as_numbers(given.time), happened, start)


@stateful(Censoring)
def Surv(time: Any, time2: Any = None, event: Any = None) -> Survival:
    """Mark a response as a time that may be censored on the right.

    Write ``Surv(time, event)``, or ``Surv(start, stop, event)`` for rows that are at risk only
    after `start`. The inverse methods take the first form alone.

    They slice the times of the events and of the censored rows apart, and a basis
    such as ``poly(Surv(time, event), 2)`` is fitted to each in turn. They find the directions on
    which the time or the censoring depends. Formulas know ``Surv`` without an import.

    Parameters
    ----------
    time : array_like
        The time of the event, or at which follow-up ended. Of three arguments, the start.
    time2 : array_like, optional
        Of three arguments, the stop, which must be after the start.
    event : array_like
        Whether the event was seen: true or false, 1 or 0, or as in R, 2 or 1.

    Returns
    -------
    Survival
        To be passed in place of a response.

    References
    ----------
    Li, K.-C., Wang, J.-L. and Chen, C.-H. (1999). Dimension reduction for censored regression
    data. Annals of Statistics 27, 1-23.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> response = invreg.Surv(shells["M"].clip(upper=30), shells["M"] < 30)
    >>> invreg.SlicedInverseRegression(response, shells[["L", "W"]]).fit().nobs
    200
    """
    if time2 is None and event is None:
        raise TypeError(_USAGE)
    if time2 is None or event is None:
        return Survival(time, time2 if event is None else event)
    return Survival(time2, event, start=time)
