"""The estimators that take a forward formula, ``response ~ predictors``."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Self, Unpack

from invreg.core.arrays import Array
from invreg.core.cases import Cases
from invreg.core.cutting import Slicer, default_slice_count
from invreg.core.rows import LocalRows
from invreg.formula.slicing import learn_slices, slice_codes
from invreg.formula.syntax import has_cbind, split_formula
from invreg.reduction.common.keywords import Sampling, checked
from invreg.reduction.common.model import ReductionModel
from invreg.reduction.common.variables import group_codes, stratified_rows
from invreg.sample.local import LocalSample, Sample
from invreg.sample.reading import caller_names, check_response, read_arrays, read_formula
from invreg.summary import shorten
from invreg.tables.errors import FormulaError, listing, quote
from invreg.tables.variables import Variable


class ForwardModel(ReductionModel):
    """A model with the sides "response" and "predictors", and perhaps "groups".

    Its rows are the predictors and then the response. A subclass with options of its own has
    its own constructors, so that `help` shows them.
    """

    def __init__(self, endog: Any, exog: Any, **sampling: Unpack[Sampling]) -> None:
        self._read_arrays(endog, exog, sampling)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        subset: Any = None,
        *,
        eval_env: Any = 0,
        **sampling: Unpack[Sampling],
    ) -> Self:
        """Build the model from ``response ~ predictors``."""
        return cls._read_formula(formula, data, caller_names(eval_env), subset, sampling)

    def _row_builder(self) -> Callable[[LocalSample], LocalRows]:
        return _rows_with_response

    def _read_arrays(
        self, endog: Any, exog: Any, sampling: Sampling, groups: Any = None, **options: Any
    ) -> None:
        self._setup(self._array_sample(endog, exog, sampling, groups), None, options)

    def _array_sample(
        self, endog: Any, exog: Any, sampling: Sampling, groups: Any, **offsets: Any
    ) -> LocalSample:
        arrays = {"predictors": exog, "response": endog, "groups": groups, **offsets}
        prefixes = {"predictors": "x", "response": "y", "groups": "group"} | {k: k for k in offsets}
        if endog is None or exog is None:
            raise TypeError(f"{type(self).__name__} needs both the response and the predictors.")
        return read_arrays(arrays, prefixes, **checked(type(self), sampling))

    @classmethod
    def _read_formula(
        cls,
        formula: str,
        data: Any,
        caller: Mapping[str, Any],
        subset: Any,
        sampling: Sampling,
        groups: Any = None,
        offsets: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Self:
        left, right = split_formula(formula)
        check_response(left)
        sides = {"response": left, "predictors": right}
        vectors = {"groups": groups, **(offsets or {})}
        sample = read_formula(
            sides, data, caller, subset, vectors=vectors, provisional=True, **checked(cls, sampling)
        )
        return cls._from_sample(sample, formula, options)

    def _compose(self, sample: Sample) -> str:
        offsets = (e.text for e in sample.design.expressions() if e.mark == "offset")
        right = " + ".join([sample.sides["predictors"].text, *offsets])
        return f"{sample.sides['response'].text} ~ {right}"

    def _check(self) -> None:
        response, predictors = self.sample.sides["response"], self.sample.sides["predictors"]
        if not response.factors:
            raise FormulaError(f"{self.formula!r} has no response. Name one on the left.")
        declared = self.formula is not None and has_cbind(split_formula(self.formula)[0])
        if len(response.terms) > 1 and not declared and not self._options.get("family"):
            name = type(self).__name__
            if self.formula is None and len(predictors.names) == 1:
                raise ValueError(f"The arrays look reversed. Call {name}(y, X).")
            if self.formula is not None and len(predictors.variables) == 1 < len(
                response.variables
            ):
                raise FormulaError(
                    f"The formula looks reversed. {name} takes the response on the left: "
                    f"'{quote(predictors.variables[0])} ~ {shorten(response.text, 200)}'."
                )
        own = {factor.expression for factor in response.factors}
        if both := [f.expression.name for f in predictors.factors if f.expression in own]:
            raise FormulaError(
                f"{listing(both)} is both the response and a predictor. Take it off the right side."
            )


class SlicedModel(ForwardModel):
    """A model whose rows are the predictors, coded by the slice of the response.

    Its options are `n_slices` and `slicing`. With groups, each is sliced on its own.
    """

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        n_slices: int | Sequence[int] | None = None,
        slicing: str = "quantile",
        groups: Any = None,
        **sampling: Unpack[Sampling],
    ) -> None:
        self._read_arrays(endog, exog, sampling, groups, n_slices=n_slices, slicing=slicing)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        subset: Any = None,
        *,
        n_slices: int | Sequence[int] | None = None,
        slicing: str = "quantile",
        groups: Any = None,
        eval_env: Any = 0,
        **sampling: Unpack[Sampling],
    ) -> Self:
        """Build the model from a formula.

        Parameters
        ----------
        formula : str
            ``response ~ predictors``.
        $table
        n_slices, slicing, groups
            As for the class.
        $columns

        Returns
        -------
        model

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> model = invreg.SlicedInverseRegression.from_formula("M ~ .", shells, n_slices=4)
        >>> len(model.fit().slice_sizes)
        4
        """
        options: dict[str, Any] = {"n_slices": n_slices, "slicing": slicing}
        caller = caller_names(eval_env)
        return cls._read_formula(formula, data, caller, subset, sampling, groups, **options)

    def _default_slices(self) -> int:
        per_group = self.sample.nobs // self._n_strata
        spare = (self.sample.nobs - len(self.predictor_names)) // self._n_strata
        return min(default_slice_count(per_group), spare if spare > 1 else 10)

    @cached_property
    def _slicer(self) -> Slicer:
        n_slices: int | Sequence[int] | None = self._options["n_slices"]
        n_slices = self._default_slices() if n_slices is None else n_slices
        learn = partial(_learn_slicer, n_slices, self._options["slicing"])
        slicer = self.sample.summarise(learn, "Slicing")
        if slicer.n_slices <= self._n_strata:
            responses = self.sample.distinct("response", 1, "Slicing")
            if self._n_strata == 1 and any(len(values) > 1 for values in responses):
                raise ValueError(
                    f"Ties in {listing(self.response_names)} leave only one slice. Use "
                    "slicing='quantile', more slices, or C() for a slice for each value."
                )
            raise self._constant_response()
        return slicer

    @property
    def _strata(self) -> Array | None:
        return self._slicer.outer if "groups" in self.sample.sides else None

    def _row_builder(self) -> Callable[[LocalSample], LocalRows]:
        return partial(_sliced_rows, slicer=self._slicer)


def _rows_with_response(sample: LocalSample) -> LocalRows:
    return stratified_rows(sample, sample.columns("predictors", "response"))


def _slicing_variables(sample: LocalSample) -> list[Variable]:
    return [
        v for side in ("groups", "response") if side in sample.sides for v in sample.values(side)
    ]


def _learn_slicer(n_slices: Any, slicing: str, sample: LocalSample, cases: Cases) -> Slicer:
    return learn_slices(_slicing_variables(sample), n_slices, slicing, cases)


def _sliced_rows(sample: LocalSample, slicer: Slicer) -> LocalRows:
    columns, slices = sample.columns("predictors"), slice_codes(slicer, _slicing_variables(sample))
    return sample.as_rows(columns, group_codes(sample), slices, slicer.n_slices)
