"""A sample whose rows stay in the partitions of a Dask frame. Each runs the in-memory code."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from operator import itemgetter, methodcaller
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from invreg.core.arrays import Array
from invreg.core.cases import Cases
from invreg.core.checksum import row_hashes
from invreg.core.columns import Columns
from invreg.core.errors import NotAvailable
from invreg.core.extras import require
from invreg.core.limits import MAX_SUMMARISED
from invreg.core.refining import Cells, Request, Sorted
from invreg.core.row_sample import sample_rows
from invreg.core.rows import Block, LocalRows, Rows, add
from invreg.core.saving import saved
from invreg.core.tally import Tally
from invreg.formula.design import Side
from invreg.formula.expression import Expression
from invreg.formula.factor import not_by_row
from invreg.sample.dask_cases import Learner, consult
from invreg.sample.dask_passes import Partitions, Reader, as_bits, compute, empty_frame
from invreg.sample.design import Design, Terms, Written, rewritten_sides, term_variables
from invreg.sample.learning import Training, build_side
from invreg.sample.local import LocalSample, RowFunction, Sample
from invreg.tables.errors import FormulaError, listing
from invreg.tables.labels import Labels, label_rows, no_rows
from invreg.tables.selection import Selection, WeightSummary, select_rows
from invreg.tables.table import Table
from invreg.tables.variables import concatenate

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class _View:
    """Makes a sample of the rows of one partition."""

    design: Design
    given: WeightSummary

    def __call__(
        self, function: Callable[..., T], table: Table, selection: Selection, *more: Any
    ) -> T:
        return function(LocalSample(self.design, table, selection, None, self.given), *more)


def read_dask(
    frame: Any,
    sides: Mapping[str, Terms | Side],
    reader: Reader,
    provisional: bool = False,
) -> "DaskSample":
    """Learn the sides from the rows that are complete in their columns, and in the reader's.

    A `provisional` sample spares the pass that would only look for missing values.
    """
    select_rows(Table.of(empty_frame(frame)), None, reader.weights, reader.missing, reader.counts)
    reader = replace(reader, names=tuple(dict.fromkeys([*reader.names, *_variables(sides)])))

    def read(guess: bool) -> DaskSample:
        partitions = Partitions(frame, reader, guess)
        # A response is usually sliced next, and this spares that its first pass.
        ahead = _variables({k: v for k, v in sides.items() if k == "response" and provisional})[:1]
        design, found = _learn(partitions, sides, _weigh, partial(_tally_columns, ahead))
        given, partitions.tallies = found
        return DaskSample(partitions, _View(design, given))

    if provisional:
        # The fault may lie in a row that another column would have dropped.
        with suppress(ValueError, RuntimeError):
            sample = read(True)
            sample.provisional, sample.read_again = True, partial(read, False)
            return sample
    return read(False)


def _variables(sides: Mapping[str, Terms | Side]) -> list[str]:
    each = (s.variables if isinstance(s, Side) else term_variables([s]) for s in sides.values())
    return [name for names in each for name in names]


def _learn(
    partitions: Partitions, sides: Mapping[str, Terms | Side], *others: Learner
) -> tuple[Design, list[Any]]:
    """Learn the sides that are new, and in the same passes what `others` ask."""
    fresh = {name: terms for name, terms in sides.items() if not isinstance(terms, Side)}
    every = [(name, term) for name, terms in fresh.items() for term in terms]
    keys = list({(name, expression): 0 for name, term in every for expression in term})
    bend = partial(_bending, [term for _, term in every])
    learners: list[Any] = [bend, *(partial(_learn_factor, *key) for key in keys), *others]
    bending, *results = consult(partitions, learners, partial(_with_rows, partitions))
    factors: dict[str, dict[Expression, Any]] = {name: {} for name in fresh}
    for (name, expression), result in zip(keys, results, strict=False):
        factors[name][expression] = result
    learned: dict[str, Any] = dict(sides)
    for name, terms in fresh.items():
        learn = factors[name].__getitem__
        learned[name] = build_side(name, terms, Table({}, [], 0), learn, bending)
    return Design(learned), results[len(keys) :]


def _bending(terms: Terms, table: Table, selection: Selection, cases: Cases) -> set[str]:
    return Training(table, selection, cases).bending(terms)


def _learn_factor(
    side: str, expression: Expression, table: Table, selection: Selection, cases: Cases
) -> Any:
    factor, contrast = Training(table, selection, cases).learn(side, expression)
    if factor.digest is not None:
        raise not_by_row(expression)
    return factor, contrast


def _tally_columns(names: list[str], table: Table, selection: Selection, cases: Cases) -> Any:
    columns = {name: table.read(name, selection.positions) for name in names}
    return {
        k: cases.sorted(v.values, itemgetter(0)) for k, v in columns.items() if v.kind == "number"
    }


def _weigh(table: Table, selection: Selection, cases: Cases) -> WeightSummary:
    return cases.total(partial(WeightSummary.of, selection))


def _raw_rows(names: Sequence[str], sample: LocalSample) -> LocalRows:
    """The columns of the data as numbers, which tell unequal rows apart."""
    bits = (as_bits(sample.read(name)).astype(float) for name in names)
    return sample.as_rows(Columns.join([*map(Columns.of, bits)]))


def _hashes(names: Sequence[str], table: Table, selection: Selection) -> Array:
    return row_hashes(as_bits(table.read(name, selection.positions)) for name in names)


def _extract(
    names: Sequence[str], wanted: Array | None, table: Table, selection: Selection
) -> list[Any]:
    """Copy the rows in use, which frees the partition; or one row for each of some hashes."""
    rows = np.arange(selection.count(table))
    if wanted is not None:
        hashes = pd.Index(_hashes(names, table, selection))
        rows = rows[hashes.isin(wanted)]
        rows = rows[~hashes[rows].duplicated()]
    taken = selection.take(rows)
    return [([table.read(name, taken.positions) for name in names], taken.weights, taken.counts)]


def _gather(
    partitions: Partitions, names: Sequence[str], wanted: Array | None = None
) -> tuple[Table, Selection]:
    """Bring some columns to the driver, as `_extract` copies them."""
    extracts = partitions.reduce(partial(_extract, names, wanted), add, names)
    parts, *labels = zip(*extracts, strict=True)
    columns = list(map(concatenate, zip(*parts, strict=True), names))
    weights, counts = (None if own[0] is None else np.concatenate(own) for own in labels)
    variables = dict(zip(names, columns, strict=True))
    table = _GatheredTable(variables, names, len(columns[0].values), transient=True)
    return table, Selection(None, weights, counts=counts)


class _GatheredTable(Table):
    def describe_rows(self, positions: Array) -> str:
        return super().describe_rows(positions) + " (counting the complete rows from 0)"


def _with_rows(partitions: Partitions, learn: Learner, names: list[str]) -> Any:
    """Any function may summarise a column, as ``x.median()`` does, so it is shown every row."""
    if (nrows := sum(receipt.nrows for receipt in partitions.receipts)) > MAX_SUMMARISED:
        raise FormulaError(
            f"A term summarises {listing(names)}, which on Dask is limited to {MAX_SUMMARISED:,} "
            f"rows, and there are {nrows:,}. Write the number itself, or use center or standardize."
        )
    table, selection = _gather(partitions, names)
    return learn(table, selection, Cases(selection.counts))


def _not_on_dask(purpose: str) -> NotAvailable:
    return NotAvailable(
        f"{purpose} needs all the rows in memory, and cannot run on a Dask frame. Fit on "
        "data.compute() if that fits, or on data.sample(frac=...).compute()."
    )


@saved("sample on dask")
class DaskSample(Sample):
    """A sample on Dask. It is saved without its rows."""

    read_again: Callable[[], "DaskSample"]

    def __init__(self, partitions: Partitions, view: _View) -> None:
        nrows, *cases = partitions.counts
        weights, missing_in = self._of_weights(view.given), partitions.missing_in
        super().__init__(view.design, cases, nrows=nrows, missing_in=missing_in, **weights)
        self.partitions, self.view = partitions, view
        self._thinned: dict[int, LocalSample] = {}

    def confirm(self, make: Callable[[Sample], T]) -> T:
        if not self.provisional:
            return make(self)
        with suppress(ValueError, RuntimeError):
            model, _ = make(self), self.partitions.receipts
            self.provisional = False
            return model
        return make(self.read_again())

    def local(self, purpose: str) -> LocalSample:
        raise _not_on_dask(purpose)

    def require_rows(self, purpose: str) -> None:
        pass

    def on_specimen(self, function: Callable[[LocalSample], T]) -> tuple[T, list[str]]:
        """Apply a function to a few rows. Return its result, and the columns that it read."""
        table, selection = self.partitions.reader.select(self.partitions.specimen)
        table.variables.clear()
        return self.view(function, table, selection), list(table.variables)

    def summarise(self, learn: Callable[[LocalSample, Cases], T], purpose: str) -> T:
        with_rows = partial(_with_rows, self.partitions)
        result: T = consult(self.partitions, [partial(self.view, learn)], with_rows)[0]
        return result

    def sorted(self, cells: Callable[[LocalSample], Cells], purpose: str) -> Sorted:
        names = self.on_specimen(cells)[1]

        def gather(request: Request) -> list[Tally]:
            tally = partial(self.view, partial(_tally, cells, request))
            return self.partitions.reduce(tally, request.merge, names)

        return Sorted(gather(Request()), gather)

    def rows(self, build: Callable[[LocalSample], LocalRows], purpose: str) -> Rows:
        return DaskRows(self, build)

    def thin(self, limit: int, purpose: str) -> LocalSample:
        if self.nrows <= limit:
            return LocalSample(self.design, *_gather(self.partitions, self.partitions.reader.names))
        if limit not in self._thinned:
            # The sampler gives numbers alone, so one more pass fetches the rows that have them.
            names = list(dict.fromkeys(self.partitions.reader.columns))
            drawn = sample_rows(self.rows(partial(_raw_rows, names), purpose), limit)
            wanted = row_hashes(drawn.values.T)
            table, found = _gather(self.partitions, names, wanted)
            hashes, firsts = np.unique(_hashes(names, table, found), return_index=True)
            cases = replace(found, counts=None).take(firsts[hashes.searchsorted(wanted)])
            self._thinned[limit] = LocalSample(self.design, table, cases)
        return self._thinned[limit]

    def row_label(self, position: int) -> Any:
        for at, receipt in enumerate(r for r in self.partitions.receipts if r.nrows):
            if position < receipt.nrows:
                label = partial(self.view, methodcaller("row_label", position))
                return compute([self.partitions.tasks(label)[at]])[0]
            position -= receipt.nrows
        raise IndexError(position)

    def map_own(self, function: RowFunction, labels: Labels, dtype: Any = float) -> Any:
        tasks = self.partitions.tasks(partial(self.view, partial(_label_own, function, labels)))
        meta = no_rows(labels, dtype, empty_frame(self.partitions.frame).index)
        return require("dask.dataframe", "dask").from_delayed(tasks, meta, verify_meta=False)

    def rewrite(
        self,
        sides: Mapping[str, Written | None],
        purpose: str,
        caller: Mapping[str, Any] | None = None,
    ) -> Sample:
        frame, reader = self.partitions.frame, self.partitions.reader
        merged = rewritten_sides(self.design, Table.of(empty_frame(frame)), sides, caller)
        if set(_variables(merged)) <= set(reader.names):
            view = replace(self.view, design=_learn(self.partitions, merged)[0])
            return DaskSample(self.partitions, view)
        sample = read_dask(frame, merged, reader)
        if sample.nrows != self.nrows:
            raise ValueError(
                f"{purpose} needs columns that are missing in {self.nrows - sample.nrows:,} of the "
                "rows that the fit used. Drop those rows from the data and fit again."
            )
        return sample

    _from_state = Sample


def _tally(cells: Callable[[LocalSample], Cells], request: Request, sample: LocalSample) -> Any:
    return request.tally(cells(sample))


def _label_own(function: RowFunction, labels: Labels, sample: LocalSample) -> Any:
    return label_rows(function(sample), labels, sample.index)


class DaskRows(Rows):
    """A model's rows, built afresh from each partition in every pass."""

    def __init__(self, sample: DaskSample, build: Callable[[LocalSample], LocalRows]) -> None:
        self._sample, self._build = sample, build
        self._specimen = sample.on_specimen(build)[0]
        self.nobs = sample.nobs
        self.n_clusters, self.n_crossed = sample.n_clusters, sample.n_crossed
        self.n_cells, self.counted = self._specimen.n_cells, sample.counted

    def __getstate__(self) -> dict[str, Any]:
        """A function that is sent to the workers may refer to these rows for their sizes."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def specimen(self) -> LocalRows:
        return self._specimen

    @property
    def resolution(self) -> Array:
        return self._specimen.resolution

    def centre(self) -> Array:
        return self._specimen.centre()

    def reduce(
        self,
        function: Callable[[Block], T],
        merge: Callable[[T, T], T] = add,
        origin: Array | None = None,
        width: int = 0,
    ) -> T:
        reduce: Callable[[LocalRows], T] = methodcaller("reduce", function, merge, origin, width)
        return self._sample.partitions.reduce(self._visit(reduce), merge)

    def reduce_runs(self, function: Callable[[int, LocalRows], T]) -> T:
        partitions = self._sample.partitions
        firsts = accumulate((receipt.nobs for receipt in partitions.receipts[:-1]), initial=0)
        visits = [self._visit(partial(function, first)) for first in firsts]
        total: T = partitions.reduce(visits, add)
        return total

    def _visit(self, function: Callable[[LocalRows], T]) -> Callable[[Table, Selection], T]:
        return partial(self._sample.view, partial(_on_rows, self._build, function))

    def local(self, purpose: str) -> LocalRows:
        raise _not_on_dask(purpose)


def _on_rows(
    build: Callable[[LocalSample], LocalRows],
    function: Callable[[LocalRows], T],
    sample: LocalSample,
) -> T:
    return function(build(sample))
