"""Seo's locally linear added-variable plot, and its ARES path."""

from invreg.ares import ResidualPath, ares_path
from invreg.partial_linear import migrations as migrations
from invreg.partial_linear.hypotheses import FTest, ShapeTest
from invreg.partial_linear.model import PartialLinearAV, path_along
from invreg.partial_linear.path import AresPath
from invreg.partial_linear.results import PartialLinearAVResults

__all__ = [
    "AresPath",
    "FTest",
    "PartialLinearAV",
    "PartialLinearAVResults",
    "ResidualPath",
    "ShapeTest",
    "ares_path",
    "path_along",
]
