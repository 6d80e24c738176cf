"""Predicting the response."""

from invreg.reduction.base import Reduction


class Prediction(Reduction):
    """Predicting the response."""
