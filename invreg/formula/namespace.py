"""The names that a formula can use without an import."""

from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins

from invreg.core.arguments import whole_number
from invreg.core.arrays import Array
from invreg.core.limits import MAX_LEVELS
from invreg.formula.bases import fourier, poly
from invreg.formula.partition import partition
from invreg.formula.periods import periods
from invreg.formula.slicing import slices
from invreg.formula.splines import SPLINES
from invreg.formula.survival import Surv
from invreg.formula.transform import Transform, as_numbers, count_levels, stateful
from invreg.stats.powers import yeojohnson
from invreg.tables.conversion import Declared
from invreg.tables.errors import listing
from invreg.tables.variables import Variable, as_variable


class Standardize(Transform):
    """patsy's `standardize`, which loops over the rows in Python, done on whole columns."""

    def learn(
        self, x: Any, center: Any = True, rescale: Any = True, ddof: int = 0, scale: Any = True
    ) -> None:
        """As in R, a number for `center` or `scale` is the value to subtract or divide by."""
        values, scale = as_numbers(x), rescale if scale is True else scale
        own_center, own_scale = (np.asarray(flag).dtype == bool for flag in (center, scale))
        self.fixed = not (own_center and center) and not (own_scale and scale)
        nobs, mean, variance = (1, 0.0, 0.0) if self.fixed else self.cases.spread(values)
        self.mean = mean * center if own_center else np.asarray(center, float)
        if not own_scale:
            self.scale = np.asarray(scale, float)
        elif scale:
            square = variance if own_center else variance + (mean - self.mean) ** 2
            spread = np.sqrt(square * nobs / (nobs - ddof))
            self.scale = np.where(spread > 0, spread, 1.0)
        else:
            self.scale = np.ones(())

    def transform(self, x: Any, *args: Any, **options: Any) -> Array:
        return np.asarray((as_numbers(x) - self.mean) / self.scale)


class Center(Standardize):
    def learn(self, x: Any) -> None:  # type: ignore[override]
        super().learn(x, rescale=False)


class Labelled(Transform):
    """R's `factor`. The labels go with the levels in order, and stay with them on new data."""

    labels: dict[Any, Any] | None = None

    def learn(self, x: Any, levels: Any = None, labels: Any = None) -> None:
        self.fixed = labels is None or levels is not None
        if not self.fixed:
            found = (
                count_levels(as_variable(x, "the factor"), self.cases, MAX_LEVELS)[0].levels or ()
            )
            known = self.labels or _pair(found, labels)
            self.labels = {level: known[level] for level in found}

    def transform(self, x: Any, levels: Any = None, labels: Any = None) -> Any:
        if labels is None:
            return patsy.builtins.C(x, levels=levels)
        named = self.labels or _pair(levels, labels)
        codes = as_variable(x, "the factor").recode(tuple(named), "the factor")
        labelled = pd.Categorical(list(named.values()), list(dict.fromkeys(labels)))
        return patsy.builtins.C(labelled[codes])


def _pair(levels: Any, labels: Any) -> dict[Any, Any]:
    if len(levels) != len(labels):
        raise ValueError(
            f"It has {len(labels)} labels for the {len(levels)} levels {listing(list(levels))}. "
            "Name the level of each label, with levels=."
        )
    return dict(zip(levels, labels, strict=True))


def lag(x: Any, k: int = 1) -> Any:
    """The value k rows earlier."""
    if type(x) is Declared:
        raise ValueError("Put the lag inside the factor, as in C(lag(g)).")
    return pd.Series(x).shift(whole_number(k, "The lag", -(2**31), 2**31))


def interaction(*columns: Any) -> Variable:
    """R's `interaction`: a factor whose levels are the combinations that occur, as tuples."""
    factors = [as_variable(column, "the factor").as_factor() for column in columns]
    if any(factor.missing().any() for factor in factors):
        raise ValueError("One of its factors is undefined in some rows.")
    codes = np.zeros(len(columns[0]), np.int64)
    levels: list[tuple[Any, ...]] = [()]
    for factor in factors:
        own = factor.levels or ()
        codes, pairs = pd.factorize(codes * len(own) + factor.values)
        levels = [(*levels[pair // len(own)], own[pair % len(own)]) for pair in pairs.tolist()]
    return as_variable(pd.Series(levels, dtype=object), "the factor").take(codes)


def ifelse(condition: Any, yes: Any, no: Any) -> Any:
    if np.asarray(condition).dtype.kind not in "biuf":
        raise ValueError("ifelse needs truth values. Compare text first, as in g == 'a'.")
    return np.where(condition, yes, no)


def log(x: Any, base: float | None = None) -> Any:
    logs = np.log(1.0 * x)
    return logs if base is None else logs / np.log(base)


FILLS = {"fillna", "isna", "isnan", "isnull", "notna", "notnull", "nan_to_num"}
"""Functions that look for missing values."""

BASES = {"poly", "slices", "fourier", "partition", "bs", "cr", "cc", "te", "cbind"}
"""Functions whose leading arguments are the variables that they expand."""

# But for lag and cumsum, each works row by row, or summarises a column, or keeps its own state.
NAMESPACE: dict[str, Any] = {
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__ if name != "Q"},
    **{name: getattr(np, name) for name in ("sqrt", "exp", "expm1", "log2", "log10", "log1p")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "tanh", "floor", "sign")},
    "mean": np.mean,
    "median": np.median,
    "factor": stateful(Labelled)(Labelled.once),
    **SPLINES,
    "poly": poly,
    "slices": slices,
    "fourier": fourier,
    "partition": partition,
    "_periods": periods,
    "center": stateful(Center)(Center.once),
    **dict.fromkeys(("standardize", "scale"), stateful(Standardize)(Standardize.once)),
    "Surv": Surv,
    "interaction": interaction,
    "lag": lag,
    "cumsum": np.cumsum,
    "yeojohnson": yeojohnson,
    "log": log,
    "abs": np.abs,
    "round": np.round,
    "ceiling": np.ceil,
    "asin": np.arcsin,
    "pmin": lambda *columns: reduce(np.minimum, columns),
    "pmax": lambda *columns: reduce(np.maximum, columns),
    "min": lambda x: np.min(x),
    "max": lambda x: np.max(x),
    "sum": lambda x: np.sum(x),
    "sd": lambda x: np.std(x, ddof=1),
    "ifelse": ifelse,
    "c": lambda *values: list(values),
    "cbind": lambda *columns: np.column_stack(columns),
    "np": np,
    "pi": np.pi,
    "TRUE": True,
    "FALSE": False,
}

FROM_PATSY = {getattr(patsy, name): NAMESPACE[name] for name in (*SPLINES, "center")}
"""Ours stand in for ``patsy.cr`` and the like, whose state is private to patsy."""
