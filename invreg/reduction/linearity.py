"""The linearity condition."""

from invreg.reduction.base import Reduction


class Linearity(Reduction):
    """The linearity condition."""
