"""Which predictors matter."""

from invreg.reduction.base import Reduction


class PredictorTests(Reduction):
    """Which predictors matter."""
