"""What every reduction model does before its own decomposition."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self, TypeVar

from invreg.core.arrays import Array
from invreg.core.errors import CollinearityWarning, NotAvailable, warn
from invreg.core.limits import MAX_COLUMNS
from invreg.core.moments import Compressed, compress
from invreg.core.rank import Span, span
from invreg.core.rows import LocalRows, Rows
from invreg.reduction.common.keywords import spell_out
from invreg.reduction.common.variables import count_groups
from invreg.sample.design import Written
from invreg.sample.local import LocalSample, Sample
from invreg.sample.reading import caller_names
from invreg.tables.errors import FormulaError, listing

Results = TypeVar("Results", covariant=True)


class _Refittable(Protocol[Results]):
    """Gives `refit` the type of a subclass's results, which this layer cannot import."""

    def _altered(self, *changes: Any, **options: Any) -> Self: ...

    def fit(self) -> Results: ...


class ReductionModel(ABC):
    """A sample, whose side "predictors" is to be reduced, and an estimator's options.

    A subclass says how the sample becomes rows (`_row_builder`), and defines `fit`. The rows
    hold the predictors and then any other columns.
    """

    _title: ClassVar[str]
    _needs_group_covariances: ClassVar[bool] = False
    _forms: ClassVar[tuple[str, ...]] = ("two-way clusters",)
    """What it takes of the input that `Sample.refuse` names."""

    sample: Sample
    formula: str | None
    """None for a model built from arrays."""
    _options: dict[str, Any]

    fit: Callable[..., Any]

    def __init_subclass__(cls) -> None:
        spell_out(cls)

    def _setup(self, sample: Sample, formula: str | None, options: dict[str, Any]) -> Self:
        self.sample, self.formula, self._options = sample, formula, options
        if not self.predictor_names:
            raise FormulaError(f"{formula!r} has no predictors. Name at least one.")
        sample.refuse(type(self).__name__, but=self._forms)
        self._check()
        rows = self._rows
        if isinstance(rows, LocalRows) and rows.columns.guards and not self._is_wide:
            # The checksums are fresh now, which saves reading large data once more to check them.
            self._compressed = self._compress(rows.unguarded())
        elif sample.provisional and not self._is_wide:
            self._compressed = self._compress(rows)  # This pass confirms the rows too.
        return self

    @classmethod
    def _from_sample(cls, sample: Sample, formula: str | None, options: dict[str, Any]) -> Self:
        """Build the model on rows that have been read already."""
        return sample.confirm(lambda rows: cls.__new__(cls)._setup(rows, formula, options))

    @abstractmethod
    def _check(self) -> None:
        """Refuse a sample or options that the estimator cannot use."""

    @abstractmethod
    def _row_builder(self) -> Callable[[LocalSample], LocalRows]:
        """Return a function from rows in memory to the engine's rows.

        Dask sends it to the workers, so it must not hold the model.
        """

    @abstractmethod
    def _compose(self, sample: Sample) -> str:
        """Write the formula of a sample."""

    @property
    def predictor_names(self) -> list[str]:
        return self.sample.sides["predictors"].names

    @property
    def response_names(self) -> list[str]:
        return [term.name for term in self.sample.sides["response"].terms]

    @property
    def _strata(self) -> Array | None:
        """With `groups`, the level of that factor for each code of the rows."""
        return None

    @property
    def _own_columns(self) -> list[list[int]] | None:
        """The columns of the basis that each predictor's inverse curve uses, if not all."""
        return None

    @property
    def _n_strata(self) -> int:
        return count_groups(self.sample)

    @property
    def _is_wide(self) -> bool:
        """Whether the predictors' covariance matrix is singular for lack of rows, or too large."""
        return len(self.predictor_names) > min(self.sample.nobs - self._n_strata - 1, MAX_COLUMNS)

    @cached_property
    def _rows(self) -> Rows:
        return self.sample.rows(self._row_builder(), "This")

    def _rows_for(self, purpose: str) -> Rows:
        """Return `rows`, or say that `purpose` needs them if they were removed."""
        self.sample.require_rows(purpose)
        return self._rows

    def _with_response(self, purpose: str) -> Sample:
        """Return the sample with y as its side "response"."""
        return self.sample

    def _forward_sample(self) -> Sample:
        """Return the sample whose side "response" a forward fit is to explain."""
        return self.sample

    @property
    def _unclassical(self) -> str | None:
        """The option, if any, under which the classical tests and likelihoods do not hold."""
        if clustering := self.sample.clustering:
            return f"{clustering[0]}="
        return "unequal weights" if self.sample.weighted else None

    def _require_classical(self, what: str) -> None:
        if option := self._unclassical:
            raise NotAvailable(f"{what} is not valid with {option}. Use the default method.")

    def refit(
        self: _Refittable[Results],
        rows: Any = None,
        weights: Any = None,
        terms: Any = None,
        **options: Any,
    ) -> Results:
        """Fit the model again with other rows, weights, predictors or options.

        Parameters
        ----------
        rows : array_like, optional
            Positions among the rows that this model uses, which may repeat, or a mask of them.
            The predictors' columns, and any knots, stay as they are.
        weights : array_like, optional
            New case weights, one for each of those rows.
        terms : str, optional
            Other predictors, as a formula writes them. They must be complete in the rows used.
        **options
            Other values of the model's own options, such as ``n_slices``.

        Returns
        -------
        results
            Those of ``fit()``.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> model = invreg.SlicedInverseRegression.from_formula("M ~ L + W + S", shells)
        >>> model.refit(rows=range(100), terms="L + log(S)", n_slices=4)
        <SlicedInverseRegressionResults: 2 predictors, 100 rows>
        """
        return self._altered(rows, weights, terms, caller_names(), **options).fit()

    def _altered(
        self,
        rows: Any = None,
        weights: Any = None,
        terms: Written | None = None,
        caller: Mapping[str, Any] | None = None,
        counts: Any = None,
        **options: Any,
    ) -> Self:
        """Return the model that `refit` fits."""
        if unknown := options.keys() - self._options.keys():
            raise TypeError(f"{type(self).__name__} has no option {listing(sorted(unknown))}.")
        sample, formula = self.sample, self.formula
        if rows is not None or weights is not None or counts is not None:
            sample = sample.resampled(rows, weights, "Refitting", counts)
        if terms is None:
            return self._from_sample(sample, formula, self._options | options)
        sample = sample.rewrite({"predictors": terms}, "Refitting", caller)
        model = self._from_sample(sample, formula, self._options_for(sample) | options)
        model.formula = formula and model._compose(sample)
        return model

    def _options_for(self, sample: Sample) -> dict[str, Any]:
        """Return the options as they apply to a sample with other predictors."""
        return self._options

    @cached_property
    def _compressed(self) -> Compressed:
        if self._is_wide:
            raise self._too_wide()
        return self._compress(self._rows)

    def _compress(self, rows: Rows) -> Compressed:
        return compress(rows, by_group=self._needs_group_covariances)

    def _too_wide(self) -> ValueError:
        n_predictors = len(self.predictor_names)
        if n_predictors < self.sample.nobs - self._n_strata:
            cause = f"The limit for a full covariance matrix is {MAX_COLUMNS:,} predictors"
        else:
            cause = f"There are too few rows: {self.sample.nobs:,} are usable"
        widest = max(self.sample.sides["predictors"].terms, key=lambda term: len(term.columns))
        blame = ""
        if 2 * len(widest.columns) > max(n_predictors, 2):
            blame = (
                f" '{widest.name}' alone has {len(widest.columns):,} columns; if it identifies "
                "rows, leave it out."
            )
        if 2 * self._n_strata > self.sample.nobs:
            blame = f" They fall in {self._n_strata:,} groups; groups= must be a factor."
        return ValueError(
            f"{cause}, and the model has {n_predictors:,} predictors.{blame} Use fewer "
            "predictors; or fit_regularized() of InverseRegression or SlicedInverseRegression; "
            "or InverseRegression's fit(structure='diagonal') or fit(structure='isotropic')."
        )

    def _need_rows(self, needed: int, what: str, remedy: str) -> None:
        if self.sample.nobs < needed:
            raise ValueError(
                f"There are too few rows: {what} at least {needed:,}, and {self.sample.nobs:,} are "
                f"usable. Use {remedy}."
            )

    def _constant_response(self) -> ValueError:
        return ValueError(
            f"The response {listing(self.response_names)} is constant in the rows used"
            f"{' within each group' * (self._n_strata > 1)}. Use a response that varies."
        )

    def _whiten(self) -> Span:
        """Orthogonalise the predictors' compressed rows, and warn of those that are set aside."""
        names, compressed = self.predictor_names, self._compressed
        matrix = compressed.total_root(self._strata)[:, : len(names)]
        noise = compressed.noise[: len(names)]
        predictors = span(matrix, noise)
        aside = sorted({*range(len(names))} - {*predictors.kept.tolist()})
        for term in self.sample.sides["predictors"].terms if aside else ():
            if len(term.columns) > 1 and any(at in term.columns for at in aside):
                # A term's own redundancy, such as cr() spanning the constant, is no news.
                own = span(matrix[:, term.columns], noise[term.columns]).kept
                named = (own + term.columns.start).tolist() or term.columns
                aside = [at for at in aside if at not in term.columns or at in named]
        self._set_aside(aside, "constant, or a linear combination of earlier predictors")
        return predictors

    def _set_aside(self, positions: list[int], cause: str) -> None:
        names = [self.predictor_names[at] for at in positions]
        if len(names) == len(self.predictor_names):
            raise ValueError(f"Every predictor is constant: {listing(names)}. Use some that vary.")
        if names:
            warn(
                f"Set aside {listing(names, 20)}: {cause}. Such a predictor gets zero in every "
                "direction. Leave it out of the model to silence this.",
                CollinearityWarning,
            )

    def _without_data(self) -> Self:
        return self._from_state(self.sample.without_data(), self.formula, self._options)

    def _to_state(self) -> dict[str, Any]:
        return {"sample": self.sample, "formula": self.formula, "options": self._options}

    @classmethod
    def _from_state(cls, sample: Sample, formula: str | None, options: dict[str, Any]) -> Self:
        model = cls.__new__(cls)
        model.sample, model.formula, model._options = sample, formula, options
        return model
