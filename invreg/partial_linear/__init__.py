"""Seo's locally linear added-variable plot, and ARES paths."""

from invreg.partial_linear.classical import ResidualPath, ares_path
from invreg.partial_linear.model import PartialLinearAV
from invreg.partial_linear.path import AresPath
from invreg.partial_linear.results import PartialLinearAVResults

__all__ = ["AresPath", "PartialLinearAV", "PartialLinearAVResults", "ResidualPath", "ares_path"]
