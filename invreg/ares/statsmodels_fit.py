"""Reading the rows and terms out of fitted statsmodels results."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from invreg.ares.added import NOTHING_LEFT, added_text, check_margins, is_text
from invreg.ares.statsmodels_formula import bare, column_names, formula_terms, plain, reproduces
from invreg.core.arrays import Array
from invreg.formula.syntax import has_dot, written_terms
from invreg.sample.aligning import on_rows_used, refuse_missing
from invreg.sample.design import parse_terms
from invreg.sample.local import LocalSample
from invreg.sample.reading import fresh_name, read_arrays, read_formula
from invreg.smooth.borrowed import Borrowed, NegativeBinomialP
from invreg.smooth.families import Family, Gaussian
from invreg.smooth.observations import Observations
from invreg.tables.errors import nearest_column
from invreg.tables.table import Table

_HONOURED = {
    "OLS": (),
    "WLS": ("weights",),
    "GLM": ("var_weights", "freq_weights", "n_trials", "offset", "exposure"),
    "Logit": ("offset",),
    "Probit": ("offset",),
    "Poisson": ("offset", "exposure"),
    "NegativeBinomial": ("offset", "exposure"),
    "NegativeBinomialP": ("offset", "exposure"),
}
"""The models that a path can follow, and what each takes for every row."""


@dataclass(frozen=True, eq=False)
class Regression:
    """A regression with its added terms, in the rows of positive weight."""

    rows: Observations
    family: Family
    response_name: str
    names: list[str]
    resolution: Array
    """The relative rounding error of each column."""
    added: dict[str, list[int]]
    """The columns of each added term."""
    index: Any
    fitted: Array
    """The means that the user's fit has."""
    n_own: int
    """The number of that fit's columns, which come first."""
    formula: str
    """The model without the added terms."""


def read_results(results: Any, added: Any, caller: Mapping[str, Any]) -> Regression:
    """Copy what a path needs from the results."""
    model = _checked_model(results)
    nobs, names = len(model.endog), column_names(model)
    design = np.asarray(model.exog, dtype=float)
    entering: dict[str, list[int]] = {}
    if is_text(added):
        entering, text = _own_terms(model, added, caller)
        new = _evaluate(model, text, caller) if text else None
    else:
        values = on_rows_used(added, "added", *_rows(model, added))
        new = read_arrays({"added": values}, {"added": "w"})
    resolution = np.full(len(names), np.finfo(float).eps)
    if new is not None:
        side, columns = new.sides["added"], new.columns("added")
        entering |= {term.name: [len(names) + at for at in term.columns] for term in side.terms}
        design = np.column_stack([design, columns.to_array()])
        resolution = np.append(resolution, columns.resolution)
        for name in side.names:
            names.append(fresh_name(name, names))
        grouping = {f.expression.name for f in side.factors if f.levels is not None}
        factor = next((term for term in side.terms if grouping.issuperset(term.factors)), None)
        if factor is not None and not model.k_constant:
            # A factor's contrasts count on an intercept, which must then enter with them.
            entering[factor.name].append(len(names))
            design, names = np.column_stack([design, np.ones(nobs)]), [*names, "Intercept"]
            resolution = np.append(resolution, 0)
    if not entering:
        raise ValueError(NOTHING_LEFT)

    def each_row(name: str, default: float) -> Array:
        # A model holds any keyword that it was given, even one that it ignores.
        value = getattr(model, name, None) if name in _HONOURED[type(model).__name__] else None
        return np.broadcast_to(np.asarray(default if value is None else value, dtype=float), nobs)

    weights = each_row("weights", 1) * each_row("var_weights", 1) * each_row("n_trials", 1)
    counts = each_row("freq_weights", 1)
    offset = each_row("offset", 0) + each_row("exposure", 0)  # statsmodels holds its logarithm.
    labels, name = model.data.row_labels, model.endog_names
    used = weights * counts > 0
    response = f"share of {name[0]}" if isinstance(name, list) else str(name)
    endog = np.asarray(model.endog, dtype=float)[:, None]
    rows = Observations(design, weights * counts, counts=counts, response=endog, offset=offset)
    return Regression(
        rows=rows.take(used),
        family=_family(model),
        response_name=response,
        names=names,
        resolution=resolution,
        added=entering,
        index=(pd.RangeIndex(nobs) if labels is None else labels)[used],
        fitted=np.asarray(results.predict(), dtype=float)[used],
        n_own=np.shape(model.exog)[1],
        formula=f"{response} ~ {_staying(model, entering)} ({type(model).__name__})",
    )


def _staying(model: Any, entering: Mapping[str, list[int]]) -> str:
    """Write the right side of the model without the terms that enter."""
    leaving = {column for columns in entering.values() for column in columns}
    terms = [(term.name or "1", term.columns[0]) for term in formula_terms(model)[0]]
    terms = terms or [(name, at) for at, name in enumerate(column_names(model))]
    return " + ".join(text for text, at in terms if at not in leaving) or "0"


def _family(model: Any) -> Family:
    """Return the family that has the model's likelihood."""
    from statsmodels.genmod import families

    kind, method = type(model).__name__, getattr(model, "loglike_method", None)
    if kind in ("Logit", "Probit"):
        return Borrowed(families.Binomial(getattr(families.links, kind)()))
    if method == "geometric":
        return Borrowed(families.NegativeBinomial(alpha=1.0))
    if kind.startswith("NegativeBinomial"):
        power = getattr(model, "parameterization", 1 if method == "nb1" else 2)
        return NegativeBinomialP(power=power, centre=float(np.mean(model.endog)))
    if kind == "Poisson":
        return Borrowed(families.Poisson())
    return Borrowed(model.family) if kind == "GLM" else Gaussian()


def _checked_model(results: Any) -> Any:
    import statsmodels.api as sm

    model = getattr(results, "model", None)
    if type(model) not in [getattr(sm, name) for name in _HONOURED]:
        advice = "Fit the model first." if hasattr(results, "fit") else "Fit one of those."
        if hasattr(results, "ares_path"):
            advice = "These results have a method of their own: results.ares_path(...)."
        raise TypeError(
            f"ares_path takes the results of statsmodels' {', '.join(_HONOURED)}, not "
            f"{type(results if model is None else model).__name__}. {advice}"
        )
    if not hasattr(results, "cov_params") or getattr(results, "constraints", None) is not None:
        raise TypeError("ares_path cannot follow a penalised or constrained fit. Use .fit().")
    assert model is not None
    if model.exog is None or np.ndim(model.endog) != 1:
        raise ValueError(
            "ares_path needs results that hold their data, with one response. Fit again, without "
            "remove_data()."
        )
    return model


def _own_terms(
    model: Any, added: Any, caller: Mapping[str, Any]
) -> tuple[dict[str, list[int]], str]:
    """Return the columns of the terms that the model has, and the text of the others."""
    names = column_names(model)
    terms, categorical = formula_terms(model)
    known = {bare(map(plain, term.factors)): list(term.columns) for term in terms}
    known |= {bare([name]): [at] for at, name in enumerate(names)}
    known |= {term.factors: list(term.columns) for term in terms}
    response = str(model.endog_names)
    written: list[tuple[str, ...]] = []
    for item in [added] if isinstance(added, str) else added or [""]:
        if item in names:
            written.append((item,))
        elif has_dot(added_text(item)) and hasattr(model.data, "frame"):
            # As in invreg's own formulas, "." leaves out every column that the model reads.
            code = " ".join([response, *(term.name for term in terms)])
            words = re.findall(r"""(?<=Q\()".*?"|(?<=Q\()'.*?'|\w+""", code)
            read = [word.strip("\"'") for word in words]
            found = parse_terms(item, Table.of(_frame(model), transient=True), caller, read.copy)
            written += [tuple(factor.text for factor in term) for term in found]
        else:
            written += written_terms(added_text(item))
    if {bare([response]), bare([plain(response)])} & set(map(bare, written)):
        raise ValueError(f"'{response}' is the response, so it cannot be added.")
    own = {":".join(term): known[bare(term)] for term in written if bare(term) in known}
    leaving = {column for columns in own.values() for column in columns}
    last = [term for term in terms if leaving.issuperset(term.columns)]
    check_margins(last, [term for term in terms if term not in last], categorical, intercept=False)
    text = " + ".join(":".join(term) for term in written if bare(term) not in known)
    return own, text


def _rows(model: Any, given: Any) -> tuple[Any, Array]:
    """Return an index for the data that the model was given, and the positions that it used.

    statsmodels forgets the labels of dropped rows. A `given` table may still have them.
    """
    dropped = getattr(model.data, "missing_row_idx", None) or []
    nrows, labels = len(model.endog) + len(dropped), model.data.row_labels
    positions = np.delete(np.arange(nrows), dropped)
    index = given.index if isinstance(given, pd.Series | pd.DataFrame) else pd.RangeIndex(nrows)
    if len(index) == nrows and (labels is None or index[positions].equals(labels)):
        return index, positions
    labels = index if labels is None and len(index) == len(positions) else labels
    stand_ins = positions.searchsorted(np.arange(nrows)).clip(max=len(positions) - 1)
    return (pd.RangeIndex(nrows) if labels is None else labels[stand_ins]), positions


def _frame(model: Any) -> pd.DataFrame:
    frame = model.data.frame
    return frame.to_pandas() if hasattr(type(frame), "to_pandas") else pd.DataFrame(frame)


def _evaluate(model: Any, text: str, caller: Mapping[str, Any]) -> LocalSample:
    """Evaluate new terms on the rows of the formula's data that the fit used."""
    if getattr(model.data, "frame", None) is None:
        raise ValueError(
            f"{text!r} is not a column of the model, which has no formula to give it data. Pass "
            f"new columns as an array. {nearest_column(text, column_names(model))}"
        )
    frame = _frame(model)
    index, positions = _rows(model, frame)
    if not index.equals(frame.index) or not reproduces(model, frame, positions, caller):
        raise ValueError(
            "The data has been changed since the fit: the formula no longer gives the fit's own "
            "columns. Fit again, or pass the new columns as an array."
        )
    used = np.isin(np.arange(len(frame)), positions)
    sample = read_formula({"added": text}, frame, caller, used).local("ares_path")
    sample.refuse("ares_path")
    refuse_missing(sample.n_missing, repr(text))
    return sample
