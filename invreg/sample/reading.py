"""The two ways into a model: a formula with its data, and arrays."""

import sys
from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from patsy import EvalEnvironment

from invreg.core.cases import Cases
from invreg.formula.design import Side
from invreg.formula.expression import Expression
from invreg.formula.survival import Survival, as_survival
from invreg.formula.syntax import has_dot, operators, summands, written_arguments
from invreg.sample.dask_passes import Reader, dask_subset, empty_frame, is_dask, lists_names
from invreg.sample.dask_sample import read_dask
from invreg.sample.design import (
    CLUSTERS,
    COMPACT,
    IDENTIFIERS,
    OFFSETS,
    Design,
    Terms,
    parse_terms,
    term_variables,
)
from invreg.sample.local import LocalSample, Sample
from invreg.tables.conversion import KIND, Declared, as_pandas
from invreg.tables.errors import FormulaError, nearest_column, quote
from invreg.tables.selection import Selection, select_rows
from invreg.tables.table import Table, Unindexed, check_width, common_rows

_FACTORS = ("groups", *IDENTIFIERS)
_VECTORS = (*_FACTORS, *OFFSETS, "time")
_MAIN = ("predictors", "linear", "basis")
"""The sides for which the first argument of ``predict`` or ``transform`` may stand."""


def caller_names(eval_env: Any = 0) -> Mapping[str, Any]:
    """Return the names visible to whoever called the function that calls this one.

    `eval_env` counts further frames up, or is a `patsy.EvalEnvironment` or a dict. As in
    statsmodels, -1 gives none of the caller's names.
    """
    if isinstance(eval_env, Mapping):
        return eval_env
    if isinstance(eval_env, EvalEnvironment):
        namespace: Mapping[str, Any] = eval_env.namespace
        return namespace
    if eval_env == -1:
        return {}
    frame = sys._getframe(eval_env + 2)
    return ChainMap(frame.f_locals, frame.f_globals)


def check_response(text: str) -> None:
    """Refuse a response that R would read as arithmetic and patsy as several terms."""
    if any(operators(summand) for summand in summands(text)):
        raise FormulaError(
            f"In a formula, the operators in {text!r} combine terms. To compute one response, "
            f"write I({text}). Several responses are joined by +."
        )


def read_formula(
    sides: Mapping[str, str],
    data: Any,
    caller: Mapping[str, Any],
    subset: Any = None,
    weights: Any = None,
    missing: str = "drop",
    vectors: Mapping[str, Any] | None = None,
    partition_from: str | None = None,
    *,
    cluster: Any = None,
    time: Any = None,
    freq_weights: Any = None,
    provisional: bool = False,
) -> Sample:
    """Evaluate the named sides of a formula on their common complete rows.

    `vectors` are further sides: each a column's name, a value for every row, or None. The calls
    to ``partition`` in the side `partition_from` are moved to a side of their own, "partition",
    and those to ``offset`` among the predictors to "offset".

    A sample that may be `provisional` must be used through its `confirm`.
    """
    vectors = {**(vectors or {}), "time": time, "cluster": cluster}
    weighings = {"weights": weights, "freq_weights": freq_weights}
    if is_dask(data):
        frame = dask_subset(data, subset, weighings | vectors)
    table = Table.of(empty_frame(data) if is_dask(data) else data)
    terms: dict[str, Terms] = {}
    loose = []
    for side, vector in vectors.items():
        if vector is not None:
            parts = _columns(side, vector, table)
            # A factor that equals a column of the data, in every row, is that column.
            named = (isinstance(p, str) or (side in _FACTORS and table.name_of(p)) for p in parts)
            loose += [side] * (not all(named))
            terms[side] = _terms(side, [_read_column(side, part, table) for part in parts])
    table.timing = _arrange_clusters(terms)
    dotted = [side for side, text in sides.items() if has_dot(text)]
    for side, text in sides.items():
        if side not in dotted:
            terms[side] = parse_terms(text, table, caller, list)
    for side in dotted:
        taken = term_variables(terms.values())
        named = (w if isinstance(w, str) else table.name_of(w) for w in weighings.values())
        taken += filter(None, named)
        terms[side] = parse_terms(sides[side], table, caller, taken.copy)
        if apart := term_variables(_moved(side, terms[side], partition_from).values()):
            terms[side] = parse_terms(sides[side], table, caller, (taken + apart).copy)
    for side in sides:
        for target, moved in _moved(side, terms[side], partition_from).items():
            terms[side] = [term for term in terms[side] if term not in moved]
            terms[target] = moved + terms.get(target, [])
    if is_dask(data):
        reader = Reader((), weights, missing, freq_weights)
        sample: Sample = read_dask(frame, terms, reader, provisional)
    else:
        selection = select_rows(table, subset, weights, missing, freq_weights)
        sample = LocalSample.learn(table, selection, terms, Design({}, loose=tuple(loose)), missing)
    _confirm_events(sample, data if is_dask(data) else table)
    return sample


def _confirm_events(sample: Sample, whole: Any) -> None:
    """As R does, take a 2 anywhere in the `whole` table or Dask frame to say that 1 is censored."""
    for event in {event for f in sample.design.factors() for event in f.unconfirmed_events}:
        sides: dict[str, Terms] = {"event": [(event,)]}
        if is_dask(whole):
            every: Sample = read_dask(whole, sides, Reader((), None, "drop", None))
        else:
            every = LocalSample.learn(whole, Selection(), sides)
        if every.summarise(_has_twos, "Reading the events"):
            raise FormulaError(
                f"'{event.name}' is 2 in some rows of the data, so 1 means censored. All the rows "
                "in use have 1, so there are no events. If 1 is the event, compare it, as in "
                f"{event.text} == 1."
            )


def _has_twos(sample: LocalSample, cases: Cases) -> bool:
    return bool(cases.sums(sample.values("event")[0].values == 2)[1])


def _arrange_clusters(terms: dict[str, Terms]) -> tuple[str, ...]:
    """Turn the columns of cluster= and time= into the sides `CLUSTERS`. Return `Table.timing`."""
    ways = [term[0] for term in terms.pop("cluster", ())]
    timing: tuple[str, ...] = ()
    if time := terms.pop("time", None):
        timing = time[0][0].variables
        if len(ways) > 1:  # The periods hold whole times, so those need no clusters of their own.
            ways = [way for way in ways if way.variables != timing]
        periods = Expression(f"time={timing[0]}", timing, f"_periods(_v0{', True' * bool(ways)})")
        timing += ways[0].variables if ways else ()
        ways.append(periods)
    if len(ways) > len(CLUSTERS):
        raise ValueError(
            "Rows can be clustered in two ways at most: by two columns in cluster=, or by one with "
            "time=. Where one factor lies within another, give only the coarser."
        )
    terms.update({side: [(way,)] for side, way in zip(CLUSTERS, ways, strict=False)})
    return timing


def _read_column(side: str, vector: Any, table: Table) -> Expression:
    """Read a name, or values. The text "C(g)" is matched with the columns, and not evaluated."""
    if side in _FACTORS and isinstance(vector, str) and vector not in table:
        inside = written_arguments(vector, "C")
        for name in (name for name in table.names if inside in ([name], [quote(name)])):
            return Expression(f"C({name})", (name,), "C(_c0)")
    return _as_column(side, _column_name(side, vector, table))


def _as_column(side: str, name: str) -> Expression:
    return Expression.grouping(name) if side in _FACTORS else Expression.column(name)


def _columns(side: str, vector: Any, table: Table) -> list[Any]:
    """Split a list of names, or a table of factors, into its columns."""
    if isinstance(as_survival(vector), Survival):
        raise TypeError(f'With a formula, write it as text: {side}="Surv(time, event)".')
    vector = as_pandas(vector) if type(vector) is Declared or hasattr(vector, "columns") else vector
    if (lists_names(vector) and len(vector) != table.nrows) or _lists_columns(vector):
        return list(vector)
    if np.ndim(vector) == 2 and (side in _VECTORS or np.shape(vector)[1] == 1):
        if isinstance(vector, pd.DataFrame):
            return [column for _, column in vector.items()]
        return list(np.asarray(vector).T)
    return [vector]


def _column_name(side: str, vector: Any, table: Table) -> str:
    if isinstance(vector, str):
        if vector not in table:
            hint = nearest_column(vector, table.names)
            raise FormulaError(f"{side}={vector!r} is not a column of the data. {hint}")
        return vector
    if side in _VECTORS and np.ndim(vector) != 1:
        raise ValueError(f"{side} must be the name of a column, or one value for each row.")
    table.check_rows(side, vector)
    if (own := table.name_of(vector)) is not None:
        if KIND in getattr(vector, "attrs", ()):
            table.add(own, vector)
        return own
    name = fresh_name(str((side not in OFFSETS and getattr(vector, "name", None)) or side), table)
    table.add(name, vector)
    return name


def _terms(side: str, columns: Iterable[Expression]) -> Terms:
    """Return the terms of a side that is given as columns. Several groupings are crossed."""
    columns = list(dict.fromkeys(columns))
    if len(columns) == 1 or side not in _VECTORS or side == "cluster":
        return [(column,) for column in columns]
    if side == "groups":
        return [(Expression.crossing([column.variables[0] for column in columns]),)]
    advice = " Absorb the factor with the most levels, and enter the others as terms, such as C(g)."
    raise ValueError(f"{side} must be one column.{advice * (side == 'absorb')}")


def _moved(side: str, terms: Terms, partition_from: str | None) -> dict[str, Terms]:
    """Return those of a side's terms that belong to other sides."""
    moved = {}
    if side == partition_from:
        moved[COMPACT] = [term for term in terms if any(e.function == COMPACT for e in term)]
    if side in _MAIN and (offsets := [term for term in terms if term[0].mark == "offset"]):
        moved["offset"] = offsets
    return moved


def fresh_name(name: str, taken: Any) -> str:
    """Add underscores to a name until it is not among those taken."""
    while name in taken:
        name += "_"
    return name


def _array_table(
    arrays: Mapping[str, Any], prefixes: Mapping[str, str], weights: Any = None, counts: Any = None
) -> tuple[Table, dict[str, list[str]], dict[str, tuple[str, ...]]]:
    """Gather arrays in a table. Return it with each side's entries and column names."""
    columns: dict[str, Any] = {}
    matrices: dict[str, tuple[str, ...]] = {}
    entries: dict[str, list[str]] = {}
    arguments: dict[str, tuple[str, ...]] = {}
    arrays = {side: as_array(array, side) for side, array in arrays.items() if array is not None}
    aligned = {f"the {side}": array for side, array in arrays.items()}
    aligned |= {k: v for k, v in [("weights", weights), ("freq_weights", counts)] if np.ndim(v)}
    nrows, index = common_rows(aligned)
    taken: set[str] = set()
    for side, array in arrays.items():
        prefix = prefixes[side]
        if isinstance(array, pd.DataFrame):
            if array.columns.has_duplicates:
                twice = array.columns[array.columns.duplicated()][0]
                raise FormulaError(f"The data has several columns named '{twice}'. Rename them.")
            check_width(array.shape[1])
            named = {fresh_name(str(label), taken): column for label, column in array.items()}
        elif array.ndim == 1:
            name = getattr(array, "name", None)
            named = {fresh_name(prefix if name is None else str(name), taken): array}
        else:
            key = fresh_name(f"the {side}", taken)
            matrices[key] = tuple(
                fresh_name(f"{prefix}{k + 1}", taken) for k in range(array.shape[1])
            )
            named = {key: array}
        columns.update(named)
        entries[side] = list(named)
        arguments[side] = tuple(name for key in named for name in matrices.get(key, [key]))
        taken.update(arguments[side])
    return Table(columns, list(columns), nrows, index, matrices, whole=True), entries, arguments


def as_array(array: Any, side: str) -> Any:
    if type(array).__module__.startswith(("dask", "scipy.sparse")):
        raise TypeError(
            f"The {side} must be a dense array or table in memory. For a Dask DataFrame, use "
            "from_formula; for a sparse matrix, .toarray()."
        )
    array = as_pandas(array)
    if isinstance(array, Survival):
        array = _side_by_side(array.vectors)
    elif side in _VECTORS and _lists_columns(array) and hasattr(array[0], "dtype"):
        array = _side_by_side({f"{side}{at + 1}": column for at, column in enumerate(array)})
    if isinstance(array, np.ndarray) and array.dtype.names:
        array = pd.DataFrame(array)
    elif not isinstance(array, np.ndarray | pd.Series | pd.DataFrame | pd.Categorical):
        array = np.asarray(array, dtype=None if _is_plain(array) else object)
    if array.ndim not in (1, 2) or (array.ndim == 2 and not array.shape[1]):
        raise ValueError(
            f"The {side} must be a vector, or a matrix with a row for each case. Its shape is "
            f"{array.shape}. For a formula, use from_formula."
        )
    if isinstance(array, np.ndarray) and array.ndim == 2:
        if side in _VECTORS and array.shape[1] > 1:
            return Unindexed(array, columns=[f"{side}{at + 1}" for at in range(array.shape[1])])
        if array.shape[1] == 1 and (array.dtype.kind not in "iufb" or side in _VECTORS):
            return array[:, 0]
        return array if np.ma.isMaskedArray(array) else np.asarray(array)
    return array


def _lists_columns(values: Any) -> bool:
    """Whether a list holds whole columns, and not rows."""
    listed = isinstance(values, list | tuple) and len(values) > 0
    return listed and all(np.ndim(v) == 1 and len(v) > len(values) for v in values)


def _side_by_side(columns: Mapping[str, Any]) -> pd.DataFrame:
    """Make a table of some vectors, each under its own name if it has one."""
    given = {role: as_pandas(column) for role, column in columns.items()}
    if any(np.ndim(column) != 1 for column in given.values()):
        raise ValueError("Surv takes a time and an event for each row, as vectors.")
    _, index = common_rows(given)
    columns = {}
    for role, column in given.items():
        name = fresh_name(str(getattr(column, "name", None) or role), columns)
        columns[name] = pd.Series(column).array
    return Unindexed(columns) if index is None else pd.DataFrame(columns, index=index)


def _is_plain(values: Any) -> bool:
    """Whether numpy would read a list without turning its numbers or gaps into text."""
    return np.asarray(values).dtype.kind not in "US"


def read_arrays(
    arrays: Mapping[str, Any],
    prefixes: Mapping[str, str],
    weights: Any = None,
    missing: str = "drop",
    *,
    cluster: Any = None,
    time: Any = None,
    freq_weights: Any = None,
) -> LocalSample:
    """Make a side of each array that is not None. `prefixes` name the columns without names."""
    arrays = {**arrays, "time": time, "cluster": cluster}
    arrays |= {side: as_survival(arrays[side]) for side in arrays.keys() & {"response", "basis"}}
    prefixes = {"cluster": "cluster", "time": "time", **prefixes}
    table, entries, arguments = _array_table(arrays, prefixes, weights, freq_weights)
    terms = {
        side: _terms(side, (_as_column(side, k) for k in keys)) for side, keys in entries.items()
    }
    for side in (side for side, array in arrays.items() if isinstance(array, Survival)):
        terms[side] = [(Expression.call("Surv", *map(Expression.column, entries[side])),)]
    _arrange_clusters(terms)
    selection = select_rows(table, None, weights, missing, freq_weights)
    named = tuple(
        side
        for side in entries
        if hasattr(arrays[side], "columns") or getattr(arrays[side], "name", None)
    )
    design = Design({}, arguments, named, tuple(side for side in entries if side not in _MAIN))
    sample = LocalSample.learn(table, selection, terms, design, missing)
    _confirm_events(sample, table)
    return sample


def with_arrays(sample: LocalSample, sides: Iterable[str], **arrays: Any) -> LocalSample:
    """Return the same rows with some of their sides, and a further side for each of `arrays`.

    The arrays have a value for each row in use. Weights, counts and clusters are kept.
    """
    kept = {name: sample.sides[name] for name in (*sides, *CLUSTERS) if name in sample.sides}
    old, positions = sample.table, sample.selection.positions
    columns = {name: old.read(name, positions) for s in kept.values() for name in s.variables}
    matrices = {key: names for key, names in old.matrices.items() if key in columns}
    taken = {*columns, *(name for names in matrices.values() for name in names)}
    every: dict[str, Side | Terms] = dict(kept)
    for side, array in arrays.items():
        new, _, names = _array_table({side: array}, {side: "w"})
        common_rows({"the fit": range(sample.nrows), side: range(new.nrows)})
        before = len(columns)
        for given in names[side]:
            taken.add(name := fresh_name(given, taken))
            columns[name] = new.variable(given)
        every[side] = _terms(side, (_as_column(side, name) for name in list(columns)[before:]))
    table = Table(columns, list(columns), sample.nrows, sample.index, matrices)
    return LocalSample.learn(table, replace(sample.selection, positions=None), every)
