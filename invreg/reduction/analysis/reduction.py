"""A fit's directions, and what the shared analysis asks of its estimator."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Protocol, Self, TypeVar

import numpy as np
import pandas as pd

from invreg.core.arguments import is_integer
from invreg.core.arrays import Array
from invreg.core.errors import NotAvailable
from invreg.core.resampling import Resampler
from invreg.reduction.common.model import ReductionModel
from invreg.reduction.common.rule import Reading
from invreg.reduction.common.subspace import Subspace, project, unit_length
from invreg.sample.local import LocalSample, RowFunction, Sample

Row = tuple[float, ...]
"""A statistic, its degrees of freedom and its p-value."""


@dataclass(frozen=True, eq=False, repr=False)
class Reduction(ABC):
    """The directions of one fit. A subclass adds its own fitted numbers as fields."""

    model: ReductionModel
    subspace: Subspace
    given: int | None = field(default=None, kw_only=True)
    """The dimension, if it was fixed when the model was fitted."""
    n_outliers: int | None = field(default=None, kw_only=True)
    """How many cases a resistant fit set aside. `model` has the others. None for a plain fit."""
    outliers: pd.Index | None = field(default=None, kw_only=True)
    """The labels of their rows, which go when the rows do."""

    term_tests: ClassVar[tuple[str, ...]] = ("forward",)
    """The methods of `test_columns`. The reference pages list what these class variables say."""
    dimension_tests: ClassVar[tuple[str, ...]] = ()
    """The methods of ``dimension_test``, the default first."""
    criteria: ClassVar[tuple[str, ...]] = ()
    """The other methods of ``select_dimension``."""
    lacks: ClassVar[tuple[str, ...]] = ()
    """The results' other members that this estimator always refuses."""
    nested: ClassVar[bool] = True
    """Whether the directions for a smaller d are the first of those for a larger."""

    @property
    def sample(self) -> Sample:
        return self.model.sample

    @property
    def nobs(self) -> int:
        return self.sample.nobs

    @property
    def max_d(self) -> int:
        """The number of directions that the fit identifies."""
        return len(self.subspace.eigenvalues)

    @property
    def rank(self) -> int:
        """The estimator's own choice of d."""
        return self.max_d if self.given is None else self.given

    @property
    def dimension(self) -> int:
        """The structural dimension, as far as this estimator can tell."""
        return self.rank

    def vectors(self, d: int) -> Array:
        """Return predictors × d directions, whose variates have variance 1."""
        return self.subspace.leading(d)

    def reducer(self, d: int) -> RowFunction:
        """Return what gives the d reduced predictors of a sample. It holds no rows."""
        return partial(project, subspace=self.subspace, vectors=unit_length(self.vectors(d)))

    def root(self, d: int) -> Array | None:
        """Return rows with the covariances of what `vectors` multiply, if not the predictors'."""
        return None

    def link(self, d: int) -> Reading | None:
        """Return the fit's own link on d directions, with its intervals, if it has one."""
        return None

    def check_d(self, d: int | None, purpose: str) -> int:
        """Check a number of directions, which defaults to `rank`."""
        if d is None:
            if self.rank == 0:
                raise ValueError(
                    f"The rank is 0, so {purpose} has no directions to use by "
                    "default. Pass d=1 to use the leading one all the same."
                )
            return self.rank
        if not is_integer(d) or not 1 <= d <= self.max_d:
            raise ValueError(
                f"d must be a whole number from 1 to {self.max_d}, the number of directions that "
                f"this fit identifies, not {d!r}."
            )
        return int(d)

    def check_proper(self, d: int | None, purpose: str) -> int:
        """Check a number of directions whose span could move. It defaults to `dimension`."""
        d = self.check_d(self.dimension or None if d is None else d, purpose)
        if d == len(self.subspace.kept):
            raise ValueError(
                f"With d = {d}, the directions span all the predictors whatever the rows, so "
                f"{purpose} has nothing to measure. Use a smaller d or more predictors."
            )
        return d

    def check_method(self, what: str, method: object, known: Sequence[str]) -> str:
        """Return one of the `known` methods. The default is the first."""
        if not known:
            raise self.unavailable(what)
        if method is not None and not (isinstance(method, str) and method in known):
            raise ValueError(
                f"method must be one of {', '.join(map(repr, known))}, not {method!r}."
            )
        return method or known[0]

    def unavailable(self, what: str) -> NotAvailable:
        """The error for something that this estimator lacks."""
        return NotAvailable(f"{what} is not available for {self.model._title}.")

    def refit(self, **changes: Any) -> Self:
        """Make the same kind of fit after the changes that `ReductionModel.refit` takes."""
        fit: Self = self.model._altered(**changes).fit()._fit
        return fit

    def default_term_test(self, method: str | None) -> tuple[str, int | None]:
        """Return the test of terms to use when no d is given, and the d of the forward test."""
        return "forward", self.rank

    @abstractmethod
    def test_columns(self, method: str, d: int | None, column_sets: Sequence[Array]) -> list[Row]:
        """Test each set of predictors. None is empty, or holds one that was set aside."""

    @abstractmethod
    def fitted_means(self, sample: LocalSample, d: int | None) -> Array:
        """Return the fitted means of the response, or its classes' probabilities."""

    def resampler(self, d: int, generator: np.random.Generator) -> Resampler | None:
        """Return the predictors × d directions under other weights, if `refit` is not needed."""
        return None

    def influence(self, d: int) -> tuple[Array, Array] | None:
        """Return each row's distance and leverage, if `refit` is not needed."""
        return None

    def coefficient_intervals(self, d: int, alpha: float) -> Array | None:
        """Return its own standardised coefficients and limits, as 3 × predictors × d."""
        return None

    def without_data(self) -> Self:
        """Return a copy with no rows. What has been computed from them stays."""
        return replace(self, model=self.model._without_data(), outliers=None)


_Fit = TypeVar("_Fit", bound=Reduction, covariant=True)


class Holder(Protocol[_Fit]):
    """Results. A function of them stands with its topic, and their class takes it as a method."""

    @property
    def _fit(self) -> _Fit: ...


Results = Holder[Reduction]
