"""Which rows a model uses: the subset, less the incomplete rows and those of zero weight."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from invreg.core.arrays import Array
from invreg.core.limits import MAX_CASES
from invreg.tables.conversion import as_pandas
from invreg.tables.errors import FormulaError, listing, nearest_column
from invreg.tables.table import Table
from invreg.tables.variables import as_variable


@dataclass(frozen=True, eq=False)
class Selection:
    """The rows in use."""

    positions: Array | None = None
    """None stands for all the rows, in order."""
    weights: Array | None = None
    """The weights of the rows in use, as given."""
    n_missing: int = 0
    n_zero_weight: int = 0
    counts: Array | None = None
    """How many cases each row in use stands for. The numbers dropped are of cases too."""
    missing_in: Counter[str] = field(default_factory=Counter)
    """How many of the dropped cases lack each column."""

    def count(self, table: Table) -> int:
        return table.nrows if self.positions is None else len(self.positions)

    def locate(self, rows: Array) -> Array:
        """Turn positions among the rows in use into positions in the table."""
        return rows if self.positions is None else self.positions[rows]

    def take(self, rows: Array) -> "Selection":
        """Keep some of the rows in use, by their positions among them."""
        weights, counts = (v if v is None else v[rows] for v in (self.weights, self.counts))
        return replace(self, positions=self.locate(rows), weights=weights, counts=counts)

    def cases(self, mask: Array) -> int:
        """Count the cases in some of the rows in use."""
        return int(mask.sum() if self.counts is None else self.counts[mask].sum())

    def drop_missing(self, mask: Array, missing_in: Mapping[str, int]) -> "Selection":
        return replace(
            self.take(np.flatnonzero(~mask)),
            n_missing=self.n_missing + self.cases(mask),
            missing_in=self.missing_in + Counter(missing_in),
        )


@dataclass(frozen=True)
class WeightSummary:
    """The case weights of some rows, as they were given. The summaries of two sets of rows add."""

    least: float = 1.0
    greatest: float = 1.0
    mean: float = 1.0
    nobs: int = 1
    whole: bool = True

    @staticmethod
    def of(selection: Selection) -> "WeightSummary":
        weights, counts = selection.weights, selection.counts
        if weights is None or not len(weights):
            return WeightSummary()
        least, greatest = float(weights.min()), float(weights.max())
        mean = greatest * float(np.average(weights / greatest, weights=counts))  # cannot overflow
        whole = least.is_integer() and bool((weights == np.rint(weights)).all())
        nobs = len(weights) if counts is None else int(counts.sum())
        return WeightSummary(least, greatest, mean, nobs, whole)

    def __add__(self, other: "WeightSummary") -> "WeightSummary":
        ends = min(self.least, other.least), max(self.greatest, other.greatest)
        nobs = self.nobs + other.nobs
        mean = self.mean + (other.mean - self.mean) * (other.nobs / nobs)
        return WeightSummary(*ends, mean, nobs, self.whole and other.whole)


def select_rows(
    table: Table, subset: Any, weights: Any, missing: str, freq_weights: Any = None
) -> Selection:
    """Apply `subset`, `freq_weights` and `weights`."""
    if missing not in ("drop", "raise"):
        raise ValueError(f"missing must be 'drop' or 'raise', not {missing!r}.")
    selection = Selection(None if subset is None else _subset_positions(table, subset))
    if freq_weights is not None:
        selection, counts = _keep_positive(table, selection, freq_weights, "freq_weights", missing)
        if len(broken := np.flatnonzero(abs(counts - np.rint(counts)) > 1e-12 * counts)):
            raise ValueError(
                f"freq_weights counts cases, and is not a whole number in "
                f"{table.describe_rows(selection.locate(broken))}. For sampling weights or "
                "precisions, use weights=."
            )
        if counts.sum() > MAX_CASES:
            raise ValueError(f"freq_weights adds up to more than the limit of {MAX_CASES:.0e}.")
        selection = replace(selection, counts=np.rint(counts).astype(np.int64))
    if weights is not None:
        selection, values = _keep_positive(table, selection, weights, "weights", missing)
        selection = replace(selection, weights=values)
    return selection


def _keep_positive(
    table: Table, selection: Selection, weights: Any, name: str, missing: str
) -> tuple[Selection, Array]:
    """Read weights of either kind, and drop the rows where they are missing or zero."""
    values = _read_weights(table, weights, selection.positions, name)
    if len(invalid := np.flatnonzero((values < 0) | np.isinf(values))):
        rows = table.describe_rows(selection.locate(invalid))
        raise ValueError(
            f"The {name} are negative or infinite in {rows}. They must be finite and at least "
            "zero; a zero drops the row."
        )
    if (absent := np.isnan(values)).any():
        if missing == "raise":
            raise _missing_error(name, table, selection.locate(np.flatnonzero(absent)))
        cause = {weights if isinstance(weights, str) else name: selection.cases(absent)}
        selection, values = selection.drop_missing(absent, cause), values[~absent]
    if (zero := values == 0).any():
        if name == "weights":  # A row that counts no cases is no case, and is not reported.
            selection = replace(selection, n_zero_weight=selection.cases(zero))
        selection, values = selection.take(np.flatnonzero(~zero)), values[~zero]
    return selection, values


def drop_incomplete(
    table: Table, selection: Selection, names: Iterable[str], missing: str = "drop"
) -> Selection:
    """Drop the rows in which any of the columns is missing, and refuse infinite values."""
    faults = {name: table.faults(name) for name in names}
    faults = {name: found for name, found in faults.items() if len(found[0]) or len(found[1])}
    if not faults:
        return selection
    rows = slice(None) if selection.positions is None else selection.positions
    cases = np.zeros(table.nrows, bool if selection.counts is None else np.int64)
    cases[rows] = True if selection.counts is None else selection.counts
    used = cases > 0
    missing_in: dict[str, int] = {}
    for name, (absent, _) in faults.items():
        gaps = pd.isna(table.variable(name).values[absent]) if name in table.matrices else True
        each = (cases[absent, None] * gaps).sum(axis=0).tolist()
        missing_in.update(zip(table.matrices.get(name, [name]), each, strict=True))
        if missing != "drop" and len(absent := absent[used[absent]]):
            raise _missing_error(table.culprit(name, absent[0]), table, absent, missing)
        used[absent] = False
    for name, (_, infinite) in faults.items():
        if len(infinite := infinite[used[infinite]]):
            raise FormulaError(
                f"'{table.culprit(name, infinite[0])}' is infinite in "
                f"{table.describe_rows(infinite)}. Correct those values, or set them to NaN to "
                "drop the rows."
            )
    return selection if used[rows].all() else selection.drop_missing(~used[rows], missing_in)


def no_rows_error(table: Table, selection: Selection, names: Iterable[str]) -> ValueError:
    """Say why no rows are left."""
    if selection.n_missing:
        worst = max(names, key=lambda name: len(table.faults(name)[0]))
        if not len(table.faults(worst)[0]):
            return ValueError("Every weight is missing or zero, so nothing can be fitted.")
        return ValueError(
            f"No rows are left after dropping those with missing values. '{worst}' is missing in "
            f"{len(table.faults(worst)[0]):,} of {table.nrows:,} rows; leave it out or fill it in."
        )
    zero = selection.n_zero_weight or (table.nrows and selection.counts is not None)
    cause = "The subset selects no rows" if table.nrows else "The data has no rows"
    return ValueError(f"{'Every weight is zero' if zero else cause}, so nothing can be fitted.")


def _missing_error(name: str, table: Table, rows: Array, missing: str = "raise") -> ValueError:
    remedy = "Fill them in, or pass missing='drop'."
    if missing != "raise":
        remedy = "The fit used those rows. Drop them from the data and fit again."
    return ValueError(f"'{name}' has missing values in {table.describe_rows(rows)}. {remedy}")


def _subset_positions(table: Table, subset: Any) -> Array:
    """Read a mask, or labels of the index, as `DataFrame.loc` does."""
    if isinstance(subset, str) or callable(subset):
        raise TypeError("subset takes a mask or index labels. Pass, for example, data['x'] > 0.")
    if not isinstance(subset, slice):
        subset = as_pandas(subset).array if hasattr(type(subset), "to_pandas") else subset
        if np.ndim(subset) == 1 and (mask := as_variable(subset, "subset")).kind == "logical":
            table.check_rows("subset", subset)
            return np.flatnonzero(mask.values > 0)
    try:
        positions = np.atleast_1d(pd.Series(np.arange(table.nrows), table.index).loc[subset])
    except KeyError as error:
        raise ValueError(
            f"subset has labels that are not in the data's index: {listing(error.args)}. Pass "
            "index labels, or a mask of True and False."
        ) from None
    if len(np.unique(positions)) < len(positions):
        raise ValueError(
            "subset selects some rows more than once. If it is a mask of 0 and 1, convert it with "
            ".astype(bool); if the index has repeated labels, pass a mask."
        )
    return positions


def _read_weights(table: Table, weights: Any, positions: Array | None, name: str) -> Array:
    if isinstance(weights, str):
        if weights not in table:
            raise FormulaError(
                f"{name}={weights!r} is not a column. {nearest_column(weights, table.names)}"
            )
        name, variable = weights, table.variable(weights)
    elif np.ndim(weights) != 1:
        raise ValueError(f"{name} must be the name of a column, or one number for each row.")
    else:
        table.check_rows(name, weights)
        variable = as_variable(weights, name)
    if variable.kind not in ("number", "logical"):
        raise ValueError(f"'{name}' must hold numbers to serve as weights. Convert it first.")
    return variable.take(positions).floats().copy()
