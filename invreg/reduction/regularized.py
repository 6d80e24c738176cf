"""Regularised directions."""

from invreg.reduction.model import ReductionModel


class Regularizable(ReductionModel):
    """A model that can be fitted with a penalty."""
