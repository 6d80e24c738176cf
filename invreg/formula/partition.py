"""The term ``partition(z, ...)``: a level and a slope in each subset of z."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from invreg.core.arrays import Array
from invreg.core.cases import Cases
from invreg.core.limits import MAX_IDENTIFIERS, check_cells
from invreg.core.subsets import CutRule, Subsets, label_breaks
from invreg.formula.transform import Transform, count_levels, known_values, stateful
from invreg.tables.variables import as_variable


def _read_z(z: Any) -> Array:
    """Return the variable to cut as floating point."""
    variable = as_variable(z, "z")
    if variable.kind != "number" or variable.values.ndim != 1:
        raise ValueError(
            "partition cuts one numeric variable. Convert text or dates to numbers, and enter a "
            "factor as an ordinary term."
        )
    return variable.floats()


def label_rule(z: Array, labels: Any, cases: Cases | None = None) -> CutRule:
    """Return the breaks between the subsets that `labels` name, ignoring incomplete rows."""
    if np.ndim(labels) != 1 or len(labels) != len(z):
        raise ValueError(
            "partition's labels must name the subset of each row: give a column, without quotes."
        )
    variable = as_variable(labels, "labels")
    complete = np.flatnonzero(np.isfinite(z) & ~variable.missing())
    variable, z, cases = variable.take(complete), z[complete], cases or Cases()
    names = count_levels(variable, cases, MAX_IDENTIFIERS)[0].levels or ()

    def ends() -> Array:
        least, codes = np.full((2, len(names)), np.inf), variable.recode(names, "labels")
        np.minimum.at(least[0], codes, z)
        np.minimum.at(least[1], codes, -z)
        return least

    lows, negated_highs = cases.total(ends, lambda a, b: np.minimum(a, b))
    return CutRule(breaks=label_breaks(lows, -negated_highs, names))


class Partition(Transform):
    """The paper's matrices D_a and Z_b, side by side."""

    def learn(
        self,
        z: Any = None,
        /,
        n_subsets: Any = None,
        method: Any = "quantile",
        *,
        breaks: Any = None,
        labels: Any = None,
        **unknown: Any,
    ) -> None:
        if z is None:
            raise ValueError("Give partition its variable first and unnamed: partition(z, 7).")
        rule = CutRule.of(n_subsets, method, breaks, labels is not None, **unknown)
        values = _read_z(z)
        self.rule = rule if labels is None else label_rule(values, labels, self.cases)
        self.subsets: Any = None
        if self.compact_only and self.rule.is_open:  # The model chooses the subsets.
            return
        values, counts = known_values(values), self.cases.counts
        self.subsets = self.cases.sorted(values, self._cut)
        if not self.compact_only:
            weights = values if counts is None else values * counts
            own = partial(np.bincount, self.subsets.codes(values), weights, len(self.subsets))
            means = self.cases.total(own) / self.subsets.counts
            self.centers = np.where(self.subsets.sloped, means, 0)

    def _cut(self, cells: Sequence[Any]) -> Subsets:
        if not (nobs := len(cells[0])):
            raise ValueError("partition has no values to cut: they are all missing.")
        # Without the response there is nothing to cross-validate.
        return self.rule.cut(cells[0], max(1, min(round(3 * nobs**0.2), nobs // 5)))

    def transform(self, z: Any, /, *args: Any, **options: Any) -> Array:
        values, subsets = _read_z(z), self.subsets
        check_cells(
            len(values) * subsets.n_params,
            f"The matrix of {len(subsets):,} subsets",
            "Use fewer subsets, or PartialLinearAV, which does not build it.",
        )
        matrix = np.zeros((len(values), subsets.n_params))
        matrix[~np.isfinite(values)] = np.nan
        rows = np.flatnonzero(np.isfinite(values))
        codes = subsets.codes(values[rows])
        matrix[rows, codes] = 1
        rows, codes = rows[subsets.sloped[codes]], codes[subsets.sloped[codes]]
        slope_columns = len(subsets) + subsets.sloped.cumsum() - 1
        matrix[rows, slope_columns[codes]] = values[rows] - self.centers[codes]
        return matrix

    def compact(self, z: Any, /, *args: Any, **options: Any) -> Array:
        """Return z alone, for a model that sweeps the levels and slopes out."""
        return _read_z(z)


@stateful(Partition)
def partition(
    z: Any,
    /,
    n_subsets: int | None = None,
    method: str = "quantile",
    *,
    breaks: Any = None,
    labels: Any = None,
) -> Array:
    """Cut a variable into subsets, each with a level and a slope of its own.

    This term marks the variable whose effect `PartialLinearAV` leaves free. After
    ``from invreg import partition`` it also works in any statsmodels formula, where the levels take
    the place of the intercept: write ``y ~ 0 + partition(z, 7) + x``. The cut points and centres
    are learned once, and are the same for new data. Equal values share a subset, and a subset that
    would be empty is left out.

    Parameters
    ----------
    z : array_like
        The variable to cut.
    n_subsets : int, optional
        The number of subsets. If neither this, `breaks` nor `labels` is given, `PartialLinearAV`
        chooses the subsets from the data. Elsewhere the term cannot see the response,
        and takes 3 n^(1/5).
    method : {"quantile", "width"}, default "quantile"
        Make subsets of near-equal counts, or of equal width.
    breaks : sequence of float, optional
        Interior cut points. A value on a break goes to the lower subset, as in R's ``cut``.
    labels : array_like, optional
        The subset of each row. The ranges of z under different labels must not overlap.

    Returns
    -------
    ndarray
        An indicator column for each subset, in the order of z, and then for each subset in which
        z varies a column with z less the subset's mean. These are Seo's D_a and Z_b.

    Examples
    --------
    >>> from invreg import partition
    >>> partition([1, 2, 4, 8], breaks=[2])
    array([[ 1. ,  0. , -0.5,  0. ],
           [ 1. ,  0. ,  0.5,  0. ],
           [ 0. ,  1. ,  0. , -2. ],
           [ 0. ,  1. ,  0. ,  2. ]])
    """
    return np.asarray(Partition.once(z, n_subsets, method=method, breaks=breaks, labels=labels))
