"""Comparing bases."""

from invreg.reduction.base import Reduction


class BasisChoice(Reduction):
    """Comparing bases."""
