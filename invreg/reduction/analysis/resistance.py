"""``fit(resistant=True)``: any estimator's fit of the rows that are not gross."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from invreg.reduction.analysis.outliers import gross_rows
from invreg.reduction.analysis.results import DirectionResults
from invreg.reduction.common.model import ReductionModel

Model = TypeVar("Model", bound=ReductionModel)
Results = TypeVar("Results", bound=DirectionResults)


def without_gross_rows(model: Model, fit: Callable[[Model], Results]) -> Results:
    """Fit a model of the other rows, and have its results list those that were set aside."""
    sample = model._forward_sample().local("A resistant fit")
    gross = gross_rows(sample, model._options.get("family"))
    results = fit(model._altered(rows=~gross))
    return with_outliers(results, sample.nobs - results.nobs, sample.index[gross])


def with_outliers(results: Results, count: int | None, labels: Any) -> Results:
    return replace(results, _fit=replace(results._fit, n_outliers=count, outliers=labels))
