"""Applying a learned design to new rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from invreg.core.arrays import Array
from invreg.core.errors import warn
from invreg.formula.expression import Expression
from invreg.formula.factor import Factor
from invreg.formula.row_order import add_derived
from invreg.sample.dask_passes import empty_frame, is_dask
from invreg.sample.design import CLUSTERS, OFFSETS, Design
from invreg.sample.estimability import families
from invreg.sample.local import LocalSample, RowFunction, Sample
from invreg.sample.reading import as_array
from invreg.tables.conversion import as_pandas
from invreg.tables.errors import FormulaError, listing, nearest_column
from invreg.tables.labels import Labels, label_rows, no_rows
from invreg.tables.selection import Selection, drop_incomplete
from invreg.tables.table import Table, common_rows


class NewRows:
    """New data with some sides given apart from it, as in ``NewRows(table, exposure=people)``.

    `rows` is a table, or for a model built from arrays its main array. A side that is None is not
    given. An offset or exposure may also be one number, or the name of a column.
    """

    def __init__(self, rows: Any, **sides: Any) -> None:
        self.rows, self.sides = rows, {k: side for k, side in sides.items() if side is not None}


def map_rows(
    sample: Sample,
    new: Any,
    sides: Sequence[str],
    function: RowFunction,
    labels: Labels,
    dtype: Any = float,
) -> Any:
    """Apply `function` to the complete rows of new data, and label the result like that data.

    `function` gives a matrix, with `labels` for its columns, or a vector, with `labels` for its
    name. A row that is incomplete or cannot be estimated gets NaN. With `new` None, it is applied
    to the sample's own rows. On a Dask frame this is lazy: `function` is sent to the workers, and
    must give a `dtype`.
    """
    new, given = (new.rows, new.sides) if isinstance(new, NewRows) else (new, {})
    if new is None and not given:
        return sample.map_own(function, labels, dtype)
    design, given = _with_given(sample.design, sides, given)
    null = {side: sample.null_vectors(side) for side in sides}
    apply = partial(_map_table, design, null, function, labels, dtype, given)
    if not is_dask(new):
        return apply(new)
    meta, needed = apply(empty_frame(new)), _needed(design, sides, given)
    used = [label for label in getattr(new, "columns", ()) if str(label) in needed]
    new = new[used] if new.ndim == 2 and len(used) == len(needed) else new
    return new.map_partitions(apply, meta=meta, enforce_metadata=False)


def _with_given(
    design: Design, sides: Sequence[str], given: Mapping[str, Any]
) -> tuple[Design, dict[str, Any]]:
    """Check which sides are given apart, and return a design that reads them, with their values.

    An offset gets a column of its own, since a predictor may read the one that the fit named.
    """
    for side in sides:
        if side in design.loose and side not in given:
            advice = "Pass the new rows' values under the same keyword, or fit a column by name."
            if side in OFFSETS:
                advice = f"Pass {side}= for the new rows, or put offset(log(people)) in a formula."
            raise FormulaError(
                f"The fit was given its {side} as an array, which new data's columns cannot stand "
                f"for. {advice}"
            )
    arrays = dict(given)
    for side, values in given.items():
        if side not in sides or all(e.mark == "offset" for e in design.expressions([side])):
            raise TypeError(f"The fit was given no {side} as an argument. Leave it out here too.")
        if side in OFFSETS:
            name = arrays.pop(side) if isinstance(values, str) else f"the {side}"
            own, column = design.sides[side], Factor(Expression.column(name))
            own = replace(own, factors=(*own.factors[:-1], column), matrix=False)
            design = design.with_side(side, own)
    return design, arrays


def _needed(design: Design, sides: Sequence[str], given: Mapping[str, Any]) -> list[str]:
    """Return the columns that new data must have, besides the sides that are given apart."""
    apart = [side for side in given if side not in OFFSETS]
    supplied = {*design.variables(apart), *(f"the {side}" for side in given)}
    return [name for name in design.variables(sides) if name not in supplied]


def _map_table(
    design: Design,
    sides: Mapping[str, list[Array | None]],
    function: RowFunction,
    labels: Labels,
    dtype: Any,
    given: Mapping[str, Any],
    new: Any,
) -> Any:
    table, expressions = _new_table(design, new, list(sides), given), design.expressions(sides)
    for expression in expressions:
        add_derived(expression, table)
    selection = drop_incomplete(table, Selection(), [v for e in expressions for v in e.variables])
    sample = LocalSample(design.without(*CLUSTERS), table, selection)
    sample = _estimable(sample, sides) if sample.nobs else sample
    if sample.nobs:
        result = label_rows(function(sample), labels, sample.selection.positions)
    else:
        result = no_rows(labels, dtype, pd.RangeIndex(0))
    if len(result) < table.nrows:
        result = result.reindex(pd.RangeIndex(table.nrows))
    result.index = table.index
    return result


def _estimable(sample: LocalSample, null: Mapping[str, list[Array | None]]) -> LocalSample:
    """Leave out, with one warning, the rows whose combination of levels the fit cannot reach."""
    lost, names = np.zeros(sample.nobs, dtype=bool), {}
    for side in (side for side, vectors in null.items() if any(v is not None for v in vectors)):
        for family, vector in zip(families(sample.sides, side), null[side], strict=True):
            if vector is None:
                continue
            off = abs(sample.coded_rows(family).stack(lambda b, v=vector: b.values @ v)) > 1e-6  # type: ignore[misc]
            if off.any():
                lost |= off
                names.update({f.expression.name: 0 for product in family for f, _ in product})
    if not names:
        return sample
    rows = sample.describe_rows(np.flatnonzero(lost))
    warn(
        f"The result is NaN in {rows}: no training row has that combination of levels of "
        f"{listing(list(names))}, and the model cannot estimate it from the others.",
        UserWarning,
    )
    return sample.take(np.flatnonzero(~lost))


def _new_table(design: Design, new: Any, sides: Sequence[str], given: Mapping[str, Any]) -> Table:
    """Gather new data, and the sides that are given apart from it."""
    tables = {s: _by_position(design, s, array) for s, array in given.items() if s not in OFFSETS}
    if (needed := _needed(design, sides, given)) or not tables:
        if new is None:
            raise TypeError(f"Pass the new rows first, with {listing(needed)}.")
        sides = [side for side in sides if set(design.variables([side])) & set(needed)]
        tables = {"new": _main_table(design, new, sides, needed)} | tables
    table = tables.pop(next(iter(tables)))
    for side, other in tables.items():
        table.join(f"the {side}", other)
    for side in given.keys() & OFFSETS:
        values = given[side] if np.ndim(given[side]) else np.full(table.nrows, given[side])
        if (values := as_array(values, side)).size > len(values):
            raise ValueError(f"{side} must be one column.")
        table.check_rows(side, values)
        table.add(f"the {side}", values if values.ndim == 1 else values.iloc[:, 0])
    return table


def _main_table(design: Design, new: Any, sides: Sequence[str], needed: list[str]) -> Table:
    if not hasattr(new, "columns"):
        new = as_pandas(new)
    if isinstance(new, list) and new and isinstance(new[0], Mapping):
        new = pd.DataFrame(new)
    if len(sides) == 1:
        side = design.sides[sides[0]]
        names = design.arguments.get(sides[0], needed)
        unlabelled = isinstance(new, list | tuple | np.ndarray) and not _is_structured(new)
        # A Series is a row if text labels its values, and otherwise a column.
        column = isinstance(new, pd.Series) and len(names) == 1
        column = column and (str(new.name) == names[0] or new.index.inferred_type != "string")
        unnamed = sides[0] in design.arguments.keys() - design.named and np.ndim(new) == 2
        if unlabelled or column or unnamed or side.matrix:
            new = pd.DataFrame(new) if isinstance(new, Mapping) else new
            return _by_position(design, sides[0], new)
    table = Table.of(new, transient=True)
    for name in needed:
        if name not in table:
            raise FormulaError(
                f"The new data lacks the column '{name}', which the model uses. "
                + nearest_column(name, table.names, taken=needed)
            )
    return table


def _is_structured(new: Any) -> bool:
    return isinstance(new, np.ndarray) and new.dtype.names is not None


def _by_position(design: Design, side: str, array: Any) -> Table:
    """Give the columns of an array the names that they had in the fit."""
    learned, names = design.sides[side], design.arguments.get(side)
    if names is None:
        names = tuple(design.variables([side]))
        if len(names) > 1 and side != "groups" and any(f.expression.code for f in learned.factors):
            raise TypeError(
                "The formula transforms its columns, so an array would be ambiguous. Pass a "
                f"DataFrame with the columns {listing(learned.variables)}."
            )
    array = _by_name(as_array(array, side), names, side in design.named, design)
    if array.ndim == 1:
        array = np.asarray(array)[:, None] if len(names) == 1 else np.asarray(array)[None]
    if array.shape[1] != len(names):
        raise ValueError(
            f"The new data has {array.shape[1]} columns, and the model was fitted with "
            f"{len(names)}: {listing(names)}. Pass those, in that order."
        )
    if learned.matrix:
        columns, matrices = {learned.variables[0]: array}, {learned.variables[0]: names}
    else:
        by_place = array.iloc if isinstance(array, pd.DataFrame) else array
        columns, matrices = {name: by_place[:, at] for at, name in enumerate(names)}, {}
    return Table(columns, list(columns), *common_rows({side: array}), matrices, transient=True)


def _by_name(array: Any, names: Sequence[str], named: bool, design: Design) -> Any:
    """Pick a table's columns by name. Only if it or the fit had no names do positions count."""
    if isinstance(array, pd.Series):
        if len(names) == 1 and str(array.name) not in set(design.variables()) - set(names):
            return array.to_frame()
        array = array.to_frame() if len(names) == 1 else array.to_frame().T
    if not isinstance(array, pd.DataFrame):
        return array
    labels = {str(label): label for label in array.columns}
    # A name that two arguments shared was given an underscore.
    wanted = [name if name in labels else name.removesuffix("_") for name in names]
    if not (absent := [name for name in wanted if name not in labels]):
        return array[[labels[name] for name in wanted]]
    if named and not array.columns.equals(pd.RangeIndex(array.shape[1])):
        raise FormulaError(
            f"The new data lacks the column '{absent[0]}', which the model uses, and has "
            f"{listing(list(labels))}. To match columns by position, pass .to_numpy()."
        )
    return array
