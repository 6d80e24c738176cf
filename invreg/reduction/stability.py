"""How stable the directions are."""

from invreg.reduction.base import Reduction


class Stability(Reduction):
    """How stable the directions are."""
