"""Find the shape of a regression: which combinations of predictors matter, and along what curve."""

from invreg import datasets
from invreg.core.cautions import CollinearityWarning
from invreg.core.saving import _restore as _restore  # saved files name it here
from invreg.core.saving import load
from invreg.core.subspaces import subspace_distance
from invreg.formula.bases import fourier, poly
from invreg.formula.errors import FormulaError
from invreg.formula.slicing import slices
from invreg.reduction.directional import DirectionalRegression
from invreg.reduction.inverse_regression import InverseRegression
from invreg.reduction.phd import PrincipalHessianDirections
from invreg.reduction.save import SlicedAverageVariance
from invreg.reduction.sir import SlicedInverseRegression

__all__ = [
    "CollinearityWarning",
    "DirectionalRegression",
    "FormulaError",
    "InverseRegression",
    "PrincipalHessianDirections",
    "SlicedAverageVariance",
    "SlicedInverseRegression",
    "datasets",
    "fourier",
    "load",
    "poly",
    "slices",
    "subspace_distance",
]
