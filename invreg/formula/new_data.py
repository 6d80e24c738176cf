"""Applying a learned design to new rows."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from invreg.core.arrays import Array
from invreg.formula.errors import FormulaError, listing, nearest_column
from invreg.formula.reading import as_array
from invreg.formula.sample import Design, LocalSample, Sample
from invreg.formula.selection import Selection, drop_incomplete
from invreg.formula.table import Table, common_rows


class Arrays(dict[str, Any]):
    """New data as an array for each side, for a model that takes several."""


def map_rows(
    sample: Sample,
    new: Any,
    sides: Sequence[str],
    function: Callable[[LocalSample], Array],
    labels: Sequence[Any] | str | None,
) -> Any:
    """Apply `function` to the complete rows of new data, and label the result like that data.

    `function` gives a matrix, with `labels` for its columns, or a vector, with `labels` for its
    name. An incomplete row gets NaN. On a Dask frame this is lazy, and `function` is sent to the
    workers. With `new` None, it is applied to the sample's own rows.
    """
    if new is None:
        own = sample.local("A result for each training row")
        return _label(function(own), labels, own.index)
    return map_table(sample.design, new, sides, function, labels)


def map_table(
    design: Design,
    new: Any,
    sides: Sequence[str],
    function: Callable[[LocalSample], Array],
    labels: Sequence[Any] | str | None,
) -> Any:
    """Do `map_rows` for new data that is in memory."""
    table = _new_table(design, new, sides)
    selection = drop_incomplete(table, Selection(), design.variables(sides))
    is_vector = labels is None or isinstance(labels, str)
    values = np.empty((0,) if is_vector else (0, len(labels or ())))
    if selection.count(table):
        values = function(LocalSample(design, table, selection))
    if selection.positions is None:
        return _label(values, labels, table.index)
    result = _label(values, labels, selection.positions).reindex(pd.RangeIndex(table.nrows))
    result.index = table.index
    return result


def _label(values: Array, labels: Any, index: Any) -> Any:
    if values.ndim == 1:
        return pd.Series(values, index, name=labels, copy=False)
    return pd.DataFrame(values, index, labels, copy=False)


def _new_table(design: Design, new: Any, sides: Sequence[str]) -> Table:
    needed = design.variables(sides)
    if isinstance(new, Arrays):
        return _by_position(design, new)
    lone_column = isinstance(new, pd.Series) and not set(needed) <= set(map(str, new.index))
    unlabelled = isinstance(new, list | tuple | np.ndarray) and not _is_structured(new)
    if len(sides) == 1:
        if lone_column and len(design.arguments.get(sides[0], needed)) == 1:
            if not design.arguments:
                return Table.of(new.to_frame(needed[0]))
            unlabelled = True
        if unlabelled or design.sides[sides[0]].matrix:
            return _by_position(design, Arrays({sides[0]: new}))
    table = Table.of(new)
    for name in needed:
        if name not in table:
            raise FormulaError(
                f"The new data lacks the column '{name}', which the model uses. "
                + nearest_column(name, [other for other in table.names if other not in needed])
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
            if any(factor.expression.code for factor in learned.factors):
                raise TypeError(
                    "The formula transforms its columns, so an array would be ambiguous. Pass a "
                    f"DataFrame with the columns {listing(learned.variables)}."
                )
            names = tuple(learned.variables)
        array = as_array(array, side)
        if array.ndim == 1:
            if isinstance(array, pd.Series):
                array = array.to_frame() if len(names) == 1 else array.to_frame().T
            else:
                array = np.asarray(array)[:, None] if len(names) == 1 else np.asarray(array)[None]
        if array.shape[1] != len(names):
            raise ValueError(
                f"The new data has {array.shape[1]} columns, and the model was fitted with "
                f"{len(names)}: {listing(names)}. Pass those, in that order."
            )
        aligned[f"the {side}"] = array
        if isinstance(array, pd.DataFrame) and set(map(str, array.columns)) == set(names):
            array = array.rename(columns=str)[list(names)]
        if learned.matrix:
            columns[learned.variables[0]], matrices[learned.variables[0]] = array, names
        else:
            by_place = array.iloc if isinstance(array, pd.DataFrame) else array
            columns.update({name: by_place[:, at] for at, name in enumerate(names)})
    return Table(columns, list(columns), *common_rows(aligned), matrices)
