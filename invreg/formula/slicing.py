"""Slicing one or several responses, for the sliced estimators and as the basis `slices`."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from invreg.core.arguments import whole_number
from invreg.core.arrays import Array
from invreg.core.cases import Cases
from invreg.core.cutting import SLICINGS, Slicer, default_slice_count
from invreg.core.limits import MAX_LEVELS
from invreg.formula.survival import Survival, as_survival, status
from invreg.formula.transform import Transform, count_levels, split_arguments, stateful
from invreg.tables.ambiguity import check_factor, check_numbers
from invreg.tables.errors import FormulaError
from invreg.tables.variables import Variable, as_variable


def learn_slices(
    variables: Sequence[Variable],
    n_slices: int | Sequence[int],
    slicing: str,
    cases: Cases | None = None,
) -> Slicer:
    """Slice by each factor's levels, and within those by each numeric variable in turn.

    `n_slices` is a count for each numeric variable, or a total to share out among them.
    Events and censored times share their slices by their numbers.
    """
    if slicing not in SLICINGS:
        raise ValueError(f"slicing must be 'quantile' or 'arc', not {slicing!r}.")
    levels = [len(v.levels) for v in variables if v.levels is not None]
    n_numeric = len(variables) - len(levels)
    if isinstance(n_slices, Sequence | np.ndarray) and not isinstance(n_slices, str):
        counts = [whole_number(count, "n_slices", 2, MAX_LEVELS) for count in n_slices]
        if len(counts) != n_numeric:
            raise ValueError(
                f"n_slices has {len(counts)} counts for {n_numeric} numeric responses. Give one "
                "count for each, or a single total."
            )
    else:
        total = whole_number(n_slices, "n_slices", 2, MAX_LEVELS)
        counts = []
        for left in range(n_numeric, 0, -1):
            counts.append(max(2, round((total / prod(counts)) ** (1 / left))))
    cases = cases or Cases()
    if prod(levels + counts) > MAX_LEVELS * 10 and _n_cases(variables, cases) > MAX_LEVELS * 10:
        raise ValueError(
            f"That makes up to {prod(levels + counts):,} slices, and the limit is "
            f"{MAX_LEVELS * 10:,}. Use fewer slices, responses or groups."
        )
    if censored := any(variable.kind == "status" for variable in variables):
        counts[-1] *= prod(levels) // 2
    return Slicer.learn(_in_order(variables), levels + counts, slicing, cases, censored)


def _n_cases(variables: Sequence[Variable], cases: Cases) -> int:
    return cases.sums(variables[0].values)[0]


def slice_codes(slicer: Slicer, variables: Sequence[Variable]) -> Array:
    """Number the slice of each row."""
    return slicer.codes(_in_order(variables))


def _in_order(variables: Sequence[Variable]) -> list[Array]:
    return [v.values for v in sorted(variables, key=lambda variable: variable.levels is None)]


class Slices(Transform):
    """The slice that each row lies in, as a factor."""

    def learn(self, *args: Any, n_slices: Any = None, slicing: str = "quantile") -> None:
        variables, _, n_slices = self._read(args, n_slices)
        self.levels = [
            v.levels if v.kind in ("number", "status") else self._levels(v) for v in variables
        ]
        if n_slices is None:
            n_slices = default_slice_count(_n_cases(variables, self.cases))
        self.slicer = learn_slices(self._recoded(variables), n_slices, slicing, self.cases)

    def transform(self, *args: Any, n_slices: Any = None, slicing: str = "quantile") -> Any:
        variables, complete, _ = self._read(args, n_slices)
        codes = np.full(len(complete), -1, dtype=np.int32)
        codes[complete] = slice_codes(self.slicer, self._recoded(variables))
        return pd.Categorical.from_codes(codes, pd.RangeIndex(self.slicer.n_slices))

    def _levels(self, variable: Variable) -> tuple[Any, ...] | None:
        try:
            if variable.levels is None:
                check_numbers(variable, "the variable", "...")
            found, counts = count_levels(variable, self.cases, MAX_LEVELS * 10)
            if variable.kind != "declared":
                check_factor(found, "the variable", "...", counts)
        except FormulaError as error:  # An `Evaluation` then names the column.
            raise ValueError(str(error)) from None
        return found.levels

    def _recoded(self, variables: Sequence[Variable]) -> list[Variable]:
        return [
            v if levels is None else Variable(v.kind, v.recode(levels, "the variable"), levels)
            for v, levels in zip(variables, self.levels, strict=True)
        ]

    @staticmethod
    def _read(args: Sequence[Any], n_slices: Any) -> tuple[list[Variable], Array, Any]:
        first = as_survival(args[0]) if args else None
        survival = first.without_entry() if isinstance(first, Survival) else None
        columns, n_slices = split_arguments(
            [survival.time, *args[1:]] if survival else args, n_slices
        )
        variables = [as_variable(column, "the variable") for column in columns]
        variables += [status(survival.event)] if survival else []
        complete = ~np.logical_or.reduce([variable.missing() for variable in variables])
        rows = None if complete.all() else np.flatnonzero(complete)
        return [variable.take(rows) for variable in variables], complete, n_slices


@stateful(Slices)
def slices(*args: Any, n_slices: Any = None, slicing: str = "quantile") -> pd.Categorical:
    """Cut one or several variables into slices of near-equal size.

    Equal values share a slice. A factor, or a variable with no more distinct values than
    slices, gets a slice for each value. A second variable is sliced within the slices of the
    first. In a formula the cut points are learned once, and are the same for new data.

    Parameters
    ----------
    *args : array_like
        The variables, and optionally `n_slices` after them.
    n_slices : int or sequence of int, optional
        The number of slices in all, or for each numeric variable. The default is 10, or n / 10
        for fewer than 100 rows.
    slicing : {"quantile", "arc"}, default "quantile"
        Cut by average ranks, or by the rule of Arc and R's ``dr.slices.arc``.

    Returns
    -------
    pandas.Categorical
        Each row's slice, numbered from 0.

    Examples
    --------
    >>> from invreg import slices
    >>> slices([5, 1, 2, 2, 9, 7], 2).tolist()
    [1, 0, 0, 0, 1, 1]
    """
    return Slices.once(*args, n_slices=n_slices, slicing=slicing)
