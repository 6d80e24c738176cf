"""Applying a learned design to new rows."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from invreg.core.arrays import Array
from invreg.core.errors import warn
from invreg.formula.row_order import add_derived
from invreg.sample.dask_passes import empty_frame, is_dask
from invreg.sample.design import CLUSTERS, Design
from invreg.sample.estimability import families
from invreg.sample.local import LocalSample, RowFunction, Sample
from invreg.sample.reading import as_array
from invreg.tables.conversion import as_pandas
from invreg.tables.errors import FormulaError, listing, nearest_column
from invreg.tables.labels import Labels, label_rows, no_rows
from invreg.tables.selection import Selection, drop_incomplete
from invreg.tables.table import Table, common_rows


class Arrays(dict[str, Any]):
    """New data as an array for each side, for a model that takes several."""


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
    if new is None:
        return sample.map_own(function, labels, dtype)
    null = {side: sample.null_vectors(side) for side in sides}
    apply = partial(_map_table, sample.design, null, function, labels, dtype)
    if not is_dask(new):
        return apply(new)
    meta, needed = apply(empty_frame(new)), sample.design.variables(sides)
    used = [label for label in getattr(new, "columns", ()) if str(label) in needed]
    new = new[used] if new.ndim == 2 and len(used) == len(needed) else new
    return new.map_partitions(apply, meta=meta, enforce_metadata=False)


def _map_table(
    design: Design,
    sides: Mapping[str, list[Array | None]],
    function: RowFunction,
    labels: Labels,
    dtype: Any,
    new: Any,
) -> Any:
    table, expressions = _new_table(design, new, list(sides)), design.expressions(sides)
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
    rows = sample.table.describe_rows(sample.selection.locate(np.flatnonzero(lost)))
    warn(
        f"The result is NaN in {rows}: no training row has that combination of levels of "
        f"{listing(list(names))}, and the model cannot estimate it from the others.",
        UserWarning,
    )
    return sample.take(np.flatnonzero(~lost))


def _new_table(design: Design, new: Any, sides: Sequence[str]) -> Table:
    needed = design.variables(sides)
    if isinstance(new, Arrays):
        return _by_position(design, new)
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
        if unlabelled or column or side.matrix:
            new = pd.DataFrame(new) if isinstance(new, Mapping) else new
            return _by_position(design, Arrays({sides[0]: new}))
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


def _by_position(design: Design, arrays: Mapping[str, Any]) -> Table:
    """Give the columns of arrays the names that they had in the fit."""
    columns, matrices, aligned = {}, {}, {}
    for side, array in arrays.items():
        learned = design.sides[side]
        names = design.arguments.get(side)
        if names is None:
            if len(design.variables([side])) > 1 and any(
                f.expression.code for f in learned.factors
            ):
                raise TypeError(
                    "The formula transforms its columns, so an array would be ambiguous. Pass a "
                    f"DataFrame with the columns {listing(learned.variables)}."
                )
            names = tuple(design.variables([side]))
        array = _by_name(as_array(array, side), names, side in design.named, design)
        if array.ndim == 1:
            array = np.asarray(array)[:, None] if len(names) == 1 else np.asarray(array)[None]
        if array.shape[1] != len(names):
            raise ValueError(
                f"The new data has {array.shape[1]} columns, and the model was fitted with "
                f"{len(names)}: {listing(names)}. Pass those, in that order."
            )
        aligned[f"the {side}"] = array
        if learned.matrix:
            columns[learned.variables[0]], matrices[learned.variables[0]] = array, names
        else:
            by_place = array.iloc if isinstance(array, pd.DataFrame) else array
            columns.update({name: by_place[:, at] for at, name in enumerate(names)})
    return Table(columns, list(columns), *common_rows(aligned), matrices, transient=True)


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
