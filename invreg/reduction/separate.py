"""Inverse regression with a basis for each predictor (section 6 of Bura's paper)."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Self, Unpack

import numpy as np

from invreg.core.arguments import is_integer
from invreg.core.saving import saved
from invreg.formula.design import Side, Term
from invreg.formula.syntax import QUOTED, has_dot, split_formula
from invreg.reduction.common.canonical import canonical_analysis
from invreg.reduction.common.inverse_model import InverseModel, check_not_reversed
from invreg.reduction.common.keywords import Sampling, checked
from invreg.reduction.first_moment.shapes import (
    SeparateInverseRegressionResults,
    SeparateReduction,
    Shapes,
)
from invreg.sample.dask_passes import is_dask
from invreg.sample.design import Terms, parse_terms, term_variables
from invreg.sample.local import Sample
from invreg.sample.reading import caller_names, check_response, read_arrays, read_formula
from invreg.tables.errors import FormulaError, listing
from invreg.tables.table import Table


@saved("separate inverse regression")
class SeparateInverseRegression(InverseModel):
    """Inverse regression whose curves have different shapes: a basis for each predictor.

    Each predictor is fitted by least squares on an intercept and its own basis. Leaving out the
    terms that a predictor does not need sharpens both the directions and the test of dimension.

    Parameters
    ----------
    endog : array_like
        The predictors, a row for each case.
    exog : array_like
        All the functions of the response that any predictor uses, as numeric columns.
    columns : sequence of sequences of int
        For each predictor, the positions of its own columns in `exog`.
    response : array_like, optional
        The response itself, which only prediction and the pictures need.
    $sampling

    References
    ----------
    Bura, E. Dimension reduction via parametric inverse regression, section 6.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> x, basis = shells[["L", "W", "S"]], invreg.poly(shells["M"], 2)
    >>> res = invreg.SeparateInverseRegression(x, basis, [[0, 1], [0, 1], [0]]).fit()
    >>> res.df_model.to_dict()
    {'L': 2, 'W': 2, 'S': 1}
    """

    _title = "Separate Inverse Regression"

    def __init__(
        self,
        endog: Any,
        exog: Any,
        columns: Sequence[Sequence[int]],
        *,
        response: Any = None,
        **sampling: Unpack[Sampling],
    ) -> None:
        arrays = {"predictors": endog, "basis": exog, "response": response}
        prefixes = {"predictors": "x", "basis": "f", "response": "y"}
        sample = read_arrays(arrays, prefixes, **checked(type(self), sampling))
        self._setup(sample, None, {"columns": _check_columns(columns, sample)})

    @classmethod
    def from_formula(
        cls,
        formula: str | Sequence[str],
        data: Any,
        subset: Any = None,
        *,
        response: Any = None,
        eval_env: Any = 0,
        **sampling: Unpack[Sampling],
    ) -> Self:
        """Build the model from a formula for each shape.

        Parameters
        ----------
        formula : str or list of str
            Inverse formulas, in a list or joined by semicolons: ``"L + W ~ poly(M, 2); S ~ M"``.
            On the left, ``.`` stands for the columns that no other formula uses. On the right,
            ``1`` is a flat curve.
        data : DataFrame
            A pandas, Polars or Arrow table.
        subset : array_like, optional
            A mask, or index labels, of the rows to use.
        response : str or array_like, optional
            The response, as formula text or values. The default is the bases' argument.
        $columns

        Returns
        -------
        SeparateInverseRegression

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> formulas = ["S ~ M", ". ~ poly(M, 2)"]
        >>> invreg.SeparateInverseRegression.from_formula(formulas, shells).formula
        'S ~ M; L + W ~ poly(M, 2)'
        """
        if is_dask(data):
            raise TypeError(
                "SeparateInverseRegression resamples its rows, so it needs them in memory. On "
                "Dask, use InverseRegression with the richest of the bases."
            )
        caller, sides, vectors = caller_names(eval_env), {}, {"response": response}
        if isinstance(response, str):
            check_response(response)
            sides["response"] = vectors.pop("response")
        named = [sampling.get(key) for key in ("weights", "freq_weights", "cluster", "time")]
        others = [name for name in (*named, response) if isinstance(name, str)]
        lefts, rights = _parse(formula, Table.of(data, transient=True), caller, others)
        sides |= {"basis": _joined(rights), "predictors": _joined(lefts)}
        if not sides["basis"]:
            raise FormulaError("Every curve is flat. Give some a basis, such as poly(y, 2).")
        sample = read_formula(
            sides, data, caller, subset, vectors=vectors, **checked(cls, sampling)
        )
        check_not_reversed(sample.sides["predictors"], sample.sides["basis"], sides["basis"])
        shapes: dict[int, list[int]] = {}
        for left, right in zip(lefts, rights, strict=True):
            own = [at for term in _find(right, sample.sides["basis"]) for at in term.columns]
            for term in _find(left, sample.sides["predictors"], margins=False):
                if term.columns.start in shapes:
                    raise FormulaError(f"'{term.name}' is on the left of two formulas. Keep one.")
                shapes |= dict.fromkeys(term.columns, own)
        columns = [shapes[at] for at in range(len(shapes))]
        return cls._from_sample(sample, _written(sample, columns), {"columns": columns})

    @property
    def _is_sliced(self) -> bool:
        return False

    @property
    def _own_columns(self) -> list[list[int]]:
        return list(self._options["columns"])

    def _compose(self, sample: Sample) -> str:
        return _written(sample, _check_columns(self._options["columns"], sample))

    def _options_for(self, sample: Sample) -> dict[str, Any]:
        """Each predictor that stays keeps its own basis, also under another power."""
        old, new = (_predictor_keys(each) for each in (self.sample, sample))
        own = {key: self._own_columns[at] for at, keys in enumerate(old) for key in keys}
        return {"columns": [own.get(name, own.get(variables)) for name, variables in new]}

    def fit(self) -> SeparateInverseRegressionResults:
        """Fit the inverse curves and estimate the directions.

        Returns
        -------
        SeparateInverseRegressionResults

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> formula = "L + W ~ poly(M, 2); S ~ M"
        >>> invreg.SeparateInverseRegression.from_formula(formula, shells).fit()
        <SeparateInverseRegressionResults: 3 predictors, 200 rows>
        """
        shapes = Shapes(*canonical_analysis(self, odds=True), self._options["columns"])
        return SeparateInverseRegressionResults(SeparateReduction(self, shapes.subspace(), shapes))


def _predictor_keys(sample: Sample) -> list[tuple[str, frozenset[str]]]:
    """Each predictor's name, and the columns of the table that its term reads."""
    side = sample.sides["predictors"]
    return [
        (side.names[at], frozenset(name for each in term.expressions for name in each.variables))
        for term in side.terms
        for at in term.columns
    ]


def _check_columns(columns: Any, sample: Sample) -> list[list[int]]:
    p, q = (len(sample.sides[side].names) for side in ("predictors", "basis"))
    each = columns if np.iterable(columns) else []
    listed: list[list[Any]] = [list(own) if np.iterable(own) else [None] for own in each]
    positions = [at for own in listed for at in own]
    valid = all(is_integer(at) for at in positions)
    if len(listed) != p or not positions or not valid or not set(positions) <= set(range(q)):
        raise ValueError(
            f"columns must hold a list for each of the {p:,} predictors, with the positions (from "
            f"0 to {q - 1:,}) of its own columns in the basis, such as [[0], [0, 1]]."
        )
    return [sorted({int(at) for at in own}) for own in listed]


def _parse(
    formula: Any, table: Table, caller: Mapping[str, Any], others: list[str]
) -> tuple[list[Terms], list[Terms]]:
    """Return the terms on the left and on the right of each formula."""
    if isinstance(formula, str):
        formula = [part for part in re.findall(f"(?:{QUOTED}|[^;])+", formula) if part.strip()]
    pairs = [split_formula(part) for part in (formula if np.iterable(formula) else [formula])]
    if any(has_dot(right) for _, right in pairs):
        raise FormulaError("'.' stands for predictors, which go on the left: '. ~ poly(y, 2)'.")
    rights = [parse_terms(right, table, caller, list) for _, right in pairs]
    named = [[] if has_dot(left) else parse_terms(left, table, caller, list) for left, _ in pairs]
    taken = term_variables(rights + named) + others
    lefts = [
        terms or parse_terms(left, table, caller, taken.copy)
        for terms, (left, _) in zip(named, pairs, strict=True)
    ]
    return lefts, rights


def _joined(sides: list[Terms]) -> str:
    return " + ".join(":".join(e.text for e in term) for terms in sides for term in terms)


def _find(terms: Terms, side: Side, margins: bool = True) -> list[Term]:
    """Return the side's terms that one formula names."""
    wanted = {frozenset(expression.name for expression in term) for term in terms}
    found = [term for term in side.terms if frozenset(term.factors) in wanted]
    for term in (term for term in found if margins and not term.numeric):
        # The coding of a factor's interaction leaves out what any formula's margins span.
        lacking = [t.name for t in side.terms if set(t.factors) < set(term.factors)]
        if lacking := [name for name in lacking if name not in {t.name for t in found}]:
            raise FormulaError(
                f"'{term.name}' needs {listing(lacking)} beside it, since another formula has "
                "that term. Write the interaction with *."
            )
    return found


def _written(sample: Sample, columns: list[list[int]]) -> str:
    """Write a formula for each shape."""
    lefts: dict[str, list[str]] = {}
    for term in (term for term in sample.sides["predictors"].terms if term.columns):
        own = columns[term.columns.start]
        right = " + ".join(t.text for t in sample.sides["basis"].terms if t.columns.start in own)
        lefts.setdefault(right or "1", []).append(term.text)
    return "; ".join(f"{' + '.join(left)} ~ {right}" for right, left in lefts.items())
