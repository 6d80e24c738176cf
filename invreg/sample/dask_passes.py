"""Passes over the partitions of a Dask frame, each checked against the passes before it."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np
import pandas as pd

from invreg.core.arrays import Array
from invreg.core.checksum import paired_checksums
from invreg.core.extras import require
from invreg.core.rows import merge_pairwise
from invreg.core.tally import Tally
from invreg.tables.selection import Selection, drop_incomplete, select_rows
from invreg.tables.table import Table
from invreg.tables.variables import Variable

T = TypeVar("T")
_Visit = Callable[[Table, Selection], T]

_SPECIMEN_ROWS = 256


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__") and hasattr(type(data), "map_partitions")


def empty_frame(data: Any) -> Any:
    """Return a pandas object with the columns and dtypes of a Dask one, and no rows."""
    return require("dask.dataframe.utils", "dask").make_meta(data)


def lists_names(vector: Any) -> bool:
    """Whether an option is a few columns' names, rather than a label for each row."""
    few = isinstance(vector, list | tuple) and 0 < len(vector) < 9
    return few and all(isinstance(name, str) for name in vector)


def dask_subset(frame: Any, subset: Any, vectors: Mapping[str, Any]) -> Any:
    """Apply `subset`, and refuse what has a value for each row but lies outside the frame."""
    for name, vector in vectors.items():
        if not (vector is None or isinstance(vector, str) or lists_names(vector)):
            raise TypeError(f"With a Dask frame, {name}= must be the name of one of its columns.")
    if subset is None:
        return frame
    if not is_dask(subset) or subset.dtype.kind != "b":
        raise TypeError("With a Dask frame, subset must be a Dask mask, such as data['x'] > 0.")
    return frame[subset]


def _submit(function: Callable[..., Any], *tasks: Any) -> Any:
    """Add a step to the graph, without letting Dask look inside the function."""
    return require("dask", "dask").delayed(function, traverse=False)(*tasks)


def compute(tasks: Sequence[Any]) -> list[Any]:
    """Run tasks on whichever scheduler the user has set."""
    return list(require("dask", "dask").compute(*tasks))


@dataclass(frozen=True, eq=False)
class _Step:
    """A function for `map_partitions`, which would otherwise pickle it to give it a name."""

    function: Callable[[Any], Any]
    token: str = field(default_factory=lambda: uuid4().hex)

    def __call__(self, partition: Any) -> Any:
        return self.function(partition)

    def __dask_tokenize__(self) -> str:
        return self.token


@dataclass(frozen=True)
class _Receipt:
    """What a partition held: its counts, and a checksum of each column that was read."""

    nrows: int
    nobs: int
    n_missing: int
    n_zero_weight: int
    checksums: tuple[int, ...]
    missing_in: Counter[str]


@dataclass(frozen=True, eq=False)
class Reader:
    """Chooses the rows of one partition. This is what the workers are sent."""

    names: tuple[str, ...]
    """The columns in which a missing value drops the row."""
    weights: str | None
    missing: str
    counts: str | None

    @property
    def columns(self) -> list[str]:
        return [*self.names, *(name for name in (self.weights, self.counts) if name is not None)]

    def select(self, partition: Any) -> tuple[Table, Selection]:
        table = Table.of(partition, transient=True)
        selection = select_rows(table, None, self.weights, self.missing, self.counts)
        return table, drop_incomplete(table, selection, self.names, self.missing)

    def receipt(self, table: Table, selection: Selection) -> _Receipt:
        nrows = selection.count(table)
        columns = (as_bits(table.variable(name)) for name in self.columns)
        return _Receipt(
            nrows,
            nrows if selection.counts is None else int(selection.counts.sum()),
            selection.n_missing,
            selection.n_zero_weight,
            tuple(paired_checksums(columns, selection.positions)),
            selection.missing_in,
        )

    def visit(self, function: _Visit[T], partition: Any) -> tuple[list[T], list[_Receipt]]:
        """Apply a function, unless no rows are in use."""
        rows = self.select(partition)
        receipt = self.receipt(*rows)
        return [function(*rows)] if receipt.nrows else [], [receipt]

    def revisit(self, function: _Visit[T], expected: _Receipt, partition: Any) -> T:
        rows = self.select(partition)
        if self.receipt(*rows) != expected:
            raise _changed()
        return function(*rows)

    def specimen(self, partition: Any) -> tuple[Any, _Receipt]:
        """Return a few of the rows in use, evenly spaced."""
        table, selection = self.select(partition)
        receipt = self.receipt(table, selection)
        rows = np.arange(0, receipt.nrows, receipt.nrows // _SPECIMEN_ROWS + 1)
        return partition.take(selection.locate(rows)), receipt


def as_bits(variable: Variable) -> Array:
    """Return 8 bytes a row that do not depend on the dtype or the categories of a partition."""
    if variable.levels is not None:
        labels = np.array([*map(str, variable.levels), ""], dtype=object)
        return np.asarray(pd.util.hash_array(labels)[variable.values])
    if variable.kind == "number":
        return variable.floats()
    return np.asarray(getattr(variable.values, "asi8", np.zeros(len(variable.values))))


def _changed() -> RuntimeError:
    return RuntimeError(
        "The Dask frame no longer holds the rows that the model was built on. If its files have "
        "changed, fit again; if it is drawn at random, persist it first."
    )


def _merge_visits(merge: Callable[[T, T], T], *visits: tuple[list[T], list[_Receipt]]) -> Any:
    results, receipts = (list(chain(*own)) for own in zip(*visits, strict=True))
    return results and [merge_pairwise(results, merge)], receipts


class Partitions:
    """The rows in use of a Dask frame, with a specimen of them for the driver.

    A narrow pass reads only the columns that it needs, and those known to have missing values.
    Dask may then divide the rows differently, so passes are compared by their totals. With `guess`,
    narrow passes start at once, and take the first partition's word for which columns those are.
    """

    def __init__(self, frame: Any, reader: Reader, guess: bool = False) -> None:
        self.frame, self.reader = frame, reader
        self.counts: tuple[int, ...] = ()
        """The numbers of rows in use, of cases, and of cases dropped as missing and by weight."""
        self.missing_in: dict[str, int] = {}
        """How many cases lack each of the columns read so far, if any do."""
        self.tallies: dict[str, Tally] = {}
        """Thinned tallies of some columns, made ahead of need."""
        self._checksums: dict[str, int] = {}
        self._receipts: list[_Receipt] = []
        self._guess, self._projects = guess, True
        self._parts = list(self._columns(reader).to_delayed())
        self.specimen = self._find_specimen()

    def _columns(self, reader: Reader) -> Any:
        wanted = set(reader.columns)
        return self.frame[[c for c in self.frame.columns if str(c) in wanted]]

    def _visits(self, reader: Reader, function: _Visit[T] | Sequence[_Visit[T]]) -> list[Any]:
        """Return a task for each partition."""
        if not isinstance(function, Sequence):
            # Dask fuses this with the reading, so that no partition is stored or moved.
            step = _Step(partial(reader.visit, function))
            options = {"meta": (None, object), "enforce_metadata": False}
            tasks = list(self._columns(reader).map_partitions(step, **options).to_delayed())
            if reader is not self.reader or len(tasks) == len(self._parts):
                return tasks
            function = [function] * len(self._parts)
        pairs = zip(function, self._parts, strict=True)
        return [_submit(partial(reader.visit, own), part) for own, part in pairs]

    def _find_specimen(self) -> Any:
        start, n_missing, n_zero_weight = 0, 0, 0
        while parts := self._parts[start : 2 * start + 1]:
            for rows, receipt in compute([_submit(self.reader.specimen, part) for part in parts]):
                self.missing_in |= receipt.missing_in
                if receipt.nrows:
                    return rows
                n_missing += receipt.n_missing
                n_zero_weight += receipt.n_zero_weight
            start += len(parts)
        raise ValueError(
            f"No rows are left to fit: {n_missing:,} have missing values, and "
            f"{n_zero_weight:,} have zero weight."
        )

    @property
    def receipts(self) -> list[_Receipt]:
        """One for each partition, from the first pass over all the columns."""
        if not self._receipts:
            self.reduce(_nothing, _nothing)
        return self._receipts

    def reduce(
        self,
        function: _Visit[T] | Sequence[_Visit[T]],
        merge: Callable[[T, T], T],
        names: Collection[str] | None = None,
    ) -> T:
        """Apply a function (or each its own) to the partitions, and merge the results in order.

        With `names`, it needs only those columns.
        """
        reader = self.reader
        if names is not None and self._projects and (self._guess or self._receipts):
            needed = {reader.names[0], *names, *self.missing_in}
            if len(narrow := tuple(n for n in reader.names if n in needed)) < len(reader.names):
                reader = replace(reader, names=narrow)
        tasks = self._visits(reader, function)
        # What a narrow pass finds is small, so a worker can hold many such results at once.
        join, step = partial(_merge_visits, merge), 2 if names is None else 8
        while len(tasks) > 1:
            tasks = [_submit(join, *tasks[at : at + step]) for at in range(0, len(tasks), step)]
        results, receipts = compute(tasks)[0]
        if self._agrees(reader, receipts) and results:
            if reader is self.reader:
                self._receipts = receipts
            result: T = results[0]
            return result
        if reader is self.reader:
            raise _changed()
        self._projects = False  # Some frames give other rows when they are asked for fewer columns.
        return self.reduce(function, merge)

    def _agrees(self, reader: Reader, receipts: list[_Receipt]) -> bool:
        each = ((r.nrows, r.nobs, r.n_missing, r.n_zero_weight) for r in receipts)
        counts = tuple(map(sum, zip(*each, strict=True)))
        sums = (sum(own) % 2**64 for own in zip(*(r.checksums for r in receipts), strict=True))
        checksums = dict(zip(reader.columns, sums, strict=True))
        same = all(self._checksums.get(name, own) == own for name, own in checksums.items())
        if not same or self.counts not in ((), counts):
            return False
        self.counts = counts
        self._checksums |= checksums
        self.missing_in |= sum((receipt.missing_in for receipt in receipts), Counter())
        return True

    def tasks(self, function: _Visit[Any]) -> list[Any]:
        """Return a task, not yet run, for each partition that has rows in use."""
        pairs = zip(self._parts, self.receipts, strict=True)
        return [_submit(partial(self.reader.revisit, function, r), p) for p, r in pairs if r.nrows]


def _nothing(*_: Any) -> None:
    pass
