"""The inverse model's sample: predictors on the left, and a basis of the response on the right."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from invreg.core.arrays import Array
from invreg.core.columns import Columns, Piece
from invreg.core.errors import NotAvailable
from invreg.core.limits import MAX_BASIS
from invreg.core.rows import LocalRows
from invreg.formula.design import Side
from invreg.formula.expression import Expression
from invreg.formula.namespace import BASES
from invreg.formula.syntax import has_cbind
from invreg.reduction.common.model import ReductionModel
from invreg.reduction.common.variables import stratified_rows
from invreg.sample.local import LocalSample, Sample
from invreg.summary import shorten
from invreg.tables.errors import FormulaError, listing


class InverseModel(ReductionModel):
    """A model with the sides "predictors" and "basis", and perhaps "response" and "groups".

    Its rows are the predictors and then the basis. A basis that is one factor is not expanded:
    the rows carry its codes. With groups, the rows carry theirs, and each has its own basis.
    """

    def _compose(self, sample: Sample) -> str:
        return f"{sample.sides['predictors'].text} ~ {sample.sides['basis'].text}"

    def _check(self) -> None:
        if not self.sample.sides["basis"].names:
            raise FormulaError(
                f"{self.formula!r} has no basis. Put a function of the response on the right, "
                "such as poly(y, 2)."
            )
        if len(self._basis_names) > MAX_BASIS:
            raise ValueError(
                f"The basis has {len(self._basis_names):,} columns, and the limit is "
                f"{MAX_BASIS:,}. Use a smaller basis or fewer groups."
            )

    @property
    def _is_sliced(self) -> bool:
        """Whether the rows carry the basis as codes."""
        sides = self.sample.sides
        return "groups" not in sides and sides["basis"].lone_factor is not None

    @property
    def _slice_coding(self) -> Array | None:
        """If `is_sliced`, each slice's values of the basis columns."""
        return self.sample.sides["basis"].codings[0].products[0][0][1] if self._is_sliced else None

    @property
    def _strata(self) -> Array | None:
        return np.arange(self._n_strata) if "groups" in self.sample.sides else None

    @property
    def _intercept_names(self) -> list[str]:
        if "groups" not in self.sample.sides:
            return ["Intercept"]
        factor = self.sample.sides["groups"].factors[0]
        return [f"{factor.expression.name}[{level}]" for level in factor.levels or ()]

    @property
    def _basis_names(self) -> list[str]:
        """The labels of `basis_columns`."""
        names = self.sample.sides["basis"].names
        if "groups" not in self.sample.sides:
            return names
        return [f"{group}:{name}" for name in names for group in self._intercept_names]

    def _row_builder(self) -> Callable[[LocalSample], LocalRows]:
        return partial(_inverse_rows, sliced=self._is_sliced)

    @cached_property
    def _basis_arguments(self) -> list[Expression] | None:
        """What the basis is a function of, if that is beyond doubt."""
        basis = self.sample.sides["basis"]
        if self.sample.design.arguments:
            return [basis.lone_factor.expression] if basis.lone_factor else None
        found = [tuple(dict.fromkeys(factor.expression.expanded)) for factor in basis.factors]
        if len(set(found)) == 1:
            return list(found[0])
        return [Expression.column(basis.variables[0])] if len(basis.variables) == 1 else None

    @property
    def response_names(self) -> list[str]:
        if "response" in self.sample.sides:
            return super().response_names
        basis = self.sample.sides["basis"]
        names = [expression.text for expression in self._basis_arguments or ()]
        return names or (basis.names if basis.matrix else basis.variables)

    def _with_response(self, purpose: str) -> Sample:
        if "response" in self.sample.sides:
            return self.sample
        if self._basis_arguments is None:
            raise NotAvailable(
                f"{purpose} needs the response, which the basis ({listing(self.response_names)}) "
                "does not single out. Pass response= when you build the model."
            )
        if "_response_sample" not in vars(self):
            self._response_sample = self.sample.rewrite(
                {"response": self._basis_arguments}, purpose
            )
        return self._response_sample

    def _forward_sample(self) -> Sample:
        purpose = "The forward fit"
        if "response" in self.sample.sides or self._basis_arguments is not None:
            return self._with_response(purpose)
        return self.sample.rewrite({"response": self.sample.sides["basis"].terms}, purpose)


def check_not_reversed(left: Side, right: Side, right_text: str) -> None:
    """Refuse what looks like ``response ~ predictors``."""
    plain = [
        factor.expression for factor in right.factors if factor.expression.function not in BASES
    ]
    several = len(plain) > 1 and len({name for e in plain for name in e.variables}) > 1
    if len(left.terms) == 1 and several and not has_cbind(right_text):
        is_basis = any(factor.expression.function in BASES for factor in left.factors)
        basis = f"poly({left.text}, 2)" if left.terms[0].numeric and not is_basis else left.text
        raise FormulaError(
            "The formula looks reversed. InverseRegression states the inverse model, with the "
            f"predictors on the left: '{shorten(right.text, 200)} ~ {basis}'. "
            "If you do mean one predictor and several responses, put them inside cbind()."
        )


def basis_columns(sample: LocalSample) -> Columns:
    """Return the basis, with a copy of each column for each group if there are groups."""
    basis = sample.columns("basis")
    if "groups" not in sample.sides:
        return basis
    (groups,) = sample.values("groups")
    indicators = Piece(groups.values, coding=np.eye(len(groups.levels or ())))
    products = tuple((indicators, *product) for product in basis.products)
    return Columns(products, basis.nobs, basis.guards)


def basis_rows(sample: LocalSample) -> LocalRows:
    return stratified_rows(sample, basis_columns(sample))


def _inverse_rows(sample: LocalSample, sliced: bool) -> LocalRows:
    columns = sample.columns("predictors")
    if not sliced:
        return stratified_rows(sample, Columns.join([columns, basis_columns(sample)]))
    (slices,) = sample.values("basis")
    return sample.as_rows(columns, slices=slices.values, n_cells=len(slices.levels or ()))
