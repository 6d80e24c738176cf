"""Find the shape of a regression: which combinations of predictors matter, and along what curve."""

from invreg import datasets
from invreg.ares import ResidualPath, ares_path
from invreg.core.errors import CollinearityWarning, NotAvailable
from invreg.core.saving import _restore as _restore  # saved files name it here
from invreg.core.saving import load
from invreg.effects.marginal import MarginalEffects
from invreg.formula.bases import fourier, poly
from invreg.formula.partition import partition
from invreg.formula.slicing import slices
from invreg.formula.survival import Surv
from invreg.partial_linear import (
    AresPath,
    FTest,
    PartialLinearAV,
    PartialLinearAVResults,
    ShapeTest,
)
from invreg.predictions import Predictions
from invreg.reduction import migrations as _migrations  # noqa: F401
from invreg.reduction.analysis.bootstrap import BootstrapResults
from invreg.reduction.analysis.influence import Influence
from invreg.reduction.analysis.power_transform import PowerTransform
from invreg.reduction.analysis.term_tests import CoordinateTest, Elimination
from invreg.reduction.directional import DirectionalRegression, DirectionalRegressionResults
from invreg.reduction.first_moment.inverse_curves import InverseRegressionResults
from invreg.reduction.first_moment.shapes import SeparateInverseRegressionResults
from invreg.reduction.inverse.results import ReductionResults
from invreg.reduction.inverse_regression import InverseRegression
from invreg.reduction.multi_index import MultiIndexRegression, MultiIndexRegressionResults
from invreg.reduction.phd import PrincipalHessianDirections, PrincipalHessianDirectionsResults
from invreg.reduction.save import SlicedAverageVariance, SlicedAverageVarianceResults
from invreg.reduction.separate import SeparateInverseRegression
from invreg.reduction.sir import SlicedInverseRegression, SlicedInverseRegressionResults
from invreg.reduction.wide.regularized import RegularizedResults
from invreg.reduction.wide.structured import StructuredResults
from invreg.sample import migrations as _sample_migrations  # noqa: F401
from invreg.stats.powers import yeojohnson
from invreg.stats.subspaces import subspace_distance
from invreg.summary import Summary
from invreg.tables.errors import FormulaError

__all__ = [
    "AresPath",
    "BootstrapResults",
    "CollinearityWarning",
    "CoordinateTest",
    "DirectionalRegression",
    "DirectionalRegressionResults",
    "Elimination",
    "FTest",
    "FormulaError",
    "Influence",
    "InverseRegression",
    "InverseRegressionResults",
    "MarginalEffects",
    "MultiIndexRegression",
    "MultiIndexRegressionResults",
    "NotAvailable",
    "PartialLinearAV",
    "PartialLinearAVResults",
    "PowerTransform",
    "Predictions",
    "PrincipalHessianDirections",
    "PrincipalHessianDirectionsResults",
    "ReductionResults",
    "RegularizedResults",
    "ResidualPath",
    "SeparateInverseRegression",
    "SeparateInverseRegressionResults",
    "ShapeTest",
    "SlicedAverageVariance",
    "SlicedAverageVarianceResults",
    "SlicedInverseRegression",
    "SlicedInverseRegressionResults",
    "StructuredResults",
    "Summary",
    "Surv",
    "ares_path",
    "datasets",
    "fourier",
    "load",
    "partition",
    "poly",
    "slices",
    "subspace_distance",
    "yeojohnson",
]
