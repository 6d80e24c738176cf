"""The rows that a model uses, with each side of its formula evaluated on them."""

from collections import Counter
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from invreg.core.arrays import Array, read_only
from invreg.core.cases import Cases
from invreg.core.checksum import Guard
from invreg.core.columns import Columns, Piece
from invreg.core.errors import NotAvailable
from invreg.core.limits import MAX_COLUMNS
from invreg.core.refining import Cells, Sorted
from invreg.core.rows import LocalRows, Rows
from invreg.core.saving import saved
from invreg.core.tally import sort
from invreg.formula.design import Side
from invreg.formula.factor import Factor
from invreg.formula.marks import mark_curves
from invreg.formula.survival import status
from invreg.formula.transform import as_numbers
from invreg.sample.census import Census
from invreg.sample.design import CLUSTERS, IDENTIFIERS, Design, Terms, Written, rewritten_sides
from invreg.sample.estimability import Family, cross_product, families, null_vector
from invreg.sample.learning import Training, bare_numbers, build_side
from invreg.tables.errors import FormulaError
from invreg.tables.labels import Labels, label_rows
from invreg.tables.selection import (
    Selection,
    WeightSummary,
    drop_incomplete,
    no_rows_error,
    select_rows,
)
from invreg.tables.table import Table
from invreg.tables.variables import Variable, as_variable

T = TypeVar("T")
RowFunction = Callable[["LocalSample"], Array]


class Sample(Census):
    """What every model knows of its data, whether the rows are in memory, on Dask, or removed.

    This class is the last of those. Its subclasses have rows.
    """

    provisional = False
    """Whether the rows in use were told from some of the columns, with a full pass to come."""

    def __init__(
        self, *args: Any, null_vectors: dict[str, list[Array | None]] | None = None, **census: Any
    ) -> None:
        super().__init__(*args, **census)
        self._null_vectors = null_vectors or {}

    def local(self, purpose: str) -> "LocalSample":
        """Return the rows in memory, or raise an error that says that `purpose` needs them."""
        raise NotAvailable(
            f"{purpose} needs the training rows, which were removed from these results. Fit "
            "again, and keep the data. Tests of dimension and predict_response outlive "
            "remove_data() if they are called once before it."
        )

    def require_rows(self, purpose: str) -> None:
        """Raise an error that says that `purpose` needs the rows, if they were removed."""
        self.local(purpose)

    def confirm(self, make: Callable[["Sample"], T]) -> T:
        """Return a model of these rows, or of the right ones if they were `provisional`."""
        return make(self)

    def summarise(self, learn: Callable[["LocalSample", Cases], T], purpose: str) -> T:
        """Return what ``learn(rows, cases)`` finds out about all the cases, through `Cases` alone.

        On Dask it is sent to the workers, so it must not hold the model.
        """
        sample = self.local(purpose)
        return learn(sample, Cases(sample.counts))

    def sorted(self, cells: Callable[["LocalSample"], Cells], purpose: str) -> Sorted:
        """Sort the columns that `cells` makes of the rows. It too is sent to the workers."""
        return Sorted([sort(*cell) for cell in cells(self.local(purpose))])

    def distinct(self, side: str, limit: int, purpose: str) -> list[Array]:
        """For each of ``values(side)``, its distinct values, or over `limit` with both extremes."""
        return self.summarise(partial(_distinct, side, limit), purpose)

    @cached_property
    def effective_size(self) -> float:
        """Kish's number of equally weighted cases that are worth as much as these."""
        if not self.weighted:
            return self.nobs
        return self.nobs**2 / self.summarise(_squared_weights, "The effective number of rows")

    def rows(self, build: Callable[["LocalSample"], LocalRows], purpose: str) -> Rows:
        """Return the rows that `build` makes of the sample, or on Dask of each partition."""
        return build(self.local(purpose))

    def thin(self, limit: int, purpose: str) -> "LocalSample":
        """Return all the rows if they are in memory or few, or else a sample of `limit` cases."""
        return self.local(purpose)

    def row_label(self, position: int) -> Any:
        """Return the label of one of the rows used."""
        return self.local("Naming a row").index[[position]].tolist()[0]

    def map_own(self, function: RowFunction, labels: Labels, dtype: Any = float) -> Any:
        """Apply a function to the rows used, and label its result. On Dask this is lazy."""
        own = self.local("A result for each training row")
        return label_rows(function(own), labels, own.index)

    def rewrite(
        self,
        sides: Mapping[str, Written | None],
        purpose: str,
        caller: Mapping[str, Any] | None = None,
    ) -> "Sample":
        """Return the same rows with some sides added, replaced, or (by None) removed."""
        return self.local(purpose).rewrite(sides, purpose, caller)

    def resampled(self, rows: Any, weights: Any, purpose: str, counts: Any = None) -> "LocalSample":
        """Return some of the rows used, by position or mask, with new weights or counts if given.

        Columns and knots stay as they are, but classes and groups lose the levels that are gone.
        """
        sample = self.local(purpose)
        if rows is not None:
            sample = sample.take(np.arange(self.nrows)[np.asarray(rows)])
        if weights is not None or counts is not None:
            weights = sample.selection.weights if weights is None else np.asarray(weights)
            counts = sample.counts if counts is None else np.asarray(counts)
            chosen = select_rows(Table({}, [], sample.nrows), None, weights, "raise", counts)
            kept = np.arange(sample.nrows) if chosen.positions is None else chosen.positions
            sample = sample.take(kept, chosen.weights, chosen.counts)
        if not sample.nobs:
            raise ValueError(f"{purpose} has no rows left to fit.")
        survival = "response" in self.sides and self.response.kind == "survival"
        if survival and not sample.values("response")[1].values.any():
            raise ValueError(f"{purpose} has only censored rows, and so no events to explain.")
        return sample._without_unused_levels("response", "basis", "groups", *IDENTIFIERS)

    def null_vectors(self, side: str) -> list[Array | None]:
        """For each family of a side, what tells the rows that cannot be estimated, if any."""
        if side not in self._null_vectors:
            # Wide data leaves most rows outside its row space, and relies on a penalty instead.
            wide = len(self.sides[side].names) > min(self.nobs - 1, MAX_COLUMNS)
            count = 0 if wide or type(self) is Sample else len(families(self.sides, side))
            builds = (partial(_family_rows, side, at) for at in range(count))
            grams = (self.rows(build, "Prediction").reduce(cross_product) for build in builds)
            self._null_vectors[side] = list(map(null_vector, grams))
        return self._null_vectors[side]

    def without_data(self) -> "Sample":
        return Sample(**Sample._to_state(self))

    def _to_state(self) -> dict[str, Any]:
        state = super()._to_state()
        return state | {"null_vectors": {k: self.null_vectors(k) for k in state["design"].sides}}


def _distinct(side: str, limit: int, sample: "LocalSample", cases: Cases) -> list[Array]:
    return [cases.distinct(variable.values, limit) for variable in sample.values(side)]


def _squared_weights(sample: "LocalSample", cases: Cases) -> float:
    each = np.divide(np.asarray(sample.weights), 1 if sample.counts is None else sample.counts)
    return float(cases.sums(each**2)[1])


def _family_rows(side: str, at: int, sample: "LocalSample") -> LocalRows:
    return sample.coded_rows(families(sample.sides, side)[at])


saved("sample without rows")(Sample)


@saved("sample")
class LocalSample(Sample):
    """A sample whose rows are in memory."""

    def __init__(
        self,
        design: Design,
        table: Table,
        selection: Selection,
        values: dict[Factor, Variable] | None = None,
        given: WeightSummary | None = None,
    ) -> None:
        """`given` describes the weights of all the model's rows, if these are only some."""
        counts, nrows = selection.counts, selection.count(table)
        nobs = nrows if counts is None else int(counts.sum())
        cases = nobs, selection.n_missing, selection.n_zero_weight
        of_weights = self._of_weights(given or WeightSummary.of(selection))
        super().__init__(design, cases, nrows=nrows, missing_in=selection.missing_in, **of_weights)
        weights = np.asarray(selection.weights) / self.mean_weight if self.weighted else None
        self.counts = None if counts is None or nobs == nrows else read_only(counts)
        """How many cases each row stands for, or None if each is one."""
        if self.counts is not None:
            weights = self.counts * (1.0 if weights is None else weights)
        self.weights = None if weights is None else read_only(weights)
        """Case weights times counts, adding up to `nobs`. None if they are all 1."""
        self.table, self.selection = table, selection
        self._values = values or {}
        self._set: dict[str, Variable] = {}
        """The columns that `with_values` has replaced, in the rows used."""

    @property
    def clusters(self) -> Array | None:
        """Each row's cluster, numbered from 0 over all the model's rows."""
        return self.values("cluster")[0].values if "cluster" in self.sides else None

    @property
    def crossed(self) -> Array | None:
        """With two-way clusters, each row's cluster of the second kind."""
        return self.values("crossed")[0].values if self.n_crossed else None

    @property
    def entry_times(self) -> Array | None:
        """The start of ``Surv(start, stop, event)``, or None for any other response."""
        if not self.response.delayed_entry:
            return None
        return np.asarray(self.value(self.sides["response"].factors[0]).values[:, 0])

    def offsets(self) -> Array:
        """Return each row's offsets, added up, plus the logarithm of its exposure."""
        total = np.zeros(self.nrows)
        for offset in self.values("offset") if "offset" in self.sides else ():
            total += offset.values
        for exposure in self.values("exposure") if "exposure" in self.sides else ():
            if len(empty := np.flatnonzero(exposure.values <= 0)):
                raise ValueError(
                    f"The exposure '{self.sides['exposure'].names[0]}' must be above 0, and is not "
                    f"in {self.describe_rows(empty)}. Drop the rows that had no exposure."
                )
            total += np.log(exposure.floats())
        return total

    def as_rows(
        self,
        columns: Columns,
        strata: Array | None = None,
        slices: Array | None = None,
        n_cells: int = 1,
    ) -> LocalRows:
        """Return some columns as the engine's rows, with their weights, counts and clusters."""
        labels = self.counts, self.clusters, self.n_clusters, self.crossed, self.n_crossed
        return LocalRows(columns, self.weights, strata, slices, n_cells, *labels)

    @staticmethod
    def learn(
        table: Table,
        selection: Selection,
        sides: Mapping[str, Terms | Side],
        like: Design | None = None,
        missing: str = "drop",
        values: Mapping[Factor, Variable] | None = None,
    ) -> "LocalSample":
        """Drop the incomplete rows across all sides, and only then learn from what is left."""
        fresh = [term for terms in sides.values() if not isinstance(terms, Side) for term in terms]
        if selection.counts is not None and (
            ordered := [n for t in fresh for e in t for n in e.derived]
        ):
            raise FormulaError(
                f"'{ordered[0]}' depends on the order of the rows, and cannot allow for "
                "freq_weights. Compute it as a column of the data."
            )
        names = list({name: 0 for term in fresh for e in term for name in e.variables})
        selection = drop_incomplete(table, selection, names, missing)
        if not selection.count(table):
            raise no_rows_error(table, selection, names)
        design = Design({}) if like is None else replace(like, sides={})
        sample = LocalSample(design, table, selection, dict(values or {}))
        training = Training(table, selection, Cases(sample.counts), sample._values)
        bending = training.bending(fresh)
        for name, terms in sides.items():
            if not isinstance(terms, Side):
                terms = build_side(name, terms, table, partial(training.learn, name), bending)
            sample.sides[name] = terms
        table.fitted = True
        return sample

    def read(self, name: str) -> Variable:
        """Return a column of the table, in the rows used."""
        return self._set.get(name) or self.table.read(name, self.selection.positions)

    def describe_rows(self, rows: Array) -> str:
        """Name some of the rows used, given their positions among them."""
        return self.table.describe_rows(self.selection.locate(rows))

    def value(self, factor: Factor) -> Variable:
        """Return a factor's numbers, or its codes, in the rows used."""
        if factor in self._values:
            return self._values[factor]
        value = factor.evaluate([*map(self.read, factor.expression.variables)], self.describe_rows)
        if factor.levels is not None or factor.expression.code is not None:
            self._values[factor] = value
        return value

    def with_values(self, settings: Mapping[str, Any]) -> "LocalSample":
        """Return these rows with each of some variables set to a value, or to one for each row.

        Only the factors that read them are evaluated again, and the response and the clusters stay.
        The result serves to evaluate the design, and not to learn from or to save.
        """
        changed, names = copy(self), set(settings)
        changed._set = self._set | {k: self._filled(k, values) for k, values in settings.items()}
        for key, columns in self.table.matrices.items():
            if inside := [(at, name) for at, name in enumerate(columns) if name in names]:
                matrix = self.read(key).values.astype(float)
                for at, name in inside:
                    matrix[:, at] = as_numbers(changed._set[name].operand(False))
                changed._set[key] = Variable("number", matrix)
                names = names - set(columns) | {key}
        moving = self.design.without("response", *CLUSTERS)
        readers = moving.readers(names)
        changed._values = {f: value for f, value in self._values.items() if f not in readers}
        held = self.design.factors(self.sides.keys() - moving.sides)
        changed._values |= {f: self.value(f) for f in held if names & {*f.expression.variables}}
        changed._values |= {factor: changed.value(factor) for factor in readers}
        return changed

    def _filled(self, name: str, values: Any) -> Variable:
        variable = as_variable(values if np.ndim(values) else [values], name)
        if len(variable.values) not in (1, self.nrows) or variable.missing().any():
            raise ValueError(f"Set '{name}' to one value, or one for each row, with none missing.")
        is_one = len(variable.values) == 1
        return variable.take(np.zeros(self.nrows, np.intp)) if is_one else variable

    def values(self, side: str) -> list[Variable]:
        """Return the values of each factor of a side, with a matrix split into its columns."""
        values = [self.value(factor) for factor in self.sides[side].factors]
        if side == "response" and self.response.kind == "survival":
            *_, time, event = values[0].values.T
            return [Variable("number", time), status(event)]
        return [
            replace(value, values=column)
            for value in values
            for column in (value.values.T if value.values.ndim == 2 else [value.values])
        ]

    def columns(self, *sides: str) -> Columns:
        """Return the design matrices of some sides, side by side and not yet built."""
        products: tuple[tuple[Piece, ...], ...] = ()
        guards: dict[Guard, None] = {}
        for side in (self.sides[name] for name in sides):
            pieces = []
            for factor in side.factors:
                computed = factor.levels or factor in self._values
                numbers = None if computed else bare_numbers(self.table, factor.expression)
                if numbers is None:
                    pieces.append(Piece(self.value(factor).values, inherited=factor.resolution))
                    continue
                pieces.append(Piece(numbers, self.selection.positions))
                if guard := self.table.guards.get(factor.expression.variables[0]):
                    guards[guard] = None
            products += side.products(pieces)
        return Columns(products, self.nrows, tuple(guards))

    @cached_property
    def index(self) -> Any:
        """The labels of the rows used."""
        positions = self.selection.positions
        return self.table.index if positions is None else self.table.index[positions]

    def coded_rows(self, family: Family) -> LocalRows:
        """Return the columns that some products of factors make. An empty product is constant."""
        ones = (Piece(np.broadcast_to(1.0, self.nrows)),)
        products = (tuple(Piece(self.value(f).values, None, m) for f, m in p) for p in family)
        return LocalRows(Columns(tuple(product or ones for product in products), self.nrows))

    def take(
        self, rows: Array, weights: Array | None = None, counts: Array | None = None
    ) -> "LocalSample":
        """Return some rows under the same design, with their own weights and counts or others."""
        own = self.selection.take(rows)
        weights = own.weights if weights is None else weights
        counts = own.counts if counts is None else counts
        for factor in (f for f in self.design.factors() if f.digest):
            self.value(factor)  # while all the rows that it depends on are at hand
        values = {factor: value.take(rows) for factor, value in self._values.items()}
        selection = Selection(own.positions, weights, counts=counts)
        taken = LocalSample(self.design, self.table, selection, values)
        taken._set = {name: variable.take(rows) for name, variable in self._set.items()}
        return taken

    def _without_unused_levels(self, *names: str) -> "LocalSample":
        """Code some sides afresh, if their factors have levels that no row has."""
        design, values = self.design, dict(self._values)
        for name in self.sides.keys() & names:
            side = self.sides[name]
            factors = {factor.expression: factor for factor in side.factors}
            for factor in (f for f in side.factors if f.levels):
                if (value := self.value(factor).as_factor()).levels != factor.levels:
                    factors[factor.expression] = fewer = replace(factor, levels=value.levels)
                    values[fewer] = value
            if tuple(factors.values()) != side.factors:
                design = design.with_side(name, side.with_factors(factors))
        return LocalSample(design, self.table, self.selection, values)

    def with_curves(self, side: str, curves: Any) -> "LocalSample":
        """Mark the terms of a side from arrays: as ``s(.)`` does for True, or those in a list."""
        marked = mark_curves(self.sides[side], curves, self.read)
        return LocalSample(
            self.design.with_side(side, marked), self.table, self.selection, self._values
        )

    def local(self, purpose: str) -> "LocalSample":
        return self

    def rewrite(
        self,
        sides: Mapping[str, Written | None],
        purpose: str,
        caller: Mapping[str, Any] | None = None,
    ) -> "Sample":
        merged = rewritten_sides(self.design, self.table, sides, caller)
        kept = {f for side in merged.values() if isinstance(side, Side) for f in side.factors}
        values = {factor: value for factor, value in self._values.items() if factor in kept}
        return self.learn(self.table, self.selection, merged, self.design, "fixed", values)

    def _to_state(self) -> dict[str, Any]:
        read = [name for side in self.sides.values() for name in side.variables]
        names = [name for name in self.design.variables() if name in self.table] + read
        columns = {name: self.read(name) for name in names}
        return {
            "design": self.design,
            "variables": {k: v.as_factor() if v.kind == "text" else v for k, v in columns.items()},
            "matrices": {key: value for key, value in self.table.matrices.items() if key in names},
            "index": self.index,
            "weights": self.selection.weights,
            "counts": self.counts,
            "dropped": (self.n_missing, self.n_zero_weight),
            "missing_in": dict(self._missing_in),
        }

    @staticmethod
    def _from_state(
        design: Design,
        variables: dict[str, Variable],
        matrices: dict[str, tuple[str, ...]],
        index: Any,
        weights: Array | None,
        dropped: tuple[int, int],
        counts: Array | None = None,
        missing_in: dict[str, int] | None = None,
    ) -> "LocalSample":
        table = Table(variables, list(variables), len(index), index, matrices)
        for expression in design.expressions():
            table.derived.update(expression.derived)
        selection = Selection(None, weights, *dropped, counts, Counter(missing_in))
        return LocalSample(design, table, selection)
