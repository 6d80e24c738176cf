"""Reading the rows and terms out of fitted statsmodels results."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from invreg.ares.added import NOTHING_LEFT, is_text
from invreg.ares.statsmodels_formula import Formula, rows_used
from invreg.core.arrays import Array
from invreg.sample.aligning import on_rows_used
from invreg.sample.reading import fresh_name, read_arrays
from invreg.smooth.borrowed import Borrowed, NegativeBinomialP
from invreg.smooth.families import Family, Gaussian
from invreg.smooth.observations import Observations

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


class Regression:
    """A copy of a regression's rows of positive weight, with the added columns after its own."""

    def __init__(self, results: Any, added: Any, caller: Mapping[str, Any]) -> None:
        model = _checked_model(results)
        formula, nobs, given = Formula(model, caller), len(model.endog), []
        self.names, self.n_own = list(formula.names), len(formula.names)
        self.resolution = [float(np.finfo(float).eps)] * self.n_own
        """The relative rounding error of each column."""
        self.added, new = formula.split(added) if is_text(added) else ({}, None)
        """The columns of each added term."""
        design = [np.asarray(model.exog, dtype=float)]
        for term, columns, rounding in _array(model, added) if new is None else formula.read(new):
            self.added[term] = range(len(self.names), len(self.names) + columns.shape[1])
            design.append(columns.to_numpy())
            self.resolution += [rounding] * columns.shape[1]
            for name in columns:
                self.names.append(fresh_name(name, self.names))
        if not self.added:
            raise ValueError(NOTHING_LEFT)

        def each_row(name: str, default: float) -> Array:
            # A model holds any keyword that it was given, even one that it ignores.
            value = getattr(model, name, None) if name in _HONOURED[type(model).__name__] else None
            if value is None or np.all(value == default):
                return np.full(nobs, default)
            given.append(name)
            return np.broadcast_to(np.asarray(value, dtype=float), nobs)

        weights = each_row("weights", 1) * each_row("var_weights", 1) * each_row("n_trials", 1)
        counts = each_row("freq_weights", 1)
        offset = each_row("offset", 0) + each_row("exposure", 0)  # statsmodels holds its logarithm.
        endog, weights = np.asarray(model.endog, dtype=float)[:, None], 1.0 * weights * counts
        rows = Observations(
            np.hstack(design), weights, counts=counts, response=endog, offset=offset
        )
        labels, name, used = model.data.row_labels, model.endog_names, weights > 0
        self.rows, self.fitted = rows.take(used), np.asarray(results.predict(), dtype=float)[used]
        self.index = (pd.RangeIndex(nobs) if labels is None else labels)[used]
        self.response_name = f"share of {name[0]}" if isinstance(name, list) else str(name)
        self.family, kind = _family(model)
        self.model = f"{self.response_name} ~ {formula.without(self.added)} ({kind})"
        """The model without the added terms, in words."""
        self.model += f", with {' and '.join(given)}" * bool(given)


def _array(model: Any, added: Any) -> list[tuple[str, pd.DataFrame, float]]:
    """Read new columns as `Formula.read` does new terms."""
    given = on_rows_used(added, "added", *rows_used(model, added))
    sample = read_arrays({"added": given}, {"added": "w"})
    side, columns, found = sample.sides["added"], sample.columns("added"), []
    table, constant = pd.DataFrame(columns.to_array(), columns=side.names), model.k_constant
    for term in side.terms:
        own = table.iloc[:, term.columns]
        if not (term.numeric or constant):  # A factor's contrasts count on an intercept.
            own, constant = own.assign(Intercept=1.0), True
        found.append((term.name, own, columns.resolution[term.columns].max()))
    return found


def _family(model: Any) -> tuple[Family, str]:
    """Return the family that has the model's likelihood, and the kind of model in words."""
    from statsmodels.genmod import families

    kind, method = type(model).__name__, getattr(model, "loglike_method", None)
    if kind == "GLM":
        names = type(model.family).__name__, type(model.family.link).__name__
        return Borrowed(model.family), "GLM: {}, with the {} link".format(*names)
    if kind in ("Logit", "Probit"):
        return Borrowed(families.Binomial(getattr(families.links, kind)())), kind
    if method == "geometric":
        return Borrowed(families.NegativeBinomial(alpha=1.0)), f"{kind}, geometric"
    if kind.startswith("NegativeBinomial"):
        power = getattr(model, "parameterization", 1 if method == "nb1" else 2)
        return NegativeBinomialP(power=power, centre=model.endog.mean()), f"{kind}, NB{power:g}"
    return Borrowed(families.Poisson()) if kind == "Poisson" else Gaussian(), kind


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
