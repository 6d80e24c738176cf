"""The ARES path along the first direction."""

from invreg.reduction.base import Reduction


class Ares(Reduction):
    """The ARES path along the first direction."""
