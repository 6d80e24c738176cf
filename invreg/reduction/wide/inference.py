"""What the fits for wide data share: nothing that rests on the unrestricted fit applies."""

from typing import Any, ClassVar

from invreg.core.arguments import whole_number
from invreg.core.errors import NotAvailable
from invreg.core.moments import compress
from invreg.reduction.common.inverse_model import InverseModel, basis_rows
from invreg.reduction.inverse.reduction import InverseReduction
from invreg.sample.lone import find_lone


def given_dimension(d: Any, least: int, most: int) -> int:
    """Check a dimension that was passed to a fit."""
    try:
        return whole_number(d, "d", least, most)
    except ValueError as error:
        raise ValueError(
            f"{error} The rank of the basis (the slices less one) and the number of predictors "
            "both limit it."
        ) from None


class WideReduction(InverseReduction):
    """Directions with no decomposition of a full covariance matrix, and so with no tests."""

    term_tests = ()
    fitted_by: ClassVar[str]

    def has_lone_case(self) -> bool:
        sample, model = self.sample, self.model
        if find_lone(sample, model._row_builder()):
            return True
        if not isinstance(model, InverseModel) or model._is_sliced:
            return False
        return bool(find_lone(sample, basis_rows, compress(sample.rows(basis_rows, "remove_data"))))

    def unavailable(self, what: str) -> NotAvailable:
        return NotAvailable(
            f"{what} is not available after {self.fitted_by}: it rests on a plain fit(), with no "
            "selection, penalty or structure. Use fit() on predictors that were chosen without "
            "these rows, or cross-validate predict_response()."
        )


def flattery_note(n_used: int, nobs: int) -> list[str]:
    """Warn when `n_used` predictors could fit a good part of any response."""
    if 4 * n_used < nobs:
        return []
    return [
        "With so many predictors for each row, even noise looks related to the response in the "
        "training rows. Judge pictures and predictions on other rows."
    ]
