"""Pictures of a reduction."""

from invreg.reduction.base import Reduction


class Pictures(Reduction):
    """Pictures of a reduction."""
