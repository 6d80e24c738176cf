"""The caller's table, held so that a later edit of it cannot silently change a result."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from invreg.core.arrays import Array
from invreg.core.checksum import Guard, checksum
from invreg.core.limits import MAX_TABLE_COLUMNS
from invreg.tables.conversion import column_names
from invreg.tables.errors import FormulaError, listing
from invreg.tables.variables import Variable, as_variable

COPY_LIMIT = 2_000_000
"""Up to this many cells, the columns in use are copied. Beyond it they are guarded by checksums."""


class Table:
    """Named columns of equal length, each read on first use.

    `matrices` gives the names of the columns of those entries that are two-dimensional. Such a
    column can be asked for by its own name too. A `transient` table is used once, straight away,
    and so needs neither copies nor guards. A `whole` table has all the user's rows, in order.
    """

    def __init__(
        self,
        source: Any,
        labels: Sequence[Hashable],
        nrows: int,
        index: Any = None,
        matrices: dict[str, tuple[str, ...]] | None = None,
        transient: bool = False,
        whole: bool = False,
    ) -> None:
        self.whole = whole
        self.derived: dict[str, Any] = {}
        """How the columns that a formula added were made."""
        self.timing: tuple[str, ...] = ()
        """The columns of the times that order the rows, and then of the series, if any."""
        self._spot_check: Any = None
        """Of a large table, a few rows as they were given."""
        self.fitted = False
        """Whether the caller has had the chance to edit the columns that are not yet read."""
        self.source, self.nrows, self._index, self.transient = source, nrows, index, transient
        self.labels = {str(label): label for label in labels}
        self.repeated = set()
        if len(self.labels) < len(labels):
            self.repeated = {name for name, n in Counter(map(str, labels)).items() if n > 1}
        self.matrices = matrices or {}
        self.borrow = nrows * (len(labels) + sum(map(len, self.matrices.values()))) > COPY_LIMIT
        self.variables: dict[str, Variable] = {}
        self.guards: dict[str, Guard] = {}
        self._finite: set[str] = set()
        self._within = {
            name: (key, at) for key, names in self.matrices.items() for at, name in enumerate(names)
        }

    @staticmethod
    def of(data: Any, transient: bool = False) -> "Table":
        """Wrap a pandas, Polars or Arrow table, a structured array, or a dict of columns."""
        if isinstance(data, pd.Series):
            data = data.to_frame().T.infer_objects()
        elif isinstance(data, np.ndarray) and data.dtype.names:
            data = pd.DataFrame(data)
        index = None
        if isinstance(data, pd.DataFrame):
            labels, nrows, index = data.columns.tolist(), len(data), data.index
        elif isinstance(data, Mapping):
            labels = list(data)
            nrows, index = common_rows({k: v for k, v in data.items() if np.ndim(v)} or {"": [0]})
            data = {k: v if np.ndim(v) else [v] * nrows for k, v in data.items()}
        elif hasattr(data, "to_pandas") and hasattr(data, "columns"):
            labels, nrows = column_names(data), len(data)
        else:
            raise TypeError(
                "The data must be a pandas, Polars, Arrow or Dask table, or a dict of columns, "
                f"not {type(data).__name__}."
            )
        # A Dask frame comes here without its rows.
        table = Table(data, labels, nrows, index, transient=transient, whole=nrows > 0)
        if not transient:
            table._detach()
        return table

    def _detach(self) -> None:
        """Copy a small table. Of a large one keep a few rows, which show if it is sorted later."""
        source = self.source
        if isinstance(source, pd.DataFrame):
            self.source = source.copy(deep=not self.borrow)
            self._spot_check = _few_rows(source) if self.borrow else None
        elif not isinstance(source, dict):
            self.source = copy(source)
        elif self.borrow:
            self._spot_check = {key: _few_rows(column) for key, column in source.items()}
        else:
            self.source = {key: copy(column) for key, column in source.items()}

    @property
    def index(self) -> pd.Index:
        return pd.RangeIndex(self.nrows) if self._index is None else self._index

    @property
    def names(self) -> list[str]:
        """The columns that a formula can name."""
        return [name for name in self.labels if name not in self.matrices] + list(self._within)

    def __contains__(self, name: str) -> bool:
        return name in self.labels or name in self.variables or name in self._within

    def name_of(self, vector: Any) -> str | None:
        """Return the name of the column that a vector is, if it is one."""
        if vector is None or isinstance(vector, str):
            return None
        unnamed = () if isinstance(self.source, pd.DataFrame) else self.labels
        for name in [str(vector.name)] if hasattr(vector, "name") else unnamed:
            column = self.source[self.labels[name]] if name in self.labels else None
            if type(column) is type(vector) and _equal(column, vector):
                return name
        return None

    def variable(self, name: str) -> Variable:
        """Return a column, with all its rows."""
        if name not in self.variables:
            if name in self.repeated:
                raise FormulaError(f"The data has several columns named '{name}'. Rename them.")
            if name in self.labels:
                label = self.labels[name]
                if self.fitted and self._spot_check is not None:
                    now = _few_rows(self.source[label])
                    if not _equal(now, self._spot_check[label]):
                        raise RuntimeError(f"'{name}' was changed after the fit. Fit again.")
                self.add(name, self.source[label])
            else:
                key, at = self._within[name]
                self.variables[name] = Variable("number", self.variable(key).values[:, at])
                if key in self.guards:
                    self.guards[name] = self.guards[key]
        return self.variables[name]

    def add(self, name: str, column: Any) -> None:
        """Take in a column, by copying it or by recording its checksum."""
        variable = column if isinstance(column, Variable) else as_variable(column, name)
        if variable.kind == "number":
            if self.borrow:
                digest, finite = checksum(variable.values)
                if not self.transient:
                    self.guards[name] = Guard(name, variable.values, digest)
            else:
                variable = replace(variable, values=variable.values.copy(order="K"))
                finite = bool(np.isfinite(variable.values).all())
            if finite and variable.gaps is None:
                self._finite.add(name)
        self.variables[name] = variable

    def read(self, name: str, positions: Array | None) -> Variable:
        """Return some rows of a column, after checking that it has not been edited."""
        variable = self.variable(name)
        if name in self.guards:
            self.guards[name].check()
        return variable.take(positions)

    def faults(self, name: str) -> tuple[Array, Array]:
        """Return the positions of a column's missing values, and of its infinite ones."""
        variable = self.variable(name)
        none = np.empty(0, dtype=np.intp)
        if name in self._finite:
            return none, none
        if variable.kind != "number" or variable.gaps is not None:
            return np.flatnonzero(variable.missing()), none
        finite = np.isfinite(variable.values)
        bad = np.flatnonzero(~(finite.all(axis=1) if finite.ndim == 2 else finite))
        missing = variable.take(bad).missing()
        return bad[missing], bad[~missing]

    def culprit(self, name: str, position: int) -> str:
        """Name the column that is not finite in a row, looking inside a matrix."""
        if name not in self.matrices:
            return name
        return self.matrices[name][int(np.isfinite(self.variable(name).values[position]).argmin())]

    def check_rows(self, name: str, column: Any) -> None:
        """Refuse a column from outside the table that does not line up with it."""
        if not self.nrows and len(column):
            raise FormulaError(
                f"'{name}' has a value for each row, so make it a column of the data."
            )
        common_rows({"the data": self._rows, name: column})

    def join(self, name: str, other: "Table") -> None:
        """Take in the columns of another table, which has the same rows."""
        _, self._index = common_rows({"the data": self._rows, name: other._rows})
        self.matrices |= other.matrices
        for column, label in other.labels.items():
            self.add(column, other.source[label])

    @property
    def _rows(self) -> Any:
        """Something of this length, with the index if there is one."""
        return range(self.nrows) if self._index is None else pd.DataFrame(index=self._index)

    def describe_rows(self, positions: Array) -> str:
        """Name some rows by their labels."""
        labels = self.index[positions[:5]].tolist()
        more = f" and {len(positions) - 5:,} more" if len(positions) > 5 else ""
        return f"row{'s' * (len(positions) > 1)} {listing(labels)}{more}"


def _few_rows(values: Any) -> Any:
    """Copy at most 64 evenly spaced rows of a table or a column."""
    return deepcopy(getattr(values, "iloc", values)[:: len(values) // 64 + 1])


def _equal(first: Any, second: Any) -> bool:
    if not hasattr(first, "equals"):
        first, second = pd.DataFrame(first), pd.DataFrame(second)
    return bool(first.equals(second))


class Unindexed(pd.DataFrame):  # type: ignore[misc]
    """Columns that came as arrays, and so are matched with others by position."""


def check_width(ncols: int) -> None:
    """Refuse to read a very wide table a column at a time."""
    if ncols > MAX_TABLE_COLUMNS:
        raise FormulaError(
            f"The table has {ncols:,} columns, and the limit for using all of them is "
            f"{MAX_TABLE_COLUMNS:,}. Pass the predictors as an array, with .to_numpy()."
        )


def common_rows(columns: Mapping[Any, Any]) -> tuple[int, Any]:
    """Return the length that the columns share, and the index of those that have one."""
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        counts = ", ".join(f"{name} has {length:,}" for name, length in list(lengths.items())[:8])
        raise ValueError(f"The numbers of rows differ: {counts}. Give each a value for every row.")
    first, index = None, None
    for name, column in columns.items():
        if isinstance(column, pd.Series | pd.DataFrame) and not isinstance(column, Unindexed):
            if index is None:
                first, index = name, column.index
            elif not column.index.equals(index):
                raise ValueError(
                    f"The indexes of {first} and {name} differ, so their rows cannot be matched. "
                    "Align them with .reindex(), or pass .to_numpy() to match them by position."
                )
    return next(iter(lengths.values()), 0), index
