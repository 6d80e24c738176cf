"""The forward model, on the array-level fit of `invreg.forward` and the shared results."""

from invreg.reduction.multi_index.model import MultiIndexRegression
from invreg.reduction.multi_index.results import MultiIndexRegressionResults

__all__ = ["MultiIndexRegression", "MultiIndexRegressionResults"]
